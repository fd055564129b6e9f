"""Live hints from ingested lines to a real broker."""

import asyncio
import time
from types import SimpleNamespace

import aiomqtt
import pytest

from graphmine_daemon.config.loader import load_config
from graphmine_daemon.mqtt.connection import MqttConnection
from graphmine_daemon.runtime.counters import Counters
from graphmine_daemon.runtime.health import ParseFailureMonitor
from graphmine_daemon.runtime.status import RuntimeStatus
from graphmine_daemon.services.ingest import IngestProcessor
from graphmine_daemon.services.live_hints import serve_live_hints
from graphmine_daemon.sources.base import FetchResult
from graphmine_stream.parsing.parser import LogParser
from graphmine_stream.settings import Secret
from tests.support.builders.hints import build_policy, format_log_line, repeat_session
from tests.support.servers.polling import wait_until_async

pytestmark = pytest.mark.mqtt


async def test_visitors_in_the_holdout_get_no_live_hints(mosquitto):
    overrides = {
        "hints": {"holdout": 0.5},
        "mqtt": {"host": "127.0.0.1", "port": mosquitto.port, "live": True},
        "privacy": {"secret": Secret("the test's own secret")},
    }
    config, counters = load_config(None, overrides), Counters()
    status = RuntimeStatus(config=config)
    policy = build_policy(repeat_session(50, "/a", "/b"))
    status.publish_snapshot(SimpleNamespace(hints=policy, window=SimpleNamespace(cohorts=None)))
    ingest = IngestProcessor(config, "files", None, status, counters, ParseFailureMonitor())
    parser = LogParser(config.log, config.pages, config.privacy.key)
    lines = [format_log_line(client, time.time(), "/a").encode() for client in range(40)]
    visitors = parser.parse_lines(b"".join(lines)).requests.visitor.tolist()
    expected = {
        f"graphmine/visitors/{visitor:016x}": ["/b"]
        for visitor in visitors
        if visitor % 10_000 >= 5_000
    }
    assert 10 < len(expected) < 30

    subscriber = mosquitto.subscribe("graphmine/visitors/+")
    task = asyncio.create_task(serve_live_hints(config, ingest, status, counters))
    await wait_until_async(lambda: status.is_mqtt_connected)
    chunks = [("first", b"".join(lines[:20])), ("second", b"".join(lines[20:]))]
    await asyncio.to_thread(ingest.apply_fetch, FetchResult(chunks, {}, {}, True), time.time())
    await wait_until_async(lambda: 0 < counters.mqtt_messages["live"] == len(subscriber.messages))
    assert task.cancel()
    await asyncio.wait([task])
    assert subscriber.get_hinted_pages() == expected


@pytest.mark.parametrize("protocol", [aiomqtt.ProtocolVersion.V311, aiomqtt.ProtocolVersion.V5])
async def test_batch_of_messages_arrives_intact_and_in_order(mosquitto, protocol):
    # These cross each boundary of a packet's variable-length size, and fill the socket's buffer.
    sizes = [0, *range(110, 130), *range(16_365, 16_385), 8 << 20, 1]
    messages = [(f"café/{index}", bytes([index]) * size) for index, size in enumerate(sizes)]
    subscriber = mosquitto.subscribe()
    async with MqttConnection("127.0.0.1", mosquitto.port, protocol=protocol) as connection:
        assert await connection.subscribe_without_echo("other/#") is None
        await connection.publish_unacknowledged(messages)
        await wait_until_async(lambda: len(subscriber.messages) == len(messages))
    assert [(message.topic, message.payload) for message in subscriber.messages] == messages
