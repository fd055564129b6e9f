"""Records when each `hints.mode` and `hints.holdout` was served, and derives the arm of a session.

A session is in an arm only if one period contains it, so later settings never relabel it.
Times are in seconds since the Unix epoch.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from graphmine_stream.datatypes.attributes import UNKNOWN_BUCKET
from graphmine_stream.datatypes.sessions import ClosedSessions
from graphmine_stream.hints.arms import Arm, count_holdout_buckets
from graphmine_stream.primitives.array_types import ByteArray

MAX_PERIOD_COUNT = 256  # the oldest is dropped first
MAX_RESTART_SECONDS = 300  # after a longer outage, its sessions are in neither arm

ARMS = (Arm.TREATMENT, Arm.HOLDOUT, Arm.UNKNOWN)
"""The arm of each code that `ServingHistory.assign_arms` returns."""
TREATMENT_CODE, HOLDOUT_CODE, UNKNOWN_CODE = range(3)


class Experiment(NamedTuple):
    """The settings whose sessions can be pooled. Pooling two holdout sizes would confound time."""

    mode: str
    holdout: float


class Period(NamedTuple):
    """`experiment` was served from `start` until at least `end`. A checkpoint stores the fields."""

    start: int
    end: int
    experiment: Experiment


class ServingHistory(NamedTuple):
    """Periods in time order. The last one continues past its `end`."""

    periods: tuple[Period, ...] = ()

    @classmethod
    def from_json(cls, rows: Iterable[Sequence[Any]]) -> Self:
        """Load `periods` after a round trip through JSON."""
        return cls(tuple(Period(start, end, Experiment(*values)) for start, end, values in rows))

    def record_experiment(self, experiment: Experiment, now: float) -> ServingHistory:
        """Return the history after observing that `experiment` is being served at `now`."""
        periods, seconds = self.periods, int(now)
        if not periods:
            return ServingHistory((Period(seconds, seconds, experiment),))
        last = periods[-1]
        end = max(seconds, last.end)  # the clock can step back
        if last.experiment == experiment and end - last.end <= MAX_RESTART_SECONDS:
            return ServingHistory((*periods[:-1], last._replace(end=end)))
        # The second of the change belongs to neither period.
        return ServingHistory((*periods[1 - MAX_PERIOD_COUNT :], Period(end + 1, end, experiment)))

    def find_latest_experiment(self) -> Experiment | None:
        """Return the latest settings whose mode is not "off", if there are any."""
        experiments = (period.experiment for period in reversed(self.periods))
        return next((experiment for experiment in experiments if experiment.mode != "off"), None)

    def assign_arms(self, part: ClosedSessions, experiment: Experiment | None = None) -> ByteArray:
        """Return each session's index in `ARMS` under `experiment`, or else under mode "on"."""
        if not self.periods:
            return np.full(part.size, UNKNOWN_CODE, np.uint8)
        starts, ends, experiments = zip(*self.periods, strict=True)
        is_included = np.array(
            [item == experiment if experiment else item.mode == "on" for item in experiments]
        )
        thresholds = np.array([count_holdout_buckets(item.holdout) for item in experiments])
        indices = np.searchsorted(starts, part.start, side="right") - 1
        is_contained = (indices >= 0) & (part.end < np.array([*ends[:-1], np.inf])[indices])
        has_arm = is_contained & is_included[indices] & (part.bucket != UNKNOWN_BUCKET)
        codes = np.where(part.bucket < thresholds[indices], HOLDOUT_CODE, TREATMENT_CODE)
        return np.where(has_arm, codes, UNKNOWN_CODE).astype(np.uint8)
