"""Parses a pending batch and encodes it as messages that fit the broker's size limit."""

import copy
import math
import os
import socket
from collections import Counter

from graphmine_daemon.config.fingerprints import compute_setting_fingerprints
from graphmine_daemon.config.schema import Config
from graphmine_daemon.parsed_topic.codec import (
    BatchHeader,
    encode_message,
)
from graphmine_daemon.parsed_topic.producer import EncodedBatch, PendingBatch
from graphmine_stream.errors import UserError
from graphmine_stream.parsing.parser import LogParser

MAX_MESSAGE_BYTES = 900_000  # a broker accepts 1 MB by default


class BatchEncoder:
    """Shared by all Kafka partitions of a reader. Use it from one thread only."""

    def __init__(self, config: Config) -> None:
        """Raises UserError if `privacy.secret` is not set."""
        if not config.privacy.key:
            raise UserError(
                "privacy.secret: set the same value (GRAPHMINE_PRIVACY__SECRET) on all readers, so "
                "that they compute the same hash for a visitor. To keep the window of a daemon "
                "that ran without one, use the output of `graphmine-stream export-key`"
            )
        self.parser = LogParser(config.log, config.pages, config.privacy.key, config.site.aliases)
        self.observations: Counter[int] = Counter()  # cumulative; replaced, so any thread may read
        self._compression_ratio = math.inf  # line bytes per message byte, in the last large message
        self._reader_name = f"{socket.gethostname()} (process {os.getpid()})"
        self._setting_fingerprints = compute_setting_fingerprints(config)

    def encode_batch(self, pending: PendingBatch) -> EncodedBatch:
        """Return one or more messages of at most MAX_MESSAGE_BYTES each, and the line counts.

        Parses from `pending.metadata.parser_state`, and replaces that with the final state.
        """
        header = BatchHeader(
            reader_name=self._reader_name,
            setting_fingerprints=self._setting_fingerprints,
            topic_id=pending.metadata.topic_id,
            start_offset=pending.start_offset,
            end_offset=pending.end_offset,
            gaps=pending.gaps,
            leader_epoch=pending.leader_epoch,
            start_epoch=pending.metadata.leader_epoch,
        )
        result = EncodedBatch([], Counter())
        self._append_messages(b"".join(pending.chunks), pending, header, result)
        return result

    def _append_messages(
        self, data: bytes, pending: PendingBatch, header: BatchHeader, result: EncodedBatch
    ) -> None:
        """Append one message for `data` or, if that is too large, the messages of each half.

        The last compression ratio predicts the size, so that few lines are parsed twice.
        """
        middle = data.rfind(b"\n", 0, len(data) // 2) + 1 or data.find(b"\n") + 1
        is_too_large = len(data) > 0.95 * MAX_MESSAGE_BYTES * self._compression_ratio
        if (is_too_large and 0 < middle < len(data)) or not self._try_append_message(
            data, pending, header, result
        ):
            partial_header = copy.replace(header, end_offset=header.start_offset, gaps=[])
            self._append_messages(data[:middle], pending, partial_header, result)
            self._append_messages(data[middle:], pending, header, result)

    def _try_append_message(
        self, data: bytes, pending: PendingBatch, header: BatchHeader, result: EncodedBatch
    ) -> bool:
        """Append one message for `data` and return True, unless it exceeds MAX_MESSAGE_BYTES."""
        self.parser.restore_state(pending.metadata.parser_state)
        batch = self.parser.parse_lines(data, pending.stream)
        w3c_header = self.parser.grammars.w3c_headers.get(pending.stream, "")
        message = encode_message(copy.replace(header, w3c_header=w3c_header), batch)
        if 4 * len(message) > MAX_MESSAGE_BYTES:
            self._compression_ratio = len(data) / len(message)
        if len(message) > MAX_MESSAGE_BYTES:
            return False
        pending.metadata.parser_state = self.parser.export_state()
        result.messages.append(message)
        result.line_counts.update(+batch.line_counts)
        self.observations = self.observations + batch.observations
        return True
