"""The arcs of hosts that log no referrer of their own: their consecutive page views."""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from graphmine_stream.datatypes.graph import SiteGraph, extract_transitions, pack_arc_keys
from graphmine_stream.datatypes.hosts import compute_session_hosts
from graphmine_stream.datatypes.sessions import ClosedSessions
from graphmine_stream.primitives.array_types import AnyArray, Int64Array, UInt32Array
from graphmine_stream.primitives.grouping import mark_members, reduce_by_key
from graphmine_stream.windowing.page_groups import apply_page_groups
from graphmine_stream.windowing.views import FrozenWindow

_MERGED_PART_COUNT = 32  # parts merged into the table at once; it bounds memory


class TransitionTable:
    """Distinct transitions, each with the latest end of a session that contains it."""

    def __init__(self, arrays: Sequence[AnyArray] = ()) -> None:
        """`arrays` is empty, or a result of `export_arrays`."""
        self._keys, self._ends = arrays or (np.empty(0, np.int64), np.empty(0, np.uint32))

    def export_arrays(self) -> list[AnyArray]:
        """Return the table's two columns, without a copy."""
        return [self._keys, self._ends]

    @property
    def graph(self) -> SiteGraph:
        return SiteGraph(self._keys)

    def update_transitions(
        self, window: FrozenWindow, parts: Iterable[ClosedSessions], skipped_hosts: Int64Array
    ) -> None:
        """Drop what has left `window`, and add `parts` except the ascending `skipped_hosts`."""
        is_live = self._ends >= window.span[0] if window.span else np.zeros_like(self._ends, bool)
        self._keys, self._ends = self._keys[is_live], self._ends[is_live]
        tables = (_collect_transitions(part, window, skipped_hosts) for part in parts)
        for batch in itertools.batched(tables, _MERGED_PART_COUNT, strict=False):
            keys, ends = reduce_by_key(np.maximum, *map(np.concatenate, zip(*batch, strict=True)))
            indices, is_known = np.searchsorted(self._keys, keys), self.graph.has_arcs(keys)
            np.maximum.at(self._ends, indices[is_known], ends[is_known])
            self._keys = np.insert(self._keys, indices[~is_known], keys[~is_known])
            self._ends = np.insert(self._ends, indices[~is_known], ends[~is_known])


def _collect_transitions(
    part: ClosedSessions, window: FrozenWindow, skipped_hosts: Int64Array
) -> tuple[Int64Array, UInt32Array]:
    hosts = compute_session_hosts(window.names, part.pages, part.offsets)
    is_included = ~mark_members(skipped_hosts, hosts)
    if not is_included.all():
        part = part.take_sessions(np.flatnonzero(is_included))
    sessions = apply_page_groups(part, window.group_ids)
    sources, targets = extract_transitions(sessions)
    ends, is_arc = np.repeat(part.end, sessions.lengths - 1), sources != targets
    return reduce_by_key(np.maximum, pack_arc_keys(sources, targets)[is_arc], ends[is_arc])
