"""Comparison of parsed batches."""

import numpy as np


def assert_batches_equal(actual, expected):
    """Assert equal content, and that the arrays of `actual` are aligned and writeable."""
    actual_arrays, expected_arrays = (
        (*batch.requests, *batch.names, batch.times) for batch in (actual, expected)
    )
    for actual_array, expected_array in zip(actual_arrays, expected_arrays, strict=True):
        np.testing.assert_array_equal(actual_array, expected_array, strict=True)
        assert actual_array.flags.aligned and actual_array.flags.writeable
    assert actual.line_counts == expected.line_counts
