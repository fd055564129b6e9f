"""Intrinsics that copy and compare NumPy records, for use in kernels.

Numba assigns a record one byte at a time, and compiles a `literal_unroll` over its fields to a loop
with a jump table.
"""

from collections.abc import Sequence
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def _store_field(builder: Any, record_type: Any, record: Any, field: str, value: Any) -> None:
    offset = record_type.offset(field)
    builder.store(value, cgutils.get_record_member(builder, record, offset, value.type), align=1)


@intrinsic  # type: ignore[untyped-decorator]
def copy_record(_: Any, source: Any, target: Any) -> Any:
    """Copy the record `source` to `target`, another record of the same dtype."""

    def generate_code(context: Any, builder: Any, _: Any, values: Any) -> None:
        cgutils.raw_memcpy(builder, values[1], values[0], cgutils.intp_t(source.size), 1)

    return (types.void(source, target), generate_code) if source == target else None


@intrinsic  # type: ignore[untyped-decorator]
def copy_common_fields(_: Any, source: Any, target: Any) -> Any:
    """Copy each field that both records have. Its type must be the same in both."""
    fields = [field for field in source.fields if field in target.fields]

    def generate_code(context: Any, builder: Any, _: Any, values: Any) -> None:
        for field in fields:
            value_type = context.get_data_type(source.typeof(field))
            pointer = cgutils.get_record_member(
                builder, values[0], source.offset(field), value_type
            )
            _store_field(builder, target, values[1], field, builder.load(pointer, align=1))

    is_valid = all(source.typeof(field) == target.typeof(field) for field in fields)
    return (types.void(source, target), generate_code) if is_valid else None


@intrinsic  # type: ignore[untyped-decorator]
def copy_row(_: Any, columns: Any, row: Any, target: Any) -> Any:
    """Copy element `row` of a tuple of n arrays to the last n fields of the record `target`."""
    fields = [*target.fields][-len(columns) :]

    def generate_code(context: Any, builder: Any, _: Any, values: Any) -> None:
        arrays = cgutils.unpack_tuple(builder, values[0])
        for field, array_type, value in zip(fields, columns, arrays, strict=True):
            array = context.make_array(array_type)(context, builder, value)
            pointer = cgutils.get_item_pointer(context, builder, array_type, array, [values[1]])
            _store_field(builder, target, values[2], field, builder.load(pointer, align=1))

    is_valid = [column.dtype for column in columns] == [*map(target.typeof, fields)]
    return (types.void(columns, types.intp, target), generate_code) if is_valid else None


def define_mismatch_finder(fields: Sequence[str]) -> Any:
    """Return an intrinsic that takes two records of one dtype and compares their integer `fields`.

    It returns both values of the first field that differs, or an equal pair, as int64.
    """

    def resolve_signature(_: Any, left: Any, right: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, records: Any) -> Any:
            def load_field(record: Any, field: str) -> Any:
                value_type = context.get_data_type(left.typeof(field))
                pointer = cgutils.get_record_member(builder, record, left.offset(field), value_type)
                value = builder.load(pointer, align=1)
                return context.cast(builder, value, left.typeof(field), types.int64)

            result = [context.get_constant(types.int64, 0)] * 2
            for field in reversed(fields):
                pair = [load_field(record, field) for record in records]
                differs = builder.icmp_unsigned("!=", *pair)
                result = [builder.select(differs, *both) for both in zip(pair, result, strict=True)]
            return context.make_tuple(builder, signature.return_type, result)

        signature = types.UniTuple(types.int64, 2)(left, right)
        return (signature, generate_code) if left == right else None

    return intrinsic(resolve_signature)
