"""The daemon's partition files, backups and limits, as an operator sees them."""

import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

from tests.support.file_daemon import (
    SHORT_SESSIONS,
    format_sessions,
    start_expecting_failure,
    wait_for_sessions,
)
from tests.support.servers.processes import COMMAND


def test_backup_of_running_daemon_replaces_a_damaged_state(daemon, tmp_path):
    (log_path := tmp_path / "access.log").write_text(format_sessions(["/a", "/b"], 25))
    settings = {"window__partition_size": 10, "state__checkpoint_interval": "200ms"}
    miner = daemon("run", log_path, **SHORT_SESSIONS, **settings)
    wait_for_sessions(miner, 25)
    (config_path := tmp_path / "config.toml").write_text(
        f"[state]\ndirectory = '{miner.state_directory}'"
    )

    def back_up_files():
        subprocess.run([COMMAND, "backup", tmp_path / "backup", "-c", config_path])
        return list(tmp_path.glob("backup/partitions/*"))

    miner.wait_until(back_up_files)
    assert miner.stop() == 0
    _, path = sorted(miner.state_directory.glob("partitions/*"))
    path.write_bytes(path.read_bytes()[::-1])
    assert f"{path} is damaged" in start_expecting_failure(miner)
    shutil.rmtree(miner.state_directory)
    shutil.copytree(tmp_path / "backup", miner.state_directory)
    wait_for_sessions(miner.start(), 25)
    assert miner.get_patterns()["/a", "/b"] == 25


def test_log_and_status_name_the_limit_that_narrows_the_window(daemon, tmp_path):
    (log_path := tmp_path / "access.log").write_text(format_sessions(["/a", "/b"], 200))
    miner = daemon("run", log_path, **SHORT_SESSIONS, window__max_bytes="2kB")
    (limit,) = miner.wait_until(lambda: miner.get_json("/api/status")["limits"])
    assert limit["key"] == "window.max_bytes" and "window.max_bytes (2kB)" in limit["message"]
    assert miner.read_log().count(limit["message"]) == 1


def test_partitions_of_format_1_move_to_files(daemon, tmp_path):
    state_directory = shutil.copytree(Path(__file__).parent / "state-1", tmp_path / "state")
    (tmp_path / "new.log").touch()
    miner = daemon("run", tmp_path / "new.log", **SHORT_SESSIONS, state__directory=state_directory)
    wait_for_sessions(miner, 12)
    expected = miner.get_patterns()
    assert miner.stop() == 0
    with closing(sqlite3.connect(state_directory / "state.sqlite")) as database:
        files = {name for (name,) in database.execute("SELECT file FROM partition_files")}
        assert not database.execute(
            "SELECT key FROM blocks WHERE key LIKE 'partition/%'"
        ).fetchall()
    assert files and files == {path.name for path in state_directory.glob("partitions/*")}
    wait_for_sessions(miner.start(), 12)
    assert miner.get_patterns() == expected
