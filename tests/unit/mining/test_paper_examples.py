"""The papers' worked examples, and the costs that distinguish the algorithms."""

from itertools import pairwise

import numpy as np
import pytest

from graphmine_stream.datatypes.pattern_trie import PatternTrie
from graphmine_stream.mining.apriori.candidate_trie import CandidateTrie
from graphmine_stream.mining.frequent_pages import MiningContext
from graphmine_stream.mining.settings import MiningSettings
from graphmine_stream.mining.stats import MiningStats
from graphmine_stream.mining.vertical.id_lists import build_page_lists, join_lists
from tests.support.builders.arrays import build_graph, build_sessions, get_counts_by_path
from tests.support.mining import REFERENCE_ALGORITHM_NAMES, measure_mining, mine_counts


def parse_paths(text):
    """Convert text such as "AB CA" to tuples of page ids."""
    return [tuple("ABCDE".index(letter) for letter in path) for path in text.split()]


# Nanopoulos and Manolopoulos, Figures 1 and 3.
ARCS = parse_paths("AB AC BC BD CA DC DE EB EC")
SESSIONS = parse_paths("ABC BDECA CAB DCA BCA")

CHAIN_SESSIONS = [range(6)] * 4
CHAIN_ARCS = list(pairwise(range(6)))


@pytest.mark.parametrize("algorithm", REFERENCE_ALGORITHM_NAMES)
def test_figure_3_frequent_paths(algorithm):
    paths = parse_paths("A B C D AB BC CA DC BCA DCA")
    expected = dict(zip(paths, [5, 4, 5, 2, 2, 3, 4, 2, 2, 2], strict=True))
    assert mine_counts(algorithm, SESSIONS, 2, ARCS) == expected


@pytest.mark.parametrize("by_join", [False, True])
def test_figure_3_candidates(by_join):
    trie = CandidateTrie(
        MiningContext(
            build_sessions(SESSIONS), build_graph(ARCS), 2, MiningSettings(), MiningStats()
        )
    )
    for expected in ("AB AC BC BD CA DC", "ABC BCA CAB DCA", ""):
        candidates = trie.extend_nodes(trie.get_open_level(), by_join)
        paths = list(get_counts_by_path(PatternTrie(*trie.nodes[:3])))
        # The figure counts ABC, although Lemma 4 prunes it: AC is a path, and is infrequent.
        assert [paths[node] for node in candidates] == parse_paths(expected.replace("ABC", ""))
        trie.count_candidates()


def test_figure_3_takes_three_passes():
    stats = measure_mining("level-wise", SESSIONS, 2, ARCS)
    assert (stats.pass_count, stats.candidate_count) == (3, 5 + 6 + 3)


def build_id_list(pairs):
    """Encode (session, timestamp) pairs as an id-timestamp list."""
    return np.array([session << 32 | timestamp for session, timestamp in sorted(pairs)], np.int64)


def run_join(left, right, contiguous=False):
    """Return the joined list as (session, timestamp) pairs, and its number of sessions."""
    output = np.empty_like(right)
    entry_count, session_count = join_lists.py_func(left, right, contiguous, output)
    return [divmod(entry, 1 << 32) for entry in output[:entry_count].tolist()], session_count


@pytest.fixture
def table_1():
    """The list of each page. Bayır, Toroslu and Coşar number sessions and timestamps from 1."""
    sessions = build_sessions([[1, 2, 4, 1, 3], [4, 3, 1, 2], [3, 4, 1]])
    entries, offsets = build_page_lists(sessions, 5)
    return np.split(entries + (1 << 32 | 1), offsets[1:-1])


def test_table_1_page_lists(table_1):
    assert table_1[1].tolist() == build_id_list([(1, 1), (1, 4), (2, 3), (3, 3)]).tolist()
    assert table_1[2].tolist() == build_id_list([(1, 2), (2, 4)]).tolist()
    assert table_1[3].tolist() == build_id_list([(1, 5), (2, 2), (3, 1)]).tolist()
    assert table_1[4].tolist() == build_id_list([(1, 3), (2, 1), (3, 2)]).tolist()


def test_table_2_pair_list(table_1):
    assert run_join(table_1[3], table_1[1]) == ([(2, 3), (3, 3)], 2)
    assert run_join(table_1[3], table_1[1], contiguous=True) == ([(2, 3)], 1)


def test_tables_3_and_4_join_within_a_class():
    left = build_id_list([(2, 6), (5, 12), (4, 3), (9, 10)])
    right = build_id_list([(2, 16), (6, 4), (9, 7)])
    assert run_join(left, right) == ([(2, 16)], 1)


@pytest.mark.parametrize(
    ("algorithm", "pass_count"),
    [
        ("level-wise", 6),
        ("gsp", 6),
        ("phase-merging", 2),
        ("selective", 3),
        ("spade", 2),
        ("dfs", 1),
    ],
)
def test_pass_count_on_a_chain(algorithm, pass_count):
    assert measure_mining(algorithm, CHAIN_SESSIONS, 4, CHAIN_ARCS).pass_count == pass_count


def test_selective_extends_a_border_path_that_proves_frequent():
    # Page 1 mostly leads to page 6, so every path through 1 → 2 is estimated to be infrequent.
    sessions, arcs = CHAIN_SESSIONS + [[1, 6]] * 20, [*CHAIN_ARCS, (1, 6)]
    assert mine_counts("selective", sessions, 4, arcs)[0, 1, 2, 3, 4, 5] == 4
    assert measure_mining("selective", sessions, 4, arcs).pass_count > 3


def test_selective_confidence_ignores_exits_as_in_equation_1():
    sessions = CHAIN_SESSIONS + [[1]] * 20
    assert measure_mining("selective", sessions, 4, CHAIN_ARCS).pass_count == 3


def test_phase_merging_counts_candidates_that_level_wise_prunes():
    sessions = [*CHAIN_ARCS * 4, range(6)]
    assert measure_mining("level-wise", sessions, 4, CHAIN_ARCS).candidate_count == 6 + 5 + 4
    assert measure_mining("phase-merging", sessions, 4, CHAIN_ARCS).candidate_count == 21


def test_equivalence_classes_and_frequent_pairs_reduce_joins():
    sessions = [range(6)] * 4 + [[page] for page in range(6, 30)] * 4
    spade_cost, bfs_cost, dfs_cost = (
        measure_mining(algorithm, sessions, 4, containment="sequence").operation_count
        for algorithm in ("spade", "bfs", "dfs")
    )
    assert spade_cost < bfs_cost < dfs_cost
