"""Deferred functions: results, errors, and compilation at the first call."""

import numpy as np
import pytest

from graphmine_stream.jit import deferred_calls
from graphmine_stream.jit.decorators import deferred, inline, inline_unsigned, kernel

type Item = tuple[int, bool]


@deferred
@inline
def read_item(values, index) -> Item:
    return values[index], index < 0


@deferred
@inline_unsigned
def copy_last_item(values) -> None:
    values[0] = read_item(values, -1)[0]


@deferred
@inline
def return_list(value) -> list:
    return [value]


@deferred
@inline
def negate_value(value) -> int:
    return -value


@kernel
def call_read_item(values, index):
    return read_item(values, index)


@kernel
def call_copy_last_item(values):
    copy_last_item(values)


@kernel
def call_return_list():
    return return_list(1)


@kernel
def negate_if_positive(value):
    return negate_value(value) if value > 0 else value


@pytest.mark.parametrize("dtype", [np.uint8, np.int64])
def test_each_argument_type_has_its_own_overload(dtype):
    assert call_read_item(np.array([5, 6, 7], dtype), 1) == (6, False)
    assert call_read_item(np.array([5, 6, 7], dtype), -1) == (7, True)


def test_deferred_function_calls_another():
    values = np.array([5, 6, 7])
    call_copy_last_item(values)
    assert values.tolist() == [7, 6, 7]


def test_bounds_error_reaches_the_caller():
    with pytest.raises(IndexError):
        call_read_item(np.array([5]), 1)


def test_unsupported_return_annotation_is_refused():
    with pytest.raises(TypeError, match="returns scalars"):
        call_return_list()


def test_function_is_loaded_when_reached_and_again_after_an_interrupt(monkeypatch):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    assert negate_if_positive(-2) == -2
    with monkeypatch.context() as patch:
        patch.setattr(deferred_calls, "_load_address", raise_interrupt)
        assert negate_if_positive(-3) == -3
        with pytest.raises(KeyboardInterrupt):
            negate_if_positive(3)
    assert negate_if_positive(3) == -3
