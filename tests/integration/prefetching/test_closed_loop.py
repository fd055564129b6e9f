"""The daemon's report on prefetching, against what Chromium itself did and measured.

Nothing depends on the machine's speed: a visitor clicks only when every prefetch has ended.
"""

import asyncio
import contextlib
import itertools
import re
import statistics
import urllib.request
from collections import Counter, defaultdict
from urllib.parse import urlsplit

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.support.builders.hints import BROWSER_USER_AGENT, format_closed_sessions, repeat_session
from tests.support.servers.chromium import launch_browser
from tests.support.servers.daemon import DaemonProcess
from tests.support.servers.hint_proxies import start_nginx_proxy
from tests.support.servers.polling import wait_until_async

pytestmark = [pytest.mark.browser, pytest.mark.slow]

VISITORS_PER_ARM = 32
RESPONSE_SECONDS = 0.5  # of every page but the home page
SESSION_TIMEOUT_SECONDS = 30  # far above the duration of a visit
TRAINING_COUNTS = {"/likely": 300, "/second": 100, "/gone": 100}  # visitors from the home page
# (link, whether a pointer goes down on it first). Each arm cycles through these.
CLICKS = [("/likely", False)] * 5 + [("/second", False), ("/rare", False), ("/rare", True)]
HOME_LINKS = "".join(f'<p><a href="{path}">link</a></p>' for path in (*TRAINING_COUNTS, "/rare"))
WAIT_EXPRESSION = """performance.getEntriesByType("navigation")
    .map(entry => entry.responseEnd || entry.responseStart)[0]"""
# Gives each visitor the address that the number in its user agent selects.
LOAD_BALANCER_MAP = r'map $http_user_agent $visitor_address { "~Build/(\d+)" 198.19.0.$1; }'


async def serve_page(request):
    is_home = request.path == "/"
    await asyncio.sleep(0 if is_home else RESPONSE_SECONDS)
    return web.Response(
        status=404 if request.path == "/gone" else 200,
        text='<!doctype html><link rel=icon href="data:,"><script async src="/graphmine.js">'
        f"</script>{HOME_LINKS * is_home}",
        content_type="text/html",
        headers={"Cache-Control": "no-store"},
    )


def format_training_log():
    clients = itertools.count(step=1_000)
    text = format_closed_sessions(
        [
            session
            for path, count in TRAINING_COUNTS.items()
            for session in repeat_session(count, "/", path, first_client=next(clients))
        ]
    )
    return text.replace("shop.example", "127.0.0.1").replace(" cache_", ' host="127.0.0.1" cache_')


class VisitRecorder:
    """Visits the site, and keeps Chromium's own account of each prefetch and each wait."""

    def __init__(self, page, devtools, url, log_path):
        self._page, self._devtools, self.url, self._log_path = page, devtools, url, log_path
        self._visitor_count = 0
        self._outcomes = {}  # by (visitor, path)
        self.waits_by_arm = defaultdict(list)  # in seconds
        devtools.on("Preload.prefetchStatusUpdated", self._record_status)

    def count_outcomes(self):
        """Return the number of prefetches by (path, outcome)."""
        return Counter((path, outcome) for (_, path), outcome in self._outcomes.items())

    async def visit_site(self):
        """Land on the home page as a new visitor, and follow one link."""
        page = self._page
        self._visitor_count += 1
        user_agent = f"{BROWSER_USER_AGENT} Build/{self._visitor_count}"
        await self._devtools.send("Emulation.setUserAgentOverride", {"userAgent": user_agent})
        async with page.expect_response(re.compile("/speculation-rules")) as response:
            await page.goto(self.url, referer="https://search.example/")
        rules = (await (await response.value).json())["prefetch"]
        arm = "holdout" if len(rules) == 1 else "hints"
        for rule in rules:
            if rule["eagerness"] == "immediate":
                await self._wait_for_prefetches(rule["where"]["and"][0]["href_matches"])
        await self._wait_for_log(user_agent, "/graphmine-beacon/", 1)

        path, has_pointer = CLICKS[len(self.waits_by_arm[arm]) % len(CLICKS)]
        link = page.locator(f'[href="{path}"]')
        if has_pointer:
            await link.hover()
            await page.mouse.down()
            await self._wait_for_prefetches([path])
        async with page.expect_navigation():
            await (page.mouse.up() if has_pointer else link.dispatch_event("click"))
        await page.mouse.move(600, 5)
        wait_ms = await page.evaluate(WAIT_EXPRESSION)
        self.waits_by_arm[arm].append(wait_ms / 1_000)
        await self._wait_for_log(user_agent, "/graphmine-beacon/", 2)

    def _record_status(self, event):
        key = self._visitor_count, urlsplit(event["prefetchUrl"]).path
        if event["prefetchStatus"] == "PrefetchFailedNon2XX":
            self._outcomes[key] = "failed"
        elif event["status"] in ("Ready", "Success"):
            self._outcomes[key] = "used" if event["status"] == "Success" else "unused"

    async def _wait_for_prefetches(self, paths):
        keys = {(self._visitor_count, path) for path in paths}
        await wait_until_async(lambda: keys <= self._outcomes.keys())

    async def _wait_for_log(self, user_agent, path_prefix, count):
        pattern = re.compile(f'"GET {path_prefix}.*{re.escape(user_agent)}"')
        await wait_until_async(lambda: len(pattern.findall(self._log_path.read_text())) >= count)


@pytest.fixture
async def loop_site(tmp_path, nginx, compiled_kernels):
    """Yield the daemon, once it has hints, and a `VisitRecorder` on its site."""
    training_path, log_path = tmp_path / "training.log", tmp_path / "access.log"
    training_path.write_text(format_training_log())
    daemon = DaemonProcess(
        tmp_path / "daemon",
        *("run", training_path, log_path),
        privacy__secret="fixes each visitor's arm",
        hints__allow="/*",
        hints__holdout=0.5,
        hints__immediate_probability=0.12,
        hints__backoff=False,
        sessions__timeout=f"{SESSION_TIMEOUT_SECONDS}s",
        sessions__lateness="5s",
    )
    application = web.Application()
    application.router.add_get("/{path:.*}", serve_page)
    async with contextlib.AsyncExitStack() as stack:
        origin = await stack.enter_async_context(TestServer(application))
        port = stack.enter_context(
            start_nginx_proxy(tmp_path / "proxy", origin.port, daemon.port, log_path)
        )
        nginx.start(
            LOAD_BALANCER_MAP,
            f"""location / {{
                proxy_pass http://127.0.0.1:{port};
                proxy_set_header X-Forwarded-For $visitor_address;
            }}""",
        )
        stack.callback(daemon.start().stop)
        daemon.wait_until(lambda: daemon.get_json("/api/hints?page=/").get("hints"))
        page = await (await stack.enter_async_context(launch_browser())).new_page()
        devtools = await page.context.new_cdp_session(page)
        await devtools.send("Preload.enable")
        yield daemon, VisitRecorder(page, devtools, nginx.url, log_path)


async def test_report_agrees_with_the_browser(loop_site):
    daemon, recorder = loop_site
    waits = recorder.waits_by_arm
    while min(len(waits["hints"]), len(waits["holdout"])) < VISITORS_PER_ARM:
        await recorder.visit_site()
    session_counts = {arm: len(values) for arm, values in waits.items()}

    def fetch_complete_report():
        # A log that stops looks like a shipper's outage, during which sessions stay open.
        urllib.request.urlopen(f"{recorder.url}/graphmine-beacon/invalid").close()
        report = daemon.get_json("/api/prefetching")
        counts = report.get("comparison", {}).get("sessions", {})
        return sum(counts.values()) >= sum(session_counts.values()) and report

    report = daemon.wait_until(fetch_complete_report, SESSION_TIMEOUT_SECONDS + 120)
    assert report["comparison"]["sessions"] == session_counts

    outcomes = recorder.count_outcomes()
    totals = Counter(outcome for _, outcome in outcomes.elements())
    assert totals.keys() == {"used", "unused", "failed"}
    for outcome, total in totals.items():
        assert report["prefetches"][outcome] == total
        assert daemon.get_metric(f'graphmine_prefetches_total{{outcome="{outcome}"') == total
    reported = {(row["page"], name): row[name] for row in report["pages"] for name in totals}
    assert +Counter(reported) == outcomes

    measures = {measure["name"]: measure for measure in report["comparison"]["measures"]}
    wait = measures["navigation_wait_seconds"]
    low, high = wait["interval"]
    assert low <= statistics.mean(waits["hints"]) - statistics.mean(waits["holdout"]) <= high
    assert high < 0
    assert wait["verdict"] == "hints_better"
    for arm, values in waits.items():  # the daemon may clip the two longest waits
        clipped_mean = statistics.mean(min(value, sorted(values)[-3]) for value in values)
        assert clipped_mean - 0.001 <= wait[arm]["mean"] <= statistics.mean(values) + 0.001
