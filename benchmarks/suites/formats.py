"""The input is the first 100,000 requests of the generated shop, rendered in each format and
envelope.

The parser has its default settings, so it must detect each line's format. The timed work runs from
bytes in memory to the arrays of page views. The baseline of a text format is Combined, and that of
JSON is a loop that only calls `json.loads` on each line, already split. Each result is the minimum
CPU time of several runs, which alternate with the baseline's.
"""

import itertools
import json
import re
from collections.abc import Callable, Iterator
from datetime import datetime

from benchmarks.datasets import ensure_combined_log
from benchmarks.harness import Measurement, compare_line_rates, measure_line_rates
from graphmine_stream.parsing.parser import LogParser
from graphmine_stream.parsing.settings import LogSettings, PageSettings
from tests.support.builders.log_lines import (
    ENVELOPE_WRAPPERS,
    JSON_FORMATTERS,
    TEXT_FORMATTERS,
    SampleRequest,
    format_combined,
    format_haproxy_clf,
    format_heroku,
)

LINE_COUNT = 100_000
LINES_PER_BATCH = 10_000

_VARIANT_FORMATTERS = {
    "heroku": format_heroku,
    "haproxy clf": format_haproxy_clf,
    "combined with pairs": lambda request: (
        f'{format_combined(request)} purpose="-" host="shop.example" rt=0.008'
    ),
    "azure-front-door in a records array": lambda request: (
        f'{{"records": [{JSON_FORMATTERS["azure-front-door"](request)}]}}'
    ),
}
_COMBINED_LINE = re.compile(r'(\S+) - - \[(.*?)\] "(\S+) (\S+) \S+" (\d+) \d+ "(.*)" "(.*)"')


def run_suite() -> Iterator[Measurement]:
    requests = list(_read_requests())
    combined_lines = list(map(format_combined, requests))
    parse_combined = _build_parser_workload(combined_lines)
    formats = (
        (name, list(map(format_request, requests)))
        for name, format_request in (
            TEXT_FORMATTERS | _VARIANT_FORMATTERS | JSON_FORMATTERS
        ).items()
    )
    envelopes = (
        (f"combined in {name}", list(map(wrap_line, combined_lines)))
        for name, wrap_line in (ENVELOPE_WRAPPERS | {"a JSON string": json.dumps}).items()
    )
    for name, lines in itertools.chain(formats, envelopes):
        is_json = lines[0].startswith("{")
        baseline = _build_json_workload(lines) if is_json else parse_combined
        workloads = _build_parser_workload(lines), baseline
        rate, baseline_rate = measure_line_rates(workloads, LINE_COUNT)
        label = f"{name}, against {'`json.loads`' if is_json else 'Combined'}"
        yield compare_line_rates(label, rate, baseline_rate, min_target=2 if is_json else 0.5)


def _read_requests() -> Iterator[SampleRequest]:
    with ensure_combined_log(LINE_COUNT).open() as file:
        for line in file:
            match = _COMBINED_LINE.match(line)
            assert match, f"not a Combined line: {line!r}"
            client, time_text, method, target, status, referrer, user_agent = match.groups()
            second = int(datetime.strptime(time_text, "%d/%b/%Y:%H:%M:%S %z").timestamp())
            yield SampleRequest(client, second, method, target, int(status), referrer, user_agent)


def _build_parser_workload(lines: list[str]) -> Callable[[], object]:
    """Return a function that parses `lines`, after checking once that none is rejected."""
    parser = LogParser(LogSettings(), PageSettings(), bytes(16))
    batches = [
        "\n".join(batch).encode()
        for batch in itertools.batched(lines, LINES_PER_BATCH, strict=False)
    ]
    parsed_count = sum(len(parser.parse_lines(batch).times) for batch in batches)
    assert parsed_count == len(lines), f"parsed {parsed_count} of {len(lines)} like {lines[0]!r}"
    return lambda: [parser.parse_lines(batch) for batch in batches]


def _build_json_workload(lines: list[str]) -> Callable[[], object]:
    def decode_lines() -> None:
        for line in lines:
            json.loads(line)

    return decode_lines
