"""Snapshots and hint fits during and after a backlog."""

import asyncio
import contextlib
import copy
import threading
from random import Random

import pytest

from graphmine_daemon.config.loader import apply_overrides
from graphmine_daemon.config.schema import Config
from graphmine_daemon.runtime.counters import Counters
from graphmine_daemon.runtime.health import HealthChecks
from graphmine_daemon.runtime.status import RuntimeStatus
from graphmine_daemon.services import hint_schedule, mining_scheduler
from graphmine_daemon.services.ingest import IngestProgress
from graphmine_daemon.services.mining_scheduler import MiningScheduler
from graphmine_stream.hints.settings import HintSettings
from graphmine_stream.pipeline.ingest import Pipeline
from graphmine_stream.pipeline.snapshot_builder import SnapshotBuilder
from graphmine_stream.settings import Duration
from tests.support.builders.requests import NOW_SECONDS, build_batch, generate_requests
from tests.support.servers.polling import wait_until_async

TIMEOUT_SECONDS = 600  # the first snapshot may compile kernels


class SchedulerDriver:
    """A running scheduler. `fitted_sizes` has the session count of each hint fit."""

    def __init__(self, config):
        self.status, self.fitted_sizes = RuntimeStatus(config=config), []
        self._pipeline, self._rng = Pipeline(config.sessions, None), Random(1)
        progress = IngestProgress(0, 0, is_caught_up=False)
        self.scheduler = MiningScheduler(
            config, self._freeze_window, progress, self.status, Counters(), HealthChecks()
        )

    async def _freeze_window(self):
        return self._pipeline.freeze_window()

    def add_sessions(self, is_caught_up, session_count=200):
        """Close more sessions, report the progress, and return the window's session count."""
        requests = generate_requests(self._rng, session_count, 4, 40)
        self._pipeline.ingest_batch(build_batch(requests), "", NOW_SECONDS)
        self._pipeline.close_all_sessions()
        window_count = self._pipeline.get_stats().window_sessions
        self.scheduler.update_progress(IngestProgress(window_count, 0, is_caught_up))
        return window_count


@pytest.fixture
async def driver(tmp_path, monkeypatch):
    overrides = {
        "state": {"directory": tmp_path},
        "sessions": {"drop_bots": False},
        "window": {"verify_interval": Duration("1h")},  # no test reaches a regular verification
    }
    driver = SchedulerDriver(apply_overrides(Config(), overrides))

    def record_fit(_, snapshot, settings):
        driver.fitted_sizes.append(snapshot.window.size)
        return snapshot

    monkeypatch.setattr(SnapshotBuilder, "fit_hints", record_fit)
    monkeypatch.setattr(mining_scheduler, "FIRST_VERIFY_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(hint_schedule, "MAX_MODEL_AGE_SECONDS", 3 * TIMEOUT_SECONDS)
    task = asyncio.create_task(driver.scheduler.run())
    await wait_until_async(lambda: driver.fitted_sizes == [0], TIMEOUT_SECONDS)
    yield driver
    task.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await task


async def test_short_backlog_is_fitted_once_with_all_its_sessions(driver, monkeypatch):
    monkeypatch.setattr(hint_schedule, "MAX_EMPTY_MODEL_AGE_SECONDS", 3 * TIMEOUT_SECONDS)
    first_count = driver.add_sessions(is_caught_up=False)
    await wait_until_async(lambda: driver.status.snapshot.window.size, TIMEOUT_SECONDS)
    final_count = driver.add_sessions(is_caught_up=True, session_count=10)
    assert first_count < final_count < 1.5 * first_count
    await wait_until_async(lambda: len(driver.fitted_sizes) > 1, TIMEOUT_SECONDS)
    assert driver.fitted_sizes == [0, final_count]


async def test_long_backlog_gets_patterns_and_hints_before_its_end(driver, monkeypatch):
    monkeypatch.setattr(hint_schedule, "MAX_EMPTY_MODEL_AGE_SECONDS", 0.3)
    session_count = driver.add_sessions(is_caught_up=False)
    await wait_until_async(lambda: len(driver.fitted_sizes) > 1, TIMEOUT_SECONDS)
    assert driver.fitted_sizes == [0, session_count] and session_count > 0


async def test_unchanged_window_is_neither_mined_nor_fitted_again(driver, monkeypatch):
    session_count = driver.add_sessions(is_caught_up=True)
    await wait_until_async(lambda: session_count in driver.fitted_sizes, TIMEOUT_SECONDS)
    calls, verified_at = [], driver.status.verified_at
    for name in ("mine_partitions", "build_snapshot", "fit_hints"):
        monkeypatch.setattr(SnapshotBuilder, name, lambda *_, name=name: calls.append(name))
    monkeypatch.setattr(hint_schedule, "MAX_MODEL_AGE_SECONDS", 0)
    monkeypatch.setattr(MiningScheduler, "_is_verification_due", lambda _: True)
    await wait_until_async(lambda: calls or driver.status.verified_at > verified_at + 0.5, 60)
    assert calls == []


async def test_reload_causes_a_fit_only_if_it_changes_the_hint_settings(driver):
    status = driver.status
    status.publish_config(copy.replace(status.config))
    await asyncio.sleep(0.2)
    assert driver.fitted_sizes == [0]
    status.publish_config(copy.replace(status.config, hints=HintSettings(limit=1)))
    await wait_until_async(lambda: driver.fitted_sizes == [0, 0], TIMEOUT_SECONDS)


async def test_patterns_are_published_during_a_hint_fit(driver, monkeypatch):
    is_started, is_released = threading.Event(), threading.Event()

    def block_fit(_, snapshot, settings):
        is_started.set()
        is_released.wait()
        return snapshot

    monkeypatch.setattr(SnapshotBuilder, "fit_hints", block_fit)
    try:
        driver.add_sessions(is_caught_up=True)
        await wait_until_async(is_started.is_set, TIMEOUT_SECONDS)
        session_count = driver.add_sessions(is_caught_up=True)
        await wait_until_async(lambda: driver.status.snapshot.window.size == session_count, 120)
        assert driver.status.snapshot.confirmed_count > 0
    finally:
        is_released.set()
