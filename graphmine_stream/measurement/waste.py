"""The rate of unused prefetches in the newest sessions that got hints."""

import numpy as np

from graphmine_stream.datatypes.sessions import ClosedSessions
from graphmine_stream.measurement.estimation import clip_outliers, compute_client_weights
from graphmine_stream.measurement.records import USED, list_prefetches
from graphmine_stream.measurement.serving_history import TREATMENT_CODE
from graphmine_stream.primitives.array_types import ByteArray

RECENT_SESSION_COUNT = 2_000
MIN_CLIENT_COUNT = 100


class WasteEstimator:
    """Keeps the last `RECENT_SESSION_COUNT` sessions of parts that arrive newest first."""

    def __init__(self) -> None:
        self._rows = np.empty((0, 3), np.int64)  # the client, its wasted prefetches, its page views

    def add_sessions(self, part: ClosedSessions, arm_codes: ByteArray) -> None:
        if missing_count := RECENT_SESSION_COUNT - len(self._rows):
            prefetches = list_prefetches(part)
            wasted_sessions = prefetches.sessions[prefetches.outcomes != USED]
            wasted_counts = np.bincount(wasted_sessions, minlength=part.size)
            rows = np.column_stack([part.client, wasted_counts, part.sessions.lengths])
            self._rows = np.vstack([self._rows, rows[arm_codes == TREATMENT_CODE][-missing_count:]])

    def estimate_waste(self) -> float | None:
        """Return the unused and failed prefetches per page view; None with too few clients."""
        clients, *columns = self._rows.T
        weights, _ = compute_client_weights(clients)
        if round(weights.sum()) < MIN_CLIENT_COUNT:
            return None
        wasted_count, view_count = (weights @ clip_outliers(column, weights) for column in columns)
        return float(wasted_count / view_count)
