"""The background compilation runs the same kernel overloads as `mine`."""

import subprocess
import sys

from graphmine_stream.synthetic.shop.traffic import TrafficGenerator

SCRIPT = """
import sys
from graphmine_daemon.batch.precompile import run_kernels
from graphmine_daemon.cli.app import app
from graphmine_stream.mining.pattern_growth.task import grow_patterns
from graphmine_stream.sessionization.closing import close_visitors

def count_overloads():
    return len(grow_patterns.overloads), len(close_visitors.overloads)

run_kernels()
assert count_overloads() == (1, 1)
app(["mine", sys.argv[1]], standalone_mode=False)
assert count_overloads() == (1, 1)
"""


def test_mine_needs_no_other_overload_of_the_largest_kernels(tmp_path):
    log_path = tmp_path / "access.log"
    log_path.write_bytes(TrafficGenerator().generate_lines(10**9, 10**9 + 600))
    result = subprocess.run(
        [sys.executable, "-c", SCRIPT, log_path], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
