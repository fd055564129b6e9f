"""Tells the user of a file command what makes its result misleading, as `check` does."""

import logging
from collections import Counter
from collections.abc import Iterable

import numpy as np

from graphmine_stream.datatypes.line_outcomes import Outcome, Reason
from graphmine_stream.datatypes.log_warnings import (
    MIN_SAMPLED_VIEW_COUNT,
    Observation,
    find_log_warnings,
)
from graphmine_stream.datatypes.requests import RequestBatch, RequestKind
from graphmine_stream.io.parallel_parser import StreamBlock
from graphmine_stream.parsing.parser import LogParser
lazy from graphmine_stream.parsing.diagnostics.name_suggestions import (
    QueryStatistics,
    describe_query_pages,
)
lazy from graphmine_stream.parsing.diagnostics.tracing import trace_lines

logger = logging.getLogger(__name__)

SAMPLE_BYTES = 256 << 10  # tracing is slow, so only this much is searched for query parameters
_MIN_INEXACT_VIEW_FRACTION = 0.1


class LogNotices:
    """Collects evidence from parsed blocks, at almost no cost for a log without such problems."""

    def __init__(self) -> None:
        self._observations: Counter[int] = Counter()
        # From the first batch in which many URLs differ from their page's name: (stream, lines).
        self._samples: list[tuple[str, bytes]] = []

    def record_blocks(self, blocks: Iterable[StreamBlock], batch: RequestBatch) -> None:
        self._observations += batch.observations
        if not self._samples:
            is_view = batch.requests.kind == RequestKind.VIEW.value
            inexact_count = np.count_nonzero(is_view & ~batch.requests.exact)
            if inexact_count > _MIN_INEXACT_VIEW_FRACTION * np.count_nonzero(is_view):
                remaining_bytes = SAMPLE_BYTES
                for stream, block in blocks:
                    if sample := bytes(block[:remaining_bytes]):
                        self._samples.append((stream, sample))
                        remaining_bytes -= len(sample)

    def log_warnings(self, line_counts: Counter[Outcome], parser: LogParser) -> None:
        """Log the warnings for all recorded blocks. `parser` has their settings and state."""
        if self._observations[Observation.SAMPLED] >= MIN_SAMPLED_VIEW_COUNT:
            for warning in find_log_warnings(line_counts, self._observations).values():
                logger.warning("%s", warning)
        if self._samples:
            queries = QueryStatistics()
            for stream, sample in self._samples:
                traces, _ = trace_lines(parser, sample, stream)
                queries.add_views(traces.select_reason(Reason.PAGE_VIEW))
            if parameters := queries.suggest_parameters():
                logger.warning("%s", describe_query_pages(parameters))
