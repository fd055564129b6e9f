"""Matches files to their stored positions while rotation renames, copies and compresses them."""

import bisect
import logging
import math
import time
from collections.abc import Iterable, Set
from dataclasses import dataclass
from pathlib import Path

from graphmine_daemon.sources.files.tailer import (
    FilePosition,
    FileReplacedError,
    FileTailer,
    read_head,
)
from graphmine_stream.errors import UnsupportedFileError
from graphmine_stream.io.compression import CorruptFileError
from graphmine_stream.io.rotation import FileInfo, find_log_files
from graphmine_stream.parsing.settings import LogSettings

logger = logging.getLogger(__name__)

SCAN_INTERVAL_SECONDS = 0.5  # between scans for new and rotated files
MAX_SCAN_CPU_FRACTION = 0.05  # of one core; with thousands of files, this lengthens the interval
# A scan that decompresses the heads of renamed files is slow, but the next one is not.
MAX_SCAN_INTERVAL_SECONDS = 10
TARGET_READ_BYTES = 2 << 20  # per call of `read_chunks`, for all streams together
MIN_STREAM_READ_BYTES = 64 << 10  # the lower bound of one stream's share of that
MAX_OPEN_FILE_COUNT = 256  # above this, the file that has been idle longest is closed
# A file that disappears and returns resumes at its position if it returns within the retention
# time, or if it is among the MIN_RETAINED_ORPHAN_COUNT files that disappeared last.
ORPHAN_RETENTION_SECONDS = 3600
MIN_RETAINED_ORPHAN_COUNT = 1_000
GAP_REPORT_DELAY_SECONDS = 1  # a file may be missing for a moment during rotation


@dataclass(eq=False)
class _OrphanedPosition:
    """A position that matches no file at present."""

    position: FilePosition
    orphaned_at: float  # monotonic seconds
    may_have_unread_data: bool
    head: bytes = b""  # empty for a position that comes from a checkpoint

    def matches_file(self, info: FileInfo, head: bytes) -> bool:
        # The copy that copytruncate makes may be shorter than what was read from the original.
        is_short_copy = bool(head) and not info.is_active and self.head.startswith(head)
        return is_short_copy or self.position.matches_file(info, head)


class FileTracker:
    """Tails the files that match `patterns`. Does blocking disk I/O; use it from one thread only.

    Attributes:
        errors: Why each unreadable file cannot be read. Every scan retries them.
        next_scan_at: When the caller should call `scan_files`, in monotonic seconds.
    """

    def __init__(
        self, patterns: Iterable[str], positions: Iterable[FilePosition], log_settings: LogSettings
    ) -> None:
        self.errors: dict[Path, str] = {}
        self.next_scan_at = -math.inf
        self._patterns, self._log_settings = patterns, log_settings
        self._skipped_inodes: set[int] = set()  # of rotated files of an unsupported type
        self._tailers: list[FileTailer] = []  # oldest first within a stream
        self._unfinished_tailers: list[FileTailer] = []  # of those, as of the last scan
        self._zero_lag: dict[str, int] = {}  # for every stream
        self._orphans = [
            _OrphanedPosition(position, time.monotonic(), position.finished_size < 0)
            for position in positions
        ]
        self._open_tailers: dict[FileTailer, None] = {}  # ordered by when each last had new data
        self._gaps: list[str] = []

    @property
    def positions(self) -> list[FilePosition]:
        """The positions to store in a checkpoint. Later reads mutate them."""
        positions = [orphan.position for orphan in self._orphans]
        positions += [tailer.position for tailer in self._tailers]
        return [position for position in positions if position.consumed_bytes]

    def compute_lag(self) -> dict[str, int]:
        """Return the unread bytes on disk of every stream."""
        lag = dict(self._zero_lag)
        for tailer in self._unfinished_tailers:
            lag[tailer.info.stream] += tailer.unread_bytes
        return lag

    def take_gaps(self) -> list[str]:
        """Return and clear the descriptions of lost data."""
        gaps, self._gaps = self._gaps, []
        return gaps

    def read_chunks(self, paused_streams: Set[str]) -> list[tuple[str, bytes]]:
        """Return pairs of a stream and complete lines from its oldest file with unread data."""
        lagging_stream_count = sum(
            lag > 0 and stream not in paused_streams for stream, lag in self.compute_lag().items()
        )
        max_bytes = max(MIN_STREAM_READ_BYTES, TARGET_READ_BYTES // max(1, lagging_stream_count))
        chunks, skipped_streams, remaining_bytes = [], set(paused_streams), TARGET_READ_BYTES
        for tailer in self._unfinished_tailers:
            if remaining_bytes <= 0:
                break
            stream = tailer.info.stream
            if stream in skipped_streams or tailer.info.path in self.errors:
                continue
            if lines := self._read_lines(tailer, max_bytes):
                chunks.append((stream, lines))
                remaining_bytes -= len(lines)
            if lines or tailer.unread_bytes:
                skipped_streams.add(stream)  # its newer generations must wait for this one
        return chunks

    def scan_files(self) -> None:
        """List the files again, and match each with its tailer or with an orphaned position."""
        self.next_scan_at, self.errors = time.monotonic() + SCAN_INTERVAL_SECONDS, {}
        cpu_start = time.thread_time()
        previous_tailers = {tailer.info.inode: tailer for tailer in self._tailers}
        heads = self._read_heads(previous_tailers)
        tailers = {}
        for info, head in heads.items():
            tailer = previous_tailers.get(info.inode)
            if tailer and tailer.is_same_file(info, head):
                del previous_tailers[info.inode]
                tailer.info, tailers[info] = info, tailer
        listed_inodes = {info.inode for info in heads}
        missing_tailers = {
            self._add_orphan(tailer, is_overwritten=inode in listed_inodes): tailer
            for inode, tailer in previous_tailers.items()
        }
        self._resume_orphans(heads, tailers)
        self._add_new_files(heads, tailers)
        self._tailers = self._select_drainable(missing_tailers, listed_inodes)
        self._tailers += [tailers[info] for info in heads if info in tailers]
        self._open_tailers = {tailer: None for tailer in self._open_tailers if tailer.is_open}
        self._report_lost_files()
        self._evict_orphans()
        self._unfinished_tailers = [tailer for tailer in self._tailers if not tailer.is_finished]
        self._zero_lag = {tailer.info.stream: 0 for tailer in self._tailers}
        cpu_seconds = time.thread_time() - cpu_start
        interval_seconds = min(cpu_seconds / MAX_SCAN_CPU_FRACTION, MAX_SCAN_INTERVAL_SECONDS)
        self.next_scan_at += max(0, interval_seconds - SCAN_INTERVAL_SECONDS)

    def close(self) -> None:
        for tailer in self._tailers:
            tailer.close()

    def _read_lines(self, tailer: FileTailer, max_bytes: int) -> bytes:
        """Read from `tailer`. On an error, record it, close the file and return no lines."""
        try:
            if tailer.unread_bytes:
                self._open_tailers.pop(tailer, None)  # reinserted last, as the most recently used
            lines = tailer.read_lines(max_bytes)
            self._limit_open_files(tailer)
            return lines
        except FileReplacedError, FileNotFoundError:
            self.next_scan_at = -math.inf
        except CorruptFileError as error:
            self._gaps.append(f"{tailer.info.path} is corrupt ({error}); the rest is skipped")
            tailer.position.finished_size = tailer.info.size
        except OSError as error:
            self.errors[tailer.info.path] = str(error)
        tailer.close()
        return b""

    def _limit_open_files(self, tailer: FileTailer) -> None:
        """Register `tailer` if it is open, and enforce MAX_OPEN_FILE_COUNT."""
        if tailer.is_open:
            self._open_tailers.setdefault(tailer)
        if len(self._open_tailers) > MAX_OPEN_FILE_COUNT:
            least_recent = next(iter(self._open_tailers))
            del self._open_tailers[least_recent]
            least_recent.release_descriptor()

    def _read_heads(self, tailers_by_inode: dict[int, FileTailer]) -> dict[FileInfo, bytes]:
        """Return the head of each readable file, in the order of `find_log_files`."""
        heads = {}
        for info in find_log_files(self._patterns):
            tailer = tailers_by_inode.get(info.inode)
            try:
                heads[info] = tailer.head if tailer and tailer.info == info else read_head(info)
            except FileNotFoundError:
                self.next_scan_at = -math.inf
            except UnsupportedFileError as error:
                if info.is_active:
                    raise
                if info.inode not in self._skipped_inodes:
                    self._skipped_inodes.add(info.inode)
                    logger.warning("Skipping a rotated file: %s", error)
            except (OSError, CorruptFileError) as error:
                self.errors[info.path] = str(error)
        return heads

    def _add_orphan(self, tailer: FileTailer, *, is_overwritten: bool) -> _OrphanedPosition:
        # The size of a truncated file no longer shows what was unread; only its copy does.
        was_truncated = (
            is_overwritten and tailer.info.is_active and tailer.position.consumed_bytes > 0
        )
        has_unread_data = tailer.unread_bytes > 0 or was_truncated
        orphan = _OrphanedPosition(tailer.position, time.monotonic(), has_unread_data, tailer.head)
        self._orphans.append(orphan)
        return orphan

    def _resume_orphans(
        self, heads: dict[FileInfo, bytes], tailers: dict[FileInfo, FileTailer]
    ) -> None:
        """Add to `tailers` each file that matches an orphaned position.

        A file with the position's inode has priority, and then a rotated file over an active one.
        """
        for requires_same_inode in (True, False):
            for info in sorted(heads, key=lambda info: info.is_active):
                matching_orphans = (
                    orphan
                    for orphan in self._orphans
                    if (orphan.position.inode == info.inode or not requires_same_inode)
                    and orphan.matches_file(info, heads[info])
                )
                if info not in tailers and (orphan := next(matching_orphans, None)):
                    self._orphans.remove(orphan)
                    tailers[info] = FileTailer(
                        info, heads[info], orphan.position, self._log_settings
                    )

    def _add_new_files(
        self, heads: dict[FileInfo, bytes], tailers: dict[FileInfo, FileTailer]
    ) -> None:
        """Add the remaining files to `tailers` at offset 0, except for copies of tailed files.

        Such a copy takes over its original's position once copytruncate truncates the original.
        """
        tailed_heads = sorted(heads[info] for info in tailers)
        for info, head in reversed(heads.items()):
            if info in tailers:
                continue
            index = bisect.bisect_left(tailed_heads, head)
            is_copy = index < len(tailed_heads) and tailed_heads[index].startswith(head)
            if info.is_active or not is_copy:
                tailed_heads.insert(index, head)
                tailers[info] = FileTailer(info, head, FilePosition(), self._log_settings)

    def _select_drainable(
        self, missing_tailers: dict[_OrphanedPosition, FileTailer], listed_inodes: set[int]
    ) -> list[FileTailer]:
        """Return the tailers whose file was deleted or moved but is still open; close the others.

        The returned tailers read their files to the end.
        """
        drainable = []
        for orphan, tailer in missing_tailers.items():
            is_unlisted = tailer.info.inode not in listed_inodes
            if orphan in self._orphans and tailer.is_open and is_unlisted:
                self._orphans.remove(orphan)
                tailer.info = tailer.info._replace(is_active=False)
                drainable.append(tailer)
            else:
                tailer.close()
        return drainable

    def _report_lost_files(self) -> None:
        """Record one gap for each orphaned position whose file may have had unread data."""
        now = time.monotonic()
        for orphan in self._orphans:
            if orphan.may_have_unread_data and now - orphan.orphaned_at > GAP_REPORT_DELAY_SECONDS:
                position = orphan.position
                # Setting `finished_size` keeps a restart from reporting the gap again.
                orphan.may_have_unread_data, position.finished_size = False, 0
                self._gaps.append(
                    f"a file of {position.stream} was removed or overwritten; "
                    f"any data after its byte {position.offset:,} is lost"
                )

    def _evict_orphans(self) -> None:
        now = time.monotonic()
        unexpired = [
            orphan
            for orphan in self._orphans[:-MIN_RETAINED_ORPHAN_COUNT]
            if now - orphan.orphaned_at < ORPHAN_RETENTION_SECONDS
        ]
        self._orphans = unexpired + self._orphans[-MIN_RETAINED_ORPHAN_COUNT:]
