"""An ensemble of small one-hidden-layer networks that maps features to outcome probabilities.

Each network multiplies the smoothed probability of every outcome by a factor, which is 1 before
training. With little data the output is therefore the smoothed n-gram estimate, and with more it
is the fitted correction of it. Besides the numeric features, the input has categorical features
of the outcome, the current page and the previous page.

The weight matrix is indexed [row, hidden unit]. It has one row for each numeric feature, then the
row of output weights, then one embedding row for each value of each categorical feature.
"""

import re
from typing import NamedTuple

import numpy as np

from graphmine_stream.hints.context_table import OTHER_CLASS
from graphmine_stream.hints.features import (
    FEATURE_COUNT,
    FIRST_SHARED_FEATURE,
    IS_CANDIDATE,
    SMOOTHED_PROBABILITY,
)
from graphmine_stream.hints.slot_vectors import (
    SLOT_COUNT,
    estimate_exponentials,
    fill_slots,
    load_slots,
)
from graphmine_stream.jit.decorators import inline_unsigned
from graphmine_stream.jit.float_vectors import (
    FloatVector,
    define_vector_length,
    select_maximum,
    store_vector,
    sum_lanes,
)
from graphmine_stream.primitives.array_types import NONE, Float32Array, Int32Array

NETWORK_COUNT = 2
UNITS_PER_NETWORK = 32
UNIT_COUNT = NETWORK_COUNT * UNITS_PER_NETWORK  # concatenated, so that one loop runs all networks
SHARED_SLOT = SLOT_COUNT  # extra slot for the inputs common to all slots, which are summed once

# A page has two categorical features: its index, and its name with the digits masked, which
# /item/7 shares with /item/8.
_CATEGORIES_PER_PAGE = 2
_MAX_CATEGORY_VALUES = 512  # per feature, those of the most viewed pages; others get no embedding
_ROLE_COUNT = 3
_OUTCOME_ROLE, _CURRENT_ROLE, _PREVIOUS_ROLE = range(_ROLE_COUNT)
MAX_EMBEDDINGS_PER_SLOT = 2 * _CATEGORIES_PER_PAGE
_DIGITS = re.compile(r"[0-9]+")

_OUTPUT_ROW = FEATURE_COUNT
_FIRST_EMBEDDING_ROW = _OUTPUT_ROW + 1
_NEGLIGIBLE_PROBABILITY = 0.003

_BLOCK_UNITS = 64  # as many as stay in registers while a layer's inputs are summed
_load_block, _fill_block = define_vector_length(_BLOCK_UNITS)
_load_network, _ = define_vector_length(UNITS_PER_NETWORK)


def initialize_weights() -> Float32Array:
    """Return the untrained weight matrix: seeded random input weights, and zeros elsewhere."""
    row_count = _FIRST_EMBEDDING_ROW + _ROLE_COUNT * _CATEGORIES_PER_PAGE * _MAX_CATEGORY_VALUES
    buffer = np.zeros((row_count + 1) * UNIT_COUNT, np.float32)
    start = -buffer.ctypes.data % 64 // 4  # no vector then spans two cache lines
    weights = buffer[start : start + row_count * UNIT_COUNT].reshape(row_count, UNIT_COUNT)
    weights[:FEATURE_COUNT] = np.random.default_rng(0).normal(0, 0.2, (FEATURE_COUNT, UNIT_COUNT))
    return weights


def encode_categories(pages: list[str]) -> Int32Array:
    """Return the categorical features of `pages`, which are in descending order of view count.

    The result is indexed [page, category]. A value without an embedding is NONE.
    """
    template_ids: dict[str, int] = {}
    templates = [
        template_ids.setdefault(_DIGITS.sub("0", page), len(template_ids)) for page in pages
    ]
    categories = np.column_stack([np.arange(len(pages)), templates]).astype(np.int32)
    categories[categories >= _MAX_CATEGORY_VALUES] = NONE
    return categories


class Activations(NamedTuple):
    """Reusable workspace for the forward and backward pass of one page view."""

    features: Float32Array  # [feature, slot]
    embedding_rows: Int32Array  # [slot or SHARED_SLOT, embedding]: a weight matrix row, or NONE
    hidden: Float32Array  # [slot or SHARED_SLOT, unit]
    probabilities: Float32Array  # [network, slot]
    feature_rows: Int32Array  # scratch: the per-outcome features that are not 0 in every slot
    slots: Int32Array  # scratch: the slots that the backward pass updates


@inline_unsigned
def set_embedding_rows(
    categories: Int32Array, outcomes: Int32Array, trail: Int32Array, activations: Activations
) -> None:
    """Fill `activations.embedding_rows` for `trail`, whose last page has these `outcomes`."""
    rows = activations.embedding_rows
    previous_page = trail[len(trail) - 2] if len(trail) > 1 else NONE
    for category in range(_CATEGORIES_PER_PAGE):
        for slot in range(SLOT_COUNT):
            rows[slot, category] = _get_embedding_row(
                categories, outcomes[slot], _OUTCOME_ROLE, category
            )
            rows[slot, _CATEGORIES_PER_PAGE + category] = NONE
        rows[SHARED_SLOT, category] = _get_embedding_row(
            categories, trail[len(trail) - 1], _CURRENT_ROLE, category
        )
        rows[SHARED_SLOT, _CATEGORIES_PER_PAGE + category] = _get_embedding_row(
            categories, previous_page, _PREVIOUS_ROLE, category
        )


@inline_unsigned
def _get_embedding_row(categories: Int32Array, page: int, role: int, category: int) -> int:
    """Return the weight matrix row of one categorical feature of `page` in `role`, or NONE."""
    if page == NONE or categories[page, category] == NONE:
        return NONE
    offset = (role * _CATEGORIES_PER_PAGE + category) * _MAX_CATEGORY_VALUES
    return int(_FIRST_EMBEDDING_ROW + offset + categories[page, category])


@inline_unsigned
def _list_feature_rows(activations: Activations) -> int:
    """Fill the start of `activations.feature_rows`, and return the number of rows written."""
    row_count = 0
    for row in range(FIRST_SHARED_FEATURE):
        values = load_slots(activations.features, row, 0)
        activations.feature_rows[row_count] = row
        row_count += sum_lanes(values * values) > 0
    return row_count


@inline_unsigned
def _add_embeddings(
    weights: Float32Array, activations: Activations, slot: int, unit: int, total: FloatVector
) -> FloatVector:
    """Return `total` plus the block from `unit` on of each embedding of `slot`."""
    for index in range(MAX_EMBEDDINGS_PER_SLOT):
        row = activations.embedding_rows[slot, index]
        if row != NONE:
            total += _load_block(weights, row, unit)
    return total


@inline_unsigned
def _update_embeddings(
    weights: Float32Array, activations: Activations, slot: int, unit: int, step: FloatVector
) -> None:
    """Add `step` to the block from `unit` on of each embedding of `slot`."""
    for index in range(MAX_EMBEDDINGS_PER_SLOT):
        row = activations.embedding_rows[slot, index]
        if row != NONE:
            store_vector(weights, row, unit, _load_block(weights, row, unit) + step)


@inline_unsigned
def _compute_hidden_layer(weights: Float32Array, activations: Activations) -> None:
    """Fill `activations.hidden` for the candidate slots."""
    features, row_count = activations.features, _list_feature_rows(activations)
    for unit in range(0, UNIT_COUNT, _BLOCK_UNITS):
        total = _add_embeddings(weights, activations, SHARED_SLOT, unit, _fill_block(0))
        for row in range(FIRST_SHARED_FEATURE, FEATURE_COUNT):
            total += _load_block(weights, row, unit) * features[row, OTHER_CLASS]
        store_vector(activations.hidden, SHARED_SLOT, unit, total)
        for slot in range(SLOT_COUNT):
            if features[IS_CANDIDATE, slot]:
                total = _load_block(activations.hidden, SHARED_SLOT, unit)
                total = _add_embeddings(weights, activations, slot, unit, total)
                for index in range(row_count):
                    row = activations.feature_rows[index]
                    total += _load_block(weights, row, unit) * features[row, slot]
                store_vector(activations.hidden, slot, unit, select_maximum(total, 0))


@inline_unsigned
def run_forward_pass(weights: Float32Array, activations: Activations) -> None:
    """Fill `activations.probabilities` from its features and embedding rows.

    Each network's probabilities sum to 1 over the slots.
    """
    features, probabilities = activations.features, activations.probabilities
    _compute_hidden_layer(weights, activations)
    priors = load_slots(features, SMOOTHED_PROBABILITY, 0) + 1e-6
    priors *= load_slots(features, IS_CANDIDATE, 0)
    for network in range(NETWORK_COUNT):
        unit = network * UNITS_PER_NETWORK
        output_weights = _load_network(weights, _OUTPUT_ROW, unit)
        store_vector(probabilities, network, 0, fill_slots(0))
        for slot in range(SLOT_COUNT):
            if features[IS_CANDIDATE, slot]:
                hidden = _load_network(activations.hidden, slot, unit)
                probabilities[network, slot] = sum_lanes(hidden * output_weights)
    for network in range(NETWORK_COUNT):
        scores = priors * estimate_exponentials(load_slots(probabilities, network, 0))
        store_vector(probabilities, network, 0, scores / sum_lanes(scores))


@inline_unsigned
def _update_output_layer(
    weights: Float32Array, activations: Activations, outcome_slot: int, learning_rate: float
) -> int:
    """Replace the hidden units of `activations.slots` with their steps; return the slot count."""
    probabilities, slot_count = activations.probabilities, 0
    for slot in range(SLOT_COUNT):
        needs_update = slot == outcome_slot
        for network in range(NETWORK_COUNT):
            needs_update |= probabilities[network, slot] > _NEGLIGIBLE_PROBABILITY
        activations.slots[slot_count] = slot
        slot_count += needs_update
    for network in range(NETWORK_COUNT):
        unit = network * UNITS_PER_NETWORK
        output_weights = _load_network(weights, _OUTPUT_ROW, unit)
        for index in range(slot_count):
            slot = activations.slots[index]
            delta = learning_rate * ((slot == outcome_slot) - probabilities[network, slot])
            hidden = _load_network(activations.hidden, slot, unit)
            store_vector(activations.hidden, slot, unit, output_weights * delta * (hidden > 0))
            output_weights += hidden * delta
        store_vector(weights, _OUTPUT_ROW, unit, output_weights)
    return slot_count


@inline_unsigned
def run_backward_pass(
    weights: Float32Array, activations: Activations, outcome_slot: int, learning_rate: float
) -> None:
    """Apply one gradient descent step to `weights`, with `outcome_slot` as the observed class.

    Must follow `run_forward_pass`, and overwrites `activations.hidden`. Other slots are skipped
    if every network gives them a negligible probability.
    """
    features, hidden, slots = activations.features, activations.hidden, activations.slots
    slot_count = _update_output_layer(weights, activations, outcome_slot, learning_rate)
    row_count = _list_feature_rows(activations)
    for unit in range(0, UNIT_COUNT, _BLOCK_UNITS):
        for row_index in range(row_count):
            row = activations.feature_rows[row_index]
            total = _load_block(weights, row, unit)
            for index in range(slot_count):
                total += _load_block(hidden, slots[index], unit) * features[row, slots[index]]
            store_vector(weights, row, unit, total)
        shared_step = _fill_block(0)
        for index in range(slot_count):
            step = _load_block(hidden, slots[index], unit)
            _update_embeddings(weights, activations, slots[index], unit, step)
            shared_step += step
        _update_embeddings(weights, activations, SHARED_SLOT, unit, shared_step)
        for row in range(FIRST_SHARED_FEATURE, FEATURE_COUNT):
            step = shared_step * features[row, OTHER_CLASS]
            store_vector(weights, row, unit, _load_block(weights, row, unit) + step)
