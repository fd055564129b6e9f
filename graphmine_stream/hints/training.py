"""Training kernels of the hint model.

Sessions are replayed in shuffled order, and each is predicted before it is added to the context
table. The ensemble therefore trains on features that never include the label, which keeps its
probabilities calibrated.
"""

from typing import NamedTuple

import numpy as np

from graphmine_stream.datatypes.graph import pack_arc_keys
from graphmine_stream.datatypes.sessions import Sessions
from graphmine_stream.hints.context_table import (
    MAX_CONTEXT_COUNT,
    OTHER_CLASS,
    ContextMatches,
    ContextTable,
    find_outcome_slot,
    prefetch_contexts,
    record_transition,
)
from graphmine_stream.hints.ensemble import (
    MAX_EMBEDDINGS_PER_SLOT,
    NETWORK_COUNT,
    UNIT_COUNT,
    Activations,
    encode_categories,
    initialize_weights,
    run_backward_pass,
    run_forward_pass,
    set_embedding_rows,
)
from graphmine_stream.hints.features import FEATURE_COUNT, extract_features
from graphmine_stream.hints.slot_vectors import SLOT_COUNT
from graphmine_stream.jit.decorators import kernel
from graphmine_stream.primitives.array_types import (
    NONE,
    BoolArray,
    Float32Array,
    Int32Array,
    Int64Array,
)

# A smaller input is replayed for several epochs, each starting from an empty context table.
_TARGET_REPLAYED_VIEWS = 400_000
_MAX_EPOCHS = 12
_MAX_TRAINING_EXAMPLES = 100_000  # page views per epoch on which the ensemble trains
# The ensemble trains on the last 60% of each epoch's page views; earlier context counts are too
# sparse to be representative.
_TRAINING_FRACTION = 0.6
_LEARNING_RATE = 0.025  # initial value; it decays linearly to 0 over all epochs
# With few transitions the ensemble fits noise, so predictions are mixed with first-order Markov.
# Either of these counts alone gives the ensemble half of the weight.
_HALF_SHARE_SITE_TRANSITIONS = 600
_HALF_SHARE_PAGE_TRANSITIONS = 40


class ModelParameters(NamedTuple):
    """The arrays of a trained model."""

    context_table: ContextTable
    weights: Float32Array  # of the ensemble
    categories: Int32Array  # from `encode_categories`
    ensemble_shares: Float32Array  # [page]: the weight of the ensemble against first-order Markov


class _EpochSchedule(NamedTuple):
    """The order of the sessions in one epoch, and the ensemble's learning rate for each."""

    session_order: Int64Array
    learning_rates: Float32Array  # parallel to `session_order`; 0 skips ensemble training


def get_next_pages(sessions: Sessions) -> Int32Array:
    """Return, for each page view, the next page of its session, or NONE for the last view."""
    next_pages = np.roll(sessions.pages, -1)
    next_pages[sessions.offsets[1:][sessions.lengths > 0] - 1] = NONE
    return next_pages


def train_model(sessions: Sessions, is_example: BoolArray, pages: list[str]) -> ModelParameters:
    """Train on the transitions from the page views for which `is_example` is True.

    `sessions.pages` holds indices into `pages`, or NONE where `is_example` is False. The result
    is deterministic.
    """
    next_pages = get_next_pages(sessions)
    outcomes = _select_outcomes(sessions.pages[is_example], next_pages[is_example], len(pages))
    view_count = len(sessions.pages)
    epoch_count = min(_MAX_EPOCHS, max(1, _TARGET_REPLAYED_VIEWS // (view_count + 1)))
    example_count = max(1, min(_MAX_TRAINING_EXAMPLES, view_count * _TRAINING_FRACTION))
    weights, categories = initialize_weights(), encode_categories(pages)
    for epoch in range(epoch_count):
        session_order = np.random.default_rng(epoch).permutation(sessions.size)
        # Page views after each session, as a fraction of the epoch's training examples.
        remaining = (view_count - np.cumsum(sessions.lengths[session_order])) / example_count
        decayed_rates = _LEARNING_RATE * (remaining + epoch_count - 1 - epoch) / epoch_count
        learning_rates = np.where(remaining < 1, decayed_rates, 0).astype(np.float32)
        table = ContextTable.create_empty(outcomes, view_count)
        parameters = ModelParameters(table, weights, categories, np.empty(0, np.float32))
        _run_epoch(parameters, sessions, is_example, _EpochSchedule(session_order, learning_rates))
    return parameters._replace(ensemble_shares=_compute_ensemble_shares(table))


def _compute_ensemble_shares(table: ContextTable) -> Float32Array:
    """Return a weight for each page that nears 1 as the site or the page gains transitions."""
    page_counts = table.count_transitions()
    site_odds = (page_counts.sum() / _HALF_SHARE_SITE_TRANSITIONS) ** 2
    odds = (page_counts / _HALF_SHARE_PAGE_TRANSITIONS) ** 2 + site_odds
    shares: Float32Array = (odds / (odds + 1)).astype(np.float32)
    return shares


def _select_outcomes(pages: Int32Array, next_pages: Int32Array, page_count: int) -> Int32Array:
    """Return `ContextTable.outcomes`: each page's most frequent successors, from slot 1 on."""
    transition_keys = pack_arc_keys(pages, next_pages)[next_pages != NONE]
    keys, counts = np.unique(transition_keys, return_counts=True)
    keys = keys[np.lexsort((-counts, keys >> 32))]
    sources = keys >> 32
    slots = 1 + np.arange(len(keys)) - np.searchsorted(sources, sources)
    has_slot = slots < SLOT_COUNT
    outcomes = np.full((page_count, SLOT_COUNT), NONE, np.int32)
    outcomes[sources[has_slot], slots[has_slot]] = keys[has_slot].astype(np.int32)
    return outcomes


@kernel
def allocate_workspace() -> tuple[ContextMatches, Activations]:
    matches = ContextMatches(
        np.empty(MAX_CONTEXT_COUNT, np.int32),
        np.empty(MAX_CONTEXT_COUNT, np.int32),
    )
    activations = Activations(
        np.empty((FEATURE_COUNT, SLOT_COUNT), np.float32),
        np.empty((SLOT_COUNT + 1, MAX_EMBEDDINGS_PER_SLOT), np.int32),
        np.empty((SLOT_COUNT + 1, UNIT_COUNT), np.float32),
        np.empty((NETWORK_COUNT, SLOT_COUNT), np.float32),
        np.empty(FEATURE_COUNT, np.int32),
        np.empty(SLOT_COUNT, np.int32),
    )
    return matches, activations


@kernel
def run_networks(
    parameters: ModelParameters,
    trail: Int32Array,
    whole: bool,
    matches: ContextMatches,
    activations: Activations,
) -> None:
    """Fill `activations.probabilities` for `trail`, whose last page must not be NONE."""
    table = parameters.context_table
    extract_features(table, trail, whole, matches, activations.features)
    set_embedding_rows(parameters.categories, table.outcomes[trail[-1]], trail, activations)
    run_forward_pass(parameters.weights, activations)


@kernel
def _run_epoch(
    parameters: ModelParameters, sessions: Sessions, is_example: BoolArray, schedule: _EpochSchedule
) -> None:
    """Train the ensemble on each session, then add the session to the context table."""
    table, pages = parameters.context_table, sessions.pages
    matches, activations = allocate_workspace()
    for position, session in enumerate(schedule.session_order):
        start, end = sessions.offsets[session], sessions.offsets[session + 1]
        learning_rate = schedule.learning_rates[position]
        for view in range(start, end if learning_rate else start):
            if view + 1 < end:
                prefetch_contexts(table, pages[start : view + 2])
            if not is_example[view] or not table.totals[pages[view]]:
                continue
            next_page = pages[view + 1] if view + 1 < end else NONE
            outcome_slot = find_outcome_slot(table, pages[view], next_page)
            if not table.counts[pages[view], outcome_slot]:
                outcome_slot = OTHER_CLASS
            # One example in six has its trail truncated to one or two pages.
            whole = (view + position) % 6 > 0
            first_view = start if whole else max(start, view - ((view + position) % 18 > 0))
            whole |= first_view == view == start and (view + position) % 18 > 0
            run_networks(parameters, pages[first_view : view + 1], whole, matches, activations)
            run_backward_pass(parameters.weights, activations, outcome_slot, learning_rate)
        for view in range(start, end):
            if view + 1 < end:
                prefetch_contexts(table, pages[start : view + 2])
            if is_example[view]:
                next_page = pages[view + 1] if view + 1 < end else NONE
                record_transition(table, pages[start : view + 1], next_page, matches)
