"""The experiments on a real log: the second paper's Figure 3, and first-order estimates."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from benchmarks.experiments.report import (
    Claim,
    Experiment,
    Series,
    create_figure,
    format_ratio_range,
    format_table,
    render_series,
    save_figure,
)
from benchmarks.harness import format_number, get_data_directory, measure_cpu_seconds
from graphmine_daemon.batch.log_files import read_log_files
from graphmine_daemon.config.loader import load_config
from graphmine_stream.datatypes.graph import extract_transitions
from graphmine_stream.datatypes.pattern_trie import PatternTrie, sum_over_prefixes
from graphmine_stream.datatypes.sessions import Sessions
from graphmine_stream.errors import TooManyPatternsError
from graphmine_stream.mining.algorithms import find_patterns
from graphmine_stream.mining.settings import Algorithm, MiningSettings
from graphmine_stream.mining.stats import MiningStats
from graphmine_stream.mining.support_counter import count_support
from graphmine_stream.primitives.array_types import NONE, Float64Array, Int32Array

MAX_LENGTHS = (1, 2, 3, 4)
ALGORITHMS: tuple[Algorithm, ...] = ("gsp", "bfs", "dfs", "spade", "auto")


def run_experiments() -> Iterator[Experiment]:
    window = read_log_files([get_data_directory() / "logs/nasa_1995-08.log.gz"], load_config(None))
    sessions = Sessions.concatenate_all([part.sessions for part in window.parts])
    yield run_estimate_experiment(sessions)
    yield run_algorithm_experiment(sessions)


def run_estimate_experiment(sessions: Sessions) -> Experiment:
    """Compare first-order estimates of path support with counts, for three pages or more."""
    min_count = MiningSettings().compute_threshold(sessions.size)
    trie, estimates = _estimate_supports(sessions, min_count)
    lengths = sum_over_prefixes(trie, np.ones(trie.size, np.int32))
    is_long = lengths > 2
    counts, estimates, lengths = trie.counts[is_long], estimates[is_long], lengths[is_long]
    is_frequent, is_estimated_frequent = counts >= min_count, estimates >= min_count
    is_inaccurate = np.maximum(counts, estimates) > 2 * np.minimum(counts, estimates)
    masks = {
        "Frequent by count": is_frequent,
        "Of those, missed by the estimate": is_frequent & ~is_estimated_frequent,
        "Frequent by estimate only": is_estimated_frequent & ~is_frequent,
        "Of all these, error over 2×": is_inaccurate,
    }
    rows = (
        [str(length), *(format_number(mask[lengths == length].sum()) for mask in masks.values())]
        for length in np.unique(lengths)
    )
    body = (
        "Composite association rules (section 2.2.3 of the first paper) count only arcs. A longer "
        "path's estimate is its first arc's count times the confidence of each following arc, "
        "which is the arc's fraction of the transitions from its source page. This experiment "
        "compares that estimate with the counted sections of the NASA log, at a threshold of "
        f"{min_count} sessions.\n\n"
        f"{_plot_estimates(counts, estimates, lengths)}\n\n{format_table(['Pages', *masks], rows)}"
    )
    claim = Claim(
        "Support must be counted, because a first-order estimate is inaccurate",
        "over 10% of these paths have an error over 2×",
        bool(is_inaccurate.mean() > 0.1),
        f"{is_inaccurate.sum():,} of {len(is_inaccurate):,} ({is_inaccurate.mean():.1%})",
    )
    return Experiment("First-order estimates against counts", body, [claim])


def run_algorithm_experiment(sessions: Sessions) -> Experiment:
    """Figure 3 of Bayır, Toroslu and Coşar: CPU time of each algorithm by maximum length."""
    runs = {algorithm: _run_algorithm(sessions, algorithm) for algorithm in ALGORITHMS}
    cpu_seconds, operations, candidates = (
        {str(name): [run[index] for run in runs[name]] for name in ALGORITHMS} for index in range(3)
    )
    timings = Series("maximum length", MAX_LENGTHS, "CPU seconds", cpu_seconds, is_logarithmic=True)
    pairs_by_statement = {
        "GSP is the slowest": [("gsp", name) for name in ("bfs", "dfs", "spade")],
        "DFS is faster than BFS": [("bfs", "dfs")],
        "SPADE is the fastest": [(name, "spade") for name in ("gsp", "bfs", "dfs")],
    }
    claims = [_check_speed_order(timings, *item) for item in pairs_by_statement.items()]
    counts_text = "; ".join(_format_pattern_count(sessions, length) for length in (*MAX_LENGTHS, 5))
    body = (
        f"Sequences of up to k pages in the NASA log's {sessions.size:,} sessions, at the paper's "
        f"support of 10⁻ᵏ. For k = 1 to 5 the pattern counts are {counts_text}. At k = 5 one "
        "session makes a sequence frequent, so it is omitted; k = 4 is timed once. The sessions "
        "are in memory, so GSP's passes need no I/O.\n\n"
        f"{render_series('methods', timings)}\n\n"
        + "\n\n".join(
            timings._replace(metric=metric, results=results).to_markdown()
            for metric, results in {
                "Million operations": operations,
                "Candidates": candidates,
            }.items()
        )
    )
    return Experiment("Bayır, Toroslu and Coşar, Figure 3: four methods", body, claims)


def _mine_sequences(
    sessions: Sessions, max_length: int, algorithm: Algorithm, stats: MiningStats | None = None
) -> PatternTrie:
    """Mine at the paper's relative support of 10 ** -`max_length`."""
    settings = MiningSettings(1 / 10**max_length, 1, max_length, "sequence", algorithm)
    return find_patterns(sessions, None, settings.compute_threshold(sessions.size), settings, stats)


def _format_pattern_count(sessions: Sessions, max_length: int) -> str:
    try:
        return format_number(_mine_sequences(sessions, max_length, "auto").size)
    except TooManyPatternsError:
        return f"over {MiningSettings().max_candidates:,}"


def _run_algorithm(sessions: Sessions, algorithm: Algorithm) -> list[tuple[float, float, float]]:
    """Return the CPU seconds, million operations and candidates at each of `MAX_LENGTHS`."""
    _mine_sequences(sessions, 2, algorithm)  # compiles the kernels
    runs: list[tuple[float, float, float]] = []
    for length in MAX_LENGTHS:
        stats, run_count = MiningStats(), 3 if length < 4 else 1
        mine = functools.partial(_mine_sequences, sessions, length, algorithm, stats)
        seconds = measure_cpu_seconds(mine, run_count)
        runs.append(
            (seconds, stats.operation_count / run_count / 1e6, stats.candidate_count / run_count)
        )
    return runs


def _check_speed_order(timings: Series, statement: str, pairs: list[tuple[str, str]]) -> Claim:
    """Check that the first algorithm of each pair is slower than the second.

    Length 1 is excluded, because there all four algorithms do the same work.
    """
    ratios = {pair: timings.compute_ratios(*pair)[1:] for pair in pairs}
    measured = "; ".join(
        f"`{slower}` ÷ `{faster}` {format_ratio_range(values)}"
        for (slower, faster), values in ratios.items()
    )
    passed = min(min(values) for values in ratios.values()) > 1
    return Claim(statement, "at each length from 2 to 4", passed, measured)


def _estimate_supports(sessions: Sessions, min_count: int) -> tuple[PatternTrie, Float64Array]:
    """Return the paths that are frequent by count or by estimate, and the estimate of each.

    The trie holds the exact counts.
    """
    successor_counts: defaultdict[int, Counter[int]] = defaultdict(Counter)
    sources, targets = extract_transitions(sessions)
    for source, target in zip(sources.tolist(), targets.tolist(), strict=True):
        successor_counts[source][target] += 1

    frequent = find_patterns(sessions, None, min_count, MiningSettings(containment="section"))
    paths: list[tuple[int, ...]] = []
    for parent, page in zip(frequent.parent.tolist(), frequent.page.tolist(), strict=True):
        paths.append((*(paths[parent] if parent != NONE else ()), page))
    counts: dict[tuple[int, ...], int] = dict(zip(paths, frequent.counts.tolist(), strict=True))

    # Breadth-first search. Each node is (parent node, path, estimated support).
    nodes: list[tuple[int, tuple[int, ...], float]] = [
        (NONE, path, count) for path, count in counts.items() if len(path) == 1
    ]
    for node, (_, path, estimate) in enumerate(nodes):
        outgoing_count = successor_counts[path[-1]].total()
        for page, arc_count in successor_counts[path[-1]].items():
            child_path = (*path, page)
            child_estimate = estimate * arc_count / outgoing_count
            if len(path) == 1:  # arcs are counted, not estimated
                child_estimate = counts.get(child_path, 0)
            if page not in path and (child_estimate >= min_count or child_path in counts):
                nodes.append((node, child_path, child_estimate))
    parents = np.array([parent for parent, _, _ in nodes], np.int32)
    pages = np.array([path[-1] for _, path, _ in nodes], np.int32)
    trie = PatternTrie(parents, pages, np.zeros_like(pages))
    estimates = np.array([estimate for _, _, estimate in nodes], np.float64)
    return trie._replace(counts=count_support(trie, sessions, "section")), estimates


def _plot_estimates(counts: Int32Array, estimates: Float64Array, lengths: Int32Array) -> str:
    """Save a scatter plot of `estimates` against `counts`, and return its Markdown."""
    figure, (axes,) = create_figure(1)
    for name, mask in {"3": lengths == 3, "4": lengths == 4, "5 or more": lengths > 4}.items():
        axes.scatter(counts[mask].clip(1), estimates[mask], 9, alpha=0.6, label=f"{name} pages")
    diagonal = [max(1, int(counts.min())), int(counts.max())]
    axes.plot(diagonal, diagonal, color="black", linewidth=0.8, label="estimate = count")
    axes.set(xscale="log", yscale="log", xlabel="Counted sessions", ylabel="Estimated sessions")
    axes.legend()
    return save_figure(figure, "estimates", "Estimated against counted sessions of each path")
