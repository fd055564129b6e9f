"""Cumulative counts of prefetches and reported waits, to which each session adds once."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from graphmine_stream.datatypes.sessions import ClosedSessions
from graphmine_stream.measurement.records import (
    OUTCOMES,
    list_prefetches,
    list_wait_reports,
)
from graphmine_stream.measurement.serving_history import ARMS, ServingHistory
from graphmine_stream.primitives.array_types import AnyArray, BoolArray

WAIT_BOUNDS_MS = (10, 25, 50, 100, 200, 400, 800, 1_600, 3_200, 6_400)
"""The inclusive upper bounds of the histogram's buckets. A last bucket holds the longer waits."""

MAX_REPORTS_PER_CLIENT = 20  # in an hour of session end times; the histogram omits further ones
_CLIENT_SLOT_COUNT = 1 << 20

type Totals = Mapping[str, int]
"""The keys are part of the state format: `prefetches:OUTCOME`, `server_ms:OUTCOME`, `wasted_bytes`,
`wait_ms:ARM`, and `waits:ARM:BOUND` with "inf" as the last bound. A missing key means 0."""


class PrefetchCounter:
    """Accumulates `totals`, which is replaced on each change and never mutated."""

    def __init__(self, totals: Totals) -> None:
        self.totals = totals
        self._hour = 0
        self._report_counts = np.zeros(0, np.uint8)  # in `_hour`, by a hash of the client

    def add_sessions(self, part: ClosedSessions, history: ServingHistory) -> None:
        """Count the sessions of `part`, whose arms `history` gives."""
        counts = Counter(self.totals)
        prefetches = list_prefetches(part)
        counts["wasted_bytes"] += int(prefetches.wasted_bytes.sum())
        for code, outcome in enumerate(OUTCOMES):
            server_ms = prefetches.server_ms[prefetches.outcomes == code]
            counts[f"prefetches:{outcome}"] += len(server_ms)
            counts[f"server_ms:{outcome}"] += int(server_ms.sum())
        reports = list_wait_reports(part)
        if len(reports.sessions):
            is_admitted = self._admit_reports(part.client[reports.sessions], int(part.end.max()))
            arm_codes = history.assign_arms(part)[reports.sessions]
            for code, arm in enumerate(ARMS):
                wait_ms = np.rint(1000 * reports.seconds[is_admitted & (arm_codes == code)])
                counts[f"wait_ms:{arm}"] += int(wait_ms.sum())
                histogram = np.bincount(np.searchsorted(WAIT_BOUNDS_MS, wait_ms)).tolist()
                for bound, count in zip((*WAIT_BOUNDS_MS, "inf"), histogram, strict=False):
                    counts[f"waits:{arm}:{bound}"] += count
        self.totals = dict(+counts)

    def _admit_reports(self, clients: AnyArray, end_seconds: int) -> BoolArray:
        """Count a report for each of `clients`. Return whether each is within the limit."""
        if (hour := end_seconds // 3_600) > self._hour or not len(self._report_counts):
            self._hour, self._report_counts = hour, np.zeros(_CLIENT_SLOT_COUNT, np.uint8)
        slots = clients % _CLIENT_SLOT_COUNT
        order = np.argsort(slots, kind="stable")
        ranks = np.empty(len(slots), np.int64)  # among the reports of the same slot
        ranks[order] = np.arange(len(slots)) - np.searchsorted(slots[order], slots[order])
        is_admitted: BoolArray = self._report_counts[slots] + ranks < MAX_REPORTS_PER_CLIENT
        np.add.at(self._report_counts, slots[is_admitted], 1)
        return is_admitted
