"""A part of a selection with the indexes that queries derive from it, each built on first use."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from graphmine_stream.analytics.attributes import mark_migrated_sessions
from graphmine_stream.analytics.click_index import ClickIndex, build_click_index
from graphmine_stream.analytics.navigation import Navigation
from graphmine_stream.analytics.view_search import Bitmap, mark_first_views
from graphmine_stream.datatypes.sessions import ClosedSessions
from graphmine_stream.primitives.array_types import BoolArray, Int64Array


@dataclass(frozen=True)
class IndexedPart:
    """The sessions of `stored` that `is_selected` marks; all of them if it is None."""

    stored: ClosedSessions
    is_selected: BoolArray | None

    @cached_property
    def navigation(self) -> Navigation:
        return Navigation.from_part(self.stored)

    @cached_property
    def clicks(self) -> ClickIndex:
        return build_click_index(self.navigation)

    @cached_property
    def first_views(self) -> tuple[Bitmap, Bitmap]:
        """The result of `mark_first_views`."""
        return mark_first_views(self.stored.offsets, self.is_selected)

    @cached_property
    def migrated_count(self) -> int:
        """The number of selected sessions from state format 1, which have no times or events."""
        is_migrated, is_selected = mark_migrated_sessions(self.stored), self.is_selected
        return int(
            np.count_nonzero(is_migrated if is_selected is None else is_migrated & is_selected)
        )

    def list_sessions(self) -> Int64Array:
        """Return the indices of the selected sessions."""
        is_selected = self.is_selected
        return np.arange(self.stored.size) if is_selected is None else np.flatnonzero(is_selected)
