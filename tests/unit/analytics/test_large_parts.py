"""The queries on parts that span many bitmap words, batches of roots and table sizes."""

import random
from collections import Counter
from itertools import accumulate

import pytest

from graphmine_stream.analytics.flows import compute_flow
from graphmine_stream.analytics.funnels import compute_funnel
from graphmine_stream.analytics.links import find_links
from graphmine_stream.analytics.pages import summarize_pages
from graphmine_stream.analytics.path_query import PathQuery
from graphmine_stream.analytics.queries import FunnelQuery, LinkQuery, PageQuery
from graphmine_stream.settings import Duration
from tests.support.builders.query_sessions import (
    OWN_HOSTS,
    build_query_window,
    list_arcs,
    select_from_window,
)
from tests.support.reference import flows as reference_flows
from tests.support.reference import queries as reference
from tests.support.reference.queries import Event, Session, View

PAGES = ["/", "/a", "/b", *(f"/item/{number}" for number in range(300))]
WEIGHTS = [200, 100, 50, *[1] * 300]


def generate_session(rng):
    length = rng.choice([1, 2, 3, 4, 4, 5, 6, 8, 14])
    parents = [
        rng.choice([None, 0, rng.randrange(index), *[index - 1] * 12]) if index else None
        for index in range(length)
    ]
    times = accumulate(rng.choices([0, 1, 5, 20], k=length))
    views = list(map(View, rng.choices(PAGES, WEIGHTS, k=length), times, parents, strict=True))
    position = rng.randint(1, length)
    errors = [Event("/gone", 404, rng.randrange(position), position)] * (rng.random() < 0.1)
    return Session(views, tuple(errors), device=rng.choice(["desktop", "mobile"]))


@pytest.fixture(scope="module", params=[(), ("device=mobile",)], ids=["all", "filtered"])
def case(request):
    """The product's selection, the sessions that it selects, and all sessions."""
    rng = random.Random(1)
    sessions = [generate_session(rng) for _ in range(3_000)]
    selection = select_from_window(build_query_window(sessions, [2_000]), *request.param)
    return selection, reference.select_sessions(sessions, request.param, {}, OWN_HOSTS)[0], sessions


@pytest.mark.parametrize(("page", "depth"), [("/", 1), ("/", 3), ("/a", 2), ("/b", 8)])
def test_flow_matches_reference_implementation(case, page, depth):
    selection, sessions, _ = case
    flow = compute_flow(selection, PathQuery(page, page, depth=depth)).to_json()
    for direction, is_backward in (("before", True), ("after", False)):
        walks = reference_flows.collect_walks(sessions, page, str, is_backward, OWN_HOSTS)
        assert flow[direction] == reference_flows.build_tree(walks, depth, PathQuery.limit)


@pytest.mark.parametrize("within", [None, 20])
@pytest.mark.parametrize("steps", [("/", "/a", "/"), ("/item/*", "/b", "*")])
def test_funnel_matches_reference_implementation(case, steps, within):
    selection, sessions, _ = case
    funnel = compute_funnel(
        selection, FunnelQuery(steps, within and Duration(f"{within}s"), limit=500)
    )
    assert [
        (
            step["sessions"],
            step["median_seconds"],
            Counter({(row["kind"], row["name"]): row["sessions"] for row in step["dropped_to"]}),
        )
        for step in funnel.steps
    ] == reference.compute_funnel(sessions, steps, within, {})


def test_pages_and_shortcuts_match_reference_implementation(case):
    selection, sessions, all_sessions = case
    assert summarize_pages(selection, PageQuery()).rows == reference.summarize_pages(sessions, {})
    rows = [
        (row["source"], row["target"], row["sessions"], row["clicks_saved"])
        for row in find_links(selection, LinkQuery("shortcut"))
    ]
    assert rows == reference.find_shortcuts(sessions, {}, list_arcs(all_sessions, {}))
    assert "/" not in {target for _, target, *_ in rows}


def test_cached_selection_gives_the_same_results(case):
    selection = case[0]
    cached = selection.enable_cache()
    for steps in (("/", "/a"), ("/a", "/b", "/"), ("/b", "/a/")):
        for run_query, query in (
            (compute_funnel, FunnelQuery(steps)),
            (compute_flow, PathQuery(steps[0], steps[0])),
            (summarize_pages, PageQuery()),
        ):
            assert run_query(cached, query) == run_query(selection, query)
    desktop = select_from_window(selection.window, "device=desktop")
    expected = summarize_pages(selection.intersect(desktop), PageQuery())
    assert summarize_pages(cached.intersect(desktop), PageQuery()) == expected
