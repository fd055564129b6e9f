"""Prints the minimum CPU seconds and wall seconds of `mine`, after a run that loads the kernels.

Usage: `python file_to_patterns.py LOG...`.
"""

import contextlib
import io
import sys
import time

from graphmine_daemon.cli.app import app

durations = []
for _ in range(4):
    cpu_start, wall_start = time.process_time(), time.perf_counter()
    with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO())):
        app(["mine", *sys.argv[1:], "--output", "json"], standalone_mode=False)
    durations.append((time.process_time() - cpu_start, time.perf_counter() - wall_start))
print(*map(min, zip(*durations[1:], strict=True)))
