"""SIGHUP, sent to the real daemon."""

import os
import re
import signal
import sys
from pathlib import Path

import pytest

from tests.support.builders.hints import format_closed_sessions
from tests.support.servers.polling import wait_until
from tests.support.servers.processes import find_free_port, run_process

pytestmark = pytest.mark.slow


def is_sighup_blocked(process):
    mask = re.search(r"SigBlk:\s*(\w+)", Path(f"/proc/{process.pid}/status").read_text())[1]
    return bool(int(mask, 16) >> (signal.SIGHUP - 1) & 1)


@pytest.mark.parametrize("command", ["run", "run --role reader", "run --role miner", "demo"])
def test_sighup_during_imports_and_compilation_reloads(tmp_path, command):
    config_path, log_path = tmp_path / "config.toml", tmp_path / "daemon.log"
    config_path.write_text(
        f'[kafka]\nbootstrap_servers = "127.0.0.1:{find_free_port()}"\n'
        f'[http]\nport = {find_free_port()}\n[privacy]\nsecret = "shared"\n'
        f'[state]\ndirectory = "{tmp_path}/state"\n'
    )
    arguments = [sys.executable, "-m", "graphmine_daemon", *command.split(), "--config"]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "empty-cache")}
    with run_process([*arguments, config_path], log_path, env=environment) as process:

        def send_sighup():
            process.send_signal(signal.SIGHUP)
            return process.poll() is not None or log_path.read_text().count("Reloaded") >= 10

        wait_until(lambda: is_sighup_blocked(process))
        wait_until(send_sighup)
        assert process.poll() is None, log_path.read_text()
        process.kill()


def test_reload_reaches_every_consumer(daemon, tmp_path):
    def reload_config(text):
        config_path.write_text(text)
        process.process.send_signal(signal.SIGHUP)

    def get_hinted_pages():
        return [hint["page"] for hint in process.get_json("/api/hints?page=/a").get("hints", ())]

    config_path, log_path = tmp_path / "config.toml", tmp_path / "access.log"
    log_path.write_text(format_closed_sessions([(client, ["/a", "/b"]) for client in range(20)]))
    config_path.write_text("")
    process = daemon("run", log_path, "--config", config_path, state__checkpoint_interval="200ms")
    process.wait_until(lambda: get_hinted_pages() == ["/b"])
    assert process.get_metric("graphmine_pattern_sessions") == 20

    reload_config("[hints]\nlimit = 0\n")
    process.wait_until(lambda: "hints.limit: must be between" in process.read_log())
    assert get_hinted_pages() == ["/b"]

    reload_config(
        "[hints]\nmin_probability = 1\n[metrics]\ntop_patterns = 0\n"
        '[[funnels]]\nname = "buy"\nsteps = ["/a", "/b"]\n'
    )
    process.wait_until(lambda: get_hinted_pages() == [])
    process.assert_metric_absent("graphmine_pattern_sessions")
    assert process.get_json("/api/funnels")["funnels"][0]["name"] == "buy"
    assert '"buy"' in process.get_response("/explorer/overview")[1]
    process.wait_for_metric('graphmine_funnel_sessions_total{funnel="buy"', lambda total: not total)
    assert process.stop() == 0
