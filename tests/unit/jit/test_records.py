"""The record intrinsics use exactly the stated fields, whatever their alignment."""

import numpy as np
import pytest

from graphmine_stream.jit.decorators import kernel
from graphmine_stream.jit.records import (
    copy_common_fields,
    copy_record,
    copy_row,
    define_mismatch_finder,
)

PACKED_DTYPE = np.dtype([("only_packed", "u1"), ("wide", "<u8"), ("narrow", "<i2")])
ALIGNED_DTYPE = np.dtype([("narrow", "<i2"), ("only_aligned", "<i4"), ("wide", "<u8")], align=True)


@kernel
def copy_through_records(columns, row, packed, aligned):
    copy_row(columns, row, packed[0])
    copy_record(packed[0], packed[1])
    copy_common_fields(packed[1], aligned[0])


def test_values_arrive_and_other_fields_are_unchanged():
    columns = np.array([1, 2**64 - 2], np.uint64), np.array([3, -4], np.int16)
    packed = np.array([(5, 0, 0), (6, 0, 0), (7, 8, 9)], PACKED_DTYPE)
    aligned = np.array([(0, 10, 0), (11, 12, 13)], ALIGNED_DTYPE)
    copy_through_records(columns, 1, packed, aligned)
    assert packed.tolist() == [(5, 2**64 - 2, -4), (5, 2**64 - 2, -4), (7, 8, 9)]
    assert aligned.tolist() == [(-4, 10, 2**64 - 2), (11, 12, 13)]


find_mismatch = define_mismatch_finder(("narrow", "wide"))


@kernel
def compare_records(records):
    return find_mismatch(records[0], records[1])


@pytest.mark.parametrize(
    ("other", "expected"), [((1, 5, -3), (-4, -3)), ((1, 5, -4), (2, 5)), ((9, 2, -4), (0, 0))]
)
def test_the_first_differing_field_in_the_stated_order_is_returned(other, expected):
    assert compare_records(np.array([(1, 2, -4), other], PACKED_DTYPE)) == expected
