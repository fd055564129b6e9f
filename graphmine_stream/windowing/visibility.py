"""The privacy threshold: a name is public once enough distinct clients have viewed it.

For each name, only the `min_visitors` distinct addresses whose sessions end last are kept. Sessions
leave the window in order of their end, so the name is public until the earliest of those leaves,
and eviction needs no work. A released name id has only such expired entries.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graphmine_stream.datatypes.attributes import EventType
from graphmine_stream.datatypes.sessions import ClosedSessions
from graphmine_stream.jit.decorators import inline, kernel
from graphmine_stream.primitives.append_buffer import ensure_capacity
from graphmine_stream.primitives.array_types import (
    NONE,
    AnyArray,
    BoolArray,
    Int32Array,
    Int64Array,
    UInt32Array,
)

_MAX_EXPIRY = 2**32 - 1
_NODE_DTYPE = np.dtype([("address", "<u4"), ("expiry", "<u4"), ("next", "<i4")])


class _AddressLists(NamedTuple):
    """A linked list of distinct addresses for each name. An expiry is a session's end plus 1."""

    expiries: UInt32Array  # by name id: the earliest expiry in its list if that is full, else 0
    # By name id: the index of its first node. Most names only ever have one address, and need no
    # node: their head is expiry << 32 | address.
    heads: Int64Array
    nodes: AnyArray  # node 0 is unused, so that index 0 terminates a list
    capacity: int  # of each list


class _NameColumn(NamedTuple):
    """Session `i` has the names `name_ids[offsets[i] : offsets[i + 1]]`, which may be NONE."""

    name_ids: Int32Array
    offsets: Int64Array


class _AddressCounter:
    """Tracks until when each name has `min_visitors` distinct values of one address column."""

    def __init__(self, min_visitors: int) -> None:
        self.lists = _AddressLists(
            np.zeros(0, np.uint32), np.zeros(0, np.int64), np.empty(1, _NODE_DTYPE), min_visitors
        )
        self._node_count = 1
        # These two arrays with their spare capacity.
        self._storage: list[AnyArray] = [self.lists.expiries, self.lists.heads]

    def export_arrays(self) -> list[AnyArray]:
        return [self.lists.expiries, self.lists.heads, self.lists.nodes[: self._node_count]]

    def restore_arrays(self, expiries: UInt32Array, heads: Int64Array, nodes: AnyArray) -> None:
        self.lists = _AddressLists(expiries, heads, nodes.view(_NODE_DTYPE), self.lists.capacity)
        self._node_count, self._storage = len(nodes), [expiries, heads]

    def reserve_names(self, name_count: int) -> None:
        if name_count > (used_count := len(self.lists.heads)):
            self._storage = [
                ensure_capacity(array, used_count, name_count) for array in self._storage
            ]
            expiries, heads = (array[:name_count] for array in self._storage)
            expiries[used_count:] = heads[used_count:] = 0
            self.lists = self.lists._replace(expiries=expiries, heads=heads)

    def add_column(self, column: _NameColumn, addresses: UInt32Array, ends: UInt32Array) -> None:
        node_count = self._node_count
        nodes = ensure_capacity(self.lists.nodes, node_count, node_count + 2 * len(column.name_ids))
        self.lists = self.lists._replace(nodes=nodes)
        self._node_count = _add_sessions(self.lists, node_count, column, addresses, ends)


class VisibilityFilter:
    """Counts the distinct client addresses and the distinct forwarded addresses of each name.

    Behind a CDN that is not in `log.trusted_proxies`, one person has many client addresses but one
    forwarded address. A session with no forwarded address contributes its client address to both.
    """

    def __init__(self, min_visitors: int) -> None:
        self._counters = [_AddressCounter(min_visitors)]  # the second is for forwarded addresses

    def export_arrays(self) -> list[AnyArray]:
        """Return the state, without a copy."""
        return [array for counter in self._counters for array in counter.export_arrays()]

    def restore_arrays(self, arrays: Sequence[AnyArray]) -> None:
        """Replace the state by a result of `export_arrays` with the same `min_visitors`."""
        capacity, self._counters = self._counters[0].lists.capacity, []
        for expiries, heads, nodes in itertools.batched(arrays, 3, strict=True):
            self._counters.append(_AddressCounter(capacity))
            self._counters[-1].restore_arrays(expiries, heads, nodes)

    def mark_public(self, name_count: int, cutoff: int) -> BoolArray:
        """Return, by name id, whether it is public among the sessions that end from `cutoff` on."""
        is_public = np.ones(name_count, np.bool_)
        for counter in self._counters:
            counter.reserve_names(name_count)
            is_public &= counter.lists.expiries[:name_count] > cutoff
        return is_public

    def add_sessions(
        self, part: ClosedSessions, name_count: int, group_ids: Int32Array | None
    ) -> None:
        """Count the pages, groups, referring hosts and campaigns of `part`. Idempotent.

        It is fastest if newer parts are added first.
        """
        is_navigation = (part.event_type == EventType.ERROR) | (
            part.event_type == EventType.REDIRECT
        )
        event_pages = np.where(is_navigation, part.event_page, np.int32(NONE))
        columns = [_NameColumn(part.pages, part.offsets)]
        columns.append(_NameColumn(event_pages, part.event_offsets))
        if group_ids is not None:
            columns += [
                _NameColumn(np.where(pages == NONE, pages, group_ids[pages]), offsets)
                for pages, offsets in columns
            ]
        row_offsets = np.arange(part.size + 1)
        columns += [_NameColumn(ids, row_offsets) for ids in (part.referrer_host, part.campaign)]
        if len(self._counters) == 1 and part.forwarded.any():
            arrays = self.export_arrays()
            self.restore_arrays([*arrays, *map(np.copy, arrays)])
        address_columns = part.client, np.where(part.forwarded, part.forwarded, part.client)
        for counter, addresses in zip(self._counters, address_columns, strict=False):
            counter.reserve_names(name_count)
            for column in columns:
                counter.add_column(column, addresses, part.end)


@inline
def _find_earliest_expiry(nodes: AnyArray, node: int) -> int:
    expiry: int = nodes[node].expiry
    while node:
        expiry, node = min(expiry, nodes[node].expiry), nodes[node].next
    return expiry


@inline
def _add_address(
    lists: _AddressLists, node_count: int, name_id: int, address: np.uint32, expiry: int
) -> int:
    """Insert `address`, replacing the earliest entry of a full list. Return the new node count."""
    nodes, length, node = lists.nodes, 0, lists.heads[name_id]
    only_expiry, only_address = node >> 32 & 0xFFFFFFFF, node & 0xFFFFFFFF
    if lists.capacity > 1 and (not node or (only_expiry and only_address == address)):
        lists.heads[name_id] = max(only_expiry, expiry) << 32 | address
        return node_count
    if only_expiry:
        node = lists.heads[name_id] = node_count
        nodes[node].address, nodes[node].expiry, nodes[node].next = only_address, only_expiry, 0
        node_count += 1
    target = earliest = 0
    while node:
        if nodes[node].address == address:
            target = node
        if not earliest or nodes[node].expiry < nodes[earliest].expiry:
            earliest = node
        length, node = length + 1, nodes[node].next
    if not target and length < lists.capacity:
        target, node_count, length = node_count, node_count + 1, length + 1
        nodes[target].next, nodes[target].expiry = lists.heads[name_id], 0
        lists.heads[name_id] = target
    elif not target:
        target = earliest
    nodes[target].address, nodes[target].expiry = address, max(nodes[target].expiry, expiry)
    if length == lists.capacity:
        lists.expiries[name_id] = _find_earliest_expiry(nodes, lists.heads[name_id])
    return node_count


@kernel
def _add_sessions(
    lists: _AddressLists,
    node_count: int,
    column: _NameColumn,
    addresses: UInt32Array,
    ends: UInt32Array,
) -> int:
    """Add each session's address to its names, newest first. Return the new node count."""
    for session in range(len(ends) - 1, -1, -1):
        expiry = min(ends[session] + 1, _MAX_EXPIRY)
        for index in range(column.offsets[session], column.offsets[session + 1]):
            name_id = column.name_ids[index]
            if name_id != NONE and lists.expiries[name_id] < expiry:
                node_count = _add_address(lists, node_count, name_id, addresses[session], expiry)
    return node_count
