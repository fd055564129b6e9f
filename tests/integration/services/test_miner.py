"""The daemon as a child process that follows a file."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from graphmine_stream.synthetic.shop.traffic import TrafficGenerator
from tests.support.address_search import assert_no_addresses
from tests.support.builders.hints import append_text
from tests.support.file_daemon import (
    SHORT_SESSIONS,
    format_sessions,
    start_expecting_failure,
    wait_for_sessions,
)
from tests.support.servers.daemon import MissingMetricError
from tests.support.servers.polling import DEFAULT_TIMEOUT_SECONDS
from tests.support.servers.processes import COMMAND

START_SECONDS = 800_000_000


@pytest.fixture
def access_log(tmp_path):
    (tmp_path / "access.log").write_text(format_sessions(["/a", "/b"], 6))
    return tmp_path / "access.log"


def test_patterns_equal_mine_command_after_stop_and_crash(daemon, tmp_path):
    path, traffic = tmp_path / "access.log", TrafficGenerator(seed=3)
    path.touch()
    settings = SHORT_SESSIONS | {
        "sessions__timeout": "6s",
        "window__partition_size": 1_000,
        "mining__min_support": 0.01,
    }
    miner = daemon("run", path, **settings, state__checkpoint_interval="300ms")
    for index, interrupt in enumerate((miner.stop, miner.kill, None)):
        start_time = START_SECONDS + 900 * index
        append_text(path, traffic.generate_lines(start_time, start_time + 900).decode())
        line_count = path.read_text().count("\n")
        miner.wait_for_metric(
            "graphmine_lines_total", lambda value, expected=line_count: value >= expected
        )
        if interrupt:
            assert interrupt() in (0, None)
            miner.start()
    (tmp_path / "config.toml").write_text(
        '[sessions]\ntimeout = "6s"\n[mining]\nmin_support = 0.01'
    )
    command = [COMMAND, "mine", path, "-c", tmp_path / "config.toml", "--output", "json"]
    expected = json.loads(subprocess.check_output(command))
    wait_for_sessions(miner, expected["sessions"])
    assert miner.get_patterns() == {
        tuple(pattern["path"]): pattern["count"] for pattern in expected["patterns"]
    }
    assert miner.get_metric("graphmine_lines_total") == line_count
    assert miner.get_metric("graphmine_partitions") > 1
    urls = ("/metrics", "/api/status", "/api/patterns", "/explorer/overview")
    outputs = [miner.get_response(url)[1].encode() for url in urls]
    assert miner.stop() == 0
    outputs += [miner.log_path.read_bytes(), (miner.state_directory / "state.sqlite").read_bytes()]
    addresses = {line.split()[0] for line in path.read_text().splitlines()}
    for output in outputs:
        assert b"198.18." not in output
        assert_no_addresses(output, addresses)


def test_changed_threshold_applies_and_immutable_settings_are_rejected(daemon, access_log):
    miner = daemon("run", access_log, **SHORT_SESSIONS, mining__min_count=7)
    wait_for_sessions(miner, 6)
    assert miner.get_patterns() == {}
    miner.stop()
    miner.start(mining__min_count=6)
    assert miner.wait_until(miner.get_patterns) == {("/a",): 6, ("/b",): 6, ("/a", "/b"): 6}
    miner.stop()
    log_text = start_expecting_failure(miner, sessions__timeout="1m")
    assert "sessions.timeout was '2s' and is now '60s'" in log_text
    log_text = start_expecting_failure(miner, sessions__timeout="2s", privacy__secret="open-sesame")
    assert "privacy.secret has changed" in log_text and "another state.directory" in log_text
    assert "sesame" not in log_text


def test_second_daemon_on_same_state_exits_with_reason(daemon, access_log):
    first = daemon("run", access_log)
    settings = {"state__directory": first.state_directory, "logging__format": "json"}
    second = daemon("run", access_log, wait=False, **settings)
    assert second.process.wait(DEFAULT_TIMEOUT_SECONDS) == 1
    last_entry = json.loads(second.read_log().splitlines()[-1])
    assert last_entry["level"] == "error"
    assert "another graphmine-stream is using" in last_entry["message"]
    assert first.get_response("/healthz")[0] == 200


def test_not_ready_while_almost_no_line_parses(daemon, access_log):
    access_log.write_text("this is not an access log\n" * 500)
    miner = daemon("run", access_log)
    miner.wait_until(lambda: "WARNING" in miner.read_log())
    status, body = miner.get_response("/readyz")
    assert status == 503 and "parsing: " in body
    append_text(access_log, format_sessions(["/a", "/b"], 200) * 20)
    miner.wait_until(lambda: miner.get_response("/readyz")[0] == 200)


def test_sessions_older_than_window_cause_warning(daemon, access_log):
    miner = daemon("run", access_log, **SHORT_SESSIONS)
    miner.wait_until(miner.get_patterns)
    append_text(access_log, format_sessions(["/c", "/d"], 20).replace("1995", "1994"))
    miner.wait_until(lambda: "older than the window" in miner.read_log())


def test_state_format_1_is_restored_completely(daemon, tmp_path):
    """The state has six closed sessions, in partitions and the buffer, and six open ones."""
    state_directory = shutil.copytree(Path(__file__).parent / "state-1", tmp_path / "state")
    (tmp_path / "new.log").touch()
    miner = daemon("run", tmp_path / "new.log", **SHORT_SESSIONS, state__directory=state_directory)
    wait_for_sessions(miner, 12)
    assert miner.get_patterns() == {
        ("/a",): 12,
        ("/b",): 6,
        ("/c",): 6,
        ("/a", "/b"): 6,
        ("/a", "/c"): 6,
    }
    assert miner.get_metric("graphmine_lines_total") == 24


def test_demo_serves_patterns(daemon):
    demo = daemon("demo")
    assert demo.wait_until(lambda: demo.get_json("/api/patterns?min_length=3").get("patterns"))
    assert demo.stop() == 0
    assert demo.url in demo.read_log()


def test_fixture_distinguishes_missing_metric_from_zero_and_shows_log(daemon, access_log):
    miner = daemon("run", access_log)
    assert miner.wait_for_metric("graphmine_gaps_total", lambda value: value == 0) == 0
    miner.assert_metric_absent("graphmine_mqtt_connected")
    with pytest.raises(AssertionError, match="expected no series"):
        miner.assert_metric_absent("graphmine_gaps_total")
    with pytest.raises(MissingMetricError):
        miner.get_metric("graphmine_mqtt_connected")
    with pytest.raises(TimeoutError, match="/api/patterns and /metrics are at"):
        miner.wait_for_metric("graphmine_mqtt_connected", lambda value: value == 0, 0.2)
