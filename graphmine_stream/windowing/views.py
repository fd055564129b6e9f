"""Immutable views of the window, which any thread may read. Importing them loads no Numba."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, overload, override

import numpy as np

from graphmine_stream.datatypes.sessions import ClosedSessions
from graphmine_stream.primitives.array_types import NONE, AnyArray, BoolArray, Int32Array
from graphmine_stream.primitives.string_array import StringArray
from graphmine_stream.storage.partition import Partition, PartSequence
lazy from graphmine_stream.datatypes.graph import SiteGraph
lazy from graphmine_stream.windowing.bot_cohorts import AgentCounts

# `dataclass` evaluates field annotations, which would resolve a lazy import. It does not evaluate
# the value of a type alias.
type _LazySiteGraph = SiteGraph
type _LazyAgentCounts = AgentCounts

type HostResolver = Callable[[str], str]  # as `SiteSettings.resolve_host`
type PageResolver = Callable[[str], str]  # applies `pages.aliases` to a normalized name


@dataclass(frozen=True)
class FrozenWindow:
    """The window's contents at one moment: everything that building a snapshot needs.

    Attributes:
        partitions: The sealed partitions by partition id.
        buffer: The sessions that are not yet in a partition.
        span: The earliest and latest session end in seconds since the Unix epoch; None if empty.
        links: Referrer links, including expired ones that have not yet been compacted away.
        links_cutoff: Links whose `end` is before this time have expired.
        host_evidence: Rows of HOST_EVIDENCE_DTYPE, with distinct visitors for each host.
        epoch: Two views with the same epoch differ only by additions.
        names: The names that all name ids refer to.
        group_ids: By page id, the id under which it is mined; None without `pages.groups`.
        name_generation: While it is unchanged, no name id is released.
        link_generation: While it is unchanged, `links` only grows.
        last_filled_id: The last partition that was filled from the buffer; 0 after a restart.
        evicted_until: Every session evicted since the window was last empty ends before this time.
    """

    partitions: dict[int, Partition]
    buffer: ClosedSessions
    span: tuple[int, int] | None
    links: AnyArray
    links_cutoff: int
    host_evidence: AnyArray
    epoch: int
    names: StringArray
    group_ids: Int32Array | None
    name_generation: int = 0
    link_generation: int = 0
    last_filled_id: int = 0
    evicted_until: int = 0

    @property
    def parts(self) -> PartSequence:
        """The partitions, followed by the buffer. Each is loaded when it is accessed."""
        return PartSequence([*self.partitions.values(), Partition.from_sessions(self.buffer)])

    @property
    def size(self) -> int:
        """The number of sessions."""
        return self.parts.session_count

    @property
    def overlaps_evicted(self) -> bool:
        """Whether `span` may include the end of an evicted session, since the cutoff moved back."""
        return self.span is not None and self.span[0] < self.evicted_until

    def diff_partitions(
        self, previous: Mapping[int, Partition]
    ) -> tuple[dict[int, Partition], dict[int, Partition]]:
        """Return the partitions (added, removed) since an earlier view had `previous`."""
        current = self.partitions
        added = {key: partition for key, partition in current.items() if key not in previous}
        return added, {key: partition for key, partition in previous.items() if key not in current}

    def find_new_parts(self, previous: FrozenWindow | None) -> tuple[PartSequence, bool]:
        """Return parts that include every session added since `previous`, and `is_reset`.

        State whose entries expire at `span[0]` needs only those parts. If `is_reset` is set, they
        are all parts and that state must be discarded: event time may have moved back, so that
        evicted sessions would appear to be in the window again.
        """
        if previous is None:
            return self.parts, True
        added, _ = self.diff_partitions(previous.partitions)
        is_replaced = self.epoch != previous.epoch and len(added) == len(self.partitions)
        has_receded = self.epoch and self.span and previous.span and self.span[0] < previous.span[0]
        if is_replaced or has_receded or (self.overlaps_evicted and self.epoch != previous.epoch):
            return self.parts, True
        return PartSequence([*added.values(), Partition.from_sessions(self.buffer)]), False


class SessionSelection(NamedTuple):
    """The bot cohorts of a window, whose sessions without an asset are stored but not selected."""

    cohorts: _LazyAgentCounts
    excluded_counts: tuple[int, ...]  # by part

    def select_parts(self, window: FrozenWindow) -> Sequence[ClosedSessions]:
        """Return the selected sessions of each part of `window`."""
        if not any(self.excluded_counts):
            return window.parts
        return _SelectedParts(window.parts, window.names, self)


class MaskedParts(Sequence[ClosedSessions]):
    """The selected sessions of stored parts. A part with others is copied on every access."""

    @property
    @abstractmethod
    def session_count(self) -> int:
        """The number of selected sessions."""

    @abstractmethod
    def load_part(self, index: int) -> tuple[ClosedSessions, BoolArray | None]:
        """Return a part without a copy, and the mask of its selected sessions; None for all."""

    @override
    def __iter__(self) -> Iterator[ClosedSessions]:
        return (self[index] for index in range(len(self)))

    @overload
    def __getitem__(self, index: int) -> ClosedSessions: ...
    @overload
    def __getitem__(self, index: slice) -> list[ClosedSessions]: ...
    @override
    def __getitem__(self, index: int | slice) -> ClosedSessions | list[ClosedSessions]:
        if isinstance(index, slice):
            return [self[part_index] for part_index in range(len(self))[index]]
        part, is_selected = self.load_part(index)
        if is_selected is None or is_selected.all():
            return part
        return part.take_sessions(np.flatnonzero(is_selected))


@dataclass(frozen=True, eq=False)
class _SelectedParts(MaskedParts):
    """The sessions of `stored` that are in no bot cohort."""

    stored: PartSequence
    names: StringArray
    selection: SessionSelection

    @property
    @override
    def session_count(self) -> int:
        return self.stored.session_count - sum(self.selection.excluded_counts)

    @override
    def load_part(self, index: int) -> tuple[ClosedSessions, BoolArray | None]:
        part, (cohorts, excluded_counts) = self.stored[index], self.selection
        return part, cohorts.find_rows(part, self.names) == NONE if excluded_counts[index] else None

    @override
    def __len__(self) -> int:
        return len(self.stored)


@dataclass(frozen=True)
class WindowView:
    """A window's sessions with their site graph. For a file command it holds all input sessions.

    Attributes:
        parts: The selected sessions in closing order. The last part is the unsealed buffer.
            Accessing a part may map or copy it, so iterate over them instead of keeping all.
        names: The names that all name ids refer to.
        group_ids: By page id, the id under which it is mined; None without `pages.groups`.
        graph: The arcs between the ids that are mined.
        own_hosts: The name ids of the referring hosts that belong to the site.
        resolve_host: Applies `site.aliases` to a host that a query names.
        resolve_page: Applies `pages.aliases` to a page that a query names.
    """

    parts: Sequence[ClosedSessions]
    names: StringArray
    group_ids: Int32Array | None
    graph: _LazySiteGraph
    own_hosts: Int32Array
    resolve_host: HostResolver = str.lower
    resolve_page: PageResolver = str

    @cached_property
    def size(self) -> int:
        """The number of selected sessions."""
        if isinstance(self.parts, MaskedParts | PartSequence):
            return self.parts.session_count
        return sum(part.size for part in self.parts)

    @property
    def cohorts(self) -> AgentCounts | None:
        """The bot cohorts with their evidence; None if every session is selected."""
        return self.parts.selection.cohorts if isinstance(self.parts, _SelectedParts) else None

    @property
    def excluded_count(self) -> int:
        """The number of stored sessions that are not selected, because of `cohorts`."""
        parts = self.parts
        return sum(parts.selection.excluded_counts) if isinstance(parts, _SelectedParts) else 0

    def mark_selected(self, stored_part: ClosedSessions) -> BoolArray:
        """Return, for each session of `stored_part`, whether it is selected."""
        if self.cohorts is None:
            return np.ones(stored_part.size, np.bool_)
        is_selected: BoolArray = self.cohorts.find_rows(stored_part, self.names) == NONE
        return is_selected

    def load_part(self, index: int) -> tuple[ClosedSessions, BoolArray | None]:
        """Return a part without a copy, and the mask of its selected sessions; None for all."""
        parts = self.parts
        return parts.load_part(index) if isinstance(parts, MaskedParts) else (parts[index], None)

    def iterate_stored_parts(self) -> Iterator[tuple[ClosedSessions, BoolArray | None]]:
        """Yield the result of `load_part` for each part."""
        return map(self.load_part, range(len(self.parts)))
