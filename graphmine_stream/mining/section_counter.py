"""Counts the sessions that contain each pattern of a trie as consecutive pages.

It gives the result of `count_support` for `section` containment, for dense page ids. All matches
grow by one page per pass, with almost no branch that depends on the data.
"""

from typing import NamedTuple

import numpy as np

from graphmine_stream.datatypes.pattern_trie import PatternTrie
from graphmine_stream.datatypes.sessions import Sessions
from graphmine_stream.jit.decorators import inline_unsigned, kernel
from graphmine_stream.jit.intrinsics import apply_optimization_barrier, to_signed
from graphmine_stream.primitives.array_types import NONE, Int32Array, Int64Array
from graphmine_stream.primitives.hash_table import get_next_slot, hash_integer

_BLOCK_VIEWS = 1 << 12  # the matches that start in one block stay in the CPU cache
_MIN_SLOT_COUNT = 1 << 14


class _SectionIndex(NamedTuple):
    """A trie whose nodes are numbered from 1. Node 0 absorbs the failed matches."""

    roots: Int32Array  # by page
    table: Int32Array  # the children of roots and of matched nodes, by key; 0 in an empty slot
    keys: Int64Array  # by node in `table`: parent << 32 | page
    pages: Int32Array  # by node - 1
    first_child: Int32Array  # 0 for none, as in the next array
    next_sibling: Int32Array
    counts: Int32Array
    last_counted_session: Int32Array


def count_sections(trie: PatternTrie, sessions: Sessions, page_count: int) -> Int32Array:
    """Return the number of `sessions` that contain each pattern. Page ids are below `page_count`.

    The counts of single pages are copied from `trie.counts`.
    """
    parents, pages = (np.require(column, np.int32, ["C", "W"]) for column in trie[:2])
    index = _SectionIndex(
        np.zeros(page_count, np.int32),
        np.zeros(max(_MIN_SLOT_COUNT, 1 << (2 * trie.size).bit_length()), np.int32),
        np.zeros(trie.size + 1, np.int64),
        pages,
        *np.zeros((4, trie.size + 1), np.int32),
    )
    session_ids = np.zeros(len(sessions.pages) + 1, np.int32)
    session_ids.put(sessions.offsets, 1)
    _count_matches(index, parents, sessions.pages, session_ids)
    return np.where(parents == NONE, trie.counts, index.counts[1:])


@inline_unsigned
def _find_slot(index: _SectionIndex, key: int) -> int:
    """Return the slot of the node with `key`, or an empty one."""
    slot = hash_integer(key + (key >> 32) * 0x2545F491) & len(index.table) - 1
    # One branch for both tests, since only a collision is rare enough to predict.
    while apply_optimization_barrier(
        (index.table[slot] != 0) & (index.keys[index.table[slot]] != key)
    ):
        slot = get_next_slot(index.table, slot)
    return slot


@inline_unsigned
def _insert_children(index: _SectionIndex, node: int) -> None:
    child = index.first_child[node]
    while child:
        index.keys[child] = to_signed(node) << 32 | index.pages[child - 1]
        index.table[_find_slot(index, index.keys[child])] = child
        child = index.next_sibling[child]


@inline_unsigned
def _link_nodes(index: _SectionIndex, parents: Int32Array) -> None:
    """Fill the roots and the lists of children, and insert the children of the roots."""
    for node in range(len(parents), 0, -1):
        parent = parents[node - 1] + 1
        if parent:
            index.next_sibling[node], index.first_child[parent] = index.first_child[parent], node
        else:
            index.roots[index.pages[node - 1]] = node
            _insert_children(index, node)


@inline_unsigned
def _scan_blocks(
    index: _SectionIndex, pages: Int32Array, session_ids: Int32Array, matches: Int64Array
) -> None:
    """A match is its node << 32 | the offset from the block's start of the view that follows it."""
    session = 0
    for view in range(len(session_ids)):
        session += session_ids[view]
        session_ids[view] = session
    for start in range(0, len(pages), _BLOCK_VIEWS):
        match_count = 0
        for view in range(start + 1, min(start + _BLOCK_VIEWS, len(pages)) + 1):
            node = index.roots[pages[view - 1]]
            matches[match_count] = to_signed(node) << 32 | view - start
            match_count += (index.first_child[node] != 0) & (
                session_ids[view] == session_ids[view - 1]
            )
        while match_count:
            kept_count = 0
            for position in range(match_count):
                match = matches[position]
                view = start + (match & 0xFFFFFFFF)
                node = index.table[_find_slot(index, match >> 32 << 32 | pages[view])]
                session = session_ids[view]
                if not index.last_counted_session[node]:
                    _insert_children(index, node)
                index.counts[node] += index.last_counted_session[node] != session
                index.last_counted_session[node] = session
                matches[kept_count] = to_signed(node) << 32 | view + 1 - start
                kept_count += (index.first_child[node] != 0) & (session_ids[view + 1] == session)
            match_count = kept_count


@kernel
def _count_matches(
    index: _SectionIndex, parents: Int32Array, pages: Int32Array, session_ids: Int32Array
) -> None:
    """Fill `index.counts`. `session_ids` is 1 at each session's start and at the end, else 0."""
    _link_nodes(index, parents)
    _scan_blocks(index, pages, session_ids, np.empty(_BLOCK_VIEWS, np.int64))
