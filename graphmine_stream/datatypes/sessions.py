"""Sessions as arrays: `Sessions` for the mining algorithms, `ClosedSessions` for the window.

`ClosedSessions` is the only declaration of the stored columns. To add one, declare it there and
assign it in `sessionization.emitter`. Output buffers, slicing, concatenation, garbage collection of
names and checkpoint blocks then include it, so the state format changes too.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import Annotated, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from graphmine_stream.datatypes.attributes import (
    UNKNOWN_BUCKET,
    UNKNOWN_SERVER_MS,
    Source,
    ViewFlag,
)
from graphmine_stream.datatypes.schema import OFFSET_GRANULARITIES, Column, Granularity, Schema
from graphmine_stream.primitives.array_types import (
    NONE,
    AnyArray,
    BoolArray,
    ByteArray,
    Int32Array,
    Int64Array,
    UInt32Array,
)
from graphmine_stream.settings import require_setting


class SessionVerdict(IntEnum):
    """Whether a closed session is kept, or which bot heuristic dropped it."""

    KEPT = 0
    ROBOTS_TXT = 1
    LOGIN_GUESSING = 2
    INHUMAN_PACE = 3
    COMMENT_SPAM = 4
    CRAWL = 5


# Indexed by SessionVerdict. These are metric label values and checkpoint keys.
SESSION_VERDICT_LABELS = tuple(verdict.name.lower() for verdict in SessionVerdict)


def compute_offsets(lengths: Int64Array) -> Int64Array:
    """Return the prefix sums of `lengths`, beginning with 0."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def expand_ranges(offsets: Int64Array, indices: Int64Array) -> tuple[Int64Array, Int64Array]:
    """Concatenate `range(offsets[i], offsets[i + 1])` for `i` in `indices`; add its new offsets."""
    starts = offsets[indices]
    lengths = offsets[indices + 1] - starts
    new_offsets = compute_offsets(lengths)
    return np.repeat(starts - new_offsets[:-1], lengths) + np.arange(new_offsets[-1]), new_offsets


class Sessions(NamedTuple):
    """Sequences of page ids: session `i` is `pages[offsets[i] : offsets[i + 1]]`.

    `offsets[0]` is 0. Page ids need not be dense: a small partition can hold ids in the millions.
    """

    pages: Int32Array
    offsets: Int64Array

    @classmethod
    def from_lengths(cls, pages: Int32Array, lengths: Int64Array) -> Self:
        """Divide `pages` into consecutive sessions with `lengths`."""
        return cls(pages, compute_offsets(lengths))

    @classmethod
    def concatenate_all(cls, parts: Sequence[Self]) -> Self:
        """Concatenate `parts` in order. A single part is returned without a copy."""
        if len(parts) == 1:
            return parts[0]
        pages = np.concatenate([np.empty(0, np.int32), *(part.pages for part in parts)])
        lengths = np.concatenate([np.empty(0, np.int64), *(part.lengths for part in parts)])
        return cls.from_lengths(pages, lengths)

    @property
    def size(self) -> int:
        """The number of sessions."""
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Int64Array:
        """The number of page views in each session."""
        return np.diff(self.offsets)

    def slice_sessions(self, first: int, end: int) -> Sessions:
        """Return sessions `first` to `end - 1`. The result shares memory with `pages`."""
        offsets = self.offsets[first : end + 1]
        return Sessions(self.pages[offsets[0] : offsets[-1]], offsets - offsets[0])


_ViewColumn = functools.partial(Column, granularity=Granularity.PAGE_VIEW)
_EventColumn = functools.partial(Column, granularity=Granularity.EVENT)
_UInt16Array = NDArray[np.uint16]


class ClosedSessions(NamedTuple):
    """Closed sessions as the window stores them. The arrays are never modified.

    Page ids are those of concrete pages; page groups are applied at mining time. A session has at
    least one page view. Its *events* are the steps that are not page views, in time order.
    """

    pages: Annotated[Int32Array, _ViewColumn("pages", "<i4", is_name_id=True)]
    # Since `start`. NONE throughout a session that was migrated from state format 1.
    seconds: Annotated[Int32Array, _ViewColumn("seconds", "<i4", default=NONE)]
    # How many page views back the parent is, or 0 if there is none. In a session without a referrer
    # from its own site, each page view's parent is the preceding one.
    parent_distance: Annotated[_UInt16Array, _ViewColumn("parent_distance", "<u2", default=1)]
    # A StatusClass.
    status_class: Annotated[ByteArray, _ViewColumn("status_class", "u1", default=0)]
    # The time that the server took to respond.
    server_ms: Annotated[_UInt16Array, _ViewColumn("server_ms", "<u2", default=UNKNOWN_SERVER_MS)]
    # ViewFlag bits.
    flags: Annotated[ByteArray, _ViewColumn("flags", "u1", default=0)]
    # As in `Sessions`.
    offsets: Annotated[Int64Array, Column("offsets", "<i8", granularity=Granularity.OFFSETS)]
    # The times of the first and the last page view, in seconds since the Unix epoch.
    start: Annotated[UInt32Array, Column("start", "<u4")]
    end: Annotated[UInt32Array, Column("end", "<u4")]
    # Keyed hash of the first page view's address; of the /64 prefix for IPv6.
    client: Annotated[UInt32Array, Column("client", "<u4")]
    # The first page view's referring host, whether or not it is the site's own; or NONE.
    referrer_host: Annotated[
        Int32Array, Column("referrer_host", "<i4", is_name_id=True, default=NONE)
    ]
    # Keyed hash of the first page view's forwarded address, or 0.
    forwarded: Annotated[UInt32Array, Column("forwarded", "<u4", default=0)]
    # Hash of the user agent, or 0.
    agent: Annotated[UInt32Array, Column("agent", "<u4", default=0)]
    # A Device, a Browser and a Source. Read `source` through `resolve_sources`.
    device: Annotated[ByteArray, Column("device", "u1", default=0)]
    browser: Annotated[ByteArray, Column("browser", "u1", default=0)]
    source: Annotated[ByteArray, Column("source", "u1", default=0)]
    # The first page view's `utm_campaign`.
    campaign: Annotated[Int32Array, Column("campaign", "<i4", is_name_id=True, default=NONE)]
    # See `encode_country`.
    country: Annotated[_UInt16Array, Column("country", "<u2", default=0)]
    # An AssetEvidence.
    assets: Annotated[ByteArray, Column("assets", "u1", default=0)]
    # See `compute_bucket`.
    bucket: Annotated[_UInt16Array, Column("bucket", "<u2", default=UNKNOWN_BUCKET)]
    # A SessionVerdict; KEPT for every session in a window.
    verdict: Annotated[ByteArray, Column("verdict", "u1", default=0)]
    # Session `i` has the events from `event_offsets[i]` to `event_offsets[i + 1] - 1`.
    event_offsets: Annotated[
        Int64Array,
        Column("event_offsets", "<i8", granularity=Granularity.EVENT_OFFSETS, default=0),
    ]
    # An EventType.
    event_type: Annotated[ByteArray, _EventColumn("event_type", "u1", default=0)]
    # The requested page.
    event_page: Annotated[
        Int32Array, _EventColumn("event_page", "<i4", is_name_id=True, default=NONE)
    ]
    # The HTTP status.
    event_status: Annotated[_UInt16Array, _EventColumn("event_status", "<u2", default=0)]
    # The index within the session of the page view from which it was requested, or NONE. For a
    # NAVIGATION_WAIT, that of the page view that it reports on.
    event_parent: Annotated[Int32Array, _EventColumn("event_parent", "<i4", default=NONE)]
    # The number of the session's page views that precede it.
    event_position: Annotated[Int32Array, _EventColumn("event_position", "<i4", default=0)]
    # Since `start`; negative before the first page view.
    event_seconds: Annotated[Int32Array, _EventColumn("event_seconds", "<i4", default=0)]
    event_server_ms: Annotated[
        _UInt16Array, _EventColumn("event_server_ms", "<u2", default=UNKNOWN_SERVER_MS)
    ]
    # ViewFlag bits.
    event_flags: Annotated[ByteArray, _EventColumn("event_flags", "u1", default=0)]
    # The response's bytes, or the milliseconds of a NAVIGATION_WAIT.
    event_value: Annotated[UInt32Array, _EventColumn("event_value", "<u4", default=0)]

    @classmethod
    def from_columns(cls, **columns: ArrayLike) -> ClosedSessions:
        """Return a table of `columns`, with the default in each optional column that is omitted."""
        offsets = np.asarray(columns["offsets"])
        lengths = {
            Granularity.ROW: len(offsets) - 1,
            Granularity.PAGE_VIEW: offsets[-1],
            Granularity.EVENT_OFFSETS: len(offsets),
            Granularity.EVENT: np.size(columns.get("event_page", ())),
        }
        table = SESSION_SCHEMA.complete_table(columns, lengths)
        if "parent_distance" not in columns:
            table.parent_distance[offsets[offsets < offsets[-1]]] = 0
        return table

    @classmethod
    def create_empty(cls) -> ClosedSessions:
        """Return a table with no sessions."""
        return cls.from_columns(pages=(), offsets=[0], start=(), end=(), client=())

    @classmethod
    def concatenate_all(cls, parts: Sequence[ClosedSessions]) -> ClosedSessions:
        """Concatenate `parts` in order. A single part is returned without a copy."""
        if len(parts) <= 1:
            return parts[0] if parts else cls.create_empty()
        return SESSION_SCHEMA.create_table(
            compute_offsets(np.concatenate([np.diff(array) for array in arrays]))
            if column.granularity in OFFSET_GRANULARITIES
            else np.concatenate(arrays)
            for column, *arrays in zip(SESSION_SCHEMA.columns, *parts, strict=True)
        )

    @property
    def size(self) -> int:
        """The number of sessions."""
        return len(self.start)

    @property
    def sessions(self) -> Sessions:
        """The page sequences, without a copy."""
        return Sessions(self.pages, self.offsets)

    @property
    def exact(self) -> BoolArray:
        """By page view, whether it has `ViewFlag.EXACT`."""
        return (self.flags & ViewFlag.EXACT.value).astype(np.bool_)

    def find_parents(self) -> Int64Array:
        """Return, by page view, the index of its parent in `pages`, or NONE."""
        distances = self.parent_distance
        return np.where(distances, np.arange(len(distances)) - distances, NONE)

    def resolve_sources(self, own_hosts: Int32Array) -> ByteArray:
        """Return `source`, with DIRECT where the referring host is among the ids `own_hosts`.

        If the log names no host, only the window can tell that a referrer is the site's own.
        """
        is_own = np.isin(self.referrer_host, own_hosts) & (self.source != Source.UNKNOWN.value)
        return np.where(is_own, np.uint8(Source.DIRECT), self.source)

    def slice_sessions(self, first: int, end: int) -> ClosedSessions:
        """Return a copy of sessions `first` to `end - 1`."""
        offsets, event_offsets = self.offsets[first : end + 1], self.event_offsets[first : end + 1]
        selection = self.select_elements(
            slice(first, end),
            (slice(offsets[0], offsets[-1]), offsets - offsets[0]),
            (slice(event_offsets[0], event_offsets[-1]), event_offsets - event_offsets[0]),
        )
        return SESSION_SCHEMA.map_columns(selection, np.ndarray.copy)

    def take_sessions(self, indices: Int64Array) -> ClosedSessions:
        """Return a copy of the sessions at `indices`, in that order."""
        return self.select_elements(
            indices,
            expand_ranges(self.offsets, indices),
            expand_ranges(self.event_offsets, indices),
        )

    def select_elements(
        self,
        sessions: Int64Array | slice,
        views: tuple[Int64Array | slice, Int64Array],
        events: tuple[Int64Array | slice, Int64Array],
    ) -> ClosedSessions:
        """Index each column with the selector of its granularity.

        `views` and `events` each hold a selector, and the offsets that divide the selected
        elements among the selected sessions.
        """

        def select_column(column: Column, array: AnyArray) -> AnyArray:
            match column.granularity:
                case Granularity.ROW:
                    return array[sessions]
                case Granularity.PAGE_VIEW:
                    return array[views[0]]
                case Granularity.OFFSETS:
                    return views[1]
                case Granularity.EVENT:
                    return array[events[0]]
                case Granularity.EVENT_OFFSETS:
                    return events[1]

        return SESSION_SCHEMA.create_table(
            itertools.starmap(select_column, SESSION_SCHEMA.iterate_columns(self))
        )


SESSION_SCHEMA = Schema(ClosedSessions)


def encode_sessions(sessions: Iterable[Iterable[str]]) -> tuple[Sessions, dict[str, int]]:
    """Dictionary-encode sessions of page names.

    Returns:
        The sessions as arrays, and the id of each page name in order of id.

    Raises:
        UserError: A session is itself a str, or a page name is not a str.
    """
    page_names: list[str] = []
    offsets = [0]
    for session in sessions:
        require_setting(
            not isinstance(session, str), "sessions", "each must be a list of page names, not a str"
        )
        page_names += session
        offsets.append(len(page_names))
    ids: dict[str, int] = defaultdict(itertools.count().__next__)
    pages = np.fromiter(map(ids.__getitem__, page_names), np.int32, len(page_names))
    require_setting(
        all(isinstance(name, str) for name in ids), "sessions", "page names must be str"
    )
    return Sessions(pages, np.array(offsets, np.int64)), dict(ids)
