"""Each alert fires under its condition and no other, as checked by `promtool test rules`."""

import re
from pathlib import Path

import pytest
import yaml

from tests.support.servers.prometheus import run_promtool

pytestmark = pytest.mark.prometheus

ROOT_DIRECTORY = Path(__file__).parents[3]
ALERTS_PATH = ROOT_DIRECTORY / "deploy/prometheus/alerts.yml"
RULES = yaml.safe_load(ALERTS_PATH.read_text())["groups"][0]["rules"]
TARGET_LABELS = 'job="graphmine-stream", instance="a"'

LAG, LIMIT = 'consumer_lag{stream="0"}', 'limits_reached_total{limit="x"}'
REJECTED, VIEWS = 'lines_total{outcome="rejected"}', 'lines_total{outcome="page_view"}'
ENTERED, BOUGHT = (f'funnel_sessions_total{{funnel="f", step="{step}"}}' for step in "ab")

HINTS_ON, WASTE = 'hints_mode{mode="on"}', "prefetch_waste_ratio"
HINT_RULES = 'rules_served_total{arm="hints", content="hints"}'
STATIC_RULES = 'rules_served_total{arm="holdout", content="first_tier"}'

# One sample per minute. "1+2x3" is 1 3 5 7, and "_x9" is nine missing samples.
COMMON_SERIES = {
    "up": "1x200",
    "ready": "1x200",
    LAG: "5000x200",
    VIEWS: "0+60000x200",
    REJECTED: "0+60x200",
    "log_unreadable": "0x200",
    "gaps_total": "0x200",
}
MINER = COMMON_SERIES | {
    'info{role="miner"}': "1x200",
    "event_time_seconds": "0+60x200",
    "snapshot_age_seconds": "30x200",
    "checkpoint_failures_total": "0x200",
    "mqtt_connected": "1x200",
}
READER = COMMON_SERIES | {'info{role="reader"}': "1x200"}

PREFETCHING = MINER | {
    HINTS_ON: "1x200",
    HINT_RULES: "0+90x200",
    STATIC_RULES: "0+10x200",
    WASTE: "0.42x200",
    "hints_max_waste": "0.25x200",
    "sessions_kept_total": "0+30x200",
}
STOPPED_RULES = {HINT_RULES: "0+90x60 5400x140", STATIC_RULES: "0+10x60 600x140"}


def build_comparison(measure, verdict, p_value):
    """Return the series of a site that prefetches, with one result of the holdout."""
    labels = f'measure="{measure}"' + ', funnel="f"' * (measure == "conversion")
    return PREFETCHING | {
        f'holdout_verdict{{{labels}, verdict="{verdict}"}}': "1x200",
        f"holdout_p_value{{{labels}}}": f"{p_value}x200",
    }


# (input series, {minute: the only alert that is firing, or None})
CASES = {
    "healthy miner": (MINER, {30: None, 200: None}),
    "healthy reader": (READER, {30: None, 200: None}),
    "down": (MINER | {"up": "1 0x30"}, {3: None, 10: "Down"}),
    "not ready": (MINER | {"ready": "0x30"}, {10: None, 20: "NotReady"}),
    "lagging": (MINER | {"event_time_seconds": "0+20x60"}, {20: None, 40: "Lagging"}),
    "idle source": (MINER | {"event_time_seconds": "0x60", LAG: "0x60"}, {60: None}),
    "slow reader": (READER | {LAG: "0+100000x60"}, {15: None, 30: "ReaderLagging"}),
    "stalled reader": (READER | {VIEWS: "9x60", REJECTED: "0x60"}, {30: "ReaderLagging"}),
    "idle reader": (READER | {VIEWS: "9x60", REJECTED: "0x60", LAG: "0x60"}, {30: None}),
    "stale": (MINER | {"snapshot_age_seconds": "0+60x60"}, {15: None, 25: "SnapshotStale"}),
    "rejected lines": (MINER | {REJECTED: "0+6000x60"}, {10: None, 30: "LinesRejected"}),
    "rejected lines alert only on the miner": (READER | {REJECTED: "0+6000x60"}, {30: None}),
    "unreadable": (MINER | {"log_unreadable": "0 1x9"}, {1: None, 5: "LogUnreadable"}),
    "gap": (MINER | {"gaps_total": "0x70 1x130"}, {70: None, 72: "DataGap", 140: None}),
    "new gap after an outage": (MINER | {"gaps_total": "2x9 _x150 3x30"}, {165: "DataGap"}),
    "old gap after an outage": (MINER | {"gaps_total": "2x9 _x150 2x30"}, {165: None}),
    "new limit series": (MINER | {LIMIT: "_x9 1x99"}, {5: None, 10: "LimitReached", 80: None}),
    "limit after a reset": (MINER | {LIMIT: "5x90 1x30"}, {90: None, 95: "LimitReached"}),
    "checkpoint failure": (
        MINER | {"checkpoint_failures_total": "0x9 1x50"},
        {9: None, 11: "CheckpointFailed", 30: None},
    ),
    "steady conversion": (MINER | {ENTERED: "0+100x200", BOUGHT: "0+10x200"}, {200: None}),
    "conversion falls": (
        MINER | {ENTERED: "0+100x200", BOUGHT: "0+10x120 1201+1x79"},
        {150: None, 190: "ConversionFell"},
    ),
    "traffic falls, but not conversion": (
        MINER | {ENTERED: "0+100x120 12010+10x79", BOUGHT: "0+10x120 1201+1x79"},
        {190: None},
    ),
    "too few conversions to judge": (
        MINER | {ENTERED: "0+1x200", BOUGHT: "0x60 5x140"},
        {190: None},
    ),
    "MQTT outage": (MINER | {"mqtt_connected": "1 0x9 1x9"}, {3: None, 8: "MqttDown", 15: None}),
    "healthy prefetching": (PREFETCHING, {200: None}),
    "proxy stops asking for rules": (
        PREFETCHING | STOPPED_RULES,
        {125: None, 140: "NoHintsServed"},
    ),
    "only static rules": (PREFETCHING | {HINT_RULES: "0x200"}, {10: None, 40: "NoHintsServed"}),
    "prefetching is not deployed": (
        PREFETCHING | {HINT_RULES: "0x200", STATIC_RULES: "0x200"},
        {200: None},
    ),
    "no visitors": (PREFETCHING | STOPPED_RULES | {"sessions_kept_total": "9x200"}, {200: None}),
    "waste": (PREFETCHING | {WASTE: "0.6x100 0.3x99"}, {50: None, 70: "PrefetchWaste", 110: None}),
    "holdout converts better": (
        build_comparison("conversion", "holdout_better", 0.0002),
        {50: None, 70: "HoldoutBetter"},
    ),
    "holdout waits less": (
        build_comparison("navigation_wait_seconds", "holdout_better", 0),
        {70: "HoldoutBetter"},
    ),
    "weak evidence": (build_comparison("conversion", "holdout_better", 0.02), {200: None}),
    "hints do better": (build_comparison("conversion", "hints_better", 0), {200: None}),
    "more origin requests": (build_comparison("origin_requests", "holdout_better", 0), {200: None}),
    "hints are off": (
        build_comparison("conversion", "holdout_better", 0)
        | STOPPED_RULES
        | {HINTS_ON: "0x200", WASTE: "0.9x200"},
        {200: None},
    ),
}


def build_selector(series):
    """Add the `graphmine_` prefix and the target labels to `series`."""
    name, _, labels = series.rstrip("}").partition("{")
    return f"{'' if name == 'up' else 'graphmine_'}{name}{{{TARGET_LABELS}, {labels}}}"


def build_expectation(minute, alert):
    """Return a promtool check that exactly `alert` (or none, for None) is firing at `minute`."""
    samples = [{"labels": f'{{alertname="Graphmine{alert}"}}', "value": 1}] if alert else []
    query = 'count by (alertname) (ALERTS{alertstate="firing", instance="a"})'
    return {"expr": query, "eval_time": f"{minute}m", "exp_samples": samples}


@pytest.mark.parametrize("case", CASES)
def test_expected_alert_fires(case, tmp_path):
    series, expected = CASES[case]
    test = {
        "interval": "1m",
        "input_series": [
            {"series": build_selector(name), "values": values} for name, values in series.items()
        ],
        "promql_expr_test": [build_expectation(*item) for item in expected.items()],
    }
    suite_path = tmp_path / "suite.yml"
    suite_path.write_text(yaml.safe_dump({"rule_files": [str(ALERTS_PATH)], "tests": [test]}))
    run_promtool("test", "rules", suite_path)


def test_every_alert_is_tested_and_has_an_action():
    tested = {alert for _, expected in CASES.values() for alert in expected.values() if alert}
    assert {rule["alert"] for rule in RULES} == {f"Graphmine{alert}" for alert in tested}
    assert all(rule["annotations"]["action"] for rule in RULES)


def test_manual_lists_every_alert():
    manual = (ROOT_DIRECTORY / "docs/metrics.md").read_text()
    rows = re.findall(r"^\| `(Graphmine\w+)` \| (\w+) \|", manual, re.MULTILINE)
    assert rows == [(rule["alert"], rule["labels"]["severity"]) for rule in RULES]
