"""A hash table that counts 63-bit keys in kernels, and numbers them in order of insertion."""

from typing import NamedTuple

import numpy as np

from graphmine_stream.jit.decorators import inline_unsigned, kernel
from graphmine_stream.jit.intrinsics import fold_multiply, prefetch_element, to_signed
from graphmine_stream.primitives.array_types import NONE, AnyArray, Int64Array, UInt32Array
from graphmine_stream.primitives.hash_table import PREFETCH_DISTANCE

_ENTRY_TYPE = np.dtype([("key", np.int64), ("count", np.int64)], align=True)
_SLOTS_PER_ENTRY = 4  # a collision costs a mispredicted branch
_MULTIPLIER = 0x2545F4914F6CDD1D
_BATCH_LENGTH = 4096


class KeyTable(NamedTuple):
    """Entry 0 has the key NONE, and an empty slot refers to it. The owner has the entry count."""

    slots: UInt32Array
    entries: AnyArray


def create_key_table() -> KeyTable:
    """Return a table whose entry count is 1."""
    return KeyTable(np.zeros(1, np.uint32), np.array([(NONE, 0)], _ENTRY_TYPE))


@kernel
def grow_table(table: KeyTable, entry_count: int, min_capacity: int) -> KeyTable:
    """Return a copy of `table` with room for at least `min_capacity` entries."""
    capacity = len(table.entries)
    while capacity < min_capacity:
        capacity *= 2
    slots = np.zeros(_SLOTS_PER_ENTRY * capacity, np.uint32)
    grown = KeyTable(slots, np.empty(capacity, _ENTRY_TYPE))
    grown.entries[0]["key"], grown.entries[0]["count"] = NONE, 0
    for index in range(1, entry_count):
        add_key(grown, index, table.entries[index]["key"], table.entries[index]["count"])
    return grown


@inline_unsigned
def _get_first_slot(slots: UInt32Array, key: int) -> int:
    return fold_multiply(key, _MULTIPLIER) & (len(slots) - 1)


@inline_unsigned
def add_key(table: KeyTable, entry_count: int, key: int, count: int) -> tuple[int, int]:
    """Add `count` to `key`. Return its entry, and the new entry count. There must be room."""
    slots, entries = table
    slot = _get_first_slot(slots, key)
    while entries[slots[slot]]["key"] != key:
        if slots[slot]:
            slot = (slot + 1) & (len(slots) - 1)
        else:
            slots[slot] = entry_count
            entries[entry_count]["key"], entries[entry_count]["count"] = key, 0
            entry_count += 1
    entry = to_signed(slots[slot])
    entries[entry]["count"] += count
    return entry, entry_count


@kernel
def add_keys(
    table: KeyTable, entry_count: int, keys: Int64Array, counts: Int64Array
) -> tuple[KeyTable, int]:
    """Add `counts` to `keys`, or 1 if it is empty. Return the table, and its entry count."""
    for start in range(0, len(keys), _BATCH_LENGTH):
        end = min(start + _BATCH_LENGTH, len(keys))
        if entry_count + end - start > len(table.entries):
            table = grow_table(table, entry_count, entry_count + end - start)
        entry_count = _add_batch(table, entry_count, keys, counts, start, end)
    return table, entry_count


@inline_unsigned
def _add_batch(
    table: KeyTable, entry_count: int, keys: Int64Array, counts: Int64Array, start: int, end: int
) -> int:
    slots, entries = table
    for index in range(start, end):
        if index + 2 * PREFETCH_DISTANCE < end:
            prefetch_element(slots, _get_first_slot(slots, keys[index + 2 * PREFETCH_DISTANCE]))
            next_slot = _get_first_slot(slots, keys[index + PREFETCH_DISTANCE])
            prefetch_element(entries, slots[next_slot])
        count = counts[index] if len(counts) else 1
        _, entry_count = add_key(table, entry_count, keys[index], count)
    return entry_count
