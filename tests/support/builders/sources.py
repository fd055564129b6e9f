"""Drives a `Source` as the daemon does, and records what it returns."""

import asyncio
import json
from collections import defaultdict

from graphmine_daemon.config.sources import FileSettings, KafkaSettings
from graphmine_daemon.sources.files.source import FileSource
from graphmine_daemon.sources.kafka import KafkaSource
from graphmine_stream.parsing.settings import LogSettings

FETCH_TIMEOUT_SECONDS = 90


def build_numbered_lines(start, stop):
    return [b"line %d" % number for number in range(start, stop)]


def join_lines(lines):
    return b"".join(line + b"\n" for line in lines)


class SourceDriver:
    """An asynchronous context manager that starts `source` at `positions` and stops it on exit.

    `lines`, `lines_by_stream` and `gaps` accumulate over all fetches. `last_result` and
    `positions` are those of the latest fetch.
    """

    def __init__(self, source, positions=None):
        self.source, self.positions = source, positions or {}
        self.lines, self.gaps, self.lines_by_stream = [], [], defaultdict(list)

    async def __aenter__(self):
        await self.source.start(self.positions)
        return self

    async def __aexit__(self, *_):
        await self.source.stop()

    @property
    def is_caught_up(self):
        return self.last_result.connected and not any(self.last_result.lag.values())

    async def fetch_once(self, paused_streams=frozenset()):
        self.last_result = await self.source.fetch(paused_streams)
        self.positions = json.loads(json.dumps(self.last_result.positions))  # as in a checkpoint
        self.gaps += self.last_result.gaps
        for stream, chunk in self.last_result.chunks:
            self.record_chunk(stream, chunk)

    def record_chunk(self, stream, chunk):
        chunk = bytes(chunk)
        assert chunk.endswith(b"\n")
        lines = list(filter(None, chunk.split(b"\n")))  # the parser ignores blank lines too
        self.lines += lines
        self.lines_by_stream[stream] += lines

    async def fetch_until(self, condition, paused_streams=frozenset()):
        """Fetch at least once, and until `condition()` is true; or raise TimeoutError."""
        async with asyncio.timeout(FETCH_TIMEOUT_SECONDS):
            await self.fetch_once(paused_streams)
            while not condition():
                await self.fetch_once(paused_streams)

    async def fetch_until_problem(self, substring):
        await self.fetch_until(lambda: substring in (self.source.problem or ""))

    async def fetch_for_duration(self, seconds):
        loop = asyncio.get_running_loop()
        deadline = loop.time() + seconds
        await self.fetch_until(lambda: loop.time() > deadline)

    async def fetch_lines(self, min_line_count):
        """Return `lines`, once it has `min_line_count` lines and the source has no lag."""
        await self.fetch_until(lambda: len(self.lines) >= min_line_count and self.is_caught_up)
        return self.lines


def create_kafka_driver(broker, topic, positions=None, **settings):
    """Return a driver of a `KafkaSource`, by default in a consumer group named like `topic`."""
    settings = {"bootstrap_servers": broker.address, "topic": topic, "group_id": topic, **settings}
    return SourceDriver(KafkaSource(KafkaSettings(**settings)), positions)


def create_file_driver(pattern, positions=None):
    """Return a driver of a `FileSource` for one path or glob pattern."""
    return SourceDriver(FileSource(FileSettings((str(pattern),)), LogSettings()), positions)
