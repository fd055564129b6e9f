"""The `auto` algorithm against the reference implementation."""

from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphmine_stream.datatypes.sessions import Sessions
from graphmine_stream.errors import TooManyPatternsError
from graphmine_stream.mining.algorithms import find_patterns
from graphmine_stream.mining.settings import MiningSettings
from graphmine_stream.mining.stats import MiningStats
from graphmine_stream.mining.support_counter import count_support
from tests.support.builders.arrays import build_sessions, get_counts_by_path
from tests.support.mining import CONTAINMENTS, mine_counts
from tests.support.reference.mining import collect_arcs, find_frequent_patterns

PAGE_IDS = st.sampled_from([0, 1, 2, 3, 70, 9_999_999])


def generate_zipf_sessions(seed, session_count, max_length, page_count):
    """Return `session_count` sessions of Zipf-distributed pages, plus half as many duplicates."""
    rng = Random(seed)
    weights = [1 / rank for rank in range(1, page_count + 1)]
    sessions = [
        rng.choices(range(page_count), weights, k=rng.randint(0, max_length))
        for _ in range(session_count)
    ]
    return sessions + rng.choices(sessions[: session_count // 4 + 1], k=session_count // 2)


@pytest.mark.parametrize("containment", CONTAINMENTS)
@given(
    st.lists(st.lists(PAGE_IDS, max_size=9), max_size=12),
    st.integers(1, 4),
    st.none() | st.sets(st.tuples(PAGE_IDS, PAGE_IDS), max_size=30),
    st.integers(0, 4),
    st.integers(1, 3),
)
def test_patterns_match_reference(containment, sessions, min_count, arcs, max_length, thread_count):
    expected = find_frequent_patterns(sessions, min_count, containment, arcs, max_length)
    options = {"containment": containment, "max_length": max_length, "thread_count": thread_count}
    assert mine_counts("auto", sessions, min_count, arcs, **options) == expected


@pytest.mark.parametrize("thread_count", [1, 3])
@pytest.mark.parametrize("containment", CONTAINMENTS)
@pytest.mark.parametrize(
    ("session_count", "session_length", "page_count", "min_count", "max_length"),
    [(600, 6, 900, 3, 0), (150, 12, 5, 12, 0), (12, 200, 70, 14, 4), (4, 700, 25, 4, 3)],
    ids=["sparse", "dense", "multi-word rows", "long"],
)
def test_larger_inputs_match_reference(
    session_count, session_length, page_count, min_count, max_length, containment, thread_count
):
    sessions = generate_zipf_sessions(session_length, session_count, session_length, page_count)
    arcs = {arc for arc in collect_arcs(sessions) if sum(arc) % 5}
    expected = find_frequent_patterns(sessions, min_count, containment, arcs, max_length)
    options = {"containment": containment, "max_length": max_length, "thread_count": thread_count}
    assert mine_counts("auto", sessions, min_count, arcs, **options) == expected


@pytest.mark.parametrize("gap", [61, 62, 63, 64, 126, 127, 128, 300])
def test_occurrences_cross_bitmap_word_boundaries(gap):
    sessions = [[0, *[1] * gap, 2, 3], [1] * gap + [0, 2, 3], [0, 2, *[1] * gap, 3], [3, 2]]
    expected = find_frequent_patterns(sessions, 1, "sequence", max_length=4)
    assert mine_counts("auto", sessions, 1, containment="sequence", max_length=4) == expected


def test_row_weights_equal_modulo_64_use_separate_words():
    sessions = [[0, 1, 2, 3]] * 65 + [[0, 1, 3, 2]] + [[0, 2, 1, 3]] * 129
    expected = find_frequent_patterns(sessions, 60, "sequence")
    assert mine_counts("auto", sessions, 60, containment="sequence") == expected


@pytest.mark.parametrize("containment", CONTAINMENTS)
def test_max_candidates_limits_the_exact_pattern_count(containment):
    sessions = generate_zipf_sessions(1, 40, 8, 10)
    expected = find_frequent_patterns(sessions, 2, containment)
    options = {"containment": containment, "max_candidates": len(expected)}
    assert mine_counts("auto", sessions, 2, **options) == expected
    options["max_candidates"] -= 1
    with pytest.raises(TooManyPatternsError, match="raise min_count"):
        mine_counts("auto", sessions, 2, **options)


@pytest.mark.parametrize("max_length", [8, 0])
@pytest.mark.parametrize("containment", ["subpath", "sequence"])
def test_identical_long_sessions_exceed_the_budget_at_bounded_cost(containment, max_length):
    settings = MiningSettings(containment=containment, max_length=max_length)
    stats = MiningStats()
    with pytest.raises(TooManyPatternsError):
        find_patterns(build_sessions([range(200)] * 50), None, 5, settings, stats)
    assert stats.operation_count < 10 * settings.max_candidates


def test_pattern_can_have_a_million_pages():
    settings = MiningSettings(containment="sequence", max_length=0)
    trie = find_patterns(build_sessions([[7] * 1_000_000]), None, 1, settings)
    assert trie.parent.tolist() == list(range(-1, 999_999))


@pytest.mark.parametrize("thread_count", [1, 2])
def test_search_of_many_tasks_matches_support_counter(thread_count):
    rng = np.random.default_rng(1)
    lengths = rng.poisson(12, 60_000)
    sessions = Sessions.from_lengths(rng.zipf(1.2, lengths.sum()).astype(np.int32), lengths)
    sessions.pages[:] %= 5000
    settings = MiningSettings(containment="sequence", algorithm="auto")
    trie = find_patterns(sessions, None, 150, settings, thread_count=thread_count)
    assert (count_support(trie, sessions, "sequence") == trie.counts).all()
    counts = get_counts_by_path(trie)
    assert len(counts) > 2000
    # If a task were lost, the suffix of some pattern would be missing.
    assert all(path[1:] in counts for path in counts if len(path) > 1)


@pytest.mark.parametrize("seed", range(12))
def test_pruned_search_matches_level_wise_on_mixed_row_lengths(seed):
    rng = Random(seed)
    page_count = rng.choice([6, 30, 90])  # above 64, pages share the bits of a page mask
    sessions = [
        rng.choices(range(page_count), k=rng.choice([2, 9, 40, 63, 64, 130, 260]))
        for _ in range(20)
    ]
    arcs = {arc for arc in collect_arcs(sessions) if rng.random() < 0.5}
    options = {"containment": ["subpath", "sequence"][seed % 2]}
    options["max_length"] = 3 if page_count > 64 else 4
    min_count = max(3, sum(len(session) > page_count for session in sessions) - 1)
    expected = mine_counts("level-wise", sessions, min_count, arcs, **options)
    assert max(map(len, expected)) > 1
    for thread_count in (1, 3):
        options["thread_count"] = thread_count
        assert mine_counts("auto", sessions, min_count, arcs, **options) == expected


def test_extension_of_an_infrequent_sibling_is_not_counted():
    sessions, stats = build_sessions([range(10)] * 2), MiningStats()
    trie = find_patterns(sessions, None, 2, MiningSettings(max_length=0), stats)
    assert trie.size == 2**10 - 1
    assert stats.candidate_count == trie.size + 45  # only the descending pairs are infrequent


def test_threads_that_share_bitmaps_respect_the_budget():
    sessions, options = [list(range(8))] * 2, {"thread_count": 3, "max_candidates": 255}
    assert len(mine_counts("auto", sessions, 2, **options)) == 255
    for max_candidates in (254, 36, 35, 7):
        with pytest.raises(TooManyPatternsError):
            mine_counts("auto", sessions, 2, thread_count=3, max_candidates=max_candidates)
