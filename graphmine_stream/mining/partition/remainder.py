"""The remainder: the selected sessions that no partition summary covers."""

import copy
from typing import NamedTuple

import numpy as np

from graphmine_stream.datatypes.click_trees import ClickTrees
from graphmine_stream.mining.by_host import sort_by_host
from graphmine_stream.mining.partition.summaries import MiningWindow, PartitionHandle
from graphmine_stream.primitives.array_types import Int64Array

MAX_CACHED_BYTES = 128 << 20  # above this, sessions are read from their partitions each time


class HostSessions(NamedTuple):
    """Sessions with the host key of each."""

    trees: ClickTrees
    hosts: Int64Array

    @property
    def byte_count(self) -> int:
        return sum(array.nbytes for array in (*self.trees, self.hosts))

    def select_hosts(self, host_keys: Int64Array) -> HostSessions:
        """Return the sessions of the hosts `host_keys`."""
        is_selected = np.isin(self.hosts, host_keys)
        return HostSessions(self.trees.select_sessions(is_selected), self.hosts[is_selected])


class RemainderLoader:
    """Collects uncovered sessions. It caches them, so that a quiet host costs no window scan."""

    def __init__(self) -> None:
        self._cached: dict[str, HostSessions] = {}
        self._uncovered_hosts: dict[str, Int64Array] = {}

    def set_uncovered_hosts(self, uncovered_hosts: dict[str, Int64Array]) -> None:
        """Set the uncovered host keys of each partition that has any."""
        self._cached = {
            key: sessions
            for key, sessions in self._cached.items()
            if np.array_equal(uncovered_hosts.get(key, ()), self._uncovered_hosts[key])
        }
        self._uncovered_hosts = uncovered_hosts

    def load_remainder(self, window: MiningWindow, host_keys: Int64Array) -> HostSessions:
        """Return the uncovered and the buffered sessions of the hosts `host_keys`, by host."""
        parts = [_load_partition(window, window.buffer).select_hosts(host_keys)]
        cached_bytes = sum(sessions.byte_count for sessions in self._cached.values())
        requested_keys = set(host_keys.tolist())
        for key, uncovered_hosts in self._uncovered_hosts.items():
            if requested_keys.isdisjoint(uncovered_keys := uncovered_hosts.tolist()):
                continue
            if (part := self._cached.get(key)) is None:
                part = _load_partition(window, window.partitions[key]).select_hosts(uncovered_hosts)
                if cached_bytes < MAX_CACHED_BYTES:  # a copy, so that no file stays mapped
                    part = copy.deepcopy(part)
                    self._cached[key], cached_bytes = part, cached_bytes + part.byte_count
            is_requested = requested_keys.issuperset(uncovered_keys)
            parts.append(part if is_requested else part.select_hosts(host_keys))
        trees, hosts = zip(*parts, strict=True)
        return HostSessions(*sort_by_host(ClickTrees.concatenate_all(trees), np.concatenate(hosts)))


def _load_partition(window: MiningWindow, handle: PartitionHandle) -> HostSessions:
    return HostSessions(window.load_trees(handle.data), window.get_session_hosts(handle.data))
