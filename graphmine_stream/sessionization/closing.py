"""The kernel that orders each due visitor's requests, emits its sessions and evicts requests."""

from typing import NamedTuple

from graphmine_stream.jit.decorators import inline_unsigned, kernel
from graphmine_stream.primitives.array_types import (
    AnyArray,
    Int32Array,
    Int64Array,
)
from graphmine_stream.primitives.string_array import StringArray
from graphmine_stream.sessionization.boundaries import (
    SessionParameters,
    evict_redundant_requests,
    evict_requests,
    find_closable_prefix,
)
from graphmine_stream.sessionization.emitter import (
    EmitterBuffers,
    emit_sessions,
    take_serial,
)
from graphmine_stream.sessionization.ordering import order_requests
from graphmine_stream.sessionization.request_store import (
    NO_DEADLINE,
    RequestStore,
    load_entries,
)


class DueVisitors(NamedTuple):
    """The visitors to process, as `list_visitor_rows` describes them, and their workspaces."""

    slots: Int64Array
    offsets: Int64Array
    rows: Int32Array
    workspace: AnyArray  # ENTRY_DTYPE; one more element than any visitor has rows
    keys: Int64Array  # see `load_entries`


@inline_unsigned
def _compute_visitor_watermark(
    entries: AnyArray, watermark: int, timeout_ms: int
) -> tuple[int, int]:
    """Limit `watermark` to the visitor's first late request whose extended timeout is pending.

    Return that watermark and the time at which the timeout expires, or (`watermark`, 0).
    """
    for entry in entries:
        expiry = entry.time + entry.delay + timeout_ms
        if entry.delay and expiry >= watermark:
            return min(watermark, entry.time), expiry
    return watermark, 0


@kernel
def close_visitors(
    store: RequestStore,
    visitors: DueVisitors,
    watermark: int,
    parameters: SessionParameters,
    names: StringArray,
    output: EmitterBuffers,
) -> int:
    """Emit the closable sessions of `visitors`, and set their next deadlines.

    Return the number of evicted requests.
    """
    slots, offsets, rows, workspace, keys = visitors
    evicted_count, scratch, timeout_ms = 0, workspace[:1], parameters.timeout_ms
    for index in range(len(slots)):
        first, end = offsets[index], offsets[index + 1]
        entries = workspace[1 : 1 + end - first]
        load_entries(store.requests, rows[first:], keys, entries)
        order_requests(entries, scratch, names)
        visitor_watermark, late_expiry = _compute_visitor_watermark(entries, watermark, timeout_ms)
        boundary, deadline = find_closable_prefix(entries, visitor_watermark, parameters)
        evict_requests(entries[:boundary], visitor_watermark, store.is_live)
        emit_sessions(entries[:boundary], parameters, names, output)
        if boundary < len(entries):
            evict_redundant_requests(
                entries[boundary:],
                visitor_watermark,
                parameters,
                store.is_live,
                output.marks,
                take_serial(output),
            )
        live_count = 0
        for position in range(first, end):
            live_count += store.is_live[rows[position]]
        deadline = max(min(deadline, watermark + timeout_ms), late_expiry)
        store.deadline[slots[index]] = deadline // 1000 if live_count else NO_DEADLINE
        evicted_count += end - first - live_count
    return evicted_count
