"""Follows the clicks that precede or follow each view of a page.

1. The views of a session form trees by their parents. A *root* is a view of the queried page.
2. A click between two views with one label is no step, as consecutive repeats are none in mining.
3. The rows of a level are ordered by root, as `step_counter` requires.
"""

from typing import NamedTuple

import numpy as np

from graphmine_stream.analytics.click_index import (
    HAS_LIST,
    NEAR_DISTANCE,
    ClickIndex,
    get_final_kind,
    get_list_head,
)
from graphmine_stream.analytics.key_table import KeyTable, grow_table
from graphmine_stream.analytics.navigation import KIND_BITS, Navigation, StepKind
from graphmine_stream.analytics.step_counter import (
    count_rows,
    retain_rows,
    select_open_rows,
)
from graphmine_stream.analytics.view_search import Bitmap
from graphmine_stream.jit.decorators import deferred, inline_unsigned, kernel
from graphmine_stream.jit.intrinsics import (
    find_lowest_bit,
    select_branchless,
    to_signed,
    to_unsigned,
)
from graphmine_stream.primitives.array_types import (
    NONE,
    AnyArray,
    BoolArray,
    Int32Array,
    Int64Array,
    UInt32Array,
)

_BATCH_ROOT_COUNT = 512  # the rows of this many roots stay in the L1 cache


def _describe_clicks(mask: int) -> tuple[int, int, int, int]:
    """Return the offsets of two clicks (0 if absent), how many are absent, and the row count.

    The third value is impossible if `mask` has other clicks too.
    """
    offsets = [bit + 1 for bit in range(NEAR_DISTANCE) if mask >> bit & 1]
    absent_count = 3 if mask & HAS_LIST or len(offsets) > 2 else 2 - len(offsets)
    first, second, *_ = *offsets, 0, 0
    return first, second, absent_count, max(len(offsets), 1)


_CLICK_TABLE = np.array(list(map(_describe_clicks, range(256))), np.uint8).T.copy()


class TraversalSpec(NamedTuple):
    """Which page views to follow."""

    labels: Int32Array  # by page id
    page: int
    goal: int  # if not NONE, follow only the clicks that reach it before they return to `page`
    depth: int


class Roots(NamedTuple):
    """The roots of one part. Only a backward traversal reads the last two columns."""

    views: Int32Array
    sessions: Int32Array
    first_views: Int64Array  # of the session
    entry_steps: Int32Array  # the step that precedes the session's first view


class PartScan(NamedTuple):
    """The inputs and the buffers for the traversal of one part.

    `rows` and `next_rows` need two elements for each view, as a click and as the end of
    a path, and one for each error.
    """

    navigation: Navigation
    clicks: ClickIndex  # read only if `is_forward`
    spec: TraversalSpec
    is_forward: bool
    is_on_route: BoolArray  # read only if `spec` has a goal
    roots: Roots
    rows: AnyArray
    next_rows: AnyArray
    pending_views: Int32Array  # a stack


@kernel
def remove_repeats(views: Int32Array, bitmap: Bitmap, distances: AnyArray) -> Int32Array:
    """Overwrite `views`, those of `bitmap`, and return the ones whose parent is not among them."""
    count = to_unsigned(0)
    for index in range(len(views)):
        view = np.int64(views[index])
        parent = view - distances[to_unsigned(view)]
        views[count] = view
        count += to_unsigned(
            ~bitmap[to_unsigned(parent >> 6)] >> (parent & 63) & 1 | (parent == view)
        )
    return views[:count]


@kernel
def mark_routes(navigation: Navigation, spec: TraversalSpec) -> BoolArray:
    """Return, by view, whether clicks lead from it to the goal without returning to the page."""
    pages, distances = navigation.sessions.pages, navigation.parent_distance
    is_on_route = np.zeros(len(pages), np.bool_)
    for view in range(len(pages) - 1, -1, -1):
        label = spec.labels[pages[view]]
        is_on_route[view] |= label == spec.goal
        parent = view - distances[view]
        if is_on_route[view] and (label != spec.page or spec.labels[pages[parent]] == spec.page):
            is_on_route[parent] = True
    return is_on_route


@kernel
def count_paths(
    scan: PartScan, table: KeyTable, entry_count: int, retained: UInt32Array
) -> tuple[KeyTable, int, int]:
    """Count every level of the paths from `scan.roots`, a batch of whole sessions at a time.

    Returns the table, which may be a new one, its entry count, and the rows written to `retained`.
    """
    rows, next_rows = scan.rows, scan.next_rows
    sessions = scan.roots.sessions
    start = retained_count = 0
    while start < len(sessions):
        end = min(start + _BATCH_ROOT_COUNT, len(sessions))
        while end < len(sessions) and sessions[end] == sessions[end - 1]:
            end += 1
        count = _write_root_rows(scan, start, end, rows)
        for level in range(scan.spec.depth):
            if level:
                count = select_open_rows(rows, count)
            if scan.is_forward:
                count = _follow_clicks(scan, rows, count, next_rows)
            else:
                count = _follow_parents(scan, rows, count, next_rows)
            rows, next_rows = next_rows, rows
            if entry_count + count > len(table.entries):
                table = grow_table(table, entry_count, entry_count + count)
            entry_count = count_rows(table, entry_count, rows, count)
            retained_count = retain_rows(rows, count, sessions, retained, retained_count)
        start = end
    return table, entry_count, retained_count


@inline_unsigned
def _write_root_rows(scan: PartScan, start: int, end: int, output: AnyArray) -> int:
    for root in range(start, end):
        step = scan.spec.page << KIND_BITS
        _append_row(output, root - start, 0, step, root, scan.roots.views[root])
    return end - start


@deferred
@inline_unsigned
def _follow_clicks(scan: PartScan, rows: AnyArray, row_count: int, output: AnyArray) -> int:
    """Write the steps after `rows` to `output`, and return their number."""
    index = count = 0
    while index < row_count:
        if scan.spec.goal == NONE:
            index, count = _follow_plain_clicks(scan, rows, index, row_count, output, count)
        if index < row_count:
            row = rows[index]
            count = _write_clicks(scan, row["view"], row["root"], row["entry"], output, count)
            index += 1
    return count


@inline_unsigned
def _follow_plain_clicks(
    scan: PartScan, rows: AnyArray, start: int, end: int, output: AnyArray, count: int
) -> tuple[int, int]:
    """Follow `rows` from `start` while each has at most two near clicks, and no repeat.

    No branch depends on the number of clicks: an absent click reads the view itself. Returns the
    index of the next row, and the new count of `output`.
    """
    pages, labels, clicks = scan.navigation.sessions.pages, scan.spec.labels, scan.clicks
    for index in range(start, end):
        row = rows[index]
        key, position, view = row["key"], row["position"], to_signed(row["view"])
        mask = clicks.masks[view]
        first, second = _CLICK_TABLE[0, mask], _CLICK_TABLE[1, mask]
        prefix = key >> 32 << 32
        first_key = prefix + (np.int64(labels[pages[view + first]]) << KIND_BITS)
        second_key = prefix + (np.int64(labels[pages[view + second]]) << KIND_BITS)
        if (first_key == key) + (second_key == key) != _CLICK_TABLE[2, mask]:
            return index, count
        final_key = prefix + get_final_kind(clicks, view)
        first_row, second_row = output[count], output[count + 1]
        first_row["key"] = select_branchless(first, first_key, final_key)
        first_row["position"] = position + first
        second_row["key"], second_row["position"] = second_key, position + second
        count += _CLICK_TABLE[3, mask]
    return end, count


@inline_unsigned
def _write_clicks(
    scan: PartScan, first_view: int, root: int, entry: int, output: AnyArray, count: int
) -> int:
    """Append every step after `first_view`, and return the new row count."""
    navigation, clicks, spec, pending = scan.navigation, scan.clicks, scan.spec, scan.pending_views
    pages, has_goal = navigation.sessions.pages, spec.goal != NONE
    pending[0], pending_count = first_view, 1
    while pending_count:
        pending_count -= 1
        view = pending[pending_count]
        mask, listed_child = clicks.masks[view] & (HAS_LIST - 1), get_list_head(clicks, view)
        if not clicks.masks[view]:
            count = _append_row(output, count, entry, get_final_kind(clicks, view), root, view)
        while mask or listed_child != NONE:
            if mask:
                child, mask = view + 1 + find_lowest_bit(mask), mask & (mask - 1)
            else:
                child, listed_child = listed_child, clicks.next_sibling[listed_child]
            if child >= len(pages):
                if not has_goal:
                    label = spec.labels[navigation.error_pages[child - len(pages)]]
                    step = label << KIND_BITS | StepKind.ERROR.value
                    count = _append_row(output, count, entry, step, root, view)
            elif not has_goal or scan.is_on_route[child]:
                label = spec.labels[pages[child]]
                if label == spec.goal:
                    count = _append_row(output, count, entry, StepKind.GOAL.value, root, view)
                elif label == spec.labels[pages[view]]:
                    pending[pending_count] = child
                    pending_count += 1
                elif not has_goal or label != spec.page:
                    count = _append_row(output, count, entry, label << KIND_BITS, root, child)
    return count


@inline_unsigned
def _append_row(output: AnyArray, count: int, entry: int, step: int, root: int, view: int) -> int:
    row = output[count]
    row["key"], row["position"] = entry << 32 | step, root << 32 | view
    return count + 1


@deferred
@inline_unsigned
def _follow_parents(scan: PartScan, rows: AnyArray, row_count: int, output: AnyArray) -> int:
    """Like `_follow_clicks`, backwards."""
    pages, distances = scan.navigation.sessions.pages, scan.navigation.parent_distance
    labels, roots = scan.spec.labels, scan.roots
    for index in range(row_count):
        row = rows[index]
        step, root, view = row["step"], row["root"], np.int64(row["view"])
        while (distances[view] != 0) & (labels[pages[view - distances[view]]] << KIND_BITS == step):
            view -= distances[view]
        distance, is_first = distances[view], view == roots.first_views[root]
        entry_step = select_branchless(is_first, roots.entry_steps[root], StepKind.BOUNDARY.value)
        step = select_branchless(distance, labels[pages[view - distance]] << KIND_BITS, entry_step)
        _append_row(output, index, row["entry"], step, root, view - distance)
    return row_count
