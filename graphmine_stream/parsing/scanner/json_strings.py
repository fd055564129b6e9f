"""Find the end of a JSON string, and decode its escape sequences in place."""

import numpy as np

from graphmine_stream.jit.decorators import inline_unsigned
from graphmine_stream.jit.intrinsics import load_word, store_word
from graphmine_stream.primitives.array_types import ByteArray
from graphmine_stream.primitives.byte_spans import (
    BACKSLASH,
    QUOTE,
    find_byte,
    is_escaped,
    parse_hex_integer,
)

_UNESCAPED_BYTES = np.frombuffer(bytes.maketrans(b"bfnrt", b"\b\f\n\r\t"), np.uint8)
_UNICODE_ESCAPE, _BYTE_ESCAPE = b"ux"


@inline_unsigned
def find_string_end(text: ByteArray, start: int, end: int) -> int:
    """Return the offset of the first unescaped quote in the span, or `end` if there is none."""
    offset = find_byte(text, start, end, QUOTE)
    while offset < end and is_escaped(text, start, offset):
        offset = find_byte(text, offset + 1, end, QUOTE)
    return offset


@inline_unsigned
def _decode_escape(text: ByteArray, offset: int, end: int) -> tuple[int, int]:
    """Return the code point of the escape sequence at `offset`, and the offset after it."""
    # \xHH is not valid JSON, but nginx writes it unless escape=json is set. A later stage decodes
    # it, so the backslash is preserved.
    if text[offset + 1] == _BYTE_ESCAPE:
        return BACKSLASH, offset + 1
    is_unicode = text[offset + 1] == _UNICODE_ESCAPE
    code_point = parse_hex_integer(text, offset + 2, 4, end) if is_unicode else -1
    if code_point < 0:
        return _UNESCAPED_BYTES[text[offset + 1]] & 0x7F, offset + 2
    if 0xD800 <= code_point < 0xDC00 and text[offset + 6] == BACKSLASH:
        low_surrogate = parse_hex_integer(text, offset + 8, 4, end)
        if 0xDC00 <= low_surrogate < 0xE000:
            return 0x10000 + ((code_point - 0xD800) << 10) + low_surrogate - 0xDC00, offset + 12
    return code_point, offset + 6


@inline_unsigned
def _write_utf8(text: ByteArray, offset: int, code_point: int) -> int:
    """Write `code_point` as UTF-8 at `offset`, and return the offset after it."""
    extra_bytes = (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000)
    text[offset] = (0xFF80 >> extra_bytes if extra_bytes else 0) | code_point >> 6 * extra_bytes
    for index in range(1, extra_bytes + 1):
        text[offset + index] = 0x80 | (code_point >> 6 * (extra_bytes - index)) & 0x3F
    return offset + extra_bytes + 1


@inline_unsigned
def unescape_string(text: ByteArray, start: int, end: int) -> int:
    """Decode the escape sequences of the span in place, and return the span's new end."""
    read_offset = write_offset = find_byte(text, start, end, BACKSLASH)
    while read_offset < end:
        code_point, read_offset = _decode_escape(text, read_offset, end)
        write_offset = _write_utf8(text, write_offset, code_point)
        next_escape = find_byte(text, read_offset, end, BACKSLASH)
        while read_offset + 8 <= next_escape:
            store_word(text, write_offset, load_word(text, read_offset))
            read_offset, write_offset = read_offset + 8, write_offset + 8
        byte_count = max(next_escape - read_offset, 0)
        old_word = load_word(text, write_offset)
        changed_bits = (old_word ^ load_word(text, read_offset)) & (1 << 8 * byte_count) - 1
        store_word(text, write_offset, old_word ^ changed_bits)
        read_offset, write_offset = read_offset + byte_count, write_offset + byte_count
    return write_offset
