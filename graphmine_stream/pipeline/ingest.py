"""Turns request batches into a window of closed sessions, for the daemon and the file commands.

1. A pipeline is used from one thread and reads no clock; `now` is the wall-clock time in seconds.
2. `export_state` reflects exactly the batches ingested so far, so a checkpoint consists of that
   state and the source's positions.
"""

import copy
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from graphmine_stream.datatypes.requests import RequestBatch, Requests
from graphmine_stream.datatypes.sessions import ClosedSessions, Sessions
from graphmine_stream.pipeline.budgets import DEFAULT_MEMORY_BYTES, Budgets
from graphmine_stream.pipeline.host_spellings import HostSpellings
from graphmine_stream.pipeline.limit_messages import LimitReporter
from graphmine_stream.pipeline.name_table import NameTable
from graphmine_stream.pipeline.stats import PipelineLimit, PipelineStats
from graphmine_stream.pipeline.window_limits import MAX_UNWRITTEN_BYTES, WindowLimiter
from graphmine_stream.primitives.append_buffer import CheckpointBlocks
from graphmine_stream.primitives.array_types import Int32Array, Int64Array, UInt32Array, UInt64Array
from graphmine_stream.primitives.string_array import StringArray
from graphmine_stream.sessionization.boundaries import MAX_TIME_MS
from graphmine_stream.sessionization.emitter import ClosedBatch
from graphmine_stream.sessionization.eviction import OpenSessionLimit
from graphmine_stream.sessionization.forward_references import split_closed_sessions
from graphmine_stream.sessionization.resend_filter import ResendFilter
from graphmine_stream.sessionization.sessionizer import Sessionizer
from graphmine_stream.sessionization.settings import SessionSettings
from graphmine_stream.sessionization.watermark import EventTimeClock
from graphmine_stream.storage.directory import PartitionDirectory
from graphmine_stream.windowing.client_quota import MAX_PROXY_COUNT
from graphmine_stream.windowing.partition_set import PartitionSet
from graphmine_stream.windowing.referrer_links import HOUR_SECONDS
from graphmine_stream.windowing.session_order import sort_by_end
from graphmine_stream.windowing.settings import WindowSettings
from graphmine_stream.windowing.sliding_window import SlidingWindow
from graphmine_stream.windowing.views import FrozenWindow

BACKPRESSURE_REQUEST_COUNT = 250_000  # above this many open requests, leading streams are paused


class Pipeline:
    """Owns the name table, the event-time clock, the open sessions and the window."""

    def __init__(
        self,
        session_settings: SessionSettings,
        window_settings: WindowSettings | None,
        find_template: Callable[[str], str | None] | None = None,
        *,
        directory: PartitionDirectory | None = None,
        memory_bytes: int = DEFAULT_MEMORY_BYTES,
    ) -> None:
        """Create an empty pipeline.

        Args:
            session_settings: The [sessions] section.
            window_settings: The [window] section. With None, nothing is evicted or limited.
            find_template: Returns the name of a page's group, or None if it has no group.
            directory: Receives the sealed partitions. With None they stay in memory.
            memory_bytes: The memory that the process may use, from which unset limits derive.
        """
        self._session_settings = session_settings
        self._lateness_ms = session_settings.lateness.milliseconds
        self._is_limited, self._has_directory = window_settings is not None, directory is not None
        budgets = (
            Budgets.from_settings(window_settings, memory_bytes) if window_settings else Budgets()
        )
        window_settings = window_settings or WindowSettings()
        self._duration_seconds = float(window_settings.duration)
        self._open_limit = OpenSessionLimit(session_settings.max_open, budgets.open_session_bytes)
        self._names = names = NameTable(budgets.max_pages, find_template)
        self._sessionizer = Sessionizer(session_settings)
        partitions = PartitionSet(directory, lambda: names.interner.strings)
        self._window = SlidingWindow(window_settings, partitions, budgets.max_arcs)
        self._limiter = WindowLimiter(budgets, self._window, self._sessionizer, names, directory)
        self._reporter = LimitReporter(budgets, window_settings, session_settings.max_open)
        self._stats = PipelineStats()
        self._spellings = HostSpellings()
        # If it is set to a list, that receives the dropped sessions. Use it only without limits.
        self.dropped_parts: list[ClosedSessions] | None = None
        # Receives the kept sessions as they close, with the names and the group ids.
        self.on_sessions: (
            Callable[[ClosedSessions, StringArray, Int32Array | None], None] | None
        ) = None
        self._clients: set[int] = set()  # it stops growing above MAX_PROXY_COUNT
        self._quota_hour = 0  # the hour of event time at the last decay of the quotas
        self._blocked_streams: set[str] = set()  # all of them, while partitions cannot be written
        self.clock = EventTimeClock(session_settings)
        self._resend_filter = ResendFilter()

    @property
    def names(self) -> StringArray:
        """The names that the pipeline's name ids currently refer to."""
        return self._names.interner.strings

    @property
    def drops_bots(self) -> bool:
        """The value of `sessions.drop_bots`."""
        return self._session_settings.drop_bots

    @property
    def filled_partition_count(self) -> int:
        """The number of partitions that new sessions have filled since construction."""
        return self._window.filled_partition_count

    @property
    def open_request_count(self) -> int:
        """The number of requests buffered for open sessions."""
        return self._sessionizer.request_count

    def ingest_batch(self, batch: RequestBatch, stream: str, now: float) -> Requests:
        """Buffer a batch from `stream`. Return its accepted requests, with ids into `names`."""
        return self.ingest_streams(batch, [(stream, batch.times)], now)

    def ingest_streams(
        self, batch: RequestBatch, stream_times: Iterable[tuple[str, Int64Array]], now: float
    ) -> Requests:
        """Like `ingest_batch`. `stream_times` pairs each stream with its part of `batch.times`."""
        self._stats.lines.update(batch.line_counts)
        self._record_clients(batch.requests.client)
        requests = self._names.intern_requests(
            self._spellings.respell_batch(batch),
            self._stats.limits_reached,
            is_proxied=self._is_proxied,
        )
        event_time_ms = self.clock.time_ms or 0
        is_late = batch.times < event_time_ms - self._lateness_ms
        self._stats.late_lines += int(np.count_nonzero(is_late))
        if self._is_limited:  # only a stream can be sent again
            request_count, watermark_ms = requests.size, event_time_ms - self._lateness_ms
            requests = self._resend_filter.remove_resent_requests(requests, watermark_ms)
            self._stats.resent_requests += request_count - requests.size
        self._sessionizer.add_requests(requests, event_time_ms)
        for stream, times in stream_times:
            if outlier_count := self.clock.observe_times(stream, times, now):
                self._stats.limits_reached[PipelineLimit.FUTURE_LINES] += outlier_count
        return requests

    def advance_time(self, lag: Mapping[str, int], connected: bool, now: float) -> None:
        """Advance event time, close the sessions behind the watermark, and slide the window.

        `lag` maps every stream to its amount of unread input. While `connected` is False, event
        time does not move.
        """
        self.clock.advance_time(lag, connected, now)
        settings = self._session_settings
        if self.clock.idle_seconds > settings.timeout + settings.lateness:
            self.close_all_sessions()
        elif self.clock.time_ms is not None:
            watermark_ms = self.clock.time_ms - self._lateness_ms
            self.store_sessions(self._sessionizer.close_sessions(watermark_ms, self.names))
        if self._is_limited:
            self._enforce_limits()
            self._blocked_streams = set()
            if (
                self._has_directory
                and self._window.partitions.unwritten_byte_count > MAX_UNWRITTEN_BYTES
            ):
                self._blocked_streams = set(lag)
                self._stats.limits_reached[PipelineLimit.UNWRITTEN_PARTITIONS] += 1
            self._reporter.update_counts(self._stats.limits_reached, now)

    def close_all_sessions(self) -> None:
        """Close every open session, regardless of the watermark."""
        self._resend_filter.record_early_close()
        self.store_sessions(self._sessionizer.close_sessions(MAX_TIME_MS, self.names))

    def get_streams_to_pause(self) -> set[str]:
        """Return the streams that lead by more than the session timeout, under memory pressure.

        Reading ahead never changes a result, but it keeps more sessions open. All streams pause
        while too many partitions are in memory because they cannot be written.
        """
        if self._blocked_streams:
            return self._blocked_streams
        if self._sessionizer.request_count <= BACKPRESSURE_REQUEST_COUNT:
            return set()
        return self.clock.find_leading_streams(self._session_settings.timeout.milliseconds)

    def get_recent_pages(self, visitors: UInt64Array, max_length: int) -> Sessions:
        """Return the last `max_length` pages of each visitor's latest open session, if any."""
        return self._sessionizer.get_recent_pages(visitors, max_length, self.names)

    def freeze_window(self) -> FrozenWindow:
        """Return an immutable view of the window, which another thread may read."""
        group_ids = self._names.groups.group_ids if self._names.groups else None
        return self._window.freeze_contents(self.names, group_ids)

    def record_upstream_events(
        self, gap_count: int = 0, limits_reached: Mapping[str, int] | None = None
    ) -> None:
        """Add the source's gaps and the parser's limit counts to the checkpointed totals."""
        self._stats.gaps += gap_count
        self._stats.limits_reached.update(limits_reached)

    def get_stats(self) -> PipelineStats:
        """Return a copy of the totals, with current gauges."""
        stats = copy.deepcopy(self._stats)
        stats.event_time = None if self.clock.time_ms is None else self.clock.time_ms / 1000
        stats.open_sessions = self._sessionizer.visitor_count
        stats.window_sessions = self._window.session_count
        stats.window_views = self._window.view_count
        stats.window_bytes = self._window.byte_count
        stats.pages = self._names.interner.size
        stats.active_limits = self._reporter.describe_limits(
            self._window.narrowing_limit, self._window.cutoff
        )
        return stats

    def export_state(self) -> tuple[dict[str, Any], CheckpointBlocks]:
        """Return metadata as JSON values, and arrays that the pipeline never modifies afterwards.

        The keys of both are part of the state format.
        """
        window_metadata, blocks = self._window.export_state()
        resend_metadata, resend_blocks = self._resend_filter.export_state()
        blocks |= resend_blocks
        metadata = {
            "resend_filter": resend_metadata,
            "window": window_metadata,
            "clock": self.clock.export_state(),
            "hosts": dict(self._spellings.hosts_by_site),
            "counts": self._stats.export_totals(),
        }
        return (
            metadata,
            blocks | self._names.interner.export_blocks() | self._sessionizer.export_blocks(),
        )

    def restore_state(self, metadata: Mapping[str, Any], blocks: CheckpointBlocks) -> None:
        """Load the result of `export_state` into an empty pipeline, consuming `blocks`.

        The page groups and limits of this pipeline's settings apply to the restored state. Raise
        `DamagedPartitionError` if a partition file is missing or has been changed.
        """
        self._names.restore_blocks(blocks)
        self._spellings = HostSpellings(metadata.get("hosts"))
        if "hosts" not in metadata:  # state format 1: continue with the stored names' spellings
            name_ids = np.flatnonzero(self.names.length).astype(np.int32)
            self._spellings.register_pages(self.names, name_ids)
        self._sessionizer.restore_blocks(blocks)
        self._window.restore_state(metadata["window"], blocks)
        self.clock.restore_state(metadata["clock"])
        self._resend_filter.restore_state(metadata.get("resend_filter", {}), blocks)
        self._stats = PipelineStats.from_totals(metadata["counts"])
        self._reporter.ignore_counts(self._stats.limits_reached)
        self._limiter.record_restored_state()
        if self._is_limited:
            self._enforce_limits()
        self._record_clients(self.freeze_window().parts[0].client)

    @property
    def _is_proxied(self) -> bool:
        """Whether the log has so few client addresses that they may all belong to proxies."""
        return len(self._clients) <= MAX_PROXY_COUNT

    def _record_clients(self, clients: UInt32Array) -> None:
        if self._is_proxied:
            self._clients.update(np.unique(clients)[: MAX_PROXY_COUNT + 1].tolist())

    def store_sessions(self, batch: ClosedBatch) -> None:
        """Add closed sessions to the window in order of their end, and count their outcomes."""
        self._stats.embedded_requests += batch.embedded_count
        if self.dropped_parts is not None:
            self.dropped_parts.append(batch.dropped_sessions)
        if self._session_settings.split == "forward-references":
            batch = batch._replace(sessions=split_closed_sessions(batch.sessions))
        # Trends and the hint model take the window's last sessions for its newest.
        batch = batch._replace(sessions=sort_by_end(batch.sessions))
        limit = (
            PipelineLimit.NEW_ARCS_REFUSED
            if self._window.links.is_full
            else PipelineLimit.CLIENT_ARCS
        )
        if self.on_sessions:
            groups = self._names.groups
            self.on_sessions(batch.sessions, self.names, groups.group_ids if groups else None)
        expired_count, refused_count = self._window.add_sessions(batch, is_proxied=self._is_proxied)
        if refused_count:
            self._stats.limits_reached[limit] += refused_count
        outcomes = Counter(batch.verdict_counts) + Counter({"outside_window": expired_count})
        self._stats.sessions += outcomes - Counter({"kept": expired_count})

    def _enforce_limits(self) -> None:
        """Close sessions early, then slide the window and evict, until no limit is exceeded."""
        sessionizer, limits_reached = self._sessionizer, self._stats.limits_reached
        event_time_ms = self.clock.time_ms or 0
        for name, limit in (
            (PipelineLimit.OPEN_SESSION_MEMORY, self._open_limit._replace(max_visitor_count=None)),
            (PipelineLimit.MAX_OPEN, self._open_limit),
        ):
            while sessionizer.exceeds_limit(limit):
                batch = sessionizer.close_excess_sessions(limit, event_time_ms, self.names)
                self._resend_filter.record_early_close()
                limits_reached[name] += sum(batch.verdict_counts.values()) or 1
                self.store_sessions(batch)
        self._limiter.enforce_limits(event_time_ms // 1000, limits_reached)
        if (hour := event_time_ms // 1000 // HOUR_SECONDS) > self._quota_hour:
            elapsed_seconds = (hour - self._quota_hour) * HOUR_SECONDS if self._quota_hour else 0
            for quota in (
                self._names.page_quota,
                self._names.attribute_quota,
                self._window.links.quota,
            ):
                quota.decay_usage(elapsed_seconds / self._duration_seconds)
            self._quota_hour = hour
