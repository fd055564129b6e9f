"""Reads complete lines from one log file, across renaming and compression.

A file is identified by its head: its first HEAD_BYTES after decompression. The head survives
renaming, copying and compression. An inode is not an identity: truncation keeps it, and a new
file may reuse one.

A server that does not open its log for appending keeps its offset after copytruncate, so the file
then starts with a hole of NUL bytes. The head and the lines begin after that hole.
"""

import contextlib
import hashlib
import io
import os
import time

import msgspec

from graphmine_stream.io.block_reader import frame_lines
from graphmine_stream.io.compression import (
    CorruptFileError,
    open_by_suffix,
    read_until_truncation,
    translate_codec_errors,
)
from graphmine_stream.io.csv_exports import convert_csv_rows, detect_csv_layout
from graphmine_stream.io.file_types import HEAD_BYTES, require_line_feeds, require_text
from graphmine_stream.io.rotation import FileInfo
from graphmine_stream.parsing.settings import LogSettings

MAX_SKIP_BYTES = 16 << 20  # decompressed per read, while seeking to a stored offset
# A server may write to a rotated file until it has reopened its log.
ROTATION_GRACE_SECONDS = 5
_HOLE_PREFIX = bytes(4)  # UTF-32 text starts with fewer NUL bytes


class FileReplacedError(Exception):
    """The file no longer contains the bytes that were read from it. Scan for it again."""


class FilePosition(msgspec.Struct):
    """How far one file has been read. Checkpoints store it, so each `name` must not change."""

    stream: str = msgspec.field(name="stream", default="")
    inode: int = msgspec.field(name="inode", default=0)
    # Of the bytes from `hole_bytes` to `offset`, at most HEAD_BYTES.
    head_digest: str = msgspec.field(name="digest", default="")
    # In decompressed bytes.
    offset: int = msgspec.field(name="offset", default=0)
    # The size on disk at which a rotated file was read to its end; -1 until then.
    finished_size: int = msgspec.field(name="finished_size", default=-1)
    # Whether `offset` is inside an overlong line, the rest of which is to be skipped.
    in_long_line: bool = msgspec.field(name="in_long_line", default=False)
    hole_bytes: int = msgspec.field(name="hole_bytes", default=0)

    @property
    def consumed_bytes(self) -> int:
        """The size of the lines that were read."""
        return self.offset - self.hole_bytes

    def matches_file(self, info: FileInfo, head: bytes) -> bool:
        """Return whether the file contains the bytes that were read up to this position."""
        if info.is_active and info.size < self.offset:
            return False
        digest = _compute_digest(head[: self.consumed_bytes])
        return self.consumed_bytes > 0 and digest == self.head_digest


def read_head(info: FileInfo) -> bytes:
    """Return the file's head. For a corrupt compressed file, return its first raw bytes.

    Raises UnsupportedFileError for an archive, UTF-16 or CR line ends, OSError if the file is
    unreadable, and CorruptFileError if a compressed file is invalid but may still be being
    written.
    """
    try:
        with translate_codec_errors(), open_by_suffix(info.path) as file:
            head = _read_after_hole(file)
    except CorruptFileError:
        if not _is_past_grace_period(info.modified_at):
            raise
        with info.path.open("rb") as raw_file:
            return raw_file.read(HEAD_BYTES)
    require_text(head, info.path)
    require_line_feeds(head, info.path)
    return head


def _read_after_hole(file: io.FileIO | io.BufferedIOBase) -> bytes:
    """Return the first HEAD_BYTES that follow any NUL bytes at the start of `file`."""
    data = file.read(HEAD_BYTES)
    if not data.startswith(_HOLE_PREFIX):
        return data
    if isinstance(file, io.FileIO) and not data.strip(b"\0"):
        with contextlib.suppress(OSError):
            file.seek(file.tell(), os.SEEK_DATA)
    while data and not (data := data.lstrip(b"\0")):
        data = file.read(MAX_SKIP_BYTES)
    return (data + file.read(HEAD_BYTES))[:HEAD_BYTES]


def _is_past_grace_period(changed_at: float) -> bool:
    return abs(time.time() - changed_at) > ROTATION_GRACE_SECONDS


def _compute_digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=12).hexdigest()


class FileTailer:
    """Reads one file from `position` on, and updates `position`. Does blocking disk I/O."""

    def __init__(
        self, info: FileInfo, head: bytes, position: FilePosition, log_settings: LogSettings
    ) -> None:
        self.info, self.head, self.position = info, head, position
        self._log_settings = log_settings
        if position.inode != info.inode:
            position.inode, position.finished_size = info.inode, -1
        position.stream = info.stream
        self._file: io.FileIO | io.BufferedIOBase | None = None
        self._partial_line = b""  # read from the file, but beyond `position.offset`
        self._idle_size = -1  # the file's size when it was closed with nothing to read

    @property
    def is_open(self) -> bool:
        return self._file is not None

    @property
    def is_finished(self) -> bool:
        """Whether this is a rotated file that was read to its end and has not grown since."""
        return self.info.size == self.position.finished_size and not self.info.is_active

    @property
    def unread_bytes(self) -> int:
        """The unread bytes on disk, excluding a partial last line that may yet be completed."""
        size = os.fstat(self._file.fileno()).st_size if self._file else self.info.size
        if size == self.position.finished_size or self._is_idle:
            return 0
        if self.info.is_compressed:
            consumed_bytes = os.lseek(self._file.fileno(), 0, os.SEEK_CUR) if self._file else 0
            return max(1, size - consumed_bytes)
        return max(0, size - self._read_offset)

    @property
    def _read_offset(self) -> int:
        return self.position.offset + len(self._partial_line)

    @property
    def _is_idle(self) -> bool:
        """Whether the file has not grown since `release_descriptor`."""
        return not self._file and self.info.is_active and self.info.size == self._idle_size

    def is_same_file(self, info: FileInfo, head: bytes) -> bool:
        """Return whether a file with this tailer's inode has only grown or been renamed."""
        was_truncated = info.is_active and info.size < self._read_offset
        return (
            head.startswith(self.head)
            and info.is_compressed == self.info.is_compressed
            and not was_truncated
        )

    @translate_codec_errors()
    def read_lines(self, max_bytes: int) -> bytes:
        """Read up to `max_bytes`, and return the lines that this completes; CSV rows as JSON.

        The result may be empty even if `unread_bytes` is positive. Raises FileReplacedError,
        OSError or CorruptFileError.
        """
        if self.is_finished or self._is_idle:
            return b""
        file = self._file or self._open_file()
        skip_bytes = self.position.offset - file.tell()
        if skip_bytes > 0 and file.read(min(skip_bytes, MAX_SKIP_BYTES)):
            return b""
        is_plain = isinstance(file, io.FileIO)
        if data := file.read(max_bytes) if is_plain else read_until_truncation(file, max_bytes):
            if not (data := self._skip_hole(data)):
                return b""
            if is_plain:
                self._verify_head(file.fileno())
            return self._consume_data(data)
        status = os.fstat(file.fileno())  # `info` is stale if the file matches no pattern any more
        if not self._is_complete(status.st_ctime):
            return b""
        last_line = self._consume_data(b"", is_file_end=True)
        self.position.finished_size = status.st_size
        self.close()
        return last_line

    def release_descriptor(self) -> None:
        """Close the file. It is reopened when it has unread bytes."""
        self._idle_size = -1 if self.unread_bytes else self._read_offset
        self.close()

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file, self._partial_line = None, b""

    def _open_file(self) -> io.FileIO | io.BufferedIOBase:
        self._file = open_by_suffix(self.info.path)
        if os.fstat(self._file.fileno()).st_ino != self.info.inode:
            raise FileReplacedError(f"{self.info.path} no longer has inode {self.info.inode}")
        if not self.info.is_compressed:
            self._file.seek(self.position.offset)
        return self._file

    def _skip_hole(self, data: bytes) -> bytes:
        """Return `data` without the NUL bytes that precede the file's first line."""
        if self._read_offset > self.position.hole_bytes:
            return data
        remainder = data.lstrip(b"\0")
        self.position.hole_bytes = self.position.offset = (
            self._read_offset + len(data) - len(remainder)
        )
        return remainder

    def _verify_head(self, descriptor: int) -> None:
        """Update `head`. Call it after a read, to detect a truncation at any time before."""
        head = os.pread(descriptor, HEAD_BYTES, self.position.hole_bytes)
        if not head.startswith(self.head):
            raise FileReplacedError(f"the first bytes of {self.info.path} have changed")
        self.head = head

    def _is_complete(self, changed_at: float) -> bool:
        """Return whether nothing more will be appended to the file."""
        if self.info.is_compressed:
            return True
        return not self.info.is_active and _is_past_grace_period(changed_at)

    def _consume_data(self, data: bytes, *, is_file_end: bool = False) -> bytes:
        """Return the lines that `data` completes, advance `position`, and buffer the remainder."""
        position, data = self.position, self._partial_line + data
        is_file_start = not position.consumed_bytes
        lines, consumed_bytes, position.in_long_line = frame_lines(
            data,
            is_file_start=is_file_start,
            in_long_line=position.in_long_line,
            is_file_end=is_file_end,
        )
        self._partial_line = data[consumed_bytes:]
        position.offset += consumed_bytes
        position.head_digest = _compute_digest(self.head[: position.consumed_bytes])
        if lines and (layout := detect_csv_layout(self.head, self._log_settings)):
            return convert_csv_rows(lines, layout, is_file_start=is_file_start)
        return lines
