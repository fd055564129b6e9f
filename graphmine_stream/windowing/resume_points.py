"""Caches state that accumulates over all partitions, so that a restart reads only the newest.

1. A resume point covers the partitions up to one filled partition, its anchor, and no session
   that was still in the buffer.
2. It is used only if the anchor's file is in the restored window, and it covers each earlier file
   there. The checkpoint then includes every session that it covers, under the same name ids.
3. It may cover sessions that have been evicted since, so those must end before the window's span.
4. The previous point is kept too, because a crash can precede the checkpoint of the new anchor.
"""

import copy
from collections.abc import Sequence

import numpy as np

from graphmine_stream.primitives.array_cache import ArrayCache
from graphmine_stream.primitives.array_types import AnyArray
from graphmine_stream.windowing.views import FrozenWindow

MIN_INTERVAL_SESSIONS = 1_000_000
# A point's size is proportional to the number of names, so the interval grows with it.
INTERVAL_SESSIONS_PER_NAME = 4


class ResumePoints:
    """Saves and loads lists of arrays that are derived from a window's sealed partitions."""

    def __init__(self, cache: ArrayCache) -> None:
        self._cache = cache
        self._anchor_id, self._key = 0, ""  # of the last point saved or loaded

    def load_point(self, window: FrozenWindow) -> tuple[FrozenWindow, list[AnyArray]] | None:
        """Return the part of `window` that the newest valid point covers, and the point's arrays.

        Every other point is deleted.
        """
        for anchor_id, anchor in reversed(window.partitions.items()):
            arrays = anchor.path and self._cache.load_arrays(anchor.path.stem)
            if not (anchor.path and arrays):
                continue
            covered = _select_partitions(window, anchor_id)
            if _is_point_valid(covered, *arrays[:2]):
                self._anchor_id, self._key = anchor_id, anchor.path.stem
                self._cache.retain_keys([self._key])
                return covered, arrays[2:]
        self._cache.retain_keys([])
        return None

    def find_due_window(
        self, window: FrozenWindow, previous: FrozenWindow | None
    ) -> FrozenWindow | None:
        """Return the part of `window` to save a point for, or None if no point is due.

        `previous` is the last window that the state includes. Its buffer must have been sealed.
        """
        anchor = window.partitions.get(window.last_filled_id)
        is_sealed = not previous or previous.last_filled_id != window.last_filled_id
        if not (anchor and anchor.path and is_sealed):
            return None
        new_count = sum(
            partition.size for key, partition in window.partitions.items() if key > self._anchor_id
        )
        interval = max(MIN_INTERVAL_SESSIONS, INTERVAL_SESSIONS_PER_NAME * window.names.size)
        return _select_partitions(window, max(window.partitions)) if new_count >= interval else None

    def save_point(self, window: FrozenWindow, arrays: Sequence[AnyArray]) -> None:
        """Save `arrays`, which describe `window`, a result of `find_due_window`."""
        path = window.partitions[window.last_filled_id].path
        assert path
        assert window.span
        header = [np.array(window.span[:1]), _list_file_names(window)]
        self._cache.save_arrays(path.stem, [*header, *arrays])
        self._cache.retain_keys([self._key, path.stem])
        self._anchor_id, self._key = window.last_filled_id, path.stem


def _is_point_valid(covered: FrozenWindow, first_end: AnyArray, file_names: AnyArray) -> bool:
    """Return whether a point with the header (`first_end`, `file_names`) describes `covered`."""
    # Sessions that had been evicted when the point was saved may be missing from it.
    if not covered.span or covered.span[0] < first_end[0] or covered.overlaps_evicted:
        return False
    # Lines that are read again after a crash can give the same anchor, but other ids before it.
    return bool(np.isin(_list_file_names(covered), file_names).all())


def _list_file_names(window: FrozenWindow) -> AnyArray:
    """Return each partition's file name, which includes its checksum; empty if it has no file."""
    paths = (partition.path for partition in window.partitions.values())
    return np.array([path.name if path else "" for path in paths], np.bytes_)


def _select_partitions(window: FrozenWindow, last_id: int) -> FrozenWindow:
    partitions = {key: partition for key, partition in window.partitions.items() if key <= last_id}
    return copy.replace(window, partitions=partitions, buffer=window.buffer.slice_sessions(0, 0))
