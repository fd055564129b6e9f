"""Converts the rows of a log that was exported as CSV to JSON lines, which the parser reads.

The header names the keys. A row that does not have the header's columns is left as it is, so the
parser rejects and counts it. The rows up to the header become blank lines, so line numbers stay.
"""

import csv
import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.compute as pc
lazy import pyarrow.csv as arrow_csv

from graphmine_stream.io.csv_time_zones import UTC_COLUMN, UTC_OFFSET_KEY, compute_utc_offsets
from graphmine_stream.parsing.fields.request_line import MAX_METHOD_BYTES
from graphmine_stream.parsing.settings import LogSettings

_DELIMITERS = ",;\t|"
_MAX_PREAMBLE_LINES = 10  # titles, comments and blank rows above the header
_MIN_NAMED_COLUMNS = 3  # time, target and status; fewer suffice if one holds the whole line
_COLUMN_NAME = re.compile(r"[A-Za-z_@$:][\w .()\[\]@$:/#%-]{0,79}")
_VALUE = re.compile(r".*\d[.:/-]\d+[.:/-]\d.*")  # an address, a date or a time
_MESSAGE_COLUMNS = frozenset({"message", "@message", "_raw", "log", "line", "body"})
_JSON_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"}


class CsvLayout(NamedTuple):
    """The header of a CSV file."""

    delimiter: str
    column_names: list[str]
    header_line_count: int  # the header row and the lines above it


def detect_csv_layout(head: bytes, settings: LogSettings) -> CsvLayout | None:
    """Return the layout of a file that starts with `head`, or None if it is not a CSV export.

    The header is the first row that consists of names and has as many columns as most rows below
    it. A format string in `settings` describes the lines itself, so the result is then None.
    """
    if not isinstance(settings.format, Mapping) and re.search("[$%]", settings.format):
        return None
    text = head.decode("utf-8-sig", "replace").replace("\r", "")
    for index, line in enumerate(text.split("\n", _MAX_PREAMBLE_LINES)[:-1]):
        delimiter = max(_DELIMITERS, key=line.count)
        names = [name.strip() for name in next(csv.reader([line], delimiter=delimiter), [])]
        if not line.startswith("#Fields:") and _is_header(names):
            rows = csv.reader(filter(None, text.split("\n")[index + 1 : -1]), delimiter=delimiter)
            matches = [len(row) == len(names) for row in rows]
            if 2 * sum(matches) >= len(matches):
                return CsvLayout(delimiter, names, index + 1)
    return None


def _is_header(cells: list[str]) -> bool:
    names = [cell for cell in cells if _COLUMN_NAME.fullmatch(cell)]
    has_message = not _MESSAGE_COLUMNS.isdisjoint(map(str.lower, names))
    return (
        (has_message or len(names) >= _MIN_NAMED_COLUMNS)
        and 4 * len(names) >= 3 * sum(map(bool, cells))
        and not any(map(_VALUE.fullmatch, cells))
    )


def convert_csv_rows(lines: bytes, layout: CsvLayout, *, is_file_start: bool) -> bytes:
    """Return `lines`, which are complete lines of a file with `layout`, as JSON lines."""
    if is_file_start:
        *header_lines, rows = lines.split(b"\n", layout.header_line_count)
        return b"\n" * len(header_lines) + convert_csv_rows(rows, layout, is_file_start=False)
    if not lines or lines.isspace():
        return lines
    # Latin-1 maps each byte to a character, so text that is not UTF-8 passes through unchanged.
    table, invalid_rows = _parse_rows(lines.decode("latin-1").encode(), layout)
    objects = _format_objects(table, layout.column_names)
    if invalid_rows:
        indexes = np.fromiter(invalid_rows, np.int64) - np.arange(len(invalid_rows))
        order = np.insert(np.arange(len(objects)), indexes, len(objects) + np.arange(len(indexes)))
        objects = pa.concat_arrays([objects, pa.array(invalid_rows.values())]).take(order)
    all_objects = pa.ListArray.from_arrays([0, len(objects)], objects)
    text: str = pc.binary_join(all_objects, "\n")[0].as_py()
    return text.encode("latin-1") + b"\n"


def _parse_rows(text: bytes, layout: CsvLayout) -> tuple[Any, dict[int, str]]:
    """Return a table of strings, and by row index the text of each row of another length."""
    invalid_rows = {}

    def record_invalid_row(row: Any) -> str:
        invalid_rows[row.number - 1] = row.text
        return "skip"

    names = [*map(str, range(len(layout.column_names)))]  # a header may repeat a name
    table = arrow_csv.read_csv(
        pa.BufferReader(text),
        arrow_csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=names),
        arrow_csv.ParseOptions(
            delimiter=layout.delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=record_invalid_row,
        ),
        arrow_csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
    )
    return table, invalid_rows


def _format_objects(table: Any, column_names: list[str]) -> Any:
    """Return a JSON object for each row, or an empty string for a blank row or another header.

    A column such as `Client IP` also gets the key `Client_IP`, which the JSON formats know,
    and `Time (UTC)` gets the key `Time`.
    """
    parts: list[Any] = []
    columns: dict[str, Any] = {}
    is_blank = is_header = True
    utc_offsets = None
    for name, column in zip(column_names, table.columns, strict=True):
        values = pc.ascii_trim_whitespace(column.combine_chunks())
        is_blank = pc.and_(is_blank, pc.equal(values, ""))
        is_header = pc.and_(is_header, pc.equal(values, name))
        if name.lower().endswith(("method", "verb")):
            # The parser rejects an invalid method of this length, but skips a longer one.
            values = pc.utf8_slice_codeunits(values, 0, MAX_METHOD_BYTES)
        text = values.buffers()[2].to_pybytes()
        for character, escape in _JSON_ESCAPES.items():
            if character.encode() in text:
                values = pc.replace_substring(values, character, escape)
        columns[name] = values
        if match := UTC_COLUMN.fullmatch(name):
            utc_offsets = "Z"
        for key in dict.fromkeys([name, (match[1] if match else name).replace(" ", "_")]):
            parts += [('",' if parts else "{") + json.dumps(key) + ':"', values]
    if (utc_offsets := utc_offsets or compute_utc_offsets(columns)) is not None:
        parts += [f'","{UTC_OFFSET_KEY}":"', utc_offsets]
    return pc.if_else(
        pc.or_(is_blank, is_header), "", pc.binary_join_element_wise(*parts, '"}', "")
    )
