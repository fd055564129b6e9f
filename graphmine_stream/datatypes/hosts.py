"""The hosts of pages and sessions. Each host is mined as a separate site.

A host is identified by its key, a hash of its name. Keys need no table, so any thread can compute
them, and they stay valid across restarts. All pages of a session have the same host.
"""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from graphmine_stream.jit.decorators import kernel
from graphmine_stream.primitives.array_types import NONE, Int32Array, Int64Array
from graphmine_stream.primitives.grouping import reduce_by_key
from graphmine_stream.primitives.string_array import StringArray

NO_HOST = 0  # the key of a page whose log records no host; other keys are positive

_TAB, _SLASH = b"\t/"
_FNV_PRIME, _FNV_OFFSET_BASIS = 0x100000001B3, 0x4BF29CE484222325


class HostCounts(NamedTuple):
    """The number of sessions of each host."""

    keys: Int64Array  # ascending
    session_counts: Int64Array

    @classmethod
    def from_keys(cls, session_hosts: Int64Array) -> Self:
        """Count the host key of each session, ignoring NONE."""
        return cls(*np.unique(session_hosts[session_hosts != NONE], return_counts=True))

    @classmethod
    def concatenate_all(cls, tables: Iterable[HostCounts]) -> Self:
        """Concatenate `tables`. A key may repeat in the result until `sum_by_host` is called."""
        empty = np.empty(0, np.int64)
        return cls(*map(np.concatenate, zip((empty, empty), *tables, strict=True)))

    def sum_by_host(self) -> HostCounts:
        """Return one row for each distinct key."""
        return HostCounts(*reduce_by_key(np.add, self.keys, self.session_counts))


@kernel
def measure_hosts(names: StringArray, pages: Int32Array) -> Int32Array:
    """Return the length of the host in each page's name, or NONE if it has no host.

    A released id has no host. It may be beyond the end of `names`, or another thread may have
    reassigned it to text beyond the end of `names.data`.
    """
    lengths = np.full(len(pages), NONE, np.int32)
    for index, page in enumerate(pages):
        name_length = names.length[page] if page < len(names.length) else 0
        if not name_length or names.start[page] + name_length > len(names.data):
            continue
        for length in range(name_length):
            byte = names.data[names.start[page] + length]
            if byte == _TAB:
                lengths[index] = length
            if byte == _TAB or byte == _SLASH:  # noqa: SIM109 (faster than `in` under Numba)
                break
    return lengths


@kernel
def compute_host_keys(names: StringArray, pages: Int32Array) -> Int64Array:
    """Return the host key of each of `pages`: 62 bits of its host's FNV-1a hash, or NO_HOST."""
    keys = np.full(len(pages), NO_HOST, np.int64)
    for index, length in enumerate(measure_hosts(names, pages)):
        if length != NONE:
            start, key = names.start[pages[index]], _FNV_OFFSET_BASIS
            for offset in range(start, start + length):
                key = (key ^ names.data[offset]) * _FNV_PRIME
            keys[index] = key & (1 << 62) - 1 | 1 << 62
    return keys


def compute_session_hosts(names: StringArray, pages: Int32Array, offsets: Int64Array) -> Int64Array:
    """Return the host key of each session. No session may be empty."""
    return compute_host_keys(names, pages[offsets[:-1]])
