"""A running daemon backs off on what its log shows, and a reload switches it off."""

import signal
import time

import pytest

from tests.support.builders.hints import (
    append_text,
    format_closed_sessions,
    format_log_line,
    repeat_session,
)

pytestmark = pytest.mark.slow


def test_failing_prefetches_suspend_immediate_hints(daemon, tmp_path):
    log_path, config_path = tmp_path / "access.log", tmp_path / "config.toml"
    log_path.write_text(format_closed_sessions(repeat_session(30, "/", "/a")))
    config_path.write_text("")
    process = daemon("run", log_path, "--config", config_path)

    def list_tiers():
        rules = process.get_json("/speculation-rules?page=/")["prefetch"]
        return [rule["eagerness"] for rule in rules]

    process.wait_until(lambda: "immediate" in list_tiers())
    for client in range(9):
        line = format_log_line(client, time.time(), f"/other/{client}", "/", "prefetch")
        append_text(log_path, line.replace('" 200 ', '" 503 '))
    process.wait_for_metric('graphmine_hints_backoff{cause="failures"')
    assert list_tiers() == ["conservative", "moderate", "moderate"]
    assert "Immediate prefetches are suspended" in process.read_log()
    config_path.write_text('[hints]\nmode = "off"\n')
    process.process.send_signal(signal.SIGHUP)
    process.wait_until(lambda: list_tiers() == [])
