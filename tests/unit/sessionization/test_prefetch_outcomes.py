"""Each prefetch line becomes exactly one used page view or one event."""

import pytest

from tests.support.builders.log_sessions import build_session, format_line

ORDINARY, PREFETCH = ' purpose="-"', ' purpose="prefetch"'


def list_outcomes(*requests):
    """Return the used and the unused pages of a session from "/" on, given `format_line` tuples."""
    session = build_session(*(format_line(*item) for item in ((0, "/", "-", ORDINARY), *requests)))
    views = zip(session["pages"], session["flags"], strict=True)
    used = [page for page, flags in views if "prefetched" in flags]
    return used, [event["page"] for event in session["events"]]


@pytest.mark.parametrize("asset_second", [5, 6])
def test_prefetch_is_unused_if_its_page_is_requested_again(asset_second):
    assert list_outcomes(
        (1, "/a", "/", PREFETCH), (5, "/a", "/", ORDINARY), (asset_second, "/a.css", "/a", ORDINARY)
    ) == ([], ["/a"])


def test_only_the_last_of_repeated_prefetches_is_used():
    assert list_outcomes(
        (1, "/a", "/", PREFETCH),
        (3, "/b", "/", ORDINARY),
        (4, "/a", "/b", PREFETCH),
        (9, "/a.css", "/a", ORDINARY),
    ) == (["/a"], ["/a"])


def test_prefetch_of_the_current_page_is_unused():
    assert list_outcomes(
        (1, "/a", "/", PREFETCH),
        (3, "/a", "/a", PREFETCH),
        (3, "/a.css", "/a", ORDINARY),
        (9, "/b", "/a", ORDINARY),
    ) == (["/a"], ["/a"])
