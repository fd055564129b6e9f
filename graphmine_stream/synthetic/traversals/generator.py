"""The session generator of Nanopoulos and Manolopoulos (2001), section 6.1.

The order of the calls to the random generator determines the output for a seed; do not change it.
"""

import math
from collections.abc import Iterator

import numpy as np

from graphmine_stream.datatypes.graph import AdjacencyLists, SiteGraph
from graphmine_stream.datatypes.sessions import Sessions
from graphmine_stream.primitives.array_types import NONE, Int32Array
from graphmine_stream.synthetic.traversals.random_walks import (
    WalkWorkspace,
    find_random_path,
    interleave_detours,
    substitute_pages,
)
from graphmine_stream.synthetic.traversals.settings import GeneratorSettings

_LINKING_PAGE_FRACTION = 0.93
_PAGES_PER_BLOCK = 200_000

# The mean and standard deviation of the logarithm, for detour lengths of mean 2 and deviation 1.
_DETOUR_LOGNORMAL_PARAMETERS = (math.log(4 / math.sqrt(5)), math.sqrt(math.log(1.25)))


class TraversalGenerator:
    """Builds a random `graph` with `planted_paths`, and generates corrupted copies of those."""

    def __init__(self, settings: GeneratorSettings) -> None:
        self.settings = settings
        self._rng = np.random.default_rng(settings.seed)
        self.graph = self._generate_graph()
        adjacency = AdjacencyLists.from_graph(self.graph, settings.pages)
        self._workspace = WalkWorkspace.from_adjacency(adjacency)
        self.planted_paths = self._generate_planted_paths()
        weights = self._rng.exponential(size=settings.patterns)
        if settings.skew is not None:
            weights = np.arange(1.0, settings.patterns + 1) ** -settings.skew
        self._path_probabilities = weights / weights.sum()

    def generate_sessions(self, session_count: int) -> Sessions:
        """Return the next `session_count` sessions."""
        return Sessions.concatenate_all(list(self.generate_blocks(session_count)))

    def generate_blocks(self, session_count: int) -> Iterator[Sessions]:
        """Yield the next `session_count` sessions, in blocks of about 200,000 planted pages."""
        block_size = int(_PAGES_PER_BLOCK / self.settings.length)
        is_interleaved = self.settings.noise == "interleave"
        add_noise = self._add_detours if is_interleaved else self._add_substitutions
        for first_session in range(0, session_count, block_size):
            yield add_noise(self._sample_paths(min(block_size, session_count - first_session)))

    def _generate_graph(self) -> SiteGraph:
        """Return a graph without self-loops whose nonzero out-degrees are uniform in 1..fanout."""
        rng, page_count = self._rng, self.settings.pages
        fanouts = rng.integers(self.settings.fanout, size=page_count) + 1
        fanouts[rng.permutation(page_count)[round(_LINKING_PAGE_FRACTION * page_count) :]] = 0
        sources = np.arange(page_count, dtype=np.int32).repeat(fanouts)
        offsets = [rng.choice(page_count - 1, fanout, replace=False) for fanout in fanouts]
        targets = (sources + np.concatenate(offsets) + 1) % page_count
        return SiteGraph.from_arcs(sources, targets.astype(np.int32))

    def _generate_planted_paths(self) -> Sessions:
        lengths = self._rng.poisson(self.settings.length, self.settings.patterns).clip(1)
        paths = [np.empty(0, np.int32)]
        for length in lengths:
            paths.append(self._extend_path(self._sample_prefix(paths[-1])[:length], length))
        return Sessions.from_lengths(np.concatenate(paths), np.array(list(map(len, paths[1:]))))

    def _sample_prefix(self, previous_path: Int32Array) -> Int32Array:
        """Return a random section of `previous_path`, or one random page if its length is 0."""
        shared_length = self._rng.binomial(len(previous_path), self.settings.correlation)
        if not shared_length:
            return self._rng.integers(self.settings.pages, size=1, dtype=np.int32)
        start = self._rng.integers(len(previous_path) - shared_length + 1)
        return previous_path[start : start + shared_length]

    def _extend_path(self, prefix: Int32Array, length: int) -> Int32Array:
        """Extend `prefix` by a random walk to `length` pages, or as far as the graph allows."""
        suffix = np.empty(length - len(prefix), np.int32)
        self._workspace.is_visited[prefix] = True
        suffix_length = find_random_path(self._workspace, int(prefix[-1]), NONE, suffix, self._rng)
        self._workspace.is_visited[prefix] = False
        return np.append(prefix, suffix[:suffix_length])

    def _sample_paths(self, count: int) -> Sessions:
        """Return copies of `count` planted paths, drawn by weight with replacement."""
        paths = self.planted_paths
        indices = self._rng.choice(paths.size, count, p=self._path_probabilities)
        lengths = paths.lengths[indices]
        shifts = paths.offsets[indices] - (np.cumsum(lengths) - lengths)
        pages = paths.pages[np.arange(lengths.sum()) + shifts.repeat(lengths)]
        return Sessions.from_lengths(pages, lengths)

    def _add_substitutions(self, sessions: Sessions) -> Sessions:
        substitution_counts = self._rng.poisson(self.settings.corruption * sessions.lengths)
        substitute_pages(self._workspace, sessions, substitution_counts, self._rng)
        return sessions

    def _add_detours(self, sessions: Sessions) -> Sessions:
        samples = self._rng.lognormal(*_DETOUR_LOGNORMAL_PARAMETERS, len(sessions.pages))
        detour_lengths = samples.round().astype(np.int64)
        page_buffer = np.empty(len(sessions.pages) + detour_lengths.sum(), np.int32)
        output = Sessions(page_buffer, np.zeros_like(sessions.offsets))
        interleave_detours(self._workspace, sessions, detour_lengths, output, self._rng)
        return output.slice_sessions(0, output.size)  # drops the unused end of the buffer
