"""Compares any two selections by their frequent paths, with the test and ranking of `trends`."""

import copy
from typing import NamedTuple

import numpy as np

from graphmine_stream.analytics.selection import Selection
from graphmine_stream.analytics.trends import (
    TrendReport,
    collect_newest_sessions,
    compute_scores,
    create_sample,
    select_trends,
)
from graphmine_stream.datatypes.hosts import HostCounts
from graphmine_stream.datatypes.pattern_trie import (
    PatternTrie,
    extract_subtrie,
    select_with_prefixes,
)
from graphmine_stream.datatypes.sessions import Sessions
from graphmine_stream.mining.by_host import mine_hosts
from graphmine_stream.mining.partition.candidate_set import CandidateSet
from graphmine_stream.mining.pattern_set import PatternQuery, PatternSet
from graphmine_stream.mining.settings import MiningSettings
from graphmine_stream.mining.support_counter import count_support
from graphmine_stream.primitives.array_types import Int32Array
from graphmine_stream.settings import require_setting


class _MinedSide(NamedTuple):
    """One selection of a comparison."""

    sessions: Sessions
    patterns: PatternSet
    hosts: HostCounts

    def count_patterns(self, trie: PatternTrie) -> Int32Array:
        """Return the support of each node. Only those that are not frequent here are counted."""
        union, frequent = CandidateSet(), self.patterns.trie
        union.add_patterns(frequent)
        union_nodes = union.add_patterns(trie)
        is_frequent = union_nodes < frequent.size
        counts = np.zeros(trie.size, np.int32)
        counts[is_frequent] = frequent.counts[union_nodes[is_frequent]]
        if len(nodes := select_with_prefixes(trie, ~is_frequent)):
            subtrie = extract_subtrie(trie, nodes)
            counts[nodes] = count_support(subtrie, self.sessions, self.patterns.containment)
        return counts


def compare_selections(
    selection: Selection, baseline: Selection, settings: MiningSettings, limit: int
) -> TrendReport:
    """Return the paths that are frequent in one selection and differ most from the other.

    Those with more support in `selection` are rising. The test is that of `find_trends`. Raises
    TooManyPatternsError above `settings.max_candidates`.
    """
    require_setting(limit >= 1, "limit", f"use 1 or more (got {limit})")
    sides = [_mine_side(side, settings) for side in (selection, baseline)]
    node_arrays = [side.patterns.select_nodes(PatternQuery(min_length=2)) for side in sides]
    test_count, trends = sum(map(len, node_arrays)), []
    for side, other, nodes, sign in zip(sides, sides[::-1], node_arrays, (1, -1), strict=True):
        patterns = side.patterns
        earlier, recent = [
            create_sample(patterns, nodes, other.count_patterns(patterns.trie), other.hosts),
            create_sample(patterns, nodes, patterns.trie.counts, side.hosts),
        ][::sign]
        scores = sign * compute_scores(earlier, recent)
        trends.append(select_trends(patterns, nodes, earlier, recent, scores, test_count, limit))
    return TrendReport(
        selected_sessions=selection.session_count,
        unknown_sessions=Selection.count_unknown([selection, baseline]),
        earlier_sessions=baseline.session_count,
        recent_sessions=selection.session_count,
        rising=trends[0],
        falling=trends[1],
    )


def _mine_side(selection: Selection, settings: MiningSettings) -> _MinedSide:
    window = selection.create_window()
    sessions = collect_newest_sessions(window, window.size)
    trie, hosts = mine_hosts(sessions, window.names, window.graph, settings)
    direct_counts = np.zeros_like(trie.counts)  # a comparison reports none
    patterns = PatternSet.from_hosts(trie, direct_counts, window.names, hosts, settings)
    patterns = copy.replace(patterns, visible=selection.is_public)
    return _MinedSide(sessions, patterns, HostCounts(hosts.keys, hosts.session_counts))
