"""Consumer group membership. It only assigns Kafka partitions; `TopicFetcher` reads them."""

import asyncio
import math
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any, override

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition

from graphmine_daemon.config.sources import KafkaSettings
from graphmine_daemon.kafka.connection import build_client_options, run_best_effort
from graphmine_daemon.kafka.protocol import MemberAssignment, MemberMetadata, PartitionAssignor
from graphmine_daemon.kafka.retrying_task import RetryingTask

SESSION_TIMEOUT_SECONDS = 6  # the minimum that a broker allows by default
# This many joins within two session timeouts mean that another member has the same instance id.
_CONFLICT_JOIN_COUNT = 4


class GroupMember(RetryingTask):
    """A member of `settings.group_id` that is assigned a share of the topic's Kafka partitions.

    `assigned_partitions` keeps its previous value during a rebalance.
    """

    def __init__(self, settings: KafkaSettings) -> None:
        super().__init__(settings)
        self.problem = f"joining the consumer group {settings.group_id}"
        self.assigned_partitions: frozenset[int] = frozenset()
        self._consumer: AIOKafkaConsumer | None = None  # set while subscribed

    def ensure_joined(self, *, is_topic_available: bool) -> None:
        """Like `ensure_running`, but wait for the topic, because subscribing could create it."""
        if is_topic_available or self.assigned_partitions:
            self.ensure_running()

    def _build_consumer_options(self) -> dict[str, Any]:
        return {
            "group_id": self.settings.group_id,
            "enable_auto_commit": False,
            "session_timeout_ms": SESSION_TIMEOUT_SECONDS * 1000,
            "heartbeat_interval_ms": 1000,
            "metadata_max_age_ms": 3000,  # bounds the time to detect added Kafka partitions
            "consumer_timeout_ms": 3000,
            "retry_backoff_ms": 500,
        }

    def _check_membership(self) -> bool:
        """Return False to leave the group and join it again with a new consumer."""
        return True

    def _subscribe_consumer(self, consumer: AIOKafkaConsumer) -> None:
        consumer.subscribe([self.settings.topic], listener=_RebalanceListener(self, consumer))

    async def _run_attempt(self) -> None:
        options = build_client_options(self.settings) | self._build_consumer_options()
        consumer = AIOKafkaConsumer(**options)
        try:
            await consumer.start()
            self._subscribe_consumer(consumer)
            self._consumer = consumer
            while self._check_membership():
                # Returns no messages, as every Kafka partition is paused, but raises group errors.
                async with asyncio.timeout(3 * self.settings.request_timeout):
                    await consumer.getmany(timeout_ms=500)
        finally:
            self._consumer = None
            await run_best_effort(consumer.stop())


class _RebalanceListener(ConsumerRebalanceListener):  # type: ignore[misc]
    """Copies each assignment to `member`, and keeps `consumer` from fetching."""

    def __init__(self, member: GroupMember, consumer: AIOKafkaConsumer) -> None:
        self._member, self._consumer = member, consumer

    def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        """Do nothing: it is safe to keep reading a revoked Kafka partition.

        A daemon resumes from its own checkpoint, and a reader is fenced by its transactional id.
        """

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        self._consumer.pause(*assigned)
        self._member.assigned_partitions = frozenset(item.partition for item in assigned)
        self._member.problem = None


class FailoverAssignor(PartitionAssignor):  # type: ignore[misc]
    """Assigns all Kafka partitions of a topic to one member, preferring the one that has them.

    `is_active` returns whether the local member has an assignment. `on_join` is called after each
    rebalance. The methods are instance methods, so pass aiokafka an instance, not the class.
    """

    name = "graphmine-one-reads-all"  # every member of a group must use the same name

    def __init__(self, is_active: Callable[[], bool], on_join: Callable[[], None]) -> None:
        self._is_active, self._on_join = is_active, on_join

    @override
    def metadata(self, topics: Iterable[str]) -> MemberMetadata:
        return MemberMetadata(0, list(topics), b"reading" if self._is_active() else b"")

    @override
    def assign(
        self, cluster: Any, members: Mapping[str, MemberMetadata]
    ) -> dict[str, MemberAssignment]:
        assignments = {}
        unassigned_topics = {*member.subscription for member in members.values()}
        for member_id in sorted(members, key=lambda member_id: not members[member_id].user_data):
            topics = unassigned_topics.intersection(members[member_id].subscription)
            unassigned_topics -= topics
            partitions = [
                (topic, sorted(cluster.partitions_for_topic(topic) or ())) for topic in topics
            ]
            assignments[member_id] = MemberAssignment(0, partitions, b"")
        return assignments

    @override
    def on_assignment(self, assignment: MemberAssignment) -> None:
        self._on_join()


class FailoverGroupMember(GroupMember):
    """A member that is assigned either the whole topic or nothing, until the active member stops.

    Uses static membership: a consumer that restarts with the same `instance_id` regains its
    assignment without waiting for the session timeout. An empty `instance_id` generates a new one.
    """

    def __init__(self, settings: KafkaSettings, instance_id: str) -> None:
        super().__init__(settings)
        self.instance_id = instance_id or uuid.uuid4().hex
        self._join_times = deque([-math.inf] * _CONFLICT_JOIN_COUNT, maxlen=_CONFLICT_JOIN_COUNT)

    async def commit_offsets(self, offsets: Mapping[int, tuple[int, str]]) -> None:
        """Commit the offset and metadata of the assigned Kafka partitions, ignoring any failure."""
        if not (self._consumer and self.assigned_partitions):
            return
        assigned_offsets = {
            TopicPartition(self.settings.topic, partition): offsets[partition]
            for partition in self.assigned_partitions & offsets.keys()
        }
        if assigned_offsets:  # aiokafka raises ValueError for an empty commit
            await run_best_effort(self._consumer.commit(assigned_offsets))
        if self._consumer and len(assigned_offsets) < len(offsets):
            # A static member that rejoined is not assigned added Kafka partitions by itself.
            self._subscribe_consumer(self._consumer)

    def _build_consumer_options(self) -> dict[str, Any]:
        assignor = FailoverAssignor(
            is_active=lambda: bool(self.assigned_partitions),
            on_join=lambda: self._join_times.append(time.monotonic()),
        )
        return super()._build_consumer_options() | {
            "group_instance_id": self.instance_id,
            "partition_assignment_strategy": [assignor],
        }

    def _check_membership(self) -> bool:
        """Switch to a new `instance_id`, and return False, if another member uses the same one.

        Two daemons started from copies of one checkpoint would otherwise fence each other forever.
        """
        if time.monotonic() - self._join_times[0] > 2 * SESSION_TIMEOUT_SECONDS:
            return True
        self.instance_id, self.assigned_partitions = uuid.uuid4().hex, frozenset()
        self._join_times.extend([-math.inf] * _CONFLICT_JOIN_COUNT)
        return False
