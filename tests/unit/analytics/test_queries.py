"""The filter, funnels, pages and links, against their reference implementations."""

import copy
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphmine_stream.analytics.funnels import compute_funnel
from graphmine_stream.analytics.links import find_links
from graphmine_stream.analytics.live_funnels import count_live_funnels
from graphmine_stream.analytics.pages import summarize_pages
from graphmine_stream.analytics.queries import FunnelQuery, FunnelSettings, LinkQuery, PageQuery
from graphmine_stream.analytics.session_filter import SessionFilter
from graphmine_stream.datatypes.attributes import ViewFlag
from graphmine_stream.errors import UserError
from graphmine_stream.settings import Duration
from tests.support.builders.query_sessions import (
    BOUNDARY_LISTS,
    CONDITION_LISTS,
    GROUP_MAPS,
    OWN_HOSTS,
    PAGES,
    SESSION_LISTS,
    build_query_window,
    create_session,
    list_arcs,
    select_from_window,
)
from tests.support.reference import queries as reference

STEP_LISTS = st.lists(
    st.sampled_from([*PAGES, "/p/:id", "/a*", "*/b", "*"]), min_size=2, max_size=4
)
TIME_LIMITS = st.none() | st.integers(0, 30)


def select_both(sessions, boundaries, groups, conditions):
    """Return the product's selection, the reference's sessions, and its unknown count."""
    window = build_query_window(sessions, boundaries, groups)
    selection = select_from_window(window, *conditions)
    return selection, *reference.select_sessions(sessions, conditions, groups, OWN_HOSTS)


def count_funnel_sessions(selection, query):
    return [step["sessions"] for step in compute_funnel(selection, query).steps]


def parse_time_limit(seconds):
    return None if seconds is None else Duration(f"{seconds}s")


@settings(max_examples=200)
@given(SESSION_LISTS, BOUNDARY_LISTS, GROUP_MAPS, CONDITION_LISTS)
def test_filter_matches_reference_implementation(sessions, boundaries, groups, conditions):
    sessions = [copy.replace(session, client=index) for index, session in enumerate(sessions)]
    selection, expected, unknown_count = select_both(sessions, boundaries, groups, conditions)
    clients = [client for part in selection.parts for client in part.client]
    assert clients == [session.client for session in expected]
    assert (selection.session_count, selection.unknown_count) == (len(expected), unknown_count)


@settings(max_examples=250)
@given(
    SESSION_LISTS,
    BOUNDARY_LISTS,
    GROUP_MAPS,
    CONDITION_LISTS,
    STEP_LISTS,
    TIME_LIMITS,
    st.sampled_from(["device", "country", "campaign", "referrer", "entry"]),
)
def test_funnel_matches_reference_implementation(
    sessions, boundaries, groups, conditions, steps, within, key
):
    selection, selected, unknown_count = select_both(sessions, boundaries, groups, conditions)
    query = FunnelQuery(tuple(steps), parse_time_limit(within), key, limit=50)
    funnel = compute_funnel(selection, query)
    expected = reference.compute_funnel(selected, steps, within, groups)
    assert [
        (
            step["sessions"],
            step["median_seconds"],
            Counter({(row["kind"], row["name"]): row["sessions"] for row in step["dropped_to"]}),
        )
        for step in funnel.steps
    ] == expected
    assert funnel.unknown_sessions == unknown_count + sum(item.is_migrated for item in selected)
    assert sum(segment["steps"][0]["sessions"] for segment in funnel.segments) == expected[0][0]
    for segment in funnel.segments:
        members = [
            item
            for item in selected
            if reference.get_value(item, key, groups, OWN_HOSTS) == segment["value"]
        ]
        assert [(step["sessions"], step["median_seconds"]) for step in segment["steps"]] == [
            row[:2] for row in reference.compute_funnel(members, steps, within, groups)
        ]


@given(SESSION_LISTS, GROUP_MAPS, STEP_LISTS, TIME_LIMITS)
def test_live_funnel_matches_reference_implementation(sessions, groups, steps, within):
    window = build_query_window(sessions, (), groups)
    funnel = FunnelSettings("name", tuple(steps), parse_time_limit(within))
    counts = count_live_funnels([funnel], window.parts[0], None, window.names, window.group_ids)
    expected = reference.compute_funnel(sessions, steps, within, groups)
    assert counts == {funnel.key: [row[0] for row in expected]}


@settings(max_examples=150)
@given(SESSION_LISTS, BOUNDARY_LISTS, GROUP_MAPS, CONDITION_LISTS, st.integers(0, 3))
def test_pages_match_reference_implementation(sessions, boundaries, groups, conditions, offset):
    selection, selected, _ = select_both(sessions, boundaries, groups, conditions)
    expected = reference.summarize_pages(selected, groups)
    assert summarize_pages(selection, PageQuery()).rows == expected
    report = summarize_pages(selection, PageQuery(limit=2, offset=offset))
    assert (report.rows, report.total) == (expected[offset : offset + 2], len(expected))
    concrete_report = summarize_pages(selection, PageQuery(concrete=True))
    assert concrete_report.rows == reference.summarize_pages(selected, {})


@settings(max_examples=150)
@given(SESSION_LISTS, BOUNDARY_LISTS, GROUP_MAPS, CONDITION_LISTS, st.none() | st.integers(0, 3))
def test_links_match_reference_implementation(sessions, boundaries, groups, conditions, limit):
    selection, selected, _ = select_both(sessions, boundaries, groups, conditions)
    for kind, expected in {
        "broken": reference.find_event_links(selected, (404, 500)),
        "redirect": reference.find_event_links(selected, (301,)),
        "shortcut": reference.find_shortcuts(selected, groups, list_arcs(sessions, groups)),
    }.items():
        report = find_links(selection, LinkQuery(kind, limit))
        rows = [tuple(value for key, value in row.items() if key != "host") for row in report]
        assert (rows, report.total) == (expected[:limit], len(expected))


def test_shortcut_does_not_replace_a_form_submission():
    window = build_query_window([create_session("/", "/a", "/cart", "POST /buy", "/thanks", "/b")])
    window.parts[0].flags[3:5] = [ViewFlag.NON_GET, ViewFlag.AFTER_NON_GET]
    report = find_links(select_from_window(window), LinkQuery("shortcut"))
    assert [(row["source"], row["target"]) for row in report] == [("/", "/cart")]


def test_shortcut_does_not_lead_to_the_home_page_of_a_host():
    pages = [f"a.example\t{path}" for path in ("/a", "/b", "/", "/c")]
    selection = select_from_window(build_query_window([create_session(*pages)]))
    assert {row["target"] for row in find_links(selection, LinkQuery("shortcut"))} == {"/c"}


def test_shortcut_replaces_only_clicks_along_arcs():
    linked_session = create_session("/", "/a", "/b")
    window = build_query_window([linked_session, create_session("/b", "/p/1", "/p/2", "/a", "/b")])
    window = copy.replace(window, graph=build_query_window([linked_session]).graph)
    report = find_links(select_from_window(window), LinkQuery("shortcut"))
    assert [(row["source"], row["target"]) for row in report] == [("/", "/b")]


def test_shortcuts_of_many_sessions_are_counted_across_batches():
    session = create_session(*(f"/{number}" for number in range(200)))
    selection = select_from_window(build_query_window([session] * 150))
    report = find_links(selection, LinkQuery("shortcut"))
    assert Counter((row["sessions"], row["clicks_saved"]) for row in report) == {
        (150, 150): 198,
        (150, 300): 197,
        (150, 450): 196,
    }


def test_funnel_reports_conversion_and_merges_what_exceeds_the_limit():
    sessions = [
        create_session("/", page, country=country)
        for page, country in zip(["/a", "/b", "/b", "/x"], ["DE", "DE", "FR", "DK"], strict=True)
    ]
    selection = select_from_window(build_query_window(sessions))
    funnel = compute_funnel(selection, FunnelQuery(("/", "/a", "/aa"), by="country", limit=1))
    assert [(step["conversion"], step["step_conversion"]) for step in funnel.steps] == [
        (1, 1),
        (0.25, 0.25),
        (0, 0),
    ]
    assert funnel.steps[0]["dropped_to"] == [
        {"kind": "page", "name": "/b", "sessions": 2},
        {"kind": "other", "name": None, "sessions": 1},
    ]
    assert funnel.steps[2]["similar"] == ["/a"]
    assert [(row["country"], row["sessions"]) for row in funnel if row["step"] == 1] == [
        ("DE", 2),
        ("(other)", 2),
    ]


def test_host_condition_and_segments_ignore_case_and_www():
    sessions = [
        *[create_session("www.a.example\t/", "www.a.example\t/x")] * 2,
        create_session("www.a.example\t/y", "www.a.example\t/"),
        create_session("b.example\t/"),
    ]
    window = build_query_window(sessions, [1, 2])
    for condition, expected in {
        "host=A.example": 3,
        "host!=*a.example": 1,
        "visited=https://b.example": 1,
    }.items():
        assert select_from_window(window, condition).session_count == expected
    funnel = compute_funnel(select_from_window(window), FunnelQuery(("/", "/x"), by="host"))
    assert [(row["host"], row["sessions"]) for row in funnel] == [
        ("www.a.example", 3),
        ("www.a.example", 2),
        ("b.example", 1),
        ("b.example", 0),
    ]


def test_time_range_selects_sessions_by_their_start():
    window = build_query_window(
        [create_session("/", "/a", start=start) for start in (59, 60, 119, 120)]
    )
    selection = select_from_window(window, "since=1970-01-01T01:01+01:00", "until=1970-01-01T00:02")
    assert np.concatenate([part.start for part in selection.parts]).tolist() == [60, 119]
    assert SessionFilter.parse(since="1970-01-01T02:00", timezone="Europe/Paris").since == 3_600
    assert SessionFilter.parse(since="1970-01-01T02:00 01:00").since == 3_600


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        (["mobile"], "expected KEY=VALUE"),
        (["os=linux"], "unknown key 'os'"),
        (["device=phone"], "desktop, mobile, tablet"),
        (["country=Germany"], "two-letter code"),
        (["since=yesterday"], "not a valid time"),
        (["since!=2026-01-01"], "cannot be negated"),
        (["since=2026-01-02", "until=2026-01-01"], "earlier than until"),
        (["entry=/"] * 17, "at most 16"),
    ],
)
def test_invalid_filter_is_rejected(conditions, message):
    with pytest.raises(UserError, match=message):
        SessionFilter.parse(conditions)


@pytest.mark.parametrize("gap", [62, 63, 64, 65, 200])
def test_funnel_finds_a_step_many_views_later(gap):
    pages = ["/", *(["/a", "/a/b"] * gap)[:gap]]
    sessions = [create_session(*pages), create_session("/b"), create_session(*pages, "/b")]
    selection = select_from_window(build_query_window(sessions))
    assert count_funnel_sessions(selection, FunnelQuery(("/", "/b"))) == [2, 1]
    for seconds, expected in ((10 * gap, 0), (10 * gap + 10, 1)):
        query = FunnelQuery(("/", "/b"), parse_time_limit(seconds))
        assert count_funnel_sessions(selection, query) == [2, expected]
