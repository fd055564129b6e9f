"""The referrer links and host evidence of the window's sessions, with hourly expiry."""

from typing import Any, NamedTuple

import numpy as np

from graphmine_stream.datatypes.graph import HOST_EVIDENCE_DTYPE, REFERRER_LINK_DTYPE
from graphmine_stream.jit.decorators import inline, kernel
from graphmine_stream.jit.intrinsics import prefetch_element
from graphmine_stream.jit.records import copy_record
from graphmine_stream.primitives.append_buffer import (
    AppendBuffer,
    CheckpointBlocks,
    export_single_block,
    restore_single_block,
)
from graphmine_stream.primitives.array_types import (
    NONE,
    AnyArray,
    BoolArray,
    Int32Array,
    UInt32Array,
    UInt64Array,
)
from graphmine_stream.primitives.hash_table import (
    PREFETCH_DISTANCE,
    create_table,
    get_first_slot,
    get_next_slot,
)
from graphmine_stream.windowing.client_quota import (
    OVERFLOW_FACTOR,
    ClientQuota,
    QuotaState,
    charge_quota,
)

HOUR_SECONDS = 3_600
MIN_VISITORS_PER_HOST = 5  # a host is the site's own with evidence from this many visitors

# Part of the state format.
_LINK_BLOCK_NAME, _EVIDENCE_BLOCK_NAME = "links", "witnesses"


class _LinkIndex(NamedTuple):
    """A hash table from (host, source, target) to the latest row with that link."""

    rows: AnyArray
    slots: Int32Array
    hour_offset_seconds: int


class NewLinks(NamedTuple):
    """The links of newly closed sessions, and the client and the visitor that sent each."""

    links: AnyArray
    clients: UInt32Array
    visitors: UInt64Array


class ReferrerLinkStore:
    """The distinct referrer links. A link gets a new row whenever it occurs in a later hour.

    Attributes:
        link_count: The number of distinct links, including expired ones until compaction.
        host_evidence: For each host, the rows of the last MIN_VISITORS_PER_HOST distinct visitors.
        quota: The usage of new links by sender.
    """

    def __init__(self, hour_offset_seconds: int, max_link_count: int) -> None:
        """The window's hours begin `hour_offset_seconds` before those of the clock."""
        self._max_link_count = max_link_count
        self.quota = ClientQuota(max_link_count)
        self._hour_offset_seconds = hour_offset_seconds
        self._rows = AppendBuffer(REFERRER_LINK_DTYPE)
        self._slots = create_table(0)
        self.link_count = 0
        self.host_evidence: AnyArray = np.empty(0, HOST_EVIDENCE_DTYPE)

    @property
    def rows(self) -> AnyArray:
        """All rows in insertion order. Later calls do not modify the returned array."""
        return self._rows.array

    @property
    def generation(self) -> int:
        """While this is unchanged, `rows` only grows."""
        return self._rows.generation

    @property
    def is_full(self) -> bool:
        """Whether `add_links` refuses the new links of every sender."""
        return self.link_count > OVERFLOW_FACTOR * self._max_link_count

    def add_links(self, new_links: NewLinks, host_evidence: AnyArray, *, is_proxied: bool) -> int:
        """Add the links and the host evidence of newly closed sessions.

        Return the number of links that were refused. `is_proxied` is as in `ClientQuota`.
        """
        added_count = len(new_links.links)
        if 4 * (self.link_count + added_count) > 3 * len(self._slots):
            self._rebuild_index(self.link_count + added_count)
        self._rows.reserve_rows(added_count)
        index = _LinkIndex(self._rows.storage, self._slots, self._hour_offset_seconds)
        quota = self.quota.create_state(self.link_count, is_proxied=is_proxied)
        if self.is_full:
            quota = quota._replace(visitor_share=0.0)
        self._rows.size, new_count, refused_count = _insert_links(
            index, self._rows.size, new_links, quota
        )
        self.link_count += new_count
        if len(host_evidence):
            combined = np.concatenate([self.host_evidence, host_evidence])
            self.host_evidence = _select_latest_evidence(combined)
        return refused_count

    def expire_links(self, cutoff: int, max_obsolete_fraction: float = 0.1) -> None:
        """Drop the evidence that ends before `cutoff`, which is in seconds since the Unix epoch.

        Expired and superseded link rows are compacted away once they exceed
        `max_obsolete_fraction` of all rows.
        """
        self.host_evidence = self.host_evidence[self.host_evidence["end"] >= cutoff]
        is_latest = np.zeros(self._rows.size + 1, np.bool_)  # the last element is for NONE
        is_latest[self._slots] = True
        is_live = is_latest[:-1] & (self.rows["end"] >= cutoff)
        if is_live.sum() < (1 - max_obsolete_fraction) * self._rows.size:
            self._rows.replace_rows(self.rows.compress(is_live))
            self._rebuild_index(self._rows.size)

    def mark_names(self, used: BoolArray) -> None:
        """Set `used[i]` for each name id in use."""
        mark_link_names(self.rows, used)
        used[self.host_evidence["host"]] = True

    def export_blocks(self) -> CheckpointBlocks:
        """Return the state as checkpoint blocks, which later calls do not modify."""
        evidence_block = export_single_block(_EVIDENCE_BLOCK_NAME, self.host_evidence)
        return self._rows.export_blocks(_LINK_BLOCK_NAME) | evidence_block

    def restore_blocks(self, blocks: CheckpointBlocks) -> None:
        """Load the result of `export_blocks` into an empty store."""
        self._rows.restore_blocks(_LINK_BLOCK_NAME, blocks)
        self.host_evidence = restore_single_block(_EVIDENCE_BLOCK_NAME, blocks)
        self._rebuild_index(self._rows.size)

    def _rebuild_index(self, capacity: int) -> None:
        self._slots = create_table(capacity)
        self.link_count = _index_rows(_LinkIndex(self.rows, self._slots, self._hour_offset_seconds))


def mark_link_names(links: AnyArray, used: BoolArray) -> None:
    """Set `used[i]` for each name id in `links`."""
    for field in ("host", "source", "target"):
        used[links[field]] = True


def _select_latest_evidence(evidence: AnyArray) -> AnyArray:
    """For each host, keep the MIN_VISITORS_PER_HOST distinct visitors that expire last."""
    order = np.argsort(evidence["host"].astype(np.int64) << 32 | ~evidence["end"])
    return _take_distinct_visitors(evidence.take(order))


@kernel
def _take_distinct_visitors(evidence: AnyArray) -> AnyArray:
    """Return each host's first distinct visitors. Overwrites `evidence`, sorted by host."""
    first = end = 0  # the span of the rows retained for the current host
    for row in range(len(evidence)):
        if evidence[row].host != evidence[first].host:
            first = end
        is_redundant = end - first == MIN_VISITORS_PER_HOST
        for retained in evidence[first:end]:
            is_redundant |= retained.visitor == evidence[row].visitor
        if not is_redundant:
            copy_record(evidence[row], evidence[end])
            end += 1
    return evidence[:end].copy()


@inline
def _hash_to_slot(index: _LinkIndex, link: Any) -> int:
    key = (np.int64(link.source) << 32 | link.target) * 1_000_003 + link.host
    return get_first_slot(index.slots, np.uint64(key))


@inline
def _find_slot(index: _LinkIndex, link: Any) -> int:
    """Return the slot that holds `link`, or the empty slot where it belongs."""
    slot = _hash_to_slot(index, link)
    while index.slots[slot] != NONE:
        stored = index.rows[index.slots[slot]]
        if (stored.target, stored.source, stored.host) == (link.target, link.source, link.host):
            break
        slot = get_next_slot(index.slots, slot)
    return slot


@inline
def _prefetch_links(index: _LinkIndex, links: AnyArray, position: int) -> None:
    """Prefetch the slot of one upcoming link, and the row of a nearer one."""
    if position + 2 * PREFETCH_DISTANCE < len(links):
        prefetch_element(index.slots, _hash_to_slot(index, links[position + 2 * PREFETCH_DISTANCE]))
        slot = _hash_to_slot(index, links[position + PREFETCH_DISTANCE])
        prefetch_element(index.rows, index.slots[slot])


@kernel
def _insert_links(
    index: _LinkIndex, row_count: int, new_links: NewLinks, quota: QuotaState
) -> tuple[int, int, int]:
    """Append the links that are in a later hour, or new and within `quota`.

    Return the row count, and the numbers of new and of refused links.
    """
    links, clients, visitors = new_links
    new_link_count, refused_count, offset = 0, 0, index.hour_offset_seconds
    for position, link in enumerate(links):
        _prefetch_links(index, links, position)
        slot = _find_slot(index, link)
        row = index.slots[slot]
        hour = (link.end + offset) // HOUR_SECONDS
        if row == NONE and not charge_quota(quota, clients[position], visitors[position], 1.0):
            refused_count += 1
        elif row == NONE or hour > (index.rows[row].end + offset) // HOUR_SECONDS:
            copy_record(link, index.rows[row_count])
            index.slots[slot] = row_count
            row_count += 1
            new_link_count += row == NONE
    return row_count, new_link_count, refused_count


@kernel
def _index_rows(index: _LinkIndex) -> int:
    """Insert all rows into the empty hash table. Return the number of distinct links."""
    link_count = 0
    for row, link in enumerate(index.rows):
        slot = _find_slot(index, link)
        link_count += index.slots[slot] == NONE
        index.slots[slot] = row
    return link_count
