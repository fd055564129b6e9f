"""The clicks of a part's sessions, and the encoding of steps, for flows, funnels and reports.

A step is `label << KIND_BITS | kind`. A label is the name id under which a page is reported.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from graphmine_stream.datatypes.attributes import EventType
from graphmine_stream.datatypes.sessions import ClosedSessions, Sessions
from graphmine_stream.jit.decorators import kernel
from graphmine_stream.jit.intrinsics import to_unsigned
from graphmine_stream.primitives.array_types import (
    NONE,
    AnyArray,
    ByteArray,
    Int32Array,
    Int64Array,
)

KIND_BITS = 3
KIND_MASK = (1 << KIND_BITS) - 1


class StepKind(IntEnum):
    """The low bits of a step. The kinds from BOUNDARY on have label 0."""

    PAGE = 0
    REFERRER = 1
    ERROR = 2
    BOUNDARY = 3  # an entry or an exit
    BACK = 4  # no click, and the next view is a click on an earlier one
    GOAL = 5


class Navigation(NamedTuple):
    """The columns of one part that define its clicks."""

    sessions: Sessions
    parent_distance: AnyArray
    error_parents: Int64Array  # the view from which each failed navigation was requested
    error_sessions: Int64Array
    error_pages: Int32Array
    error_positions: Int64Array  # the index of the first view after each

    @classmethod
    def from_part(cls, part: ClosedSessions) -> Navigation:
        events, sessions = find_linked_events(part, EventType.ERROR)
        first_views = part.offsets.take(sessions)
        return cls(
            part.sessions,
            part.parent_distance,
            first_views + part.event_parent[events],
            sessions,
            part.event_page[events],
            first_views + part.event_position[events],
        )


def find_linked_events(
    part: ClosedSessions, event_type: EventType
) -> tuple[Int64Array, Int64Array]:
    """Return the indices of the events of `event_type` that have a parent, and their sessions."""
    return _find_linked_events(
        part.event_offsets, part.event_type, part.event_parent, event_type.value
    )


@kernel
def _find_linked_events(
    offsets: Int64Array, types: ByteArray, parents: Int32Array, event_type: int
) -> tuple[Int64Array, Int64Array]:
    """Of the sessions that have one offset, the last has the event. That needs no branch."""
    events, sessions = np.empty(len(types), np.int64), np.zeros(len(types) + 1, np.int64)
    for session in range(len(offsets) if len(types) else 0):
        sessions[to_unsigned(offsets[session])] = session
    count = session = 0
    for event in range(len(types)):
        session = max(session, sessions[event])
        events[count], sessions[count] = event, session
        count += (types[event] == event_type) & (parents[event] != NONE)
    return events[:count], sessions[:count]
