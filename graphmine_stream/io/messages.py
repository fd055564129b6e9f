"""Converts the messages of a log topic to lines. Most are text already; some are binary."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
lazy import msgspec
lazy from google.protobuf.message import DecodeError
lazy from opentelemetry.proto.logs.v1.logs_pb2 import LogsData

from graphmine_stream.datatypes.line_outcomes import BINARY_MESSAGE_LINE
from graphmine_stream.primitives.array_types import Int64Array

_OTLP_PREFIX = b"\x0a"  # the tag of `resource_logs`
_AVRO_PREFIXES = (b"Obj\x01", b"\xc3\x01")  # a container file; the single-object encoding
# Indexed by a message's first two bytes.
_IS_BINARY_PREFIX = np.zeros((256, 256), np.bool_)
_IS_BINARY_PREFIX[[0, *_OTLP_PREFIX]] = True
for _prefix in _AVRO_PREFIXES:
    _IS_BINARY_PREFIX[_prefix[0], _prefix[1]] = True
_IS_BINARY_FIRST_BYTE = np.any(_IS_BINARY_PREFIX, axis=1)
_REGISTRY_FRAME = re.compile(rb"\0(?!\0{4}).{4}", re.DOTALL)  # the magic byte and a schema id
_CONTROL_BYTE = re.compile(rb"[\0-\x08\x0b\x0c\x0e-\x1a\x1c-\x1f]")


def has_binary_messages(text: bytes | memoryview, ends: Int64Array) -> bool:
    """Return whether a message starts like a binary one. If none does, `text` is the lines.

    `text` has a newline after each message, at the indexes `ends`. No message is empty.
    """
    if not len(ends):
        return False
    data, starts = np.frombuffer(text, np.uint8), np.append(0, ends[:-1] + 1)
    starts = starts.compress(_IS_BINARY_FIRST_BYTE.take(data.take(starts)))
    return bool(_IS_BINARY_PREFIX[data[starts], data[starts + 1]].any())


def decode_messages(messages: Sequence[bytes]) -> bytes:
    """Return the lines of `messages`, each ending in a newline. There may be blank lines.

    An `otlp_proto` message gives a line for each log record, and Schema Registry's frame is
    removed. A message that cannot be decoded without its schema, such as Avro, gives
    `BINARY_MESSAGE_LINE`. This costs a call per message; see `has_binary_messages`.
    """
    return b"\n".join([*map(_decode_message, messages), b""])


def _decode_message(message: bytes) -> bytes:
    if frame := _REGISTRY_FRAME.match(message):
        payload = message[frame.end() :]
        return BINARY_MESSAGE_LINE if _CONTROL_BYTE.search(payload) else payload
    if message.startswith(_OTLP_PREFIX) and _CONTROL_BYTE.search(message):
        try:
            return b"\n".join(_extract_otlp_lines(LogsData.FromString(message)))
        except DecodeError:
            return BINARY_MESSAGE_LINE
    return BINARY_MESSAGE_LINE if message.startswith(_AVRO_PREFIXES) else message


def _extract_otlp_lines(logs: Any) -> Iterator[bytes]:
    """Yield a line for each record: its body or, if it has none, its attributes.

    Structured content may lack a time, so it is wrapped in an envelope with the record's time.
    """
    for resource_logs in logs.resource_logs:
        for scope_logs in resource_logs.scope_logs:
            for record in scope_logs.log_records:
                body = record.body.string_value or _convert_value(record.body)
                if isinstance(body, str) and not body.startswith("{"):
                    yield body.encode()
                elif isinstance(body, bytes):
                    yield body
                else:
                    time_ns = record.time_unix_nano or record.observed_time_unix_nano
                    content = body or _convert_pairs(record.attributes)
                    yield msgspec.json.encode({"timeUnixNano": str(time_ns), "log": content})


def _convert_value(value: Any) -> object:
    """Convert an OTLP `AnyValue` to the corresponding built-in type."""
    match value.WhichOneof("value"):
        case None:
            return None
        case "kvlist_value":
            return _convert_pairs(value.kvlist_value.values)
        case "array_value":
            return [*map(_convert_value, value.array_value.values)]
        case field_name:
            return getattr(value, field_name)


def _convert_pairs(pairs: Any) -> dict[str, object]:
    return {pair.key: _convert_value(pair.value) for pair in pairs}
