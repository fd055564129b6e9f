"""The latest state that a service publishes to HTTP, MQTT and metrics."""

import copy
import time
from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import Self

from graphmine_stream.pipeline.stats import PipelineStats
lazy from graphmine_daemon.config.schema import Config
lazy from graphmine_stream.hints.policy import HintPolicy
lazy from graphmine_stream.measurement.report import PrefetchReport
lazy from graphmine_stream.parsing.visitor_hasher import VisitorHasher
lazy from graphmine_stream.pipeline.live_state import LiveHintState
lazy from graphmine_stream.pipeline.snapshot import Snapshot


class Role(StrEnum):
    """The values of `run --role`."""

    SINGLE = "single"
    READER = "reader"
    MINER = "miner"


class RuntimeStatus:
    """The current snapshot, counts and connection states. Times are Unix time in seconds.

    Each value has one writer, which replaces it and never mutates it, so any thread can read
    without a lock.
    """

    def __init__(self, role: Role = Role.SINGLE, config: Config | None = None) -> None:
        # SIGHUP replaces it, so read `hints`, `metrics` and `funnels` from here at each use.
        self.config = config or Config()
        self._reload_listeners: list[Callable[[], None]] = []
        self._role = role
        self._snapshot: Snapshot | None = None
        # Set once ingest runs. A miner that lacks its readers' key has no hasher.
        self.live_hints: tuple[LiveHintState, VisitorHasher | None] | None = None
        self.backoff_causes: tuple[str, ...] = ()  # why immediate prefetches are suspended
        self.lacks_cookie_header = False  # recent requests for rules suggest that a proxy drops it
        self.lacks_visitor_header = False  # the same, for Graphmine-Visitor
        self._verified_at: float | None = None
        self._checkpointed_at: float | None = None
        self._counts = PipelineStats()
        self._is_caught_up = False
        self._lag: Mapping[str, int] = {}
        self._is_connected = False
        self._is_mqtt_connected: bool | None = None
        self.funnel_totals: Mapping[tuple[str, str], int] = {}  # by (funnel, step)
        self.prefetch_totals: Mapping[str, int] = {}  # see `measurement.totals`
        self.prefetch_report: PrefetchReport | None = None
        self.cluster_problem: str | None = None  # why `cluster.scheduler` cannot run tasks

    @property
    def role(self) -> Role:
        return self._role

    @property
    def snapshot(self) -> Snapshot | None:
        """The latest snapshot; None until the first verification."""
        return self._snapshot

    @property
    def hints(self) -> HintPolicy | None:
        """The latest snapshot's hints; None until the first model has been fitted."""
        return self._snapshot.hints if self._snapshot else None

    @property
    def verified_at(self) -> float | None:
        """When the snapshot was last known to match the window."""
        return self._verified_at

    @property
    def checkpointed_at(self) -> float | None:
        """When this process last wrote a checkpoint."""
        return self._checkpointed_at

    @property
    def counts(self) -> PipelineStats:
        return self._counts

    @property
    def is_caught_up(self) -> bool:
        """Whether `counts` includes every line that the source had."""
        return self._is_caught_up

    @property
    def lag(self) -> Mapping[str, int]:
        """Unread input by stream: messages of a Kafka partition, or bytes of a file."""
        return self._lag

    @property
    def is_connected(self) -> bool:
        """Whether the source is reachable."""
        return self._is_connected

    @property
    def is_mqtt_connected(self) -> bool | None:
        """Whether the MQTT broker is reachable; None while MQTT is disabled."""
        return self._is_mqtt_connected

    def add_reload_listener(self, listener: Callable[[], None]) -> None:
        """Call `listener` on the event loop after each `publish_config`."""
        self._reload_listeners.append(listener)

    def publish_config(self, config: Config) -> None:
        """Replace `config` with a reloaded one, and notify the listeners."""
        self.config = config
        for listener in self._reload_listeners:
            listener()

    def publish_snapshot(self, snapshot: Snapshot | None, verified_at: float | None = None) -> None:
        """Replace the snapshot. `verified_at` defaults to the current time."""
        self._snapshot = snapshot
        self.record_verification(verified_at)

    def record_verification(self, verified_at: float | None = None) -> None:
        """Record that the snapshot matched the window at `verified_at` (default: now)."""
        self._verified_at = time.time() if verified_at is None else verified_at

    def record_checkpoint(self, checkpointed_at: float | None = None) -> None:
        """Record that a checkpoint was written at `checkpointed_at` (default: now)."""
        self._checkpointed_at = time.time() if checkpointed_at is None else checkpointed_at

    def publish_counts(self, counts: PipelineStats, *, is_caught_up: bool = False) -> None:
        """Replace the counts. The caller must not mutate `counts` afterwards."""
        self._counts = counts
        self._is_caught_up = is_caught_up

    def set_source_state(self, lag: Mapping[str, int], *, is_connected: bool) -> None:
        self._lag = dict(lag)
        self._is_connected = is_connected

    def set_mqtt_connected(self, is_connected: bool) -> None:
        self._is_mqtt_connected = is_connected

    def copy(self) -> Self:
        """Return a point-in-time copy that later updates do not affect."""
        return copy.copy(self)
