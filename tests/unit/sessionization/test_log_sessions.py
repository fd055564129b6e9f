"""From log lines to the columns of a session: attributes, parents, events and embedded requests."""

import pytest

from graphmine_stream.datatypes.attributes import compute_bucket
from graphmine_stream.pipeline.exclusions import summarize_exclusions
from tests.support.builders.log_lines import parse_requests
from tests.support.builders.log_sessions import (
    build_session,
    decode_session_lines,
    format_line,
    sessionize_lines,
)

WEBKIT = "AppleWebKit/537.36 (KHTML, like Gecko)"
APPLE_WEBKIT = "AppleWebKit/605.1.15 (KHTML, like Gecko)"


@pytest.mark.parametrize(
    ("platform", "products", "expected"),
    [
        ("Windows NT 10.0; rv:139.0", "Gecko/20100101 Firefox/139.0", "desktop firefox"),
        ("Windows NT 10.0", f"{WEBKIT} Chrome/140.0.0.0 Safari/537.36 Edg/140.0", "desktop edge"),
        ("X11; Linux", f"{WEBKIT} Chrome/140.0.0.0 Safari/537.36 OPR/120.0.0.0", "desktop opera"),
        (
            "Linux; Android 10; K",
            f"{WEBKIT} Chrome/140.0.0.0 Mobile Safari/537.36",
            "mobile chrome",
        ),
        ("Linux; Android 10; K", f"{WEBKIT} Chrome/140.0.0.0 Safari/537.36", "tablet chrome"),
        (
            "Linux; Android 10; K",
            f"{WEBKIT} SamsungBrowser/28.0 Chrome/130.0.0.0 Mobile Safari/537.36",
            "mobile samsung",
        ),
        (
            "iPad; CPU OS 17_5",
            f"{APPLE_WEBKIT} Version/17.5 Mobile/15E148 Safari/604.1",
            "tablet safari",
        ),
        (
            "iPhone; CPU iPhone OS 18_5",
            f"{APPLE_WEBKIT} CriOS/140.0.7339.39 Mobile/15E148 Safari/604.1",
            "mobile chrome",
        ),
        ("Macintosh", f"{APPLE_WEBKIT} Version/18.5 Safari/605.1.15", "desktop safari"),
        ("Windows NT 6.1; Trident/7.0; rv:11.0", "like Gecko", "desktop ie"),
    ],
)
def test_device_and_browser_are_classified(platform, products, expected):
    session = build_session(format_line(0, "/", agent=f"Mozilla/5.0 ({platform}) {products}"))
    assert f"{session['device']} {session['browser']}" == expected


@pytest.mark.parametrize(
    ("target", "referrer", "source"),
    [
        ("/", "-", "direct"),
        ("/", "https://www.google.co.uk/", "search"),
        ("/", "android-app://com.google.android.googlequicksearchbox/", "search"),
        ("/", "https://mail.google.com/", "email"),
        ("/", "https://l.facebook.com/", "social"),
        ("/", "https://x.com/", "social"),
        ("/", "https://notgoogle.com/", "referral"),
        ("/", "https://www.shop.example/about", "direct"),
        ("/?utm_medium=Email", "-", "email"),
        ("/?utm_medium=cpc", "https://www.bing.com/", "search"),
    ],
)
def test_source_is_classified(target, referrer, source):
    session = build_session(format_line(0, target, referrer, ' host="shop.example"'))
    assert session["source"] == source


def test_common_log_format_has_unknown_attributes():
    session = build_session(format_line(0, "/").partition(' "-"')[0])
    assert (session["source"], session["device"], session["agent"]) == ("unknown", "unknown", None)


def test_response_fields_and_campaign_are_stored():
    first_fields = ' rt=0.250 country=de cache_control="public, max-age=60"'
    session = build_session(
        format_line(0, "/a?x=1&utm_campaign=spring%2dsale", suffix=first_fields),
        format_line(1, "/a.css", "/a"),
        format_line(20, "/b?utm_campaign=other", "/a", " rt=99 set_cookie=1", status=304),
        format_line(40, "/login", "/b", method="POST", status=303),
        format_line(41, "/c", "/b"),
        format_line(90, "/d", "https://news.example/b"),
    )
    assert (session["campaign"], session["country"]) == ("spring-sale", "DE")
    assert session["loaded_asset"]
    assert session["server_ms"] == [250, 65_534, None, None]
    assert session["statuses"] == ["ok", "not_modified", "ok", "ok"]
    assert session["flags"][:3] == [["cacheable"], ["sets_cookie"], ["exact", "after_non_get"]]


def test_overlong_campaign_is_unknown():
    assert build_session(format_line(0, f"/?utm_campaign={'x' * 201}"))["campaign"] is None


def test_forwarded_address_is_hashed_as_a_client_and_bucket_follows_the_visitor():
    line = format_line(0, "/", suffix=' xff="203.0.113.9"')
    (origin,) = parse_requests(format_line(0, "/", client="203.0.113.9"))
    (request,) = parse_requests(line)
    sessions = sessionize_lines(line.encode())[0].parts[-1]
    assert sessions.forwarded.tolist() == [origin["client"]] != sessions.client.tolist()
    assert (sessions.bucket[0], origin["forwarded"]) == (compute_bucket(request["visitor"]), 0)


@pytest.mark.parametrize(
    ("steps", "parents"),
    [
        ([("/list", "-"), ("/one", "/list"), ("/two", "/list")], [None, 0, 0]),
        ([("/", "-"), ("/one", "/"), ("/two", "/")], [None, 0, 0]),
        ([("/list", "-"), ("/one", "-"), ("/two", "-")], [None, 0, 1]),
        ([("/list", "-"), ("/one", "/list"), ("/two", "-")], [None, 0, None]),
        ([("/", "-"), ("/a", "/"), ("/b", "/a"), ("/c", "https://x.example/")], [None, 0, 1, None]),
    ],
)
def test_parent_is_the_page_that_the_referrer_names(steps, parents):
    lines = [format_line(10 * index, *step) for index, step in enumerate(steps)]
    assert build_session(*lines)["parents"] == parents


def test_goal_is_the_parent_of_the_page_that_it_redirects_to():
    session = build_session(
        format_line(0, "/cart"),
        format_line(30, "/order", "/cart", method="POST", status=303),
        format_line(31, "/thanks", "/cart"),
        goals=("POST /order",),
    )
    assert session["parents"] == [None, 0, 1]


def test_failed_navigations_and_prefetches_are_events_and_resent_lines_count_once():
    ordinary, prefetch = ' purpose="-"', ' purpose="prefetch"'
    lines = [
        format_line(0, "/cart", suffix=ordinary),
        format_line(1, "/unused", "/cart", prefetch),
        format_line(2, "/gone", "/cart", prefetch, status=404),
        format_line(3, "/used", "/cart", prefetch),
        format_line(4, "/missing.png", "/cart", ordinary, status=404),
        format_line(10, "/checkout", "/cart", ordinary, status=500),
        format_line(20, "/used.css", "/used", ordinary),
        format_line(30, "/old", "/used", ordinary, status=301),
    ]
    session = build_session(*lines)
    assert (session["pages"], session["seconds"]) == (["/cart", "/used"], [0, 20])
    assert "prefetched" in session["flags"][1]
    assert [tuple(event.values()) for event in session["events"]] == [
        ("unused_prefetch", "/unused", 200, 0, 1),
        ("failed_prefetch", "/gone", 404, 0, 2),
        ("error", "/checkout", 500, 0, 10),
        ("redirect", "/old", 301, 1, 30),
    ]
    assert build_session(*lines, *lines) == session


def test_embedded_requests_are_removed_before_the_pace_rule():
    images = [format_line(1 + index // 20, f"/p/{index}", "/list") for index in range(40)]
    lines = [format_line(0, "/list"), *images, format_line(60, "/p/lazy", "/list")]
    text = "\n".join([*lines, format_line(70, "/cart", "/list")]).encode()
    window, stats = sessionize_lines(text)
    assert [session["pages"] for session in decode_session_lines(window)] == [["/list", "/cart"]]
    (sentence,) = summarize_exclusions(stats, window)
    assert sentence.startswith("Embedded requests left out: 41.")


@pytest.mark.parametrize("evidence", ["destination", "asset", "interval"])
def test_tabs_are_page_views(evidence):
    lines = [format_line(0, "/list")]
    for index in range(3):
        second = 30 + index * (evidence == "interval")
        suffix = ' dest="document"' * (evidence == "destination")
        lines.append(format_line(second, f"/item/{index}", "/list", suffix))
        lines += [format_line(second, "/a.png", f"/item/{index}")] * (evidence == "asset")
    assert build_session(*lines)["parents"] == [None, 0, 0, 0]


@pytest.mark.parametrize(
    ("seconds", "is_burst"),
    [
        ((2, 3), True),
        ((3, 4), False),
        ((4, 4), True),
        ((4, 4, 5), True),
        ((4, 5, 5), True),
        ((30, 30, 30), True),
        ((30, 30, 31, 32, 32), False),
        ((30, 30, 31, 31), True),
    ],
)
def test_burst_in_adjacent_seconds_needs_one_more_url(seconds, is_burst):
    lines = [format_line(second, f"/item{index}", "/list") for index, second in enumerate(seconds)]
    pages = build_session(format_line(0, "/list"), *lines)["pages"]
    assert len(pages) == (1 if is_burst else 1 + len(seconds))


@pytest.mark.parametrize(
    ("target", "is_page"),
    [
        ("/thumbs/9/640x480", False),
        ("/img?id=9&size=80x80", False),
        ("/mattress?size=160x200", True),
        ("/images/9", True),
        ("/media/10x10-tips", True),
    ],
)
def test_resized_image_is_not_a_page_view(target, is_page):
    line = format_line(0, target, "https://other.example/")
    assert sessionize_lines(line.encode())[0].size == is_page


def format_comment(second):
    return format_line(second, "/wp-comments-post.php", "/post", method="POST", status=302)


@pytest.mark.parametrize(
    ("lines", "verdict"),
    [
        ([format_line(0, "/post"), format_comment(2)], "comment_spam"),
        ([format_line(0, "/post"), format_comment(90)], "kept"),
        ([format_line(0, "/post"), format_line(1, "/a.js"), format_comment(2)], "kept"),
        ([format_line(i * 10 // 18, f"/{i}", f"/{i - 1}") for i in range(19)], "inhuman_pace"),
        ([format_line(60 * i, f"/{i}") for i in range(15)], "crawl"),
        ([format_line(60 * i, f"/{i}", f"/{i}") for i in range(3)], "crawl"),
        ([format_line(60 * i, f"/{i}", f"/{i - 1}") for i in range(40)], "kept"),
        ([format_line(60 * i, f"/{i}").partition(' "-"')[0] for i in range(40)], "kept"),
    ],
)
def test_bot_rules_classify_session(lines, verdict):
    text = "\n".join(lines).encode()
    assert sessionize_lines(text)[1].sessions == {verdict: 1}
    assert sessionize_lines(text, drop_bots=False)[1].sessions == {"kept": 1}
