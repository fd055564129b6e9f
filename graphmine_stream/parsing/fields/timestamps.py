"""Parse timestamps: `05/Oct/2026:10:00:00 +0000`, ISO 8601, or a number since the Unix epoch.

Only the years 1970 to 2099 are valid.
"""

import numpy as np

from graphmine_stream.jit.decorators import deferred, inline_unsigned
from graphmine_stream.jit.intrinsics import BLOCK_BYTES, compare_blocks, load_word, make_low_mask
from graphmine_stream.parsing.fields.time_zones import (
    YEAR_2100_SECONDS,
    TimeZoneTable,
    convert_local_time,
)
from graphmine_stream.parsing.line_record import (
    Field,
    LineRecord,
    Style,
    get_field_span,
    get_field_value,
    has_field,
)
from graphmine_stream.primitives.array_types import NONE, ByteArray
from graphmine_stream.primitives.byte_spans import (
    CLOSE_BRACKET,
    COLON,
    COMMA,
    DASH,
    DOT,
    LOWER_CASE_MASK,
    OPEN_BRACKET,
    PLUS,
    SLASH,
    SPACE,
    ZERO,
    encode_word,
    find_byte,
    is_digit,
    load_prefix_word,
)

_DAY_SECONDS = 86_400
_DATE_BYTES = len("2026-10-05")
_INVALID = -(1 << 40)  # stays negative through the arithmetic that combines date and time
_MONTH_NAMES = b"jan feb mar apr may jun jul aug sep oct nov dec"
_MONTH_WORDS = np.array(
    [0, *(encode_word(name) | LOWER_CASE_MASK for name in _MONTH_NAMES.split())]
)
# A perfect hash from a month name's word to the month's number.
_MONTH_MODULUS = next(size for size in range(12, 256) if len(set(_MONTH_WORDS[1:] % size)) == 12)
_MONTH_BY_HASH = np.zeros(_MONTH_MODULUS, np.int64)
_MONTH_BY_HASH[_MONTH_WORDS[1:] % _MONTH_MODULUS] = range(1, 13)
_MONTH_START_DAYS = np.arange("1970-01", "2100-02", dtype="M8[M]").astype("M8[D]").astype(np.int64)
_UTC_WORDS = tuple(encode_word(name) | LOWER_CASE_MASK for name in (b"z", b"utc", b"gmt"))
_EXPONENT_MARKER = ord("e")
_SPREADSHEET_EXPONENT = encode_word(b"E+")
_MAX_SPREADSHEET_DIGITS = 6
_TIME_FIELDS = 1 << Field.TIME | 1 << Field.DATE | 1 << Field.TIME_ZONE
_HOUR_MS = 3_600_000
_CLOCK_ZEROS = encode_word(b"00:00")
# Adding a byte of this to the difference from "00:00" sets its high bit if that is out of range.
_CLOCK_LIMITS = encode_word(bytes(0x7F - limit for limit in (5, 9, 0, 5, 9)))

ReferenceTime = tuple[int, int, int, int, int]
"""A parsed timestamp that later lines are compared with.

It has the start and length of its text, its style, the milliseconds since the epoch, and the index
of `MM:SS` in the text. With that index, the milliseconds exclude those minutes and seconds. The
index is 0 if they cannot be added, as when the UTC offset may change within the hour.
"""
NO_REFERENCE_TIME = (0, 0, 0, NONE, 0)


@inline_unsigned
def _parse_two_digits(text: ByteArray, offset: int, max_value: int) -> int:
    """Return the two-digit number at `offset`, or `_INVALID` if none is there or it is too big."""
    tens, units = text[offset] - ZERO, text[offset + 1] - ZERO
    number = int(tens * 10 + units)
    is_valid = (tens >= 0) & (units >= 0) & (units <= 9) & (number <= max_value)
    return number if is_valid else _INVALID


@inline_unsigned
def _parse_date(text: ByteArray, offset: int) -> int:
    """Return the days since the epoch of `05/Oct/2026` or `2026-10-05`, or `_INVALID`."""
    if text[offset + 2] == SLASH:
        month_word = load_prefix_word(text, offset + 3, offset + 6) | LOWER_CASE_MASK
        month = _MONTH_BY_HASH[month_word % _MONTH_MODULUS]
        month = month if _MONTH_WORDS[month] == month_word else 0
        year_start, day_start = offset + 7, offset
    else:
        year_start, month, day_start = offset, _parse_two_digits(text, offset + 5, 12), offset + 8
    century = _parse_two_digits(text, year_start, 20)
    year = century * 100 + _parse_two_digits(text, year_start + 2, 99)
    day, month_index = _parse_two_digits(text, day_start, 31), (year - 1970) * 12 + month - 1
    if year < 1970 or not 1 <= month <= 12 or day < 1:
        return _INVALID
    days = int(_MONTH_START_DAYS[month_index] + day - 1)
    return days if days < _MONTH_START_DAYS[month_index + 1] else _INVALID


@inline_unsigned
def _parse_fraction(text: ByteArray, offset: int, end: int) -> tuple[int, int]:
    """Return the milliseconds of an optional fraction of a second, and the offset after it."""
    milliseconds, scale = 0, 100
    if offset < end and text[offset] in (DOT, COMMA):
        offset += 1
        while offset < end and is_digit(text[offset]):
            milliseconds += scale * (text[offset] - ZERO)
            offset, scale = offset + 1, scale // 10
    return milliseconds, offset


@inline_unsigned
def _convert_to_utc(
    text: ByteArray, offset: int, end: int, local_seconds: int, timezone_table: TimeZoneTable
) -> int:
    """Return `local_seconds` in UTC, or `_INVALID`.

    Apply the zone designator in `text[offset:end]`, or `timezone_table` if that span is empty.
    """
    if offset == end:
        return convert_local_time(timezone_table, local_seconds)
    offset += text[offset] == SPACE
    if text[offset] not in (PLUS, DASH):
        is_utc = load_prefix_word(text, offset, end) | LOWER_CASE_MASK in _UTC_WORDS
        return local_seconds if is_utc else _INVALID
    minutes_start = offset + 3 + (text[offset + 3] == COLON)
    if offset + 3 == end:
        minutes = 0
    elif minutes_start + 2 == end or (minutes_start + 2 < end and text[minutes_start + 2] == SPACE):
        minutes = _parse_two_digits(text, minutes_start, 59)
    else:
        minutes = _INVALID
    utc_offset = _parse_two_digits(text, offset + 1, 23) * 3600 + minutes * 60
    if utc_offset < 0:
        return _INVALID
    return local_seconds - utc_offset if text[offset] == PLUS else local_seconds + utc_offset


@deferred
@inline_unsigned
def _parse_epoch_number(text: ByteArray, offset: int, end: int) -> int:
    """Return the milliseconds of a number with an optional fraction and exponent, or NONE.

    The number of integer digits selects the unit: seconds, milli-, micro- or nanoseconds. A number
    that a spreadsheet rounded, such as 1.79119E+12, is invalid: it may be off by over an hour.
    """
    number = digit_count = 0
    integer_digits = NONE
    while offset < end and (
        is_digit(text[offset]) or (text[offset] == DOT and integer_digits == NONE)
    ):
        if text[offset] == DOT:
            integer_digits = digit_count
        else:
            number = number * 10 + text[offset] - ZERO if digit_count < 13 else number
            digit_count += 1
        offset += 1
    integer_digits = digit_count if integer_digits == NONE else integer_digits
    if offset < end:
        if text[offset] | SPACE != _EXPONENT_MARKER or end - offset > 4:
            return NONE
        is_rounded = load_prefix_word(text, offset, offset + 2) == _SPREADSHEET_EXPONENT
        if is_rounded and digit_count <= _MAX_SPREADSHEET_DIGITS:
            return NONE
        is_single_digit = text[end - 2] | SPACE == _EXPONENT_MARKER
        integer_digits += (
            text[end - 1] - ZERO if is_single_digit else _parse_two_digits(text, end - 2, 18)
        )
    if not 9 <= integer_digits <= 19 or integer_digits % 3 == 2:
        return NONE
    for _ in range(digit_count, 13):
        number *= 10
    return number if integer_digits % 3 == 1 else number // 10


@inline_unsigned
def _find_separate_zone(
    text: ByteArray, record: LineRecord, timezone_table: TimeZoneTable
) -> tuple[int, int]:
    """Return the span of TIME_ZONE. A `log.timezone` other than UTC overrides a zone's name."""
    start, end = get_field_value(text, record, Field.TIME_ZONE)
    is_configured = len(timezone_table.transitions) > 1 or timezone_table.transitions[0, 1] != 0
    return (0, 0) if is_configured and find_byte(text, start, end, SLASH) < end else (start, end)


@inline_unsigned
def _parse_timestamp(
    text: ByteArray, record: LineRecord, timezone_table: TimeZoneTable
) -> tuple[int, int]:
    """Return the milliseconds since the epoch of TIME and DATE, or else ENVELOPE_TIME; or NONE.

    Also return the offset of the minutes if the UTC offset is constant, and otherwise 0.
    """
    start, end = get_field_value(text, record, Field.TIME)
    if start == end:
        start, end = get_field_value(text, record, Field.DATE)  # it may hold a whole timestamp
        if start == end or (end - start == _DATE_BYTES and not is_digit(text[start + 4])):
            start, end = get_field_value(text, record, Field.ENVELOPE_TIME)
    if end - start > 2 and text[start] == OPEN_BRACKET:
        start, end = start + 1, end - (text[end - 1] == CLOSE_BRACKET)
    if end - start < 8:
        return NONE, 0
    date_start, time_start = start, start + (12 if text[start + 2] == SLASH else 11)
    if text[start + 2] == COLON:
        date_start, date_end = get_field_value(text, record, Field.DATE)
        time_start = start if date_end - date_start >= _DATE_BYTES else end
    elif text[start + 2] != SLASH and text[start + 4] not in (DASH, SLASH):
        time_ms = _parse_epoch_number(text, start, end)
        return time_ms if time_ms < YEAR_2100_SECONDS * 1000 else NONE, 0
    if time_start + 8 > end or text[time_start + 2] != COLON or text[time_start + 5] != COLON:
        return NONE, 0
    local_seconds = _parse_date(text, date_start) * _DAY_SECONDS
    local_seconds += _parse_two_digits(text, time_start, 23) * 3600
    minute = _parse_two_digits(text, time_start + 3, 59)
    local_seconds += minute * 60 + _parse_two_digits(text, time_start + 6, 60)
    milliseconds, zone_start = _parse_fraction(text, time_start + 8, end)
    if zone_start == end and has_field(record, Field.TIME_ZONE):
        zone_start, end = _find_separate_zone(text, record, timezone_table)
    seconds = local_seconds
    if zone_start < end or not record.style & Style.UTC_TIME:
        seconds = _convert_to_utc(text, zone_start, end, local_seconds, timezone_table)
    time_ms = seconds * 1000 + milliseconds if 0 <= seconds < YEAR_2100_SECONDS else NONE
    has_constant_offset = zone_start < end or len(timezone_table.transitions) == 1
    return time_ms, (time_start + 3) * has_constant_offset


@inline_unsigned
def _parse_minutes_and_seconds(text: ByteArray, offset: int) -> int:
    """Return the milliseconds of `MM:SS`, or `_INVALID`, which a leap second is too."""
    digits = (load_word(text, offset) ^ _CLOCK_ZEROS) & 0xFF_FFFF_FFFF
    error_bits = (digits + _CLOCK_LIMITS | digits) & 0x80_8080_8080
    pairs = digits * 10 + (digits >> 8)
    return _INVALID if error_bits else (pairs & 0xFF) * 60_000 + (pairs >> 24 & 0xFF) * 1000


@inline_unsigned
def derive_line_time(text: ByteArray, record: LineRecord, reference: ReferenceTime) -> int:
    """Return the line's time if its text is that of `reference` but for the minutes and seconds.

    Otherwise return a negative number, and `parse_line_time` must be called.
    """
    reference_start, length, style, time_ms, minute_index = reference
    start, end = get_field_span(record, Field.TIME)
    if (
        record.field_mask & _TIME_FIELDS != 1 << Field.TIME
        or end - start != length
        or record.style != style
    ):
        return NONE
    changed_mask = compare_blocks(text, start, text, reference_start) & make_low_mask(length)
    if not minute_index:
        return NONE if changed_mask else time_ms
    if changed_mask & ~(0b11111 << minute_index):
        return NONE
    hour_ms = _parse_minutes_and_seconds(text, start + minute_index)
    return NONE if hour_ms < 0 else time_ms + hour_ms


@inline_unsigned
def parse_line_time(
    text: ByteArray, record: LineRecord, timezone_table: TimeZoneTable
) -> tuple[int, ReferenceTime]:
    """Return the line's time, or its envelope's if it has none, and a reference for later lines.

    The time is in milliseconds since the epoch, and negative if it is invalid.
    """
    time_ms, minute_start = _parse_timestamp(text, record, timezone_table)
    start, end = get_field_span(record, Field.TIME)
    if record.field_mask & _TIME_FIELDS != 1 << Field.TIME or not 1 < end - start <= BLOCK_BYTES:
        return time_ms, NO_REFERENCE_TIME
    hour_ms = _parse_minutes_and_seconds(text, minute_start)
    is_additive = minute_start and 0 <= hour_ms <= time_ms < YEAR_2100_SECONDS * 1000 - _HOUR_MS
    if not is_additive:
        return time_ms, (start, end - start, record.style + 0, time_ms, 0)
    return time_ms, (start, end - start, record.style + 0, time_ms - hour_ms, minute_start - start)
