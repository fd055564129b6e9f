"""Vectors with one lane for each outcome slot of a page, and the functions of them."""

import math

from graphmine_stream.jit.decorators import inline_unsigned
from graphmine_stream.jit.float_vectors import (
    FloatVector,
    define_vector_length,
    get_bit_patterns,
    select_maximum,
    select_minimum,
)

SLOT_COUNT = 24

load_slots, fill_slots = define_vector_length(SLOT_COUNT)

_MAX_LOGIT = 30
_SQUARING_COUNT = 10


@inline_unsigned
def estimate_logs(values: FloatVector) -> FloatVector:
    """Return ln(`values` + 1e-4) to within 0.06, which is precise enough for a feature."""
    return get_bit_patterns(values + 1e-4) * (math.log(2) / 2**23) - 127 * math.log(2)


@inline_unsigned
def estimate_exponentials(logits: FloatVector) -> FloatVector:
    """Return e to the power of `logits`, clamped to ±30. The error is about 1% at ±5."""
    clamped = select_minimum(select_maximum(logits, -_MAX_LOGIT), _MAX_LOGIT)
    powers = clamped * 0.5**_SQUARING_COUNT + 1
    for _ in range(_SQUARING_COUNT):
        powers *= powers
    return powers
