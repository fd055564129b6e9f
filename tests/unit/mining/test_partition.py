"""The per-partition functions and the candidate set of the Partition algorithm."""

import numpy as np
import pytest

from graphmine_stream.datatypes.click_trees import ClickTrees
from graphmine_stream.errors import TooManyPatternsError
from graphmine_stream.mining.by_host import find_patterns_at_thresholds
from graphmine_stream.mining.partition.candidate_set import CandidateSet
from graphmine_stream.mining.partition.local import (
    MiningTask,
    TaskContext,
    find_lowest_threshold,
    mine_partition,
)
from graphmine_stream.mining.settings import MiningSettings
from tests.support.builders.arrays import (
    build_graph,
    build_sessions,
    build_trie,
    get_counts_by_path,
)
from tests.support.builders.sessions import build_closed_sessions


@pytest.mark.parametrize(("max_candidates", "expected_arcs"), [(1_000, []), (10, [1 << 32 | 3])])
def test_mine_partition_excludes_pairs_that_are_not_arcs_only_to_fit_its_budget(
    max_candidates, expected_arcs
):
    trees = ClickTrees.from_closed_sessions(build_closed_sessions([[1, 2, 3]] * 2), None)
    settings = MiningSettings(max_candidates=max_candidates)
    context = TaskContext(lambda data: data, build_graph([(1, 2), (2, 3)]), settings)
    patterns, excluded_arcs = mine_partition(context, MiningTask(trees, np.array([2, 2])))
    assert (patterns.trie.size, excluded_arcs.tolist()) == (7 - len(expected_arcs), expected_arcs)


@pytest.mark.parametrize("lowest_valid", [1, 3, 4, 7, 100])
def test_threshold_search_returns_the_lowest_that_fits_the_budget(lowest_valid):
    def mine_at_threshold(threshold):
        if threshold < lowest_valid:
            raise TooManyPatternsError
        return -threshold

    expected = max(3, lowest_valid)
    assert find_lowest_threshold(mine_at_threshold, 3) == (expected, -expected)


def test_candidate_ids_are_stable_across_rehashing():
    candidates = CandidateSet()
    small_trie, _ = build_trie([[5, 0], [0, 5]])
    large_trie, large_paths = build_trie([[page, 5] for page in range(500)])
    small_ids = candidates.add_patterns(small_trie)
    large_ids = candidates.add_patterns(large_trie)
    assert candidates.add_patterns(small_trie).tolist() == small_ids.tolist()
    paths = list(get_counts_by_path(candidates.trie))
    assert [paths[candidate_id] for candidate_id in large_ids] == large_paths


def test_budget_error_of_a_later_host_names_the_whole_budget():
    sessions, thresholds = build_sessions([[0, 1], [2, 3, 4], [2, 3, 4]]), np.array([1, 2, 2])
    with pytest.raises(TooManyPatternsError, match="more than 8 candidates at a count of 2"):
        find_patterns_at_thresholds(sessions, thresholds, None, MiningSettings(max_candidates=8))
