"""`count_sections` against the reference implementation."""

from hypothesis import given
from hypothesis import strategies as st

from graphmine_stream.mining.algorithms import find_patterns
from graphmine_stream.mining.section_counter import count_sections
from graphmine_stream.mining.settings import MiningSettings
from tests.support.builders.arrays import build_sessions, get_counts_by_path
from tests.support.reference.mining import count_support


@given(
    st.lists(st.lists(st.integers(0, 3), max_size=9), max_size=10),
    st.integers(1, 3),
    st.integers(4080, 4100) | st.just(0),
)
def test_counts_match_reference(sessions, min_count, padding_length):
    # The padding moves the other sessions across the boundary between two blocks.
    settings = MiningSettings(containment="sequence", max_length=5)
    trie = find_patterns(build_sessions(sessions), None, min_count, settings)
    counts = count_sections(trie, build_sessions([[4] * padding_length, *sessions]), 5)
    for path, count in get_counts_by_path(trie._replace(counts=counts)).items():
        assert count == count_support(sessions, path, "section")
