"""Rising and falling paths."""

import json
import random
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from graphmine_stream.analytics.trends import Trend, TrendReport, find_trends
from tests.support.builders.windows import build_snapshot, build_window
from tests.support.reference.mining import count_support


def compute_trends(sessions, boundaries=(), limit=1_000, groups=None, **snapshot_options):
    """Return the trend report of `sessions` and the patterns that it was computed from."""
    window = build_window([(None, pages) for pages in sessions], boundaries, groups)
    patterns = build_snapshot(window, **snapshot_options).patterns
    return find_trends(patterns, window, limit), patterns


@given(
    st.lists(st.lists(st.sampled_from(["/a", "/b", "/c"]), min_size=1, max_size=5), max_size=40),
    st.lists(st.integers(0, 40), max_size=4),
)
def test_trends_match_direct_counts_for_any_partition_boundaries(sessions, boundaries):
    report, patterns = compute_trends(sessions, boundaries)
    split_index = len(sessions) - len(sessions) // 5
    earlier, recent = sessions[:split_index], sessions[split_index:]
    counts = {
        pattern.path: (count_support(earlier, pattern.path), count_support(recent, pattern.path))
        for pattern in patterns
    }
    assert (report.earlier_sessions, report.recent_sessions) == (len(earlier), len(recent))
    for trends, sign in ((report.rising, 1), (report.falling, -1)):
        changed_paths = {
            path
            for path, (before, after) in counts.items()
            if len(path) > 1 and sign * (after * len(earlier) - before * len(recent)) > 0
        }
        for trend in trends:
            assert counts[trend.path] == (trend.earlier_count, trend.recent_count)
        assert changed_paths >= {trend.path for trend in trends}
        arcs = [arc for trend in trends for arc in pairwise(trend.path)]
        assert len(arcs) == len(set(arcs))
        assert all(set(pairwise(path)) & set(arcs) for path in changed_paths)


def test_stationary_traffic_has_no_significant_trend():
    rng = random.Random(1)
    report, patterns = compute_trends([rng.sample("abcdefghijkl", 4) for _ in range(3_000)])
    assert len(patterns) > 1_000
    assert report.rising and report.falling
    assert not any(trend.significant for trend in report.rising + report.falling)


def test_window_smaller_than_one_partition_has_trends():
    constant = [["/", "/about"]] * 6
    earlier = ([["/", "/old"]] * 14 + constant) * 4
    sessions = earlier + [["/", "/sale"]] * 13 + constant + constant[:1]
    report, _ = compute_trends(sessions)
    assert [(trend.path, trend.significant) for trend in report.rising] == [
        (("/", "/sale"), True),
        (("/", "/about"), False),
    ]
    [trend] = report.falling
    assert (trend.path, trend.earlier_support, trend.recent_support) == (("/", "/old"), 0.7, 0)
    limited_report, _ = compute_trends(sessions, limit=1)
    assert [trend.path for trend in limited_report.rising] == [("/", "/sale")]


def test_trends_use_groups_and_exclude_private_pages():
    sessions = [["/"]] * 16 + [["/", "/p/1", "/p/2"]] * 2 + [["/", "/secret"]] * 2
    groups = {"/p/1": "/p/*", "/p/2": "/p/*"}
    report, _ = compute_trends(sessions, groups=groups, hidden={"/secret"})
    assert [(trend.path, trend.recent_count) for trend in report.rising] == [(("/", "/p/*"), 2)]


def test_trend_json_keys_are_stable():
    report = TrendReport(
        selected_sessions=10,
        unknown_sessions=0,
        earlier_sessions=8,
        recent_sessions=2,
        rising=[Trend(("/", "/a"), None, 4, 2, 0.5, 1.0, False)],
        falling=[],
    )
    assert json.dumps(report.to_json()) == (
        '{"earlier_sessions": 8, "recent_sessions": 2, "rising": [{"path": ["/", "/a"], '
        '"host": null, "earlier_count": 4, "recent_count": 2, "earlier_support": 0.5, '
        '"recent_support": 1.0, "significant": false}], "falling": [], '
        '"selected_sessions": 10, "unknown_sessions": 0}'
    )
