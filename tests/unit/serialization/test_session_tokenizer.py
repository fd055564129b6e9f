"""The readers of session files, SPMF files, graph files and Python lists."""

import gzip
from collections import deque
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphmine_stream.errors import UserError
from graphmine_stream.io.session_files import read_arcs, read_graph, read_sessions
from graphmine_stream.primitives.string_array import StringArray
from graphmine_stream.serialization.session_lists import encode_session_lists
from graphmine_stream.serialization.session_tokenizer import tokenize_sessions
from graphmine_stream.serialization.spmf_parser import parse_spmf

TEXT_FRAGMENTS = st.sampled_from([*"ab#é \t\r\n", "a" * 7, "b" * 70, "\x01"])
SPMF_FRAGMENTS = st.sampled_from(
    ["7 -1 ", "12345678 -1 ", "1234567890123\t-1\t"] * 4 + ["7", "-1", "-2", *" \r#x:/é"]
)


def decode_sessions(sessions, names):
    """Return each session as a list of page names."""
    return [
        names.get_strings(sessions.slice_sessions(i, i + 1).pages) for i in range(sessions.size)
    ]


@pytest.fixture
def write_file(tmp_path):
    """A function that writes bytes to a temporary file and returns its path."""

    def write_content(content, name="input.txt"):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return write_content


@given(st.lists(TEXT_FRAGMENTS, max_size=60).map("".join))
def test_tokens_match_str_split(text):
    lines = [line.split() for line in text.splitlines()]
    sessions, names = tokenize_sessions(text.encode())
    expected = [tokens for tokens in lines if tokens and not tokens[0].startswith("#")]
    assert decode_sessions(sessions, names) == expected
    assert names.size == len({token for tokens in expected for token in tokens})


def test_line_can_have_a_million_distinct_pages(write_file):
    pages = [f"/page/{index}" for index in range(1_000_000)]
    path = write_file(" ".join(pages).encode())
    assert decode_sessions(*read_sessions([path], "sessions")) == [pages]


def test_byte_order_marks_line_endings_and_gzip_are_accepted(write_file):
    plain_path = write_file(b"\xef\xbb\xbf# visits\r\n\r\n a  a\tb#1 \r\nc")
    gzip_path = write_file(gzip.compress(b"\xef\xbb\xbfd c\rb#1\n"), "second.gz")
    expected = [["a", "a", "b#1"], ["c"], ["d", "c"], ["b#1"]]
    assert decode_sessions(*read_sessions([plain_path, gzip_path], "sessions")) == expected


def test_spmf_file_is_parsed(write_file):
    path = write_file(b"@CONVERTED_FROM_TEXT\n% a note\n1 -1 1 -1 20 -1 -2\n-2\n3 -1 1 -2\n")
    assert decode_sessions(*read_sessions([path], "spmf")) == [["1", "1", "20"], [], ["3", "1"]]


def parse_spmf_line(tokens):
    """Return the items of a line's `tokens`, or None if it is not a sequence of single items."""
    items = [token for token in tokens[:-1] if token != "-1"]
    has_itemset = any(a.isdigit() and b.isdigit() for a, b in pairwise(tokens))
    is_valid = tokens[-1] == "-2" and all(map(str.isdigit, items)) and not has_itemset
    return items if is_valid else None


@given(
    st.lists(st.lists(SPMF_FRAGMENTS, max_size=6), max_size=4), st.sampled_from(["-2", " -2 ", ""])
)
def test_spmf_matches_reference_parser(lines, ending):
    text = "\n".join("".join(fragments) + ending for fragments in lines)
    token_lists = filter(None, map(str.split, text.splitlines()))
    expected = [parse_spmf_line(tokens) for tokens in token_lists if tokens[0][0] not in "#%@"]
    if None in expected:
        with pytest.raises(UserError, match="found"):
            parse_spmf(text.encode())
    else:
        assert decode_sessions(*parse_spmf(text.encode())) == expected


def test_spmf_file_can_have_many_distinct_items():
    items = list(map(str, range(99_990_000, 100_090_000)))
    assert decode_sessions(*parse_spmf(f"{' -1 '.join(items)} -2".encode())) == [items]


@given(st.lists(st.lists(st.text(max_size=40) | st.sampled_from(["", "a", "a\0"]), max_size=20)))
def test_lists_keep_their_names(sessions):
    encoded, names = encode_session_lists(sessions)
    assert decode_sessions(encoded, names) == sessions
    assert names.size == len({page for session in sessions for page in session})


def test_lists_use_every_length_encoding():
    long_names = ["x" * length for length in (31, 32, 255, 256, 65_535, 65_536)]
    sessions = [long_names, list(map(str, range(70_000))), ["a"] * 16, *[[]] * 70_000]
    assert decode_sessions(*encode_session_lists(sessions)) == sessions


def test_session_may_be_any_iterable_of_str():
    sessions = [
        ("a", "b"),
        iter("ab"),
        np.array(["a", "b"]),
        deque("ab"),
        dict.fromkeys("ab").keys(),
    ]
    assert decode_sessions(*encode_session_lists(sessions)) == [["a", "b"]] * 5


@pytest.mark.parametrize("page", [1, 1 << 70, 0.5, None, b"a", ["a"], object(), np.int64(1)])
def test_page_name_of_another_type_is_rejected(page):
    with pytest.raises(UserError, match="page names must be str"):
        encode_session_lists([["a"], ["b", page]])


@pytest.mark.parametrize("session", ["ab", None, 3, {"a": 1}])
def test_session_of_another_type_is_rejected(session):
    with pytest.raises(UserError, match=f"list of page names, not a {type(session).__name__}"):
        encode_session_lists([["a"], session])


@pytest.mark.parametrize("file_format", ["sessions", "spmf"])
def test_empty_file_has_no_sessions(write_file, file_format):
    assert read_sessions([write_file(b"")], file_format)[0].size == 0


@pytest.mark.parametrize(
    ("file_format", "content", "message"),
    [
        ("sessions", "a b\n".encode("utf-16"), "UTF-16"),
        ("sessions", "a b\né\n".encode("latin-1"), "line 2: this is not UTF-8"),
        ("sessions", b"a,b\nb,c\n", "spaces or tabs"),
        ("sessions", b"1 -1 2 -1 -2\n", "--input spmf"),
        ("spmf", b"1 -1 -2\n1 2 -1 -2\n", "one page at a time.*'1 2 -1 -2'"),
        ("spmf", b"1 -1 -2\n3 -1\n", "ends in -2.*'3 -1'"),
        ("spmf", b"1 -1 -2 2 -1 -2\n", "one sequence"),
        ("spmf", b'192.0.2.1 - - [05/Oct/2026:10:00:00 +0000] "GET /" 200 5', "an access log"),
        ("spmf", b"<0> 1 -1 -2\n", "whole numbers.*<0>"),
    ],
)
def test_invalid_file_error_names_the_cause(write_file, file_format, content, message):
    with pytest.raises(UserError, match=message):
        read_sessions([write_file(content)], file_format)


def test_graph_file_is_parsed_and_validated(write_file):
    path = write_file(b"# links\na b\nb\tc\nb a\n")
    assert read_arcs(path) == [("a", "b"), ("b", "c"), ("b", "a")]
    graph = read_graph(path, StringArray.from_strings("xba"))
    assert (graph.sources.tolist(), graph.targets.tolist()) == ([1, 2], [2, 1])
    with pytest.raises(UserError, match="do the names agree"):
        read_graph(path, StringArray.from_strings(["/a", "/b"]))
    with pytest.raises(UserError, match=r"two pages.*'a -> b'"):
        read_arcs(write_file(b"a -> b\n"))
