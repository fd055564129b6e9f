"""The filter and the query routes: their parameters, formats and errors."""

import pytest

from tests.support.builders.query_sessions import build_query_window, create_session
from tests.support.builders.windows import build_snapshot
from tests.support.reference.queries import Event

ROUTES = (
    "patterns?",
    "paths?to=/&",
    "funnel?step=/&step=/a&",
    "pages?",
    "links?",
    "trends?",
    "segments?",
)


@pytest.fixture(autouse=True)
def publish_sessions(status):
    sessions = [
        *[create_session("/", "/caf%C3%A9", "POST /buy", device="mobile")] * 6,
        *[create_session("/", "=cmd", events=(Event("/gone", 404, 0, 1),))] * 7,
        *[create_session("/", device="tablet", client=99)] * 5,
        *[create_session("/", device="unknown", is_migrated=True)] * 5,
    ]
    status.publish_snapshot(build_snapshot(build_query_window(sessions, [9])), 2.0)


@pytest.mark.parametrize("route", ROUTES)
async def test_every_route_applies_the_filter(client, route):
    body = await client.get_json(f"/api/{route}where=device=mobile&where=entry=/&since=1970-01-01")
    assert (body["selected_sessions"], body["unknown_sessions"]) == (6, 5)
    assert (await client.get_json(f"/api/{route}where=device=tablet", 403))["withheld"]
    assert "unknown key" in (await client.get_json(f"/api/{route}where=os=x", 400))["error"]


@pytest.mark.parametrize("route", ROUTES)
async def test_time_bounds_cannot_isolate_a_session(client, status, route):
    sessions = [create_session("/", "/a", start=600 * index) for index in range(18)]
    status.publish_snapshot(build_snapshot(build_query_window(sessions)), 2.0)
    exact, rounded = [
        await client.get_json(f"/api/{route}since=1970-01-01T01:{minutes}Z")
        for minutes in ("00", "01")
    ]
    assert exact["selected_sessions"] == rounded["selected_sessions"] == 12
    assert "rounded" not in exact
    assert rounded["rounded"]["since"].startswith("1970-01-01T01:00:00")


async def test_support_refers_to_the_selected_sessions(client):
    body = await client.get_json("/api/patterns?where=device=mobile&goal=POST /buy&length=2")
    [pattern] = body["patterns"]
    assert (body["sessions"], pattern["support"], pattern["confidence"], pattern["lift"]) == (
        6,
        1,
        1,
        1,
    )
    assert pattern["lift_interval"] == pytest.approx([0.61, 1], abs=0.01)


async def test_trends_compare_two_selections(client):
    body = await client.get_json("/api/trends?where=device=mobile&against=device=desktop")
    assert (body["recent_sessions"], body["earlier_sessions"]) == (6, 7)
    assert [trend["path"] for trend in body["falling"]] == [["/", "=cmd"]]
    body = await client.get_json("/api/trends?where=device=mobile&against=rest")
    assert body["earlier_sessions"] == 12
    await client.get_json("/api/trends?where=device=mobile&against=device=tablet", 403)


async def test_csv_has_names_as_shown_and_no_formula(client):
    assert (await client.get_text("/api/pages?format=csv&offset=1&limit=3")).splitlines() == [
        "page,host,views,sessions,entries,exits,bounces,median_seconds",
        "'=cmd,,7,7,0,7,0,",
        "/café,,6,6,0,0,0,10",
        "POST /buy,,6,6,0,6,0,",
    ]


async def test_links_count_the_sessions_that_they_cannot_use(client):
    body = await client.get_json("/api/links")
    assert body["unknown_sessions"] == 5
    assert body["links"] == [
        {"source": "/", "target": "/gone", "host": None, "sessions": 7, "clicks": 7, "status": 404}
    ]


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("funnel?step=/", "step: name 2 to 16 pages"),
        ("funnel?step=/&step=/a&within=soon", "not a valid duration"),
        ("funnel?step=/&step=/a&by=visited", "by: "),
        ("links?kind=dead", "kind: "),
        ("trends?against=rest", "name the sessions to compare"),
        ("patterns?goal=/a&last=/b", "cannot be combined with last"),
    ],
)
async def test_error_names_invalid_parameter(client, path, message):
    assert message in (await client.get_json(f"/api/{path}", 400))["error"]
