"""`OriginMonitor`: when immediate prefetches are suspended, and when they resume."""

import copy
import logging

import numpy as np
import pytest

from graphmine_daemon.runtime.status import RuntimeStatus
from graphmine_daemon.services.hint_backoff import update_backoff
from graphmine_stream.datatypes.requests import RequestKind, Requests
from graphmine_stream.hints.backoff import OriginMonitor
from graphmine_stream.hints.settings import HintSettings

START_SECONDS = 1_800_000_000


class Traffic:
    """Feeds a monitor one batch of new clients at a time, on a simulated clock."""

    def __init__(self):
        self.monitor, self.now, self._next_client = OriginMonitor(5), START_SECONDS, 0

    def send_batch(self, kind, count, *, seconds=10, age_seconds=0, **columns):
        """Advance the clock by `seconds`, add `count` requests, and return the causes."""
        self.now += seconds
        self._next_client += count
        columns = {
            "time": (self.now - age_seconds) * 1000,
            "client": np.arange(self._next_client - count, self._next_client),
            "kind": kind,
            **dict.fromkeys(("visitor", "page", "referrer", "referrer_host"), 0),
            **columns,
        }
        arrays = {name: np.broadcast_to(value, count) for name, value in columns.items()}
        self.monitor.record_requests(Requests.from_columns(**arrays), self.now)
        return self.monitor.list_causes(self.now)

    def send_failures(self, count, status=503, **options):
        return self.send_batch(RequestKind.FAILED_PREFETCH, count, status=status, **options)

    def send_views(self, count, server_ms, **options):
        return self.send_batch(RequestKind.VIEW, count, server_ms=server_ms, **options)


@pytest.fixture
def traffic():
    return Traffic()


@pytest.mark.parametrize(
    ("count", "options", "expected"),
    [
        (7, {}, ("failures",)),
        (7, {"status": 429}, ("failures",)),
        (6, {}, ()),
        (99, {"status": 302}, ()),
        (999, {"client": 7_000}, ()),
        (99, {"age_seconds": 600}, ()),
    ],
)
def test_a_quarter_of_recent_clients_must_fail(traffic, count, options, expected):
    traffic.send_batch(RequestKind.PREFETCH, 20, status=200)
    assert traffic.send_failures(count, **options) == expected


def test_failures_need_the_minimum_of_clients(traffic):
    assert (traffic.send_failures(4), traffic.send_failures(1)) == ((), ("failures",))


def test_suspension_ends_without_traffic_and_doubles_while_it_recurs(traffic):
    for gap_seconds, duration in ((0, 60), (100, 120), (200, 240), (2_000, 60)):
        traffic.send_failures(9, seconds=gap_seconds)
        assert traffic.monitor.list_causes(traffic.now + duration - 1)
        assert not traffic.monitor.list_causes(traffic.now + duration)


def test_slowdown_lasts_until_the_origin_recovers(traffic):
    traffic.send_views(200, 80, age_seconds=3_000)
    assert not traffic.send_views(30, 150)
    assert all(traffic.send_views(30, 900) == ("response_time",) for _ in range(200))
    assert not [traffic.send_views(30, 80) for _ in range(12)][-1]


def test_lasting_slowdown_becomes_the_baseline(traffic):
    traffic.send_views(200, 80)
    is_suspended = [bool(traffic.send_views(30, 900, seconds=60)) for _ in range(90)]
    assert all(is_suspended[5:60]) and not any(is_suspended[70:])
    assert traffic.send_views(90, 5_000)


def test_one_slow_client_is_no_slowdown(traffic):
    traffic.send_views(200, 80, age_seconds=3_000)
    assert not traffic.send_views(999, 9_000, client=7_000)


@pytest.mark.parametrize("hit_share", [0, 0.5, 0.9])
def test_steady_mix_of_cache_hits_and_misses_is_no_slowdown(traffic, hit_share):
    generator = np.random.default_rng(1)
    for _ in range(1_000):
        is_miss = generator.random(5) >= hit_share
        assert not traffic.send_views(5, (generator.lognormal(5.5, 0.8, 5) * is_miss).astype(int))


def test_changes_are_published_and_logged_once(traffic, caplog):
    caplog.set_level(logging.INFO)
    status, history = RuntimeStatus(), []
    traffic.send_failures(9)
    for seconds in (0, 1, 61, 62):
        update_backoff(traffic.monitor, status, traffic.now + seconds)
        history.append(status.backoff_causes)
    assert history == [("failures",), ("failures",), (), ()]
    assert [record.levelname for record in caplog.records] == ["WARNING", "INFO"]
    status.config = copy.replace(status.config, hints=HintSettings(backoff=False))
    update_backoff(traffic.monitor, status, traffic.now)
    assert not status.backoff_causes
