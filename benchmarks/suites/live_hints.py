"""Latency from Kafka to MQTT: the last row of the `hints` suite, which describes the method."""

import asyncio
import contextlib
import gc
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from aiokafka import AIOKafkaProducer

from benchmarks.harness import WORK_DIRECTORY, Measurement
from graphmine_daemon.config.loader import load_config
from graphmine_stream.parsing.parser import LogParser
from graphmine_stream.settings import Secret
from graphmine_stream.synthetic.shop.traffic import TrafficGenerator
from tests.support.builders.hints import format_log_line
from tests.support.servers.daemon import DaemonProcess, compile_kernels
from tests.support.servers.kafka import KafkaBroker
from tests.support.servers.mosquitto import MosquittoBroker

VIEWS_PER_SECOND = 2_000
CONCURRENT_VISITOR_COUNT = 4_000
VIEWS_PER_SESSION = 4
WARM_UP_SECONDS = 16
MEASURED_SECONDS = 20
HISTORY_SECONDS = 86_400
SECRET = "the benchmark's own secret"
DAEMON_SETTINGS = {
    "hints__holdout": "0",  # every page view must get a message
    "mqtt__host": "127.0.0.1",
    "mqtt__live": "true",
    "privacy__secret": SECRET,
    "sessions__timeout": "5s",  # so that sessions close and trigger verifications
    "sessions__lateness": "1s",
    "sessions__drop_bots": "false",
    "window__verify_interval": "1s",
}
VERIFICATION_SELECTOR = 'graphmine_stage_duration_seconds_count{stage="verify"'


def measure_live_latency() -> Measurement:
    """Start Kafka, Mosquitto and the daemon, and return the 99th percentile of hint latency."""
    WORK_DIRECTORY.mkdir(exist_ok=True)
    compile_kernels()
    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=WORK_DIRECTORY)))
        (directory / "kafka").mkdir()
        kafka = stack.enter_context(KafkaBroker(directory / "kafka"))
        mosquitto = MosquittoBroker(directory / "mosquitto").start()
        stack.callback(mosquitto.stop)
        topic, pages, visitors = asyncio.run(_prepare_topic(kafka))
        daemon = DaemonProcess(
            directory / "daemon",
            "run",
            kafka__bootstrap_servers=kafka.address,
            kafka__topic=topic,
            mqtt__port=mosquitto.port,
            **DAEMON_SETTINGS,
        )
        stack.callback(daemon.start().stop)
        daemon.wait_for_metric('graphmine_mqtt_messages_total{kind="retained"')
        messages = mosquitto.subscribe("graphmine/visitors/+").messages
        initial_count = daemon.get_metric(VERIFICATION_SELECTOR)
        gc.disable()  # a full collection of `messages` blocks the subscriber for 100 ms
        stack.callback(gc.enable)
        send_times = asyncio.run(_produce_views(kafka, topic, pages))
        time.sleep(2)
        verification_count = daemon.get_metric(VERIFICATION_SELECTOR) - initial_count
    latencies = _compute_latencies(send_times, visitors, messages)
    latencies = latencies[WARM_UP_SECONDS * VIEWS_PER_SECOND :]
    median, p99 = np.percentile(latencies, (50, 99), method="higher") * 1000
    details = (
        f"median {median:.1f} ms; {len(latencies):,} views; {verification_count:.0f} verifications"
    )
    return Measurement("Kafka produce to MQTT receipt, p99", p99, " ms", details, max_target=50)


def _get_client(view: int) -> int:
    """Return the client of page view number `view`. Concurrent clients alternate round-robin."""
    cohort = view // (CONCURRENT_VISITOR_COUNT * VIEWS_PER_SESSION)
    return cohort * CONCURRENT_VISITOR_COUNT + view % CONCURRENT_VISITOR_COUNT


async def _prepare_topic(kafka: KafkaBroker) -> tuple[str, list[str], list[int]]:
    """Create a topic that holds the training history.

    Returns the topic, and the page and the visitor pseudonym of each page view still to produce.
    """
    config = load_config(None, {"privacy": {"secret": Secret(SECRET)}})
    assert config.privacy.key is not None
    parser, now = LogParser(config.log, config.pages, config.privacy.key), time.time()
    generator = TrafficGenerator(page_count=20_000, sessions_per_second=0.5)
    minute_starts = np.arange(now - HISTORY_SECONDS - 60, now - 60, 60)
    history = [generator.generate_lines(start, start + 60) for start in minute_starts]
    topic = await kafka.create_topic(partition_count=4)
    await kafka.send_messages(topic, history)

    # Each client replays a run of consecutive pages from the history, ordered by visitor.
    batch = parser.parse_lines(b"".join(history))
    page_ids = batch.requests.page[np.argsort(batch.requests.visitor, kind="stable")]
    views = range((WARM_UP_SECONDS + MEASURED_SECONDS) * VIEWS_PER_SECOND)
    indices = [
        _get_client(view) * VIEWS_PER_SESSION + view // CONCURRENT_VISITOR_COUNT % VIEWS_PER_SESSION
        for view in views
    ]
    pages = batch.names.get_strings(page_ids[page_ids >= 0][indices])
    lines = "".join(format_log_line(_get_client(view), now, "/") for view in views)
    return topic, pages, parser.parse_lines(lines.encode()).requests.visitor.tolist()


async def _produce_views(kafka: KafkaBroker, topic: str, pages: list[str]) -> list[float]:
    """Produce one line for each of `pages` at a fixed rate; return the monotonic send times."""
    send_times: list[float] = []
    async with AIOKafkaProducer(bootstrap_servers=kafka.address) as producer:
        start = time.monotonic()
        while len(send_times) < len(pages):
            due_count = min(len(pages), int((time.monotonic() - start) * VIEWS_PER_SECOND))
            for view in range(len(send_times), due_count):
                send_times.append(time.monotonic())
                line = format_log_line(_get_client(view), time.time(), pages[view])
                await producer.send(topic, line.encode())
            await asyncio.sleep(0.002)
    return send_times


def _compute_latencies(
    send_times: list[float], visitors: list[int], messages: list[Any]
) -> list[float]:
    """Return the seconds from each send to its visitor's next MQTT message; infinity if none."""
    receive_times = defaultdict(list)
    for message in messages:
        receive_times[int(message.topic.rpartition("/")[2], 16)].append(message.timestamp)
    return [
        next((end - start for end in receive_times[visitor] if end > start), np.inf)
        for start, visitor in zip(send_times, visitors, strict=True)
    ]
