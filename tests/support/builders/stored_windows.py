"""Builds frozen windows from `StoredSession` records, and compares snapshots with references."""

import itertools

import numpy as np

from graphmine_stream.datatypes.attributes import AssetEvidence, Source
from graphmine_stream.datatypes.graph import HOST_EVIDENCE_DTYPE, REFERRER_LINK_DTYPE
from graphmine_stream.datatypes.page_names import join_host
from graphmine_stream.primitives.string_array import StringArray
from graphmine_stream.storage.directory import PartitionDirectory
from graphmine_stream.storage.partition import Partition
from graphmine_stream.windowing.views import FrozenWindow
from tests.support.builders.sessions import build_closed_sessions
from tests.support.reference import selection as reference


class StoredWindow:
    """A sliding window without referrers, which reuses a name id as soon as it is unused."""

    def __init__(self, partition_size, directory=None):
        self._partition_size = partition_size
        self._directory = directory and PartitionDirectory(directory)
        self._last_id = 0
        self._partitions, self._buffer, self._names, self._epoch = {}, [], [], 0
        self._last_filled_id = self._evicted_until = 0

    @property
    def sessions(self):
        sealed = (sessions for _, sessions in self._partitions.values())
        return [*itertools.chain.from_iterable(sealed), *self._buffer]

    def add_sessions(self, sessions):
        for page in dict.fromkeys(page for session in sessions for page in session.pages):
            if page not in self._names and "" in self._names:
                self._names[self._names.index("")] = page
            elif page not in self._names:
                self._names.append(page)
        self._buffer += sessions
        while len(self._buffer) >= self._partition_size:
            self._seal_partition(self._buffer[: self._partition_size])
            del self._buffer[: self._partition_size]
            self._last_filled_id = max(self._partitions)
        return self

    def evict_sessions(self, cutoff):
        for partition_id, (partition, sessions) in list(self._partitions.items()):
            if partition.span[0] < cutoff:
                del self._partitions[partition_id]
                if retained := [session for session in sessions if session.end >= cutoff]:
                    self._seal_partition(retained)
        self._buffer = [session for session in self._buffer if session.end >= cutoff]
        used_names = {page for session in self.sessions for page in session.pages}
        self._names = [name if name in used_names else "" for name in self._names]
        self._epoch += 1
        self._evicted_until = max(self._evicted_until, cutoff)

    def freeze_window(self):
        ends = [session.end for session in self.sessions]
        return FrozenWindow(
            partitions={key: partition for key, (partition, _) in self._partitions.items()},
            buffer=self._encode_sessions(self._buffer),
            span=(min(ends), max(ends)) if ends else None,
            links=np.empty(0, REFERRER_LINK_DTYPE),
            links_cutoff=0,
            host_evidence=np.empty(0, HOST_EVIDENCE_DTYPE),
            epoch=self._epoch,
            names=StringArray.from_strings(self._names),
            group_ids=None,
            last_filled_id=self._last_filled_id,
            evicted_until=self._evicted_until,
        )

    def _seal_partition(self, sessions):
        self._last_id += 1
        partition_id, part = self._last_id, self._encode_sessions(sessions)
        if self._directory:
            names = StringArray.from_strings(self._names)
            partition = self._directory.write_partition(partition_id, part, names)
        else:
            partition = Partition.from_sessions(part)
        self._partitions[partition_id] = partition, sessions

    def _encode_sessions(self, sessions):
        ids = {name: name_id for name_id, name in enumerate(self._names)}
        return build_closed_sessions(
            [[ids[page] for page in session.pages] for session in sessions],
            parent_distance=[d for session in sessions for d in session.get_parent_distances()],
            start=[session.end for session in sessions],
            client=[session.client for session in sessions],
            forwarded=[session.forwarded for session in sessions],
            agent=[session.agent for session in sessions],
            source=[Source[session.source.upper()] for session in sessions],
            assets=[
                AssetEvidence.LOADED if session.has_asset else AssetEvidence.NOT_LOADED
                for session in sessions
            ],
        )


def decode_sessions(window):
    """Return the sessions in `window.parts` as `StoredSession` records."""
    sessions = []
    for part in window.parts:
        pages, distances = window.names.get_strings(part.pages), part.parent_distance.tolist()
        for index, (first, end) in enumerate(itertools.pairwise(part.offsets.tolist())):
            sessions.append(
                reference.StoredSession(
                    tuple(pages[first:end]),
                    agent=int(part.agent[index]),
                    has_asset=part.assets[index] == AssetEvidence.LOADED,
                    parent_distances=tuple(distances[first:end]),
                )
            )
    return sessions


def get_named_patterns(pattern_set):
    """Return each visible `Pattern` by its path, whose pages include the host."""
    return {
        tuple(join_host(pattern.host, page) for page in pattern.path): pattern
        for pattern in pattern_set
    }


def assert_exact_patterns(pattern_set, sessions, settings, arcs, public_pages=None):
    """Compare counts, supports and thresholds with mining each host of `sessions` alone."""
    expected, hosts = reference.mine_hosts(sessions, settings, arcs)
    if public_pages is not None:
        expected = {path: value for path, value in expected.items() if public_pages >= set(path)}
    patterns = get_named_patterns(pattern_set)
    assert {path: (found.count, found.support) for path, found in patterns.items()} == expected
    assert pattern_set.session_count == len(sessions)
    thresholds = [threshold for _, threshold in hosts.values()]
    assert pattern_set.min_count == min(thresholds, default=settings.min_count)
    named_hosts = {pattern.host for pattern in patterns.values()}
    assert {host.host: host[1:] for host in pattern_set.hosts} == {
        host: hosts[host] for host in named_hosts if any(named_hosts)
    }
    return patterns
