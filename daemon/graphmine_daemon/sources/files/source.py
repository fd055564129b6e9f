"""Adapts the blocking `FileTracker` to the asynchronous `Source` protocol."""

import asyncio
import copy
import time
from collections.abc import Set
from concurrent.futures import ThreadPoolExecutor

import msgspec

from graphmine_daemon.config.sources import FileSettings
from graphmine_daemon.sources.base import FetchResult, Positions
from graphmine_daemon.sources.files.tailer import FilePosition
from graphmine_daemon.sources.files.tracker import FileTracker
from graphmine_stream.parsing.settings import LogSettings

POLL_TIMEOUT_SECONDS = 0.25  # a fetch returns no lines after waiting this long
POLL_INTERVAL_SECONDS = 0.02
DISK_TIMEOUT_SECONDS = 0.2  # added to POLL_TIMEOUT_SECONDS before the source counts as disconnected


class FileSource:
    """A `Source` whose streams are logs with their rotated generations.

    All disk I/O runs on one thread. If the disk is slow, `fetch` returns an empty, disconnected
    result, and a later `fetch` returns the result of the read that is in progress.
    """

    def __init__(self, settings: FileSettings, log_settings: LogSettings) -> None:
        self.problem: str | None = None
        self._patterns, self._log_settings = settings.paths, log_settings
        self._executor = ThreadPoolExecutor(1, "files")
        self._pending_read: asyncio.Future[FetchResult] | None = None

    async def start(self, positions: Positions) -> None:
        file_positions = msgspec.convert(positions.get("files", []), list[FilePosition])
        self._tracker = FileTracker(self._patterns, file_positions, self._log_settings)
        self._last_result = FetchResult([], positions, {}, connected=False)

    async def fetch(self, paused_streams: Set[str]) -> FetchResult:
        if not self._pending_read:
            future = self._executor.submit(self._poll_files, frozenset(paused_streams))
            self._pending_read = asyncio.wrap_future(future)
        timeout_seconds = POLL_TIMEOUT_SECONDS + DISK_TIMEOUT_SECONDS
        await asyncio.wait([self._pending_read], timeout=timeout_seconds)
        if not self._pending_read.done():
            return copy.replace(self._last_result, chunks=[], gaps=[], connected=False)
        completed_read, self._pending_read = self._pending_read, None
        self._last_result = completed_read.result()
        return self._last_result

    async def commit(self, positions: Positions) -> None:
        """Do nothing: no external tool monitors the lag of files."""

    async def stop(self) -> None:
        self._executor.submit(self._tracker.close)
        self._executor.shutdown(wait=False)

    def _poll_files(self, paused_streams: Set[str]) -> FetchResult:
        """Block until there are lines, or for POLL_TIMEOUT_SECONDS. Runs on the I/O thread."""
        tracker, deadline = self._tracker, time.monotonic() + POLL_TIMEOUT_SECONDS
        while True:
            if time.monotonic() > tracker.next_scan_at:
                tracker.scan_files()
            chunks = tracker.read_chunks(paused_streams)
            if chunks or time.monotonic() > deadline:
                break
            time.sleep(POLL_INTERVAL_SECONDS)
        lag = tracker.compute_lag()
        self.problem = self._describe_problem(has_streams=bool(lag))
        positions = {"files": msgspec.to_builtins(tracker.positions)}
        return FetchResult([*chunks], positions, lag, bool(lag), tracker.take_gaps())

    def _describe_problem(self, *, has_streams: bool) -> str | None:
        for path, error in self._tracker.errors.items():
            return f"cannot read {path}: {error}"
        return None if has_streams else f"waiting for a file to match {', '.join(self._patterns)}"
