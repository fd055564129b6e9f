"""Folds patterns that describe nearly the same sessions into one row of a table.

A pattern is folded into one that is at least as long if their counts are within MIN_COUNT_RATIO,
and the latter contains it or MIN_COMMON_PAGES of its pages, in order.
"""

import numpy as np

from graphmine_stream.datatypes.pattern_trie import expand_paths
from graphmine_stream.datatypes.sessions import Sessions
from graphmine_stream.jit.decorators import inline_unsigned, kernel
from graphmine_stream.jit.intrinsics import count_bits
from graphmine_stream.mining.pattern_set import PatternSet
from graphmine_stream.primitives.array_types import NONE, Int32Array, Int64Array

MIN_COUNT_RATIO = 0.8
MIN_COMMON_PAGES = 5
MAX_FOLDED_PATTERNS = 3_000  # only this many of the most frequent patterns are compared


def fold_patterns(patterns: PatternSet, nodes: Int32Array) -> tuple[Int32Array, Int64Array]:
    """Return the `nodes` that remain, in order, and the number folded into each.

    `nodes` must be in descending order of count. Single pages are never folded.
    """
    compared_nodes = nodes[:MAX_FOLDED_PATTERNS]
    paths = expand_paths(patterns.trie, compared_nodes, patterns.lengths)
    order = np.argsort(-paths.lengths, kind="stable")[: np.count_nonzero(paths.lengths > 1)]
    signatures = np.bitwise_or.reduceat(np.int64(1) << (paths.pages & 63), paths.offsets[:-1])
    folded_counts = np.zeros(len(nodes), np.int64)
    retained_signatures = np.zeros_like(signatures)
    lengths = np.empty(paths.lengths.max(initial=0), np.int64)
    counts = patterns.trie.counts[compared_nodes]
    _fold_paths(paths, counts, signatures, order, retained_signatures, lengths, folded_counts)
    is_retained = folded_counts != NONE
    return nodes[is_retained], folded_counts[is_retained]


@kernel
def _fold_paths(
    paths: Sessions,
    counts: Int32Array,
    signatures: Int64Array,
    order: Int64Array,
    retained_signatures: Int64Array,
    lengths: Int64Array,
    folded_counts: Int64Array,
) -> None:
    """Fold each path of `order` into the first retained one that matches, or else retain it.

    A signature has bit `page % 64` for each page of a path, and is copied to `retained_signatures`
    when the path is retained. A folded path's element of `folded_counts` becomes NONE.
    """
    for index in order:
        length = paths.offsets[index + 1] - paths.offsets[index]
        required_length, count = min(length, MIN_COMMON_PAGES), counts[index]
        min_common_bits = max(1, count_bits(signatures[index]) - length + required_length)
        for other in range(len(counts)):
            if (
                count_bits(signatures[index] & retained_signatures[other]) >= min_common_bits
                and MIN_COUNT_RATIO * max(count, counts[other]) <= min(count, counts[other])
                and _measure_common_subsequence(paths, index, other, lengths) >= required_length
            ):
                folded_counts[other] += 1
                folded_counts[index] = NONE
                break
        if folded_counts[index] != NONE:
            retained_signatures[index] = signatures[index]


@inline_unsigned
def _measure_common_subsequence(
    paths: Sessions, index: int, other_index: int, lengths: Int64Array
) -> int:
    """Return the length of the longest common subsequence of two paths. `lengths` is a buffer."""
    start, end = paths.offsets[other_index], paths.offsets[other_index + 1]
    for position in range(end - start):
        lengths[position] = 0
    length = 0
    for view in range(paths.offsets[index], paths.offsets[index + 1]):
        length = diagonal = 0
        for position in range(end - start):
            is_equal = paths.pages[view] == paths.pages[start + position]
            length = max(length, lengths[position], diagonal + is_equal)
            diagonal, lengths[position] = lengths[position], length
    return length
