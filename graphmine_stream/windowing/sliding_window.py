"""The sliding window of closed sessions, stored in partitions.

1. It holds exactly the closed sessions whose last page view is at or after `cutoff`.
2. A partition is immutable. One that straddles the cutoff is replaced by its remaining sessions,
   under a new partition id.
3. Only eviction reads a sealed partition, and only one that holds the oldest sessions.
4. While `epoch` is unchanged the window only grows, so derived state can be updated incrementally.

Times are in seconds since the Unix epoch.
"""

import bisect
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from graphmine_stream.datatypes.sessions import SESSION_SCHEMA, ClosedSessions
from graphmine_stream.primitives.append_buffer import CheckpointBlocks
from graphmine_stream.primitives.array_types import AnyArray, BoolArray, Int32Array
from graphmine_stream.primitives.string_array import StringArray
from graphmine_stream.sessionization.emitter import ClosedBatch
from graphmine_stream.storage.partition import Partition
from graphmine_stream.windowing.partition_set import PartitionSet, export_sessions, restore_sessions
from graphmine_stream.windowing.referrer_links import (
    HOUR_SECONDS,
    NewLinks,
    ReferrerLinkStore,
    mark_link_names,
)
from graphmine_stream.windowing.settings import WindowSettings
from graphmine_stream.windowing.views import FrozenWindow

MAX_BUFFER_CHUNK_COUNT = 64


class SlidingWindow:
    """Closed sessions and their referrer links. Not thread-safe; share `freeze_contents()`.

    Attributes:
        links: The referrer links of the sessions.
        partitions: The sealed partitions.
        filled_partition_count: Partitions filled by new sessions since this object was created.
        epoch: Incremented when sessions are evicted or name ids are released.
        cutoff: Sessions that end before this time are evicted.
    """

    def __init__(self, settings: WindowSettings, partitions: PartitionSet, max_arcs: int) -> None:
        """`partitions` is empty, and decides where sealed partitions are stored."""
        self._partition_size = settings.partition_size
        self._duration_seconds = math.ceil(settings.duration)
        self.links = ReferrerLinkStore(self._duration_seconds % HOUR_SECONDS, max_arcs)
        self.partitions = partitions
        self._buffer: list[Partition] = []
        self._name_generation = 0
        self.filled_partition_count = self._last_filled_id = 0
        self.epoch = 0
        self.cutoff = 0
        self._min_cutoff = 0  # the cutoff that a size limit has forced
        self._evicting_limit: str | None = None  # the name of that limit
        self._duration_cutoff = 0  # the cutoff that `window.duration` alone implies
        self._evicted_until = 0  # the highest evicting cutoff since the window was last empty

    @property
    def session_count(self) -> int:
        return self.partitions.session_count + sum(part.size for part in self._buffer)

    @property
    def view_count(self) -> int:
        return self.partitions.view_count + sum(part.view_count for part in self._buffer)

    @property
    def byte_count(self) -> int:
        """The size of the partition files, and of the sessions that are not yet in one."""
        return self.partitions.byte_count + sum(part.byte_count for part in self._buffer)

    @property
    def narrowing_limit(self) -> str | None:
        """The size limit because of which the window is shorter than `window.duration`, if any."""
        return self._evicting_limit if self.cutoff > self._duration_cutoff else None

    def add_sessions(self, batch: ClosedBatch, *, is_proxied: bool) -> tuple[int, int]:
        """Add the sessions that end at or after the cutoff.

        Return the number of the others, and the number of links that the link store refused.
        """
        sessions = _filter_by_cutoff(batch.sessions, self.cutoff)
        links = NewLinks(batch.links, batch.link_clients, batch.link_visitors)
        host_evidence, refused_count = batch.host_evidence, 0
        if sessions.size < batch.sessions.size:
            is_retained = batch.links["end"] >= self.cutoff
            links = NewLinks._make(array[is_retained] for array in links)
            host_evidence = host_evidence[host_evidence["end"] >= self.cutoff]
        if sessions.size:
            refused_count = self.links.add_links(links, host_evidence, is_proxied=is_proxied)
            self._buffer.append(Partition.from_sessions(sessions))
            if len(self._buffer) > MAX_BUFFER_CHUNK_COUNT:
                self._merge_buffer()
            self._seal_partitions()
        return batch.sessions.size - sessions.size, refused_count

    def advance_cutoff(self, event_time: int) -> None:
        """Move the cutoff to `window.duration` before the start of the hour of `event_time`."""
        self._min_cutoff = min(self._min_cutoff, event_time)
        hour_start = event_time - event_time % HOUR_SECONDS
        self._duration_cutoff = hour_start - self._duration_seconds
        self._set_cutoff(max(self._min_cutoff, self._duration_cutoff))

    def evict_oldest_sessions(self, max_session_count: int, event_time: int, limit: str) -> None:
        """Evict the oldest hours until at most `max_session_count` sessions remain.

        The window must hold more than that. If the current hour alone exceeds the limit, its oldest
        sessions are evicted, down to 90% of the limit. `limit` is the name of the cause.
        """
        self._evicting_limit = limit
        excess_count = self.session_count - max_session_count
        next_hour = self._round_down_to_hour(self._find_nth_end(excess_count)) + HOUR_SECONDS
        if next_hour <= min(event_time, max(part.span[1] for part in self._collect_parts())):
            self._min_cutoff = next_hour
        else:
            self._min_cutoff = self._find_nth_end(excess_count + max_session_count // 10) + 1
        self._set_cutoff(self._min_cutoff)

    def compact_links(self) -> None:
        """Remove all expired links, so that `links.link_count` is exact."""
        self.links.expire_links(self._round_down_to_hour(self.cutoff), max_obsolete_fraction=0)

    def get_newest_links(self) -> AnyArray:
        """Return the links of the latest hour that has any. They outlast all other sessions."""
        ends = self.links.rows["end"]
        return self.links.rows[ends >= self._round_down_to_hour(int(ends.max(initial=0)))]

    def mark_oldest_names(self, session_fraction: float, used: BoolArray) -> int:
        """Like `mark_names`, for the oldest hours that hold `session_fraction` of the sessions.

        Return the number of link rows in those hours. The window must not be empty.
        """
        last_end = self._find_nth_end(math.ceil(session_fraction * self.session_count))
        cutoff = self._round_down_to_hour(last_end) + HOUR_SECONDS
        for part in self._collect_parts():
            if part.span[1] < cutoff:
                used[part.load_name_ids()] = True
            elif part.span[0] < cutoff:
                sessions = part.load_sessions()
                indices = np.flatnonzero(sessions.end < cutoff)
                SESSION_SCHEMA.mark_name_ids(sessions.take_sessions(indices), used)
        links = self.links.rows[self.links.rows["end"] < cutoff]
        mark_link_names(links, used)
        return len(links)

    def record_name_release(self) -> None:
        """Record that name ids have been released, and may denote other names from now on."""
        self.epoch += 1
        self._name_generation += 1

    def freeze_contents(self, names: StringArray, group_ids: Int32Array | None) -> FrozenWindow:
        """Return an immutable view that shares the window's arrays."""
        spans = [part.span for part in self._collect_parts()]
        span = (min(first for first, _ in spans), max(last for _, last in spans)) if spans else None
        return FrozenWindow(
            partitions=dict(self.partitions.by_id),
            buffer=self._merge_buffer(),
            span=span,
            links=self.links.rows,
            links_cutoff=self._round_down_to_hour(self.cutoff),
            host_evidence=self.links.host_evidence,
            epoch=self.epoch,
            names=names,
            group_ids=group_ids,
            name_generation=self._name_generation,
            link_generation=self.links.generation,
            last_filled_id=self._last_filled_id,
            evicted_until=self._evicted_until,
        )

    def mark_names(self, used: BoolArray) -> None:
        """Set `used[i]` for each name id in use. `used` has an extra last element for NONE."""
        self.links.mark_names(used)
        self.partitions.mark_names(used)
        SESSION_SCHEMA.mark_name_ids(self._merge_buffer(), used)

    def export_state(self) -> tuple[dict[str, Any], CheckpointBlocks]:
        """Return checkpoint metadata and blocks. The keys of both are part of the state format."""
        buffer = self._merge_buffer()
        # A block key must always denote the same content, so the buffer's key changes with it.
        buffer_key = f"buffer/{self.partitions.last_id}-{self.epoch}-{buffer.size}"
        metadata, blocks = self.partitions.export_state()
        metadata |= {
            "buffer": buffer_key,
            "floor": self._min_cutoff,
            "floor_limit": self._evicting_limit,
            "epoch": self.epoch,
            "evicted_until": self._evicted_until,
        }
        return metadata, blocks | export_sessions(buffer_key, buffer) | self.links.export_blocks()

    def restore_state(self, metadata: Mapping[str, Any], blocks: CheckpointBlocks) -> None:
        """Load the result of `export_state` into an empty window."""
        self.links.restore_blocks(blocks)
        self.partitions.restore_state(metadata, blocks)
        self._replace_buffer(restore_sessions(metadata["buffer"], blocks))
        self.epoch = metadata["epoch"]
        self._min_cutoff = metadata["floor"]
        self._evicting_limit = metadata.get("floor_limit")
        self._evicted_until = metadata.get("evicted_until", 0)

    def _collect_parts(self) -> list[Partition]:
        """Return the partitions and the buffer's chunks. None of them is empty."""
        return [*self.partitions.by_id.values(), *self._buffer]

    def _find_nth_end(self, rank: int) -> int:
        """Return the `rank`-th earliest session end, counted from 1."""
        parts = sorted(self._collect_parts(), key=lambda part: part.span[1])
        cumulative_counts = np.cumsum([part.size for part in parts])
        upper_bound = parts[np.searchsorted(cumulative_counts, rank)].span[1]
        parts = [part for part in parts if part.span[0] <= upper_bound]
        # A bisection over time, because the ends to evict need not fit in memory together.
        times = range(min(part.span[0] for part in parts), upper_bound + 1)
        return times[bisect.bisect_left(times, rank, key=lambda time: _count_ended(parts, time))]

    def _round_down_to_hour(self, time: int) -> int:
        """Return the latest time at or before `time` that is a whole hour minus the duration."""
        return time - (time + self._duration_seconds) % HOUR_SECONDS

    def _merge_buffer(self) -> ClosedSessions:
        buffer = ClosedSessions.concatenate_all([part.load_sessions() for part in self._buffer])
        self._replace_buffer(buffer)
        return buffer

    def _replace_buffer(self, sessions: ClosedSessions) -> None:
        self._buffer = [Partition.from_sessions(sessions)] if sessions.size else []

    def _seal_partitions(self) -> None:
        """Move every full partition out of the buffer."""
        size = self._partition_size
        if sum(part.size for part in self._buffer) >= size:
            buffer = self._merge_buffer()
            sealed_count = buffer.size - buffer.size % size
            for first in range(0, sealed_count, size):
                self.partitions.add_partition(buffer.slice_sessions(first, first + size))
                self.filled_partition_count += 1
            self._last_filled_id = self.partitions.last_id
            self._replace_buffer(buffer.slice_sessions(sealed_count, buffer.size))

    def _set_cutoff(self, cutoff: int) -> None:
        """Set the cutoff, and evict the sessions that end before it."""
        has_increased, self.cutoff = cutoff > self.cutoff, cutoff
        if not has_increased:
            return
        previous_count = self.session_count
        for partition_id, partition in list(self.partitions.by_id.items()):
            earliest_end, latest_end = partition.span
            if earliest_end < cutoff:
                self.partitions.remove_partition(partition_id)
                if latest_end >= cutoff:
                    remainder = _filter_by_cutoff(partition.load_sessions(), cutoff)
                    self.partitions.add_partition(remainder)
        if any(part.span[0] < cutoff for part in self._buffer):
            self._replace_buffer(_filter_by_cutoff(self._merge_buffer(), cutoff))
        if self.session_count < previous_count:
            self.links.expire_links(self._round_down_to_hour(cutoff))
            self._evicted_until = max(self._evicted_until, cutoff) if self.session_count else 0
            self.epoch += 1


def _count_ended(parts: list[Partition], time: int) -> int:
    """Return the number of sessions that end at or before `time`."""
    return sum(
        part.size if part.span[1] <= time else int((part.load_sessions().end <= time).sum())
        for part in parts
        if part.span[0] <= time
    )


def _filter_by_cutoff(part: ClosedSessions, cutoff: int) -> ClosedSessions:
    """Return the sessions that end at or after `cutoff`; `part` itself if all do."""
    is_retained = part.end >= cutoff
    return part if is_retained.all() else part.take_sessions(np.flatnonzero(is_retained))
