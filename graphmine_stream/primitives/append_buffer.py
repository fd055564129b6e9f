"""Append-only arrays: other threads can read them, and a checkpoint writes only the new rows."""

import hashlib

import numpy as np
from numpy.typing import DTypeLike

from graphmine_stream.primitives.array_types import AnyArray

CheckpointBlocks = dict[str, AnyArray]
"""Arrays by checkpoint key. A key always names the same content, so it is written once."""

CHECKPOINT_BLOCK_BYTES = 1 << 20
# An array that outgrows the first size gets at least the second. Each move needs the memory twice
# for as long as a snapshot refers to the old array.
_LARGE_ARRAY_BYTES, _MIN_LARGE_CAPACITY_BYTES = 16 << 20, 256 << 20


class AppendBuffer:
    """A growable array whose rows never change once appended.

    `storage[:size]` holds the rows. `generation` counts the calls of `replace_rows`.
    """

    def __init__(self, dtype: DTypeLike) -> None:
        self.storage: AnyArray = np.empty(0, dtype)
        self.size = 0
        self.generation = 0

    @property
    def array(self) -> AnyArray:
        """A view of the current rows. Later appends and replacements do not affect it."""
        return self.storage[: self.size]

    def reserve_rows(self, row_count: int) -> None:
        """Ensure that `storage` has capacity for `row_count` more rows."""
        self.storage = ensure_capacity(self.storage, self.size, self.size + row_count)

    def append_rows(self, rows: AnyArray) -> None:
        """Append a contiguous array of this buffer's dtype."""
        self.reserve_rows(len(rows))
        _as_bytes(self.storage[self.size : self.size + len(rows)])[:] = _as_bytes(rows)
        self.size += len(rows)

    def replace_rows(self, rows: AnyArray) -> None:
        """Start a new generation that owns `rows`."""
        self.storage, self.size = rows, len(rows)
        self.generation += 1

    def export_blocks(self, name: str) -> CheckpointBlocks:
        """Return the rows as views of up to 1 MiB, keyed `name/GENERATION/END_ROW`."""
        rows_per_block = CHECKPOINT_BLOCK_BYTES // self.storage.itemsize
        blocks = {}
        for start in range(0, self.size, rows_per_block):
            end = min(start + rows_per_block, self.size)
            blocks[f"{name}/{self.generation}/{end:012}"] = self.storage[start:end]
        return blocks

    def restore_blocks(self, name: str, blocks: CheckpointBlocks) -> None:
        """Append the blocks exported under `name`, and remove them from `blocks` to free memory."""
        keys = sorted(key for key in blocks if key.startswith(f"{name}/"))
        self.reserve_rows(sum(len(blocks[key]) for key in keys))
        for key in keys:
            self.append_rows(blocks.pop(key))
            self.generation = int(key.split("/")[1])


def ensure_capacity(array: AnyArray, used_count: int, required_count: int) -> AnyArray:
    """Return `array` if it has `required_count` rows, else a larger array with its used rows.

    The unused capacity is not resident in memory until it is written.
    """
    if required_count <= len(array):
        return array
    capacity = 2 * required_count
    if required_count * array.itemsize > _LARGE_ARRAY_BYTES:
        capacity = max(capacity, _MIN_LARGE_CAPACITY_BYTES // array.itemsize)
    larger_array = np.empty(capacity, array.dtype)
    _as_bytes(larger_array[:used_count])[:] = _as_bytes(array[:used_count])
    return larger_array


def _as_bytes(rows: AnyArray) -> AnyArray:
    """Return a byte view. NumPy copies records field by field, and bytes ten times as fast."""
    return rows.view(np.uint8)


def export_single_block(name: str, array: AnyArray) -> CheckpointBlocks:
    """Return a small mutable array as one block, keyed `name/CONTENT_DIGEST`."""
    return {f"{name}/{hashlib.sha256(array.tobytes()).hexdigest()[:16]}": array}


def restore_single_block(name: str, blocks: CheckpointBlocks) -> AnyArray:
    """Return the array that `export_single_block` exported under `name`."""
    return next(array for key, array in blocks.items() if key.startswith(f"{name}/"))
