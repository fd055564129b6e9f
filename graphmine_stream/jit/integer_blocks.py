"""SIMD comparison of 64 consecutive int32 values, for kernels."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_LANE_COUNT = 64
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_VECTOR = ir.VectorType(_INT32, _LANE_COUNT)


@intrinsic  # type: ignore[untyped-decorator]
def match_integers(_: Any, values: Any, start: Any, value: Any) -> Any:
    """Return a mask of the elements of the int32 `values[start : start + 64]` equal to `value`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(values)(context, builder, arguments[0])
        if context.enable_boundscheck:
            for index in (arguments[1], builder.add(arguments[1], _INT64(_LANE_COUNT - 1))):
                cgutils.do_boundscheck(context, builder, index, array.nitems)
        pointer = builder.bitcast(builder.gep(array.data, [arguments[1]]), _VECTOR.as_pointer())
        first_lane = builder.insert_element(_VECTOR(None), arguments[2], _INT64(0))
        all_lanes = builder.shuffle_vector(first_lane, first_lane, _VECTOR(None))
        is_equal = builder.icmp_unsigned("==", builder.load(pointer, align=4), all_lanes)
        return builder.bitcast(is_equal, _INT64)

    is_supported = values.dtype == types.int32 and values.layout == "C"
    return (types.int64(values, types.int64, types.int32), generate_code) if is_supported else None
