"""/api/hints and /speculation-rules."""

import copy
import json
import time
from types import SimpleNamespace

import pytest
from yarl import URL

from graphmine_daemon.config.loader import apply_overrides
from graphmine_daemon.http.routes import hints as hint_routes
from graphmine_daemon.runtime.status import RuntimeStatus
from graphmine_stream.hints.rules import render_first_tier
from graphmine_stream.hints.settings import HintSettings
from graphmine_stream.parsing.settings import LogSettings
from graphmine_stream.parsing.visitor_hasher import VisitorHasher
from graphmine_stream.pipeline.live_state import LiveHintState
from tests.support.builders.hints import BROWSER_USER_AGENT, build_policy, repeat_session

SESSIONS = [
    *repeat_session(40, "/a", "/hub", "/b"),
    *repeat_session(10, "/a", "/hub", "/caf%C3%A9", "/c++", "/end"),
    *repeat_session(50, "/x", "/hub", "/y"),
    *repeat_session(20, "/hub", "/first"),
]


@pytest.fixture
async def client(start_server, status):
    client = await start_server()
    status.config = copy.replace(status.config, hints=HintSettings(holdout=0))
    return client


@pytest.fixture
def status():
    status = RuntimeStatus()
    status.publish_snapshot(SimpleNamespace(hints=build_policy(SESSIONS)))
    return status


async def fetch_json(client, path):
    """Request `path` without re-encoding it. Returns the response and its decoded body."""
    response = await client.session.get(URL(client.url + path.lstrip("/"), encoded=True))
    return response, await response.json(content_type=None)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("page=/hub", "/y"),
        ("page=/hub&trail=", "/first"),
        ("page=/hub&trail=/a", "/b"),
        ("trail=/unknown&trail=%2Fa&page=%2Fhub&host=any.example", "/b"),
        ("page=/caf%C3%A9", "/c++"),
        ("page=/caf%25C3%25A9", "/c++"),
        ("page=/c%2B%2B", "/end"),
        ("page=/unknown", None),
        ("page=/%FF%00", None),
        ("page=/hub" + "&trail=/x&trail=/a" * 200, "/b"),
    ],
    ids=lambda value: str(value)[:30],
)
async def test_first_hint_depends_on_page_and_trail(client, query, expected):
    response, body = await fetch_json(client, f"/api/hints?{query}")
    assert response.content_type == "application/json"
    assert [hint["page"] for hint in body["hints"][:1]] == ([expected] if expected else [])


async def test_hints_have_stable_keys_and_rounded_probabilities(client, status):
    hints = status.hints.get_hints(["/hub"], "", False)
    _, body = await fetch_json(client, "/api/hints?page=/hub")
    expected = [{"page": page, "probability": round(probability, 4)} for page, probability in hints]
    assert expected and body == {"hints": expected}


@pytest.mark.parametrize(
    "query", ["", "page=", "page=/a&page=/b", "page=%FF&page=", "page=/a&trial=/b", "%FF=1"]
)
async def test_invalid_query_returns_error_message(client, query):
    response, body = await fetch_json(client, f"/api/hints?{query}")
    assert response.status == 400 and "page" in body["error"]


async def fetch_page_rules(client, query, **headers):
    """Return (eagerness, patterns) for the rules after the two that the whole site shares."""
    url = URL(f"{client.url}speculation-rules?{query}", encoded=True)
    response = await client.session.get(url, headers=headers)
    assert response.headers["Content-Type"] == "application/speculationrules+json"
    assert response.headers["Cache-Control"] == "private, no-store"
    rules = (await response.json(content_type=None))["prefetch"]
    assert rules[0]["eagerness"] == "conservative"
    assert "/first" in rules[1]["where"]["and"][0]["href_matches"]
    return [(rule["eagerness"], rule["where"]["and"][0]["href_matches"]) for rule in rules[2:]]


@pytest.mark.parametrize(
    ("user_agent", "expected_tier"),
    [(BROWSER_USER_AGENT, "eager"), ("Android 16; Mobile Safari", "moderate"), ("", "moderate")],
)
async def test_tier_depends_on_probability_and_device(client, status, user_agent, expected_tier):
    policy = build_policy(SESSIONS, immediate_probability=0.3)
    status.publish_snapshot(SimpleNamespace(hints=policy))
    immediate, (tier, patterns) = await fetch_page_rules(
        client, "page=/hub&trail=/a", **{"User-Agent": user_agent}
    )
    assert (immediate, tier, patterns[0]) == (("immediate", ["/b"]), expected_tier, "/caf%C3%A9")


async def test_plus_sign_in_rules_query_is_literal(client):
    assert await fetch_page_rules(client, "page=/c++") == [("immediate", ["/end"])]


@pytest.mark.parametrize("logged_host", ["", "shop.example"])
@pytest.mark.parametrize("trail", [("/a",), ("/a", "/hub")])
async def test_rules_use_the_open_session_of_the_client(client, status, logged_host, trail):
    state, hasher = LiveHintState(1_800), VisitorHasher(LogSettings(), bytes(16))
    status.live_hints = state, hasher
    state.store_trails(
        {hasher.hash_visitor("198.18.0.1", "agent", logged_host): trail}, time.time()
    )
    for address, expected in (("198.18.0.1", "/b"), ("198.18.0.2", "/first")):
        headers = {"X-Forwarded-For": f"{address}, 10.0.0.1", "User-Agent": "agent"}
        rules = await fetch_page_rules(client, "page=/hub&host=www.shop.example", **headers)
        assert rules[0][1][0] == expected


async def test_rules_depend_on_the_page_alone_above_the_lookup_limit(client, status, monkeypatch):
    monkeypatch.setattr(hint_routes, "MAX_TRAIL_LOOKUPS_PER_SECOND", 0)
    state, hasher = LiveHintState(1_800), VisitorHasher(LogSettings(), bytes(16))
    status.live_hints = state, hasher
    state.store_trails({hasher.hash_visitor("198.18.0.1", "agent", ""): ("/a",)}, time.time())
    headers = {"X-Forwarded-For": "198.18.0.1", "User-Agent": "agent"}
    assert (await fetch_page_rules(client, "page=/hub", **headers))[0][1][0] == "/y"


async def test_rules_depend_on_the_page_alone_without_the_readers_key(client, status):
    status.live_hints = LiveHintState(1_800), None
    headers = {"X-Forwarded-For": "198.18.0.1", "User-Agent": "agent"}
    assert (await fetch_page_rules(client, "page=/hub", **headers))[0][1][0] == "/y"


async def test_review_lists_next_pages_with_evidence(client):
    [page] = (await client.get_json("/api/hints/review?page=/a"))["pages"]
    [entry] = page["next"]
    assert (entry["page"], entry["tier"], entry["reason"]) == ("/hub", "immediate", "cacheable")
    assert entry["evidence"]["cacheable_views"] == 120
    assert "limit" in (await client.get_json("/api/hints/review?limit=-1", 400))["error"]


async def test_review_resolves_a_page_alias(client, status):
    status.config = apply_overrides(status.config, {"pages": {"aliases": {"/old": "/a"}}})
    [page] = (await client.get_json("/api/hints/review?page=/old"))["pages"]
    assert page["page"] == "/a"


async def test_new_snapshot_invalidates_cached_responses(client, status):
    assert (await client.get_json("/api/hints?page=/a"))["hints"][0]["page"] == "/hub"
    status.publish_snapshot(SimpleNamespace(hints=build_policy(repeat_session(9, "/a", "/new"))))
    assert (await client.get_json("/api/hints?page=/a"))["hints"][0]["page"] == "/new"
    status.publish_snapshot(None)
    assert (await client.get_response("/api/hints?page=/a")).status == 503
    response, rules = await fetch_json(client, "/speculation-rules?page=/a")
    assert (response.status, rules) == (200, json.loads(render_first_tier()))
    assert [rule["eagerness"] for rule in rules["prefetch"]] == ["conservative"]
