"""`evaluate_sessions` and `evaluate_window`."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphmine_stream.datatypes.sessions import encode_sessions
from graphmine_stream.hints.evaluation import pattern_rules
from graphmine_stream.hints.evaluation.offline import evaluate_sessions, evaluate_window
from graphmine_stream.hints.evaluation.results import Evaluation, PredictorResult, ThresholdResult
from graphmine_stream.hints.model import HintModel
from graphmine_stream.hints.settings import HintSettings
from graphmine_stream.primitives.string_array import StringArray
from tests.support.builders.hints import build_window, repeat_session
from tests.support.reference.hints import list_views, train_baselines, train_pattern_rules


def run_evaluation(sessions):
    """Return the evaluation of `sessions`, and its predictors by name."""
    encoded, ids_by_name = encode_sessions(sessions)
    names = StringArray.from_strings(ids_by_name)
    evaluation = evaluate_sessions(encoded, names, HintSettings(limit=2))
    return evaluation, {predictor.name: predictor for predictor in evaluation.predictors}


@given(st.lists(st.lists(st.sampled_from("abcd"), min_size=1, max_size=9), min_size=2, max_size=40))
def test_metrics_match_reference_implementation(sessions):
    sessions = [list("ab" * 40), *sessions]
    split = len(sessions) * 7 // 10
    model = HintModel.fit(
        [trail for trail, next_page in list_views(sessions[:split]) if next_page is None]
    )
    predict_by_name = train_baselines(sessions[:split]) | {
        "subpath": train_pattern_rules(sessions[:split], "subpath", min_count=5),
        "section": train_pattern_rules(sessions[:split], "section", min_count=5),
        "graphmine": lambda trail: model.predict(trail, 20),
        "delivered": lambda trail: model.predict(trail, 2),
    }
    views = list_views(sessions[split:])
    for name, predictor in run_evaluation(sessions)[1].items():
        hints = [
            (probability, page == next_page)
            for trail, next_page in views
            for page, probability in predict_by_name[name](trail)
            if page
        ]
        for result in predictor.thresholds:
            hit_flags = [is_hit for probability, is_hit in hints if probability >= result.threshold]
            assert result.hints_per_view == len(hit_flags) / len(views)
            assert result.hit_rate == sum(hit_flags) / len(views)


def test_waste_matches_worked_example():
    # After h, Markov hints b and y, so each session has 3 views, 3 hints and 1 miss.
    evaluation, predictors = run_evaluation([list("ahb"), list("xhy")] * 50)
    assert evaluation.hit_rate == pytest.approx(2 / 3)
    assert (predictors["markov"].hints_per_view, predictors["markov"].waste) == (1, 1)
    assert predictors["ppm"].waste == predictors["graphmine"].waste == 0


def test_subpath_rule_applies_across_a_detour():
    # After h, the next page depends on the entry page. The scored sessions have a detour before h.
    sessions = [list("ahb"), list("xhy")] * 35 + [list("adhb"), list("xdhy")] * 15
    _, predictors = run_evaluation(sessions)
    subpath, section = (predictors[name].thresholds[0] for name in ("subpath", "section"))
    assert (subpath.threshold, subpath.hit_rate, section.hit_rate) == (0.7, 0.25, 0)


def test_pattern_threshold_doubles_above_the_pattern_limit(monkeypatch):
    monkeypatch.setattr(pattern_rules, "MAX_PATTERNS", 3)
    evaluation, _ = run_evaluation([list("ab")] * 50 + [list("cd")] * 15 + [list("ab")] * 35)
    assert evaluation.pattern_min_count == 20


def test_scored_sessions_do_not_leak_into_training():
    _, predictors = run_evaluation([["a", "b"]] * 70 + [["a", "c"]] * 30)
    results = [result for predictor in predictors.values() for result in predictor.thresholds]
    assert {result.hit_rate for result in results} == {0}
    assert predictors["graphmine"].waste is None


def test_delivered_predictor_omits_unsafe_pages():
    sessions = repeat_session(100, "/", "/logout") + repeat_session(100, "/", "/b")
    random.Random(1).shuffle(sessions)
    *_, model, delivered = evaluate_window(build_window(sessions), HintSettings(), 5).predictors
    assert model.thresholds[-1].hints_per_view == 2 * delivered.thresholds[-1].hints_per_view == 1


def test_json_keys_are_stable():
    predictor = PredictorResult("ppm", 1.5, 0.25, 0.75, [ThresholdResult(0.3, 0.5, 0.125, None)])
    assert Evaluation(7, 3, 9, 0.375, [predictor], 5).to_dict() == {
        "trained_sessions": 7,
        "scored_sessions": 3,
        "scored_views": 9,
        "hit_rate": 0.375,
        "pattern_min_count": 5,
        "wait": None,
        "predictors": [
            {
                "name": "ppm",
                "hints_per_view": 1.5,
                "precision": 0.25,
                "waste": 0.75,
                "thresholds": [
                    {"threshold": 0.3, "hints_per_view": 0.5, "hit_rate": 0.125, "precision": None}
                ],
            }
        ],
    }
