"""Estimates the difference between the means of two arms, from one value per session.

1. The sessions of one client address have a total weight of 1, whichever arms they are in.
2. The variance is between buckets, the unit of assignment, since a visitor's sessions correlate.
3. The interval is Welch's. A small sample of a heavy tail usually lacks the rare large values, so
   its mean and its variance are both too low. Two corrections keep the error rate near 5%: Hall's
   cubic transformation against skewness, and a floor for each arm's variance from the pooled one.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from graphmine_stream.primitives.array_types import AnyArray, BoolArray, Float64Array

CONFIDENCE_LEVEL = 0.95
MIN_VISITOR_COUNT = 30  # in each arm
MIN_EXPECTED_COUNT = 10  # of each outcome of a proportion, in the smaller arm
# Values are clipped where this much weight lies above them, so two clients cannot set the ceiling.
CLIPPED_WEIGHT = 2.5

_NORMAL = NormalDist()


class Observations(NamedTuple):
    """One element per session. No value is negative."""

    values: AnyArray
    clients: AnyArray
    buckets: AnyArray
    is_holdout: BoolArray


class ArmEstimate(NamedTuple):
    """The weighted mean of one arm, and the cumulants of its sampling distribution."""

    session_count: int
    visitor_count: int  # the lower of the numbers of distinct buckets and of distinct clients
    weight: float
    mean: float
    variance: float
    third_cumulant: float


class Difference(NamedTuple):
    """The treatment's mean minus the holdout's, with its interval and two-sided p-value."""

    estimate: float
    lower: float
    upper: float
    p_value: float


class Comparison(NamedTuple):
    """`difference` is None if there is too little data."""

    treatment: ArmEstimate
    holdout: ArmEstimate
    difference: Difference | None


def compute_client_weights(clients: AnyArray) -> tuple[Float64Array, AnyArray]:
    """Return weights that sum to 1 for each distinct value of `clients`, and dense client ids."""
    _, client_ids, counts = np.unique(clients, return_inverse=True, return_counts=True)
    return 1 / counts[client_ids], client_ids


def clip_outliers(values: AnyArray, weights: Float64Array) -> AnyArray:
    """Return `values` with a ceiling that has `CLIPPED_WEIGHT` above it; at least the median."""
    if not len(values):
        return values
    level = max(1 - CLIPPED_WEIGHT / weights.sum(), 0.5)
    ceiling = np.quantile(values, level, weights=weights, method="inverted_cdf")
    return np.minimum(values, ceiling)  # type: ignore[no-any-return]


def compare_arms(observations: Observations, *, is_proportion: bool) -> Comparison:
    """Compare the arms. A proportion's values are from 0 to 1; other values are clipped."""
    values, clients, buckets, is_holdout = observations
    weights, client_ids = compute_client_weights(clients)
    if not is_proportion:
        values = clip_outliers(values, weights)
    treatment, holdout = (
        _estimate_arm(values[mask], weights[mask], client_ids[mask], buckets[mask])
        for mask in (~is_holdout, is_holdout)
    )
    has_enough_data = min(treatment.visitor_count, holdout.visitor_count) >= MIN_VISITOR_COUNT
    if has_enough_data and is_proportion:
        pooled_mean = float(np.average(values, weights=weights))
        smaller_count = min(treatment.weight, holdout.weight)
        has_enough_data = smaller_count * min(pooled_mean, 1 - pooled_mean) >= MIN_EXPECTED_COUNT
    difference = _estimate_difference(treatment, holdout) if has_enough_data else None
    return Comparison(treatment, holdout, difference)


def _estimate_arm(
    values: AnyArray, weights: Float64Array, client_ids: AnyArray, buckets: AnyArray
) -> ArmEstimate:
    if not len(values):
        return ArmEstimate(0, 0, 0, math.nan, math.nan, math.nan)
    weight, mean = float(weights.sum()), float(np.average(values, weights=weights))
    bucket_count = int(np.count_nonzero(np.bincount(buckets)))
    residuals = np.bincount(buckets, weights * (values - mean)) / weight
    return ArmEstimate(
        len(values),
        min(bucket_count, int(np.count_nonzero(np.bincount(client_ids)))),
        weight,
        mean,
        float(np.sum(residuals**2)) * bucket_count / max(bucket_count - 1, 1),
        float(np.sum(residuals**3)),
    )


def _apply_variance_floor(*arms: ArmEstimate) -> list[ArmEstimate]:
    """Raise each variance to the pooled one, scaled down for an arm with a lower mean."""
    visitor_counts = [arm.visitor_count for arm in arms]
    unit_variance = np.average([arm.variance * arm.weight for arm in arms], weights=visitor_counts)
    mean = np.average([arm.mean for arm in arms], weights=visitor_counts)
    scales = [arm.mean / mean if arm.mean < mean else 1 for arm in arms]
    return [
        arm._replace(variance=max(arm.variance, float(unit_variance / arm.weight * scale**2)))
        for arm, scale in zip(arms, scales, strict=True)
    ]


def _estimate_difference(treatment: ArmEstimate, holdout: ArmEstimate) -> Difference:
    treatment, holdout = _apply_variance_floor(treatment, holdout)
    estimate, variance = treatment.mean - holdout.mean, treatment.variance + holdout.variance
    standard_error = math.sqrt(variance)
    rounding_error = 1e-9 * max(abs(treatment.mean), abs(holdout.mean))
    if standard_error <= rounding_error:  # each arm is constant
        estimate *= abs(estimate) > rounding_error
        return Difference(estimate, estimate, estimate, float(not estimate))
    skewness = (treatment.third_cumulant - holdout.third_cumulant) / standard_error**3
    degrees_of_freedom = 1 / sum(
        (arm.variance / variance) ** 2 / (arm.visitor_count - 1) for arm in (treatment, holdout)
    )
    quantile = _convert_normal_to_t(_NORMAL.inv_cdf((1 + CONFIDENCE_LEVEL) / 2), degrees_of_freedom)
    lower, upper = (
        estimate - standard_error * _restore_skewness(bound, skewness)
        for bound in (quantile, -quantile)
    )
    statistic = _remove_skewness(estimate / standard_error, skewness)
    z_score = _convert_t_to_normal(abs(statistic), degrees_of_freedom)
    return Difference(estimate, lower, upper, 2 * _NORMAL.cdf(-z_score))


def _remove_skewness(statistic: float, skewness: float) -> float:
    """Hall's transformation of a studentized mean. It is monotonic."""
    scaled = skewness * statistic / 3
    return statistic * (1 + scaled + scaled**2 / 3) + skewness / 6


def _restore_skewness(statistic: float, skewness: float) -> float:
    """Invert `_remove_skewness`, in a form that is stable for a `skewness` of 0."""
    shifted = statistic - skewness / 6
    root = math.cbrt(1 + skewness * shifted)
    return 3 * shifted / (root**2 + root + 1)


def _convert_t_to_normal(statistic: float, degrees_of_freedom: float) -> float:
    """Return the normal quantile of a non-negative t `statistic`. The error is under 0.2%."""
    return math.sqrt((degrees_of_freedom - 0.5) * math.log1p(statistic**2 / degrees_of_freedom))


def _convert_normal_to_t(z_score: float, degrees_of_freedom: float) -> float:
    return math.sqrt(degrees_of_freedom * math.expm1(z_score**2 / (degrees_of_freedom - 0.5)))
