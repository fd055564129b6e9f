"""The reports of /graphmine.js, as the parser classifies them."""

import pytest

from graphmine_stream.datatypes.attributes import MAX_WAIT_MS, UNKNOWN_SERVER_MS, ViewFlag
from graphmine_stream.datatypes.requests import RequestKind
from tests.support.builders.log_lines import build_line, create_parser

RESPONSE_FIELDS = ' rt="0.002" cache_control="public" set_cookie="1"'


def parse_beacon(path, status=204, method="GET", suffix=RESPONSE_FIELDS, **settings):
    """Return the line's outcome, and its request as (kind, page, value, flags), if it has one."""
    line = build_line(target=f"/graphmine-beacon/{path}", status=status, method=method) + suffix
    batch = create_parser(**settings).parse_lines(f"{line}\n".encode())
    ((outcome, _),) = batch.line_counts.most_common(1)
    requests = batch.requests
    if not requests.size or requests.kind[0] == RequestKind.FOLLOW_UP:
        return outcome, None
    assert requests.server_ms.tolist() == [UNKNOWN_SERVER_MS]
    (page,) = batch.names.get_strings(requests.page)
    return outcome, (requests.kind[0], page, requests.value[0], requests.flags[0])


@pytest.mark.parametrize(
    ("path", "page", "wait_ms", "flags"),
    [
        ("network/250/a/b", "/a/b", 250, 0),
        ("prefetch/0/", "/", 0, ViewFlag.PREFETCHED),
        ("prerender/007/a?utm_source=x", "/a", 7, ViewFlag.PREFETCHED),
        ("cache/12/a.php", "/a.php", 12, ViewFlag.CACHEABLE),
        ("network/9999999/a", "/a", MAX_WAIT_MS, 0),
    ],
)
def test_wait_report_is_no_page_view(path, page, wait_ms, flags):
    expected = ("skipped", "api"), (RequestKind.BEACON, page, wait_ms, flags)
    assert parse_beacon(path) == expected


def test_route_change_is_an_inexact_page_view_under_the_page_rules():
    assert parse_beacon("route/9/a?b=1") == (("page_view", ""), (RequestKind.VIEW, "/a", 0, 0))
    assert parse_beacon("route/0/a?p=1&x=2", keep_query=("p",))[1][1] == "/a?p=1"
    assert parse_beacon("route/0/done", goals=("GET /done",))[1][1] == "GET /done"
    assert parse_beacon("route/0/admin/a", exclude=("/admin/*",)) == (("skipped", "excluded"), None)
    assert parse_beacon("network/1/admin/a", exclude=("/admin/*",))[1] is None


@pytest.mark.parametrize(
    "path",
    [
        *("", "route", "route/", "route/1", "route//a", "network/-1/a", "network/1.5/a"),
        *("network/12345678/a", "network/1e3/a", "network/NaN/a", "/1/a", "Route/1/a"),
        *("routes/1/a", "prefetched/1/a", "prerende/1/a", "prerendex/1/a", "prerenders/1/a"),
    ],
)
def test_malformed_beacon_is_skipped(path):
    assert parse_beacon(path) == (("skipped", "api"), None)


@pytest.mark.parametrize("path", ["route/0/a", "network/1/a"])
def test_beacon_of_a_prerendered_page_or_with_another_method_is_skipped(path):
    assert parse_beacon(path, suffix=' purpose="prefetch;prerender"') == (("skipped", "api"), None)
    assert parse_beacon(path, method="POST")[1] is None


@pytest.mark.parametrize("status", [200, 301, 404])
def test_beacon_that_the_origin_answers_is_no_step(status):
    assert parse_beacon("network/1/a", status=status)[1] is None
