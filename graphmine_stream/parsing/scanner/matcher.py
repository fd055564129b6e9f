"""Execute one instruction on the lines of a line mask.

`input_offsets` and `output_offsets` hold each line's offset before and after the instruction.
"""

from graphmine_stream.jit.bit_iterator import iterate_set_bits
from graphmine_stream.jit.decorators import deferred, inline_unsigned
from graphmine_stream.jit.intrinsics import (
    load_word,
)
from graphmine_stream.parsing.line_record import LineRecord, LineRecordArray
from graphmine_stream.parsing.scanner.instructions import (
    TOKEN_CLASSES_BY_BYTE,
    Instruction,
    TokenForm,
)
from graphmine_stream.parsing.scanner.token_forms import find_closing_quote, has_token_form
from graphmine_stream.primitives.array_types import ByteArray, Int32Array
from graphmine_stream.primitives.byte_spans import (
    QUOTE,
    SPACE,
    encode_word,
    find_byte,
    find_byte_in_blocks,
    is_escaped,
    load_prefix_word,
)

_UPSTREAM_SEPARATOR = encode_word(b" : ")


@inline_unsigned
def _record_failure(record: LineRecord, offset: int, instruction: Instruction) -> None:
    """Record a mismatch at `offset` if it is the furthest one so far, for diagnostics."""
    if offset > record.failed_offset:
        record.failed_offset, record.failed_instruction = offset, instruction.own_index


@inline_unsigned
def _match_fields_fast(
    text: ByteArray,
    instruction: Instruction,
    records: LineRecordArray,
    line_mask: int,
    offsets: tuple[Int32Array, Int32Array],
    block_count: int,
) -> tuple[int, int]:
    """Match the literal and the token class, and end the field at the first delimiter.

    `block_count` blocks are searched; 0 is for an instruction without a field. Return the mask of
    the lines that match, and the mask of those among them whose field end may be wrong.
    """
    input_offsets, output_offsets = offsets
    word_mask, expected_word = instruction.word_mask, instruction.expected_word
    literal_length, token_class = instruction.literal_length, instruction.token_class
    delimiter, escape_byte = instruction.delimiter, instruction.escape_byte
    max_next_byte = instruction.max_next_byte
    start_field, end_field = instruction.start_field, instruction.end_field
    consumed_bytes, ambiguous_mask = instruction.consumes_delimiter + 0, 0
    for index in iterate_set_bits(line_mask):
        record, offset = records[index], input_offsets[index]
        start, line_end = offset + literal_length, record.line_end
        if load_word(text, offset) & word_mask != expected_word or start > line_end:
            _record_failure(record, offset, instruction)
            line_mask ^= 1 << index
        elif not TOKEN_CLASSES_BY_BYTE[text[start]] & token_class:
            _record_failure(record, start, instruction)
            line_mask ^= 1 << index
        elif not block_count:
            output_offsets[index] = start
        else:
            end, has_delimiter = find_byte_in_blocks(text, start, delimiter, block_count)
            record.spans[start_field, 0], record.spans[end_field, 1] = start, end
            output_offsets[index] = end + consumed_bytes
            is_in_line = has_delimiter and end < line_end
            if not is_in_line or text[end - 1] == escape_byte or text[end + 1] > max_next_byte:
                ambiguous_mask |= 1 << index
    return line_mask, ambiguous_mask


@inline_unsigned
def _is_embedded_delimiter(
    text: ByteArray, start: int, offset: int, line_end: int, instruction: Instruction
) -> bool:
    """Return whether the delimiter byte at `offset` is content of the field at `start`."""
    if text[offset - 1] == instruction.escape_byte and (
        instruction.delimiter != QUOTE or is_escaped(text, start, offset)
    ):
        return True
    if instruction.is_upstream_list:
        return (
            load_prefix_word(text, offset, min(offset + 3, line_end)) == _UPSTREAM_SEPARATOR
            or load_prefix_word(text, offset - 2, offset + 1) == _UPSTREAM_SEPARATOR
        )
    return bool(instruction.requires_space and text[offset + 1] > SPACE and offset + 1 < line_end)


@deferred
@inline_unsigned
def _find_delimiters_slow(
    text: ByteArray,
    instruction: Instruction,
    records: LineRecordArray,
    line_mask: int,
    output_offsets: Int32Array,
) -> int:
    """Extend each field that the fast path left ambiguous to its actual delimiter.

    Return the mask of the lines that fail: a required delimiter is missing, or the field does not
    have the instruction's token form.
    """
    failed_mask = 0
    for index in iterate_set_bits(line_mask):
        record = records[index]
        start = record.spans[instruction.start_field, 0]
        end, line_end = record.spans[instruction.end_field, 1] + 0, record.line_end
        if instruction.token_form == TokenForm.QUOTABLE and text[start] == QUOTE:
            quote_offset = find_closing_quote(text, start + 0, line_end + 0)
            if quote_offset < line_end:
                record.spans[instruction.start_field, 0] = start + 1
                record.spans[instruction.end_field, 1] = quote_offset
                output_offsets[index] = quote_offset + 1 + instruction.consumes_delimiter
                continue
        end = find_byte(text, end, line_end, instruction.delimiter) if end < line_end else line_end
        while end < line_end and _is_embedded_delimiter(text, start, end, line_end, instruction):
            record.has_embedded_quote |= instruction.delimiter == QUOTE
            end = find_byte(text, end + 1, line_end, instruction.delimiter)
        record.spans[instruction.end_field, 1] = end
        output_offsets[index] = end + instruction.consumes_delimiter
        is_unterminated = instruction.consumes_delimiter and end == line_end
        if instruction.token_form >= TokenForm.LOGFMT:
            end = line_end + 0  # the form is that of the rest of the line
        if is_unterminated or (
            instruction.token_form and not has_token_form(text, start, end, instruction.token_form)
        ):
            offset = line_end if is_unterminated and instruction.delimiter == QUOTE else start
            _record_failure(record, offset, instruction)
            failed_mask |= 1 << index
    return failed_mask


@inline_unsigned
def execute_instruction(
    text: ByteArray,
    instruction: Instruction,
    records: LineRecordArray,
    line_mask: int,
    input_offsets: Int32Array,
    output_offsets: Int32Array,
) -> int:
    """Return the mask of the lines that match, and set their field span and `output_offsets`."""
    offsets = input_offsets, output_offsets
    # Three calls with constant block counts, so that the compiler specializes each.
    if not instruction.delimiter:
        return _match_fields_fast(text, instruction, records, line_mask, offsets, 0)[0]
    if instruction.is_long:
        line_mask, slow_mask = _match_fields_fast(text, instruction, records, line_mask, offsets, 3)
    else:
        line_mask, slow_mask = _match_fields_fast(text, instruction, records, line_mask, offsets, 1)
    return line_mask ^ _find_delimiters_slow(text, instruction, records, slow_mask, output_offsets)


@inline_unsigned
def match_line_end(
    instruction: Instruction, records: LineRecordArray, line_mask: int, offsets: Int32Array
) -> int:
    """Return the mask of the lines whose offset has reached the end of the line."""
    for index in iterate_set_bits(line_mask):
        if offsets[index] < records[index].line_end:
            _record_failure(records[index], offsets[index], instruction)
            line_mask ^= 1 << index
    return line_mask
