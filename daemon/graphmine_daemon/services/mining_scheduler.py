"""Decide when partitions are mined and snapshots are built, and publish each snapshot."""

import asyncio
import copy
import logging
import math
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from graphmine_daemon.cluster import DaskExecutor
from graphmine_daemon.config.schema import Config
from graphmine_daemon.runtime.counters import Counters, Limit, Stage
from graphmine_daemon.runtime.executors import SingleThreadExecutor
from graphmine_daemon.runtime.health import Check, HealthChecks
from graphmine_daemon.runtime.process import release_free_memory
from graphmine_daemon.runtime.status import RuntimeStatus
from graphmine_daemon.services.hint_schedule import HintSchedule
from graphmine_daemon.services.ingest import IngestProgress
from graphmine_daemon.timeouts import run_with_timeout
from graphmine_stream.errors import ExecutorUnavailableError
from graphmine_stream.io.static_graph import load_configured_graph
from graphmine_stream.mining.by_host import compute_thresholds
from graphmine_stream.mining.executors import TaskExecutor, ThreadExecutor
from graphmine_stream.pipeline.snapshot import Snapshot
from graphmine_stream.pipeline.snapshot_builder import SnapshotBuilder
from graphmine_stream.windowing.views import FrozenWindow

logger = logging.getLogger(__name__)

CACHE_DIRECTORY_NAME = "cache"  # in state.directory
MAX_UNMINED_SESSIONS = 500_000  # in partitions that wait to be mined; above it, fetching pauses
POLL_INTERVAL_SECONDS = 0.1
CAUGHT_UP_VERIFY_INTERVAL_SECONDS = 1
FIRST_VERIFY_INTERVAL_SECONDS = 5  # lets a short backlog be read before the first patterns
CLUSTER_RETRY_INTERVAL_SECONDS = 2


class _WindowVersion(NamedTuple):
    """Two frozen windows with equal versions contain the same sessions."""

    epoch: int
    session_count: int


class MiningScheduler:
    """Mines and verifies on one thread, and fits hints on another. For the event loop."""

    def __init__(
        self,
        config: Config,
        freeze_window: Callable[[], Awaitable[FrozenWindow]],
        progress: IngestProgress,
        status: RuntimeStatus,
        counters: Counters,
        health: HealthChecks,
    ) -> None:
        """`progress` is the initial value for `update_progress`.

        The first snapshot clears `Check.STARTUP` in `health`.
        """
        self._config = config
        self._freeze_window = freeze_window
        self._progress = progress
        self._status, self._counters, self._health = status, counters, health
        self._builder = SnapshotBuilder(
            config.mining,
            config.privacy.min_visitors,
            config.site.hosts,
            load_configured_graph(config.site),
            drop_bots=config.sessions.drop_bots,
            cache_directory=config.state.directory / CACHE_DIRECTORY_NAME,
            groups=config.pages.groups,
            resolve_host=config.site.resolve_host,
        )
        address = config.cluster.scheduler
        self._task_executor: TaskExecutor = DaskExecutor(address) if address else ThreadExecutor()
        self._mined_partition_count = progress.filled_partition_count
        self._snapshot: Snapshot | None = None
        self._verified_version: _WindowVersion | None = None
        self._last_verify_time = 0.0  # on the monotonic clock
        self._verified_progress = progress._replace(kept_session_count=0)
        self.executor = SingleThreadExecutor("mining")
        self._hint_executor = SingleThreadExecutor("hint-model")
        self._has_unfitted_snapshot = False
        self._hint_input_changed = asyncio.Event()  # set by a verification and by a reload
        status.add_reload_listener(self._hint_input_changed.set)

    @property
    def is_backlogged(self) -> bool:
        """Whether so many partitions wait to be mined that fetching must pause."""
        if self._status.cluster_problem:
            return False  # the partitions wait on disk
        unmined_count = self._progress.filled_partition_count - self._mined_partition_count
        return unmined_count > max(2, MAX_UNMINED_SESSIONS // self._config.window.partition_size)

    def update_progress(self, progress: IngestProgress) -> None:
        self._progress = progress

    async def run(self) -> None:
        """Mine each filled partition, verify and fit hints whenever due, until cancelled."""
        await asyncio.gather(self._run_mining_loop(), self._run_hint_loop())

    async def _run_mining_loop(self) -> None:
        while True:
            try:
                await self._mine_if_due()
                await asyncio.sleep(POLL_INTERVAL_SECONDS)
            except ExecutorUnavailableError as error:
                self._set_cluster_problem(f"The snapshot is not being updated. {error}")
                if self._snapshot is None:  # hints must not depend on the cluster
                    progress = self._progress
                    window = await self._freeze_window()
                    await self._verify_window(window, progress, ThreadExecutor())
                await asyncio.sleep(CLUSTER_RETRY_INTERVAL_SECONDS)

    async def _mine_if_due(self) -> None:
        progress = self._progress
        is_due = not self._snapshot or self._status.cluster_problem or self._is_verification_due()
        if not is_due and progress.filled_partition_count <= self._mined_partition_count:
            return
        if self.is_backlogged:
            self._counters.record_limit(Limit.UNMINED_PARTITIONS)
        window = await self._freeze_window()
        if _get_version(window) != self._verified_version:
            with self._counters.time_stage(Stage.MINE):
                await self.executor.run_function(
                    self._builder.mine_partitions, window, self._task_executor
                )
        self._mined_partition_count = progress.filled_partition_count
        if is_due:
            await self._verify_window(window, progress, self._task_executor)
            self._set_cluster_problem(None)

    async def _run_hint_loop(self) -> None:
        """Fit to the latest snapshot when that is due, and add the hints to the current one."""
        schedule, settings = HintSchedule(), self._status.config.hints
        while True:
            self._hint_input_changed.clear()
            snapshot, kept_count = self._snapshot, self._verified_progress.kept_session_count
            is_backlog = not (self._progress.is_caught_up and self._verified_progress.is_caught_up)
            if not snapshot or not (
                settings is not self._status.config.hints  # reloaded
                or (
                    self._has_unfitted_snapshot
                    and schedule.is_fit_due(snapshot, kept_count, is_backlog, time.monotonic())
                )
            ):
                del snapshot  # it would keep the files of evicted partitions
                # The fit of an unfitted snapshot can become due by time alone.
                timeout_seconds = POLL_INTERVAL_SECONDS if self._has_unfitted_snapshot else math.inf
                await run_with_timeout(self._hint_input_changed.wait(), timeout_seconds)
                continue
            self._has_unfitted_snapshot, settings = False, self._status.config.hints
            with self._counters.time_stage(Stage.HINTS):
                snapshot = await self._hint_executor.run_function(
                    self._builder.fit_hints, snapshot, settings
                )
            schedule.record_fit(
                snapshot, kept_count, time.monotonic(), self._hint_executor.last_cpu_seconds
            )
            self._snapshot = copy.replace(self._snapshot or snapshot, hints=snapshot.hints)
            self._status.publish_snapshot(self._snapshot, self._status.verified_at)

    def _set_cluster_problem(self, problem: str | None) -> None:
        if problem and not self._status.cluster_problem:
            logger.warning("%s", problem)
        elif self._status.cluster_problem and not problem:
            logger.info("The snapshot is up to date again")
        self._status.cluster_problem = problem

    def _is_verification_due(self) -> bool:
        """Due at `window.verify_interval`; sooner once the snapshot lacks a third of the window.

        It is also due soon after the end of a backlog, because the hints wait for that snapshot.
        """
        verified_count = self._verified_version.session_count if self._verified_version else 0
        new_count = self._progress.kept_session_count - self._verified_progress.kept_session_count
        is_outdated = 2 * new_count > verified_count
        interval_seconds = float(self._config.window.verify_interval)
        if self._progress.is_caught_up:
            if is_outdated or not self._verified_progress.is_caught_up:
                interval_seconds = min(interval_seconds, CAUGHT_UP_VERIFY_INTERVAL_SECONDS)
        elif is_outdated and not verified_count:
            interval_seconds = min(interval_seconds, FIRST_VERIFY_INTERVAL_SECONDS)
        return time.monotonic() - self._last_verify_time >= interval_seconds

    async def _verify_window(
        self, window: FrozenWindow, progress: IngestProgress, task_executor: TaskExecutor
    ) -> None:
        """Publish a snapshot of `window` if it changed. `progress` predates its freezing."""
        self._last_verify_time = time.monotonic()
        if _get_version(window) != self._verified_version:
            with self._counters.time_stage(Stage.VERIFY):
                snapshot = await self.executor.run_function(
                    self._builder.build_snapshot, window, task_executor
                )
            self._report_snapshot(snapshot)
            self._snapshot = copy.replace(snapshot, hints=self._status.hints)
            self._status.publish_snapshot(self._snapshot)
            self._health.set_problem(Check.STARTUP, None)
            self._has_unfitted_snapshot = True
        self._verified_progress = progress
        self._verified_version = _get_version(window)
        self._status.record_verification()
        self._hint_input_changed.set()
        await self.executor.run_function(release_free_memory)

    def _report_snapshot(self, snapshot: Snapshot) -> None:
        """Log the pattern count, and warn if `mining.max_candidates` raised the threshold."""
        patterns = snapshot.patterns
        had_patterns = self._snapshot and self._snapshot.confirmed_count
        logger.log(
            logging.INFO if snapshot.confirmed_count and not had_patterns else logging.DEBUG,
            "%d patterns in %d sessions",
            snapshot.confirmed_count,
            patterns.session_count,
        )
        assert patterns.host_thresholds
        _, session_counts, min_counts = patterns.host_thresholds
        is_raised = min_counts > compute_thresholds(session_counts, self._config.mining)
        if is_raised.any():
            self._counters.record_limit(Limit.MAX_CANDIDATES)
            logger.warning(
                "There are more patterns than mining.max_candidates, so this snapshot is exact "
                "for counts of %d and above%s",
                min_counts[is_raised].max(),
                " on the hosts that have too many" * patterns.has_several_hosts,
            )


def _get_version(window: FrozenWindow) -> _WindowVersion:
    return _WindowVersion(window.epoch, window.size)
