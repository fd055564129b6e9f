"""The prefix tree in which the miners return patterns, and pure operations on it.

A node is an index into the trie's columns, and represents the pattern on the path from the root
to that node. Several functions append one sentinel element to a per-node array, so that the parent
NONE (-1) indexes the sentinel and needs no special case.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from graphmine_stream.datatypes.graph import SiteGraph, pack_arc_keys
from graphmine_stream.datatypes.sessions import Sessions
from graphmine_stream.jit.decorators import inline, kernel
from graphmine_stream.primitives.array_types import (
    NONE,
    AnyArray,
    BoolArray,
    Int32Array,
    Int64Array,
)
from graphmine_stream.primitives.hash_table import get_first_slot, get_next_slot


class PatternTrie(NamedTuple):
    """Pattern `i` is pattern `parent[i]` followed by `page[i]`, and has the support `counts[i]`.

    A parent precedes its children, and is NONE for a single page. No pattern appears twice.
    """

    parent: Int32Array
    page: Int32Array
    counts: Int32Array

    @classmethod
    def concatenate_parts(cls, parts: Sequence[PatternTrie]) -> Self:
        """Concatenate one or more parts, whose `parent` columns must already index the result."""
        return cls(*(np.concatenate(columns) for columns in zip(*parts, strict=True)))

    @property
    def size(self) -> int:
        """The number of nodes."""
        return len(self.page)


@inline
def find_child_slot(table: Int32Array, trie: PatternTrie, parent: int, page: int) -> int:
    """Look up (`parent`, `page`) in a hash table of the nodes of `trie`.

    Returns the slot that contains the child node or, if there is none, the empty slot in which to
    insert it. `table` comes from `create_table` and must have at least one empty slot.
    """
    slot = get_first_slot(table, parent * 0x2545F491 + page)
    while table[slot] != NONE:
        child = table[slot]
        if trie.parent[child] == parent and trie.page[child] == page:
            break
        slot = get_next_slot(table, slot)
    return slot


def sum_over_prefixes(trie: PatternTrie, values: BoolArray | Int32Array) -> Int32Array:
    """Return, for each node, the sum of `values` over the node and all its ancestors."""
    sums = np.append(values.astype(np.int32, copy=False), np.int32(0))
    _accumulate_prefixes(np.require(trie.parent, np.int32, ["C", "W"]), sums)
    return sums[:-1]


@kernel
def _accumulate_prefixes(parents: Int32Array, sums: Int32Array) -> None:
    for node in range(len(parents)):
        sums[node] += sums[parents[node]]


def expand_paths(
    trie: PatternTrie, nodes: Int32Array | Int64Array, lengths: Int32Array
) -> Sessions:
    """Return the pages of the patterns `nodes`, as one session per pattern.

    `lengths` is the pattern length of every node of `trie`.
    """
    path_lengths = lengths[nodes].astype(np.int64)
    paths = Sessions.from_lengths(np.empty(path_lengths.sum(), np.int32), path_lengths)
    positions = paths.offsets[1:] - 1
    while len(nodes):
        paths.pages[positions] = trie.page[nodes]
        parents = trie.parent[nodes]
        has_parent = parents != NONE
        nodes, positions = parents[has_parent], positions[has_parent] - 1
    return paths


def rank_patterns(trie: PatternTrie, page_ranks: Int32Array) -> Int32Array:
    """Return all nodes sorted by descending count, then by length, then lexicographically.

    `page_ranks` gives the sort rank of each node's last page.
    """
    order = _sort_stably(-page_ranks)
    first_children = np.full(trie.size + 1, NONE, np.int32)
    parents = np.require(trie.parent, np.int32, ["C", "W"])
    _sort_breadth_first(parents, order, first_children, np.empty_like(order))
    return order.take(_sort_stably(-trie.counts.take(order)))


def _sort_stably(values: Int32Array) -> Int32Array:
    """Return a stable `argsort`, by a radix sort of each half of the values."""
    keys = (values - values.min(initial=0)).astype(np.uint32)
    order = np.argsort(keys.astype(np.uint16), stable=True)
    if keys.max(initial=0) >> 16:
        order = order.take(np.argsort((keys >> 16).astype(np.uint16).take(order), stable=True))
    return order.astype(np.int32)


@kernel
def _sort_breadth_first(
    parents: Int32Array, order: Int32Array, first_children: Int32Array, next_siblings: Int32Array
) -> None:
    """Rewrite `order` level by level. Siblings come in the reverse of their present order."""
    for node in order:
        next_siblings[node], first_children[parents[node]] = first_children[parents[node]], node
    end, child = 0, first_children[NONE]
    for position in range(len(order)):
        while child != NONE:
            order[end], end, child = child, end + 1, next_siblings[child]
        child = first_children[order[position]]


def select_with_prefixes(trie: PatternTrie, mask: BoolArray) -> Int32Array:
    """Return the nodes that `mask` selects and all their ancestors, in ascending order."""
    is_selected = np.append(mask, True)
    frontier: AnyArray = np.flatnonzero(mask)
    while len(frontier):
        frontier = trie.parent[frontier]
        frontier = frontier[~is_selected[frontier]]
        is_selected[frontier] = True
    return np.flatnonzero(is_selected[:-1]).astype(np.int32)


def extract_subtrie(trie: PatternTrie, nodes: Int32Array) -> PatternTrie:
    """Return a trie of `nodes` alone, which must be ascending and include their ancestors."""
    new_indices = np.full(trie.size + 1, NONE, np.int32)
    new_indices[nodes] = np.arange(len(nodes))
    return PatternTrie(new_indices[trie.parent[nodes]], trie.page[nodes], trie.counts[nodes])


def get_last_arcs(trie: PatternTrie) -> tuple[Int64Array, Int64Array]:
    """Return the nodes of two or more pages, and the arc key of the last two pages of each."""
    nodes = np.flatnonzero(trie.parent != NONE)
    return nodes, pack_arc_keys(trie.page[trie.parent[nodes]], trie.page[nodes])


def mark_graph_paths(trie: PatternTrie, graph: SiteGraph) -> BoolArray:
    """Return, for each node, whether all its consecutive pages are arcs of `graph`."""
    nodes, arc_keys = get_last_arcs(trie)
    is_path = np.ones(trie.size + 1, np.bool_)
    is_path[nodes] = graph.has_arcs(arc_keys)
    while (has_invalid_parent := is_path[:-1] & ~is_path[trie.parent]).any():
        is_path[:-1][has_invalid_parent] = False
    return is_path[:-1]
