"""Vertical bitmaps, for a projection with few distinct pages.

1. Rows are packed into 64-bit words: one start bit, then one bit per page view.
2. All rows in a word have the same weight. Only a row too long for a word spans several, which are
   the same lane of consecutive vectors.
3. A pattern is represented by its *end bits*: in each row that contains the pattern, one bit at
   the page view where its earliest occurrence ends. They are stored as the vectors that have any,
   in ascending order.
"""

from typing import NamedTuple, Self

import numpy as np

from graphmine_stream.jit.decorators import inline_unsigned
from graphmine_stream.jit.intrinsics import to_signed
from graphmine_stream.jit.word_vectors import (
    LANE_COUNT,
    count_lane_bits,
    fill_words,
    has_set_bits,
    load_words,
    store_words,
    sum_words,
)
from graphmine_stream.mining.pattern_growth.constraints import END, START, WEIGHT
from graphmine_stream.primitives.array_types import Int64Array, UInt32Array

MAX_BITMAP_WORDS = 1 << 24  # over all pages; a larger projection is split instead

# Columns of a search frame: its range of the end-bit stack, the number of pages that may still
# extend its pattern, and the range of its grandchildren that remain to be extended.
STACK_START, STACK_END, PAGE_COUNT, NEXT_NODE, END_NODE = range(5)

_VECTORS_PER_SUM = 32  # counted between two tests of the threshold


class BitmapWorkspace(NamedTuple):
    """One thread's bitmaps and depth-first search stack."""

    pages: UInt32Array  # those that may still extend the current pattern come first
    page_offsets: UInt32Array  # by page: the offset of its words in the next two arrays
    view_bits: Int64Array  # the views of the page
    preceding_bits: Int64Array  # the bits that precede a view of the page in the same row
    word_weights: UInt32Array  # by word
    start_bits: Int64Array  # by row: the index of its start bit
    next_free_bits: Int64Array  # by weight % 64: the next unused bit of a partly filled word
    next_free_words: Int64Array  # by lane
    end_words: (
        UInt32Array  # a stack of vectors for each prefix of the pattern: the first word of each
    )
    end_bits: Int64Array  # and its `LANE_COUNT` words
    frames: Int64Array  # by search depth
    # A page mask is a superset of some pages: it has the bit `page_bits[page]` of each.
    page_bits: Int64Array
    sibling_masks: Int64Array  # by page: the mask of the children of the sibling that ends in it
    candidate_masks: Int64Array  # by node: the mask of the pages that may extend it

    @classmethod
    def allocate_arrays(
        cls, pages: UInt32Array, session_count: int, view_count: int, node_count: int
    ) -> Self:
        """Allocate for the worst case. `pages` is shared with the `ProjectionWorkspace`."""
        # Lanes differ in length by at most the longest row.
        word_count = session_count + view_count // 32 + LANE_COUNT * (view_count // 64 + 2)
        bitmap_word_count = min(MAX_BITMAP_WORDS, word_count * len(pages))
        stack_size = word_count + view_count
        return cls(
            pages=pages,
            page_offsets=np.empty(len(pages), np.uint32),
            view_bits=_allocate_aligned_words(bitmap_word_count),
            preceding_bits=_allocate_aligned_words(bitmap_word_count),
            word_weights=np.empty(word_count, np.uint32),
            start_bits=np.empty(session_count, np.int64),
            next_free_bits=np.empty(64, np.int64),
            next_free_words=np.empty(LANE_COUNT, np.int64),
            end_words=np.empty(stack_size, np.uint32),
            end_bits=_allocate_aligned_words(LANE_COUNT * stack_size),
            frames=np.empty((view_count + 2, 5), np.int64),
            page_bits=np.empty(len(pages), np.int64),
            sibling_masks=np.empty(len(pages), np.int64),
            candidate_masks=np.empty(node_count, np.int64),
        )


def _allocate_aligned_words(word_count: int) -> Int64Array:
    """Return an uninitialized array in which no vector spans two cache lines."""
    words = np.empty(word_count + LANE_COUNT, np.int64)
    return words[-(words.ctypes.data // words.itemsize) % LANE_COUNT :]


@inline_unsigned
def _advance_bit(bit: int, bit_count: int) -> int:
    """Return the index of the bit that is `bit_count` bits after `bit` in the same lane."""
    distance = (bit & 63) + bit_count
    return (bit >> 6) + (distance >> 6) * LANE_COUNT << 6 | distance & 63


@inline_unsigned
def assign_row_bits(bitmaps: BitmapWorkspace, rows: UInt32Array) -> int:
    """Assign a bit range to each row, and push the start bits as the initial end bits.

    Returns the number of words used, which is a multiple of `LANE_COUNT`.
    """
    word_count, next_free_words = 0, bitmaps.next_free_words
    for index in range(64):
        bitmaps.next_free_bits[index] = 0
    for lane in range(LANE_COUNT):
        next_free_words[lane] = lane
    for row in range(len(rows)):
        bit_count, weight = rows[row, END] - to_signed(rows[row, START]) + 1, rows[row, WEIGHT]
        start_bit = bitmaps.next_free_bits[weight & 63]
        if (
            not 0 < start_bit & 63 <= 64 - bit_count
            or bitmaps.word_weights[start_bit >> 6] != weight
        ):
            word = next_free_words[0]
            for lane in range(1, LANE_COUNT):
                word = min(word, next_free_words[lane])
            start_bit = word << 6
            for _ in range((bit_count + 63) >> 6):
                if word >= word_count:
                    bitmaps.end_words[word_count // LANE_COUNT] = word_count
                    store_words(bitmaps.end_bits, word_count, fill_words(0))
                    word_count += LANE_COUNT
                bitmaps.word_weights[word] = weight
                word += LANE_COUNT
            next_free_words[word % LANE_COUNT] = word
        bitmaps.end_bits[start_bit >> 6] |= 1 << (start_bit & 63)
        bitmaps.start_bits[row] = start_bit
        bitmaps.next_free_bits[weight & 63] = _advance_bit(start_bit, bit_count)
    return word_count


@inline_unsigned
def build_bitmaps(
    bitmaps: BitmapWorkspace,
    views: UInt32Array,
    rows: UInt32Array,
    page_count: int,
    word_count: int,
) -> None:
    """Fill both bitmaps of each page, after `assign_row_bits`, and initialize the root frame."""
    for index in range(page_count):
        bitmaps.page_offsets[bitmaps.pages[index]] = index * word_count
        bitmaps.page_bits[bitmaps.pages[index]] = 1 << (index & 63)
    for index in range(page_count * word_count):
        bitmaps.view_bits[index] = bitmaps.preceding_bits[index] = 0
    for row in range(len(rows)):
        word, bit = bitmaps.start_bits[row] >> 6, 1 << (bitmaps.start_bits[row] & 63)
        first_word, preceding = word, 0
        for view in range(rows[row, START], rows[row, END]):
            preceding |= bit
            bit <<= 1
            if not bit:
                word, bit, preceding = word + LANE_COUNT, 1, 0
            offset = bitmaps.page_offsets[views[view]]
            bitmaps.view_bits[offset + word] |= bit
            bitmaps.preceding_bits[offset + word] |= preceding
            # In a row that spans several words, every bit of the earlier words precedes the view.
            earlier_word = word - LANE_COUNT
            while (
                earlier_word >= first_word and bitmaps.preceding_bits[offset + earlier_word] != -1
            ):
                bitmaps.preceding_bits[offset + earlier_word] = -1
                earlier_word -= LANE_COUNT
    bitmaps.frames[0, STACK_START], bitmaps.frames[0, STACK_END] = 0, word_count // LANE_COUNT
    bitmaps.frames[0, PAGE_COUNT] = page_count


@inline_unsigned
def push_end_bits(bitmaps: BitmapWorkspace, start: int, end: int, page: int) -> int:
    """Advance the end bits in the stack range `start:end` to the next view of `page`.

    The results are pushed from index `end`. Returns the new top of the stack.
    """
    offset, index, top = bitmaps.page_offsets[page], start, end
    while index < end:
        word, carries = to_signed(bitmaps.end_words[index]), fill_words(0)
        end_bits = load_words(bitmaps.end_bits, index * LANE_COUNT)
        index += 1
        while True:
            extendable = end_bits & load_words(bitmaps.preceding_bits, offset + word)
            view_bits = load_words(bitmaps.view_bits, offset + word)
            # Each added bit's carry passes the views of other pages and stops at one of `page`.
            carried = (view_bits ^ -1) + (extendable << 1 | carries)
            bitmaps.end_words[top] = word
            store_words(bitmaps.end_bits, top * LANE_COUNT, carried & view_bits)
            top += has_set_bits(carried & view_bits)
            carries = (extendable | (view_bits | carried) ^ -1) >> 63
            if not has_set_bits(carries):
                break
            # A carry left its word, so the next view of `page` is in a later word of the row.
            word, end_bits = word + LANE_COUNT, fill_words(0)
            if index < end and bitmaps.end_words[index] == word:
                end_bits = load_words(bitmaps.end_bits, index * LANE_COUNT)
                index += 1
    return top


@inline_unsigned
def count_misses(
    bitmaps: BitmapWorkspace, start: int, end: int, page: int, max_misses: int
) -> tuple[int, int]:
    """Count the sessions whose end bit, in the stack range `start:end`, `page` does not follow.

    Stops soon after the count exceeds `max_misses`. Returns it, and the number of words read.
    """
    offset, miss_count, index = bitmaps.page_offsets[page], 0, start
    while index < end and miss_count <= max_misses:
        miss_counts, chunk_end = fill_words(0), min(index + _VECTORS_PER_SUM, end)
        while index < chunk_end:
            word = bitmaps.end_words[index]
            preceding_bits = load_words(bitmaps.preceding_bits, offset + word)
            missed_bits = load_words(bitmaps.end_bits, index * LANE_COUNT) & (preceding_bits ^ -1)
            weights = load_words(bitmaps.word_weights, word)
            miss_counts = miss_counts + count_lane_bits(missed_bits) * weights
            index += 1
        miss_count += sum_words(miss_counts)
    return miss_count, (index - start) * LANE_COUNT
