"""Runs Algorithm 3 under each reading of the paper's support estimate, and with exact counts."""

import functools
from collections.abc import Callable
from typing import override
from unittest import mock

import numpy as np

from benchmarks.experiments.workloads import ExperimentParameters, measure_stats
from graphmine_stream.datatypes.pattern_trie import PatternTrie
from graphmine_stream.mining import algorithms
from graphmine_stream.mining.apriori import selective
from graphmine_stream.mining.apriori.candidate_generation import CandidateNodes
from graphmine_stream.mining.apriori.selective import SupportEstimator
from graphmine_stream.mining.frequent_pages import MiningContext
from graphmine_stream.mining.stats import MiningStats
from graphmine_stream.mining.support_counter import count_support
from graphmine_stream.primitives.array_types import Float64Array, Int64Array

type EstimatorFactory = Callable[[MiningContext, CandidateNodes], SupportEstimator]


class _PageConfidenceEstimator(SupportEstimator):
    """Equation 3, with a page's count as the denominator of a confidence, so that exits count."""

    def __init__(self, context: MiningContext, nodes: CandidateNodes) -> None:
        super().__init__(nodes)
        is_arc = nodes.lengths == 2
        self.confidences = nodes.counts[is_arc] / nodes.counts[nodes.parent[is_arc]]


class _ConfidenceProductEstimator(SupportEstimator):
    """Equation 4: a path's support is the product of its arcs' confidences."""

    def __init__(self, context: MiningContext, nodes: CandidateNodes) -> None:
        super().__init__(nodes)
        self._session_count = context.sessions.size

    @override
    def estimate_counts(self, nodes: CandidateNodes, candidates: Int64Array) -> Float64Array:
        page_counts = np.full_like(nodes.counts, self._session_count)
        return super().estimate_counts(nodes._replace(counts=page_counts), candidates)


class _SupportProductEstimator(_ConfidenceProductEstimator):
    """Section 5.2: a path's support is the product of its arcs' supports."""

    def __init__(self, context: MiningContext, nodes: CandidateNodes) -> None:
        super().__init__(context, nodes)
        self.confidences = nodes.counts[nodes.lengths == 2] / context.sessions.size


class _ExactEstimator(SupportEstimator):
    """Returns the true counts, and adds nothing to the cost."""

    def __init__(self, context: MiningContext, nodes: CandidateNodes) -> None:
        super().__init__(nodes)
        self._sessions = context.sessions

    @override
    def estimate_counts(self, nodes: CandidateNodes, candidates: Int64Array) -> Float64Array:
        counts = count_support(PatternTrie(*nodes[:3]), self._sessions, "subpath")
        return counts[candidates].astype(np.float64)


ESTIMATORS: dict[str, EstimatorFactory] = {
    "section 5.2's formula": _SupportProductEstimator,
    "equation 4": _ConfidenceProductEstimator,
    "equation 3 with exits counted": _PageConfidenceEstimator,
    "exact counts, at no cost": _ExactEstimator,
}


def measure_selective(parameters: ExperimentParameters, factory: EstimatorFactory) -> MiningStats:
    """Return the counters of `selective` with the estimator that `factory` creates."""

    def mine_partition(context: MiningContext) -> PatternTrie:
        with mock.patch.object(selective, "SupportEstimator", functools.partial(factory, context)):
            return selective.mine_selective(context)

    with mock.patch.object(algorithms, "mine_selective", mine_partition):
        return measure_stats(parameters, "selective")
