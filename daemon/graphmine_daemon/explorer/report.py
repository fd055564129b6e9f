"""The answers that a standalone report stores, since it has no daemon to query.

Each is the JSON of the same query on the API. static/report.js looks them up. No privacy threshold
is applied.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import permutations
from typing import Any, get_args

import msgspec

from graphmine_daemon.explorer.overview import (
    MAX_BRANCHES_PER_STEP,
    build_overview,
    describe_site,
)
from graphmine_stream.analytics.comparison import compare_selections
from graphmine_stream.analytics.flows import compute_flow
from graphmine_stream.analytics.funnels import compute_funnel
from graphmine_stream.analytics.links import find_links
from graphmine_stream.analytics.pages import summarize_pages
from graphmine_stream.analytics.path_query import PathQuery
from graphmine_stream.analytics.pattern_listing import list_patterns
from graphmine_stream.analytics.queries import (
    FunnelQuery,
    FunnelSettings,
    LinkKind,
    LinkQuery,
    PageQuery,
)
from graphmine_stream.analytics.segment_listing import list_segments
from graphmine_stream.analytics.selection import Selection, select_baseline, select_sessions
from graphmine_stream.analytics.session_filter import OTHER_SESSIONS, SegmentKey, SessionFilter
from graphmine_stream.datatypes.page_names import split_host
from graphmine_stream.errors import TooManyPatternsError
from graphmine_stream.mining.pattern_set import PatternQuery, PatternSet
from graphmine_stream.mining.settings import MiningSettings
from graphmine_stream.serialization.pattern_writers import serialize_json
from graphmine_stream.settings import Duration
from graphmine_stream.windowing.views import WindowView

MAX_REPORT_FLOWS = 200  # the most viewed pages whose flows are stored
MAX_SEGMENT_FLOWS = 20  # the same in a segment
MAX_SEGMENT_PATTERNS = 5_000
MAX_STORED_PAGES = 2_000
MAX_STORED_ROWS = 100  # of each kind of link, and of the paths to each goal
MAX_COMPARED_PATHS = 10  # in each direction
MAX_FUNNEL_PAGES = 7  # every funnel of two or three of these pages is stored
MAX_FUNNEL_GOALS = 2  # among those pages
MAX_VALUES_PER_KEY = 3
MIN_SEGMENT_FRACTION = 0.01  # of all sessions

_SEGMENT_KEYS = ("device", "source", "host")
_FUNNEL_KEYS: tuple[SegmentKey, ...] = ("device", "source")
_ADDITIONAL_BASELINES = frozendict({"device=mobile": ["device=desktop"]})

type JsonObject = dict[str, Any]


@dataclass(frozen=True)
class ReportContext:
    """How a report's sessions were selected and mined.

    Attributes:
        mining: The settings with which segments are mined.
        funnels: The configured funnels.
        conditions: The filter that the window already has, as `--where` values.
        excluded_counts: The sessions that were left out as bots, by reason.
    """

    mining: MiningSettings = field(default_factory=MiningSettings)
    funnels: Sequence[FunnelSettings] = ()
    conditions: Sequence[str] = ()
    excluded_counts: Counter[str] = field(default_factory=Counter)


def build_report(
    patterns: PatternSet, window: WindowView | None, context: ReportContext
) -> JsonObject:
    """Return the report's data. Without a `window` it has only the patterns."""
    selection = Selection(window).enable_cache() if window else None
    span = _compute_span(window) if window else None
    overview = build_overview(patterns, selection) | describe_site(
        patterns, selection, span, context.funnels, context.excluded_counts
    )
    segments, funnel_pages = [], _list_funnel_pages(overview)
    if selection and selection.session_count:
        answers = _compute_answers(selection, patterns, overview, MAX_REPORT_FLOWS)
        answers["funnels"] += [
            _compute_funnel(selection, {"steps": steps, "within": None}, None)
            for length in (2, 3)
            for steps in permutations(funnel_pages, length)
        ]
        segments.append({"where": "", "comparisons": [], **answers})
        segments += _compute_segments(selection, overview, context.mining)
    return {
        "overview": overview,
        "conditions": context.conditions,
        "funnel_keys": _FUNNEL_KEYS,
        "funnel_pages": funnel_pages,
        "segments": segments,
    }


def _list_funnel_pages(overview: JsonObject) -> list[str]:
    """Return the most viewed goals and pages, written as the steps of a funnel."""
    names = list(map(split_host, overview["viewed"]))
    goals = [page for _, page in names if not page.startswith("/")][:MAX_FUNNEL_GOALS]
    pages = [
        (host if overview["has_several_hosts"] else "") + page
        for host, page in names
        if page.startswith("/")
    ]
    return list(dict.fromkeys([*goals, *pages]))[:MAX_FUNNEL_PAGES]


def _compute_span(window: WindowView) -> tuple[int, int] | None:
    """Return the earliest and latest session end time, or None if `window` is empty."""
    end_times = [part.end for part in window.parts if part.size]
    if not end_times:
        return None
    return min(int(end.min()) for end in end_times), max(int(end.max()) for end in end_times)


def _list_segment_conditions(selection: Selection) -> Iterator[str]:
    """Yield `KEY=VALUE` for the most frequent values of each key that has several."""
    segments = list_segments(selection)["segments"]
    for key in _SEGMENT_KEYS:
        values = [
            item["value"]
            for item in segments[key]
            if item["value"] != "unknown"
            and item["sessions"] >= MIN_SEGMENT_FRACTION * selection.session_count
        ]
        if len(values) > 1:
            yield from (f"{key}={value}" for value in values[:MAX_VALUES_PER_KEY])


def _compute_segments(
    all_sessions: Selection, overview: JsonObject, settings: MiningSettings
) -> Iterator[JsonObject]:
    """Yield the answers of each segment. One with too many patterns to mine is omitted."""
    for condition in _list_segment_conditions(all_sessions):
        selection = select_sessions(all_sessions.window, SessionFilter.parse(condition))
        try:
            patterns = selection.mine_patterns(settings)
            comparisons = [
                {"against": against}
                | compare_selections(
                    selection, select_baseline(selection, against), settings, MAX_COMPARED_PATHS
                ).to_json()
                for against in (OTHER_SESSIONS, *_ADDITIONAL_BASELINES.get(condition, ()))
            ]
        except TooManyPatternsError:
            continue
        yield {
            "where": condition,
            "overview": build_overview(patterns, selection, MAX_SEGMENT_PATTERNS),
            "comparisons": comparisons,
            **_compute_answers(selection.enable_cache(), patterns, overview, MAX_SEGMENT_FLOWS),
        }


def _compute_answers(
    selection: Selection, patterns: PatternSet, overview: JsonObject, flow_count: int
) -> JsonObject:
    """Run the stored queries. Their pages, goals and funnels are those of `overview`."""
    flow_queries = [
        PathQuery(page, page, host, limit=MAX_BRANCHES_PER_STEP)
        for host, page in map(split_host, overview["viewed"][:flow_count])
    ]
    return {
        "flows": [compute_flow(selection, query).to_json() for query in flow_queries],
        "funnels": [
            _compute_funnel(selection, funnel, key)
            for funnel in overview["funnels"]
            for key in _FUNNEL_KEYS
        ],
        "goals": [_list_goal_paths(selection, patterns, goal) for goal in overview["goals"]],
        "pages": summarize_pages(selection, PageQuery(limit=MAX_STORED_PAGES)).to_json(),
        "links": [
            find_links(selection, LinkQuery(kind, MAX_STORED_ROWS)).to_json()
            for kind in get_args(LinkKind)
        ],
    }


def _compute_funnel(selection: Selection, funnel: JsonObject, key: SegmentKey | None) -> JsonObject:
    within = funnel["within"]
    query = FunnelQuery(tuple(funnel["steps"]), Duration(within) if within else None, key)
    return {"within": within} | compute_funnel(selection, query).to_json()


def _list_goal_paths(selection: Selection, patterns: PatternSet, goal: str) -> msgspec.Raw:
    listing = list_patterns(patterns, PatternQuery(), goal=goal)
    rows = listing.slice_rows(slice(MAX_STORED_ROWS))
    fields = {"goal": goal, "total": len(listing.nodes), **selection.get_counts()}
    return msgspec.Raw(b"".join(serialize_json(patterns, *rows, **fields)))
