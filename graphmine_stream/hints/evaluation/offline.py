"""Offline evaluation: trains on the earlier sessions and scores hints on the later ones.

At every page view, including the last of a session, a predictor returns pages with scores. A hit
is a hint for the immediately following page view; any other hint is a miss. The reference is
first-order Markov at one hint per page view. Waste is the number of misses that a predictor needs
to reach the reference's hit count, divided by the reference's misses.
"""

import copy

import numpy as np

from graphmine_stream.datatypes.sessions import ClosedSessions, Sessions
from graphmine_stream.errors import UserError
from graphmine_stream.hints.delivery import HintRenderer
from graphmine_stream.hints.evaluation.baselines import evaluate_baselines
from graphmine_stream.hints.evaluation.curves import HitCurve
from graphmine_stream.hints.evaluation.pattern_rules import evaluate_pattern_rules
from graphmine_stream.hints.evaluation.results import Evaluation, PredictorResult, ThresholdResult
from graphmine_stream.hints.evaluation.wait import MAX_SESSION_VIEWS, Latency, estimate_wait
from graphmine_stream.hints.inference import CandidateFilter, TrailBatch
from graphmine_stream.hints.model import HintModel, find_indices
from graphmine_stream.hints.policy import HintPolicy
from graphmine_stream.hints.settings import HintSettings
from graphmine_stream.hints.training import get_next_pages
from graphmine_stream.mining.settings import MiningSettings
from graphmine_stream.primitives.array_types import NONE
from graphmine_stream.primitives.string_array import StringArray
from graphmine_stream.windowing.public_names import find_public_names
from graphmine_stream.windowing.views import WindowView

MAX_SCORED_SESSIONS = 6_000
THRESHOLDS = (0.7, 0.5, 0.4, 0.3, 0.2, 0.15, 0.1, 0.05, 0.02)

_DEFAULT_MINING, _DEFAULT_LATENCY = MiningSettings(), Latency()


def evaluate_window(
    window: WindowView,
    settings: HintSettings,
    min_visitors: int,
    mining: MiningSettings = _DEFAULT_MINING,
    latency: Latency = _DEFAULT_LATENCY,
) -> Evaluation:
    """Evaluate the sessions of a log, in order of start time.

    The predictor `delivered` also applies `HintPolicy`, which omits ineligible pages, and
    transitions made by fewer than `min_visitors` clients. The wait is estimated for the rules
    of that policy, whatever `settings.mode` is. Raises `UserError` for fewer than 2 sessions.
    """
    closed = ClosedSessions.concatenate_all(window.parts)
    tie_breakers = np.diff(np.append(0, closed.pages.cumsum())[closed.offsets])  # page id sums
    closed = closed.take_sessions(np.lexsort((tie_breakers, closed.end, closed.start)))
    training_sessions = closed.take_sessions(np.arange(_count_training_sessions(closed.size)))
    training_window = copy.replace(window, parts=(training_sessions,))
    is_public = find_public_names(training_window, min_visitors)
    settings = copy.replace(settings, mode="on")
    policy = HintPolicy.from_window(training_window, is_public, settings, min_visitors)
    result = evaluate_sessions(closed.sessions, window.names, settings, mining, policy)
    start = result.trained_sessions
    scored = closed.slice_sessions(start, start + result.scored_sessions)
    wait = estimate_wait(closed, scored, window.names, HintRenderer(policy, frozenset()), latency)
    return copy.replace(result, wait=wait)


def evaluate_sessions(
    sessions: Sessions,
    names: StringArray,
    settings: HintSettings,
    mining: MiningSettings = _DEFAULT_MINING,
    policy: HintPolicy | None = None,
) -> Evaluation:
    """Train on the first 70% of `sessions`, which are in time order, and score the next ones.

    At most `MAX_SCORED_SESSIONS` are scored. If `policy` is given, the predictor `delivered` uses
    its model and allowed transitions. `mining` gives the threshold and the maximum length of the
    patterns of `subpath` and `section`. Raises `UserError` for fewer than 2 sessions.
    """
    training_count = _count_training_sessions(sessions.size)
    end = min(sessions.size, training_count + MAX_SCORED_SESSIONS)
    sessions = _normalize_sessions(sessions.slice_sessions(0, end))
    scored = sessions.slice_sessions(training_count, sessions.size)
    curves = evaluate_baselines(sessions, int(sessions.offsets[training_count]))
    training = sessions.slice_sessions(0, training_count)
    pattern_curves, min_count = evaluate_pattern_rules(training, scored, mining)
    curves |= pattern_curves

    model = HintModel.fit_encoded(training, names)
    candidate_filter = model.default_filter
    curves["graphmine"] = _evaluate_model(model, candidate_filter, scored)
    if policy:
        model, candidate_filter = policy.model, policy.candidate_filter
    candidate_filter = candidate_filter._replace(min_probability=0.0, limit=settings.limit)
    curves["delivered"] = _evaluate_model(model, candidate_filter, scored)

    view_count = len(scored.pages)
    reference_hits = curves["markov"].estimate_hit_count(view_count)
    reference_misses = (curves["markov"].estimate_hint_count(reference_hits) or 0) - reference_hits
    thresholds = {*THRESHOLDS, settings.min_probability}
    if settings.immediate_probability is not None:
        thresholds.add(settings.immediate_probability)
    predictors = [
        PredictorResult(
            name,
            *_compare_with_reference(curve, reference_hits, reference_misses, view_count),
            _score_thresholds(curve, thresholds, view_count),
        )
        for name, curve in curves.items()
    ]
    hit_rate = reference_hits / view_count
    return Evaluation(training_count, scored.size, view_count, hit_rate, predictors, min_count)


def _count_training_sessions(session_count: int) -> int:
    if session_count < 2:
        raise UserError(
            f"evaluation needs at least 2 sessions, preferably thousands; got {session_count}"
        )
    return session_count * 7 // 10


def _normalize_sessions(sessions: Sessions) -> Sessions:
    """Merge consecutive repeats, then truncate each session to `MAX_SESSION_VIEWS`."""
    starts = np.repeat(sessions.offsets[:-1], sessions.lengths)
    mask = (sessions.pages != np.roll(sessions.pages, 1)) | (np.arange(len(starts)) == starts)
    cumulative_counts = mask.cumsum()
    mask &= cumulative_counts - cumulative_counts[starts] < MAX_SESSION_VIEWS
    return Sessions(sessions.pages[mask], np.append(0, mask.cumsum())[sessions.offsets])


def _evaluate_model(
    model: HintModel, candidate_filter: CandidateFilter, sessions: Sessions
) -> HitCurve:
    """Score `model` at every page view of `sessions`."""
    pages = find_indices(model.name_ids, sessions.pages)
    next_pages = get_next_pages(Sessions(pages, sessions.offsets))
    starts, ends = np.repeat(sessions.offsets[:-1], sessions.lengths), np.arange(len(pages)) + 1
    trails = TrailBatch(pages, starts, ends, np.ones(len(pages), np.bool_))
    hinted_pages, probabilities = model.predict_encoded(trails, candidate_filter)
    is_hint = hinted_pages != NONE
    is_hit = (hinted_pages == next_pages[:, None])[is_hint]
    return HitCurve.from_groups(probabilities[is_hint], np.ones(len(is_hit), np.int8), is_hit)


def _compare_with_reference(
    curve: HitCurve, reference_hits: float, reference_misses: float, view_count: int
) -> tuple[float | None, float | None, float | None]:
    """Return hints per view, precision and waste where `curve` reaches `reference_hits`."""
    if not (hint_count := curve.estimate_hint_count(reference_hits)):
        return None, None, None
    waste = (hint_count - reference_hits) / reference_misses if reference_misses else None
    return hint_count / view_count, reference_hits / hint_count, waste


def _score_thresholds(
    curve: HitCurve, thresholds: set[float], view_count: int
) -> list[ThresholdResult]:
    results = []
    for threshold in sorted(thresholds, reverse=True):
        hint_count, hit_count = curve.get_counts(threshold)
        precision = hit_count / hint_count if hint_count else None
        results.append(
            ThresholdResult(threshold, hint_count / view_count, hit_count / view_count, precision)
        )
    return results
