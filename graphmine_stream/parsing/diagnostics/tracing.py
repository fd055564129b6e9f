"""Collects line traces from the records of the same kernel that the daemon runs."""

import numpy as np

from graphmine_stream.datatypes.requests import RequestBatch
from graphmine_stream.jit.intrinsics import PADDING_BYTES
from graphmine_stream.parsing.diagnostics.line_trace import (
    TRACE_ROW_DTYPE,
    TRACED_RECORD_FIELDS,
    TRACED_SPAN_FIELDS,
    LineTraces,
)
from graphmine_stream.parsing.formats.compiler import InstructionSpec
from graphmine_stream.parsing.kernel import ParserWorkspace
from graphmine_stream.parsing.line_record import LINE_RECORD_DTYPE, Field, Style
from graphmine_stream.parsing.parser import LogParser
from graphmine_stream.primitives.array_types import NONE, AnyArray
from graphmine_stream.primitives.byte_spans import NEWLINE
from graphmine_stream.primitives.string_array import StringArray

_MAX_PENDING_CHUNK_COUNT = 32  # their records, which are large, are converted together


def trace_lines(
    parser: LogParser, data: bytes, stream: str = "", first_line_number: int = 1
) -> tuple[LineTraces, RequestBatch]:
    """Parse `data`, and return a trace for each non-blank line together with the batch.

    Unlike a batch from `LogParser.parse_lines`, this one also has the names of skipped pages.
    """
    collector = _TraceCollector(parser, data, stream)
    batch = parser.parse_lines(data, stream, collector.add_chunk)
    return collector.build_traces(batch.names, first_line_number), batch


class _TraceCollector:
    """Copies each chunk's records and text before the next chunk overwrites them."""

    def __init__(self, parser: LogParser, data: bytes, stream: str) -> None:
        self._parser, self._data, self._stream = parser, data, stream
        self._text = bytearray(len(data))
        self._instructions: list[list[InstructionSpec]] = []
        # By chunk: its records, its lines' spans, its line count and its segment's shift.
        self._pending_chunks: list[tuple[bytes, bytes, int, int]] = []
        self._row_blocks = [np.empty(0, TRACE_ROW_DTYPE)]

    def add_chunk(self, workspace: ParserWorkspace) -> None:
        """A `ChunkObserver`."""
        cursor = workspace.cursor[0]
        count, end_line = int(cursor["record_count"]), int(cursor["next_line"])
        shift = int(cursor["segment_start"]) - PADDING_BYTES
        line_spans = workspace.line_spans[end_line - count : end_line]
        start, end = int(line_spans.min()), int(line_spans.max())
        self._text[start + shift : end + shift] = workspace.text.data[start:end]
        self._instructions.append(self._parser.grammars.get_instruction_specs(self._stream))
        records = workspace.records[:count].tobytes()
        self._pending_chunks.append((records, line_spans.tobytes(), count, shift))
        if len(self._pending_chunks) == _MAX_PENDING_CHUNK_COUNT:
            self._convert_pending_chunks()

    def build_traces(self, names: StringArray, first_line_number: int) -> LineTraces:
        """Return the traces of all chunks. `names` are those of their batch."""
        if self._pending_chunks:
            self._convert_pending_chunks()
        rows = np.concatenate(self._row_blocks)
        newline_offsets = np.flatnonzero(np.frombuffer(self._data, np.uint8) == NEWLINE)
        line_indexes = np.searchsorted(newline_offsets, rows["data_span"][:, 0])
        rows["line_number"] = first_line_number + line_indexes
        rows["field_mask"] |= (
            rows["style"] & Style.MARKS_PREFETCH.value > 0
        ) << Field.PURPOSE.value
        rows["page"][rows["time"] == NONE] = NONE
        text, next_line_number = self._text.take_bytes(), first_line_number + len(newline_offsets)
        return LineTraces(rows, self._data, text, names, next_line_number, self._instructions)

    def _convert_pending_chunks(self) -> None:
        record_blocks, span_blocks, counts, shifts = zip(*self._pending_chunks, strict=True)
        records = np.frombuffer(b"".join(record_blocks), LINE_RECORD_DTYPE)
        rows: AnyArray = np.empty(len(records), TRACE_ROW_DTYPE)
        for name in TRACED_RECORD_FIELDS:
            rows[name] = records[name]
        for name, field in TRACED_SPAN_FIELDS.items():
            rows[name] = records["spans"][:, field]
        rows["chunk"] = np.repeat(np.arange(-len(counts), 0) + len(self._instructions), counts)
        rows["text_shift"] = np.repeat(shifts, counts)
        line_spans = np.frombuffer(b"".join(span_blocks), np.int32).reshape(-1, 2)
        rows["data_span"] = line_spans + rows["text_shift"][:, None]
        self._row_blocks.append(rows)
        self._pending_chunks.clear()
