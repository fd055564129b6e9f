"""The order in which sessions that close together enter the window."""

import numpy as np

from graphmine_stream.datatypes.sessions import ClosedSessions


def sort_by_end(sessions: ClosedSessions) -> ClosedSessions:
    """Return `sessions` by ascending end, and equal ends by a checksum without pseudonyms."""
    if sessions.size < 2:
        return sessions
    page_sums = np.add.reduceat(sessions.pages.astype(np.uint32), sessions.offsets[:-1])
    checksums = (page_sums + sessions.start + sessions.agent).astype(np.uint32)
    return sessions.take_sessions(np.argsort(sessions.end.astype(np.uint64) << 32 | checksums))
