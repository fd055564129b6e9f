"""Tells navigations, page fragments and prefetches apart by the logged request headers."""

from graphmine_stream.jit.decorators import deferred, inline_unsigned
from graphmine_stream.parsing.line_record import (
    Field,
    LineRecord,
    Style,
    get_field_value,
    has_field,
)
from graphmine_stream.primitives.array_types import ByteArray
from graphmine_stream.primitives.byte_spans import DASH, SPACE, encode_word, load_prefix_word

_PREFETCH_PREFIX, _NAVIGATE = encode_word(b"pre"), encode_word(b"navigate")
_HTML_PREFIX, _APPLICATION_PREFIX = encode_word(b"text/htm"), encode_word(b"applicat")
_PLAIN_PURPOSE_BYTES = len("prefetch")  # a prerendered page sends "prefetch;prerender"
_HTML_TYPE_BYTES = len("text/html")
_NAVIGATION_FIELD_MASK = 1 << Field.ACCEPT | 1 << Field.TURBO_REQUEST | 1 << Field.HTMX_BOOSTED


SCRIPT_FIELD_MASK = sum(
    1 << field for field in (Field.DESTINATION, Field.TURBO_FRAME, Field.HTMX_REQUEST)
)
"""A line with none of these fields shows nothing about a script having sent the request."""


@inline_unsigned
def load_field_prefix(text: ByteArray, record: LineRecord, field: Field, length: int) -> int:
    """Return the first `length` bytes (at most 8) of `field` as a word, or 0 if it is empty."""
    if not has_field(record, field):
        return 0
    start, end = get_field_value(text, record, field)
    return load_prefix_word(text, start, min(start + length, end))


@inline_unsigned
def has_value(text: ByteArray, record: LineRecord, field: Field) -> bool:
    """Return whether `field` is logged and is neither empty nor made of dashes.

    nginx writes a dash for each empty variable, so adjacent variables give "--".
    """
    if not has_field(record, field):
        return False
    start, end = get_field_value(text, record, field)
    while start < end and text[start] == DASH:
        start += 1
    return start < end


@inline_unsigned
def is_marked_prefetch(text: ByteArray, record: LineRecord) -> bool:
    """Return whether the browser or a script marked the request as a prefetch."""
    is_browser_prefetch = load_field_prefix(text, record, Field.PURPOSE, 3) == _PREFETCH_PREFIX
    return is_browser_prefetch or has_value(text, record, Field.SCRIPT_PREFETCH)


@deferred
@inline_unsigned
def is_prefetch_by_script(text: ByteArray, record: LineRecord) -> bool:
    """Return whether a script on a displayed page, not on a prerendered one, sent this prefetch."""
    start, end = get_field_value(text, record, Field.PURPOSE)
    return end - start <= _PLAIN_PURPOSE_BYTES and (
        has_value(text, record, Field.SCRIPT_PREFETCH)
        or has_value(text, record, Field.TURBO_REQUEST)
        or has_value(text, record, Field.NEXT_DATA)
    )


@inline_unsigned
def has_navigate_mode(text: ByteArray, record: LineRecord) -> bool:
    """Return whether Sec-Fetch-Mode is `navigate`, which a service worker passes on."""
    return load_field_prefix(text, record, Field.FETCH_MODE, 8) == _NAVIGATE


@inline_unsigned
def is_fragment_request(text: ByteArray, record: LineRecord) -> bool:
    """Return whether Turbo or htmx fetches a part of the current page."""
    if has_value(text, record, Field.TURBO_FRAME):
        return True
    return (
        has_value(text, record, Field.HTMX_REQUEST)
        and (has_field(record, Field.HTMX_BOOSTED) or record.style & Style.MARKS_PREFETCH > 0)
        and not has_value(text, record, Field.HTMX_BOOSTED)
    )


@inline_unsigned
def _accepts_document(text: ByteArray, record: LineRecord) -> bool:
    """Return whether Accept is `text/html` followed by XHTML, as in a navigation.

    Libraries that load fragments, such as jQuery and htmx, send it alone or with `*/*`.
    """
    if load_field_prefix(text, record, Field.ACCEPT, 8) != _HTML_PREFIX:
        return False
    start, end = get_field_value(text, record, Field.ACCEPT)
    start += _HTML_TYPE_BYTES + 1
    start += start < end and text[start] == SPACE
    return start < end and load_prefix_word(text, start, end) == _APPLICATION_PREFIX


@inline_unsigned
def is_script_navigation(text: ByteArray, record: LineRecord) -> bool:
    """Return whether a script's fetch (Sec-Fetch-Dest `empty`) loads a whole page.

    If the format logs none of the headers that would tell, an HTML response is taken for one.
    """
    if record.field_mask & _NAVIGATION_FIELD_MASK or record.style & Style.MARKS_PREFETCH:
        return (
            has_value(text, record, Field.TURBO_REQUEST)
            or has_value(text, record, Field.HTMX_BOOSTED)
            or _accepts_document(text, record)
        )
    is_html = load_field_prefix(text, record, Field.CONTENT_TYPE, 8) == _HTML_PREFIX
    return is_html and record.status == 200
