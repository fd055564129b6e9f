"""Publishes retained page hints and live visitor hints. No other task waits for the broker."""

import asyncio
import itertools
import logging
import time

from graphmine_daemon.config.mqtt import MqttSettings
from graphmine_daemon.mqtt.client import ReconnectingClient
from graphmine_daemon.mqtt.connection import MqttConnection
from graphmine_daemon.mqtt.messages import (
    encode_message,
    format_page_topic_filter,
    format_visitor_topic,
)
from graphmine_daemon.mqtt.retained import (
    MAX_RETAINED_PAGES,
    RetainedMessageTracker,
    build_page_messages,
)
from graphmine_daemon.runtime.counters import Counters, Limit, MqttMessageType
from graphmine_daemon.runtime.status import RuntimeStatus
from graphmine_stream.hints.delivery import is_deliverable
from graphmine_stream.hints.policy import HintPolicy
from graphmine_stream.pipeline.live_hints import VisitorHints

logger = logging.getLogger(__name__)

MAX_QUEUED_VISITORS = 10_000  # with unsent live hints; on overflow the oldest entries are dropped
LIVE_BATCH_SIZE = 200  # messages per write
RETAINED_BATCH_SIZE = 10  # unacknowledged messages; live ones wait while a batch is handled
RETAINED_REPLAY_SECONDS = 1  # time allowed for the broker to replay its retained messages
LIVE_PROBE_INTERVAL_SECONDS = 10  # between live messages whose acceptance is checked
POLL_INTERVAL_SECONDS = 0.2  # between checks for a new hint policy


class HintPublisher:
    """Publishes hints to the broker. Call every method on the event loop."""

    def __init__(self, settings: MqttSettings, status: RuntimeStatus, counters: Counters) -> None:
        """Raises `UserError` if a certificate or key cannot be loaded."""
        self._topic_prefix = settings.topic_prefix
        self._status = status
        self._counters = counters
        self._client = ReconnectingClient(settings)
        self._queue: dict[int, VisitorHints] = {}  # by visitor, oldest first
        self._queue_not_empty = asyncio.Event()
        self._logged_refusals: set[tuple[str, str]] = set()
        status.set_mqtt_connected(False)

    def enqueue_live_hints(self, visitor_hints: list[VisitorHints]) -> None:
        """Queue hints without blocking. New hints replace the same visitor's unsent ones."""
        self._queue.update((entry.visitor, entry) for entry in visitor_hints)
        if dropped := self._dequeue_oldest(len(self._queue) - MAX_QUEUED_VISITORS):
            self._counters.record_limit(Limit.MQTT_LIVE_QUEUE, len(dropped))
        self._queue_not_empty.set()

    async def run(self) -> None:
        """Publish until cancelled, reconnecting after each failure."""
        await self._client.run_forever(self._handle_connection)

    async def _handle_connection(self, client: MqttConnection) -> None:
        self._logged_refusals.clear()
        topic_filter = format_page_topic_filter(self._topic_prefix)
        if refusal := await client.subscribe_without_echo(topic_filter):
            self._log_refusal("the subscription to", "pages", refusal)
        self._queue.clear()  # hints queued while disconnected are stale
        tracker = RetainedMessageTracker()
        self._status.set_mqtt_connected(True)
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(tracker.consume_messages(client))
                tasks.create_task(self._publish_retained_hints(client, tracker))
                tasks.create_task(self._publish_live_hints(client))
        finally:
            self._status.set_mqtt_connected(False)

    async def _publish_retained_hints(
        self, client: MqttConnection, tracker: RetainedMessageTracker
    ) -> None:
        """Reconcile whenever the hints change or the broker replays a retained message."""
        await asyncio.sleep(RETAINED_REPLAY_SECONDS)
        published_state = None
        while True:
            await asyncio.sleep(POLL_INTERVAL_SECONDS)
            policy, settings = self._status.hints, self._status.config.hints
            is_active = self._status.is_connected
            # A standby is not connected to its source, and leaves the topics to the active daemon.
            # The kill switch, however, must work while the source is down.
            if settings.mode == "on" and not (policy and is_active):
                continue
            if policy and not is_deliverable(policy, settings):
                policy = None
            if (policy, is_active) != published_state or tracker.needs_reconciliation:
                published_state = policy, is_active
                await self._reconcile_retained_messages(client, tracker, policy)

    async def _reconcile_retained_messages(
        self, client: MqttConnection, tracker: RetainedMessageTracker, policy: HintPolicy | None
    ) -> None:
        """Make the broker retain the hints of `policy`; nothing if it is None."""
        expected = {}
        if policy:
            if len(policy.source_pages) > MAX_RETAINED_PAGES:
                self._counters.record_limit(Limit.MQTT_RETAINED_PAGES)
            expected = await asyncio.to_thread(build_page_messages, policy, self._topic_prefix)
        changes = await asyncio.to_thread(tracker.compute_changes, expected)
        for messages in itertools.batched(changes, RETAINED_BATCH_SIZE, strict=False):
            refusals = await asyncio.gather(
                *(client.publish_acknowledged(*message, retain=True) for message in messages)
            )
            for (topic, payload), refusal in zip(messages, refusals, strict=True):
                if refusal:
                    self._log_refusal("messages to", "pages", refusal)
                    self._counters.record_mqtt_messages(MqttMessageType.DENIED)
                    continue
                tracker.record_message(topic, payload)
                self._counters.record_mqtt_messages(
                    MqttMessageType.RETAINED if payload else MqttMessageType.CLEARED
                )

    async def _publish_live_hints(self, client: MqttConnection) -> None:
        """Publish at QoS 0, because a retransmission would arrive too late.

        A broker discards a refused QoS 0 message silently, so one message in each probe interval
        uses QoS 1, and its result is taken to apply to the others.
        """
        next_probe_time, refusal = 0.0, None
        while await self._queue_not_empty.wait():
            self._queue_not_empty.clear()
            while batch := self._dequeue_oldest(LIVE_BATCH_SIZE):
                if self._status.config.hints.mode != "on":
                    continue
                messages = [*map(self._build_live_message, batch)]
                if time.monotonic() >= next_probe_time:
                    next_probe_time = time.monotonic() + LIVE_PROBE_INTERVAL_SECONDS
                    if refusal := await client.publish_acknowledged(*messages.pop(0), retain=False):
                        self._log_refusal("messages to", "visitors", refusal)
                await client.publish_unacknowledged(messages)
                message_type = MqttMessageType.DENIED if refusal else MqttMessageType.LIVE
                self._counters.record_mqtt_messages(message_type, len(batch))

    def _log_refusal(self, operation: str, topic_level: str, reason: str) -> None:
        """Log a refusal once per connection. The topic is omitted: it may name a visitor."""
        if (operation, topic_level) not in self._logged_refusals:
            self._logged_refusals.add((operation, topic_level))
            logger.warning(
                "The MQTT broker refuses %s %s/%s/#: %s. Check its access rules for mqtt.username.",
                *(operation, self._topic_prefix, topic_level, reason),
            )

    def _dequeue_oldest(self, max_count: int) -> list[VisitorHints]:
        """Remove and return up to `max_count` entries; none if it is negative."""
        visitors = list(itertools.islice(self._queue, max(max_count, 0)))
        return [self._queue.pop(visitor) for visitor in visitors]

    def _build_live_message(self, entry: VisitorHints) -> tuple[str, bytes]:
        topic = format_visitor_topic(self._topic_prefix, entry.visitor)
        return topic, encode_message(entry.host, "", entry.hints)
