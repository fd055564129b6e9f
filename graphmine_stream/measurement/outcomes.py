"""Sums the prefetches of a window by page, and its reported waits by delivery type."""

from dataclasses import dataclass

import numpy as np

from graphmine_stream.analytics.labels import build_labels
from graphmine_stream.datatypes.page_names import split_host
from graphmine_stream.datatypes.sessions import ClosedSessions
from graphmine_stream.measurement.estimation import compute_client_weights
from graphmine_stream.measurement.records import (
    DELIVERY_TYPES,
    FAILED,
    UNUSED,
    USED,
    list_prefetches,
    list_wait_reports,
)
from graphmine_stream.primitives.array_types import AnyArray, BoolArray
from graphmine_stream.windowing.views import WindowView

MAX_PAGE_COUNT = 1_000  # those with the most prefetches are reported

# The columns of a table of sums that follow the count of each outcome.
_WASTED_BYTES, _WASTED_MS, _SAVED_MS, _TIMED_COUNT = range(3, 7)


@dataclass(frozen=True)
class OutcomeCounts:
    """What browsers did. A size or a time is None if the log does not have it."""

    used: int
    unused: int
    failed: int
    wasted_bytes: int | None
    wasted_server_seconds: float | None
    saved_server_seconds: float | None


@dataclass(frozen=True)
class PageOutcomes(OutcomeCounts):
    """The prefetches of one page or page group."""

    host: str
    page: str


@dataclass(frozen=True)
class WaitSummary:
    """`median_seconds` weights all clients equally, and is None below the privacy threshold."""

    delivery: str
    reports: int
    median_seconds: float | None


class OutcomeCounter:
    """Accumulates the parts of `window`."""

    def __init__(self, window: WindowView) -> None:
        self._window = window
        self._tables: list[tuple[AnyArray, AnyArray]] = []  # page ids, and their rows of sums
        self._waits: list[tuple[AnyArray, AnyArray, AnyArray]] = []
        self.add_sessions(ClosedSessions.create_empty())

    def add_sessions(self, part: ClosedSessions) -> None:
        prefetches = list_prefetches(part)
        is_used = prefetches.outcomes == USED
        columns = [
            *(prefetches.outcomes == outcome for outcome in (USED, UNUSED, FAILED)),
            prefetches.wasted_bytes,
            prefetches.server_ms * ~is_used,
            prefetches.server_ms * is_used,
            prefetches.has_server_time,
        ]
        self._tables.append(_sum_rows(prefetches.pages, np.column_stack(columns)))
        sessions, seconds, delivery_types = list_wait_reports(part)
        self._waits.append((part.client[sessions], seconds, delivery_types))

    def count_outcomes(self, is_public: BoolArray) -> tuple[OutcomeCounts, list[PageOutcomes]]:
        """Return the totals of all pages, and the pages that `is_public` marks by name id."""
        page_ids, rows = map(np.concatenate, zip(*self._tables, strict=True))
        totals = rows.sum(axis=0).tolist()
        has_sizes = totals[_WASTED_BYTES] or not totals[UNUSED]

        def convert_row(
            row: list[int],
        ) -> tuple[int, int, int, int | None, float | None, float | None]:
            return (
                *(row[USED], row[UNUSED], row[FAILED]),
                row[_WASTED_BYTES] if has_sizes else None,
                row[_WASTED_MS] / 1000 if row[_TIMED_COUNT] else None,
                row[_SAVED_MS] / 1000 if row[_TIMED_COUNT] else None,
            )

        if len(page_ids):
            page_ids, rows = _sum_rows(build_labels(self._window)[page_ids], rows)
        order = np.argsort(-rows[:, :_WASTED_BYTES].sum(axis=1), kind="stable")
        order = order[is_public[page_ids[order]]][:MAX_PAGE_COUNT]
        names = self._window.names.get_strings(page_ids[order])
        return OutcomeCounts(*convert_row(totals)), [
            PageOutcomes(*convert_row(row), *split_host(name))
            for name, row in zip(names, rows[order].tolist(), strict=True)
        ]

    def summarize_waits(self, min_client_count: int) -> list[WaitSummary]:
        """Return a summary of each delivery type that has a report."""
        clients, seconds, delivery_types = map(np.concatenate, zip(*self._waits, strict=True))
        summaries = []
        for code in np.unique(delivery_types):
            mask = delivery_types == code
            weights, _ = compute_client_weights(clients[mask])
            median = float(np.quantile(seconds[mask], 0.5, weights=weights, method="inverted_cdf"))
            is_public = round(weights.sum()) >= min_client_count
            summaries.append(
                WaitSummary(DELIVERY_TYPES[code], len(weights), median if is_public else None)
            )
        return summaries


def _sum_rows(keys: AnyArray, rows: AnyArray) -> tuple[AnyArray, AnyArray]:
    """Return the distinct `keys`, and the sum of each one's `rows`."""
    distinct_keys, indices = np.unique(keys, return_inverse=True)
    sums = [np.bincount(indices, column, len(distinct_keys)) for column in rows.T]
    return distinct_keys, np.column_stack(sums).astype(np.int64)
