"""Converts sessions from Arrow: list columns, and the table that `sessions` prints."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from graphmine_stream.datatypes.graph import SiteGraph
from graphmine_stream.datatypes.page_names import HOST_SEPARATOR
from graphmine_stream.datatypes.sessions import ClosedSessions, Sessions
from graphmine_stream.errors import UserError
from graphmine_stream.primitives.array_types import AnyArray
from graphmine_stream.primitives.string_array import StringArray
from graphmine_stream.windowing.views import WindowView

_MAX_LINE_BYTES = 64 << 20  # Arrow's JSON reader needs each line within one block
_MAX_PARENT_DISTANCE = np.iinfo(np.uint16).max


def parse_session_lines(text: bytes) -> pa.Table:
    """Parse the JSON lines that `sessions` prints. Raises `UserError` if they are not JSON."""
    try:
        options = pyarrow.json.ReadOptions(block_size=_MAX_LINE_BYTES)
        return pyarrow.json.read_json(pa.BufferReader(text), options)
    except pa.ArrowException as error:
        raise UserError(f"expected the JSON lines that `sessions` prints: {error}") from None


def load_arrow_sessions(source: object) -> WindowView | tuple[Sessions, StringArray]:
    """Convert a table or a list of dicts as `load_session_table` does, or else a list column."""
    try:
        is_stream = hasattr(source, "__arrow_c_stream__")
        column = pa.chunked_array(source if is_stream else [pa.array(source)])
    except pa.ArrowException as error:
        raise UserError(f"sessions: {error}") from None
    if pa.types.is_struct(column.type):
        return load_session_table(pa.table(column.flatten(), column.type.names))
    sessions, ids = encode_list_column(column)
    return sessions, StringArray.from_strings(ids)


def encode_list_column(
    column: pa.ChunkedArray, hosts: pa.ChunkedArray | None = None
) -> tuple[Sessions, dict[str, int]]:
    """Return the sessions, and the id of each name. `hosts` has each session's host, or null."""
    try:
        lengths, pages = _measure_lists(column), pc.list_flatten(column)
    except pa.ArrowException:
        raise UserError(f"sessions: expected lists of page names, got {column.type}") from None
    item_type = pages.type.value_type if pa.types.is_dictionary(pages.type) else pages.type
    if len(pages) and (
        pages.null_count or item_type not in (pa.string(), pa.large_string(), pa.string_view())
    ):
        raise UserError("sessions: page names must be str")
    pages = pages.cast(pa.large_string())
    if hosts is not None:
        view_hosts = hosts.cast(pa.large_string()).take(np.repeat(np.arange(len(column)), lengths))
        separator = pa.scalar(HOST_SEPARATOR, pa.large_string())
        pages = pc.coalesce(pc.binary_join_element_wise(view_hosts, pages, separator), pages)
    encoded = pages.combine_chunks().dictionary_encode()
    ids = {name: name_id for name_id, name in enumerate(encoded.dictionary.to_pylist())}
    return Sessions.from_lengths(encoded.indices.to_numpy().copy(), lengths), ids


def load_session_table(table: pa.Table) -> WindowView:
    """Return the sessions of a table with the column `pages`, for mining.

    The columns `host`, `parents` and `arcs` are optional, and are as `sessions` prints them.
    Without `arcs`, the arcs are the consecutive pages.
    """
    columns = dict(zip(table.column_names, table.columns, strict=True))
    if "pages" not in columns:
        raise UserError(f"sessions: a table needs the column 'pages'; it has {table.column_names}")
    sessions, ids = encode_list_column(columns["pages"], columns.get("host"))
    if not sessions.lengths.all():
        raise UserError("sessions: a row of the table has no pages")
    try:
        graph = _decode_arcs(columns["arcs"], sessions) if "arcs" in columns else None
        parents = {}
        if "parents" in columns:
            parents["parent_distance"] = _decode_parents(columns["parents"], sessions)
    except (pa.ArrowException, ValueError) as error:
        raise UserError(f"sessions: `arcs` and `parents` must index `pages`: {error}") from None
    zeros = np.zeros(sessions.size, np.uint32)
    part = ClosedSessions.from_columns(
        pages=sessions.pages,
        offsets=sessions.offsets,
        start=zeros,
        end=zeros,
        client=zeros,
        **parents,
    )
    graph = SiteGraph.from_sessions(sessions) if graph is None else graph
    return WindowView((part,), StringArray.from_strings(ids), None, graph, np.empty(0, np.int32))


def _measure_lists(column: pa.ChunkedArray) -> AnyArray:
    lengths: AnyArray = pc.list_value_length(column).fill_null(0).to_numpy().astype(np.int64)
    return lengths


def _decode_arcs(column: pa.ChunkedArray, sessions: Sessions) -> SiteGraph:
    pairs = pc.list_flatten(column).cast(pa.list_(pa.int64(), 2))
    indices = pc.list_flatten(pairs).fill_null(-1).to_numpy().reshape(len(pairs), 2)
    rows = np.repeat(np.arange(sessions.size), _measure_lists(column))[:, np.newaxis]
    if ((indices < 0) | (indices >= sessions.lengths[rows])).any():
        raise ValueError("an index of an arc is out of range")
    return SiteGraph.from_arcs(*sessions.pages[sessions.offsets[rows] + indices].T)


def _decode_parents(column: pa.ChunkedArray, sessions: Sessions) -> AnyArray:
    if not np.array_equal(_measure_lists(column), sessions.lengths):
        raise ValueError("`parents` and `pages` differ in length")
    parents = pc.list_flatten(column).cast(pa.int64()).fill_null(-1).to_numpy()
    positions = np.arange(len(parents)) - np.repeat(sessions.offsets[:-1], sessions.lengths)
    if (parents >= positions).any():
        raise ValueError("a parent is not an earlier page")
    distances = np.where(parents < 0, 0, positions - parents)
    if distances.max(initial=0) > _MAX_PARENT_DISTANCE:
        raise ValueError(f"a parent is more than {_MAX_PARENT_DISTANCE:,} pages earlier")
    return distances
