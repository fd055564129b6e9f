"""The content of a scrape. integration/deploy/test_metric_format.py checks it with promtool."""

import gc
import re
import weakref
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from graphmine_daemon.config.schema import MetricSettings
from graphmine_daemon.metrics.families import MAX_LABEL_LENGTH
from graphmine_daemon.metrics.runtime_collector import MAX_STREAM_COUNT
from graphmine_daemon.runtime.health import Check
from graphmine_daemon.runtime.status import Role
from graphmine_stream.errors import UserError
from graphmine_stream.mining.pattern_set import PatternSet
from tests.support.builders.metrics import (
    SAMPLE_PATTERNS,
    UNSAFE_PAGES,
    UNSAFE_STREAM_LAG,
    build_populated_state,
    build_shared_prefix_state,
    build_snapshot,
    build_state,
    build_two_host_state,
)

ROOT_DIRECTORY = Path(__file__).parents[3]


def scrape_metrics(state, **settings):
    """Return {metric: {label values, sorted by label name: value}}, without `graphmine_`."""
    metrics = {}
    for family in text_string_to_metric_families(state.render_metrics(**settings).decode()):
        for name, labels, value, *_ in family.samples:
            samples = metrics.setdefault(name.removeprefix("graphmine_"), {})
            assert tuple(labels.values()) not in samples
            samples[tuple(labels.values())] = value
    return metrics


def test_counts_are_exported():
    metrics = scrape_metrics(build_populated_state())
    assert metrics["lines_total"] == {("page_view",): 5, ("skipped",): 8, ("rejected",): 0}
    assert metrics["line_reasons_total"] == {("skipped", "asset"): 7, ("skipped", "bot"): 1}
    assert metrics["sessions_kept_total"] == {(): 9}
    dropped = metrics["sessions_dropped_total"]
    assert (dropped["robots_txt",], dropped["login_guessing",], sum(dropped.values())) == (2, 0, 2)
    assert metrics["limits_reached_total"] == {("http_queries",): 2}  # library plus daemon
    assert (metrics["hint_hit_ratio"], metrics["hint_precision_ratio"]) == ({(): 0.4}, {(): 0.5})
    assert metrics["candidates_confirmed_ratio"] == {(): 0.25}
    assert metrics["snapshot_age_seconds"][()] >= 100


def test_enum_label_values_are_stable():
    metrics = scrape_metrics(build_populated_state())
    stages = ["parse", "sessions", "mine", "verify", "hints", "checkpoint"]
    assert [stage for (stage,) in metrics["stage_duration_seconds_count"]] == stages
    assert list(metrics["mqtt_messages_total"]) == [
        ("retained",),
        ("cleared",),
        ("live",),
        ("denied",),
    ]
    assert [role for role, _ in metrics["info"]] == ["single"]


def test_top_patterns_are_public_paths():
    metrics = scrape_metrics(build_populated_state(), top_patterns=2)
    first, second = ("", "2", "/a → /b"), ("", "2", "/b → /c")
    assert metrics["pattern_sessions"] == {first: 40, second: 30}
    assert metrics["pattern_support_ratio"] == {first: 0.4, second: 0.3}
    assert metrics["pattern_direct_sessions"] == {first: 10, second: 25}
    assert metrics["paths"] == {(): 4}
    assert b"secret" not in build_populated_state().render_metrics()


def test_top_arcs_are_ranked_by_direct_count_and_have_nodes():
    assert list(scrape_metrics(build_populated_state())["arc_sessions"].values()) == [25, 10]
    metrics = scrape_metrics(build_populated_state(), top_arcs=1)
    assert metrics["arc_sessions"] == {("", "/b → /c", "/b", "/c"): 25}
    assert metrics["page_sessions"] == {("", "/b", "/b"): 60, ("", "/c", "/c"): 50}


def test_equal_pages_on_different_hosts_are_separate_series():
    metrics = scrape_metrics(build_two_host_state())
    assert {host for host, _, _ in metrics["pattern_sessions"]} == {"x.example", "y.example"}
    assert len({node_id for _, node_id, _ in metrics["page_sessions"]}) == 4


@pytest.mark.parametrize("page", UNSAFE_PAGES.values(), ids=UNSAFE_PAGES)
def test_page_labels_are_escaped_and_truncated(page):
    metrics = scrape_metrics(build_shared_prefix_state(page))
    assert len(metrics["pattern_sessions"]) == 2
    for _, _, path in metrics["pattern_sessions"]:
        assert path.startswith(page[:100]) and len(path) <= MAX_LABEL_LENGTH
    endpoints = {node for _, _, *arc in metrics["arc_sessions"] for node in arc}
    assert endpoints == {node_id for _, node_id, _ in metrics["page_sessions"]}


def test_stream_count_is_bounded_and_total_lag_is_preserved():
    lag = scrape_metrics(build_state(lag=UNSAFE_STREAM_LAG))["consumer_lag"]
    assert len(lag) == MAX_STREAM_COUNT + 1
    assert sum(lag.values()) == sum(UNSAFE_STREAM_LAG.values())


@pytest.mark.parametrize(("counts_by_path", "limit"), [({}, 50), (SAMPLE_PATTERNS, 0)])
def test_empty_top_lists_have_no_series(counts_by_path, limit):
    metrics = scrape_metrics(build_state(counts_by_path), top_patterns=limit, top_arcs=limit)
    assert metrics["snapshot_sessions"] == {(): 100}
    assert not {"pattern_sessions", "arc_sessions", "page_sessions"} & set(metrics)


def test_reader_exports_no_miner_metrics():
    state = build_state(role=Role.READER, problems={Check.PARSING: "No line has a timestamp."})
    metrics = scrape_metrics(state)
    assert (metrics["ready"], metrics["log_unreadable"]) == ({(): 0}, {(): 1})
    miner_metric_pattern = re.compile("snapshot|checkpoint|session|hint|mqtt")
    assert not list(filter(miner_metric_pattern.search, metrics))


def test_snapshot_is_rendered_once_and_not_retained(monkeypatch):
    queries, select_nodes = [], PatternSet.select_nodes

    def record_query(patterns, query):
        queries.append(query)
        return select_nodes(patterns, query)

    monkeypatch.setattr(PatternSet, "select_nodes", record_query)
    state = build_populated_state()
    assert scrape_metrics(state)["pattern_sessions"] == scrape_metrics(state)["pattern_sessions"]
    assert len(queries) == 1
    previous_snapshot = weakref.ref(state.status.snapshot)
    paths = [("/a",), ("/b",), ("/b", "/a")]
    state.status.publish_snapshot(build_snapshot(dict.fromkeys(paths, (9, 9))))
    gc.collect()
    assert previous_snapshot() is None
    assert scrape_metrics(state)["pattern_sessions"] == {("", "2", "/b → /a"): 9}


def test_excessive_top_patterns_is_rejected():
    with pytest.raises(UserError, match=r"metrics\.top_patterns: .*0 to"):
        MetricSettings(top_patterns=1_000_000)


def test_totals_are_absent_while_checkpoint_loads():
    metrics = scrape_metrics(build_state(problems={Check.STARTUP: "Loading."}))
    assert not {"lines_total", "gaps_total", "sessions_kept_total"} & set(metrics)
    assert scrape_metrics(build_state())["gaps_total"] == {(): 0}


def test_manual_lists_every_metric_with_its_type_and_labels():
    text = build_populated_state().render_metrics().decode()
    exported = {
        (family.name + "_total" * (family.type == "counter"), family.type, *family.samples[-1][1])
        for family in text_string_to_metric_families(text)
        if family.name.startswith("graphmine_")
    }
    row_pattern = r"^\| `(graphmine_\w+)(?:\{(.*)\})?` \| (\w+) \|"
    rows = re.findall(row_pattern, (ROOT_DIRECTORY / "docs/metrics.md").read_text(), re.MULTILINE)
    assert exported == {
        (name, metric_type, *sorted(re.findall(r"\w+", labels)))
        for name, labels, metric_type in rows
    }
