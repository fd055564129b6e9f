"""Fixed-length float32 vectors for kernels, which LLVM keeps in SIMD registers.

Numba vectorizes neither a sum of floats nor a short loop over arrays that may overlap. A vector is
an immutable value. `+`, `-`, `*`, `/`, `>` and `==` apply to each lane, and take another vector or
a number on the right; a comparison gives 1 or 0. Loads and stores honour Numba's bounds checks.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing import templates
from numba.extending import intrinsic, lower_builtin, models, register_model

type FloatVector = Any

_REGISTER_LANES = 8
_INT32 = ir.IntType(32)
# A vector is an array of these. LLVM would split a single vector of 24 lanes into scalars.
_REGISTER = ir.VectorType(ir.FloatType(), _REGISTER_LANES)


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, lane_count: int) -> None:
        super().__init__(f"FloatVector({lane_count})")
        self.register_count = lane_count // _REGISTER_LANES


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector_type: _VectorType) -> None:
        super().__init__(manager, vector_type, ir.ArrayType(_REGISTER, vector_type.register_count))


def _select_lanes(builder: Any, register: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(register, register, ir.VectorType(_INT32, len(lanes))(lanes))


def _list_registers(context: Any, builder: Any, value_type: Any, value: Any, count: int) -> Any:
    """Return the `count` registers of `value`, which is repeated in each lane if it is a number."""
    if isinstance(value_type, _VectorType):
        return cgutils.unpack_tuple(builder, value)
    number = context.cast(builder, value, value_type, types.float32)
    register = builder.insert_element(_REGISTER(None), number, _INT32(0))
    return [_select_lanes(builder, register, [0] * _REGISTER_LANES)] * count


def _list_pointers(context: Any, builder: Any, signature: Any, values: Any, count: int) -> Any:
    """Return the addresses of `count` registers, from the arguments (matrix, row, first column)."""
    matrix_type = signature.args[0]
    matrix = context.make_array(matrix_type)(context, builder, values[0])
    row, column = (context.cast(builder, values[i], signature.args[i], types.intp) for i in (1, 2))
    if context.enable_boundscheck:
        row_count, column_count = cgutils.unpack_tuple(builder, matrix.shape)
        last_column = builder.add(column, column.type(count * _REGISTER_LANES - 1))
        for index, size in ((row, row_count), (column, column_count), (last_column, column_count)):
            cgutils.do_boundscheck(context, builder, index, size)
    address = cgutils.get_item_pointer(context, builder, matrix_type, matrix, [row, column])
    register_type = ir.VectorType(context.get_data_type(matrix_type.dtype), _REGISTER_LANES)
    first = builder.bitcast(address, register_type.as_pointer())
    return [builder.gep(first, [_INT32(index)]) for index in range(count)]


def _is_matrix(value_type: Any, *dtypes: Any) -> bool:
    if not isinstance(value_type, types.Array):
        return False
    return (value_type.ndim, value_type.layout) == (2, "C") and value_type.dtype in dtypes


def define_vector_length(lane_count: int) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Return the intrinsics `load(matrix, row, first_column)` and `fill(number)` for one length.

    `lane_count` is a multiple of 8. The matrix is C-contiguous, of float32 or int32.
    """
    vector_type = _VectorType(lane_count)
    count = vector_type.register_count

    def load_vector(_: Any, matrix: Any, row: Any, first_column: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pointers = _list_pointers(context, builder, signature, values, count)
            registers = [builder.load(pointer, align=4) for pointer in pointers]
            if matrix.dtype == types.int32:
                registers = [builder.sitofp(register, _REGISTER) for register in registers]
            return cgutils.pack_array(builder, registers)

        is_valid = _is_matrix(matrix, types.float32, types.int32)
        return (vector_type(matrix, row, first_column), generate_code) if is_valid else None

    def fill_vector(_: Any, number: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            registers = _list_registers(context, builder, signature.args[0], values[0], count)
            return cgutils.pack_array(builder, registers)

        return vector_type(number), generate_code

    return intrinsic(load_vector), intrinsic(fill_vector)


def _resolve_store(_: Any, matrix: Any, row: Any, first_column: Any, vector: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointers = _list_pointers(context, builder, signature, values, vector.register_count)
        for pair in zip(cgutils.unpack_tuple(builder, values[3]), pointers, strict=True):
            builder.store(*pair, align=4)

    is_valid = _is_matrix(matrix, types.float32)
    return (types.void(matrix, row, first_column, vector), generate_code) if is_valid else None


def _resolve_sum(_: Any, vector: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        total = functools.reduce(builder.fadd, cgutils.unpack_tuple(builder, values[0]))
        while half := total.type.count // 2:
            halves = (_select_lanes(builder, total, [*range(i, i + half)]) for i in (0, half))
            total = builder.fadd(*halves)
        return builder.extract_element(total, _INT32(0))

    return types.float32(vector), generate_code


store_vector: Callable[..., None] = intrinsic(_resolve_store)
"""`store_vector(matrix, row, first_column, vector)` writes to a C-contiguous float32 matrix."""
sum_lanes: Callable[[FloatVector], float] = intrinsic(_resolve_sum)


def _define_unary(emit_ir: Any) -> Callable[[FloatVector], FloatVector]:
    """Return the intrinsic that applies `emit_ir(builder, register)` to a vector."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        registers = cgutils.unpack_tuple(builder, values[0])
        return cgutils.pack_array(builder, [emit_ir(builder, register) for register in registers])

    def resolve_signature(_: Any, vector: Any) -> Any:
        return vector(vector), generate_code

    function: Callable[[FloatVector], FloatVector] = intrinsic(resolve_signature)
    return function


@_define_unary
def compute_square_roots(builder: Any, register: Any) -> Any:
    function_type = ir.FunctionType(_REGISTER, [_REGISTER])
    function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.sqrt.v8f32")
    return builder.call(function, [register])


@_define_unary
def get_bit_patterns(builder: Any, register: Any) -> Any:
    """Return each lane's bits as an int32, converted to a float."""
    integers = builder.bitcast(register, ir.VectorType(_INT32, _REGISTER_LANES))
    return builder.sitofp(integers, _REGISTER)


def select_maximum(left: FloatVector, right: FloatVector | float) -> FloatVector:
    """Return the greater value of each lane. For kernels only."""


def select_minimum(left: FloatVector, right: FloatVector | float) -> FloatVector:
    """Return the lesser value of each lane. For kernels only."""


def _define_binary(functions: tuple[Any, ...], instruction: str) -> None:
    """Implement `functions` by an LLVM instruction, a comparison, or "select" and a comparison."""

    class Template(templates.AbstractTemplate):  # type: ignore[misc]
        def generic(self, arguments: Any, _: Any) -> Any:
            if not isinstance(left := arguments[0], _VectorType):
                return None
            is_number = isinstance(right := arguments[1], types.Number | types.Boolean)
            return left(left, types.unliteral(right)) if is_number or right == left else None

    def emit_ir(builder: Any, left: Any, right: Any) -> Any:
        if instruction.isalpha():
            return getattr(builder, instruction)(left, right, flags=["contract"])
        mask = builder.fcmp_ordered(instruction.removeprefix("select "), left, right)
        if instruction.startswith("select"):
            return builder.select(mask, left, right)
        return builder.select(mask, _REGISTER([1.0] * _REGISTER_LANES), _REGISTER(None))

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left = cgutils.unpack_tuple(builder, values[0])
        right = _list_registers(context, builder, signature.args[1], values[1], len(left))
        pairs = zip(left, right, strict=True)
        return cgutils.pack_array(builder, [emit_ir(builder, *pair) for pair in pairs])

    for function in functions:
        templates.infer_global(function)(Template)
        lower_builtin(function, _VectorType, types.Any)(generate_code)


_define_binary((operator.add, operator.iadd), "fadd")
_define_binary((operator.sub, operator.isub), "fsub")
_define_binary((operator.mul, operator.imul), "fmul")
_define_binary((operator.truediv, operator.itruediv), "fdiv")
_define_binary((operator.gt,), ">")
_define_binary((operator.eq,), "==")
_define_binary((select_maximum,), "select >")
_define_binary((select_minimum,), "select <")
