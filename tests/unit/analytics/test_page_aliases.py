"""A query may name a page by one of `pages.aliases`."""

import pytest

from graphmine_stream import list_patterns, mine, read_logs
from graphmine_stream.analytics.live_funnels import count_live_funnels
from graphmine_stream.analytics.page_aliases import create_page_resolver
from graphmine_stream.analytics.queries import FunnelSettings
from tests.support.builders.log_lines import build_line

ALIASES = {
    "/about/": "/about",
    "*/index.html": "*/",
    "/old/*": "/new/*",
    "/café": "/coffee",
    "/?p=7": "/seven",
    "/a*a": "/b*b",
}
PAGES = {
    "/about/": "/about",
    "/docs/index.html": "/docs/",
    "/old/x?p=1": "/new/x?p=1",
    "/caf%C3%A9": "/coffee",
    "/?p=7": "/seven",
    "/a": "/a",
    "/about/team": "/about/team",
}


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    """For each key of PAGES, five sessions that go from `/start` to it."""
    lines = [
        build_line(client=f"192.0.{index}.{client}", target=target, referrer=referrer)
        for index, alias in enumerate(PAGES)
        for client in range(5)
        for target, referrer in (("/start", "-"), (alias, "https://shop.example/start"))
    ]
    path = tmp_path_factory.mktemp("aliases") / "access.log"
    path.write_text("\n".join(lines))
    return read_logs(path, pages={"aliases": ALIASES, "keep_query": ["p"]})


@pytest.mark.parametrize(("alias", "page"), PAGES.items())
def test_alias_denotes_the_page_under_which_the_parser_counted_it(log, alias, page):
    window = log.selection.window
    for text in (alias, f"https://example.com{alias}#top"):
        assert (log.compute_flow(to=text).page, log.compute_flow(to=text).views) == (page, 5)
        assert log.compute_funnel(["/start", text]).steps[1]["sessions"] == 5
        assert len(log.select_sessions(f"visited={text}")) == 5
        rows = list_patterns(mine(log, min_count=5), goal=text)
        assert rows["path"].to_pylist() == [["/start", page]]
    funnel = FunnelSettings("name", ("/start", alias))
    counts = [
        count_live_funnels([funnel], part, None, window.names, None, window.resolve_page)
        for part in window.parts
    ]
    assert sum(item[funnel.key][1] for item in counts) == 5


def test_wildcard_is_resolved_and_goal_is_not(log):
    assert len(log.select_sessions("visited=/old/*")) == 5
    assert create_page_resolver(ALIASES)("POST /index.html") == "POST /index.html"


def test_name_that_is_too_long_for_the_parser_is_not_resolved():
    name = "/old/" + "x" * 5_000
    assert create_page_resolver(ALIASES)(name) == name
