"""Depth-first pattern growth, as a stack of tasks that a thread pool executes."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from graphmine_stream.datatypes.graph import SiteGraph
from graphmine_stream.datatypes.pattern_trie import PatternTrie
from graphmine_stream.datatypes.sessions import Sessions
from graphmine_stream.mining.pattern_growth.constraints import (
    CANDIDATE_COUNT,
    END,
    OPERATION_COUNT,
    START,
    GrowthConstraints,
)
from graphmine_stream.mining.pattern_growth.projection import (
    NODE,
    Projections,
)
from graphmine_stream.mining.pattern_growth.worker import GrowthTask, GrowthWorker, TaskResult
from graphmine_stream.mining.settings import MiningSettings
from graphmine_stream.mining.stats import MiningStats, create_budget_error
from graphmine_stream.primitives.array_types import NONE, Int32Array, Int64Array, UInt32Array


def mine_with_gaps(
    sessions: Sessions,
    graph: SiteGraph | None,
    min_count: int,
    settings: MiningSettings,
    stats: MiningStats,
    thread_count: int,
) -> PatternTrie:
    """Implement `find_patterns` for `subpath` and `sequence` containment."""
    page_ids, views = _renumber_pages(sessions.pages)
    stats.pass_count += 2  # one counts the pages, and one copies the frequent ones
    constraints = _build_constraints(page_ids, graph, min_count, settings)
    root = _build_root_projection(views, sessions.offsets)
    scheduler = _TaskScheduler(constraints, root, settings.max_candidates, stats, thread_count)
    with ThreadPoolExecutor(thread_count) as pool:
        futures = [pool.submit(scheduler.run_tasks) for _ in range(thread_count - 1)]
        scheduler.run_tasks()
        for future in futures:
            future.result()
    return PatternTrie.concatenate_parts(scheduler.parts)


class _TaskScheduler:
    """A stack of tasks, from which each thread that calls `run_tasks` takes the next.

    Attributes:
        parts: The patterns of each finished task. Parents index the concatenation of all parts.
    """

    def __init__(
        self,
        constraints: GrowthConstraints,
        root: Projections,
        budget: int,
        stats: MiningStats,
        thread_count: int,
    ) -> None:
        self._constraints, self._root, self._budget = constraints, root, budget
        self._stats, self._thread_count = stats, thread_count
        self._condition = threading.Condition()  # guards the attributes below
        self._tasks: list[GrowthTask] = [root]
        self._running_count = self._pattern_count = 0
        self._is_stopped = False
        self.parts: list[PatternTrie] = []

    def run_tasks(self) -> None:
        """Run tasks until all have finished, or any thread has raised an exception.

        Raises TooManyPatternsError once more than `budget` patterns are found.
        """
        try:
            is_parallel = self._thread_count > 1
            worker = GrowthWorker(self._constraints, self._root, self._budget, is_parallel)
            while task := self._wait_for_task():
                result = worker.run_task(task, self._budget - self._pattern_count)
                with self._condition:
                    self._record_result(result)
                    self._condition.notify_all()
        finally:
            with self._condition:
                self._is_stopped = True
                self._condition.notify_all()

    def _wait_for_task(self) -> GrowthTask | None:
        """Pop the newest task, or half of it if too few tasks would remain for other threads."""
        with self._condition:
            tasks = self._tasks
            self._condition.wait_for(lambda: tasks or self._is_stopped or not self._running_count)
            if self._is_stopped or not tasks:
                return None
            self._running_count += 1
            task = tasks.pop()
            has_idle_thread = len(tasks) < self._thread_count - 1
            if has_idle_thread and isinstance(task, Projections) and len(task.patterns) > 1:
                tasks.append(task._replace(patterns=task.patterns[1::2].copy()))
                return task._replace(patterns=task.patterns[::2].copy())
            return task

    def _record_result(self, result: TaskResult) -> None:
        parent, offset = result.trie.parent, self._pattern_count
        parent[:] = np.where(parent < 0, -2 - parent, parent + offset)
        self.parts.append(result.trie)
        self._tasks += result.remaining_tasks
        if result.children:
            result.children.patterns[:, NODE] += offset
            self._tasks.append(result.children)
        self._running_count -= 1
        self._pattern_count += result.trie.size
        self._stats.candidate_count += int(result.counters[CANDIDATE_COUNT])
        self._stats.operation_count += int(result.counters[OPERATION_COUNT])
        if self._pattern_count > self._budget:
            raise create_budget_error(self._budget, self._constraints.min_count)


def _renumber_pages(pages: Int32Array) -> tuple[Int32Array, UInt32Array]:
    """Return the original id of each dense page index, and the page index of each page view.

    There are never more indices than page views. Ids that already satisfy this are kept.
    """
    if (max_id := pages.max(initial=0)) < len(pages):
        # A read-only or strided array would be another type, for which kernels compile again.
        views = np.require(pages, np.int32, ["C", "W"]).view(np.uint32)
        return np.arange(max_id + 1, dtype=np.int32), views
    page_ids, indices = np.unique(pages, return_inverse=True)
    return page_ids, indices.astype(np.uint32)


def _build_constraints(
    page_ids: Int32Array, graph: SiteGraph | None, min_count: int, settings: MiningSettings
) -> GrowthConstraints:
    """Combine the settings with the range of outgoing arcs of each of `page_ids`."""
    arc_keys = np.empty(0, np.int64) if graph is None else graph.keys
    source_keys = page_ids.astype(np.int64) << 32
    return GrowthConstraints(
        min_count=min(int(min_count), np.iinfo(np.int32).max),
        max_length=settings.max_length,
        allows_repeats=settings.containment == "sequence",
        allows_any_arc=graph is None,
        page_ids=page_ids,
        arc_keys=arc_keys,
        arc_starts=np.searchsorted(arc_keys, source_keys),
        arc_ends=np.searchsorted(arc_keys, source_keys + (1 << 32)),
    )


def _build_root_projection(views: UInt32Array, offsets: Int64Array) -> Projections:
    """Return the projection of the empty pattern: every whole session, with weight 1."""
    rows = np.ones((len(offsets) - 1, 3), np.uint32)
    rows[:, START], rows[:, END] = offsets[:-1], offsets[1:]
    return Projections(views, rows, np.array([[NONE, NONE, 0, len(rows)]]), 0)
