"""Parse the optional fields of a line: server time, response size, country and cache headers."""

from graphmine_stream.jit.decorators import deferred, inline_unsigned
from graphmine_stream.parsing.line_record import Field, LineRecord, Style, get_field_value
from graphmine_stream.primitives.array_types import NONE, ByteArray
from graphmine_stream.primitives.byte_spans import (
    DASH,
    DOT,
    EQUALS,
    LOWER_A,
    LOWER_CASE_MASK,
    LOWER_Z,
    PLUS,
    SPACE,
    ZERO,
    encode_word,
    is_digit,
    load_prefix_word,
)

MAX_SERVER_TIME_MS = 2**31 - 1

_MAX_DIGITS = 18
_DURATION_MASK = (2 << Field.DURATION_NS) - (1 << Field.DURATION)
_NO_UNIT = 99
_EXPONENT_MARKER = ord("e")
_SECONDS, _MILLISECONDS, _NANOSECONDS = map(encode_word, (b"s", b"ms", b"ns"))
_MICROSECONDS = encode_word(b"us"), encode_word(b"\xc2\xb5s")
_UNKNOWN_COUNTRIES = tuple(int.from_bytes(code) for code in (b"XX", b"ZZ"))
_PUBLIC, _PRIVATE, _NO_STORE, _NO_CACHE, _MAX_AGE, _SHARED_MAX_AGE = (
    encode_word(directive) | LOWER_CASE_MASK
    for directive in (b"public", b"private", b"no-store", b"no-cache", b"max-age", b"s-maxage")
)


@inline_unsigned
def _parse_digits(text: ByteArray, offset: int, end: int) -> tuple[int, int]:
    """Return the value of up to `_MAX_DIGITS` digits at `offset`, and the offset after them."""
    value, end = 0, min(end, offset + _MAX_DIGITS)
    while offset < end and is_digit(text[offset]):
        value, offset = value * 10 + text[offset] - ZERO, offset + 1
    return value, offset


@deferred
@inline_unsigned
def _parse_duration(text: ByteArray, start: int, end: int, unit_exponent: int) -> int:
    """Return the milliseconds of the span's last number, or NONE if it is negative or missing.

    The number is in units of `10 ** unit_exponent` ms, unless it has a suffix such as "ms".
    """
    suffix_start = end
    while suffix_start > start and text[suffix_start - 1] >= LOWER_A:
        suffix_start -= 1
    suffix = load_prefix_word(text, suffix_start, end)
    if suffix in (_SECONDS, _MILLISECONDS):
        unit_exponent = 3 if suffix == _SECONDS else 0
    elif suffix:
        is_microseconds = suffix in _MICROSECONDS
        unit_exponent = -3 if is_microseconds else -6 if suffix == _NANOSECONDS else _NO_UNIT
    if unit_exponent == _NO_UNIT:
        return NONE
    end = suffix_start
    if end - start > 4 and text[end - 4] == _EXPONENT_MARKER and text[end - 3] in (DASH, PLUS):
        exponent = _parse_digits(text, end - 2, end)[0]
        unit_exponent, end = (
            unit_exponent + (exponent if text[end - 3] == PLUS else -exponent),
            end - 4,
        )
    value, scale, offset = 0.0, 1.0, end
    while offset > start and (is_digit(text[offset - 1]) or text[offset - 1] == DOT):
        offset -= 1
        if text[offset] == DOT:
            value, scale = value / scale, 1.0
        else:
            value, scale = value + scale * (text[offset] - ZERO), scale * 10
    if not 0 < end - offset < 40 or (offset > start and text[offset - 1] == DASH):
        return NONE
    return int(min(value * 10.0**unit_exponent + 0.5, MAX_SERVER_TIME_MS))


@inline_unsigned
def parse_server_time_ms(text: ByteArray, record: LineRecord) -> int:
    """Return the server time in milliseconds, at most `MAX_SERVER_TIME_MS`, or NONE.

    Of several logged durations, the one with the finest unit applies.
    """
    if not record.field_mask & _DURATION_MASK:
        return NONE
    for field in range(Field.DURATION_NS.value, Field.DURATION.value, -1):
        start, end = get_field_value(text, record, field)
        if start < end:
            return _parse_duration(text, start, end, 3 * (Field.DURATION_MS.value - field))
    unit_exponent = _NO_UNIT
    if record.style & Style.DURATION_IN_S:
        unit_exponent = 3
    elif record.style & (Style.DURATION_IN_MS | Style.DURATION_IN_NS):
        unit_exponent = -6 if record.style & Style.DURATION_IN_NS else 0
    start, end = get_field_value(text, record, Field.DURATION)
    return _parse_duration(text, start, end, unit_exponent)


@inline_unsigned
def parse_response_bytes(text: ByteArray, record: LineRecord) -> int:
    """Return the size of the response in bytes, or NONE if the line has no such number."""
    start, end = get_field_value(text, record, Field.RESPONSE_BYTES)
    start += start < end and text[start] == PLUS  # HAProxy's `option logasap`
    byte_count, digits_end = _parse_digits(text, start, end)
    is_number = start < digits_end and (digits_end == end or text[digits_end] == DOT)
    return byte_count if is_number else NONE


@inline_unsigned
def parse_country(text: ByteArray, record: LineRecord) -> int:
    """Return the upper-case ISO 3166 code as `first << 8 | second`, or 0 if it is unknown."""
    start, end = get_field_value(text, record, Field.COUNTRY)
    if end - start != 2:
        return 0
    first, second = text[start] | SPACE, text[start + 1] | SPACE
    code = int((first - SPACE) << 8 | second - SPACE)
    is_alphabetic = min(first, second) >= LOWER_A and max(first, second) <= LOWER_Z
    return code if is_alphabetic and code not in _UNKNOWN_COUNTRIES else 0


@inline_unsigned
def has_set_cookie(text: ByteArray, record: LineRecord) -> bool:
    """Return whether the line shows a Set-Cookie header: any value but "", "-" and "0"."""
    start, end = get_field_value(text, record, Field.SET_COOKIE)
    return start < end and load_prefix_word(text, start, end) != ZERO


@inline_unsigned
def is_publicly_cacheable(text: ByteArray, record: LineRecord) -> bool:
    """Return whether the logged Cache-Control lets a shared cache reuse the response.

    That requires `public` or a positive `max-age` or `s-maxage`; none of `private`, `no-store`
    and `no-cache`; and no Set-Cookie header.
    """
    offset, end = get_field_value(text, record, Field.CACHE_CONTROL)
    is_cacheable = False
    while offset < end:
        start = offset
        while offset < end and (LOWER_A <= text[offset] | SPACE <= LOWER_Z or text[offset] == DASH):
            offset += 1
        directive = load_prefix_word(text, start, offset) | LOWER_CASE_MASK
        if directive in (_PRIVATE, _NO_STORE, _NO_CACHE):
            return False
        if directive in (_MAX_AGE, _SHARED_MAX_AGE) and text[offset] == EQUALS:
            is_cacheable |= _parse_digits(text, offset + 1, end)[0] > 0
        is_cacheable |= directive == _PUBLIC
        offset += 1
    return is_cacheable and not has_set_cookie(text, record)
