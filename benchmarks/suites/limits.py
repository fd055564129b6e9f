"""The whole daemon, including checkpoints and hints, reads generated lines at its maximum rate.

The soak test is 100 M lines over 60 days of a 20,000-page shop, in which half of the product, doc
and post URLs change every day. It compares days 15 to 25, when the window has been full for a week,
with the last ten days. The other runs mix an extreme input with ordinary traffic, and check each
pattern count of the ordinary traffic against `mine` at the snapshot's threshold. Memory is the
resident set size; the generator runs in a separate process. The extreme inputs would be left out as
bots, so those runs set `sessions.drop_bots = false`.
The state size is that of `state.sqlite`, without the partition files.
"""

import asyncio
import json
import multiprocessing
import os
import resource
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator, Set
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing.connection import Connection
from statistics import mean
from typing import NamedTuple

from benchmarks.harness import COMMAND, WORK_DIRECTORY, Measurement, get_resident_bytes
from graphmine_daemon.config.loader import apply_overrides
from graphmine_daemon.config.schema import Config
from graphmine_daemon.runtime.status import RuntimeStatus
from graphmine_daemon.services.miner import MinerService
from graphmine_daemon.sources.base import FetchResult, Positions
from graphmine_stream.mining.pattern_set import PatternQuery
from graphmine_stream.settings import Duration
from graphmine_stream.synthetic.shop.traffic import TrafficGenerator
from tests.support.servers.processes import find_free_port

START_SECONDS = 1_700_006_400
DAY_SECONDS = 86_400
USER_AGENT = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"
WIKI_PAGES = [f"/wiki/{number}" for number in range(200)]
END_OF_STREAM = b"end"
SPAWN_CONTEXT = multiprocessing.get_context("spawn")

type BlockGenerator = Callable[[], Iterator[bytes]]  # picklable; yields blocks of whole lines
type MinuteGenerator = Callable[[int], str]  # returns the lines of one minute of the day


class ResourceSample(NamedTuple):
    """The daemon's resource usage when its event time was `day` days after `START_SECONDS`."""

    day: float
    resident_bytes: int
    state_bytes: int


def run_suite() -> Iterator[Measurement]:
    extreme_inputs = {
        "10 M unique URLs": _generate_unique_urls,
        "a crawler's 1 M-page session": _generate_crawler_session,
        "50 identical 200-page sessions on a complete graph": _generate_identical_sessions,
    }
    runs: list[Callable[[], list[Measurement]]] = [
        *(partial(_measure_extreme_input, *item) for item in extreme_inputs.items()),
        _measure_soak,
    ]
    for run in runs:
        with ProcessPoolExecutor(1, SPAWN_CONTEXT) as executor:  # each has its own peak memory
            yield from executor.submit(run).result()


def _measure_extreme_input(name: str, generate_minute: MinuteGenerator) -> list[Measurement]:
    """Return the peak memory. Raises `AssertionError` if a pattern count is not exact."""
    blocks = partial(_generate_mixed_traffic, generate_minute)
    status, _ = asyncio.run(_run_daemon(blocks, wait_for_snapshot=True))
    peak_mebibytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    assert status.snapshot is not None
    pattern_set = status.snapshot.patterns
    min_count = pattern_set.min_count
    patterns = pattern_set.get_patterns(pattern_set.select_nodes(PatternQuery()))
    counts = {pattern.path: pattern.count for pattern in patterns}

    command = [COMMAND, "mine", "-", "--min-count", str(min_count), "--output", "json"]
    output = subprocess.check_output(
        command,
        input=b"".join(_generate_ordinary_traffic()),
        env=os.environ | {"GRAPHMINE_SESSIONS__DROP_BOTS": "false"},
    )
    expected = {tuple(row["path"]): row["count"] for row in json.loads(output)["patterns"]}
    if generate_minute is _generate_identical_sessions and min_count <= 51:
        # Each page has the 50 sessions, and one more visitor, whose referrers supply its links.
        expected |= {(page,): 51 for page in WIKI_PAGES}
    if not expected or counts != expected:
        raise AssertionError(
            f"{name}: {len(counts)} snapshot patterns differ from the {len(expected)} expected"
        )
    details = (
        f"all {len(counts):,} patterns at a minimum count of {min_count:,}; "
        f"{status.counts.pages:,} page names in memory"
    )
    return [Measurement(f"Peak memory: {name}", peak_mebibytes, " MiB", details, max_target=2_048)]


def _measure_soak() -> list[Measurement]:
    status, samples = asyncio.run(_run_daemon(_generate_soak_traffic, wait_for_snapshot=False))
    measurements = []
    for field, name in (("resident_bytes", "memory"), ("state_bytes", "state size")):
        early, late = (
            mean(getattr(sample, field) for sample in samples if day <= sample.day < day + 10)
            for day in (15, 50)
        )
        line_count = status.counts.lines.total()
        details = f"{early / 1e6:.0f} MB, then {late / 1e6:.0f} MB; {line_count:,} lines"
        percent = abs(late / early - 1) * 100
        measurements.append(
            Measurement(f"Soak: change in {name}", percent, "%", details, max_target=10)
        )
    return measurements


async def _run_daemon(
    generate_blocks: BlockGenerator, wait_for_snapshot: bool
) -> tuple[RuntimeStatus, list[ResourceSample]]:
    """Run the daemon to the end of its input, sampling its resource usage every 0.2 seconds.

    With `wait_for_snapshot`, continue until every session is closed and is in the snapshot,
    and keep the sessions of bots.
    """
    state_directory, interval = WORK_DIRECTORY / "limits-state", Duration("2s")
    shutil.rmtree(state_directory, ignore_errors=True)
    config = apply_overrides(
        Config(),
        {
            "state": {"directory": state_directory, "checkpoint_interval": interval},
            "window": {"verify_interval": interval},
            "http": {"port": find_free_port()},
            "sessions": {"drop_bots": not wait_for_snapshot},
        },
    )
    source, samples = PipeSource(generate_blocks), []
    service = MinerService(config, source, "generated")
    status, task = service.status, asyncio.create_task(service.run())
    while not source.is_exhausted or (wait_for_snapshot and not _is_snapshot_complete(status)):
        await asyncio.wait([task], timeout=0.2)
        if task.done():
            task.result()
        day = ((status.counts.event_time or START_SECONDS) - START_SECONDS) / DAY_SECONDS
        state_bytes = (state_directory / "state.sqlite").stat().st_size
        samples.append(ResourceSample(day, get_resident_bytes(), state_bytes))
    return status, samples


def _is_snapshot_complete(status: RuntimeStatus) -> bool:
    snapshot, counts = status.snapshot, status.counts
    if snapshot is None or counts.open_sessions > 1:  # the visitor of the final asset requests
        return False
    return snapshot.window.size + snapshot.window.excluded_count == counts.window_sessions


class PipeSource:
    """A `Source` that reads the blocks of `generate_blocks` from a child process."""

    problem: str | None = None

    def __init__(self, generate_blocks: BlockGenerator) -> None:
        self.is_exhausted = False
        self._receiver, sender = SPAWN_CONTEXT.Pipe(duplex=False)
        arguments = (sender, generate_blocks)
        SPAWN_CONTEXT.Process(target=_send_blocks, args=arguments, daemon=True).start()

    async def start(self, positions: Positions) -> None: ...
    async def commit(self, positions: Positions) -> None: ...
    async def stop(self) -> None: ...

    async def fetch(self, paused_streams: Set[str]) -> FetchResult:
        if paused_streams or self.is_exhausted:
            block = await asyncio.sleep(0.1, b"")
        else:
            block = await asyncio.to_thread(self._receiver.recv_bytes)
        self.is_exhausted |= block == END_OF_STREAM
        has_lines = block and not self.is_exhausted
        lag = {"": int(not self.is_exhausted)}
        return FetchResult([("", block)] if has_lines else [], {}, lag, True)


def _send_blocks(sender: Connection, generate_blocks: BlockGenerator) -> None:
    for block in generate_blocks():
        sender.send_bytes(block)
    sender.send_bytes(END_OF_STREAM)


def _format_time(elapsed_seconds: int) -> str:
    return time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime(START_SECONDS + elapsed_seconds))


def _format_line(visitor: int, time_text: str, page: str, referrer: str = "/") -> str:
    """Return a Combined line. Each `visitor` has its own IPv6 /64 network."""
    address = f"2001:db8:{visitor >> 16:x}:{visitor & 65535:x}::1"
    return (
        f'{address} - - [{time_text}] "GET {page} HTTP/1.1" '
        f'200 512 "https://shop.example{referrer}" "{USER_AGENT}"\n'
    )


def _generate_soak_traffic() -> Iterator[bytes]:
    generator = TrafficGenerator(page_count=20_000, sessions_per_second=0.95, url_churn=0.5)
    for start in range(START_SECONDS, START_SECONDS + 60 * DAY_SECONDS, 900):
        yield generator.generate_lines(start, start + 900)


def _generate_ordinary_traffic() -> Iterator[bytes]:
    """Yield one block for each minute of a day."""
    generator = TrafficGenerator(sessions_per_second=0.2)
    for start in range(START_SECONDS, START_SECONDS + DAY_SECONDS, 60):
        yield generator.generate_lines(start, start + 60)


def _generate_mixed_traffic(generate_minute: MinuteGenerator) -> Iterator[bytes]:
    """Yield ordinary and extreme traffic, then later asset requests that close all sessions."""
    for minute, block in enumerate(_generate_ordinary_traffic()):
        yield block + generate_minute(minute).encode()
    yield (_format_line(2, _format_time(DAY_SECONDS + 7_200), "/app.js") * 30_000).encode()


def _generate_unique_urls(minute: int) -> str:
    """Ten million distinct URLs over the day, four per visitor."""
    times = [_format_time(minute * 60 + 15 * view) for view in range(4)]  # a burst is no page view
    return "".join(
        _format_line(
            index // 4, times[index % 4], f"/search/results/{index * 0x9E3779B97F4A7C15:024x}"
        )
        for index in range(minute * 6_945, (minute + 1) * 6_945)
    )


def _generate_crawler_session(minute: int) -> str:
    """One million page views of one visitor over the day, with no inactivity gap."""
    return "".join(
        _format_line(
            1, _format_time(index * 60 // 695), f"/archive/{index}", f"/archive/{index - 1}"
        )
        for index in range(minute * 695, (minute + 1) * 695)
    )


def _generate_identical_sessions(minute: int) -> str:
    """Fifty visitors view the same 200 pages; then referrers link each page to all the others."""
    time_text = _format_time(minute * 60)
    if minute < 200:
        page, referrer = WIKI_PAGES[minute], WIKI_PAGES[minute - 1]
        return "".join(_format_line(visitor, time_text, page, referrer) for visitor in range(50))
    if minute < 400:
        page = WIKI_PAGES[minute - 200]
        return "".join(_format_line(100 + minute, time_text, page, link) for link in WIKI_PAGES)
    return ""
