"""Seeded simulations of the interval: its error rate, its coverage and one client's influence."""

import math

import numpy as np
import pytest

from graphmine_stream.measurement.estimation import Observations, compare_arms

RUN_COUNT = 1_000


def simulate_sessions(rng, measure, visitor_count, holdout, effect):
    """Return correlated sessions of returning visitors, and the true difference of the means."""
    visitors = np.repeat(np.arange(visitor_count), rng.geometric(0.4, visitor_count))
    buckets = rng.integers(0, 10_000, visitor_count)[visitors]
    is_holdout = buckets < holdout * 10_000
    is_affected = ~is_holdout & (rng.random(len(visitors)) < effect)
    if measure == "wait":  # log-normal with a sigma of 1.1; a prefetch makes it 0
        exponents = rng.normal(size=visitor_count)[visitors] + rng.normal(size=len(visitors))
        values, truth = np.exp(0.8 * exponents - 2) * ~is_affected, -effect * math.exp(0.64 - 2)
    elif measure == "requests":
        values = rng.geometric(rng.uniform(0.1, 0.9, visitor_count)[visitors]) + is_affected
        truth = effect
    else:  # each visitor has a conversion rate, 15% on average
        rates = rng.beta(1.5, 8.5, visitor_count)[visitors]
        values, truth = 1.0 * ((rng.random(len(visitors)) < rates) & ~is_affected), -effect * 0.15
    return Observations(values, visitors, buckets, is_holdout), truth


@pytest.mark.parametrize("effect", [0, 0.4])
@pytest.mark.parametrize(
    ("measure", "visitor_count", "holdout"),
    [
        ("wait", 120, 0.5),
        ("wait", 1_100, 0.05),
        ("requests", 1_100, 0.05),
        ("conversion", 600, 0.5),
        ("conversion", 3_000, 0.05),
    ],
)
def test_interval_misses_the_true_difference_in_about_one_run_of_twenty(
    measure, visitor_count, holdout, effect
):
    rng, miss_count, run_count = np.random.default_rng(visitor_count), 0, 0
    for _ in range(RUN_COUNT):
        observations, truth = simulate_sessions(rng, measure, visitor_count, holdout, effect)
        difference = compare_arms(observations, is_proportion=measure == "conversion").difference
        if difference:
            assert (difference.p_value < 0.05) == (not difference.lower <= 0 <= difference.upper)
            miss_count += not difference.lower <= truth <= difference.upper
            run_count += 1
    assert run_count > 0.95 * RUN_COUNT
    assert (0.02 if effect else 0.035) <= miss_count / run_count <= 0.07


def test_interval_equals_students_for_symmetric_arms():
    values = np.tile([1.0, 2, 3], 20) + np.repeat([0.5, 0], 30)
    indices = np.arange(60)
    observations = Observations(values / 4, indices, indices, indices >= 30)
    difference = compare_arms(observations, is_proportion=True).difference
    margin = 2.0017 * math.sqrt(2 * (20 / 29) / 30) / 4  # the t quantile for 58 degrees of freedom
    assert difference[:3] == pytest.approx((0.125, 0.125 - margin, 0.125 + margin), abs=1e-4)


@pytest.mark.parametrize("measure", ["wait", "requests", "conversion"])
def test_one_client_with_many_sessions_and_agents_weighs_as_one_session(measure):
    rng, is_proportion = np.random.default_rng(1), measure == "conversion"
    honest, _ = simulate_sessions(rng, measure, 4_000, 0.05, 0)
    forged = Observations(
        np.full(50_000, 1 if is_proportion else 10_000),
        np.full(50_000, 999_999),
        rng.integers(0, 500, 50_000),
        np.ones(50_000, np.bool_),
    )
    before, after = (
        compare_arms(observations, is_proportion=is_proportion)
        for observations in (honest, Observations(*map(np.append, honest, forged, strict=True)))
    )
    assert abs(after.holdout.mean - before.holdout.mean) <= honest.values.max() / 150
    assert after.difference.lower < 0 < after.difference.upper


def test_too_few_visitors_or_conversions_give_no_interval():
    def estimate_difference(values, clients, is_proportion=False):
        buckets = np.arange(len(values))
        observations = Observations(np.array(values), np.array(clients), buckets, buckets % 2 == 0)
        return compare_arms(observations, is_proportion=is_proportion).difference

    assert estimate_difference([0.1] * 60, range(60)) == (0, 0, 0, 1)
    assert estimate_difference([0.1] * 59, range(59)) is None
    assert estimate_difference([0.1] * 600, [7] * 600) is None
    assert estimate_difference([1] * 19 + [0] * 181, range(200), True) is None
    assert estimate_difference([1] * 22 + [0] * 178, range(200), True).estimate == 0
