"""`replay` sends a generated Combined log to six Kafka partitions of a real broker, one line per
message, compressed with zstd. The whole daemon then consumes the topic with its default settings
and publishes retained hints to Mosquitto. It is timed from connecting until it has published a
snapshot of all the input and written its final checkpoint. The baselines discard their messages:
an aiokafka `getmany(max_records=1000)` loop, and a confluent-kafka `consume(1000)` loop with
`fetch.queue.backoff.ms` 5. The reader and miner roles then each process the larger topic; the miner
does all of the daemon's work except parsing. If `GRAPHMINE_BASELINE` names a checkout of commit
393ad49 that is installed in its `.venv`, that commit's reader and miner process the same topic.

Rates are lines per CPU second over all threads, with the kernels loaded (for the smaller topic, the
best of two runs); the brokers' CPU time is excluded. A stall is the delay of a 2 ms timer on the
daemon's event loop, in a run of its own, because that timer costs CPU time. The last three rows are
projected from the rates above them, as [scaling](scaling.md#sizing) explains.
"""

import asyncio
import math
import os
import signal
import tempfile
import time
import uuid
from collections.abc import Callable, Coroutine, Iterator
from functools import cached_property
from pathlib import Path

from aiokafka import AIOKafkaConsumer

from benchmarks.datasets import ensure_combined_log
from benchmarks.harness import (
    LEGACY_PYTHON,
    SCRIPT_DIRECTORY,
    WORK_DIRECTORY,
    Measurement,
    install_baseline,
    measure_cpu_seconds,
    measure_process,
)
from graphmine_daemon.batch.replay import replay_files
from graphmine_daemon.config.loader import apply_overrides
from graphmine_daemon.config.schema import Config
from graphmine_daemon.runtime.counters import MqttMessageType
from graphmine_daemon.runtime.process import configure_interpreter
from graphmine_daemon.runtime.status import Role
from graphmine_daemon.services.miner import MinerService
from graphmine_daemon.services.reader import ReaderService
from graphmine_daemon.sources.kafka import KafkaSource
from graphmine_daemon.sources.parsed_topic import ParsedTopicSource
from graphmine_stream.settings import Secret
from tests.support.servers.kafka import KafkaBroker
from tests.support.servers.mosquitto import MosquittoBroker
from tests.support.servers.processes import find_free_port

LINE_COUNT = 3_000_000
WARM_UP_LINE_COUNT = 600_000
TIMER_INTERVAL_SECONDS = 0.002
POLL_INTERVAL_SECONDS = 0.05  # `released_miner.py` has the same value
MAX_READER_UTILIZATION = 0.7  # of a core; the remainder is headroom for a backlog


def run_suite() -> Iterator[Measurement]:
    with (
        tempfile.TemporaryDirectory(dir=WORK_DIRECTORY) as directory,
        KafkaBroker(Path(directory)) as broker,
    ):
        mosquitto = MosquittoBroker(Path(directory, "mosquitto")).start()
        try:
            config = apply_overrides(
                Config(),
                {
                    "kafka": {"bootstrap_servers": broker.address},
                    "mqtt": {"host": "127.0.0.1", "port": mosquitto.port},
                    "privacy": {"secret": Secret("benchmark")},
                    "state": {"directory": Path(directory)},
                },
            )
            configure_interpreter()
            warm_up = TopicWorkload(config, WARM_UP_LINE_COUNT)
            warm_up.replay_log()
            asyncio.run(warm_up.run_daemon())
            yield from _measure_single_process(TopicWorkload(config, LINE_COUNT))
            large_workload = TopicWorkload(config, 10 * LINE_COUNT)
            yield from _measure_single_process(large_workload)
            yield from _measure_roles(large_workload, broker)
        finally:
            mosquitto.stop()


class TopicWorkload:
    """A topic of `line_count` lines, and the consumers that are timed on it."""

    def __init__(self, config: Config, line_count: int) -> None:
        self.line_count = line_count
        self.parsed_topic = ""  # set by `run_reader`
        self._config = apply_overrides(config, {"kafka": {"topic": f"lines-{line_count}"}})
        self._run_count = 2 if line_count <= LINE_COUNT else 1
        self._log_path = ensure_combined_log(line_count)

    @cached_property
    def daemon_rate(self) -> float:
        """Lines per CPU second of the role `single`, measured on first access."""
        return self.measure_rate(self.run_daemon)

    def measure_rate(self, consume_topic: Callable[[], Coroutine[None, None, None]]) -> float:
        """Return the lines per CPU second of `consume_topic`."""
        seconds = measure_cpu_seconds(lambda: asyncio.run(consume_topic()), self._run_count)
        return self.line_count / seconds

    def measure_confluent_rate(self) -> float:
        """Return the lines per CPU second of the confluent-kafka loop, on LEGACY_PYTHON."""
        settings = self._config.kafka
        python = install_baseline("confluent-kafka", base_python=LEGACY_PYTHON)
        command: list[str | Path] = [python, SCRIPT_DIRECTORY / "confluent_kafka_loop.py"]
        command += [",".join(settings.servers), settings.topic, str(self.line_count)]
        seconds = min(float(measure_process(command).output) for _ in range(self._run_count))
        return self.line_count / seconds

    def measure_baseline_miner_rate(self, checkout: Path) -> float:
        """Return the lines per CPU second of the miner in `checkout`, after its own reader."""
        config = self._config
        command: list[str | Path] = [
            checkout / ".venv/bin/python",
            SCRIPT_DIRECTORY / "released_miner.py",
        ]
        command += [",".join(config.kafka.servers), str(config.mqtt.port), config.state.directory]
        command += [str(WARM_UP_LINE_COUNT), str(self.line_count)]
        usage = measure_process(command, PYTHONPATH=f"{checkout}:{checkout / 'daemon'}")
        return self.line_count / float(usage.output)

    def replay_log(self) -> None:
        replay_files([self._log_path], self._config, partition_count=6, lines_per_second=None)

    async def run_aiokafka_loop(self) -> None:
        """Consume the topic with aiokafka and discard the messages."""
        settings, message_count = self._config.kafka, 0
        options = {"bootstrap_servers": settings.servers, "auto_offset_reset": "earliest"}
        async with AIOKafkaConsumer(settings.topic, **options) as consumer:
            while message_count < self.line_count:
                messages = await consumer.getmany(timeout_ms=1000, max_records=1000)
                message_count += sum(map(len, messages.values()))

    async def run_daemon(
        self, role: Role = Role.SINGLE, stall_seconds: list[float] | None = None
    ) -> None:
        """Run the role `single` or `miner` until its snapshot covers the topic, then stop it.

        If `stall_seconds` is given, it receives each delay of a timer while the topic is read.
        """
        config = self._create_run_config()
        source = ParsedTopicSource(config) if role is Role.MINER else KafkaSource(config.kafka)
        service = MinerService(config, source, "topic", role)
        task, status = asyncio.create_task(service.run()), service.status

        def has_read_topic() -> bool:
            return status.counts.lines.total() >= self.line_count

        while stall_seconds is not None and not (has_read_topic() or task.done()):
            start = time.perf_counter()
            await asyncio.sleep(TIMER_INTERVAL_SECONDS)
            if status.is_connected:
                stall_seconds.append(time.perf_counter() - start - TIMER_INTERVAL_SECONDS)
        await _wait_until(task, lambda: has_read_topic() and status.is_caught_up)
        assert status.counts.event_time is not None
        closed_until = status.counts.event_time - config.sessions.timeout - config.sessions.lateness
        await _wait_until(task, lambda: _has_published_hints(service, closed_until - 60))
        signal.raise_signal(signal.SIGTERM)
        await task

    async def run_reader(self) -> None:
        """Run the role `reader` until it has parsed the topic into a new `parsed_topic`."""
        self.parsed_topic = uuid.uuid4().hex
        service = ReaderService(self._create_run_config())
        task = asyncio.create_task(service.run())
        await _wait_until(task, lambda: service.status.counts.lines.total() >= self.line_count)
        signal.raise_signal(signal.SIGTERM)
        await task

    def _create_run_config(self) -> Config:
        """Return a config with a new consumer group, state directory, port and MQTT prefix."""
        run_id = uuid.uuid4().hex
        return apply_overrides(
            self._config,
            {
                "kafka": {"group_id": run_id, "parsed_topic": self.parsed_topic},
                "state": {"directory": self._config.state.directory / run_id},
                "http": {"port": find_free_port()},
                "mqtt": {"topic_prefix": run_id},
            },
        )


def _measure_single_process(workload: TopicWorkload) -> Iterator[Measurement]:
    size = f"{workload.line_count // 10**6} M lines"
    replay_rate = workload.line_count / measure_cpu_seconds(workload.replay_log, run_count=1)
    yield Measurement(f"`replay`, {size}", replay_rate, " lines/s")
    baselines = (
        ("aiokafka", workload.measure_rate(workload.run_aiokafka_loop), 2),
        ("confluent-kafka", workload.measure_confluent_rate(), 1.4),
    )
    for name, baseline_rate, min_target in baselines:
        label = f"Kafka to patterns against a bare {name} loop, {size}"
        details = f"{workload.daemon_rate / 1e6:.2f} M lines/s against {baseline_rate / 1e6:.2f} M"
        ratio = workload.daemon_rate / baseline_rate
        yield Measurement(label, ratio, "×", details, min_target=min_target)
    stalls: list[float] = []
    asyncio.run(workload.run_daemon(stall_seconds=stalls))
    stalls.sort()
    label = f"Maximum event loop stall, {size}"
    details = f"99th percentile {1000 * stalls[len(stalls) * 99 // 100]:.1f} ms"
    yield Measurement(label, 1000 * stalls[-1], " ms", details, max_target=50)


def _measure_roles(workload: TopicWorkload, broker: KafkaBroker) -> Iterator[Measurement]:
    reader_rate = workload.measure_rate(workload.run_reader)
    miner_rate = workload.measure_rate(lambda: workload.run_daemon(Role.MINER))
    yield Measurement("One reader", reader_rate, " lines/s")
    yield Measurement("The miner", miner_rate, " lines/s")
    yield Measurement("The miner against one reader", miner_rate / reader_rate, "×")
    if checkout := os.environ.get("GRAPHMINE_BASELINE"):
        baseline_rate = workload.measure_baseline_miner_rate(Path(checkout).resolve())
        details = f"{miner_rate / 1e6:.2f} M lines/s against {baseline_rate / 1e6:.2f} M"
        label = "The miner against that of commit 393ad49"
        yield Measurement(label, miner_rate / baseline_rate, "×", details, min_target=2)
    segment_paths = (broker.directory / "data").glob(f"{workload.parsed_topic}-*/*.log")
    bytes_per_line = sum(path.stat().st_size for path in segment_paths) / workload.line_count
    yield Measurement("Size of the parsed topic", bytes_per_line, " bytes/line")
    for rate in (100_000, 1_000_000, 10_000_000):
        reader_count = math.ceil(rate / (MAX_READER_UTILIZATION * reader_rate))
        megabytes = rate * bytes_per_line / 1e6
        details = (
            f"Projected. With roles: {reader_count} × reader, a miner using "
            f"{rate / miner_rate:.2f} cores, and {megabytes:.0f} MB/s between them"
        )
        core_count = rate / workload.daemon_rate
        yield Measurement(f"{rate:,} lines/s in one process", core_count, " cores", details)


def _has_published_hints(service: MinerService, min_event_time: float) -> bool:
    """Return whether the snapshot reaches `min_event_time` and retained hints have been sent."""
    snapshot = service.status.snapshot
    if snapshot is None or snapshot.hints is None or snapshot.span is None:
        return False
    retained_count = service.counters.mqtt_messages[MqttMessageType.RETAINED]
    return snapshot.span[1] >= min_event_time and retained_count > 0


async def _wait_until(service_task: asyncio.Task[None], condition: Callable[[], bool]) -> None:
    """Poll `condition`. Raises `RuntimeError` if `service_task` ends before it is true."""
    while not condition():
        finished, _ = await asyncio.wait([service_task], timeout=POLL_INTERVAL_SECONDS)
        if finished:
            message = "the service stopped before it had processed the topic"
            raise RuntimeError(message) from service_task.exception()
