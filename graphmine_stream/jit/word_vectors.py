"""Vectors of `LANE_COUNT` unsigned 64-bit words for kernels, which LLVM keeps in SIMD registers.

A vector is an immutable value. `&`, `|`, `^`, `+`, `*`, `<<` and `>>` apply to each lane, and take
another vector or an integer on the right. Loads and stores honour Numba's bounds checks.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

type WordVector = Any

LANE_COUNT = 4

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_REGISTER = ir.VectorType(_INT64, LANE_COUNT)


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("WordVector")


_VECTOR = _VectorType()


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector_type: _VectorType) -> None:
        super().__init__(manager, vector_type, _REGISTER)


def _to_register(builder: Any, value: Any) -> Any:
    """Return a vector as it is, and repeat an int64 in each lane."""
    if value.type == _REGISTER:
        return value
    register = builder.insert_element(_REGISTER(None), value, _INT32(0))
    return builder.shuffle_vector(register, register, ir.VectorType(_INT32, LANE_COUNT)(None))


def _get_pointer(context: Any, builder: Any, array_type: Any, value: Any, start: Any) -> Any:
    array = context.make_array(array_type)(context, builder, value)
    if context.enable_boundscheck:
        for index in (start, builder.add(start, _INT64(LANE_COUNT - 1))):
            cgutils.do_boundscheck(context, builder, index, array.nitems)
    lanes_type = ir.VectorType(context.get_data_type(array_type.dtype), LANE_COUNT)
    return builder.bitcast(builder.gep(array.data, [start]), lanes_type.as_pointer())


def _is_contiguous(array_type: Any, *dtypes: Any) -> bool:
    return (array_type.ndim, array_type.layout) == (1, "C") and array_type.dtype in dtypes


def _resolve_load(_: Any, words: Any, start: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = builder.load(_get_pointer(context, builder, words, *values), align=4)
        return lanes if lanes.type == _REGISTER else builder.zext(lanes, _REGISTER)

    is_valid = _is_contiguous(words, types.int64, types.uint32)
    return (_VECTOR(words, types.int64), generate_code) if is_valid else None


def _resolve_store(_: Any, words: Any, start: Any, vector: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _get_pointer(context, builder, words, *values[:2]), align=8)

    is_valid = _is_contiguous(words, types.int64)
    return (types.void(words, types.int64, _VECTOR), generate_code) if is_valid else None


load_words: Callable[[Any, int], WordVector] = intrinsic(_resolve_load)
"""`load_words(words, start)` reads from a contiguous array of int64 or uint32."""
store_words: Callable[[Any, int, WordVector], None] = intrinsic(_resolve_store)
"""`store_words(words, start, vector)` writes to a contiguous array of int64."""


def _define_unary(signature: Any) -> Callable[[Any], Callable[[Any], Any]]:
    """Return a decorator that turns `emit_ir(builder, value)` into an intrinsic of `signature`."""

    def create_intrinsic(emit_ir: Any) -> Any:
        @functools.wraps(emit_ir)
        def resolve_signature(_: Any, value: Any) -> Any:
            return signature, lambda _, builder, __, values: emit_ir(builder, *values)

        return intrinsic(resolve_signature)

    return create_intrinsic


def _call_llvm(builder: Any, name: str, return_type: Any, register: Any) -> Any:
    function_type = ir.FunctionType(return_type, [_REGISTER])
    full_name = f"llvm.{name}.v{LANE_COUNT}i64"
    function = cgutils.get_or_insert_function(builder.module, function_type, full_name)
    return builder.call(function, [register])


@_define_unary(_VECTOR(types.int64))
def fill_words(builder: Any, word: Any) -> Any:
    """Return a vector with `word` in each lane."""
    return _to_register(builder, word)


@_define_unary(_VECTOR(_VECTOR))
def count_lane_bits(builder: Any, vector: Any) -> Any:
    """Return the number of set bits in each lane."""
    return _call_llvm(builder, "ctpop", _REGISTER, vector)


@_define_unary(types.int64(_VECTOR))
def sum_words(builder: Any, vector: Any) -> Any:
    """Return the sum of the lanes."""
    return _call_llvm(builder, "vector.reduce.add", _INT64, vector)


@_define_unary(types.boolean(_VECTOR))
def has_set_bits(builder: Any, vector: Any) -> Any:
    """Return whether any lane is not 0."""
    return cgutils.is_not_null(builder, _call_llvm(builder, "vector.reduce.or", _INT64, vector))


def _define_operator(function: Any, instruction: str) -> None:
    def resolve_type(left: Any, right: Any) -> Any:
        return _VECTOR if left == _VECTOR else None

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        right, right_type = values[1], signature.args[1]
        if right_type != _VECTOR:
            right = context.cast(builder, right, right_type, types.int64)
        return getattr(builder, instruction)(values[0], _to_register(builder, right))

    type_callable(function)(lambda _: resolve_type)
    for right_class in (_VectorType, types.Integer):
        lower_builtin(function, _VectorType, right_class)(generate_code)


for _function, _instruction in (
    (operator.and_, "and_"),
    (operator.or_, "or_"),
    (operator.xor, "xor"),
    (operator.add, "add"),
    (operator.mul, "mul"),
    (operator.lshift, "shl"),
    (operator.rshift, "lshr"),
):
    _define_operator(_function, _instruction)
