"""Runs a `HintPublisher` in the test's own process."""

import asyncio
import contextlib

from graphmine_daemon.config.mqtt import MqttSettings
from graphmine_daemon.mqtt.publisher import HintPublisher
from graphmine_daemon.runtime.counters import Counters


@contextlib.asynccontextmanager
async def run_publisher(broker, status, counters=None, **settings):
    """Run a publisher for the duration of the block, and assert that it did not stop earlier."""
    mqtt_settings = MqttSettings("127.0.0.1", broker.port, **settings)
    publisher = HintPublisher(mqtt_settings, status, counters or Counters())
    task = asyncio.create_task(publisher.run())
    yield publisher
    assert task.cancel()
    await asyncio.wait([task])
