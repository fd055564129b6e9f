"""Matches the steps of a funnel in one part of a window.

A *chain* begins at a view of the first step, and continues with the earliest later view of each
next step. No other choice of views ends sooner, so a session reaches a step within the time limit
exactly if one of its chains does.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from graphmine_stream.analytics.aggregation import mark_run_starts
from graphmine_stream.analytics.indexed_part import IndexedPart
from graphmine_stream.analytics.navigation import KIND_BITS, Navigation, StepKind
from graphmine_stream.analytics.view_search import (
    PageSet,
    list_views,
    mark_next_views,
    rank_views,
)
from graphmine_stream.jit.decorators import inline_unsigned, kernel
from graphmine_stream.jit.intrinsics import (
    apply_optimization_barrier,
    prefetch_element,
    select_branchless,
    to_signed,
    to_unsigned,
)
from graphmine_stream.primitives.array_types import (
    NONE,
    AnyArray,
    Int32Array,
    Int64Array,
)

_PREFETCH_DISTANCE = 32


class StepMatches(NamedTuple):
    """The sessions that reach a step, each with the views of its earliest chain that does."""

    sessions: Int32Array
    views: Int32Array
    previous_views: Int32Array  # of the previous step; equal to `views` for the first step


def match_steps(
    part: IndexedPart, step_pages: Sequence[PageSet], within_seconds: float | None
) -> Iterator[StepMatches]:
    """Yield the matches of each step. A session without view times never meets a time limit."""
    if within_seconds is None:
        return _match_first_chains(part, step_pages)
    return _match_all_chains(part, step_pages, int(min(within_seconds, 2**32)))


def _match_first_chains(part: IndexedPart, step_pages: Sequence[PageSet]) -> Iterator[StepMatches]:
    """Without a time limit, a session's first chain is never behind its others."""
    starts, origins = part.first_views
    origin_views = np.empty(0, np.int32)
    for index, pages in enumerate(step_pages):
        bitmap = mark_next_views(
            origins, min(index, 1), pages.mark_views(part.stored.pages), starts
        )
        views = list_views(bitmap)
        previous_views = origin_views.take(rank_views(views, origins)) if index else views
        yield StepMatches(rank_views(views, starts), views, previous_views)
        origins, origin_views = bitmap, views


def _match_all_chains(
    indexed: IndexedPart, step_pages: Sequence[PageSet], time_limit: int
) -> Iterator[StepMatches]:
    part, is_selected = indexed.stored, indexed.is_selected
    views = list_views(step_pages[0].mark_views(part.pages))
    sessions = rank_views(views, indexed.first_views[0])
    chains, start_times = StepMatches(sessions, views, views), part.seconds.take(views)
    is_valid = start_times != NONE
    if is_selected is not None:
        is_valid &= is_selected.take(sessions)
    for index, pages in enumerate(step_pages):
        if index:
            bitmap = pages.mark_views(part.pages)
            targets = np.append(list_views(bitmap), np.int32(len(part.pages)))
            views = targets.take(rank_views(chains.views, bitmap) + 1)
            chains = StepMatches(chains.sessions, views, chains.views)
            is_valid = views < part.offsets[1:].take(chains.sessions)
            is_valid &= part.seconds.take(views, mode="clip") - start_times <= time_limit
        rows = np.flatnonzero(is_valid)
        chains, start_times = _take_chains(chains, rows), start_times.take(rows)
        yield _take_chains(chains, np.flatnonzero(mark_run_starts(chains.sessions)))


def _take_chains(chains: StepMatches, rows: Int64Array) -> StepMatches:
    return StepMatches(*(column.take(rows) for column in chains))


@kernel
def measure_durations(
    seconds: Int32Array, views: Int32Array, previous_views: Int32Array
) -> Int64Array:
    """Return the seconds from each of `previous_views` to `views`; NONE for unknown times."""
    durations = np.empty(len(views), np.int64)
    for index in range(len(views)):
        later_index = to_unsigned(min(index + _PREFETCH_DISTANCE, len(views) - 1))
        prefetch_element(seconds, views[later_index])
        prefetch_element(seconds, previous_views[later_index])
        time = seconds[to_unsigned(views[index])]
        duration = max(time - seconds[to_unsigned(previous_views[index])], 0)
        durations[index] = NONE if time == NONE else duration
    return durations


@kernel
def count_destinations(
    navigation: Navigation,
    labels: Int32Array,
    step: StepMatches,
    next_sessions: Int32Array,
    counts: Int32Array,
) -> None:
    """Count the first click of each match whose session is not among `next_sessions`.

    `counts` is indexed by step, as `navigation` encodes it.
    """
    dropped_views = np.full(len(navigation.sessions.offsets), NONE, np.int32)  # by session
    for index in range(len(step.sessions)):
        dropped_views[to_unsigned(step.sessions[index])] = step.views[index]
    for index in range(len(next_sessions)):
        dropped_views[to_unsigned(next_sessions[index])] = NONE
    _count_errors(navigation, labels, dropped_views, counts)
    _count_first_clicks(navigation, labels, step, dropped_views, counts)


@inline_unsigned
def _count_errors(
    navigation: Navigation, labels: Int32Array, dropped_views: Int32Array, counts: Int32Array
) -> None:
    """Count the `dropped_views` whose first click failed, and replace them with NONE."""
    for error in range(len(navigation.error_parents)):
        session, view = navigation.error_sessions[error], navigation.error_parents[error]
        if dropped_views[session] == view:
            end = navigation.sessions.offsets[session + 1]
            child = _find_first_child(navigation.parent_distance, view, end)
            if navigation.error_positions[error] <= child:
                label = labels[navigation.error_pages[error]]
                counts[label << KIND_BITS | StepKind.ERROR.value] += 1
                dropped_views[session] = NONE


@inline_unsigned
def _count_first_clicks(
    navigation: Navigation,
    labels: Int32Array,
    step: StepMatches,
    dropped_views: Int32Array,
    counts: Int32Array,
) -> None:
    """Most views are the last of their session or the parent of the next, and take no branch."""
    (pages, offsets), distances = navigation.sessions, navigation.parent_distance
    for index in range(len(step.views)):
        view, session = to_signed(step.views[index]), step.sessions[index]
        prefetch_element(distances, view + 32 * _PREFETCH_DISTANCE)
        end, final_kind = offsets[session + 1], StepKind.BOUNDARY.value
        child = min(view + 1, end - 1)
        if apply_optimization_barrier((child - view) * (distances[child] - 1)):
            final_kind += distances[child] != 0
            child = _find_first_child(distances, view, end)
            child = view if child == end else child
        destination = select_branchless(child - view, labels[pages[child]] << KIND_BITS, final_kind)
        counts[destination] += dropped_views[session] != NONE


@inline_unsigned
def _find_first_child(distances: AnyArray, view: int, end: int) -> int:
    """Return the first click on `view` before the view `end`, or `end`."""
    child = view + 1
    while child < end and child - distances[child] != view:
        child += 1
    return child
