"""Measures prefetching: counts sessions as they close, and keeps the window's report current."""

import asyncio
import time
import weakref
from collections.abc import Mapping
from typing import Any

from graphmine_daemon.runtime.executors import SingleThreadExecutor
from graphmine_daemon.runtime.status import RuntimeStatus
from graphmine_stream.analytics.page_aliases import attach_page_aliases
from graphmine_stream.analytics.privacy import Privacy
from graphmine_stream.datatypes.sessions import ClosedSessions
from graphmine_stream.measurement.records import has_measurements
from graphmine_stream.measurement.report import ReportSettings, build_prefetch_report
from graphmine_stream.measurement.serving_history import Experiment, ServingHistory
from graphmine_stream.measurement.totals import PrefetchCounter
from graphmine_stream.primitives.array_types import BoolArray

POLL_INTERVAL_SECONDS = 0.2  # between checks for a new snapshot
HEARTBEAT_INTERVAL_SECONDS = 1  # between records that the daemon is still serving
MAX_CPU_FRACTION = 0.05  # of one core, for building reports


class PrefetchMonitor:
    """Publishes `status.prefetch_totals` and `status.prefetch_report`.

    `run` and a reload replace the history on the event loop. The other methods are for the ingest
    thread.
    """

    def __init__(self, state: Mapping[str, Any], status: RuntimeStatus) -> None:
        """Resume from `state`: a result of `export_state`, or an empty mapping."""
        self._status = status
        self._history = ServingHistory.from_json(state.get("periods", ()))
        self._counter = PrefetchCounter(state.get("totals", {}))
        status.prefetch_totals = self._counter.totals
        # A strong reference would keep the files of evicted partitions.
        self._reported_window: weakref.ref[Any] | None = None
        self._record_experiment()
        status.add_reload_listener(self._on_reload)

    def add_sessions(self, part: ClosedSessions, is_selected: BoolArray | None) -> None:
        """Count the sessions of `part` that have `is_selected`; all of them if it is None."""
        if has_measurements(part):
            if is_selected is not None:
                part = part.take_sessions(is_selected.nonzero()[0])
            self._counter.add_sessions(part, self._history)
            self._status.prefetch_totals = self._counter.totals

    def export_state(self) -> dict[str, Any]:
        """Return JSON values, whose keys are part of the state format."""
        return {"periods": self._history.periods, "totals": self._counter.totals}

    async def run(self) -> None:
        """Extend the history and report on each new snapshot, until cancelled."""
        await asyncio.gather(self._run_heartbeat_loop(), self._run_report_loop())

    def _record_experiment(self, experiment: Experiment | None = None) -> None:
        """Record that `experiment` is being served now. It defaults to the current settings."""
        hints = self._status.config.hints
        experiment = experiment or Experiment(hints.mode, hints.holdout)
        self._history = self._history.record_experiment(experiment, time.time())

    def _on_reload(self) -> None:
        """End the previous settings' period now, and invalidate the report."""
        self._record_experiment(self._history.periods[-1].experiment)
        self._record_experiment()
        self._reported_window = None

    async def _run_heartbeat_loop(self) -> None:
        while True:
            self._record_experiment()
            await asyncio.sleep(HEARTBEAT_INTERVAL_SECONDS)

    async def _run_report_loop(self) -> None:
        executor, status = SingleThreadExecutor("prefetch-report"), self._status
        while True:
            await asyncio.sleep(POLL_INTERVAL_SECONDS)
            if status.snapshot is None or (
                self._reported_window and self._reported_window() is status.snapshot.window
            ):
                continue
            self._reported_window = weakref.ref(status.snapshot.window)
            await executor.run_function(self._publish_report)
            await asyncio.sleep(executor.last_cpu_seconds / MAX_CPU_FRACTION)

    def _publish_report(self) -> None:
        snapshot, config = self._status.snapshot, self._status.config
        assert snapshot
        self._status.prefetch_report = build_prefetch_report(
            attach_page_aliases(snapshot.window, config.pages.aliases),
            Privacy(snapshot.public, config.privacy.min_visitors),
            self._history,
            ReportSettings(config.funnels, config.sessions.split == "forward-references"),
            may_have_measurements=bool(self._counter.totals),
        )
