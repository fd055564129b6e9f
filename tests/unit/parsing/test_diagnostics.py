"""Line traces, warnings and group suggestions of `check`."""

from collections import Counter

import pytest

from graphmine_stream.parsing.diagnostics.group_suggestions import suggest_groups
from graphmine_stream.parsing.diagnostics.name_suggestions import suggest_aliases
from graphmine_stream.parsing.diagnostics.statistics import LogStatistics
from graphmine_stream.parsing.diagnostics.tracing import trace_lines
from graphmine_stream.parsing.diagnostics.warnings import generate_warnings
from graphmine_stream.parsing.settings import PageSettings
from tests.support.builders.log_lines import (
    BROWSER_USER_AGENT,
    SampleRequest,
    build_line,
    create_parser,
    format_common,
)

PURPOSE_FIELD = ' purpose="-"'


def build_visits(suffix=PURPOSE_FIELD, **overrides):
    """Return two page views for each of 30 visitors, with `suffix` appended to each line."""
    visitors = [
        {"client": f"203.0.113.{index}", "agent": f"{BROWSER_USER_AGENT} {index}"} | overrides
        for index in range(30)
    ]
    return [
        build_line(target=page, **visitor) + suffix
        for visitor in visitors
        for page in ("/shop", "/shop/a")
    ]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (build_visits(), []),
        (build_visits(suffix=""), ["No prefetch mark"]),
        ([format_common(SampleRequest())], ["No referrer", "No agent", "No prefetch mark"]),
        (["2026-03-09 08:09:10 192.0.2.1 GET /a 200"], ["log.w3c_fields"]),
        (["2026-03-09 08:09:10 INFO started"], []),
        (["2026/03/09 08:09:10 [error] 7#7: open() failed"], ["Error log"]),
        (build_visits() + [build_line(target="/a?_rsc=1")] * 9, ["Next.js navigations"]),
        (['{"where": "/a"}'], ["No known JSON keys"]),
        (build_visits(referrer="-"), ["No referrer: it is logged"]),
        (build_visits(agent="-"), ["No agent"]),
        (build_visits(agent="Amazon CloudFront"), ['the agent "Amazon CloudFront"']),
        (build_visits(client="10.0.0.2"), ["private or trusted"]),
        (build_visits(client="172.70.1.1"), ["Cloudflare"]),
        (build_visits(client="192.0.2.1"), ["30 visitors share only 1"]),
        (build_visits(suffix=f' "192.0.2.99"{PURPOSE_FIELD}'), ["forwarding list"]),
        (build_visits() + build_visits(referrer="https://shop.example/sale"), ["such as /sale"]),
        (build_visits() + build_visits(referrer="https://news.example/story"), []),
    ],
)
def test_log_deficiencies_produce_warnings(lines, expected):
    statistics = LogStatistics()
    statistics.add_traces("log", *trace_lines(create_parser(), "\n".join(lines).encode()))
    warnings = list(generate_warnings(statistics))
    assert len(warnings) == len(expected)
    assert all(part in text for part, text in zip(expected, warnings, strict=True))


def test_groups_are_suggested_for_ids_and_slugs_but_not_for_sections():
    words = [stem + letter for stem in ("red", "tall", "warm", "dry", "new") for letter in "abcdef"]
    pages = [f"/order/{index:08x}-0000-4000-8000-00000000000a/receipt" for index in range(9)]
    pages += [f"/blog/{word}-tents/" for word in words] + [f"/{word}" for word in words]
    pages += [f"/{index}" for index in range(6)] + [f"/help/{word}" for word in words[:8]]
    pages += [f"a.example\t/p/{index}" for index in range(50)]

    def suggest_templates(*groups):
        suggestions = suggest_groups(Counter(pages), PageSettings(groups=groups))
        return {suggestion.template for suggestion in suggestions}

    assert suggest_templates() == {"/order/:id/receipt", "/blog/:slug/", "/p/:id"}
    assert suggest_templates("/blog/*", "/p/:n") == {"/order/:id/receipt"}


def test_no_group_is_suggested_that_would_hide_an_index_page():
    counts = Counter({"/missions/index.html": 900})
    counts.update({f"/missions/sts-{index}": 1 for index in range(5)})
    counts.update({f"/missions/sts-{index}/crew.html": 10 for index in range(30)})
    suggestions = suggest_groups(counts, PageSettings())
    assert suggestions == [("/missions/:id/crew.html", 30, 300)]


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("/?p={shared}&utm_source={shared}", ["p"]),
        ("/index.php?page=name{shared}&sid={shared}", ["page"]),
        ("/view?product_id={unique}", ["product_id"]),
        ("/view?_={unique}&q={shared}&page={shared}", []),
        ("/?p=1", []),
    ],
)
def test_parameters_that_name_pages_are_suggested(target, expected):
    text = "\n".join(
        build_line(client=f"192.0.2.{index}", target=target.format(shared=index % 3, unique=index))
        for index in range(12)
    )
    for kept, expected_parameters in (((), expected), (tuple(expected), [])):
        statistics = LogStatistics()
        statistics.add_traces("log", *trace_lines(create_parser(keep_query=kept), text.encode()))
        assert statistics.queries.suggest_parameters() == expected_parameters


def test_aliases_lead_to_the_most_viewed_spelling():
    counts = {"/a": 5, "/a/": 2, "/a/index.html": 1, "/": 1, "/index.php": 9, "/b": 1, "x\t/b/": 1}
    expected = {"/a/": "/a", "/a/index.html": "/a", "/": "/index.php"}
    assert suggest_aliases(Counter(counts)) == expected


def test_trace_json_keys_are_stable():
    (parsed, rejected), _ = trace_lines(create_parser(), f"{build_line()}\njunk".encode())
    keys = ["verdict", "reason", "time", "client", "host", "page", "status", "format", "line"]
    assert list(parsed.to_json()) == keys
    assert list(rejected.to_json()) == [*keys, "column", "expected"]
