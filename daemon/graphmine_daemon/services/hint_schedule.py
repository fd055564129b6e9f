"""Decide when the hint model is fitted, so that patterns and a backlog never wait for it."""

from dataclasses import dataclass

from graphmine_stream.pipeline.snapshot import Snapshot

MAX_MODEL_AGE_SECONDS = 300  # after this, any change of the window causes a fit
# Hints from the start of a short backlog would be replaced within seconds, at the cost of a fit.
MAX_EMPTY_MODEL_AGE_SECONDS = 60
MIN_NEW_SESSION_FRACTION = 0.01  # of the training sessions; fewer wait for that age
MAX_TRAINING_SESSIONS = 100_000  # roughly the newest sessions that the model uses
MAX_CPU_FRACTION = 0.1  # of one core, for fits, unless the window has doubled since the last one


@dataclass
class HintSchedule:
    """The state of the last fit. Times are in seconds on a monotonic clock."""

    _fit_time: float = 0.0
    _cpu_seconds: float = 0.0  # that the last fit took
    _session_count: int = 0  # in the window of the last fit
    _kept_session_count: int | None = None  # that had entered the window; None before any fit

    def is_fit_due(
        self, snapshot: Snapshot, kept_session_count: int, is_backlog: bool, now: float
    ) -> bool:
        """Return whether to fit to `snapshot`, whose window differs from that of the last fit.

        `is_backlog` is whether the source had unread lines at that snapshot, or has them now.
        """
        age_seconds = now - self._fit_time
        if self._kept_session_count is None or age_seconds >= MAX_MODEL_AGE_SECONDS:
            return True
        if is_backlog:
            return not self._session_count and age_seconds >= MAX_EMPTY_MODEL_AGE_SECONDS
        size = snapshot.window.size
        has_doubled = size >= 2 * self._session_count
        if not has_doubled and age_seconds < self._cpu_seconds * (1 / MAX_CPU_FRACTION - 1):
            return False
        change = max(kept_session_count - self._kept_session_count, self._session_count - size)
        return change >= MIN_NEW_SESSION_FRACTION * min(size, MAX_TRAINING_SESSIONS)

    def record_fit(
        self, snapshot: Snapshot, kept_session_count: int, now: float, cpu_seconds: float
    ) -> None:
        """Record a fit to `snapshot` that took `cpu_seconds` and ended at `now`."""
        self._fit_time, self._session_count = now, snapshot.window.size
        self._kept_session_count, self._cpu_seconds = kept_session_count, cpu_seconds
