"""Remove what tools add to a line: terminal colour codes and JSON quotes."""

from graphmine_stream.jit.decorators import deferred, inline_unsigned
from graphmine_stream.parsing.scanner.json_strings import find_string_end, unescape_string
from graphmine_stream.primitives.array_types import ByteArray
from graphmine_stream.primitives.byte_spans import (
    OPEN_BRACKET,
    QUOTE,
    SPACE,
    Span,
    find_byte,
    trim_span,
)

ESCAPE = 0x1B

_MAX_PARAMETER_BYTE, _MAX_INTERMEDIATE_BYTE = 0x3F, 0x2F  # of an ECMA-48 escape sequence


@inline_unsigned
def _remove_escape_sequences(text: ByteArray, start: int, end: int) -> int:
    """Remove the span's terminal escape sequences in place, and return its new end."""
    read_offset = write_offset = find_byte(text, start, end, ESCAPE)
    while read_offset < end:
        if text[read_offset] == ESCAPE:
            has_parameters = text[read_offset + 1] == OPEN_BRACKET
            max_byte = _MAX_PARAMETER_BYTE if has_parameters else _MAX_INTERMEDIATE_BYTE
            read_offset += 1 + has_parameters
            while read_offset < end and SPACE <= text[read_offset] <= max_byte:
                read_offset += 1
        else:
            text[write_offset] = text[read_offset]
            write_offset += 1
        read_offset += 1
    return write_offset


@deferred
@inline_unsigned
def undecorate_line(text: ByteArray, start: int, end: int) -> Span:
    """Return the trimmed span without escape sequences. A JSON string is replaced by its value."""
    start -= text[start - 1] == ESCAPE  # trimming removed it as a control byte
    while True:
        start, end = trim_span(text, start, _remove_escape_sequences(text, start, end))
        if start >= end or text[start] != QUOTE or find_string_end(text, start + 1, end) != end - 1:
            return start, end
        start, end = start + 1, unescape_string(text, start + 1, end - 1)
