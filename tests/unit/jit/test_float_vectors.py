"""The float vectors of kernels, against NumPy."""

import numpy as np
import pytest

from graphmine_stream.hints.slot_vectors import estimate_exponentials, estimate_logs, load_slots
from graphmine_stream.jit.decorators import kernel
from graphmine_stream.jit.float_vectors import (
    compute_square_roots,
    select_maximum,
    select_minimum,
    store_vector,
    sum_lanes,
)


@kernel
def apply_operations(floats, integers, column, output):
    left, right = load_slots(floats, 1, column), load_slots(integers, 0, 0)
    store_vector(output, 0, 0, (left + right) * left - right / 4)
    store_vector(output, 1, 0, select_maximum(left, right) + select_minimum(right, 2))
    store_vector(output, 2, 0, (left > right) + (right == -1) * 2)
    store_vector(output, 3, 0, compute_square_roots(left))
    store_vector(output, 4, 0, estimate_logs(left))
    store_vector(output, 5, 0, estimate_exponentials(right))
    return sum_lanes(left)


def test_operations_match_numpy_and_check_bounds():
    floats = np.random.default_rng(0).uniform(0, 5, (2, 27)).astype(np.float32)
    integers, output = np.arange(24, dtype=np.int32)[None] % 9 - 4, np.empty((6, 24), np.float32)
    left, right = floats[1, 3:], integers[0]
    assert apply_operations(floats, integers, 3, output) == pytest.approx(left.sum())
    expected = [
        (left + right) * left - right / 4,
        np.maximum(left, right) + np.minimum(right, 2),
        (left > right) + (right == -1) * 2,
        np.sqrt(left),
    ]
    np.testing.assert_allclose(output[:4], expected, atol=1e-5)
    np.testing.assert_allclose(output[4], np.log(left + 1e-4), atol=0.06)
    np.testing.assert_allclose(output[5], np.exp(right), rtol=0.01)
    with pytest.raises(IndexError):
        apply_operations(floats, integers, 4, output)
