"""Follows the paths of a flow through one part at a time, while the part is in the CPU cache."""

from collections.abc import Iterable

import numpy as np

from graphmine_stream.analytics.click_index import EMPTY_CLICK_INDEX
from graphmine_stream.analytics.flow_kernels import (
    PartScan,
    Roots,
    TraversalSpec,
    count_paths,
    mark_routes,
    remove_repeats,
)
from graphmine_stream.analytics.indexed_part import IndexedPart
from graphmine_stream.analytics.navigation import KIND_BITS, StepKind
from graphmine_stream.analytics.step_counter import ROW_TYPE, StepCounter
from graphmine_stream.analytics.view_search import PageSet, list_views, rank_views
from graphmine_stream.datatypes.sessions import ClosedSessions
from graphmine_stream.primitives.array_types import NONE, Int32Array


class FlowScan:
    """Counts the paths of up to `spec.depth` steps, backwards or forwards or both.

    Attributes:
        steps: By `is_forward`, the steps of all paths in that direction.
        root_count: The views of the queried page.
        session_count: The sessions that contain those views.
    """

    def __init__(
        self, spec: TraversalSpec, directions: Iterable[bool], own_hosts: Int32Array
    ) -> None:
        self._spec, self._own_hosts = spec, own_hosts
        self._root_pages = PageSet(spec.labels == spec.page)
        self._allocate_buffers(0)
        self.steps = {is_forward: StepCounter() for is_forward in directions}
        self.root_count = self.session_count = 0

    def add_part(self, indexed: IndexedPart) -> None:
        """Count the selected sessions of one part."""
        part, spec = indexed.stored, self._spec
        bitmap = self._root_pages.mark_views(part.pages)
        if not bitmap.any():
            return
        navigation = indexed.navigation
        views = remove_repeats(list_views(bitmap), bitmap, part.parent_distance)
        sessions = rank_views(views, indexed.first_views[0])
        if indexed.is_selected is not None:
            indices = np.flatnonzero(indexed.is_selected.take(sessions))
            views, sessions = views[indices], sessions[indices]
        is_on_route = np.empty(0, np.bool_)
        if spec.goal != NONE:
            is_on_route = mark_routes(navigation, spec)
            views, sessions = views[is_on_route[views]], sessions[is_on_route[views]]
        if not len(views):
            return
        self.root_count += len(views)
        self.session_count += 1 + int(np.count_nonzero(sessions[1:] != sessions[:-1]))
        capacity = 2 * len(part.pages) + len(navigation.error_pages)
        if capacity > len(self._buffers[0]):
            self._allocate_buffers(capacity + capacity // 8)
        for is_forward, steps in self.steps.items():
            if is_forward:
                roots = Roots(views, sessions, part.offsets[:0], views[:0])
            else:
                roots = self._describe_entries(part, views, sessions)
            clicks = indexed.clicks if is_forward else EMPTY_CLICK_INDEX
            scan = PartScan(
                navigation, clicks, spec, is_forward, is_on_route, roots, *self._buffers
            )
            retained = steps.reserve_rows(spec.depth * capacity)
            steps.table, steps.entry_count, retained_count = count_paths(
                scan, steps.table, steps.entry_count, retained
            )
            steps.commit_rows(retained_count)

    def _allocate_buffers(self, capacity: int) -> None:
        """The buffers are reused to avoid page faults. A typical batch touches few of the pages."""
        self._buffers = (
            np.empty(capacity, ROW_TYPE),
            np.empty(capacity, ROW_TYPE),
            np.empty(capacity, np.int32),
        )

    def _describe_entries(
        self, part: ClosedSessions, views: Int32Array, sessions: Int32Array
    ) -> Roots:
        hosts = part.referrer_host.take(sessions)
        is_external = (hosts != NONE) & ~np.isin(hosts, self._own_hosts)
        steps = np.where(
            is_external, hosts << KIND_BITS | StepKind.REFERRER.value, StepKind.BOUNDARY.value
        )
        return Roots(views, sessions, part.offsets.take(sessions), steps)
