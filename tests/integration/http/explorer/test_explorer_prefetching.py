"""The explorer's prefetching view."""

import pytest
from playwright.async_api import expect

from graphmine_daemon.runtime.counters import RulesContent
from graphmine_stream.analytics.queries import FunnelSettings
from graphmine_stream.hints.arms import Arm
from tests.support.builders.prefetch_logs import Visit, build_report, generate_visits

pytestmark = pytest.mark.browser

FUNNELS = [
    FunnelSettings("checkout", ("/product", "/cart")),
    FunnelSettings("<b>return</b>", ("/cart", "/")),
]


@pytest.mark.parametrize("width", [1280, 360])
async def test_view_shows_outcomes_and_intervals(browser_page, client, status, counters, width):
    visits = [*generate_visits(range(400)), Visit(999).prefetch_page("/private")]
    status.prefetch_report = report = build_report(visits, None, ["/private"], funnels=FUNNELS)
    counters.set_hint_scores({"views": 10, "hints": 8, "hits": 4})
    counters.record_rules(Arm.TREATMENT, RulesContent.HINTS)
    await browser_page.set_viewport_size({"width": width, "height": 800})
    await browser_page.goto(f"{client.url}#view=prefetching")
    totals = browser_page.locator("#prefetching-totals dd")
    await expect(totals.nth(0)).to_contain_text(str(report.prefetches.used))
    await expect(totals.nth(1)).to_contain_text(str(report.prefetches.unused))
    measures = browser_page.locator("#holdout-measures li")
    lower, upper = (round(1000 * bound) for bound in report.comparison.measures[0].interval)
    await expect(measures.first).to_contain_text(f"95%: {lower} to {upper}")
    await expect(measures.nth(3)).to_contain_text("Conversion: checkoutNo difference")
    await expect(measures.last).to_contain_text("Conversion: <b>return</b>Too little data")
    pages = ["/offers", "/product", "/offers/old", "/gone"]
    await expect(browser_page.locator("#prefetching-rows .path")).to_have_text(pages)
    await expect(browser_page.locator("#model-accuracy")).to_contain_text("50.0% of 8")
    await expect(browser_page.locator("#holdout-warning")).to_be_hidden()
    assert await browser_page.evaluate("document.documentElement.scrollWidth") <= width


async def test_view_says_why_nothing_is_compared(browser_page, client, status):
    await browser_page.goto(f"{client.url}#view=prefetching")
    await expect(browser_page.locator("#prefetching")).to_contain_text("there is no report yet")
    status.prefetch_report = build_report([Visit(1).click_link("/a")])
    await expect(browser_page.locator("#holdout-summary")).to_contain_text("shows no prefetch")
    await client.get_response("/speculation-rules?page=/")  # without X-Forwarded-For
    await browser_page.reload()
    await expect(browser_page.locator("#holdout-warning")).to_contain_text("1 of 1 requests")
