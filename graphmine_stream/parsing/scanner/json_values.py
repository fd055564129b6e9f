"""Assign the values of a JSON object to fields.

`ranks[field]` is the rank of the key that set the field; the lowest rank wins. Of two equal keys,
the one inside more of an envelope's message objects has the lower rank.
"""

from graphmine_stream.jit.decorators import inline_unsigned
from graphmine_stream.jit.intrinsics import load_word
from graphmine_stream.parsing.fields.methods import is_known_method
from graphmine_stream.parsing.fields.urls import decode_form_value, find_authority
from graphmine_stream.parsing.line_record import (
    Field,
    LineRecord,
    Style,
    get_field_span,
    get_field_value,
    has_field,
    set_field_span,
)
from graphmine_stream.parsing.scanner.host_names import is_machine_name
from graphmine_stream.parsing.scanner.json_inference import (
    BROWSER_PREFIX,
    is_encoded_browser_agent,
    is_program_agent,
    rank_method_value,
)
from graphmine_stream.parsing.scanner.json_strings import unescape_string
from graphmine_stream.primitives.array_types import ByteArray, Int64Array
from graphmine_stream.primitives.byte_spans import (
    DASH,
    LOWER_A,
    LOWER_CASE_MASK,
    LOWER_Z,
    QUOTE,
    SLASH,
    SPACE,
    encode_word,
    find_byte,
    load_prefix_word,
)

# The columns of `Grammar.json_keys`. Column 0 is the path hash.
FIELD_COLUMN, _RANK_COLUMN, _FORMAT_COLUMN, STYLE_COLUMN = 1, 2, 3, 4
WORST_RANK = 1 << 30

_INFERRED_RANK = WORST_RANK - 4
MAX_JSON_DEPTH = 64  # a rank is `MAX_JSON_DEPTH * key's rank - message depth`
_MAX_ELEMENT_GAP = len('", "')
_LIST_FIELDS = 1 << Field.FORWARDED_FOR | 1 << Field.CACHE_CONTROL
_REQUEST_FIELDS = sum(
    1 << field
    for field in (Field.CLIENT, Field.TIME, Field.TARGET, Field.METHOD, Field.AMBIGUOUS_HOST)
)
_QUOTES = tuple(b"\"'")
_WWW_PREFIX, _PROTOCOL_PREFIX = encode_word(b"www."), encode_word(b" HTTP/")
_ANY_METHOD, _GREEDY_SUFFIX, _DEFAULT_ROUTE = map(encode_word, (b"ANY ", b"+}", b"$default"))
_USER_WORD, _AGENT_SUFFIX = encode_word(b"user"), encode_word(b"agent")
_REFERRER_SUFFIX = encode_word(b"referrer")
_REFERER_SUFFIX = encode_word(b"referer")
_UA_SUFFIX = encode_word(b"\x7fua")  # "_ua" with `LOWER_CASE_MASK` applied
_FORWARDED_FOR_SUFFIXES = tuple(
    encode_word(suffix) | LOWER_CASE_MASK for suffix in (b"rded-for", b"rded_for", b"ardedfor")
)


@inline_unsigned
def _store_value(
    text: ByteArray,
    start: int,
    end: int,
    field: int,
    rank: int,
    record: LineRecord,
    ranks: Int64Array,
) -> bool:
    """Assign the span to `field` unless a lower rank has set it. Return whether it was assigned.

    Quotes that a shipper's parser left around a value are removed. An empty value or "-" has
    `WORST_RANK`. Consecutive array elements of a header that is a list form one span.
    """
    is_set = has_field(record, field)
    if is_set and ranks[field] < rank:
        return False
    if text[start - 1] == QUOTE:
        end = unescape_string(text, start, end)
        is_quoted = text[start] in _QUOTES and text[start] == text[end - 1]
        if is_quoted and end - start > 1 and field != Field.MESSAGE:
            start, end = start + 1, end - 1
    if end == start or (end == start + 1 and text[start] == DASH):
        if is_set and ranks[field] < WORST_RANK:
            return False
        rank = WORST_RANK
    elif is_set and ranks[field] == rank and _LIST_FIELDS >> field & 1:
        previous_start, previous_end = get_field_span(record, field)
        start = previous_start if start - previous_end <= _MAX_ELEMENT_GAP else start
    ranks[field] = rank
    set_field_span(record, field, start, end)
    return True


@inline_unsigned
def get_key_rank(key_entry: Int64Array) -> int:
    """Return the rank of the top-level key whose row of `Grammar.json_keys` is `key_entry`."""
    return int(MAX_JSON_DEPTH * key_entry[_RANK_COLUMN])


@inline_unsigned
def store_known_value(
    text: ByteArray,
    start: int,
    end: int,
    key_entry: Int64Array,
    message_depth: int,
    record: LineRecord,
    ranks: Int64Array,
) -> None:
    """Store the value of the key whose row of `Grammar.json_keys` is `key_entry`."""
    field, rank = key_entry[FIELD_COLUMN], get_key_rank(key_entry) - message_depth
    if _store_value(text, start, end, field, rank, record, ranks):
        record.style |= key_entry[STYLE_COLUMN]
        if field == Field.TARGET:
            record.format = key_entry[_FORMAT_COLUMN]


@inline_unsigned
def is_repeated_key(key_entry: Int64Array, record: LineRecord, ranks: Int64Array) -> bool:
    """Return whether the top-level key `key_entry` has already supplied a part of the request."""
    field = key_entry[FIELD_COLUMN]
    is_set = (record.field_mask & _REQUEST_FIELDS) >> field & 1 != 0
    return bool(is_set and ranks[field] == get_key_rank(key_entry))


@inline_unsigned
def _is_request_line(text: ByteArray, start: int, end: int) -> bool:
    """Return whether the span is like `POST /a HTTP/1.1`."""
    if load_prefix_word(text, max(start, end - 9), end - 3) != _PROTOCOL_PREFIX:
        return False
    return bool(text[find_byte(text, start, end, SPACE) + 1] == SLASH)


@inline_unsigned
def is_header_key(text: ByteArray, key_end: int) -> bool:
    """Return whether `store_unknown_value` may store a value for its key alone.

    Under any other key, it stores only a method's name or a value with a slash.
    """
    suffix = load_word(text, key_end - 8) | LOWER_CASE_MASK
    return (
        suffix >> 24 == _AGENT_SUFFIX
        or suffix >> 40 == _UA_SUFFIX
        or suffix == _REFERRER_SUFFIX
        or suffix >> 8 == _REFERER_SUFFIX
        or suffix in _FORWARDED_FOR_SUFFIXES
    )


@inline_unsigned
def store_unknown_value(
    text: ByteArray, start: int, end: int, key_end: int, record: LineRecord, ranks: Int64Array
) -> None:
    """Store a string whose text or key suffix shows it to be a method or a request header.

    Every known key of the field takes precedence. Without this, an unknown key would turn bots and
    POST requests into page views.
    """
    suffix = load_word(text, key_end - 8) | LOWER_CASE_MASK
    prefix, rank = load_prefix_word(text, start, end), _INFERRED_RANK
    if suffix >> 24 == _AGENT_SUFFIX and _USER_WORD in (  # with or without a separator
        (load_word(text, key_end - 9) | LOWER_CASE_MASK) & 0xFFFFFFFF,
        (load_word(text, key_end - 10) | LOWER_CASE_MASK) & 0xFFFFFFFF,
    ):
        field = Field.USER_AGENT.value
    elif prefix == BROWSER_PREFIX or suffix >> 40 == _UA_SUFFIX:
        field, rank = Field.USER_AGENT.value, rank + 1
    elif suffix == _REFERRER_SUFFIX or suffix >> 8 == _REFERER_SUFFIX:
        field = Field.REFERRER.value
    elif is_known_method(text, start, end):
        method_rank = rank_method_value(prefix, suffix)
        if method_rank < 0:
            return
        field, rank = Field.METHOD.value, rank + method_rank
    elif _is_request_line(text, start, end):
        field, end = Field.METHOD.value, find_byte(text, start, end, SPACE)  # of a request line
    elif suffix in _FORWARDED_FOR_SUFFIXES:
        field = Field.FORWARDED_FOR.value
    elif is_program_agent(text, start, end, key_end):
        field, rank = Field.USER_AGENT.value, rank + 2
    else:
        return
    _store_value(text, start, end, field, rank, record, ranks)


@inline_unsigned
def _is_site_host(text: ByteArray, record: LineRecord, ranks: Int64Array) -> bool:
    """Return whether AMBIGUOUS_HOST names the site, and not the machine of a shipper.

    A shipper's is outside the object with the request, is beside a shipper's own key and does not
    start with "www.", or is named like a machine.
    """
    start, end = get_field_value(text, record, Field.AMBIGUOUS_HOST)
    host_depth = -ranks[Field.AMBIGUOUS_HOST] % MAX_JSON_DEPTH
    if start == end or host_depth < -ranks[Field.TARGET] % MAX_JSON_DEPTH:
        return False
    prefix = load_prefix_word(text, start, end)
    if has_field(record, Field.SHIPPER_MARKER) and (
        host_depth <= -ranks[Field.SHIPPER_MARKER] % MAX_JSON_DEPTH
    ):
        return prefix & 0xFFFFFFFF == _WWW_PREFIX
    return not is_machine_name(text, start, end)


@inline_unsigned
def _resolve_route(text: ByteArray, record: LineRecord) -> None:
    """Remove `ANY ` from a target that is a gateway's route, and drop one that matches any path."""
    start, end = get_field_span(record, Field.TARGET)
    prefix = load_prefix_word(text, start, end)
    if prefix == _DEFAULT_ROUTE or load_prefix_word(text, end - 2, end) == _GREEDY_SUFFIX:
        record.field_mask ^= 1 << Field.TARGET
    elif prefix & 0xFFFFFFFF == _ANY_METHOD:
        set_field_span(record, Field.TARGET, start + 4, end)


@inline_unsigned
def resolve_json_fields(
    text: ByteArray, record: LineRecord, ranks: Int64Array, is_ltsv: bool
) -> None:
    """Apply the rules that depend on the whole object: its host, and its format's encodings.

    In LTSV, `host` is by convention the client.
    """
    if not has_field(record, Field.TARGET):
        return
    _resolve_route(text, record)
    start, end = get_field_value(text, record, Field.METHOD)
    while start < end and LOWER_A <= text[start] <= LOWER_Z:
        text[start], start = text[start] - SPACE, start + 1
    if is_ltsv and not has_field(record, Field.CLIENT):
        start, end = get_field_value(text, record, Field.AMBIGUOUS_HOST)
        set_field_span(record, Field.CLIENT, start, end)
    elif get_field_value(text, record, Field.HOST)[1] == 0 and _is_site_host(text, record, ranks):
        start, end = get_field_span(record, Field.AMBIGUOUS_HOST)
        set_field_span(record, Field.HOST, start, end)
    # These may differ by client or machine, and would be part of the request's cache key.
    record.field_mask &= ~(1 << Field.AMBIGUOUS_HOST | 1 << Field.SHIPPER_MARKER)
    start, end = get_field_span(record, Field.TARGET)
    if record.style & Style.RELATIVE_PATH and (start == end or text[start] != SLASH):
        text[start - 1] = SLASH  # replaces the opening quote
        is_root = get_field_value(text, record, Field.TARGET)[1] == 0
        set_field_span(record, Field.TARGET, start - 1, start if is_root else end)
    start, end = get_field_value(text, record, Field.USER_AGENT)
    allows_percent = record.style & Style.PERCENT_ENCODED == 0  # else `UserAgentCache` decodes it
    if record.style & Style.ENCODED_HEADERS:
        for field in (Field.USER_AGENT, Field.REFERRER):
            start, end = get_field_value(text, record, field)
            if start < end and find_authority(text, start, end)[1] == start:
                set_field_span(record, field, start, decode_form_value(text, start, end))
    elif is_encoded_browser_agent(text, start, end, allows_percent):
        set_field_span(record, Field.USER_AGENT, start, decode_form_value(text, start, end))
