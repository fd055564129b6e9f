"""Builds snapshots from frozen windows: selection, site graph, patterns, visibility and hints."""

import copy
import functools
from pathlib import Path

import numpy as np

from graphmine_stream.datatypes.click_trees import ClickTrees
from graphmine_stream.datatypes.hosts import compute_host_keys, compute_session_hosts
from graphmine_stream.hints.policy import HintPolicy
from graphmine_stream.hints.settings import HintSettings
from graphmine_stream.mining.executors import TaskExecutor, ThreadExecutor
from graphmine_stream.mining.partition.incremental import IncrementalMiner
from graphmine_stream.mining.partition.summaries import MiningWindow, PartitionHandle
from graphmine_stream.mining.pattern_set import PatternSet
from graphmine_stream.mining.settings import MiningSettings
from graphmine_stream.pipeline.snapshot import Snapshot
from graphmine_stream.primitives.array_cache import ArrayCache
from graphmine_stream.primitives.array_types import NONE, Int32Array, Int64Array
from graphmine_stream.storage.partition import Partition
from graphmine_stream.windowing.graph_builder import SiteGraphBuilder, StaticGraph
from graphmine_stream.windowing.resume_points import ResumePoints
from graphmine_stream.windowing.session_selector import SessionSelector
from graphmine_stream.windowing.views import FrozenWindow, HostResolver, WindowView
from graphmine_stream.windowing.visibility import VisibilityFilter

CACHE_VERSION = 4  # increment it when the layout or the meaning of a cache entry changes


class SnapshotBuilder:
    """Processes successive frozen views of one window, reusing the work done on earlier ones.

    Use it from one thread, which need not be the pipeline's; only `fit_hints` is thread-safe. All
    of its state is derived from the window, so none of it is checkpointed. If an executor raises,
    the call can be repeated.
    """

    def __init__(
        self,
        mining_settings: MiningSettings,
        min_visitors: int,
        hosts: tuple[str, ...] = (),
        static_graph: StaticGraph | None = None,
        *,
        drop_bots: bool = True,
        cache_directory: Path | None = None,
        groups: tuple[str, ...] = (),
        resolve_host: HostResolver = str.lower,
    ) -> None:
        """Create a builder that has seen no window.

        Args:
            mining_settings: The [mining] section.
            min_visitors: `privacy.min_visitors`.
            hosts: `site.hosts`.
            static_graph: The arcs of `site.graph`.
            drop_bots: `sessions.drop_bots`; whether bot cohorts are left out.
            cache_directory: Where results by partition outlive the process; None for memory.
            groups: `pages.groups`, on which those results depend.
            resolve_host: Applies `site.aliases`.
        """
        self._mining_settings, self._min_visitors = mining_settings, min_visitors
        fingerprint = repr((CACHE_VERSION, mining_settings, groups))
        agent_cache, summary_cache = (
            ArrayCache(cache_directory and cache_directory / name, fingerprint)
            for name in ("agents", "summaries")
        )
        # Transitions are not collected under a static graph.
        fingerprint = repr((CACHE_VERSION, min_visitors, groups, bool(static_graph)))
        self._resume_points = ResumePoints(
            ArrayCache(cache_directory and cache_directory / "resume", fingerprint)
        )
        self._selector = SessionSelector(drop_bots, agent_cache)
        self._graph_builder = SiteGraphBuilder(hosts, static_graph, resolve_host)
        self._visibility = VisibilityFilter(min_visitors)
        self._miner = IncrementalMiner(mining_settings, summary_cache)
        self._window: FrozenWindow | None = None

    def mine_partitions(self, window: FrozenWindow, executor: TaskExecutor | None = None) -> None:
        """Mine the new partitions. It speeds up `build_snapshot` and changes no result."""
        self._update_derived_state(window)
        self._miner.mine_partitions(self._mining_window, executor or ThreadExecutor())

    def build_snapshot(
        self, window: FrozenWindow, executor: TaskExecutor | None = None
    ) -> Snapshot:
        """Verify the candidates on the whole window. The result is exact and has no hints yet."""
        self._update_derived_state(window)
        result = self._miner.verify_candidates(self._mining_window, executor or ThreadExecutor())
        public = self._visibility.mark_public(window.names.size, (window.span or (2**32 - 1,))[0])
        patterns = PatternSet.from_hosts(
            *result.patterns, window.names, result.hosts, self._mining_settings
        )
        return Snapshot(
            window=self._view,
            patterns=copy.replace(patterns, visible=public),
            public=public,
            span=window.span,
            partition_count=len(window.partitions),
            candidate_count=result.candidate_count,
            confirmed_count=patterns.trie.size,
        )

    def fit_hints(self, snapshot: Snapshot, hint_settings: HintSettings) -> Snapshot:
        """Return a copy of `snapshot` with hints fitted to its window.

        This is a separate step, so that the patterns can be published before the fit finishes.
        """
        hints = HintPolicy.from_window(
            snapshot.window, snapshot.public, hint_settings, self._min_visitors
        )
        return copy.replace(snapshot, hints=hints)

    def _update_derived_state(self, window: FrozenWindow) -> None:
        """Apply the difference between the previous window and `window`."""
        if window is self._window:
            return
        previous = self._window or self._restore_resume_point(window)
        if sealed := self._resume_points.find_due_window(window, self._window):
            self._accumulate_sessions(sealed, previous)
            arrays = [*self._graph_builder.export_arrays(), *self._visibility.export_arrays()]
            self._resume_points.save_point(previous := sealed, arrays)
        self._accumulate_sessions(window, previous)
        selector = self._selector
        self._view = self._graph_builder.create_view(window, selector.update_selection(window))
        self._mining_window = MiningWindow(
            partitions={
                part.key: PartitionHandle(part.partition, part.hosts)
                for part in selector.partitions.values()
            },
            buffer=PartitionHandle(selector.buffer.partition, selector.buffer.hosts),
            graph=None if self._mining_settings.containment == "sequence" else self._view.graph,
            load_trees=functools.partial(_load_trees, window.group_ids),
            get_session_hosts=functools.partial(_get_selected_hosts, self._view),
            get_page_hosts=functools.partial(compute_host_keys, window.names),
        )
        self._window = window

    def _restore_resume_point(self, window: FrozenWindow) -> FrozenWindow | None:
        """Load the newest resume point, if any, and return the part of `window` that it covers."""
        if not (point := self._resume_points.load_point(window)):
            return None
        covered, arrays = point
        self._graph_builder.restore_arrays(covered, arrays[:3])
        self._visibility.restore_arrays(arrays[3:])
        return covered

    def _accumulate_sessions(self, window: FrozenWindow, previous: FrozenWindow | None) -> None:
        """Add the sessions that are not in `previous` to the privacy filter and the site graph."""
        new_parts, is_reset = window.find_new_parts(previous)
        if is_reset:
            self._visibility = VisibilityFilter(self._min_visitors)
        for part in reversed(new_parts):
            self._visibility.add_sessions(part, window.names.size, window.group_ids)
        self._graph_builder.update_graph(window)


def _load_trees(group_ids: Int32Array | None, partition: Partition) -> ClickTrees:
    return ClickTrees.from_closed_sessions(partition.load_sessions(), group_ids)


def _get_selected_hosts(view: WindowView, partition: Partition) -> Int64Array:
    """Return the host key of each session of `partition`, or NONE if it is not selected."""
    part = partition.load_sessions()
    hosts = compute_session_hosts(view.names, part.pages, part.offsets)
    return np.where(view.mark_selected(part), hosts, NONE)
