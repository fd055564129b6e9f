"""Maps strings to integer ids, and reuses the ids of released strings.

1. An id keeps its string until `retain_ids` releases it; only then can it be reassigned.
2. A `strings` view stays valid for the ids that were in use when it was taken, regardless of
   later calls.
"""

import secrets
from typing import NamedTuple

import numpy as np

from graphmine_stream.jit.decorators import inline_unsigned, kernel
from graphmine_stream.jit.intrinsics import fold_multiply, load_word, prefetch_element
from graphmine_stream.primitives.append_buffer import (
    AppendBuffer,
    CheckpointBlocks,
    ensure_capacity,
)
from graphmine_stream.primitives.array_types import NONE, AnyArray, BoolArray, ByteArray, Int32Array
from graphmine_stream.primitives.hash_table import create_table, get_first_slot, get_next_slot
from graphmine_stream.primitives.string_array import StringArray

# The field names and the block names are part of the state format.
_ENTRY_DTYPE = np.dtype([("id", "<i4"), ("length", "<i4")])
_TEXT_BLOCK_NAME, _ENTRY_BLOCK_NAME = "page-text", "pages"

_STRIDE_BYTES = 48  # compared or hashed per iteration; most page names need one iteration
_MIN_DENSE_SLOT_COUNT = 1 << 22  # from this size on, memory matters more than short probes


class _StringIndex(NamedTuple):
    """A hash table of ids, keyed by their strings."""

    strings: StringArray
    slots: Int32Array
    seed: int  # random, so that a client cannot choose URLs that collide


class StringInterner:
    """A set of non-empty strings, each with an id. Not thread-safe, except as in invariant 2."""

    _id_count: int  # one more than the highest assigned id
    _start: AnyArray
    _length: AnyArray
    _free_ids: Int32Array

    def __init__(self) -> None:
        self._text = AppendBuffer(np.uint8)
        self._entries = AppendBuffer(_ENTRY_DTYPE)  # in the order of their strings in `_text`
        self._seed = secrets.randbits(62) | 1 << 62 | 1
        self._rebuild_index(0)

    @property
    def size(self) -> int:
        """The number of stored strings."""
        return self._entries.size

    @property
    def text_bytes(self) -> int:
        """The total length of the stored strings."""
        return self._text.size

    @property
    def strings(self) -> StringArray:
        """A view of the stored strings by id."""
        count = self._id_count
        return StringArray(self._text.array, self._start[:count], self._length[:count])

    def find_ids(self, strings: StringArray) -> Int32Array:
        """Return the id of each of `strings`, or NONE if it is not stored."""
        return _find_ids(_StringIndex(self.strings, self._slots, self._seed), strings)

    def add_strings(self, strings: StringArray, indices: AnyArray) -> Int32Array:
        """Store the `strings` at `indices` and return their ids.

        Those strings must be distinct and not yet stored.
        """
        reused_ids, self._free_ids = self._free_ids[: len(indices)], self._free_ids[len(indices) :]
        id_count = self._id_count + len(indices) - len(reused_ids)
        ids = np.concatenate([reused_ids, np.arange(self._id_count, id_count, dtype=np.int32)])
        self._start = ensure_capacity(self._start, self._id_count, id_count)
        self._length = ensure_capacity(self._length, self._id_count, id_count)
        self._id_count = id_count
        lengths = strings.length[indices]
        self._start[ids] = self._text.size + np.cumsum(lengths) - lengths
        text = concatenate_strings(strings, indices.astype(np.int32), int(lengths.sum()))
        self._text.append_rows(text)
        self._length[ids] = lengths
        self._entries.append_rows(np.column_stack([ids, lengths]).view(_ENTRY_DTYPE)[:, 0])
        self._index_ids(ids)
        return ids

    def intern_strings(self, strings: StringArray) -> Int32Array:
        """Return the id of each of the distinct `strings`, storing those that are missing."""
        ids = self.find_ids(strings)
        missing = np.flatnonzero(ids == NONE)
        if len(missing):
            ids[missing] = self.add_strings(strings, missing)
        return ids

    def retain_ids(self, used: BoolArray) -> None:
        """Release every id for which `used` is False."""
        entries = self._entries.array[used[self._entries.array["id"]]]
        total_bytes = int(entries["length"].sum())
        text = concatenate_strings(self.strings, entries["id"].copy(), total_bytes)
        self._text.replace_rows(text)
        self._entries.replace_rows(entries)
        self._rebuild_index(int(entries["id"].max(initial=NONE)) + 1)

    def export_blocks(self) -> CheckpointBlocks:
        """Return the strings and their ids as checkpoint blocks."""
        text_blocks = self._text.export_blocks(_TEXT_BLOCK_NAME)
        return text_blocks | self._entries.export_blocks(_ENTRY_BLOCK_NAME)

    def restore_blocks(self, blocks: CheckpointBlocks) -> None:
        """Load an empty interner, removing its blocks from `blocks`."""
        self._text.restore_blocks(_TEXT_BLOCK_NAME, blocks)
        self._entries.restore_blocks(_ENTRY_BLOCK_NAME, blocks)
        self._rebuild_index(int(self._entries.array["id"].max(initial=NONE)) + 1)

    def _rebuild_index(self, id_count: int) -> None:
        """Derive the spans, the free list and the hash table from the entries, in new arrays."""
        entries = self._entries.array
        self._id_count = id_count
        self._start = np.zeros(id_count, np.int64)
        self._length = np.zeros(id_count, np.int32)
        self._start[entries["id"]] = np.cumsum(entries["length"]) - entries["length"]
        self._length[entries["id"]] = entries["length"]
        self._free_ids = np.flatnonzero(self._length == 0).astype(np.int32)
        self._slots = np.empty(0, np.int32)
        self._index_ids(entries["id"])

    def _index_ids(self, ids: Int32Array) -> None:
        """Insert `ids` into the hash table, and rehash if it would be too full."""
        max_load = 0.5 if len(self._slots) < _MIN_DENSE_SLOT_COUNT else 0.75
        if self.size >= max_load * len(self._slots):
            self._slots, ids = create_table(self.size), self._entries.array["id"]
        _insert_ids(_StringIndex(self.strings, self._slots, self._seed), ids.copy())


@inline_unsigned
def _load_string_word(strings: StringArray, string_id: int, offset: int) -> int:
    """Return a string's eight bytes from `offset`, or its last eight, or all of a shorter one."""
    start, length = strings.start[string_id], strings.length[string_id]
    if length >= 8:
        return int(load_word(strings.data, start + min(offset, length - 8)))
    word = 0
    for index in range(length):
        word = word << 8 | strings.data[start + index]
    return word


@inline_unsigned
def _is_string_equal(left: StringArray, left_id: int, right: StringArray, right_id: int) -> bool:
    difference = left.length[left_id] ^ right.length[right_id]
    start = 0
    while not difference and start < left.length[left_id]:
        for offset in range(0, _STRIDE_BYTES, 8):
            left_word = _load_string_word(left, left_id, start + offset)
            difference |= left_word ^ _load_string_word(right, right_id, start + offset)
        start += _STRIDE_BYTES
    return bool(difference == 0)


@inline_unsigned
def _hash_to_slot(index: _StringIndex, strings: StringArray, string_id: int) -> int:
    """Return the slot at which probing for a string starts."""
    state = index.seed ^ strings.length[string_id]
    for start in range(0, strings.length[string_id], _STRIDE_BYTES):
        for offset in range(0, _STRIDE_BYTES, 16):
            first = _load_string_word(strings, string_id, start + offset)
            second = _load_string_word(strings, string_id, start + offset + 8)
            state = fold_multiply(first ^ index.seed, second ^ state)
    return get_first_slot(index.slots, np.uint64(state))


@kernel
def _find_ids(index: _StringIndex, strings: StringArray) -> Int32Array:
    """Hash, prefetch and probe in separate loops, so that the cache misses overlap."""
    stored, slots = index.strings, index.slots
    ids = np.empty(len(strings.length), np.int32)  # holds first slots until the last loop
    for position in range(len(ids)):
        ids[position] = _hash_to_slot(index, strings, position)
    for position in range(len(ids) if len(stored.start) else 0):
        likely_id = max(slots[ids[position]], 0)
        prefetch_element(stored.length, likely_id)
        prefetch_element(stored.data, stored.start[likely_id])
    for position in range(len(ids)):
        slot = ids[position] + 0  # widens to int64
        while slots[slot] != NONE and not _is_string_equal(stored, slots[slot], strings, position):
            slot = get_next_slot(slots, slot)
        ids[position] = slots[slot]
    return ids


@kernel
def _insert_ids(index: _StringIndex, ids: Int32Array) -> None:
    for string_id in ids:
        slot = _hash_to_slot(index, index.strings, string_id)
        while index.slots[slot] != NONE:
            slot = get_next_slot(index.slots, slot)
        index.slots[slot] = string_id


@kernel
def concatenate_strings(strings: StringArray, ids: Int32Array, total_bytes: int) -> ByteArray:
    """Concatenate the strings with `ids`, whose lengths sum to `total_bytes`."""
    text = np.empty(total_bytes, np.uint8)
    end = 0
    for string_id in ids:
        start = strings.start[string_id]
        for byte in strings.data[start : start + strings.length[string_id]]:
            text[end] = byte
            end += 1
    return text
