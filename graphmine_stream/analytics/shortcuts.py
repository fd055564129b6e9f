"""Counts the routes of several clicks that one link could replace."""

import numpy as np

from graphmine_stream.analytics.aggregation import KeyCounter, unpack_keys
from graphmine_stream.analytics.name_matching import PageReference, match_pages
from graphmine_stream.analytics.selection import Selection
from graphmine_stream.datatypes.attributes import ViewFlag
from graphmine_stream.datatypes.click_trees import ClickTrees
from graphmine_stream.jit.decorators import inline_unsigned, kernel
from graphmine_stream.jit.intrinsics import find_highest_bit, select_branchless, to_unsigned
from graphmine_stream.primitives.array_types import (
    NONE,
    AnyArray,
    ByteArray,
    Int32Array,
    Int64Array,
)
from graphmine_stream.primitives.hash_table import (
    SPARSE_SLOT_COUNT,
    create_table,
    get_first_slot,
    get_next_slot,
)

MAX_SHORTCUT_CLICKS = 4  # the longest route that a shortcut replaces

_ROUTES_PER_VIEW = MAX_SHORTCUT_CLICKS - 1
_STATE_CHANGE_FLAGS = ViewFlag.NON_GET.value | ViewFlag.AFTER_NON_GET.value
_ONE_SESSION = 1 << 32  # a route's count is `sessions << 32 | clicks saved`
_BATCH_ROUTE_COUNT = 1 << 16


def count_shortcuts(selection: Selection) -> tuple[Int64Array, dict[str, AnyArray]]:
    """Return `source << 32 | target` for the routes between pages that no arc joins, and columns.

    A session counts its shortest route, once. The home page is no target: nearly every page links
    to it, whether or not the link was clicked.
    """
    window, counter = selection.window, KeyCounter()
    arc_table = _build_arc_table(window.graph.keys)
    for indexed in selection.iterate_parts():
        part, sessions = indexed.stored, indexed.list_sessions()
        trees = ClickTrees.from_closed_sessions(part, window.group_ids)
        trees = trees._replace(parent_distance=part.parent_distance.copy())
        _remove_non_links(trees, part.flags, arc_table)
        max_route_count = _ROUTES_PER_VIEW * int(part.sessions.lengths.max(initial=0))
        keys, counts = np.empty((2, _BATCH_ROUTE_COUNT + max_route_count), np.int64)
        while len(sessions):
            slots = create_table(2 * max_route_count, SPARSE_SLOT_COUNT)
            session_count, count = _list_routes(trees, part.flags, sessions, slots, keys, counts)
            counter.add_counts(keys[:count], counts[:count])
            sessions = sessions[session_count:]
    keys, counts = counter.get_counts()
    all_ids = np.arange(window.names.size, dtype=np.int32)
    home_ids = match_pages(window.names, all_ids, PageReference("", "/"), has_wildcards=False)
    is_missing = ~window.graph.has_arcs(keys) & ~np.isin(unpack_keys(keys)[1], home_ids)
    session_counts, saved_clicks = unpack_keys(counts[is_missing])
    return keys[is_missing], {"sessions": session_counts, "clicks_saved": saved_clicks}


@inline_unsigned
def _find_slot(slots: Int32Array, keys: Int64Array, key: int, first_index: int) -> int:
    """`slots` indexes `keys`. A slot that holds an index below `first_index` counts as empty."""
    slot = get_first_slot(slots, key)
    while slots[slot] >= first_index and keys[slots[slot]] != key:
        slot = get_next_slot(slots, slot)
    return slot


@inline_unsigned
def _find_arc_slot(arc_table: AnyArray, key: int) -> int:
    """`arc_table` holds the keys themselves, which saves a cache miss. An empty slot is NONE."""
    slot = get_first_slot(arc_table, key)
    while arc_table[slot] != key and arc_table[slot] != NONE:
        slot = get_next_slot(arc_table, slot)
    return slot


@kernel
def _build_arc_table(arc_keys: Int64Array) -> Int64Array:
    arc_table = np.full(4 << find_highest_bit(2 * len(arc_keys) + 1), NONE, np.int64)
    for key in arc_keys:
        arc_table[_find_arc_slot(arc_table, key)] = key
    return arc_table


@kernel
def _remove_non_links(trees: ClickTrees, flags: ByteArray, arc_table: Int64Array) -> None:
    """Remove the parent of each view that follows a form submission, or no arc.

    In a session without referrers, such as a crawler's, consecutive pages need not be linked.
    """
    labels, _, distances = trees
    for view in range(len(labels)):
        source, target = labels[to_unsigned(view - distances[view])], labels[view]
        # A repeated page is a link: a lookup of NONE ends at an empty slot, and so succeeds.
        key = select_branchless(source - target, np.int64(source) << 32 | target, NONE)
        is_link = arc_table[to_unsigned(_find_arc_slot(arc_table, key))] == key
        distances[view] *= is_link & (flags[view] & _STATE_CHANGE_FLAGS == 0)


@kernel
def _list_routes(
    trees: ClickTrees,
    flags: ByteArray,
    sessions: Int64Array,
    slots: Int32Array,
    keys: Int64Array,
    counts: Int64Array,
) -> tuple[int, int]:
    """Write a batch of routes. Return how many of `sessions` it covers, and its length."""
    index = count = 0
    while index < len(sessions) and count < _BATCH_ROUTE_COUNT:
        count = _append_routes(trees, flags, sessions[index], slots, keys, counts, count)
        index += 1
    return index, count


@inline_unsigned
def _append_routes(
    trees: ClickTrees,
    flags: ByteArray,
    session: int,
    slots: Int32Array,
    keys: Int64Array,
    counts: Int64Array,
    count: int,
) -> int:
    """Append each distinct route of `session` with its best count, and return the new length."""
    labels, offsets, distances = trees
    first_route = count
    for target in range(offsets[session] + 2, offsets[session + 1]):
        source = target
        for saved_clicks in range(MAX_SHORTCUT_CLICKS):
            if not distances[source]:
                break
            source -= distances[source]
            is_form = flags[source] & ViewFlag.NON_GET.value
            if not saved_clicks or is_form or labels[source] == labels[target]:
                continue
            key = np.int64(labels[source]) << 32 | labels[target]
            slot = _find_slot(slots, keys, key, first_route)
            if slots[slot] < first_route:
                slots[slot], keys[count], counts[count] = count, key, _ONE_SESSION + saved_clicks
                count += 1
            else:
                counts[slots[slot]] = min(counts[slots[slot]], _ONE_SESSION + saved_clicks)
    return count
