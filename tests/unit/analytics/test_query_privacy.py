"""No query reveals a name or a set of sessions below the privacy threshold."""

import copy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphmine_stream.analytics.funnels import compute_funnel
from graphmine_stream.analytics.links import find_links
from graphmine_stream.analytics.pages import summarize_pages
from graphmine_stream.analytics.queries import FunnelQuery, LinkQuery, PageQuery
from graphmine_stream.analytics.segment_listing import list_segments
from graphmine_stream.errors import WithheldError
from tests.support.builders.query_sessions import (
    BOUNDARY_LISTS,
    CONDITION_LISTS,
    SESSION_LISTS,
    build_query_window,
    create_session,
    select_from_window,
)
from tests.support.reference.queries import Event

MIN_CLIENT_COUNT = 3
HIDDEN = {"/reset/abc", "/gone/abc", "rare-campaign", "rare.example"}
SESSIONS = [
    *[create_session("/", "/a", country="DE", campaign="spring")] * 4,
    *[create_session("/", "/b", country="FR", device="mobile")] * 5,
    create_session(
        "/",
        "/reset/abc",
        "/a",
        events=(Event("/gone/abc", 404, 0, 1),),
        country="LI",
        campaign="rare-campaign",
        referrer="rare.example",
    ),
]


def select_privately(sessions, *conditions, hidden=HIDDEN, boundaries=(4,)):
    window = build_query_window(sessions, boundaries)
    return select_from_window(window, *conditions, hidden=hidden, min_client_count=MIN_CLIENT_COUNT)


@pytest.mark.parametrize(
    "condition",
    [
        *("visited=/reset/abc", "visited=/reset/*", "visited=/reset/a*", "visited=*abc"),
        *("campaign=rare*", "referrer=rare.example", "country=LI", "country=L*"),
    ],
)
def test_private_value_behaves_like_an_absent_one(condition):
    with pytest.raises(WithheldError):
        select_privately(SESSIONS, condition)
    assert select_privately(SESSIONS, condition.replace("=", "!=")).session_count == len(SESSIONS)


def test_results_contain_no_private_name():
    selection = select_privately(SESSIONS)
    results = [
        summarize_pages(selection, PageQuery()),
        *(find_links(selection, LinkQuery(kind)) for kind in ("broken", "shortcut")),
        *(
            compute_funnel(selection, FunnelQuery(("/", "/b", "/reset/abd"), by=key))
            for key in ("campaign", "country", "referrer")
        ),
    ]
    text = repr([list_segments(selection), *(result.to_json() for result in results)])
    assert all(name in text for name in ("/a", "(none)", "FR"))
    assert not any(name in text for name in (*HIDDEN, "LI"))


def test_small_remainder_of_a_breakdown_takes_the_smallest_segment():
    funnel = compute_funnel(select_privately(SESSIONS), FunnelQuery(("/", "/a"), by="country"))
    segments = [(item["value"], item["steps"][0]["sessions"]) for item in funnel.segments]
    assert segments == [("FR", 5), ("(other)", 5)]


def test_sessions_of_one_client_do_not_reach_the_threshold():
    sessions = SESSIONS + [create_session("/", device="tablet", client=99)] * 10
    for condition in ("device=tablet", "device!=tablet"):
        with pytest.raises(WithheldError):
            select_privately(sessions, condition)


def test_whole_word_wildcard_counts_private_pages_but_cannot_spell_one():
    pages = [f"/order/a{number}" for number in range(MIN_CLIENT_COUNT)]
    selection = select_privately([create_session("/", page) for page in pages], hidden=set(pages))
    for step, expected in {"/order/*": 3, "/order/a*": 0, "/order/a1": 0}.items():
        assert compute_funnel(selection, FunnelQuery(("/", step))).steps[1]["sessions"] == expected


@settings(max_examples=150)
@given(SESSION_LISTS, BOUNDARY_LISTS, CONDITION_LISTS, st.integers(2, 15))
def test_no_difference_of_answers_covers_few_clients(sessions, boundaries, conditions, modulus):
    sessions = [
        copy.replace(item, client=index % modulus, start=index)
        for index, item in enumerate(sessions * 2)
    ]

    def get_answer(*conditions):
        try:
            selection = select_privately(sessions, *conditions, hidden=(), boundaries=boundaries)
        except WithheldError:
            return None
        return {int(start) for part in selection.parts for start in part.start}

    if not conditions or (answer := get_answer(*conditions)) is None:
        return
    assert len({start % modulus for start in answer}) >= MIN_CLIENT_COUNT
    for wider_conditions in ([], conditions[:1], conditions[1:]):
        if (wider_answer := get_answer(*wider_conditions)) is not None:
            clients = {start % modulus for start in wider_answer - answer}
            assert not 0 < len(clients) < MIN_CLIENT_COUNT


@pytest.mark.parametrize("edge_part_index", [0, 1])
@pytest.mark.parametrize("is_forged", [False, True])
def test_one_person_is_one_client_behind_cdn_edges_and_with_forged_headers(
    edge_part_index, is_forged
):
    person = [create_session("/", "/reset/abc", country="LI", device="tablet")] * 5
    blocks = [SESSIONS[:9]]
    blocks.insert(edge_part_index, person)
    window = build_query_window([*blocks[0], *blocks[1]], [len(blocks[0])])
    parts, one_address = list(window.parts), np.full(5, 99, np.uint32)
    part = parts[edge_part_index]
    parts[edge_part_index] = (
        part._replace(client=one_address, forwarded=part.client + 100)
        if is_forged
        else part._replace(forwarded=one_address)
    )
    window = copy.replace(window, parts=tuple(parts))

    def select(*conditions):
        return select_from_window(
            window, *conditions, hidden={"/reset/abc"}, min_client_count=MIN_CLIENT_COUNT
        )

    for condition in ("device=tablet", "device!=tablet", "country=LI", "visited=/reset/*"):
        with pytest.raises(WithheldError):
            select(condition)
    for condition in ("country!=LI", "visited!=/reset/*"):
        assert select(condition).session_count == 14
    segments = list_segments(select())["segments"]
    assert [segment["value"] for segment in segments["country"]] == ["FR"]
