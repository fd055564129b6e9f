"""The scan stage: unwrap each line's envelopes and find its field spans, in any format.

Every line starts at the root of the grammar, so no line's format or spans depend on another line.
"""

from typing import NamedTuple, Self

import numpy as np

from graphmine_stream.datatypes.line_outcomes import Reason
from graphmine_stream.jit.bit_iterator import iterate_set_bits
from graphmine_stream.jit.decorators import deferred, inline_unsigned
from graphmine_stream.jit.intrinsics import count_bits, make_low_mask
from graphmine_stream.jit.records import copy_record
from graphmine_stream.parsing.line_record import (
    FIELD_COUNT,
    LINE_RECORD_DTYPE,
    MAX_CHUNK_LINES,
    Field,
    LineRecord,
    LineRecordArray,
    has_field,
)
from graphmine_stream.parsing.scanner.backtracking import BacktrackingState, match_layouts
from graphmine_stream.parsing.scanner.decorations import undecorate_line
from graphmine_stream.parsing.scanner.instructions import Grammar, Instruction, Opcode
from graphmine_stream.parsing.scanner.joined_lines import is_joined
from graphmine_stream.parsing.scanner.json_objects import JSON_STATE_LENGTH
from graphmine_stream.parsing.scanner.keyed_lines import (
    ENVELOPE_FIELDS,
    RESCAN,
    scan_json_line,
    scan_pair_lines,
)
from graphmine_stream.parsing.scanner.plain_lines import match_plain_lines
from graphmine_stream.parsing.scanner.prefixes import (
    find_misread_prefix_end,
    skip_dated_prefix,
    skip_grep_prefix,
    starts_with_ipv4_word,
)
from graphmine_stream.parsing.scanner.target_forms import resolve_target_hosts
from graphmine_stream.primitives.array_types import NONE, ByteArray, Int32Array, Int64Array
from graphmine_stream.primitives.byte_spans import BACKSLASH, QUOTE, SPACE

MAX_LINE_BYTES = 64 * 1024
MAX_JSON_ENVELOPES = 8

_HAS_PAIRS = 254  # used instead of a Reason: the line's pairs must be scanned
_SHORTCUT_BACKOFF_CHUNKS = 15


class ScannerWorkspace(NamedTuple):
    """The reusable arrays of `scan_lines`."""

    backtracking: BacktrackingState
    json_state: Int64Array
    pair_ranks: Int64Array  # [field, line]: the rank of the key that set the field
    # The fields that a shipper parsed, for use if the message beside them cannot be parsed.
    fallback_records: LineRecordArray
    shortcut_backoff: Int64Array  # one element: the chunks until plain lines are sought again
    target_margin: Int64Array  # one element: the current stream's, for `resolve_target_hosts`

    @classmethod
    def allocate(cls) -> Self:
        """Return a workspace for chunks of up to `MAX_CHUNK_LINES` lines."""
        return cls(
            BacktrackingState.allocate(),
            np.empty(JSON_STATE_LENGTH, np.int64),
            np.zeros((FIELD_COUNT, MAX_CHUNK_LINES), np.int64),
            np.zeros(MAX_CHUNK_LINES, LINE_RECORD_DTYPE),
            np.zeros(1, np.int64),
            np.zeros(1, np.int64),
        )


@deferred
@inline_unsigned
def _collapse_spaces(text: ByteArray, record: LineRecord) -> bool:
    """Collapse each unquoted run of spaces in place. Return whether the line became shorter."""
    write_offset, is_quoted = record.line_start + 1, text[record.line_start] == QUOTE
    for offset in range(record.line_start + 1, record.line_end):
        is_quoted ^= text[offset] == QUOTE and text[write_offset - 1] != BACKSLASH
        text[write_offset] = text[offset]
        write_offset += is_quoted or text[offset] != SPACE or text[write_offset - 1] != SPACE
    is_shorter = write_offset < record.line_end
    record.line_end = min(write_offset, record.line_end)
    return bool(is_shorter)


@inline_unsigned
def _accept_text_line(text: ByteArray, record: LineRecord, instruction: Instruction) -> int:
    """Complete the record of a line that matched a layout. Return as `_resolve_match` does."""
    record.field_mask = record.field_mask & ENVELOPE_FIELDS | instruction.field_mask
    record.format, record.style = instruction.format, instruction.style
    if not starts_with_ipv4_word(text, record.line_start + 0):
        prefix_end = find_misread_prefix_end(text, record)
        if prefix_end:
            record.line_start, record.field_mask = prefix_end, record.field_mask & ENVELOPE_FIELDS
            return RESCAN
    if is_joined(text, record):
        return Reason.JOINED_LINES
    return _HAS_PAIRS if has_field(record, Field.PAIRS) else Reason.PAGE_VIEW.value


@inline_unsigned
def _resolve_match(
    text: ByteArray,
    grammar: Grammar,
    records: LineRecordArray,
    index: int,
    workspace: ScannerWorkspace,
) -> int:
    """Return `RESCAN`, `_HAS_PAIRS` or the line's Reason: PAGE_VIEW if it has its fields."""
    record = records[index]
    if record.final_instruction == NONE:
        is_truncated = (
            record.failed_offset == record.line_end
            and grammar.instructions[record.failed_instruction].is_committed
        )
        prefix_end = skip_grep_prefix(text, record.line_start + 0, record.line_end + 0)
        if prefix_end > record.line_start:
            record.line_start = prefix_end
            return RESCAN
        if _collapse_spaces(text, record):
            return RESCAN
        return Reason.CUT_OFF if is_truncated else Reason.UNKNOWN_FORMAT
    instruction = grammar.instructions[record.final_instruction]
    if instruction.opcode == Opcode.ACCEPT:
        return _accept_text_line(text, record, instruction)
    if instruction.opcode == Opcode.PAIRS:
        return _HAS_PAIRS
    if instruction.opcode == Opcode.JSON:
        return scan_json_line(
            text, grammar, records, index, workspace.fallback_records, workspace.json_state
        )
    return Reason.SPLIT_LINE if instruction.opcode == Opcode.FRAGMENT else Reason.COMMENT


@inline_unsigned
def _prepare_search(record: LineRecord, index: int, state: BacktrackingState) -> int:
    """Reset the search state of line `index`, and return the line's bit."""
    record.final_instruction, record.envelope_attempts, record.failed_instruction = NONE, 0, 0
    state.offsets[0, index] = record.failed_offset = record.line_start
    return 1 << index


@inline_unsigned
def _match_lines(
    text: ByteArray,
    grammar: Grammar,
    records: LineRecordArray,
    line_mask: int,
    state: BacktrackingState,
) -> None:
    """Search the prepared lines. Search those that fail again, to find their furthest failure."""
    for is_exhaustive in (False, True):
        if line_mask:
            line_mask = match_layouts(
                text, grammar.instructions, records, state, line_mask, is_exhaustive
            )
        for index in iterate_set_bits(0 if is_exhaustive else line_mask):
            _prepare_search(records[index], index, state)


@inline_unsigned
def _resolve_matches(
    text: ByteArray,
    grammar: Grammar,
    records: LineRecordArray,
    line_mask: int,
    workspace: ScannerWorkspace,
) -> None:
    """Set the `reason` of each searched line to a Reason or `RESCAN`."""
    pair_mask = 0
    for index in iterate_set_bits(line_mask):
        reason = records[index].reason = _resolve_match(text, grammar, records, index, workspace)
        pair_mask |= (reason == _HAS_PAIRS) << index
    if pair_mask:
        scan_pair_lines(
            text, grammar, records, pair_mask, workspace.fallback_records, workspace.pair_ranks
        )


@deferred
@inline_unsigned
def _search_layouts(
    text: ByteArray,
    line_mask: int,
    has_escape_byte: bool,
    grammar: Grammar,
    records: LineRecordArray,
    workspace: ScannerWorkspace,
) -> int:
    """Complete the records of `line_mask`. Return the index of the first W3C header, if any.

    The result is `MAX_CHUNK_LINES` if there is none. A line that has its `final_instruction` is
    not searched again.
    """
    pending_mask = searched_mask = 0
    header_index = MAX_CHUNK_LINES
    for index in iterate_set_bits(line_mask):
        record = records[index]
        record.has_fallback = record.has_embedded_quote = False
        if record.final_instruction != NONE:
            searched_mask |= 1 << index
            continue
        if has_escape_byte or text[record.line_start] == QUOTE:
            line_span = undecorate_line(text, record.line_start + 0, record.line_end + 0)
            record.line_start, record.line_end = line_span
        record.line_start = skip_dated_prefix(text, record.line_start + 0, record.line_end + 0)
        if record.line_end - record.line_start <= MAX_LINE_BYTES:
            pending_mask |= _prepare_search(record, index, workspace.backtracking)
        else:
            record.reason = Reason.TOO_LONG
    for remaining_passes in range(MAX_JSON_ENVELOPES + 1, -1, -1):
        line_mask = pending_mask | searched_mask
        _match_lines(text, grammar, records, pending_mask, workspace.backtracking)
        _resolve_matches(text, grammar, records, line_mask, workspace)
        pending_mask = searched_mask = 0
        for index in iterate_set_bits(line_mask):
            record, reason = records[index], records[index].reason + 0
            if reason == RESCAN and remaining_passes:
                pending_mask |= _prepare_search(record, index, workspace.backtracking)
                continue
            if reason != Reason.PAGE_VIEW and record.has_fallback:
                copy_record(workspace.fallback_records[index], record)
                reason = Reason.PAGE_VIEW.value
            record.reason = Reason.UNKNOWN_FORMAT.value if reason == RESCAN else reason
            if (
                reason == Reason.COMMENT
                and grammar.instructions[record.final_instruction].opcode == Opcode.HEADER
            ):
                header_index = min(header_index, index)
    return header_index


@deferred
@inline_unsigned
def scan_lines(
    text: ByteArray,
    line_spans: Int32Array,
    has_escape_byte: bool,
    grammar: Grammar,
    records: LineRecordArray,
    workspace: ScannerWorkspace,
) -> int:
    """Fill the field spans and `reason` of one record per line. May modify the lines in `text`.

    `has_escape_byte` states that a line may contain a terminal escape sequence.

    A line over `MAX_LINE_BYTES` is rejected as TOO_LONG, and one that needs more searches than
    `MAX_JSON_ENVELOPES` allows as UNKNOWN_FORMAT. Return the index of the first W3C header, or
    `len(line_spans)` if there is none.
    """
    line_count, backoff = len(line_spans), workspace.shortcut_backoff
    for index in range(line_count):
        record = records[index]
        record.line_start, record.line_end = line_spans[index, 0], line_spans[index, 1]
        record.field_mask, record.envelope_mask, record.final_instruction = 0, 0, NONE
    line_mask = make_low_mask(line_count)
    if backoff[0]:
        backoff[0] -= 1
    elif not has_escape_byte and line_spans[line_count - 1, 1] <= MAX_LINE_BYTES:
        plain_mask, final_mask = match_plain_lines(text, records, line_mask, grammar)
        backoff[0] = _SHORTCUT_BACKOFF_CHUNKS * (2 * count_bits(plain_mask) < line_count)
        line_mask ^= final_mask
    if line_mask:
        index = _search_layouts(text, line_mask, has_escape_byte, grammar, records, workspace)
        line_count = min(index, line_count)  # the lines after a header are scanned again
    margin = workspace.target_margin
    margin[0] = resolve_target_hosts(text, records[:line_count], margin[0])
    return line_count
