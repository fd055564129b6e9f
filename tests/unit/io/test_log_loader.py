"""Loading log files with several parser threads."""

import os

from graphmine_stream.io import block_reader, log_loader, log_merger
from graphmine_stream.parsing.settings import LogSettings, PageSettings
from graphmine_stream.pipeline.ingest import Pipeline
from graphmine_stream.sessionization.settings import SessionSettings
from graphmine_stream.windowing.graph_builder import SiteGraphBuilder
from tests.support.builders.log_lines import build_line
from tests.support.builders.requests import count_sessions

HEADERS = ("date time c-ip cs-uri-stem sc-status", "date time sc-status cs-uri-stem c-ip")


def generate_w3c_lines():
    """Yield 3,000 requests from seven clients, with a new field order every 700 lines."""
    for index in range(3000):
        fields = HEADERS[index // 700 % 2]
        if index % 700 == 0:
            yield f"#Fields: {fields}"
        values = {"date": "2026-03-09", "time": f"08:{index // 60:02}:{index % 60:02}"}
        values |= {"c-ip": f"192.0.2.{index % 7}", "cs-uri-stem": f"/{index}", "sc-status": "200"}
        yield " ".join(values[field] for field in fields.split())


def test_parallel_parsing_follows_header_changes(tmp_path, monkeypatch):
    (tmp_path / "log").write_text("\n".join(generate_w3c_lines()))
    for module in (block_reader, log_loader, log_merger):
        monkeypatch.setattr(module, "BLOCK_BYTES", 2000)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 3)
    window, _ = log_loader.load_log_files(
        [tmp_path / "log"],
        LogSettings(),
        PageSettings(),
        lambda: Pipeline(SessionSettings(), None),
        SiteGraphBuilder((), None),
    )
    assert count_sessions(window) == {
        tuple(f"/{index}" for index in range(first, 3000, 7)): 1 for first in range(7)
    }


def test_pages_named_by_query_are_reported(tmp_path, caplog):
    lines = [build_line(client=f"192.0.2.{index}", target=f"/?p={index % 2}") for index in range(9)]
    (tmp_path / "log").write_text("\n".join(lines))
    for keep_query, expected_count in ((("p",), 0), ((), 1)):
        log_loader.load_log_files(
            [tmp_path / "log"],
            LogSettings(),
            PageSettings(keep_query=keep_query),
            lambda: Pipeline(SessionSettings(), None),
            SiteGraphBuilder((), None),
        )
        assert caplog.text.count('pages.keep_query = ["p"]') == expected_count
