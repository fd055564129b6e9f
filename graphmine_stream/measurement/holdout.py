"""Compares the sessions that got hints with those of the holdout, one measure at a time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from graphmine_stream.analytics.live_funnels import match_live_funnels
from graphmine_stream.analytics.queries import FunnelSettings
from graphmine_stream.datatypes.attributes import EventType, ViewFlag
from graphmine_stream.datatypes.sessions import ClosedSessions
from graphmine_stream.measurement.estimation import (
    MIN_EXPECTED_COUNT,
    MIN_VISITOR_COUNT,
    ArmEstimate,
    Comparison,
    Observations,
    compare_arms,
)
from graphmine_stream.measurement.records import list_wait_reports, mark_clicks, mark_documents
from graphmine_stream.measurement.serving_history import HOLDOUT_CODE, UNKNOWN_CODE
from graphmine_stream.primitives.array_types import AnyArray, BoolArray, ByteArray, Int64Array
from graphmine_stream.windowing.views import WindowView


class _Measure(NamedTuple):
    name: str
    is_proportion: bool
    is_higher_better: bool
    unit: tuple[float, int, str]  # for a message: the factor, the decimal places and the suffix
    requirement: str  # what a visitor needs, to have a value


_POINTS = (100, 1, "percentage points")
_WAIT = _Measure(
    "navigation_wait_seconds", False, False, (1000, 0, "ms"), " whose wait /graphmine.js reported"
)
_SHARE = _Measure("prefetched_share", True, True, _POINTS, " who clicked a link")
_REQUESTS = _Measure("origin_requests", False, False, (1, 2, "requests a session"), "")
_CONVERSION = _Measure("conversion", True, True, _POINTS, " who entered the funnel")

type _MeasureKey = tuple[_Measure, str | None]  # with the funnel's name


@dataclass(frozen=True)
class ArmSummary:
    """`mean` is None below the privacy threshold."""

    sessions: int
    visitors: int
    mean: float | None


@dataclass(frozen=True)
class MeasureReport:
    """One measure, as the API gives it. `difference` is `hints.mean - holdout.mean`."""

    name: str
    funnel: str | None
    hints: ArmSummary
    holdout: ArmSummary
    verdict: str
    message: str
    difference: float | None = None
    interval: tuple[float, float] | None = None
    p_value: float | None = None


class HoldoutComparator:
    """Collects one value per session and measure from the parts of `window`."""

    def __init__(self, window: WindowView, funnels: Sequence[FunnelSettings]) -> None:
        self._window, self._funnels = window, funnels
        self._observations: dict[_MeasureKey, list[Observations]] = defaultdict(list)
        self.add_sessions(ClosedSessions.create_empty(), np.empty(0, np.uint8))

    def add_sessions(self, part: ClosedSessions, arm_codes: ByteArray) -> None:
        """Add the sessions of `part` that have an arm. `arm_codes` is from `assign_arms`."""
        for key, sums, counts in self._sum_measures(part):
            rows = np.flatnonzero((counts > 0) & (arm_codes != UNKNOWN_CODE))
            values, is_holdout = sums[rows] / counts[rows], arm_codes[rows] == HOLDOUT_CODE
            observations = Observations(values, part.client[rows], part.bucket[rows], is_holdout)
            self._observations[key].append(observations)

    def build_reports(self, min_visitor_count: int) -> list[MeasureReport]:
        """Compare the arms. The mean of fewer than `min_visitor_count` visitors is withheld."""
        reports = []
        for (measure, funnel), tables in self._observations.items():
            observations = Observations(*map(np.concatenate, zip(*tables, strict=True)))
            comparison = compare_arms(observations, is_proportion=measure.is_proportion)
            reports.append(_build_report(measure, funnel, comparison, min_visitor_count))
        return reports

    def _sum_measures(
        self, part: ClosedSessions
    ) -> Iterator[tuple[_MeasureKey, AnyArray, AnyArray]]:
        """Yield each measure with the numerator and the denominator of every session's value."""

        def count_by_session(sessions: AnyArray, weights: AnyArray | None = None) -> AnyArray:
            return np.bincount(sessions, weights, minlength=part.size)

        reports = list_wait_reports(part)
        wait_seconds = count_by_session(reports.sessions, reports.seconds)
        yield (_WAIT, None), wait_seconds, count_by_session(reports.sessions)
        is_click = mark_clicks(part) & (part.flags & ViewFlag.MARKS_PREFETCH.value > 0)
        is_prefetched = is_click & (part.flags & ViewFlag.PREFETCHED.value > 0)
        prefetched_counts = _count_in_ranges(is_prefetched, part.offsets)
        yield (_SHARE, None), prefetched_counts, _count_in_ranges(is_click, part.offsets)
        is_request = part.event_type != EventType.NAVIGATION_WAIT.value
        request_counts = _count_in_ranges(is_request, part.event_offsets)
        request_counts += _count_in_ranges(mark_documents(part), part.offsets)
        yield (_REQUESTS, None), request_counts, np.ones(part.size)
        window = self._window
        for funnel, steps in match_live_funnels(
            self._funnels, part, None, window.names, window.group_ids, window.resolve_page
        ):
            yield (
                (_CONVERSION, funnel.name),
                count_by_session(steps[-1]),
                count_by_session(steps[0]),
            )


def _count_in_ranges(mask: BoolArray, offsets: Int64Array) -> Int64Array:
    return np.diff(np.cumulative_sum(mask, dtype=np.int64, include_initial=True)[offsets])


def _build_report(
    measure: _Measure, funnel: str | None, comparison: Comparison, min_visitor_count: int
) -> MeasureReport:
    def summarize_arm(arm: ArmEstimate) -> ArmSummary:
        is_public = arm.visitor_count >= max(min_visitor_count, 1)
        return ArmSummary(arm.session_count, arm.visitor_count, arm.mean if is_public else None)

    hints, holdout = map(summarize_arm, (comparison.treatment, comparison.holdout))
    heading = measure.name, funnel, hints, holdout
    if comparison.difference is None or None in (hints.mean, holdout.mean):
        required_count = max(MIN_VISITOR_COUNT, min_visitor_count)
        message = (
            f"Too little data: the rate is so near 0 or 100% that the smaller arm expects fewer "
            f"than {MIN_EXPECTED_COUNT} visitors with the rare outcome."
            if min(hints.visitors, holdout.visitors) >= required_count
            else f"Too little data: each arm needs {required_count} visitors{measure.requirement}. "
            f"There are {hints.visitors:,} with hints and {holdout.visitors:,} in the holdout."
        )
        return MeasureReport(*heading, "too_little_data", message)
    estimate, lower, upper, p_value = comparison.difference
    factor, digit_count, suffix = measure.unit
    size = f"{abs(estimate) * factor:,.{digit_count}f} {suffix}"
    if lower <= 0 <= upper:
        verdict, message = "no_difference", "No difference is detectable: the interval includes 0."
    else:
        is_better = (estimate > 0) == measure.is_higher_better
        verdict = "hints_better" if is_better else "holdout_better"
        message = f"{'Higher' if estimate > 0 else 'Lower'} with hints, by {size}."
    return MeasureReport(*heading, verdict, message, estimate, (lower, upper), p_value)
