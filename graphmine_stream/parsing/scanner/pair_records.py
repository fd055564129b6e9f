"""Split a logfmt or LTSV line into keys and values, and detect such a line."""

import string

import numpy as np

from graphmine_stream.jit.decorators import deferred, inline_unsigned
from graphmine_stream.parsing.line_record import Field
from graphmine_stream.parsing.scanner.json_strings import find_string_end
from graphmine_stream.primitives.array_types import ByteArray
from graphmine_stream.primitives.byte_spans import (
    CLOSE_BRACE,
    CLOSE_BRACKET,
    COLON,
    COMMA,
    DASH,
    DOT,
    EQUALS,
    NINE,
    QUOTE,
    SPACE,
    TAB,
    UPPER_A,
    UPPER_Z,
    encode_word,
    find_after_last_byte,
    find_byte,
    find_either_byte,
    load_prefix_word,
)

_IS_KEY_BYTE = np.array(
    [chr(byte) in f"{string.ascii_letters}{string.digits}_@.-" for byte in range(256)]
)
_LOG_SUFFIX = encode_word(b"log")
SINGLE_WORD_FIELDS = sum(
    1 << field
    for field in (Field.CLIENT, Field.STATUS, Field.METHOD, Field.HOST, Field.AMBIGUOUS_HOST)
)


@inline_unsigned
def find_key_end(text: ByteArray, start: int, end: int) -> int:
    """Return the end of the key at `start`, or `start` if no key starts there."""
    if text[start] > NINE:
        while start < end and _IS_KEY_BYTE[text[start]]:
            start += 1
    return start


@deferred
@inline_unsigned
def is_pair_record(text: ByteArray, start: int, end: int, separator: int) -> bool:
    """Return whether the span starts as logfmt (`separator` is "=") or as LTSV (":") does.

    A first key that may include grep's `FILE-` or may be its `FILE:` does not match.
    """
    key_end = find_key_end(text, start, end)
    if not start < key_end < end or text[key_end] != separator:
        return False
    if separator == EQUALS:
        return find_byte(text, start, key_end, DASH) == key_end
    if (
        key_end - start == 1
        or find_byte(text, start, key_end, DOT) < key_end
        or load_prefix_word(text, key_end - 3, key_end) == _LOG_SUFFIX
    ):
        return False
    second_start = find_byte(text, key_end, end, TAB) + 1
    second_end = find_key_end(text, second_start, end)
    return second_start < second_end < end and bool(text[second_end] == COLON)


@deferred
@inline_unsigned
def find_first_pair(text: ByteArray, line_start: int, offset: int) -> int:
    """Return the start of the logfmt pairs that end at `offset`, or `offset` if there are none.

    An envelope's layout may have read them as a machine's name or a tag.
    """
    while offset > line_start + 1 and text[offset - 2] not in (CLOSE_BRACKET, CLOSE_BRACE):
        word_start = find_after_last_byte(text, line_start, offset - 1, SPACE)
        if text[find_key_end(text, word_start, offset)] != EQUALS:
            break
        offset = word_start
    return offset


@inline_unsigned
def find_pair_key(text: ByteArray, offset: int, end: int, separator: int) -> tuple[int, int]:
    """Return the span of the next key at or after `offset`. It ends at `end` if there is none."""
    delimiter = TAB if separator == COLON else SPACE
    while offset < end:
        key_end = find_either_byte(text, offset, end, separator, delimiter)
        if key_end == end or text[key_end] == separator:
            return offset, key_end
        offset = key_end + 1
    return end, end


@inline_unsigned
def find_pair_value(
    text: ByteArray, start: int, end: int, separator: int, field: int
) -> tuple[int, int, int]:
    """Return the span of the value of `field` at `start`, and the offset of the next pair.

    That offset is negative if a quoted value is not closed, or text directly follows it. In logfmt,
    an unquoted time, request line or header extends to the next key, as nginx adds no quotes.
    """
    if separator == COLON:
        value_end = find_byte(text, start, end, TAB)
        is_quoted = value_end - start > 1 and text[start] == text[value_end - 1] == QUOTE
        return start + is_quoted, value_end - is_quoted, value_end + 1
    if start < end and text[start] == QUOTE:
        value_end = find_string_end(text, start + 1, end)
        is_closed = value_end + 1 == end or (
            value_end < end and text[value_end + 1] in (SPACE, COMMA)
        )
        return start + 1, value_end, value_end + 2 if is_closed else -1
    value_end = find_byte(text, start, end, SPACE)
    is_path = field == Field.TARGET and not UPPER_A <= text[start] <= UPPER_Z
    if not is_path and not SINGLE_WORD_FIELDS >> field & 1:
        while value_end < end and text[find_key_end(text, value_end + 1, end)] != EQUALS:
            value_end = find_byte(text, value_end + 1, end, SPACE)
    has_comma = start < value_end < end and text[value_end - 1] == COMMA
    return start, value_end - has_comma, value_end + 1
