"""Expands path patterns, and groups rotated log files into streams by their names."""

import contextlib
import functools
import glob
import os
import re
import stat
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from graphmine_stream.errors import UserError
from graphmine_stream.io.compression import COMPRESSED_SUFFIXES

_DATE_PATTERN = r"(?:19|20)\d\d-?\d\d-?\d\d(?:[-T_.:]?\d)*|\d{10}"
# Generations with the other suffixes are listed too, so that the daemon can say that it skips them.
_ARCHIVE_SUFFIXES = (*COMPRESSED_SUFFIXES, ".zip", ".7z", ".lz4", ".lzo", ".lz", ".lzma", ".Z")
_COMPRESSION_PATTERN = "|".join(map(re.escape, _ARCHIVE_SUFFIXES))
# Matches every name. Examples: access.log.2.gz, access.log-20270101, access-2027-01-01.log.
_FILE_NAME = re.compile(
    r"(?P<stem>.+?)"
    rf"(?:\.(?P<number>\d{{1,3}})|[-._](?P<date>{_DATE_PATTERN})(?P<extension>\.[a-z]+)??)?"
    rf"(?:{_COMPRESSION_PATTERN})?",
    re.DOTALL,
)


class FileInfo(NamedTuple):
    """One generation of a log, as it was when its directory was scanned."""

    path: Path
    stream: str  # the path without its rotation number, date and compression suffix
    is_active: bool  # whether it is the newest generation, which the server appends to
    inode: int
    size: int  # bytes on disk
    modified_at: float  # seconds since the Unix epoch

    @property
    def is_compressed(self) -> bool:
        return self.path.suffix in COMPRESSED_SUFFIXES


def find_log_files(patterns: Iterable[str]) -> list[FileInfo]:
    """Return the files that match `patterns` and their rotated generations.

    The result is ordered by stream, and oldest first within a stream. A file with several names
    appears once. Raises UserError if a pattern is "-" or names something other than a regular file.
    """
    generations_by_stream = defaultdict(list)
    for path in _collect_paths(patterns):
        stream, sort_key = _parse_generation(path)
        generations_by_stream[stream].append((sort_key, path))
    files: dict[tuple[int, int], FileInfo] = {}  # by device and inode
    for stream, generations in sorted(generations_by_stream.items()):
        paths = [path for _, path in sorted(generations)]
        for path in paths:
            with contextlib.suppress(FileNotFoundError):
                status = path.stat()
                if stat.S_ISREG(status.st_mode):
                    is_active = path == paths[-1] and path.suffix not in _ARCHIVE_SUFFIXES
                    info = FileInfo(
                        path, stream, is_active, status.st_ino, status.st_size, status.st_mtime
                    )
                    files.setdefault((status.st_dev, status.st_ino), info)
    return list(files.values())


def _collect_paths(patterns: Iterable[str]) -> set[Path]:
    """Return the paths that match `patterns`, and the rotated generations next to them."""
    matches = {path for pattern in patterns for path in _expand_pattern(pattern)}
    paths = set(matches)
    for directory in {path.parent for path in matches}:
        with contextlib.suppress(OSError):
            paths.update(
                path for path in directory.iterdir() if Path(_parse_generation(path)[0]) in matches
            )
    # While a file is being compressed, the original still exists and the output is incomplete.
    return {
        path
        for path in paths
        if path.suffix not in _ARCHIVE_SUFFIXES
        or (original := path.with_suffix("")) not in paths
        or not original.exists()
    }


def _expand_pattern(pattern: str) -> list[Path]:
    """Return the absolute paths that match `pattern`. A literal path need not exist."""
    path = Path(os.path.normpath(Path(pattern).expanduser().absolute()))
    if pattern == "-" or (path.exists() and not path.is_file()):
        raise UserError(
            f"files.paths: {pattern} is not a regular file; specify files, as in logs/*.log"
        )
    if path.exists() or glob.escape(pattern) == pattern:
        return [path]
    return [Path(match) for match in glob.glob(str(path), recursive=True)]  # noqa: PTH207


@functools.lru_cache(maxsize=65_536)  # each scan asks for the same paths
def _parse_generation(path: Path) -> tuple[str, tuple[int, bool, str]]:
    """Return the file's stream, and a key that sorts the older generations of a stream first."""
    match = _FILE_NAME.fullmatch(path.name)
    assert match
    stream = path.with_name(match["stem"] + (match["extension"] or ""))
    number = int(match["number"] or -1)
    return str(stream), (-number, not match["date"], match["date"] or "")
