"""Divides sessions into segments by the value of a filter key, within the privacy threshold."""

from dataclasses import dataclass

import numpy as np

from graphmine_stream.analytics.aggregation import KeyCounter, rank_rows
from graphmine_stream.analytics.attributes import AttributeEncoder
from graphmine_stream.analytics.client_counter import ClientCounter
from graphmine_stream.analytics.privacy import Privacy
from graphmine_stream.datatypes.sessions import ClosedSessions
from graphmine_stream.primitives.array_types import AnyArray, Int64Array
from graphmine_stream.windowing.views import WindowView

OTHER_LABEL = "(other)"


@dataclass(frozen=True)
class Segment:
    """The sessions with any of `codes`, as `AttributeEncoder` defines them."""

    label: str
    codes: Int64Array
    session_count: int
    is_named: bool = True


class SegmentCounter:
    """Counts sessions by the value of `key`."""

    def __init__(self, window: WindowView, key: str, privacy: Privacy | None) -> None:
        self._encoder = AttributeEncoder(window, key)
        self._sessions = KeyCounter()
        self._privacy = privacy
        self._clients = ClientCounter(self._privacy.min_client_count if self._privacy else 1)

    def add_sessions(self, part: ClosedSessions, indices: AnyArray | slice) -> AnyArray:
        """Count the sessions of `part` at `indices`. Return the codes of all its sessions."""
        codes = self._encoder.encode_sessions(part)
        self._sessions.add_keys(codes[indices])
        if self._privacy:
            self._clients.add_sessions(part, indices, codes[indices])
        return codes

    def get_segments(self, limit: int | None) -> list[Segment]:
        """Return the `limit` largest segments, then one named OTHER_LABEL with any remainder.

        A segment with too few clients is part of the remainder. If the remainder has too few, the
        smallest named segment joins it.
        """
        codes, counts = self._sessions.get_counts()
        indices = np.arange(len(codes))
        if self._privacy:
            indices = indices[np.isin(codes, self._clients.find_common_keys())]
        indices = indices[rank_rows(counts[indices], limit)]
        segments = [
            Segment(self._encoder.get_label(int(codes[index])), codes[[index]], int(counts[index]))
            for index in indices
        ]
        segments = sorted(segments, key=lambda item: (-item.session_count, item.label))[:limit]

        def mark_remainder() -> AnyArray:
            return ~np.isin(codes, [segment.codes[0] for segment in segments])

        if self._privacy and self._clients.is_small(codes[mark_remainder()]):
            del segments[-1:]
        if (is_other := mark_remainder()).any():
            segments.append(
                Segment(OTHER_LABEL, codes[is_other], int(counts[is_other].sum()), is_named=False)
            )
        return segments

    def find_remainder(self) -> Int64Array:
        """Return the codes that `get_segments` merges whatever its limit."""
        named_codes = [item.codes[0] for item in self.get_segments(None) if item.is_named]
        return np.setdiff1d(self._sessions.get_counts()[0], named_codes)
