"""Complete the records of lines whose fields have keys: JSON objects and sequences of pairs."""

from graphmine_stream.datatypes.line_outcomes import Reason
from graphmine_stream.jit.bit_iterator import iterate_set_bits
from graphmine_stream.jit.decorators import deferred, inline_unsigned
from graphmine_stream.jit.records import copy_record
from graphmine_stream.parsing.line_record import (
    Field,
    LineRecord,
    LineRecordArray,
    get_field_span,
    get_field_value,
    has_field,
    set_field_span,
)
from graphmine_stream.parsing.scanner.decorations import undecorate_line
from graphmine_stream.parsing.scanner.instructions import Grammar, Opcode
from graphmine_stream.parsing.scanner.json_objects import scan_json
from graphmine_stream.parsing.scanner.json_values import resolve_json_fields
from graphmine_stream.parsing.scanner.pair_columns import scan_pair_columns
from graphmine_stream.parsing.scanner.pairs import LOGFMT, LTSV, SUFFIX, prepare_pairs
from graphmine_stream.primitives.array_types import NONE, ByteArray, Int64Array
from graphmine_stream.primitives.byte_spans import NEWLINE, SPACE

RESCAN = 255
"""Used instead of a Reason: the line changed and must be searched again."""

ENVELOPE_FIELDS = 1 << Field.ENVELOPE_TIME
"""The fields that outlive their envelope."""

_DOCKER_SPLIT_BYTES = 16 * 1024  # Docker splits lines at this length
_DOCKER_PREFIX_BYTES = len('{"log": "')
_MAX_DOCKER_SUFFIX_BYTES = 72  # Docker's own keys and timestamp, after the message
_PARTIAL_INITIALS = tuple(b"pt")  # of the flag values "P", "true" and "truncated"


@inline_unsigned
def _is_fragment(text: ByteArray, record: LineRecord) -> bool:
    """Return whether the JSON envelope holds only part of a line.

    Docker has no flag for this: the message of a line that it split lacks the final newline.
    """
    if has_field(record, Field.PARTIAL):
        start, end = get_field_value(text, record, Field.PARTIAL)
        return start < end and text[start] | SPACE in _PARTIAL_INITIALS
    start, end = get_field_value(text, record, Field.MESSAGE)
    if not has_field(record, Field.STREAM) or start == end or text[end - 1] == NEWLINE:
        return False
    suffix_bytes = record.line_end - record.spans[Field.STREAM, 0]
    is_docker_layout = (
        start - record.line_start <= _DOCKER_PREFIX_BYTES
        and 0 < suffix_bytes <= _MAX_DOCKER_SUFFIX_BYTES
    )
    return bool(is_docker_layout or end - start >= _DOCKER_SPLIT_BYTES)


@inline_unsigned
def _is_request(record: LineRecord) -> bool:
    return has_field(record, Field.TARGET) and has_field(record, Field.STATUS)


@inline_unsigned
def _reset_record(record: LineRecord) -> None:
    record.field_mask &= ENVELOPE_FIELDS
    record.style, record.failed_offset = 0, NONE


@inline_unsigned
def _resolve_object(
    text: ByteArray,
    record: LineRecord,
    fallback_record: LineRecord,
    ranks: Int64Array,
    envelope_format: int,
    is_ltsv: bool,
) -> int:
    """Return the Reason of a scanned object or record.

    If it is an envelope, narrow the line to its message and return `RESCAN`.
    """
    if _is_fragment(text, record):
        return Reason.SPLIT_LINE
    resolve_json_fields(text, record, ranks, is_ltsv)
    is_request = _is_request(record)
    start, end = get_field_value(text, record, Field.MESSAGE)
    if start == end:
        return Reason.PAGE_VIEW if is_request else Reason.MISSING_FIELD
    if is_request:
        copy_record(record, fallback_record)
        record.has_fallback = True
    if has_field(record, Field.TIME):
        time_start, time_end = get_field_span(record, Field.TIME)
        set_field_span(record, Field.ENVELOPE_TIME, time_start, time_end)
    record.envelope_mask |= 1 << envelope_format
    record.line_start, record.line_end = undecorate_line(text, start, end)
    return RESCAN


@deferred
@inline_unsigned
def scan_json_line(
    text: ByteArray,
    grammar: Grammar,
    records: LineRecordArray,
    index: int,
    fallback_records: LineRecordArray,
    state: Int64Array,
) -> int:
    """Scan the JSON object whose opening brace was just matched. Return a Reason or `RESCAN`."""
    record, end = records[index], records[index].line_end + 0
    record.line_start = start = record.failed_offset - 1
    _reset_record(record)
    if scan_json(text, start, end, grammar, record, state) != end:
        return Reason.BAD_JSON
    envelope_format = grammar.instructions[record.final_instruction].format
    return _resolve_object(text, record, fallback_records[index], state, envelope_format, False)


@deferred
@inline_unsigned
def scan_pair_lines(
    text: ByteArray,
    grammar: Grammar,
    records: LineRecordArray,
    line_mask: int,
    fallback_records: LineRecordArray,
    ranks: Int64Array,
) -> None:
    """Scan the pairs that each line's layout matched, and set `reason` to a Reason or `RESCAN`."""
    suffix_mask = ltsv_mask = joined_mask = 0
    for index in iterate_set_bits(line_mask):
        record = records[index]
        is_suffix = grammar.instructions[record.final_instruction].opcode == Opcode.ACCEPT
        if not is_suffix:
            _reset_record(record)
        syntax = prepare_pairs(text, record, is_suffix, ranks[:, index])
        suffix_mask |= is_suffix << index
        ltsv_mask |= (syntax == LTSV) << index
    logfmt_mask = line_mask ^ suffix_mask ^ ltsv_mask
    for syntax, mask in ((SUFFIX, suffix_mask), (LOGFMT, logfmt_mask), (LTSV, ltsv_mask)):
        if mask:
            joined_mask |= scan_pair_columns(text, grammar, records, mask, syntax, ranks)
    for index in iterate_set_bits(joined_mask):
        records[index].reason = Reason.JOINED_LINES
    for index in iterate_set_bits(suffix_mask & ~joined_mask):
        record = records[index]
        record.reason = Reason.PAGE_VIEW if _is_request(record) else Reason.MISSING_FIELD
    for index in iterate_set_bits(line_mask & ~suffix_mask & ~joined_mask):
        record, is_ltsv = records[index], ltsv_mask >> index & 1 != 0
        record.format = grammar.instructions[record.final_instruction].format
        record.reason = _resolve_object(
            text, record, fallback_records[index], ranks[:, index], record.format, is_ltsv
        )
