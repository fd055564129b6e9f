"""Writes the page views and the events of one session, each with its parent."""

from typing import Any, NamedTuple, Self

import numpy as np

from graphmine_stream.datatypes.attributes import (
    MAX_PARENT_DISTANCE,
    EventType,
    Source,
    StatusClass,
    ViewFlag,
)
from graphmine_stream.datatypes.requests import RequestKind
from graphmine_stream.datatypes.schema import Granularity
from graphmine_stream.datatypes.sessions import SESSION_SCHEMA
from graphmine_stream.jit.decorators import inline_unsigned
from graphmine_stream.primitives.array_types import NONE, AnyArray, Int64Array
from graphmine_stream.primitives.string_array import StringArray
from graphmine_stream.sessionization.boundaries import MAX_AUXILIARY_COUNT, is_auxiliary
from graphmine_stream.sessionization.parents import find_parent, has_own_referrer, mark_own_hosts
from graphmine_stream.sessionization.records import DerivedKind

# How soon a navigation must follow a non-GET request to count as its result. The time is short
# unless that request was redirected, because scripts also POST in the background.
MAX_REDIRECT_DELAY_MS = 10_000
MAX_SCRIPT_DELAY_MS = 2_000

_VIEW_DTYPE = SESSION_SCHEMA.build_record_dtype(Granularity.PAGE_VIEW)
_EVENT_DTYPE = SESSION_SCHEMA.build_record_dtype(Granularity.EVENT)
_MAX_SECONDS = (1 << 31) - 1


class StepBuffers(NamedTuple):
    """The output of `write_steps`."""

    views: AnyArray  # _VIEW_DTYPE
    events: AnyArray  # _EVENT_DTYPE
    times: Int64Array  # of each page view, in milliseconds

    @classmethod
    def allocate_buffers(cls, capacity: int) -> Self:
        """Return uninitialized buffers for `capacity` requests."""
        return cls(*(np.empty(capacity, dtype) for dtype in (_VIEW_DTYPE, _EVENT_DTYPE, np.int64)))


@inline_unsigned
def _classify_status(status: int) -> StatusClass:
    if status < 300:
        if status == 200:
            return StatusClass.OK
        return StatusClass.OTHER_SUCCESS if status else StatusClass.UNKNOWN
    return StatusClass.NOT_MODIFIED if status == 304 else StatusClass.REDIRECT


@inline_unsigned
def _get_event_type(entry: Any) -> int:
    """Return the `EventType` value of `entry`, or NONE if it is not an event."""
    if entry.kind == RequestKind.FAILED_VIEW:
        return (EventType.REDIRECT if entry.status < 400 else EventType.ERROR).value
    if entry.kind == RequestKind.FAILED_PREFETCH:
        return EventType.FAILED_PREFETCH.value
    if entry.kind == RequestKind.PREFETCH or entry.kind == DerivedKind.UNUSED_PREFETCH:
        return EventType.UNUSED_PREFETCH.value
    return EventType.NAVIGATION_WAIT.value if entry.kind == RequestKind.BEACON else NONE


@inline_unsigned
def _get_non_get_deadline(entry: Any) -> int:
    """Return the latest time at which a navigation is the result of `entry`; NONE for a GET."""
    is_ignored = entry.kind == RequestKind.FOLLOW_UP or entry.kind == DerivedKind.DUPLICATE
    if is_ignored or not entry["flags"] & ViewFlag.NON_GET:
        return NONE
    if 300 <= entry.status < 400:
        return int(entry.time + MAX_REDIRECT_DELAY_MS)
    is_background = entry.status not in (200, 201) or entry.kind == RequestKind.LOGIN_ATTEMPT
    return NONE if is_background else int(entry.time + MAX_SCRIPT_DELAY_MS)


@inline_unsigned
def _attach_wait_reports(events: AnyArray, view: Any, view_index: int) -> None:
    """Make `view` the parent of its reports, which precede it if they have its timestamp."""
    for index in range(len(events) - 1, -1, -1):
        event = events[index]
        if event.event_seconds != view.seconds:
            break
        is_report = event.event_type == EventType.NAVIGATION_WAIT
        if is_report and event.event_page == view.pages:
            event.event_parent = view_index


@inline_unsigned
def write_steps(
    entries: AnyArray,
    start_seconds: int,
    names: StringArray,
    marks: AnyArray,
    serial: int,
    output: StepBuffers,
) -> tuple[int, int]:
    """Write a session's steps from index 0, and return the numbers of page views and of events.

    Consecutive views of one page are merged into the first. `marks` and `serial` are as in
    `name_marks`.
    """
    has_own_host = mark_own_hosts(entries, names, marks, serial)
    view_count, event_count, auxiliary_count, non_get_deadline = 0, 0, 0, NONE
    for entry in entries:
        seconds = min(entry.time // 1000 - start_seconds, _MAX_SECONDS)
        if is_auxiliary(entry):
            auxiliary_count += seconds >= 0
            # A prefetch before the first page view can be left over from the previous session.
            is_left_over = seconds < 0 and entry.kind == RequestKind.PREFETCH
            if auxiliary_count > MAX_AUXILIARY_COUNT or is_left_over:
                continue
        parent, flags, event_type = view_count - 1, entry["flags"] + 0, _get_event_type(entry)
        if has_own_host:
            parent = find_parent(entry, output.views[:view_count], marks, serial)
        elif event_type != NONE and entry.source != Source.UNKNOWN:
            parent = NONE  # the log has referrers, so no link of this session led here
        if entry.referrer != NONE and (has_own_host or entry.is_other_host or not view_count):
            flags |= ViewFlag.OUTSIDE_REFERRER * (not has_own_referrer(entry, marks, serial))
        if entry.kind == RequestKind.VIEW:
            if not view_count or output.views[view_count - 1].pages != entry.page:
                flags |= ViewFlag.PREFETCHED * entry.prefetched
                flags |= ViewFlag.AFTER_NON_GET * (entry.time <= non_get_deadline)
                view, distance = output.views[view_count], view_count - parent
                view.pages, view.seconds, view["flags"] = entry.page, seconds, flags
                view.parent_distance = distance * (
                    parent != NONE and distance <= MAX_PARENT_DISTANCE
                )
                view.status_class = _classify_status(entry.status).value
                view.server_ms, output.times[view_count] = entry.server_ms, entry.time
                marks[entry.page].viewed_in, marks[entry.page]["view"] = serial, view_count
                _attach_wait_reports(output.events[:event_count], view, view_count)
                view_count += 1
            non_get_deadline = NONE
        elif event_type != NONE:
            if event_type == EventType.NAVIGATION_WAIT:
                mark = marks[entry.page]
                parent = mark["view"] + 0 if mark.viewed_in == serial else NONE
            event = output.events[event_count]
            event.event_type, event.event_page = event_type, entry.page
            event.event_parent, event.event_position = parent, view_count
            event.event_status, event.event_seconds = entry.status, seconds
            event.event_server_ms, event.event_flags = entry.server_ms, flags
            event.event_value = entry.value
            event_count += 1
        non_get_deadline = max(non_get_deadline, _get_non_get_deadline(entry))
    return view_count, event_count
