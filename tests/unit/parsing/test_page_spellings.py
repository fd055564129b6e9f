"""Equivalent spellings of a URL have one page name, in the parser and in user input."""

from urllib.parse import unquote, urljoin

import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphmine_stream.datatypes.page_names import normalize_page_name
from graphmine_stream.parsing.diagnostics.tracing import trace_lines
from tests.support.builders.log_lines import build_line, create_parser

PARSER = create_parser(keep_query=("q",))
SEGMENTS = ("", ".", "..", "...", ".a", "b", "%28c)", "d%2Fe", "%3a%40", "f" * 61)


def parse_page(target):
    (trace,), _ = trace_lines(PARSER, build_line(target=target).encode())
    return trace.to_json()["page"]


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("//shop///cart.html", "/shop/cart.html"),
        ("//", "/"),
        ("/a/./b/../c/..", "/a/"),
        ("/../.well-known/a..", "/.well-known/a.."),
        ("/wiki/C%2b%2B_%28a%2C%27b%27%29", "/wiki/C++_(a,'b')"),
        ("/%40ann/Help%3AA%26B%3Dc%5B1%5D", "/@ann/Help:A&B=c[1]"),
        ("/a%2Fb%3Fc%23d%3Be%25", "/a%2Fb%3Fc%23d%3Be%25"),
        ("/s?q=%28a%2B%26%3D//b/../%29", "/s?q=(a%2B%26%3D//b/../)"),
    ],
)
def test_page_has_one_spelling(target, expected):
    assert parse_page(target) == normalize_page_name(target) == expected


@given(st.lists(st.sampled_from(SEGMENTS), min_size=1, max_size=8))
def test_path_equals_the_resolved_url(segments):
    target = "/" + "/".join(segments)
    relative_url = "./" + "/".join([*filter(None, segments[:-1]), segments[-1]])
    expected = urljoin("http://h/", relative_url).removeprefix("http://h")
    page = parse_page(target)
    assert page == normalize_page_name(target)
    assert unquote(page) == unquote(expected)
