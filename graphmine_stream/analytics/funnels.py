"""Funnels: how many sessions view some pages in order, how fast, and where the others go."""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, override

import numpy as np

from graphmine_stream.analytics.aggregation import (
    KeyCounter,
    compute_medians,
    pack_keys,
    rank_rows,
    unpack_keys,
)
from graphmine_stream.analytics.funnel_kernels import (
    count_destinations,
    match_steps,
    measure_durations,
)
from graphmine_stream.analytics.labels import build_labels
from graphmine_stream.analytics.navigation import KIND_BITS, KIND_MASK, StepKind
from graphmine_stream.analytics.page_search import suggest_similar_pages
from graphmine_stream.analytics.privacy import mark_pages
from graphmine_stream.analytics.queries import FunnelQuery
from graphmine_stream.analytics.results import QueryResult, Row
from graphmine_stream.analytics.segments import SegmentCounter
from graphmine_stream.analytics.selection import Selection
from graphmine_stream.analytics.view_search import PageSet
from graphmine_stream.datatypes.hosts import compute_host_keys
from graphmine_stream.datatypes.page_names import split_host
from graphmine_stream.primitives.array_types import BoolArray, Int32Array, Int64Array
from graphmine_stream.primitives.grouping import mark_members

_STEP_COLUMNS = frozendict(
    page=str, sessions=int, conversion=float, step_conversion=float, median_seconds=float
)
# Unnamed destinations are listed in this order.
_UNNAMED_KINDS = frozendict(
    {
        StepKind.BOUNDARY: "exit",
        StepKind.BACK: "back",
        StepKind.ERROR: "error",
        StepKind.PAGE: "other",
    }
)


@dataclass(frozen=True, kw_only=True)
class Funnel(QueryResult):
    """The result of a `FunnelQuery`. It has a row for each step, or for each segment and step."""

    query: FunnelQuery
    steps: list[Row]
    segments: list[dict[str, Any]]

    @property
    @override
    def columns(self) -> Mapping[str, type]:
        return ({self.query.by: str} if self.query.by else {}) | {"step": int, **_STEP_COLUMNS}

    @override
    def __iter__(self) -> Iterator[Row]:
        for segment in self.segments if self.query.by else [{"steps": self.steps}]:
            prefix: Row = {self.query.by: segment["value"]} if self.query.by else {}
            for number, step in enumerate(segment["steps"], 1):
                yield {**prefix, "step": number} | {name: step[name] for name in _STEP_COLUMNS}

    @override
    def _get_json_fields(self) -> dict[str, Any]:
        within = self.query.within
        return {
            "steps": self.steps,
            "within_seconds": None if within is None else float(within),
            "by": self.query.by,
            "segments": self.segments,
        }


def compute_funnel(selection: Selection, query: FunnelQuery) -> Funnel:
    """Evaluate `query`. A step that matches no page has no sessions, and lists `similar` pages."""
    window = selection.window
    step_pages = [_find_pages(selection, step) for step in query.steps]
    labels = build_labels(window)
    segment_counter = SegmentCounter(window, query.by, selection.privacy) if query.by else None
    durations = [KeyCounter() for _ in query.steps]  # keyed by (segment code, seconds + 1)
    # By step, the counts of the first clicks of its drop-outs. The last step has none.
    destinations = [
        *np.zeros((len(query.steps) - 1, max(window.names.size, 1) << KIND_BITS), np.int32),
        np.zeros(0, np.int32),
    ]
    unknown_count, first_step_count = selection.unknown_count, 0
    for indexed in selection.iterate_parts():
        unknown_count += indexed.migrated_count
        part, matches = indexed.stored, list(match_steps(indexed, step_pages, query.within))
        if segment_counter:
            codes = segment_counter.add_sessions(part, matches[0].sessions)
        for index, (counter, step) in enumerate(zip(durations, matches, strict=True)):
            if index:
                keys = measure_durations(part.seconds, step.views, step.previous_views) + 1
            elif segment_counter:
                keys = np.zeros(len(step.views), np.int64)
            else:  # the first step has no durations
                first_step_count += len(step.views)
                continue
            counter.add_keys(pack_keys(codes[step.sessions], keys) if segment_counter else keys)
        for index, (step, next_step) in enumerate(itertools.pairwise(matches)):
            counts = destinations[index]
            count_destinations(indexed.navigation, labels, step, next_step.sessions, counts)

    if first_step_count:
        durations[0].add_counts(np.array([0]), np.array([first_step_count]))
    histograms = [counter.get_counts() for counter in durations]
    steps = _summarize_steps(query, histograms, None)
    for row, counts, pages in zip(steps, destinations, step_pages, strict=True):
        row["dropped_to"] = _rank_destinations(selection, counts, query.limit)
        row["dropped"] = sum(destination["sessions"] for destination in row["dropped_to"])
        row |= _suggest_pages(selection, row, pages.is_member)
    return Funnel(
        selected_sessions=selection.session_count,
        unknown_sessions=unknown_count,
        query=query,
        steps=steps,
        segments=[
            {"value": segment.label, "steps": _summarize_steps(query, histograms, segment.codes)}
            for segment in (segment_counter.get_segments(query.limit) if segment_counter else ())
        ],
    )


def _find_pages(selection: Selection, step: str) -> PageSet:
    return selection.get_cached(
        ("pages", step), lambda: PageSet(mark_pages(selection.window, step, selection.privacy))
    )


def _suggest_pages(selection: Selection, step: Row, is_page: BoolArray) -> Row:
    """Return `similar` if no view matches `step`, or `more_viewed` if a final slash finds more."""
    window, page = selection.window, step["page"]

    def count_views(is_match: BoolArray) -> int:
        parts = window.parts if is_match.any() else ()
        return sum(int(np.count_nonzero(is_match[part.pages])) for part in parts)

    # A URL that only redirects or fails has a name and no views.
    if not step["sessions"] and not count_views(is_page):
        return {"similar": suggest_similar_pages(window, selection.is_public, page)}
    variant = page.removesuffix("/") if page.endswith("/") else f"{page}/"
    if variant and "*" not in variant:
        is_variant = _find_pages(selection, variant).is_member & ~is_page
        if (view_count := count_views(is_variant)) and view_count > count_views(is_page):
            return {"more_viewed": variant}
    return {}


def _summarize_steps(
    query: FunnelQuery, histograms: list[tuple[Int64Array, Int64Array]], codes: Int64Array | None
) -> list[Row]:
    """Return a row for each step, over the sessions with any of the ascending `codes`, or all."""
    rows: list[Row] = []
    for page, (keys, counts) in zip(query.steps, histograms, strict=True):
        key_codes, durations = unpack_keys(keys)
        if codes is not None:
            is_included = mark_members(codes, key_codes)
            durations, counts = durations[is_included], counts[is_included]
        order = np.argsort(durations)[np.count_nonzero(durations == 0) :]
        _, medians = compute_medians(np.zeros_like(order), durations[order] - 1, counts[order])
        session_count = int(counts.sum())
        first_count = rows[0]["sessions"] if rows else session_count
        previous_count = rows[-1]["sessions"] if rows else session_count
        values = (
            page,
            session_count,
            session_count / first_count if first_count else None,
            session_count / previous_count if previous_count else None,
            float(medians[0]) if len(medians) else None,
        )
        rows.append(dict(zip(_STEP_COLUMNS, values, strict=True)))
    return rows


def _rank_destinations(selection: Selection, step_counts: Int32Array, limit: int) -> list[Row]:
    """Return the `limit` most frequent named steps, then the others by kind."""
    steps = np.flatnonzero(step_counts != 0)
    counts = step_counts[steps]
    kinds, labels = steps & KIND_MASK, steps >> KIND_BITS
    named = np.flatnonzero(kinds < StepKind.BOUNDARY.value)
    named = named[selection.is_public[labels[named]]]
    # One name on several hosts is one destination, as it is one step.
    host_keys = compute_host_keys(selection.window.names, labels[named].astype(np.int32))
    if (host_keys == host_keys[:1]).all():
        named = named[rank_rows(counts[named], limit)]
    totals: Counter[tuple[str, int]] = Counter()
    names = selection.window.names.get_strings(labels[named])
    for name, kind, count in zip(names, kinds[named].tolist(), counts[named].tolist(), strict=True):
        totals[split_host(name)[1], kind] += count
    remaining = np.bincount(kinds, counts, len(StepKind)).astype(np.int64)
    rows = []
    for (name, kind), count in sorted(totals.items(), key=lambda item: (-item[1], item[0]))[:limit]:
        rows.append({"kind": StepKind(kind).name.lower(), "name": name, "sessions": count})
        remaining[kind] -= count
    return rows + [
        {"kind": label, "name": None, "sessions": int(remaining[kind])}
        for kind, label in _UNNAMED_KINDS.items()
        if remaining[kind]
    ]
