"""The `hints` command."""

import csv
import json
import subprocess

import pytest

from tests.support.builders.hints import format_closed_sessions, repeat_session
from tests.support.servers.processes import COMMAND


@pytest.fixture
def run_hints(tmp_path):
    log_path = tmp_path / "access.log"
    sessions = repeat_session(30, "/", "/b") + repeat_session(20, "/", "/logout", first_client=30)
    log_path.write_text(format_closed_sessions(sessions))
    return lambda *options: subprocess.check_output(
        [COMMAND, "hints", log_path, *options], text=True
    )


def test_table_gives_timing_and_evidence(run_hints):
    lines = [" ".join(line.split()) for line in run_hints().splitlines()]
    assert lines[0].startswith("2 of 3 public pages")
    assert lines[4].endswith("% at once /b (publicly cacheable in 30 of 30 views)")
    assert lines[-2:] == ["Withheld", "/logout (a path segment names an action)"]


def test_json_and_csv_agree(run_hints):
    [page] = json.loads(run_hints("--output", "json", "--page", "/"))["pages"]
    expected = [("/b", "immediate", "cacheable"), ("/logout", None, "action_word")]
    assert [(entry["page"], entry["tier"], entry["reason"]) for entry in page["next"]] == expected
    rows = csv.DictReader(run_hints("--output", "csv").splitlines())
    assert [
        (row["page"], row["tier"] or None, row["reason"]) for row in rows if row["source"]
    ] == expected


def test_page_may_be_an_alias(run_hints, tmp_path):
    config_path = tmp_path / "config.toml"
    config_path.write_text('[pages]\naliases = { "/home" = "/" }\n')
    [page] = json.loads(run_hints("-c", config_path, "--output", "json", "--page", "/home"))[
        "pages"
    ]
    assert page["page"] == "/"
