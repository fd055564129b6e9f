"""A session's arm follows the settings that it was served under."""

import json

from graphmine_stream.datatypes.attributes import UNKNOWN_BUCKET
from graphmine_stream.measurement.serving_history import (
    ARMS,
    MAX_PERIOD_COUNT,
    Experiment,
    ServingHistory,
)
from tests.support.builders.sessions import build_closed_sessions

SMALL, LARGE = Experiment("on", 0.05), Experiment("on", 0.5)
SHADOW, OFF = Experiment("shadow", 0.05), Experiment("off", 0.05)


def build_history(*periods):
    """Return the history of (start, end, experiment) tuples, after a round trip through JSON."""
    history = ServingHistory()
    for start, end, experiment in periods:
        for now in (*range(start, end, 100), end):
            history = history.record_experiment(experiment, now)
    return ServingHistory.from_json(json.loads(json.dumps(history.periods)))


def get_arm(history, start, end, bucket, experiment=None):
    part = build_closed_sessions([[0]], start=[start], end=[end], bucket=[bucket])
    return ARMS[history.assign_arms(part, experiment)[0]]


def test_later_holdout_relabels_no_session():
    history = build_history((1000, 2000, SMALL), (2000, 3000, LARGE))
    assert [get_arm(history, 1100, 1200, bucket) for bucket in (499, 500)] == ["holdout", "hints"]
    assert get_arm(history, 2100, 9000, 500) == "holdout"
    assert get_arm(history, 1100, 1200, 500, LARGE) == "unknown"


def test_session_outside_one_period_has_no_arm():
    history = build_history((1000, 2000, SMALL), (2000, 3000, LARGE))
    for start, end in ((900, 950), (999, 1100), (1900, 2100), (1900, 2000), (2000, 2100)):
        assert get_arm(history, start, end, 0) == "unknown"
    assert get_arm(history, 1100, 1200, UNKNOWN_BUCKET) == "unknown"
    assert get_arm(ServingHistory(), 1100, 1200, 0) == "unknown"


def test_shadow_and_off_sessions_are_not_labelled_as_served():
    history = build_history((0, 999, SMALL), (1000, 1999, SHADOW), (2000, 2999, OFF))
    assert [get_arm(history, start, start, 900) for start in (500, 1500, 2500)] == [
        *("hints", "unknown", "unknown")
    ]
    assert history.find_latest_experiment() == SHADOW
    assert get_arm(history, 1500, 1600, 900, SHADOW) == "hints"


def test_short_restart_continues_a_period_and_an_outage_does_not():
    history = build_history((0, 1000, SMALL), (1200, 2000, SMALL), (5000, 6000, SMALL))
    assert get_arm(history, 900, 1300, 900, SMALL) == "hints"
    assert get_arm(history, 3000, 3100, 900, SMALL) == "unknown"
    assert get_arm(history, 5100, 5200, 900, SMALL) == "hints"


def test_periods_are_bounded_and_ordered_when_the_clock_steps_back():
    history = build_history(
        *((9000 - step, 9000 - step, (SMALL, OFF)[step % 2]) for step in range(300))
    )
    starts = [period.start for period in history.periods]
    assert (len(starts), starts) == (MAX_PERIOD_COUNT, sorted(starts))
