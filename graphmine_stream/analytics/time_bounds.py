"""Rounds a filter's `since` and `until`, so that two bounds never differ by a few clients.

The sessions are split recursively by start time, at the roundest time that leaves enough clients
on both sides. The split times do not depend on the bound. A bound that would divide an interval
that cannot be split is rounded down to the interval's start. Every result is a quarter of an hour,
so no filter locates a session more precisely than that.
"""

import math

import numpy as np

from graphmine_stream.primitives.array_types import AnyArray

_GRID_SECONDS = (86_400, 3_600, 900)  # from the roundest; every time zone's hours are on the last


def round_time_bound(
    bound: float, starts: AnyArray, clients: AnyArray, min_client_count: int
) -> float:
    """Return the quarter of an hour that contains `bound`, or the latest split time before it.

    `starts` is ascending and parallel to the rows of `clients`, which has the columns of
    `list_address_columns`. Times are in seconds since the Unix epoch.
    """
    bound -= bound % _GRID_SECONDS[-1]
    interval_start = int(starts[0]) // _GRID_SECONDS[0] * _GRID_SECONDS[0] if len(starts) else 0
    while len(starts) and starts[0] < bound <= starts[-1]:
        split_time = _find_split_time(starts, clients, min_client_count)
        if split_time is None:
            return interval_start
        index = np.searchsorted(starts, split_time)
        if bound < split_time:
            starts, clients = starts[:index], clients[:index]
        else:
            starts, clients, interval_start = starts[index:], clients[index:], split_time
    return bound


def _find_split_time(starts: AnyArray, clients: AnyArray, min_client_count: int) -> int | None:
    """Return the roundest time with `min_client_count` clients before it and from it on."""
    head_length = _measure_prefix(clients, min_client_count)
    tail_length = _measure_prefix(clients[::-1], min_client_count)
    if head_length is None or tail_length is None:
        return None
    earliest, latest = int(starts[head_length - 1]) + 1, int(starts[-tail_length])
    for seconds in _GRID_SECONDS:
        first, last = math.ceil(earliest / seconds), latest // seconds
        if first <= last:
            return (first + last) // 2 * seconds
    return None


def _measure_prefix(clients: AnyArray, client_count: int) -> int | None:
    """Return the shortest prefix length with `client_count` distinct values in each column."""
    length = client_count
    while True:
        columns = [np.unique(column, return_index=True)[1] for column in clients[:length].T]
        if min(map(len, columns)) >= client_count:
            return max(int(np.sort(indices)[client_count - 1]) for indices in columns) + 1
        if length >= len(clients):
            return None
        length *= 4
