"""Aggregates the line traces of a log in bounded memory."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

from graphmine_stream.datatypes.line_outcomes import OUTCOMES, Outcome, Reason
from graphmine_stream.datatypes.requests import RequestBatch, RequestKind
from graphmine_stream.parsing.diagnostics.line_trace import (
    LineTrace,
    LineTraces,
    describe_format,
    format_client,
)
from graphmine_stream.parsing.diagnostics.name_suggestions import QueryStatistics
from graphmine_stream.parsing.line_record import Field
from graphmine_stream.primitives.array_types import NONE, AnyArray, Int32Array
from graphmine_stream.primitives.string_array import StringArray

MAX_DISTINCT_KEYS = 500_000
"""Once a collection of pages, referrers, clients or visitors is this large, it ignores new keys."""

MAX_SAMPLES_PER_OUTCOME = 2


class LogStatistics:
    """The counts from which `check` builds its report, warnings and group suggestions."""

    def __init__(self) -> None:
        self.line_counts: Counter[Outcome] = Counter()
        # (source, trace) of the first lines with each outcome.
        self.samples: dict[Outcome, list[tuple[str, LineTrace]]] = defaultdict(list)
        self.format_counts: Counter[str] = Counter()
        self.time_range: tuple[int, int] | None = None  # inclusive, in Unix milliseconds
        self.request_counts: Counter[str] = Counter()  # by page name, for any verdict
        self.bot_agent_counts: Counter[bytes] = Counter()
        # The remaining attributes count page views only.
        self.page_counts: Counter[str] = Counter()
        self.clients: set[str] = set()
        self.visitors: set[int] = set()
        self.referrer_counts: Counter[tuple[str, str]] = Counter()  # by (host, page name)
        self.field_mask_counts: Counter[int] = Counter()
        self.observations: Counter[int] = Counter()
        self.queries = QueryStatistics()

    def add_traces(self, source: str, traces: LineTraces, batch: RequestBatch) -> None:
        """Count lines of the file or topic `source`. `batch` must hold only their requests."""
        rows = traces.rows
        for reason, count in zip(*_count_values(rows["reason"]), strict=True):
            outcome = OUTCOMES[reason]
            self.line_counts[outcome] += count
            if missing_count := MAX_SAMPLES_PER_OUTCOME - len(self.samples[outcome]):
                indexes = np.flatnonzero(rows["reason"] == reason)[:missing_count]
                self.samples[outcome] += [(source, trace) for trace in traces.select_rows(indexes)]
        is_parsed = rows["time"] != NONE
        formats = rows["envelope_mask"].astype(np.int64) << 8 | rows["format"]
        for key, count in zip(*_count_values(formats[is_parsed]), strict=True):
            self.format_counts[describe_format(key & 0xFF, key >> 8)] += count
        times = np.append(rows["time"][is_parsed], np.array(self.time_range or (), np.int64))
        self.time_range = (int(times.min()), int(times.max())) if len(times) else None
        _count_names(self.request_counts, rows["page"], traces.names)
        agent_counts = Counter(traces.select_reason(Reason.BOT).list_values("agent"))
        _add_bounded(self.bot_agent_counts, agent_counts, agent_counts.values())
        self._add_views(traces.select_reason(Reason.PAGE_VIEW), batch)

    def _add_views(self, views: LineTraces, batch: RequestBatch) -> None:
        _count_names(self.page_counts, views.rows["page"], views.names)
        if len(self.clients) < MAX_DISTINCT_KEYS:
            self.clients.update(filter(None, map(format_client, {*views.list_values("client")})))
        _add_bounded(self.field_mask_counts, *_count_values(views.rows["field_mask"]))
        self.observations += batch.observations
        self.queries.add_views(views)
        requests = batch.requests
        is_view = requests.kind == RequestKind.VIEW.value
        if len(self.visitors) < MAX_DISTINCT_KEYS:
            self.visitors.update(requests.visitor[is_view].tolist())
        pairs = requests.referrer_host.astype(np.int64) << 32 | requests.referrer
        keys, counts = _count_values(pairs[is_view & (requests.referrer != NONE)])
        hosts, pages = map(batch.names.get_strings, np.divmod(np.array(keys, np.int64), 1 << 32))
        _add_bounded(self.referrer_counts, zip(hosts, pages, strict=True), counts)

    @property
    def view_count(self) -> int:
        """The number of page views."""
        return self.line_counts["page_view", ""]

    def count_views_with_field(self, field: Field) -> int:
        """Return the number of page views whose line has `field`, even if it is empty."""
        return sum(count for mask, count in self.field_mask_counts.items() if mask >> field & 1)


def _count_values(values: AnyArray) -> tuple[list[int], list[int]]:
    """Return the distinct `values` in the order of their first occurrence, and their counts."""
    distinct, first_indexes, counts = np.unique(values, return_index=True, return_counts=True)
    order = np.argsort(first_indexes)
    return distinct[order].tolist(), counts[order].tolist()


def _count_names(totals: Counter[str], name_ids: Int32Array, names: StringArray) -> None:
    distinct_ids, counts = _count_values(name_ids[name_ids != NONE])
    _add_bounded(totals, names.get_strings(np.array(distinct_ids, np.int32)), counts)


def _add_bounded[Key](totals: Counter[Key], keys: Iterable[Key], counts: Iterable[int]) -> None:
    for key, count in zip(keys, counts, strict=True):
        if (total := totals.get(key, 0)) or len(totals) < MAX_DISTINCT_KEYS:
            totals[key] = total + count
