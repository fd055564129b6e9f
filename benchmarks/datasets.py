"""Generated and repeated inputs that several suites share."""

import copy
import datetime
import functools
import gzip
import hashlib
import itertools
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import WORK_DIRECTORY, get_data_directory
from graphmine_stream.datatypes.sessions import ClosedSessions
from graphmine_stream.synthetic.shop.traffic import TrafficGenerator
from graphmine_stream.windowing.settings import WindowSettings
from graphmine_stream.windowing.views import WindowView

START_SECONDS = 1_790_812_800  # 2026-10-01T00:00Z
HOUR_SECONDS = 3_600

_DATE_FORMAT = "%d/%b/%Y"
_REGULAR_LINE = re.compile(
    rb'(\S+) - - \[(\d\d/\w{3}/\d{4})(:\S+ \S+\] "[^"\\]+" \d+ \S+(?: "[^"\\]+")*\n)'
)


def resample_window(window: WindowView, session_count: int) -> WindowView:
    """Return `window` with `session_count` sessions drawn from its own, in whole partitions."""
    sessions, rng = ClosedSessions.concatenate_all(window.parts), np.random.default_rng(1)
    partition_size = WindowSettings().partition_size
    parts = tuple(
        sessions.take_sessions(rng.integers(sessions.size, size=partition_size))
        for _ in range(session_count // partition_size)
    )
    return copy.replace(window, parts=parts)


def ensure_combined_log(line_count: int, seed: int = 1) -> Path:
    """Return a Combined-format log of a 20,000-page shop, with about 880,000 lines per day.

    The file is generated on first use and cached in `WORK_DIRECTORY`.
    """
    create_generator = functools.partial(
        TrafficGenerator, seed, page_count=20_000, sessions_per_second=0.5
    )
    # The digest of a sample is in the file name, so a change to the generator invalidates it.
    sample = create_generator().generate_lines(START_SECONDS, START_SECONDS + 600)
    digest = hashlib.sha256(sample).hexdigest()[:8]
    generator = create_generator()
    batches = (
        generator.generate_lines(start, start + HOUR_SECONDS).splitlines(keepends=True)
        for start in itertools.count(START_SECONDS, HOUR_SECONDS)
    )
    return _ensure_log(f"combined-{line_count}-{seed}-{digest}.log", batches, line_count)


def ensure_repeated_log(name: str, line_count: int) -> Path:
    """Return the public log `name`, repeated to `line_count` lines and cached in `WORK_DIRECTORY`.

    Each repetition has later dates and other client addresses. The few lines that a CSV reader
    cannot split, such as those with an escaped quote, are left out.
    """
    source_path = get_data_directory() / "logs" / f"{name}.log.gz"
    return _ensure_log(f"{name}-{line_count}.log", _repeat_log(source_path), line_count)


def ensure_gzip_files(log_path: Path, lines_per_file: int) -> list[Path]:
    """Return `log_path` as gzip files of `lines_per_file` lines, cached in `WORK_DIRECTORY`."""
    directory = WORK_DIRECTORY / f"{log_path.stem}-by-{lines_per_file}"
    if not directory.exists():
        temporary_directory = Path(tempfile.mkdtemp(dir=WORK_DIRECTORY))
        with log_path.open("rb") as file:
            for index, lines in enumerate(itertools.batched(file, lines_per_file, strict=False)):
                content = gzip.compress(b"".join(lines), compresslevel=6)
                (temporary_directory / f"{index:05}.log.gz").write_bytes(content)
        temporary_directory.replace(directory)
    return sorted(directory.iterdir())


def _repeat_log(path: Path) -> Iterator[list[bytes]]:
    with gzip.open(path) as file:
        rows = [match.groups() for match in map(_REGULAR_LINE.fullmatch, file) if match]
    dates = {row[1]: datetime.date.strptime(row[1].decode(), _DATE_FORMAT) for row in rows}
    period = max(dates.values()) - min(dates.values()) + datetime.timedelta(days=1)
    for index in itertools.count():
        network = b"%d.%d." % (240 + index // 256, index % 256)  # reserved, like 198.18.0.0/15
        shifted = {
            text: (date + index * period).strftime(_DATE_FORMAT).encode()
            for text, date in dates.items()
        }
        yield [
            b"%s - - [%s%s" % (client.replace(b"198.18.", network), shifted[date], remainder)
            for client, date, remainder in rows
        ]


def _ensure_log(file_name: str, batches: Iterable[list[bytes]], line_count: int) -> Path:
    """Write the first `line_count` lines of `batches`, unless the file exists. Return its path."""
    path = WORK_DIRECTORY / file_name
    if not path.exists():
        WORK_DIRECTORY.mkdir(exist_ok=True)
        temporary_path = path.with_suffix(f".{os.getpid()}")
        with temporary_path.open("wb") as file:
            file.writelines(itertools.islice(itertools.chain.from_iterable(batches), line_count))
        temporary_path.replace(path)
    return path
