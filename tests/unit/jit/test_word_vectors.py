"""The word vectors against Python's integers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphmine_stream.jit.decorators import kernel
from graphmine_stream.jit.word_vectors import (
    LANE_COUNT,
    count_lane_bits,
    fill_words,
    has_set_bits,
    load_words,
    store_words,
    sum_words,
)

WORD_MASK = 2**64 - 1
LANES = st.lists(st.integers(0, WORD_MASK), min_size=LANE_COUNT, max_size=LANE_COUNT)


@kernel
def apply_operations(words, start, weights):
    vector = load_words(words, start)
    store_words(words, start, ((vector ^ -1) + (vector << 1) | vector >> 63) & fill_words(-3))
    return sum_words(count_lane_bits(vector) * load_words(weights, 0)), has_set_bits(vector)


@given(LANES)
def test_operations_match_integers(lanes):
    words, weights = np.array([7, *lanes], np.uint64), [2**32 - 1, 0, 1, 5]
    result = apply_operations(words.view(np.int64), 1, np.array(weights, np.uint32))
    bit_counts = (lane.bit_count() * weight for lane, weight in zip(lanes, weights, strict=True))
    assert result == (sum(bit_counts), any(lanes))
    expected = [(~lane + 2 * lane | lane >> 63) & -3 & WORD_MASK for lane in lanes]
    assert words.tolist() == [7, *expected]


def test_last_lane_is_bounds_checked():
    with pytest.raises(IndexError):
        apply_operations(np.zeros(LANE_COUNT, np.int64), 1, np.zeros(LANE_COUNT, np.uint32))
