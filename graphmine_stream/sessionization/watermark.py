"""The event-time clock: the progress of the input, according to its own timestamps.

The watermark is event time minus `sessions.lateness`.

1. Event time is the lower tertile of recent timestamps, so two thirds of the lines must have
   reached it. One line dated next year, or one host with a wrong clock, does not advance it.
2. It stays behind every stream that has lag.
3. While every stream is fully read and idle, it advances at the rate of the wall clock, unless the
   idleness looks like a shipper's outage.
4. It never passes the wall clock. It decreases only to stay behind that, or if future timestamps
   advanced it and recent ones are more than a day older.
5. Timestamps far in the future are ignored, regardless of their number: on an old log they would
   advance it to the wall clock, and so empty the window.

Timestamps are in milliseconds. `now` is a time in seconds that never steps, and is passed in. The
wall clock is `now` plus `wall_clock_offset`.
"""

import math
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np

from graphmine_stream.primitives.array_types import Int64Array
from graphmine_stream.sessionization.outage_detector import OutageDetector
from graphmine_stream.sessionization.settings import SessionSettings

# A stream without lag stops limiting event time after this long without a timestamp.
IDLE_TIMEOUT_SECONDS = 5

# The sample is the timestamps that arrived in this period, within the two size bounds.
SAMPLE_PERIOD_SECONDS = 10
MIN_SAMPLE_SIZE, MAX_SAMPLE_SIZE = 64, 8_192
QUORUM_SIZE = 16  # fewer timestamps give no estimate
_CHUNK_MERGE_SECONDS = 0.1  # without merging, a slow stream would create thousands of chunks

_HOUR_MS, _DAY_MS = 3_600_000, 86_400_000
# Measured from the wall clock and all earlier lines. No time zone error is larger.
MAX_TIMESTAMP_JUMP_MS = _DAY_MS + _HOUR_MS


class _TimestampSample:
    """The timestamps of the most recent lines, in chunks by arrival time."""

    def __init__(self, now: float) -> None:
        self.last_active_at = now
        self.latest_time = -math.inf  # the lower tertile at the end of the last batch
        self._chunks: deque[tuple[float, Int64Array]] = deque()
        self._size = 0

    def add_times(self, times: Int64Array, now: float) -> None:
        """Append `times`, and drop the chunks that MAX_SAMPLE_SIZE makes unnecessary."""
        arrived_at, earlier_times = now, times[:0]
        if self._chunks and 0 <= now - self._chunks[-1][0] < _CHUNK_MERGE_SECONDS:
            arrived_at, earlier_times = self._chunks.pop()
            self._size -= len(earlier_times)
        chunk = np.append(earlier_times, times[-MAX_SAMPLE_SIZE:])[-MAX_SAMPLE_SIZE:]
        self._chunks.append((arrived_at, chunk))
        self._size += len(chunk)
        while self._size - len(self._chunks[0][1]) >= MAX_SAMPLE_SIZE:
            self._size -= len(self._chunks.popleft()[1])
        self.last_active_at = now
        self.latest_time = _compute_lower_tertile(times[-MIN_SAMPLE_SIZE:], 1)

    def get_times_since(self, since: float, min_size: int = MIN_SAMPLE_SIZE) -> Int64Array:
        """Return the timestamps that arrived at or after `since`, and older ones to `min_size`."""
        chunks, size = [np.empty(0, np.int64)], 0
        for arrived_at, times in reversed(self._chunks):
            remaining = (MAX_SAMPLE_SIZE if arrived_at >= since else min_size) - size
            if remaining <= 0:
                break
            chunks.append(times[-remaining:])
            size += len(chunks[-1])
        return np.concatenate(chunks[::-1])

    def estimate_progress(self, now: float, wall_time_ms: int, quorum: int = QUORUM_SIZE) -> float:
        """Return the time that two thirds of the sample have reached; -inf without a quorum."""
        if self._size < quorum:  # as for each of thousands of files that are not read yet
            return -math.inf
        progress = _compute_lower_tertile(self.get_times_since(now - SAMPLE_PERIOD_SECONDS), quorum)
        if progress > wall_time_ms + _HOUR_MS:  # all retained timestamps must confirm this
            return min(progress, _compute_lower_tertile(self.get_times_since(-math.inf), quorum))
        return progress

    def estimate_recent_progress(self, now: float) -> float:
        """Estimate from the sample period alone: on a slow stream, 64 lines may span an hour."""
        times = self.get_times_since(now - SAMPLE_PERIOD_SECONDS, min_size=0)
        return _compute_lower_tertile(times, 1)


def _compute_lower_tertile(times: Int64Array, quorum: int) -> float:
    """Return the lower tertile of `times`, or -inf if there are fewer than `quorum`."""
    rank = (len(times) - 1) // 3
    return float(np.partition(times, rank)[rank]) if len(times) >= quorum else -math.inf


class EventTimeClock:
    """Derives one event time from the timestamps of several streams.

    Attributes:
        time_ms: Event time; None until the first estimate.
        idle_seconds: How long every stream has been fully read and idle; 0 until that reaches
            IDLE_TIMEOUT_SECONDS. It stops growing during a suspected outage.
        wall_clock_offset: Seconds by which the wall clock has stepped away from `now`. The caller
            updates it.
        max_time_ms: If set, timestamps advance event time no further. For input that is known to
            start at this time, but is not a stream yet.
    """

    def __init__(self, settings: SessionSettings) -> None:
        self.time_ms: int | None = None
        self.idle_seconds = 0.0
        self.wall_clock_offset = 0.0
        self.max_time_ms: int | None = None
        self._lateness_ms = settings.lateness.milliseconds
        self._outage_detector = OutageDetector(settings)
        self._global_sample = _TimestampSample(0)
        self._stream_samples: dict[str, _TimestampSample] = {}
        self._is_from_future_lines = False
        self._lagging_progress: dict[str, float] = {}  # by stream with lag

    def observe_times(self, stream: str, times: Int64Array, now: float) -> int:
        """Sample `times`. Return how many were excluded as too far in the future."""
        if len(times):
            self._global_sample.last_active_at, self.idle_seconds = now, 0
        wall_time_ms = self._get_wall_time_ms(now)
        known_time = max(
            wall_time_ms, self.get_stream_time(stream), self._global_sample.latest_time
        )
        plausible_times = self._filter_outliers(times, known_time)
        if len(plausible_times):
            sample = self._stream_samples.setdefault(stream, _TimestampSample(now))
            sample.add_times(plausible_times, now)
            self._global_sample.add_times(plausible_times, now)
            age_seconds = (wall_time_ms - self._global_sample.latest_time) / 1000
            self._outage_detector.record_lines(len(plausible_times), age_seconds, now)
        return len(times) - len(plausible_times)

    def advance_time(self, lag: Mapping[str, int], connected: bool, now: float) -> None:
        """Update `time_ms` and `idle_seconds`.

        `lag` maps every stream to its amount of unread input. While `connected` is False, event
        time does not move and no stream counts as idle.
        """
        samples = {name: self._stream_samples.get(name) or _TimestampSample(now) for name in lag}
        self._stream_samples = samples
        wall_time_ms = self._get_wall_time_ms(now)
        self._lagging_progress = {
            name: samples[name].estimate_progress(now, wall_time_ms) for name in lag if lag[name]
        }
        if not connected:
            for sample in samples.values():
                sample.last_active_at = now
        if self._lagging_progress or not connected or not self._global_sample.last_active_at:
            self._global_sample.last_active_at, self.idle_seconds = now, 0
        if connected:
            self._advance_by_timestamps(now)
            self._advance_by_idle_time(now)
        if self.time_ms is not None:
            self.time_ms = min(self.time_ms, wall_time_ms)

    def is_ahead_of_wall_clock(self, now: float) -> bool:
        """Return whether the latest lines are dated over `sessions.lateness` in the future."""
        return self._global_sample.latest_time > self._get_wall_time_ms(now) + self._lateness_ms

    def is_outage_suspected(self, now: float) -> bool:
        """Return whether event time is stopped because a busy source has become idle."""
        return self._outage_detector.is_outage_suspected(now - self._global_sample.last_active_at)

    def get_stream_time(self, stream: str) -> float:
        """Return the approximate timestamp up to which `stream` is read; -inf before any line."""
        sample = self._stream_samples.get(stream)
        return sample.latest_time if sample else -math.inf

    def find_leading_streams(self, margin_ms: int) -> set[str]:
        """Return the streams with lag that lead the slowest of them by more than `margin_ms`."""
        limit = min(self._lagging_progress.values(), default=0) + margin_ms
        return {name for name, progress in self._lagging_progress.items() if progress > limit}

    def export_state(self) -> dict[str, Any]:
        """Return event time and the last MIN_SAMPLE_SIZE timestamps as checkpoint metadata."""
        times = self._global_sample.get_times_since(math.inf)
        return {
            "time": self.time_ms,
            "votes": times.tolist(),
            "busy": self._outage_detector.is_busy,
        }

    def restore_state(self, metadata: Mapping[str, Any]) -> None:
        """Load the result of `export_state`. Downtime does not count as idle time."""
        self.time_ms = metadata["time"]
        self._global_sample.add_times(np.array(metadata["votes"], np.int64), 0)
        if metadata.get("busy"):
            self._outage_detector.resume_run()

    def _get_wall_time_ms(self, now: float) -> int:
        return round((now + self.wall_clock_offset) * 1000)

    def _filter_outliers(self, times: Int64Array, known_time: float) -> Int64Array:
        """Keep the times reachable from `known_time` in steps of at most MAX_TIMESTAMP_JUMP_MS."""
        if self.time_ms is None or times.max(initial=0) <= known_time + MAX_TIMESTAMP_JUMP_MS:
            return times
        steps = np.sort(np.append(times[times > known_time], [known_time, math.inf]))
        return times.compress(times <= steps[np.argmax(np.diff(steps) > MAX_TIMESTAMP_JUMP_MS)])

    def _advance_by_timestamps(self, now: float) -> None:
        """Apply invariants 1, 2 and 4."""
        is_idle = now - self._global_sample.last_active_at >= IDLE_TIMEOUT_SECONDS
        quorum = 1 if is_idle and self.time_ms is None else QUORUM_SIZE
        wall_time_ms = self._get_wall_time_ms(now)
        progress = self._global_sample.estimate_progress(now, wall_time_ms, quorum)
        if progress > wall_time_ms + _HOUR_MS:
            self._is_from_future_lines = True
        elif self._is_from_future_lines and progress > -math.inf and not is_idle:
            self._is_from_future_lines = False
            if self.time_ms is not None and self.time_ms > progress + _DAY_MS:
                self.time_ms = int(progress)
        for name, sample in self._stream_samples.items():
            if name in self._lagging_progress:
                progress = min(progress, self._lagging_progress[name])
            elif now - sample.last_active_at < IDLE_TIMEOUT_SECONDS:
                stream_progress = sample.estimate_recent_progress(now)
                # Waiting for a stream that has no lag and is already late would gain nothing.
                if not self._is_late(stream_progress):
                    progress = min(progress, stream_progress)
        if self.max_time_ms is not None:
            progress = min(progress, self.max_time_ms)
        if progress > (-math.inf if self.time_ms is None else self.time_ms):
            self.time_ms = int(progress)

    def _is_late(self, progress: float) -> bool:
        return self.time_ms is not None and -math.inf < progress < self.time_ms - self._lateness_ms

    def _advance_by_idle_time(self, now: float) -> None:
        """Apply invariant 3."""
        elapsed_seconds = now - self._global_sample.last_active_at
        idle_seconds = self._outage_detector.limit_idle_time(elapsed_seconds)
        if idle_seconds >= max(IDLE_TIMEOUT_SECONDS, self.idle_seconds):
            if self.time_ms is not None:
                self.time_ms += round((idle_seconds - self.idle_seconds) * 1000)
            self.idle_seconds = idle_seconds
