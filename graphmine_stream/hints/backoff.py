"""Detects from the log that the origin is in distress, so that immediate prefetches are suspended.

- Each client counts once, by its newest response, so one client can neither cause nor mask a cause.
- A suspension ends by time alone, since it removes most of the prefetches that are its evidence.
- One thread records requests, and any may call `list_causes`. Times are Unix time in seconds.
"""

from collections import deque
from collections.abc import Iterator
from enum import StrEnum

import numpy as np

from graphmine_stream.datatypes.attributes import UNKNOWN_SERVER_MS
from graphmine_stream.datatypes.requests import RequestKind, Requests
from graphmine_stream.primitives.array_types import AnyArray, BoolArray

WINDOW_SECONDS = 120  # an older response is no evidence
MAX_WINDOW_CLIENTS = 200  # the client with the oldest response is evicted
MAX_BATCH_SAMPLES = 256  # a larger batch is sampled evenly
MIN_FAILING_SHARE = 0.25  # of the clients that prefetched
MIN_SLOW_SHARE = 1 / 3  # of the clients; normally under a tenth are slow
MIN_SUSPENSION_SECONDS = 60  # doubles each time that a cause recurs within the maximum
MAX_SUSPENSION_SECONDS = 900

# The baseline takes every new client's response time at first, and then one in each interval.
_MIN_BASELINE_SIZE = 100
_MAX_BASELINE_SIZE = 8_640
_BASELINE_INTERVAL_SECONDS = 10
_MIN_SLOWDOWN_MS = 100  # above the baseline's 90th percentile
_MAX_SLOWDOWN_SECONDS = 3_600  # a longer rise becomes the new baseline

_IS_PREFETCH = np.isin(np.arange(256), (RequestKind.PREFETCH, RequestKind.FAILED_PREFETCH))
_IS_PAGE = _IS_PREFETCH | np.isin(np.arange(256), (RequestKind.VIEW, RequestKind.FAILED_VIEW))


class BackoffCause(StrEnum):
    """Why immediate prefetches are suspended. The values are the metric label `cause`."""

    FAILURES = "failures"
    RESPONSE_TIME = "response_time"


class _CircuitBreaker:
    """Opens while at least `min_count` recent clients, and `min_share` of them, are affected."""

    def __init__(self, min_count: int, min_share: float) -> None:
        self._min_count, self._min_share = min_count, min_share
        self.responses: dict[int, tuple[float, bool]] = {}  # by client: (time, is affected)
        self._suspension_seconds = MIN_SUSPENSION_SECONDS
        self.opened_at = self.deadline = -np.inf

    def record_response(self, client: int, time: float, is_affected: bool) -> None:
        self.responses.pop(client, None)
        self.responses[client] = time, is_affected
        if len(self.responses) > MAX_WINDOW_CLIENTS:
            del self.responses[next(iter(self.responses))]

    def update_deadline(self, now: float) -> None:
        recent = [item for time, item in self.responses.values() if now - time <= WINDOW_SECONDS]
        if sum(recent) < max(self._min_count, self._min_share * len(recent)):
            return
        if now >= self.deadline:
            is_recurrence = now - self.deadline < MAX_SUSPENSION_SECONDS
            seconds = 2 * self._suspension_seconds if is_recurrence else MIN_SUSPENSION_SECONDS
            self._suspension_seconds, self.opened_at = min(seconds, MAX_SUSPENSION_SECONDS), now
        self.deadline = now + self._suspension_seconds


class OriginMonitor:
    """Watches the status of prefetches and the server time of pages.

    `min_clients` clients must have a failed prefetch, or twice as many a slow response.
    """

    def __init__(self, min_clients: int) -> None:
        self._failures = _CircuitBreaker(max(min_clients, 1), MIN_FAILING_SHARE)
        self._slowdown = _CircuitBreaker(2 * max(min_clients, 5), MIN_SLOW_SHARE)
        self._baseline: deque[int] = deque(maxlen=_MAX_BASELINE_SIZE)
        self._next_sample_time = 0.0
        self._slow_ms = np.inf  # a longer server time is slow

    def list_causes(self, now: float) -> tuple[BackoffCause, ...]:
        """Return the causes that suspend immediate prefetches at `now`."""
        breakers = zip(BackoffCause, (self._failures, self._slowdown), strict=True)
        return tuple(cause for cause, breaker in breakers if now < breaker.deadline)

    def record_requests(self, requests: Requests, now: float) -> None:
        """Add a batch. Old requests, such as a backlog's, only contribute to the baseline."""
        if (is_prefetch := _IS_PREFETCH[requests.kind]).any():
            for client, time, status in _sample_rows(requests, is_prefetch, requests.status, now):
                self._failures.record_response(client, time, status >= 400)
            self._failures.update_deadline(now)
        is_timed = _IS_PAGE[requests.kind] & (requests.server_ms != UNKNOWN_SERVER_MS)
        if is_timed.any():
            self._record_server_times(
                _sample_rows(requests, is_timed, requests.server_ms, now), now
            )

    def _record_server_times(self, samples: Iterator[tuple[int, float, int]], now: float) -> None:
        slowdown, is_suspended = self._slowdown, now < self._slowdown.deadline
        if is_suspended and now - slowdown.opened_at > _MAX_SLOWDOWN_SECONDS:
            self._baseline.clear()
            slowdown.responses.clear()
            self._slow_ms, slowdown.opened_at = np.inf, now
        has_new_sample = False
        for client, time, server_ms in samples:
            if len(self._baseline) < _MIN_BASELINE_SIZE:
                previous = slowdown.responses.get(client)
                if previous is None or time - previous[0] > WINDOW_SECONDS:
                    self._add_baseline_sample(time, server_ms)
                    if len(self._baseline) == _MIN_BASELINE_SIZE:
                        self._update_threshold()
            elif time >= self._next_sample_time and not is_suspended:
                self._add_baseline_sample(time, server_ms)
                has_new_sample = True
            slowdown.record_response(client, time, server_ms > self._slow_ms)
        slowdown.update_deadline(now)
        if has_new_sample:
            self._update_threshold()

    def _add_baseline_sample(self, time: float, server_ms: int) -> None:
        self._baseline.append(server_ms)
        self._next_sample_time = time + _BASELINE_INTERVAL_SECONDS

    def _update_threshold(self) -> None:
        # The percentile keeps a mix of cache hits and misses from looking like a slowdown.
        median_ms, high_ms = np.percentile(np.array(self._baseline), (50, 90)).tolist()
        self._slow_ms = max(2 * median_ms, high_ms + _MIN_SLOWDOWN_MS)


def _sample_rows(
    requests: Requests, mask: BoolArray, values: AnyArray, now: float
) -> Iterator[tuple[int, float, int]]:
    """Return (client, time, element of `values`) for rows of `mask`. No time is after `now`."""
    rows = np.flatnonzero(mask)
    rows = rows[:: (len(rows) - 1) // MAX_BATCH_SAMPLES + 1]
    columns = requests.client[rows], np.minimum(requests.time[rows] / 1000, now), values[rows]
    return zip(*(column.tolist() for column in columns), strict=True)
