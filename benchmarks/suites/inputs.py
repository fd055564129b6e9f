"""The input is the first 100,000 lines of the generated shop, as CSV and as Kafka messages.

The timed work runs from bytes in memory to the arrays of page views. Each baseline only decodes the
same input with its usual library. Each result is the minimum CPU time of several alternating runs.
"""

import csv
import io
import itertools
from collections.abc import Callable, Iterator

import numpy as np
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData

from benchmarks.datasets import ensure_combined_log
from benchmarks.harness import Measurement, compare_line_rates, measure_line_rates
from graphmine_stream.io.csv_exports import convert_csv_rows, detect_csv_layout
from graphmine_stream.io.messages import decode_messages, has_binary_messages
from graphmine_stream.parsing.parser import LogParser
from graphmine_stream.parsing.settings import LogSettings, PageSettings

LINE_COUNT = 100_000
LINES_PER_BATCH = 10_000
RECORDS_PER_MESSAGE = 100  # the batch size of the Collector's file receiver

_CSV_HEADER = b"client_ip,time,request,status,referer,user_agent\n"


def run_suite() -> Iterator[Measurement]:
    lines = ensure_combined_log(LINE_COUNT).read_text().splitlines()
    batches = list(itertools.batched(lines, LINES_PER_BATCH, strict=False))
    parser = LogParser(LogSettings(), PageSettings(), bytes(16))

    def parse_blocks(blocks: Iterator[bytes]) -> None:
        parsed_count = sum(len(parser.parse_lines(block).times) for block in blocks)
        assert parsed_count == len(lines), f"parsed {parsed_count} of {len(lines)} lines"

    csv_blocks = list(map(_format_csv, batches))
    layout = detect_csv_layout(_CSV_HEADER, LogSettings())
    assert layout
    yield _compare_workloads(
        "A CSV export, against `csv.DictReader`",
        lambda: parse_blocks(
            convert_csv_rows(block, layout, is_file_start=False) for block in csv_blocks
        ),
        lambda: [
            list(csv.DictReader(io.StringIO(block.decode()), layout.column_names))
            for block in csv_blocks
        ],
    )
    fetches = [
        list(map(_encode_otlp, itertools.batched(batch, RECORDS_PER_MESSAGE, strict=False)))
        for batch in batches
    ]
    yield _compare_workloads(
        "`otlp_proto` messages, against extracting their bodies with protobuf",
        lambda: parse_blocks(map(decode_messages, fetches)),
        lambda: [
            record.body.string_value
            for message in itertools.chain.from_iterable(fetches)
            for record in LogsData.FromString(message).resource_logs[0].scope_logs[0].log_records
        ],
    )
    text_blocks = ["\n".join([*batch, ""]).encode() for batch in batches]
    line_ends = [
        np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n")) for block in text_blocks
    ]
    yield _compare_workloads(
        "Text messages with the test for binary ones, against parsing alone",
        lambda: parse_blocks(
            block
            for block, ends in zip(text_blocks, line_ends, strict=True)
            if not has_binary_messages(block, ends)
        ),
        lambda: parse_blocks(iter(text_blocks)),
    )


def _compare_workloads(
    name: str, workload: Callable[[], object], baseline: Callable[[], object]
) -> Measurement:
    rate, baseline_rate = measure_line_rates([workload, baseline], LINE_COUNT)
    return compare_line_rates(name, rate, baseline_rate)


def _format_csv(lines: tuple[str, ...]) -> bytes:
    output = io.StringIO()
    csv.writer(output).writerows(
        (client, f"{time[1:]} {offset[:-1]}", request, status, referrer, agent)
        for client, _, _, time, offset, request, status, _, referrer, agent in csv.reader(
            lines, delimiter=" "
        )
    )
    return output.getvalue().encode()


def _encode_otlp(lines: tuple[str, ...]) -> bytes:
    logs = LogsData()
    records = logs.resource_logs.add().scope_logs.add().log_records
    for line in lines:
        records.add().body.string_value = line
    return logs.SerializeToString()
