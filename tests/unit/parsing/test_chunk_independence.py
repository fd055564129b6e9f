"""The work that the scanner shares between the lines of a chunk changes no line's result."""

import copy
import json
import random
from collections import Counter

import pytest

from graphmine_stream.parsing.diagnostics.tracing import trace_lines
from graphmine_stream.parsing.scanner.word_signatures import ALL_CLASSES
from tests.support.builders.log_lines import (
    ENVELOPE_WRAPPERS,
    TEXT_FORMATTERS,
    SampleRequest,
    build_line,
    create_parser,
    format_heroku,
    to_request_dicts,
)

SAMPLE = SampleRequest(agent=f"{SampleRequest().agent} Extra/1")
PAIR_LINES = [
    TEXT_FORMATTERS["logfmt"](SAMPLE),
    TEXT_FORMATTERS["ltsv"](SAMPLE),
    format_heroku(SAMPLE),
    f'{build_line()} purpose="-" host="shop.example" xff=192.0.2.9 x="y" rt=0.008 host=b.example',
    "ts=1773043750 ip=192.0.2.1 path=/a url=/b status=200 m=x x_ua=a software=b the_referer=- c=",
]
TOKENS = (*"\"'\\ -/,;:=\t[", "", ", ", '\\"', "POST", "curl/8", " a=b", "\ta:b", "x" * 70)


def mutate_line(generator, line, max_offset):
    """Return `line` with up to two tokens inserted near its delimiters before `max_offset`."""
    for _ in range(generator.randrange(3)):
        offsets = [offset for offset, byte in enumerate(line[:max_offset]) if byte in '"=: \t']
        offset = generator.choice([0, *offsets]) + generator.randrange(2)
        line = line[:offset] + generator.choice(TOKENS) + line[offset + generator.randrange(2) :]
    return line


@pytest.mark.parametrize("line", PAIR_LINES)
def test_pairs_of_a_chunk_equal_those_of_single_lines(line):
    generator, parser = random.Random(len(line)), create_parser()
    for _ in range(25):
        lines = [mutate_line(generator, line, len(line)).encode() for _ in range(40)]
        traces, batch = trace_lines(parser, b"\n".join(lines))
        single_results = [trace_lines(parser, each_line) for each_line in lines]
        assert [copy.replace(trace, line_number=1) for trace in traces] == [
            trace for each_traces, _ in single_results for trace in each_traces
        ]
        expected_times = [time for _, each in single_results for time in each.times.tolist()]
        assert batch.times.tolist() == expected_times
        assert to_request_dicts(batch) == [
            request for _, each in single_results for request in to_request_dicts(each)
        ]


def test_skipping_layouts_by_signature_changes_no_result():
    generator, parser, exhaustive_parser = random.Random(1), create_parser(), create_parser()
    exhaustive_parser.grammars.get_grammar("").instructions["signature"] = ALL_CLASSES
    lines = [formatter(SAMPLE) for formatter in TEXT_FORMATTERS.values()]
    lines += [wrap(build_line()) for wrap in ENVELOPE_WRAPPERS.values()]
    prefixes = ("INFO", "a b", "nginx:", "a b:", "[a]", "a |", "12", "10.0.0.1, ::1", '"-"')
    lines += [f"{prefix} {build_line()}" for prefix in prefixes]
    for line in [*lines, *PAIR_LINES]:
        for _ in range(80):
            text = mutate_line(generator, line, 100)
            data = json.dumps({"log": text.replace(";", "\n")}) if ";" in text[:60] else text
            traces, _ = trace_lines(parser, data.encode())
            assert list(traces) == list(trace_lines(exhaustive_parser, data.encode())[0]), data


def test_batch_of_several_streams_equals_their_separate_batches():
    generator, aliases = random.Random(1), {"old.example": "shop.example"}
    parser, expected_parser = (create_parser(host_aliases=aliases) for _ in range(2))
    w3c_fields = {"a": "c-ip cs-uri-stem", "b": "cs-uri-stem c-ip"}

    def generate_line(stream):
        page, second = f"/{generator.randrange(300)}", generator.randrange(10, 60)
        return {
            "a": f"2026-03-09 08:00:{second} GET 200 192.0.2.1 {page}",
            "b": f"2026-03-09 09:00:{second} GET 200 {page} 192.0.2.2",
            "c": f"old.example:443 {build_line(target=page)}",
            "d": "not a log line",
        }[stream]

    chunks = [
        (stream, f"#Fields: date time cs-method sc-status {fields}".encode())
        for stream, fields in w3c_fields.items()
    ]
    for line_count in (3, 0, 1, 70, 9_000, 2):  # the buffers grow within the batch
        for stream in generator.sample("abcd", 4):
            lines = (generate_line(stream) for _ in range(line_count))
            chunks.append((stream, "\n".join(lines).encode()))
    batch, stream_times = parser.parse_streams(chunks)
    expected = [(stream, expected_parser.parse_lines(data, stream)) for stream, data in chunks]
    assert batch.requests.size == 3 * 9_076
    assert to_request_dicts(batch) == [
        request for _, each in expected for request in to_request_dicts(each)
    ]
    assert [(stream, times.tolist()) for stream, times in stream_times] == [
        (stream, each.times.tolist()) for stream, each in expected
    ]
    assert batch.line_counts == sum((each.line_counts for _, each in expected), Counter())
    assert parser.export_state() == expected_parser.export_state()
