"""Split bytes into lines. Each element of a JSON array of log records counts as one line."""

from graphmine_stream.jit.bit_iterator import iterate_set_bits
from graphmine_stream.jit.decorators import deferred, inline_unsigned
from graphmine_stream.jit.intrinsics import (
    BLOCK_BYTES,
    PADDING_BYTES,
    copy_block,
    find_lowest_bit,
    load_word,
    make_low_mask,
    match_bytes,
    prefetch_element,
)
from graphmine_stream.parsing.line_record import MAX_CHUNK_LINES
from graphmine_stream.parsing.scanner.decorations import ESCAPE
from graphmine_stream.parsing.scanner.json_strings import find_string_end
from graphmine_stream.primitives.array_types import ByteArray, Int32Array
from graphmine_stream.primitives.byte_spans import (
    CLOSE_BRACE,
    CLOSE_BRACKET,
    COLON,
    LOWER_CASE_MASK,
    NEWLINE,
    OPEN_BRACE,
    OPEN_BRACKET,
    QUOTE,
    SPACE,
    encode_word,
    trim_span,
)

SEGMENT_BYTES = 48 * 1024
"""A segment ends with the line that exceeds this size, or earlier when it fills a chunk."""

# The ends of the keys of record arrays. Only OpenTelemetry's "logRecords" applies at any depth.
_NESTED_RECORD_KEY = encode_word(b"grecords")
_RECORD_KEYS = _NESTED_RECORD_KEY, encode_word(b'"records'), encode_word(b"ogevents")
_PLURAL = ord("s")
_NO_ARRAY = 1 << 40
_PREFETCH_DISTANCE_BYTES = 2048


@inline_unsigned
def _append_line(line_spans: Int32Array, line_count: int, start: int, end: int) -> int:
    """Store a span at index `line_count`, and return the new line count."""
    line_spans[line_count, 0], line_spans[line_count, 1] = start, end
    return line_count + 1


@inline_unsigned
def _load_array_key(text: ByteArray, bracket_offset: int) -> int:
    """Return the last eight bytes, in lower case, of the JSON key before a bracket, or 0."""
    colon_offset = bracket_offset - 1 - (text[bracket_offset - 1] == SPACE)
    if text[colon_offset] != COLON or text[colon_offset - 1] != QUOTE:
        return 0
    return load_word(text, colon_offset - 9) | LOWER_CASE_MASK


@inline_unsigned
def _may_have_record_array(text: ByteArray, start: int, end: int) -> bool:
    """Return whether the span is a JSON array of objects or has an array with a record key."""
    if text[start] == OPEN_BRACKET:
        start, end = trim_span(text, start + 1, end)
        return bool(start < end and text[start] == OPEN_BRACE)
    for offset in range(start, end, BLOCK_BYTES):
        mask = match_bytes(text, offset - 3, (_PLURAL,)) | match_bytes(text, offset - 4, (_PLURAL,))
        mask &= match_bytes(text, offset, (OPEN_BRACKET,)) & make_low_mask(end - offset)
        for distance in iterate_set_bits(mask):
            if _load_array_key(text, offset + distance) in _RECORD_KEYS:
                return True
    return False


@deferred
@inline_unsigned
def _append_records(
    text: ByteArray, start: int, end: int, line_spans: Int32Array, line_count: int
) -> int:
    """Append the span of each element of the line's record arrays, or else that of the line.

    Return the new line count.
    """
    depth, array_depth, has_array, record_start, offset = 0, _NO_ARRAY, False, start, start
    while offset < end:
        if text[offset] == QUOTE:
            string_start, offset = offset, find_string_end(text, offset + 1, end)
            if depth == array_depth and offset < end:
                line_count = _append_line(line_spans, line_count, string_start, offset + 1)
        elif text[offset] in (OPEN_BRACE, OPEN_BRACKET):
            record_start = offset if depth == array_depth else record_start
            depth += 1
            if text[offset] == OPEN_BRACKET and array_depth == _NO_ARRAY:
                key = _load_array_key(text, offset)
                if depth == 1 or key == _NESTED_RECORD_KEY or (depth == 2 and key in _RECORD_KEYS):
                    array_depth, has_array = depth, True
        elif text[offset] in (CLOSE_BRACE, CLOSE_BRACKET):
            array_depth = _NO_ARRAY if depth == array_depth else array_depth
            depth -= 1
            if depth == array_depth:
                line_count = _append_line(line_spans, line_count, record_start, offset + 1)
        offset += 1
    if not has_array:
        return _append_line(line_spans, line_count, start, end)
    # A truncated line adds its first byte as a line, so that the loss is counted as a rejection.
    return _append_line(line_spans, line_count, start, start + 1) if depth else line_count


@inline_unsigned
def copy_segment(
    data: ByteArray, start: int, text: ByteArray, newline_offsets: Int32Array
) -> tuple[int, bool]:
    """Copy a segment of complete lines from `data[start:]` to `text[PADDING_BYTES:]`.

    Store the offset in `text` of each newline in `newline_offsets`, and return their count and
    whether an ESCAPE byte was copied. A newline is appended at the end of `data`. The loop has no
    unpredictable branch unless one block contains two newlines.
    """
    escape_mask = 0
    offset, end, newline_count = PADDING_BYTES, PADDING_BYTES + len(data) - start, 0
    while offset + BLOCK_BYTES <= end:
        prefetch_element(data, start + offset + _PREFETCH_DISTANCE_BYTES)
        newline_mask = match_bytes(data, start + offset - PADDING_BYTES, (NEWLINE,))
        escape_mask |= match_bytes(data, start + offset - PADDING_BYTES, (ESCAPE,))
        copy_block(data, start + offset - PADDING_BYTES, text, offset)
        while True:
            newline_offsets[newline_count] = offset + find_lowest_bit(newline_mask)
            newline_count += newline_mask != 0
            newline_mask &= newline_mask - 1
            if not newline_mask:
                break
        offset += BLOCK_BYTES
        if newline_count >= MAX_CHUNK_LINES:
            return MAX_CHUNK_LINES, escape_mask != 0
        if (
            offset > SEGMENT_BYTES
            and newline_count
            and newline_offsets[newline_count - 1] >= offset - BLOCK_BYTES
        ):
            return newline_count, escape_mask != 0
    for tail_offset in range(offset, end + 1):
        text[tail_offset] = (
            data[start + tail_offset - PADDING_BYTES] if tail_offset < end else NEWLINE
        )
        newline_offsets[newline_count] = tail_offset
        newline_count += text[tail_offset] == NEWLINE
        escape_mask |= text[tail_offset] == ESCAPE
    return newline_count, escape_mask != 0


@inline_unsigned
def split_lines(text: ByteArray, newline_offsets: Int32Array, line_spans: Int32Array) -> int:
    """Store the trimmed span of each non-blank line in `line_spans`, and return their count."""
    line_count, offset = 0, PADDING_BYTES
    for index in range(len(newline_offsets)):
        start, end = trim_span(text, offset, newline_offsets[index] + 0)
        is_json = start < end and text[start] | SPACE == OPEN_BRACE  # or OPEN_BRACKET
        if is_json and _may_have_record_array(text, start, end):
            line_count = _append_records(text, start, end, line_spans, line_count)
        elif start < end:
            line_count = _append_line(line_spans, line_count, start, end)
        offset = newline_offsets[index] + 1
    return line_count
