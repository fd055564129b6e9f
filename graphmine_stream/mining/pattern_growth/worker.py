"""Runs one task of pattern growth at a time, in buffers that it reuses."""

from typing import NamedTuple

import numpy as np

from graphmine_stream.datatypes.pattern_trie import PatternTrie
from graphmine_stream.mining.pattern_growth.bitmaps import BitmapWorkspace
from graphmine_stream.mining.pattern_growth.constraints import (
    PATTERN_COUNT,
    GrowthConstraints,
    PatternBuffer,
)
from graphmine_stream.mining.pattern_growth.projection import (
    END_ROW,
    START_ROW,
    Projections,
    ProjectionWorkspace,
)
from graphmine_stream.mining.pattern_growth.subtrees import (
    SHARED_LENGTH,
    Subtree,
    list_subtrees,
    mine_subtree,
)
from graphmine_stream.mining.pattern_growth.task import MAX_TASK_VIEWS, grow_patterns
from graphmine_stream.primitives.array_types import Int64Array

type GrowthTask = Projections | Subtree


class TaskResult(NamedTuple):
    """The output of one task. No later task overwrites it."""

    trie: PatternTrie  # parents are encoded as in `PatternBuffer`
    counters: Int64Array  # `PatternBuffer.counters`
    remaining_tasks: list[GrowthTask]  # the unprocessed input, or the subtrees of the first task
    children: Projections | None  # of the patterns in `trie` whose descendants remain to be mined


class GrowthWorker:
    """The buffers of one running task, sized for any task derived from `root`."""

    def __init__(
        self, constraints: GrowthConstraints, root: Projections, budget: int, is_parallel: bool
    ) -> None:
        page_count, view_count, row_count = (
            len(constraints.page_ids),
            len(root.views),
            len(root.rows),
        )
        node_count = budget + page_count
        self._workspace = ProjectionWorkspace.allocate_arrays(page_count, row_count)
        self._bitmaps = BitmapWorkspace.allocate_arrays(
            self._workspace.pages, row_count, view_count, node_count
        )
        self._constraints, self._is_parallel = constraints, is_parallel
        self._trie = PatternTrie(*(np.empty(node_count, np.int32) for _ in PatternTrie._fields))
        capacity = MAX_TASK_VIEWS + view_count + 1
        self._children = Projections(
            views=np.empty(capacity, np.uint32),
            rows=np.empty((capacity, 3), np.uint32),
            patterns=np.empty((MAX_TASK_VIEWS + page_count, 4), np.int64),
            pattern_length=0,
        )

    def run_task(self, task: GrowthTask, budget: int) -> TaskResult:
        """Grow the patterns of `task`, stopping once more than `budget` patterns are found."""
        output = PatternBuffer(self._trie, budget, np.zeros(3, np.int64))
        remaining_tasks: list[GrowthTask]
        if isinstance(task, Subtree):
            trie = mine_subtree(self._constraints, task, self._bitmaps, output)
            remaining_tasks, children = [], None
        else:
            trie, remaining_tasks, children = self._grow_projections(task, output)
        pages = self._constraints.page_ids.take(trie.page)
        trie = PatternTrie(trie.parent.copy(), pages, trie.counts.copy())
        return TaskResult(trie, output.counters, remaining_tasks, children)

    def _grow_projections(
        self, task: Projections, output: PatternBuffer
    ) -> tuple[PatternTrie, list[GrowthTask], Projections | None]:
        constraints, length = self._constraints, task.pattern_length
        shares_bitmaps = (
            self._is_parallel and not length and not 0 < constraints.max_length <= SHARED_LENGTH
        )
        if shares_bitmaps:
            constraints = constraints._replace(max_length=SHARED_LENGTH)
        buffers = self._children._replace(pattern_length=length + 1)
        max_bitmap_rows = _compute_max_bitmap_rows(constraints, length)
        processed_count, view_count, row_count, child_count = grow_patterns(
            constraints, task, buffers, (self._workspace, self._bitmaps), output, max_bitmap_rows
        )
        trie = PatternTrie(*(column[: output.counters[PATTERN_COUNT]] for column in self._trie))
        remaining_tasks: list[GrowthTask] = []
        if processed_count < len(task.patterns):
            remaining_tasks.append(task._replace(patterns=task.patterns[processed_count:]))
        if shares_bitmaps:
            remaining_tasks += list_subtrees(self._bitmaps, trie)
        if not child_count:
            return trie, remaining_tasks, None
        views, rows = buffers.views[:view_count], buffers.rows[:row_count]
        if length:
            views, rows = views.copy(), rows.copy()
        else:  # the root's output is the largest, so it keeps these buffers instead of a copy
            self._children = buffers._replace(
                views=np.empty_like(buffers.views), rows=np.empty_like(buffers.rows)
            )
        patterns = _sort_largest_first(buffers.patterns[:child_count])
        return trie, remaining_tasks, Projections(views, rows, patterns, length + 1)


def _compute_max_bitmap_rows(constraints: GrowthConstraints, pattern_length: int) -> int:
    """Return the size above which the projection of a pattern is split before it is searched.

    Its parts then lose pages. That pays only far above the threshold, and less as `pattern_length`
    grows. It pays more under a graph, where few pages extend a pattern but all need a bitmap.
    """
    growth_factor = 32 if constraints.allows_any_arc else 4
    return constraints.min_count * max(8, int(growth_factor ** min(pattern_length, 6)))


def _sort_largest_first(patterns: Int64Array) -> Int64Array:
    """Sort by descending row count, so that no large projection runs last on a single thread."""
    return patterns[np.argsort(patterns[:, START_ROW] - patterns[:, END_ROW])]
