"""Keeps checkpointed counters from decreasing after a crash.

A crash rolls them back to the last checkpoint. Prometheus would read that as a reset from zero, and
`rate()` would count the whole total again. Each scrape therefore records the values that it
exports, and a counter stays at its recorded value until the lines that are read again pass it.
"""

import contextlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from prometheus_client import Metric

from graphmine_daemon.runtime.counters import Limit

FILE_NAME = "exported-counters.json"
# Exported only once checkpointed, so it decreases only when a funnel is redefined: a true reset.
_FUNNEL_FAMILY = "graphmine_funnel_sessions"


class HighWaterMarks:
    """The highest exported value of each series. For the scrape thread, after construction."""

    def __init__(self, state_directory: Path, *, is_resumed: bool) -> None:
        """Load the recorded values if `is_resumed`: without a checkpoint, counters restart at 0."""
        self._path = state_directory / FILE_NAME
        self._values: dict[str, float] = {}
        self._is_saved = False
        if is_resumed:
            with contextlib.suppress(OSError, ValueError):  # losing the file costs one false spike
                self._values = json.loads(self._path.read_bytes())

    def raise_counters(self, families: Iterable[Metric]) -> Iterator[Metric]:
        """Yield `families` with each counter raised to its recorded value; then save the values."""
        for family in families:
            if family.type in ("counter", "histogram") and family.name != _FUNNEL_FAMILY:
                for index, sample in enumerate(family.samples):
                    if sample.labels.get("limit") in Limit:  # not checkpointed: a true reset
                        continue
                    key = json.dumps([sample.name, sample.labels])
                    value = max(sample.value, self._values.get(key, 0))
                    self._is_saved &= self._values.get(key) == value
                    self._values[key] = value
                    family.samples[index] = sample._replace(value=value)
            yield family
        if not self._is_saved:
            self._save_values()

    def _save_values(self) -> None:
        temporary_path = self._path.with_suffix(".tmp")
        with contextlib.suppress(OSError):  # a full disk must not fail the scrape
            temporary_path.write_text(json.dumps(self._values))
            temporary_path.replace(self._path)
            self._is_saved = True
