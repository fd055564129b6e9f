"""A shortcut for the most frequent lines, which gives the same spans as the instruction tree.

A *plain* line is `CLIENT - - [TIME] "REQUEST" STATUS BYTES` and then no, two or three quoted
fields, with no escaped quote. The shortcut never rejects a line: any other is left to the tree.
"""

from graphmine_stream.datatypes.line_outcomes import Reason
from graphmine_stream.jit.bit_iterator import iterate_set_bits
from graphmine_stream.jit.decorators import inline_unsigned
from graphmine_stream.jit.intrinsics import (
    find_lowest_bit,
    load_word,
    match_byte_range,
    match_bytes,
)
from graphmine_stream.parsing.line_record import Field, LineRecord, LineRecordArray
from graphmine_stream.parsing.scanner.instructions import Grammar
from graphmine_stream.parsing.scanner.prefixes import starts_with_address
from graphmine_stream.primitives.array_types import NONE, ByteArray
from graphmine_stream.primitives.byte_spans import (
    BACKSLASH,
    CLOSE_BRACKET,
    COLON,
    DASH,
    DOT,
    LOWER_A,
    LOWER_Z,
    NINE,
    QUOTE,
    SLASH,
    SPACE,
    ZERO,
    encode_word,
    find_byte,
    find_byte_in_blocks,
)

COMMON_FIELDS = (Field.CLIENT, Field.TIME, Field.TARGET, Field.STATUS, Field.RESPONSE_BYTES)
QUOTED_FIELDS = (Field.REFERRER, Field.USER_AGENT, Field.FORWARDED_FOR)

_MIN_CLIENT_BYTES = len("1.1.1.1")
_BEFORE_TIME, _BEFORE_REQUEST = encode_word(b" - - ["), encode_word(b'] "')
_BEFORE_QUOTED_FIELD = encode_word(b' "')


@inline_unsigned
def _set_span(record: LineRecord, field: int, start: int, end: int) -> None:
    record.spans[field, 0], record.spans[field, 1] = start, end


@inline_unsigned
def _match_client_and_time(text: ByteArray, record: LineRecord, client_mask: int) -> bool:
    """`client_mask` marks the bytes of the line's first block that a client may consist of."""
    start = record.line_start + 0
    client_end = start + find_lowest_bit(~client_mask)
    if (
        load_word(text, client_end) & 0xFFFF_FFFF_FFFF != _BEFORE_TIME
        or not start + _MIN_CLIENT_BYTES <= client_end < record.line_end
        or text[start] == SLASH
    ):
        return False
    time_start = client_end + len(" - - [")
    time_end = time_start + find_lowest_bit(match_bytes(text, time_start, (CLOSE_BRACKET,)))
    _set_span(record, Field.CLIENT.value, start, client_end)
    _set_span(record, Field.TIME.value, time_start, time_end)
    return bool(load_word(text, time_end) & 0xFF_FFFF == _BEFORE_REQUEST)


@inline_unsigned
def _match_quoted_field(
    text: ByteArray, record: LineRecord, field: int, start: int, block_count: int
) -> int:
    """Return the offset after the field's closing quote, or after the line if it is not plain."""
    line_end = record.line_end + 0
    end, has_quote = find_byte_in_blocks(text, start, QUOTE, block_count)
    if not has_quote:
        end = find_byte(text, min(end, line_end), line_end, QUOTE)
    _set_span(record, field, start, end)
    return line_end + 1 if end >= line_end or text[end - 1] == BACKSLASH else end + 1


@inline_unsigned
def _match_status_and_size(text: ByteArray, record: LineRecord, offset: int) -> int:
    """Match ` STATUS BYTES` at `offset`. Return the offset after it, or else after the line."""
    digit_mask = match_byte_range(text, offset, ZERO, NINE)
    size_start = offset + len(" 200 ")
    digit_count = find_lowest_bit(~(digit_mask >> 5 & 0xFF_FFFF))
    size_end = size_start + digit_count + (text[size_start] == DASH)
    _set_span(record, Field.STATUS.value, offset + 1, size_start - 1)
    _set_span(record, Field.RESPONSE_BYTES.value, size_start, size_end)
    is_plain = digit_mask & 0b1110 == 0b1110 and text[offset] == text[size_start - 1] == SPACE
    return int(size_end if is_plain and size_start < size_end else record.line_end + 1)


@inline_unsigned
def _classify_end(text: ByteArray, record: LineRecord, offset: int) -> tuple[bool, bool]:
    """Store `offset`. Return whether the line ends there, and whether a quoted field follows."""
    record.failed_offset = offset
    is_before_field = load_word(text, offset) & 0xFFFF == _BEFORE_QUOTED_FIELD
    return offset == record.line_end, is_before_field & (offset < record.line_end)


@inline_unsigned
def _match_next_field(
    text: ByteArray, records: LineRecordArray, line_mask: int, field: int, block_count: int
) -> tuple[int, int]:
    """Advance `failed_offset` over a quoted field. Return the results of `_classify_end`."""
    ended_mask = continued_mask = 0
    for index in iterate_set_bits(line_mask):
        record = records[index]
        offset = _match_quoted_field(text, record, field, record.failed_offset + 2, block_count)
        is_ended, is_continued = _classify_end(text, record, offset)
        ended_mask |= is_ended << index
        continued_mask |= is_continued << index
    return ended_mask, continued_mask


@inline_unsigned
def _accept_lines(
    records: LineRecordArray, line_mask: int, grammar: Grammar, quoted_count: int
) -> int:
    """Apply a plain layout and return `line_mask`; or return 0 if the layout is disabled."""
    final_instruction = grammar.plain_instructions[quoted_count]
    if final_instruction == NONE:
        return 0
    layout = grammar.instructions[final_instruction]
    field_mask, format_index, style = layout.field_mask, layout.format, layout.style
    for index in iterate_set_bits(line_mask):
        record = records[index]
        record.final_instruction, record.reason = final_instruction, Reason.PAGE_VIEW
        record.field_mask, record.format, record.style = field_mask, format_index, style
    return line_mask


@inline_unsigned
def match_plain_lines(
    text: ByteArray, records: LineRecordArray, line_mask: int, grammar: Grammar
) -> tuple[int, int]:
    """Complete the records of the plain lines.

    Return their mask, and the mask of those whose client is an address and so has no prefix. The
    spans and `failed_offset` of other lines are overwritten too. Each loop is short, so that the
    CPU overlaps several lines.
    """
    address_mask = ended_mask = continued_mask = 0
    for index in iterate_set_bits(line_mask):
        client_mask = match_byte_range(text, records[index].line_start + 0, DOT, NINE)
        address_mask |= _match_client_and_time(text, records[index], client_mask) << index
    timed_mask = address_mask
    for index in iterate_set_bits(line_mask & ~address_mask):
        start = records[index].line_start + 0
        client_mask = match_byte_range(text, start, DOT, COLON)
        client_mask |= match_byte_range(text, start, LOWER_A, LOWER_Z)
        if _match_client_and_time(text, records[index], client_mask):
            timed_mask |= 1 << index
            address_mask |= starts_with_address(text, start) << index
    for index in iterate_set_bits(timed_mask):
        record = records[index]
        start = record.spans[Field.TIME.value, 1] + len('] "')
        record.failed_offset = _match_quoted_field(text, record, Field.TARGET.value, start, 2)
    for index in iterate_set_bits(timed_mask):
        record = records[index]
        offset = _match_status_and_size(text, record, record.failed_offset + 0)
        is_ended, is_continued = _classify_end(text, record, offset)
        ended_mask |= is_ended << index
        continued_mask |= is_continued << index
    plain_mask = _accept_lines(records, ended_mask, grammar, 0)
    _, line_mask = _match_next_field(text, records, continued_mask, Field.REFERRER.value, 2)
    ended_mask, line_mask = _match_next_field(text, records, line_mask, Field.USER_AGENT.value, 3)
    plain_mask |= _accept_lines(records, ended_mask, grammar, 2)
    ended_mask, _ = _match_next_field(text, records, line_mask, Field.FORWARDED_FOR.value, 1)
    plain_mask |= _accept_lines(records, ended_mask, grammar, 3)
    return plain_mask, plain_mask & address_mask
