"""Maximal forward references (Nanopoulos and Manolopoulos, section 2.2.2).

A maximal forward reference is a path from a session's first page to a page at which the visitor
navigated back or left. In closed sessions the paths follow parents, so they also show the returns
that a browser's cache hides.
"""

import numpy as np

from graphmine_stream.datatypes.attributes import ViewFlag
from graphmine_stream.datatypes.sessions import ClosedSessions, Sessions, compute_offsets
from graphmine_stream.jit.decorators import inline, kernel
from graphmine_stream.primitives.array_types import (
    NONE,
    AnyArray,
    BoolArray,
    Int32Array,
    Int64Array,
)


def split_forward_references(sessions: Sessions) -> Sessions:
    """Return the maximal forward references of `sessions`, each as a session."""
    distances = np.ones(len(sessions.pages), np.uint16)
    _, views, offsets, _ = _find_references(sessions, distances)
    return Sessions(sessions.pages[views], offsets)


def split_closed_sessions(sessions: ClosedSessions) -> ClosedSessions:
    """Return the maximal forward references, each with the per-session columns of its session.

    An event goes to the first reference that has its parent, or else to its session's first.
    """
    indices, views, offsets, nodes = _find_references(sessions.sessions, sessions.parent_distance)
    owners = np.repeat(np.arange(sessions.size), np.diff(sessions.event_offsets))
    parent_views = sessions.offsets[owners] + np.maximum(sessions.event_parent, 0)
    first_copies = np.empty(len(nodes), np.int64)  # by page view: its first index in `views`
    first_copies[views[::-1]] = np.arange(len(views))[::-1]
    parent_copies = first_copies[nodes[parent_views]]
    targets = np.searchsorted(offsets, parent_copies, side="right") - 1
    order = np.argsort(targets, kind="stable")
    event_offsets = compute_offsets(np.bincount(targets, minlength=len(indices)))
    references = sessions.select_elements(indices, (views, offsets), (order, event_offsets))
    is_copy = first_copies[views] != np.arange(len(views))
    references.flags[is_copy] &= ~np.uint8(ViewFlag.PREFETCHED)  # it is still one prefetch
    references.parent_distance[:] = 1
    references.parent_distance[offsets[:-1]] = 0
    depths, has_parent = (parent_copies - offsets[targets])[order], references.event_parent != NONE
    references.event_parent[:] = np.where(has_parent, depths, NONE)
    references.event_position[:] = references.event_parent + 1
    return references


def _find_references(
    sessions: Sessions, parent_distances: AnyArray
) -> tuple[Int64Array, Int64Array, Int64Array, Int64Array]:
    """Return the references' session indices, page-view indices and offsets; and the nodes."""
    page_count = int(sessions.pages.max(initial=0)) + 1
    parents, depths, nodes = _build_navigation_trees(sessions, parent_distances, page_count)
    has_child = np.zeros(len(parents) + 1, np.bool_)  # the last element is for NONE
    has_child[parents] = True
    leaves = np.flatnonzero((depths > 0) & ~has_child[:-1])
    offsets = compute_offsets(depths[leaves])
    session_indices = np.searchsorted(sessions.offsets, leaves, side="right") - 1
    return session_indices, _trace_paths(parents, leaves, offsets), offsets, nodes


@kernel
def _build_navigation_trees(
    sessions: Sessions, parent_distances: AnyArray, page_count: int
) -> tuple[Int64Array, Int64Array, Int64Array]:
    """Return, by page view, its parent in the tree, its depth from 1, and its node.

    A view of a page on the path to its parent is a backward step: it has (NONE, 0), and its node is
    the earlier view. For a view without a parent, the current path is searched instead.
    """
    pages = sessions.pages
    parents, depths = np.full(len(pages), NONE, np.int64), np.zeros(len(pages), np.int64)
    nodes = np.empty(len(pages), np.int64)
    is_on_path = np.zeros(page_count, np.bool_)  # by page id
    current = NONE
    for session in range(len(sessions.offsets) - 1):
        first = sessions.offsets[session]
        for view in range(first, sessions.offsets[session + 1]):
            page, distance = pages[view], parent_distances[view]
            source = nodes[view - distance] if distance and view > first else NONE
            is_return = source == NONE and view > first and is_on_path[page]
            if source != current and not is_return:
                _mark_path(pages, parents, current, is_on_path, False)
                _mark_path(pages, parents, source, is_on_path, True)
                current = source
            if not is_on_path[page]:
                is_on_path[page], parents[view] = True, current
                depths[view], current = 1 if current == NONE else depths[current] + 1, view
            while pages[current] != page:
                is_on_path[pages[current]], current = False, parents[current]
            nodes[view] = current
    return parents, depths, nodes


@inline
def _mark_path(
    pages: Int32Array, parents: Int64Array, node: int, is_on_path: BoolArray, value: bool
) -> None:
    while node != NONE:
        is_on_path[pages[node]], node = value, parents[node]


@kernel
def _trace_paths(parents: Int64Array, leaves: Int64Array, offsets: Int64Array) -> Int64Array:
    """Return the page-view indices on the path from the root to each leaf, concatenated."""
    views = np.empty(offsets[-1], np.int64)
    for reference, view in enumerate(leaves):
        for index in range(offsets[reference + 1] - 1, offsets[reference] - 1, -1):
            views[index], view = view, parents[view]
    return views
