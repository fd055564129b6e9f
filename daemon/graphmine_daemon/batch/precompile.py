"""Compiles the later stages of `mine` in a second process, while the first compiles the parser.

Numba holds one lock per process while it compiles, so threads would not help.
"""

import atexit
import gc
import os
import subprocess
import sys
from collections import Counter

import numpy as np

from graphmine_daemon.config.schema import Config
from graphmine_daemon.factories import create_pipeline
from graphmine_stream.datatypes.requests import RequestBatch, RequestKind, Requests
from graphmine_stream.io.log_loader import FIXED_WALL_TIME, create_window_view
from graphmine_stream.jit.cache import can_add_first_entry
from graphmine_stream.parsing.kernel import resume_parsing
from graphmine_stream.primitives.string_array import StringArray
from graphmine_stream.windowing.graph_builder import SiteGraphBuilder
lazy from graphmine_stream.analytics.pattern_listing import list_patterns
lazy from graphmine_stream.mining.pattern_set import PatternQuery
lazy from graphmine_stream.serialization.pattern_writers import serialize_table
lazy from graphmine_stream.windowing.window_mining import mine_window

_VISITOR_COUNT = 20


def start_background_compilation() -> None:
    """Start the second process, unless the parser is cached. It does not outlive this one."""
    if (os.process_cpu_count() or 1) > 1 and can_add_first_entry(resume_parsing):
        command, null = [sys.executable, "-P", "-m", __name__], subprocess.DEVNULL
        process = subprocess.Popen(command, stdin=null, stdout=null, stderr=null)
        atexit.register(process.wait)
        atexit.register(process.kill)  # handlers run in reverse order


def run_kernels() -> None:
    """Sessionize, mine and format a few requests, with the kernels that follow the parser."""
    rows = np.arange(2 * _VISITOR_COUNT)
    requests = Requests.from_columns(
        time=10**12 + 10_000 * rows,
        visitor=rows // 2,
        client=rows // 2,
        page=rows % 2,
        referrer=np.zeros_like(rows),
        referrer_host=np.full_like(rows, 2),
        kind=np.full_like(rows, RequestKind.VIEW),
    )
    names, config = StringArray.from_strings(["/", "/a", "example.com"]), Config()
    pipeline = create_pipeline(config, None)
    pipeline.ingest_batch(
        RequestBatch(requests, names, requests.time, Counter()), "", FIXED_WALL_TIME
    )
    pipeline.close_all_sessions()
    patterns = mine_window(create_window_view(pipeline, SiteGraphBuilder((), None)), config.mining)
    b"".join(serialize_table(patterns, *list_patterns(patterns, PatternQuery(), is_folded=True)))


if __name__ == "__main__":
    gc.disable()  # the process is short, and the compiler creates many objects
    run_kernels()
