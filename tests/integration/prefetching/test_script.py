"""/graphmine.js in Chromium and Firefox, behind nginx and the daemon's HTTP server."""

import asyncio
import contextlib
import copy
import gzip
import re
import tempfile
from types import SimpleNamespace
from urllib.parse import urlsplit

import aiohttp
import pytest
import pytest_asyncio
from aiohttp import web
from aiohttp.test_utils import TestServer

from graphmine_daemon.config.loader import load_config
from graphmine_daemon.http.server import start_http_server
from graphmine_daemon.runtime.counters import Counters
from graphmine_daemon.runtime.health import HealthChecks
from graphmine_daemon.runtime.status import RuntimeStatus
from graphmine_stream.hints.rules import render_first_tier
from graphmine_stream.parsing.visitor_hasher import VisitorHasher
from graphmine_stream.pipeline.live_state import LiveHintState
from tests.support.builders.hints import build_policy, repeat_session
from tests.support.servers.browser_tabs import open_tab
from tests.support.servers.chromium import OFFLINE_ARGUMENTS
from tests.support.servers.hint_proxies import start_nginx_proxy
from tests.support.servers.polling import wait_until_async
from tests.support.servers.processes import find_free_port, find_program, run_process

pytestmark = [pytest.mark.browser, pytest.mark.slow, pytest.mark.asyncio(loop_scope="module")]
in_both_browsers = pytest.mark.parametrize("tab", ["chromium", "firefox"], indirect=True)
in_firefox = pytest.mark.parametrize("tab", ["firefox"], indirect=True)

SLOW_MS = 300  # the response time of the pages under /slow
SETTLE_SECONDS = 0.5  # for a request that must not be sent
SCRIPT = '<script async src="/graphmine.js"></script>'
PUBLIC = {"Cache-Control": "public, max-age=60", "Vary": "Cookie"}
# The number of visitors of each transition. From 30% of a page's visitors, a hint is immediate.
TRANSITIONS = {
    ("/hints", "/public"): 50,
    ("/hints", "/not-linked"): 40,
    ("/hints", "/public-hover"): 10,
    ("/ignored", "/public"): 10,
    ("/login", "/public"): 10,
    ("/login", "/no-headers"): 10,
}
BODIES = {
    "/hints": "".join(
        f'<p><a href="{path}">link</a></p>'
        for path in ("/public", "/public-hover", "/unknown", "/public-hover?q=1")
    ),
    "/ignored": '<a rel=nofollow href="/public">link</a><p class=no-prefetch><a href="/public">a',
    "/login": '<p><a href="/public">link</a></p><a href="/no-headers">link</a>',
    "/start": '<a href="/slow?q=1">link</a>',
    "/twice": f'{SCRIPT}<iframe src="/frame"></iframe>',
    "/save-data": """<script>
        Object.defineProperty(navigator, "connection", {value: {saveData: true}})</script>""",
    # It opens one of two prerendered pages once /gate responds, and that page goes back.
    "/prerender": """<script type=speculationrules>
        {"prerender": [{"urls": ["/slow/used", "/slow/unused"]}]}</script><script>
        fetch("/gate").then(response => response.text()).then(() => location = "/slow/used");
        onpageshow = event => event.persisted && fetch("/restored");</script>""",
    **dict.fromkeys(
        ("/slow/used", "/slow/unused"),
        """<script>onload = () => fetch("/loaded" + location.pathname);
        document.onprerenderingchange = () => setTimeout(() => history.back(), 500)</script>""",
    ),
}
BEACON_LINE = re.compile(r'"GET /graphmine-beacon/(\w+)/(\d+)(\S+) \S+ 204 0 "http://[^/]+(\S+)"')


async def serve_page(requests, request):
    """The heading has the request's cookies. A POST sets one."""
    requests.append((request.path_qs, "Purpose" in request.headers))
    await asyncio.sleep(SLOW_MS / 1_000 * request.path.startswith("/slow"))
    headers = dict(PUBLIC) if request.path.startswith("/public") else {}
    if request.method == "POST":
        headers["Set-Cookie"] = "user=1; Path=/"
    body = (
        '<!doctype html><link rel=icon href="data:,"><script>errors = [];'
        "onerror = onunhandledrejection = error => errors.push(String(error))</script>"
        f"<h1>{' '.join(request.cookies)}</h1>{BODIES.get(request.path, '')}{SCRIPT}"
    )
    return web.Response(text=body, content_type="text/html", headers=headers)


@pytest.fixture(scope="module")
def policy():
    sessions = [
        session for pages, count in TRANSITIONS.items() for session in repeat_session(count, *pages)
    ]
    return build_policy(sessions, immediate_probability=0.3)


@pytest_asyncio.fixture(loop_scope="module")
async def site(tmp_path, policy):
    """A new site. Its port is new too, so the browser has cached nothing of it."""
    config = load_config(None, {"http": {"port": find_free_port()}, "hints": {"holdout": 0}})
    status, requests, log_path = RuntimeStatus(config=config), [], tmp_path / "access.log"
    status.publish_snapshot(SimpleNamespace(hints=policy))
    status.live_hints = LiveHintState(1_800), VisitorHasher(config.log, bytes(16))
    application, gate = web.Application(), asyncio.Event()

    async def handle_request(request):
        if request.path == "/gate":
            await gate.wait()
        return await serve_page(requests, request)

    def get_beacons():
        """Return (type, wait in ms, page, referring page) of each logged beacon."""
        rows = BEACON_LINE.findall(log_path.read_text())
        return [(kind, int(wait_ms), *pages) for kind, wait_ms, *pages in rows]

    async def wait_for_beacons(count):
        """Return all beacons, once there are `count` and any further one has had time to arrive."""
        await wait_until_async(lambda: len(get_beacons()) >= count)
        await asyncio.sleep(SETTLE_SECONDS)
        return get_beacons()

    application.router.add_route("*", "/{path:.*}", handle_request)
    runner = await start_http_server(config, status, Counters(), HealthChecks())
    async with TestServer(application) as origin:
        with start_nginx_proxy(tmp_path / "nginx", origin.port, config.http.port, log_path) as port:
            yield SimpleNamespace(
                url=f"http://127.0.0.1:{port}",
                status=status,
                runner=runner,
                gate=gate,
                requests=requests,
                log_path=log_path,
                wait_for_beacons=wait_for_beacons,
                get_prefetches=lambda: sorted(path for path, is_marked in requests if is_marked),
            )
    await runner.cleanup()


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def tabs(tmp_path_factory):
    async with contextlib.AsyncExitStack() as stack:
        yield {
            name: await stack.enter_async_context(open_tab(name, tmp_path_factory.mktemp(name)))
            for name in ("chromium", "firefox")
        }


@pytest_asyncio.fixture(loop_scope="module")
async def tab(request, tabs, site):
    """The browser's tab. An uncaught error on its last page fails the test."""
    yield (tab := tabs[request.param])
    assert await tab.evaluate_script("errors") == []
    await tab.evaluate_script("document.cookie = 'user=; Max-Age=0; Path=/'")


async def wait_for_logged_request(site, text):
    await wait_until_async(lambda: f'"GET {text}' in site.log_path.read_text())
    await asyncio.sleep(SETTLE_SECONDS)


async def test_script_is_small_and_ignores_the_same_links_as_the_rules(site):
    async with aiohttp.ClientSession(auto_decompress=False) as session:
        response = await session.get(
            f"{site.url}/graphmine.js", headers={"Accept-Encoding": "gzip"}
        )
        body = await response.read()
    assert len(body) < 3_000
    assert re.search(rb'selector_matches":(".*?")', render_first_tier())[1] in gzip.decompress(body)


@in_both_browsers
async def test_wait_is_reported_once_and_not_for_back_or_reload(site, tab):
    await tab.open_url(f"{site.url}/start")
    await site.wait_for_beacons(1)
    await tab.click_link("a")
    _, (kind, wait_ms, page, referrer) = await site.wait_for_beacons(2)
    assert (kind, page, referrer) == ("network", "/slow?q=1", "/slow?q=1")
    assert wait_ms >= SLOW_MS
    assert wait_ms == await tab.evaluate_script(
        "Math.round(performance.getEntriesByType('navigation')[0].responseEnd)"
    )
    await tab.go_back()
    await tab.reload_page()
    assert len(await site.wait_for_beacons(2)) == 2
    stored = "[document.cookie, localStorage.length, sessionStorage.length]"
    assert await tab.evaluate_script(stored) == ["", 0, 0]


@in_both_browsers
async def test_route_changes_are_reported_with_the_previous_url(site, tab):
    await tab.open_url(f"{site.url}/app")
    await site.wait_for_beacons(1)
    for expression, beacon_count in [
        ("history.pushState(0, '', '/app/café')", 2),
        ("history.replaceState(0, '', '?filter=1')", 2),
        ("history.pushState(0, '', '?page=2')", 3),
        ("history.back()", 4),
        ("location.hash = 'section'", 4),
    ]:
        await tab.evaluate_script(expression)
        beacons = await site.wait_for_beacons(beacon_count)
    route = "/app/caf%C3%A9"
    assert beacons[1:] == [
        ("route", 0, route, "/app"),
        ("route", 0, f"{route}?page=2", f"{route}?filter=1"),
        ("route", 0, f"{route}?filter=1", f"{route}?page=2"),
    ]


@in_both_browsers
async def test_save_data_a_frame_and_a_second_copy_send_nothing(site, tab):
    await tab.open_url(f"{site.url}/save-data")
    await wait_for_logged_request(site, "/graphmine.js")
    assert "format=urls" not in site.log_path.read_text()
    await tab.open_url(f"{site.url}/twice")
    assert [page for _, _, page, _ in await site.wait_for_beacons(1)] == ["/twice"]


@in_both_browsers
async def test_hinted_page_is_requested_once(site, tab, request):
    await tab.open_url(f"{site.url}/hints")
    await wait_for_logged_request(site, "/public ")
    await tab.click_link("a")
    _, (kind, wait_ms, page, _) = await site.wait_for_beacons(2)
    start_expression = "Math.round(performance.getEntriesByType('navigation')[0].responseStart)"
    assert wait_ms >= await tab.evaluate_script(start_expression)
    assert (kind, page) == ("cache" if "firefox" in request.node.name else "prefetch", "/public")
    assert [path for path, _ in site.requests] == ["/hints", "/public"]


@in_both_browsers
async def test_page_works_while_the_daemon_is_down(site, tab):
    await tab.open_url(f"{site.url}/app")
    await site.wait_for_beacons(1)
    await site.runner.cleanup()
    await tab.open_url(f"{site.url}/hints")  # with the cached script
    await site.wait_for_beacons(2)
    assert (await tab.evaluate_script("errors"), site.get_prefetches()) == ([], [])
    await tab.evaluate_script(
        "new Promise(onerror => document.head.append("
        "Object.assign(document.createElement('script'), {src: '/graphmine.js?2', onerror})"
        ")).then(() => null)"
    )
    await tab.click_link("a")
    assert urlsplit(await tab.evaluate_script("location.href")).path == "/public"


@in_firefox
async def test_only_hinted_links_on_the_page_are_prefetched(site, tab):
    await tab.open_url(f"{site.url}/ignored")
    await wait_for_logged_request(site, "/speculation-rules?page=%2Fignored")
    assert site.get_prefetches() == []
    await tab.open_url(f"{site.url}/hints")
    await wait_for_logged_request(site, "/public ")
    for path in ("/unknown", "/public-hover?q=1", "/public"):
        await tab.hover_element(f'[href="{path}"]')
        await asyncio.sleep(SETTLE_SECONDS)
    assert site.get_prefetches() == ["/public"]
    await tab.hover_element('[href="/public-hover"]')
    await wait_until_async(lambda: site.get_prefetches() == ["/public", "/public-hover"])


@in_firefox
@pytest.mark.parametrize("path", ["/public", "/no-headers"])
async def test_page_after_a_post_is_not_the_earlier_copy(site, tab, path):
    await tab.open_url(f"{site.url}/login")
    await wait_for_logged_request(site, f"{path} ")
    await tab.evaluate_script("fetch('/session', {method: 'POST'}).then(() => null)")
    await tab.click_link(f'[href="{path}"]')
    assert await tab.evaluate_script("document.querySelector('h1').textContent") == "user"


@in_firefox
@pytest.mark.parametrize("changes", [{"mode": "off"}, {"mode": "shadow"}, {"holdout": 1}], ids=str)
async def test_mode_and_holdout_stop_the_prefetches(site, tab, changes):
    config = site.status.config
    site.status.config = copy.replace(config, hints=copy.replace(config.hints, **changes))
    await tab.open_url(f"{site.url}/hints")
    await wait_for_logged_request(site, "/speculation-rules")
    await tab.hover_element('[href="/public-hover"]')
    assert len(await site.wait_for_beacons(1)) == 1
    assert site.get_prefetches() == []


async def test_prerendered_page_reports_only_the_wait_after_activation(site, tmp_path):
    """The page drives itself, because Playwright disables prerendering and the bfcache."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile_directory:
        command = [find_program("chromium"), "--headless", "--no-sandbox", *OFFLINE_ARGUMENTS]
        command += [f"--user-data-dir={profile_directory}", f"{site.url}/prerender"]
        with run_process(command, tmp_path / "chromium.log"):
            for path in ("/loaded/slow/used", "/loaded/slow/unused"):
                await wait_for_logged_request(site, path)
            assert len(await site.wait_for_beacons(1)) == 1
            site.gate.set()
            await wait_for_logged_request(site, "/restored")
            first, second = await site.wait_for_beacons(2)
    assert (first[0], first[2]) == ("network", "/prerender")
    assert second == ("prerender", 0, "/slow/used", "/slow/used")
