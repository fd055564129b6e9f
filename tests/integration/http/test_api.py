"""/api/patterns, /api/paths, /api/trends, /api/status and /explorer/overview."""

import copy
import csv
import io

import pytest

from graphmine_daemon.http import parameters
from tests.support.builders.windows import build_snapshot, build_window

SINGLE_PAGES = ["/", "/Shop", "/cart", "/caf%C3%A9"]
PAIRS = ["/ /Shop", "/Shop /cart", "/ /caf%C3%A9", "/caf%C3%A9 /Shop"]
TRIPLES = ["/ /Shop /cart", "/ /caf%C3%A9 /Shop"]


def extract_paths(body):
    return [" ".join(pattern["path"]) for pattern in body["patterns"]]


def join_keys(json_object):
    return " ".join(json_object)


async def test_patterns_include_threshold_and_span(client):
    assert await client.get_json("/api/patterns?limit=2&offset=1") == {
        "sessions": 10,
        "min_count": 2,
        "containment": "subpath",
        "span": {"from": "2026-09-21T14:13:20Z", "to": "2026-09-21T14:13:29Z"},
        "total": 10,
        "offset": 1,
        "patterns": [
            {"path": ["/Shop"], "count": 8, "support": 0.8, "direct": 8},
            {"path": ["/", "/Shop"], "count": 7, "support": 0.7, "direct": 4},
        ],
    }


async def test_json_keys_are_stable(client):
    flow = await client.get_json("/api/paths?to=/cart")
    assert join_keys(flow) == (
        "window_sessions page host goal views sessions before after similar "
        "selected_sessions unknown_sessions span"
    )
    assert join_keys(flow["before"][0]) == "kind name views sessions branches"

    trends = await client.get_json("/api/trends")
    assert (
        join_keys(trends)
        == "earlier_sessions recent_sessions rising falling selected_sessions unknown_sessions span"
    )
    assert join_keys(trends["falling"][0]) == (
        "path host earlier_count recent_count earlier_support recent_support significant"
    )

    status = await client.get_json("/api/status")
    assert (
        join_keys(status)
        == "waiting warnings lines open_sessions window_sessions window_bytes limits bot_cohorts "
        "hints verified_at"
    )
    assert join_keys(status["lines"]) == "page_view skipped rejected"

    overview = await client.get_json("/explorer/overview")
    assert join_keys(overview) == (
        "sessions min_count selected_sessions unknown_sessions from_log total paths names pages "
        "offsets counts direct maximal folded trends span viewed has_several_hosts branches goals "
        "funnels exclusions"
    )
    assert (
        join_keys(overview["trends"])
        == "earlier_sessions recent_sessions rising falling selected_sessions unknown_sessions"
    )


@pytest.mark.parametrize(
    ("endpoint", "expected"),
    [
        (
            "patterns",
            "contains, first, fold, format, goal, host, last, length, limit, max_length, maximal, "
            "min_length, offset, search, since, until, where",
        ),
        ("paths", "concrete, depth, format, from, host, limit, since, to, until, where"),
        ("trends", "against, format, limit, since, until, where"),
        ("funnel", "by, format, limit, since, step, until, where, within"),
        ("pages", "concrete, format, limit, offset, search, since, sort, until, where"),
        ("links", "format, kind, limit, since, until, where"),
    ],
)
async def test_parameter_names_are_stable(client, endpoint, expected):
    body = await client.get_json(f"/api/{endpoint}?x=1", 400)
    assert body == {"error": f"x: unknown parameter; expected one of {expected}"}


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("first=&host=", SINGLE_PAGES + PAIRS + TRIPLES),
        ("first=/Shop", ["/Shop", "/Shop /cart"]),
        ("last=/cart&min_length=2", ["/Shop /cart", "/ /Shop /cart"]),
        ("contains=/café&length=2", ["/ /caf%C3%A9", "/caf%C3%A9 /Shop"]),
        ("contains=/caf%25C3%25A9&length=1", ["/caf%C3%A9"]),
        ("max_length=1", SINGLE_PAGES),
        ("maximal=true", TRIPLES),
        ("search=CART+shop", ["/Shop /cart", "/ /Shop /cart"]),
        ("search=café&length=3", ["/ /caf%C3%A9 /Shop"]),
        ("search=reset", []),
        ("contains=/reset/token", []),
        ("host=elsewhere.example", []),
    ],
)
async def test_patterns_are_filtered(client, query, expected):
    body = await client.get_json(f"/api/patterns?{query}")
    assert sorted(extract_paths(body)) == sorted(expected)
    assert body["total"] == len(expected)


async def test_pagination_and_chunking_preserve_results(client, monkeypatch):
    expected = extract_paths(await client.get_json("/api/patterns"))
    monkeypatch.setattr("graphmine_stream.mining.pattern_set._CHUNK_PATTERN_COUNT", 3)
    monkeypatch.setattr(parameters, "DEFAULT_JSON_PATTERN_LIMIT", 4)
    result_pages = [
        extract_paths(await client.get_json(f"/api/patterns?offset={offset}"))
        for offset in (0, 4, 8, 10**30)
    ]
    assert result_pages == [expected[:4], expected[4:8], expected[8:], []]
    assert extract_paths(await client.get_json("/api/patterns?limit=1000000")) == expected
    response = await client.get_response("/api/patterns?format=csv")
    assert response.content_type == "text/csv"
    rows = csv.DictReader(io.StringIO(await response.text()))
    assert [row["path"] for row in rows] == [path.replace("%C3%A9", "é") for path in expected]


async def test_host_parameter_selects_host(client, status):
    sessions = [(None, [f"{host}.example\t/", f"{host}.example\t/x"]) for host in "aabbb"]
    status.publish_snapshot(build_snapshot(build_window(sessions)))
    [pattern] = (await client.get_json("/api/patterns?host=A.example&length=2"))["patterns"]
    assert (pattern["host"], pattern["count"]) == ("a.example", 2)
    assert (await client.get_json("/api/paths?to=/x&host=b.example"))["views"] == 3
    assert "a.example, b.example" in (await client.get_json("/api/paths?to=/x", 400))["error"]


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("patterns?limit=many", "limit: Input should be a valid integer"),
        ("patterns?offset=-1", "offset: Input should be greater than or equal to 0, got '-1'"),
        ("patterns?maximal=perhaps", "maximal: "),
        ("patterns?format=xml", "format: Input should be 'json' or 'csv'"),
        ("patterns?frist=/", "frist: unknown parameter; expected one of contains, first"),
        ("patterns?first=/a&first=/b", "first: expected at most once"),
        ("patterns?length=2&min_length=3", "length: 2 cannot be combined"),
        ("patterns?min_length=3&max_length=2", "max_length: "),
        ("paths", "to, from: "),
        ("paths?page=/", "expected one of concrete, depth"),
        ("paths?to=/&depth=99", "depth: must be between 1 and 8"),
        ("trends?limit=0", "limit: "),
    ],
)
async def test_error_names_invalid_parameter(client, path, message):
    assert message in (await client.get_json(f"/api/{path}", 400))["error"]


async def test_paths_have_no_threshold_and_aggregate_private_names(client):
    def summarize_branches(branches):
        return [(branch["kind"], branch["name"], branch["views"]) for branch in branches]

    rare_flow = await client.get_json("/api/paths?to=/rare")
    assert summarize_branches(rare_flow["before"]) == [("page", "/Shop", 1)]
    home_flow = await client.get_json("/api/paths?to=/&from=/&depth=1")
    assert summarize_branches(home_flow["before"]) == [
        ("referrer", "search.example", 4),
        ("entry", None, 3),
        ("other_referrer", None, 2),
    ]
    assert summarize_branches(home_flow["after"])[-1] == ("other", None, 2)
    assert (await client.get_json("/api/paths?from=/café"))["views"] == 3


async def test_private_page_is_indistinguishable_from_unknown_page(client):
    private_flow = await client.get_json("/api/paths?to=/reset/token")
    assert private_flow == await client.get_json("/api/paths?to=/reset/tokem")
    for path in ("/api/patterns", "/api/trends", "/api/paths?to=/cart", "/explorer/overview"):
        text = await client.get_text(path)
        assert "/cart" in text
        assert "reset" not in text
        assert "intranet" not in text


@pytest.mark.parametrize("path", ["/api/patterns", "/api/paths?to=/", "/api/trends"])
async def test_missing_snapshot_differs_from_empty_snapshot(client, status, path):
    status.publish_snapshot(None)
    assert "no snapshot yet" in (await client.get_json(path, 503))["error"]
    status.publish_snapshot(build_snapshot(build_window([])))
    assert (await client.get_json(path))["span"] is None


async def test_status_reports_that_all_patterns_are_hidden(client, status):
    assert (await client.get_json("/api/status"))["waiting"] == []
    status.publish_snapshot(copy.replace(status.snapshot, public=status.snapshot.public & False))
    assert "privacy.min_visitors" in (await client.get_json("/api/status"))["waiting"][0]
