"""Parse blocks of log lines on several threads, preserving their order."""

import threading
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, Future
from typing import Any, NamedTuple

from graphmine_stream.datatypes.requests import RequestBatch
from graphmine_stream.parsing.parser import LogParser
from graphmine_stream.primitives.array_types import Int64Array

type StreamBlock = tuple[str, memoryview]
type _ParserState = dict[str, dict[str, Any]]  # by key of `export_state`, then by stream


class ParsedGroup(NamedTuple):
    """Blocks that were parsed together, with the result of `LogParser.parse_streams`."""

    blocks: list[StreamBlock]
    batch: RequestBatch
    stream_times: list[tuple[str, Int64Array]]


class _ParseTask(NamedTuple):
    blocks: list[StreamBlock]
    assumed_state: _ParserState  # the latest state of its streams when it was submitted
    future: Future[tuple[ParsedGroup, _ParserState]]


class ParallelParser:
    """Parses groups of blocks concurrently, with the same results as one `LogParser`.

    A group is parsed speculatively with the latest known state of its streams, and parsed again
    if an earlier group changed it. The caller's thread is one of the parsing threads, because
    threads beyond the number of cores would only contend for the GIL.
    """

    def __init__(self, parser: LogParser, pool: Executor, thread_count: int) -> None:
        """`pool` must have fewer than `thread_count` threads. The caller's thread uses `parser`."""
        self._idle_parsers = [parser.clone_parser() for _ in range(thread_count - 1)]
        self._pool = pool if thread_count > 1 else None
        self._thread_local = threading.local()
        self._thread_local.parser = parser
        self._state: _ParserState = {}
        # Enough to keep the pool busy while the caller closes sessions.
        self._max_pending_count = 3 * thread_count - 2

    def get_current_parser(self) -> LogParser:
        """Return the calling thread's parser, in the state after the groups yielded so far."""
        parser = self._get_thread_parser()
        parser.restore_state(self._state)
        return parser

    def parse_groups(self, groups: Iterable[list[StreamBlock]]) -> Iterator[ParsedGroup]:
        """Yield the result of each of `groups`, in order. A few groups are read in advance."""
        tasks: deque[_ParseTask] = deque()
        for blocks in groups:
            arguments = blocks, self._select_state(blocks)
            future = self._pool.submit(self._parse_group, *arguments) if self._pool else Future()
            tasks.append(_ParseTask(*arguments, future))
            if len(tasks) == self._max_pending_count:
                yield self._finish_oldest_task(tasks)
        while tasks:
            yield self._finish_oldest_task(tasks)

    def _finish_oldest_task(self, tasks: deque[_ParseTask]) -> ParsedGroup:
        while not tasks[0].future.done() and self._take_over_task(tasks):
            pass
        blocks, assumed_state, future = tasks.popleft()
        group, new_state = future.result()
        if assumed_state != (state := self._select_state(blocks)):  # as after W3C's #Fields header
            group, new_state = self._parse_group(blocks, state)
        for key, values_by_stream in state.items():
            for stream in values_by_stream:
                del self._state[key][stream]
        for key, values_by_stream in new_state.items():
            self._state.setdefault(key, {}).update(values_by_stream)
        return group

    def _select_state(self, blocks: list[StreamBlock]) -> _ParserState:
        """Return the current state of the streams of `blocks`, without empty entries."""
        return {
            key: selected
            for key, values in self._state.items()
            if (selected := {stream: values[stream] for stream, _ in blocks if stream in values})
        }

    def _take_over_task(self, tasks: deque[_ParseTask]) -> bool:
        """Parse the newest group that no thread has started. Return whether there was one."""
        for index in reversed(range(len(tasks))):
            task = tasks[index]
            if task.future.cancel():
                tasks[index] = task._replace(future=Future())
                tasks[index].future.set_result(self._parse_group(task.blocks, task.assumed_state))
                return True
        return False

    def _get_thread_parser(self) -> LogParser:
        parser: LogParser | None = getattr(self._thread_local, "parser", None)
        if parser is None:
            parser = self._thread_local.parser = self._idle_parsers.pop()
        return parser

    def _parse_group(
        self, blocks: list[StreamBlock], state: _ParserState
    ) -> tuple[ParsedGroup, _ParserState]:
        parser = self._get_thread_parser()
        parser.restore_state(state)
        return ParsedGroup(blocks, *parser.parse_streams(blocks)), parser.export_state()
