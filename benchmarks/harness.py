"""The result type of a benchmark, and the timing and process helpers that all suites share."""

import functools
import os
import platform
import re
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

WORK_DIRECTORY = Path(__file__).parent / ".work"
SCRIPT_DIRECTORY = Path(__file__).parent / "baselines/scripts"
COMMAND = str(Path(sys.executable).with_name("graphmine-stream"))
LEGACY_PYTHON = "python3.11"  # for baselines that have no build for the project's Python

type Command = Sequence[str | Path]


class Measurement(NamedTuple):
    """One row of a suite's table, with an optional target for `value`."""

    label: str  # "Against Polars, in process"
    value: float
    unit: str  # appended to the value: "×", " ms", " bytes"
    details: str = ""  # the underlying numbers: "4.1 M lines/s against 1.9 M"
    min_target: float | None = None
    max_target: float | None = None

    def format_target(self) -> str:
        """Return the target and whether it is met; an empty string if there is no target."""
        if self.min_target is not None:
            is_met, bound = self.value >= self.min_target, f"≥ {self.min_target:g}"
        elif self.max_target is not None:
            is_met, bound = self.value <= self.max_target, f"≤ {self.max_target:g}"
        else:
            return ""
        return f"{bound}{self.unit}: {'met' if is_met else '**missed**'}"

    def format_row(self) -> str:
        """Return the Markdown table row."""
        result = f"{format_number(self.value)}{self.unit}"
        return f"| {self.label} | {result} | {self.format_target()} | {self.details} |"


class ProcessUsage(NamedTuple):
    """The resource usage and standard output of a finished process."""

    wall_seconds: float
    cpu_seconds: float  # user and system
    peak_bytes: int  # maximum resident set size
    output: bytes


def format_number(value: float) -> str:
    """Return `value` as an integer from 100 up, and with three significant digits below."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def describe_machine() -> str:
    """Return the processor model, core count and Python version."""
    match = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = match[1] if match else platform.machine()
    return f"{processor}, {os.cpu_count()} cores, Python {platform.python_version()}"


def get_data_directory() -> Path:
    """Return the directory of public data sets. Exits if `GRAPHMINE_DATA` is not set."""
    if "GRAPHMINE_DATA" not in os.environ:
        sys.exit("Set GRAPHMINE_DATA to the public data directory (see docs/contributing.md).")
    return Path(os.environ["GRAPHMINE_DATA"])


@functools.cache
def install_baseline(*requirements: str, base_python: str = sys.executable) -> str:
    """Return the interpreter of a virtual environment with `requirements`, creating it once."""
    directory = WORK_DIRECTORY / "baselines" / "-".join(requirements)
    if not (directory / "installed").exists():
        subprocess.run([base_python, "-m", "venv", "--clear", directory], check=True)
        subprocess.run([directory / "bin/pip", "install", "--quiet", *requirements], check=True)
        (directory / "installed").touch()
    return str(directory / "bin/python")


def measure_cpu_seconds(function: Callable[[], object], run_count: int = 3) -> float:
    """Return the minimum CPU time of `run_count` calls, over all threads of this process."""
    durations = []
    for _ in range(run_count):
        start = time.process_time()
        function()
        durations.append(time.process_time() - start)
    return min(durations)


def measure_line_rates(
    workloads: Sequence[Callable[[], object]], line_count: int, round_count: int = 5
) -> list[float]:
    """Return each workload's highest rate, in lines per CPU second, over alternating runs."""
    rounds = [
        [measure_cpu_seconds(workload, run_count=1) for workload in workloads]
        for _ in range(round_count)
    ]
    return [line_count / min(seconds) for seconds in zip(*rounds, strict=True)]


def compare_line_rates(
    label: str, rate: float, baseline_rate: float, min_target: float | None = None
) -> Measurement:
    """Return the ratio of two rates, which are in lines per CPU second."""
    details = f"{rate:,.0f} lines per CPU second against {baseline_rate:,.0f}"
    return Measurement(label, rate / baseline_rate, "×", details, min_target=min_target)


def get_resident_bytes() -> int:
    """Return the current resident set size of this process."""
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def measure_process(
    command: Command, core_count: int | None = None, **environment: str
) -> ProcessUsage:
    """Run `command` on `core_count` cores (all if None), with extra `environment` variables.

    Raises `subprocess.CalledProcessError` if its exit status is not 0.
    """
    cores = sorted(os.sched_getaffinity(0))[:core_count]
    start = time.perf_counter()
    process = subprocess.Popen(
        ["taskset", "--cpu-list", ",".join(map(str, cores)), *command],
        stdout=subprocess.PIPE,
        env=os.environ | environment,
    )
    assert process.stdout is not None
    output = process.stdout.read()
    _, wait_status, usage = os.wait4(process.pid, 0)
    wall_seconds = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(wait_status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    cpu_seconds = usage.ru_utime + usage.ru_stime
    return ProcessUsage(wall_seconds, cpu_seconds, usage.ru_maxrss * 1024, output)
