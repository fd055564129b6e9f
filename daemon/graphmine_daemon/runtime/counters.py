"""Monotonic counters and stage timers of one process. They are not checkpointed."""

import contextlib
import copy
import itertools
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from enum import StrEnum
from typing import Self

from graphmine_stream.hints.arms import Arm


class Stage(StrEnum):
    """Timed processing stages. The values are the metric label `stage`."""

    PARSE = "parse"
    SESSIONS = "sessions"
    MINE = "mine"
    VERIFY = "verify"
    HINTS = "hints"
    CHECKPOINT = "checkpoint"


class Limit(StrEnum):
    """The limits that the daemon enforces. The values are the metric label `limit`.

    The library counts its own limits in the pipeline's counts.
    """

    HTTP_CONNECTIONS = "http_connections"
    HTTP_QUERIES = "http_queries"
    HTTP_SCRAPES = "http_scrapes"
    HTTP_SLOW_CLIENTS = "http_slow_clients"
    MQTT_LIVE_QUEUE = "mqtt_live_queue"
    MQTT_RETAINED_PAGES = "mqtt_retained_pages"
    UNMINED_PARTITIONS = "unmined_partitions"
    MAX_CANDIDATES = "mining.max_candidates"


class MqttMessageType(StrEnum):
    """Types of published MQTT message. The values are the metric label `kind`."""

    RETAINED = "retained"
    CLEARED = "cleared"
    LIVE = "live"
    DENIED = "denied"  # any of the above that the broker refused


class RulesContent(StrEnum):
    """What a response of /speculation-rules holds. The values are the metric label `content`."""

    NONE = "none"
    FIRST_TIER = "first_tier"  # only the pointer-down rule
    SITE = "site"  # also the site's hover rules
    HINTS = "hints"  # also hints for the current page


class Counters:
    """Counters keyed by label value. Each property returns a copy.

    Worker threads may call `time_stage` (one thread per stage) and `set_hint_scores`, neither of
    which resizes a shared dict. Every other method is for the event loop only.
    """

    def __init__(self) -> None:
        self._stage_runs = Counter({stage.value: 0 for stage in Stage})
        self._stage_seconds = {stage.value: 0.0 for stage in Stage}
        self._limits_reached: Counter[str] = Counter()
        self._mqtt_messages: Counter[str] = Counter()
        self._hint_scores: Counter[str] = Counter()
        self._checkpoint_failures = 0
        self._rules_served = dict.fromkeys(itertools.product(Arm, RulesContent), 0)

    @property
    def stage_runs(self) -> Counter[str]:
        """Completed runs, by `Stage`."""
        return self._stage_runs.copy()

    @property
    def stage_seconds(self) -> dict[str, float]:
        """Total wall time, by `Stage`."""
        return self._stage_seconds.copy()

    @property
    def limits_reached(self) -> Counter[str]:
        """How often each `Limit` applied its overflow rule."""
        return self._limits_reached.copy()

    @property
    def mqtt_messages(self) -> Counter[str]:
        """Published messages, by `MqttMessageType`."""
        return self._mqtt_messages.copy()

    @property
    def hint_scores(self) -> Counter[str]:
        """Totals of the online hint evaluation, under "views", "hints" and "hits"."""
        return self._hint_scores.copy()

    @property
    def checkpoint_failures(self) -> int:
        return self._checkpoint_failures

    @property
    def rules_served(self) -> dict[tuple[Arm, RulesContent], int]:
        """Responses of /speculation-rules, by arm and content."""
        return self._rules_served.copy()

    def record_rules(self, arm: Arm, content: RulesContent) -> None:
        self._rules_served[arm, content] += 1

    def record_limit(self, limit: Limit, count: int = 1) -> None:
        self._limits_reached[limit.value] += count

    def record_mqtt_messages(self, message_type: MqttMessageType, count: int = 1) -> None:
        self._mqtt_messages[message_type.value] += count

    def record_checkpoint_failure(self) -> None:
        self._checkpoint_failures += 1

    def set_hint_scores(self, scores: Mapping[str, int]) -> None:
        """Replace the totals of the online hint evaluation with a copy of `scores`."""
        self._hint_scores = Counter(scores)

    @contextlib.contextmanager
    def time_stage(self, stage: Stage) -> Iterator[None]:
        """Count the `with` block as one run of `stage`, unless it raises."""
        start_time = time.perf_counter()
        yield
        self._stage_seconds[stage] += time.perf_counter() - start_time
        self._stage_runs[stage] += 1

    def copy(self) -> Self:
        """Return a point-in-time copy that later updates do not affect."""
        return copy.deepcopy(self)
