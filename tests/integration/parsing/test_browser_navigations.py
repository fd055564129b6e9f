"""Navigations of a real Chromium through a service worker, as nginx logs them."""

import pytest

from tests.support.builders.log_lines import BROWSER_USER_AGENT, trace_text
from tests.support.servers.polling import wait_until

LOG_FORMAT = """log_format headers
    '$remote_addr - - [$time_local] "$request" $status $body_bytes_sent "$http_referer" '
    '"$http_user_agent" dest="$http_sec_fetch_dest" mode="$http_sec_fetch_mode" '
    'accept="$http_accept"';
types { text/javascript js; }"""
WORKER_SCRIPT = """onactivate = event => event.waitUntil(clients.claim());
onfetch = event => event.respondWith(fetch(event.request, %s));"""


@pytest.mark.browser
@pytest.mark.parametrize("fetch_options", ["undefined", "{cache: 'no-store'}"])
async def test_navigations_count_and_fetches_do_not(nginx, chromium, fetch_options):
    (nginx.site_directory / "worker.js").write_text(WORKER_SCRIPT % fetch_options)
    for name in ("a", "b", "fragment"):
        (nginx.site_directory / name).write_text("<a href=/b>next</a>")
    log_path = nginx.access_log_path
    nginx.start(LOG_FORMAT, f"access_log {log_path} headers;")
    page = await chromium.new_page(user_agent=BROWSER_USER_AGENT)
    await page.goto(f"{nginx.url}/a")
    await page.evaluate("navigator.serviceWorker.register('/worker.js')")
    await page.wait_for_function("navigator.serviceWorker.controller")
    await page.click("a")
    await page.wait_for_url("**/b")
    await page.evaluate("fetch('/fragment')")
    wait_until(lambda: "/fragment" in log_path.read_text())
    traces = {trace["page"]: trace for trace in trace_text(log_path.read_text())}
    assert 'dest="empty"' in log_path.read_text().splitlines()[traces["/b"]["line"] - 1]
    assert [traces[page]["reason"] for page in ("/a", "/b", "/fragment")] == [None, None, "api"]
