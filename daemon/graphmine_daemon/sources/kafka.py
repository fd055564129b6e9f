"""The source that reads raw log lines from every Kafka partition of a topic."""

import asyncio
from collections.abc import Callable, Mapping, Set

import msgspec

from graphmine_daemon.config.sources import KafkaSettings
from graphmine_daemon.kafka.fetcher import POLL_TIMEOUT_SECONDS, TopicFetcher, extract_lines
from graphmine_daemon.kafka.membership import FailoverGroupMember
from graphmine_daemon.kafka.partition_state import format_stream_name
from graphmine_daemon.kafka.protocol import NO_EPOCH
from graphmine_daemon.kafka.record_buffer import Position
from graphmine_daemon.parsed_topic.producer import OffsetMetadata
from graphmine_daemon.sources.base import PARSER_STATE_KEY, FetchResult, Positions
from graphmine_stream.serialization.kafka_records import Messages


def encode_positions(topic_id: str, positions: Mapping[int, Position]) -> Positions:
    """Return the `positions` of a topic's Kafka partitions as JSON. Checkpoints store the keys."""
    return {
        "topic_id": topic_id,
        "offsets": {str(partition): offset for partition, (offset, _) in positions.items()},
        "epochs": {str(partition): epoch for partition, (_, epoch) in positions.items()},
    }


def decode_positions(positions: Positions) -> tuple[str, dict[int, Position]]:
    """Return the topic id and each Kafka partition's position; both are empty on a first start."""
    epochs = positions.get("epochs", {})
    return positions.get("topic_id", ""), {
        int(partition): Position(offset, epochs.get(partition, NO_EPOCH))
        for partition, offset in positions.get("offsets", {}).items()
    }


class KafkaSource:
    """A `Source` that resumes from the checkpoint's offsets. It never reads the group's offsets.

    A daemon therefore reads the entire topic regardless of rebalances. The consumer group only
    keeps a second daemon on standby, so that one daemon at a time publishes hints.
    """

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings

    @property
    def problem(self) -> str | None:
        if problem := self.fetcher.unavailable_reason or self._member.problem:
            return problem
        if self._member.assigned_partitions:
            return None
        return f"standing by: another daemon in the group {self._settings.group_id} reads the topic"

    @property
    def positions(self) -> Positions:
        """The position after the messages read so far, and the static group instance id."""
        topic_position = encode_positions(self.fetcher.topic_id, self.fetcher.positions)
        return {"member": self._member.instance_id, **topic_position}

    async def start(self, positions: Positions) -> None:
        self.fetcher = TopicFetcher(self._settings, *decode_positions(positions))
        self._member = FailoverGroupMember(self._settings, positions.get("member", ""))
        self.fetcher.ensure_running()

    async def read_messages[T](
        self,
        paused_streams: Set[str],
        stream_topic: str,
        convert: Callable[[Messages], T],
        timeout_seconds: float = POLL_TIMEOUT_SECONDS,
    ) -> dict[int, T]:
        """Like `TopicFetcher.read_messages`; returns nothing while this daemon is on standby.

        `stream_topic` is the topic that the names in `paused_streams` are derived from.
        """
        self._member.ensure_joined(is_topic_available=not self.fetcher.problem)
        readable_partitions = {
            partition
            for partition in (self.fetcher.partitions if self._member.assigned_partitions else ())
            if format_stream_name(stream_topic, partition) not in paused_streams
        }
        return await self.fetcher.read_messages(readable_partitions, convert, timeout_seconds)

    async def fetch(self, paused_streams: Set[str]) -> FetchResult:
        topic = self._settings.topic
        lines_by_partition = await self.read_messages(paused_streams, topic, extract_lines)
        return FetchResult(
            chunks=[
                (format_stream_name(topic, partition), lines)
                for partition, lines in lines_by_partition.items()
            ],
            positions=self.positions,
            lag={state.stream: state.lag for state in self.fetcher.partitions.values()},
            connected=self.problem is None,
            gaps=self.fetcher.take_gaps(),
        )

    async def commit(self, positions: Positions) -> None:
        """The metadata lets a reader that takes over detect a recreated or truncated topic.

        It also has the stream's part of the parser's state, such as its W3C header.
        """
        topic_id, decoded = decode_positions(positions)
        offsets = {}
        for partition, (offset, epoch) in decoded.items():
            stream = format_stream_name(self._settings.topic, partition)
            parser_state = {
                key: {stream: values_by_stream[stream]}
                for key, values_by_stream in positions.get(PARSER_STATE_KEY, {}).items()
                if stream in values_by_stream
            }
            metadata = OffsetMetadata(topic_id, parser_state, epoch)
            offsets[partition] = offset, msgspec.json.encode(metadata).decode()
        await self._member.commit_offsets(offsets)

    async def stop(self) -> None:
        await asyncio.gather(self.fetcher.stop(), self._member.stop())
