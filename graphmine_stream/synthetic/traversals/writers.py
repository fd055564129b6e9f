"""Renders a generated graph and its sessions in the input formats of `mine`, block by block."""

from collections.abc import Iterator

import numpy as np

from graphmine_stream.datatypes.graph import SiteGraph, pack_arc_keys
from graphmine_stream.datatypes.sessions import Sessions
from graphmine_stream.primitives.array_types import Int32Array, Int64Array
from graphmine_stream.synthetic.clients import get_addresses, get_user_agents
from graphmine_stream.synthetic.log_renderer import (
    SITE_ORIGIN,
    LogEntries,
    ObjectArray,
    format_exchanges,
    render_lines,
    to_object_array,
)
from graphmine_stream.synthetic.traversals.generator import TraversalGenerator

_LOG_START_SECONDS = 1_767_225_600  # 2026-01-01T00:00Z
_SECONDS_PER_PAGE = 17
_ARCS_PER_BLOCK = 100_000
_LINES_PER_BLOCK = 4_000  # small enough to render within the CPU cache


def render_graph_file(graph: SiteGraph) -> Iterator[bytes]:
    """Yield blocks of lines, each line with the source and target URL of one arc."""
    for start in range(0, len(graph.keys), _ARCS_PER_BLOCK):
        block = SiteGraph(graph.keys[start : start + _ARCS_PER_BLOCK])
        lines = _format_urls(block.sources) + " " + _format_urls(block.targets) + "\n"
        yield "".join(lines).encode()


def render_sessions_file(generator: TraversalGenerator, session_count: int) -> Iterator[bytes]:
    """Yield blocks of lines, each line with the space-separated URLs of one session."""
    for block in generator.generate_blocks(session_count):
        separators = to_object_array(" " * len(block.pages))
        separators[block.offsets[1:] - 1] = "\n"
        yield "".join(_format_urls(block.pages) + separators).encode()


def render_log_file(generator: TraversalGenerator, session_count: int) -> Iterator[bytes]:
    """Yield blocks of a Combined Log Format file, sorted by time.

    One visitor arrives per second. A transition has a referrer only if it follows an arc.
    """
    pending: list[LogEntries] = []
    visitor_count = 0
    for block in generator.generate_blocks(session_count):
        new_entries = _build_entries(block, generator.graph, visitor_count)
        entries = LogEntries.merge_by_time([*pending, new_entries])
        visitor_count += block.size
        # Entries from the next visitor's arrival on must be merged with the next block.
        ready_count = np.searchsorted(entries.time, _LOG_START_SECONDS + visitor_count)
        for start in range(0, ready_count, _LINES_PER_BLOCK):
            end = min(start + _LINES_PER_BLOCK, ready_count)
            yield render_lines(entries.select_rows(slice(start, end)))
        pending = [entries.select_rows(slice(ready_count, None))]
    yield from map(render_lines, pending)


def _format_urls(pages: Int32Array) -> ObjectArray:
    urls, indices = _format_distinct_urls(pages)
    return urls.take(indices)


def _format_distinct_urls(pages: Int32Array) -> tuple[ObjectArray, Int64Array]:
    """Return the distinct URLs of `pages`, and the index of each page among them."""
    is_used = np.bincount(pages) > 0
    urls = to_object_array(f"/page/{page}" for page in np.flatnonzero(is_used).tolist())
    return urls, (np.cumsum(is_used) - 1).take(pages)


def _build_entries(sessions: Sessions, graph: SiteGraph, first_visitor_id: int) -> LogEntries:
    """Return one log entry per page view, in session order."""
    visitor_ids = np.arange(sessions.size) + first_visitor_id
    session = np.arange(sessions.size).repeat(sessions.lengths)
    position = np.arange(len(session)) - sessions.offsets[session]
    urls, url_indices = _format_distinct_urls(sessions.pages)
    referrers = np.append(SITE_ORIGIN + urls, to_object_array("-"))
    arc_keys = pack_arc_keys(np.roll(sessions.pages, 1), sessions.pages)
    follows_arc = (position > 0) & graph.has_arcs(arc_keys)
    seconds = _LOG_START_SECONDS + visitor_ids[session] + position * _SECONDS_PER_PAGE
    return LogEntries(
        time=seconds.astype(np.float64),
        client=get_addresses(visitor_ids)[session],
        exchange=format_exchanges(urls, "200 5120").take(url_indices),
        referrer=referrers.take(np.where(follows_arc, np.roll(url_indices, 1), len(urls))),
        agent=get_user_agents(visitor_ids)[session],
    )
