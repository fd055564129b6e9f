"""The explorer's data for one pattern set, in a columnar form that a browser loads quickly."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np

from graphmine_stream.analytics.folding import MAX_FOLDED_PATTERNS, fold_patterns
from graphmine_stream.analytics.page_search import list_most_viewed_pages
from graphmine_stream.analytics.queries import FunnelSettings
from graphmine_stream.analytics.selection import Selection
from graphmine_stream.analytics.session_filter import SessionFilter
from graphmine_stream.analytics.trends import find_trends
from graphmine_stream.datatypes.page_names import join_host, split_host
from graphmine_stream.datatypes.pattern_trie import expand_paths
from graphmine_stream.mining.pattern_set import Pattern, PatternQuery, PatternSet
from graphmine_stream.primitives.array_types import Int32Array, Int64Array
from graphmine_stream.serialization.pattern_writers import encode_hosts
from graphmine_stream.sessionization.bot_heuristics import REASON_DESCRIPTIONS

MAX_PATTERN_COUNT = 200_000  # less frequent patterns are omitted
MAX_SUGGESTED_PAGES = 1_000  # for autocompletion
MAX_TRENDS_PER_DIRECTION = 5
MAX_BRANCHES_PER_STEP = 7  # named branches in the flow diagram
MAX_EXAMPLE_CANDIDATES = 2_000  # the most frequent paths, from which examples are taken
MAX_EXAMPLE_GOALS = 30
MAX_EXAMPLE_FUNNELS = 6


def format_span(span: tuple[int, int] | None) -> dict[str, datetime] | None:
    """Convert (first, last), in seconds since the Unix epoch, to the API's `span` object."""
    if span is None:
        return None
    return {
        "from": datetime.fromtimestamp(span[0], UTC),
        "to": datetime.fromtimestamp(span[1], UTC),
    }


def describe_rounding(session_filter: SessionFilter, selection: Selection) -> dict[str, Any]:
    """Return the API's `rounded` key if `selection` has other bounds than `session_filter`."""
    rounded = {
        key: datetime.fromtimestamp(selection.rounded_bounds[bound], UTC)
        for key, bound in (("since", session_filter.since), ("until", session_filter.until))
        if bound is not None and bound in selection.rounded_bounds
    }
    return {"rounded": rounded} if rounded else {}


def build_overview(
    patterns: PatternSet, selection: Selection | None, max_pattern_count: int | None = None
) -> dict[str, Any]:
    """Return the patterns and trends of `selection`, as the scripts in static/ read them.

    Pattern `i` is `pages[offsets[i]:offsets[i + 1]]`, a list of indexes into the sorted `names`.
    `counts`, `direct` and `maximal` have one element per pattern. `folded[i]` is the number of
    patterns folded into pattern `i`, or -1 if it is folded itself; the patterns beyond its end are
    not compared. Without a `selection`, `trends` is null.
    """
    all_nodes = patterns.select_nodes(PatternQuery())
    nodes = all_nodes[: max_pattern_count or MAX_PATTERN_COUNT]
    labels = patterns.labels
    labeled_trie = patterns.trie._replace(page=labels.label_indices)
    paths = expand_paths(labeled_trie, nodes, patterns.lengths)
    is_used = np.bincount(paths.pages) > 0
    used_labels, pages = np.flatnonzero(is_used), (np.cumsum(is_used) - 1)[paths.pages]
    is_maximal = np.isin(nodes, patterns.select_nodes(PatternQuery(maximal=True)))
    trends = selection and find_trends(
        patterns, selection.create_window(), MAX_TRENDS_PER_DIRECTION
    )
    return {
        "sessions": patterns.session_count,
        "min_count": patterns.min_count,
        **encode_hosts(patterns),
        **(selection.get_counts() if selection else {}),
        "from_log": patterns.from_log,
        "total": len(all_nodes),
        "paths": int(np.count_nonzero(patterns.lengths[all_nodes] > 1)),
        "names": [
            join_host(labels.hosts[label], labels.pages[label]) for label in used_labels.tolist()
        ],
        "pages": pages.tolist(),
        "offsets": paths.offsets.tolist(),
        "counts": patterns.trie.counts[nodes].tolist(),
        "direct": patterns.direct_counts[nodes].tolist(),
        "maximal": is_maximal.astype(np.uint8).tolist(),
        "folded": _count_folded_patterns(patterns, nodes).tolist(),
        "trends": trends.to_json() if trends else None,
    }


def describe_site(
    patterns: PatternSet,
    selection: Selection | None,
    span: tuple[int, int] | None,
    funnels: Sequence[FunnelSettings],
    excluded_counts: Counter[str],
) -> dict[str, Any]:
    """Return the keys that only the unfiltered overview has. Without a `selection`, no pages.

    `goals` and `funnels` are examples, of which the first is shown by default.
    """
    viewed = []
    if selection:
        viewed = list_most_viewed_pages(selection.window, selection.is_public, MAX_SUGGESTED_PAGES)
    has_several_hosts = len({split_host(name)[0] for name in viewed}) > 1
    configured_funnels = [funnel.to_json() for funnel in funnels]
    nodes = patterns.select_nodes(PatternQuery(min_length=2))[:MAX_EXAMPLE_CANDIDATES]
    paths = patterns.get_patterns(nodes)
    last_pages = dict.fromkeys(pattern.path[-1] for pattern in paths)
    return {
        "span": format_span(span),
        "viewed": viewed,
        "has_several_hosts": has_several_hosts,
        "branches": MAX_BRANCHES_PER_STEP,
        "goals": sorted(last_pages, key=lambda page: page.startswith("/"))[:MAX_EXAMPLE_GOALS],
        "funnels": configured_funnels + _list_example_funnels(paths, has_several_hosts),
        "exclusions": [
            {"reason": reason, "description": REASON_DESCRIPTIONS[reason], "sessions": count}
            for reason, count in excluded_counts.most_common()
        ],
    }


def _count_folded_patterns(patterns: PatternSet, nodes: Int32Array) -> Int64Array:
    """Return the `folded` column. As in the table of `mine`, single pages are not compared."""
    indices = np.flatnonzero(patterns.lengths[nodes] > 1)[:MAX_FOLDED_PATTERNS]
    retained_nodes, counts = fold_patterns(patterns, nodes[indices])
    folded_counts = np.zeros(indices.max(initial=-1) + 1, np.int64)
    folded_counts[indices] = -1
    folded_counts[indices[np.isin(nodes[indices], retained_nodes)]] = counts
    return folded_counts


def _list_example_funnels(paths: list[Pattern], has_several_hosts: bool) -> list[dict[str, Any]]:
    """Return the most frequent `paths` of 3 or 4 distinct pages, then those of 2."""
    candidates = [item for item in paths if len(set(item.path)) == len(item.path) <= 4]
    candidates.sort(key=lambda pattern: len(pattern.path) == 2)
    return [
        {
            "name": None,
            "steps": [
                (item.host if has_several_hosts and page.startswith("/") else "") + page
                for page in item.path
            ],
            "within": None,
        }
        for item in candidates[:MAX_EXAMPLE_FUNNELS]
    ]
