"""Encoding raw lines as messages of the parsed topic."""

import cramjam
import pytest

from graphmine_daemon.config.loader import apply_overrides
from graphmine_daemon.config.schema import Config
from graphmine_daemon.parsed_topic import encoder
from graphmine_daemon.parsed_topic.codec import MAGIC, decode_message
from graphmine_daemon.parsed_topic.encoder import BatchEncoder
from graphmine_daemon.parsed_topic.producer import OffsetMetadata, PendingBatch
from graphmine_stream.settings import Secret
from graphmine_stream.synthetic.shop.traffic import TrafficGenerator
from tests.support.address_search import assert_no_addresses
from tests.support.batches import assert_batches_equal

CONFIG = apply_overrides(Config(), {"privacy": {"secret": Secret("shared")}})


@pytest.fixture(scope="module")
def log_data():
    generator = TrafficGenerator(3, page_count=300, sessions_per_second=1)
    return generator.generate_lines(1_700_000_000, 1_700_000_600)


def encode_lines(data, start_offset=0, end_offset=1):
    pending = PendingBatch("logs-0", OffsetMetadata(), start_offset, end_offset, [data])
    return BatchEncoder(CONFIG).encode_batch(pending)


def test_message_contains_the_parsed_batch(log_data):
    expected = BatchEncoder(CONFIG).parser.parse_lines(log_data)
    (message,), line_counts = encode_lines(log_data)
    _, actual = decode_message(message)
    assert_batches_equal(actual, expected)
    assert line_counts == expected.line_counts


def test_message_contains_no_client_address(log_data):
    (message,) = encode_lines(log_data).messages
    body = cramjam.lz4.decompress_block(message[len(MAGIC) + 1 :])
    assert_no_addresses(body, {line.split()[0] for line in log_data.splitlines()})


def test_batch_without_lines_is_one_message():
    (message,), line_counts = encode_lines(b"", start_offset=7, end_offset=7)
    header, batch = decode_message(message)
    assert (header.start_offset, header.end_offset, batch.requests.size) == (7, 7, 0)
    assert not batch.line_counts and not line_counts


def test_oversized_batch_is_split_into_several_messages(log_data, monkeypatch):
    monkeypatch.setattr(encoder, "MAX_MESSAGE_BYTES", 10_000)
    messages, line_counts = encode_lines(log_data, start_offset=5, end_offset=9)
    headers, batches = zip(*map(decode_message, messages), strict=True)
    assert len(messages) > 2 and max(map(len, messages)) <= 10_000
    offset_ranges = [(header.start_offset, header.end_offset) for header in headers]
    assert offset_ranges == [(5, 5)] * (len(messages) - 1) + [(5, 9)]
    line_count = len(log_data.splitlines())
    assert sum(batch.line_counts.total() for batch in batches) == line_counts.total() == line_count


def test_lines_are_parsed_once_after_the_first_oversized_batch(log_data, monkeypatch):
    monkeypatch.setattr(encoder, "MAX_MESSAGE_BYTES", len(encode_lines(log_data).messages[0]) * 0.8)
    batch_encoder, parsed_sizes = BatchEncoder(CONFIG), []
    first = batch_encoder.encode_batch(PendingBatch("logs-0", OffsetMetadata(), 0, 1, [log_data]))
    parse_lines = batch_encoder.parser.parse_lines

    def record_size(data, stream):
        parsed_sizes.append(len(data))
        return parse_lines(data, stream)

    monkeypatch.setattr(batch_encoder.parser, "parse_lines", record_size)
    second = batch_encoder.encode_batch(PendingBatch("logs-0", OffsetMetadata(), 1, 2, [log_data]))
    assert len(second.messages) > 1 and second.line_counts == first.line_counts
    assert sum(parsed_sizes) == len(log_data)
