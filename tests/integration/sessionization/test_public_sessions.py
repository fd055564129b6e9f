"""On public logs, the default settings keep people's sessions and page views."""

import gzip
import re

import pytest

from graphmine_stream.datatypes.attributes import compute_bucket
from graphmine_stream.datatypes.sessions import ClosedSessions
from tests.support.builders.log_lines import create_parser
from tests.support.builders.log_sessions import decode_session_lines, sessionize_lines

pytestmark = pytest.mark.dataset

ASSET_LINE = re.compile(rb'"GET [^ ?]*\.(css|js|png|jpe?g|gif|ico|svg|woff2?|ttf|eot|mp4)[ ?]')
SUNDOG_BROWSER_SESSION_COUNT = 857  # sessions of visitors that load assets, with no bot rule


def read_log(data_directory, name):
    return gzip.decompress((data_directory / f"logs/{name}.log.gz").read_bytes())


@pytest.mark.parametrize("has_asset_lines", [True, False])
def test_sessions_of_visitors_that_load_assets_are_kept(data_directory, has_asset_lines):
    text = read_log(data_directory, "sundog_2017")
    lines = text.splitlines(keepends=True)
    assets = create_parser().parse_lines(b"".join(filter(ASSET_LINE.search, lines))).requests
    buckets = map(compute_bucket, assets.visitor.tolist())
    browsers = set(zip(assets.client.tolist(), buckets, strict=True))
    if not has_asset_lines:
        text = b"".join(line for line in lines if not ASSET_LINE.search(line))
    sessions = ClosedSessions.concatenate_all(list(sessionize_lines(text)[0].parts))
    visitors = zip(sessions.client.tolist(), sessions.bucket.tolist(), strict=True)
    browser_session_count = sum(visitor in browsers for visitor in visitors)
    assert browser_session_count >= 0.95 * SUNDOG_BROWSER_SESSION_COUNT
    if has_asset_lines:
        assert sessions.size - browser_session_count <= 0.25 * sessions.size


def test_log_without_referrers_or_user_agents_keeps_its_sessions(data_directory):
    window, stats = sessionize_lines(read_log(data_directory, "nasa_1995-08"))
    assert window.size > 0.98 * stats.sessions.total() > 20_000


def test_images_without_extension_are_not_page_views_and_the_buyer_is_kept(data_directory):
    sessions = decode_session_lines(sessionize_lines(read_log(data_directory, "zanbil_2019"))[0])
    pages = [page for session in sessions for page in session["pages"]]
    image_prefixes = ("/image/", "/settings/logo", "/discountLabel/")
    image_count = sum(page.startswith(image_prefixes) for page in pages)
    assert image_count <= 0.03 * len(pages)
    (buyer,) = (session["pages"] for session in sessions if "/basket/view" in session["pages"])
    assert buyer[1].startswith("/m/product/")
    assert buyer[2:] == ["/basket/view", "/basket/checkout"]
