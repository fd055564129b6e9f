"""Builds each host's site graph from a file, else from referrers, else from consecutive pages."""

import copy
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from graphmine_stream.datatypes.graph import SiteGraph
from graphmine_stream.datatypes.hosts import compute_host_keys, measure_hosts
from graphmine_stream.datatypes.page_names import normalize_host, split_host
from graphmine_stream.jit.decorators import kernel
from graphmine_stream.primitives.array_types import (
    NONE,
    AnyArray,
    BoolArray,
    Int32Array,
    Int64Array,
)
from graphmine_stream.primitives.string_array import StringArray
from graphmine_stream.primitives.string_interner import StringInterner
from graphmine_stream.windowing.referrer_links import MIN_VISITORS_PER_HOST
from graphmine_stream.windowing.transitions import TransitionTable
from graphmine_stream.windowing.views import (
    FrozenWindow,
    HostResolver,
    SessionSelection,
    WindowView,
)

_WWW_PREFIX = np.frombuffer(b"www.", np.uint8)


class StaticGraph:
    """The (source, target) arcs of `site.graph`. They apply to every logged host."""

    def __init__(self, arcs: Iterable[tuple[str, str]]) -> None:
        node_ids: dict[str, int] = {}
        pairs = [[node_ids.setdefault(page, len(node_ids)) for page in arc] for arc in arcs]
        self._sources, self._targets = np.array(pairs, np.int32).reshape(-1, 2).T
        self._nodes = StringInterner()
        self._nodes.intern_strings(StringArray.from_strings(node_ids))

    def resolve_arcs(self, names: StringArray) -> tuple[Int32Array, Int32Array]:
        """Return (sources, targets) as ids in `names`, for each host that has both pages."""
        prefix_lengths = measure_hosts(names, np.arange(names.size, dtype=np.int32)) + 1
        paths = StringArray(names.data, names.start + prefix_lengths, names.length - prefix_lengths)
        node_ids = self._nodes.find_ids(paths)
        matched_pages = np.flatnonzero(node_ids != NONE)
        pages_by_host = defaultdict(list)
        for page, name in zip(
            matched_pages.tolist(), names.get_strings(matched_pages), strict=True
        ):
            pages_by_host[split_host(name)[0]].append(page)
        arcs = [np.empty((2, 0), np.int32)]
        for pages in pages_by_host.values():
            page_by_node = np.full(self._nodes.size, NONE, np.int32)
            page_by_node[node_ids[pages]] = pages
            endpoints = np.stack([page_by_node[self._sources], page_by_node[self._targets]])
            arcs.append(endpoints[:, (endpoints != NONE).all(axis=0)])
        sources, targets = np.concatenate(arcs, axis=1)
        return sources, targets


class SiteGraphBuilder:
    """Maintains the site graph of a changing window, from all of its stored sessions.

    Attributes:
        graph: The arcs between the ids that are mined.
        own_hosts: The name ids of the referring hosts that belong to the site.
    """

    _linked_hosts: Int64Array  # host keys; their arcs are links

    def __init__(
        self,
        hosts: Iterable[str],
        static_graph: StaticGraph | None,
        resolve_host: HostResolver = str.lower,
    ) -> None:
        """`hosts` is `site.hosts`. A `static_graph` replaces the learned arcs."""
        self._resolve_host, hosts = resolve_host, map(resolve_host, hosts)
        self._configured_hosts = StringArray.from_strings(
            dict.fromkeys(
                prefix + normalize_host(host) for host in hosts for prefix in ("", "www.")
            )
        )
        self._static_graph = static_graph
        self._window: FrozenWindow | None = None
        self._trusted_hosts: Int32Array = np.empty(0, np.int32)
        self._transitions = TransitionTable()
        self.graph = _create_empty_graph()
        self._reset_links()

    def update_graph(self, window: FrozenWindow) -> None:
        """Update the attributes. Normally it reads only the sessions that are new in `window`."""
        previous, previous_hosts, self._window = self._window, self._linked_hosts, window
        trusted_hosts = self._find_trusted_hosts(window)
        if (
            not previous
            or (previous.epoch, previous.link_generation) != (window.epoch, window.link_generation)
            or not np.array_equal(trusted_hosts, self._trusted_hosts)
        ):
            self._reset_links()
            self._trusted_hosts = trusted_hosts
        self._add_links(window)
        if self._static_graph:
            self.graph = _build_graph(*self._static_graph.resolve_arcs(window.names), window)
            return
        new_parts, is_reset = window.find_new_parts(previous)
        if is_reset or not np.isin(previous_hosts, self._linked_hosts).all():
            self._transitions, new_parts = TransitionTable(), window.parts
        self._transitions.update_transitions(window, new_parts, self._linked_hosts)
        transitions = self._transitions.graph
        is_linked = np.isin(
            compute_host_keys(window.names, transitions.sources), self._linked_hosts
        )
        self.graph = _unite_graphs(self._link_graph, SiteGraph(transitions.keys[~is_linked]))

    def export_arrays(self) -> list[AnyArray]:
        """Return the three arrays that took a pass over all sessions to compute."""
        return [self._linked_hosts, *self._transitions.export_arrays()]

    def restore_arrays(self, window: FrozenWindow, arrays: Sequence[AnyArray]) -> None:
        """Continue from a result of `export_arrays` that covers `window`."""
        self._linked_hosts, self._transitions = arrays[0], TransitionTable(arrays[1:])
        self._window = copy.replace(window, link_generation=NONE)  # its links are not processed

    def create_view(
        self, window: FrozenWindow, selection: SessionSelection | None = None
    ) -> WindowView:
        """Combine `window` with the graph of the last `update_graph`, selecting all by default."""
        parts = selection.select_parts(window) if selection else window.parts
        return WindowView(
            parts, window.names, window.group_ids, self.graph, self.own_hosts, self._resolve_host
        )

    def _reset_links(self) -> None:
        self._link_graph = _create_empty_graph()
        self._linked_hosts = np.empty(0, np.int64)
        self.own_hosts: Int32Array = np.empty(0, np.int32)
        self._processed_link_count = 0

    def _add_links(self, window: FrozenWindow) -> None:
        links = window.links[self._processed_link_count :]
        self._processed_link_count = len(window.links)
        links = links.compress(links["end"] >= window.links_cutoff)
        links = links.compress(self._mark_internal_links(links, window.names, self._trusted_hosts))
        self.own_hosts = np.union1d(self.own_hosts, links["host"])
        hosts = compute_host_keys(window.names, links["target"].copy())
        self._linked_hosts = np.union1d(self._linked_hosts, hosts)
        new_arcs = _build_graph(links["source"], links["target"], window)
        self._link_graph = _unite_graphs(self._link_graph, new_arcs)

    def _find_trusted_hosts(self, window: FrozenWindow) -> Int32Array:
        """Return the ids of the configured hosts, or else of the hosts with enough evidence."""
        if self._configured_hosts.size:
            return _find_name_ids(self._configured_hosts, window.names)
        hosts, visitor_counts = np.unique(window.host_evidence["host"], return_counts=True)
        return hosts[visitor_counts >= MIN_VISITORS_PER_HOST]

    def _mark_internal_links(
        self, links: AnyArray, names: StringArray, trusted_hosts: Int32Array
    ) -> BoolArray:
        """Return for each link whether its referrer is on the same site as its target."""
        hosts, targets = links["host"].copy(), links["target"].copy()
        host_lengths = measure_hosts(names, targets)
        is_trusted = np.isin(hosts, trusted_hosts)
        is_same_host = _match_hosts(names, hosts, names.start[targets], host_lengths)
        if not self._configured_hosts.size:
            return np.where(host_lengths == NONE, is_trusted, is_same_host)
        # A referrer is named as a page of its line's host. That is wrong only if both hosts are
        # the site's and differ; a logged host that is not configured is an alias such as `_`.
        logged_hosts = StringArray(names.data, names.start[targets], np.maximum(host_lengths, 0))
        is_alias: BoolArray = _find_indices(self._configured_hosts, logged_hosts) == NONE
        return is_trusted & (is_same_host | is_alias)


def _build_graph(sources: Int32Array, targets: Int32Array, window: FrozenWindow) -> SiteGraph:
    """Return the graph of the arcs between the groups of concrete pages."""
    if window.group_ids is not None:
        sources, targets = window.group_ids[sources], window.group_ids[targets]
    return SiteGraph.from_arcs(sources, targets)


def _unite_graphs(graph: SiteGraph, other: SiteGraph) -> SiteGraph:
    if not len(graph.keys) or not len(other.keys):
        return graph if len(graph.keys) else other
    keys = other.keys[~graph.has_arcs(other.keys)]
    return SiteGraph(np.insert(graph.keys, np.searchsorted(graph.keys, keys), keys))


def _create_empty_graph() -> SiteGraph:
    return SiteGraph(np.empty(0, np.int64))


def _find_indices(hosts: StringArray, strings: StringArray) -> Int32Array:
    """Return the index in the distinct `hosts` of each of `strings`, or NONE."""
    interner = StringInterner()
    interner.intern_strings(hosts)
    return interner.find_ids(strings)


def _find_name_ids(hosts: StringArray, names: StringArray) -> Int32Array:
    """Return the ids of the `names` that equal one of `hosts`, in ascending order."""
    ids = np.flatnonzero(np.isin(names.length, hosts.length)).astype(np.int32)
    indices = _find_indices(hosts, StringArray(names.data, names.start[ids], names.length[ids]))
    return ids[indices != NONE]  # type: ignore[no-any-return]


@kernel
def _match_hosts(
    names: StringArray, hosts: Int32Array, starts: Int64Array, lengths: Int32Array
) -> BoolArray:
    """Return whether each host equals its span of `names.data`, ignoring a leading `www.`.

    A length of NONE never matches.
    """
    is_match = np.zeros(len(hosts), np.bool_)
    for index, host in enumerate(hosts):
        if lengths[index] == NONE:
            continue
        longer = names.data[names.start[host] : names.start[host] + names.length[host]]
        shorter = names.data[starts[index] : starts[index] + lengths[index]]
        if len(longer) < len(shorter):
            longer, shorter = shorter, longer
        prefix_length = len(longer) - len(shorter)
        is_match[index] = prefix_length in (0, len(_WWW_PREFIX))
        for offset in range(len(longer) if is_match[index] else 0):
            is_match[index] &= longer[offset] == (
                _WWW_PREFIX[offset] if offset < prefix_length else shorter[offset - prefix_length]
            )
    return is_match
