"""Extracts what browsers did from closed sessions: prefetches, clicks and reported waits."""

from typing import NamedTuple

import numpy as np

from graphmine_stream.datatypes.attributes import (
    UNKNOWN_SERVER_MS,
    EventType,
    StatusClass,
    ViewFlag,
)
from graphmine_stream.datatypes.sessions import ClosedSessions
from graphmine_stream.primitives.array_types import NONE, AnyArray, BoolArray, Int64Array

OUTCOMES = ("used", "unused", "failed")
"""The values of the metric label `outcome`, by `Prefetches.outcomes`."""
USED, UNUSED, FAILED = range(3)

DELIVERY_TYPES = ("network", "cache", "prefetch")
"""Where a browser says that a page came from, by `WaitReports.delivery_types`."""


class Prefetches(NamedTuple):
    """One element per prefetch. A size or a time that is not logged is 0."""

    sessions: Int64Array
    pages: AnyArray
    outcomes: Int64Array
    wasted_bytes: AnyArray
    server_ms: AnyArray
    has_server_time: BoolArray


class WaitReports(NamedTuple):
    """One element per click whose wait a browser reported."""

    sessions: Int64Array
    seconds: AnyArray
    delivery_types: AnyArray


def find_owners(offsets: Int64Array, indices: Int64Array) -> Int64Array:
    """Return the session of each page view or event at `indices`, given its `offsets` column."""
    return np.searchsorted(offsets, indices, side="right") - 1


def has_measurements(part: ClosedSessions) -> bool:
    """Return whether `part` has a prefetch or a wait report. It is faster than listing them."""
    has_event = part.event_type.max(initial=0) >= EventType.FAILED_PREFETCH
    return bool(has_event or np.bitwise_or.reduce(part.flags) & ViewFlag.PREFETCHED.value)


def list_prefetches(part: ClosedSessions) -> Prefetches:
    """Return every prefetch of `part`."""
    views = np.flatnonzero(part.flags & ViewFlag.PREFETCHED.value)
    has_failed = part.event_type == EventType.FAILED_PREFETCH.value
    events = np.flatnonzero(has_failed | (part.event_type == EventType.UNUSED_PREFETCH.value))
    server_ms = np.append(part.server_ms[views], part.event_server_ms[events])
    has_server_time = server_ms != UNKNOWN_SERVER_MS
    return Prefetches(
        np.append(find_owners(part.offsets, views), find_owners(part.event_offsets, events)),
        np.append(part.pages[views], part.event_page[events]),
        np.append(np.full(len(views), USED), np.where(has_failed[events], FAILED, UNUSED)),
        np.append(np.zeros(len(views), np.int64), part.event_value[events]),
        server_ms * has_server_time,
        has_server_time,
    )


def mark_documents(part: ClosedSessions) -> BoolArray:
    """Return, by page view, whether the origin served it. A route change has status 204."""
    return part.status_class != StatusClass.OTHER_SUCCESS.value  # type: ignore[no-any-return]


def mark_clicks(part: ClosedSessions) -> BoolArray:
    """Return, by page view, whether it is a GET from a page of the session, as a prefetch is."""
    is_get = part.flags & ViewFlag.NON_GET.value == 0
    return mark_documents(part) & is_get & (part.parent_distance > 0)  # type: ignore[no-any-return]


def list_wait_reports(part: ClosedSessions) -> WaitReports:
    """Return the first report of each click. The other reports are ignored."""
    is_report = part.event_type == EventType.NAVIGATION_WAIT.value
    events = np.flatnonzero(is_report & (part.event_parent != NONE))
    sessions = find_owners(part.event_offsets, events)
    views, rows = np.unique(part.offsets[sessions] + part.event_parent[events], return_index=True)
    rows = rows[mark_clicks(part)[views]]
    flags = part.event_flags[events[rows]]
    delivery_types = np.select(
        [flags & ViewFlag.PREFETCHED.value > 0, flags & ViewFlag.CACHEABLE.value > 0],
        [DELIVERY_TYPES.index("prefetch"), DELIVERY_TYPES.index("cache")],
    )
    return WaitReports(sessions[rows], part.event_value[events[rows]] / 1000, delivery_types)
