"""The service of `run --role reader`: parses its share of the topic into the parsed topic.

A reader has no local state. Lines that it has not committed when it stops are read again by the
next owner of their Kafka partition.
"""

import asyncio
import logging
from collections import Counter
from collections.abc import Coroutine
from typing import Any, override

from graphmine_daemon.config.schema import Config
from graphmine_daemon.kafka.fetcher import TopicFetcher, extract_lines
from graphmine_daemon.kafka.membership import GroupMember
from graphmine_daemon.parsed_topic.encoder import BatchEncoder
from graphmine_daemon.parsed_topic.producer import (
    EncodedBatch,
    PendingBatch,
    TransactionalProducer,
)
from graphmine_daemon.runtime.counters import Stage
from graphmine_daemon.runtime.executors import SingleThreadExecutor
from graphmine_daemon.runtime.health import Check
from graphmine_daemon.runtime.status import Role
from graphmine_daemon.services.lifecycle import Service
from graphmine_stream.datatypes.line_outcomes import Outcome
from graphmine_stream.pipeline.stats import PipelineStats

# Raw lines per transaction. A Kafka partition is not fetched while its pending batch is this large.
MAX_BATCH_BYTES = 8 << 20
MAX_TOTAL_BATCH_BYTES = 64 << 20  # divided among the assigned Kafka partitions

logger = logging.getLogger(__name__)


class ReaderService(Service):
    """Runs one `TransactionalProducer` for each Kafka partition that the group assigns."""

    def __init__(self, config: Config) -> None:
        """Raises UserError if `privacy.secret` is not set."""
        super().__init__(config, Role.READER, "Loading the kernels.")
        self._encoder = BatchEncoder(config)
        self._parser_executor = SingleThreadExecutor("parsing")
        self._fetcher = TopicFetcher(config.kafka)
        self._member = GroupMember(config.kafka)
        self._producers: dict[int, TransactionalProducer] = {}  # by Kafka partition
        self._line_counts: Counter[Outcome] = Counter()
        self._recorded_observations: Counter[int] = Counter()
        self._gap_count = 0
        self.watchdog.add_check(Check.SOURCE, self._get_source_problem)
        self.watchdog.add_stall_check(Check.PARSER, lambda: self._parser_executor.busy_seconds)

    @override
    async def prepare_resources(self) -> None:
        """Compile the parser first, so that other readers keep the Kafka partitions meanwhile."""
        kafka = self.config.kafka
        logger.info("Reading %s into %s", kafka.topic, kafka.effective_parsed_topic)
        await self._parser_executor.run_function(self._encoder.parser.parse_lines, b"\n")
        self.watchdog.poll_checks()  # so that /readyz does not pass before Kafka is connected
        self.health.set_problem(Check.STARTUP, None)

    @override
    def create_tasks(self) -> list[Coroutine[Any, Any, None]]:
        return [self._forward_lines()]

    @override
    async def release_resources(self) -> None:
        tasks = (self._member, self._fetcher, *self._producers.values())
        await asyncio.gather(*(task.stop() for task in tasks))

    async def _forward_lines(self) -> None:
        """Pass fetched lines to the producers that have capacity, until cancelled."""
        while True:
            await self._apply_assignment()
            producers = self._producers
            lines = await self._fetcher.read_messages(
                {partition for partition, producer in producers.items() if producer.has_capacity},
                extract_lines,
            )
            max_batch_bytes = min(MAX_BATCH_BYTES, MAX_TOTAL_BATCH_BYTES // max(1, len(producers)))
            for partition, producer in producers.items():
                producer.append_lines(lines.get(partition, b""), max_batch_bytes)
            self._publish_status()

    async def _apply_assignment(self) -> None:
        """Stop the producers of revoked Kafka partitions, and start those of assigned ones."""
        self._member.ensure_joined(is_topic_available=not self._fetcher.problem)
        if revoked := self._producers.keys() - self._member.assigned_partitions:
            await asyncio.gather(*(self._producers[partition].stop() for partition in revoked))
            self._publish_status()  # collects the last line counts of the stopped producers
            for partition in revoked:
                del self._producers[partition]
                self._fetcher.seek_partition(partition, None)
        for partition in self._member.assigned_partitions:
            if partition not in self._producers:
                producer = TransactionalProducer(self._fetcher, partition, self._encode_batch)
                self._producers[partition] = producer
            self._producers[partition].ensure_running()

    async def _encode_batch(self, pending: PendingBatch) -> EncodedBatch:
        """Log and count the batch's gaps, then encode it on the parser thread."""
        for gap in pending.gaps:
            logger.error("Lines were lost: %s", gap)
        self._gap_count += len(pending.gaps)

        def encode_with_timing() -> EncodedBatch:
            with self.counters.time_stage(Stage.PARSE):
                return self._encoder.encode_batch(pending)

        return await self._parser_executor.run_function(encode_with_timing)

    def _publish_status(self) -> None:
        """Publish the counts of committed lines, and the lag of the assigned Kafka partitions."""
        for producer in self._producers.values():
            if line_counts := producer.take_line_counts():
                self._line_counts = self._line_counts + line_counts  # a published one is immutable
                new_observations = self._encoder.observations - self._recorded_observations
                self._recorded_observations += new_observations
                self.parse_monitor.record_lines(line_counts, new_observations)
        self.status.publish_counts(
            PipelineStats(
                lines=self._line_counts,
                limits_reached=self._encoder.parser.limits_reached.copy(),
                gaps=self._gap_count,
            )
        )
        lag = {
            state.stream: state.lag
            for partition, state in self._fetcher.partitions.items()
            if partition in self._producers
        }
        self.status.set_source_state(lag, is_connected=not self._fetcher.unavailable_reason)

    def _get_source_problem(self) -> str | None:
        problems = [self._fetcher.unavailable_reason, self._member.problem]
        problems += [producer.problem for producer in self._producers.values()]
        return next(filter(None, problems), None)
