"""The array operations that select training data, against plain Python."""

from collections import Counter

import numpy as np
import pytest

from graphmine_stream.hints.evidence import count_later_occurrences
from graphmine_stream.hints.model import select_most_viewed


@pytest.mark.parametrize("size", [0, 1, 63, 1_000])
def test_later_occurrences_are_counted(size):
    rng = np.random.default_rng(size)
    keys = (rng.integers(-1, 20, size) << 32 | rng.integers(0, 20, size)).tolist()
    expected = [keys[index + 1 :].count(key) for index, key in enumerate(keys)]
    assert count_later_occurrences(np.array(keys, np.int64)).tolist() == expected


@pytest.mark.parametrize("size", [0, 1, 63, 1_000])
def test_most_viewed_pages_are_ranked_by_count_then_first_view(size):
    pages = np.random.default_rng(size).integers(-1, 200, size, np.int32)
    counts = Counter(page for page in pages.tolist() if page >= 0)
    assert select_most_viewed(pages, 50).tolist() == [page for page, _ in counts.most_common(50)]
