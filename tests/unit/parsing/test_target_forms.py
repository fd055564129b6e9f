"""Whether the host of an absolute request target is the site."""

import itertools
import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from graphmine_stream.io.parallel_parser import ParallelParser
from graphmine_stream.parsing.diagnostics.tracing import trace_lines
from tests.support.builders.log_lines import (
    ENVELOPE_WRAPPERS,
    build_line,
    create_parser,
    trace_text,
)

PATH_LINE, URL_LINE = build_line(), build_line(target="http://other.example/")


@pytest.mark.parametrize("wrap", [str, ENVELOPE_WRAPPERS["Docker"]])
@pytest.mark.parametrize(
    ("lines", "expected_host"),
    [
        ([PATH_LINE, URL_LINE, PATH_LINE], None),
        ([PATH_LINE] * 2000 + [URL_LINE] * 50, None),
        ([URL_LINE] * 3, "other.example"),
    ],
)
def test_absolute_target_names_the_site_only_if_most_targets_do(wrap, lines, expected_host):
    assert {trace["host"] for trace in trace_text("\n".join(map(wrap, lines)))} == {expected_host}


def test_each_stream_has_its_own_target_form():
    parser = create_parser()
    parser.parse_lines(PATH_LINE.encode(), "nginx")
    traces = [
        trace
        for name in ("nginx", "varnish")
        for trace in trace_lines(parser, URL_LINE.encode(), name)[0]
    ]
    assert [trace.to_json()["host"] for trace in traces] == [None, "other.example"]


@pytest.mark.parametrize("batch_size", [1, 7, 100])
def test_hosts_do_not_depend_on_batch_size_or_restarts(batch_size):
    lines = random.Random(3).choices([PATH_LINE, URL_LINE], k=300)
    margins = itertools.accumulate(1 if line == URL_LINE else -1 for line in lines)
    expected_hosts = [
        "other.example" if line == URL_LINE and margin > 0 else None
        for line, margin in zip(lines, margins, strict=True)
    ]
    assert 0 < expected_hosts.count("other.example") < lines.count(URL_LINE)
    parsers, state, hosts = itertools.cycle([create_parser(), create_parser()]), "{}", []
    for batch, parser in zip(
        itertools.batched(lines, batch_size, strict=False), parsers, strict=False
    ):
        parser.restore_state(json.loads(state))
        traces, _ = trace_lines(parser, "\n".join(batch).encode())
        hosts += [trace.to_json()["host"] for trace in traces]
        state = json.dumps(parser.export_state())
    assert hosts == expected_hosts


def test_stream_adapts_to_a_new_server():
    traces = trace_text("\n".join([PATH_LINE] * 3000 + [URL_LINE] * 1001))
    assert [trace["host"] for trace in traces[-2:]] == [None, "other.example"]


def test_varnish_format_always_names_the_site():
    traces = trace_text("\n".join([PATH_LINE, PATH_LINE, URL_LINE]), format="varnishncsa")
    assert traces[-1]["host"] == "other.example"


@pytest.mark.parametrize("thread_count", [1, 3])
def test_parallel_parser_keeps_the_margin_of_each_stream(thread_count):
    blocks = [("nginx", [PATH_LINE] * 3), ("varnish", [URL_LINE]), ("nginx", [URL_LINE])]
    with ThreadPoolExecutor(max(1, thread_count - 1)) as pool:
        parser = ParallelParser(create_parser(), pool, thread_count)
        groups = [[(stream, memoryview("\n".join(lines).encode()))] for stream, lines in blocks]
        assert [group.blocks for group in parser.parse_groups(groups)] == groups
    state = parser.get_current_parser().export_state()
    assert state["target_margins"] == {"nginx": -2, "varnish": 1}
