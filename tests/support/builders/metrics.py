"""Runtime states and hand-written snapshots for tests of the Prometheus metrics."""

import time
from dataclasses import dataclass, field

import numpy as np

from graphmine_daemon.config.schema import MetricSettings
from graphmine_daemon.metrics.runtime_collector import render_metrics
from graphmine_daemon.runtime.counters import Counters, Limit
from graphmine_daemon.runtime.health import HealthChecks
from graphmine_daemon.runtime.status import Role, RuntimeStatus
from graphmine_stream.datatypes.graph import SiteGraph
from graphmine_stream.datatypes.pattern_trie import PatternTrie
from graphmine_stream.measurement.holdout import ArmSummary, MeasureReport
from graphmine_stream.measurement.outcomes import OutcomeCounts
from graphmine_stream.measurement.report import ComparisonReport, PrefetchReport
from graphmine_stream.mining.pattern_set import PatternSet
from graphmine_stream.pipeline.snapshot import Snapshot
from graphmine_stream.pipeline.stats import PipelineStats
from graphmine_stream.primitives.string_array import StringArray
from graphmine_stream.windowing.views import WindowView

# (count, direct count) by path, in a snapshot of 100 sessions.
SAMPLE_PATTERNS = {
    ("/a",): (90, 90),
    ("/b",): (60, 60),
    ("/c",): (50, 50),
    ("/secret",): (45, 45),
    ("/a", "/secret"): (45, 45),
    ("/a", "/b"): (40, 10),
    ("/b", "/c"): (30, 25),
    ("/a", "/c"): (28, 0),
    ("/a", "/b", "/c"): (20, 5),
}
# Label values that would invalidate a scrape unless they were escaped or truncated.
UNSAFE_PAGES = {"syntax": '/"} 1\\n#<b>\\', "long": "/" + "x" * 5000}
UNSAFE_STREAM_LAG = {f"/logs/\udcff\n{index}": index for index in range(1000)}


@dataclass
class RuntimeState:
    """The three objects that a scrape reads."""

    status: RuntimeStatus
    counters: Counters = field(default_factory=Counters)
    health: HealthChecks = field(default_factory=HealthChecks)

    def render_metrics(self, **settings):
        return render_metrics(self.status, self.counters, self.health, MetricSettings(**settings))


def build_snapshot(counts_by_path):
    """Return a snapshot of 100 sessions in which the page /secret is not public.

    `counts_by_path` maps each path to (count, direct count), with prefixes before their extensions.
    """
    paths = list(counts_by_path)
    pages = sorted({page for path in paths for page in path})
    parents = np.int32([paths.index(path[:-1]) if path[:-1] else -1 for path in paths])
    last_pages = np.int32([pages.index(path[-1]) for path in paths])
    counts = np.int32([count for count, _ in counts_by_path.values()])
    direct_counts = np.int32([direct_count for _, direct_count in counts_by_path.values()])
    names = StringArray.from_strings(pages)
    is_public = np.bool_([page != "/secret" for page in pages])
    trie = PatternTrie(parents, last_pages, counts)
    patterns = PatternSet(trie, direct_counts, names, 100, 5, "subpath", True, is_public)
    no_ids = np.empty(0, np.int32)
    window = WindowView((), names, None, SiteGraph.from_arcs(no_ids, no_ids), no_ids)
    return Snapshot(window, patterns, is_public, (10, 70), 3, 4 * len(paths), len(paths))


def build_state(counts_by_path=None, role=Role.SINGLE, lag=None, problems=None):
    """Return a state with a snapshot of `counts_by_path`, if given, and these failing checks."""
    state = RuntimeState(RuntimeStatus(role))
    if counts_by_path is not None:
        state.status.publish_snapshot(build_snapshot(counts_by_path))
    state.status.set_source_state(lag or {}, is_connected=False)
    for check, problem in (problems or {}).items():
        state.health.set_problem(check, problem)
    return state


def _build_prefetch_report():
    arms = ArmSummary(90, 80, 0.1), ArmSummary(50, 40, 0.3)
    measure = MeasureReport("conversion", "buy", *arms, "holdout_better", "", -0.2, (-0.3, -0.1), 0)
    comparison = ComparisonReport("ready", "", measures=[measure])
    return PrefetchReport(140, OutcomeCounts(1, 2, 3, None, None, None), [], [], 0.25, comparison)


def build_populated_state():
    """Return a state in which every metric has a sample."""
    state = build_state(SAMPLE_PATTERNS, lag={"0": 7})
    timestamp = time.time() - 100
    counts = PipelineStats(event_time=timestamp)
    counts.lines.update({("page_view", ""): 5, ("skipped", "asset"): 7, ("skipped", "bot"): 1})
    counts.sessions.update(kept=9, robots_txt=2)
    counts.limits_reached["http_queries"] = 1
    state.status.publish_counts(counts)
    state.status.record_verification(timestamp)
    state.status.record_checkpoint(timestamp)
    state.status.set_mqtt_connected(True)
    state.status.funnel_totals = {("checkout", "/cart"): 3}
    state.status.prefetch_report = _build_prefetch_report()
    state.counters.record_limit(Limit.HTTP_QUERIES)
    state.counters.set_hint_scores({"views": 10, "hints": 8, "hits": 4})
    return state


def build_two_host_state():
    """Return a state in which two hosts have the same path /a → /b."""
    pairs = [(f"{host}\t/a", f"{host}\t/b") for host in ("x.example", "y.example")]
    return build_state({path: (9, 9) for pair in pairs for path in (pair[:1], pair[1:], pair)})


def build_shared_prefix_state(prefix):
    """Return a state with both paths between two pages that differ only after `prefix`."""
    first, second = f"{prefix}1", f"{prefix}2"
    paths = [(first,), (second,), (first, second), (second, first)]
    return build_state(dict.fromkeys(paths, (9, 9)))
