"""When the hint model is fitted again."""

from types import SimpleNamespace

import pytest

from graphmine_daemon.services.hint_schedule import HintSchedule


def create_snapshot(session_count):
    return SimpleNamespace(window=SimpleNamespace(size=session_count))


@pytest.mark.parametrize(
    ("fitted_count", "new_count", "window_count", "is_backlog", "age_seconds", "expected"),
    [
        pytest.param(10**6, 2_000, 10**6, False, 30, True, id="many new sessions"),
        pytest.param(10**6, 2_000, 10**6, True, 30, False, id="a backlog is being read"),
        pytest.param(10**6, 2_000, 10**6, True, 300, True, id="an endless backlog"),
        pytest.param(0, 2_000, 2_000, True, 5, False, id="the first sessions of a short backlog"),
        pytest.param(0, 2_000, 2_000, True, 60, True, id="the first sessions of a long backlog"),
        pytest.param(0, 2_000, 2_000, False, 1, True, id="the end of a short backlog"),
        pytest.param(10**6, 3, 10**6, False, 30, False, id="few new sessions"),
        pytest.param(10**6, 3, 10**6, False, 300, True, id="few new sessions, old model"),
        pytest.param(1_000, 0, 500, False, 1, True, id="eviction"),
    ],
)
def test_fit_follows_the_change_and_waits_for_a_backlog(
    fitted_count, new_count, window_count, is_backlog, age_seconds, expected
):
    schedule = HintSchedule()
    assert schedule.is_fit_due(create_snapshot(fitted_count), fitted_count, True, 0)
    schedule.record_fit(create_snapshot(fitted_count), fitted_count, 0, cpu_seconds=0)
    snapshot, kept_count = create_snapshot(window_count), fitted_count + new_count
    assert schedule.is_fit_due(snapshot, kept_count, is_backlog, age_seconds) == expected


@pytest.mark.parametrize(
    ("cpu_seconds", "window_count", "age_seconds", "expected"),
    [
        pytest.param(2, 15_000, 17.9, False, id="over a tenth of a core"),
        pytest.param(2, 15_000, 18.1, True, id="a tenth of a core"),
        pytest.param(2, 20_000, 1, True, id="the window has doubled"),
        pytest.param(100, 15_000, 300, True, id="the maximum age"),
    ],
)
def test_fits_take_a_bounded_share_of_a_core(cpu_seconds, window_count, age_seconds, expected):
    schedule = HintSchedule()
    schedule.record_fit(create_snapshot(10_000), 10_000, 0, cpu_seconds)
    snapshot = create_snapshot(window_count)
    assert schedule.is_fit_due(snapshot, window_count, False, age_seconds) == expected
