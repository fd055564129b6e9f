"""The trie of the algorithms that generate candidates and then count them in one pass."""

import numpy as np

from graphmine_stream.datatypes.pattern_trie import (
    PatternTrie,
    extract_subtrie,
    select_with_prefixes,
)
from graphmine_stream.mining.apriori.candidate_generation import CandidateNodes, generate_candidates
from graphmine_stream.mining.frequent_pages import MiningContext
from graphmine_stream.mining.support_counter import count_support
from graphmine_stream.primitives.array_types import NONE, Int32Array, Int64Array


def _create_leaves(parent: Int32Array, page: Int32Array, lengths: Int32Array) -> CandidateNodes:
    """Create nodes that are neither counted nor extended."""
    child_starts, child_ends = np.zeros((2, len(page)), np.int64)
    is_extended = np.zeros(len(page), np.bool_)
    counts = np.zeros_like(page)
    return CandidateNodes(parent, page, counts, lengths, is_extended, child_starts, child_ends)


class CandidateTrie:
    """The frequent patterns found so far, followed by the candidates that await counting.

    The first `_frequent_count` of `nodes` are frequent. When the candidates fill the budget, the
    caller counts them, and extends the remaining open nodes afterwards.
    """

    def __init__(self, context: MiningContext) -> None:
        self._context = context
        pages = np.arange(context.frequent_page_count, dtype=np.int32)
        leaves = _create_leaves(np.full_like(pages, NONE), pages, np.ones_like(pages))
        self.nodes = leaves._replace(counts=context.page_counts)
        self._frequent_count = context.frequent_page_count

    @property
    def remaining_capacity(self) -> int:
        """How many more candidates fit the next pass. A full trie gets an eighth of the budget."""
        budget = self._context.settings.max_candidates
        return max(budget, self._frequent_count + budget // 8) + 1 - len(self.nodes.page)

    def get_open_nodes(self) -> Int64Array:
        """Return the nodes below the maximum length that have not been extended."""
        max_length = self._context.constraints.max_length
        return np.flatnonzero(~self.nodes.is_extended & (self.nodes.lengths < max_length))

    def get_open_level(self) -> Int64Array:
        """Return the open nodes of the smallest length."""
        open_nodes = self.get_open_nodes()
        lengths = self.nodes.lengths[open_nodes]
        min_length = lengths.min(initial=self._context.constraints.max_length)
        level: Int64Array = open_nodes[lengths == min_length]
        return level

    def extend_nodes(self, parents: Int64Array, by_join: bool = False) -> Int64Array:
        """Generate the children of as many `parents` as capacity allows, and return the children.

        `by_join` selects GSP's candidate generation; see `generate_candidates`.
        """
        nodes, node_count = self.nodes, len(self.nodes.page)
        context, operation_counter = self._context, np.zeros(1, np.int64)
        child_counts, child_pages = generate_candidates(
            nodes, context.constraints, parents, by_join, self.remaining_capacity, operation_counter
        )
        context.stats.operation_count += int(operation_counter[0])
        extended = parents[: len(child_counts)]
        nodes.is_extended[extended] = True
        nodes.child_ends[extended] = node_count + np.cumsum(child_counts)
        nodes.child_starts[extended] = nodes.child_ends[extended] - child_counts
        parent = extended.repeat(child_counts).astype(np.int32)
        leaves = _create_leaves(parent, np.array(child_pages, np.int32), nodes.lengths[parent] + 1)
        self.nodes = CandidateNodes._make(map(np.append, nodes, leaves, strict=True))
        return np.arange(node_count, node_count + len(child_pages))

    def count_candidates(self) -> None:
        """Count all candidates in one pass and remove the infrequent ones, which renumbers nodes.

        Raises TooManyPatternsError if the frequent patterns then exceed the budget.
        """
        context, candidate_count = self._context, len(self.nodes.page) - self._frequent_count
        if not candidate_count:
            return
        counts = count_support(
            self._extract_candidates(),
            context.sessions,
            context.settings.containment,
            context.stats,
        )
        self.nodes.counts[self._frequent_count :] = counts[-candidate_count:]
        context.stats.candidate_count += candidate_count
        self._remove_infrequent_nodes()
        self._frequent_count = len(self.nodes.page)
        context.check_budget(self._frequent_count)

    def build_result(self) -> PatternTrie:
        """Return the frequent patterns. No candidate may remain uncounted."""
        return self._context.build_result(self.nodes.parent, self.nodes.page, self.nodes.counts)

    def _extract_candidates(self) -> PatternTrie:
        """Return a trie of the candidates and their ancestors, with the candidates last."""
        trie = PatternTrie(self.nodes.parent, self.nodes.page, self.nodes.counts)
        is_candidate = np.arange(trie.size) >= self._frequent_count
        return extract_subtrie(trie, select_with_prefixes(trie, is_candidate))

    def _remove_infrequent_nodes(self) -> None:
        """Compact `nodes`, and update the parent indices and child ranges."""
        is_frequent = self.nodes.counts >= self._context.constraints.min_count
        new_indices = np.append(0, np.cumsum(is_frequent))
        kept = CandidateNodes._make(column[is_frequent] for column in self.nodes)
        self.nodes = kept._replace(
            parent=np.where(kept.parent == NONE, NONE, new_indices[kept.parent]).astype(np.int32),
            child_starts=new_indices[kept.child_starts],
            child_ends=new_indices[kept.child_ends],
        )
