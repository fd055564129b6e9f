"""Recognizes the reports of /graphmine.js: `GET /graphmine-beacon/TYPE/WAIT/PAGE`, answered 204.

TYPE is the delivery type of a navigation, or `route` for a route change in a single-page app.
WAIT is in milliseconds. Any client can send any values.
"""

from graphmine_stream.datatypes.attributes import MAX_WAIT_MS, ViewFlag
from graphmine_stream.jit.decorators import inline_unsigned
from graphmine_stream.parsing.line_record import Field, LineRecord, get_field_span, set_field_span
from graphmine_stream.primitives.array_types import ByteArray
from graphmine_stream.primitives.byte_spans import (
    SLASH,
    ZERO,
    encode_word,
    find_byte,
    is_digit,
    is_span_equal,
    load_prefix_word,
)
from graphmine_stream.primitives.hashing import to_padded_array

BEACON_STATUS = 204

_PREFIX = to_padded_array(b"/graphmine-beacon/")
_PREFIX_BYTES = len("/graphmine-beacon/")
_MAX_WAIT_DIGITS = 7
# The first eight bytes of each type, with the slash that ends a shorter one.
_ROUTE, _CACHE, _NETWORK, _PREFETCH, _PRERENDER = map(
    encode_word, (b"route/", b"cache/", b"network/", b"prefetch", b"prerende")
)
_LAST_PRERENDER_BYTE = ord("r")


@inline_unsigned
def _load_type_word(text: ByteArray, start: int, end: int) -> int:
    """Return the constant of the type that `text[start:end]` begins with, or 0 if it has none."""
    slash = find_byte(text, start, end, SLASH)
    word, length = load_prefix_word(text, start, min(slash + 1, end)), slash - start
    if word == _PRERENDER:
        return word * (length == 9 and text[slash - 1] == _LAST_PRERENDER_BYTE)
    return word * (word in (_ROUTE, _CACHE, _NETWORK, _PREFETCH) and length <= 8)


@inline_unsigned
def narrow_beacon_target(text: ByteArray, record: LineRecord) -> bool:
    """If the line is a valid beacon, set BEACON to "TYPE/WAIT" and narrow TARGET to the page."""
    start, end = get_field_span(record, Field.TARGET)
    type_start = start + _PREFIX_BYTES
    if not (record.is_get and type_start < end):
        return False
    if not is_span_equal(text, start, type_start, _PREFIX, 0):
        return False
    page_start = wait_start = find_byte(text, type_start, end, SLASH) + 1
    while page_start < end and is_digit(text[page_start]):
        page_start += 1
    has_wait = 0 < page_start - wait_start <= _MAX_WAIT_DIGITS and page_start < end
    if not (has_wait and text[page_start] == SLASH and _load_type_word(text, type_start, end)):
        return False
    set_field_span(record, Field.BEACON, type_start, page_start)
    set_field_span(record, Field.TARGET, page_start, end)
    record.request_key = 0  # the encoder needs the span of BEACON, which is not cached
    record.is_target_complete = False  # a beacon is no evidence that its page is safe to prefetch
    return True


@inline_unsigned
def is_route_change(text: ByteArray, record: LineRecord) -> bool:
    """Return whether a line with BEACON reports a route change."""
    start = get_field_span(record, Field.BEACON)[0]
    return bool(load_prefix_word(text, start, start + len("route/")) == _ROUTE)


@inline_unsigned
def parse_beacon(text: ByteArray, record: LineRecord) -> tuple[int, int]:
    """Return the wait of a line with BEACON, at most `MAX_WAIT_MS`, and its type as a ViewFlag."""
    start, end = get_field_span(record, Field.BEACON)
    wait_ms = 0
    for offset in range(find_byte(text, start, end, SLASH) + 1, end):
        wait_ms = wait_ms * 10 + text[offset] - ZERO
    word = _load_type_word(text, start, end)
    is_prefetched, is_cached = word in (_PREFETCH, _PRERENDER), word == _CACHE
    flags = ViewFlag.PREFETCHED * is_prefetched | ViewFlag.CACHEABLE * is_cached
    return min(wait_ms, MAX_WAIT_MS), flags
