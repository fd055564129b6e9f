"""Reads a topic from explicit offsets, and recovers from broker failures and topic changes.

1. Fetches only transfer messages. Everything else comes from a metadata refresh, once a second.
2. A Kafka partition whose fetch failed is not fetched again until the next refresh. After a lost
   connection, that applies to every Kafka partition.
3. A request that fails or times out closes the client, and a new client is created.
4. Records are decoded on a worker thread, which touches only their buffers. Positions change on
   the event loop, when the messages are returned.
"""

import asyncio
import contextlib
import logging
import random
import time
from collections.abc import Callable, Mapping, Set

from aiokafka.errors import OffsetOutOfRangeError

from graphmine_daemon.config.sources import KafkaSettings
from graphmine_daemon.kafka.connection import connect_client, describe_transient_error
from graphmine_daemon.kafka.partition_state import (
    COMPACTION_REMEDY,
    PartitionState,
    format_stream_name,
)
from graphmine_daemon.kafka.protocol import OffsetSpec
from graphmine_daemon.kafka.record_buffer import DecodeProgress, Position
from graphmine_daemon.kafka.retrying_task import RetryingTask
from graphmine_daemon.kafka.topic_client import TopicClient
from graphmine_stream.io.messages import decode_messages, has_binary_messages
from graphmine_stream.serialization.kafka_records import Messages

TARGET_READ_BYTES = 2 << 20  # per read, after decompression
BACKLOG_READ_BYTES = 8 << 20  # the same, for a round-robin read of one Kafka partition
BACKLOG_MESSAGE_COUNT = 10_000  # if every Kafka partition lags by more, they are read round-robin
POLL_TIMEOUT_SECONDS = 0.2
BACKLOG_POLL_TIMEOUT_SECONDS = 0.002
MIN_FETCH_INTERVAL_SECONDS = 0.01  # applies without lag, so that low traffic is still batched
METADATA_INTERVAL_SECONDS = 1
MAX_METADATA_AGE_SECONDS = 3  # with older metadata, the lag is unreliable

logger = logging.getLogger(__name__)


class TopicFetcher(RetryingTask):
    """Fetches `settings.topic` with manual assignment, outside any consumer group.

    `topic_id` and `positions` are where to resume from. A Kafka partition that is not in
    `positions` starts at its earliest offset. If the topic's id differs from a non-empty
    `topic_id`, the topic was recreated: all offsets are discarded and a gap is reported.
    """

    def __init__(
        self,
        settings: KafkaSettings,
        topic_id: str = "",
        positions: Mapping[int, Position] | None = None,
    ) -> None:
        super().__init__(settings)
        self.topic_id = topic_id
        self.partitions: dict[int, PartitionState] = {}
        self._gaps: list[str] = []
        self._topic: TopicClient | None = None  # set while connected and the topic exists
        self._fetch_tasks: dict[int, asyncio.Task[None]] = {}  # by broker id
        self._connection_error: Exception | None = None
        self._last_refresh_at = self._last_fetch_at = 0.0  # monotonic seconds
        self._is_policy_checked = False
        for partition, position in (positions or {}).items():
            self.seek_partition(partition, position)

    @property
    def unavailable_reason(self) -> str | None:
        """Why the lag of `partitions` is unreliable, or None if it is reliable."""
        is_stale = time.monotonic() - self._last_refresh_at > MAX_METADATA_AGE_SECONDS
        return self.problem or ("Kafka does not respond" if is_stale else None)

    @property
    def positions(self) -> dict[int, Position]:
        """The position of each Kafka partition for which it is known."""
        return {
            partition: position
            for partition, state in self.partitions.items()
            if (position := state.position)
        }

    def seek_partition(self, partition: int, position: Position | None) -> None:
        """Replace the state of `partition` with one at `position`; None means the earliest."""
        state = PartitionState(format_stream_name(self.settings.topic, partition), position)
        if previous_state := self.partitions.get(partition):
            state.end_offset = previous_state.end_offset
        self.partitions[partition] = state

    def take_gaps(self) -> list[str]:
        """Return and clear the descriptions of lost messages, for all Kafka partitions."""
        gaps, self._gaps = self._gaps, []
        for state in self.partitions.values():
            gaps += state.take_gaps()
        return gaps

    async def read_messages[T](
        self,
        partitions: Set[int],
        convert: Callable[[Messages], T],
        timeout_seconds: float = POLL_TIMEOUT_SECONDS,
    ) -> dict[int, T]:
        """Return the next messages of `partitions`, about BACKLOG_READ_BYTES at most.

        `convert` runs on the worker thread; an empty result is omitted. Waits about
        `timeout_seconds` for a first message. Raises UserError after a fatal error. After a
        cancellation, the fetcher can only be stopped.
        """
        self.ensure_running()
        deadline = time.monotonic() + timeout_seconds
        await asyncio.sleep(0)
        while not (buffered := self._select_buffered(partitions)):
            self._start_fetches(partitions)
            if (remaining_seconds := deadline - time.monotonic()) <= 0:
                return {}
            if tasks := self._fetch_tasks.values():
                await asyncio.wait(
                    tasks, timeout=remaining_seconds, return_when=asyncio.FIRST_COMPLETED
                )
            else:
                await asyncio.sleep(timeout_seconds / 4)
        states = sorted(buffered.items(), key=lambda item: item[1].last_taken_at)
        target_bytes = TARGET_READ_BYTES
        if all(state.lag > BACKLOG_MESSAGE_COUNT for state in buffered.values()):
            # A larger chunk has fewer distinct names and visitors per line.
            states, target_bytes = states[:1], BACKLOG_READ_BYTES
        messages_by_partition = {}
        results = await asyncio.to_thread(
            _decode_buffers, [state for _, state in states], convert, target_bytes
        )
        for (partition, state), (messages, progress) in zip(states, results, strict=False):
            if self.partitions.get(partition) is state:  # unless a seek has replaced it meanwhile
                state.apply_progress(progress)
                if messages:
                    messages_by_partition[partition] = messages
        if any(self.partitions[partition].lag for partition in partitions & self.partitions.keys()):
            self._start_fetches(partitions)  # prefetch while the caller processes the messages
        return messages_by_partition

    async def refresh_end_offsets(self) -> None:
        """Update the end offsets now, without waiting for the next metadata refresh."""
        if topic := self._topic:
            for partition, end_offset in (await topic.list_offsets(OffsetSpec.LATEST)).items():
                if partition in self.partitions:
                    self.partitions[partition].end_offset = end_offset

    def _select_buffered(self, partitions: Set[int]) -> dict[int, PartitionState]:
        return {
            partition: state
            for partition, state in self.partitions.items()
            if partition in partitions and state.has_messages
        }

    def _start_fetches(self, partitions: Set[int]) -> None:
        """Start a fetch on each idle broker that leads one of `partitions` with an empty buffer."""
        if not (topic := self._topic):
            return
        for broker_id, led_partitions in topic.group_partitions_by_leader().items():
            states = {
                partition: self.partitions[partition]
                for partition in led_partitions
                if partition in partitions and partition in self.partitions
            }
            fetchable = [
                (partition, state)
                for partition, state in states.items()
                if state.offset is not None and not (state.fetch_error or state.has_messages)
            ]
            if fetchable and broker_id not in self._fetch_tasks:
                random.shuffle(fetchable)  # a full response omits the Kafka partitions listed last
                # A long poll blocks the connection, which a backlog will need again soon.
                has_backlog = any(state.lag for state in states.values())
                max_wait = BACKLOG_POLL_TIMEOUT_SECONDS if has_backlog else POLL_TIMEOUT_SECONDS
                self._fetch_tasks[broker_id] = asyncio.create_task(
                    self._fetch_from_broker(topic, broker_id, dict(fetchable), max_wait)
                )

    async def _fetch_from_broker(
        self,
        topic: TopicClient,
        broker_id: int,
        states: dict[int, PartitionState],
        max_wait_seconds: float,
    ) -> None:
        """Fill the buffers of `states`. An error is stored for `_run_attempt` to raise."""
        try:
            if not any(state.lag for state in states.values()):
                next_fetch_at = self._last_fetch_at + MIN_FETCH_INTERVAL_SECONDS
                await asyncio.sleep(next_fetch_at - time.monotonic())
            offsets = {partition: state.offset or 0 for partition, state in states.items()}
            self._last_fetch_at = time.monotonic()
            responses = await topic.fetch_records(broker_id, offsets, max_wait_seconds)
            for partition, response in responses.items():
                state, divergence = states[partition], None
                if (position := state.position) and state.may_be_truncated(response):
                    divergence = await topic.find_divergence(broker_id, partition, position)
                if divergence:
                    state.rewind_after_truncation(divergence)
                elif state.offset == offsets[partition]:
                    state.apply_response(response)
        except Exception as error:
            self._connection_error, self._topic = error, None
            self.problem = "the connection to Kafka was lost"
        finally:
            del self._fetch_tasks[broker_id]

    async def _run_attempt(self) -> None:
        async with connect_client(self.settings) as client:
            topic, self._connection_error = TopicClient(client, self.settings.topic), None
            try:
                while not self._connection_error:
                    await self._refresh_metadata(topic)
                    await self._check_cleanup_policy(topic)
                    await asyncio.sleep(METADATA_INTERVAL_SECONDS)
                raise self._connection_error
            finally:
                self._topic = None
                await self._cancel_fetches()

    async def _check_cleanup_policy(self, topic: TopicClient) -> None:
        """Warn once about a compacted topic, which loses lines as soon as reading falls behind."""
        if self._topic and not self._is_policy_checked:
            self._is_policy_checked = True
            if "compact" in await topic.fetch_cleanup_policy():
                logger.warning(
                    "The topic %s is compacted, so Kafka deletes all but the last message of each "
                    "key, read or not; %s",
                    topic.name,
                    COMPACTION_REMEDY,
                )

    async def _cancel_fetches(self) -> None:
        for task in list(self._fetch_tasks.values()):
            task.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await task
        self._fetch_tasks.clear()

    async def _refresh_metadata(self, topic: TopicClient) -> None:
        """Update the topic id, the set of Kafka partitions, their offset ranges and `problem`."""
        if not await topic.refresh_metadata():
            self._topic, self.problem = None, f"waiting for the topic {topic.name} to be created"
            return
        if self.topic_id and topic.topic_id != self.topic_id:
            self.partitions.clear()
            self._gaps.append(
                f"the topic {topic.name} was deleted and created again; unread messages of the "
                "old topic are lost, and the new topic is read from its earliest offsets"
            )
        self.topic_id = topic.topic_id
        # An offset range explains a fetch error only if the error occurred before it was listed.
        prior_errors = {
            partition: state.fetch_error for partition, state in self.partitions.items()
        }
        earliest_offsets = await topic.list_offsets(OffsetSpec.EARLIEST)
        end_offsets = await topic.list_offsets(OffsetSpec.LATEST)
        problems = []
        for partition in topic.leaders:
            if partition not in self.partitions:
                self.seek_partition(partition, None)
            state = self.partitions[partition]
            if state.fetch_error and not isinstance(state.fetch_error, OffsetOutOfRangeError):
                problems.append(describe_transient_error(state.fetch_error, self.settings))
            if partition not in earliest_offsets or partition not in end_offsets:
                problems.append(f"the Kafka partition {state.stream} is not available")
            elif state.fetch_error is prior_errors.get(partition):
                state.update_offset_range(earliest_offsets[partition], end_offsets[partition])
        self._topic, self._last_refresh_at = topic, time.monotonic()
        self.problem = problems[0] if problems else None


def extract_lines(messages: Messages) -> bytes | memoryview:
    """Return the lines of a log topic's `messages`. There may be blank lines."""
    is_binary = has_binary_messages(messages.text, messages.ends)
    return decode_messages(messages.split_values()) if is_binary else messages.text


def _decode_buffers[T](
    states: list[PartitionState], convert: Callable[[Messages], T], target_bytes: int
) -> list[tuple[T, DecodeProgress]]:
    """Decode an equal share of each of `states`, omitting the last ones once the total is large."""
    results, total_bytes = [], 0
    for state in states:
        messages, progress = state.decode_messages(max(1, target_bytes // len(states)))
        results.append((convert(messages), progress))
        if (total_bytes := total_bytes + len(messages.text)) > 2 * target_bytes:
            break
    return results
