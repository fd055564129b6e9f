"""The filter bar, the views of the queries, and the state in the address."""

import pytest
from playwright.async_api import expect

from graphmine_daemon.explorer.report import ReportContext
from graphmine_stream.analytics.queries import FunnelSettings
from graphmine_stream.settings import Duration
from tests.support.builders.query_sessions import build_query_window, create_session
from tests.support.builders.windows import build_snapshot, build_window
from tests.support.explorer_page import (
    export_csv,
    locate_message,
    locate_node_labels,
    locate_rows,
    submit_text,
    write_report,
)
from tests.support.reference.queries import Event, Session, View

pytestmark = pytest.mark.browser

SESSIONS = [
    *[create_session("/", "/cart", "POST /buy", device="mobile")] * 6,
    *[create_session("/", "/cart", device="mobile", events=(Event("/gone", 404, 1, 2),))] * 6,
    *[Session([View("/", 0, None), View("/a", 5, 0), View("/b", 9, 0)])] * 18,
]


async def select_mobile_sessions(browser_page):
    if browser_page.url.startswith("file:"):
        await browser_page.get_by_label("Segment").first.select_option("device=mobile")
    else:
        await submit_text(browser_page, "filter-value", "mobile")
    await expect(browser_page.locator("#filter-summary")).to_have_text("12 of 30 sessions")


async def open_view(browser_page, title):
    await browser_page.locator("#tabs").get_by_role("link", name=title).click()


def locate_cells(browser_page, table):
    return browser_page.locator(f"#{table}-rows tr").first.locator("td")


async def test_filter_applies_to_every_view(browser_page, client, publish_window):
    await browser_page.goto(publish_window(build_query_window(SESSIONS)))
    await select_mobile_sessions(browser_page)
    await expect(browser_page.locator("#flow-summary")).to_contain_text("/ has 12 views")
    await expect(locate_cells(browser_page, "patterns")).to_have_text(
        ["/→/cart", "2", "12", "100.0%", "12"]
    )
    await open_view(browser_page, "Pages")
    await expect(locate_cells(browser_page, "pages")).to_have_text(
        ["/", "12", "12", "12", "0", "0", "10s"]
    )
    await open_view(browser_page, "Links")
    await expect(locate_cells(browser_page, "links")).to_have_text(["/cart→/gone", "6", "6", "404"])
    assert await export_csv(browser_page) == await client.get_text(
        "/api/links?where=device=mobile&format=csv"
    )
    await browser_page.get_by_label("Kind").select_option("shortcut")
    await expect(browser_page.locator("#links-description")).to_contain_text("clicks apart")
    await open_view(browser_page, "Compare")
    await expect(locate_cells(browser_page, "compare-rising")).to_have_text(
        ["/→/cart", "100.0%", "0.0%"]
    )
    await submit_text(browser_page, "against", "device=desktop")
    await expect(browser_page.locator("#compare-summary")).to_contain_text(
        "B: device is desktop (18 sessions)"
    )
    await open_view(browser_page, "Goals")
    await expect(locate_cells(browser_page, "goals").last).to_contain_text("1.00")
    await browser_page.get_by_role("button", name="Remove device is mobile").click()
    await expect(locate_cells(browser_page, "goals")).to_have_text(
        ["/cart→POST /buy", "6", "50.0%25.4% to 74.6%", "2.501.27 to 3.73"]
    )
    assert (
        (await export_csv(browser_page))
        .splitlines()[1]
        .startswith('"/cart ""POST /buy""",,6,0.5,0.25')
    )


async def test_funnel_is_typed_split_and_restored_from_the_address(browser_page, publish_window):
    await browser_page.goto(f"{publish_window(build_query_window(SESSIONS))}#view=funnel")
    await submit_text(browser_page, "funnel-input", "https://example.com/ -> cart, POST /buy")
    await browser_page.get_by_label("Split by").select_option("device")
    await browser_page.reload()
    await expect(browser_page.locator("#funnel-summary")).to_contain_text(
        "20.0% convert: 6 of the 30"
    )
    await expect(browser_page.locator("#funnel-steps > li").nth(1)).to_contain_text(
        "40.0% of the previous step · median 10s later6 dropped out (50.0%)/gone (error)6"
    )
    await expect(browser_page.locator("#funnel-segment-rows tr")).to_have_text(
        ["desktop180 (0.0%)0 (0.0%)", "mobile1212 (100.0%)6 (50.0%)"]
    )


async def test_report_has_configured_funnels_and_names_the_command_for_others(
    browser_page, tmp_path
):
    snapshot = build_snapshot(build_query_window(SESSIONS))
    funnel = FunnelSettings("fast", ("/", "POST /buy"), Duration("15s"))
    context = ReportContext(funnels=[funnel], conditions=["since=1970-01-01"])
    url = write_report(tmp_path, snapshot.patterns, snapshot.window, context)
    await browser_page.goto(f"{url}#view=funnel")
    await expect(browser_page.locator("#funnel-summary")).to_contain_text("0 of the 30")
    await submit_text(browser_page, "funnel-input", "/it's* POST /buy")
    await expect(locate_message(browser_page, "funnel")).to_contain_text(
        r"graphmine-stream funnel LOG --step '/it'\''s*' --step 'POST /buy' --within 15s "
        "--where since=1970-01-01"
    )
    await expect(browser_page.locator("#funnel-steps")).to_be_hidden()
    await browser_page.goto(f"{url}#view=pages&where=country=DE")
    await expect(locate_message(browser_page, "pages")).to_contain_text("--where country=DE")


async def test_report_has_every_short_funnel_of_the_most_viewed_pages(browser_page, publish_window):
    await browser_page.goto(f"{publish_window(build_query_window(SESSIONS))}#view=funnel")
    for steps, expected_text in [("/a /b", "18 of the 18"), ("/cart / POST /buy", "0 of the 12")]:
        await submit_text(browser_page, "funnel-input", steps)
        await expect(browser_page.locator("#funnel-summary")).to_contain_text(expected_text)


async def test_funnel_names_the_spelling_with_more_views(browser_page, publish_window):
    sessions = [create_session("/", "/a")] * 5 + [create_session("/", "/a/")] * 9
    url = publish_window(build_query_window(sessions))
    await browser_page.goto(f"{url}#view=funnel&step=/&step=/a")
    await expect(browser_page.locator("#funnel-steps > li").last).to_contain_text(
        "/a/ is a separate page with more views"
    )


@pytest.mark.parametrize("view", ["paths", "pages"])
async def test_rounded_time_bound_is_shown(browser_page, client, status, view):
    sessions = [create_session("/", "/a", start=600 * index) for index in range(18)]
    status.publish_snapshot(build_snapshot(build_query_window(sessions)), 2.0)
    await browser_page.goto(f"{client.url}#view={view}&where=since=1970-01-01T01:07Z")
    await expect(browser_page.locator("#filter-summary")).to_contain_text("12 of 18")
    await expect(browser_page.locator("[aria-busy=true]")).to_have_count(0)
    await expect(browser_page.locator("#filter-summary")).to_have_text(
        "12 of 18 sessions. Rounded for privacy: since 1970-01-01 01:00 UTC"
    )


async def test_rejected_filter_and_unknown_sessions_are_explained(browser_page, client, status):
    extra_sessions = [
        create_session("/", device="tablet"),
        *[create_session("/", device="unknown")] * 5,
    ]
    status.publish_snapshot(build_snapshot(build_query_window(SESSIONS + extra_sessions)), 2.0)
    for condition, expected_text, row_count in [
        ("device=mobile", "5 sessions could not be used", 1),
        ("device=tablet", "the answer is withheld", 0),
        ("device=phone", "device is one of", 0),
    ]:
        await browser_page.goto(f"{client.url}#where={condition}&maximal=true")
        for panel in ("flow", "patterns"):
            await expect(locate_message(browser_page, panel)).to_contain_text(expected_text)
        await expect(locate_rows(browser_page).filter(visible=True)).to_have_count(row_count)


async def test_flow_has_error_and_back_steps(browser_page, publish_window):
    url = publish_window(build_query_window(SESSIONS))
    await browser_page.goto(f"{url}#page=/&depth=2")
    await expect(locate_node_labels(browser_page).filter(has_text="(error)")).to_have_text(
        "/gone (error) · 20.0%"
    )
    await expect(locate_node_labels(browser_page).filter(has_text="back")).to_have_text(
        "(went back) · 60.0%"
    )


@pytest.mark.parametrize("view", ["paths", "pages"])
async def test_focus_and_scroll_survive_paging_links_and_back(browser_page, publish_window, view):
    panel = "patterns" if view == "paths" else view
    # Rows differ in height from one page of the table to the next.
    sessions = [(None, ["/", f"/{index:02}" + "-long" * (index // 20 * 10)]) for index in range(70)]
    await browser_page.set_viewport_size({"width": 390, "height": 600})
    await browser_page.goto(f"{publish_window(build_window(sessions * 2))}#view={view}")
    await expect(browser_page.locator("[aria-busy=true]")).to_have_count(0)
    if view == "paths":
        await expect(locate_node_labels(browser_page).first).to_be_attached()
    next_button, row_range = (
        browser_page.locator(f"#{panel}-{name}") for name in ("next", "range")
    )
    await next_button.focus()
    button_top = (await next_button.bounding_box())["y"]
    await browser_page.keyboard.press("Enter")
    await expect(row_range).to_contain_text("21 to 40")
    await expect(next_button).to_be_focused()
    assert (await next_button.bounding_box())["y"] == pytest.approx(button_top, abs=1)

    link = locate_rows(browser_page, panel).nth(15).get_by_role("link").last
    await link.focus()
    page, scroll_position = await link.text_content(), await browser_page.evaluate("scrollY")
    await browser_page.keyboard.press("Enter")
    await expect(browser_page.locator("#flow-summary strong")).to_have_text(page)
    await expect(browser_page.locator("#flow-summary")).to_be_in_viewport()
    await expect(browser_page.locator("#flow")).to_be_focused()
    await browser_page.go_back()
    await expect(link).to_be_focused()
    await expect(row_range).to_contain_text("21 to 40")
    assert await browser_page.evaluate("scrollY") == scroll_position > 0
