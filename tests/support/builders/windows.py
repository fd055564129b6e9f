"""Builds windows and snapshots from lists of page names."""

from itertools import pairwise

import numpy as np

from graphmine_stream.datatypes.attributes import ViewFlag
from graphmine_stream.datatypes.graph import SiteGraph
from graphmine_stream.datatypes.sessions import Sessions
from graphmine_stream.mining.algorithms import find_patterns
from graphmine_stream.mining.pattern_set import PatternSet
from graphmine_stream.mining.settings import MiningSettings
from graphmine_stream.mining.support_counter import count_support
from graphmine_stream.pipeline.snapshot import Snapshot
from graphmine_stream.primitives.string_array import StringArray
from graphmine_stream.windowing.page_groups import apply_page_groups
from graphmine_stream.windowing.views import WindowView
from tests.support.builders.sessions import build_closed_sessions

START_TIME = 1_790_000_000  # Unix seconds
SHOP_SESSIONS = [
    *[("search.example", ["/", "/Shop", "/cart"])] * 4,
    *[(None, ["/", "/caf%C3%A9", "/Shop"])] * 3,
    *[("intranet.example", ["/", "/reset/token", "/cart"])] * 2,
    (None, ["/Shop", "/rare"]),
]


def build_window(sessions, boundaries=(), groups=None, own_hosts=(), order=sorted):
    """Return a `WindowView` with one session per second from `START_TIME`.

    Args:
        sessions: (referring host or None, pages) pairs.
        boundaries: The session indices at which a new part starts.
        groups: A mapping from page name to group name.
        own_hosts: The referring hosts that belong to the site.
        order: A function that orders the set of names, and so assigns their ids.
    """
    groups = groups or {}
    session_names = {name for referrer, pages in sessions for name in (referrer, *pages) if name}
    names = order({*session_names, *own_hosts, *groups, *groups.values()})
    ids = {name: name_id for name_id, name in enumerate(names)}
    all_sessions = build_closed_sessions(
        [[ids[page] for page in pages] for _, pages in sessions],
        flags=[ViewFlag.EXACT for _, pages in sessions for _ in pages],
        start=START_TIME + np.arange(len(sessions)),
        referrer_host=[ids.get(referrer, -1) for referrer, _ in sessions],
    )
    pages = all_sessions.pages
    offsets = [0, *sorted(min(index, len(sessions)) for index in boundaries), len(sessions)]
    parts = tuple(all_sessions.take_sessions(np.arange(*span)) for span in pairwise(offsets))
    group_ids = None
    if groups:
        group_ids = np.array([ids[groups.get(name, name)] for name in names], np.int32)
    grouped_sessions = Sessions(group_ids[pages] if groups else pages, all_sessions.offsets)
    graph = SiteGraph.from_sessions(grouped_sessions)
    own_host_ids = np.array([ids[host] for host in own_hosts], np.int32)
    return WindowView(parts, StringArray.from_strings(names), group_ids, graph, own_host_ids)


def build_public_mask(window, hidden):
    """Return a mask by name id that is false for the names in `hidden`."""
    names = window.names.get_strings(np.arange(window.names.size))
    return np.array([name not in hidden for name in names], np.bool_)


def build_snapshot(window, min_count=2, hidden=()):
    """Mine `window` and return a `Snapshot` in which the names in `hidden` are not public."""
    parts = [apply_page_groups(part, window.group_ids) for part in window.parts]
    sessions = Sessions.concatenate_all(parts)
    trie = find_patterns(sessions, window.graph, min_count, MiningSettings())
    direct_counts = count_support(trie, sessions, "section")
    is_public = build_public_mask(window, hidden)
    patterns = PatternSet(
        trie, direct_counts, window.names, sessions.size, min_count, "subpath", True, is_public
    )
    span = (START_TIME, START_TIME + sessions.size - 1) if sessions.size else None
    return Snapshot(window, patterns, is_public, span, len(window.parts) - 1, trie.size, trie.size)
