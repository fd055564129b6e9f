"""Mines each host as if it were alone, at its own threshold.

Hosts share no page and no session, so those with equal thresholds are mined in one search.
"""

import copy
from collections.abc import Callable, Sequence

import numpy as np

from graphmine_stream.datatypes.click_trees import ClickTrees
from graphmine_stream.datatypes.graph import SiteGraph
from graphmine_stream.datatypes.hosts import HostCounts, compute_session_hosts
from graphmine_stream.datatypes.pattern_trie import PatternTrie
from graphmine_stream.datatypes.sessions import Sessions, expand_ranges
from graphmine_stream.errors import TooManyPatternsError
from graphmine_stream.mining.algorithms import find_patterns
from graphmine_stream.mining.direct_counter import count_direct
from graphmine_stream.mining.pattern_set import HostThresholds, PatternSet
from graphmine_stream.mining.settings import MiningSettings
from graphmine_stream.mining.stats import create_budget_error
from graphmine_stream.primitives.array_types import NONE, AnyArray, BoolArray, Int64Array
from graphmine_stream.primitives.grouping import get_values
from graphmine_stream.primitives.string_array import StringArray

type PatternSearch = Callable[[Sessions, SiteGraph | None, int, MiningSettings], PatternTrie]


def find_host_patterns(
    trees: ClickTrees,
    names: StringArray,
    graph: SiteGraph | None,
    settings: MiningSettings,
    search: PatternSearch = find_patterns,
) -> PatternSet:
    """Return the frequent patterns of each host, from the sessions `trees` of a log.

    `search` has the contract of `find_patterns`. Raises TooManyPatternsError if all hosts together
    exceed `settings.max_candidates`.
    """
    trie, hosts = mine_hosts(trees.merge_repeats(), names, graph, settings, search)
    trees, _ = sort_by_host(trees, compute_session_hosts(names, trees.pages, trees.offsets))
    return PatternSet.from_hosts(trie, count_direct(trie, trees), names, hosts, settings)


def mine_hosts(
    sessions: Sessions,
    names: StringArray,
    graph: SiteGraph | None,
    settings: MiningSettings,
    search: PatternSearch = find_patterns,
) -> tuple[PatternTrie, HostThresholds]:
    """Like `find_host_patterns` without the direct counts. Repeats must already be merged."""
    session_hosts = compute_session_hosts(names, *sessions)
    hosts = HostCounts.from_keys(session_hosts)
    thresholds = compute_thresholds(hosts.session_counts, settings)
    session_thresholds = get_values(hosts.keys, thresholds, session_hosts)
    trie = find_patterns_at_thresholds(sessions, session_thresholds, graph, settings, search)
    return trie, HostThresholds(*hosts, thresholds)


def sort_by_host(trees: ClickTrees, session_hosts: Int64Array) -> tuple[ClickTrees, Int64Array]:
    """Sort both stably by host key, so that a scan keeps one host's patterns in the CPU cache."""
    if (session_hosts[:-1] <= session_hosts[1:]).all():
        return trees, session_hosts
    order = np.argsort(session_hosts, stable=True)
    views, offsets = expand_ranges(trees.offsets, order)
    sorted_trees = ClickTrees(trees.pages.take(views), offsets, trees.parent_distance.take(views))
    return sorted_trees, session_hosts.take(order)


def compute_thresholds(session_counts: Int64Array, settings: MiningSettings) -> Int64Array:
    """Apply `settings.compute_threshold` to each of `session_counts`."""
    distinct_counts, indices = np.unique(session_counts, return_inverse=True)
    thresholds = [settings.compute_threshold(count) for count in distinct_counts.tolist()]
    return np.array(thresholds, np.int64)[indices]


def find_patterns_at_thresholds(
    sessions: Sessions,
    session_thresholds: AnyArray,
    graph: SiteGraph | None,
    settings: MiningSettings,
    search: PatternSearch = find_patterns,
) -> PatternTrie:
    """Mine each session at its element of `session_thresholds`; 0 leaves the session out.

    Sessions with different thresholds must share no page. Raises TooManyPatternsError if the
    result exceeds `settings.max_candidates`.
    """
    tries, pattern_count = [], 0
    for threshold in np.unique(session_thresholds[session_thresholds > 0]).tolist():
        selected = _select_sessions(sessions, session_thresholds == threshold)
        budget = max(1, settings.max_candidates - pattern_count)
        remaining_settings = copy.replace(settings, max_candidates=budget)
        try:
            tries.append(search(selected, graph, threshold, remaining_settings))
        except TooManyPatternsError:  # its message names only the remaining budget
            raise create_budget_error(settings.max_candidates, threshold) from None
        pattern_count += tries[-1].size
        if pattern_count > settings.max_candidates:
            raise create_budget_error(settings.max_candidates, threshold)
    return join_tries(tries)


def join_tries(tries: Sequence[PatternTrie]) -> PatternTrie:
    """Return one trie with the nodes of `tries` in order. They must share no pattern."""
    if len(tries) == 1:
        return tries[0]
    parts, node_count = [PatternTrie(*np.empty((3, 0), np.int32))], 0
    for trie in tries:
        parts.append(
            trie._replace(parent=np.where(trie.parent == NONE, NONE, trie.parent + node_count))
        )
        node_count += trie.size
    return PatternTrie.concatenate_parts(parts)


def _select_sessions(sessions: Sessions, is_selected: BoolArray) -> Sessions:
    """Return the sessions that `is_selected` marks; `sessions` itself if it marks all."""
    if is_selected.all():
        return sessions
    views, offsets = expand_ranges(sessions.offsets, np.flatnonzero(is_selected))
    return Sessions(sessions.pages.take(views), offsets)
