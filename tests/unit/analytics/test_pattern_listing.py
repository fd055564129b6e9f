"""Goals, folding, search and pasted URLs in lists of patterns, and comparisons."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphmine_stream import list_patterns, mine
from graphmine_stream.analytics import pattern_listing
from graphmine_stream.analytics.comparison import compare_selections
from graphmine_stream.analytics.selection import select_baseline
from graphmine_stream.mining.pattern_set import PatternQuery
from graphmine_stream.mining.settings import MiningSettings
from graphmine_stream.serialization.pattern_writers import serialize_csv
from tests.support.builders.query_sessions import (
    BOUNDARY_LISTS,
    SESSION_LISTS,
    build_query_window,
    create_session,
    select_from_window,
)
from tests.support.builders.windows import build_snapshot, build_window
from tests.support.reference.mining import count_support

PAGE_LISTS = st.lists(st.lists(st.sampled_from("abcd"), min_size=1, max_size=5), max_size=25)


@given(PAGE_LISTS)
def test_confidence_and_lift_match_direct_counts(sessions):
    patterns = mine(sessions, min_count=1)
    rows = list_patterns(patterns, goal="d").to_pylist()
    expected_paths = [item.path for item in patterns if len(item.path) > 1 and item.path[-1] == "d"]
    assert [tuple(row["path"]) for row in rows] == expected_paths
    for row in rows:
        confidence = count_support(sessions, row["path"]) / count_support(
            sessions, row["path"][:-1]
        )
        assert row["confidence"] == pytest.approx(confidence)
        assert row["lift"] == pytest.approx(
            confidence * len(sessions) / count_support(sessions, "d")
        )
        assert 0 < row["confidence_low"] < row["confidence"] <= row["confidence_high"] <= 1
        assert row["lift_low"] < row["lift"] <= row["lift_high"]


def test_interval_is_wilsons():
    sessions = [["a", "goal"]] * 10 + [["a"]] * 90 + [["goal"]] * 100
    [row] = list_patterns(mine(sessions), goal="goal").to_pylist()
    assert (row["confidence_low"], row["confidence_high"]) == pytest.approx(
        (0.0552, 0.1744), abs=1e-4
    )
    assert row["lift_high"] == pytest.approx(0.1744 / 0.55, abs=1e-3)


@given(PAGE_LISTS)
def test_folding_leaves_no_near_identical_pair_and_loses_nothing_else(sessions):
    patterns = mine(sessions, min_count=1)
    rows = list_patterns(patterns, fold=True, min_length=2).to_pylist()
    paths = [pattern for pattern in patterns if len(pattern.path) > 1]
    assert sum(1 + row["folded"] for row in rows) == len(paths)
    for pattern in paths:
        is_covered = any(
            len(row["path"]) > len(pattern.path)
            and count_support([row["path"]], pattern.path)
            and row["count"] >= 0.8 * pattern.count
            for row in rows
        )
        assert is_covered != any(tuple(row["path"]) == pattern.path for row in rows)


def test_folding_merges_overlapping_windows_of_one_long_path():
    patterns = mine([list("abcdefghi")] * 5 + [list("xy")] * 5, containment="section")
    rows = list_patterns(patterns, fold=True, min_length=6).to_pylist()
    assert [("".join(row["path"]), row["folded"]) for row in rows] == [("abcdefgh", 8)]


@pytest.fixture
def patterns():
    pages = [
        "/",
        "/caf%C3%A9",
        "/it%E2%80%99s/%E6%97%A5%E6%9C%AC%E8%AA%9E",
        "/images/",
        "POST /buy",
    ]
    sessions = [
        (None, [f"{host}\t{page}" for page in pages]) for host in ("a.example", "b.example")
    ]
    return build_snapshot(build_window(sessions * 2)).patterns


@pytest.mark.parametrize(
    ("search", "expected"),
    [("CAFÉ", "/caf%C3%A9"), ("cafe\u0301", "/caf%C3%A9"), ("IT’S 日本語", "/it%E2%80%99s/")],
)
def test_search_ignores_case_and_encoding(patterns, search, expected):
    nodes, _ = pattern_listing.list_patterns(patterns, PatternQuery(max_length=1), search)
    assert [item.path[0].startswith(expected) for item in patterns.get_patterns(nodes)] == [
        True
    ] * 2


def test_page_parameter_may_be_a_url(patterns):
    query = PatternQuery(first="https://WWW.B.example/café?x=1#top", max_length=1)
    [pattern] = patterns.get_patterns(pattern_listing.list_patterns(patterns, query).nodes)
    assert (pattern.host, pattern.path) == ("b.example", ("/caf%C3%A9",))


def test_csv_has_decoded_names_and_quotes_a_goal(patterns):
    nodes = patterns.select_nodes(PatternQuery(min_length=5, host="a.example"))
    line = b"".join(serialize_csv(patterns, nodes)).decode().splitlines()[1]
    assert line.startswith('"/ /café /it’s/日本語 /images/ ""POST /buy""",2,')


@given(SESSION_LISTS, BOUNDARY_LISTS, st.sampled_from(["rest", "device=desktop"]))
def test_comparison_matches_direct_counts(sessions, boundaries, against):
    selection = select_from_window(build_query_window(sessions, boundaries), "device=mobile")
    settings = MiningSettings(min_count=1, max_length=3)
    baseline = select_baseline(selection, against)
    report = compare_selections(selection, baseline, settings, limit=1_000)
    first, second = (
        [[view.page for view in item.views] for item in sessions if item.device in devices]
        for devices in (["mobile"], ["desktop", "tablet"] if against == "rest" else ["desktop"])
    )
    assert (report.recent_sessions, report.earlier_sessions) == (len(first), len(second))
    assert report.unknown_sessions == sum(session.is_migrated for session in sessions)
    for trends, side, sign in ((report.rising, selection, 1), (report.falling, baseline, -1)):
        changed_counts = {}
        for path in (item.path for item in side.mine_patterns(settings) if len(item.path) > 1):
            counts = count_support(first, path), count_support(second, path)
            if sign * (counts[0] * len(second) - counts[1] * len(first)) > 0:
                changed_counts[path] = counts
        for trend in trends:
            assert changed_counts[trend.path] == (trend.recent_count, trend.earlier_count)
        arcs = {arc for trend in trends for arc in pairwise(trend.path)}
        assert all(arcs & set(pairwise(path)) for path in changed_counts)


def test_comparison_marks_only_a_real_difference_as_significant():
    sessions = [
        create_session("/", page, device=device)
        for device, page, count in [
            *(("mobile", "/a", 60), ("mobile", "/b", 21), ("mobile", "/x", 19)),
            *(("desktop", "/a", 20), ("desktop", "/b", 20), ("desktop", "/x", 60)),
        ]
        for _ in range(count)
    ]
    selection = select_from_window(build_query_window(sessions), "device=mobile")
    report = compare_selections(selection, select_baseline(selection, "rest"), MiningSettings(), 9)
    assert [(row["change"], row["path"][1], row["significant"]) for row in report] == [
        ("rising", "/a", True),
        ("rising", "/b", False),
        ("falling", "/x", True),
    ]
