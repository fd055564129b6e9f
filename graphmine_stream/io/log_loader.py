"""Load log files into a window of all their sessions, through the daemon's pipeline."""

import copy
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from graphmine_stream.datatypes.line_outcomes import describe_parse_failure
from graphmine_stream.datatypes.requests import RequestBatch
from graphmine_stream.errors import UnreadableLogError
from graphmine_stream.io.block_reader import (
    BLOCK_BYTES,
    ProgressCallback,
    get_total_size,
    is_rereadable,
)
from graphmine_stream.io.log_merger import LogMerger, count_bytes
from graphmine_stream.io.log_notices import LogNotices
from graphmine_stream.io.parallel_parser import ParallelParser
from graphmine_stream.parsing.parser import LogParser
from graphmine_stream.parsing.settings import LogSettings, PageSettings
from graphmine_stream.pipeline.exclusions import summarize_exclusions
from graphmine_stream.pipeline.ingest import Pipeline
from graphmine_stream.pipeline.stats import PipelineStats
from graphmine_stream.primitives.array_types import BoolArray, Int64Array
from graphmine_stream.windowing.graph_builder import SiteGraphBuilder
from graphmine_stream.windowing.session_selector import SessionSelector
from graphmine_stream.windowing.views import WindowView

logger = logging.getLogger(__name__)

MAX_PARSER_THREADS = 4
MIN_BLOCKS_PER_THREAD = 4  # of input on disk, for each thread after the first
# Event time advances, which closes sessions, after this many blocks or requests. With more
# requests, the sessionizer's buffers would not stay in the CPU cache.
BLOCKS_PER_ADVANCE, REQUESTS_PER_ADVANCE = 4, 60_000
# A sorted log has a few late lines, because some servers log the start of a long request.
MAX_LATE_LINE_FRACTION = 0.001
MAX_SECOND_PASS_LINES = 20_000_000  # the second pass holds all requests in memory
# The wall clock for files, in Unix seconds. It is constant, so no stream becomes idle, and far in
# the future, so no line is dated ahead of it.
FIXED_WALL_TIME = 2.0**40


class TimeRange(NamedTuple):
    """A half-open interval of Unix time in milliseconds. The default includes every line."""

    start_ms: int = 0
    end_ms: int = 1 << 62

    def contains_times(self, times: Int64Array) -> BoolArray:
        """Return whether each of `times`, in milliseconds, is in the interval."""
        return (times >= self.start_ms) & (times < self.end_ms)


ALL_TIME = TimeRange()


def load_log_files(
    paths: Sequence[Path],
    log_settings: LogSettings,
    page_settings: PageSettings,
    create_pipeline: Callable[[], Pipeline],
    graph_builder: SiteGraphBuilder,
    time_range: TimeRange = ALL_TIME,
    on_progress: ProgressCallback | None = None,
    host_aliases: Mapping[str, str] = frozendict(),
) -> tuple[WindowView, PipelineStats]:
    """Merge `paths` by time into a new pipeline, close every session, and return the window.

    If late lines may have split sessions, the files are read again into a second pipeline, which
    closes none before the end. Requests outside `time_range` are dropped. `on_progress`
    receives byte counts as in `read_blocks`. Raise `UnreadableLogError` if almost no line can be
    parsed; log a warning for fewer rejected lines, for the problems of `LogNotices`, or
    if there is no session. Log what the session rules left out.
    """
    useful_thread_count = 1 + get_total_size(paths) // (MIN_BLOCKS_PER_THREAD * BLOCK_BYTES)
    thread_count = min(os.process_cpu_count() or 1, MAX_PARSER_THREADS, useful_thread_count)
    for closes_sessions in (True, False):
        pipeline, notices = create_pipeline(), LogNotices()
        merger = LogMerger(paths, log_settings, on_progress if closes_sessions else None)
        first_parser = LogParser(log_settings, page_settings, merger.key, host_aliases)
        with ThreadPoolExecutor(max(1, thread_count - 1)) as pool:
            parser = ParallelParser(first_parser, pool, thread_count)
            _ingest_files(pipeline, merger, parser, time_range, notices, closes_sessions)
        if not _needs_second_pass(pipeline.get_stats(), paths):
            break
    pipeline.close_all_sessions()

    stats = pipeline.get_stats()
    line_counts = stats.lines
    if problem := describe_parse_failure(line_counts):
        raise UnreadableLogError(problem)
    line_count = line_counts.total()
    rejected_count = sum(
        count for (verdict, _), count in line_counts.items() if verdict == "rejected"
    )
    if rejected_count:
        logger.warning(
            "%s of %s lines could not be parsed; `check` shows why.",
            f"{rejected_count:,}",
            f"{line_count:,}",
        )
    notices.log_warnings(line_counts, parser.get_current_parser())
    window = create_window_view(pipeline, graph_builder)
    for sentence in summarize_exclusions(stats, window):
        logger.info("%s", sentence)
    if not window.size:
        qualifier = "" if time_range == ALL_TIME else " between --since and --until"
        logger.warning(
            "%s lines produced no session%s; `check` shows why.", f"{line_count:,}", qualifier
        )
    return window, stats


def create_window_view(pipeline: Pipeline, graph_builder: SiteGraphBuilder) -> WindowView:
    """Return the closed sessions of `pipeline` with their site graph, without bot cohorts."""
    window = pipeline.freeze_window()
    graph_builder.update_graph(window)
    selection = SessionSelector(True).update_selection(window) if pipeline.drops_bots else None
    return graph_builder.create_view(window, selection)


def filter_by_time(batch: RequestBatch, time_range: TimeRange) -> RequestBatch:
    """Drop the requests outside `time_range`. The batch's line times and counts are unchanged."""
    if time_range == ALL_TIME:
        return batch
    requests = batch.requests.select_rows(time_range.contains_times(batch.requests.time))
    return copy.replace(batch, requests=requests)


def _needs_second_pass(stats: PipelineStats, paths: Sequence[Path]) -> bool:
    """Return whether to read `paths` again without closing sessions. Warn if that is impossible."""
    line_count = stats.lines.total()
    if not stats.sessions.total() or stats.late_lines <= MAX_LATE_LINE_FRACTION * line_count:
        return False
    problem = f"{stats.late_lines:,} of {line_count:,} lines are later than sessions.lateness"
    if line_count <= MAX_SECOND_PASS_LINES and all(map(is_rereadable, paths)):
        logger.info("%s, so the input is read a second time.", problem)
        return True
    logger.warning(
        "%s, which may split their sessions. Give the logs as separate files, each in time order, "
        "or increase sessions.lateness.",
        problem,
    )
    return False


def _ingest_files(
    pipeline: Pipeline,
    merger: LogMerger,
    parser: ParallelParser,
    time_range: TimeRange,
    notices: LogNotices,
    closes_sessions: bool,
) -> None:
    byte_count = request_count = 0  # since the last advance
    for blocks, batch, stream_times in merger.merge_files(parser, pipeline.clock.get_stream_time):
        notices.record_blocks(blocks, batch)
        pipeline.ingest_streams(filter_by_time(batch, time_range), stream_times, FIXED_WALL_TIME)
        byte_count += count_bytes(blocks)
        request_count += batch.requests.size
        if byte_count >= BLOCKS_PER_ADVANCE * BLOCK_BYTES or request_count >= REQUESTS_PER_ADVANCE:
            pipeline.clock.max_time_ms = merger.max_event_time_ms if closes_sessions else 0
            pipeline.advance_time(merger.lag, True, FIXED_WALL_TIME)
            byte_count = request_count = 0
