"""SIMD, bit and prefetch instructions for kernels.

A word is a little-endian int64, and a block is `BLOCK_BYTES` bytes. Word and block operations
access memory past the span of interest, so every text buffer ends in `PADDING_BYTES` unused bytes.
They honour Numba's bounds checks. Kernels omit the first parameter, `builder`.
"""

import functools
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

BLOCK_BYTES = 64
PADDING_BYTES = 4 * BLOCK_BYTES

# An unsigned index removes Numba's test for a negative one.
to_unsigned = cast(Callable[[Any], int], np.uint64)
to_signed = cast(Callable[[Any], int], np.int64)

_INT8, _INT32, _INT64, _INT128 = map(ir.IntType, (8, 32, 64, 128))
_BLOCK_VECTOR = ir.VectorType(_INT8, BLOCK_BYTES)
_INTEGER_TYPES = (types.Integer, types.Boolean, types.IntEnumMember)


def _define_intrinsic(return_type: Any) -> Callable[[Any], Callable[..., int]]:
    """Return a decorator that turns `emit_ir(builder, *arguments)` into a Numba intrinsic.

    `emit_ir` receives integers as int64 values and arrays as `_ArrayArgument` objects.
    """

    def create_intrinsic(emit_ir: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            arguments = [
                _ArrayArgument(context, builder, value_type, value)
                if isinstance(value_type, types.Array)
                else value
                for value_type, value in zip(signature.args, values, strict=True)
            ]
            return emit_ir(builder, *arguments)

        @functools.wraps(emit_ir)
        def resolve_signature(_: Any, *argument_types: Any) -> Any:
            widened_types = (
                types.int64 if isinstance(argument_type, _INTEGER_TYPES) else argument_type
                for argument_type in argument_types
            )
            return return_type(*widened_types), generate_code

        return intrinsic(resolve_signature)

    return create_intrinsic


class _ArrayArgument:
    """Emits unaligned word and block accesses to an array, with optional bounds checks."""

    def __init__(self, context: Any, builder: Any, array_type: Any, value: Any) -> None:
        self.context, self.builder = context, builder
        self.array = context.make_array(array_type)(context, builder, value)

    def get_pointer(self, offset: Any, value_type: Any) -> Any:
        if self.context.enable_boundscheck:
            byte_count = BLOCK_BYTES if value_type is _BLOCK_VECTOR else 8
            for index in (offset, self.builder.add(offset, _INT64(byte_count - 1))):
                cgutils.do_boundscheck(self.context, self.builder, index, self.array.nitems)
        address = self.builder.gep(self.array.data, [offset])
        return self.builder.bitcast(address, value_type.as_pointer())

    def load_value(self, offset: Any, value_type: Any) -> Any:
        return self.builder.load(self.get_pointer(offset, value_type), align=1)


def _broadcast_byte(builder: Any, byte: Any) -> Any:
    vector = builder.insert_element(_BLOCK_VECTOR(None), builder.trunc(byte, _INT8), _INT64(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, BLOCK_BYTES)(None))


@_define_intrinsic(types.int64)
def load_word(builder: Any, text: Any, offset: Any) -> Any:
    """Return the eight bytes at `offset`."""
    return text.load_value(offset, _INT64)


@_define_intrinsic(types.void)
def store_word(builder: Any, text: Any, offset: Any, word: Any) -> Any:
    """Write eight bytes at `offset`."""
    builder.store(word, text.get_pointer(offset, _INT64), align=1)


@_define_intrinsic(types.void)
def copy_block(builder: Any, source: Any, start: Any, target: Any, target_start: Any) -> Any:
    """Copy one block from `source[start:]` to `target[target_start:]`."""
    block = source.load_value(start, _BLOCK_VECTOR)
    builder.store(block, target.get_pointer(target_start, _BLOCK_VECTOR), align=1)


@_define_intrinsic(types.void)
def prefetch_element(builder: Any, elements: Any, index: Any) -> Any:
    """Start loading `elements[index]` into the CPU cache. An index out of bounds is harmless."""
    address = builder.bitcast(builder.gep(elements.array.data, [index]), _INT8.as_pointer())
    function_type = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
    function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
    for_reading, high_locality, data_cache = _INT32(0), _INT32(3), _INT32(1)
    builder.call(function, [address, for_reading, high_locality, data_cache])


@_define_intrinsic(types.int64)
def match_bytes(builder: Any, text: Any, offset: Any, byte_values: Any) -> Any:
    """Return a mask of the bytes in the block at `offset` that are in the tuple `byte_values`."""
    block = text.load_value(offset, _BLOCK_VECTOR)
    comparisons = [
        builder.icmp_unsigned("==", block, _broadcast_byte(builder, byte))
        for byte in cgutils.unpack_tuple(builder, byte_values)
    ]
    return builder.bitcast(functools.reduce(builder.or_, comparisons), _INT64)


@_define_intrinsic(types.int64)
def compare_blocks(builder: Any, left: Any, left_start: Any, right: Any, right_start: Any) -> Any:
    """Return a mask of the bytes in which two blocks differ."""
    left_block = left.load_value(left_start, _BLOCK_VECTOR)
    right_block = right.load_value(right_start, _BLOCK_VECTOR)
    return builder.bitcast(builder.icmp_unsigned("!=", left_block, right_block), _INT64)


@_define_intrinsic(types.int64)
def match_byte_range(builder: Any, text: Any, offset: Any, low: Any, high: Any) -> Any:
    """Return a mask of the bytes in the block at `offset` with `low <= byte <= high`."""
    shifted = builder.sub(text.load_value(offset, _BLOCK_VECTOR), _broadcast_byte(builder, low))
    width = _broadcast_byte(builder, builder.sub(high, low))
    return builder.bitcast(builder.icmp_unsigned("<=", shifted, width), _INT64)


@_define_intrinsic(types.int64)
def find_lowest_bit(builder: Any, mask: Any) -> Any:
    """Return the index of the lowest set bit, or 64 if `mask` is 0."""
    return builder.cttz(mask, cgutils.false_bit)


@_define_intrinsic(types.int64)
def find_highest_bit(builder: Any, mask: Any) -> Any:
    """Return the index of the highest set bit, or -1 if `mask` is 0."""
    return builder.sub(_INT64(63), builder.ctlz(mask, cgutils.false_bit))


@_define_intrinsic(types.int64)
def count_bits(builder: Any, mask: Any) -> Any:
    """Return the number of set bits."""
    return builder.ctpop(mask)


@_define_intrinsic(types.int64)
def make_low_mask(builder: Any, bit_count: Any) -> Any:
    """Return a word with its `bit_count` lowest bits set; all 64 if `bit_count` is 64 or more."""
    mask = builder.not_(builder.shl(_INT64(-1), bit_count))
    return builder.select(builder.icmp_unsigned("<", bit_count, _INT64(64)), mask, _INT64(-1))


@_define_intrinsic(types.int64)
def apply_optimization_barrier(builder: Any, word: Any) -> Any:
    """Return `word`, and keep LLVM from converting the arithmetic behind it into branches."""
    return builder.asm(ir.FunctionType(_INT64, [_INT64]), "", "=r,0", [word], side_effect=False)


@_define_intrinsic(types.int64)
def select_branchless(builder: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Return `if_true if condition else if_false`, without a branch."""
    result = builder.select(cgutils.is_not_null(builder, condition), if_true, if_false)
    result.set_metadata("unpredictable", builder.module.add_metadata([]))
    return result


@_define_intrinsic(types.int64)
def swap_bytes(builder: Any, word: Any) -> Any:
    """Return `word` with its byte order reversed."""
    return builder.bswap(word)


@_define_intrinsic(types.int64)
def fold_multiply(builder: Any, left: Any, right: Any) -> Any:
    """Return the XOR of the two halves of the unsigned 128-bit product."""
    product = builder.mul(builder.zext(left, _INT128), builder.zext(right, _INT128))
    high_half = builder.lshr(product, _INT128(64))
    return builder.trunc(builder.xor(product, high_half), _INT64)
