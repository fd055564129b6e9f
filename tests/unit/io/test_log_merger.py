"""Many log files give the sessions of one sorted file, and are not all open at once."""

import datetime
import os
import random
import sys
from pathlib import Path

import numpy as np
import pytest

from graphmine_daemon.batch import replay
from graphmine_daemon.config.schema import Config
from graphmine_stream.datatypes.sessions import ClosedSessions
from graphmine_stream.io import block_reader, log_loader, log_merger
from graphmine_stream.parsing.settings import LogSettings, PageSettings
from graphmine_stream.pipeline.ingest import Pipeline
from graphmine_stream.sessionization.settings import SessionSettings
from graphmine_stream.windowing.graph_builder import SiteGraphBuilder
from tests.support.builders.requests import count_sessions

LINE_COUNT = 6_000
SESSION_LENGTH = 6
CLIENT_COUNT = 10  # at a time


@pytest.fixture(autouse=True)
def use_small_blocks(monkeypatch):
    for module in (block_reader, log_loader, log_merger):
        monkeypatch.setattr(module, "BLOCK_BYTES", 4_000)
    monkeypatch.setattr(log_merger, "MAX_LEADING_BYTES", 10_000)


def build_numbered_line(index):
    """Return the request for page `index`. Requests are 20 s apart."""
    time = datetime.datetime(2026, 3, 9) + datetime.timedelta(seconds=20 * index)
    client = f"10.0.{index // (SESSION_LENGTH * CLIENT_COUNT)}.{index % CLIENT_COUNT}"
    return f'{client} - - [{time:%d/%b/%Y:%H:%M:%S} +0000] "GET /{index} HTTP/1.1" 200 5\n'


def write_files(directory, generator, lines_per_period, is_sorted=True):
    """Write a file for each period and each of three servers. Return the paths in random order."""
    lines_by_path = {}
    for index in range(LINE_COUNT):
        path = directory / f"{index // lines_per_period}-{generator.randrange(3)}.log"
        lines_by_path.setdefault(path, []).append(build_numbered_line(index))
    for path, lines in lines_by_path.items():
        path.write_text("".join(lines if is_sorted else reversed(lines)))
    return generator.sample(list(lines_by_path), len(lines_by_path))


def build_expected_sessions():
    period_length = SESSION_LENGTH * CLIENT_COUNT
    return {
        tuple(f"/{index}" for index in range(first, first + period_length, CLIENT_COUNT)): 1
        for first in range(LINE_COUNT)
        if first % period_length < CLIENT_COUNT
    }


def write_concatenated_log(path):
    """Write the logs of three servers to one file, as `cat` does."""
    indices = sorted(range(LINE_COUNT), key=lambda index: index % 3)
    path.write_text("".join(map(build_numbered_line, indices)))
    return path


def load_window(paths):
    window, _ = log_loader.load_log_files(
        paths,
        LogSettings(),
        PageSettings(),
        lambda: Pipeline(SessionSettings(), None),
        SiteGraphBuilder((), None),
    )
    return window


def count_descriptors():
    return len(os.listdir("/dev/fd"))  # noqa: PTH208


@pytest.mark.parametrize("thread_count", [1, 3])
@pytest.mark.parametrize(("lines_per_period", "is_sorted"), [(7, True), (100, False), (500, True)])
def test_sessions_close_while_few_files_are_open(
    tmp_path, monkeypatch, lines_per_period, is_sorted, thread_count
):
    paths = write_files(tmp_path, random.Random(lines_per_period), lines_per_period, is_sorted)
    monkeypatch.setattr(os, "process_cpu_count", lambda: thread_count)
    pipeline, samples = Pipeline(SessionSettings(), None), []
    initial_descriptor_count = count_descriptors()

    def record_progress(byte_count):
        samples.append((byte_count, count_descriptors(), pipeline.open_request_count))

    graph_builder = SiteGraphBuilder((), None)
    window, _ = log_loader.load_log_files(
        paths,
        LogSettings(),
        PageSettings(),
        lambda: pipeline,
        graph_builder,
        on_progress=record_progress,
    )
    assert count_sessions(window) == build_expected_sessions()
    assert pipeline.get_stats().late_lines == 0
    byte_counts, descriptor_counts, request_counts = zip(*samples, strict=True)
    assert sum(byte_counts) == sum(path.stat().st_size for path in paths)
    assert max(descriptor_counts) - initial_descriptor_count <= 12
    assert max(request_counts) < LINE_COUNT * 0.9


def test_concatenated_logs_give_the_sessions_of_a_sorted_log(tmp_path):
    window = load_window([write_concatenated_log(tmp_path / "log")])
    assert count_sessions(window) == build_expected_sessions()


def test_late_lines_are_reported_if_a_second_pass_is_impossible(tmp_path, monkeypatch, caplog):
    path = write_concatenated_log(tmp_path / "log")
    with path.open() as file:
        monkeypatch.setattr(sys, "stdin", file)
        load_window([Path("-")])
    assert caplog.text.count("which may split their sessions") == 1
    monkeypatch.setattr(log_loader, "MAX_SECOND_PASS_LINES", LINE_COUNT - 1)
    load_window([path])
    assert caplog.text.count("which may split their sessions") == 2


def test_window_is_in_order_of_end_and_identical_on_each_run(tmp_path, monkeypatch):
    monkeypatch.setattr(log_merger, "MAX_LEADING_BYTES", 1 << 30)  # all sessions close together
    (tmp_path / "empty.log").touch()
    paths = [tmp_path / "empty.log", *write_files(tmp_path, random.Random(1), 100)]
    first, second = (ClosedSessions.concatenate_all(load_window(paths).parts) for _ in range(2))
    assert first.end.tolist() == sorted(first.end.tolist())
    assert all(map(np.array_equal, first, second, strict=True))


def test_key_depends_on_the_lines_after_an_empty_file(tmp_path):
    (tmp_path / "empty.log").touch()
    paths, keys = [tmp_path / "empty.log", tmp_path / "log"], set()
    for first in (0, 100):
        paths[1].write_text("".join(map(build_numbered_line, range(first, first + 40))))
        keys.add(log_merger.LogMerger(paths, LogSettings(), None).key)
    assert len(keys) == 2


def test_replay_opens_each_file_when_its_time_is_reached(tmp_path):
    paths = write_files(tmp_path, random.Random(1), 100)
    (tmp_path / "empty.log").touch()
    max_descriptor_count, lines = count_descriptors() + 6, []
    for line in replay._merge_files([*paths, tmp_path / "empty.log"], Config(), lambda _: None):
        lines.append(line.decode() + "\n")
        assert count_descriptors() <= max_descriptor_count
    assert lines == [*map(build_numbered_line, range(LINE_COUNT))]
