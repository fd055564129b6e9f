"""The parse results of individual lines, as `check` reports them."""

import contextlib
import copy
import datetime
import functools
import ipaddress
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from graphmine_stream.datatypes.line_outcomes import OUTCOMES, Reason
from graphmine_stream.datatypes.page_names import split_host
from graphmine_stream.parsing.formats.compiler import InstructionSpec
from graphmine_stream.parsing.formats.registry import FORMAT_NAMES
from graphmine_stream.parsing.line_record import LINE_RECORD_DTYPE, Field
from graphmine_stream.primitives.array_types import NONE, AnyArray, BoolArray, Int64Array
from graphmine_stream.primitives.string_array import StringArray

TRACED_RECORD_FIELDS = [
    *("reason", "time", "status", "page", "format", "envelope_mask", "field_mask", "style"),
    *("line_start", "line_end", "failed_offset", "failed_instruction"),
]
TRACED_SPAN_FIELDS = {"client": Field.CLIENT, "query": Field.QUERY, "agent": Field.USER_AGENT}
TRACE_ROW_DTYPE = np.dtype(
    [
        *((name, LINE_RECORD_DTYPE[name]) for name in TRACED_RECORD_FIELDS),
        *((name, np.int32, 2) for name in TRACED_SPAN_FIELDS),
        ("data_span", np.int32, 2),  # of the whole line in the input
        ("line_number", np.int64),
        ("chunk", np.int32),  # an index into `LineTraces.instructions`
        ("text_shift", np.int64),  # converts the record's offsets to those of `LineTraces.text`
    ]
)
_BYTE_ESCAPES = {byte: f"\\x{byte:02X}" for byte in range(256) if not 0x20 <= byte < 0x7F}


class Mismatch(NamedTuple):
    """The position at which the format with the longest match failed."""

    text: bytes  # the line, extracted from any JSON envelope
    column: int  # a zero-based byte offset into `text`
    expected: str


class LineTrace(NamedTuple):
    """The parse result of one line. `time` and the later fields are set only if it was parsed."""

    line_number: int
    text: bytes
    verdict: str
    reason: str
    mismatch: Mismatch | None = None
    time: int | None = None  # milliseconds since the Unix epoch
    status: int | None = None
    client: str | None = None
    page_name: str | None = None
    format: str | None = None

    def to_json(self) -> dict[str, Any]:
        """Return the object that `check --json` prints. Its keys are a public interface."""
        host, page = split_host(self.page_name or "")
        result = {
            "verdict": self.verdict,
            "reason": self.reason or None,
            "time": None if self.time is None else format_timestamp(self.time),
            "client": self.client,
            "host": host or None,
            "page": page or None,
            "status": self.status,
            "format": self.format,
            "line": self.line_number,
        }
        if self.mismatch:
            result |= {"column": self.mismatch.column + 1, "expected": self.mismatch.expected}
        return result


@dataclass(frozen=True, eq=False)
class LineTraces:
    """The parse results of consecutive lines, as columns. Iteration yields each `LineTrace`."""

    rows: AnyArray  # TRACE_ROW_DTYPE
    data: bytes  # the input
    text: bytes  # the input as the scanner left it, with any escapes decoded
    names: StringArray
    next_line_number: int  # of the input that follows
    instructions: list[list[InstructionSpec]]  # by chunk, because a W3C header changes them

    def select_rows(self, selector: BoolArray | Int64Array) -> LineTraces:
        """Return the lines of `selector`, which is a mask or an array of indexes."""
        return copy.replace(self, rows=self.rows[selector])

    def select_reason(self, reason: Reason) -> LineTraces:
        """Return the lines with `reason`."""
        return self.select_rows(self.rows["reason"] == reason.value)

    def list_values(self, field: Literal["client", "query", "agent"]) -> list[bytes]:
        """Return the logged text of `field` for each line. All lines must be parsed."""
        starts, ends = (self.rows[field].T + self.rows["text_shift"]).tolist()
        return [self.text[start:end] for start, end in zip(starts, ends, strict=True)]

    def list_page_names(self) -> list[str | None]:
        """Return the page name of each line, or None if it has none."""
        pages, indexes = np.unique(self.rows["page"], return_inverse=True)
        names = np.full(len(pages), None)
        names[pages != NONE] = self.names.get_strings(pages[pages != NONE])
        return list(names[indexes].tolist())

    def __iter__(self) -> Iterator[LineTrace]:
        is_parsed = self.rows["time"] != NONE
        parsed_values = self.select_rows(is_parsed)._iterate_parsed_values()
        columns = (
            self.rows["line_number"],
            *self.rows["data_span"].T,
            self.rows["reason"],
            is_parsed,
        )
        rows = zip(*(column.tolist() for column in columns), strict=True)
        for index, (line_number, start, end, reason, has_time) in enumerate(rows):
            values = next(parsed_values) if has_time else (self._locate_mismatch(index),)
            yield LineTrace(line_number, self.data[start:end], *OUTCOMES[reason], *values)

    def _iterate_parsed_values(self) -> Iterator[tuple[Any, ...]]:
        """Yield the fields of `LineTrace` from `mismatch` on. All lines must be parsed."""
        rows = self.rows
        return zip(
            [None] * len(rows),
            rows["time"].tolist(),
            rows["status"].tolist(),
            map(format_client, self.list_values("client")),
            self.list_page_names(),
            map(
                describe_format,
                rows["format"].tolist(),
                rows["envelope_mask"].tolist(),
                strict=True,
            ),
            strict=True,
        )

    def _locate_mismatch(self, index: int) -> Mismatch | None:
        row = self.rows[index]
        if row["reason"] not in (Reason.UNKNOWN_FORMAT.value, Reason.CUT_OFF.value):
            return None
        text = self.text[
            row["text_shift"] + row["line_start"] : row["text_shift"] + row["line_end"]
        ]
        column = min(max(int(row["failed_offset"] - row["line_start"]), 0), len(text))
        if column == 0:
            return Mismatch(text, 0, "the start of a known format")
        instruction = self.instructions[row["chunk"]][row["failed_instruction"]]
        expected = instruction.literal.decode(errors="replace")
        if instruction.variable:
            delimiter = chr(instruction.delimiter) * instruction.consumes_delimiter
            expected += f"${instruction.variable}{delimiter}"
        return Mismatch(text, column, f"`{expected}`" if expected else "the end of the line")


@functools.cache
def describe_format(format_id: int, envelope_mask: int) -> str:
    """Return a description of the form "FORMAT in ENVELOPE and ENVELOPE"."""
    envelopes = [name for bit, name in enumerate(FORMAT_NAMES) if envelope_mask >> bit & 1]
    return FORMAT_NAMES[format_id] + (f" in {' and '.join(envelopes)}" if envelopes else "")


@functools.lru_cache(maxsize=65_536)
def format_client(logged_client: bytes) -> str | None:
    """Return the canonical form of an IP address, an escaped host name, or None if it is empty."""
    if b":" in logged_client:  # an IPv4 address has one valid spelling
        with contextlib.suppress(ValueError):
            address = ipaddress.IPv6Address(logged_client.decode("latin-1"))
            return str(address.ipv4_mapped or address)
    return escape_bytes(logged_client) or None


def escape_bytes(text: bytes) -> str:
    r"""Make `text` safe for a terminal: write each byte that is not printable ASCII as \xHH."""
    return text.decode("latin-1").translate(_BYTE_ESCAPES)


@functools.lru_cache(maxsize=1024)
def format_timestamp(time_ms: int) -> str:
    """Format a Unix time in milliseconds as RFC 3339 in UTC, omitting a zero fraction."""
    timestamp = datetime.datetime(1970, 1, 1) + datetime.timedelta(milliseconds=time_ms)
    return timestamp.isoformat(timespec="milliseconds" if time_ms % 1000 else "seconds") + "Z"
