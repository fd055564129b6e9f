"""The shortcuts for plain lines, similar timestamps and versions agree with the general rules."""

import random
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from graphmine_stream.parsing.classifier.devices import classify_browser, zero_versions
from graphmine_stream.parsing.diagnostics.tracing import trace_lines
from graphmine_stream.primitives.array_types import NONE
from graphmine_stream.synthetic.clients import get_user_agents
from tests.support.builders.log_lines import (
    SampleRequest,
    build_line,
    create_parser,
    format_common,
    to_request_dicts,
)

CLIENTS = ("198.51.100.7", "2001:db8::7", "proxy.example", "12:198.51.100.7", "a.log:10.0.0.1")
TOKENS = (*'"\\ []-/,:\t9', "", '" "', ' "', '] "', " - - [", '\\"', "0" * 70, "x" * 200)


def generate_nearly_plain_line(generator):
    """Return a Common, Combined or nginx line, in which one or two positions may be changed."""
    sample = SampleRequest(generator.choice(CLIENTS), target="/" + "a" * generator.randrange(150))
    quoted_fields = [sample.referrer, sample.agent, "203.0.113.9", "-"][: generator.randrange(5)]
    line = format_common(sample).replace(" 731", generator.choice([" 731", " -", " 0"]))
    line += "".join(f' "{field}"' for field in quoted_fields)
    for _ in range(generator.choice([0, 0, 1, 1, 2])):
        delimiter_offsets = [offset for offset, byte in enumerate(line) if byte in '"[] ']
        offset = generator.choice([0, *delimiter_offsets]) + generator.randrange(2)
        line = line[:offset] + generator.choice(TOKENS) + line[offset + generator.randrange(2) :]
    return line.encode()


@pytest.mark.parametrize(
    ("settings", "layout_count"),
    [
        ({}, 3),
        ({"format": "combined"}, 1),
        ({"client_field": "http_x_forwarded_for"}, 2),
        ({"visitor_field": "remote_user"}, 0),
    ],
)
def test_plain_line_shortcut_equals_instruction_tree(settings, layout_count):
    generator = random.Random(layout_count)
    parser, tree_parser = create_parser(**settings), create_parser(**settings)
    assert (parser.grammars.get_grammar("").plain_instructions != NONE).sum() == layout_count
    tree_parser.grammars.get_grammar("").plain_instructions[:] = NONE
    for _ in range(400):
        # The shortcut is suspended unless most lines of a chunk are plain.
        lines = [generate_nearly_plain_line(generator) for _ in range(10)]
        data = b"\n".join([*lines, *[build_line().encode()] * 11])
        (traces, batch), (expected_traces, expected_batch) = (
            trace_lines(each_parser, data) for each_parser in (parser, tree_parser)
        )
        assert list(traces) == list(expected_traces)
        assert to_request_dicts(batch) == to_request_dicts(expected_batch)


@pytest.mark.parametrize(
    ("time_format", "timezone"),
    [
        ("%d/%b/%Y:%H:%M:%S %z", "Asia/Kathmandu"),
        ("%Y-%m-%dT%H:%M:%S%:z", "Australia/Lord_Howe"),
        ("%Y-%m-%d %H:%M:%S", "Australia/Lord_Howe"),  # its clocks advance by half an hour
        ("%Y-%m-%dT%H:%M:%S.%f", "UTC"),
    ],
)
def test_consecutive_timestamps_are_exact(time_format, timezone):
    generator, zone = random.Random(1), ZoneInfo(timezone)
    start = datetime.fromisoformat("2026-10-03T13:00:00.250Z")
    offsets = sorted(generator.choices(range(0, 20_000, 7), k=1_000))
    times = [(start + timedelta(seconds=offset)).astimezone(zone) for offset in offsets]
    lines = [f'10.0.0.1 - - [{time:{time_format}}] "GET / HTTP/1.1" 200 1' for time in times]
    batch = create_parser(timezone=timezone).parse_lines("\n".join(lines).encode())
    fraction_ms = 250 * ("%f" in time_format)
    assert batch.times.tolist() == [int(time.timestamp()) * 1000 + fraction_ms for time in times]


@pytest.mark.parametrize(
    ("clock", "seconds"),
    [("59:60", 3_600), ("60:00", None), ("00:61", None), ("0a:00", None), ("00-00", None)],
)
def test_minutes_and_seconds_are_validated_after_a_valid_line(clock, seconds):
    line = build_line(second=0)
    batch = create_parser().parse_lines(f"{line}\n{line.replace('00:00 ', f'{clock} ')}".encode())
    assert batch.times.tolist() == ([0] if seconds is None else [0, seconds * 1000])


def test_browser_family_does_not_depend_on_versions():
    agents = {
        *get_user_agents(np.arange(300)),
        "Mozilla/5.0 (Windows NT 6.3; Trident/7.0; rv:11.0) like Gecko",
        "Opera/9.80 (Windows NT 6.1) Presto/2.12.388 Version/12.16",
        "Mozilla/5.0 (X11; Linux i686; rv:1.9.2b5) Gecko/20091204 Firefox/3.6b5",
    }
    assert len({*map(zero_versions, agents)}) < len(agents)
    for agent in agents:
        assert classify_browser(zero_versions(agent)) == classify_browser(agent)


@pytest.mark.parametrize("max_target_bytes", [1, 400, 1_600, 40_000])
def test_segment_boundaries_neither_drop_nor_repeat_a_line(max_target_bytes):
    generator, parser = random.Random(max_target_bytes), create_parser()
    for line_count in (1, 63, 64, 65, 128, 300):
        lines = [
            build_line(second=second, target="/" + "a" * generator.randrange(max_target_bytes))
            + "\n" * generator.choice([1] * 30 + [2, 63, 200])
            for second in range(line_count)
        ]
        batch = parser.parse_lines("".join(lines).encode())
        assert batch.times.tolist() == [second * 1000 for second in range(line_count)]
        assert batch.line_counts.total() == line_count
