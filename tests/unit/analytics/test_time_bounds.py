"""Two time bounds never differ by fewer clients than the privacy threshold."""

from datetime import UTC, datetime
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphmine_stream.analytics.selection import select_baseline
from graphmine_stream.analytics.time_bounds import round_time_bound
from tests.support.builders.query_sessions import (
    build_query_window,
    create_session,
    select_from_window,
)

MIN_CLIENT_COUNT = 3


@given(st.lists(st.tuples(st.integers(50, 130), *[st.integers(0, 9)] * 2), min_size=1, max_size=40))
def test_rounded_bounds_differ_by_enough_clients(sessions):
    table = np.array(sorted(sessions))
    starts, clients = 300 * table[:, 0], table[:, 1:]
    bounds = 300 * np.arange(46, 135, 0.5)
    rounded = [round_time_bound(bound, starts, clients, MIN_CLIENT_COUNT) for bound in bounds]
    assert (rounded <= bounds).all()
    assert not np.remainder(rounded, 900).any()
    indices = sorted(set(np.searchsorted(starts, rounded)))
    for first, last in pairwise(indices):
        client_count = min(len(set(column)) for column in clients[first:last].T)
        assert client_count >= MIN_CLIENT_COUNT or last - first == len(starts)


@pytest.mark.parametrize("period_seconds", [900, 3_600, 86_400])
def test_whole_periods_with_enough_clients_are_not_rounded(period_seconds):
    starts = np.arange(1, 100 * period_seconds, period_seconds // 4)
    for bound in range(0, 100 * period_seconds, period_seconds):
        assert round_time_bound(bound, starts, starts[:, None], MIN_CLIENT_COUNT) == bound


def format_time(quarter_hours):
    return datetime.fromtimestamp(900 * quarter_hours, UTC).isoformat()


def select_since(quarter_hours):
    sessions = [
        create_session("/", start=900 * index, device="desktop" if index % 4 else "mobile")
        for index in range(60)
    ]
    conditions = "device=mobile", f"since={format_time(quarter_hours)}"
    window = build_query_window(sessions, [25])
    return select_from_window(window, *conditions, hidden=(), min_client_count=MIN_CLIENT_COUNT)


def test_rounding_counts_only_the_sessions_that_satisfy_the_conditions():
    counts = sorted({select_since(quarter_hours).session_count for quarter_hours in range(45)})
    assert len(counts) > 2
    assert np.diff(counts).min() >= MIN_CLIENT_COUNT


@pytest.mark.parametrize("quarter_hours", range(0, 45, 5))
def test_rest_contains_no_session_that_satisfies_the_conditions(quarter_hours):
    baseline = select_baseline(select_since(quarter_hours), "rest", format_time(quarter_hours))
    starts = np.concatenate([part.start for part in baseline.parts])
    assert (starts // 900 % 4).all()
