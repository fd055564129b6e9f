"""Waste is the value that `evaluate` reports with its defaults ([definition](evaluation.md)). As
delivered, NASA is limited to eligible pages while Markov is not; FIFA and MSNBC are session files,
to which no safety rule applies. The time of `evaluate` is the CPU time of the whole process.
Fitting builds the hint model and filter of one snapshot, from the log of a 20,000-page shop; the
full window is that log's sessions repeated.

For `/api/hints`, wrk sends the daemon's own server one request for each page view of that shop,
session by session, with the previous page as the trail. For `/speculation-rules` it sends the
headers that nginx does, and the server uses the whole trail up to its limit of 1,000 a second. So
most of these requests get the rules of their page alone, and two more rows lift the limit. The
first pass of 4 s starts from a new snapshot; the second repeats it, so most of its responses are
cached. The results compare the server's requests per CPU second with those of an aiohttp handler
that returns a constant.

For MQTT, one machine runs Kafka, Mosquitto, the daemon, the producer and the subscriber. The daemon
first reads one day of the shop's log. Then 4,000 visitors make 2,000 page views per second, one
Kafka message each. Sessions time out after 5 s, so the daemon verifies every second, and refits as
often as it may. A page view's latency runs from the producer's `send` call until its hints reach
the subscriber. The process of the producer and the subscriber runs without garbage collection,
whose pauses would be measured as latency.
"""

import asyncio
import copy
import json
import re
import statistics
import subprocess
import time
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import cast
from unittest import mock
from urllib.parse import urlencode

import numpy as np
from aiohttp import web

from benchmarks.datasets import ensure_combined_log
from benchmarks.harness import (
    COMMAND,
    WORK_DIRECTORY,
    Command,
    Measurement,
    get_data_directory,
    measure_cpu_seconds,
    measure_process,
)
from benchmarks.suites.live_hints import measure_live_latency
from graphmine_daemon.batch.log_files import read_log_files
from graphmine_daemon.config.loader import load_config
from graphmine_daemon.config.schema import Config
from graphmine_daemon.http.routes import hints as hint_routes
from graphmine_daemon.http.server import start_http_server
from graphmine_daemon.runtime.counters import Counters
from graphmine_daemon.runtime.health import HealthChecks
from graphmine_daemon.runtime.status import RuntimeStatus
from graphmine_stream.datatypes.sessions import ClosedSessions
from graphmine_stream.hints.policy import HintPolicy
from graphmine_stream.parsing.visitor_hasher import VisitorHasher
from graphmine_stream.pipeline.live_state import LiveHintState
from graphmine_stream.pipeline.snapshot import Snapshot
from graphmine_stream.windowing.public_names import find_public_names
from graphmine_stream.windowing.views import WindowView
from tests.support.builders.hints import BROWSER_USER_AGENT
from tests.support.servers.processes import find_free_port, find_program

LINE_COUNT = 3_000_000
LOAD_DURATION_SECONDS = 4
# Name: (path, input format, maximum waste). Without a maximum, the target is PPM's waste.
DATASETS = {
    "NASA": ("logs/nasa_1995-08.log.gz", "log", 0.8),
    "FIFA": ("sequences/fifa.spmf.gz", "spmf", None),
    "MSNBC": ("sequences/msnbc.spmf.gz", "spmf", None),
}
REQUEST_COUNT = 300_000  # more than one pass can send
WRK_SCRIPT_TEMPLATE = """
local next_line = io.lines("%s")
request = function()
    local path, address = (next_line() or os.exit(1)):match("(%%S+) (%%S+)")
    return wrk.format("GET", path, {["X-Forwarded-For"] = address, ["User-Agent"] = "%s"})
end
"""
ROUTES = ("/api/hints", "/speculation-rules")

type PolicyBuilder = Callable[[WindowView], HintPolicy]


def run_suite() -> Iterator[Measurement]:
    yield from _measure_waste()
    config = load_config(None, {"http": {"port": find_free_port()}})
    min_visitors = config.privacy.min_visitors
    window = read_log_files([ensure_combined_log(LINE_COUNT)], config)
    is_public = find_public_names(window, min_visitors)

    def build_policy(window: WindowView) -> HintPolicy:
        return HintPolicy.from_window(window, is_public, config.hints, min_visitors)

    copy_count = 5_000_000 // window.size
    for parts in (window.parts, tuple(window.parts) * copy_count):
        yield _measure_fitting(build_policy, copy.replace(window, parts=parts))
    yield from asyncio.run(_measure_http_throughput(config, window, build_policy))
    yield measure_live_latency()


def _measure_waste() -> Iterator[Measurement]:
    wastes = []
    for name, (relative_path, input_format, max_waste) in DATASETS.items():
        path = get_data_directory() / relative_path
        command: Command = [COMMAND, "evaluate", path, "--input", input_format, "--output", "json"]
        runs = [measure_process(command) for _ in range(2)]  # the first may compile kernels
        usage = min(runs, key=lambda run: run.cpu_seconds)
        details = f"{usage.peak_bytes / 1e6:.0f} MB"
        yield Measurement(f"`evaluate` on {name}", usage.cpu_seconds, " s", details)
        predictors = json.loads(usage.output)["predictors"]
        waste = {predictor["name"]: predictor["waste"] for predictor in predictors}
        wastes.append(waste)
        yield Measurement(
            f"Waste on {name}, against Markov",
            waste["graphmine"],
            "×",
            f"PPM {waste['ppm']:.2f}; as delivered {waste['delivered']:.2f}",
            max_target=max_waste or round(waste["ppm"], 2),
        )
    for predictor, label in (("graphmine", "Waste"), ("delivered", "Waste as delivered")):
        geometric_mean = statistics.geometric_mean(waste[predictor] for waste in wastes)
        yield Measurement(f"{label}, geometric mean", geometric_mean, "×", max_target=0.4)


def _measure_fitting(build_policy: PolicyBuilder, window: WindowView) -> Measurement:
    seconds = measure_cpu_seconds(lambda: build_policy(window), run_count=2)
    tracemalloc.start()
    build_policy(window)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    details = f"peak {peak_bytes / 1e6:.0f} MB"
    return Measurement(f"Fitting, on {window.size:,} sessions", seconds, " s", details)


async def _measure_http_throughput(
    config: Config, window: WindowView, build_policy: PolicyBuilder
) -> list[Measurement]:
    async def handle_constant(_: web.Request) -> web.Response:
        return web.Response(body=b'{"hints":[]}', content_type="application/json")

    status, application, baseline_port = (
        RuntimeStatus(config=config),
        web.Application(),
        find_free_port(),
    )
    live_hints = LiveHintState(config.sessions.timeout), VisitorHasher(config.log, bytes(16))
    status.live_hints = live_hints
    application.add_routes(web.get(route, handle_constant) for route in ROUTES)
    baseline_runner = web.AppRunner(application, access_log=None)
    await baseline_runner.setup()
    await web.TCPSite(baseline_runner, "127.0.0.1", baseline_port).start()
    runner = await start_http_server(config, status, Counters(), HealthChecks())
    ports = (config.http.port, config.http.port, baseline_port)
    policy, measurements = build_policy(window), []
    trail_limit = hint_routes.MAX_TRAIL_LOOKUPS_PER_SECOND
    for route, limit in [*((route, trail_limit) for route in ROUTES), (ROUTES[1], REQUEST_COUNT)]:
        label = f"`{route}`" if limit == trail_limit else f"`{route}` without the trail limit"
        script_path, rounds = _prepare_requests(window, route, *live_hints), []
        for _ in range(3):
            # The route reads only `hints`. A new policy object invalidates its response cache.
            status.publish_snapshot(cast(Snapshot, SimpleNamespace(hints=copy.copy(policy))))
            with mock.patch.object(hint_routes, "MAX_TRAIL_LOOKUPS_PER_SECOND", limit):
                rounds.append([await _run_wrk(port, script_path) for port in ports])
        *pass_rates, baseline_rate = map(max, zip(*rounds, strict=True))
        measurements += [
            Measurement(
                f"{label}, {pass_name} pass, against a constant",
                100 * rate / baseline_rate,
                "%",
                f"{rate:,.0f} requests per CPU second against {baseline_rate:,.0f}",
                min_target=70 if limit == trail_limit else None,
            )
            for pass_name, rate in zip(("first", "second"), pass_rates, strict=True)
        ]
    await asyncio.gather(baseline_runner.cleanup(), runner.cleanup())
    return measurements


def _prepare_requests(
    window: WindowView, route: str, state: LiveHintState, hasher: VisitorHasher
) -> Path:
    """Write a wrk script with a request for each page view of `window`, and return its path.

    Each request has an address of its own, under which `state` gets the session's earlier pages.
    """
    sessions = ClosedSessions.concatenate_all(window.parts).sessions
    pages = window.names.get_strings(sessions.pages[:REQUEST_COUNT])
    starts = np.repeat(sessions.offsets[:-1], sessions.lengths).tolist()
    lines, trails = [], {}
    for view, page in enumerate(pages):
        address, trail = (
            f"10.{view >> 16}.{view >> 8 & 255}.{view & 255}",
            pages[starts[view] : view],
        )
        trails[hasher.hash_visitor(address, BROWSER_USER_AGENT, "")] = tuple(trail)
        query = {"page": page} | ({"trail": "".join(trail[-1:])} if route == "/api/hints" else {})
        lines.append(f"{route}?{urlencode(query, safe='/')} {address}\n")
    state.store_trails(trails, time.time())
    requests_path, script_path = WORK_DIRECTORY / "hint-queries", WORK_DIRECTORY / "hints.lua"
    requests_path.write_text("".join(lines))
    script_path.write_text(WRK_SCRIPT_TEMPLATE % (requests_path, BROWSER_USER_AGENT))
    return script_path


async def _run_wrk(port: int, script_path: Path) -> float:
    """Return the requests that the server on `port` handles per CPU second of this process."""
    options = ["-t1", "-c16", f"-d{LOAD_DURATION_SECONDS}s", "-s", str(script_path)]
    start = time.process_time()
    process = await asyncio.create_subprocess_exec(
        find_program("wrk"), *options, f"http://127.0.0.1:{port}", stdout=subprocess.PIPE
    )
    report = (await process.communicate())[0].decode()
    match = re.search(r"(\d+) requests in", report)
    assert match and process.returncode == 0 and "Non-2xx" not in report, report
    return int(match[1]) / (time.process_time() - start)
