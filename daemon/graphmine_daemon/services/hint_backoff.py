"""Publishes and logs the suspension of immediate prefetches."""

import asyncio
import logging
import time

from graphmine_daemon.runtime.status import RuntimeStatus
from graphmine_stream.hints.backoff import BackoffCause, OriginMonitor

logger = logging.getLogger(__name__)

POLL_INTERVAL_SECONDS = 0.25
_EXPLANATIONS = {
    BackoffCause.FAILURES: "many visitors' prefetches are answered with 4xx or 5xx",
    BackoffCause.RESPONSE_TIME: "the logged response time of pages is far above its usual value",
}


async def watch_origin(monitor: OriginMonitor, status: RuntimeStatus) -> None:
    """Keep `status.backoff_causes` current until cancelled."""
    while True:
        update_backoff(monitor, status, time.time())
        await asyncio.sleep(POLL_INTERVAL_SECONDS)


def update_backoff(monitor: OriginMonitor, status: RuntimeStatus, now: float) -> None:
    """Set `status.backoff_causes` for `now`, in Unix time, and log any change."""
    settings, previous_causes = status.config.hints, status.backoff_causes
    causes = monitor.list_causes(now) if settings.backoff and settings.mode == "on" else ()
    status.backoff_causes = causes
    for cause in causes:
        if cause not in previous_causes:
            logger.warning("Immediate prefetches are suspended: %s", _EXPLANATIONS[cause])
    if previous_causes and not causes:
        logger.info("Immediate prefetches are no longer suspended")
