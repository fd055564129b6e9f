"""The public `mine` function."""

import copy
import functools
from collections.abc import Iterable, Mapping
from typing import Any

from graphmine_stream.datatypes.graph import SiteGraph
from graphmine_stream.datatypes.sessions import Sessions
from graphmine_stream.mining.algorithms import find_patterns
from graphmine_stream.mining.pattern_set import PatternSet
from graphmine_stream.mining.settings import (
    Algorithm,
    Containment,
    MiningSettings,
    build_threshold_overrides,
)
from graphmine_stream.primitives.string_array import StringArray
from graphmine_stream.serialization.session_lists import encode_session_lists
from graphmine_stream.settings import require_setting
from graphmine_stream.windowing.views import WindowView
lazy from graphmine_stream.analytics.labels import build_labels
lazy from graphmine_stream.io.session_files import decode_arcs, translate_arcs
lazy from graphmine_stream.io.session_tables import load_arrow_sessions
lazy from graphmine_stream.notebook import SessionLog
lazy from graphmine_stream.windowing.graph_builder import StaticGraph
lazy from graphmine_stream.windowing.window_mining import mine_window

type Arcs = Iterable[tuple[str, str]] | Mapping[str, Iterable[str]]

_DEFAULTS = MiningSettings()


def mine(
    sessions: Any,
    *,
    min_support: float | None = None,
    min_count: int | None = None,
    graph: Arcs | None = None,
    containment: Containment = _DEFAULTS.containment,
    algorithm: Algorithm = _DEFAULTS.algorithm,
    max_length: int = _DEFAULTS.max_length,
    max_candidates: int = _DEFAULTS.max_candidates,
    threads: int = 1,
) -> PatternSet:
    """Find the frequent patterns of `sessions`.

    Args:
        sessions: Lists of page names, or an Arrow list column such as a Polars or pandas Series;
            the result of `read_logs` or `read_events`; or the output of the `sessions` command,
            as a table or as dicts. The last two carry their site graph.
        min_support: The minimum fraction of sessions that contain a pattern; 0.001 by default.
        min_count: The minimum number of sessions that contain a pattern; 5 by default. Passing
            only one of `min_support` and `min_count` disables the other.
        graph: (source, target) pairs, or a mapping from a page to its targets. By default, the
            arcs are those that `sessions` carries, or else its consecutive pages.
        containment: `subpath` (a path in the graph; a session may have other pages between its
            pages), `section` (no pages between) or `sequence` (any pages in order; no `graph`).
        algorithm: The mining algorithm. All return the same patterns.
        max_length: The maximum number of pages in a pattern; 0 for no limit.
        max_candidates: The maximum number of candidate patterns.
        threads: The number of threads. Only the `auto` algorithm uses more than one.

    Returns:
        A sized iterable of the patterns, by descending count. Each has the attributes `path`,
        `count`, `support`, `direct` and `host`. It exports an Arrow stream of those columns.

    Raises:
        ValueError: An argument is invalid, or the search exceeded `max_candidates`.
    """
    settings = MiningSettings(
        **build_threshold_overrides(min_support, min_count),
        containment=containment,
        algorithm=algorithm,
        max_length=max_length,
        max_candidates=max_candidates,
    )
    require_setting(
        graph is None or containment != "sequence",
        "graph",
        "containment='sequence' uses no graph; omit one of the two",
    )
    require_setting(threads >= 1, "threads", f"use 1 or more (got {threads})")
    loaded = _load_sessions(sessions)
    if isinstance(loaded, WindowView):
        if graph is not None:
            loaded = copy.replace(loaded, graph=_resolve_graph(graph, loaded))
        search = functools.partial(find_patterns, thread_count=threads)
        return mine_window(loaded, settings, search=search)
    encoded_sessions, names = loaded
    site_graph = None
    if graph is not None:
        site_graph = translate_arcs(*_encode_arcs(graph), names)
    elif containment != "sequence":
        site_graph = SiteGraph.from_sessions(encoded_sessions)
    threshold = settings.compute_threshold(encoded_sessions.size)
    trie = find_patterns(encoded_sessions, site_graph, threshold, settings, thread_count=threads)
    return PatternSet.from_trie(trie, encoded_sessions, names, threshold, containment)


def _load_sessions(sessions: Any) -> WindowView | tuple[Sessions, StringArray]:
    """Return a window, or sessions and their names if the input has only page names."""
    if hasattr(sessions, "__arrow_c_stream__") or hasattr(sessions, "__arrow_c_array__"):
        if isinstance(sessions, SessionLog):
            return sessions.selection.create_window()
        return load_arrow_sessions(sessions)
    rows = sessions if isinstance(sessions, list) else list(sessions)
    if rows and isinstance(rows[0], dict) and "pages" in rows[0]:
        return load_arrow_sessions(rows)
    return encode_session_lists(rows)


def _encode_arcs(graph: Arcs) -> tuple[Sessions, StringArray]:
    """Return each arc as a session of two pages, and their names. Raises `UserError` if invalid."""
    if isinstance(graph, Mapping):
        require_setting(
            not any(isinstance(targets, str) for targets in graph.values()),
            "graph",
            "map each page to a list of its targets, not to a str",
        )
        graph = [(source, target) for source, targets in graph.items() for target in targets]
    endpoints, names = encode_session_lists(list(graph), "graph")
    require_setting(
        bool((endpoints.lengths == 2).all()), "graph", "an arc is a (source, target) pair"
    )
    return endpoints, names


def _resolve_graph(graph: Arcs, window: WindowView) -> SiteGraph:
    """Apply the arcs to every host of `window`, and to the groups of their pages."""
    sources, targets = StaticGraph(decode_arcs(*_encode_arcs(graph))).resolve_arcs(window.names)
    labels = build_labels(window)
    return SiteGraph.from_arcs(labels[sources], labels[targets])
