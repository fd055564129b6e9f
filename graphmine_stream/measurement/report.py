"""The prefetching report of a window. Its field names are the keys of /api/prefetching."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from graphmine_stream.analytics.privacy import Privacy
from graphmine_stream.analytics.queries import FunnelSettings
from graphmine_stream.hints.arms import count_holdout_buckets
from graphmine_stream.measurement.holdout import HoldoutComparator, MeasureReport
from graphmine_stream.measurement.outcomes import (
    OutcomeCounter,
    OutcomeCounts,
    PageOutcomes,
    WaitSummary,
)
from graphmine_stream.measurement.serving_history import (
    ARMS,
    UNKNOWN_CODE,
    Experiment,
    ServingHistory,
)
from graphmine_stream.measurement.waste import WasteEstimator
from graphmine_stream.windowing.views import WindowView

MAX_SESSION_COUNT = 1_000_000  # the partitions before the newest this many sessions are not read

_MESSAGES = {
    "off": 'hints.mode is "off", so nothing is compared.',
    "no_holdout": "hints.holdout puts every visitor in one arm, so nothing is compared.",
    "split_sessions": "The comparison needs whole sessions, which sessions.split divides.",
    "no_prefetches": (
        "The log shows no prefetch, so nothing is compared. "
        "The proxy must serve the rules, and log the Sec-Purpose header."
    ),
}
_SHADOW_MESSAGE = (
    "In shadow mode neither arm gets hints, so every true difference is 0. "
    "About one interval in 20 excludes 0 by chance."
)


class ReportSettings(NamedTuple):
    """The configuration that a report depends on, besides `[hints]`."""

    funnels: Sequence[FunnelSettings] = ()
    has_split_sessions: bool = False


@dataclass(frozen=True)
class ComparisonReport:
    """The holdout comparison. Only the status "ready" has `measures`.

    Attributes:
        mode: With `holdout`, the settings whose sessions are compared: the latest that are not off.
        since: The start of the earliest compared session, in seconds since the Unix epoch.
        sessions: The number of sessions by arm.
        excluded_sessions: Those that were not served under these settings throughout.
    """

    status: str
    message: str
    mode: str | None = None
    holdout: float | None = None
    since: int | None = None
    sessions: dict[str, int] = field(default_factory=dict)
    excluded_sessions: int = 0
    measures: list[MeasureReport] = field(default_factory=list)


@dataclass(frozen=True)
class PrefetchReport:
    """What browsers did in the newest `sessions` of a window. `waste` is from `WasteEstimator`."""

    sessions: int
    prefetches: OutcomeCounts
    pages: list[PageOutcomes]
    waits: list[WaitSummary]
    waste: float | None
    comparison: ComparisonReport


def build_prefetch_report(
    window: WindowView,
    privacy: Privacy,
    history: ServingHistory,
    settings: ReportSettings,
    *,
    may_have_measurements: bool = True,
) -> PrefetchReport:
    """Return the report of `window`.

    Without `may_have_measurements`, the caller knows that `window` has no prefetch and no wait
    report, and no session is read unless the mode is "shadow".
    """
    experiment = history.find_latest_experiment()
    status = _get_status(experiment, settings)
    is_shadow = experiment is not None and experiment.mode == "shadow"
    outcomes, waste = OutcomeCounter(window), WasteEstimator()
    comparator = HoldoutComparator(window, settings.funnels)
    arm_counts, starts = np.zeros(len(ARMS), np.int64), []
    part_count = len(window.parts) if may_have_measurements or is_shadow else 0
    for index in reversed(range(part_count)):
        if arm_counts.sum() >= MAX_SESSION_COUNT:
            break
        part = window.parts[index]
        arm_codes = history.assign_arms(part, experiment)
        arm_counts += np.bincount(arm_codes, minlength=len(ARMS))
        outcomes.add_sessions(part)
        if (has_arm := arm_codes != UNKNOWN_CODE).any():
            starts.append(int(part.start[has_arm].min()))
            waste.add_sessions(part, arm_codes)
            comparator.add_sessions(part, arm_codes)
    totals, pages = outcomes.count_outcomes(privacy.is_public)
    if status == "ready" and not (is_shadow or totals.used or totals.unused or totals.failed):
        status = "no_prefetches"
    if experiment and status == "ready":
        *session_counts, excluded_count = arm_counts.tolist()
        comparison = ComparisonReport(
            status,
            _SHADOW_MESSAGE if is_shadow else "",
            *experiment,
            since=min(starts, default=None),
            sessions=dict(zip(map(str, ARMS), session_counts, strict=False)),
            excluded_sessions=excluded_count,
            measures=comparator.build_reports(privacy.min_client_count),
        )
    else:
        comparison = ComparisonReport(status, _MESSAGES[status])
    return PrefetchReport(
        int(arm_counts.sum()) if part_count else window.size,
        totals,
        pages,
        outcomes.summarize_waits(privacy.min_client_count),
        None if settings.has_split_sessions else waste.estimate_waste(),
        comparison,
    )


def _get_status(experiment: Experiment | None, settings: ReportSettings) -> str:
    """Return "ready", or the key in `_MESSAGES` of the setting that rules out a comparison."""
    if experiment is None:
        return "off"
    if not 0 < count_holdout_buckets(experiment.holdout) < count_holdout_buckets(1):
        return "no_holdout"
    return "split_sessions" if settings.has_split_sessions else "ready"
