"""`FileSource` under rotation, partial writes, deletion and corruption."""

import bz2
import gzip
import itertools
import json
import lzma
import os
import random
import shutil
from compression import zstd
from pathlib import Path
from types import SimpleNamespace

import pytest

from graphmine_daemon.sources.files import source, tailer, tracker
from graphmine_stream.errors import UserError
from graphmine_stream.parsing.settings import LogSettings
from tests.support.builders.sources import build_numbered_lines, create_file_driver, join_lines

COMPRESSORS = {
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": zstd.compress,
}


@pytest.fixture(autouse=True)
def short_intervals(monkeypatch):
    monkeypatch.setattr(tracker, "SCAN_INTERVAL_SECONDS", 0.005)
    monkeypatch.setattr(source, "POLL_INTERVAL_SECONDS", 0.005)
    monkeypatch.setattr(source, "POLL_TIMEOUT_SECONDS", 0.01)


@pytest.fixture
def log_path(tmp_path):
    return tmp_path / "access.log"


def append_bytes(path, data):
    with path.open("ab") as file:
        file.write(data)


def compress_file(path, suffix):
    path.with_name(path.name + suffix).write_bytes(COMPRESSORS[suffix](path.read_bytes()))
    path.unlink()


def rotate_log(log_path, compression_suffix, *, use_copytruncate, delay_compression):
    """Rotate as logrotate does, yielding after each step that the source could observe."""
    for number in range(60, 0, -1):
        for suffix in ("", compression_suffix):
            if (path := Path(f"{log_path}.{number}{suffix}")).exists():
                path.rename(f"{log_path}.{number + 1}{suffix}")
                yield
    (shutil.copy if use_copytruncate else shutil.move)(log_path, f"{log_path}.1")
    yield
    log_path.write_bytes(b"")
    yield
    for number in (2,) if delay_compression else (2, 1):
        if (path := Path(f"{log_path}.{number}")).exists():
            compress_file(path, compression_suffix)
            yield


@pytest.mark.parametrize("seed", range(32))
async def test_each_line_is_read_once_across_rotations_and_restarts(log_path, seed):
    suffix = list(COMPRESSORS)[seed // 8]
    rng, written_count = random.Random(seed), 0
    pattern = rng.choice([log_path, f"{log_path}*", log_path.with_name("*")])

    def simulate_server():
        nonlocal written_count
        for _ in range(12):
            line_count = rng.choice([0, 1, 3, 900])
            data = join_lines(build_numbered_lines(written_count, written_count + line_count))
            written_count, split_offset = written_count + line_count, rng.randint(0, len(data))
            yield append_bytes(log_path, data[:split_offset])
            yield append_bytes(log_path, data[split_offset:])
            if rng.random() < 0.6:
                yield from rotate_log(
                    log_path, suffix, use_copytruncate=seed % 2, delay_compression=seed % 4 > 1
                )

    server_steps, lines, positions = simulate_server(), [], None
    while next(server_steps, "done") != "done":
        if rng.random() < 0.3:
            async with create_file_driver(pattern, positions) as driver:
                while rng.random() < 0.85:
                    if rng.random() < 0.5:
                        await driver.fetch_once()
                    else:
                        next(server_steps, None)
            lines, positions = lines + driver.lines, driver.positions
    async with create_file_driver(pattern, positions) as driver:
        await driver.fetch_lines(written_count - len(lines))
        await driver.fetch_for_duration(0.05)
    assert lines + driver.lines == build_numbered_lines(0, written_count)


@pytest.mark.parametrize(
    "names",
    [
        ["access.log.10.gz", "access.log.2.gz", "access.log.1"],
        ["access.log.3.gz", "access.log.2.zst", "access.log.1.zst"],
        ["access.log.2.bz2", "access.log.1.xz"],
        ["access.log-20261231.gz", "access.log-20270101.gz", "access.log-20270102"],
        ["access-2026-12-31T23-59-59.999.log.gz", "access-2027-01-01T00-00-00.000.log"],
        ["access.log.2026-12-31", "access.log.2027-01-01"],
    ],
)
async def test_first_start_reads_rotated_files_oldest_first(log_path, names):
    log_path.write_bytes(b"access.log\n")
    for name in [*reversed(names), "access.log.bak", "other.log.1"]:
        encode = COMPRESSORS.get(Path(name).suffix, bytes)
        log_path.with_name(name).write_bytes(encode(name.encode() + b"\n"))
    async with create_file_driver(log_path) as driver:
        await driver.fetch_lines(len(names) + 1)
    expected_lines = [name.encode() for name in [*names, "access.log"]]
    assert driver.lines_by_stream == {str(log_path): expected_lines}


async def test_glob_finds_new_files_and_reads_a_symlinked_file_once(tmp_path):
    (tmp_path / "a.log").write_bytes(b"same\n")
    (tmp_path / "current.log").symlink_to("a.log")
    async with create_file_driver(tmp_path / "**/*.log") as driver:
        await driver.fetch_lines(1)
        (tmp_path / "web").mkdir()
        (tmp_path / "web/b.log").write_bytes(b"same\n")
        await driver.fetch_lines(2)
        await driver.fetch_for_duration(0.05)
    assert driver.lines == [b"same", b"same"]


async def test_partial_line_is_buffered_and_does_not_count_as_lag(log_path):
    log_path.write_bytes(b"\xef\xbb\xbfone\ntw")
    async with create_file_driver(log_path) as driver:
        assert await driver.fetch_lines(1) == [b"one"]
        append_bytes(log_path, b"o\n")
        assert await driver.fetch_lines(2) == [b"one", b"two"]


async def test_rotated_file_yields_late_lines_and_an_unterminated_last_line(log_path, monkeypatch):
    monkeypatch.setattr(tailer, "ROTATION_GRACE_SECONDS", 600)
    log_path.write_bytes(b"one\n")
    async with create_file_driver(log_path) as driver:
        await driver.fetch_lines(1)
        rotated_path = log_path.rename(f"{log_path}.1")
        log_path.write_bytes(b"two\n")
        await driver.fetch_lines(2)
        append_bytes(rotated_path, b"late\nlast")
        await driver.fetch_lines(3)
        monkeypatch.setattr(tailer, "ROTATION_GRACE_SECONDS", 0)
        assert await driver.fetch_lines(4) == [b"one", b"two", b"late", b"last"]


async def test_deleted_file_is_read_to_its_end(log_path):
    log_path.write_bytes(b"one\n")
    async with create_file_driver(log_path) as driver:
        await driver.fetch_lines(1)
        append_bytes(log_path, b"two\n")
        log_path.unlink()
        log_path.write_bytes(b"three\n")
        assert await driver.fetch_lines(3) == [b"one", b"two", b"three"]


async def test_moved_file_is_followed_while_it_grows(log_path, monkeypatch):
    monkeypatch.setattr(tailer, "ROTATION_GRACE_SECONDS", 2)
    log_path.write_bytes(b"line 0\n")
    os.utime(log_path, (0, 0))
    async with create_file_driver(log_path) as driver:
        await driver.fetch_lines(1)
        moved_path = log_path.rename(log_path.with_name("unmatched"))
        for line in build_numbered_lines(1, 30):
            await driver.fetch_for_duration(0.1)
            append_bytes(moved_path, line + b"\n")
        assert await driver.fetch_lines(30) == build_numbered_lines(0, 30)


async def test_file_that_returns_after_the_retention_time_resumes(log_path, monkeypatch):
    monkeypatch.setattr(tracker, "ORPHAN_RETENTION_SECONDS", 0)
    log_path.write_bytes(b"one\n")
    async with create_file_driver(log_path) as driver:
        await driver.fetch_lines(1)
    moved_path = log_path.rename(log_path.with_name("unmatched"))
    async with create_file_driver(log_path, driver.positions) as driver:
        await driver.fetch_for_duration(0.1)
        append_bytes(moved_path.rename(log_path), b"two\n")
        assert await driver.fetch_lines(1) == [b"two"]


async def test_open_file_count_is_bounded_and_closed_files_are_followed(tmp_path, monkeypatch):
    monkeypatch.setattr(tracker, "MAX_OPEN_FILE_COUNT", 4)
    paths = [tmp_path / f"site-{number}.log" for number in range(40)]
    for path in paths:
        path.write_bytes(b"%s\nha" % path.name.encode())
    async with create_file_driver(tmp_path / "*.log") as driver:
        await driver.fetch_lines(40)
        await driver.fetch_for_duration(0.05)
        open_paths = map(os.path.realpath, Path("/proc/self/fd").iterdir())  # noqa: ASYNC240
        assert sum(path.endswith(".log") and str(tmp_path) in path for path in open_paths) == 4
        for path in paths:
            append_bytes(path, b"lf\n")
        await driver.fetch_lines(80)
    assert driver.lines_by_stream == {str(path): [path.name.encode(), b"half"] for path in paths}


@pytest.mark.parametrize("suffix", COMPRESSORS)
async def test_compressed_file_with_an_invalid_header_is_one_gap(log_path, suffix):
    corrupt_path = log_path.with_name(f"access.log.1{suffix}")
    corrupt_path.write_bytes(b"not compressed")
    os.utime(corrupt_path, (0, 0))
    log_path.write_bytes(b"live\n")
    async with create_file_driver(log_path) as driver:
        await driver.fetch_lines(1)
        await driver.fetch_for_duration(0.1)
        assert (len(driver.gaps), driver.source.problem) == (1, None)


@pytest.mark.parametrize(
    # zstd decodes whole blocks of 128 KiB, so a truncation loses more lines than with gzip.
    ("suffix", "min_line_count"),
    [(".gz", 49_000), (".zst", 35_000)],
)
async def test_truncated_compressed_file_is_one_gap_and_does_not_block_the_stream(
    log_path, suffix, min_line_count
):
    lines, name = build_numbered_lines(0, 50_000), f"access.log.1{suffix}"
    log_path.with_name(name).write_bytes(COMPRESSORS[suffix](join_lines(lines))[:-500])
    log_path.write_bytes(b"live\n")
    async with create_file_driver(log_path) as driver:
        await driver.fetch_until(lambda: b"live" in driver.lines)
        await driver.fetch_for_duration(0.1)
    assert [f"{name} is corrupt" in gap for gap in driver.gaps] == [True]
    assert driver.lines[:min_line_count] == lines[:min_line_count]


async def test_overlong_line_is_truncated_to_one_line_across_a_restart(log_path):
    log_path.write_bytes(b"one\n" + b"x" * (20 << 20))
    async with create_file_driver(log_path) as driver:
        await driver.fetch_lines(2)
    append_bytes(log_path, b"xxx\ntwo\n")
    async with create_file_driver(log_path, driver.positions) as resumed_driver:
        assert await resumed_driver.fetch_lines(1) == [b"two"]
    assert len(driver.lines) == 2
    assert len(driver.lines[1]) < 5 << 20


async def test_file_overwritten_while_stopped_is_one_gap(log_path):
    log_path.write_bytes(b"one\n")
    async with create_file_driver(log_path) as driver:
        await driver.fetch_lines(1)
    log_path.write_bytes(b"another file\n")
    async with create_file_driver(log_path, driver.positions) as driver:
        await driver.fetch_until(lambda: driver.gaps)
    assert driver.lines == [b"another file"]
    async with create_file_driver(log_path, driver.positions) as resumed_driver:
        await resumed_driver.fetch_for_duration(1.2)
    assert (len(driver.gaps), resumed_driver.gaps, resumed_driver.lines) == (1, [], [])


@pytest.mark.parametrize("mode", ["ab", "wb"], ids=["append mode", "own offset"])
@pytest.mark.parametrize("line_count", [3, 2000])
async def test_unread_lines_of_each_copytruncate_copy_are_read(log_path, mode, line_count):
    lines, positions, actual_lines = build_numbered_lines(0, 8 * line_count), None, []
    groups = itertools.batched(lines, line_count, strict=True)
    with log_path.open(mode, buffering=0) as server_file:
        for _ in range(2):
            async with create_file_driver(log_path, positions) as driver:
                for round_index in range(2):
                    server_file.write(join_lines(next(groups)))
                    await driver.fetch_lines((2 * round_index + 1) * line_count)
                    server_file.write(join_lines(next(groups)))
                    list(rotate_log(log_path, ".gz", use_copytruncate=True, delay_compression=True))
                await driver.fetch_lines(4 * line_count)
            positions, actual_lines = driver.positions, actual_lines + driver.lines
            assert not driver.gaps
    assert actual_lines == lines


async def test_truncation_without_a_copy_is_one_gap(log_path):
    log_path.write_bytes(b"one\n")
    async with create_file_driver(log_path) as driver:
        await driver.fetch_lines(1)
        log_path.write_bytes(b"")
        await driver.fetch_until(lambda: driver.gaps)
    assert ["after its byte 4 is lost" in gap for gap in driver.gaps] == [True]


async def test_csv_rows_are_json_lines_across_a_restart(log_path):
    log_path.write_bytes(b"time;path;status\n")
    async with create_file_driver(log_path) as driver:
        await driver.fetch_for_duration(0.05)
        append_bytes(log_path, b"1;/a;200\n")
        await driver.fetch_lines(1)
    append_bytes(log_path, b'2;"/b;c";200\n')
    async with create_file_driver(log_path, driver.positions) as resumed_driver:
        await resumed_driver.fetch_lines(1)
    rows = map(json.loads, driver.lines + resumed_driver.lines)
    assert [row["path"] for row in rows] == ["/a", "/b;c"]


async def test_rotated_archive_is_skipped_with_one_warning(log_path, caplog):
    log_path.with_name("access.log.1.zip").write_bytes(b"PK\3\4\n")
    log_path.write_bytes(b"live\n")
    async with create_file_driver(log_path) as driver:
        await driver.fetch_lines(1)
        await driver.fetch_for_duration(0.1)
    assert driver.lines == [b"live"]
    assert ["access.log.1.zip is a zip" in message for message in caplog.messages] == [True]


async def test_positions_contain_no_log_text(log_path):
    log_path.write_bytes(b"203.0.113.9 - -\n")
    async with create_file_driver(log_path) as driver:
        await driver.fetch_lines(1)
    assert "203.0.113.9" not in str(driver.positions)


async def test_unsupported_input_is_rejected_with_its_cause(log_path):
    log_path.write_text("line\n", encoding="utf-16")
    log_path.with_name("cr.txt").write_bytes(b"first\rsecond\r")
    log_path.with_name("gzip.txt").write_bytes(gzip.compress(b"line\n"))
    cases = [
        (log_path, "UTF-16"),
        (log_path.with_name("gzip.txt"), "lacks the suffix of its compression"),
        (log_path.with_name("cr.txt"), "end in CR alone"),
        (log_path.parent, "not a regular file"),
        ("-", "not a regular file"),
    ]
    for pattern, expected_cause in cases:
        async with create_file_driver(pattern) as driver:
            with pytest.raises(UserError, match=expected_cause):
                await driver.fetch_for_duration(1)


@pytest.mark.parametrize(("cpu_seconds", "expected_seconds"), [(0.25, 5), (3, 10)])
def test_slow_scans_are_less_frequent(log_path, monkeypatch, cpu_seconds, expected_seconds):
    log_path.write_bytes(b"line\n")
    file_tracker = tracker.FileTracker([str(log_path)], [], LogSettings())
    fake_time = SimpleNamespace(
        monotonic=lambda: 100, thread_time=iter([7, 7 + cpu_seconds]).__next__
    )
    monkeypatch.setattr(tracker, "time", fake_time)
    file_tracker.scan_files()
    assert file_tracker.next_scan_at == pytest.approx(100 + expected_seconds)
