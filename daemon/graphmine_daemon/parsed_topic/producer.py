"""Writes the parsed batches of one Kafka partition in the same transactions as its offsets.

aiokafka commits a transaction's offsets without the group's generation id, so the group cannot
reject a reader that was replaced while it was suspended. The transactional id fences it instead:

1. Each Kafka partition has its own transactional id. Starting its producer fences every earlier
   producer, and aborts any transaction that one left open.
2. The committed offset is read only after that. Any reader that can write therefore continues
   from the last commit, even one that wrongly assumes that it is assigned the Kafka partition.
"""

import asyncio
import copy
import logging
import math
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec
from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.errors import StaleMetadata

from graphmine_daemon.kafka.admin import connect_admin, ensure_topic
from graphmine_daemon.kafka.connection import build_client_options, connect_client, run_best_effort
from graphmine_daemon.kafka.fetcher import TopicFetcher
from graphmine_daemon.kafka.partition_state import PartitionState
from graphmine_daemon.kafka.protocol import NO_EPOCH, OffsetSpec
from graphmine_daemon.kafka.record_buffer import Position
from graphmine_daemon.kafka.retrying_task import RetryingTask
from graphmine_daemon.kafka.topic_client import TopicClient
from graphmine_daemon.timeouts import run_with_timeout
from graphmine_stream.datatypes.line_outcomes import Outcome

TRANSACTION_TIMEOUT_FACTOR = 3  # times kafka.request_timeout
LINGER_SECONDS = 0.1  # between transactions, unless the pending batch is full sooner
# An idle producer sends an empty batch this often, so that a new miner learns the readers' offsets.
HEARTBEAT_INTERVAL_SECONDS = 60

logger = logging.getLogger(__name__)


class OffsetMetadata(msgspec.Struct):
    """The JSON committed with an offset, and a reader's only state. Its keys must not change."""

    topic_id: str = msgspec.field(name="topic_id", default="")
    parser_state: dict[str, Any] = msgspec.field(name="parser", default_factory=dict)
    leader_epoch: int = msgspec.field(name="epoch", default=NO_EPOCH)


@dataclass
class PendingBatch:
    """The raw lines of one transaction, from `start_offset` up to but excluding `end_offset`."""

    stream: str
    metadata: OffsetMetadata
    start_offset: int
    end_offset: int
    chunks: list[bytes | memoryview] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    leader_epoch: int = NO_EPOCH  # of the message before `end_offset`


class EncodedBatch(NamedTuple):
    """The parsed-topic messages of one pending batch, and its lines counted by outcome."""

    messages: list[bytes]
    line_counts: Counter[Outcome]


class TransactionalProducer(RetryingTask):
    """Copies one Kafka partition of the raw topic, parsed, to the same one of the parsed topic.

    After each connect, it seeks `fetcher` to the committed offset. `encode_batch` must update the
    `metadata` of the batch that it is passed.
    """

    def __init__(
        self,
        fetcher: TopicFetcher,
        partition: int,
        encode_batch: Callable[[PendingBatch], Awaitable[EncodedBatch]],
    ) -> None:
        super().__init__(fetcher.settings)
        self.problem = None  # taking over a Kafka partition does not make the reader unready
        self._fetcher, self._encode_batch = fetcher, encode_batch
        self._timeout_seconds = TRANSACTION_TIMEOUT_FACTOR * self.settings.request_timeout
        self._source = TopicPartition(self.settings.topic, partition)
        self._state: PartitionState | None = None  # set while the producer may write
        self._batch_full = asyncio.Event()
        self._committed_line_counts: Counter[Outcome] = Counter()

    @property
    def has_capacity(self) -> bool:
        """Whether the caller should read more messages for `append_lines`."""
        return self._is_active and not self._batch_full.is_set()

    @property
    def _is_active(self) -> bool:
        """False until connected, and once the fetcher discards `_state` for a recreated topic."""
        current_state = self._fetcher.partitions.get(self._source.partition)
        return self._state is not None and current_state is self._state

    def append_lines(self, lines: bytes | memoryview, max_batch_bytes: int) -> None:
        """Extend the pending batch to the fetcher's offset, with all `lines` read up to there.

        `has_capacity` is False from `max_batch_bytes` until the batch is sent. Does nothing while
        the producer is not connected.
        """
        if self._is_active and (state := self._state):
            pending = self._pending
            if lines:
                pending.chunks.append(lines)
            pending.end_offset, pending.leader_epoch = state.offset or 0, state.leader_epoch
            pending.gaps += state.take_gaps()
            if sum(map(len, pending.chunks)) >= max_batch_bytes:
                self._batch_full.set()

    def take_line_counts(self) -> Counter[Outcome]:
        """Return and reset the counts of the lines in committed transactions."""
        line_counts, self._committed_line_counts = self._committed_line_counts, Counter()
        return line_counts

    async def _run_attempt(self) -> None:
        source = self._source
        producer = AIOKafkaProducer(
            **build_client_options(self.settings),
            transactional_id=f"{self.settings.group_id}-{source.topic}-{source.partition}",
            transaction_timeout_ms=round(self._timeout_seconds * 1000),
        )
        try:
            async with asyncio.timeout(self._timeout_seconds):
                await producer.start()
                offset, metadata = await self._fetch_start_position()
            self._fetcher.seek_partition(source.partition, Position(offset, metadata.leader_epoch))
            self._state, self.problem = self._fetcher.partitions[source.partition], None
            self._pending = PendingBatch(
                self._state.stream, metadata, offset, offset, leader_epoch=metadata.leader_epoch
            )
            await self._send_batches(producer)
        finally:
            self._state = None
            await run_best_effort(producer.stop())

    async def _fetch_start_position(self) -> tuple[int, OffsetMetadata]:
        """Ensure that the parsed topic exists, and return the committed offset and its metadata.

        Returns the earliest offset if none was committed since the raw topic was created.
        """
        settings, partition = self.settings, self._source.partition
        async with connect_client(settings) as client, connect_admin(settings) as admin:
            topic = TopicClient(client, settings.topic)
            if not await topic.refresh_metadata():
                raise StaleMetadata(f"the topic {topic.name} was deleted")
            earliest_offsets = await topic.list_offsets(OffsetSpec.EARLIEST)
            end_offsets = await topic.list_offsets(OffsetSpec.LATEST)
            parsed_topic = TopicClient(client, settings.effective_parsed_topic)
            await ensure_topic(admin, parsed_topic, len(topic.leaders), topic.replication_factor)
            if partition == 0:
                _check_replication(topic, parsed_topic)
            committed = await admin.list_consumer_group_offsets(
                settings.group_id, None, [self._source]
            )
        is_same_topic = topic.topic_id == self._fetcher.topic_id
        is_available = partition in earliest_offsets and partition in end_offsets
        if not (committed and is_available and is_same_topic):
            raise StaleMetadata(f"the offsets of the topic {topic.name} are not known yet")
        offset, encoded_metadata = committed[self._source]
        metadata = OffsetMetadata(topic.topic_id)
        if encoded_metadata.startswith("{"):
            metadata = msgspec.json.decode(encoded_metadata, type=OffsetMetadata)
        elif offset > end_offsets[partition]:  # set by another program; this is no truncation
            offset = -1
        if offset < 0 or metadata.topic_id != topic.topic_id:
            return earliest_offsets[partition], OffsetMetadata(topic.topic_id)
        return offset, metadata

    async def _send_batches(self, producer: AIOKafkaProducer) -> None:
        """Commit each pending batch, until the raw topic is recreated."""
        last_sent_at = -math.inf
        while self._is_active:
            pending, end_offset = self._pending, self._pending.end_offset
            is_heartbeat_due = time.monotonic() - last_sent_at > HEARTBEAT_INTERVAL_SECONDS
            # After a truncation, a batch with lines can end at or before its start.
            has_content = end_offset != pending.start_offset or pending.gaps
            if has_content or is_heartbeat_due:
                self._pending = copy.replace(pending, start_offset=end_offset, chunks=[], gaps=[])
                self._batch_full.clear()
                await self._commit_batch(producer, pending)
                last_sent_at = time.monotonic()
            await run_with_timeout(self._batch_full.wait(), LINGER_SECONDS)

    async def _commit_batch(self, producer: AIOKafkaProducer, pending: PendingBatch) -> None:
        messages, line_counts = await self._encode_batch(pending)
        pending.metadata.leader_epoch = pending.leader_epoch
        encoded_metadata = msgspec.json.encode(pending.metadata).decode()
        offsets = {self._source: (pending.end_offset, encoded_metadata)}
        topic, partition = self.settings.effective_parsed_topic, self._source.partition
        async with asyncio.timeout(self._timeout_seconds):
            await producer.begin_transaction()
            for message in messages:  # await each: the commit would not report a rejected message
                await producer.send_and_wait(topic, message, partition=partition)
            await producer.send_offsets_to_transaction(offsets, self.settings.group_id)
            await producer.commit_transaction()
        self._committed_line_counts += line_counts


def _check_replication(topic: TopicClient, parsed_topic: TopicClient) -> None:
    """Warn if an existing `parsed_topic` survives fewer broker failures than `topic`."""
    if parsed_topic.replication_factor < topic.replication_factor:
        logger.warning(
            "The replication factor of %s is %d, and that of %s is %d; raise the first, or the "
            "roles stall when a broker stops",
            parsed_topic.name,
            parsed_topic.replication_factor,
            topic.name,
            topic.replication_factor,
        )
