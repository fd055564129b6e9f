"""Metrics of what browsers did with prefetches, as the log shows it."""

import itertools
from collections.abc import Iterator

from prometheus_client import Metric
from prometheus_client.core import HistogramMetricFamily

from graphmine_daemon.metrics.families import create_counter, create_gauge
from graphmine_stream.measurement.records import OUTCOMES
from graphmine_stream.measurement.serving_history import ARMS
from graphmine_stream.measurement.totals import WAIT_BOUNDS_MS, Totals
lazy from graphmine_stream.measurement.report import PrefetchReport


def collect_prefetch_totals(totals: Totals) -> Iterator[Metric]:
    """Yield the checkpointed counters."""
    yield create_counter(
        "prefetches",
        "Prefetches by browsers, as the log shows them.",
        {outcome: totals.get(f"prefetches:{outcome}", 0) for outcome in OUTCOMES},
        "outcome",
    )
    yield create_counter(
        "prefetch_server_seconds",
        "Logged server time of prefetches.",
        {outcome: totals.get(f"server_ms:{outcome}", 0) / 1000 for outcome in OUTCOMES},
        "outcome",
    )
    help_text = "Logged response bytes of unused and failed prefetches."
    yield create_counter("prefetch_wasted_bytes", help_text, totals.get("wasted_bytes", 0))
    help_text = "The wait after a click, as /graphmine.js reports it."
    waits = HistogramMetricFamily("graphmine_navigation_wait_seconds", help_text, labels=["arm"])
    labels = [*(str(bound / 1000) for bound in WAIT_BOUNDS_MS), "+Inf"]
    for arm in map(str, ARMS):
        counts = (totals.get(f"waits:{arm}:{bound}", 0) for bound in (*WAIT_BOUNDS_MS, "inf"))
        buckets = list(zip(labels, itertools.accumulate(counts), strict=True))
        waits.add_metric([arm], buckets, totals.get(f"wait_ms:{arm}", 0) / 1000)
    yield waits


def collect_report_metrics(report: PrefetchReport) -> Iterator[Metric]:
    """Yield the gauges of `report`. A measure with too little data has no difference."""
    help_text = "Unused and failed prefetches per page view, in the newest sessions with hints."
    yield create_gauge("prefetch_waste_ratio", help_text, report.waste)
    measures = {(item.name, item.funnel or ""): item for item in report.comparison.measures}
    label_names = "measure", "funnel"
    yield create_gauge(
        "holdout_verdict",
        "Always 1; the label verdict is the result of comparing the arms.",
        {(*key, item.verdict): 1 for key, item in measures.items()},
        *label_names,
        "verdict",
    )
    arms = {
        (*key, str(arm)): summary
        for key, item in measures.items()
        for arm, summary in zip(ARMS, (item.hints, item.holdout), strict=False)
    }
    visitors = {key: summary.visitors for key, summary in arms.items()}
    means = {key: summary.mean for key, summary in arms.items() if summary.mean is not None}
    yield create_gauge("holdout_visitors", "Visitors in an arm.", visitors, *label_names, "arm")
    yield create_gauge("holdout_mean", "The mean of an arm.", means, *label_names, "arm")
    differences = {
        (*key, statistic): value
        for key, item in measures.items()
        if item.interval and item.difference is not None
        for statistic, value in zip(
            ("estimate", "lower", "upper"), (item.difference, *item.interval), strict=True
        )
    }
    help_text = "The mean with hints minus the holdout's, and the bounds of its 95% interval."
    yield create_gauge("holdout_difference", help_text, differences, *label_names, "statistic")
    p_values = {key: item.p_value for key, item in measures.items() if item.p_value is not None}
    help_text = "The two-sided p-value of the difference."
    yield create_gauge("holdout_p_value", help_text, p_values, *label_names)
