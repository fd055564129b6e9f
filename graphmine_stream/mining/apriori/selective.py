"""Algorithm 3 of Nanopoulos and Manolopoulos (2001): selective candidate generation.

A candidate is extended without being counted for as long as it is estimated to be frequent. The
candidates estimated to be infrequent form the negative estimated border. They are counted with
the others, and those that prove frequent are extended in the next round.
"""

import numpy as np

from graphmine_stream.datatypes.graph import AdjacencyLists, SiteGraph, pack_arc_keys
from graphmine_stream.datatypes.pattern_trie import PatternTrie, expand_paths
from graphmine_stream.mining.apriori.candidate_generation import CandidateNodes
from graphmine_stream.mining.apriori.candidate_trie import CandidateTrie
from graphmine_stream.mining.frequent_pages import MiningContext
from graphmine_stream.primitives.array_types import Float64Array, Int64Array


def mine_selective(context: MiningContext) -> PatternTrie:
    """Count the arcs exactly, then alternate estimated extension with counting passes."""
    trie, page_count = CandidateTrie(context), context.frequent_page_count
    while len(level := trie.get_open_level()) and level[0] < page_count:
        trie.extend_nodes(level)
        trie.count_candidates()
    estimator = SupportEstimator(trie.nodes)
    context.set_successors(AdjacencyLists.from_graph(estimator.frequent_arcs, page_count))
    while len(parents := trie.get_open_nodes()):
        while len(parents) and trie.remaining_capacity > 0:
            children = trie.extend_nodes(parents)
            context.stats.operation_count += len(children)
            children = children[trie.nodes.lengths[children] < context.constraints.max_length]
            estimates = estimator.estimate_counts(trie.nodes, children)
            parents = children[estimates >= context.constraints.min_count]
        trie.count_candidates()
    return trie.build_result()


class SupportEstimator:
    """Estimates a path's count: that of its first page, times the confidence of each arc.

    That is the paper's equation 3. By its equation 1, a confidence is an arc's share of the counts
    of the arcs from the same page; the infrequent ones have been pruned. Section 5.2 multiplies
    the supports of the arcs instead, which makes nearly every estimate zero.
    """

    def __init__(self, nodes: CandidateNodes) -> None:
        """`nodes` must contain the frequent pages and the frequent arcs, with their counts."""
        is_arc = nodes.lengths == 2
        self.frequent_arcs = SiteGraph(pack_arc_keys(nodes.parent[is_arc], nodes.page[is_arc]))
        sources, counts = nodes.parent[is_arc], nodes.counts[is_arc]
        self.confidences = counts / np.bincount(sources, counts)[sources]  # by arc

    def estimate_counts(self, nodes: CandidateNodes, candidates: Int64Array) -> Float64Array:
        """Return the estimated count of each of `candidates`, which index `nodes`."""
        trie = PatternTrie(nodes.parent, nodes.page, nodes.counts)
        paths = expand_paths(trie, candidates, nodes.lengths)
        arc_keys = pack_arc_keys(np.roll(paths.pages, 1), paths.pages)
        arc_indices = np.searchsorted(self.frequent_arcs.keys, arc_keys)
        factors = self.confidences.take(arc_indices, mode="clip")
        starts = paths.offsets[:-1]
        factors[starts] = nodes.counts[paths.pages[starts]]
        return np.multiply.reduceat(factors, starts)
