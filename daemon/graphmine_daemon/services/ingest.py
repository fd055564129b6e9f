"""The work of the ingest thread, which owns all the state that a checkpoint contains."""

import logging
import secrets
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from graphmine_daemon.config.schema import Config
from graphmine_daemon.factories import create_pipeline
from graphmine_daemon.runtime.counters import Counters, Stage
from graphmine_daemon.runtime.health import OUTAGE_WARNING_CODE, ParseFailureMonitor
from graphmine_daemon.runtime.status import Role, RuntimeStatus
from graphmine_daemon.services.funnel_counter import FunnelCounter
from graphmine_daemon.services.prefetch_monitor import PrefetchMonitor
from graphmine_daemon.sources.base import FetchResult, Positions
from graphmine_daemon.state.checkpoint import (
    FUNNELS_FIELD,
    PARSER_FIELD,
    PIPELINE_FIELD,
    POSITIONS_FIELD,
    PREFETCHING_FIELD,
    PSEUDONYM_KEY_FIELD,
    SETTINGS_FIELD,
    Checkpoint,
)
from graphmine_daemon.state.compatibility import get_immutable_settings, require_unchanged_settings
from graphmine_stream.datatypes.requests import RequestBatch, Requests
from graphmine_stream.datatypes.sessions import ClosedSessions
from graphmine_stream.parsing.parser import LogParser
from graphmine_stream.parsing.visitor_hasher import VisitorHasher
from graphmine_stream.primitives.array_types import NONE, Int32Array, Int64Array
from graphmine_stream.primitives.string_array import StringArray
from graphmine_stream.sessionization.outage_detector import MAX_OUTAGE_FACTOR
from graphmine_stream.storage.directory import PartitionDirectory

logger = logging.getLogger(__name__)

ADVANCE_INTERVAL_SECONDS = 0.2  # how often event time advances and sessions are closed
# After a longer gap between fetches, an empty fetch does not prove that the source is idle.
MAX_FETCH_GAP_SECONDS = 5

_OLD_SESSIONS_WARNING = (
    "Most sessions are older than the window, and are dropped. To read another, older log, "
    "choose another state.directory; or increase window.duration."
)
_FUTURE_LINES_WARNING = (
    "Some lines are dated in the future, and event time does not pass the wall clock. "
    "Check the servers' clocks and log.timezone."
)
_OUTAGE_WARNING = (
    "A busy log has stopped, so its shipper may be down. Event time is stopped and sessions stay "
    f"open until lines arrive, or for {MAX_OUTAGE_FACTOR} times sessions.timeout plus "
    "sessions.lateness."
)

type RequestListener = Callable[[Requests, FetchResult], None]
type _StreamTimes = list[tuple[str, Int64Array]]  # each stream with its part of a batch's times


class IngestProgress(NamedTuple):
    """The cumulative counts from which the mining scheduler decides when to run."""

    kept_session_count: int  # sessions that have entered the window
    filled_partition_count: int
    is_caught_up: bool  # whether the source had no unread lines


class IngestProcessor:
    """Parses fetched lines and passes them to the pipeline. For one thread.

    Other threads may read `counts`, `paused_streams` and `warnings`, which are never mutated.
    """

    def __init__(
        self,
        config: Config,
        source_name: str,
        checkpoint: Checkpoint | None,
        status: RuntimeStatus,
        counters: Counters,
        parse_monitor: ParseFailureMonitor,
        directory: PartitionDirectory | None = None,
    ) -> None:
        """Resume from `checkpoint`, or start empty. `directory` holds the partition files.

        `source_name` identifies what the positions refer to, such as the topic. Raise `UserError`
        if it or an immutable setting differs from the checkpoint's.
        """
        metadata = checkpoint.metadata if checkpoint else {}
        generated_key = bytes.fromhex(metadata.get(PSEUDONYM_KEY_FIELD) or secrets.token_hex(16))
        self._stored_key = "" if config.privacy.key else generated_key.hex()
        self._immutable_settings = get_immutable_settings(config, source_name)
        self._parser = LogParser(
            config.log, config.pages, config.privacy.key or generated_key, config.site.aliases
        )
        self.visitor_hasher = VisitorHasher(config.log, config.privacy.key or generated_key)
        self._status, self._counters, self._parse_monitor = status, counters, parse_monitor
        self._last_fetch_time = self._last_advance_time = 0.0
        self._is_consistent = True  # False while a fetch result is partially applied
        self._is_caught_up = False
        self._listeners: list[RequestListener] = []
        self._logged_warnings: set[str] = set()
        self._logged_limits: set[str] = set()
        self.pipeline = create_pipeline(config, config.window, directory)
        self.funnels = FunnelCounter(metadata.get(FUNNELS_FIELD, {}), status)
        self.prefetching = PrefetchMonitor(metadata.get(PREFETCHING_FIELD, {}), status)
        self.pipeline.on_sessions = self._count_sessions
        self.positions: Positions = metadata.get(POSITIONS_FIELD, {})
        self.paused_streams: set[str] = set()
        self.warnings: dict[str, str] = {}  # for /api/status, by code
        if checkpoint:
            require_unchanged_settings(metadata, config, source_name, status.role is Role.MINER)
            self._parser.restore_state(metadata[PARSER_FIELD])
            self.pipeline.restore_state(metadata[PIPELINE_FIELD], checkpoint.blocks)
        self.counts = self._initial_counts = self.pipeline.get_stats()
        status.publish_counts(self.counts)

    def add_listener(self, listener: RequestListener) -> None:
        """Call `listener` on the ingest thread with the requests of each fetch that has lines."""
        self._listeners.append(listener)

    def get_progress(self) -> IngestProgress:
        return IngestProgress(
            self.counts.sessions["kept"], self.pipeline.filled_partition_count, self._is_caught_up
        )

    def apply_fetch(
        self, fetch_result: FetchResult, now: float, wall_clock_offset: float = 0
    ) -> IngestProgress:
        """Ingest `fetch_result`, which was fetched at Unix time `now`, in seconds.

        `now` never steps; `wall_clock_offset` is how far the wall clock has stepped away from it.
        If this raises, the state is inconsistent and every later call raises `RuntimeError`.
        """
        self._require_consistent_state()
        self._is_consistent = False
        self.pipeline.clock.wall_clock_offset = wall_clock_offset
        if parts := [self._ingest_batch(*item, now) for item in self._parse_chunks(fetch_result)]:
            requests = _concatenate_requests(parts)
            for listener in self._listeners:
                listener(requests, fetch_result)
        self._parser.grammars.w3c_headers |= fetch_result.w3c_headers
        self.pipeline.record_upstream_events(len(fetch_result.gaps), self._parser.limits_reached)
        self._parser.limits_reached.clear()
        is_stalled = not fetch_result.chunks and now - self._last_fetch_time > MAX_FETCH_GAP_SECONDS
        if is_stalled or now - self._last_advance_time >= ADVANCE_INTERVAL_SECONDS:
            self._advance_time(fetch_result, fetch_result.connected and not is_stalled, now)
        self.positions, self._last_fetch_time = fetch_result.positions, now
        self._is_consistent = True
        return self.get_progress()

    def create_checkpoint(self) -> Checkpoint:
        """Return the current state. Later ingestion does not modify the returned arrays."""
        self._require_consistent_state()
        pipeline_metadata, blocks = self.pipeline.export_state()
        metadata = {
            PSEUDONYM_KEY_FIELD: self._stored_key,
            SETTINGS_FIELD: self._immutable_settings,
            POSITIONS_FIELD: self.positions,
            PARSER_FIELD: self._parser.export_state(),
            PIPELINE_FIELD: pipeline_metadata,
            FUNNELS_FIELD: self.funnels.totals,
            PREFETCHING_FIELD: self.prefetching.export_state(),
        }
        return Checkpoint(metadata, blocks)

    def _count_sessions(
        self, part: ClosedSessions, names: StringArray, group_ids: Int32Array | None
    ) -> None:
        """Count the sessions of `part`, except those of the latest snapshot's bot cohorts."""
        snapshot = self._status.snapshot
        cohorts = snapshot.window.cohorts if snapshot else None
        is_selected = None if cohorts is None else cohorts.find_rows(part, names) == NONE
        self.funnels.add_sessions(part, is_selected, names, group_ids)
        self.prefetching.add_sessions(part, is_selected)

    def _require_consistent_state(self) -> None:
        if not self._is_consistent:
            raise RuntimeError(
                "a fetch result was partially applied, so only the last checkpoint is consistent"
            )

    def _parse_chunks(
        self, fetch_result: FetchResult
    ) -> Iterator[tuple[RequestBatch, _StreamTimes]]:
        """Yield the batches of the chunks in order. Consecutive unparsed chunks form one batch."""
        unparsed: list[tuple[str, bytes | memoryview]] = []
        for stream, chunk in fetch_result.chunks:
            if isinstance(chunk, RequestBatch):
                if unparsed:
                    yield self._parse_streams(unparsed)
                    unparsed = []
                yield chunk, [(stream, chunk.times)]
            else:
                unparsed.append((stream, chunk))
        if unparsed:
            yield self._parse_streams(unparsed)

    def _parse_streams(
        self, chunks: list[tuple[str, bytes | memoryview]]
    ) -> tuple[RequestBatch, _StreamTimes]:
        with self._counters.time_stage(Stage.PARSE):
            return self._parser.parse_streams(chunks)

    def _ingest_batch(
        self, batch: RequestBatch, stream_times: _StreamTimes, now: float
    ) -> Requests:
        """Return the requests that the pipeline accepts."""
        self._parse_monitor.record_lines(batch.line_counts, batch.observations)
        with self._counters.time_stage(Stage.SESSIONS):
            return self.pipeline.ingest_streams(batch, stream_times, now)

    def _advance_time(self, fetch_result: FetchResult, is_connected: bool, now: float) -> None:
        """Advance event time, which closes sessions, and publish the new counts."""
        with self._counters.time_stage(Stage.SESSIONS):
            self.pipeline.advance_time(fetch_result.lag, is_connected, now)
        self.paused_streams = self.pipeline.get_streams_to_pause()
        self.counts = self.pipeline.get_stats()
        self._log_limits()
        self._is_caught_up = not any(fetch_result.lag.values())
        self._last_advance_time = now
        self._status.publish_counts(self.counts, is_caught_up=self._is_caught_up)
        self._warn_about_timestamps(now)
        is_outage = self.pipeline.clock.is_outage_suspected(now)
        self.warnings = {OUTAGE_WARNING_CODE: _OUTAGE_WARNING} if is_outage else {}

    def _log_limits(self) -> None:
        """Warn about each limit that has begun to affect results since the last call."""
        for name, limit in self.counts.active_limits.items():
            if name not in self._logged_limits:
                logger.warning("%s", limit.message)
        self._logged_limits = set(self.counts.active_limits)

    def _warn_about_timestamps(self, now: float) -> None:
        """Warn, once per cause, if lines read since start-up are too old or in the future."""
        session_counts = self.counts.sessions - self._initial_counts.sessions
        limit_counts = self.counts.limits_reached - self._initial_counts.limits_reached
        conditions = {
            _OLD_SESSIONS_WARNING: session_counts["outside_window"] > session_counts["kept"],
            _FUTURE_LINES_WARNING: limit_counts["future_lines"] > 0
            or self.pipeline.clock.is_ahead_of_wall_clock(now),
        }
        for warning, applies in conditions.items():
            if applies and warning not in self._logged_warnings:
                logger.warning(warning)
                self._logged_warnings.add(warning)


def _concatenate_requests(parts: list[Requests]) -> Requests:
    """Join the non-empty list `parts`, whose name ids must be of one table."""
    if len(parts) == 1:
        return parts[0]
    return Requests._make(map(np.concatenate, zip(*parts, strict=True)))
