"""Accumulators that merge the results of a query's parts. Keys are non-negative integers."""

import numpy as np

from graphmine_stream.analytics.key_table import add_keys, create_key_table
from graphmine_stream.primitives.array_types import AnyArray, BoolArray, Float64Array, Int64Array

_LOW_BITS = 0xFFFF_FFFF
_NO_COUNTS = np.empty(0, np.int64)
_MIN_BATCH_LENGTH = 1 << 15  # a call of the kernel costs as much as thousands of keys


def pack_keys(high: AnyArray, low: AnyArray) -> Int64Array:
    """Return `high << 32 | low`. The result sorts by (high, low)."""
    keys: Int64Array = high.astype(np.int64) << 32 | low
    return keys


def unpack_keys(keys: Int64Array) -> tuple[Int64Array, Int64Array]:
    """Invert `pack_keys`."""
    return keys >> 32, keys & _LOW_BITS


def mark_run_starts(values: AnyArray) -> BoolArray:
    """Return whether each element differs from the one before it."""
    is_start = np.ones(len(values), np.bool_)
    np.not_equal(values[1:], values[:-1], out=is_start[1:])
    return is_start


def find_distinct(values: AnyArray) -> AnyArray:
    """Return the distinct `values` in ascending order, faster than `np.unique`, which hashes."""
    ordered = np.sort(values)
    return ordered.compress(mark_run_starts(ordered))


def rank_rows(scores: AnyArray, limit: int | None) -> Int64Array:
    """Return the indices of the `limit` highest `scores` and of those that tie with the last."""
    if limit is None or limit >= len(scores):
        return np.arange(len(scores))
    return np.flatnonzero(scores >= np.sort(scores)[-max(limit, 1)])


class KeyCounter:
    """A multiset of 63-bit keys. Its memory is proportional to the number of distinct keys."""

    def __init__(self) -> None:
        self._table, self._entry_count = create_key_table(), 1
        self._pending_keys: list[AnyArray] = []
        self._pending_count = 0

    def add_keys(self, keys: AnyArray) -> None:
        """Add each of `keys` once. The caller must not modify the array afterwards."""
        self._pending_keys.append(keys)
        self._pending_count += len(keys)
        if self._pending_count >= _MIN_BATCH_LENGTH:
            self._add_pending_keys()

    def add_counts(self, keys: Int64Array, counts: Int64Array) -> None:
        """Add each of `keys` as many times as its positive count."""
        self._table, self._entry_count = add_keys(self._table, self._entry_count, keys, counts)

    def _add_pending_keys(self) -> None:
        if self._pending_count:
            self.add_counts(np.concatenate(self._pending_keys, dtype=np.int64), _NO_COUNTS)
        self._pending_keys, self._pending_count = [], 0

    def get_counts(self) -> tuple[Int64Array, Int64Array]:
        """Return the distinct keys in ascending order, and the count of each."""
        self._add_pending_keys()
        entries = self._table.entries[1 : self._entry_count]
        order = np.argsort(entries["key"])
        return entries["key"][order], entries["count"][order]


def compute_medians(
    groups: Int64Array, values: Int64Array, counts: Int64Array
) -> tuple[Int64Array, Float64Array]:
    """Return the distinct `groups` and each one's median, from a histogram sorted by both."""
    starts = np.flatnonzero(mark_run_starts(groups))
    ends = np.cumsum(counts)
    first_ranks, sizes = (ends - counts)[starts], np.add.reduceat(counts, starts)
    lower = values[np.searchsorted(ends, first_ranks + (sizes - 1) // 2, "right")]
    upper = values[np.searchsorted(ends, first_ranks + sizes // 2, "right")]
    return groups[starts], (lower + upper) / 2
