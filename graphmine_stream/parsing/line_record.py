"""The record that holds one line's state across the parser stages, and its field ids.

The stages process a *chunk* of at most `MAX_CHUNK_LINES` lines at a time. A *line mask* is an
int64 with one bit per line of the chunk. Spans and offsets refer to the parser's text buffer.
"""

from enum import IntEnum
from typing import Any

import numpy as np

from graphmine_stream.jit.decorators import inline_unsigned
from graphmine_stream.jit.intrinsics import apply_optimization_barrier
from graphmine_stream.primitives.array_types import ByteArray
from graphmine_stream.primitives.byte_spans import DASH, Span


class Field(IntEnum):
    """A field of a log line: an index into a record's `spans` and a bit of its `field_mask`."""

    IGNORED = 0
    CLIENT = 1
    TIME = 2
    TARGET = 3  # a URL or a whole request line
    STATUS = 4
    REFERRER = 5
    USER_AGENT = 6
    HOST = 7
    QUERY = 8
    METHOD = 9
    FORWARDED_FOR = 10
    DATE = 11  # where the format logs the date apart from the time of day
    REAL_CLIENT = 12  # selected by `log.client_field`
    VISITOR = 13  # selected by `log.visitor_field`
    PURPOSE = 14  # Sec-Purpose or an equivalent header
    DESTINATION = 15  # Sec-Fetch-Dest
    CONTENT_TYPE = 16
    # Fields of an envelope, the wrapper that a log shipper puts around a line.
    MESSAGE = 17
    ENVELOPE_TIME = 18
    PARTIAL = 19
    STREAM = 20
    # Substrings of other fields, extracted after scanning.
    EXTENSION = 21
    REFERRER_HOST = 22
    # Properties of the response. fields/response.py parses them.
    RESPONSE_BYTES = 23
    DURATION = 24  # the server time, in the unit that its suffix or the record's style states
    DURATION_S = 25
    DURATION_MS = 26
    DURATION_US = 27
    DURATION_NS = 28
    COUNTRY = 29
    CACHE_CONTROL = 30
    SET_COOKIE = 31
    # Request headers that mark navigations and prefetches. See `REQUEST_HEADERS`.
    FETCH_MODE = 32
    ACCEPT = 33
    TURBO_REQUEST = 34
    TURBO_FRAME = 35
    HTMX_REQUEST = 36
    HTMX_BOOSTED = 37
    NEXT_DATA = 38
    SCRIPT_PREFETCH = 39
    # Fields that only the scanner reads.
    PAIRS = 40  # a sequence of key=value pairs
    AMBIGUOUS_HOST = 41  # the JSON key "host", which is either the site or a shipper's machine
    SHIPPER_MARKER = 42  # a JSON key that only shippers write
    BEACON = 43  # the type and the wait in the path of a beacon, which the classifier extracts
    TIME_ZONE = 44  # where the format logs the UTC offset apart from the time


class Style(IntEnum):
    """The bits of a record's `style`, which describe how its format writes fields."""

    PLUS_FOR_SPACE = 1  # "+" replaces each space in the user agent
    PERCENT_ENCODED = 2  # the server percent-encodes what the client sent a second time
    CLIENT_HAS_PORT = 4  # a port always follows, even after an unbracketed IPv6 address
    HOST_IN_TARGET = 8  # the host of an absolute target is the line's host
    MARKS_PREFETCH = 16  # the format logs Field.PURPOSE, but only on lines that have a value
    AGENT_OPTIONAL = 32  # a user agent of "-" means that user agents are not logged
    UTC_TIME = 64  # a time without a UTC offset is in UTC, whatever `log.timezone` is
    HAS_FREE_TEXT = 128  # a variable of the layout matches any number of words
    RELATIVE_PATH = 256  # the path lacks its leading slash
    ENCODED_HEADERS = 512  # the referrer and the user agent are percent-encoded as a whole
    DURATION_IN_S = 1024  # this and the next two are the unit of Field.DURATION
    DURATION_IN_MS = 2048
    DURATION_IN_NS = 4096
    MAY_BE_PROBE = 8192  # the stream's earlier targets decide on HOST_IN_TARGET


FIELD_COUNT = len(Field)

MAX_CHUNK_LINES = 64
"""The maximum number of lines that pass through the stages together."""

NO_KIND = 255
"""The `kind` of a line that sessionization does not need."""

LINE_RECORD_DTYPE = np.dtype(
    [
        ("time", np.int64),  # milliseconds since the Unix epoch, or NONE
        ("field_mask", np.int64),  # one bit per Field that the line has
        ("agent_slot", np.int64),  # the user agent's hash, then its slot in the user-agent cache
        ("address_high", np.int64),  # the two halves of the client's IPv6 address
        ("address_low", np.int64),
        ("request_key", np.int64),  # this and the next two are keys of `ParserCaches`
        ("visitor_key", np.int64),
        ("referrer_key", np.int64),
        ("visitor", np.uint64),  # this and the next are the pseudonyms
        ("client", np.uint32),
        ("agent", np.uint32),  # as in `Requests`
        ("row", np.int32),  # of the line's request in the batch
        ("envelope_mask", np.int32),  # one bit per envelope format around the line
        ("page", np.int32),  # this and the next three: the index of a pending name, then its id
        ("referrer", np.int32),
        ("referrer_host", np.int32),
        ("campaign", np.int32),
        ("agent_class", np.uint16),  # see AGENT_CLASS_COLUMN
        ("status", np.int16),
        ("goal", np.int16),  # the matching rule of `pages.goals`, or NONE
        ("style", np.uint16),  # Style bits
        ("reason", np.uint8),  # a Reason
        ("kind", np.uint8),  # a request kind, or NO_KIND
        ("skip_reason", np.uint8),  # the Reason to skip the visitor's lines, or PAGE_VIEW
        ("resource", np.uint8),  # a ResourceHint
        ("extension_reason", np.uint8),  # the Reason that the path's extension implies
        ("format", np.uint8),  # an index into FORMAT_NAMES
        ("address_type", np.uint8),  # an AddressType
        ("is_get", np.bool_),
        ("is_exact", np.bool_),  # the target equals the page name byte for byte
        ("is_email", np.bool_),  # `utm_medium` names email
        ("has_host_in_target", np.bool_),  # HOST is a part of the logged target
        ("is_target_complete", np.bool_),  # the target is path and query, with no "#" or bare "?"
        ("has_fallback", np.bool_),  # the scanner saved the fields that a shipper parsed
        ("has_embedded_quote", np.bool_),  # a quoted field contains a quote
        ("envelope_attempts", np.uint8),  # text envelopes opened in the current search
        ("final_instruction", np.int16),  # the last instruction of the matching layout, or NONE
        ("failed_instruction", np.int16),  # with `failed_offset`: where the longest match failed
        ("failed_offset", np.int32),  # after a match: where the match ended
        ("line_start", np.int32),  # the line's span, inside any JSON envelope
        ("line_end", np.int32),
        ("spans", np.int32, (FIELD_COUNT, 2)),  # valid only for fields in `field_mask`
    ],
    align=True,
)
LineRecord = Any
"""A scalar of `LINE_RECORD_DTYPE`."""
LineRecordArray = Any
"""An array of `LINE_RECORD_DTYPE`."""

CHUNK_MASKS_DTYPE = np.dtype(
    [
        ("parsed", np.int64),  # the lines with a time and a status
        ("needed", np.int64),  # those with a kind
        ("split", np.int64),  # those that `parse_requests` has processed
        ("unnamed", np.int64),  # those that may have a page, and have no cached name id
        ("new_visitors", np.int64),  # the needed lines whose visitor was not cached
        ("new_agents", np.int64),  # the first line of each user agent that Python must classify
    ]
)
ChunkMasks = Any
"""A scalar of `CHUNK_MASKS_DTYPE`: the line masks of a chunk that is classified."""


@inline_unsigned
def has_field(record: LineRecord, field: int) -> bool:
    """Return whether the line has `field`, even with an empty value."""
    return bool(record.field_mask >> field & 1)


@inline_unsigned
def set_field_span(record: LineRecord, field: int, start: int, end: int) -> None:
    """Store the span of `field` and mark the field as present."""
    record.spans[field, 0] = start
    record.spans[field, 1] = end
    record.field_mask |= 1 << field


@inline_unsigned
def get_field_span(record: LineRecord, field: int) -> Span:
    """Return the span of `field`, which the line must have."""
    # `+ 0` widens to int64, so that callees are compiled for one signature only.
    return record.spans[field, 0] + 0, record.spans[field, 1] + 0


@inline_unsigned
def get_field_value(text: ByteArray, record: LineRecord, field: int) -> Span:
    """Return the span of `field`, or (0, 0) if the field is absent or its value is "-"."""
    if not has_field(record, field):
        return 0, 0
    start, end = get_field_span(record, field)
    is_dash = apply_optimization_barrier(end - start - 1 | text[start] ^ DASH) == 0
    return (0, 0) if is_dash else (start, end)
