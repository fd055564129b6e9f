"""Predictors built from mined patterns: the comparison that Nanopoulos and Manolopoulos propose.

Each pattern of two pages or more is a rule from its prefix to its last page, with the confidence
count(pattern) / count(prefix). A rule applies if the session contains its prefix, ending at the
current page view: consecutively for `section`, and with any pages between for `subpath`. A page's
score is the highest confidence of the rules that apply.
"""

from typing import NamedTuple

import numpy as np

from graphmine_stream.datatypes.graph import SiteGraph
from graphmine_stream.datatypes.pattern_trie import PatternTrie
from graphmine_stream.datatypes.sessions import Sessions
from graphmine_stream.errors import TooManyPatternsError
from graphmine_stream.hints.evaluation.curves import HitCurve
from graphmine_stream.jit.decorators import kernel
from graphmine_stream.mining.algorithms import find_patterns
from graphmine_stream.mining.settings import Containment, MiningSettings
from graphmine_stream.primitives.array_types import NONE, Float64Array, Int32Array, Int64Array

MAX_PATTERNS = 100_000  # above it, the minimum count is doubled


class _Rules(NamedTuple):
    """A trie's nodes as rules."""

    trie: PatternTrie
    confidences: Float64Array  # by node
    children: Int64Array  # those of node `i` are at `child_offsets[i + 1 : i + 3]`; roots first
    child_offsets: Int64Array


def evaluate_pattern_rules(
    training: Sessions, scored: Sessions, settings: MiningSettings
) -> tuple[dict[str, HitCurve], int]:
    """Mine `training`, and score the rules at every page view of `scored`.

    Returns the curves of `subpath` and `section`, and the minimum count at which both were mined.
    """
    graph, min_count = SiteGraph.from_sessions(training), settings.compute_threshold(training.size)

    def mine_patterns(containment: Containment) -> PatternTrie:
        search = MiningSettings(
            max_length=settings.max_length, containment=containment, max_candidates=MAX_PATTERNS
        )
        return find_patterns(training, graph, min_count, search)

    while True:
        try:
            subpaths = mine_patterns("subpath")
            break
        except TooManyPatternsError:
            min_count *= 2
    curves = {
        "subpath": _score_patterns(subpaths, scored, contiguous=False),
        "section": _score_patterns(mine_patterns("section"), scored, contiguous=True),
    }
    return curves, min_count


def _score_patterns(trie: PatternTrie, sessions: Sessions, *, contiguous: bool) -> HitCurve:
    children = np.argsort(trie.parent, kind="stable")
    child_offsets = np.searchsorted(trie.parent[children], np.arange(NONE, trie.size + 1))
    rules = _Rules(trie, trie.counts / trie.counts[trie.parent], children, child_offsets)
    page_count = max(trie.page.max(initial=0), sessions.pages.max(initial=0)) + 1
    by_page = np.full((4, page_count), NONE, np.int32)
    roots = children[: child_offsets[1]]
    by_page[0, trie.page[roots]] = roots
    by_node = np.full((2, trie.size), NONE, np.int32)
    hint_counts, hit_counts = counts = np.zeros((2, trie.size), np.int32)
    _apply_rules(rules, sessions, contiguous, (by_page, by_node, counts))
    return HitCurve.from_groups(rules.confidences, hint_counts, hit_counts)


@kernel
def _apply_rules(
    rules: _Rules,
    sessions: Sessions,
    contiguous: bool,
    arrays: tuple[Int32Array, Int32Array, Int32Array],
) -> None:
    """Count, for each rule, the hints to which it gave their score, and the hits among them.

    Once a session contains a pattern, each child of it joins the linked list of its last page.
    """
    by_page, by_node, counts = arrays
    # By page: the head of its list, the page views at which that list was last extended and at
    # which the page was last hinted, and the rule of that hint.
    heads, listed_views, hinted_views, best_rules = by_page[0], by_page[1], by_page[2], by_page[3]
    successors, matched_views = by_node[0], by_node[1]
    roots = heads.copy()
    for session in range(len(sessions.offsets) - 1):
        start, end = sessions.offsets[session], sessions.offsets[session + 1]
        for view in range(start, end):
            page = sessions.pages[view]
            next_page = sessions.pages[view + 1] if view + 1 < end else NONE
            node = heads[page] if listed_views[page] >= start else roots[page]
            while node != NONE:
                parent = rules.trie.parent[node]
                if not contiguous or parent == NONE or matched_views[parent] == view - 1:
                    is_new = matched_views[node] < start
                    matched_views[node] = view
                    for index in range(
                        rules.child_offsets[node + 1], rules.child_offsets[node + 2]
                    ):
                        rule = rules.children[index]
                        target = rules.trie.page[rule]
                        if is_new:
                            is_listed = listed_views[target] >= start
                            successors[rule] = heads[target] if is_listed else roots[target]
                            heads[target], listed_views[target] = rule, view
                        if hinted_views[target] == view:
                            previous = best_rules[target]
                            if rules.confidences[previous] >= rules.confidences[rule]:
                                continue
                            counts[0, previous] -= 1
                            counts[1, previous] -= target == next_page
                        hinted_views[target], best_rules[target] = view, rule
                        counts[0, rule] += 1
                        counts[1, rule] += target == next_page
                node = successors[node]
