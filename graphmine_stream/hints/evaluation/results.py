"""The results of an offline evaluation, and their JSON form."""

from dataclasses import dataclass
from typing import Any

from graphmine_stream.hints.evaluation.wait import WaitEstimate


@dataclass(frozen=True)
class ThresholdResult:
    """A predictor's metrics over its hints that score at least `threshold`."""

    threshold: float
    hints_per_view: float
    hit_rate: float  # hits per page view
    precision: float | None  # hits per hint; None if there are no hints

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON form. Its keys are a public format."""
        return {
            "threshold": self.threshold,
            "hints_per_view": self.hints_per_view,
            "hit_rate": self.hit_rate,
            "precision": self.precision,
        }


@dataclass(frozen=True)
class PredictorResult:
    """One predictor's metrics.

    `hints_per_view`, `precision` and `waste` are measured at the reference hit rate, and are None
    if the predictor does not reach it. `waste` is also None if the reference has no misses.
    """

    name: str
    hints_per_view: float | None
    precision: float | None
    waste: float | None
    thresholds: list[ThresholdResult]  # in descending order of threshold

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON form. Its keys are a public format."""
        return {
            "name": self.name,
            "hints_per_view": self.hints_per_view,
            "precision": self.precision,
            "waste": self.waste,
            "thresholds": [result.to_dict() for result in self.thresholds],
        }


@dataclass(frozen=True)
class Evaluation:
    """The result of the `evaluate` command."""

    trained_sessions: int
    scored_sessions: int
    scored_views: int
    hit_rate: float  # of the reference
    predictors: list[PredictorResult]
    pattern_min_count: int  # at which `subpath` and `section` were mined
    wait: WaitEstimate | None = None  # None for session files, and without a click

    def to_dict(self) -> dict[str, Any]:
        """Return the document of `evaluate --output json`. Its keys are a public format."""
        return {
            "trained_sessions": self.trained_sessions,
            "scored_sessions": self.scored_sessions,
            "scored_views": self.scored_views,
            "hit_rate": self.hit_rate,
            "predictors": [predictor.to_dict() for predictor in self.predictors],
            "pattern_min_count": self.pattern_min_count,
            "wait": self.wait and self.wait.to_dict(),
        }
