"""Rerun the experiments of both papers, and rewrite docs/experiments.md and its plots."""

import functools

from benchmarks.experiments import causes, nasa, traversals
from benchmarks.experiments.report import DOCS_DIRECTORY, Experiment, format_table
from benchmarks.experiments.workloads import PAPER, SKEW, SKEWED, WIKISPEEDIA
from benchmarks.harness import describe_machine, get_data_directory

INTRODUCTION_TEMPLATE = """# The papers' experiments

`.venv/bin/python -m benchmarks.experiments` reruns the experiments of [both
papers](algorithms.md#sources) and rewrites this page with its plots and verdicts, in about four
CPU minutes. It needs `GRAPHMINE_DATA` (see [contributing](contributing.md)) and the `plot` extra.
The papers state their claims qualitatively; the "Criterion" columns are this project's
interpretation, and are the same for every data set. Each failed claim links to its cause.

{summary}

Figures 4 to 8 are those of Nanopoulos and Manolopoulos. Unless a figure varies it, each parameter
of [generated](algorithms.md#the-generator) data has their value: 100,000 sessions, N = 1,000,
F = 15, L = 7, P = 1,000, C = 25%, a correlation of 10%, 5 partitions and a minimum support of
0.75%. The points on each axis are this project's. `level-wise`, `phase-merging` and `selective` are
Algorithms 1, 2 and 3.

Cost is the [operation count](algorithms.md#what---stats-counts) over both phases of the Partition
algorithm. Candidates and passes are summed over the partitions. On generated data they are means
over three seeds. Only the times of the last experiment depend on the machine: {machine}.
"""
DESCRIPTIONS = {
    PAPER.name: "The generator's defaults. The paper does not give the weights of its paths.",
    SKEWED.name: f"`generate --skew {SKEW:g}`: the planted paths' weights follow Zipf's law, "
    "so the heaviest are frequent. The exponent was fixed before any cost was measured.",
    WIKISPEEDIA.name: "The 51,283 paths that players of Wikispeedia took, in the file's order, on "
    "its real link graph (West, Pineau and Precup, 2009; West and Leskovec, 2012). The supports "
    "are those at which paths of five pages are frequent, and were fixed before any cost was "
    "measured.",
    causes.NASA: "The Kennedy Space Center's log of August 1995, from Dumoulin, Arlitt and "
    "Williamson through the Internet Traffic Archive.",
}

type Results = dict[str, tuple[str, list[Experiment]]]  # by data set: an overview, its experiments


def render_page(results: Results) -> str:
    """Return the Markdown of the whole page."""
    sections, rows = [], []
    for name, (overview, experiments) in results.items():
        verdicts = [claim.passed for experiment in experiments for claim in experiment.claims]
        link = f"[{name}](#{name.lower().replace(' ', '-')})"
        rows.append([link, f"{sum(verdicts)} of {len(verdicts)}"])
        sections.append(f"## {name}\n\n{DESCRIPTIONS[name]} {overview}".rstrip() + "\n")
        find_cause = functools.partial(causes.find_cause, name)
        sections += [experiment.to_markdown(find_cause) for experiment in experiments]
    summary = format_table(["Data set", "Claims that passed"], rows)
    introduction = INTRODUCTION_TEMPLATE.format(summary=summary, machine=describe_machine())
    return "\n".join([introduction, causes.TEXT_COMPARISON, *sections, causes.render_causes()])


def main() -> None:
    get_data_directory()  # exits now, instead of minutes later, if GRAPHMINE_DATA is not set
    results: Results = {}
    for workload in (PAPER, SKEWED, WIKISPEEDIA):
        print(workload.name, flush=True)
        experiments = list(traversals.run_experiments(workload))
        results[workload.name] = traversals.describe_workload(workload), experiments
    print(causes.NASA, flush=True)
    results[causes.NASA] = "", list(nasa.run_experiments())
    (DOCS_DIRECTORY / "experiments.md").write_text(render_page(results), encoding="utf-8")


if __name__ == "__main__":
    main()
