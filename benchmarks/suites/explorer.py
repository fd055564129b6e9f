"""Path queries, the API and the explorer, on the sessions of a generated 20,000-page shop.

The window of 5 M sessions is sampled with replacement from the sessions of a log of 1 M lines. A
path query requests both directions from a page, three steps deep, and is timed in CPU seconds. For
the API and the explorer, that log is mined with a minimum count that is lowered in steps of 10%
until there are 100,000 patterns. These results are wall times: the median of five `curl` requests,
and one page load in headless Chromium. The stall is the maximum delay of a 1 ms timer on the
server's event loop during those requests. Scrapes are sent every 20 ms to a real daemon that
verifies every second, until its snapshot covers 3 M lines.
"""

import asyncio
import gc
import math
import statistics
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

import numpy as np

from benchmarks.datasets import ensure_combined_log, resample_window
from benchmarks.harness import WORK_DIRECTORY, Measurement, measure_cpu_seconds
from graphmine_daemon.batch.log_files import read_log_files
from graphmine_daemon.config.loader import load_config
from graphmine_daemon.explorer.document import render_report
from graphmine_daemon.http.server import start_http_server
from graphmine_daemon.runtime.counters import Counters
from graphmine_daemon.runtime.health import HealthChecks
from graphmine_daemon.runtime.status import RuntimeStatus
from graphmine_stream.analytics.flows import compute_flow
from graphmine_stream.analytics.page_search import list_most_viewed_pages
from graphmine_stream.analytics.path_query import PathQuery
from graphmine_stream.analytics.selection import Selection
from graphmine_stream.datatypes.sessions import ClosedSessions
from graphmine_stream.mining.algorithms import find_patterns
from graphmine_stream.mining.pattern_set import PatternSet
from graphmine_stream.mining.settings import MiningSettings
from graphmine_stream.mining.support_counter import count_support
from graphmine_stream.pipeline.snapshot import Snapshot
from graphmine_stream.windowing.views import WindowView
from tests.support.servers.chromium import launch_browser
from tests.support.servers.daemon import DaemonProcess
from tests.support.servers.processes import find_free_port

LINE_COUNT = 1_000_000
SCRAPE_LINE_COUNT = 3_000_000
MIN_PATTERN_COUNT = 100_000
TIMER_INTERVAL_SECONDS = 0.001
PATTERN_QUERIES = {
    "the first 1,000": "",
    "a search": "?search=checkout+espresso&maximal=true",
    "all as JSON": "?limit=1000000",
    "all as CSV": "?format=csv",
}


def run_suite() -> Iterator[Measurement]:
    window = read_log_files([ensure_combined_log(LINE_COUNT)], load_config(None))
    yield from _measure_path_queries(window)
    snapshot = _build_snapshot(window)
    details = f"{snapshot.confirmed_count:,} patterns"
    seconds = measure_cpu_seconds(lambda: render_report(snapshot.patterns, window))
    yield Measurement("Rendering the explorer as a file", seconds, " s", details)
    for measurement in asyncio.run(_measure_server(snapshot)):
        yield measurement._replace(details=details)
    yield from _measure_scrapes()


def _measure_path_queries(window: WindowView) -> Iterator[Measurement]:
    large_window = resample_window(window, 5_000_000)
    pages = list_most_viewed_pages(window, np.ones(window.names.size, np.bool_), 1_000)
    total_view_count = sum(len(part.pages) for part in large_window.parts)

    def time_query(window: WindowView, page: str) -> float:
        return measure_cpu_seconds(lambda: compute_flow(Selection(window), PathQuery(page, page)))

    for rank, page in (("most viewed", pages[0]), ("1,000th", pages[-1])):
        view_count = compute_flow(Selection(large_window), PathQuery(page)).views
        label = f"Paths of the {rank} page, 5 M sessions"
        details = f"{view_count:,} of {total_view_count:,} page views"
        yield Measurement(label, time_query(large_window, page), " s", details, max_target=1)


def _build_snapshot(window: WindowView) -> Snapshot:
    """Mine `window`, lowering the minimum count until there are `MIN_PATTERN_COUNT` patterns."""
    sessions, min_count = ClosedSessions.concatenate_all(window.parts).sessions, 50
    while True:
        trie = find_patterns(sessions, window.graph, min_count, MiningSettings())
        if trie.size >= MIN_PATTERN_COUNT:
            break
        min_count = min_count * 9 // 10
    direct_counts = count_support(trie, sessions, "section")
    is_public = np.ones(window.names.size, np.bool_)
    patterns = PatternSet(
        trie, direct_counts, window.names, window.size, min_count, "subpath", True, is_public
    )
    return Snapshot(window, patterns, is_public, None, 0, trie.size, trie.size)


async def _measure_server(snapshot: Snapshot) -> list[Measurement]:
    config, status = load_config(None, {"http": {"port": find_free_port()}}), RuntimeStatus()
    status.publish_snapshot(snapshot)
    gc.freeze()  # as the daemon does at start-up
    runner = await start_http_server(config, status, Counters(), HealthChecks())
    measurements = [measurement async for measurement in _measure_api(config.http.url)]
    measurements += [measurement async for measurement in _measure_browser(config.http.url)]
    await runner.cleanup()
    return measurements


async def _measure_api(base_url: str) -> AsyncIterator[Measurement]:
    stall_seconds = []

    async def record_stalls() -> None:
        while True:
            start = time.perf_counter()
            await asyncio.sleep(TIMER_INTERVAL_SECONDS)
            stall_seconds.append(time.perf_counter() - start - TIMER_INTERVAL_SECONDS)

    timer_task = asyncio.create_task(record_stalls())
    for name, query in PATTERN_QUERIES.items():
        durations = [await _time_request(f"{base_url}api/patterns{query}") for _ in range(5)]
        yield Measurement(f"/api/patterns, {name}", 1000 * statistics.median(durations), " ms")
    await _time_request(f"{base_url}api/trends")
    timer_task.cancel()
    label = "Maximum event loop stall during API requests"
    yield Measurement(label, 1000 * max(stall_seconds), " ms", max_target=50)


async def _time_request(url: str) -> float:
    """Return the wall seconds that `curl` needs to download `url`."""
    command = "curl", "-sSf", "-o", "/dev/null", "-w", "%{time_total}", url
    process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
    output, _ = await process.communicate()
    assert process.returncode == 0, f"curl {url} exited with status {process.returncode}"
    return float(output)


async def _measure_browser(url: str) -> AsyncIterator[Measurement]:
    async with launch_browser() as browser:
        page = await browser.new_page()
        await page.goto(url, wait_until="commit")
        for name, selector in (("table", "#patterns-rows tr"), ("diagram", ".sankey-node")):
            handle = await page.wait_for_function(
                "selector => document.querySelector(selector) && performance.now()", arg=selector
            )
            milliseconds = await handle.json_value()
            yield Measurement(f"Explorer, until the {name} is rendered", milliseconds, " ms")
        actions = {
            "a search": "search.value = 'espresso'; "
            "search.dispatchEvent(new Event('input', {bubbles: true}))",
            "sorting by path": "document.getElementById('patterns-sort-path').click()",
        }
        for name, action in actions.items():
            # Reading offsetTop forces layout, so that the time includes it.
            milliseconds = await page.evaluate(
                f"() => {{ const start = performance.now(); {action}; document.body.offsetTop; "
                "return performance.now() - start }"
            )
            yield Measurement(f"Explorer, {name}", milliseconds, " ms")


def _measure_scrapes() -> Iterator[Measurement]:
    _time_scrapes(SCRAPE_LINE_COUNT // 10)  # compiles the daemon's kernels
    milliseconds, verification_count = _time_scrapes(SCRAPE_LINE_COUNT)
    details = f"{len(milliseconds):,} scrapes, {verification_count:.0f} verifications"
    label = "Median scrape during ingest and verification"
    yield Measurement(label, statistics.median(milliseconds), " ms", details)
    yield Measurement("The slowest of those scrapes", max(milliseconds), " ms")


def _time_scrapes(line_count: int) -> tuple[list[float], float]:
    """Scrape a daemon until its snapshot covers a log of `line_count` lines.

    Returns the milliseconds of each scrape, and the number of verifications.
    """
    with tempfile.TemporaryDirectory(dir=WORK_DIRECTORY) as directory:
        daemon = DaemonProcess(
            Path(directory),
            "run",
            ensure_combined_log(line_count),
            window__verify_interval="1s",
            mining__min_support=0.0002,
        ).start()
        try:
            daemon.wait_until(lambda: daemon.get_response("/readyz")[0] == 200, timeout_seconds=600)
            milliseconds, snapshot_sessions, final_sessions = [], 0.0, math.inf
            while snapshot_sessions < final_sessions:
                start = time.perf_counter()
                snapshot_sessions = daemon.get_metric("graphmine_snapshot_sessions")
                milliseconds.append(1000 * (time.perf_counter() - start))
                is_ingesting = final_sessions == math.inf
                if is_ingesting and daemon.find_metric("graphmine_lines_total") == line_count:
                    final_sessions = daemon.get_metric("graphmine_window_sessions")
                time.sleep(0.02)
            selector = 'graphmine_stage_duration_seconds_count{stage="verify"'
            return milliseconds, daemon.get_metric(selector)
        finally:
            daemon.stop()
