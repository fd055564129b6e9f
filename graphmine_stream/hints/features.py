"""Numeric features of each outcome of the current page, from the context table and the trail.

The feature matrix is indexed [feature, slot], and its values are scaled to lie roughly in 0 to 1.
A lift is the logarithm of the ratio of an outcome's probability in a context to its probability
given the current page alone. An affinity is the lift that an earlier page gives an outcome over
its overall frequency, regardless of the current page.
"""

import math

from graphmine_stream.hints.context_table import (
    ENTRY_CONTEXT,
    FIRST_GAPPED_CONTEXT,
    MAX_LOOKBACK_VIEWS,
    NGRAM_ORDER_COUNT,
    OTHER_CLASS,
    ContextMatches,
    ContextTable,
    compute_log_linear_probabilities,
    find_contexts,
    find_outcome_slot,
    get_pair_index,
    mark_slot,
)
from graphmine_stream.hints.slot_vectors import SLOT_COUNT, estimate_logs, fill_slots, load_slots
from graphmine_stream.jit.decorators import inline_unsigned
from graphmine_stream.jit.float_vectors import (
    FloatVector,
    compute_square_roots,
    select_maximum,
    store_vector,
    sum_lanes,
)
from graphmine_stream.primitives.array_types import NONE, Float32Array, Int32Array

# Row indices of the per-outcome features.
(
    IS_CANDIDATE,  # 1 if the outcome has followed this page; if 0, the other features are undefined
    SMOOTHED_PROBABILITY,  # given the longest n-gram, each order smoothed towards the one below
    FIRST_ORDER_PROBABILITY,  # given the current page alone
    LOG_LINEAR_PROBABILITY,
    LOG_LINEAR_LOG_PROBABILITY,
    IS_OTHER_CLASS,
    INVERSE_COUNT,
    POPULARITY,
    MEAN_LIFT,  # over the gapped contexts
    RECENCY_WEIGHTED_LIFT,
    MAX_LIFT,
    SELF_LIFT,  # of the gapped context whose earlier page is the outcome itself
    MEAN_AFFINITY,
    LAST_AFFINITY,
    MAX_AFFINITY,
    SELF_AFFINITY,  # of an already visited outcome to itself
    SIBLING_SCORE,  # transition score from the previous page; back navigation is not logged
    EARLIER_SIBLING_SCORE,  # the maximum over the few pages before the previous one
    REVERSE_SCORE,  # transition score from the outcome to the current page
    IS_VISITED,
    IS_PREVIOUS_PAGE,
    VISIT_FRACTION,
    VISIT_RECENCY,
    REPEATS_BIGRAM,  # the trail already has the transition from the current page to the outcome
    REPEATS_TRIGRAM,  # and that transition had the same previous page as now
    REVERSES_BIGRAM,  # the trail has the transition from the outcome to the current page
    CONTEXT_LIFTS,  # one row for each context from ENTRY_CONTEXT to SKIP_CONTEXT
) = range(27)
# One row for each n-gram order: the logarithm of SMOOTHED_PROBABILITY up to that order.
NGRAM_LOG_PROBABILITIES = CONTEXT_LIFTS + FIRST_GAPPED_CONTEXT - ENTRY_CONTEXT

# Row indices of the features that apply to every slot. They are stored in slot OTHER_CLASS.
FIRST_SHARED_FEATURE = NGRAM_LOG_PROBABILITIES + NGRAM_ORDER_COUNT
(
    TRAIL_LENGTH,
    IS_TRUNCATED,  # the trail lacks the start of its session
    IS_REVISIT,  # the current page occurs earlier in the trail
    IS_BACKTRACK,  # the current page is also the third last page
    BACKTRACK_FRACTION,
    VISITED_PROBABILITY_MASS,
    LAST_TRANSITION_SCORE,  # of the transition into the current page
    MEAN_TRANSITION_SCORE,  # over the most recent transitions
    NGRAM_SUPPORTS,  # one row for each n-gram order: how often that context was observed
) = range(FIRST_SHARED_FEATURE, FIRST_SHARED_FEATURE + 9)
FEATURE_COUNT = NGRAM_SUPPORTS + NGRAM_ORDER_COUNT


@inline_unsigned
def _compute_lifts(counts: FloatVector, total: float, base: FloatVector) -> FloatVector:
    """Return the log ratio of `counts / total` to the probabilities `base`, smoothed towards 0."""
    return estimate_logs((counts / base + 8) * (1 / (total + 8)))


@inline_unsigned
def _compute_ngram_features(
    table: ContextTable, matches: ContextMatches, features: Float32Array
) -> None:
    """Write the features of the contiguous contexts, from the shortest to the longest."""
    smoothed = mark_slot(OTHER_CLASS)
    for order in range(NGRAM_ORDER_COUNT):
        row = matches.rows[order]
        if row != NONE:
            counts, total = load_slots(table.counts, row, 0), table.totals[row]
            prior_weight = 2 + 1.5 * sum_lanes(counts > 0) if order else 1.0
            smoothed = (counts + smoothed * prior_weight) * (1 / (total + prior_weight))
            store_vector(
                features, NGRAM_SUPPORTS + order, 0, estimate_logs(fill_slots(total + 1)) / 4
            )
            if not order:
                store_vector(features, IS_CANDIDATE, 0, smoothed > 0)
                store_vector(features, FIRST_ORDER_PROBABILITY, 0, smoothed)
                store_vector(features, INVERSE_COUNT, 0, fill_slots(1) / (counts + 1))
        store_vector(features, NGRAM_LOG_PROBABILITIES + order, 0, _scale_logs(smoothed))
    store_vector(features, SMOOTHED_PROBABILITY, 0, smoothed)


@inline_unsigned
def _scale_logs(probabilities: FloatVector) -> FloatVector:
    return estimate_logs(probabilities) * (1 / 3) + 1


@inline_unsigned
def _compute_lift_features(
    table: ContextTable, context_count: int, matches: ContextMatches, features: Float32Array
) -> None:
    """Write the lifts in the entry, depth, skip and gapped contexts."""
    outcomes = load_slots(table.outcomes, matches.rows[0], 0)
    base = select_maximum(load_slots(features, FIRST_ORDER_PROBABILITY, 0), 1e-9)
    mean = weighted = maximum = own = fill_slots(0)
    for context in range(ENTRY_CONTEXT, context_count):
        row = matches.rows[context]
        if row == NONE:
            continue
        lifts = _compute_lifts(load_slots(table.counts, row, 0), table.totals[row], base)
        if context < FIRST_GAPPED_CONTEXT:
            store_vector(features, CONTEXT_LIFTS + context - ENTRY_CONTEXT, 0, lifts)
            continue
        mean += lifts * (1 / (context_count - FIRST_GAPPED_CONTEXT))
        weighted += lifts * (0.3 * 0.7 ** (context - FIRST_GAPPED_CONTEXT))
        maximum = select_maximum(maximum, lifts)
        own += lifts * (outcomes == matches.earlier_pages[context])
    store_vector(features, MEAN_LIFT, 0, mean)
    store_vector(features, RECENCY_WEIGHTED_LIFT, 0, weighted)
    store_vector(features, MAX_LIFT, 0, maximum)
    store_vector(features, SELF_LIFT, 0, own)


@inline_unsigned
def _compute_affinity_features(
    table: ContextTable, context_count: int, matches: ContextMatches, features: Float32Array
) -> None:
    """Write each outcome's popularity and its affinities to earlier pages. Reads IS_VISITED."""
    outcomes = table.outcomes[matches.rows[0]]
    is_page = load_slots(table.outcomes, matches.rows[0], 0) > NONE
    end_slot = 1 + int(sum_lanes(is_page))
    for slot in range(1, end_slot):  # each feature's row first collects the counts that it needs
        features[POPULARITY, slot] = table.view_counts[outcomes[slot]]
        if features[IS_VISITED, slot]:
            pair_index = get_pair_index(table, outcomes[slot], outcomes[slot])
            features[SELF_AFFINITY, slot] = table.pair_counts[pair_index]
    view_counts = load_slots(features, POPULARITY, 0)
    popularity = (view_counts + 0.1) / table.view_counts[len(table.outcomes)]
    store_vector(features, POPULARITY, 0, (_scale_logs(popularity) + 1) * is_page)
    ratios = (load_slots(features, SELF_AFFINITY, 0) / popularity + 8) / (view_counts + 8)
    own = estimate_logs(ratios) * 0.5 * load_slots(features, IS_VISITED, 0)
    store_vector(features, SELF_AFFINITY, 0, own)
    page_count = min(context_count - FIRST_GAPPED_CONTEXT, 4)
    mean = maximum = fill_slots(0)
    for index in range(page_count - 1, -1, -1):
        page = matches.earlier_pages[FIRST_GAPPED_CONTEXT + index]
        for slot in range(1, end_slot):
            pair_index = get_pair_index(table, page, outcomes[slot])
            features[LAST_AFFINITY, slot] = table.pair_counts[pair_index]
        counts = load_slots(features, LAST_AFFINITY, 0)
        affinities = _compute_lifts(counts, table.view_counts[page], popularity) * 0.5 * is_page
        store_vector(features, LAST_AFFINITY, 0, affinities)
        mean += affinities * (1 / page_count)
        maximum = select_maximum(maximum, affinities)
    store_vector(features, MEAN_AFFINITY, 0, mean)
    store_vector(features, MAX_AFFINITY, 0, maximum)


@inline_unsigned
def _estimate_transition(table: ContextTable, page: int, next_page: int) -> float:
    """Return a transition's probability. Its score, the square root, separates small values."""
    if page == NONE or next_page == NONE:
        return 0
    is_match = load_slots(table.outcomes, page, 0) == next_page
    count = sum_lanes(is_match * load_slots(table.counts, page, 0))
    return float(count / (table.totals[page] + 2))


@inline_unsigned
def _compute_sibling_features(
    table: ContextTable, trail: Int32Array, features: Float32Array
) -> None:
    """Write the transition scores from recent pages to each outcome, and from it to the current."""
    last = len(trail) - 1
    outcomes = load_slots(table.outcomes, trail[last], 0)
    for view in range(max(last - 5, 0), last):
        page = trail[view]
        if page == NONE:
            continue
        counts = fill_slots(0)
        for slot in range(1, SLOT_COUNT):  # an unused slot has a count of 0
            counts += (outcomes == table.outcomes[page, slot]) * table.counts[page, slot]
        scores = compute_square_roots(counts * (9 / (table.totals[page] + 2)))
        row = SIBLING_SCORE if view == last - 1 else EARLIER_SIBLING_SCORE
        store_vector(features, row, 0, select_maximum(load_slots(features, row, 0), scores))
    for slot in range(1, SLOT_COUNT):
        outcome = table.outcomes[trail[last], slot]
        features[REVERSE_SCORE, slot] = _estimate_transition(table, outcome, trail[last])
    scores = compute_square_roots(load_slots(features, REVERSE_SCORE, 0)) * 3
    store_vector(features, REVERSE_SCORE, 0, scores)


@inline_unsigned
def _compute_revisit_features(
    table: ContextTable, trail: Int32Array, features: Float32Array
) -> None:
    """Write the features that describe earlier occurrences of each outcome in `trail`."""
    last = len(trail) - 1
    for view in range(last):
        slot = find_outcome_slot(table, trail[last], trail[view])
        if slot != OTHER_CLASS:
            recency = 1 / math.sqrt(last - view)
            features[IS_VISITED, slot] = 1
            features[IS_PREVIOUS_PAGE, slot] = view == last - 1
            features[VISIT_RECENCY, slot] = recency
            features[VISIT_FRACTION, slot] += 1 / last
            if trail[view + 1] == trail[last]:
                features[REVERSES_BIGRAM, slot] = 1
            if view and trail[view - 1] == trail[last]:
                features[REPEATS_BIGRAM, slot] = math.sqrt(recency)
                features[REPEATS_TRIGRAM, slot] = view > 1 and trail[view - 2] == trail[last - 1]


@inline_unsigned
def _compute_session_features(
    table: ContextTable, trail: Int32Array, features: Float32Array
) -> None:
    """Write the shared features that describe `trail`. Reads the per-outcome features."""
    last, shared = len(trail) - 1, features[:, OTHER_CLASS]
    is_revisit, backtrack_count = False, 0
    for view in range(last):
        is_revisit |= trail[view] == trail[last]
        backtrack_count += view >= 2 and trail[view] == trail[view - 2] != NONE
    for view in range(max(last - 6, 0), last):
        score = 2 * math.sqrt(_estimate_transition(table, trail[view], trail[view + 1]))
        shared[LAST_TRANSITION_SCORE] = score
        shared[MEAN_TRANSITION_SCORE] += score / min(last, 6)
    store_vector(features, TRAIL_LENGTH, 0, estimate_logs(fill_slots(last + 1)) / 2)
    shared[BACKTRACK_FRACTION] = backtrack_count / max(last, 1)
    shared[VISITED_PROBABILITY_MASS] = sum_lanes(
        load_slots(features, IS_VISITED, 0) * load_slots(features, FIRST_ORDER_PROBABILITY, 0)
    )
    shared[IS_REVISIT] = is_revisit
    shared[IS_BACKTRACK] = last >= 2 and trail[last - 2] == trail[last]


@inline_unsigned
def extract_features(
    table: ContextTable,
    trail: Int32Array,
    whole: bool,
    matches: ContextMatches,
    features: Float32Array,
) -> None:
    """Overwrite `features` and `matches` for `trail`, whose last page must not be NONE.

    `whole` is False if `trail` lacks the start of its session.
    """
    recent_pages = trail[-MAX_LOOKBACK_VIEWS - 1 :]
    context_count = find_contexts(table, trail, whole, False, matches)
    for row in range(FEATURE_COUNT):
        store_vector(features, row, 0, fill_slots(0))
    features[IS_TRUNCATED, OTHER_CLASS] = not whole
    features[IS_OTHER_CLASS, OTHER_CLASS] = 1
    probabilities = compute_log_linear_probabilities(table, context_count, matches)
    store_vector(features, LOG_LINEAR_PROBABILITY, 0, probabilities * 2)
    store_vector(features, LOG_LINEAR_LOG_PROBABILITY, 0, _scale_logs(probabilities))
    _compute_ngram_features(table, matches, features)
    _compute_lift_features(table, context_count, matches, features)
    _compute_revisit_features(table, recent_pages, features)
    _compute_affinity_features(table, context_count, matches, features)
    _compute_sibling_features(table, recent_pages, features)
    _compute_session_features(table, recent_pages, features)
