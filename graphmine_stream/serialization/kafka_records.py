"""Copies the values of uncompressed Kafka records into one buffer, with no object per record.

A record of message format 2 is its length, an attribute byte, timestamp and offset deltas, a key,
a value and headers; its integers are zigzag varints. A *legacy* record, of format 0 or 1, is its
offset, length, checksum, format, attributes, in format 1 a timestamp, a key and a value; its
integers are big-endian. A length of -1 means null.
"""

from typing import NamedTuple

import numpy as np

from graphmine_stream.jit.decorators import inline_unsigned, kernel
from graphmine_stream.jit.intrinsics import BLOCK_BYTES
from graphmine_stream.primitives.array_types import NONE, ByteArray, Int64Array
from graphmine_stream.primitives.byte_spans import NEWLINE, copy_span

_MIN_RECORD_BYTES = 7
_MIN_LEGACY_RECORD_BYTES = 26
_MAX_PREFIX_BYTES = 32  # this many bytes of a record include its length and its offset


class Messages(NamedTuple):
    """Non-empty message values. In `text`, a newline follows each."""

    text: memoryview  # read-only
    ends: Int64Array  # the index in `text` of each value's newline
    offsets: Int64Array

    def view_values(self) -> list[memoryview]:
        """Return a view of each value."""
        ends = self.ends.tolist()
        return [self.text[start + 1 : end] for start, end in zip([-1, *ends], ends, strict=False)]

    def split_values(self) -> list[bytes]:
        """Return a copy of each value."""
        return [*map(bytes, self.view_values())]


class RecordScan(NamedTuple):
    """How far `MessageBuilder.append_records` read."""

    consumed_bytes: int
    record_count: int  # in the requested range of offsets, including those without a value
    last_offset: int  # of the last consumed record, or NONE
    pending_bytes: int  # the size of the first record that was not consumed; 0 if unknown
    pending_offset: int  # its offset, if `pending_bytes` is positive
    is_malformed: bool  # whether that record is invalid


class MessageBuilder:
    """Accumulates `Messages`. Its text buffer starts at `capacity_bytes` and grows as needed."""

    def __init__(self, capacity_bytes: int = 0) -> None:
        self._text = np.empty(capacity_bytes, np.uint8)
        self._index = np.empty((0, 2), np.int64)
        self._text_size = self._message_count = 0

    def append_records(
        self, records: bytes | memoryview, base_offset: int, offsets: range, is_legacy: bool
    ) -> RecordScan:
        """Append the values of the complete `records` whose offsets are in `offsets`.

        `base_offset` is added to each record's own offset. Stops before a record that is
        incomplete, malformed, or at or after `offsets.stop`.
        """
        self._text = _reserve_rows(self._text, self._text_size, len(records) + BLOCK_BYTES)
        max_record_count = len(records) // _MIN_RECORD_BYTES
        self._index = _reserve_rows(self._index, self._message_count, max_record_count)
        text_size, message_count, scan = _copy_values(
            np.frombuffer(memoryview(records).toreadonly(), np.uint8),
            is_legacy,
            (base_offset, offsets.start, offsets.stop),
            self._text,
            self._text_size,
            self._index[self._message_count :],
        )
        self._text_size, self._message_count = text_size, self._message_count + message_count
        return RecordScan(*scan)

    def build_messages(self) -> Messages:
        """Return the messages so far. Their text is a view that later appends do not modify."""
        ends, offsets = self._index[: self._message_count].T.copy()
        return Messages(self._text[: self._text_size].data.toreadonly(), ends, offsets)


def _reserve_rows[Array: (ByteArray, Int64Array)](
    array: Array, used_count: int, free_count: int
) -> Array:
    """Return `array`, or a larger copy, with `free_count` rows after the first `used_count`."""
    if used_count + free_count <= len(array):
        return array
    larger = np.empty_like(array, shape=(2 * used_count + free_count, *array.shape[1:]))
    larger[:used_count] = array[:used_count]
    return larger


@inline_unsigned
def _read_varint(data: ByteArray, position: int, end: int) -> tuple[int, int]:
    """Return a varint and the position after it, which exceeds `end` if it is incomplete."""
    value = shift = 0
    while position < end and shift < 64:
        byte = data[position] & 0xFF  # widens to int64
        value |= (byte & 0x7F) << shift
        position, shift = position + 1, shift + 7
        if byte < 0x80:
            return (value >> 1) ^ -(value & 1), position
    return 0, end + 1


@inline_unsigned
def _read_integer(data: ByteArray, position: int, end: int, size: int) -> tuple[int, int]:
    """Like `_read_varint`, for a signed big-endian integer of `size` bytes."""
    if position + size > end:
        return 0, end + 1
    value = -(data[position] >> 7 & 1)
    for index in range(position, position + size):
        value = value << 8 | data[index]
    return value, position + size


@inline_unsigned
def _read_length(data: ByteArray, position: int, end: int, is_legacy: bool) -> tuple[int, int]:
    """Return the length of a key or value, which is 0 for null, and its start."""
    length, start = (
        _read_integer(data, position, end, 4) if is_legacy else _read_varint(data, position, end)
    )
    return min(max(length, 0), end), start


@inline_unsigned
def _read_prefix(data: ByteArray, start: int, is_legacy: bool) -> tuple[int, int, int]:
    """Return a record's end, own offset and key position; the last exceeds `data` if unknown."""
    end = len(data)
    if is_legacy:
        offset, position = _read_integer(data, start, end, 8)
        length, body_start = _read_integer(data, position, end, 4)
        message_format, position = _read_integer(data, body_start + 4, end, 1)
        return body_start + length, offset, position + (9 if message_format else 1)
    length, body_start = _read_varint(data, start, end)
    _, position = _read_varint(data, body_start + 1, end)
    offset, position = _read_varint(data, position, end)
    return body_start + min(length, 1 << 31), offset, position


@inline_unsigned
def _copy_value(data: ByteArray, start: int, end: int, text: ByteArray, text_size: int) -> int:
    """Like `copy_span`, for `data` without padding."""
    if end + BLOCK_BYTES <= len(data):
        return copy_span(data, start, end, text, text_size)
    for index in range(end - start):
        text[text_size + index] = data[start + index]
    return text_size + end - start


@kernel
def _copy_values(
    records: ByteArray,
    is_legacy: bool,
    offset_bounds: tuple[int, int, int],
    text: ByteArray,
    text_size: int,
    index: Int64Array,
) -> tuple[int, int, tuple[int, int, int, int, int, bool]]:
    """Return the new `text_size`, the number of `index` rows written, and a `RecordScan`."""
    base_offset, start_offset, stop_offset = offset_bounds
    min_record_bytes = _MIN_LEGACY_RECORD_BYTES if is_legacy else _MIN_RECORD_BYTES
    position = message_count = record_count = pending_bytes = 0
    last_offset = offset = NONE
    is_malformed = False
    while position < len(records):
        end, offset, key_position = _read_prefix(records, position, is_legacy)
        offset += base_offset
        if key_position > len(records):
            is_malformed = len(records) - position >= _MAX_PREFIX_BYTES
            break
        is_malformed = end - position < min_record_bytes
        if is_malformed or end > len(records) or offset >= stop_offset:
            pending_bytes = end - position
            break
        key_length, key_start = _read_length(records, key_position, end, is_legacy)
        value_length, value_start = _read_length(records, key_start + key_length, end, is_legacy)
        if value_start + value_length > end:
            is_malformed = True
            break
        record_count += offset >= start_offset
        if value_length and offset >= start_offset:
            value_end = value_start + value_length
            text_size = _copy_value(records, value_start, value_end, text, text_size)
            text[text_size] = NEWLINE
            index[message_count, 0], index[message_count, 1] = text_size, offset
            text_size, message_count = text_size + 1, message_count + 1
        position, last_offset = end, offset
    scan = (position, record_count, last_offset, pending_bytes, offset, is_malformed)
    return text_size, message_count, scan
