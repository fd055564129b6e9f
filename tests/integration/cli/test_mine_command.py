"""The `mine` command."""

import gzip
import json
import subprocess
from pathlib import Path

import pytest
from typer.testing import CliRunner

from graphmine_daemon.cli.app import app
from graphmine_stream.errors import UserError
from tests.support.reference.mining import collect_arcs, find_frequent_patterns
from tests.support.servers.processes import COMMAND

# Figures 1 and 3 of Nanopoulos and Manolopoulos (2001).
SUCCESSORS = {"A": "BC", "B": "CD", "C": "A", "D": "CE", "E": "BC"}
SESSIONS = ["ABC", "BDECA", "CAB", "DCA", "BCA"]
PAGE_COUNTS = {"A": 5, "C": 5, "B": 4, "D": 2}
PATH_COUNTS = {"CA": 4, "BC": 3, "AB": 2, "DC": 2, "BCA": 2, "DCA": 2}


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    """Write the example as the files `visits`, `links` and `log` in the working directory."""
    monkeypatch.chdir(tmp_path)
    Path("visits").write_text("".join(" ".join(session) + "\n" for session in SESSIONS))
    arcs = [(source, target) for source, targets in SUCCESSORS.items() for target in targets]
    Path("links").write_text("".join(f"{source} {target}\n" for source, target in arcs))
    template = '10.0.0.{} - - [05/Oct/2026:10:0{}:00 +0000] "GET /{} HTTP/1.1" 200 1\n'
    views = sorted(
        (minute, client, page)
        for client, session in enumerate(SESSIONS)
        for minute, page in enumerate(session)
    )
    lines = [template.format(client, minute, page) for minute, client, page in views]
    Path("log").write_text("".join(lines))


def run_mine(options, stdin=None):
    """Run the command in this process, and assert that it succeeds."""
    result = CliRunner().invoke(app, f"mine {options}", stdin, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def get_counts(options, stdin=None):
    """Return the count of each pattern in output order, keyed by a string such as "BCA"."""
    patterns = json.loads(run_mine(f"{options} --output json", stdin).stdout)["patterns"]
    return {"".join(row["path"]).replace("/", ""): row["count"] for row in patterns}


@pytest.mark.parametrize("options", ["", "--threads 2", "--partitions 2", "--algorithm level-wise"])
def test_patterns_match_figure_3(options):
    counts = get_counts(f"visits --input sessions --graph links --min-count 2 {options}")
    expected = sorted((PAGE_COUNTS | PATH_COUNTS).items(), key=lambda row: -row[1])
    assert list(counts.items()) == expected


def test_graph_file_applies_to_a_log():
    Path("links").write_text("/A /B\n/C /A\n")
    assert get_counts("log --graph links --min-count 2") == PAGE_COUNTS | {"CA": 4, "AB": 2}


@pytest.mark.parametrize("containment", ["subpath", "section", "sequence"])
@pytest.mark.parametrize("input_options", ["log", "visits --input sessions"])
def test_default_arcs_are_consecutive_pages(input_options, containment):
    expected = find_frequent_patterns(SESSIONS, 1, containment, collect_arcs(SESSIONS))
    counts = get_counts(f"{input_options} --min-count 1 --containment {containment}")
    assert counts == {"".join(path): count for path, count in expected.items()}


def test_table_shows_paths_with_direct_counts():
    result = run_mine("visits --input sessions --min-count 3")
    assert result.stdout.splitlines() == [
        "count  support  direct  path",
        "    4   80.00%       4  C → A",
        "    3   60.00%       2  B → C",
    ]
    assert "at least 3 of 5 sessions" in result.stderr
    assert "100.00%       5  A\n" in run_mine("visits --input sessions --max-length 1").stdout


@pytest.mark.parametrize(
    ("options", "min_count"),
    [
        ("", 5),
        ("--min-support 0.6", 3),
        ("--min-count 2", 2),
        ("--min-support .8 --min-count 2", 4),
    ],
)
def test_passing_one_threshold_disables_the_other(options, min_count):
    result = json.loads(run_mine(f"visits --input sessions --output json {options}").stdout)
    assert (result["sessions"], result["min_count"]) == (5, min_count)


def test_filter_options_select_patterns():
    options = "visits --input sessions --graph links --min-count 2"
    assert list(get_counts(f"{options} --maximal")) == ["AB", "BCA", "DCA"]
    assert list(get_counts(f"{options} --min-length 2 --limit 2")) == ["CA", "BC"]


def test_standard_input_is_split_into_forward_references():
    Path("config.toml").write_text('[sessions]\nsplit = "forward-references"\n')
    counts = get_counts("- --input sessions --min-count 1 -c config.toml", "A B A C\n")
    assert counts == {"A": 2, "B": 1, "C": 1, "AB": 1, "AC": 1}


def test_stats_are_written_to_standard_error():
    result = run_mine(
        "visits --input sessions --min-count 2 --algorithm level-wise --stats --output csv"
    )
    stats = dict(line.split(": ") for line in result.stderr.splitlines() if ": " in line)
    assert list(stats) == ["sessions", "patterns", "candidates", "passes", "operations", "time"]
    assert stats["passes"] == "3"
    assert result.stdout.startswith("path,count,support,direct,length\nA,5,1,5,1\n")


@pytest.mark.parametrize("input_options", ["log", "visits --input sessions"])
def test_html_output_is_a_document(input_options):
    result = run_mine(f"{input_options} --min-count 2 --output html")
    assert result.stdout.lower().startswith("<!doctype html")


def test_html_output_records_its_filter():
    result = run_mine("log --min-count 2 --output html --where entry=* --since 1970-01-01")
    assert '"conditions":["entry=*","since=1970-01-01"]' in result.stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("visits", "--input sessions"),
        ("visits --input spmf", "--input sessions"),
        ("log --graph links --containment sequence", "follows no arcs"),
        ("visits --input sessions --since 2026-01-01", "for logs"),
        ("log --threads 2 --algorithm gsp", "--algorithm auto"),
        ("log --output html --maximal", "own filters"),
        ("log --min-length 9", "above --max-length 8"),
        ("log --min-support 5", "1% is 0.01"),
        ("log --min-count 0", "1 or more"),
        ("log --max-length 99999999999999999999", "at most 1,000,000,000"),
        ("log --min-count 1 --max-candidates 3", "raise --min-count"),
    ],
)
def test_invalid_options_error_names_the_cause(options, message):
    with pytest.raises(UserError, match=message):
        run_mine(options)


def test_closed_pipe_prints_no_error():
    Path("visits").write_text(" ".join("abcdefghijklmnop"))
    options = "mine visits --input sessions --containment sequence --min-count 1"
    command = [COMMAND, *options.split()]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"count")
        process.stdout.close()
        assert b"Error" not in process.stderr.read()


@pytest.mark.dataset
@pytest.mark.parametrize(("name", "min_count"), [("bms1", 36), ("fifa", 3068), ("msnbc", 636)])
def test_spmf_output_matches_spmf(data_directory, name, min_count):
    input_path = data_directory / f"sequences/{name}.spmf.gz"
    expected = gzip.decompress(input_path.with_name(f"{name}.expected-{min_count}.gz").read_bytes())
    options = f"--input spmf --containment sequence --max-length 0 --min-count {min_count}"
    output = run_mine(f"'{input_path}' {options} --output spmf").stdout_bytes
    assert sorted(output.splitlines()) == sorted(expected.splitlines())
