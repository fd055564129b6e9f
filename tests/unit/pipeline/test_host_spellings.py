"""A host with and without `www.` is one site, in the spelling of its first page view."""

import pytest

from graphmine_stream.pipeline import host_spellings
from graphmine_stream.pipeline.ingest import Pipeline
from graphmine_stream.sessionization.settings import SessionSettings
from tests.support.builders.log_lines import SampleRequest, build_line, create_parser
from tests.support.builders.requests import count_sessions

LINES = [
    build_line(
        second=SampleRequest().second + 10 * index, target=target, status=status, referrer="-"
    )
    + f' host="{host}"'
    for index, (host, target, status) in enumerate(
        [
            ("shop.example", "/a", 301),
            ("www.shop.example", "/a", 200),
            ("shop.example", "/b", 200),
            ("blog.shop.example", "/c", 200),
            ("shop.example", "/a", 200),
        ]
    )
]
EXPECTED = [["blog.shop.example\t/c"], [f"www.shop.example\t/{page}" for page in "aba"]]


def ingest_lines(pipeline, lines):
    pipeline.ingest_batch(create_parser().parse_lines("\n".join(lines).encode()), "log", 2.0**40)


def list_sessions(pipeline):
    pipeline.close_all_sessions()
    return sorted(map(list, count_sessions(pipeline.freeze_window()).elements()))


@pytest.mark.parametrize("split_index", range(len(LINES)))
def test_spelling_survives_a_restart(split_index):
    pipeline, restored_pipeline = (Pipeline(SessionSettings(), None) for _ in range(2))
    ingest_lines(pipeline, LINES[:split_index])
    restored_pipeline.restore_state(*pipeline.export_state())
    ingest_lines(restored_pipeline, LINES[split_index:])
    assert list_sessions(restored_pipeline) == EXPECTED


def test_state_without_spellings_continues_with_its_names():
    pipeline, restored_pipeline = (Pipeline(SessionSettings(), None) for _ in range(2))
    ingest_lines(pipeline, LINES[1:2])
    metadata, blocks = pipeline.export_state()
    del metadata["hosts"]
    restored_pipeline.restore_state(metadata, blocks)
    ingest_lines(restored_pipeline, LINES[2:])
    assert list_sessions(restored_pipeline) == EXPECTED


def test_sites_beyond_the_limit_have_no_www(monkeypatch):
    monkeypatch.setattr(host_spellings, "MAX_SITE_COUNT", 0)
    pipeline = Pipeline(SessionSettings(), None)
    ingest_lines(pipeline, LINES)
    assert list_sessions(pipeline)[1] == [f"shop.example\t/{page}" for page in "aba"]
