"""Metrics of a snapshot: its size, its top patterns and its top arcs."""

import weakref
from collections.abc import Iterator

import numpy as np
from prometheus_client import Metric, generate_latest
from prometheus_client.registry import Collector

from graphmine_daemon.config.schema import MetricSettings
from graphmine_daemon.metrics.families import compute_ratio, create_gauge
from graphmine_stream.mining.pattern_set import HostThreshold, PatternQuery, PatternSet
from graphmine_stream.pipeline.snapshot import Snapshot
from graphmine_stream.primitives.array_types import NONE, Int32Array

MAX_EXPORTED_HOSTS = 50

_text_cache: dict[tuple[int, MetricSettings], bytes] = {}  # keyed by (id(snapshot), settings)


def render_snapshot_metrics(snapshot: Snapshot, settings: MetricSettings) -> bytes:
    """Return the metrics in the Prometheus text format, cached until `snapshot` is freed."""
    key = id(snapshot), settings
    if key not in _text_cache:
        _text_cache[key] = generate_latest(_SnapshotCollector(snapshot, settings))
        weakref.finalize(snapshot, _text_cache.pop, key, None)
    return _text_cache[key]


class _SnapshotCollector(Collector):
    """Collects a snapshot's metrics. Only patterns that pass the privacy threshold get series."""

    def __init__(self, snapshot: Snapshot, settings: MetricSettings) -> None:
        self._snapshot = snapshot
        self._settings = settings

    def collect(self) -> Iterator[Metric]:
        patterns = self._snapshot.patterns
        path_nodes = patterns.select_nodes(PatternQuery(min_length=2))
        arc_nodes = _select_top_arcs(patterns, path_nodes, self._settings.top_arcs)
        yield from _collect_size_metrics(self._snapshot)
        yield create_gauge(
            "paths",
            "Patterns of two or more pages that pass the privacy threshold.",
            len(path_nodes),
        )
        yield from _collect_pattern_metrics(patterns, path_nodes[: self._settings.top_patterns])
        yield from _collect_graph_metrics(patterns, arc_nodes)


def _collect_size_metrics(snapshot: Snapshot) -> Iterator[Metric]:
    patterns = snapshot.patterns
    first_end, last_end = snapshot.span or (0, 0)
    yield create_gauge("snapshot_sessions", "Sessions in the snapshot.", patterns.session_count)
    yield create_gauge(
        "snapshot_threshold_sessions",
        "Minimum session count of a frequent pattern; with several hosts, the lowest.",
        patterns.min_count,
    )
    yield create_gauge(
        "snapshot_bot_cohort_sessions",
        "Stored sessions that the snapshot leaves out, because their user agent is a bot cohort.",
        snapshot.window.excluded_count,
    )
    hosts = patterns.hosts[:MAX_EXPORTED_HOSTS]
    if not hosts and not patterns.has_several_hosts:
        hosts = (HostThreshold("", patterns.session_count, patterns.min_count),)
    yield create_gauge(
        "host_sessions",
        "Sessions of one of the busiest hosts in the snapshot.",
        {(host.host,): host.session_count for host in hosts},
        "host",
    )
    yield create_gauge(
        "host_threshold_sessions",
        "Minimum session count of a frequent pattern of that host.",
        {(host.host,): host.min_count for host in hosts},
        "host",
    )
    yield create_gauge(
        "snapshot_span_seconds",
        "Time between the earliest and the latest session end in the snapshot.",
        last_end - first_end,
    )
    yield create_gauge("arcs", "Arcs in the site graph.", len(snapshot.window.graph.keys))
    yield create_gauge("partitions", "Partitions in the window.", snapshot.partition_count)
    yield create_gauge(
        "candidates", "Candidates counted by verification.", snapshot.candidate_count
    )
    yield create_gauge("patterns", "Candidates confirmed as frequent.", snapshot.confirmed_count)
    yield create_gauge(
        "candidates_confirmed_ratio",
        "Fraction of candidates confirmed as frequent.",
        compute_ratio(snapshot.confirmed_count, snapshot.candidate_count),
    )


def _collect_pattern_metrics(patterns: PatternSet, nodes: Int32Array) -> Iterator[Metric]:
    label_names = ("host", "path", "length")
    patterns_by_labels = {
        (pattern.host, " → ".join(pattern.path), str(len(pattern.path))): pattern
        for pattern in patterns.get_patterns(nodes)
    }
    yield create_gauge(
        "pattern_sessions",
        "Sessions that contain a top path.",
        {labels: pattern.count for labels, pattern in patterns_by_labels.items()},
        *label_names,
    )
    yield create_gauge(
        "pattern_support_ratio",
        "Fraction of its host's sessions that contain a top path.",
        {labels: pattern.support for labels, pattern in patterns_by_labels.items()},
        *label_names,
    )
    yield create_gauge(
        "pattern_direct_sessions",
        "Sessions in which each step of a top path is one click.",
        {labels: pattern.direct for labels, pattern in patterns_by_labels.items()},
        *label_names,
    )


def _select_top_arcs(patterns: PatternSet, path_nodes: Int32Array, limit: int) -> Int32Array:
    """Return at most `limit` two-page patterns, those with the highest non-zero direct count."""
    direct_counts = patterns.direct_counts
    arc_nodes = path_nodes[(patterns.lengths[path_nodes] == 2) & (direct_counts[path_nodes] > 0)]
    top_nodes: Int32Array = arc_nodes[np.argsort(-direct_counts[arc_nodes], kind="stable")[:limit]]
    return top_nodes


def _collect_graph_metrics(patterns: PatternSet, arc_nodes: Int32Array) -> Iterator[Metric]:
    """Yield the arcs and their pages, with the label names that Grafana's node graph requires.

    Those are id, source and target for an edge, and id and title for a node.
    """
    arc_counts = {}
    for pattern in patterns.get_patterns(arc_nodes):
        source, target = (f"{pattern.host}{page}" for page in pattern.path)
        arc_counts[f"{source} → {target}", source, target, pattern.host] = pattern.direct
    help_text = "Sessions that traversed a top arc with one click."
    yield create_gauge("arc_sessions", help_text, arc_counts, "id", "source", "target", "host")

    trie = patterns.trie
    endpoint_ids = trie.page[np.concatenate([arc_nodes, trie.parent[arc_nodes]])]
    is_endpoint = (trie.parent == NONE) & np.isin(trie.page, endpoint_ids)
    page_counts = {
        (f"{pattern.host}{pattern.path[0]}", pattern.path[0], pattern.host): pattern.count
        for pattern in patterns.get_patterns(np.flatnonzero(is_endpoint).astype(np.int32))
    }
    help_text = "Sessions that viewed a page at either end of a top arc."
    yield create_gauge("page_sessions", help_text, page_counts, "id", "title", "host")
