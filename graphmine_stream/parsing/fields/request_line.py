"""Reduce the ways in which servers log a request to method, host, path, query and status."""

from graphmine_stream.jit.decorators import inline_unsigned
from graphmine_stream.parsing.fields.urls import find_authority, find_target_end, split_query
from graphmine_stream.parsing.line_record import (
    Field,
    LineRecord,
    Style,
    get_field_span,
    get_field_value,
    has_field,
    set_field_span,
)
from graphmine_stream.primitives.array_types import ByteArray
from graphmine_stream.primitives.byte_spans import (
    DASH,
    LOWER_CASE_MASK,
    QUESTION_MARK,
    SLASH,
    SPACE,
    UPPER_A,
    UPPER_Z,
    encode_word,
    find_byte,
    load_prefix_word,
    parse_small_integer,
)

MAX_METHOD_BYTES = 23
_GET, _GET_SPACE = encode_word(b"GET"), encode_word(b"GET ")
_ANY_CASE_GET = _GET | LOWER_CASE_MASK
_ZERO_FRACTION = encode_word(b".0")


@inline_unsigned
def parse_status(text: ByteArray, record: LineRecord) -> int:
    """Return the HTTP status code, or a negative number if the field is not 1 to 3 digits.

    The status is 0 if no response was sent: the field is empty, "-" or HAProxy's -1. Some
    exports write it as a float, so ".0" may follow.
    """
    start, end = get_field_span(record, Field.STATUS)
    if start == end or text[start] == DASH:
        return 0
    if end - start == 5 and load_prefix_word(text, start + 3, end) == _ZERO_FRACTION:
        end = start + 3
    return parse_small_integer(text, start, end - start)


@inline_unsigned
def parse_request(text: ByteArray, record: LineRecord) -> bool:
    """Narrow TARGET to the path, and set METHOD, HOST, QUERY, `is_get` and `is_target_complete`.

    A line without a method counts as a GET. Return False if the target is neither a path nor an
    http or https URL, or if the method exceeds `MAX_METHOD_BYTES`.
    """
    start, end = get_field_span(record, Field.TARGET)
    if start < end and UPPER_A <= text[start] <= UPPER_Z:
        is_get = start + 3 < end and load_prefix_word(text, start, start + 4) == _GET_SPACE
        method_start = start
        method_end = start + 3 if is_get else find_byte(text, start, end, SPACE)
        set_field_span(record, Field.METHOD, method_start, method_end)
        start, end = min(method_end + 1, end), find_target_end(text, method_end, end)
        while start < end and text[start] == SPACE:
            start += 1
    else:
        method_start, method_end = get_field_value(text, record, Field.METHOD)
        is_get = (
            not has_field(record, Field.METHOD)
            or load_prefix_word(text, method_start, method_end) | LOWER_CASE_MASK == _ANY_CASE_GET
        )
    record.is_get, record.has_host_in_target = is_get, False
    if start >= end or method_end - method_start > MAX_METHOD_BYTES:
        return False
    if text[start] != SLASH:
        host_start, start = find_authority(text, start, end)
        if host_start == start:
            return False
        if (
            record.style & Style.HOST_IN_TARGET
            and get_field_value(text, record, Field.HOST)[1] == 0
        ):
            set_field_span(record, Field.HOST, host_start, start)
            record.has_host_in_target = True
    path_end, query_start, query_end = split_query(text, start, end)
    if path_end == end:
        query_start, query_end = get_field_value(text, record, Field.QUERY)
        query_start += query_start < query_end and text[query_start] == QUESTION_MARK
    record.is_target_complete = path_end == end or (query_start < query_end and query_end == end)
    while text[start + 1] == SLASH and start + 1 < path_end:
        start, record.is_target_complete = start + 1, False
    set_field_span(record, Field.TARGET, start, path_end)
    set_field_span(record, Field.QUERY, query_start, query_end)
    return True
