"""The wire format of the parsed topic.

`version-1.bin` is the message that the reader of commit 393ad49 writes for the lines in
`version-1.txt`, with the default settings and the secret "shared". Never regenerate it.
"""

import copy
from pathlib import Path

import cramjam
import msgspec
import numpy as np
import pytest

from graphmine_daemon.config.fingerprints import compute_setting_fingerprints
from graphmine_daemon.config.loader import apply_overrides
from graphmine_daemon.config.schema import Config
from graphmine_daemon.parsed_topic.codec import (
    BatchHeader,
    InvalidMessageError,
    decode_message,
    encode_message,
)
from graphmine_daemon.parsed_topic.producer import OffsetMetadata
from graphmine_stream.datatypes.requests import RequestKind, Requests
from graphmine_stream.errors import UserError
from graphmine_stream.parsing.parser import LogParser
from graphmine_stream.settings import Secret
from tests.support.batches import assert_batches_equal

CONFIG = apply_overrides(Config(), {"privacy": {"secret": Secret("shared")}})
VERSION_1_MESSAGE = Path(__file__).with_name("version-1.bin").read_bytes()
VERSION_1_LINES = Path(__file__).with_name("version-1.txt").read_bytes()
PREFIX_BYTES = len(b"graphmine") + 1


@pytest.fixture
def message():
    """The content of VERSION_1_MESSAGE in the current version: 3 requests and 3 names."""
    return encode_message(*decode_message(VERSION_1_MESSAGE))


def decode_body(message):
    return msgspec.msgpack.decode(cramjam.lz4.decompress_block(message[PREFIX_BYTES:]))


def encode_body(body, version=2):
    block = cramjam.lz4.compress_block(msgspec.msgpack.encode(body))
    return b"graphmine" + bytes([version]) + bytes(block)


def encode_int32s(*values):
    return np.array(values, "<i4").tobytes()


def test_version_1_message_is_decoded():
    assert VERSION_1_MESSAGE.startswith(b"graphmine\1")
    header, batch = decode_message(VERSION_1_MESSAGE)
    assert header == BatchHeader(
        reader_name="reader-1 (process 7)",
        setting_fingerprints=header.setting_fingerprints,
        topic_id="0123456789abcdef",
        start_offset=5,
        end_offset=10,
        gaps=["offsets 3 to 4 of logs-0 are corrupt"],
    )
    assert batch.names.get_strings(np.arange(3)) == ["/a", "/b", "shop.example"]
    assert batch.requests.page.tolist() == [0, 1, -1]
    parser = LogParser(CONFIG.log, CONFIG.pages, CONFIG.privacy.key)
    current = parser.parse_lines(VERSION_1_LINES)
    requests = current.requests.select_rows(current.requests.kind <= RequestKind.LOGIN_ATTEMPT)
    names = ("time", "visitor", "client", "page", "referrer", "referrer_host", "kind")
    columns = {name: getattr(requests, name) for name in names}
    expected = Requests.from_columns(flags=requests.exact, **columns)
    assert_batches_equal(batch, copy.replace(current, requests=expected))


def test_setting_fingerprints_equal_those_of_a_version_1_reader():
    header, _ = decode_message(VERSION_1_MESSAGE)
    assert len(header.setting_fingerprints) == 11
    assert header.setting_fingerprints.items() <= compute_setting_fingerprints(CONFIG).items()


def test_round_trip_preserves_header_and_batch(message):
    expected_header, expected_batch = decode_message(VERSION_1_MESSAGE)
    header, batch = decode_message(message)
    assert header == expected_header
    assert_batches_equal(batch, expected_batch)


def test_wire_keys_are_stable(message):
    assert message.startswith(b"graphmine\2")
    body = decode_body(message)
    assert list(body) == [
        "label",
        "lines",
        "times",
        "requests",
        "names",
        "name_lengths",
        "observations",
    ]
    assert list(body["label"]) == [
        "reader",
        "settings",
        "topic_id",
        "start",
        "end",
        "gaps",
        "epoch",
        "start_epoch",
        "w3c",
    ]
    assert {name: len(data) // 3 for name, data in body["requests"].items()} == {
        "time": 8,
        "visitor": 8,
        "client": 4,
        "page": 4,
        "referrer": 4,
        "referrer_host": 4,
        "kind": 1,
        "flags": 1,
        "resource": 1,
        "status": 2,
        "value": 4,
        "campaign": 4,
        "forwarded": 4,
        "agent": 4,
        "server_ms": 2,
        "country": 2,
        "device": 1,
        "browser": 1,
        "source": 1,
    }


def test_offset_metadata_keys_are_stable():
    encoded = b'{"topic_id":"ab","parser":{"w3c_fields":{}}}'
    metadata = OffsetMetadata(topic_id="ab", parser_state={"w3c_fields": {}})
    assert msgspec.json.encode(metadata) == encoded[:-1] + b',"epoch":-1}'
    assert msgspec.json.decode(encoded, type=OffsetMetadata) == metadata


def test_column_order_and_unknown_keys_are_ignored(message):
    body = decode_body(message)
    body["requests"] = {"added": b"123", **dict(reversed(body["requests"].items()))}
    body["added"] = body["label"]["added"] = 1
    assert_batches_equal(decode_message(encode_body(body))[1], decode_message(message)[1])


@pytest.mark.parametrize("version", [0, 3])
def test_unsupported_version_is_a_user_error(message, version):
    with pytest.raises(UserError, match=f"writes version {version} .* reads versions 1 to 2"):
        decode_message(encode_body(decode_body(message), version))


@pytest.mark.parametrize(
    ("invalid_message", "expected_error"),
    [
        (b"", "does not start with b'graphmine'"),
        (VERSION_1_LINES.splitlines()[0], "^the message does not start with b'graphmine'$"),
        (b"graphmine", "ends before its version byte"),
        (VERSION_1_MESSAGE[:-20], "not a valid LZ4 block"),
        (encode_body([1, 2]), "not a version 2 map"),
        (encode_body(decode_body(VERSION_1_MESSAGE), version=2), "not a version 2 map"),
        (
            encode_body(decode_body(VERSION_1_MESSAGE) | {"requests": [b""] * 7}, version=1),
            "version 1 has 8 request columns, not 7",
        ),
    ],
    ids=["empty", "log line", "magic only", "truncated", "list", "mislabelled", "7 columns"],
)
def test_invalid_envelope_is_rejected_with_its_cause(invalid_message, expected_error):
    with pytest.raises(InvalidMessageError, match=expected_error) as error:
        decode_message(invalid_message)
    assert not isinstance(error.value, UserError)  # which would stop the miner


@pytest.mark.parametrize(
    ("key", "data", "expected_error"),
    [
        ("times", bytes(9), "array 'times' has 9 bytes, which is not a multiple of 8"),
        ("name_lengths", encode_int32s(5, -1, 12), "name length -1 is negative"),
        ("names", b"/a", "the name lengths add up to 16 bytes, but 'names' has 2"),
        ("client", None, "column 'client' is missing"),
        ("page", bytes(5), "array 'page' has 5 bytes, which is not a multiple of 4"),
        ("flags", bytes(2), "column 'flags' has 2 rows, but column 'time' has 3"),
        ("page", encode_int32s(3, 1, -1), "page id 3 is outside -1..2"),
        ("referrer", encode_int32s(-2, 0, -1), "referrer id -2 is outside -1..2"),
        ("referrer_host", encode_int32s(-1, 7, -1), "referrer_host id 7 is outside -1..2"),
        ("kind", bytes([0, 0, 11]), "request kind 11 is outside 0..10"),
        ("device", bytes([0, 0, 4]), "request device 4 is outside 0..3"),
        (
            "page",
            encode_int32s(0, -1, -1),
            "request 1 is of a kind that needs a page, but has no page id",
        ),
    ],
)
def test_invalid_array_is_rejected_with_its_cause(message, key, data, expected_error):
    body = decode_body(message)
    parent = body if key in body else body["requests"]
    if data is None:
        del parent[key]
    else:
        parent[key] = data
    with pytest.raises(InvalidMessageError) as error:
        decode_message(encode_body(body))
    assert str(error.value) == expected_error
