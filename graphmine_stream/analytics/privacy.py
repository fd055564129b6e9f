"""The privacy threshold as it applies to a query's input: names, wildcards and selections."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from graphmine_stream.analytics.client_counter import ClientCounter
from graphmine_stream.analytics.name_matching import list_page_references, match_pages
from graphmine_stream.datatypes.sessions import ClosedSessions
from graphmine_stream.primitives.array_types import AnyArray, BoolArray, Int32Array
from graphmine_stream.windowing.views import WindowView

_WILDCARD_INSIDE_WORD = re.compile(r"[\w%]\*|\*[\w%]")


class Privacy(NamedTuple):
    """What the daemon may disclose about a window."""

    is_public: BoolArray  # by name id
    min_client_count: int

    def has_enough_clients(self, selections: Iterable[tuple[ClosedSessions, AnyArray]]) -> bool:
        """Return whether the pairs of a part and its selected rows have `min_client_count`."""
        counter = ClientCounter(self.min_client_count)
        for part, rows in selections:
            counter.add_sessions(part, rows)
            if counter.count_clients() >= self.min_client_count:
                return True
        return False


def mark_pages(window: WindowView, text: str, privacy: Privacy | None) -> BoolArray:
    """Return, by name id, whether the page, group, goal or wildcard `text` denotes it.

    A group denotes its pages too. A wildcard that replaces whole words, as in `/order/*`, is like
    a group: if enough clients viewed its pages, it includes those that are not public. Any other
    text matches public names only, so that it cannot spell out a private name.
    """
    all_ids = np.arange(window.names.size, dtype=np.int32)
    for reference in dict.fromkeys(
        list_page_references(text, window.resolve_host, window.resolve_page)
    ):
        matched_ids = match_pages(window.names, all_ids, reference, has_wildcards=True)
        if privacy and not privacy.is_public[matched_ids].all():
            is_group_like = "*" in reference.page and not _WILDCARD_INSIDE_WORD.search(text)
            if not (is_group_like and _has_enough_clients(window, matched_ids, privacy)):
                matched_ids = matched_ids[privacy.is_public[matched_ids]]
        if len(matched_ids):
            break
    return _mark_with_members(window, matched_ids)


def mark_names(
    window: WindowView, match_names: Callable[[Int32Array], BoolArray], privacy: Privacy | None
) -> BoolArray:
    """Return, by name id, whether it is public and `match_names` accepts it."""
    is_match = match_names(np.arange(window.names.size, dtype=np.int32))
    return is_match & privacy.is_public if privacy else is_match


def _mark_with_members(window: WindowView, name_ids: Int32Array) -> BoolArray:
    is_match = np.zeros(window.names.size, np.bool_)
    is_match[name_ids] = True
    if window.group_ids is not None:
        is_match[: len(window.group_ids)] |= is_match.take(window.group_ids, mode="clip")
    return is_match


def _has_enough_clients(window: WindowView, page_ids: Int32Array, privacy: Privacy) -> bool:
    is_match = _mark_with_members(window, page_ids)
    return privacy.has_enough_clients(
        (part, np.repeat(np.arange(part.size), np.diff(part.offsets))[is_match[part.pages]])
        for part in window.parts
    )
