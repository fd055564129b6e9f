"""Direct counts: the sessions in which each step of a pattern is one click."""

import numpy as np

from graphmine_stream.datatypes.click_trees import ClickTrees
from graphmine_stream.datatypes.pattern_trie import PatternTrie, find_child_slot, sum_over_prefixes
from graphmine_stream.jit.decorators import kernel
from graphmine_stream.primitives.array_types import NONE, BoolArray, Int32Array
from graphmine_stream.primitives.hash_table import SPARSE_SLOT_COUNT, create_table


def count_direct(trie: PatternTrie, trees: ClickTrees) -> Int32Array:
    """Return, by node, the sessions with a chain of its pages, each view the parent of the next.

    A view of the same page as its parent continues the parent's step. `trie.counts` is not used.
    """
    counts = np.zeros(trie.size, np.int32)
    if trie.size and len(trees.pages):
        max_length = sum_over_prefixes(trie, np.ones(trie.size, np.int32)).max()
        matches = np.empty((np.diff(trees.offsets).max(), max_length + 1), np.int32)
        table = create_table(trie.size, SPARSE_SLOT_COUNT)
        is_in_trie = np.zeros(max(trees.pages.max(), trie.page.max()) + 1, np.bool_)
        is_in_trie[trie.page] = True
        _scan_trees(trie._replace(counts=counts), table, is_in_trie, trees, matches)
    return counts


@kernel
def _scan_trees(
    trie: PatternTrie,
    table: Int32Array,
    is_in_trie: BoolArray,
    trees: ClickTrees,
    matches: Int32Array,
) -> None:
    """Add to `trie.counts`. Row `i` of `matches` lists the nodes that end at a session's view `i`.

    Each list ends with NONE, which is also the root, so extending it starts a new chain.
    """
    for node, page in enumerate(trie.page):
        table[find_child_slot(table, trie, trie.parent[node], page)] = node
    last_counted_session = np.zeros(len(trie.page), np.int32)
    for session in range(1, len(trees.offsets)):
        first = trees.offsets[session - 1]
        for index in range(trees.offsets[session] - first):
            page, distance = trees.pages[first + index], trees.parent_distance[first + index]
            is_same_step = distance > 0 and trees.pages[first + index - distance] == page
            match_count = 0
            for position in range(matches.shape[1] if is_in_trie[page] else 0):
                parent = matches[index - distance, position] if distance else NONE
                node = parent if is_same_step else table[find_child_slot(table, trie, parent, page)]
                if node != NONE:
                    trie.counts[node] += last_counted_session[node] != session
                    last_counted_session[node], matches[index, match_count] = session, node
                    match_count += 1
                if parent == NONE:
                    break
            matches[index, match_count] = NONE
