"""Metrics of the running daemon, and the entry point that renders a scrape.

Every label has a fixed or bounded set of values. A value that is not known yet, or that does not
apply to the process's role, has no sample, so that it cannot trigger an alert.
"""

import time
from collections import Counter
from collections.abc import Iterator
from importlib.metadata import version

from prometheus_client import Metric, ProcessCollector, generate_latest
from prometheus_client.core import SummaryMetricFamily
from prometheus_client.registry import Collector

from graphmine_daemon.config.schema import MetricSettings
from graphmine_daemon.metrics.families import compute_ratio, create_counter, create_gauge
from graphmine_daemon.metrics.high_water_marks import HighWaterMarks
from graphmine_daemon.metrics.hint_delivery import collect_delivery_metrics
from graphmine_daemon.metrics.prefetch_collector import (
    collect_prefetch_totals,
    collect_report_metrics,
)
from graphmine_daemon.metrics.snapshot_collector import render_snapshot_metrics
from graphmine_daemon.runtime.counters import Counters, MqttMessageType
from graphmine_daemon.runtime.health import Check, HealthChecks
from graphmine_daemon.runtime.status import Role, RuntimeStatus
from graphmine_stream.datatypes.sessions import SESSION_VERDICT_LABELS
from graphmine_stream.pipeline.stats import PipelineStats

MAX_STREAM_COUNT = 256
"""The lag of any further streams, those with the least lag, is summed under the label `other`."""

_VERSION = version("graphmine-stream")
_PROCESS_COLLECTOR = ProcessCollector(registry=None)


def render_metrics(
    status: RuntimeStatus,
    counters: Counters,
    health: HealthChecks,
    settings: MetricSettings,
    high_water_marks: HighWaterMarks | None = None,
) -> bytes:
    """Return one scrape in the Prometheus text format. The arguments must not change meanwhile."""
    text = generate_latest(_RuntimeCollector(status, counters, health, high_water_marks))
    return text + render_snapshot_metrics(status.snapshot, settings) if status.snapshot else text


def count_lines_by_outcome(counts: PipelineStats) -> Counter[str]:
    """Return the line counts summed over reasons. All three outcomes are always present."""
    line_counts = Counter({"page_view": 0, "skipped": 0, "rejected": 0})
    for (outcome, _), line_count in counts.lines.items():
        line_counts[outcome] += line_count
    return line_counts


class _RuntimeCollector(Collector):
    """Collects the metric families that apply to the process's role and have samples."""

    def __init__(
        self,
        status: RuntimeStatus,
        counters: Counters,
        health: HealthChecks,
        high_water_marks: HighWaterMarks | None,
    ) -> None:
        self._high_water_marks = high_water_marks
        self._status = status
        self._counters = counters
        self._health = health

    def collect(self) -> Iterator[Metric]:
        yield from _PROCESS_COLLECTOR.collect()
        yield from (family for family in self._collect_families() if family.samples)

    def _collect_families(self) -> Iterator[Metric]:
        status, counters, health = self._status, self._counters, self._health
        is_mining = status.role != Role.READER
        yield from _collect_process_metrics(status, counters, health)
        yield from _collect_source_metrics(status)
        # Zero totals before the checkpoint is loaded would look like a reset followed by a spike.
        if status.counts.lines or not health.has_problem(Check.STARTUP):
            families = self._collect_checkpointed_families()
            marks = self._high_water_marks
            yield from marks.raise_counters(families) if marks else families
        if is_mining:
            if status.prefetch_report:
                yield from collect_report_metrics(status.prefetch_report)
            help_text = "Closed sessions that reached a step of a configured funnel."
            yield create_counter(
                "funnel_sessions", help_text, status.funnel_totals, "funnel", "step"
            )
            yield from _collect_freshness_metrics(status, counters)
            yield from _collect_hint_metrics(counters)
            yield from collect_delivery_metrics(status, counters)
            yield from _collect_mqtt_metrics(status, counters)

    def _collect_checkpointed_families(self) -> Iterator[Metric]:
        """Yield the families whose counters a checkpoint restores; a reader's start from zero."""
        counts = self._status.counts
        limit_counts = Counter(counts.limits_reached)
        limit_counts.update(self._counters.limits_reached)
        yield create_counter(
            "limits_reached", "Times that a limit was reached.", limit_counts, "limit"
        )
        yield from _collect_line_metrics(counts, self._health)
        if self._status.role != Role.READER:
            yield from _collect_session_metrics(counts)
            yield from collect_prefetch_totals(self._status.prefetch_totals)


def _collect_process_metrics(
    status: RuntimeStatus, counters: Counters, health: HealthChecks
) -> Iterator[Metric]:
    info = {(status.role, _VERSION): 1}
    yield create_gauge(
        "info", "Always 1; the labels describe the process.", info, "role", "version"
    )
    yield create_gauge("ready", "1 while /readyz succeeds.", health.is_ready)
    yield create_gauge("healthy", "1 while /healthz succeeds.", health.is_healthy)
    stage_durations = SummaryMetricFamily(
        "graphmine_stage_duration_seconds", "Run count and duration by stage.", labels=["stage"]
    )
    run_counts = counters.stage_runs
    for stage, seconds in counters.stage_seconds.items():
        stage_durations.add_metric([str(stage)], run_counts[stage], seconds)
    yield stage_durations


def _collect_source_metrics(status: RuntimeStatus) -> Iterator[Metric]:
    yield create_gauge("source_connected", "1 while the source is reachable.", status.is_connected)
    streams = Counter(status.lag).most_common()
    lag_by_stream = dict(streams[:MAX_STREAM_COUNT])
    if remaining_streams := streams[MAX_STREAM_COUNT:]:
        lag_by_stream["other"] = sum(lag for _, lag in remaining_streams)
    yield create_gauge(
        "consumer_lag",
        "Unread messages of a Kafka partition, or unread bytes of a file.",
        lag_by_stream,
        "stream",
    )


def _collect_line_metrics(counts: PipelineStats, health: HealthChecks) -> Iterator[Metric]:
    yield create_counter("lines", "Lines read.", count_lines_by_outcome(counts), "outcome")
    yield create_counter(
        "line_reasons",
        "Skipped and rejected lines, by reason.",
        {key: line_count for key, line_count in counts.lines.items() if key[0] != "page_view"},
        "outcome",
        "reason",
    )
    yield create_counter("gaps", "Times that lines were lost before being read.", counts.gaps)
    yield create_gauge(
        "log_unreadable",
        "1 while almost all recent lines fail to parse.",
        health.has_problem(Check.PARSING),
    )


def _collect_session_metrics(counts: PipelineStats) -> Iterator[Metric]:
    yield create_gauge(
        "event_time_seconds", "Event time, in seconds since the Unix epoch.", counts.event_time
    )
    yield create_counter("late_lines", "Lines later than sessions.lateness.", counts.late_lines)
    yield create_counter(
        "resent_requests", "Late requests that were dropped as duplicates.", counts.resent_requests
    )
    yield create_gauge("open_sessions", "Sessions that are not closed yet.", counts.open_sessions)
    dropped_counts = dict.fromkeys(SESSION_VERDICT_LABELS, 0) | counts.sessions
    kept_count = dropped_counts.pop("kept")
    yield create_counter("sessions_kept", "Closed sessions added to the window.", kept_count)
    yield create_counter(
        "sessions_dropped", "Closed sessions excluded from the window.", dropped_counts, "reason"
    )
    yield create_gauge("window_sessions", "Closed sessions in the window.", counts.window_sessions)
    yield create_gauge("window_page_views", "Page views in the window.", counts.window_views)
    yield create_gauge("names", "Page names and referrer host names in memory.", counts.pages)


def _collect_freshness_metrics(status: RuntimeStatus, counters: Counters) -> Iterator[Metric]:
    snapshot_age = _compute_age_seconds(status.verified_at)
    checkpoint_age = _compute_age_seconds(status.checkpointed_at)
    yield create_gauge("snapshot_age_seconds", "Time since the last verification.", snapshot_age)
    yield create_gauge("checkpoint_age_seconds", "Time since the last checkpoint.", checkpoint_age)
    yield create_counter(
        "checkpoint_failures", "Failed checkpoint writes.", counters.checkpoint_failures
    )


def _collect_hint_metrics(counters: Counters) -> Iterator[Metric]:
    scores = counters.hint_scores
    view_count, hint_count, hit_count = scores["views"], scores["hints"], scores["hits"]
    yield create_counter("hint_views", "Model: page views whose hints were scored.", view_count)
    yield create_counter("hints", "Model: hints for the scored page views.", hint_count)
    help_text = "Model: hints that named the next page, whether or not it was prefetched."
    yield create_counter("hint_hits", help_text, hit_count)
    hit_rate = compute_ratio(hit_count, view_count)
    precision = compute_ratio(hit_count, hint_count)
    yield create_gauge("hint_hit_ratio", "Model: hits per scored view since startup.", hit_rate)
    yield create_gauge("hint_precision_ratio", "Model: hits per hint since startup.", precision)


def _collect_mqtt_metrics(status: RuntimeStatus, counters: Counters) -> Iterator[Metric]:
    if status.is_mqtt_connected is None:  # MQTT is disabled
        return
    yield create_gauge(
        "mqtt_connected", "1 while connected to the MQTT broker.", status.is_mqtt_connected
    )
    message_counts = {
        message_type: counters.mqtt_messages[message_type] for message_type in MqttMessageType
    }
    yield create_counter("mqtt_messages", "MQTT messages published.", message_counts, "kind")


def _compute_age_seconds(timestamp: float | None) -> float | None:
    return None if timestamp is None else max(0.0, time.time() - timestamp)
