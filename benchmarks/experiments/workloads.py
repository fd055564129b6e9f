"""The data sets of the 2001 paper's experiments, and the cost of its algorithms on them."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from benchmarks.experiments.report import Series
from benchmarks.harness import get_data_directory
from graphmine_stream.datatypes.graph import SiteGraph
from graphmine_stream.datatypes.sessions import Sessions
from graphmine_stream.io.session_files import read_graph, read_sessions
from graphmine_stream.mining.partition.batch import mine_in_partitions
from graphmine_stream.mining.settings import Algorithm, Containment, MiningSettings
from graphmine_stream.mining.stats import MiningStats
from graphmine_stream.synthetic.traversals.generator import TraversalGenerator
from graphmine_stream.synthetic.traversals.settings import GeneratorSettings, Noise

ALGORITHMS: tuple[Algorithm, ...] = ("level-wise", "phase-merging", "selective")
SUPPORT_PERCENTAGES = (0.1, 0.25, 0.5, 0.75, 1)
SEEDS = (1, 2, 3)
# These were fixed before any cost was measured with them. The skew is that of Zipf's law. The
# Wikispeedia supports are those at which it has frequent paths of five pages, and its other runs
# use the default of `mining.min_support`.
SKEW = 1.0
WIKISPEEDIA_SUPPORT_PERCENTAGES = (0.05, 0.1, 0.15, 0.2, 0.25)
WIKISPEEDIA_SUPPORT_PERCENT = 0.1


class ExperimentParameters(NamedTuple):
    """The parameters of one run. The defaults are the paper's."""

    support_percent: float = 0.75
    partition_count: int = 5
    thousand_sessions: int = 100
    page_count: int = 1000
    path_length: int = 7
    noise: Noise = "substitute"
    skew: float | None = None
    seed: int = 1
    is_generated: bool = True  # otherwise Wikispeedia, to which only the first two fields apply

    def build_inputs(
        self, algorithm: Algorithm = "auto", containment: Containment = "subpath"
    ) -> tuple[Sessions, SiteGraph, int, MiningSettings]:
        """Return the first four arguments of `find_patterns` and `mine_in_partitions`."""
        sessions, graph = self._generate_dataset() if self.is_generated else _read_wikispeedia()
        settings = MiningSettings(
            min_support=round(self.support_percent / 100, 6),
            max_length=0,
            containment=containment,
            algorithm=algorithm,
        )
        return sessions, graph, settings.compute_threshold(sessions.size), settings

    def _generate_dataset(self) -> tuple[Sessions, SiteGraph]:
        settings = GeneratorSettings(
            self.page_count,
            length=self.path_length,
            noise=self.noise,
            seed=self.seed,
            skew=self.skew,
        )
        return _generate_sessions(settings, self.thousand_sessions * 1000)


class Workload(NamedTuple):
    """A data set, with the parameters that a figure does not vary."""

    name: str  # in headings and file names
    defaults: ExperimentParameters
    support_percentages: Sequence[float]


PAPER = Workload("Exponential weights", ExperimentParameters(), SUPPORT_PERCENTAGES)
SKEWED = Workload("Skewed weights", ExperimentParameters(skew=SKEW), SUPPORT_PERCENTAGES)
WIKISPEEDIA = Workload(
    "Wikispeedia",
    ExperimentParameters(WIKISPEEDIA_SUPPORT_PERCENT, is_generated=False),
    WIKISPEEDIA_SUPPORT_PERCENTAGES,
)


class Sweep(NamedTuple):
    """Each algorithm's counters at several values of one parameter."""

    cost: Series
    candidates: Series
    passes: Series


def sweep_parameter(workload: Workload, field: str, label: str, values: Sequence[Any]) -> Sweep:
    """Run `ALGORITHMS` at these `values` of one field of `ExperimentParameters`."""
    points = [workload.defaults._replace(**{field: value}) for value in values]
    seeds = SEEDS if workload.defaults.is_generated else SEEDS[:1]
    rows = [[_measure_mean_stats(point, name, seeds) for name in ALGORITHMS] for point in points]

    def build_series(metric: str, counter: str, unit: float = 1) -> Series:
        results = {
            name: [getattr(row[index], counter) / unit for row in rows]
            for index, name in enumerate(ALGORITHMS)
        }
        return Series(label, values, metric, results)

    return Sweep(
        build_series("Million operations", "operation_count", 1e6),
        build_series("Candidates", "candidate_count"),
        build_series("Passes", "pass_count"),
    )


def measure_stats(parameters: ExperimentParameters, algorithm: Algorithm) -> MiningStats:
    """Return the counters of one run of the Partition algorithm."""
    stats = MiningStats()
    mine_in_partitions(*parameters.build_inputs(algorithm), parameters.partition_count, stats)
    return stats


@functools.cache
def _measure_mean_stats(
    parameters: ExperimentParameters, algorithm: Algorithm, seeds: tuple[int, ...]
) -> MiningStats:
    """Return the counters of the Partition algorithm, averaged over `seeds` and rounded down."""
    totals = MiningStats()
    for seed in seeds:
        totals.add_counters(measure_stats(parameters._replace(seed=seed), algorithm))
    return MiningStats(
        candidate_count=totals.candidate_count // len(seeds),
        pass_count=totals.pass_count // len(seeds),
        operation_count=totals.operation_count // len(seeds),
    )


@functools.lru_cache(len(SEEDS))
def _generate_sessions(
    settings: GeneratorSettings, session_count: int
) -> tuple[Sessions, SiteGraph]:
    generator = TraversalGenerator(settings)
    return generator.generate_sessions(session_count), generator.graph


@functools.cache
def _read_wikispeedia() -> tuple[Sessions, SiteGraph]:
    directory = get_data_directory() / "wikispeedia"
    sessions, names = read_sessions([directory / "paths.tsv.gz"], "sessions")
    return sessions, read_graph(directory / "links.tsv.gz", names)
