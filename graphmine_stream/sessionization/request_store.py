"""The requests of open sessions in arrival order, with a linked list per visitor."""

from typing import Any, NamedTuple

import numpy as np

from graphmine_stream.datatypes.requests import REQUEST_SCHEMA, RequestKind, Requests
from graphmine_stream.jit.decorators import inline_unsigned, kernel
from graphmine_stream.jit.intrinsics import prefetch_element, select_branchless
from graphmine_stream.jit.records import copy_common_fields, copy_row
from graphmine_stream.primitives.array_types import (
    NONE,
    AnyArray,
    BoolArray,
    ByteArray,
    Int32Array,
    Int64Array,
    UInt32Array,
    UInt64Array,
)
from graphmine_stream.primitives.hash_table import get_first_slot, get_next_slot
from graphmine_stream.primitives.string_array import StringArray
from graphmine_stream.sessionization.ordering import (
    MAX_PRESORTED_COUNT,
    compute_sort_key,
    order_requests,
)
from graphmine_stream.sessionization.records import ENTRY_DTYPE, PLAIN_FIELDS

# From its highest bit down, a stored request's "stamp" holds the time in milliseconds (42 bits),
# the delay (18) and the kind (4). The delay is the number of minutes by which a late
# request was behind event time, and 0 for an on-time request. This is part of the state format.
_TIME_SHIFT, _DELAY_SHIFT = 22, 4
_KIND_MASK = 15
_MAX_DELAY_MINUTES = (1 << 18) - 1
_MINUTE_MS = 60_000

_PREFETCH_ROW_COUNT = 32  # how far ahead a loop over rows prefetches

NO_DEADLINE = (1 << 32) - 1
MAX_RECENT_REQUEST_COUNT = 1_024  # `collect_recent_pages` reads this many requests per visitor


class RequestStore(NamedTuple):
    """The stored requests by row, and a hash table of visitors by slot."""

    requests: AnyArray  # by row; STORED_REQUEST_DTYPE
    is_live: BoolArray  # by row; False once the request is evicted
    previous_row: Int32Array  # by row: the same visitor's preceding request, or NONE
    latest_row: Int32Array  # by slot: the visitor's last request to arrive, or NONE
    deadline: UInt32Array  # by slot, in seconds; NO_DEADLINE if the visitor has no live request


def write_requests(
    requests: Requests, event_time_ms: int, lateness_ms: int, rows: AnyArray
) -> None:
    """Write `requests`, which arrive at `event_time_ms`, to as many `rows`."""
    columns = REQUEST_SCHEMA.export_columns(requests)
    plain_columns = tuple(columns[field] for field in PLAIN_FIELDS)
    _pack_rows(requests.time, requests.kind, plain_columns, event_time_ms, lateness_ms, rows)


@kernel
def _pack_rows(
    times: Int64Array,
    kinds: ByteArray,
    plain_columns: tuple[AnyArray, ...],
    event_time_ms: int,
    lateness_ms: int,
    rows: AnyArray,
) -> None:
    for index, row in enumerate(rows):
        lag_ms = event_time_ms - times[index]
        delay = min(lag_ms // _MINUTE_MS + 1, _MAX_DELAY_MINUTES) if lag_ms > lateness_ms else 0
        row.stamp = times[index] << _TIME_SHIFT | delay << _DELAY_SHIFT | kinds[index]
        copy_row(plain_columns, index, row)


@inline_unsigned
def _get_time_ms(request: Any) -> int:
    return int(np.int64(request.stamp >> np.uint64(_TIME_SHIFT)))


@inline_unsigned
def _get_kind(request: Any) -> int:
    return int(np.int64(request.stamp) & _KIND_MASK)


@inline_unsigned
def _get_delay_ms(request: Any) -> int:
    return int(np.int64(request.stamp) >> _DELAY_SHIFT & _MAX_DELAY_MINUTES) * _MINUTE_MS


@inline_unsigned
def get_activity_time_ms(request: Any) -> int:
    """Return a stored request's timestamp; for a late request, the event time of its arrival."""
    return _get_time_ms(request) + _get_delay_ms(request)


@inline_unsigned
def _unpack_request(request: Any, entry: Any) -> None:
    """Copy a stored request to an entry, except for the entry's `row`."""
    kind = _get_kind(request)
    entry.time, entry.delay = _get_time_ms(request), _get_delay_ms(request)
    entry.kind, entry.prefetched = kind, kind == RequestKind.PREFETCH
    entry.is_confirmation = entry.is_repeat = entry.is_other_host = False
    entry.is_candidate = entry.is_embedded = False
    copy_common_fields(request, entry)


@inline_unsigned
def _find_visitor_slot(store: RequestStore, visitor: np.uint64) -> int:
    """Return the slot that holds `visitor`, or the empty slot where it belongs."""
    slots = store.latest_row
    slot = get_first_slot(slots, visitor)
    while slots[slot] != NONE and store.requests[slots[slot]].visitor != visitor:
        slot = get_next_slot(slots, slot)
    return slot


@inline_unsigned
def _index_row(store: RequestStore, row: int, timeout_ms: int) -> bool:
    """Link `row` into its visitor's list and update the deadline. Return True for a new slot."""
    request = store.requests[row]
    slot = _find_visitor_slot(store, request.visitor)
    latest_row, deadline = store.latest_row[slot], store.deadline[slot]
    store.previous_row[row] = select_branchless(deadline == NO_DEADLINE, NONE, latest_row)
    store.latest_row[slot] = row
    expiry_ms = get_activity_time_ms(request) + timeout_ms
    store.deadline[slot] = min(deadline, expiry_ms // 1000)
    return bool(latest_row == NONE)


@kernel
def index_rows(store: RequestStore, first_row: int, timeout_ms: int, max_slot_count: int) -> int:
    """Link the rows from `first_row` on to their visitors. Return the number of new slots.

    Stops as soon as that exceeds `max_slot_count`; the index must then be rebuilt.
    """
    new_slot_count, row_count = 0, len(store.is_live)
    for row in range(first_row, row_count):
        upcoming = store.requests[min(row + _PREFETCH_ROW_COUNT, row_count - 1)]
        upcoming_slot = get_first_slot(store.latest_row, upcoming.visitor)
        prefetch_element(store.latest_row, upcoming_slot)
        prefetch_element(store.deadline, upcoming_slot)
        if store.is_live[row]:
            new_slot_count += _index_row(store, row, timeout_ms)
            if new_slot_count > max_slot_count:
                break
    return new_slot_count


@inline_unsigned
def _list_rows(store: RequestStore, slot: int, rows: Int32Array, end: int) -> int:
    """Write a visitor's live rows, in arrival order, to `rows[first:end]` and return `first`.

    If they do not fit, the earliest are omitted.
    """
    first, row = end, store.latest_row[slot]
    while row != NONE and first:
        rows[first - 1] = row
        first -= store.is_live[row]
        row = store.previous_row[row]
    return first


@kernel
def list_visitor_rows(
    store: RequestStore, slots: Int64Array, rows: Int32Array, offsets: Int64Array
) -> None:
    """Write the live rows of `slots[i]` to `rows[offsets[i] : offsets[i + 1]]`.

    The last element of `offsets` must be `len(rows)`, which must suffice for all those rows.
    """
    for index in range(len(slots) - 1, -1, -1):
        offsets[index] = _list_rows(store, slots[index], rows, offsets[index + 1])


@inline_unsigned
def load_entries(requests: AnyArray, rows: Int32Array, keys: Int64Array, entries: AnyArray) -> None:
    """Fill `entries` from the first of the `rows` of `requests`, and prefetch the following ones.

    Up to MAX_PRESORTED_COUNT entries are ordered by `compute_sort_key`, which has no branch to
    mispredict. `keys` is a workspace of that size.
    """
    count = len(entries)
    key_count = count if count <= MAX_PRESORTED_COUNT else 0
    for index in range(key_count):
        request = requests[rows[index]]
        key = compute_sort_key(_get_time_ms(request), _get_kind(request))
        keys[index] = key * MAX_PRESORTED_COUNT + index
    for index in range(count):
        upcoming_row = rows[min(index + _PREFETCH_ROW_COUNT, len(rows) - 1)]
        prefetch_element(requests, upcoming_row)
        prefetch_element(requests, upcoming_row + 1)  # a request usually spans two cache lines
        rank = 0 if key_count else index
        for other in range(key_count):
            rank += keys[other] < keys[index]
        _unpack_request(requests[rows[index]], entries[rank])
        entries[rank].row = rows[index]


@kernel
def collect_recent_pages(
    store: RequestStore, visitors: UInt64Array, max_length: int, timeout_ms: int, names: StringArray
) -> tuple[Int32Array, Int64Array]:
    """Return (pages, offsets): the last `max_length` pages of each visitor's latest session."""
    pages = np.empty(len(visitors) * max_length, np.int32)
    reversed_pages = np.empty(max_length, np.int32)
    offsets = np.zeros(len(visitors) + 1, np.int64)
    workspace = np.empty(MAX_RECENT_REQUEST_COUNT + 1, ENTRY_DTYPE)
    rows, keys = (
        np.empty(MAX_RECENT_REQUEST_COUNT, np.int32),
        np.empty(MAX_PRESORTED_COUNT, np.int64),
    )
    for index, visitor in enumerate(visitors):
        first = _list_rows(store, _find_visitor_slot(store, visitor), rows, len(rows))
        entries = workspace[first + 1 :]
        load_entries(store.requests, rows[first:], keys, entries)
        order_requests(entries, workspace[:1], names)
        length = next_view_time = 0
        for view in entries[::-1]:
            if view.kind != RequestKind.VIEW:
                continue
            if length == max_length or next_view_time - view.time >= timeout_ms:
                break
            if not length or reversed_pages[length - 1] != view.page:
                reversed_pages[length], length = view.page, length + 1
            next_view_time = view.time
        offsets[index + 1] = offsets[index] + length
        for position in range(length):
            pages[offsets[index + 1] - 1 - position] = reversed_pages[position]
    return pages[: offsets[-1]], offsets
