"""Merges any number of log files by time, with bounded memory and few open files.

1. A file *starts* at the earliest time in its first `BLOCK_BYTES`. Event time passes no file's
   start before that file is being read, so the order of the paths changes no session.
2. The first blocks of the files are ingested in the given order, up to `MAX_LEADING_BYTES`. The
   remaining files are *postponed*: each is parsed once to find its start, and is opened again when
   the merge reaches that time. A pipe cannot be read twice, so it is never postponed.
"""

import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from graphmine_stream.io.block_reader import BLOCK_BYTES, ProgressCallback, is_rereadable
from graphmine_stream.io.log_reader import read_log_blocks
from graphmine_stream.io.parallel_parser import ParallelParser, ParsedGroup, StreamBlock
from graphmine_stream.parsing.settings import LogSettings

MAX_LEADING_BYTES = 512 << 20
MAX_GROUP_BLOCK_COUNT = 1024  # well below the number of streams that a parser keeps state for
_KEY_SAMPLE_STRIDE = 61  # bytes; shorter than a line


class LogMerger:
    """Reads and parses files as streams that are named by their paths. An empty block ends one.

    Attributes:
        key: A pseudonym key that is derived from the first blocks. The same input therefore has
            the same hash collisions on each run, and a client cannot predict them.
        lag: 1 for each stream that has begun and not ended in the groups yielded so far.
        max_event_time_ms: The earliest start of a file that has not begun; None if all have.
    """

    def __init__(
        self, paths: Sequence[Path], settings: LogSettings, on_progress: ProgressCallback | None
    ) -> None:
        """Read the first blocks. Raise `UserError` if a file cannot be read."""
        self._settings, self._on_progress = settings, on_progress
        self._open_streams: dict[str, Iterator[memoryview]] = {}
        self.lag: dict[str, int] = {}
        self.max_event_time_ms: int | None = 0
        self._postponed_paths: list[Path] = []
        leading_blocks = self._read_leading_blocks(paths)
        first_groups = list(itertools.islice(_join_groups(leading_blocks), 1))
        self._leading_groups = itertools.chain(iter(first_groups), leading_blocks)
        self.key = _derive_key(itertools.chain.from_iterable(first_groups))

    def merge_files(
        self, parser: ParallelParser, get_stream_time: Callable[[str], float]
    ) -> Iterator[ParsedGroup]:
        """Yield all lines, once. Raise `UserError` if a file cannot be read.

        `get_stream_time` returns the time up to which the caller has ingested a stream.
        """
        yield from self._parse_groups(parser, self._leading_groups)
        start_times = self._find_start_times(parser, self._postponed_paths)
        groups = self._read_in_time_order(dict(start_times), get_stream_time)
        for group in self._parse_groups(parser, groups):
            for stream, _ in group.blocks:
                start_times.pop(stream, None)
            self.max_event_time_ms = next(iter(start_times.values()), None)
            yield group

    def _parse_groups(
        self, parser: ParallelParser, groups: Iterable[list[StreamBlock]]
    ) -> Iterator[ParsedGroup]:
        for group in parser.parse_groups(_join_groups(groups)):
            for stream, block in group.blocks:
                self.lag[stream] = 1
                if not block:
                    del self.lag[stream]
            yield group

    def _read_leading_blocks(self, paths: Sequence[Path]) -> Iterator[list[StreamBlock]]:
        """Yield the first blocks of each file, or else postpone it."""
        byte_count = 0
        for path in dict.fromkeys(paths):
            if byte_count >= MAX_LEADING_BYTES and is_rereadable(path):
                self._postponed_paths.append(path)
                continue
            blocks = self._read_stream(str(path))
            byte_count += count_bytes(blocks)
            yield blocks

    def _find_start_times(self, parser: ParallelParser, paths: Sequence[Path]) -> dict[str, int]:
        """Return the start of each file in milliseconds, earliest first; 0 if it has no time."""
        # With a suffix that no path has, so that the parser's state for the file stays empty.
        groups = (
            _take_blocks(f"{path}\0", read_log_blocks(path, self._settings)) for path in paths
        )
        start_times: dict[str, int] = {}
        for group in parser.parse_groups(_join_groups(groups)):
            for stream, times in group.stream_times:
                if len(times):
                    time_ms = int(times.min())
                    start_times[stream] = min(time_ms, start_times.get(stream, time_ms))
        pairs = sorted((start_times.get(f"{path}\0", 0), str(path)) for path in paths)
        return {stream: time_ms for time_ms, stream in pairs}

    def _read_in_time_order(
        self, start_times: dict[str, int], get_stream_time: Callable[[str], float]
    ) -> Iterator[list[StreamBlock]]:
        """Always read the stream that is furthest behind, which may be a postponed file."""
        for postponed_stream, start_time in start_times.items():
            while self._open_streams:
                stream = min(self._open_streams, key=get_stream_time)
                if get_stream_time(stream) >= start_time:
                    break
                yield self._read_stream(stream)
            yield self._read_stream(postponed_stream)
        while self._open_streams:
            yield self._read_stream(min(self._open_streams, key=get_stream_time))

    def _read_stream(self, stream: str) -> list[StreamBlock]:
        """Return the next blocks of `stream`. It is opened if necessary, and closed at its end."""
        if stream not in self._open_streams:
            reader = read_log_blocks(Path(stream), self._settings, self._on_progress)
            self._open_streams[stream] = reader
        blocks = _take_blocks(stream, self._open_streams[stream])
        if not blocks[-1][1]:
            del self._open_streams[stream]
        return blocks


def _derive_key(blocks: Iterable[StreamBlock]) -> bytes:
    """Return a 16-byte digest of a sample of every line of `blocks`."""
    sample = b"".join(bytes(block[::_KEY_SAMPLE_STRIDE]) for _, block in blocks)
    return hashlib.blake2b(sample, digest_size=16).digest()


def _take_blocks(stream: str, reader: Iterator[memoryview]) -> list[StreamBlock]:
    """Read until the blocks total `BLOCK_BYTES`. If `reader` ends first, add an empty block."""
    blocks: list[StreamBlock] = []
    for block in reader:
        blocks.append((stream, block))
        if count_bytes(blocks) >= BLOCK_BYTES:
            return blocks
    return [*blocks, (stream, memoryview(b""))]


def _join_groups(groups: Iterable[list[StreamBlock]]) -> Iterator[list[StreamBlock]]:
    """Yield lists of about `BLOCK_BYTES`, so that small files share the fixed cost of a batch."""
    joined, byte_count = [], 0
    for blocks in groups:
        joined += blocks
        byte_count += count_bytes(blocks)
        if byte_count >= BLOCK_BYTES or len(joined) >= MAX_GROUP_BLOCK_COUNT:
            yield joined
            joined, byte_count = [], 0
    if joined:
        yield joined


def count_bytes(blocks: Iterable[StreamBlock]) -> int:
    """Return the total size of `blocks`."""
    return sum(len(block) for _, block in blocks)
