"""Convert local times to UTC, using the order of a stream's lines when an hour occurs twice."""

import bisect
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from graphmine_stream.jit.decorators import inline_unsigned
from graphmine_stream.parsing.limits import store_stream_state
from graphmine_stream.primitives.array_types import Int64Array

YEAR_2100_SECONDS = int(datetime(2100, 1, 1, tzinfo=UTC).timestamp())
MAX_DISORDER_SECONDS = 600
"""In a repeated hour, a time further than this before the previous one starts its repetition."""

_WEEK_SECONDS = 604_800
_RESUMPTION_SECONDS = 60


class TimeZoneTable(NamedTuple):
    """The zone of `log.timezone`, and the state of the stream that is being parsed."""

    transitions: Int64Array  # see `_build_transitions`
    recent_seconds: Int64Array  # the last two distinct times in a repeated hour, latest first


class TimeZoneTracker:
    """Holds a `TimeZoneTable`, and the `recent_seconds` of each stream.

    Attributes:
        seconds_by_stream: The state of the `MAX_STREAM_COUNT` streams that most recently had
            lines and have passed a repeated hour.
    """

    def __init__(self, timezone_name: str) -> None:
        self.table = TimeZoneTable(_build_transitions(timezone_name), np.zeros(2, np.int64))
        self.seconds_by_stream: dict[str, list[int]] = {}

    def load_stream(self, stream: str) -> None:
        """Copy the state of `stream` into `table`, before its lines are parsed."""
        self.table.recent_seconds[:] = self.seconds_by_stream.get(stream, 0)

    def store_stream(self, stream: str) -> None:
        """Copy the state of `stream` from `table`, after its lines were parsed."""
        if self.table.recent_seconds[0]:
            store_stream_state(self.seconds_by_stream, stream, self.table.recent_seconds.tolist())


def _build_transitions(timezone_name: str) -> Int64Array:
    """Return sorted rows of (local time, UTC offset from that time on), both in seconds.

    A local hour that occurs twice has the offset of its first occurrence.
    """
    if timezone_name == "UTC":
        return np.zeros((1, 2), np.int64)
    timezone, epoch = ZoneInfo(timezone_name), datetime(1970, 1, 1)

    def get_utc_offset(local_seconds: int) -> int:
        utc_offset = timezone.utcoffset(epoch + timedelta(seconds=local_seconds))
        return int((utc_offset or timedelta()).total_seconds())

    transitions = [(0, get_utc_offset(0))]

    def has_new_offset(local_seconds: int) -> bool:
        return get_utc_offset(local_seconds) != transitions[-1][1]

    for week_start in range(0, YEAR_2100_SECONDS, _WEEK_SECONDS):
        if has_new_offset(week_start + _WEEK_SECONDS):
            week = range(week_start, week_start + _WEEK_SECONDS + 1)
            transition = week_start + bisect.bisect(week, False, key=has_new_offset)
            transitions.append((transition, get_utc_offset(transition)))
    return np.array(transitions, np.int64)


@inline_unsigned
def _select_occurrence(first: int, second: int, recent_seconds: Int64Array) -> int:
    """Return the UTC time `first` or `second` of a repeated local time, and record it."""
    previous, before_previous = recent_seconds[0], recent_seconds[1]
    seconds = (
        second
        if first + MAX_DISORDER_SECONDS < previous <= second + MAX_DISORDER_SECONDS
        else first
    )
    # A long request is logged late, with its start time. The line after it resumes the sequence.
    for candidate in (first, second):
        if (
            previous not in (first, second)
            and abs(candidate - before_previous) <= _RESUMPTION_SECONDS
        ):
            seconds = candidate
    if seconds != previous:
        recent_seconds[0], recent_seconds[1] = seconds, previous
    return seconds


@inline_unsigned
def convert_local_time(table: TimeZoneTable, local_seconds: int) -> int:
    """Return `local_seconds` in UTC. A time in a repeated hour updates `table.recent_seconds`."""
    transitions = table.transitions
    low, high = 0, len(transitions)
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if transitions[middle, 0] <= local_seconds else (low, middle)
    seconds = int(local_seconds - transitions[low, 1])
    if high < len(transitions):
        repeated_seconds = transitions[low, 1] - transitions[high, 1]
        if local_seconds >= transitions[high, 0] - repeated_seconds:
            return _select_occurrence(seconds, seconds + repeated_seconds, table.recent_seconds)
    return seconds
