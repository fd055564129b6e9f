"""The page report: views, sessions, entries, exits, bounces and time on page."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, override

import numpy as np

from graphmine_stream.analytics.aggregation import (
    KeyCounter,
    compute_medians,
    rank_rows,
    unpack_keys,
)
from graphmine_stream.analytics.click_index import ClickIndex, get_final_kind
from graphmine_stream.analytics.labels import build_labels
from graphmine_stream.analytics.navigation import StepKind
from graphmine_stream.analytics.page_search import match_words
from graphmine_stream.analytics.queries import PageQuery
from graphmine_stream.analytics.results import RankedRows
from graphmine_stream.analytics.selection import Selection
from graphmine_stream.datatypes.page_names import split_host
from graphmine_stream.datatypes.sessions import Sessions
from graphmine_stream.jit.decorators import kernel
from graphmine_stream.jit.intrinsics import to_unsigned
from graphmine_stream.primitives.array_types import NONE, Int32Array, Int64Array

COUNT_COLUMNS = ("views", "sessions", "entries", "exits", "bounces")
_VIEWS, _SESSIONS, _ENTRIES, _EXITS, _BOUNCES, _LAST_SESSION = range(len(COUNT_COLUMNS) + 1)


@dataclass(frozen=True, kw_only=True)
class PageReport(RankedRows):
    """The result of a `PageQuery`, with one row for each page."""

    @property
    @override
    def columns(self) -> Mapping[str, type]:
        counts = dict.fromkeys(COUNT_COLUMNS, int)
        return {"page": str, "host": str, **counts, "median_seconds": float}

    @override
    def _get_json_fields(self) -> dict[str, Any]:
        return {"total": self.total, "pages": self.rows}


def summarize_pages(selection: Selection, query: PageQuery) -> PageReport:
    """Return the public pages that were viewed, by descending `query.sort`, then by name."""
    names = selection.window.names
    labels = build_labels(selection.window, query.concrete)
    counts = np.zeros((names.size, _LAST_SESSION + 1), np.int32)
    durations = KeyCounter()
    unknown_count, first_session = selection.unknown_count, 1
    for part in selection.iterate_parts():
        unknown_count += part.migrated_count
        columns = part.stored.sessions, part.stored.seconds, part.clicks
        durations.add_keys(
            _count_views(*columns, labels, part.list_sessions(), first_session, counts)
        )
        first_session += part.stored.size
    keys, key_counts = durations.get_counts()
    timed_pages, page_medians = compute_medians(*unpack_keys(keys), key_counts)
    medians = np.full(names.size, float(NONE))
    medians[timed_pages] = page_medians

    page_ids = np.flatnonzero(selection.is_public & (counts[:, _VIEWS] > 0))
    if query.search:
        texts = ("".join(split_host(name)) for name in names.get_strings(page_ids))
        page_ids = page_ids[match_words(query.search, texts).all(axis=0)]
    total = len(page_ids)
    is_by_time = query.sort == "median_seconds"
    scores = medians if is_by_time else counts[:, COUNT_COLUMNS.index(query.sort)]
    end = None if query.limit is None else query.offset + query.limit
    page_ids = page_ids[rank_rows(scores[page_ids], end)]
    ranking = zip((-scores[page_ids]).tolist(), names.get_strings(page_ids), page_ids, strict=True)
    rows = []
    for _, name, page_id in sorted(ranking)[query.offset : end]:
        host, page = split_host(name)
        median = float(medians[page_id])
        rows.append(
            {"page": page, "host": host or None}
            | dict(zip(COUNT_COLUMNS, counts[page_id].tolist(), strict=False))
            | {"median_seconds": None if median == NONE else median}
        )
    return PageReport(
        selected_sessions=selection.session_count,
        unknown_sessions=unknown_count,
        rows=rows,
        total=total,
    )


@kernel
def _count_views(
    sequences: Sessions,
    seconds: Int32Array,
    clicks: ClickIndex,
    labels: Int32Array,
    sessions: Int64Array,
    first_session: int,
    counts: Int32Array,
) -> Int64Array:
    """Add `sessions` to `counts`. Return `label << 32 | seconds to the next view` where known.

    Sessions are numbered from `first_session`, which is positive.
    """
    pages, offsets = sequences
    durations, duration_count = np.empty(len(pages), np.int64), to_unsigned(0)
    for session in sessions:
        start, end = to_unsigned(offsets[session]), to_unsigned(offsets[session + 1])
        entry = to_unsigned(labels[pages[start]])
        counts[entry, _ENTRIES] += 1
        counts[entry, _BOUNCES] += (end - start == 1) & (clicks.masks[start] == 0)
        for view in range(start, end):
            label = to_unsigned(labels[to_unsigned(pages[view])])
            counts[label, _VIEWS] += 1
            counts[label, _SESSIONS] += counts[label, _LAST_SESSION] != first_session + session
            counts[label, _LAST_SESSION] = first_session + session
            is_boundary = get_final_kind(clicks, view) == StepKind.BOUNDARY.value
            counts[label, _EXITS] += is_boundary & (clicks.masks[view] == 0)
            next_view = min(view + to_unsigned(1), end - to_unsigned(1))
            duration = max(seconds[next_view] - seconds[view], 0)
            durations[duration_count] = np.int64(label) << 32 | duration
            duration_count += to_unsigned((next_view != view) & (seconds[view] != NONE))
    return durations[:duration_count]
