"""Queries on sessions that are resampled from the generated shop's log, in CPU time on one core.

ClickHouse (`chdb`) holds the same sessions in `Memory` tables, with pages as integers. Its funnel
uses `indexOf` and `arraySlice` on a row for each session, or with a time limit `windowFunnel` on a
row for each view; the counts of both must equal ours. Our funnels also have median times and
drop-outs, which those two queries lack. Its flow counts the three pages after a session's first
view of `/`, in order. Ours follows the clicks
of every view of `/`, and counts the views and sessions of each branch.
No query has an index or a cached result.

The rows for ten times the input compare that window with a tenth of it. Each run has another tenth,
so that neither size is in the CPU cache. The API applies the privacy threshold, and its time
includes the client's. A command's time includes start-up and parsing.
`GRAPHMINE_BENCHMARK_SESSIONS` changes the number of sessions, which must be at least 500,000.
"""

import json
import os
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.parquet

from benchmarks.datasets import ensure_combined_log, resample_window
from benchmarks.harness import (
    SCRIPT_DIRECTORY,
    WORK_DIRECTORY,
    Measurement,
    install_baseline,
    measure_cpu_seconds,
    measure_process,
)
from benchmarks.query_scaling import (
    SIZE_RATIO,
    STEPS,
    measure_command_scaling,
    measure_window_scaling,
)
from graphmine_stream import read_logs
from graphmine_stream.analytics.flows import compute_flow
from graphmine_stream.analytics.funnels import compute_funnel
from graphmine_stream.analytics.page_search import find_page_id
from graphmine_stream.analytics.path_query import PathQuery
from graphmine_stream.analytics.queries import FunnelQuery
from graphmine_stream.analytics.selection import Selection
from graphmine_stream.datatypes.sessions import ClosedSessions
from graphmine_stream.settings import Duration

SESSION_COUNT = int(os.environ.get("GRAPHMINE_BENCHMARK_SESSIONS", 5_000_000))
LINE_COUNT = SESSION_COUNT // 5
TIME_LIMIT = Duration("10m")


def run_suite() -> Iterator[Measurement]:
    selection = _build_selection()
    window = selection.window
    page_ids = [find_page_id(window, selection.is_public, step, None) for step in STEPS]
    baseline = _run_clickhouse(window.parts, page_ids)
    funnel, timed_funnel = FunnelQuery(STEPS), FunnelQuery(STEPS, TIME_LIMIT)
    for name, query in (("funnel", funnel), ("timed funnel", timed_funnel)):
        counts = [step["sessions"] for step in compute_funnel(selection, query).steps]
        if counts != baseline[name][1]:
            raise RuntimeError(f"{name}: {counts} differs from ClickHouse's {baseline[name][1]}")
    size = f"{window.size:,} sessions, {sum(len(part.pages) for part in window.parts):,} views"
    for label, name, run_query in (
        ("Funnel", "funnel", lambda: compute_funnel(selection, funnel)),
        ("Timed funnel", "timed funnel", lambda: compute_funnel(selection, timed_funnel)),
        ("Flow", "flow", lambda: compute_flow(selection, PathQuery(start=STEPS[0]))),
    ):
        seconds, baseline_seconds = measure_cpu_seconds(run_query, 5), baseline[name][0]
        details = f"{seconds:.3f} s against {baseline_seconds:.3f} s; {size}"
        ratio = baseline_seconds / seconds
        yield Measurement(f"{label}, against ClickHouse", ratio, "×", details, min_target=2)
    yield from measure_window_scaling(window)
    line_counts = 2 * LINE_COUNT, 2 * LINE_COUNT // SIZE_RATIO
    large_log, small_log = map(ensure_combined_log, line_counts)
    sizes = " and ".join(f"{count:,}" for count in line_counts)
    yield from measure_command_scaling(large_log, small_log, f"{sizes} lines")


def _build_selection() -> Selection:
    window = read_logs(ensure_combined_log(LINE_COUNT)).selection.window
    return Selection(resample_window(window, SESSION_COUNT))


def _run_clickhouse(
    parts: Sequence[ClosedSessions], page_ids: list[int]
) -> dict[str, tuple[float, list[int]]]:
    tables = (
        pa.table(
            {
                name: pa.LargeListArray.from_arrays(part.offsets, getattr(part, name))
                for name in ("pages", "seconds")
            }
        )
        for part in parts
    )
    path = WORK_DIRECTORY / "query-sessions.parquet"
    pyarrow.parquet.write_table(pa.concat_tables(tables), path)
    script = SCRIPT_DIRECTORY / "clickhouse_queries.py"
    arguments = map(str, [path, *page_ids, int(TIME_LIMIT)])
    try:
        usage = measure_process([install_baseline("chdb"), "-P", script, *arguments], core_count=1)
    finally:
        path.unlink()
    results: dict[str, tuple[float, list[int]]] = json.loads(usage.output)
    return results
