"""Counts closed sessions in the configured funnels, once each, as they enter the window."""

from collections.abc import Iterator, Sequence

import numpy as np

from graphmine_stream.analytics.aggregation import find_distinct
from graphmine_stream.analytics.funnel_kernels import match_steps
from graphmine_stream.analytics.indexed_part import IndexedPart
from graphmine_stream.analytics.name_matching import PageReference, match_pages
from graphmine_stream.analytics.queries import FunnelSettings
from graphmine_stream.analytics.view_search import PageSet
from graphmine_stream.datatypes.page_names import normalize_page_name
from graphmine_stream.datatypes.sessions import ClosedSessions
from graphmine_stream.primitives.array_types import BoolArray, Int32Array
from graphmine_stream.primitives.string_array import StringArray
from graphmine_stream.windowing.views import PageResolver


def count_live_funnels(
    funnels: Sequence[FunnelSettings],
    part: ClosedSessions,
    is_selected: BoolArray | None,
    names: StringArray,
    group_ids: Int32Array | None,
    resolve_page: PageResolver = str,
) -> dict[str, list[int]]:
    """Return, by `FunnelSettings.key`, the selected sessions of `part` that reach each step."""
    matches = match_live_funnels(funnels, part, is_selected, names, group_ids, resolve_page)
    return {funnel.key: list(map(len, steps)) for funnel, steps in matches}


def match_live_funnels(
    funnels: Sequence[FunnelSettings],
    part: ClosedSessions,
    is_selected: BoolArray | None,
    names: StringArray,
    group_ids: Int32Array | None,
    resolve_page: PageResolver,
) -> Iterator[tuple[FunnelSettings, list[Int32Array]]]:
    """Yield each funnel with the indices of the selected sessions that reach each of its steps.

    Only the names that `part` uses are read, so the cost does not grow with the window.
    """
    if not funnels:
        return
    page_ids = find_distinct(part.pages)
    label_ids = page_ids if group_ids is None else group_ids[page_ids]
    pages = np.searchsorted(page_ids, part.pages).astype(np.int32)
    indexed = IndexedPart(part._replace(pages=pages), is_selected)

    def mark_step(step: str) -> PageSet:
        reference = PageReference("", resolve_page(normalize_page_name(step)))
        matched_ids = match_pages(names, np.union1d(page_ids, label_ids), reference, True)
        return PageSet(np.isin(page_ids, matched_ids) | np.isin(label_ids, matched_ids))

    for funnel in funnels:
        steps = match_steps(indexed, [*map(mark_step, funnel.steps)], funnel.within)
        yield funnel, [step.sessions for step in steps]
