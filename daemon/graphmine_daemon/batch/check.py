"""The `check` command: read or sample lines, trace how each is parsed, and print the result."""

import io
import itertools
import secrets
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from graphmine_daemon.batch.progress import show_file_progress
from graphmine_daemon.config.schema import Config
from graphmine_daemon.factories import create_pipeline
from graphmine_stream.datatypes.line_outcomes import CUSTOM_FORMAT_ADVICE, describe_parse_failure
from graphmine_stream.datatypes.requests import RequestBatch
from graphmine_stream.errors import UnreadableLogError, UserError
from graphmine_stream.io.block_reader import BLOCK_BYTES
from graphmine_stream.io.log_loader import (
    FIXED_WALL_TIME,
    TimeRange,
    create_window_view,
    filter_by_time,
)
from graphmine_stream.io.log_reader import read_log_blocks
from graphmine_stream.io.rotation import find_log_files
from graphmine_stream.parsing.diagnostics.line_trace import LineTraces
from graphmine_stream.parsing.diagnostics.report import format_report
from graphmine_stream.parsing.diagnostics.statistics import LogStatistics
from graphmine_stream.parsing.diagnostics.tracing import trace_lines
from graphmine_stream.parsing.parser import LogParser
from graphmine_stream.pipeline.exclusions import format_session_report
from graphmine_stream.primitives.array_types import NONE
from graphmine_stream.windowing.graph_builder import SiteGraphBuilder
from graphmine_stream.windowing.views import WindowView
lazy from graphmine_daemon.kafka.sampling import sample_topic

_JSON_CHUNK_LINES = 1024  # so few objects are freed before the garbage collector visits them


class TracedBlock(NamedTuple):
    """Consecutive lines of one source, with the requests that they produced."""

    source: str  # a file's path, or the topic
    traces: LineTraces
    batch: RequestBatch


def trace_sources(
    files: list[Path], config: Config, max_message_count: int, time_range: TimeRange
) -> Iterator[TracedBlock]:
    """Trace `files`; without any, `files.paths` or else the topic's last `max_message_count`.

    Lines with a time outside `time_range` are omitted.
    """
    parser = LogParser(config.log, config.pages, secrets.token_bytes(16), config.site.aliases)
    for source, blocks in _open_sources(files, config, max_message_count):
        first_line_number = 1
        for block in map(bytes, blocks):
            traces, batch = trace_lines(parser, block, source, first_line_number)
            first_line_number = traces.next_line_number
            times = traces.rows["time"]
            traces = traces.select_rows((times == NONE) | time_range.contains_times(times))
            yield TracedBlock(source, traces, filter_by_time(batch, time_range))


def _open_sources(
    files: list[Path], config: Config, max_message_count: int
) -> Iterator[tuple[str, Iterable[bytes | memoryview]]]:
    """Yield the name of each source and its blocks of complete lines."""
    if not files and not config.files.paths:
        sample = io.BytesIO(sample_topic(config.kafka, max_message_count))
        yield config.kafka.topic, iter(lambda: sample.read(BLOCK_BYTES) + sample.readline(), b"")
        return
    paths = files or [file_info.path for file_info in find_log_files(config.files.paths)]
    with show_file_progress("Checking", paths) as on_progress:
        for path in paths:
            yield str(path), read_log_blocks(path, config.log, on_progress)


def print_json(blocks: Iterable[TracedBlock]) -> None:
    """Print one JSON object per line."""
    encoder = msgspec.json.Encoder()
    for block in blocks:
        for traces in itertools.batched(block.traces, _JSON_CHUNK_LINES, strict=False):
            sys.stdout.buffer.write(encoder.encode_lines([trace.to_json() for trace in traces]))
    sys.stdout.buffer.flush()


def print_report(blocks: Iterable[TracedBlock], config: Config, has_one_source: bool) -> None:
    """Print the summary, then raise `UnreadableLogError` if almost no line could be parsed.

    Sessions close during reading only if `has_one_source`, since sources can overlap in time.
    """
    pipeline = create_pipeline(config, None)
    statistics = LogStatistics()
    for block in blocks:
        statistics.add_traces(block.source, block.traces, block.batch)
        pipeline.ingest_batch(block.batch, block.source, FIXED_WALL_TIME)
        if has_one_source:
            pipeline.advance_time({block.source: 1}, True, FIXED_WALL_TIME)
    if not statistics.line_counts:
        raise UserError("there are no lines to check")
    pipeline.close_all_sessions()
    graph_builder = SiteGraphBuilder(config.site.hosts, None, config.site.resolve_host)
    window = create_window_view(pipeline, graph_builder)
    session_report = format_session_report(pipeline.get_stats(), window)
    mined_counts = _count_page_views(window)
    report = format_report(
        statistics, config.pages, config.site.hosts, session_report, mined_counts
    )
    print("\n".join(report), flush=True)
    if problem := describe_parse_failure(statistics.line_counts, CUSTOM_FORMAT_ADVICE):
        raise UnreadableLogError(problem)


def _count_page_views(window: WindowView) -> Counter[str]:
    """Return the number of views of each page name in the sessions of `window`."""
    view_counts = np.zeros(window.names.size, np.int64)
    for part in window.parts:
        view_counts += np.bincount(part.pages, minlength=len(view_counts))
    page_ids = np.flatnonzero(view_counts).astype(np.int32)
    return Counter(
        dict(zip(window.names.get_strings(page_ids), view_counts[page_ids].tolist(), strict=True))
    )
