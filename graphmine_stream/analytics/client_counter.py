"""Counts the clients of sets of sessions, as the privacy threshold defines them."""

import numpy as np

from graphmine_stream.analytics.aggregation import find_distinct, pack_keys, unpack_keys
from graphmine_stream.datatypes.addresses import list_address_columns
from graphmine_stream.datatypes.sessions import ClosedSessions
from graphmine_stream.primitives.array_types import AnyArray, Int64Array


class ClientCounter:
    """Counts the distinct clients of each 31-bit key, up to `max_count`."""

    def __init__(self, max_count: int) -> None:
        self._max_count = max_count
        self._pairs_by_column = [np.empty(0, np.int64)]  # sorted (key, address)

    def add_sessions(
        self, part: ClosedSessions, rows: AnyArray | slice, keys: AnyArray | int = 0
    ) -> None:
        """Count the sessions of `part` at `rows`. `keys` has one key for each of those, or all."""
        columns = [column[rows] for column in list_address_columns(part)]
        if len(columns) > len(self._pairs_by_column):  # the columns were equal until now
            self._pairs_by_column *= 2
        keys = np.broadcast_to(keys, len(columns[0]))
        open_rows = np.flatnonzero(~np.isin(keys, self.find_common_keys()))
        for index, pairs in enumerate(self._pairs_by_column if len(open_rows) else ()):
            addresses = columns[min(index, len(columns) - 1)][open_rows]
            pairs = find_distinct(np.concatenate([pairs, pack_keys(keys[open_rows], addresses)]))
            is_retained = np.ones(len(pairs), np.bool_)
            is_retained[self._max_count :] = (
                pairs[self._max_count :] >> 32 != pairs[: -self._max_count] >> 32
            )
            self._pairs_by_column[index] = pairs[is_retained]

    def has_rare_key(self) -> bool:
        """Return whether any key has fewer than `max_count` clients."""
        return len(find_distinct(self._pairs_by_column[0] >> 32)) > len(self.find_common_keys())

    def is_small(self, keys: AnyArray | int = 0) -> bool:
        """Return whether `keys` together have at least one client, and fewer than `max_count`."""
        return 0 < self.count_clients(keys) < self._max_count

    def find_common_keys(self) -> Int64Array:
        """Return the keys that have at least `max_count` clients."""
        keys, counts = np.unique(np.concatenate(self._pairs_by_column) >> 32, return_counts=True)
        common_keys: Int64Array = keys[counts == self._max_count * len(self._pairs_by_column)]
        return common_keys

    def count_clients(self, keys: AnyArray | int = 0) -> int:
        """Return the number of clients of all `keys` together, or `max_count` if it is higher."""
        counts = (
            len(find_distinct(addresses[np.isin(pair_keys, keys)]))
            for pair_keys, addresses in map(unpack_keys, self._pairs_by_column)
        )
        return min(*counts, self._max_count)
