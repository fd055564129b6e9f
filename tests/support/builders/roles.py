"""Runs readers and the miner's source in the test's own process."""

import asyncio
import contextlib
from collections import Counter

from graphmine_daemon.config.loader import apply_overrides
from graphmine_daemon.config.schema import Config
from graphmine_daemon.parsed_topic.encoder import BatchEncoder
from graphmine_daemon.parsed_topic.producer import OffsetMetadata, PendingBatch
from graphmine_daemon.sources.parsed_topic import ParsedTopicSource
from graphmine_stream.settings import Secret
from tests.support.builders.sources import SourceDriver


def build_role_config(address, topic, **kafka_settings):
    """Return a configuration for every role, in a consumer group named like `topic`."""
    settings = {"bootstrap_servers": address, "topic": topic, "group_id": topic, **kafka_settings}
    return apply_overrides(Config(), {"kafka": settings, "privacy": {"secret": Secret("shared")}})


class ParsedSourceDriver(SourceDriver):
    """Drives a `ParsedTopicSource`, and adds up the line counts of its batches.

    `lines` holds only the lines that the source recovered from the raw topic.
    """

    def __init__(self, config, positions=None):
        super().__init__(ParsedTopicSource(config), positions)
        self.line_counts = Counter()

    @property
    def line_count(self):
        return self.line_counts.total() + len(self.lines)

    def record_chunk(self, stream, chunk):
        if isinstance(chunk, bytes | memoryview):
            super().record_chunk(stream, chunk)
        else:
            self.line_counts += chunk.line_counts

    async def fetch_line_count(self, min_line_count):
        """Return `line_count`, once it reaches `min_line_count` and the source has no lag."""
        await self.fetch_until(lambda: self.line_count >= min_line_count and self.is_caught_up)
        return self.line_count

    async def fetch_topic_id(self):
        await self.fetch_until(lambda: self.positions["topic_id"])
        return self.positions["topic_id"]


def encode_range(config, topic_id, lines, start_offset, end_offset):
    """Return a reader's messages for an offset range of a raw topic with one line per message."""
    data = b"\n".join(lines[start_offset:end_offset])
    pending = PendingBatch("logs-0", OffsetMetadata(topic_id), start_offset, end_offset, [data])
    return BatchEncoder(config).encode_batch(pending).messages


@contextlib.asynccontextmanager
async def run_reader(reader):
    """Run the service's tasks, without its HTTP server and signal handlers."""
    await reader.prepare_resources()
    tasks = [asyncio.create_task(coroutine) for coroutine in reader.create_tasks()]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await reader.release_resources()
