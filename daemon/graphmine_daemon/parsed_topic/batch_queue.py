"""The miner's decoded messages of one Kafka partition, grouped by their range of raw offsets."""

import logging
from collections import deque
from typing import NamedTuple

from graphmine_daemon.parsed_topic.codec import BatchHeader, InvalidMessageError, decode_message
from graphmine_stream.datatypes.requests import RequestBatch
from graphmine_stream.serialization.kafka_records import Messages

logger = logging.getLogger(__name__)


class ParsedMessage(NamedTuple):
    offset: int  # in the parsed topic
    header: BatchHeader
    batch: RequestBatch

    @property
    def is_partial(self) -> bool:
        """Whether later messages contain the rest of this one's range of raw offsets."""
        header = self.header
        is_empty_range = header.start_offset == header.end_offset and not header.gaps
        return is_empty_range and bool(self.batch.line_counts)


def decode_parsed_messages(messages: Messages) -> list[ParsedMessage]:
    """Decode `messages`, logging and omitting invalid ones. A newer version raises UserError."""
    parsed_messages = []
    for offset, value in zip(messages.offsets.tolist(), messages.view_values(), strict=True):
        try:
            parsed_messages.append(ParsedMessage(offset, *decode_message(value)))
        except InvalidMessageError as error:
            logger.warning("Skipping the invalid message %d of the parsed topic: %s", offset, error)
    return parsed_messages


class BatchQueue:
    """Releases a range only when all its messages have arrived, to apply it atomically."""

    def __init__(self) -> None:
        self._ranges: deque[list[ParsedMessage]] = deque()
        self._partial_range: list[ParsedMessage] = []

    @property
    def first_offset(self) -> int | None:
        """The offset in the parsed topic of the first queued message, if there is one."""
        messages = self._ranges[0] if self._ranges else self._partial_range
        return messages[0].offset if messages else None

    @property
    def next_header(self) -> BatchHeader | None:
        """The header that describes the first complete range, if there is one."""
        return self._ranges[0][-1].header if self._ranges else None

    def append_messages(self, messages: list[ParsedMessage]) -> None:
        for message in messages:
            self._partial_range.append(message)
            if not message.is_partial:
                self._ranges.append(self._partial_range)
                self._partial_range = []

    def pop_batches(self) -> list[RequestBatch]:
        """Remove the first complete range, and return its non-empty batches."""
        return [message.batch for message in self._ranges.popleft() if message.batch.line_counts]
