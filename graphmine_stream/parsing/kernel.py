"""The resumable kernel that runs every parser stage: split, scan, classify and encode.

It copies the input one *segment* of about 64 lines at a time, so that the working set stays in the
CPU cache, and processes it in chunks of at most 64. Only record arrays give a segment many chunks.
All progress is stored in a cursor, so the kernel can return to Python and resume afterwards.
"""

from typing import Any, NamedTuple

import numpy as np

from graphmine_stream.jit.decorators import inline_unsigned, kernel
from graphmine_stream.jit.intrinsics import PADDING_BYTES
from graphmine_stream.parsing.classifier.page_rules import PageRules
from graphmine_stream.parsing.classifier.request_kind import SCRATCH_BYTES
from graphmine_stream.parsing.classifier.stage import (
    classify_requests,
    look_up_requests,
    parse_requests,
    parse_times_and_statuses,
)
from graphmine_stream.parsing.encoder.batch_builder import BatchBuilder, has_chunk_capacity
from graphmine_stream.parsing.encoder.pseudonyms import PseudonymContext
from graphmine_stream.parsing.encoder.stage import encode_records, is_sampling
from graphmine_stream.parsing.encoder.visitors import look_up_agents, look_up_visitors
from graphmine_stream.parsing.fields.time_zones import TimeZoneTable
from graphmine_stream.parsing.line_record import (
    CHUNK_MASKS_DTYPE,
    LINE_RECORD_DTYPE,
    MAX_CHUNK_LINES,
    LineRecordArray,
)
from graphmine_stream.parsing.scanner.framing import SEGMENT_BYTES, copy_segment, split_lines
from graphmine_stream.parsing.scanner.instructions import Grammar
from graphmine_stream.parsing.scanner.stage import ScannerWorkspace, scan_lines
from graphmine_stream.primitives.array_types import ByteArray, Int32Array

# The return codes of `resume_parsing`. They are plain integers because Numba would call the enum
# class on every return to Python.
DONE, NEW_AGENTS, BUILDER_FULL, CHUNK_ENCODED = range(4)

_CURSOR_DTYPE = np.dtype(
    [
        ("segment_start", np.int64),  # the input offset of the segment that is in `text`
        ("next_segment_start", np.int64),
        ("line_count", np.int64),  # of the segment
        ("next_line", np.int64),  # the index of the segment's first unscanned line
        ("record_count", np.int64),  # of the current chunk, which ends before `next_line`
        ("is_pending", np.bool_),  # the chunk is classified but not yet encoded
        ("has_header", np.bool_),  # the chunk's last line is a W3C header
        ("has_escape_byte", np.bool_),  # the segment may contain terminal escape sequences
    ],
    align=True,
)


class ParserWorkspace(NamedTuple):
    """The kernel's mutable state. Zero `cursor` before each new input."""

    cursor: Any  # one element of _CURSOR_DTYPE
    masks: Any  # one element of CHUNK_MASKS_DTYPE
    text: ByteArray  # the current segment, with padding on both sides
    newline_offsets: Int32Array
    line_spans: Int32Array  # (start, end) of each non-blank line of the segment
    records: LineRecordArray  # of the current chunk
    scratch: ByteArray  # for the classifier
    scanner: ScannerWorkspace


def create_workspace(capacity_bytes: int) -> ParserWorkspace:
    """Allocate a workspace for inputs of up to `capacity_bytes`.

    Most of its memory pages are never touched unless a line is very long.
    """
    return ParserWorkspace(
        np.zeros(1, _CURSOR_DTYPE),
        np.zeros(1, CHUNK_MASKS_DTYPE),
        np.zeros(capacity_bytes + 3 * PADDING_BYTES, np.uint8),
        np.empty(SEGMENT_BYTES + PADDING_BYTES, np.int32),
        np.empty(((SEGMENT_BYTES + capacity_bytes) // 2, 2), np.int32),
        np.zeros(MAX_CHUNK_LINES, LINE_RECORD_DTYPE),
        np.empty(SCRATCH_BYTES, np.uint8),
        ScannerWorkspace.allocate(),
    )


class ParserTables(NamedTuple):
    """The lookup tables that all streams of one parser share."""

    page_rules: PageRules
    timezone_table: TimeZoneTable
    pseudonym_context: PseudonymContext


@inline_unsigned
def _load_segment(data: ByteArray, workspace: ParserWorkspace) -> None:
    """Copy the next segment of `data` into the workspace and split it into lines.

    After a W3C header, reload the current segment: the lines that follow the header were already
    scanned with the previous grammar, and scanning can modify the text.
    """
    cursor, newline_offsets = workspace.cursor[0], workspace.newline_offsets
    if not cursor.has_header:
        cursor.segment_start, cursor.next_line = cursor.next_segment_start, 0
    newline_count, cursor.has_escape_byte = copy_segment(
        data, cursor.segment_start, workspace.text, newline_offsets
    )
    cursor.next_segment_start = (
        cursor.segment_start + newline_offsets[newline_count - 1] + 1 - PADDING_BYTES
    )
    cursor.line_count = split_lines(
        workspace.text, newline_offsets[:newline_count], workspace.line_spans
    )
    cursor.has_header = False


@inline_unsigned
def _scan_chunk(grammar: Grammar, workspace: ParserWorkspace) -> None:
    """Scan the segment's next chunk. A W3C header ends the chunk early."""
    cursor, text = workspace.cursor[0], workspace.text
    chunk_end = min(cursor.next_line + MAX_CHUNK_LINES, cursor.line_count)
    line_spans = workspace.line_spans[cursor.next_line : chunk_end]
    header_index = scan_lines(
        text, line_spans, cursor.has_escape_byte, grammar, workspace.records, workspace.scanner
    )
    cursor.has_header = header_index < len(line_spans)
    cursor.record_count = min(header_index + 1, len(line_spans))
    cursor.next_line += cursor.record_count
    cursor.is_pending = True


@inline_unsigned
def _classify_chunk(
    tables: ParserTables, workspace: ParserWorkspace, builder: BatchBuilder
) -> None:
    """Classify the scanned chunk, look its visitors up, and set `workspace.masks`."""
    text, records = workspace.text, workspace.records[: workspace.cursor[0].record_count]
    masks, rules, caches = workspace.masks[0], tables.page_rules, builder.caches
    masks.parsed = parse_times_and_statuses(text, records, tables.timezone_table)
    miss_mask = look_up_requests(text, records, masks, caches, rules.seed)
    miss_mask = masks.parsed if builder.is_tracing else miss_mask
    masks.unnamed |= miss_mask
    masks.split |= miss_mask
    request_mask = parse_requests(text, records, masks.split)
    masks.needed = masks.needed & ~miss_mask | classify_requests(
        text, records, miss_mask, request_mask, rules, caches, workspace.scratch
    )
    agent_table = tables.pseudonym_context.agent_table
    miss_mask = look_up_visitors(
        text, records, masks.needed, caches, rules.seed, is_sampling(builder)
    )
    masks.new_visitors = masks.needed if builder.is_tracing else miss_mask
    masks.new_agents = look_up_agents(records, masks.new_visitors, agent_table)


@inline_unsigned
def _encode_chunk(tables: ParserTables, workspace: ParserWorkspace, builder: BatchBuilder) -> None:
    """Append the classified chunk to `builder`. In the kernel, each array would be refcounted."""
    cursor, rules, context = workspace.cursor[0], tables.page_rules, tables.pseudonym_context
    records = workspace.records[: cursor.record_count]
    encode_records(workspace.text, records, workspace.masks[0], rules, context, builder)
    cursor.is_pending = False


@kernel
def resume_parsing(
    data: ByteArray,
    grammar: Grammar,
    tables: ParserTables,
    workspace: ParserWorkspace,
    builder: BatchBuilder,
) -> int:
    """Parse `data` into `builder` from the workspace's cursor, until the caller has to act.

    Returns:
        DONE: all lines are in `builder`. After any other code, act and call again.
        NEW_AGENTS: classify the user agents of the lines in the workspace's mask `new_agents`.
        BUILDER_FULL: grow `builder`.
        CHUNK_ENCODED: the chunk ended with a W3C header, or `builder.is_tracing` is set.
    """
    cursor = workspace.cursor[0]
    while True:
        if cursor.is_pending:
            if not has_chunk_capacity(builder):
                return BUILDER_FULL
            _encode_chunk(tables, workspace, builder)
            if cursor.has_header or builder.is_tracing:
                return CHUNK_ENCODED
        elif cursor.next_line < cursor.line_count and not cursor.has_header:
            _scan_chunk(grammar, workspace)
            _classify_chunk(tables, workspace, builder)
            if workspace.masks[0].new_agents:
                return NEW_AGENTS
        elif cursor.has_header or cursor.next_segment_start < len(data):
            _load_segment(data, workspace)
        else:
            return DONE
