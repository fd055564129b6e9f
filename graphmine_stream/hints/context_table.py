"""Next-page counts and log-linear weights by context.

A context is the current page together with some of the pages that precede it in the session.

- Each page has a fixed list of outcomes. Slot 0 (`OTHER_CLASS`) is the end of the session or any
  rare transition; the other slots are the page's most frequent successors. Every context of the
  page has a row with the same slots.
- A row holds counts and the weights of a log-linear model. Weights are needed because contexts
  overlap: summing their counts would count the same observation many times.
- Row `n` is the context of page `n` alone. All other contexts share a set-associative table of
  fixed size, in which an insertion evicts the least frequent row of its set, so memory does not
  grow with the data.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from graphmine_stream.hints.slot_vectors import (
    SLOT_COUNT,
    estimate_exponentials,
    fill_slots,
    load_slots,
)
from graphmine_stream.jit.decorators import inline_unsigned
from graphmine_stream.jit.float_vectors import (
    FloatVector,
    compute_square_roots,
    store_vector,
    sum_lanes,
)
from graphmine_stream.jit.intrinsics import prefetch_element
from graphmine_stream.primitives.array_types import NONE, Float32Array, Int32Array, Int64Array

OTHER_CLASS = 0
MAX_LOOKBACK_VIEWS = 64  # older page views are not used as context
MAX_SHARED_ROWS = 1 << 18

# Context indices of one page view, in the order in which `find_contexts` lists them.
NGRAM_ORDER_COUNT = 5  # contexts 0 to 4: the last 1 to 5 pages
ENTRY_CONTEXT = NGRAM_ORDER_COUNT  # the current page and the session's first page
DEPTH_CONTEXT = ENTRY_CONTEXT + 1  # the current page and log2 of the session's length
SKIP_CONTEXT = DEPTH_CONTEXT + 1  # the current page and the third last page
FIRST_GAPPED_CONTEXT = SKIP_CONTEXT + 1  # the current page and one earlier page, newest first
MAX_CONTEXT_COUNT = FIRST_GAPPED_CONTEXT + 12

_ROWS_PER_SET = 4
_SESSION_START = -2  # sentinel page that precedes the first page of a session
_LEARNING_RATE = 0.12
_SLOT_INDICES = np.arange(SLOT_COUNT, dtype=np.float32).reshape(1, -1)


class ContextTable(NamedTuple):
    """The trainable state of all contexts. Pages are the model's own page indices."""

    outcomes: Int32Array  # [page, slot]: the next page, or NONE
    keys: Int64Array  # [row]: hash of the context
    totals: Float32Array  # [row]: sum of `counts[row]`
    counts: Float32Array  # [row, slot]
    weights: Float32Array  # [row, slot]
    view_counts: Float32Array  # [page]; the last element is the sum over all pages
    pair_counts: Float32Array  # by `get_pair_index`: how often a page came soon after another

    @classmethod
    def create_empty(cls, outcomes: Int32Array, view_count: int) -> Self:
        """Return a zeroed table sized for `view_count` page views, up to `MAX_SHARED_ROWS`."""
        shared_row_count = min(MAX_SHARED_ROWS, 1 << (4 * view_count + 1024).bit_length())
        row_count = len(outcomes) + shared_row_count
        return cls(
            outcomes,
            np.zeros(row_count, np.int64),
            np.zeros(row_count, np.float32),
            np.zeros((row_count, SLOT_COUNT), np.float32),
            np.zeros((row_count, SLOT_COUNT), np.float32),
            np.zeros(len(outcomes) + 1, np.float32),
            np.zeros(4 * shared_row_count, np.float32),
        )

    def count_transitions(self) -> Float32Array:
        """Return, by page, how often one of its listed successors followed it."""
        counts: Float32Array = self.counts[: len(self.outcomes), OTHER_CLASS + 1 :].sum(axis=1)
        return counts


class ContextMatches(NamedTuple):
    """Reusable workspace that holds the contexts of one page view."""

    rows: Int32Array  # [context]: its table row, or NONE
    earlier_pages: Int32Array  # [context]: the earlier page; set for gapped contexts only


@inline_unsigned
def _combine_hash(key: int, value: int) -> int:
    key = (key ^ (value + 7)) * 0x2545F4914F6CDD1D
    return key ^ (key >> 29 & 0x7FFFFFFFF)


@inline_unsigned
def get_pair_index(table: ContextTable, earlier_page: int, later_page: int) -> int:
    """Return the index of a pair of pages in `table.pair_counts`. Pairs may collide."""
    key = _combine_hash(_combine_hash(2, earlier_page), later_page)
    return key >> 20 & len(table.pair_counts) - 1


@inline_unsigned
def _get_first_row(table: ContextTable, key: int) -> int:
    """Return the first row of the set of `key`."""
    page_count = len(table.outcomes)
    return page_count + (key >> 20 & len(table.keys) - page_count - _ROWS_PER_SET)


@inline_unsigned
def _prefetch_row(table: ContextTable, row: int) -> None:
    for index in (row * SLOT_COUNT, (row + 1) * SLOT_COUNT - 1):
        prefetch_element(table.counts, index)
        prefetch_element(table.weights, index)


@inline_unsigned
def _prefetch_set(table: ContextTable, key: int) -> None:
    row = _get_first_row(table, key)
    prefetch_element(table.keys, row)
    prefetch_element(table.totals, row)


@inline_unsigned
def _extend_ngram_key(key: int, trail: Int32Array, lag: int) -> int:
    """Add to `key` the page that is `lag` views before the last one of `trail`."""
    return _combine_hash(key, trail[len(trail) - 1 - lag] if lag < len(trail) else _SESSION_START)


@inline_unsigned
def _compute_session_key(page_key: int, trail: Int32Array, context: int) -> int:
    """Return the key of `context`, which is ENTRY_CONTEXT, DEPTH_CONTEXT or SKIP_CONTEXT."""
    third_last_page = trail[len(trail) - 3] if len(trail) >= 3 else _SESSION_START
    depth = (np.float32(len(trail)).view(np.int32) >> 23) - 127  # log2, rounded down
    values: Any = (np.int64(trail[0]), depth, third_last_page)
    return _combine_hash(_combine_hash(page_key, -context - 8), values[context - ENTRY_CONTEXT])


@inline_unsigned
def _compute_gapped_key(page_key: int, earlier_page: int) -> int:
    return _combine_hash(_combine_hash(page_key, -8), earlier_page)


@inline_unsigned
def prefetch_contexts(table: ContextTable, trail: Int32Array) -> None:
    """Start loading into the CPU cache what `find_contexts` reads for `trail`."""
    last = len(trail) - 1
    _prefetch_row(table, trail[last])
    for slot in (0, SLOT_COUNT - 1):
        prefetch_element(table.outcomes, trail[last] * SLOT_COUNT + slot)
    key = page_key = _combine_hash(1, trail[last])
    for lag in range(1, min(NGRAM_ORDER_COUNT, last + 2)):
        key = _extend_ngram_key(key, trail, lag)
        _prefetch_set(table, key)
    for context in range(ENTRY_CONTEXT, FIRST_GAPPED_CONTEXT):
        _prefetch_set(table, _compute_session_key(page_key, trail, context))
    for view in range(max(0, last - MAX_CONTEXT_COUNT + FIRST_GAPPED_CONTEXT), last):
        _prefetch_set(table, _compute_gapped_key(page_key, trail[view]))


@inline_unsigned
def _find_row(table: ContextTable, key: int, insert: bool) -> int:
    """Return the shared row of `key`.

    If there is none, return NONE or, with `insert`, reset and return the row of its set that has
    the lowest total.
    """
    first_row = evicted_row = _get_first_row(table, key)
    for row in range(first_row, first_row + _ROWS_PER_SET):
        if table.keys[row] == key:
            _prefetch_row(table, row)
            return row
        if table.totals[row] < table.totals[evicted_row]:
            evicted_row = row
    if not insert:
        return NONE
    table.keys[evicted_row] = key
    table.totals[evicted_row] = 0
    store_vector(table.counts, evicted_row, 0, fill_slots(0))
    store_vector(table.weights, evicted_row, 0, fill_slots(0))
    return evicted_row


@inline_unsigned
def find_contexts(
    table: ContextTable, trail: Int32Array, whole: bool, insert: bool, matches: ContextMatches
) -> int:
    """Write the rows of the contexts of `trail` to `matches` and return the context count.

    `whole` is False if `trail` lacks the start of its session. With `insert`, missing rows are
    created, but a longer context only after the next shorter one has been observed.
    """
    last, rows = len(trail) - 1, matches.rows
    rows[0] = trail[last]
    key = page_key = _combine_hash(1, trail[last])
    for lag in range(1, NGRAM_ORDER_COUNT):
        rows[lag] = NONE
        if lag <= last + whole and rows[lag - 1] != NONE:
            key = _extend_ngram_key(key, trail, lag)
            rows[lag] = _find_row(table, key, insert and table.totals[rows[lag - 1]] > 0)
    insert = insert and table.totals[rows[0]] > 0
    for context in range(ENTRY_CONTEXT, FIRST_GAPPED_CONTEXT):
        key = _compute_session_key(page_key, trail, context)
        rows[context] = _find_row(table, key, insert) if whole else NONE
    context_count = FIRST_GAPPED_CONTEXT
    for view in range(last - 1, max(last - MAX_LOOKBACK_VIEWS, 0) - 1, -1):
        is_new = trail[view] != NONE and context_count < MAX_CONTEXT_COUNT
        for context in range(FIRST_GAPPED_CONTEXT, context_count):
            is_new &= matches.earlier_pages[context] != trail[view]
        if is_new:
            matches.earlier_pages[context_count] = trail[view]
            key = _compute_gapped_key(page_key, trail[view])
            rows[context_count] = _find_row(table, key, insert)
            context_count += 1
    return context_count


@inline_unsigned
def mark_slot(slot: int) -> FloatVector:
    """Return 1 in `slot` and 0 in the other lanes."""
    return load_slots(_SLOT_INDICES, 0, 0) == slot


@inline_unsigned
def compute_log_linear_probabilities(
    table: ContextTable, context_count: int, matches: ContextMatches
) -> FloatVector:
    """Return the page's counts, scaled by the weights of its contexts and normalized."""
    logits = fill_slots(0)
    for context in range(context_count):
        if matches.rows[context] != NONE:
            logits += load_slots(table.weights, matches.rows[context], 0)
    counts = load_slots(table.counts, matches.rows[0], 0) + mark_slot(OTHER_CLASS)
    scores = counts * estimate_exponentials(logits)
    return scores / sum_lanes(scores)


@inline_unsigned
def find_outcome_slot(table: ContextTable, page: int, next_page: int) -> int:
    """Return the slot of `next_page` among the outcomes of `page`, or `OTHER_CLASS`."""
    is_match = load_slots(table.outcomes, page, 0) == next_page
    return int(sum_lanes(is_match * load_slots(_SLOT_INDICES, 0, 0))) * (next_page != NONE)


@inline_unsigned
def record_transition(
    table: ContextTable, trail: Int32Array, next_page: int, matches: ContextMatches
) -> None:
    """Update counts and weights with the observation that `next_page` followed `trail`.

    `trail` starts at the start of its session. `next_page` is NONE at the end of the session.
    """
    page = trail[len(trail) - 1]
    context_count = find_contexts(table, trail, True, True, matches)
    is_outcome = mark_slot(find_outcome_slot(table, page, next_page))
    errors = is_outcome - compute_log_linear_probabilities(table, context_count, matches)
    for context in range(context_count):
        row = matches.rows[context]
        if row != NONE:
            counts = load_slots(table.counts, row, 0) + is_outcome
            steps = errors * _LEARNING_RATE / compute_square_roots(counts + 1)
            table.totals[row] += 1
            store_vector(table.counts, row, 0, counts)
            store_vector(table.weights, row, 0, load_slots(table.weights, row, 0) + steps)
    table.view_counts[page] += 1
    table.view_counts[len(table.outcomes)] += 1
    if next_page != NONE:
        for context in range(FIRST_GAPPED_CONTEXT, context_count):
            pair_index = get_pair_index(table, matches.earlier_pages[context], next_page)
            table.pair_counts[pair_index] += 1 / (context_count - FIRST_GAPPED_CONTEXT)
