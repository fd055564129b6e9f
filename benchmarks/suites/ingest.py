"""The shop is a generated Combined-format log of 3 M lines, with 20,000 pages and over 100,000
visitors. The four public logs are repeated to 2 M lines, each time with later dates and other
client addresses; their URLs and user agents recur. The gzip files hold the shop's first 1 M
lines.

*In process* excludes imports and kernel loading, and runs on one core. For graphmine-stream it
covers file to patterns. The peers (Polars, ClickHouse as `chdb`, DuckDB and Bytewax) only split
fields and cut sessions, and GoAccess builds its report and no sessions. *Whole process* includes
Python's start-up. GoAccess reads the first 100,000 lines and Bytewax the first 30,000. Each result
is the best of at least three runs, except for Bytewax, the ten times larger log and the first
compilation. That log may not fit in the page cache, so it is compared by user time.
"""

import itertools
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.datasets import ensure_combined_log, ensure_gzip_files, ensure_repeated_log
from benchmarks.harness import (
    COMMAND,
    LEGACY_PYTHON,
    SCRIPT_DIRECTORY,
    WORK_DIRECTORY,
    Command,
    Measurement,
    ProcessUsage,
    compare_line_rates,
    install_baseline,
    measure_process,
)

LINE_COUNT = 3_000_000
REPEATED_LINE_COUNT = 2_000_000
GZIP_LINE_COUNT = 1_000_000
SMALL_FILE_LINE_COUNT = 250
GOACCESS_LINE_COUNT = 100_000
BYTEWAX_LINE_COUNT = 30_000
PEERS = {"Polars": "polars", "ClickHouse": "chdb", "DuckDB": "duckdb"}
TARGET_BY_LOG = {"nasa_1995-08": 2, "semicomplete_2015": 2, "sundog_2017": 3, "zanbil_2019": 2}
_MAX_SESSION_COUNT_RATIO = 1.001  # Polars keeps the order of the file, and the others sort by time


def run_suite() -> Iterator[Measurement]:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has cached bytecode
    log_path = ensure_combined_log(LINE_COUNT)
    yield _compare_with_peers("the shop", log_path, LINE_COUNT, 2)
    for name, target in TARGET_BY_LOG.items():
        path = ensure_repeated_log(name, REPEATED_LINE_COUNT)
        yield _compare_with_peers(f"`{name}`", path, REPEATED_LINE_COUNT, target)
    yield from _measure_gzip_files()
    yield from _compare_with_baselines(log_path)
    yield from _measure_scaling(log_path)
    yield from _measure_startup(log_path)


def _compare_with_peers(name: str, log_path: Path, line_count: int, target: float) -> Measurement:
    """Time every peer, and then the fastest again between two measurements of `mine`."""
    results = {peer: _measure_peer(peer, log_path, 2) for peer in PEERS}
    session_counts = [session_count for _, session_count in results.values()]
    if max(session_counts) > _MAX_SESSION_COUNT_RATIO * min(session_counts):
        raise RuntimeError(f"the peers disagree on the sessions of {log_path}: {results}")
    durations = {peer: seconds for peer, (seconds, _) in results.items()}
    fastest = min(durations, key=durations.__getitem__)
    seconds = _measure_in_process([log_path], 1)[0]
    durations[fastest] = min(durations[fastest], _measure_peer(fastest, log_path, 3)[0])
    seconds = min(seconds, _measure_in_process([log_path], 1)[0])
    details = f"{line_count / seconds:,.0f} lines per CPU second against " + ", ".join(
        f"{line_count / peer_seconds:,.0f} ({peer})" for peer, peer_seconds in durations.items()
    )
    label = f"Against the fastest peer, in process: {name}"
    return Measurement(label, durations[fastest] / seconds, "×", details, min_target=target)


def _measure_gzip_files() -> Iterator[Measurement]:
    log_path = ensure_combined_log(GZIP_LINE_COUNT)
    (gzip_path,) = ensure_gzip_files(log_path, GZIP_LINE_COUNT)
    yield _compare_with_peers("the shop with gzip", gzip_path, GZIP_LINE_COUNT, 2)
    small_paths = ensure_gzip_files(log_path, SMALL_FILE_LINE_COUNT)
    small_seconds, seconds = (
        _measure_in_process(paths, 1)[0] for paths in (small_paths, [gzip_path])
    )
    label = f"CPU time for {len(small_paths):,} gzip files against one, in process"
    yield Measurement(
        label, small_seconds / seconds, "×", f"{small_seconds:.2f} s against {seconds:.2f} s"
    )


def _build_peer_command(peer: str, log_path: Path, run_count: int) -> Command:
    package, script = PEERS[peer], SCRIPT_DIRECTORY / "peer_sessions.py"
    return [install_baseline(package), "-P", script, package, log_path, str(run_count)]


def _measure_peer(peer: str, log_path: Path, run_count: int) -> tuple[float, int]:
    """Return the minimum CPU seconds of `run_count` runs on one core, and the session count."""
    usage = measure_process(_build_peer_command(peer, log_path, run_count), 1)
    seconds, session_count = usage.output.split()
    return float(seconds), int(session_count)


def _compare_with_baselines(log_path: Path) -> Iterator[Measurement]:
    process_rate, polars_rate = (
        LINE_COUNT / _measure_fastest_run(command).cpu_seconds
        for command in (_build_mine_command(log_path), _build_peer_command("Polars", log_path, 1))
    )
    yield compare_line_rates("Against Polars, whole process", process_rate, polars_rate)

    rate = LINE_COUNT / _measure_in_process([log_path], 1)[0]
    prefix_path = _write_prefix(log_path, GOACCESS_LINE_COUNT)
    options = ["--log-format=COMBINED", "--no-progress", "-ojson"]
    seconds = _measure_fastest_run(["goaccess", prefix_path, *options]).cpu_seconds
    yield compare_line_rates("Against GoAccess", rate, GOACCESS_LINE_COUNT / seconds, 20)
    prefix_path = _write_prefix(log_path, BYTEWAX_LINE_COUNT)
    python = install_baseline("bytewax", base_python=LEGACY_PYTHON)
    usage = measure_process([python, SCRIPT_DIRECTORY / "bytewax_sessions.py", prefix_path], 1)
    bytewax_rate = BYTEWAX_LINE_COUNT / float(usage.output)
    yield compare_line_rates("Against Bytewax, in process", rate, bytewax_rate, 100)


def _measure_scaling(log_path: Path) -> Iterator[Measurement]:
    one_core, two_cores = (_measure_in_process([log_path], count)[1] for count in (1, 2))
    label = "Two cores against one, in process"
    details = f"{two_cores:.2f} s against {one_core:.2f} s"
    yield Measurement(label, one_core / two_cores, "×", details, min_target=1.8)

    large_path = ensure_combined_log(10 * LINE_COUNT)
    small, large = (
        _measure_user_time(_build_mine_command(path)) for path in (log_path, large_path)
    )
    details = " against ".join(
        f"{user_seconds:.2f} s ({usage.wall_seconds:.1f} s wall time) "
        f"in {usage.peak_bytes / 1e6:.0f} MB"
        for user_seconds, usage in (large, small)
    )
    label = "User time for ten times the lines"
    yield Measurement(label, large[0] / small[0], "×", details, max_target=12)

    usage = _measure_fastest_run([COMMAND, "sessions", log_path])
    details = f"{usage.output.count(b'pages'):,} sessions"
    yield Measurement("`sessions`, whole process", usage.wall_seconds, " s", details)
    usage = _measure_fastest_run([COMMAND, "check", log_path])
    yield Measurement("`check`, whole process", usage.wall_seconds, " s")


def _measure_startup(log_path: Path) -> Iterator[Measurement]:
    mine_command = _build_mine_command(_write_prefix(log_path, 10_000))
    commands: list[Command] = [mine_command, [sys.executable, SCRIPT_DIRECTORY / "one_kernel.py"]]
    rounds = [[measure_process(command).wall_seconds for command in commands] for _ in range(9)]
    seconds, baseline_seconds = map(min, zip(*rounds, strict=True))
    label = "`mine` on 10,000 lines against a script with one cached kernel"
    details = f"{seconds:.2f} s against {baseline_seconds:.2f} s"
    yield Measurement(label, seconds / baseline_seconds, "×", details, max_target=1.5)
    yield Measurement("`--help`", _measure_fastest_run([COMMAND, "--help"]).wall_seconds, " s")
    cache_directory = WORK_DIRECTORY / "kernels"
    for name, command in (("mine", mine_command), ("compile", [COMMAND, "compile"])):
        shutil.rmtree(cache_directory, ignore_errors=True)
        usage = measure_process(command, NUMBA_CACHE_DIR=str(cache_directory))
        yield Measurement(f"`{name}` with an empty kernel cache", usage.wall_seconds, " s")


def _build_mine_command(log_path: Path) -> Command:
    return [COMMAND, "mine", log_path, "--output", "json"]


def _measure_fastest_run(command: Command) -> ProcessUsage:
    """Run `command` three times on one core, and return the run with the lowest wall time."""
    return min((measure_process(command, 1) for _ in range(3)), key=lambda run: run.wall_seconds)


def _measure_user_time(command: Command) -> tuple[float, ProcessUsage]:
    """Run `command` on one core, and return its user CPU seconds and its usage."""
    start = os.times().children_user
    usage = measure_process(command, 1)
    return os.times().children_user - start, usage


def _measure_in_process(paths: Sequence[Path], core_count: int) -> tuple[float, float]:
    """Return the CPU seconds and wall seconds of `mine`, excluding start-up."""
    command: Command = [sys.executable, SCRIPT_DIRECTORY / "file_to_patterns.py", *paths]
    cpu_seconds, wall_seconds = map(float, measure_process(command, core_count).output.split())
    return cpu_seconds, wall_seconds


def _write_prefix(log_path: Path, line_count: int) -> Path:
    """Copy the first `line_count` lines of `log_path` to a new file, and return its path."""
    prefix_path = WORK_DIRECTORY / f"first-{line_count}.log"
    with log_path.open("rb") as file:
        prefix_path.write_bytes(b"".join(itertools.islice(file, line_count)))
    return prefix_path
