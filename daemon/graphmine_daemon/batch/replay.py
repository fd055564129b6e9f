"""Sends log files to Kafka as a log shipper would: one line per message, without keys."""

import asyncio
import heapq
import itertools
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from pathlib import Path

import numpy as np
from aiokafka import AIOKafkaProducer

from graphmine_daemon.batch.progress import show_file_progress
from graphmine_daemon.config.schema import Config
from graphmine_daemon.config.sources import KafkaSettings
from graphmine_daemon.kafka.admin import connect_admin, ensure_topic
from graphmine_daemon.kafka.connection import (
    build_client_options,
    connect_client,
    run_best_effort,
    translate_kafka_errors,
)
from graphmine_daemon.kafka.topic_client import TopicClient
from graphmine_stream.io.block_reader import is_rereadable
from graphmine_stream.io.log_reader import read_log_blocks
from graphmine_stream.parsing.parser import LogParser
from graphmine_stream.parsing.settings import LogSettings
from graphmine_stream.primitives.array_types import Float64Array

MAX_BATCH_BYTES = 512 << 10  # half of a broker's default limit; a longer line is truncated to it
# Lines are sent in rounds. Every Kafka partition acknowledges its share before the next round.
MAX_PARTITION_LINES_PER_ROUND = 2_000
RATE_LIMITED_ROUNDS_PER_SECOND = 50
ROUND_TIMEOUT_SECONDS = 30
# A line's merge key is the earliest timestamp in this many lines from it, so that one line with
# a wrong date does not delay the rest of its file.
LOOKAHEAD_LINE_COUNT = 16
_W3C_HEADER_PREFIX = b"#Fields:"


def replay_files(
    files: Sequence[Path], config: Config, partition_count: int, lines_per_second: float | None
) -> int:
    """Send `files`, merged by timestamp, to `kafka.topic`; return the acknowledged line count.

    `partition_count` applies only if the topic must be created. `lines_per_second` is the rate
    limit, or None for none. Raises UserError if a file cannot be read or Kafka fails.
    """
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # the UserError reports a failure
    with show_file_progress("Sending", files) as on_progress, translate_kafka_errors(config.kafka):
        lines = _merge_files(files, config, on_progress)
        return asyncio.run(_send_lines(lines, config.kafka, partition_count, lines_per_second))


def _merge_files(
    files: Sequence[Path], config: Config, on_progress: Callable[[float], None]
) -> Iterator[bytes]:
    """Return the lines of all `files` by timestamp, keeping the order within each file."""
    blocks_by_stream = {
        str(path): map(bytes, read_log_blocks(path, config.log, on_progress)) for path in files
    }
    if len(blocks_by_stream) == 1:
        (blocks,) = blocks_by_stream.values()
        return itertools.chain.from_iterable(map(_split_lines, blocks))
    parser = LogParser(config.log, config.pages, bytes(16))

    def iterate_keyed_lines(stream: str) -> Iterator[tuple[float, bytes | None]]:
        """Start with a key alone, so that a file is open only while its lines are being sent."""
        if is_rereadable(Path(stream)):
            yield _find_first_key(parser, Path(stream), config.log), None
        yield from _attach_merge_keys(parser, stream, blocks_by_stream[stream])

    merged = heapq.merge(*map(iterate_keyed_lines, blocks_by_stream), key=itemgetter(0))
    return (line for _, line in merged if line is not None)


def _find_first_key(parser: LogParser, path: Path, settings: LogSettings) -> float:
    """Return the merge key of the first line of `path`, and close the file."""
    head = bytes(next(read_log_blocks(path, settings), b""))
    lines = head.split(b"\n", LOOKAHEAD_LINE_COUNT)[:LOOKAHEAD_LINE_COUNT]
    keyed_lines = _attach_merge_keys(parser, f"{path}\0", iter([b"\n".join(lines)]))
    return next(map(itemgetter(0), keyed_lines), 0.0)


def _split_lines(block: bytes) -> list[bytes]:
    return block.removesuffix(b"\n").split(b"\n")


def _attach_merge_keys(
    parser: LogParser, stream: str, blocks: Iterator[bytes]
) -> Iterator[tuple[float, bytes]]:
    """Yield (merge key, line). The key is 0 if no line in the lookahead has a timestamp."""
    for lines in map(_split_lines, filter(None, blocks)):
        padding = np.full(LOOKAHEAD_LINE_COUNT - 1, np.inf)
        timestamps = np.append(_parse_timestamps(parser, stream, lines), padding)
        windows = np.lib.stride_tricks.sliding_window_view(timestamps, LOOKAHEAD_LINE_COUNT)
        yield from zip(np.nan_to_num(windows.min(axis=1), posinf=0).tolist(), lines, strict=True)


def _parse_timestamps(parser: LogParser, stream: str, lines: list[bytes]) -> Float64Array:
    """Return each line's timestamp in milliseconds, or infinity for a line without one.

    The parser omits lines without a timestamp, so they are located by bisection.
    """
    initial_state = parser.export_state()
    timestamps = parser.parse_lines(b"\n".join(lines), stream).times.astype(np.float64)
    if len(timestamps) == len(lines):
        return timestamps
    if len(lines) == 1 or not len(timestamps):
        return np.full(len(lines), timestamps.min(initial=np.inf))
    parser.restore_state(initial_state)
    halves = lines[: len(lines) // 2], lines[len(lines) // 2 :]
    return np.concatenate([_parse_timestamps(parser, stream, half) for half in halves])


async def _send_lines(
    lines: Iterator[bytes],
    settings: KafkaSettings,
    partition_count: int,
    lines_per_second: float | None,
) -> int:
    async with connect_client(settings) as client, connect_admin(settings) as admin:
        topic = TopicClient(client, settings.topic)
        # An existing topic keeps its number of Kafka partitions.
        await ensure_topic(admin, topic, 1 if await topic.refresh_metadata() else partition_count)
    producer = AIOKafkaProducer(
        **build_client_options(settings),
        enable_idempotence=True,
        compression_type="zstd",
        max_batch_size=MAX_BATCH_BYTES,
    )
    try:
        await producer.start()
        return await _send_rounds(producer, topic.name, len(topic.leaders), lines, lines_per_second)
    finally:
        await run_best_effort(producer.stop())


async def _send_rounds(
    producer: AIOKafkaProducer,
    topic: str,
    partition_count: int,
    lines: Iterator[bytes],
    lines_per_second: float | None,
) -> int:
    """Send all `lines`, and return their count.

    Rounds start at one line per Kafka partition and double, so that a running daemon receives a
    line from every Kafka partition before its event time advances.
    """
    sent_count, started_at = 0, time.monotonic()
    max_round_size = MAX_PARTITION_LINES_PER_ROUND * partition_count
    if lines_per_second:
        rate_limited_size = max(1, round(lines_per_second / RATE_LIMITED_ROUNDS_PER_SECOND))
        max_round_size = min(max_round_size, rate_limited_size)
    while True:
        round_size = min(max_round_size, partition_count + sent_count)
        round_lines = await asyncio.to_thread(list, itertools.islice(lines, round_size))
        if not round_lines:
            return sent_count
        if lines_per_second:
            await asyncio.sleep(started_at + sent_count / lines_per_second - time.monotonic())
        sends = (
            _send_to_partition(producer, topic, (sent_count + index) % partition_count, share)
            for index, share in enumerate(_partition_round_robin(round_lines, partition_count))
        )
        async with asyncio.timeout(ROUND_TIMEOUT_SECONDS):
            await asyncio.gather(*sends)
        sent_count += len(round_lines)


def _partition_round_robin(lines: list[bytes], partition_count: int) -> list[list[bytes]]:
    """Split `lines` round-robin. Every share gets each W3C header, as it defines later lines."""
    if _W3C_HEADER_PREFIX not in b"".join(lines):
        return [lines[share_index::partition_count] for share_index in range(partition_count)]
    return [
        [
            line
            for line_index, line in enumerate(lines)
            if line_index % partition_count == share_index or line.startswith(_W3C_HEADER_PREFIX)
        ]
        for share_index in range(partition_count)
    ]


async def _send_to_partition(
    producer: AIOKafkaProducer, topic: str, partition: int, lines: list[bytes]
) -> None:
    """Send `lines` in as few record batches as possible, awaiting each acknowledgement."""
    while lines:
        batch, timestamp_ms = producer.create_batch(), int(time.time() * 1000)
        for line in lines:
            if not batch.append(timestamp=timestamp_ms, key=None, value=line[:MAX_BATCH_BYTES]):
                break
        lines = lines[batch.record_count() :]
        acknowledgement = await producer.send_batch(batch, topic, partition=partition)
        await acknowledgement
