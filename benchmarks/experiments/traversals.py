"""Figures 4 to 8 of Nanopoulos and Manolopoulos, on any workload."""

import copy
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from benchmarks.experiments import workloads
from benchmarks.experiments.estimators import ESTIMATORS, measure_selective
from benchmarks.experiments.report import (
    Claim,
    Experiment,
    Series,
    format_ratio_range,
    format_table,
    render_series,
)
from benchmarks.experiments.workloads import (
    ALGORITHMS,
    Workload,
    measure_stats,
    sweep_parameter,
)
from benchmarks.harness import format_number
from graphmine_stream.datatypes.pattern_trie import sum_over_prefixes
from graphmine_stream.mining.algorithms import find_patterns
from graphmine_stream.mining.partition.batch import mine_in_partitions
from graphmine_stream.mining.settings import Containment
from graphmine_stream.mining.stats import MiningStats

PARTITION_COUNTS = (1, 2, 4, 6, 8, 10)
THOUSAND_SESSIONS = (100, 250, 500, 750, 1000)
PAGE_COUNTS = (500, 1000, 1500, 2000, 2500)
PATH_LENGTHS = (4, 7, 10, 13, 16)


def run_experiments(workload: Workload) -> Iterator[Experiment]:
    """Yield the figures that apply to `workload`. A real data set has one size and one graph."""
    yield run_support_experiment(workload)
    yield run_partition_experiment(workload)
    if workload.defaults.is_generated:
        yield run_session_count_experiment(workload)
        yield run_page_count_and_length_experiment(workload)
    yield run_containment_experiment(workload)


def run_support_experiment(workload: Workload) -> Experiment:
    """Figure 4: cost and candidates by minimum support."""
    cost, candidates, passes = sweep_parameter(
        workload, "support_percent", "minimum support (%)", workload.support_percentages
    )
    parts = (_render_figure(workload, "support", cost, candidates), passes.to_markdown())
    claims = [
        check_selective_cost(cost),
        check_selective_candidates(candidates),
        check_phase_merging_candidates(candidates),
    ]
    return Experiment("Figure 4: minimum support", "\n\n".join(parts), claims)


def describe_workload(workload: Workload) -> str:
    """Return the Markdown of the pattern lengths and the cost breakdown at the default support."""
    parameters = workload.defaults
    sessions, graph, min_count, settings = parameters.build_inputs("level-wise")
    trie = find_patterns(*parameters.build_inputs())
    length_counts = np.bincount(sum_over_prefixes(trie, np.ones(trie.size, np.int32)))
    shared, up_to_arcs = MiningStats(), copy.replace(settings, max_length=2)
    mine_in_partitions(sessions, graph, min_count, up_to_arcs, parameters.partition_count, shared)
    runs = {"Pages and arcs alone": shared}
    runs |= {f"`{name}`": measure_stats(parameters, name) for name in ALGORITHMS}
    for name, factory in ESTIMATORS.items():
        runs[f"`selective`, estimating by {name}"] = measure_selective(parameters, factory)
    rows = (
        [
            name,
            *map(
                format_number,
                (stats.operation_count / 1e6, stats.candidate_count, stats.pass_count),
            ),
        ]
        for name, stats in runs.items()
    )
    seed_text = ", with the first seed," if parameters.is_generated else ""
    return (
        f"At {parameters.support_percent}%{seed_text} {length_counts[3:].sum():,} of {trie.size:,} "
        f"patterns have three pages or more, and the longest has {len(length_counts) - 1}.\n\n"
        + format_table(["At that support", "Million operations", "Candidates", "Passes"], rows)
    )


def run_partition_experiment(workload: Workload) -> Experiment:
    """Figure 5: cost and candidates by number of partitions."""
    cost, candidates, _ = sweep_parameter(
        workload, "partition_count", "partitions", PARTITION_COUNTS
    )
    from_two_partitions = {name: values[1:] for name, values in cost.results.items()}
    growths, growth_text = _compute_growths(cost._replace(results=from_two_partitions))
    claims = [
        Claim(
            "Only `phase-merging` is sensitive to the number of partitions",
            "from 2 to 10 partitions, only its cost grows by 25%",
            [growth >= 1.25 for growth in growths] == [False, True, False],
            growth_text,
        ),
        check_selective_cost(cost),
        check_phase_merging_candidates(candidates),
    ]
    body = _render_figure(workload, "partitions", cost, candidates)
    return Experiment("Figure 5: partitions", body, claims)


def run_session_count_experiment(workload: Workload) -> Experiment:
    """Figure 6: cost by number of sessions."""
    cost = sweep_parameter(
        workload, "thousand_sessions", "thousand sessions", THOUSAND_SESSIONS
    ).cost
    growths, growth_text = _compute_growths(cost)
    is_linear = all(8 <= growth <= 12 for growth in growths)
    claims = [
        Claim("Cost is linear", "10× the sessions cost 8 to 12×", is_linear, growth_text),
        check_selective_cost(cost),
    ]
    return Experiment("Figure 6: sessions", _render_figure(workload, "sessions", cost), claims)


def run_page_count_and_length_experiment(workload: Workload) -> Experiment:
    """Figure 7: cost by number of pages and by mean path length."""
    by_pages = sweep_parameter(workload, "page_count", "pages (N)", PAGE_COUNTS).cost
    by_length, _, passes = sweep_parameter(workload, "path_length", "path length (L)", PATH_LENGTHS)
    decreases, increases = (
        [
            sign * (later - earlier) > 0
            for values in series.results.values()
            for earlier, later in pairwise(values)
        ]
        for series, sign in ((by_pages, -1), (by_length, 1))
    )
    decrease_text = (
        f"it decreased at {sum(decreases)} of {len(decreases)} steps; "
        f"overall, {_compute_growths(by_pages)[1]}. "
        f"At one N, the seeds differ by up to {_measure_seed_spread(workload):.2f}×"
    )
    growths, growth_text = _compute_growths(by_length)
    criterion = "at each step, for all three"
    claims = [
        Claim("Cost decreases with N", criterion, all(decreases), decrease_text),
        check_selective_cost(by_pages),
        Claim("Cost increases with L", criterion, all(increases), growth_text),
        Claim(
            "`phase-merging` is the most sensitive to L",
            "its cost grows by the largest factor",
            growths[1] > max(growths[0], growths[2]),
            growth_text,
        ),
    ]
    body = _render_figure(workload, "pages-and-length", by_pages, by_length)
    body += f"\n\n{passes.to_markdown()}"
    return Experiment("Figure 7: pages and path length", body, claims)


def run_containment_experiment(workload: Workload) -> Experiment:
    """Figure 8: patterns found by `subpath` and `section` containment under interleaved noise."""
    percentages = workload.support_percentages
    subpath_counts = [_count_paths(workload, percent, "subpath") for percent in percentages]
    section_counts = [_count_paths(workload, percent, "section") for percent in percentages]
    series = Series(
        "minimum support (%)",
        percentages,
        "Patterns of two pages or more",
        {"subpath": subpath_counts, "section": section_counts},
        is_logarithmic=True,
    )
    pairs = list(zip(subpath_counts, section_counts, strict=True))
    ratios = [section / max(subpath, 1) for subpath, section in pairs]
    differences = [subpath - section for subpath, section in pairs]
    claims = [
        Claim(
            "`section` finds far fewer patterns than `subpath`",
            "at most half as many at every point",
            max(ratios) <= 0.5,
            format_ratio_range(ratios),
        ),
        Claim(
            "The difference is largest at low support",
            "`section` misses the most patterns at the lowest support",
            differences[0] == max(differences),
            "; ".join(
                f"{differences[index]:,} ({1 - ratios[index]:.0%}) at {percentages[index]}%"
                for index in (0, -1)
            ),
        ),
    ]
    body = _render_figure(workload, "containment", series)
    if workload.defaults.is_generated:
        body = f"The first seed, with `--noise interleave`.\n\n{body}"
    return Experiment("Figure 8: containment under noise", body, claims)


def check_selective_cost(cost: Series) -> Claim:
    ratios = {name: cost.compute_ratios("selective", name) for name in ALGORITHMS[:2]}
    return Claim(
        f"`selective` has the lowest cost, by {cost.parameter}",
        "5% below both others at every point",
        max(max(values) for values in ratios.values()) <= 0.95,
        "; ".join(f"{format_ratio_range(values)} `{name}`" for name, values in ratios.items()),
    )


def check_selective_candidates(candidates: Series) -> Claim:
    ratios = candidates.compute_ratios("selective", "level-wise")
    return Claim(
        "`selective` generates marginally more candidates than `level-wise`",
        "1.1× or less at every point",
        max(ratios) <= 1.1,
        format_ratio_range(ratios),
    )


def check_phase_merging_candidates(candidates: Series) -> Claim:
    ratios = candidates.compute_ratios("phase-merging", "selective")
    return Claim(
        "`phase-merging` generates many more candidates than `selective`",
        "1.5× or more at every point",
        min(ratios) >= 1.5,
        format_ratio_range(ratios),
    )


def _compute_growths(cost: Series) -> tuple[list[float], str]:
    """Return the growth factor of each of `ALGORITHMS`, and the same as text."""
    growths = {name: cost.compute_growth(name) for name in ALGORITHMS}
    text = "; ".join(f"`{name}` {growth:.2f}×" for name, growth in growths.items())
    return list(growths.values()), text


def _render_figure(workload: Workload, name: str, *all_series: Series) -> str:
    return render_series(f"{workload.name.split()[0].lower()}-{name}", *all_series)


def _measure_seed_spread(workload: Workload) -> float:
    """Return the largest ratio between two seeds' costs of `level-wise`, at any one page count."""
    costs = np.array(
        [
            [
                measure_stats(
                    workload.defaults._replace(page_count=page_count, seed=seed), "level-wise"
                ).operation_count
                for seed in workloads.SEEDS
            ]
            for page_count in PAGE_COUNTS
        ]
    )
    return float((costs.max(axis=1) / costs.min(axis=1)).max())


def _count_paths(workload: Workload, support_percent: float, containment: Containment) -> int:
    """Return the number of patterns of two pages or more. Generated noise is interleaved."""
    parameters = workload.defaults._replace(support_percent=support_percent, noise="interleave")
    trie = find_patterns(*parameters.build_inputs(containment=containment))
    return int((trie.parent >= 0).sum())
