"""Decodes a fetch response for one Kafka partition, with the `read_committed` isolation level."""

from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

from graphmine_daemon.kafka.compression import CHUNK_BYTES
from graphmine_daemon.kafka.protocol import NO_EPOCH, PartitionFetchResponse
from graphmine_daemon.kafka.record_batch import LOG_PREFIX, MAX_MESSAGE_BYTES, RecordBatch
from graphmine_stream.serialization.kafka_records import MessageBuilder, Messages

# The fixed cost of decoding a record batch, as the number of payload bytes that take equally long.
_BATCH_OVERHEAD_BYTES = 1000
_HIGH_COMPRESSION_RATIO = 16  # sizes the output buffer, which grows if a response exceeds it


class Position(NamedTuple):
    """The offset of the next message, and the epoch of the leader that wrote the previous one."""

    offset: int
    leader_epoch: int = NO_EPOCH


class Loss(NamedTuple):
    """Messages that cannot be read. `reason` completes "offsets 3 to 7 of logs-0 ..."."""

    offsets: range
    reason: str


@dataclass
class DecodeProgress:
    """The offsets that one `RecordBuffer.decode_messages` has passed, up to `stop_offset`."""

    offset: int
    leader_epoch: int
    stop_offset: int
    compacted_count: int = 0  # offsets at which the log has no record
    losses: list[Loss] = field(default_factory=list)

    def advance_offset(self, next_offset: int, record_count: int = 0) -> None:
        """Move to `next_offset`, having found `record_count` records on the way."""
        next_offset = min(max(next_offset, self.offset), self.stop_offset)
        self.compacted_count += max(0, next_offset - self.offset - record_count)
        self.offset = next_offset

    def record_loss(self, next_offset: int, reason: str) -> None:
        if offsets := range(self.offset, min(next_offset, self.stop_offset)):
            self.losses.append(Loss(offsets, reason))
            self.offset = offsets.stop


class RecordBuffer:
    """The record batches of `response`. Use it from one thread at a time."""

    def __init__(self, response: PartitionFetchResponse) -> None:
        self._data, self._end_offset = memoryview(response.data), response.last_stable_offset
        self._aborted_transactions = sorted(
            response.aborted_transactions, key=attrgetter("first_offset")
        )
        self._batch: RecordBatch | None = None  # partly decoded

    @property
    def has_records(self) -> bool:
        return bool(self._batch or self._measure_next_batch())

    def decode_messages(self, progress: DecodeProgress, target_bytes: int) -> Messages:
        """Consume about `target_bytes` of records, after decompression, and update `progress`.

        Omits null and empty values, aborted transactions and control records. A corrupt batch is
        a loss, and the batches after it are discarded, because its size may be wrong.
        """
        capacity_bytes = min(
            target_bytes + 2 * CHUNK_BYTES, _HIGH_COMPRESSION_RATIO * len(self._data)
        )
        builder, remaining_bytes = MessageBuilder(capacity_bytes), target_bytes
        while remaining_bytes > 0 and progress.offset < progress.stop_offset and self.has_records:
            try:
                remaining_bytes -= self._decode_chunk(builder, progress) + _BATCH_OVERHEAD_BYTES
            except MemoryError:
                raise
            except Exception as error:  # each compression codec raises its own exception type
                next_offset = min(self._batch.next_offset if self._batch else 0, self._end_offset)
                cause = str(error) or type(error).__name__
                progress.record_loss(
                    max(next_offset, progress.offset + 1), f"are corrupt ({cause})"
                )
                self._data, self._batch = memoryview(b""), None
        return builder.build_messages()

    def _measure_next_batch(self) -> int:
        """Return the size of the next batch, or 0 if it is incomplete, as a response's last is."""
        if len(self._data) < LOG_PREFIX.size:
            return 0
        size: int = LOG_PREFIX.size + LOG_PREFIX.unpack_from(self._data)[1]
        return size if size <= len(self._data) else 0

    def _decode_chunk(self, builder: MessageBuilder, progress: DecodeProgress) -> int:
        """Decode the next part of the current batch, and return its size in bytes."""
        if not (batch := self._batch):
            size = self._measure_next_batch()
            batch = self._batch = RecordBatch(self._data[:size])
            self._data = self._data[size:]
            batch.open_records()
            progress.advance_offset(batch.base_offset)
            if (batch.is_transactional and self._is_aborted(batch)) or batch.is_control:
                progress.advance_offset(batch.next_offset, batch.next_offset - batch.base_offset)
                if progress.offset >= batch.next_offset:
                    progress.leader_epoch = batch.leader_epoch
                self._batch = None
                return 0
        initial_offset = progress.offset
        scan = batch.scan_records(builder, range(progress.offset, progress.stop_offset))
        next_offset = scan.pending_offset if scan.pending_bytes else scan.last_offset + 1
        progress.advance_offset(next_offset, scan.record_count)
        if scan.pending_bytes > MAX_MESSAGE_BYTES:
            reason = f"exceed the limit of {MAX_MESSAGE_BYTES >> 20} MiB for one message"
            progress.record_loss(scan.pending_offset + 1, reason)
        if batch.is_finished:
            progress.advance_offset(batch.next_offset)
            self._batch = None
        if progress.offset > initial_offset:
            progress.leader_epoch = batch.leader_epoch
        return scan.consumed_bytes

    def _is_aborted(self, batch: RecordBatch) -> bool:
        """Return whether `batch` is in an aborted transaction; an abort marker ends that one."""
        for transaction in self._aborted_transactions:
            if transaction.first_offset > batch.base_offset:
                break
            if transaction.producer_id == batch.producer_id:
                if batch.is_abort_marker:
                    self._aborted_transactions.remove(transaction)
                return True
        return False
