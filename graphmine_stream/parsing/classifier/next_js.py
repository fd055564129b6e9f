"""Recognizes the data requests with which Next.js navigates and prefetches.

The App Router fetches `/page?_rsc=HASH` (`/page.txt` in a static export), and the Pages Router
`/_next/data/BUILD/page.json`. Only a request header distinguishes a prefetch from a navigation.
"""

from graphmine_stream.jit.decorators import deferred, inline_unsigned
from graphmine_stream.jit.intrinsics import load_word
from graphmine_stream.parsing.classifier.headers import has_value
from graphmine_stream.parsing.line_record import (
    Field,
    LineRecord,
    Style,
    get_field_span,
    has_field,
    set_field_span,
)
from graphmine_stream.primitives.array_types import ByteArray
from graphmine_stream.primitives.byte_spans import (
    AMPERSAND,
    SLASH,
    encode_word,
    find_after_last_byte,
    find_byte,
    load_prefix_word,
)

_DATA_PREFIX_BYTES = len("/_next/data/")
_DATA_PREFIX, _DATA_PREFIX_TAIL = encode_word(b"/_next/d"), encode_word(b"xt/data/")
_RSC, _RSC_EQUALS = encode_word(b"_rsc"), encode_word(b"_rsc=")
_JSON, _TXT, _INDEX = encode_word(b".json"), encode_word(b".txt"), encode_word(b"/index")
# A format that omits absent headers and has one of these is taken to log all request headers.
_HEADER_FIELD_MASK = 1 << Field.NEXT_DATA | 1 << Field.DESTINATION | 1 << Field.ACCEPT


@inline_unsigned
def _has_suffix(text: ByteArray, start: int, end: int, suffix: int, length: int) -> bool:
    return end - start >= length and load_prefix_word(text, end - length, end) == suffix


@inline_unsigned
def _has_data_path(text: ByteArray, start: int, end: int) -> bool:
    return (
        load_word(text, start) == _DATA_PREFIX
        and end - start > _DATA_PREFIX_BYTES
        and load_word(text, start + _DATA_PREFIX_BYTES - 8) == _DATA_PREFIX_TAIL
    )


@inline_unsigned
def is_next_request(text: ByteArray, record: LineRecord) -> bool:
    """Return whether a parsed request is for the data of a Next.js page."""
    start, end = get_field_span(record, Field.TARGET)
    if _has_data_path(text, start, end) or has_value(text, record, Field.NEXT_DATA):
        return bool(record.is_get)
    start, end = get_field_span(record, Field.QUERY)
    if start >= end:
        return False
    start = find_after_last_byte(text, start, end, AMPERSAND)
    name = load_prefix_word(text, start, min(start + 5, end))
    return record.is_get and name in (_RSC, _RSC_EQUALS)


@inline_unsigned
def can_mark_script_prefetch(record: LineRecord) -> bool:
    """Return whether the line would show that Next.js marked its request as a prefetch."""
    has_all_headers = record.style & Style.MARKS_PREFETCH and record.field_mask & _HEADER_FIELD_MASK
    return has_field(record, Field.SCRIPT_PREFETCH) or has_all_headers != 0


@deferred
@inline_unsigned
def narrow_to_page(text: ByteArray, record: LineRecord) -> None:
    """Narrow the TARGET of a Next.js request to the path that the visitor sees."""
    start, end = get_field_span(record, Field.TARGET)
    is_data_path, file_end = _has_data_path(text, start, end), end
    if is_data_path:
        start = find_byte(text, start + _DATA_PREFIX_BYTES, end, SLASH)
    if is_data_path and _has_suffix(text, start, end, _JSON, 5):
        end -= 5
    elif _has_suffix(text, start, end, _TXT, 4):
        end -= 4
    if end < file_end and _has_suffix(text, start, end, _INDEX, 6):
        end -= 5
    set_field_span(record, Field.TARGET, start, end)
    record.is_target_complete = False
    record.request_key = 0  # a cached request is named after its logged target
