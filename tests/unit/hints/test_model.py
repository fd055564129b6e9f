"""`HintModel`: accuracy, calibration, limits and argument validation."""

import itertools
import pickle
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphmine_stream.datatypes.sessions import Sessions
from graphmine_stream.errors import UserError
from graphmine_stream.hints import model as model_module
from graphmine_stream.hints.model import HintModel
from graphmine_stream.primitives.string_array import StringArray


def test_probabilities_include_session_end_even_for_sorted_input():
    model = HintModel.fit([["a", "b"]] * 600 + [["a", "c"]] * 200 + [["a"]] * 200)
    for whole in (True, False):
        probabilities = dict(model.predict(["a"], whole=whole))
        assert probabilities == pytest.approx({"b": 0.6, "c": 0.2}, abs=0.05)


def test_five_sessions_give_smoothed_probabilities():
    model = HintModel.fit([["a", "b"]] * 3 + [["a", "c"], ["a"]])
    pages, probabilities = zip(*model.predict(["a"]), strict=True)
    assert pages == ("b", "c")
    assert 0.45 < probabilities[0] < 0.7 and 0.1 < probabilities[1] < 0.3


def test_prediction_depends_on_previous_page():
    model = HintModel.fit([["a", "hub", "b"], ["x", "hub", "y"]] * 50)
    for whole in (True, False):
        assert dict(model.predict(["a", "hub"], whole=whole))["b"] > 0.9
        assert dict(model.predict(["x", "hub"], whole=whole))["y"] > 0.9
    assert dict(model.predict(["hub"], whole=False)) == pytest.approx({"b": 0.5, "y": 0.5}, abs=0.1)


def test_prediction_depends_on_page_outside_the_ngram():
    rng = random.Random(1)
    noise = [f"n{number}" for number in range(40)]
    sessions = [
        [*rng.sample(noise, 2), topic, *rng.sample(noise, 5), "hub", topic + "!"]
        for topic in rng.choices("pq", k=400)
    ]
    trail = ["n1", "q", "n2", "n3", "n4", "n5", "hub"]
    page, probability = HintModel.fit(sessions).predict(trail)[0]
    assert page == "q!" and probability > 0.7


def test_model_learns_that_pages_are_not_revisited():
    rng = random.Random(2)
    pages = [f"p{number}" for number in range(6)]
    model = HintModel.fit([rng.sample(pages, 6) for _ in range(2_000)])
    page, probability = model.predict(["p3", "p0", "p5", "p1", "p4"])[0]
    assert page == "p2" and probability > 0.8


def test_probabilities_are_calibrated_on_held_out_sessions():
    rng = random.Random(3)
    start_state, end_state = -1, 8
    weights = {
        (previous, current): [rng.random() ** 4 for _ in range(9)]
        for previous in range(start_state, end_state)
        for current in range(end_state)
    }

    def generate_session():
        pages = [start_state, rng.randrange(end_state)]
        while True:
            (page,) = rng.choices(range(9), weights[pages[-2], pages[-1]])
            if page in (end_state, pages[-1]):
                return list(map(str, pages[1:40]))
            pages.append(page)

    model = HintModel.fit(generate_session() for _ in range(3_000))
    results = np.array(
        [
            (probability, pages[end : end + 1] == [page])
            for pages in (generate_session() for _ in range(2_000))
            for end in range(1, len(pages) + 1)
            for page, probability in model.predict(pages[:end], 8)
        ]
    )
    for lower_bound in (0, 0.1, 0.2, 0.3, 0.4):
        in_bin = (results[:, 0] >= lower_bound) & (results[:, 0] < lower_bound + 0.1)
        predicted, observed = results[in_bin].mean(axis=0)
        assert observed == pytest.approx(predicted, abs=0.04)


@given(
    sessions=st.lists(st.lists(st.sampled_from("abcdefgh"), max_size=12), max_size=30),
    trail=st.lists(st.sampled_from("abcdxyz"), max_size=80),
    whole=st.booleans(),
)
def test_prediction_is_a_sorted_distribution_over_observed_successors(sessions, trail, whole):
    hints = HintModel.fit(sessions).predict(trail, 20, whole=whole)
    transitions = {pair for pages in sessions for pair in itertools.pairwise(pages)}
    successors = {target for source, target in transitions if [source] == trail[-1:] != [target]}
    probabilities = [probability for _, probability in hints]
    assert {page for page, _ in hints} == successors
    assert probabilities == sorted(probabilities, reverse=True)
    assert all(probability > 0 for probability in probabilities) and sum(probabilities) <= 1


def test_prediction_is_independent_of_page_ids():
    rng = np.random.default_rng(4)
    pages = (np.cumsum(rng.integers(1, 30, 3_000)) % 30).astype(np.int32)
    offsets, permutation = np.arange(0, 3_001, 6), rng.permutation(30).astype(np.int32)
    names = StringArray.from_strings(map(str, range(30)))
    permuted_names = StringArray.from_strings(map(str, np.argsort(permutation)))
    original = HintModel.fit_encoded(Sessions(pages, offsets), names)
    permuted = HintModel.fit_encoded(Sessions(permutation[pages], offsets), permuted_names)
    assert original.predict(["3", "7"], 20) == permuted.predict(["3", "7"], 20) != []


def test_training_uses_only_newest_views_and_most_viewed_pages(monkeypatch):
    monkeypatch.setattr(model_module, "MAX_TRAINING_VIEWS", 42)
    monkeypatch.setattr(model_module, "MAX_PAGE_COUNT", 2)
    model = HintModel.fit([["a", "old"]] * 100 + [["a", "new"]] * 20 + [["a", "rare"]])
    assert [page for page, _ in model.predict(["a"])] == ["new"]


def test_public_methods_accept_their_documented_keywords():
    model = HintModel.fit(sessions=[["a", "b"]] * 3 + [["a", "c"]])
    assert [page for page, _ in model.predict(trail=["a"], limit=1, whole=False)] == ["b"]


def test_invalid_arguments_raise_user_error():
    with pytest.raises(UserError, match="list of page names"):
        HintModel.fit(["/a", "/b"])
    with pytest.raises(UserError, match="must be str"):
        HintModel.fit([[1, 2]])
    with pytest.raises(UserError, match="list of page names"):
        HintModel.fit([]).predict("/a")
    with pytest.raises(UserError, match=r"limit: .* got -1"):
        HintModel.fit([]).predict(["/a"], -1)


def test_model_can_be_pickled_after_use():
    model = HintModel.fit([["a", "b"]] * 3)
    expected = model.predict(["a"])
    assert pickle.loads(pickle.dumps(model)).predict(["a"]) == expected != []
