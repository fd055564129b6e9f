"""Navigations that a script makes, and requests that only resemble them."""

import json

import pytest

from graphmine_stream.datatypes.requests import RequestKind
from tests.support.builders.log_lines import (
    BROWSER_USER_AGENT,
    SampleRequest,
    build_caddy_entry,
    build_line,
    get_outcome,
    parse_requests,
    trace_last_line,
)

DOCUMENT_TYPES = "text/html, application/xhtml+xml"


def format_caddy_line(target, headers):
    return json.dumps(build_caddy_entry(SampleRequest(target=target), **headers))


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"Sec-Fetch-Mode": "navigate"}, "/a"),
        ({"Sec-Fetch-Mode": "same-origin", "Accept": "text/html,application/xhtml+xml"}, "/a"),
        ({"X-Turbo-Request-Id": "1"}, "/a"),
        ({"Accept": DOCUMENT_TYPES, "X-Turbo-Request-Id": "1", "Turbo-Frame": "cart"}, "asset"),
        ({"Accept": DOCUMENT_TYPES, "X-Sec-Purpose": "prefetch"}, "prefetch"),
        ({"Hx-Request": "true", "Hx-Boosted": "true"}, "/a"),
        ({"Hx-Request": "true", "Accept": "text/html"}, "asset"),
        ({"Accept": "text/html, */*; q=0.01"}, "api"),
        ({"Accept": "*/*", "Sec-Fetch-Mode": "cors"}, "api"),
        ({"Sec-Fetch-Dest": "iframe", "Sec-Fetch-Mode": "navigate"}, "asset"),
    ],
)
def test_fetch_is_a_page_view_only_if_it_navigates(headers, expected):
    assert get_outcome(format_caddy_line("/a", {"Sec-Fetch-Dest": "empty"} | headers)) == expected


@pytest.mark.parametrize(("content_type", "expected"), [("text/html", "/a"), ("-", "api")])
def test_html_response_decides_if_no_request_header_can(content_type, expected):
    line = f'{build_line(target="/a")} dest="empty" content_type="{content_type}"'
    assert get_outcome(line) == expected


@pytest.mark.parametrize(
    ("target", "page"),
    [
        ("/shop/a?_rsc=1x", "/shop/a"),
        ("/shop/a?sort=1&_rsc", "/shop/a"),
        ("/shop/a.txt?_rsc=1x", "/shop/a"),
        ("/shop/index.txt?_rsc=1x", "/shop/"),
        ("/_next/data/build-7/shop/a.json?slug=a", "/shop/a"),
        ("/_next/data/build-7/index.json", "/"),
    ],
)
def test_next_request_counts_only_where_prefetches_are_marked(target, page):
    line = build_line(target=target)
    assert get_outcome(f'{line} purpose="-"') == "framework_fetch"
    assert get_outcome(f'{line} script_prefetch="--"') == page
    assert get_outcome(f'{line} script_prefetch="--"', exclude=(page,)) == "excluded"
    prefetch = trace_last_line(f'{line} script_prefetch="1-"')
    assert (prefetch["reason"], prefetch["page"]) == ("prefetch", page)
    headers = {"Sec-Fetch-Dest": "empty"}
    assert get_outcome(format_caddy_line(target, headers)) == page
    for name, value in (("Next-Router-Prefetch", "1"), ("Purpose", "prefetch")):
        assert get_outcome(format_caddy_line(target, headers | {name: value})) == "prefetch"


@pytest.mark.parametrize(("purpose", "confirms"), [("-", True), ("prefetch;prerender", False)])
def test_script_prefetch_shows_that_its_referrer_is_open(purpose, confirms):
    line = f'{build_line(target="/b?_rsc=1")} script_prefetch="1" purpose="{purpose}"\n'
    requests = parse_requests(line * 3000)
    kinds = [RequestKind.PREFETCH] + [RequestKind.FOLLOW_UP] * confirms
    assert [request["kind"] for request in requests] == kinds * 3000
    assert {(row["visitor"], row["referrer"]) for row in requests} == {
        (requests[0]["visitor"], "/shop")
    }


@pytest.mark.parametrize("status", [204, 205])
def test_response_without_content_is_no_page_view(status):
    assert get_outcome(build_line(target="/collect", status=status)) == "api"
    assert get_outcome(build_line(target="/collect", status=status), include=["/*"]) == "api"


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("/g/collect?v=2&gtm=45je", "api"),
        ("/b/ss/site/1?AQB=1", "api"),
        ("/_ah/health", "api"),
        ("/shop?gtm_debug=1", "/shop"),
    ],
)
def test_beacon_that_is_answered_with_200_is_no_page_view(target, expected):
    assert get_outcome(build_line(target=target)) == expected


@pytest.mark.parametrize(
    ("target", "response", "expected"),
    [
        *((path, "200 43", "api") for path in ("/collect", "/beacon", "/health", "/v1/Health/")),
        ("/health/ready", "200 -", "api"),
        ("/collect?e=scroll", "200 512", "api"),
        *((path, "200 8123", path) for path in ("/collect", "/beacon", "/health")),
        ("/collect?page=2", "200 8123", "/collect"),
        ("/events?page=2", "200 460", "/events"),
        ("/health", "304 0", "/health"),
        ("/health/diet", "200 43", "/health/diet"),
    ],
)
def test_response_size_tells_a_probe_from_a_page_of_that_name(target, response, expected):
    assert get_outcome(build_line(target=target).replace("200 731", response)) == expected


def test_each_response_of_one_url_is_classified_by_its_own_size():
    line = build_line(target="/health")
    lines = [line] * 100 + [line.replace(" 731 ", " 2 ")] * 100 + [line] * 100
    assert len(parse_requests("\n".join(lines))) == 200


def test_small_document_with_the_name_of_a_probe_is_a_page_view():
    line = build_line(target="/health").replace(" 731 ", " 43 ")
    assert get_outcome(f'{line} dest="document"') == "/health"
    assert get_outcome(line, include=["/health"]) == "/health"


@pytest.mark.parametrize(
    ("agent", "expected"),
    [
        (f"{BROWSER_USER_AGENT} Helper-User/1.0", "bot"),
        (f"{BROWSER_USER_AGENT} (Helper; +helper.example)", "bot"),
        (f"{BROWSER_USER_AGENT} Playwright/1.56.0", "bot"),
        ("Mozilla/5.0 (X11) AppleWebKit/537.36 Chrome/142.0.0.0 Safari/537.36; Helper/2", "bot"),
        ("Mozilla/5.0 (compatible; unheard-of/1.1)", "bot"),
        ("Mozilla/5.0 (compatible; MSIE 10.0; Windows NT 6.1; Trident/6.0)", "/a"),
        ("Lynx/2.9.2 libwww-FM/2.14 SSL-MM/1.4.1", "/a"),
    ],
)
def test_unlisted_programs_are_recognized_by_convention(agent, expected):
    assert get_outcome(build_line(target="/a", agent=agent)) == expected
