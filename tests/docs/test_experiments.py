"""The experiments that generate docs/experiments.md reach the correct verdicts."""

from pathlib import Path

import pytest

from benchmarks.experiments import causes, nasa, report, traversals, workloads
from benchmarks.experiments.estimators import ESTIMATORS, measure_selective
from benchmarks.experiments.report import Series
from tests.support.builders.arrays import build_sessions


@pytest.fixture(autouse=True)
def docs_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "DOCS_DIRECTORY", tmp_path)
    return tmp_path


def test_estimate_is_exact_for_first_order_traffic(docs_directory):
    sessions = [[first, 2, last] for first in (0, 1) for last in (3, 4)] * 10
    (claim,) = nasa.run_estimate_experiment(build_sessions(sessions)).claims
    assert (claim.passed, claim.measured) == (False, "0 of 4 (0.0%)")
    assert (docs_directory / "experiments/estimates.png").stat().st_size


def test_estimate_has_false_positives_for_second_order_traffic():
    experiment = nasa.run_estimate_experiment(build_sessions([[0, 2, 3], [1, 2, 4]] * 20))
    assert experiment.claims[0].passed
    assert "| 3 | 2 | 0 | 2 | 2 |" in experiment.body


@pytest.mark.slow
def test_support_experiment_reports_expected_verdicts(docs_directory, monkeypatch):
    # At a support of 0.5% almost no path of three pages is frequent, so the three algorithms do
    # the same work, and only the claim that two of them are similar passes.
    monkeypatch.setattr(workloads, "SEEDS", (1,))
    experiment = traversals.run_support_experiment(
        workloads.PAPER._replace(support_percentages=(0.5, 1))
    )
    lines = experiment.to_markdown(lambda claim: "cause").splitlines()
    rows = [line.strip("| ").split(" | ") for line in lines[-3:]]
    assert {row[0]: row[-1] for row in rows} == {
        "`selective` has the lowest cost, by minimum support (%)": "**failed**: cause",
        "`selective` generates marginally more candidates than `level-wise`": "passed",
        "`phase-merging` generates many more candidates than `selective`": "**failed**: cause",
    }
    assert (docs_directory / "experiments/exponential-support.png").stat().st_size


@pytest.mark.slow
def test_exact_estimates_need_one_pass_after_the_arcs():
    parameters = workloads.SKEWED.defaults._replace(thousand_sessions=5, partition_count=1)
    exact, literal = (
        measure_selective(parameters, ESTIMATORS[name])
        for name in ("exact counts, at no cost", "section 5.2's formula")
    )
    assert exact.pass_count == 4  # pages, arcs, longer paths, verification
    assert literal.pass_count == workloads.measure_stats(parameters, "level-wise").pass_count > 6


def test_every_failed_claim_on_the_page_has_a_cause():
    page = (Path(__file__).parents[2] / "docs/experiments.md").read_text()
    assert "**failed**: [" in page and causes.UNKNOWN_CAUSE not in page


@pytest.mark.parametrize(
    ("check_claim", "level_wise", "phase_merging", "expected"),
    [
        (traversals.check_selective_cost, [106, 200], [200, 106], True),
        (traversals.check_selective_cost, [105, 200], [200, 200], False),
        (traversals.check_selective_cost, [200, 200], [200, 105], False),
        (traversals.check_selective_candidates, [91, 100], [1, 1], True),
        (traversals.check_selective_candidates, [90, 100], [100, 100], False),
        (traversals.check_phase_merging_candidates, [1, 1], [150, 300], True),
        (traversals.check_phase_merging_candidates, [300, 300], [149, 300], False),
    ],
)
def test_claim_passes_only_if_every_point_meets_its_criterion(
    check_claim, level_wise, phase_merging, expected
):
    results = {"level-wise": level_wise, "phase-merging": phase_merging, "selective": [100, 100]}
    assert check_claim(Series("parameter", (1, 2), "Metric", results)).passed is expected
