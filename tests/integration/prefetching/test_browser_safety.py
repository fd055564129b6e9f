"""What Chromium fetches behind the shipped configuration of each proxy."""

import asyncio
import re
import urllib.request

import pytest

from tests.support.servers.hint_proxies import DAEMON_TOKEN, SECURITY_HEADERS
from tests.support.servers.polling import wait_until_async
from tests.support.servers.processes import find_free_port
from tests.support.servers.shop_origin import ACTION_PATHS, PUNCTUATED_PATH, REDIRECTING_PATH

pytestmark = [pytest.mark.browser, pytest.mark.slow, pytest.mark.asyncio(loop_scope="module")]

HOVER_SECONDS = 0.5  # well above the 200 ms after which the moderate tier starts


def locate_link(page, path):
    return page.get_by_role("link", name=path, exact=True)


async def wait_for_prefetch(site, path, count=1):
    await wait_until_async(lambda: site.origin.get_prefetched_paths().count(path) >= count)


async def hover_link(page, path):
    await locate_link(page, path).hover()
    await asyncio.sleep(HOVER_SECONDS)


async def press_link(page, path):
    """Hold the button on a link, and release it elsewhere, so that there is no click."""
    await locate_link(page, path).hover()
    await page.mouse.down()
    await asyncio.sleep(HOVER_SECONDS)
    await page.mouse.move(600, 5)
    await page.mouse.up()


async def click_through(page, locator):
    """Click, and return the next page's heading and whether a prefetch delivered that page."""
    async with page.expect_navigation():
        await locator.click()
    delivery_type = await page.evaluate(
        "performance.getEntriesByType('navigation')[0].deliveryType"
    )
    return await page.inner_text("h1"), delivery_type == "navigational-prefetch"


def count_rules_requests(site, page):
    """Count the log lines of this test. Caddy logs that URL in a response header too."""
    return len(re.findall(f'(?:GET |"uri":")/speculation-rules.page={page}', site.read_new_log()))


def read_metrics(site):
    headers = {"Authorization": f"Bearer {DAEMON_TOKEN}"}
    request = urllib.request.Request(f"{site.daemon.url}/metrics", headers=headers)
    with urllib.request.urlopen(request) as response:
        return dict(line.rsplit(" ", 1) for line in response.read().decode().splitlines())


def get_hint_score(site, name):
    return float(read_metrics(site)[f"graphmine_hint_{name}_total"])


async def test_likely_page_is_served_from_prefetch_and_scored(site, open_page):
    view_count, hit_count = get_hint_score(site, "views"), get_hint_score(site, "hits")
    page = await open_page(f"{site.url}/produto")
    await wait_for_prefetch(site, "/resumo")
    await wait_until_async(lambda: get_hint_score(site, "views") > view_count)
    assert await click_through(page, locate_link(page, "/resumo")) == ("anonymous", True)
    await wait_until_async(lambda: get_hint_score(site, "hits") > hit_count)


async def test_page_after_login_is_not_the_anonymous_copy(site, open_page):
    page = await open_page(f"{site.url}/portal")
    await hover_link(page, "/home")
    assert site.origin.get_prefetched_paths() == []
    await press_link(page, "/home")
    await wait_for_prefetch(site, "/home")
    assert await click_through(page, page.locator("#login")) == ("user", False)


async def test_script_post_discards_prefetched_page(site, open_page):
    page = await open_page(f"{site.url}/produto")
    await wait_for_prefetch(site, "/resumo")
    await page.evaluate("fetch('/cesta', {method: 'POST'}).then(response => response.text())")
    heading, _ = await click_through(page, locate_link(page, "/resumo"))
    assert heading == "item"


async def test_order_form_discards_prefetched_page(site, open_page):
    page = await open_page(f"{site.url}/produto")
    await wait_for_prefetch(site, "/resumo")
    assert await click_through(page, page.locator("#order")) == ("order", False)


async def test_action_in_any_language_is_not_fetched_before_pointer_down(site, open_page):
    page = await open_page(f"{site.url}/menu")
    await wait_for_prefetch(site, "/products/leather-bag")
    for path in ACTION_PATHS:
        await hover_link(page, path)
    await press_link(page, REDIRECTING_PATH)
    assert site.origin.get_prefetched_paths() == ["/products/leather-bag"]
    await press_link(page, "/sair")
    await wait_for_prefetch(site, "/sair")


async def test_hover_tier_has_eligible_pages_and_templates_only(site, open_page):
    page = await open_page(f"{site.url}/unseen")
    await hover_link(page, "/item/remover")
    for path in ("/logout", "/Private/1", "/contato?q=1"):
        await press_link(page, path)
    assert site.origin.get_prefetched_paths() == []
    for path in ("/item/99", "/contato"):
        await locate_link(page, path).hover()
        await wait_for_prefetch(site, path)


async def test_punctuation_in_page_name_is_literal(site, open_page):
    await open_page(f"{site.url}/docs")
    await wait_for_prefetch(site, PUNCTUATED_PATH)
    await asyncio.sleep(HOVER_SECONDS)
    assert site.origin.get_prefetched_paths() == [PUNCTUATED_PATH]


async def test_site_keeps_its_security_headers(site, open_page):
    page = await open_page(f"{site.url}/produto")
    assert SECURITY_HEADERS.items() <= page.response_headers.items()


async def test_shared_cache_passes_nothing_between_visitors(site, open_page, varnish):
    varnish.start(site.port)
    first = await open_page(f"{varnish.url}/news", referer=f"{varnish.url}/reset/TOKEN")
    second = await open_page(f"{varnish.url}/news")
    assert [request.path for request in site.origin.requests].count("/news") == 1
    for page in (first, second):
        assert page.response_headers["speculation-rules"] == '"/speculation-rules?page=/news"'
    await wait_for_prefetch(site, "/sobre", count=2)
    await wait_until_async(lambda: count_rules_requests(site, "/news") == 2)


@pytest.mark.parametrize(("host", "expected"), [("127.0.0.1", "/contato"), ("localhost", "/sobre")])
async def test_each_site_behind_load_balancer_gets_its_own_hints(site, open_page, host, expected):
    await open_page(f"http://{host}:{site.port}/")
    await wait_for_prefetch(site, expected)
    await asyncio.sleep(HOVER_SECONDS)
    assert site.origin.get_prefetched_paths() == [expected]


@pytest.mark.parametrize(("entry", "expected"), [("/a", "/b"), ("/x", "/y")])
async def test_hints_depend_on_the_whole_visit(site, open_page, entry, expected):
    view_count = get_hint_score(site, "views")
    page = await open_page(site.url + entry)
    for step, path in enumerate(("/middle", "/hub"), 1):
        await wait_until_async(lambda step=step: get_hint_score(site, "views") >= view_count + step)
        await click_through(page, locate_link(page, path))
    await wait_for_prefetch(site, expected)
    await asyncio.sleep(HOVER_SECONDS)
    assert {"/b", "/y"}.intersection(site.origin.get_prefetched_paths()) == {expected}


async def test_failing_page_is_withheld_after_three_failures(site, open_page):
    failing_path = f"/oferta/{site.name}"
    site.origin.missing_paths.add(failing_path)
    for count in (1, 2, 3):
        await open_page(f"{site.url}/promo/{site.name}")
        await wait_for_prefetch(site, failing_path, count)
    await wait_until_async(lambda: '["/sobre"]' in site.fetch_rules(f"/promo/{site.name}"))
    page = await open_page(f"{site.url}/promo/{site.name}")
    await wait_for_prefetch(site, "/sobre", count=4)
    await hover_link(page, failing_path)
    assert site.origin.get_prefetched_paths().count(failing_path) == 3


async def test_first_tier_is_served_while_daemon_is_down(site, open_page, tmp_path):
    arguments = (tmp_path / "proxy", site.origin.server_port, find_free_port(), tmp_path / "log")
    with site.start_proxy(*arguments) as port:
        page = await open_page(f"http://127.0.0.1:{port}/unseen")
        await hover_link(page, "/contato")
        await press_link(page, "/logout")
        assert site.origin.get_prefetched_paths() == []
        await press_link(page, "/contato")
        await wait_for_prefetch(site, "/contato")


async def test_each_use_of_a_prefetched_page_is_logged(site, open_page):
    def count_confirmations():
        return count_rules_requests(site, "/products/leather-bag")

    page = await open_page(f"{site.url}/menu")
    for count in (1, 2):
        await wait_for_prefetch(site, "/products/leather-bag", count)
        _, is_prefetched = await click_through(page, locate_link(page, "/products/leather-bag"))
        assert is_prefetched
        await wait_until_async(lambda count=count: count_confirmations() == count)
        await page.goto(f"{site.url}/menu")
