"""The `auto` miner against cSPADE (PyPI `pycspade`), `effspm` (both C++) and SPMF (Java).

The task is sequential patterns with gaps and no length limit. *From a file*, each side reads its
own format and holds the patterns in memory. *From lists*, each side takes Python lists and returns
a Python object for each pattern: graphmine-stream through `mine`, with page names as strings, and a
baseline with integers. Times are CPU seconds on one core, best of three, excluding start-up on both
sides. A run counts only if it finds as many patterns of two pages or more as `auto`. The result is
the speedup over the fastest of cSPADE and five of effspm's miners; a run times out at 1.25 times
the duration of a faster one. On Wikispeedia the baseline's patterns are filtered by the link graph.

SPMF is slower than these, so its PrefixSpan is the baseline for memory: the resident set size of
each whole process, on one core. Thread scaling is measured in wall time, on sessions in memory. A
row that names a command gives the CPU time of the whole process.
"""

import gzip
import multiprocessing
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

import graphmine_stream
from benchmarks.baselines.runner import (
    MINING_DIRECTORY,
    BaselineComparison,
    build_spmf_command,
    to_item_lists,
)
from benchmarks.harness import (
    COMMAND,
    Command,
    Measurement,
    ProcessUsage,
    get_data_directory,
    measure_cpu_seconds,
    measure_process,
)
from graphmine_stream.datatypes.pattern_trie import PatternTrie
from graphmine_stream.datatypes.sessions import Sessions
from graphmine_stream.io.session_files import read_graph, read_sessions
from graphmine_stream.mining.algorithms import find_patterns
from graphmine_stream.mining.pattern_set import Pattern
from graphmine_stream.mining.settings import MiningSettings
from graphmine_stream.synthetic.traversals.generator import TraversalGenerator
from graphmine_stream.synthetic.traversals.settings import GeneratorSettings
from graphmine_stream.synthetic.traversals.writers import render_sessions_file

SEQUENCE_SETTINGS = MiningSettings(containment="sequence", max_length=0)
SUBPATH_SETTINGS = MiningSettings(max_length=0)
SCALING_SESSION_COUNTS = (100_000, 1_000_000)


class MiningCase(NamedTuple):
    """A data set in SPMF format, and the threshold at which to mine it."""

    name: str
    path: Path
    min_count: int

    def read_sessions(self) -> Sessions:
        return read_sessions([self.path], "spmf")[0]

    def build_command(self, output_format: str) -> Command:
        options = f"--input spmf --containment sequence --max-length 0 --min-count {self.min_count}"
        return [COMMAND, "mine", self.path, *options.split(), "--output", output_format]


def run_suite() -> Iterator[Measurement]:
    MINING_DIRECTORY.mkdir(parents=True, exist_ok=True)
    public_cases = [
        _load_public_case("BMS1", min_count=36),
        _load_public_case("FIFA", min_count=3068),
        _load_public_case("MSNBC", min_count=636),
    ]
    high_counts = zip(public_cases, (300, 4000, 8000), strict=True)
    paper_sessions = TraversalGenerator(GeneratorSettings()).generate_sessions(100_000)
    other_cases = [
        *(case._replace(min_count=min_count) for case, min_count in high_counts),
        _write_case("Sparse, 20,000 pages", _generate_sessions(100_000, 8, 20_000, 1.0), 25),
        _write_case("Dense, 12 pages", _generate_sessions(5000, 30, 12, 0.0), 1100),
        _write_case("Sessions of 200 pages", _generate_sessions(500, 200, 2000, 0.7), 110),
        _write_case("The paper's generator", paper_sessions, 100),
    ]
    for case in public_cases + other_cases:
        yield from _measure_sequences(case)
    yield from _measure_wikispeedia()
    yield from map(_measure_memory, public_cases)
    yield from map(_measure_thread_scaling, public_cases)
    yield from _measure_mining_scaling()
    yield from _measure_output_formats(public_cases[0])
    yield from map(_measure_generate_command, ("sessions", "log"))


def _load_public_case(name: str, min_count: int) -> MiningCase:
    compressed_path = get_data_directory() / f"sequences/{name.lower()}.spmf.gz"
    path = MINING_DIRECTORY / f"{name}.spmf"
    path.write_bytes(gzip.decompress(compressed_path.read_bytes()))
    return MiningCase(name, path, min_count)


def _generate_sessions(
    session_count: int, mean_length: int, page_count: int, zipf_exponent: float
) -> Sessions:
    """Return sessions with Poisson lengths and independent Zipf-distributed pages."""
    rng = np.random.default_rng(session_count)
    lengths = rng.poisson(mean_length - 1, session_count) + 1
    weights = np.arange(1, page_count + 1) ** -zipf_exponent
    pages = rng.choice(page_count, int(lengths.sum()), p=weights / weights.sum())
    return Sessions.from_lengths(pages.astype(np.int32), lengths)


def _write_case(name: str, sessions: Sessions, min_count: int) -> MiningCase:
    path = MINING_DIRECTORY / f"{''.join(filter(str.isalnum, name))}.spmf"
    path.write_text("".join(" -1 ".join(items) + " -1 -2\n" for items in to_item_lists(sessions)))
    return MiningCase(name, path, min_count)


def _compare_with_baselines(
    label: str,
    mine_file: Callable[[], PatternTrie],
    sessions: Sessions,
    min_count: int,
    links_path: Path | None = None,
) -> Iterator[Measurement]:
    """Yield the speedups of `mine_file` and of the library over the fastest baseline."""
    trie = mine_file()
    expected_count = int(np.count_nonzero(trie.parent >= 0))
    comparison = BaselineComparison(sessions, min_count, expected_count, links_path)
    item_lists = to_item_lists(sessions)
    options: dict[str, Any] = {"containment": "sequence"}
    if links_path:
        options = {"graph": [line.split() for line in links_path.read_text().splitlines()]}

    def mine_lists() -> list[Pattern]:
        return list(graphmine_stream.mine(item_lists, min_count=min_count, max_length=0, **options))

    if len(mine_lists()) != trie.size:
        raise RuntimeError(f"{label}: the library did not find {trie.size} patterns")
    runs: dict[Literal["file", "lists"], Callable[[], object]]
    runs = {"file": mine_file, "lists": mine_lists}
    for source, mine_input in runs.items():
        baseline_seconds, name = comparison.find_fastest(source)
        seconds = _measure_retaining_result(mine_input)
        details = f"{trie.size:,} patterns in {seconds:.3g} s; {name} {baseline_seconds:.3g} s"
        row_label = f"{label}, from {'a file' if source == 'file' else source}"
        yield Measurement(
            row_label, baseline_seconds / seconds, "×", details, min_target=10 if links_path else 8
        )


def _measure_retaining_result(function: Callable[[], object]) -> float:
    """Return the best CPU time of three. As for the baselines, it excludes freeing the result."""

    def time_call() -> float:
        results = []
        return measure_cpu_seconds(lambda: results.append(function()), 1)

    return min(time_call() for _ in range(3))


def _measure_sequences(case: MiningCase) -> Iterator[Measurement]:
    def mine_file() -> PatternTrie:
        return find_patterns(case.read_sessions(), None, case.min_count, SEQUENCE_SETTINGS)

    label = f"{case.name}, count {case.min_count:,}"
    return _compare_with_baselines(label, mine_file, case.read_sessions(), case.min_count)


def _measure_wikispeedia(min_count: int = 5) -> Iterator[Measurement]:
    """Both sides read the same numeric page ids from uncompressed files."""
    directory = get_data_directory() / "wikispeedia"
    sessions_path, links_path = MINING_DIRECTORY / "paths.txt", MINING_DIRECTORY / "links.txt"
    sessions, names = read_sessions([directory / "paths.tsv.gz"], "sessions")
    graph = read_graph(directory / "links.tsv.gz", names)
    sessions_path.write_text("".join(" ".join(items) + "\n" for items in to_item_lists(sessions)))
    np.savetxt(links_path, np.column_stack([graph.sources, graph.targets]) + 1, "%d")

    def mine_file() -> PatternTrie:
        sessions, names = read_sessions([sessions_path], "sessions")
        return find_patterns(sessions, read_graph(links_path, names), min_count, SUBPATH_SETTINGS)

    label = f"Wikispeedia's subpaths, count {min_count}"
    return _compare_with_baselines(label, mine_file, sessions, min_count, links_path)


def _measure_isolated_process(command: Command) -> ProcessUsage:
    """Start `command` from a new process, as Linux counts a parent's peak memory in its child's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        return executor.submit(measure_process, command, 1).result()


def _measure_memory(case: MiningCase) -> Measurement:
    command = case.build_command("spmf")
    spmf_command = build_spmf_command(case.path, case.read_sessions(), case.min_count)
    measure_process(command)  # compiles the kernels that only the command uses
    peak_bytes = _measure_isolated_process(command).peak_bytes
    spmf_bytes = _measure_isolated_process(spmf_command).peak_bytes
    label = f"{case.name}: peak memory, against SPMF"
    details = f"{peak_bytes / 1e6:.0f} MB against {spmf_bytes / 1e6:.0f} MB"
    return Measurement(label, peak_bytes / spmf_bytes, "×", details, max_target=1)


def _measure_thread_scaling(case: MiningCase) -> Measurement:
    sessions = case.read_sessions()

    def time_mining(thread_count: int) -> float:
        start = time.perf_counter()
        find_patterns(sessions, None, case.min_count, SEQUENCE_SETTINGS, thread_count=thread_count)
        return time.perf_counter() - start

    one_thread, two_threads = np.min([(time_mining(1), time_mining(2)) for _ in range(15)], axis=0)
    label = f"{case.name}: two threads against one"
    details = f"{two_threads:.3f} s against {one_thread:.3f} s"
    return Measurement(label, one_thread / two_threads, "×", details, min_target=1.6)


def _measure_input_scaling(name: str, time_run: Callable[[int], float]) -> Measurement:
    """Compare `time_run(session_count)` at the two `SCALING_SESSION_COUNTS`."""
    small_count, large_count = SCALING_SESSION_COUNTS
    small_seconds, large_seconds = time_run(small_count), time_run(large_count)
    label = f"{name}: {large_count:,} sessions against {small_count:,}"
    details = f"{large_seconds:.3f} s against {small_seconds:.3f} s"
    return Measurement(label, large_seconds / small_seconds, "×", details, max_target=12)


def _measure_mining_scaling() -> Iterator[Measurement]:
    generator = TraversalGenerator(GeneratorSettings())

    def time_library(session_count: int) -> float:
        item_lists = to_item_lists(generator.generate_sessions(session_count))
        return measure_cpu_seconds(lambda: list(graphmine_stream.mine(item_lists)))

    def time_command(session_count: int) -> float:
        path = MINING_DIRECTORY / "scaling.txt"
        path.write_bytes(b"".join(render_sessions_file(generator, session_count)))
        command: Command = [COMMAND, "mine", path, "--input", "sessions", "--output", "csv"]
        return min(measure_process(command, 1).cpu_seconds for _ in range(2))

    def time_mining(session_count: int) -> float:
        sessions, min_count = generator.generate_sessions(session_count), session_count // 1000
        return measure_cpu_seconds(
            lambda: find_patterns(sessions, generator.graph, min_count, SUBPATH_SETTINGS)
        )

    yield _measure_input_scaling("Subpaths of the paper's generator at 0.1%", time_mining)
    yield _measure_input_scaling("The same through the library, from lists", time_library)
    yield _measure_input_scaling("The same with `mine`, from a file", time_command)


def _measure_output_formats(case: MiningCase) -> Iterator[Measurement]:
    for output_format in ("table", "json", "csv", "spmf"):
        usage = _measure_isolated_process(case.build_command(output_format))
        label = f"`mine --output {output_format}`, {case.name} at count {case.min_count}"
        details = f"{len(usage.output) / 1e6:.0f} MB written, peak {usage.peak_bytes / 1e6:.0f} MB"
        yield Measurement(label, usage.cpu_seconds, " s", details)


def _measure_generate_command(output_type: str) -> Measurement:
    def time_command(session_count: int) -> float:
        command = [COMMAND, "generate", output_type, "--sessions", str(session_count)]
        return measure_process(["sh", "-c", 'exec "$@" >/dev/null', "sh", *command], 1).cpu_seconds

    time_command(1)  # compiles the kernels
    return _measure_input_scaling(f"`generate {output_type}`", time_command)
