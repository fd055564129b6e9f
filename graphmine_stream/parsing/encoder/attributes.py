"""Encodes the columns that describe a request's response, its visitor and its campaign."""

from graphmine_stream.datatypes.attributes import UNKNOWN_SERVER_MS, Source, ViewFlag
from graphmine_stream.datatypes.requests import RequestKind, Requests, ResourceHint
from graphmine_stream.jit.decorators import inline_unsigned
from graphmine_stream.parsing.classifier.beacons import parse_beacon
from graphmine_stream.parsing.classifier.request_kind import can_mark_prefetch
from graphmine_stream.parsing.encoder.dictionary import (
    MAX_CAMPAIGN_BYTES,
    PendingNames,
    add_pending_name,
    get_write_offset,
)
from graphmine_stream.parsing.encoder.pseudonyms import PseudonymContext, hash_forwarded_address
from graphmine_stream.parsing.encoder.resource_hints import find_resource_hint
from graphmine_stream.parsing.fields.response import (
    has_set_cookie,
    is_publicly_cacheable,
    parse_country,
    parse_response_bytes,
    parse_server_time_ms,
)
from graphmine_stream.parsing.fields.urls import find_query_parameter, write_normalized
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
    LOWER_CASE_MASK,
    Span,
    encode_word,
    load_prefix_word,
)
from graphmine_stream.primitives.hashing import to_padded_array

_PARAMETER_NAMES = to_padded_array(b"utm_campaign" + b"utm_medium")
_CAMPAIGN_SPAN, _MEDIUM_SPAN = (0, 12), (12, 22)
_EMAIL_MEDIA = tuple(
    encode_word(prefix) | LOWER_CASE_MASK for prefix in (b"email", b"e-mail", b"newslett")
)
_MAX_UINT32 = (1 << 32) - 1


@inline_unsigned
def _find_parameter_value(text: ByteArray, record: LineRecord, name_span: Span) -> Span:
    """Return the value of the query parameter `name_span` of `_PARAMETER_NAMES`, or no bytes."""
    query = get_field_span(record, Field.QUERY)
    start, end = find_query_parameter(text, query, _PARAMETER_NAMES, name_span)
    return min(start + name_span[1] - name_span[0] + 1, end), end


@inline_unsigned
def write_campaign_name(text: ByteArray, record: LineRecord, pending: PendingNames) -> None:
    """Set `record.campaign` to the pending index of a `utm_campaign` that is not too long."""
    value = _find_parameter_value(text, record, _CAMPAIGN_SPAN)
    if value[0] < value[1]:
        start, is_double_encoded = get_write_offset(pending), record.style & Style.PERCENT_ENCODED
        limit = start + MAX_CAMPAIGN_BYTES
        end = write_normalized(text, value, is_double_encoded > 0, pending.data, start, limit)
        if start < end <= limit:
            record.campaign = add_pending_name(pending, end)


@inline_unsigned
def parse_url_attributes(text: ByteArray, record: LineRecord) -> None:
    """Set `record.resource` and `record.is_email`, which are cached with the page."""
    record.resource = find_resource_hint(text, record).value
    start, end = _find_parameter_value(text, record, _MEDIUM_SPAN)
    medium = load_prefix_word(text, start, end) | LOWER_CASE_MASK
    record.is_email = start < end and medium in _EMAIL_MEDIA


@inline_unsigned
def write_common_attributes(record: LineRecord, requests: Requests, row: int) -> None:
    """Write the columns of this module that every kind of request has."""
    requests.flags[row] = ViewFlag.MARKS_PREFETCH * can_mark_prefetch(record) | (
        ViewFlag.NON_GET * (not record.is_get)
    )
    requests.status[row] = record.status


@inline_unsigned
def _write_beacon_attributes(
    text: ByteArray, record: LineRecord, requests: Requests, row: int
) -> None:
    """Replace the columns that describe the proxy's response to a beacon, and not its page."""
    wait_ms, delivery_flag = parse_beacon(text, record)
    requests.flags[row] = requests.flags[row] & ViewFlag.MARKS_PREFETCH | delivery_flag
    requests.value[row] = wait_ms * (record.kind == RequestKind.BEACON)
    requests.resource[row], requests.server_ms[row] = ResourceHint.DOCUMENT.value, UNKNOWN_SERVER_MS


@inline_unsigned
def write_page_attributes(
    text: ByteArray, record: LineRecord, context: PseudonymContext, requests: Requests, row: int
) -> None:
    """Complete the result of `write_common_attributes` for a request that has a page."""
    requests.flags[row] |= (
        ViewFlag.EXACT * record.is_exact
        | ViewFlag.CACHEABLE * is_publicly_cacheable(text, record)
        | ViewFlag.SETS_COOKIE * has_set_cookie(text, record)
    )
    requests.resource[row] = record.resource
    server_ms = parse_server_time_ms(text, record)
    if server_ms != NONE:
        requests.server_ms[row] = min(server_ms, UNKNOWN_SERVER_MS - 1)
    if record.kind != RequestKind.VIEW:  # only events store their size
        requests.value[row] = min(max(parse_response_bytes(text, record), 0), _MAX_UINT32)
    if has_field(record, Field.BEACON):
        _write_beacon_attributes(text, record, requests, row)
    if has_field(record, Field.COUNTRY):
        requests.country[row] = parse_country(text, record)
    if get_field_value(text, record, Field.FORWARDED_FOR)[1]:
        requests.forwarded[row] = hash_forwarded_address(text, record, context)
    agent_class, requests.agent[row] = record.agent_class, record.agent
    requests.device[row], requests.browser[row] = agent_class >> 8, agent_class & 0xFF
    # A JSON format omits an absent Referer, and logs it wherever it logs the user agent.
    if has_field(record, Field.REFERRER) or (agent_class and record.style & Style.MARKS_PREFETCH):
        requests.source[row] = Source.DIRECT.value
    if record.is_email:
        requests.source[row] = Source.EMAIL.value
