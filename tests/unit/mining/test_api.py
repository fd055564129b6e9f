"""The public `graphmine_stream.mine`."""

import pytest

import graphmine_stream

SESSIONS = [["/", "/a", "/b"], ["/", "/b"], ["/", "/x", "/a"], []]
SESSION_ROWS = [{"pages": pages} for pages in SESSIONS if pages]


def mine_paths(**options):
    return [pattern.path for pattern in graphmine_stream.mine(SESSIONS, **options)]


def test_patterns_are_ordered_by_count_and_include_support():
    patterns = graphmine_stream.mine(iter(SESSIONS), min_support=0.5)
    assert len(patterns) == 5
    assert [(p.path, p.count, p.support, p.direct) for p in patterns] == [
        (("/",), 3, 0.75, 3),
        (("/a",), 2, 0.5, 2),
        (("/b",), 2, 0.5, 2),
        (("/", "/a"), 2, 0.5, 1),
        (("/", "/b"), 2, 0.5, 1),
    ]


@pytest.mark.parametrize("graph", [[("/", "/a"), ("/", "/gone")], {"/": ["/a"], "/gone": ["/"]}])
def test_graph_accepts_pairs_or_a_mapping(graph):
    assert [path for path in mine_paths(min_count=1, graph=graph) if len(path) > 1] == [("/", "/a")]


def test_result_is_empty_when_no_pattern_is_frequent():
    assert mine_paths() == []
    assert list(graphmine_stream.mine([])) == []


@pytest.mark.parametrize(
    ("sessions", "options", "message"),
    [
        (["/a", "/b"], {}, "list of page names"),
        ([[1, 2]], {}, "must be str"),
        (SESSIONS, {"containment": "path"}, "subpath, section, sequence.*'path'"),
        (SESSIONS, {"algorithm": "apriori"}, "level-wise.*'apriori'"),
        (SESSIONS, {"containment": "sequence", "graph": []}, "no graph"),
        (SESSIONS, {"graph": {"/": "/a"}}, "graph: map each page to a list of its targets"),
        (SESSION_ROWS, {"graph": {"/": "/a"}}, "graph: map each page to a list of its targets"),
        (SESSION_ROWS, {"graph": [("/", "/a", "/b")] * 2}, "graph: an arc is a"),
        ([{"pages": ["/"] * 65_537, "parents": [None] + [0] * 65_536}], {}, "65,535 pages earlier"),
        (SESSIONS, {"graph": [("/", "/a", "/b")]}, "graph: an arc is a .source, target. pair"),
        (SESSIONS, {"min_count": 0.5}, "1 or more"),
        (SESSIONS, {"min_count": 2.5}, r"min_count: use an integer.*2\.5"),
        (SESSIONS, {"threads": 0}, "threads: use 1 or more"),
    ],
)
def test_invalid_argument_raises_value_error(sessions, options, message):
    with pytest.raises(ValueError, match=message):
        graphmine_stream.mine(sessions, **options)
