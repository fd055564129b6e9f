"""The `evaluate` command, run as a subprocess."""

import json
import math
import re
import subprocess

import pytest

from tests.support.builders.hints import format_closed_sessions, repeat_session
from tests.support.servers.processes import COMMAND


def run_evaluate(*arguments):
    return subprocess.run([COMMAND, "evaluate", *arguments], capture_output=True, text=True)


@pytest.fixture
def log_path(tmp_path):
    path = tmp_path / "access.log"
    path.write_text(format_closed_sessions(repeat_session(50, "/a", "/b")))
    return path


def test_table_reports_session_counts(log_path):
    summary = "Trained on 35 sessions. Scored 30 page views in the next 15."
    assert summary in run_evaluate(log_path).stdout


def test_json_keys_and_predictor_names_are_stable(log_path):
    document = json.loads(run_evaluate(log_path, "--output", "json").stdout)
    predictors = document["predictors"]
    names = [predictor["name"] for predictor in predictors]
    assert names == [
        "most-popular",
        "markov",
        "ppm",
        "subpath",
        "section",
        "graphmine",
        "delivered",
    ]
    assert [list(item) for item in (document, predictors[0], predictors[0]["thresholds"][0])] == [
        [
            "trained_sessions",
            "scored_sessions",
            "scored_views",
            "hit_rate",
            "predictors",
            "pattern_min_count",
            "wait",
        ],
        ["name", "hints_per_view", "precision", "waste", "thresholds"],
        ["threshold", "hints_per_view", "hit_rate", "precision"],
    ]
    assert list(document["wait"]) == ["clicks", "views", "mean_wait_ms", "rules", "assumptions"]
    assert document["wait"]["rules"][0] == {
        "name": "conservative",
        "saved_ms": 105,
        "unused_per_view": 0,
        "extra_server_time": 0,
    }


def test_table_reports_wait_with_its_assumptions(log_path):
    output = run_evaluate(log_path, "--server-ms", "150", "--network-ms", "30").stdout
    assert "Estimate for 15 clicks, which wait 180 ms on average" in output
    assert re.search(r"^delivered +180 ms +0% +0%$", output, re.MULTILINE)
    assert "Server time is 150 ms (--server-ms)" in output


def test_negative_latency_is_rejected(log_path):
    result = run_evaluate(log_path, "--network-ms=-1")
    assert result.returncode == 1 and "--network-ms: must be between 0 and" in result.stderr


@pytest.mark.browser
async def test_html_plot_renders_in_a_browser(log_path, tmp_path, browser_page):
    plot_path = tmp_path / "plot.html"
    plot_path.write_text(run_evaluate(log_path, "--output", "html").stdout)
    await browser_page.goto(plot_path.as_uri())
    await browser_page.wait_for_selector(".legendtext")
    assert "delivered" in await browser_page.locator(".legendtext").all_text_contents()
    buttons = browser_page.locator(".modebar-btn")
    titles = await buttons.evaluate_all("buttons => buttons.map((button) => button.dataset.title)")
    assert titles and not any("share" in title.lower() for title in titles)


def test_single_session_is_rejected(tmp_path):
    sessions_path = tmp_path / "sessions.txt"
    sessions_path.write_text("a b c\n")
    result = run_evaluate(sessions_path, "--input", "sessions")
    assert result.returncode == 1 and "needs at least 2 sessions" in result.stderr


@pytest.mark.dataset
@pytest.mark.slow
def test_waste_meets_targets_on_public_data(data_directory):
    inputs = [("logs/nasa_1995-08.log.gz", "log")]
    inputs += [(f"sequences/{name}.spmf.gz", "spmf") for name in ("fifa", "msnbc")]
    model_wastes = []
    for path, input_format in inputs:
        result = run_evaluate(data_directory / path, "--input", input_format, "--output", "json")
        predictors = json.loads(result.stdout)["predictors"]
        waste = {predictor["name"]: predictor["waste"] for predictor in predictors}
        assert waste["graphmine"] < waste["ppm"]
        model_wastes.append(waste["graphmine"])
    assert model_wastes[0] <= 0.80 and math.prod(model_wastes) ** (1 / 3) <= 0.40
