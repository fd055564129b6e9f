"""Shares the search among threads when all sessions fit in one set of bitmaps.

The first task stops at `SHARED_LENGTH` pages. The subtree of each page is then a task, which reads
the bitmaps of the first and has its own search stack.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from graphmine_stream.datatypes.pattern_trie import PatternTrie
from graphmine_stream.jit.decorators import kernel
from graphmine_stream.jit.word_vectors import LANE_COUNT
from graphmine_stream.mining.pattern_growth.bitmap_search import mine_descendants
from graphmine_stream.mining.pattern_growth.bitmaps import (
    END_NODE,
    NEXT_NODE,
    PAGE_COUNT,
    STACK_END,
    BitmapWorkspace,
)
from graphmine_stream.mining.pattern_growth.constraints import (
    PATTERN_COUNT,
    GrowthConstraints,
    PatternBuffer,
)
from graphmine_stream.primitives.array_types import NONE

SHARED_LENGTH = 2


class Subtree(NamedTuple):
    """The sibling nodes `start:end` of `trie`, whose descendants are to be mined."""

    bitmaps: BitmapWorkspace  # read-only
    trie: PatternTrie  # the output of the first task, with dense page indices
    start: int
    end: int


def list_subtrees(bitmaps: BitmapWorkspace, trie: PatternTrie) -> list[Subtree]:
    """Return the subtrees after a first task that wrote `trie`, smallest first."""
    boundaries = np.flatnonzero(np.diff(trie.parent, prepend=NONE, append=NONE)).tolist()
    if not boundaries:
        return []
    # The first task's worker reuses these arrays.
    trie, root_frame = PatternTrie(*map(np.copy, trie)), bitmaps.frames[:1].copy()
    shared_bitmaps = bitmaps._replace(
        pages=bitmaps.pages[: root_frame[0, PAGE_COUNT]].copy(),
        frames=root_frame,
        candidate_masks=bitmaps.candidate_masks[: trie.size].copy(),
    )
    subtrees = (Subtree(shared_bitmaps, trie, *bounds) for bounds in pairwise(boundaries))
    return sorted(subtrees, key=lambda subtree: trie.counts[subtree.start : subtree.end].sum())


def mine_subtree(
    constraints: GrowthConstraints, subtree: Subtree, stack: BitmapWorkspace, output: PatternBuffer
) -> PatternTrie:
    """Return the descendants of `subtree` as a view of `output`, whose encoding they have.

    Only the search stack of `stack` is used.
    """
    shared, trie, start, end = subtree
    # The search starts from a copy of the siblings' parent and of the siblings.
    nodes = np.append(trie.parent[start], np.arange(start, end))
    output.trie.parent[: len(nodes)] = 0
    output.trie.page[: len(nodes)], output.trie.counts[: len(nodes)] = (
        trie.page[nodes],
        trie.counts[nodes],
    )
    output.counters[PATTERN_COUNT] = len(nodes)
    stack.candidate_masks[: len(nodes)] = shared.candidate_masks[nodes]
    stack.pages[: len(shared.pages)], stack.frames[0] = shared.pages, shared.frames[0]
    stack.frames[0, NEXT_NODE], stack.frames[0, END_NODE] = 1, len(nodes)
    vector_count = shared.frames[0, STACK_END]
    if stack.end_bits is not shared.end_bits:
        stack.end_words[:vector_count] = shared.end_words[:vector_count]
        stack.end_bits[: vector_count * LANE_COUNT] = shared.end_bits[: vector_count * LANE_COUNT]
    bitmaps = stack._replace(
        page_offsets=shared.page_offsets,
        view_bits=shared.view_bits,
        preceding_bits=shared.preceding_bits,
        word_weights=shared.word_weights,
        page_bits=shared.page_bits,
    )
    _resume_search(constraints, bitmaps, output._replace(budget=output.budget + len(nodes)))
    parent, page, counts = (
        column[len(nodes) : output.counters[PATTERN_COUNT]] for column in output.trie
    )
    parent[:] = np.where(parent < len(nodes), -2 - (start + parent - 1), parent - len(nodes))
    return PatternTrie(parent, page, counts)


@kernel
def _resume_search(
    constraints: GrowthConstraints, bitmaps: BitmapWorkspace, output: PatternBuffer
) -> None:
    mine_descendants(
        constraints, bitmaps, output, output.counters[PATTERN_COUNT], SHARED_LENGTH - 1
    )
