"""The table, JSON, CSV and SPMF output formats."""

import csv
import io
import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphmine_stream.mining.pattern_set import PatternQuery
from graphmine_stream.serialization.pattern_writers import (
    serialize_csv,
    serialize_json,
    serialize_spmf,
    serialize_table,
)
from tests.support.mining import mine_pattern_set


def render_output(serialize, pattern_set, **filters):
    """Return the complete output for the patterns that match `filters`."""
    nodes = pattern_set.select_nodes(PatternQuery(**filters))
    return b"".join(serialize(pattern_set, nodes)).decode()


def test_json_keys_are_pinned():
    pattern_set = mine_pattern_set([[0]], ["/a"])
    nodes = pattern_set.select_nodes(PatternQuery())
    assert b"".join(serialize_json(pattern_set, nodes, total=1)) == (
        b'{"sessions":1,"min_count":1,"total":1,'
        b'"patterns":[{"path":["/a"],"count":1,"support":1.0,"direct":1}]}\n'
    )


def test_every_format_includes_the_host():
    names = ["x.org\t/a", "x.org\t/b", "y.org\t/a"]
    pattern_set = mine_pattern_set([[0, 1], [2]], names, from_log=True)
    row = {"path": ["/a", "/b"], "count": 1, "support": 0.5, "direct": 1, "host": "x.org"}
    assert json.loads(render_output(serialize_json, pattern_set, min_length=2)) == {
        "sessions": 2,
        "min_count": 1,
        "patterns": [row],
    }
    assert render_output(serialize_csv, pattern_set, min_length=2) == (
        "path,count,support,direct,length,host\n/a /b,1,0.5,1,2,x.org\n"
    )
    assert render_output(serialize_spmf, pattern_set, min_length=2) == (
        "x.org/a -1 x.org/b -1 #SUP: 1\n"
    )
    assert render_output(serialize_table, pattern_set, min_length=2).splitlines() == [
        "count  support  direct   host  path",
        "    1   50.00%       1  x.org  /a → /b",
    ]


def test_formulas_and_control_characters_are_escaped():
    pattern_set = mine_pattern_set([[0], [1], [2]], ["=SUM(A1)", 'a,"b', "\x1b[2J\u202e"])
    rows = list(csv.reader(io.StringIO(render_output(serialize_csv, pattern_set))))
    assert [row[0] for row in rows[1:]] == [r"\x1b[2J\u202e", "'=SUM(A1)", 'a,"b']
    for serialize in (serialize_table, serialize_spmf, serialize_json):
        assert "\x1b" not in render_output(serialize, pattern_set)


@pytest.mark.parametrize("serialize", [serialize_table, serialize_json, serialize_csv])
def test_empty_result_has_a_header(serialize):
    assert "count" in render_output(serialize, mine_pattern_set([], []), maximal=True, first="a")


def test_chunks_concatenate_into_one_document():
    pattern_set = mine_pattern_set([range(13)], "abcdefghijklm")
    paths = [list(pattern.path) for pattern in pattern_set]
    assert len(list(serialize_spmf(pattern_set, pattern_set.select_nodes(PatternQuery())))) > 1
    rows = json.loads(render_output(serialize_json, pattern_set))["patterns"]
    assert [row["path"] for row in rows] == paths
    lines = render_output(serialize_table, pattern_set).splitlines()
    assert [line[24:].split(" → ") for line in lines[1:]] == paths


PAGE_NAMES = st.lists(
    st.text(" \"',=+a\né\u2028", max_size=4) | st.just("/" + "long" * 40),
    min_size=3,
    max_size=3,
    unique=True,
)
SESSIONS = st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=4), max_size=5)


@given(SESSIONS, PAGE_NAMES, st.integers(1, 3))
def test_json_rows_equal_the_patterns(sessions, names, min_length):
    pattern_set = mine_pattern_set(sessions, names)
    patterns = [pattern for pattern in pattern_set if len(pattern.path) >= min_length]
    output = render_output(serialize_json, pattern_set, min_length=min_length)
    assert output.endswith(f'"patterns":{msgspec.json.encode(patterns).decode()}}}\n')


@given(SESSIONS, PAGE_NAMES)
def test_csv_paths_can_be_parsed_and_are_no_formulas(sessions, names):
    pattern_set = mine_pattern_set(sessions, names)
    _, *rows = csv.reader(io.StringIO(render_output(serialize_csv, pattern_set)), strict=True)
    for (path, count, _, _, length), pattern in zip(rows, pattern_set, strict=True):
        assert not path.lstrip().startswith(("=", "+"))
        is_escaped = pattern.path[0].startswith(("=", "+")) and " " not in pattern.path[0]
        [steps] = csv.reader([path[is_escaped:]], delimiter=" ")
        assert steps == [
            name.replace("\n", r"\n").replace("\u2028", r"\u2028") for name in pattern.path
        ]
        assert (int(count), int(length)) == (pattern.count, len(pattern.path))


@pytest.mark.parametrize("serialize", [serialize_table, serialize_csv, serialize_spmf])
def test_control_characters_in_a_host_are_escaped(serialize):
    pattern_set = mine_pattern_set([[0]], ["\x1b[2J.org\t/a"], from_log=True)
    assert r"\x1b[2J.org" in render_output(serialize, pattern_set)
