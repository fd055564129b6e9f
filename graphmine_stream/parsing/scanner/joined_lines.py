"""Detect a truncated line that the next line continues, as after a crash or concurrent writes.

Such text can match a layout, with the client of one request and the page of another.
"""

from graphmine_stream.jit.bit_iterator import iterate_set_bits
from graphmine_stream.jit.decorators import deferred, inline_unsigned
from graphmine_stream.jit.intrinsics import (
    BLOCK_BYTES,
    count_bits,
    load_word,
    make_low_mask,
    match_byte_range,
    match_bytes,
)
from graphmine_stream.parsing.fields.methods import STANDARD_METHOD_INITIALS, is_standard_method
from graphmine_stream.parsing.line_record import Field, LineRecord, Style, has_field
from graphmine_stream.primitives.array_types import ByteArray
from graphmine_stream.primitives.byte_spans import (
    CLOSE_BRACKET,
    COLON,
    OPEN_BRACKET,
    QUOTE,
    SLASH,
    SPACE,
    UPPER_A,
    UPPER_Z,
    encode_word,
    find_byte,
    is_digit,
    load_prefix_word,
)

_EMPTY_IDENTITY = encode_word(b" - - [")  # what precedes the time of a Common Log Format line
_MAX_IDENTITY_BYTES = 12  # a shorter span cannot hold a second client
_DASH_WORD = encode_word(b" -")


@inline_unsigned
def _may_have_repeated_part(text: ByteArray, start: int, end: int) -> bool:
    """Return False for most spans for which `_has_repeated_part` does, in less time."""
    time_count = request_count = 0
    for offset in range(start, end, BLOCK_BYTES):
        span_mask = make_low_mask(end - offset)
        time_mask = match_bytes(text, offset, (OPEN_BRACKET,))
        time_count += count_bits(time_mask & match_bytes(text, offset + 3, (SLASH,)) & span_mask)
        method_mask = match_byte_range(text, offset + 2, UPPER_A, UPPER_Z) & span_mask
        method_mask &= match_byte_range(text, offset + 1, UPPER_A, UPPER_Z)
        request_count += count_bits(match_bytes(text, offset, (QUOTE,)) & method_mask)
    return max(time_count, request_count) > 1


@deferred
@inline_unsigned
def _has_repeated_part(text: ByteArray, start: int, end: int) -> bool:
    """Return whether the span has two times like `[05/Oct/2026:` or two quoted request lines."""
    time_count = request_count = 0
    for block_start in range(start, end, BLOCK_BYTES):
        mask = match_bytes(text, block_start, (QUOTE,))
        mask &= match_bytes(text, block_start + 1, STANDARD_METHOD_INITIALS)
        mask |= match_bytes(text, block_start, (OPEN_BRACKET,))
        for distance in iterate_set_bits(mask & make_low_mask(end - block_start)):
            offset = block_start + distance
            if text[offset] == OPEN_BRACKET:
                time_count += offset + 12 < end and (
                    text[offset + 3] == text[offset + 7] == SLASH and text[offset + 12] == COLON
                )
            elif text[offset - 1] == SPACE and (
                text[offset - 2] == CLOSE_BRACKET or is_digit(text[offset - 2])
            ):
                method_end = find_byte(text, offset + 1, end, SPACE)
                request_count += is_standard_method(load_prefix_word(text, offset + 1, method_end))
    return max(time_count, request_count) > 1


@inline_unsigned
def is_joined(text: ByteArray, record: LineRecord) -> bool:
    """Return whether a line that matched a text layout contains the start of a second line."""
    client_end, time_start = record.spans[Field.CLIENT, 1] + 0, record.spans[Field.TIME, 0] + 0
    if (
        time_start - client_end > _MAX_IDENTITY_BYTES
        and has_field(record, Field.CLIENT)
        and has_field(record, Field.TIME)
        and load_word(text, client_end) & 0xFFFF == _DASH_WORD
        and load_prefix_word(text, time_start - 6, time_start) == _EMPTY_IDENTITY
    ):
        return True
    if not record.style & Style.HAS_FREE_TEXT and not record.has_embedded_quote:
        return False
    start, end = record.line_start + 0, record.line_end + 0
    return _may_have_repeated_part(text, start, end) and _has_repeated_part(text, start, end)
