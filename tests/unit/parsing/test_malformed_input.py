"""Seeded fuzzing with Numba's bounds checks enabled, and other irregular input."""

import json
import random
import re
from collections import Counter

import numba
import pytest

from graphmine_stream.datatypes.line_outcomes import describe_parse_failure
from graphmine_stream.parsing.diagnostics.tracing import trace_lines
from tests.support.builders.log_lines import (
    ENVELOPE_WRAPPERS,
    JSON_FORMATTERS,
    SHIPPER_TIME,
    TEXT_FORMATTERS,
    SampleRequest,
    build_line,
    create_parser,
    format_heroku,
    to_request_dicts,
)

SAMPLES = [
    SampleRequest(),
    SampleRequest("2001:db8::7", target="/é/%41;a=b?p=%2&q=1"),
    SampleRequest(method="POST", target="/login"),
]
SAMPLE_LINES = [
    formatter(sample)
    for formatter in (TEXT_FORMATTERS | JSON_FORMATTERS).values()
    for sample in SAMPLES
]
SAMPLE_LINES += map(format_heroku, SAMPLES)
WRAPPED_LINES = [wrap(line) for wrap in ENVELOPE_WRAPPERS.values() for line in SAMPLE_LINES[::5]]
WRAPPED_LINES += map(json.dumps, SAMPLE_LINES[::5])
CORPUS = [line.encode() for line in SAMPLE_LINES + WRAPPED_LINES]
TOKENS = [*(bytes([byte]) for byte in b'"\\ {}[]:,.%;?/-\0\xff\t9'), b"\\u", b"\\ud83d", b"::"]
TOKENS += [b"\x1b[", b"\x1b[0m", b"/../", b"a.log:", b' k="', b'"records":[', b'""']
CUSTOM_SETTINGS = {"keep_query": ("p", "q"), "goals": ("POST /*n",), "exclude": ("/*a*b",)}
CUSTOM_SETTINGS |= {"timezone": "Asia/Tehran", "visitor_field": "remote_user"}


def generate_mutated_line(rng):
    """Return a line of `CORPUS` with up to six random insertions and deletions."""
    text = rng.choice(CORPUS)
    for _ in range(rng.choice((0, 1, 1, 2, 6))):
        offset = rng.randrange(len(text) + 1)
        insertion = rng.choice((*TOKENS, b"", rng.choice(CORPUS)[offset : offset + 30]))
        repeat_count = 3000 if rng.random() < 0.01 else rng.choice((1, 1, 1, 2, 40))
        deletion_end = offset + rng.choice((0, 0, 1, 3, 20, 999))
        text = text[:offset] + insertion * repeat_count + text[deletion_end:]
    return text


@pytest.mark.parametrize(
    ("seed", "settings"), [(1, {}), (2, CUSTOM_SETTINGS), (3, {}), (4, CUSTOM_SETTINGS)]
)
def test_parse_result_is_independent_of_batching(seed, settings):
    assert numba.config.BOUNDSCHECK
    rng = random.Random(seed)
    lines = [generate_mutated_line(rng) for _ in range(6000)]
    batch = create_parser(**settings).parse_lines(b"\n".join(lines))
    parser = create_parser(**settings)
    line_batches = [parser.parse_lines(text) for text in reversed(lines)][::-1]
    assert to_request_dicts(batch) == [
        row for line_batch in line_batches for row in to_request_dicts(line_batch)
    ]
    assert batch.line_counts == sum(
        (line_batch.line_counts for line_batch in line_batches), Counter()
    )
    assert batch.line_counts["page_view", ""] > 1000 < batch.line_counts.total() - len(batch.times)
    assert 0 <= batch.times.min() <= batch.times.max() < 4_102_444_800_000
    names = [batch.names.get_string(name_id) for name_id in range(batch.names.size)]
    assert len(set(names)) == len(names)
    assert all(re.fullmatch(r"([!-~]+\t)?(POST )?[!-~]{1,2048}", name) for name in names)
    traces, _ = trace_lines(create_parser(**settings), b"\n".join(lines))
    assert Counter((trace.verdict, trace.reason) for trace in traces) == batch.line_counts


@pytest.mark.parametrize(
    "token",
    [
        "\n",
        "x\n",
        "{",
        '{"log":',
        "\\",
        '"',
        " ",
        "<1>",
        f"{SHIPPER_TIME} a: ",
        "#Fields: date\n",
        "a:",
        "\x1b[",
        "[{",
        '{"records":[',
    ],
)
def test_repeated_token_does_not_affect_the_next_line(token):
    text = token * (60_000 // len(token))
    assert not create_parser().parse_lines(text.encode()).times.size
    assert create_parser().parse_lines(f"{text}\n{build_line()}".encode()).times.size == 1


def test_name_buffers_grow_within_a_batch():
    targets = [f"/{number}/{'x' * (number % 900)}" for number in range(5000)]
    text = "\n".join(
        build_line(target=target, referrer=f"http://a.example{target}") for target in targets * 2
    )
    batch = create_parser().parse_lines(text.encode())
    assert batch.names.get_strings(batch.requests.page) == targets * 2
    assert batch.names.size == len(targets) + 1


def test_byte_order_mark_crlf_and_eof_marker_are_ignored():
    unix_batch = create_parser().parse_lines("\n".join(SAMPLE_LINES).encode())
    windows_batch = create_parser().parse_lines(
        ("\ufeff" + " \r\n\r\n".join(SAMPLE_LINES) + "\r\n\x1a").encode()
    )
    assert to_request_dicts(windows_batch) == to_request_dicts(unix_batch)
    assert windows_batch.line_counts == unix_batch.line_counts


def test_parse_failure_description_names_the_reason():
    assert describe_parse_failure(Counter()) is None
    half_parsed = create_parser().parse_lines(f"junk\n{build_line(target='/a.css')}".encode())
    assert describe_parse_failure(half_parsed.line_counts) is None
    unparsed = create_parser().parse_lines(b"# a\njunk")
    assert "mostly as unknown_format" in describe_parse_failure(unparsed.line_counts)
