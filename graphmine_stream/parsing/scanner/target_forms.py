"""Decide for each line whether an absolute URL in its request line names the site.

varnishncsa writes every target as an absolute URL. nginx and Apache write one only if the client
sent it, as a probe for open proxies does, and its host is then any that the client chose. The two
lines are identical, so only the earlier lines of the stream tell them apart.

A stream's *margin* is its count of absolute URLs minus that of paths. It is updated line by line
and is part of the parser's state, so no result depends on batch boundaries or on a restart.
"""

from graphmine_stream.datatypes.line_outcomes import Reason
from graphmine_stream.jit.decorators import inline_unsigned
from graphmine_stream.jit.intrinsics import load_word
from graphmine_stream.parsing.fields.urls import find_authority
from graphmine_stream.parsing.line_record import Field, LineRecordArray, Style, get_field_span
from graphmine_stream.primitives.array_types import ByteArray
from graphmine_stream.primitives.byte_spans import SLASH, SPACE, encode_word, find_byte

MAX_TARGET_MARGIN = 1000
"""The margin saturates here in both directions, so a stream that changes its server adapts."""

_GET_PATH = encode_word(b"GET /")


@inline_unsigned
def resolve_target_hosts(text: ByteArray, records: LineRecordArray, margin: int) -> int:
    """Set HOST_IN_TARGET on each absolute URL that leaves `margin` positive. Return the margin."""
    for index in range(len(records)):
        record = records[index]
        if record.reason != Reason.PAGE_VIEW or not record.style & Style.MAY_BE_PROBE:
            continue
        start, end = get_field_span(record, Field.TARGET)
        if load_word(text, start) & 0xFF_FFFF_FFFF != _GET_PATH:
            start = min(find_byte(text, start, end, SPACE) + 1, end)
            if find_authority(text, start, end)[1] > start:
                margin = min(margin + 1, MAX_TARGET_MARGIN)
                record.style |= Style.HOST_IN_TARGET.value * (margin > 0)
                continue
            if start == end or text[start] != SLASH:
                continue
        margin = max(margin - 1, -MAX_TARGET_MARGIN)
    return margin
