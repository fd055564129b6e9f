"""The interface between the daemon and a source of log lines.

A *stream* is one ordered sequence of lines: a Kafka partition, or a log file with its rotated
generations.
"""

from collections.abc import Set
from dataclasses import dataclass, field
from typing import Any, Protocol

from graphmine_stream.datatypes.requests import RequestBatch

type Positions = dict[str, Any]
"""Where a source resumes, as JSON values. Checkpoints store them; only the source reads them."""

PARSER_STATE_KEY = "parser"
"""In the positions passed to `Source.commit`: `LogParser.export_state` at those positions."""


@dataclass(frozen=True)
class FetchResult:
    """The result of one `Source.fetch`.

    Attributes:
        chunks: Pairs of a stream's name and either complete lines or already parsed lines.
        positions: Everything needed to resume immediately after `chunks`.
        lag: The unread amount of every stream, in messages for Kafka and in bytes for files.
            Positive also while it is unknown.
        connected: False while `lag` is unreliable; event time then does not advance.
        gaps: One description of each loss of lines detected since the previous fetch.
        w3c_headers: By stream, the parser's W3C header after the already parsed `chunks`.
    """

    chunks: list[tuple[str, bytes | memoryview | RequestBatch]]
    positions: Positions
    lag: dict[str, int]
    connected: bool
    gaps: list[str] = field(default_factory=list)
    w3c_headers: dict[str, str] = field(default_factory=dict)


class Source(Protocol):
    """Retries after transient errors, and raises UserError for those that need an operator."""

    @property
    def problem(self) -> str | None:
        """What the source is waiting for, as a message for /readyz; None if it is ready."""

    async def start(self, positions: Positions) -> None:
        """Start at the checkpoint's `positions`, which are empty on a first start.

        Does not wait for a connection or a file.
        """

    async def fetch(self, paused_streams: Set[str]) -> FetchResult:
        """Return at most a few MB of lines: as soon as there are any, or else within 0.5 s.

        Reads nothing from `paused_streams`. To apply backpressure, the daemon stops calling this
        method or pauses every stream, and unread lines stay in Kafka or on disk.
        """

    async def commit(self, positions: Positions) -> None:
        """Report checkpointed `positions` to lag-monitoring tools. A failure loses no data."""

    async def stop(self) -> None:
        """Release all resources, within a few seconds."""
