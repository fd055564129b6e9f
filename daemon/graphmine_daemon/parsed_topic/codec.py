"""The wire format of the parsed topic. Messages contain hashes and page names, never addresses.

A message is MAGIC, one version byte, and one LZ4 block that contains a MessagePack map. Arrays are
little-endian binary values. Decoders ignore unknown keys and columns, so a version may gain both.

- Version 2: `requests` maps each stored name of REQUEST_SCHEMA to that column.
- Version 1 (decoded only): `requests` is a list in the order of `_VERSION_1_COLUMNS`.

An optional column that a message lacks has its default.

Each `msgspec.field(name=...)` below is a key on the wire and must not change.
"""

from collections import Counter
from typing import Any

import cramjam
import msgspec
import numpy as np

from graphmine_daemon.kafka.protocol import NO_EPOCH
from graphmine_stream.datatypes.attributes import Browser, Device, Source
from graphmine_stream.datatypes.requests import (
    KINDS_WITH_PAGE,
    REQUEST_SCHEMA,
    RequestBatch,
    RequestKind,
    Requests,
)
from graphmine_stream.errors import UserError
from graphmine_stream.primitives.array_types import NONE, AnyArray
from graphmine_stream.primitives.string_array import StringArray

MAGIC = b"graphmine"
FORMAT_VERSION = 2

_VERSION_1_COLUMNS = (
    "time",
    "visitor",
    "client",
    "page",
    "referrer",
    "referrer_host",
    "kind",
    "flags",  # a boolean, which equals ViewFlag.EXACT
)
_NEEDS_PAGE = np.isin(np.arange(len(RequestKind)), KINDS_WITH_PAGE)  # by kind
_ENUM_COLUMNS = {"kind": RequestKind, "device": Device, "browser": Browser, "source": Source}


class InvalidMessageError(ValueError):
    """A message in the parsed topic is not a valid parsed batch. The miner skips it."""


class BatchHeader(msgspec.Struct, frozen=True):
    """The origin of a parsed batch: a half-open range of offsets in one raw Kafka partition."""

    reader_name: str = msgspec.field(name="reader")
    setting_fingerprints: dict[str, str] = msgspec.field(name="settings")
    topic_id: str = msgspec.field(name="topic_id")  # of the raw topic
    start_offset: int = msgspec.field(name="start")
    # If a range is split over several messages, this equals `start_offset` in all but the last.
    end_offset: int = msgspec.field(name="end")
    gaps: list[str] = msgspec.field(name="gaps")
    leader_epoch: int = msgspec.field(name="epoch", default=NO_EPOCH)  # before `end_offset`
    start_epoch: int = msgspec.field(name="start_epoch", default=NO_EPOCH)  # before `start_offset`
    w3c_header: str = msgspec.field(name="w3c", default="")  # the parser's, at `end_offset`


class _ParsedBatchMessage[Columns](msgspec.Struct):
    """The MessagePack map. The versions differ only in the container of the request columns."""

    header: BatchHeader = msgspec.field(name="label")
    line_counts: list[tuple[str, str, int]] = msgspec.field(name="lines")  # verdict, reason, count
    times: memoryview = msgspec.field(name="times")
    request_columns: Columns = msgspec.field(name="requests")
    name_data: memoryview = msgspec.field(name="names")
    name_lengths: memoryview = msgspec.field(name="name_lengths")
    observations: dict[int, int] = msgspec.field(name="observations", default_factory=dict)


_DECODERS: dict[int, msgspec.msgpack.Decoder[_ParsedBatchMessage[Any]]] = {
    1: msgspec.msgpack.Decoder(_ParsedBatchMessage[list[memoryview]]),
    2: msgspec.msgpack.Decoder(_ParsedBatchMessage[dict[str, memoryview]]),
}


def encode_message(header: BatchHeader, batch: RequestBatch) -> bytes:
    """Serialize a batch in FORMAT_VERSION.

    The strings of `batch.names` must be contiguous and in id order, as `LogParser` returns them.
    """
    columns = REQUEST_SCHEMA.export_columns(batch.requests)
    body = _ParsedBatchMessage(
        header=header,
        line_counts=[(*outcome, count) for outcome, count in batch.line_counts.items()],
        times=batch.times.data,
        request_columns={name: array.data for name, array in columns.items()},
        name_data=batch.names.data.data,
        name_lengths=batch.names.length.data,
        observations=dict(batch.observations),
    )
    block = cramjam.lz4.compress_block(msgspec.msgpack.encode(body))
    return b"".join((MAGIC, bytes([FORMAT_VERSION]), block))


def decode_message(message: bytes | memoryview) -> tuple[BatchHeader, RequestBatch]:
    """Deserialize and validate a message. Kernels do not check bounds, so every id is checked here.

    Raises UserError for an unsupported version, and InvalidMessageError for any other defect.
    """
    version = _read_version(message)
    try:
        body = _DECODERS[version].decode(cramjam.lz4.decompress_block(message[len(MAGIC) + 1 :]))
    except cramjam.DecompressionError as error:
        raise InvalidMessageError(f"the body is not a valid LZ4 block: {error}") from error
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InvalidMessageError(f"the body is not a version {version} map: {error}") from error
    batch = RequestBatch(
        _decode_requests(body.request_columns),
        _decode_names(body.name_data, body.name_lengths),
        _decode_array("times", body.times, "<i8"),
        Counter({(verdict, reason): count for verdict, reason, count in body.line_counts}),
        Counter(body.observations),
    )
    _validate_requests(batch.requests, batch.names.size)
    return body.header, batch


def _read_version(message: bytes | memoryview) -> int:
    if message[: len(MAGIC)] != MAGIC:
        # The message is not quoted: it may be a raw log line, with a client's address.
        raise InvalidMessageError(f"the message does not start with {MAGIC!r}")
    if len(message) == len(MAGIC):
        raise InvalidMessageError("the message ends before its version byte")
    if (version := message[len(MAGIC)]) not in _DECODERS:
        raise UserError(
            f"a reader writes version {version} of the parsed topic, and this miner reads versions "
            f"{min(_DECODERS)} to {max(_DECODERS)}; run the same release of graphmine-stream in "
            "both roles"
        )
    return version


def _decode_array(name: str, data: memoryview, dtype: str) -> AnyArray:
    """Return a copy of `data` as an array; kernels need their arrays aligned and writable."""
    item_size = np.dtype(dtype).itemsize
    if len(data) % item_size:
        raise InvalidMessageError(
            f"array {name!r} has {len(data)} bytes, which is not a multiple of {item_size}"
        )
    return np.frombuffer(data, dtype).copy()


def _decode_requests(columns: dict[str, memoryview] | list[memoryview]) -> Requests:
    if isinstance(columns, list):
        if len(columns) != len(_VERSION_1_COLUMNS):
            raise InvalidMessageError(
                f"version 1 has {len(_VERSION_1_COLUMNS)} request columns, not {len(columns)}"
            )
        columns = dict(zip(_VERSION_1_COLUMNS, columns, strict=True))
    arrays = {}
    for field_name, column in zip(REQUEST_SCHEMA.field_names, REQUEST_SCHEMA.columns, strict=True):
        if (name := column.stored_name) in columns:
            arrays[field_name] = _decode_array(name, columns[name], column.dtype)
        elif column.default is None:
            raise InvalidMessageError(f"column {name!r} is missing")
    return Requests.from_columns(**arrays)


def _decode_names(data: memoryview, encoded_lengths: memoryview) -> StringArray:
    lengths = _decode_array("name_lengths", encoded_lengths, "<i4")
    if (min_length := lengths.min(initial=0)) < 0:
        raise InvalidMessageError(f"name length {min_length} is negative")
    if (total_length := lengths.sum()) != len(data):
        raise InvalidMessageError(
            f"the name lengths add up to {total_length} bytes, but 'names' has {len(data)}"
        )
    return StringArray.from_lengths(_decode_array("names", data, "u1"), lengths)


def _validate_requests(requests: Requests, name_count: int) -> None:
    """Raise InvalidMessageError if a kernel could read out of bounds because of `requests`."""
    arrays = REQUEST_SCHEMA.export_columns(requests)
    for column in REQUEST_SCHEMA.columns:
        name, array = column.stored_name, arrays[column.stored_name]
        if len(array) != requests.size:
            raise InvalidMessageError(
                f"column {name!r} has {len(array)} rows, but column 'time' has {requests.size}"
            )
        if column.is_name_id:
            for name_id in (array.min(initial=NONE), array.max(initial=NONE)):
                if not NONE <= name_id < name_count:
                    raise InvalidMessageError(
                        f"{name} id {name_id} is outside {NONE}..{name_count - 1}"
                    )
    for name, enum in _ENUM_COLUMNS.items():
        if (value := arrays[name].max(initial=0)) >= len(enum):
            raise InvalidMessageError(f"request {name} {value} is outside 0..{len(enum) - 1}")
    lacks_page = (requests.page == NONE) & _NEEDS_PAGE.take(requests.kind)
    if lacks_page.any():
        raise InvalidMessageError(
            f"request {lacks_page.argmax()} is of a kind that needs a page, but has no page id"
        )
