"""Maps the ids of concrete pages to the ids of the groups under which they are mined."""

from collections.abc import Callable

import numpy as np

from graphmine_stream.datatypes.click_trees import ClickTrees
from graphmine_stream.datatypes.sessions import ClosedSessions, Sessions
from graphmine_stream.primitives.append_buffer import ensure_capacity
from graphmine_stream.primitives.array_types import NONE, AnyArray, BoolArray, Int32Array
from graphmine_stream.primitives.string_array import StringArray
from graphmine_stream.primitives.string_interner import StringInterner


def apply_page_groups(part: ClosedSessions, group_ids: Int32Array | None) -> Sessions:
    """Return the sessions as they are mined, with each page replaced by `group_ids[page]`.

    Consecutive pages of one group merge, like any repeated page: two products in a row are one
    view of `/product/:id`.
    """
    if group_ids is None or not part.size:
        return part.sessions
    return ClickTrees.from_closed_sessions(part, group_ids).merge_repeats()


class PageGroupMap:
    """Each page's group id. It is computed once from the page's name, and is not checkpointed."""

    def __init__(self, names: StringInterner, find_template: Callable[[str], str | None]) -> None:
        """`find_template` returns a page's group name, or None. Group names join `names`."""
        self._names, self._find_template = names, find_template
        self._group_ids: AnyArray = np.empty(0, np.int32)

    @property
    def group_ids(self) -> Int32Array:
        """By name id, its group's id. A group, and a page without a group, map to themselves."""
        return self._group_ids[: self._names.strings.size]

    def assign_groups(self, page_ids: Int32Array) -> None:
        """Compute the groups of the newly interned `page_ids`."""
        templates = map(self._find_template, self._names.strings.get_strings(page_ids))
        distinct: dict[str, int] = {}
        indices = np.array(
            [distinct.setdefault(name, len(distinct)) if name else NONE for name in templates], int
        )
        template_ids = self._names.intern_strings(StringArray.from_strings(distinct))
        self._group_ids = ensure_capacity(
            self._group_ids, len(self._group_ids), self._names.strings.size
        )
        self._group_ids[page_ids] = np.where(
            indices == NONE, page_ids, np.append(template_ids, 0)[indices]
        )
        self._group_ids[template_ids] = template_ids

    def mark_names(self, used: BoolArray) -> None:
        """Mark the groups of the marked pages; call it after all pages are marked.

        It also copies the array, so that reusing a released id does not affect existing readers.
        """
        used[self.group_ids[used[:-1]]] = True
        self._group_ids = self.group_ids.copy()
