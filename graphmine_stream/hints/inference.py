"""Inference kernels of the hint model: the most probable next pages of a trail."""

from typing import NamedTuple

import numpy as np

from graphmine_stream.hints.context_table import ContextMatches
from graphmine_stream.hints.ensemble import NETWORK_COUNT, Activations
from graphmine_stream.hints.training import ModelParameters, allocate_workspace, run_networks
from graphmine_stream.jit.decorators import inline, kernel
from graphmine_stream.primitives.array_types import (
    NONE,
    BoolArray,
    Float32Array,
    Int32Array,
    Int64Array,
)

# The Markov estimate adds this, divided by a transition's count, to the views of its page. Without
# that discount, a transition seen once or twice is much less likely than its frequency suggests.
_RARE_TRANSITION_DISCOUNT = 4
_MAX_TOTAL_PROBABILITY = 0.99999  # keeps the sum of the rounded probabilities below 1


class TrailBatch(NamedTuple):
    """Trail `i` is `pages[starts[i]:ends[i]]` and ends in the current page.

    Pages are the model's page indices, with NONE for an unknown page.
    """

    pages: Int32Array
    starts: Int64Array
    ends: Int64Array
    is_whole: BoolArray  # [trail]: it begins at the start of its session


class CandidateFilter(NamedTuple):
    """Restricts the next pages that a prediction returns."""

    is_allowed: BoolArray  # [page, slot]
    min_probability: float
    limit: int  # maximum number of pages per trail


@kernel
def predict_batch(
    parameters: ModelParameters, trails: TrailBatch, candidate_filter: CandidateFilter
) -> tuple[Int32Array, Float32Array]:
    """Return the most probable next pages of each trail, and their probabilities.

    Both arrays are indexed [trail, rank] and are padded to `candidate_filter.limit` columns with
    NONE and 0. A trail that is empty or ends in an unknown page gets padding only.
    """
    workspace = allocate_workspace()
    pages = np.full((len(trails.ends), candidate_filter.limit), NONE, np.int32)
    probabilities = np.zeros(pages.shape, np.float32)
    for index, whole in enumerate(trails.is_whole):
        trail = trails.pages[trails.starts[index] : trails.ends[index]]
        if len(trail) and trail[-1] != NONE:
            ranking = pages[index], probabilities[index]
            _rank_outcomes(parameters, trail, whole, candidate_filter, workspace, ranking)
    return pages, probabilities


@kernel
def predict_single(
    parameters: ModelParameters, trail: Int32Array, whole: bool, candidate_filter: CandidateFilter
) -> list[tuple[int, float]]:
    """Return the (page, probability) pairs of one trail, which must end in a known page."""
    pages = np.full(candidate_filter.limit, NONE, np.int32)
    probabilities = np.zeros(len(pages), np.float32)
    ranking = pages, probabilities
    _rank_outcomes(parameters, trail, whole, candidate_filter, allocate_workspace(), ranking)
    return [(pages[rank], probabilities[rank]) for rank in range(len(pages)) if probabilities[rank]]


@kernel
def _rank_outcomes(
    parameters: ModelParameters,
    trail: Int32Array,
    whole: bool,
    candidate_filter: CandidateFilter,
    workspace: tuple[ContextMatches, Activations],
    ranking: tuple[Int32Array, Float32Array],
) -> None:
    """Insert the allowed outcomes of the last page of `trail` into the empty `ranking`."""
    matches, activations = workspace
    table, current_page = parameters.context_table, trail[-1]
    run_networks(parameters, trail, whole, matches, activations)
    ensemble_share = parameters.ensemble_shares[current_page]
    for slot, page in enumerate(table.outcomes[current_page]):
        if not candidate_filter.is_allowed[current_page, slot]:
            continue
        count = table.counts[current_page, slot]
        markov = count / (table.totals[current_page] + _RARE_TRANSITION_DISCOUNT / max(count, 1))
        probability = (1 - ensemble_share) * markov
        for network in range(NETWORK_COUNT):
            probability += ensemble_share * activations.probabilities[network, slot] / NETWORK_COUNT
        probability *= _MAX_TOTAL_PROBABILITY
        if probability >= candidate_filter.min_probability:
            _insert_ranked(ranking[0], ranking[1], page, probability)


@inline
def _insert_ranked(
    pages: Int32Array, probabilities: Float32Array, page: int, probability: float
) -> None:
    """Insert `page` in descending order of probability, dropping the entry that overflows."""
    for rank in range(len(pages) - 1, -1, -1):
        if probabilities[rank] >= np.float32(probability):
            break
        if rank + 1 < len(pages):
            pages[rank + 1], probabilities[rank + 1] = pages[rank], probabilities[rank]
        pages[rank], probabilities[rank] = page, probability
