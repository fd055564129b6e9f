"""Splits a Common or Combined log into fields and cuts it into sessions, on one thread.

Usage: `python peer_sessions.py PEER LOG RUN_COUNT`, where PEER is polars, chdb or duckdb. Prints
the minimum CPU seconds and the number of sessions.
"""

# Each baseline is installed only in its own environment.
# mypy: disable-error-code="import-not-found"

import csv
import gzip
import importlib
import sys
import time
from typing import Any

SESSION_TIMEOUT_SECONDS = 1_800
TIME_FORMAT = "[%d/%b/%Y:%H:%M:%S"

peer_name, path, run_count = sys.argv[1:]
peer: Any = importlib.import_module(peer_name)
with (gzip.open if path.endswith(".gz") else open)(path, "rt", encoding="latin-1") as file:
    field_count = len(next(csv.reader(file, delimiter=" ")))
COLUMNS = ["client", "ident", "user", "time", "zone", "request", "status", "size"]
COLUMNS += ["referrer", "agent", "forwarded"][: field_count - len(COLUMNS)]
VISITOR_COLUMNS = [name for name in ("client", "agent") if name in COLUMNS]


def count_polars_sessions() -> int:
    """Sort the lines by visitor, and give each a session number."""
    schema = dict.fromkeys(COLUMNS, peer.String)
    lines = peer.scan_csv(path, separator=" ", has_header=False, schema=schema)
    visitor = peer.col("client").hash()
    views = lines.select(
        visitor=visitor ^ peer.col("agent").hash(1) if "agent" in COLUMNS else visitor,
        time=peer.col("time").str.to_datetime(TIME_FORMAT).dt.epoch("s"),
        request="request",
    ).sort("visitor", maintain_order=True)
    is_new_visitor = peer.col("visitor").ne_missing(peer.col("visitor").shift())
    is_session_start = is_new_visitor | (peer.col("time").diff() >= SESSION_TIMEOUT_SECONDS)
    return int(views.with_columns(session=is_session_start.cum_sum()).collect()["session"][-1])


def count_chdb_sessions() -> int:
    structure = ", ".join(f"{name} String" for name in COLUMNS)
    query = f"""
        SELECT sum(session_count) FROM (
            SELECT 1 + arrayCount(gap -> gap >= {SESSION_TIMEOUT_SECONDS}, arrayDifference(
                arraySort(groupArray(toUInt32(parseDateTime(time, '[%d/%b/%Y:%H:%i:%S'))))
            )) AS session_count
            FROM file('{path}', CSV, '{structure}')
            GROUP BY cityHash64({", ".join(VISITOR_COLUMNS)}))
        SETTINGS format_csv_delimiter = ' ', max_threads = 1, input_format_parallel_parsing = 0,
            input_format_csv_allow_whitespace_or_tab_as_delimiter = 1"""
    return int(str(peer.query(query, "CSV")))


def count_duckdb_sessions() -> int:
    query = f"""
        WITH views AS (
            SELECT hash({", ".join(VISITOR_COLUMNS)}) AS visitor,
                epoch(strptime(time, '{TIME_FORMAT}')) AS seconds
            FROM read_csv('{path}', delim = ' ', quote = '"', header = false, auto_detect = false,
                columns = {dict.fromkeys(COLUMNS, "VARCHAR")}))
        SELECT count(*) FILTER (gap IS NULL OR gap >= {SESSION_TIMEOUT_SECONDS}) FROM (
            SELECT seconds - lag(seconds) OVER (PARTITION BY visitor ORDER BY seconds) AS gap
            FROM views)"""
    return int(peer.connect(config={"threads": 1}).execute(query).fetchone()[0])


count_sessions = globals()[f"count_{peer_name}_sessions"]
durations = []
for _ in range(int(run_count)):
    start = time.process_time()
    session_count = count_sessions()
    durations.append(time.process_time() - start)
print(min(durations), session_count)
