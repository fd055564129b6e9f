"""The CPU time of every query at two input sizes, through the library, the API and the commands."""

import asyncio
import copy
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode

import aiohttp
import numpy as np

from benchmarks.harness import COMMAND, Measurement, measure_cpu_seconds, measure_process
from graphmine_daemon.config.loader import load_config
from graphmine_daemon.http.server import start_http_server
from graphmine_daemon.runtime.counters import Counters
from graphmine_daemon.runtime.health import HealthChecks
from graphmine_daemon.runtime.status import RuntimeStatus
from graphmine_stream import list_patterns, mine
from graphmine_stream.analytics.selection import Selection
from graphmine_stream.notebook import SessionLog
from graphmine_stream.pipeline.snapshot import Snapshot
from graphmine_stream.windowing.views import WindowView
from tests.support.servers.processes import find_free_port

SIZE_RATIO = 10
MAX_TIME_RATIO = 12
STEPS = ("/", "/cart", "/checkout")
CONDITIONS = ("device=mobile", "visited=/cart")


class Query(NamedTuple):
    """One query in each interface. `options` are those of the route and of the command."""

    label: str
    command: str
    route: str
    options: dict[str, str | tuple[str, ...]]
    run: Callable[[SessionLog], object]


QUERIES = (
    Query("Funnel", "funnel", "funnel", {"step": STEPS}, lambda log: log.compute_funnel(STEPS)),
    Query(
        "Timed funnel by device",
        "funnel",
        "funnel",
        {"step": STEPS, "within": "10m", "by": "device"},
        lambda log: log.compute_funnel(STEPS, within="10m", by="device"),
    ),
    Query(
        "Paths in both directions",
        "paths",
        "paths",
        {"from": "/", "to": "/"},
        lambda log: log.compute_flow(start="/", to="/"),
    ),
    Query("Pages", "pages", "pages", {}, SessionLog.summarize_pages),
    Query(
        "Pages under two conditions",
        "pages",
        "pages",
        {"where": CONDITIONS},
        lambda log: log.select_sessions(*CONDITIONS).summarize_pages(),
    ),
    Query("Broken links", "links", "links", {}, SessionLog.find_links),
    Query(
        "Shortcuts", "links", "links", {"kind": "shortcut"}, lambda log: log.find_links("shortcut")
    ),
    Query(
        "Goal under a condition",
        "mine",
        "patterns",
        {"goal": STEPS[-1], "where": CONDITIONS[0]},
        lambda log: list_patterns(mine(log.select_sessions(CONDITIONS[0])), goal=STEPS[-1]),
    ),
    Query(
        "Comparison",
        "compare",
        "trends",
        {"where": CONDITIONS[0], "against": "rest"},
        lambda log: log.compare_sessions(CONDITIONS[0]),
    ),
)


def measure_window_scaling(window: WindowView) -> Iterator[Measurement]:
    """Compare `window` with a tenth of its parts, in the library and in the API.

    Each run on a tenth has other parts, so that neither size is in the CPU cache.
    """
    length = len(window.parts) // SIZE_RATIO
    small_windows = [
        copy.replace(window, parts=window.parts[start : start + length])
        for start in range(0, 5 * length, length)
    ]
    sizes = f"{window.size:,} and {small_windows[0].size:,} sessions"
    with asyncio.Runner() as runner:
        config, status = load_config(None, {"http": {"port": find_free_port()}}), RuntimeStatus()
        server = runner.run(start_http_server(config, status, Counters(), HealthChecks()))
        patterns = mine(SessionLog(Selection(small_windows[0])))
        is_public = np.ones(window.names.size, np.bool_)

        def time_request(query: Query, window: WindowView) -> float:
            status.publish_snapshot(Snapshot(window, patterns, is_public, None, 0, 0, 0))
            url = f"{config.http.url}api/{query.route}?{urlencode(query.options, doseq=True)}"
            return runner.run(_time_request(url))

        def time_call(query: Query, window: WindowView) -> float:
            return measure_cpu_seconds(lambda: query.run(SessionLog(Selection(window))), 1)

        for query in QUERIES:
            for interface, time_query in (("library", time_call), ("API", time_request)):
                time_query(query, small_windows[-1])  # loads the kernels
                large_seconds = min(time_query(query, window) for _ in range(2))
                small_seconds = statistics.median(time_query(query, item) for item in small_windows)
                yield _compare_sizes(query, interface, large_seconds, small_seconds, sizes)
        runner.run(server.cleanup())


def measure_command_scaling(large_log: Path, small_log: Path, sizes: str) -> Iterator[Measurement]:
    """Compare whole commands, including start-up and parsing, on two logs."""
    for query in QUERIES:
        arguments = [
            f"--{name}={value}"
            for name, values in query.options.items()
            for value in ([values] if isinstance(values, str) else values)
        ]
        *small_durations, large_seconds = (
            measure_process([COMMAND, query.command, path, *arguments]).cpu_seconds
            for path in (small_log, small_log, large_log)
        )
        yield _compare_sizes(query, "command", large_seconds, min(small_durations), sizes)


async def _time_request(url: str) -> float:
    """Return the CPU seconds of this process, which is both the server and the client."""
    start = time.process_time()
    async with aiohttp.request("GET", url, raise_for_status=True) as response:
        await response.read()
    return time.process_time() - start


def _compare_sizes(
    query: Query, interface: str, large_seconds: float, small_seconds: float, sizes: str
) -> Measurement:
    return Measurement(
        f"{query.label}, {interface}, ten times the input",
        large_seconds / small_seconds,
        "×",
        f"{large_seconds:.3f} s and {small_seconds:.3f} s; {sizes}",
        max_target=MAX_TIME_RATIO,
    )
