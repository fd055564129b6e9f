"""Runs the reader and then the miner of commit 393ad49, and prints the miner's CPU seconds.

Usage: `python released_miner.py SERVERS MQTT_PORT DIRECTORY LINE_COUNT...`, with that checkout's
interpreter and its packages on `PYTHONPATH`. It reads the topic `lines-LINE_COUNT` for each count,
with the checkout's own benchmark code. Only the last is reported; earlier ones load the kernels.
"""

# These modules exist only in that checkout.
# mypy: ignore-errors

import asyncio
import sys
from pathlib import Path

from benchmarks import kafka as suite

servers, mqtt_port, directory, *line_counts = sys.argv[1:]
settings = {
    "kafka": {"bootstrap_servers": servers},
    "mqtt": {"host": "127.0.0.1", "port": int(mqtt_port)},
    "privacy": {"secret": suite.Secret("benchmark")},
    "state": {"directory": Path(directory)},
}
suite.combined_log = lambda _: None  # the topics exist, so no log is generated
suite.TICK = 0.05  # as in our own run, whose CPU time includes no 2 ms timer
for line_count in map(int, line_counts):
    trial = suite.Trial(suite.overridden(suite.Config(), settings), line_count)
    asyncio.run(trial.reader())
    cpu_seconds = line_count / trial.rate("miner")
print(cpu_seconds)
