"""Finds the frequent paths whose support differs most between two sets of sessions.

A trend compares the recent sessions, a fixed fraction of the window, with the earlier ones. Paths
are ranked by the likelihood ratio of their change: the absolute change would favour the most
frequent paths, and the relative change the least frequent.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from statistics import NormalDist
from typing import Any, NamedTuple, override

import numpy as np

from graphmine_stream.analytics.aggregation import rank_rows
from graphmine_stream.analytics.results import QueryResult, Row
from graphmine_stream.datatypes.hosts import HostCounts, compute_host_keys, compute_session_hosts
from graphmine_stream.datatypes.sessions import Sessions
from graphmine_stream.mining.pattern_set import PatternQuery, PatternSet
from graphmine_stream.mining.support_counter import count_support
from graphmine_stream.primitives.array_types import AnyArray, Float64Array, Int32Array
from graphmine_stream.primitives.grouping import get_values
from graphmine_stream.windowing.views import WindowView
from graphmine_stream.windowing.window_mining import load_trees

RECENT_SESSION_DIVISOR = 5  # the newest fifth of the window is recent
MAX_RECENT_SESSIONS = 200_000
MAX_RANKED_PATHS = 2_000  # in each direction
FAMILYWISE_ERROR_RATE = 0.05  # the probability that a stationary site has any significant trend

_SCORE_BATCH_LENGTH = 4096  # the temporary arrays of this many paths stay in the CPU cache
_EPSILON = 1e-100


@dataclass(frozen=True)
class Trend:
    """The session counts and supports of one path in the two periods or selections."""

    path: tuple[str, ...]
    host: str | None
    earlier_count: int
    recent_count: int
    earlier_support: float
    recent_support: float
    significant: bool

    def to_json(self) -> dict[str, Any]:
        """Return the trend as JSON values. The keys are a public interface."""
        return {
            "path": list(self.path),
            "host": self.host,
            "earlier_count": self.earlier_count,
            "recent_count": self.recent_count,
            "earlier_support": self.earlier_support,
            "recent_support": self.recent_support,
            "significant": self.significant,
        }


@dataclass(frozen=True, kw_only=True)
class TrendReport(QueryResult):
    """The number of sessions on each side, and the trends in descending order of strength.

    In a comparison, "recent" is the first selection and "earlier" is the one it is compared with.
    """

    earlier_sessions: int
    recent_sessions: int
    rising: list[Trend]
    falling: list[Trend]

    @property
    @override
    def columns(self) -> Mapping[str, type]:
        counts = dict.fromkeys(("earlier_count", "recent_count"), int)
        supports = dict.fromkeys(("earlier_support", "recent_support"), float)
        return {"change": str, "path": list, "host": str, **counts, **supports, "significant": bool}

    @override
    def __iter__(self) -> Iterator[Row]:
        for change, trends in (("rising", self.rising), ("falling", self.falling)):
            yield from ({"change": change} | trend.to_json() for trend in trends)

    @override
    def _get_json_fields(self) -> dict[str, Any]:
        return {
            "earlier_sessions": self.earlier_sessions,
            "recent_sessions": self.recent_sessions,
            "rising": [trend.to_json() for trend in self.rising],
            "falling": [trend.to_json() for trend in self.falling],
        }


class Sample(NamedTuple):
    """By path, the sessions of one side that contain it, and all sessions of its host."""

    counts: AnyArray
    totals: AnyArray

    def get_support(self, index: int) -> float:
        return float(self.counts[index] / max(self.totals[index], 1))


def find_trends(
    patterns: PatternSet, window: WindowView, limit: int, unknown_count: int = 0
) -> TrendReport:
    """Return at most `limit` rising and `limit` falling paths of two or more pages.

    `patterns` must have been mined from `window`. Significance is two-sided, with a Bonferroni
    correction for the number of paths. `unknown_count` is only reported.
    """
    recent_total = min(window.size // RECENT_SESSION_DIVISOR, MAX_RECENT_SESSIONS)
    nodes = patterns.select_nodes(PatternQuery(min_length=2))
    sessions = collect_newest_sessions(window, recent_total)
    hosts = HostCounts.from_keys(compute_session_hosts(patterns.names, *sessions))
    counts = count_support(patterns.trie, sessions, patterns.containment)
    recent = create_sample(patterns, nodes, counts, hosts)
    earlier = Sample(
        patterns.trie.counts[nodes] - recent.counts,
        patterns.get_session_counts(nodes) - recent.totals,
    )
    scores = compute_scores(earlier, recent)
    rising, falling = (
        select_trends(patterns, nodes, earlier, recent, strengths, len(nodes), limit)
        for strengths in (scores, -scores)
    )
    return TrendReport(
        selected_sessions=window.size,
        unknown_sessions=unknown_count,
        earlier_sessions=window.size - recent_total,
        recent_sessions=recent_total,
        rising=rising,
        falling=falling,
    )


def create_sample(
    patterns: PatternSet, nodes: Int32Array, counts: Int32Array, hosts: HostCounts
) -> Sample:
    """Return the sample of `nodes`. `counts` has an element for every node of `patterns`."""
    host_keys = compute_host_keys(patterns.names, patterns.trie.page[nodes])
    return Sample(counts[nodes], get_values(*hosts, host_keys))


def select_trends(
    patterns: PatternSet,
    nodes: Int32Array,
    earlier: Sample,
    recent: Sample,
    strengths: Float64Array,
    test_count: int,
    limit: int,
) -> list[Trend]:
    """Return the changes with the highest positive `strengths`, among `test_count` tests.

    One change affects many overlapping paths, so each arc is reported only in the strongest.
    """
    min_strength = -NormalDist().inv_cdf(FAMILYWISE_ERROR_RATE / 2 / max(test_count, 1))
    ranking = rank_rows(strengths, MAX_RANKED_PATHS)
    ranking = ranking[np.argsort(-strengths[ranking], kind="stable")[:MAX_RANKED_PATHS]]
    ranking = ranking[strengths[ranking] > 0]
    trends: list[Trend] = []
    reported_arcs: set[tuple[str, str, str]] = set()
    for pattern, index in zip(patterns.get_patterns(nodes[ranking]), ranking.tolist(), strict=True):
        if len(trends) >= limit:
            break
        arcs = {(pattern.host, *arc) for arc in pairwise(pattern.path)}
        if reported_arcs.isdisjoint(arcs):
            reported_arcs |= arcs
            trend = Trend(
                path=pattern.path,
                host=pattern.host or None,
                earlier_count=int(earlier.counts[index]),
                recent_count=int(recent.counts[index]),
                earlier_support=earlier.get_support(index),
                recent_support=recent.get_support(index),
                significant=bool(strengths[index] >= min_strength),
            )
            trends.append(trend)
    return trends


def compute_scores(earlier: Sample, recent: Sample) -> Float64Array:
    """Return the signed root of the G statistic, about standard normal if nothing changed."""
    scores = np.empty(len(earlier.counts))
    for start in range(0, len(scores), _SCORE_BATCH_LENGTH):
        rows = slice(start, start + _SCORE_BATCH_LENGTH)
        counts = np.array([earlier.counts[rows], recent.counts[rows]], np.float64)
        totals = np.array([earlier.totals[rows], recent.totals[rows]], np.float64)
        observed = np.stack([counts, totals - counts], axis=1)
        expected = observed.sum(0) * totals[:, np.newaxis] / totals.sum(0)
        # A cell that is 0 adds 0, and only such a cell can have an expected value of 0.
        ratios = np.maximum(observed, _EPSILON) / np.maximum(expected, _EPSILON)
        statistic = 2 * (observed * np.log(ratios)).sum((0, 1))
        directions = np.sign(counts[1] * totals[0] - counts[0] * totals[1])
        scores[rows] = directions * np.sqrt(np.abs(statistic))
    return scores


def collect_newest_sessions(window: WindowView, session_count: int) -> Sessions:
    """Return the last `session_count` sessions of `window`, as they are mined."""
    slices, remaining_count = [], session_count
    for index in reversed(range(len(window.parts))):
        if remaining_count <= 0:
            break
        sessions = load_trees(window, index).merge_repeats()
        first = max(0, sessions.size - remaining_count)
        slices.append(sessions.slice_sessions(first, sessions.size))
        remaining_count -= sessions.size
    return Sessions.concatenate_all(slices)
