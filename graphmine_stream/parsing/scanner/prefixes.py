"""Find the prefixes that `grep` and `cat -n` put before a line. One call removes one prefix."""

from graphmine_stream.jit.bit_iterator import iterate_set_bits
from graphmine_stream.jit.decorators import deferred, inline_unsigned
from graphmine_stream.jit.intrinsics import (
    count_bits,
    find_lowest_bit,
    load_word,
    make_low_mask,
    match_byte_range,
    match_bytes,
)
from graphmine_stream.parsing.fields.client_address import match_hex_digits, parse_ipv4
from graphmine_stream.parsing.line_record import Field, LineRecord, get_field_span, has_field
from graphmine_stream.primitives.array_types import ByteArray
from graphmine_stream.primitives.byte_spans import (
    COLON,
    COMMA,
    DASH,
    DOT,
    NINE,
    SLASH,
    SPACE,
    TAB,
    ZERO,
    encode_word,
    find_after_last_byte,
    find_byte,
    find_either_byte,
    is_digit,
    load_prefix_word,
)

_FORMAT_PUNCTUATION = tuple(b'"[{<#=')  # not expected in a file name
_TIME_SEPARATOR = ord("T")
_ISO_HOUR_BYTES = len("2026-10-05T10")
_MAX_PORT_DIGITS = 5
_LEADING_FIELDS = 1 << Field.CLIENT | 1 << Field.HOST | 1 << Field.FORWARDED_FOR
# The starts of assigned IPv6 addresses whose first group has no letter: three bytes, and four.
_DECIMAL_IPV6_PREFIXES = tuple(map(encode_word, b"240 241 260 261 262 263 280".split()))
_EXACT_IPV6_PREFIXES = tuple(map(encode_word, b"2001 2002 2003 0:0: 0000 64:f".split()))
_IPV6_INITIALS = tuple(b"23fF")
_LOG_SUFFIXES = encode_word(b".log"), encode_word(b"_log")
_WWW_PREFIX, _ACCESS_WORD = encode_word(b"www."), encode_word(b"access")
_MIN_DATE_DIGITS = 4


@inline_unsigned
def _count_digits(text: ByteArray, start: int) -> int:
    """Return the number of consecutive decimal digits at `start`, at most 64."""
    return find_lowest_bit(~match_byte_range(text, start, ZERO, NINE))


@inline_unsigned
def _match_ipv6_start(text: ByteArray, start: int) -> tuple[bool, bool]:
    """Return whether `start` has the syntax of an IPv6 address, and whether it is also assigned.

    The syntax is two groups of up to four hexadecimal digits that each end in a colon. A line
    number before an address has it too, but is rarely the first group of an assigned range.
    """
    other_mask = ~match_hex_digits(text, start)
    first_end = find_lowest_bit(other_mask)
    second_end = find_lowest_bit(other_mask & (other_mask - 1))
    if first_end > 4 or second_end - first_end > 5:
        return False, False
    if text[start + first_end] != COLON or text[start + second_end] != COLON:
        return False, False
    word = load_word(text, start)
    if second_end == 1 or word & 0xFFFFFFFF in _EXACT_IPV6_PREFIXES:
        return True, True
    has_letter = _count_digits(text, start) < first_end and text[start] in _IPV6_INITIALS
    return True, first_end == 4 and (has_letter or word & 0xFFFFFF in _DECIMAL_IPV6_PREFIXES)


@inline_unsigned
def _is_line_number(text: ByteArray, start: int, end: int, precedes_assigned: bool) -> bool:
    """Return whether the first group of what starts like an unassigned IPv6 address is a prefix."""
    if text[start] == ZERO or text[start + _count_digits(text, start)] != COLON:
        return False
    colon_mask = match_bytes(text, start, (COLON,)) & make_low_mask(end - start)
    has_elision = colon_mask & colon_mask << 1 != 0
    return precedes_assigned if has_elision else count_bits(colon_mask) != 7


@deferred
@inline_unsigned
def skip_grep_prefix(text: ByteArray, start: int, end: int) -> int:
    """Return the offset after `FILE:` or `NUMBER:`, or `FILE-` before IPv6; or else `start`.

    The colon of a port, an IPv6 address, an ISO 8601 time or a syslog tag ends no prefix.
    """
    end = find_either_byte(text, start, end, SPACE, TAB)
    colon_offset = find_byte(text, start, end, COLON)
    if colon_offset + 1 >= end:
        return start
    digit_count = _count_digits(text, colon_offset + 1)
    name_mask = make_low_mask(colon_offset - start)
    digits_end = min(colon_offset + 1 + digit_count, end)
    is_port = digit_count <= _MAX_PORT_DIGITS and (digits_end == end or text[digits_end] == COMMA)
    is_time = colon_offset - start == _ISO_HOUR_BYTES and (
        text[start + 4] == DASH and text[start + 10] == _TIME_SEPARATOR
    )
    if is_port or is_time or match_bytes(text, start, _FORMAT_PUNCTUATION) & name_mask:
        return start
    word_start = find_after_last_byte(text, start, colon_offset, DASH)
    group_start = max(word_start, colon_offset - 4)
    is_ipv6, is_assigned = _match_ipv6_start(text, group_start)
    if is_assigned and group_start == word_start:
        return group_start
    precedes_ipv6, precedes_assigned = _match_ipv6_start(text, colon_offset + 1)
    if is_ipv6 and group_start == start:
        is_prefix = _is_line_number(text, start, end, precedes_assigned)
    else:
        is_truncated = is_assigned and precedes_ipv6 and not precedes_assigned  # `192.0.2001:db8::`
        is_prefix = not is_truncated and (
            precedes_assigned or parse_ipv4(text, start, colon_offset) < 0
        )
    return colon_offset + 1 if is_prefix else start


@inline_unsigned
def skip_dated_prefix(text: ByteArray, start: int, end: int) -> int:
    """Skip a prefix such as `2026-10-05.log:`, which a layout would read as a timestamp."""
    if text[start + 4] != DASH or not is_digit(text[start]) or text[start + 10] == _TIME_SEPARATOR:
        return start
    if text[start + 7] != DASH or _count_digits(text, start) != 4:
        return start
    word_end = find_either_byte(text, start, end, SPACE, TAB)
    prefix_end = find_byte(text, start, word_end, COLON) + 1
    is_address = text[prefix_end - 6] == DASH and _count_digits(text, prefix_end - 5) > 0
    return prefix_end if prefix_end < word_end and not is_address else start


@inline_unsigned
def starts_with_ipv4_word(text: ByteArray, start: int) -> bool:
    """Return whether the word at `start` has only digits and dots, so that it has no prefix."""
    length = find_lowest_bit(~match_byte_range(text, start, DOT, NINE))
    return bool(text[start + length] == SPACE)


@inline_unsigned
def starts_with_address(text: ByteArray, start: int) -> bool:
    """Return whether a word without a dash or a tab starts like an address and has no prefix."""
    return starts_with_ipv4_word(text, start) or _match_ipv6_start(text, start)[1]


@deferred
@inline_unsigned
def _skip_log_name(text: ByteArray, start: int, end: int, is_site: bool) -> int:
    """Return the offset after `a.log-`, `a.log.1-` or `a.log-12-` before a host name, or `start`.

    A site's name may contain `.log-` itself, so for `is_site` the prefix needs other evidence.
    """
    for suffix_start in range(start + 1, end - 5):
        suffix_end = suffix_start + 4
        if load_word(text, suffix_start) & 0xFFFFFFFF not in _LOG_SUFFIXES:
            continue
        is_rotated = text[suffix_end] == DOT and is_digit(text[suffix_end + 1])
        offset = find_byte(text, suffix_end, end, DASH) + 1
        if offset >= end or not (is_rotated or offset == suffix_end + 1):
            continue
        while is_digit(text[offset]):  # a date, or a line number
            digit_count = _count_digits(text, offset)
            next_offset = offset + digit_count + 1
            is_short = digit_count < _MIN_DATE_DIGITS and is_digit(text[next_offset])
            if next_offset >= end or text[next_offset - 1] != DASH or is_short:
                break
            offset = next_offset
        is_file_name = (
            offset > suffix_end + 1
            or text[suffix_start] != DOT
            or load_prefix_word(text, suffix_start - 6, suffix_start) == _ACCESS_WORD
            or load_word(text, offset) & 0xFFFFFFFF == _WWW_PREFIX
            or find_byte(text, start, suffix_start, SLASH) < suffix_start
        )
        return offset if is_file_name or not is_site else start
    return start


@deferred
@inline_unsigned
def find_misread_prefix_end(text: ByteArray, record: LineRecord) -> int:
    """Return the end of a prefix that a matched layout read as part of a field, or 0.

    Besides `skip_grep_prefix`'s, these are grep's `FILE-` on a context line, and text that ends in
    a tab, as `cat -n` writes.
    """
    if not has_field(record, Field.TIME):
        return 0
    for field in iterate_set_bits(record.field_mask & _LEADING_FIELDS):
        start, end = get_field_span(record, field)
        if start < record.line_start or end > record.spans[Field.TIME, 0]:
            continue
        if field == Field.CLIENT and starts_with_ipv4_word(text, start):
            continue
        prefix_end = skip_grep_prefix(text, start, end)
        if prefix_end > start:
            return prefix_end
        if find_either_byte(text, start, end, DASH, TAB) == end:
            continue
        prefix_end = find_after_last_byte(text, start, end, DASH)
        address_end = find_either_byte(text, prefix_end, end, COLON, COMMA)
        if field == Field.HOST or parse_ipv4(text, prefix_end, address_end) < 0:
            prefix_end = find_after_last_byte(text, start, end, TAB)
        if prefix_end == start:
            prefix_end = _skip_log_name(text, start, end, field == Field.HOST)
        if prefix_end > start:
            return prefix_end
    return 0
