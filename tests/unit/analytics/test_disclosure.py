"""Answers that are given cannot be combined into a few clients, as far as the manual promises."""

import copy
from collections import defaultdict
from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphmine_stream.analytics.selection import select_baseline
from graphmine_stream.errors import WithheldError
from tests.support.builders.query_sessions import (
    build_query_window,
    create_session,
    select_from_window,
)

MIN_CLIENT_COUNT = 3
VALUES = {
    "device": ["desktop", "mobile", "tablet", "unknown"],
    "country": ["DE", "FR", "LI", "unknown"],
    "campaign": ["spring", "summer", "winter"],
    "entry": ["/", "/a", "/b"],
}
# Each profile is repeated, so that cells on both sides of the threshold occur.
PROFILES = st.lists(
    st.tuples(*map(st.sampled_from, VALUES.values()), st.sampled_from([1, 2, 3, 3, 5])),
    min_size=2,
    max_size=7,
)


def build_window(profiles):
    """Return a window in which session `i` starts at `i`, and has its own client."""
    sessions = [
        create_session(entry, device=device, country=country, campaign=campaign)
        for device, country, campaign, entry, count in profiles
        for _ in range(count)
    ]
    return build_query_window(
        [copy.replace(session, start=index) for index, session in enumerate(sessions)], [4]
    )


def select_privately(window, *conditions):
    return select_from_window(window, *conditions, hidden=(), min_client_count=MIN_CLIENT_COUNT)


def list_answers(window, filters):
    """Return the set of sessions of each filter that is not withheld."""
    answers = []
    for conditions in filters:
        try:
            selection = select_privately(window, *conditions)
        except WithheldError:
            continue
        answers.append({int(start) for part in selection.parts for start in part.start})
    return answers


def measure_smallest_atom(answers):
    """Return the fewest sessions that any sum or difference of `answers` can describe."""
    atoms = defaultdict(set)
    for session in set().union(*answers):
        atoms[tuple(session in answer for answer in answers)].add(session)
    return min(map(len, atoms.values()), default=MIN_CLIENT_COUNT)


@settings(max_examples=100)
@given(PROFILES, st.sampled_from(list(VALUES)), st.sampled_from([[], ["visited!=/b"]]))
def test_conditions_on_one_key_cannot_be_combined(profiles, key, other_conditions):
    window = build_window(profiles)
    conditions = [f"{key}{operator}{value}" for value in VALUES[key] for operator in ("=", "!=")]
    filters = [[*other_conditions, *item] for n in (1, 2) for item in combinations(conditions, n)]
    answers = list_answers(window, filters)
    if answers:
        scope = select_from_window(window, *other_conditions)
        answers.append({int(start) for part in scope.parts for start in part.start})
    assert measure_smallest_atom(answers) >= MIN_CLIENT_COUNT


@settings(max_examples=100)
@given(PROFILES)
def test_subsets_of_an_answered_filter_cannot_be_combined(profiles):
    window, (device, _, campaign, entry, _) = build_window(profiles), profiles[0]
    conditions = [f"device={device}", f"campaign={campaign}", f"visited={entry}"]
    if list_answers(window, [conditions]):
        subsets = [item for length in range(4) for item in combinations(conditions, length)]
        assert measure_smallest_atom(list_answers(window, subsets)) >= MIN_CLIENT_COUNT


def test_smallest_segment_is_withheld_if_its_subtraction_leaves_one_client():
    counts = {"desktop": 9, "tablet": 4, "mobile": 1}
    window = build_window([(device, "DE", None, "/", count) for device, count in counts.items()])
    assert select_privately(window, "device=desktop").session_count == 9
    assert select_privately(window, "device!=desktop").session_count == 5
    with pytest.raises(WithheldError):
        select_privately(window, "device=tablet")


@pytest.mark.parametrize("count", [1, MIN_CLIENT_COUNT])
def test_sessions_that_satisfy_no_condition_must_reach_the_threshold(count):
    cells = [
        ("mobile", "DE", 5),
        ("mobile", "FR", 5),
        ("desktop", "DE", 5),
        ("desktop", "FR", count),
    ]
    window = build_window([(device, country, None, "/", n) for device, country, n in cells])
    answers = list_answers(window, [["device=mobile", "country=DE"]])
    assert answers == ([set(range(5))] if count == MIN_CLIENT_COUNT else [])


def test_rest_is_withheld_if_one_client_is_on_neither_side():
    counts = {"desktop": 9, "mobile": 4, "unknown": 1}
    window = build_window([(device, "DE", None, "/", count) for device, count in counts.items()])
    selection = select_privately(window, "device=desktop")
    with pytest.raises(WithheldError):
        select_baseline(selection, "rest")
