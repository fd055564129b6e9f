"""Decides whether an answer under a filter could be combined with others to describe a few clients.

A set of sessions is *small* if it has 1 to `min_client_count - 1` clients. Two rules apply to the
sessions of the selected hosts; other hosts are separate sites, and often only a scanner's header.

1. The conditions divide the sessions by which of them hold. No such cell may be small. Answers for
   any subset of the conditions are unions of cells, so no sum or difference of them is small.
2. Under the other conditions, the rare values of a key form one remainder, as in a breakdown. The
   key's conditions may neither select nor leave a small part of it. A condition without a wildcard
   then selects whole segments, so no combination of such conditions on one key is small.
"""

import copy
from collections.abc import Sequence
from typing import get_args

import numpy as np

from graphmine_stream.analytics.client_counter import ClientCounter
from graphmine_stream.analytics.privacy import Privacy
from graphmine_stream.analytics.segments import SegmentCounter
from graphmine_stream.analytics.session_filter import SegmentKey
from graphmine_stream.datatypes.sessions import ClosedSessions
from graphmine_stream.primitives.array_types import BoolArray
from graphmine_stream.windowing.views import WindowView


class DisclosureCheck:
    """Applies both rules to the predicates with `keys`, one part at a time."""

    def __init__(self, window: WindowView, keys: Sequence[str], privacy: Privacy) -> None:
        self._keys = np.array(keys)
        self._cells = ClientCounter(privacy.min_client_count)
        ungrouped_window = copy.replace(window, group_ids=None)  # `entry` can name a group's page
        self._segments = {
            key: SegmentCounter(ungrouped_window, key, privacy)
            for key in keys
            if key in get_args(SegmentKey) and key != "host"
        }
        # Keyed by `2 * code + whether the conditions on that key hold`.
        self._values = {key: ClientCounter(privacy.min_client_count) for key in self._segments}

    def add_part(self, part: ClosedSessions, is_true: BoolArray) -> None:
        """Count the sessions of `part`. `is_true` has a row for each predicate."""
        rows = np.flatnonzero(is_true[self._keys == "host"].all(axis=0))
        cells = sum(row.astype(np.int32) << bit for bit, row in enumerate(is_true))
        self._cells.add_sessions(part, rows, np.take(cells, rows))
        for key, counter in self._segments.items():
            rows = np.flatnonzero(is_true[self._keys != key].all(axis=0))
            codes = counter.add_sessions(part, rows).take(rows).astype(np.int32)
            is_selected = is_true[self._keys == key].all(axis=0).take(rows)
            self._values[key].add_sessions(part, rows, 2 * codes + is_selected)

    def has_small_set(self) -> bool:
        """Return whether the filter breaks a rule."""
        return self._cells.has_rare_key() or any(
            self._values[key].is_small(2 * counter.find_remainder() + is_selected)
            for key, counter in self._segments.items()
            for is_selected in (0, 1)
        )
