"""Metrics of what the daemon delivers to browsers."""

from collections.abc import Iterator

from prometheus_client import Metric

from graphmine_daemon.metrics.families import create_counter, create_gauge
from graphmine_daemon.runtime.counters import Counters
from graphmine_daemon.runtime.status import RuntimeStatus
from graphmine_stream.hints.backoff import BackoffCause
from graphmine_stream.hints.settings import HINT_MODES


def collect_delivery_metrics(status: RuntimeStatus, counters: Counters) -> Iterator[Metric]:
    settings = status.config.hints
    help_text = "Responses of /speculation-rules, by the visitor's arm and the rules in them."
    yield create_counter("rules_served", help_text, counters.rules_served, "arm", "content")
    modes = {mode: mode == settings.mode for mode in HINT_MODES}
    yield create_gauge("hints_mode", "1 for the current hints.mode.", modes, "mode")
    causes = {cause: cause in status.backoff_causes for cause in BackoffCause}
    help_text = "1 while immediate prefetches are suspended for this cause."
    yield create_gauge("hints_backoff", help_text, causes, "cause")
    help_text = "hints.max_waste: the budget of unused immediate prefetches per page view."
    yield create_gauge("hints_max_waste", help_text, settings.max_waste)
