"""The real daemon's prefetch counts and holdout report, across reloads and crashes."""

import signal
import time

import pytest

from tests.support.builders.hints import append_text
from tests.support.builders.prefetch_logs import (
    DAEMON_SETTINGS,
    Visit,
    format_visits,
    generate_visits,
)

pytestmark = pytest.mark.slow

FIREFOX = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"


def get_outcomes(process):
    outcomes = ("used", "unused", "failed")
    return [
        process.get_metric(f'graphmine_prefetches_total{{outcome="{name}"') for name in outcomes
    ]


def wait_for_report(process, session_count):
    def get_report():
        report = process.get_json("/api/prefetching")
        return report.get("sessions") == session_count and report

    return process.wait_until(get_report)


def test_firefox_visits_are_model_hits_but_no_prefetches(daemon, tmp_path):
    log_path = tmp_path / "access.log"
    history = [Visit(index, int(time.time()) - 600).click_link("/a") for index in range(20)]
    log_path.write_text(format_visits(history))
    settings = DAEMON_SETTINGS | {"sessions__timeout": "8s", "hints__allow": "/a"}
    process = daemon("run", log_path, **settings)
    process.wait_until(lambda: process.get_json("/api/hints?page=/").get("hints"))
    visits = [Visit(100 + index, int(time.time()), FIREFOX) for index in range(200)]
    append_text(log_path, format_visits(visits))
    process.wait_for_metric("graphmine_hint_views_total", lambda count: count == 200)
    for visit in visits:
        visit.lines.clear()
    append_text(log_path, format_visits(visit.click_link("/a") for visit in visits))
    report = wait_for_report(process, 220)
    assert report["model"]["hits"] == process.get_metric("graphmine_hint_hits_total") == 200
    assert get_outcomes(process) == [0, 0, 0]
    assert (report["prefetches"]["used"], report["pages"]) == (0, [])


def test_counts_and_arms_survive_a_crash_and_a_reload(daemon, tmp_path):
    config_path, log_path = tmp_path / "config.toml", tmp_path / "access.log"
    config_path.write_text("[hints]\nholdout = 0.5\n")
    log_path.touch()
    process = daemon(
        "run",
        log_path,
        "--config",
        config_path,
        state__checkpoint_interval="200ms",
        **DAEMON_SETTINGS,
    )
    process.stop()
    del process.settings["hints__holdout"]  # the variable would override the file
    process.start().wait_for_metric("graphmine_checkpoint_age_seconds", lambda _: True)
    time.sleep(1)  # the second in which the holdout changed is in neither arm
    visits = generate_visits(range(200), 0.5, int(time.time()))
    hinted_count = sum(visit.get_bucket() >= 5_000 for visit in visits)
    append_text(log_path, format_visits(visits))
    report = wait_for_report(process, 200)
    expected = [hinted_count, hinted_count, format_visits(visits).count(" 404 ")]
    assert get_outcomes(process) == list(report["prefetches"].values())[:3] == expected
    assert report["comparison"]["sessions"] == {
        "hints": hinted_count,
        "holdout": 200 - hinted_count,
    }
    assert report["comparison"]["measures"][0]["difference"] == pytest.approx(-0.3, abs=0.01)
    assert [page["page"] for page in process.get_json("/api/prefetching?limit=1")["pages"]] == [
        "/product"
    ]
    assert process.get_response("/api/prefetching?limit=-1")[0] == 400

    process.kill()
    process.start()
    assert (
        wait_for_report(process, 200)["comparison"]["measures"] == report["comparison"]["measures"]
    )
    assert get_outcomes(process) == expected
    selector = 'graphmine_navigation_wait_seconds_count{arm="hints"'
    assert process.get_metric(selector) == hinted_count

    config_path.write_text("[hints]\nholdout = 0.9\n")
    process.process.send_signal(signal.SIGHUP)
    process.wait_until(lambda: process.get_json("/api/prefetching")["comparison"]["holdout"] == 0.9)
    comparison = process.get_json("/api/prefetching")["comparison"]
    assert (comparison["excluded_sessions"], comparison["sessions"]["holdout"]) == (200, 0)
    assert process.get_metric(selector) == hinted_count
