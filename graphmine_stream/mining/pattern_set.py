"""Mining results with page names: iteration, filtering and ordering."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from typing import NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray
lazy import pyarrow as pa

from graphmine_stream.datatypes.hosts import compute_host_keys
from graphmine_stream.datatypes.page_names import split_host
from graphmine_stream.datatypes.pattern_trie import (
    PatternTrie,
    expand_paths,
    rank_patterns,
    sum_over_prefixes,
)
from graphmine_stream.datatypes.sessions import Sessions
from graphmine_stream.mining.section_counter import count_sections
from graphmine_stream.mining.settings import Containment, MiningSettings
from graphmine_stream.mining.support_counter import mark_maximal_patterns
from graphmine_stream.primitives.array_types import (
    NONE,
    AnyArray,
    BoolArray,
    Float64Array,
    Int32Array,
    Int64Array,
)
from graphmine_stream.primitives.string_array import StringArray

TextArray = NDArray[np.object_]

_CHUNK_PATTERN_COUNT = 4_000  # bounds the time and memory of one conversion to Python objects


def split_into_chunks(rows: AnyArray) -> Iterator[AnyArray]:
    """Return consecutive non-empty slices of `rows`, of at most `_CHUNK_PATTERN_COUNT` each."""
    starts = range(0, len(rows), _CHUNK_PATTERN_COUNT)
    return (rows[start : start + _CHUNK_PATTERN_COUNT] for start in starts)


def _list_with_shared_runs(values: Float64Array) -> list[float]:
    """Like `values.tolist()`, with one object for each run of equal values."""
    starts = np.flatnonzero(values != np.append(np.nan, values[:-1]))
    objects = values[starts].astype(object).repeat(np.diff(np.append(starts, len(values))))
    return objects.tolist()  # type: ignore[no-any-return]


class Pattern(msgspec.Struct, frozen=True, gc=False, omit_defaults=True):
    """One frequent pattern. The attribute names and the JSON keys are both public.

    `count` is the number of sessions that contain `path`, and `support` is their fraction of the
    sessions of its host. `direct` is the number in which each step is one click. `host` is empty,
    and omitted from JSON, unless the log records one.
    """

    path: tuple[str, ...] = msgspec.field(name="path")
    count: int = msgspec.field(name="count")
    support: float = msgspec.field(name="support")
    direct: int = msgspec.field(name="direct")
    host: str = msgspec.field(name="host", default="")


class PatternQuery(NamedTuple):
    """Filters that a selected pattern must all satisfy. Page names exclude the host."""

    first: str | None = None  # the first page
    last: str | None = None  # the last page
    contains: str | None = None  # a page at any position
    host: str | None = None
    min_length: int = 1
    max_length: int = 0  # 0 for no limit
    maximal: bool = False  # only patterns that no other frequent pattern contains


class HostThresholds(NamedTuple):
    """The sessions and the threshold of every host that was mined, as parallel arrays."""

    keys: Int64Array  # ascending host keys
    session_counts: Int64Array
    min_counts: Int64Array


class HostThreshold(NamedTuple):
    """The sessions of one named host, and the minimum count of its patterns."""

    host: str
    session_count: int
    min_count: int


class PageLabels(NamedTuple):
    """The host and page name of each distinct page in a trie, sorted by name."""

    hosts: TextArray
    pages: TextArray
    label_indices: Int32Array  # by node: the index of its last page in `hosts` and `pages`


@dataclass(frozen=True)
class PatternSet:
    """The frequent patterns of a set of sessions.

    Iteration yields each visible `Pattern` by descending count, and `len` is their number.
    """

    trie: PatternTrie
    direct_counts: Int32Array  # by node
    names: StringArray
    session_count: int  # of all hosts
    min_count: int  # the lowest threshold of any host
    containment: Containment
    from_log: bool  # whether `names` may include hosts
    visible: BoolArray | None = None  # by page id; a pattern with a hidden page is never selected
    host_thresholds: HostThresholds | None = None  # None if all sessions were mined as one site
    resolve_host: Callable[[str], str] = str.lower  # as in `WindowView`
    resolve_page: Callable[[str], str] = str

    @classmethod
    def from_hosts(
        cls,
        trie: PatternTrie,
        direct_counts: Int32Array,
        names: StringArray,
        hosts: HostThresholds,
        settings: MiningSettings,
    ) -> Self:
        """Wrap a `trie` from a log, in which each of `hosts` was mined at its own threshold."""
        min_count = min(hosts.min_counts.tolist(), default=settings.min_count)
        totals = int(hosts.session_counts.sum()), min_count
        return cls(trie, direct_counts, names, *totals, settings.containment, True, None, hosts)

    @classmethod
    def from_trie(
        cls,
        trie: PatternTrie,
        sessions: Sessions,
        names: StringArray,
        min_count: int,
        containment: Containment,
        from_log: bool = False,
    ) -> Self:
        """Wrap a `trie` mined from `sessions`, which are scanned once for the direct counts."""
        direct_counts = count_sections(trie, sessions, names.size)
        return cls(trie, direct_counts, names, sessions.size, min_count, containment, from_log)

    def __len__(self) -> int:
        return len(self._ranked_nodes)

    def __iter__(self) -> Iterator[Pattern]:
        return chain.from_iterable(self._iterate_chunks())

    def __repr__(self) -> str:
        return (
            f"<{len(self):,} patterns in {self.min_count:,} or more "
            f"of {self.session_count:,} sessions>"
        )

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Export the rows of the iteration, for Polars or pandas. `host` is null without one."""
        table = pa.table(self.export_columns(self._ranked_nodes))
        return table.__arrow_c_stream__(requested_schema)

    def export_columns(self, nodes: Int32Array) -> dict[str, object]:
        """Return the attributes of `Pattern` for `nodes`, as Arrow or NumPy arrays."""
        labels, (counts, supports, direct_counts) = self.labels, self._get_count_columns(nodes)
        paths = expand_paths(self.trie._replace(page=labels.label_indices), nodes, self.lengths)
        pages = pa.array(labels.pages, pa.large_string()).take(paths.pages)
        hosts = pa.array(labels.hosts, pa.large_string(), mask=labels.hosts == "")
        return {
            "path": pa.LargeListArray.from_arrays(paths.offsets, pages),
            "count": counts.astype(np.int64),
            "support": supports,
            "direct": direct_counts.astype(np.int64),
            "host": hosts.take(labels.label_indices[nodes]),
        }

    def select_nodes(self, query: PatternQuery) -> Int32Array:
        """Return the visible nodes that match `query`, by descending count, length, then names."""
        mask = self.lengths >= query.min_length
        if query.max_length:
            mask &= self.lengths <= query.max_length
        if query.host is not None:
            mask &= self._match_last_page(self.labels.hosts, query.host)
        if query.last is not None:
            mask &= self._match_last_page(self.labels.pages, query.last)
        if query.contains is not None:
            mask &= self._propagate_mask(self._match_last_page(self.labels.pages, query.contains))
        if query.first is not None:
            is_match = self._match_last_page(self.labels.pages, query.first)
            mask &= self._propagate_mask((self.trie.parent == NONE) & is_match)
        if query.maximal:
            mask &= self._is_maximal
        return self._ranked_nodes.compress(mask.take(self._ranked_nodes))

    def get_patterns(self, nodes: Int32Array) -> list[Pattern]:
        """Return a `Pattern` for each of `nodes`."""
        paths = self.iterate_paths(nodes, self.labels.pages)
        return self._create_patterns(nodes, paths, self._get_count_columns(nodes))

    def _iterate_chunks(self) -> Iterator[list[Pattern]]:
        """Yield all patterns in order. Each reuses the path of its prefix, which ranks earlier."""
        # Whole columns are permuted first, since creating the objects evicts the CPU caches.
        order = self._ranked_nodes
        ranks = np.full(self.trie.size + 1, NONE, np.int32)
        ranks.put(order, np.arange(len(order), dtype=np.int32))
        columns = (
            order,
            ranks.take(self.trie.parent.take(order)),
            self.labels.label_indices.take(order),
            self.lengths.take(order),
            *self._get_count_columns(order),
        )
        suffixes = np.fromiter(zip(self.labels.pages, strict=True), object)
        paths = np.empty(len(order) + 1, object)  # by rank
        paths[NONE] = ()
        for chunk in zip(*map(split_into_chunks, (paths[:-1], *columns)), strict=True):
            chunk_paths, nodes, prefix_ranks, label_indices, lengths, *count_columns = chunk
            for length in np.flatnonzero(np.bincount(lengths)):
                level = np.flatnonzero(lengths == length)
                prefixes = paths.take(prefix_ranks.take(level))
                chunk_paths.put(level, prefixes + suffixes.take(label_indices.take(level)))
            yield self._create_patterns(nodes, chunk_paths.tolist(), count_columns)

    def _get_count_columns(self, nodes: Int32Array) -> list[AnyArray]:
        """Return the attributes `count`, `support` and `direct` of `nodes`."""
        counts = self.trie.counts.take(nodes)
        supports = counts / np.maximum(self.get_session_counts(nodes), 1)
        return [counts, supports, self.direct_counts.take(nodes)]

    def _create_patterns(
        self, nodes: Int32Array, paths: Iterable[tuple[str, ...]], count_columns: list[AnyArray]
    ) -> list[Pattern]:
        counts, supports, direct_counts = count_columns
        columns = [counts.tolist(), _list_with_shared_runs(supports), direct_counts.tolist()]
        if self.from_log:
            columns.append(self.get_hosts(nodes))
        return list(map(Pattern, paths, *columns, strict=True))

    def get_session_counts(self, nodes: Int32Array) -> Int64Array:
        """Return the denominator of the support of each of `nodes`: the sessions of its host."""
        if not self.has_several_hosts or not self.host_thresholds:
            return np.full(len(nodes), self.session_count)
        return self.host_thresholds.session_counts[self._find_host_rows(nodes)]

    def get_hosts(self, nodes: Int32Array) -> list[str]:
        """Return the host of the last page of each of `nodes`; "" where there is none."""
        hosts: list[str] = self.labels.hosts[self.labels.label_indices[nodes]].tolist()
        return hosts

    def iterate_paths(self, nodes: Int32Array, label_texts: TextArray) -> Iterator[tuple[str, ...]]:
        """Yield the path of each of `nodes`. `label_texts` has one string per entry of `labels`."""
        labeled_trie = self.trie._replace(page=self.labels.label_indices)
        label_indices, offsets = expand_paths(labeled_trie, nodes, self.lengths)
        texts = tuple(label_texts[label_indices].tolist())
        return (texts[start:end] for start, end in pairwise(offsets.tolist()))

    @property
    def has_several_hosts(self) -> bool:
        """Whether `session_count` and `min_count` summarize more than one host."""
        return self.host_thresholds is not None and len(self.host_thresholds.keys) > 1

    @cached_property
    def hosts(self) -> tuple[HostThreshold, ...]:
        """The hosts that have a visible pattern, busiest first; empty if the input has no hosts."""
        if not self.host_thresholds or not any(self.labels.hosts):
            return ()
        roots = self._ranked_nodes[self.lengths[self._ranked_nodes] == 1]
        rows, indices = np.unique(self._find_host_rows(roots), return_index=True)
        columns = (column[rows].tolist() for column in self.host_thresholds[1:])
        hosts = map(HostThreshold, self.get_hosts(roots[indices]), *columns, strict=True)
        return tuple(sorted(hosts, key=lambda host: (-host.session_count, host.host)))

    @cached_property
    def lengths(self) -> Int32Array:
        """The number of pages in the pattern of each node."""
        return sum_over_prefixes(self.trie, np.ones(self.trie.size, np.int32))

    @cached_property
    def labels(self) -> PageLabels:
        """The names of the pages in `trie`, hidden pages included."""
        page_ids = np.flatnonzero(np.bincount(self.trie.page))
        texts = self.names.get_strings(page_ids)
        order = sorted(range(len(page_ids)), key=texts.__getitem__)
        pairs = [split_host(texts[i]) if self.from_log else ("", texts[i]) for i in order]
        ranks = np.empty(page_ids.max(initial=0) + 1, np.int32)
        ranks[page_ids[order]] = np.arange(len(page_ids))
        hosts, pages = np.array(pairs, object).reshape(-1, 2).T
        return PageLabels(hosts, pages, ranks.take(self.trie.page))

    @cached_property
    def _ranked_nodes(self) -> Int32Array:
        """The visible nodes in output order."""
        order = rank_patterns(self.trie, self.labels.label_indices)
        if self.visible is None:
            return order
        return order[~self._propagate_mask(~self.visible[self.trie.page])[order]]

    @cached_property
    def _is_maximal(self) -> BoolArray:
        return mark_maximal_patterns(self.trie, self.lengths, self.containment)

    def _find_host_rows(self, nodes: Int32Array) -> Int64Array:
        """Return the index in `host_thresholds` of the host of each of `nodes`."""
        assert self.host_thresholds
        keys = compute_host_keys(self.names, self.trie.page[nodes])
        return np.searchsorted(self.host_thresholds.keys, keys)

    def _match_last_page(self, label_texts: TextArray, expected: str) -> BoolArray:
        """Return, for each node, whether the label text of its last page equals `expected`."""
        is_equal: BoolArray = label_texts == np.array(expected, object)
        return is_equal.take(self.labels.label_indices)

    def _propagate_mask(self, mask: BoolArray) -> BoolArray:
        """Return, for each node, whether `mask` is set for it or for any of its ancestors."""
        return sum_over_prefixes(self.trie, mask) > 0
