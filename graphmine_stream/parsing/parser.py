"""`LogParser` converts the bytes of log lines to a request batch.

One kernel does the parsing. It returns to Python only for a W3C header, an uncached user agent or
a full output buffer.
"""

import copy
import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

import numpy as np

from graphmine_stream.datatypes.requests import RequestBatch
from graphmine_stream.errors import UserError
from graphmine_stream.jit.entry_points import bind_entry_point
from graphmine_stream.parsing.caches import ParserCaches
from graphmine_stream.parsing.classifier.agent_classifier import AgentClassifier
from graphmine_stream.parsing.classifier.page_rules import compile_page_rules
from graphmine_stream.parsing.classifier.user_agents import UserAgentCache
from graphmine_stream.parsing.encoder.aliases import compile_host_aliases
from graphmine_stream.parsing.encoder.batch_builder import (
    TIME_COUNT,
    build_batch,
    create_builder,
    grow_builder,
    reset_builder,
)
from graphmine_stream.parsing.encoder.client_networks import CDN_NETWORKS, build_range_table
from graphmine_stream.parsing.encoder.pseudonyms import PseudonymContext
from graphmine_stream.parsing.fields.client_address import build_network_table
from graphmine_stream.parsing.fields.time_zones import TimeZoneTracker
from graphmine_stream.parsing.formats.registry import GrammarRegistry
from graphmine_stream.parsing.kernel import (
    BUILDER_FULL,
    NEW_AGENTS,
    ParserTables,
    ParserWorkspace,
    create_workspace,
    resume_parsing,
)
from graphmine_stream.parsing.limits import store_stream_state
from graphmine_stream.parsing.scanner.stage import MAX_LINE_BYTES
from graphmine_stream.parsing.settings import LogSettings, PageSettings
from graphmine_stream.primitives.array_types import ByteArray, Int64Array
from graphmine_stream.primitives.byte_spans import encode_word

MAX_BATCH_BYTES = 256 << 20
_KEY_BYTES = 16

ChunkObserver = Callable[[ParserWorkspace], None]
"""Called after each chunk is encoded, before the next chunk overwrites its records."""


class LogParser:
    """A parser for every supported log format. An instance is not thread-safe.

    Attributes:
        limits_reached: How often each internal limit was reached, by metric label value.
        grammars: The compiled formats, with the current W3C header of each stream.
    """

    def __init__(
        self,
        log_settings: LogSettings,
        page_settings: PageSettings,
        key: bytes,
        host_aliases: Mapping[str, str] = frozendict(),
    ) -> None:
        """Compile the settings. Parsers with the same 16-byte `key` produce the same pseudonyms.

        `host_aliases` is `site.aliases`.

        Raises:
            UserError: `log.format` or `log.w3c_fields` is not usable.
            ValueError: `key` does not have 16 bytes.
        """
        if len(key) != _KEY_BYTES:
            raise ValueError(f"key must be {_KEY_BYTES} bytes, got {len(key)}")
        seed = encode_word(hashlib.sha256(b"tables" + key).digest()[:8])
        self.limits_reached: Counter[str] = Counter()
        self.grammars = GrammarRegistry(log_settings, seed, self.limits_reached)
        self._log_settings, self._key = log_settings, key
        self._page_rules = compile_page_rules(page_settings, seed)
        self._agent_classifier = AgentClassifier(log_settings.exclude_agents)
        self._alias_table, self._alias_hosts = compile_host_aliases(host_aliases)
        self._allocate_state()

    def clone_parser(self) -> Self:
        """Return a parser in the initial state for another thread, without compiling again."""
        clone = copy.copy(self)
        clone.grammars = self.grammars.clone_registry()
        clone._allocate_state()
        return clone

    def _allocate_state(self) -> None:
        """Create everything that parsing modifies."""
        log_settings = self._log_settings
        self._time_zone = TimeZoneTracker(log_settings.timezone)
        self._target_margins: dict[str, int] = {}  # least recently parsed stream first
        self._agent_cache = UserAgentCache(self.limits_reached, self._agent_classifier)
        pseudonym_context = PseudonymContext(
            np.frombuffer(self._key, "<u8").copy(),
            build_network_table(log_settings.trusted_proxies),
            self._agent_cache.table,
            np.empty(2 * MAX_LINE_BYTES, np.uint8),
            build_range_table(log_settings.exclude_clients),
            build_range_table(CDN_NETWORKS),
            self._alias_table,
        )
        self._tables = ParserTables(self._page_rules, self._time_zone.table, pseudonym_context)
        self._workspace, self._capacity_bytes = create_workspace(0), 0
        self._builder = create_builder(ParserCaches.create_empty())
        self._resume_parsing: Callable[..., int] | None = None

    def parse_lines(
        self, data: bytes | memoryview, stream: str = "", observer: ChunkObserver | None = None
    ) -> RequestBatch:
        """Parse complete lines. A malformed line is counted in the batch and raises nothing.

        Args:
            data: The lines. The last one needs no newline.
            stream: The name of their file or topic. A W3C header applies to its own stream only.
            observer: Called after each chunk. With an observer, the clients and pages of skipped
                lines are resolved too.

        Raises:
            UserError: `data` is larger than `MAX_BATCH_BYTES`.
        """
        self._builder = reset_builder(self._builder, is_tracing=observer is not None)
        self._append_lines(data, stream, observer)
        return build_batch(self._builder)

    def parse_streams(
        self, chunks: Iterable[tuple[str, bytes | memoryview]]
    ) -> tuple[RequestBatch, list[tuple[str, Int64Array]]]:
        """Like `parse_lines` for (stream, lines) pairs, with the fixed cost of only one batch.

        Returns the batch, and each pair's stream with its part of the batch's `times`.
        """
        self._builder, slices, start = reset_builder(self._builder, is_tracing=False), [], 0
        for stream, data in chunks:
            self._append_lines(data, stream, None)
            end = int(self._builder.sizes[TIME_COUNT])
            slices.append((stream, slice(start, end)))
            start = end
        batch = build_batch(self._builder)
        return batch, [(stream, batch.times[rows]) for stream, rows in slices]

    def _append_lines(
        self, data: bytes | memoryview, stream: str, observer: ChunkObserver | None
    ) -> None:
        """Parse `data` into the builder, with the state of `stream`."""
        workspace = self._prepare_workspace(len(data))
        input_bytes = np.frombuffer(memoryview(data).toreadonly(), np.uint8)
        self._time_zone.load_stream(stream)
        workspace.scanner.target_margin[0] = self._target_margins.pop(stream, 0)
        while status := self._run_kernel(input_bytes, stream):
            if status == NEW_AGENTS:
                line_mask = int(workspace.masks["new_agents"][0])
                self._agent_cache.classify_new_agents(workspace.text, workspace.records, line_mask)
            elif status == BUILDER_FULL:
                self._builder = grow_builder(self._builder)
            else:
                self._finish_chunk(stream, observer)
        self._time_zone.store_stream(stream)
        if margin := int(workspace.scanner.target_margin[0]):
            store_stream_state(self._target_margins, stream, margin)

    def export_state(self) -> dict[str, Any]:
        """Return the JSON-serializable state that later results depend on.

        It has each stream's W3C header, its position in a repeated local hour, and its margin of
        absolute URLs over paths.
        """
        state: dict[str, Any] = {"w3c_fields": dict(self.grammars.w3c_headers)}
        if self._time_zone.seconds_by_stream:
            state["repeated_hour"] = dict(self._time_zone.seconds_by_stream)
        if self._target_margins:
            state["target_margins"] = dict(self._target_margins)
        return state

    def restore_state(self, state: dict[str, Any]) -> None:
        """Replace the state with a result of `export_state`. An empty `state` resets it."""
        self.grammars.w3c_headers = dict(state.get("w3c_fields", {}))
        self._time_zone.seconds_by_stream = dict(state.get("repeated_hour", {}))
        self._target_margins = dict(state.get("target_margins", {}))

    def _run_kernel(self, input_bytes: ByteArray, stream: str) -> int:
        grammar = self.grammars.get_grammar(stream)
        arguments = input_bytes, grammar, self._tables, self._workspace, self._builder
        self._resume_parsing = self._resume_parsing or bind_entry_point(resume_parsing, *arguments)
        return self._resume_parsing(*arguments)

    def _prepare_workspace(self, byte_count: int) -> ParserWorkspace:
        """Return the workspace, rewound and large enough for `byte_count` bytes of input."""
        if byte_count > MAX_BATCH_BYTES:
            raise UserError(
                f"cannot parse {byte_count:,} bytes at once; "
                f"the limit is {MAX_BATCH_BYTES >> 20} MiB"
            )
        if byte_count > self._capacity_bytes:
            self._capacity_bytes = 2 * byte_count
            self._workspace = create_workspace(self._capacity_bytes + len(self._alias_hosts))
            self._workspace.text.data[-len(self._alias_hosts) :] = self._alias_hosts
        self._workspace.cursor.fill(0)
        return self._workspace

    def _finish_chunk(self, stream: str, observer: ChunkObserver | None) -> None:
        """Notify `observer`, then register the W3C header that ends the chunk, if any."""
        workspace, cursor = self._workspace, self._workspace.cursor[0]
        if observer:
            observer(workspace)
        if cursor["has_header"]:
            record = workspace.records[cursor["record_count"] - 1]
            header_line = bytes(workspace.text[record["line_start"] : record["line_end"]])
            self.grammars.register_header(stream, header_line)
