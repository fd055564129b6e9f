"""A line's request does not depend on the cached results of the lines before it."""

import random
from collections import Counter

import pytest

from graphmine_stream.datatypes.requests import RequestKind
from graphmine_stream.parsing.diagnostics.tracing import trace_lines
from graphmine_stream.parsing.encoder.client_networks import MAX_SAMPLED_VIEWS
from tests.support.builders.log_lines import (
    BROWSER_USER_AGENT,
    TEXT_FORMATTERS,
    SampleRequest,
    create_parser,
    to_request_dicts,
)

CLIENTS = ("198.51.100.7", "198.51.100.8", "2001:db8::1", "203.0.113.9", "proxy.example", "-")
AGENTS = (BROWSER_USER_AGENT, f"{BROWSER_USER_AGENT} Edg/139.0", "curl/8.0")
REFERRERS = ("-", "https://shop.example/a", "https://old.example/a", "https://shop.example/%2541")
TARGETS = ("/a", "/b?utm_campaign=sale&utm_medium=email", "/site.css", "/media/640x480")
TARGETS += ("/graphmine-beacon/cache/12/a", "http://c.example/a", "/_next/data/1/a.json", "/health")


def generate_line(generator, distinct_count):
    """Return a line in any text format. `distinct_count` is the number of additional values."""
    number = generator.randrange(distinct_count)
    sample = SampleRequest(
        client=generator.choice([*CLIENTS, *[f"198.18.{number >> 8}.{number & 255}"] * 6]),
        second=1_773_043_750 + generator.randrange(2),
        target=generator.choice(TARGETS),
        status=generator.choice([200, 200, 200, 204, 404]),
        method=generator.choice(["GET"] * 9 + ["POST"]),
        referrer=generator.choice([*REFERRERS, *[f"https://shop.example/{number}"] * 4]),
        agent=generator.choice(AGENTS),
    )
    line = generator.choice([*TEXT_FORMATTERS.values()])(sample)
    line = line.replace(" 731", generator.choice([" 731", " 7310"]))
    return line.replace("shop.example:443", generator.choice(["a.example:443", "b.example:443"]))


def split_assets(requests):
    """Return the set of asset requests, whose repeats may be omitted, and the other requests."""
    assets = {tuple(row.values()) for row in requests if row["kind"] == RequestKind.ASSET}
    return assets, [row for row in requests if row["kind"] != RequestKind.ASSET]


@pytest.mark.parametrize("distinct_count", [1, 5_000])
def test_batch_equals_lines_parsed_separately(distinct_count):
    generator = random.Random(distinct_count)
    lines = [generate_line(generator, distinct_count).encode() for _ in range(6_000)]
    parser = create_parser(
        host_aliases={"old.example": "shop.example"}, exclude_clients=("203.0.113.0/24",)
    )
    batches = [*map(parser.parse_lines, lines)]
    expected = [request for batch in batches for request in to_request_dicts(batch)]
    uncached_batch = trace_lines(parser, b"\n".join(lines))[1]
    assert split_assets(to_request_dicts(uncached_batch)) == split_assets(expected)
    parser.parse_lines(b"\n".join(reversed(lines)))  # leaves other name ids and rows behind
    batch = parser.parse_lines(b"\n".join(lines))
    assert batch.line_counts["page_view", ""] > 3 * MAX_SAMPLED_VIEWS
    assert batch.line_counts == sum((other.line_counts for other in batches), Counter())
    assert batch.line_counts == uncached_batch.line_counts
    assert split_assets(to_request_dicts(batch)) == split_assets(expected)
