"""The controls of /speculation-rules and /api/hints: mode, holdout, back-off and the opt-ins."""

import copy
from collections import Counter
from types import SimpleNamespace

import pytest

from graphmine_daemon.config.loader import load_config
from graphmine_daemon.http.routes.hints import (
    MAX_COOKIELESS_REQUESTS,
    MAX_REQUESTS_WITHOUT_VISITOR,
    list_hint_warnings,
)
from graphmine_daemon.runtime.status import RuntimeStatus
from graphmine_stream.hints.settings import HintSettings
from graphmine_stream.parsing.parser import LogParser
from graphmine_stream.parsing.visitor_hasher import VisitorHasher
from graphmine_stream.pipeline.live_state import LiveHintState
from tests.support.builders.hints import (
    BROWSER_USER_AGENT,
    build_policy,
    format_log_line,
    repeat_session,
)
from tests.support.builders.prefetch_logs import Visit, build_report

SESSIONS = repeat_session(70, "/", "/a") + repeat_session(30, "/", "/b", first_client=70)
RULES_PATH = "/speculation-rules?page=/"
ALL_TIERS = ["conservative", "moderate", "immediate"]
KEY = bytes(range(16))


@pytest.fixture
def status():
    status = RuntimeStatus()
    status.publish_snapshot(SimpleNamespace(hints=build_policy(SESSIONS, max_waste=1)))
    status.live_hints = LiveHintState(1_800), VisitorHasher(status.config.log, KEY)
    return status


def set_hint_settings(status, **settings):
    status.config = copy.replace(status.config, hints=HintSettings(**settings))


async def fetch_rules(client, path=RULES_PATH, **headers):
    response = await client.get_response(path, headers=headers)
    assert response.status == 200
    return await response.json(content_type=None)


async def fetch_tiers(client, path=RULES_PATH, **headers):
    return [rule["eagerness"] for rule in (await fetch_rules(client, path, **headers))["prefetch"]]


@pytest.mark.parametrize("mode", ["shadow", "off"])
async def test_mode_stops_delivery_with_or_without_a_model(client, status, mode):
    assert await fetch_tiers(client) == ALL_TIERS
    assert (await client.get_json("/api/hints?page=/"))["hints"]
    set_hint_settings(status, mode=mode)
    for snapshot in (status.snapshot, None):
        status.publish_snapshot(snapshot)
        assert await fetch_rules(client) == {"prefetch": []}
        assert await fetch_rules(client, f"{RULES_PATH}&format=urls") == {
            "immediate": [],
            "hover": [],
        }
        assert await client.get_json("/api/hints?page=/") == {"hints": []}
    assert (await client.get_json("/api/status"))["hints"]["mode"] == mode
    metrics = await client.get_text("/metrics")
    assert f'graphmine_hints_mode{{mode="{mode}"}} 1.0' in metrics
    assert 'graphmine_rules_served_total{arm="unknown",content="none"} 4.0' in metrics


async def test_new_never_pattern_applies_before_the_next_fit(client, status):
    set_hint_settings(status, never=("/a",))
    [rule] = (await fetch_rules(client))["prefetch"]
    assert "/((?i:a))" in rule["where"]["and"][-1]["not"]["href_matches"]
    assert await client.get_json("/api/hints?page=/") == {"hints": []}


@pytest.mark.parametrize("logged_host", ["", "www.shop.example"])
async def test_holdout_is_the_share_of_buckets_that_the_log_gives(
    client, status, counters, logged_host
):
    prefix, host_pair = (f"{logged_host}\t", f' host="{logged_host}"') if logged_host else ("", "")
    sessions = [(number, [prefix + page for page in pages]) for number, pages in SESSIONS]
    status.publish_snapshot(SimpleNamespace(hints=build_policy(sessions)))
    set_hint_settings(status, holdout=0.3)
    text = "".join(
        f"{format_log_line(number, 1e9, '/')[:-1]}{host_pair}\n" for number in range(100)
    )
    parser = LogParser(status.config.log, status.config.pages, KEY)
    is_held_out = (parser.parse_lines(text.encode()).requests.visitor % 10_000 < 3_000).tolist()
    assert 15 < sum(is_held_out) < 45
    for number, expected in enumerate(is_held_out):
        headers = {"X-Forwarded-For": f"198.18.0.{number}", "User-Agent": BROWSER_USER_AGENT}
        tiers = await fetch_tiers(client, f"{RULES_PATH}&host=www.shop.example", **headers)
        assert (tiers == ["conservative"]) == expected
    assert +Counter(counters.rules_served) == {
        ("holdout", "first_tier"): sum(is_held_out),
        ("hints", "hints"): 100 - sum(is_held_out),
    }


async def test_backoff_moves_hints_to_the_long_hover(client, status):
    status.publish_snapshot(
        SimpleNamespace(hints=build_policy(SESSIONS, max_waste=1, prerender_probability=0))
    )
    urls_path, headers = f"{RULES_PATH}&format=urls", {"User-Agent": BROWSER_USER_AGENT}
    normal_rules = await fetch_rules(client, **headers)
    assert (await fetch_rules(client, urls_path))["immediate"][0] == "/a"
    status.backoff_causes = ("failures",)
    assert (await fetch_rules(client, **headers)).keys() == {"prefetch"}
    assert set(await fetch_tiers(client, **headers)) == {"conservative", "moderate"}
    assert await fetch_rules(client, urls_path) == {"immediate": [], "hover": ["/a", "/b"]}
    status.backoff_causes = ()
    assert await fetch_rules(client, **headers) == normal_rules


async def test_backoff_is_in_the_status_and_the_metrics(client, status):
    status.publish_snapshot(None)
    status.backoff_causes = ("failures",)
    assert (await client.get_json("/api/status"))["hints"]["backoff"] == ["failures"]
    assert 'graphmine_hints_backoff{cause="failures"} 1.0' in await client.get_text("/metrics")


@pytest.mark.parametrize(("threshold", "expected"), [(None, []), (0.9, []), (0.2, [["/a"]])])
async def test_only_the_most_likely_page_is_prerendered(client, status, threshold, expected):
    policy = build_policy(SESSIONS, prerender_probability=threshold)
    status.publish_snapshot(SimpleNamespace(hints=policy))
    rules = (await fetch_rules(client)).get("prerender", [])
    assert [rule["where"]["and"][0]["href_matches"] for rule in rules] == expected


@pytest.mark.parametrize(
    ("cookies", "is_excluded"),
    [
        ("sid=1", True),
        ('theme={"a": [1]};  logged_in_9f2=x', True),
        ("sid=", True),
        ("theme=sid; sid2=1; SID=1", False),
        ("", False),
    ],
)
async def test_named_cookie_excludes_the_visitor(client, status, cookies, is_excluded):
    assert await fetch_tiers(client, Cookie=cookies) == ALL_TIERS
    set_hint_settings(status, exclude_cookies=("sid", "logged_in_*"))
    assert await fetch_tiers(client, Cookie=cookies) == ([] if is_excluded else ALL_TIERS)


async def test_warning_while_the_proxy_passes_no_cookie(client, status):
    set_hint_settings(status, exclude_cookies=("sid",))
    for _ in range(MAX_COOKIELESS_REQUESTS):
        assert not list_hint_warnings(status)
        await fetch_rules(client)
    assert "hints.exclude_cookies" in list_hint_warnings(status)["no_cookie_header"]
    await fetch_rules(client, Cookie="theme=dark")
    await fetch_rules(client)
    assert not list_hint_warnings(status)


async def test_warning_while_only_the_site_itself_prefetches(client, status):
    status.prefetch_report = build_report([Visit(1).prefetch_page("/a")])
    assert "No browser" in (await client.get_json("/api/prefetching"))["warning"]
    await fetch_rules(client, **{"X-Forwarded-For": "198.18.0.1"})
    assert (await client.get_json("/api/prefetching"))["warning"] is None


async def test_warning_while_the_proxy_passes_no_visitor_field(client, status):
    status.config = load_config(None, {"log": {"visitor_field": "visitor"}})
    status.prefetch_report = build_report([Visit(1)])
    headers = {"X-Forwarded-For": "198.18.0.1"}
    for _ in range(MAX_REQUESTS_WITHOUT_VISITOR):
        assert not list_hint_warnings(status)
        await fetch_rules(client, **headers)
    assert "Graphmine-Visitor" in (await client.get_json("/api/prefetching"))["warning"]
    await fetch_rules(client, **headers, **{"Graphmine-Visitor": "7"})
    await fetch_rules(client, **headers)
    assert (await client.get_json("/api/prefetching"))["warning"] is None


@pytest.mark.parametrize(
    ("referrer", "expected"),
    [
        ("https://shop.example/?utm_source=x&p=1&lang=de&p=2", ["/?p=2"]),
        ("https://shop.example/?p=&lang=de&p=%31", ["/?p=2"]),
        ("https://shop.example/?utm_source=x", ["/a"]),
        ("https://shop.example/other?lang=de&p=1", ["/a"]),
        ("?p=1", []),
    ],
)
async def test_kept_query_of_the_page_comes_from_the_referrer(client, status, referrer, expected):
    status.config = load_config(None, {"pages": {"keep_query": ["p", "lang"]}})
    sessions = repeat_session(30, "/?lang=de&p=1", "/?p=2") + repeat_session(30, "/", "/a")
    status.publish_snapshot(SimpleNamespace(hints=build_policy(sessions)))
    urls = await fetch_rules(client, f"{RULES_PATH}&format=urls", Referer=referrer)
    assert urls["immediate"] == expected


async def test_unknown_format_is_refused(client):
    assert "format" in (await client.get_json(f"{RULES_PATH}&format=xml", 400))["error"]


async def test_urls_are_cacheable_pages_and_none_under_save_data(client, status):
    async def fetch_urls(**headers):
        urls = await fetch_rules(client, f"{RULES_PATH}&format=urls", **headers)
        return urls["immediate"] + urls["hover"]

    assert await fetch_urls() == ["/a", "/b"]
    assert await fetch_urls(**{"Save-Data": "on"}) == []
    verdicts = status.hints.eligibility.pages
    evidence = verdicts["/a"].evidence._replace(cacheable_views=0)
    verdicts["/a"] = verdicts["/a"]._replace(evidence=evidence)
    assert await fetch_urls() == ["/b"]
