"""Chromium on a site with no proxy and no daemon, whose pages embed the output of `hints`."""

import asyncio
import contextlib
import html
import json
import os
import subprocess
from types import SimpleNamespace

import pytest
from aiohttp import web

from tests.support.builders.hints import format_closed_sessions, repeat_session
from tests.support.servers.chromium import OFFLINE_ARGUMENTS
from tests.support.servers.polling import wait_until_async
from tests.support.servers.processes import COMMAND, find_free_port, find_program, run_process

pytestmark = [pytest.mark.browser, pytest.mark.slow]

SESSIONS = [
    *repeat_session(40, "/", "/likely"),
    *repeat_session(20, "/", "/?p=12", first_client=40),
    *repeat_session(9, "/", "/?do=delete", first_client=60),
    *repeat_session(9, "/about", first_client=70),
    *repeat_session(9, "/?p=7", first_client=80),
]
HOVER_LINKS = ["/about", "/?p=7"]
IGNORED_LINKS = ["/?p=13", "/?p=12&x=1", "/?do=delete", "/about?p=7", "/likely?p=12", "/logout"]
LINKS = ["/likely", "/?p=12", *IGNORED_LINKS, "/unknown", *HOVER_LINKS]
# The test's browser is not under remote control, which would disable prerendering.
PRERENDER_SCRIPT = """<script>
if (document.prerendering) {
    fetch("/prerendering");
    document.onprerenderingchange = () => fetch("/activated" + location.pathname);
} else {
    fetch("/wait-for-prerendering").then(() => document.links[0].click());
}
</script>"""


def export_rules(directory, **settings):
    """Return the HTML that embeds the site's rules and those of its page `/`."""
    log_path = directory / "access.log"
    log_path.write_text(format_closed_sessions(SESSIONS))
    variables = {f"GRAPHMINE_HINTS__{key.upper()}": str(value) for key, value in settings.items()}
    output = subprocess.check_output(
        [COMMAND, "hints", log_path, "--output", "json", "--page", "/"],
        env=os.environ | variables | {"GRAPHMINE_PAGES__KEEP_QUERY": "p,do"},
    )
    export = json.loads(output)
    return "".join(
        f'<script type="speculationrules">{json.dumps(export[key][0]["rules"])}</script>'
        for key in ("sites", "pages")
    )


@contextlib.asynccontextmanager
async def run_site(rules_html, script_html=""):
    """Yield a site's URL and its requests, as (target, Sec-Purpose). Only `/` has the rules."""
    site = SimpleNamespace(requests=[])
    anchors = "".join(f'<p><a href="{html.escape(link)}">link</a>' for link in LINKS)

    async def handle_request(request):
        site.requests.append((request.raw_path, request.headers.get("Sec-Purpose")))
        if request.path == "/wait-for-prerendering":
            await wait_until_async(lambda: "/prerendering" in dict(site.requests))
        text = f"<!doctype html>{script_html}{anchors}{rules_html * (request.raw_path == '/')}"
        return web.Response(text=text, content_type="text/html")

    runner, port = web.ServerRunner(web.Server(handle_request)), find_free_port()
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    site.url = f"http://127.0.0.1:{port}/"
    try:
        yield site
    finally:
        await runner.cleanup()


async def test_embedded_rules_prefetch_in_tiers(tmp_path, browser_page):
    async with run_site(export_rules(tmp_path, max_waste=1)) as site:

        def list_prefetches():
            return sorted(target for target, purpose in site.requests if purpose)

        await browser_page.goto(site.url)
        await wait_until_async(lambda: list_prefetches() == ["/?p=12", "/likely"])
        for link in LINKS[2:]:
            await browser_page.locator(f'a[href="{link}"]').hover()
            await asyncio.sleep(0.4)
        expected = sorted(["/?p=12", "/likely", *HOVER_LINKS])
        await wait_until_async(lambda: list_prefetches() == expected)
        await browser_page.locator('a[href="/unknown"]').hover()
        await browser_page.mouse.down()
        await wait_until_async(lambda: "/unknown" in list_prefetches())
        await browser_page.mouse.move(600, 5)
        await browser_page.mouse.up()
        async with browser_page.expect_navigation():
            await browser_page.locator('a[href="/?p=12"]').click()
        assert [target for target, _ in site.requests].count("/?p=12") == 1


async def test_likely_page_is_prerendered_and_activated(tmp_path):
    rules_html = export_rules(tmp_path, prerender_probability=0.4)
    async with run_site(rules_html, PRERENDER_SCRIPT) as site:
        options = ["--headless", "--no-sandbox", f"--user-data-dir={tmp_path / 'profile'}"]
        command = [find_program("chromium"), *options, *OFFLINE_ARGUMENTS, site.url]
        with run_process(command, tmp_path / "chromium.log"):
            await wait_until_async(lambda: ("/activated/likely", None) in site.requests)
    assert [target for target, _ in site.requests].count("/likely") == 1


def test_export_is_empty_unless_the_mode_is_on(tmp_path):
    assert export_rules(tmp_path, mode="off").count('>{"prefetch": []}<') == 2
