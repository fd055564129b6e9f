"""Counting, copying and splitting projected databases.

A pattern's projection has one row per session that contains the pattern: the start and end of the
page views that follow it. Sessions with equal suffixes share a row, whose weight is their number.
"""

from typing import NamedTuple, Self

import numpy as np

from graphmine_stream.jit.decorators import inline_unsigned
from graphmine_stream.jit.intrinsics import prefetch_element, to_signed, to_unsigned
from graphmine_stream.mining.pattern_growth.constraints import (
    CANDIDATE_COUNT,
    END,
    OPERATION_COUNT,
    START,
    WEIGHT,
    GrowthConstraints,
    PatternBuffer,
)
from graphmine_stream.primitives.array_types import Int64Array, UInt32Array
from graphmine_stream.primitives.hash_table import hash_integer

# Columns of `Projections.patterns`: the trie node, its last page, and its range of rows.
NODE, PAGE, START_ROW, END_ROW = range(4)

_PREFETCH_DISTANCE_ROWS = 12
_MAX_ROW_CACHE_SLOTS = 1 << 16  # small enough to stay in the CPU cache


class Projections(NamedTuple):
    """The projections of several patterns of equal length."""

    views: UInt32Array  # the page of each page view
    rows: UInt32Array  # columns START, END, WEIGHT
    patterns: Int64Array  # columns NODE, PAGE, START_ROW, END_ROW
    pattern_length: int


class ProjectionWorkspace(NamedTuple):
    """One thread's scratch arrays. They are sized for the worst case, but little is touched."""

    pages: UInt32Array  # the frequent pages of the current projection
    counts: UInt32Array  # by page: its support in the projection; 0 for all other pages
    last_seen_row: UInt32Array  # by page: the last row that contained it, + 1
    next_row: Int64Array  # by page: the index of its child's next row; negative if it has no child
    copied_rows: UInt32Array  # the output of `copy_rows`
    row_cache: Int64Array  # by hash: hash << 32 | (the latest copied row with that hash + 1)

    @classmethod
    def allocate_arrays(cls, page_count: int, session_count: int) -> Self:
        """Allocate a workspace for any projection of `session_count` sessions."""
        pages, counts, last_seen_row = np.zeros((3, page_count + 1), np.uint32)
        copied_rows = np.empty((session_count, 3), np.uint32)
        next_row = np.empty(page_count, np.int64)
        row_cache = np.empty(_MAX_ROW_CACHE_SLOTS, np.int64)
        return cls(pages, counts, last_seen_row, next_row, copied_rows, row_cache)


@inline_unsigned
def count_pages(
    workspace: ProjectionWorkspace, views: UInt32Array, rows: UInt32Array, output: PatternBuffer
) -> int:
    """Fill `workspace.pages` and `workspace.counts` from `rows`. Returns the number of pages."""
    page_count = to_unsigned(0)
    for row in range(len(rows)):
        prefetch_element(views, rows[min(row + _PREFETCH_DISTANCE_ROWS, len(rows) - 1), START])
        weight = rows[row, WEIGHT]
        output.counters[OPERATION_COUNT] += to_signed(rows[row, END] - rows[row, START])
        for view in range(rows[row, START], rows[row, END]):
            page = views[view]
            last_row, workspace.last_seen_row[page] = workspace.last_seen_row[page], row + 1
            workspace.pages[page_count] = page
            page_count += to_unsigned(last_row == 0)
            workspace.counts[page] += weight * (last_row != row + 1)
    output.counters[CANDIDATE_COUNT] += to_signed(page_count)
    return to_signed(page_count)


@inline_unsigned
def filter_frequent_pages(
    constraints: GrowthConstraints, workspace: ProjectionWorkspace, page_count: int, last_page: int
) -> int:
    """Keep in `workspace.pages` only those that a longer pattern can contain.

    The counts of the others are reset to 0. Returns the number of pages kept.
    """
    kept_count = 0
    for index in range(page_count):
        page = workspace.pages[kept_count] = workspace.pages[index]
        is_frequent = workspace.counts[page] >= constraints.min_count
        is_kept = is_frequent & (constraints.allows_repeats | (page != last_page))
        workspace.counts[page] *= is_kept
        workspace.last_seen_row[page] = 0
        kept_count += is_kept
    return kept_count


@inline_unsigned
def _is_row_equal(views: UInt32Array, row: UInt32Array, start: int, end: int) -> bool:
    """Return whether the page views of `row` equal `views[start:end]`."""
    if row[END] - to_signed(row[START]) != end - start:
        return False
    differences = 0
    for index in range(end - start):
        differences |= views[start + index] ^ views[row[START] + index]
    return not differences


@inline_unsigned
def copy_rows(
    workspace: ProjectionWorkspace,
    views: UInt32Array,
    rows: UInt32Array,
    output_views: UInt32Array,
    start: int,
) -> tuple[int, int]:
    """Copy the views of frequent pages to `output_views[start:]`, and merge equal rows.

    Returns the number of rows in `workspace.copied_rows` and the end offset in `output_views`.
    Merging is only an optimization, so each row is compared with at most one other.
    """
    slot_count, row_count = 4, 0
    while slot_count < min(4 * len(rows), _MAX_ROW_CACHE_SLOTS):
        slot_count *= 2
    for slot in range(slot_count):
        workspace.row_cache[slot] = 0
    for row in range(len(rows)):
        cursor, key = to_unsigned(start), 0
        for view in range(rows[row, START], rows[row, END]):
            page = output_views[cursor] = views[view]
            is_kept = workspace.counts[page] != 0
            cursor += to_unsigned(is_kept)
            key = (key + page + 1) * 0x2545F491 if is_kept else key
        end = to_signed(cursor)
        if end == start:
            continue
        row_hash = hash_integer(key)
        slot = row_hash & (slot_count - 1)
        cached_row = (workspace.row_cache[slot] ^ row_hash << 32) - 1
        if 0 <= cached_row < row_count and _is_row_equal(
            output_views, workspace.copied_rows[cached_row], start, end
        ):
            workspace.copied_rows[cached_row, WEIGHT] += rows[row, WEIGHT]
        else:
            new_row = workspace.copied_rows[row_count]
            new_row[START], new_row[END], new_row[WEIGHT] = start, end, rows[row, WEIGHT]
            row_count, start = row_count + 1, end
            workspace.row_cache[slot] = row_hash << 32 | row_count
    return row_count, start


@inline_unsigned
def build_child_projections(
    workspace: ProjectionWorkspace,
    rows: UInt32Array,
    children: Int64Array,
    projections: Projections,
    start_row: int,
) -> int:
    """Write to `projections.rows[start_row:]` each child's suffix of every row with its page.

    `rows` index `projections.views`. Sets START_ROW and END_ROW in `children`, and returns the end
    of the rows reserved.
    """
    for child in range(len(children)):
        page = children[child, PAGE]
        children[child, START_ROW] = workspace.next_row[page] = start_row
        start_row += min(to_signed(workspace.counts[page]), len(rows))
    for row in range(len(rows)):
        end, weight = rows[row, END], rows[row, WEIGHT]
        for view in range(rows[row, START], np.uint32(end - 1)):
            page = projections.views[view]
            if workspace.last_seen_row[page] != row + 1 and workspace.next_row[page] >= 0:
                workspace.last_seen_row[page] = row + 1
                suffix = projections.rows[workspace.next_row[page]]
                suffix[START], suffix[END], suffix[WEIGHT] = view + 1, end, weight
                workspace.next_row[page] += 1
                prefetch_element(
                    projections.rows, 3 * (workspace.next_row[page] + _PREFETCH_DISTANCE_ROWS)
                )
    for child in range(len(children)):
        children[child, END_ROW] = workspace.next_row[children[child, PAGE]]
    return start_row
