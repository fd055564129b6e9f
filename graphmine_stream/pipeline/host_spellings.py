"""Gives `www.example.com` and `example.com`, which are one site, one spelling in page names.

The spelling is that of the site's first page view, so a site that serves only one of the two is
named as its log names it. The parser cannot do this, because it keeps no state between batches.
"""

import copy
from collections.abc import Mapping

import numpy as np

from graphmine_stream.datatypes.hosts import NO_HOST, compute_host_keys
from graphmine_stream.datatypes.page_names import join_host, normalize_host, split_host
from graphmine_stream.datatypes.requests import REQUEST_SCHEMA, RequestBatch, RequestKind
from graphmine_stream.primitives.array_types import NONE, Int32Array, Int64Array
from graphmine_stream.primitives.string_array import StringArray
from graphmine_stream.primitives.string_interner import StringInterner

MAX_SITE_COUNT = 10_000
"""Further sites are always spelled without `www.`."""


class HostSpellings:
    """The spellings that a pipeline has chosen.

    Attributes:
        hosts_by_site: The spelling of each site, by its normalized host. Checkpoints store it.
    """

    def __init__(self, hosts_by_site: Mapping[str, str] | None = None) -> None:
        self.hosts_by_site = dict(hosts_by_site or {})

    def register_pages(self, names: StringArray, pages: Int32Array) -> None:
        """Fix the spelling of each new site as that of the first of its `pages`."""
        for index in _find_first_indexes(compute_host_keys(names, pages)):
            if len(self.hosts_by_site) < MAX_SITE_COUNT:
                host = split_host(names.get_string(pages[index]))[0]
                self.hosts_by_site.setdefault(normalize_host(host), host)

    def respell_batch(self, batch: RequestBatch) -> RequestBatch:
        """Return `batch` with each site's spelling in its names; usually `batch` itself."""
        names, requests = batch.names, batch.requests
        keys = compute_host_keys(names, np.arange(names.size, dtype=np.int32))
        if not keys.any():  # all are NO_HOST
            return batch
        hosts = {
            keys[index]: split_host(names.get_string(index))[0]
            for index in _find_first_indexes(keys)
        }
        if any(normalize_host(host) not in self.hosts_by_site for host in hosts.values()):
            self.register_pages(names, requests.page[requests.kind == RequestKind.VIEW])
        other_keys = [key for key, host in hosts.items() if self._get_spelling(host) != host]
        if not other_keys:
            return batch
        other_ids = np.flatnonzero(np.isin(keys, other_keys))
        respelled_names = StringArray.from_strings(
            join_host(self._get_spelling(host), page)
            for host, page in map(split_host, names.get_strings(other_ids))
        )
        # A respelled name may already be in the batch, so the names are interned again.
        interner, id_map = StringInterner(), np.full(names.size + 1, NONE, np.int32)
        kept_ids = np.delete(np.arange(names.size), other_ids)
        id_map[kept_ids] = interner.add_strings(names, kept_ids)
        id_map[other_ids] = interner.find_ids(respelled_names)
        missing = np.flatnonzero(id_map[other_ids] == NONE)
        id_map[other_ids[missing]] = interner.add_strings(respelled_names, missing)
        requests = REQUEST_SCHEMA.remap_name_ids(requests, id_map)
        return copy.replace(batch, requests=requests, names=interner.strings)

    def _get_spelling(self, host: str) -> str:
        site = normalize_host(host)
        is_full = len(self.hosts_by_site) >= MAX_SITE_COUNT
        return self.hosts_by_site.get(site, site if is_full else host)


def _find_first_indexes(host_keys: Int64Array) -> list[int]:
    """Return, in ascending order, the index at which each host first occurs."""
    indexes = np.flatnonzero(host_keys != NO_HOST)
    indexes = indexes[np.diff(host_keys[indexes], prepend=NO_HOST) != 0]  # shortens the sort
    return sorted(indexes[np.unique(host_keys[indexes], return_index=True)[1]].tolist())
