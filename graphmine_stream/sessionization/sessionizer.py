"""The state of open sessions: an append-only store of requests, keyed by visitor.

1. Adding a request only appends it. Arrival order is irrelevant, because closing sorts.
2. A visitor is processed again only when the watermark passes its deadline.
3. A late request keeps its session open as long as an on-time request would, counted from its
   arrival, so that a backlog still forms sessions.
"""

import numpy as np

from graphmine_stream.datatypes.requests import Requests
from graphmine_stream.datatypes.sessions import Sessions
from graphmine_stream.primitives.append_buffer import (
    AppendBuffer,
    CheckpointBlocks,
    ensure_capacity,
    export_single_block,
    restore_single_block,
)
from graphmine_stream.primitives.array_types import (
    AnyArray,
    BoolArray,
    Int64Array,
    UInt64Array,
)
from graphmine_stream.primitives.hash_table import create_table
from graphmine_stream.primitives.string_array import StringArray
from graphmine_stream.sessionization.boundaries import (
    MAX_TIME_MS,
    SessionParameters,
)
from graphmine_stream.sessionization.closing import DueVisitors, close_visitors
from graphmine_stream.sessionization.emitter import (
    ClosedBatch,
    EmitterBuffers,
)
from graphmine_stream.sessionization.eviction import OpenSessionLimit, select_excess_slots
from graphmine_stream.sessionization.ordering import MAX_PRESORTED_COUNT
from graphmine_stream.sessionization.records import (
    ENTRY_DTYPE,
    NAME_ID_FIELDS,
    STORED_REQUEST_DTYPE,
)
from graphmine_stream.sessionization.request_store import (
    NO_DEADLINE,
    RequestStore,
    collect_recent_pages,
    index_rows,
    list_visitor_rows,
    write_requests,
)
from graphmine_stream.sessionization.settings import SessionSettings

# Part of the state format.
_REQUEST_BLOCK_NAME, _LIVE_MASK_BLOCK_NAME = "open", "alive"

_MAX_SPARSE_VISITOR_COUNT = 16_000  # the index of so many visitors takes 256 KiB


class Sessionizer:
    """Buffers requests and closes sessions as the watermark advances. Not thread-safe.

    Name ids in requests and results index the `names` argument of each method.
    """

    _is_live: AnyArray
    _previous_row: AnyArray

    def __init__(self, settings: SessionSettings) -> None:
        self._parameters = SessionParameters(
            settings.timeout.milliseconds, settings.max_pages, settings.drop_bots
        )
        self._lateness_ms = settings.lateness.milliseconds
        self._requests = AppendBuffer(STORED_REQUEST_DTYPE)
        self._compact_requests(np.empty(0, np.bool_), 0)

    @property
    def visitor_count(self) -> int:
        """The number of visitors with a live request."""
        return int(np.count_nonzero(self._deadline != NO_DEADLINE))

    @property
    def request_count(self) -> int:
        """The number of live requests."""
        return self._requests.size - self._evicted_count

    def add_requests(self, requests: Requests, event_time_ms: int) -> None:
        """Append `requests`. `event_time_ms` is the event time at their arrival."""
        first, count = self._requests.size, requests.size
        end = first + count
        self._requests.reserve_rows(count)
        rows = self._requests.storage[first:end]
        write_requests(requests, event_time_ms, self._lateness_ms, rows)
        self._requests.size = end
        self._is_live = ensure_capacity(self._is_live, first, end)
        self._previous_row = ensure_capacity(self._previous_row, first, end)
        self._is_live[first:end] = True
        self._index_rows(first)

    def close_sessions(self, watermark_ms: int, names: StringArray) -> ClosedBatch:
        """Close the sessions that no request at or after `watermark_ms` can change."""
        is_due = self._deadline < min(max(0, watermark_ms // 1000 + 1), NO_DEADLINE)
        return self._close_slots(np.flatnonzero(is_due), watermark_ms, names)

    def exceeds_limit(self, limit: OpenSessionLimit) -> bool:
        """Whether the open sessions exceed the visitor count or the memory of `limit`."""
        # The used slots are an upper bound of the visitors, and need no scan.
        return limit.is_exceeded(self._used_slot_count, self.request_count) and limit.is_exceeded(
            self.visitor_count, self.request_count
        )

    def close_excess_sessions(
        self, limit: OpenSessionLimit, event_time_ms: int, names: StringArray
    ) -> ClosedBatch:
        """Close sessions early, until about a tenth of the exceeded `limit` is free."""
        slots = np.flatnonzero(self._deadline != NO_DEADLINE)
        excess_slots = select_excess_slots(self._store, slots, limit, event_time_ms)
        return self._close_slots(excess_slots, MAX_TIME_MS, names)

    def get_recent_pages(
        self, visitors: UInt64Array, max_length: int, names: StringArray
    ) -> Sessions:
        """Return the last pages of each visitor's latest session, including used prefetches."""
        timeout_ms = self._parameters.timeout_ms
        return Sessions(*collect_recent_pages(self._store, visitors, max_length, timeout_ms, names))

    def mark_names(self, used: BoolArray) -> None:
        """Set `used[i]` for each name id in use. `used` has an extra last element for NONE."""
        is_live = self._store.is_live
        for field in NAME_ID_FIELDS:
            used[self._requests.array[field][is_live]] = True

    def export_blocks(self) -> CheckpointBlocks:
        """Return the state as checkpoint blocks, which later calls do not modify."""
        live_mask = export_single_block(_LIVE_MASK_BLOCK_NAME, np.packbits(self._store.is_live))
        return self._requests.export_blocks(_REQUEST_BLOCK_NAME) | live_mask

    def restore_blocks(self, blocks: CheckpointBlocks) -> None:
        """Load the result of `export_blocks` into an empty sessionizer."""
        self._requests.restore_blocks(_REQUEST_BLOCK_NAME, blocks)
        live_mask = restore_single_block(_LIVE_MASK_BLOCK_NAME, blocks)
        is_live = np.unpackbits(live_mask, count=self._requests.size)
        self._compact_requests(is_live.astype(np.bool_), int(is_live.sum()) // 8)

    @property
    def _store(self) -> RequestStore:
        size = self._requests.size
        return RequestStore(
            self._requests.array,
            self._is_live[:size],
            self._previous_row[:size],
            self._latest_row,
            self._deadline,
        )

    def _close_slots(self, slots: Int64Array, watermark_ms: int, names: StringArray) -> ClosedBatch:
        """Process the visitors in `slots`, and compact the store once a quarter is evicted."""
        rows = np.empty(self.request_count, np.int32)
        offsets = np.full(len(slots) + 1, len(rows))
        list_visitor_rows(self._store, slots, rows, offsets)
        output = EmitterBuffers.allocate_buffers(len(rows) - offsets[0], names.size)
        workspace = np.empty(np.diff(offsets).max(initial=0) + 1, ENTRY_DTYPE)
        visitors = DueVisitors(
            slots, offsets, rows, workspace, np.empty(MAX_PRESORTED_COUNT, np.int64)
        )
        self._evicted_count += close_visitors(
            self._store, visitors, watermark_ms, self._parameters, names, output
        )
        if 4 * self._evicted_count > self._requests.size:
            # As many visitors as since the last compaction then fit without a rebuild.
            self._compact_requests(self._store.is_live, 2 * self._used_slot_count // 3)
        return output.build_batch(names)

    def _compact_requests(self, is_live: BoolArray, expected_visitor_count: int) -> None:
        """Copy the live rows to a new buffer, because checkpoint blocks may share the old one."""
        live_rows = np.flatnonzero(is_live)
        count, capacity = len(live_rows), 3 * len(is_live) // 2
        storage = np.empty(capacity, STORED_REQUEST_DTYPE)
        self._requests.array.take(live_rows, out=storage[:count], mode="clip")
        self._requests.replace_rows(storage)
        self._requests.size, self._evicted_count = count, 0
        self._is_live, self._previous_row = (
            np.empty(capacity, np.bool_),
            np.empty(capacity, np.int32),
        )
        self._is_live[:count] = True
        self._clear_index(expected_visitor_count)
        self._index_rows(0)

    def _clear_index(self, visitor_count: int) -> None:
        """Allocate an empty index. A small one is sparse, because each collision reads a row."""
        sparse_count = min(4 * visitor_count, _MAX_SPARSE_VISITOR_COUNT)
        self._latest_row = create_table(max(visitor_count, sparse_count))
        self._deadline = np.full(len(self._latest_row), NO_DEADLINE, np.uint32)
        self._used_slot_count = 0

    def _index_rows(self, first_row: int) -> None:
        """Index the rows from `first_row` on. The table grows once it is three quarters full."""
        while True:
            free_count = 3 * len(self._latest_row) // 4 - self._used_slot_count
            new_count = index_rows(self._store, first_row, self._parameters.timeout_ms, free_count)
            self._used_slot_count += new_count
            if new_count <= free_count:
                return
            self._clear_index(self._used_slot_count)
            first_row = 0
