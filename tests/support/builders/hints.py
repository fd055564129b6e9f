"""Builds access log lines, windows and hint policies for the hint tests.

A session is written as (client number, list of page names). Every page is publicly cacheable, which
makes it eligible for prefetching.
"""

import time

import numpy as np

from graphmine_stream.datatypes.attributes import ViewFlag
from graphmine_stream.datatypes.graph import SiteGraph
from graphmine_stream.hints.policy import HintPolicy
from graphmine_stream.hints.settings import HintSettings
from graphmine_stream.primitives.string_array import StringArray
from graphmine_stream.windowing.views import WindowView
from tests.support.builders.sessions import build_closed_sessions

BROWSER_USER_AGENT = (
    "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 Chrome/140.0.0.0 Safari/537.36"
)


def format_log_line(
    client, timestamp, page, referrer=None, purpose="-", user_agent=BROWSER_USER_AGENT
):
    """Return one line in the nginx snippet's format. `timestamp` is Unix time in seconds."""
    time_text = time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime(timestamp))
    referrer_url = f"https://shop.example{referrer}" if referrer else "-"
    address = f"198.18.{client // 256}.{client % 256}"
    request = f'{address} - - [{time_text}] "GET {page} HTTP/1.1" 200 5'
    pairs = f'cache_control="public" purpose="{purpose}"'
    return f'{request} "{referrer_url}" "{user_agent}" {pairs}\n'


def format_session_lines(client, timestamp, *pages):
    """Return the lines of one session, 10 seconds apart, each page referring to the next."""
    return "".join(
        format_log_line(client, timestamp + 10 * index, page, referrer)
        for index, (page, referrer) in enumerate(zip(pages, (None, *pages), strict=False))
    )


def format_closed_sessions(sessions, age_seconds=7_200):
    """Return the lines of `sessions`, and enough later lines that the watermark closes them."""
    start = time.time() - age_seconds
    session_lines = (format_session_lines(client, start, *pages) for client, pages in sessions)
    later_line = format_log_line(60_000, start + 3_600, "/style.css")
    return "".join(session_lines) + later_line * 3 * (3 * len(sessions) + 200)


def append_text(path, text):
    with path.open("a") as file:
        file.write(text)


def repeat_session(client_count, *pages, first_client=0):
    """Return one session of `pages` for each of `client_count` consecutive clients."""
    return [(first_client + index, list(pages)) for index in range(client_count)]


def build_window(sessions, partition_count=1):
    """Return a window of `sessions`. A page that ends in `?` was requested with a query string."""
    targets = [page for _, pages in sessions for page in pages]
    names = sorted({target.removesuffix("?") for target in targets})
    ids_by_name = {name: name_id for name_id, name in enumerate(names)}
    closed = build_closed_sessions(
        [[ids_by_name[target.removesuffix("?")] for target in pages] for _, pages in sessions],
        flags=[ViewFlag.CACHEABLE | ViewFlag.EXACT * (target[-1] != "?") for target in targets],
        client=[client for client, _ in sessions],
    )
    index_ranges = np.array_split(np.arange(len(sessions)), partition_count)
    parts = tuple(closed.take_sessions(indices) for indices in index_ranges)
    no_ids = np.empty(0, np.int32)
    graph = SiteGraph.from_arcs(no_ids, no_ids)
    return WindowView(parts, StringArray.from_strings(names), None, graph, no_ids)


def build_policy(sessions, min_visitors=5, private_pages=(), partition_count=1, **settings):
    """Return the `HintPolicy` trained on `sessions`. `settings` are fields of `HintSettings`."""
    window = build_window(sessions, partition_count)
    names = window.names.get_strings(np.arange(window.names.size))
    is_public = np.array([name not in private_pages for name in names], bool)
    return HintPolicy.from_window(window, is_public, HintSettings(**settings), min_visitors)
