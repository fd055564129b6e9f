"""The link report: links that fail or redirect, and links that are missing."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, override

import numpy as np

from graphmine_stream.analytics.aggregation import (
    KeyCounter,
    mark_run_starts,
    pack_keys,
    rank_rows,
    unpack_keys,
)
from graphmine_stream.analytics.navigation import find_linked_events
from graphmine_stream.analytics.queries import LinkKind, LinkQuery
from graphmine_stream.analytics.results import RankedRows
from graphmine_stream.analytics.selection import Selection
from graphmine_stream.analytics.shortcuts import count_shortcuts
from graphmine_stream.datatypes.attributes import EventType
from graphmine_stream.datatypes.page_names import split_host
from graphmine_stream.primitives.array_types import AnyArray, Int64Array

_EVENT_TYPES = frozendict(broken=EventType.ERROR, redirect=EventType.REDIRECT)

type _LinkTable = tuple[Int64Array, dict[str, AnyArray]]  # packed (source, target), and columns


@dataclass(frozen=True, kw_only=True)
class LinkReport(RankedRows):
    """The result of a `LinkQuery`, with one row for each link."""

    kind: LinkKind

    @property
    @override
    def columns(self) -> Mapping[str, type]:
        details = ("clicks_saved",) if self.kind == "shortcut" else ("clicks", "status")
        counts = dict.fromkeys(("sessions", *details), int)
        return {"source": str, "target": str, "host": str, **counts}

    @override
    def _get_json_fields(self) -> dict[str, Any]:
        return {"kind": self.kind, "total": self.total, "links": self.rows}


def find_links(selection: Selection, query: LinkQuery) -> LinkReport:
    """Return the links between public pages, by descending sessions or clicks saved."""
    unknown_count = selection.unknown_count
    if query.kind == "shortcut":
        keys, columns = count_shortcuts(selection)
    else:
        keys, columns = _count_events(selection, _EVENT_TYPES[query.kind])
        unknown_count += sum(part.migrated_count for part in selection.iterate_parts())
    sources, targets = unpack_keys(keys)
    scores = columns.get("clicks_saved", columns["sessions"])
    indices = np.flatnonzero(selection.is_public[sources] & selection.is_public[targets])
    total = len(indices)
    indices = indices[rank_rows(scores[indices], query.limit)]
    page_ids, endpoints = np.unique([sources[indices], targets[indices]], return_inverse=True)
    names = np.array(selection.window.names.get_strings(page_ids), object)
    source_ranks, target_ranks = np.argsort(np.argsort(names))[endpoints]
    order = np.lexsort((target_ranks, source_ranks, -scores[indices]))[: query.limit]
    hosts, pages = np.array(list(map(split_host, names)), object).reshape(-1, 2).T
    hosts[hosts == ""] = None
    source_indices, target_indices = endpoints[:, order]
    columns = {
        "source": pages[source_indices],
        "target": pages[target_indices],
        "host": hosts[source_indices],
        **{name: column[indices[order]] for name, column in columns.items()},
    }
    values = zip(*(column.tolist() for column in columns.values()), strict=True)
    rows = [dict(zip(columns, row_values, strict=True)) for row_values in values]
    return LinkReport(
        selected_sessions=selection.session_count,
        unknown_sessions=unknown_count,
        kind=query.kind,
        rows=rows,
        total=total,
    )


def _find_first_rows(sessions: AnyArray, keys: Int64Array) -> Int64Array:
    """Return the index of the first row of each distinct (session, key)."""
    order = np.lexsort((keys, sessions))
    return order[mark_run_starts(sessions[order]) | mark_run_starts(keys[order])]


def _count_events(selection: Selection, event_type: EventType) -> _LinkTable:
    """Count the events that were requested from a page view. `status` is a link's highest."""
    sessions = KeyCounter()
    clicks = [(np.empty(0, np.int64), np.empty(0, np.uint16))]
    for indexed in selection.iterate_parts():
        part, is_selected = indexed.stored, indexed.is_selected
        events, session_indices = find_linked_events(part, event_type)
        if is_selected is not None:
            is_retained = is_selected[session_indices]
            events, session_indices = events[is_retained], session_indices[is_retained]
        sources = part.pages[part.offsets[session_indices] + part.event_parent[events]]
        keys = pack_keys(sources, part.event_page[events])
        sessions.add_keys(keys[_find_first_rows(session_indices, keys)])
        clicks.append((keys, part.event_status[events]))
    keys, session_counts = sessions.get_counts()
    click_keys, click_statuses = map(np.concatenate, zip(*clicks, strict=True))
    indices, statuses = np.searchsorted(keys, click_keys), np.zeros(len(keys), np.uint16)
    np.maximum.at(statuses, indices, click_statuses)
    return keys, {"sessions": session_counts, "clicks": np.bincount(indices), "status": statuses}
