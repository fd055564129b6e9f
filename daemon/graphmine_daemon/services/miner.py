"""The service of the roles `single` and `miner`.

The event loop moves data between a source, three threads and the outputs. The ingest thread
parses lines and builds sessions, the mining thread builds snapshots, and the storage thread writes
checkpoints. A failed task ends the process, whose next start resumes from the last checkpoint.
"""

import asyncio
import gc
import logging
import time
from collections.abc import Coroutine
from typing import Any, override

from graphmine_daemon.config.schema import Config
from graphmine_daemon.metrics.high_water_marks import HighWaterMarks
from graphmine_daemon.runtime.counters import Stage
from graphmine_daemon.runtime.executors import SingleThreadExecutor
from graphmine_daemon.runtime.health import Check
from graphmine_daemon.runtime.process import run_until_signal
from graphmine_daemon.runtime.status import Role
from graphmine_daemon.services.ingest import IngestProcessor
from graphmine_daemon.services.lifecycle import Service
from graphmine_daemon.services.live_hints import serve_live_hints
from graphmine_daemon.services.mining_scheduler import MiningScheduler
from graphmine_daemon.sources.base import PARSER_STATE_KEY, FetchResult, Source
from graphmine_daemon.state.checkpoint import FUNNELS_FIELD, PARSER_FIELD, POSITIONS_FIELD
from graphmine_daemon.state.checkpoint_store import CheckpointStore, CheckpointWriteError
from graphmine_daemon.timeouts import run_with_timeout
from graphmine_stream.errors import UserError

logger = logging.getLogger(__name__)

FINAL_CHECKPOINT_TIMEOUT_SECONDS = 20
SOURCE_COMMIT_TIMEOUT_SECONDS = 3
SOURCE_STOP_TIMEOUT_SECONDS = 5


class MinerService(Service):
    """Ingests `source`, mines the window, serves the results and writes checkpoints."""

    def __init__(
        self, config: Config, source: Source, source_name: str, role: Role = Role.SINGLE
    ) -> None:
        """`source_name` identifies the source in the checkpoint, and must not change."""
        super().__init__(config, role, "Loading the checkpoint and the kernels.")
        self._source, self._source_name = source, source_name
        self._is_source_started = False
        self._ingest_executor = SingleThreadExecutor("ingest")
        self._storage_executor = SingleThreadExecutor("storage")
        self._fetch_queue: asyncio.Queue[tuple[FetchResult, float, float]] = asyncio.Queue(1)
        self._last_fetch_time = time.monotonic()
        # Fixed at start-up, so that a step of the wall clock does not look like an idle source.
        self._monotonic_epoch = time.time() - time.monotonic()

    @override
    async def run(self) -> None:
        """Run until SIGTERM or SIGINT, then write a final checkpoint unless signalled again."""
        self._store = CheckpointStore(self.config.state.directory)  # locked before the port opens
        is_resumed = self._store.path.stat().st_size > 0
        self.high_water_marks = HighWaterMarks(self.config.state.directory, is_resumed=is_resumed)
        await super().run()

    @override
    async def prepare_resources(self) -> None:
        logger.info("The explorer, /api/patterns and /metrics are at %s", self.config.http.url)
        await self._restore_checkpoint()
        self._scheduler = MiningScheduler(
            self.config,
            lambda: self._ingest_executor.run_function(self._ingest.pipeline.freeze_window),
            self._ingest.get_progress(),
            self.status,
            self.counters,
            self.health,
        )
        self._register_checks()
        gc.freeze()  # otherwise each full collection blocks the loop to traverse imported modules
        await self._source.start(self._ingest.positions)
        self._is_source_started = True

    @override
    def create_tasks(self) -> list[Coroutine[Any, Any, None]]:
        return [
            self._run_fetch_loop(),
            self._run_ingest_loop(),
            self._scheduler.run(),
            serve_live_hints(self.config, self._ingest, self.status, self.counters),
            self._ingest.prefetching.run(),
            self._run_checkpoint_loop(),
        ]

    @override
    async def flush_state(self) -> None:
        """Write the final checkpoint. Raise `UserError` on failure, timeout or a second signal."""
        previous_checkpoint_time = self.status.checkpointed_at
        await run_until_signal(
            run_with_timeout(self._write_checkpoint(), FINAL_CHECKPOINT_TIMEOUT_SECONDS)
        )
        if self.status.checkpointed_at == previous_checkpoint_time:
            raise UserError("Stopped without a final checkpoint; the previous one remains valid")

    @override
    async def release_resources(self) -> None:
        if self._is_source_started:
            await run_with_timeout(self._source.stop(), SOURCE_STOP_TIMEOUT_SECONDS)

    async def _restore_checkpoint(self) -> None:
        checkpoint = await self._storage_executor.run_function(self._store.load_checkpoint)
        self._ingest = await self._ingest_executor.run_function(
            IngestProcessor,
            self.config,
            self._source_name,
            checkpoint,
            self.status,
            self.counters,
            self.parse_monitor,
            self._store.partition_directory,
        )
        if checkpoint:
            logger.info(
                "Resumed with %d sessions in the window and %d open sessions",
                self._ingest.counts.window_sessions,
                self._ingest.counts.open_sessions,
            )

    def _register_checks(self) -> None:
        watchdog = self.watchdog
        watchdog.add_check(Check.SOURCE, lambda: self._source.problem)
        watchdog.add_warning_source(lambda: self._ingest.warnings)
        watchdog.add_stall_check(Check.INGEST, lambda: self._ingest_executor.busy_seconds)
        watchdog.add_stall_check(Check.STORAGE, lambda: self._storage_executor.busy_seconds)
        watchdog.add_stall_check(Check.MINING, lambda: self._scheduler.executor.busy_seconds)
        watchdog.add_stall_check(Check.FETCHING, lambda: time.monotonic() - self._last_fetch_time)

    async def _run_fetch_loop(self) -> None:
        """Fetch into the bounded queue. Every stream is paused while mining is backlogged.

        Without lag, fetching waits for ingest. New lines then wait in the source and form one
        batch, instead of several that each add their fixed cost to the latency of live hints.
        """
        while True:
            is_backlogged = self._scheduler.is_backlogged
            paused_streams = set(self.status.lag) if is_backlogged else self._ingest.paused_streams
            fetch_result = await self._source.fetch(paused_streams)
            self._last_fetch_time = time.monotonic()
            self.status.set_source_state(fetch_result.lag, is_connected=fetch_result.connected)
            for gap in fetch_result.gaps:
                logger.error("Lines were lost: %s", gap)
            now = self._last_fetch_time + self._monotonic_epoch
            await self._fetch_queue.put((fetch_result, now, time.time() - now))
            if not any(fetch_result.lag.values()):
                await self._fetch_queue.join()

    async def _run_ingest_loop(self) -> None:
        while True:
            progress = await self._ingest_executor.run_function(
                self._ingest.apply_fetch, *await self._fetch_queue.get()
            )
            self._scheduler.update_progress(progress)
            self._fetch_queue.task_done()

    async def _run_checkpoint_loop(self) -> None:
        while True:
            await asyncio.sleep(self.config.state.checkpoint_interval)
            await self._write_checkpoint()

    async def _write_checkpoint(self) -> None:
        """Write a checkpoint and commit its positions. A write failure is counted and logged."""
        checkpoint = await self._ingest_executor.run_function(self._ingest.create_checkpoint)
        try:
            with self.counters.time_stage(Stage.CHECKPOINT):
                await self._storage_executor.run_function(self._store.save_checkpoint, checkpoint)
        except CheckpointWriteError as error:
            self.counters.record_checkpoint_failure()
            logger.error("The checkpoint failed, and the previous one remains valid: %s", error)
            return
        self.status.record_checkpoint()
        self._ingest.funnels.publish_totals(checkpoint.metadata[FUNNELS_FIELD])
        metadata = checkpoint.metadata
        positions = metadata[POSITIONS_FIELD] | {PARSER_STATE_KEY: metadata[PARSER_FIELD]}
        await run_with_timeout(self._source.commit(positions), SOURCE_COMMIT_TIMEOUT_SECONDS)
