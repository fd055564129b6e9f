"""Counts the steps of a flow, across parts.

1. An *entry* is a step after another entry. Entry 0 is the queried page.
2. A *row* is one occurrence of an entry. The rows of a level arrive ordered by root.
3. The roots or sessions of a branch are its rows less the duplicates. Only a session with several
   rows in a level can have duplicates, so only such rows are retained until the branches are known.
"""

import numpy as np

from graphmine_stream.analytics.aggregation import unpack_keys
from graphmine_stream.analytics.key_table import KeyTable, add_key, create_key_table
from graphmine_stream.analytics.navigation import KIND_MASK, StepKind
from graphmine_stream.jit.decorators import inline_unsigned, kernel
from graphmine_stream.jit.intrinsics import to_signed, to_unsigned
from graphmine_stream.jit.records import copy_record
from graphmine_stream.primitives.array_types import (
    NONE,
    AnyArray,
    Int32Array,
    Int64Array,
    UInt32Array,
)

# One step of a path from `root`. `entry` is the previous step's, until the row is counted. Only a
# PAGE step has a valid `view`. `key` and `position` each overlay two of these fields.
ROW_TYPE = np.dtype(
    {
        "names": ["step", "entry", "view", "root", "key", "position"],
        "formats": ["<u4", "<u4", "<u4", "<u4", "<i8", "<i8"],
        "offsets": [0, 4, 8, 12, 0, 8],
    }
)

# A row is retained as `entry << 2 | begins a root << 1 | begins a session`.
_FLAG_BITS = 2
_MIN_BLOCK_LENGTH = 1 << 22  # NumPy requests huge pages for an array of this size


class StepCounter:
    """Owns the entries and the retained rows, which kernels update with `count_rows`."""

    def __init__(self) -> None:
        self.table, self.entry_count = create_key_table(), 1
        self._retained_rows: list[UInt32Array] = []
        self._free_rows = np.empty(0, np.uint32)

    def reserve_rows(self, row_count: int) -> UInt32Array:
        """Return a buffer for at least `row_count` retained rows."""
        if row_count > len(self._free_rows):
            self._free_rows = np.empty(row_count + _MIN_BLOCK_LENGTH, np.uint32)
        return self._free_rows

    def commit_rows(self, row_count: int) -> None:
        """Retain the first `row_count` rows of the reserved buffer."""
        self._retained_rows.append(self._free_rows[:row_count])
        self._free_rows = self._free_rows[row_count:]

    def get_entries(self) -> tuple[Int64Array, Int64Array, Int64Array]:
        """Return each entry's previous entry (NONE for entry 0), its step and its root count."""
        keys = self.table.entries["key"][: self.entry_count]
        root_counts = self.table.entries["count"][: self.entry_count].copy()
        last_roots, root = np.zeros_like(root_counts), 0
        for retained in self._retained_rows:
            root = _subtract_repeated_roots(retained, root, last_roots, root_counts)
        previous_entries, steps = unpack_keys(keys)
        steps[0] = 0
        return previous_entries, steps, root_counts

    def count_branches(self, entry_branches: Int32Array, branch_count: int) -> Int64Array:
        """Return the roots and the sessions of each branch. An entry's branch may be NONE."""
        indices = np.where(entry_branches == NONE, branch_count, entry_branches)
        row_counts = np.zeros(branch_count + 1, np.int64)
        np.add.at(row_counts, indices, self.table.entries["count"][: self.entry_count])
        duplicates = np.zeros_like(row_counts)
        for retained in self._retained_rows:
            _count_duplicates(retained, indices, np.zeros_like(duplicates), duplicates)
        return (row_counts - unpack_keys(duplicates)).T[:-1]


@inline_unsigned
def count_rows(table: KeyTable, entry_count: int, rows: AnyArray, row_count: int) -> int:
    """Count `rows`, and return the new entry count. `table` needs room for `row_count` more."""
    for index in range(row_count):
        rows[index]["entry"], entry_count = add_key(table, entry_count, rows[index]["key"], 1)
    return entry_count


@inline_unsigned
def retain_rows(
    rows: AnyArray, row_count: int, root_sessions: Int32Array, retained: UInt32Array, count: int
) -> int:
    """Append the rows of the sessions that have several to `retained`, and return its count."""
    previous_root, previous_session, was_first = NONE, NONE, 0
    for index in range(row_count):
        root = to_signed(rows[index]["root"])
        session = to_signed(root_sessions[root])
        is_first = to_signed(to_unsigned(previous_session - session) >> to_unsigned(63))
        flags = 2 * to_signed(to_unsigned(previous_root - root) >> to_unsigned(63)) + is_first
        count -= is_first & was_first
        retained[count] = (rows[index]["entry"] << _FLAG_BITS) + flags
        count += 1
        previous_root, previous_session, was_first = root, session, is_first
    return count


@inline_unsigned
def select_open_rows(rows: AnyArray, row_count: int) -> int:
    """Move the counted rows that reach a view to the start of `rows`, and return their number."""
    count = 0
    for index in range(row_count):
        step = rows[index]["step"]
        copy_record(rows[index], rows[count])
        count += step & KIND_MASK == StepKind.PAGE.value
    return count


@kernel
def _subtract_repeated_roots(
    retained: UInt32Array, root: int, last_roots: Int64Array, root_counts: Int64Array
) -> int:
    """Roots are numbered from `root + 1`. Return the last number."""
    for row in retained:
        entry = to_unsigned(row >> _FLAG_BITS)
        root += row >> 1 & 1
        root_counts[entry] -= last_roots[entry] == root
        last_roots[entry] = root
    return root


@kernel
def _count_duplicates(
    retained: UInt32Array, entry_branches: Int32Array, owners: Int64Array, duplicates: Int64Array
) -> None:
    """Add `repeated roots << 32 | repeated sessions` to each branch's `duplicates`."""
    increments, owner = np.array([0, 1, 1 << 32, 1 << 32 | 1]), 0  # `root << 32 | session`
    for row in retained:
        branch = to_unsigned(entry_branches[to_unsigned(row >> _FLAG_BITS)])
        owner += increments[to_unsigned(row & 3)]
        difference = owners[branch] ^ owner
        duplicates[branch] += ((difference == 0) << 32) + (np.uint32(difference) == 0)
        owners[branch] = owner
