"""Sets of page views as bitmaps, the first stage of flows and funnels.

Bit `view % 64` of word `view // 64` stands for a view. A bitmap has one bit more than the part has
views. No session may be empty.
"""

import numpy as np

from graphmine_stream.jit.decorators import inline_unsigned, kernel
from graphmine_stream.jit.integer_blocks import match_integers
from graphmine_stream.jit.intrinsics import (
    BLOCK_BYTES,
    count_bits,
    find_lowest_bit,
    make_low_mask,
    match_bytes,
    to_signed,
    to_unsigned,
)
from graphmine_stream.primitives.array_types import (
    NONE,
    BoolArray,
    ByteArray,
    Int32Array,
    Int64Array,
)

type Bitmap = Int64Array

_UNROLL_COUNT = 8
_UNSELECTED, _SELECTED = 1, 2


class PageSet:
    """The pages that `is_member` marks by page id."""

    def __init__(self, is_member: BoolArray) -> None:
        self.is_member = is_member
        page_ids = np.flatnonzero(is_member)
        self._only_id = int(page_ids[0]) if len(page_ids) == 1 else NONE

    def mark_views(self, pages: Int32Array) -> Bitmap:
        """Return the views of the set, given the page id of each view."""
        return _mark_views(pages, self.is_member, self._only_id)


@kernel
def _mark_views(pages: Int32Array, is_member: BoolArray, only_id: int) -> Bitmap:
    bitmap = np.empty(len(pages) // 64 + 1, np.int64)
    _write_bitmap(pages, is_member, only_id, np.zeros(BLOCK_BYTES, np.uint8), bitmap)
    return bitmap


@inline_unsigned
def _write_bitmap(
    pages: Int32Array, is_member: BoolArray, only_id: int, flags: ByteArray, bitmap: Bitmap
) -> None:
    """A comparison with one id is vectorized, and a table lookup is not."""
    vector_count = 0 if only_id == NONE else len(bitmap) - 1
    for word in range(vector_count):
        bitmap[word] = match_integers(pages, 64 * word, only_id)
    for word in range(vector_count, len(bitmap)):
        bit_count = min(len(pages) - 64 * word, 64)
        for bit in range(bit_count):
            flags[bit] = is_member[pages[64 * word + bit]]
        bitmap[word] = match_bytes(flags, 0, (1,)) & make_low_mask(bit_count)


def mark_first_views(offsets: Int64Array, is_selected: BoolArray | None) -> tuple[Bitmap, Bitmap]:
    """Return the first views of all sessions, with the end of the part; and those of the selected.

    `is_selected` is by session; None selects all.
    """
    return _mark_first_views(offsets, np.empty(0, np.bool_) if is_selected is None else is_selected)


@kernel
def _mark_first_views(offsets: Int64Array, is_selected: BoolArray) -> tuple[Bitmap, Bitmap]:
    word_count = offsets[-1] // 64 + 1
    flags = np.zeros(64 * word_count, np.uint8)
    for session in range(len(is_selected)):
        flags[to_unsigned(offsets[session])] = _UNSELECTED + is_selected[session]
    for session in range(0 if len(is_selected) else len(offsets) - 1):
        flags[to_unsigned(offsets[session])] = _SELECTED
    flags[offsets[-1]] = _UNSELECTED
    starts, selected_starts = np.empty(word_count, np.int64), np.empty(word_count, np.int64)
    for word in range(word_count):
        starts[word] = ~match_bytes(flags, 64 * word, (0,))
        selected_starts[word] = match_bytes(flags, 64 * word, (_SELECTED,))
    return starts, selected_starts


@kernel
def mark_next_views(origins: Bitmap, min_distance: int, targets: Bitmap, starts: Bitmap) -> Bitmap:
    """Return, for each origin, the first target in its session that is `min_distance` views later.

    `min_distance` is 0 or 1, and a lower bound. A session has at most one origin. `starts` has all
    first views. An addition carries each origin through the views that are neither a target nor
    the last of a session.
    """
    results = np.empty_like(origins)
    one, sign_shift = to_unsigned(1), to_unsigned(63)
    carry = shifted_bit = to_unsigned(0)
    for word in range(len(origins)):
        next_starts = to_unsigned(starts[min(word + 1, len(starts) - 1)])
        ends = to_unsigned(starts[word]) >> one | next_starts << sign_shift
        markers = to_unsigned(origins[word])
        if min_distance:
            markers &= ~ends
            markers, shifted_bit = markers << one | shifted_bit, markers >> sign_shift
        skipped = ~(to_unsigned(targets[word]) | ends)
        total = markers + skipped + carry
        carry = (markers & skipped | (markers | skipped) & ~total) >> sign_shift
        results[word] = to_signed(total) & targets[word]
    return results


@kernel
def list_views(bitmap: Bitmap) -> Int32Array:
    """Return the views of `bitmap` in ascending order."""
    count = 0
    for word in range(len(bitmap)):
        count += count_bits(bitmap[word])
    views = np.empty(count + _UNROLL_COUNT, np.int32)
    _write_views(bitmap, views)
    return views[:count]


@inline_unsigned
def _write_views(bitmap: Bitmap, views: Int32Array) -> None:
    """Writes up to _UNROLL_COUNT surplus elements, so that few words mispredict a branch."""
    count = 0
    for word in range(len(bitmap)):
        mask = bitmap[word]
        end = count + count_bits(mask)
        while mask:
            for index in range(_UNROLL_COUNT):
                views[count + index], mask = 64 * word + find_lowest_bit(mask), mask & (mask - 1)
            count += _UNROLL_COUNT
        count = end


@kernel
def rank_views(views: Int32Array, bitmap: Bitmap) -> Int32Array:
    """Return, for each of `views`, the index among the views of `bitmap` of the last up to it.

    In a bitmap of first views, that is the view's session.
    """
    ranks, first_ranks, rank = np.empty_like(views), np.empty_like(bitmap), NONE
    for word in range(len(bitmap)):
        first_ranks[word] = rank
        rank += count_bits(bitmap[word])
    for index in range(len(views)):
        word, shift = to_unsigned(views[index] >> 6), ~views[index] & 63
        ranks[index] = first_ranks[word] + count_bits(bitmap[word] << shift)
    return ranks
