"""Snapshots from running totals: their exactness, and how much of the window they read."""

import copy
import itertools
import shutil
from random import Random

import numpy as np
import pytest

from graphmine_stream.datatypes.hosts import NO_HOST, compute_host_keys
from graphmine_stream.mining.executors import ThreadExecutor
from graphmine_stream.mining.partition import incremental, local
from graphmine_stream.mining.settings import MiningSettings
from graphmine_stream.pipeline.snapshot_builder import SnapshotBuilder
from graphmine_stream.primitives.string_array import StringArray
from graphmine_stream.primitives.string_interner import StringInterner
from graphmine_stream.storage.partition import FilePartition
from graphmine_stream.windowing import resume_points
from graphmine_stream.windowing.window_mining import mine_window
from tests.support.builders.requests import get_named_arcs
from tests.support.builders.stored_windows import (
    StoredWindow,
    assert_exact_patterns,
    get_named_patterns,
)
from tests.support.mining import CONTAINMENTS
from tests.support.reference import selection as reference
from tests.support.reference.mining import collect_arcs
from tests.support.reference.selection import StoredSession


@pytest.fixture(autouse=True)
def frequent_resume_points(monkeypatch):
    monkeypatch.setattr(resume_points, "MIN_INTERVAL_SESSIONS", 200)
    monkeypatch.setattr(resume_points, "INTERVAL_SESSIONS_PER_NAME", 0)


def record_loaded_partitions(monkeypatch):
    """Return a set that receives each partition file that is read from now on."""
    loaded, load_sessions = set(), FilePartition.load_sessions
    monkeypatch.setattr(
        FilePartition, "load_sessions", lambda self: loaded.add(self) or load_sessions(self)
    )
    return loaded


class CountingExecutor(ThreadExecutor):
    task_count = 0

    def run_tasks(self, function, shared, tasks):
        for result in super().run_tasks(function, shared, tasks):
            self.task_count += 1
            yield result


def generate_sessions(rng, hour, count):
    """Return sessions whose hosts, popular pages and bot agents change with `hour`."""
    sessions = []
    for _ in range(count):
        host = rng.choices(["a\t", "b\t", ""], [6, 1 + hour % 8, 0.5])[0]
        paths = ["/", "/a", "/b", f"/news/{hour // 2}", f"/rare/{rng.randrange(30)}"]
        chosen = rng.choices(paths, [5, 4, 2, 4, 1], k=rng.randint(1, 5))
        pages = tuple(host + path for path, _ in itertools.groupby(chosen))
        agent = rng.choice([0, 1, 1, 1, 2, 2, 2, 3, 10 + hour // 3, rng.randrange(20, 26)])
        has_asset = rng.random() < {1: 0.9, 2: 0.8, 3: 0.05}.get(agent, 0)
        distances = tuple(rng.randint(0, index) for index in range(len(pages)))
        end, client = 3_600 * hour + rng.randrange(4_000), rng.randrange(1, 30)
        forwarded = rng.choice([0, 1, 2]) if hour > 2 else 0
        source = "search" if agent in (3, 20, 21) and client % 5 == 0 else "direct"
        columns = end, client, agent, has_asset, forwarded, distances, source
        sessions.append(StoredSession(pages, *columns))
    return sessions


@pytest.mark.parametrize("seed", range(9))
def test_snapshots_are_exact_through_eviction_restarts_and_cache_loss(seed, tmp_path, monkeypatch):
    rng, cache = Random(seed), tmp_path / "cache"
    monkeypatch.setattr(incremental, "MAX_BATCH_SESSIONS", rng.choice([20, 10**6]))
    monkeypatch.setattr(local, "MAX_UNCONSTRAINED_PATTERNS", [1, 50_000][seed % 2])
    settings = MiningSettings(rng.choice([0, 0.1]), rng.choice([2, 30]), 3, CONTAINMENTS[seed % 3])
    window, executor = StoredWindow(rng.choice([70, 150]), tmp_path / "parts"), CountingExecutor()
    excluded_count = 0
    for hour in range(12):
        if not hour or rng.random() < 0.2:
            builder = SnapshotBuilder(settings, 3, cache_directory=cache)
        if rng.random() < 0.15:
            for path in rng.sample(sorted(cache.glob("*/*")), 2):
                path.write_bytes(path.read_bytes()[:-1])
        window.evict_sessions(3_600 * (hour - 4))
        window.add_sessions(generate_sessions(rng, hour, rng.choice([30, 200, 300])))
        snapshot = builder.build_snapshot(window.freeze_window(), executor)

        stored = window.sessions
        selected, arcs = reference.select_sessions(stored), collect_arcs(s.pages for s in stored)
        public_pages = reference.find_public_pages(stored, 3)
        assert get_named_arcs(snapshot.window) == arcs
        assert get_public_names(snapshot) == public_pages
        assert sum(part.size for part in snapshot.window.parts) == len(selected)
        assert snapshot.window.excluded_count == len(stored) - snapshot.window.size
        patterns = assert_exact_patterns(snapshot.patterns, selected, settings, arcs, public_pages)
        for path in rng.sample(sorted(patterns), min(len(patterns), 6)):
            assert patterns[path].direct == reference.count_direct(selected, path)
        in_one_pass = mine_window(snapshot.window, settings, snapshot.public)
        assert get_named_patterns(in_one_pass) == patterns
        excluded_count += snapshot.window.excluded_count
    assert excluded_count
    assert executor.task_count or (settings.min_support, settings.min_count) == (0, 2)


def build_stationary_sessions(hour):
    """Return 100 sessions of a busy host, and one of a quiet one."""
    paths = [("/", "/a")] * 50 + [("/", "/b")] * 30 + [("/c",)] * 19 + [("q\t/", "q\t/a")]
    return [StoredSession(pages, 3_600 * hour, index) for index, pages in enumerate(paths)]


def test_old_partitions_are_not_read_when_an_hour_enters_and_leaves(tmp_path, monkeypatch):
    window, settings = StoredWindow(100, tmp_path), MiningSettings(0.2)
    for hour in range(20):
        window.add_sessions(build_stationary_sessions(hour))
    builder = SnapshotBuilder(settings, 1)
    builder.build_snapshot(window.freeze_window())
    window.evict_sessions(3_600)
    frozen = window.add_sessions(build_stationary_sessions(20)).freeze_window()
    loaded = record_loaded_partitions(monkeypatch)
    patterns = get_named_patterns(builder.build_snapshot(frozen).patterns)
    assert (patterns["/", "/a"].count, patterns["q\t/", "q\t/a"].count) == (1_000, 20)
    assert loaded == {frozen.partitions[21]}


def get_public_names(snapshot):
    return set(snapshot.window.names.get_strings(np.flatnonzero(snapshot.public)))


def test_restart_reads_only_the_partitions_after_the_resume_point(tmp_path, monkeypatch):
    window, settings = StoredWindow(100, tmp_path / "parts"), MiningSettings(0.2)
    builder = SnapshotBuilder(settings, 2, cache_directory=tmp_path / "cache")
    for hour in range(7):
        sessions = [s for s in build_stationary_sessions(hour) if s.pages[0] != "q\t/"]
        window.add_sessions([*sessions, StoredSession(("/", "/rare"), 3_600 * hour)])
        expected = builder.build_snapshot(frozen := window.freeze_window())
    loaded = record_loaded_partitions(monkeypatch)
    builder = SnapshotBuilder(settings, 2, cache_directory=tmp_path / "cache")
    snapshot = builder.build_snapshot(frozen)
    assert loaded == {frozen.partitions[7]}
    assert get_public_names(snapshot) == {"/", "/a", "/b", "/c"}
    assert get_named_arcs(snapshot.window) == {("/", "/a"), ("/", "/b"), ("/", "/rare")}
    assert get_named_patterns(snapshot.patterns) == get_named_patterns(expected.patterns)


@pytest.mark.parametrize("seed", range(12))
def test_resume_point_ignores_what_a_crash_lost(seed, tmp_path):
    rng, window, checkpoint = Random(seed), StoredWindow(70, tmp_path / "parts"), None
    for hour in range(14):
        if not hour or rng.random() < 0.4:
            window = copy_window(checkpoint or window)
            builder = SnapshotBuilder(MiningSettings(0.2), 3, cache_directory=tmp_path / "cache")
        else:
            window.evict_sessions(3_600 * (hour - 5))
        window.add_sessions(generate_sessions(rng, hour, rng.choice([0, 30, 200])))
        if rng.random() < 0.5:
            checkpoint = copy_window(window)
        snapshot, stored = builder.build_snapshot(window.freeze_window()), window.sessions
        assert get_public_names(snapshot) == reference.find_public_pages(stored, 3)
        assert get_named_arcs(snapshot.window) == collect_arcs(s.pages for s in stored)


def build_views(page, end, client_count=100):
    """Return 100 sessions that view only `page`."""
    return [StoredSession((page,), end, client=index % client_count + 1) for index in range(100)]


@pytest.mark.parametrize("is_restarted", [False, True])
def test_late_session_does_not_inherit_the_clients_of_evicted_ones(is_restarted, tmp_path):
    window = StoredWindow(100, tmp_path / "parts")
    window.add_sessions([*build_views("/old", 10), *build_views("/", 20)])
    builder = SnapshotBuilder(MiningSettings(0.2), 3, cache_directory=tmp_path / "cache")
    assert get_public_names(builder.build_snapshot(window.freeze_window())) == {"/old", "/"}
    window.evict_sessions(15)
    window.add_sessions(build_views("/private", 10, client_count=1))  # with the id of /old
    if is_restarted:
        builder = SnapshotBuilder(MiningSettings(0.2), 3, cache_directory=tmp_path / "cache")
    assert get_public_names(builder.build_snapshot(window.freeze_window())) == {"/"}


def test_resume_point_is_ignored_if_lines_read_again_got_other_name_ids(tmp_path):
    public, private = build_views("/public", 10)[:50], build_views("/private", 10, 1)[:50]
    for first, second in [(public, private), (private, public)]:
        window = StoredWindow(100, tmp_path / "parts")
        for sessions in (build_views("/", 0), first, second, build_views("/", 20)):
            window.add_sessions(sessions)
        builder = SnapshotBuilder(MiningSettings(0.2), 3, cache_directory=tmp_path / "cache")
        assert get_public_names(builder.build_snapshot(window.freeze_window())) == {"/", "/public"}


def copy_window(window):
    """Return an independent window that shares the directory and the files of `window`."""
    duplicate = copy.copy(window)
    vars(duplicate).update({name: copy.copy(value) for name, value in vars(window).items()})
    return duplicate


def test_restart_mines_nothing_unless_the_settings_or_the_cache_changed(tmp_path):
    window = StoredWindow(100, tmp_path / "parts")
    for hour in range(5):
        window.add_sessions(build_stationary_sessions(hour))

    def count_tasks(max_length):
        executor, settings = CountingExecutor(), MiningSettings(0.2, max_length=max_length)
        builder = SnapshotBuilder(settings, 1, cache_directory=tmp_path / "cache")
        patterns = builder.build_snapshot(window.freeze_window(), executor).patterns
        assert patterns.lengths.max() == max_length
        return executor.task_count

    assert [count_tasks(1), count_tasks(1), count_tasks(2), count_tasks(2)] == [5, 0, 5, 0]
    shutil.rmtree(tmp_path / "cache")
    assert count_tasks(2) == 5


@pytest.mark.parametrize(("max_pattern_count", "expected_task_count"), [(50_000, 0), (1, 5)])
def test_new_arc_is_counted_in_old_partitions_and_mines_only_large_ones_again(
    max_pattern_count, expected_task_count, monkeypatch
):
    monkeypatch.setattr(local, "MAX_UNCONSTRAINED_PATTERNS", max_pattern_count)
    window = StoredWindow(100).add_sessions([StoredSession(("/a", "/b", "/c"))] * 500)
    builder, executor = SnapshotBuilder(MiningSettings(0.2), 1), CountingExecutor()
    patterns = builder.build_snapshot(window.freeze_window()).patterns
    assert ("/a", "/c") not in get_named_patterns(patterns)
    window.add_sessions([StoredSession(("/a", "/c"))])
    patterns = builder.build_snapshot(window.freeze_window(), executor).patterns
    assert get_named_patterns(patterns)["/a", "/c"].count == 501
    assert executor.task_count == expected_task_count


def test_candidate_may_outlive_the_end_of_the_name_table():
    window, builder = StoredWindow(100), SnapshotBuilder(MiningSettings(0.2), 1)
    window.add_sessions([StoredSession(("/", "/a"), 7_200)] * 500)
    window.add_sessions([StoredSession(("/", "/old"), 0)] * 500)
    builder.build_snapshot(window.freeze_window())
    window.evict_sessions(3_600)
    frozen = copy.replace(window.freeze_window(), names=StringArray.from_strings(["/", "/a"]))
    patterns = get_named_patterns(builder.build_snapshot(frozen).patterns)
    assert {path: row.count for path, row in patterns.items()} == dict.fromkeys(
        [("/",), ("/a",), ("/", "/a")], 500
    )


def test_released_id_that_is_reassigned_after_freezing_has_no_host():
    interner = StringInterner()
    interner.intern_strings(StringArray.from_strings(["old.example\t/", "/a"]))
    interner.retain_ids(np.array([False, True]))
    frozen_names = interner.strings
    assert interner.intern_strings(StringArray.from_strings(["new.example\t/"])).tolist() == [0]
    assert compute_host_keys(frozen_names, np.arange(3, dtype=np.int32)).tolist() == [NO_HOST] * 3


def test_page_id_reused_by_another_host_does_not_inherit_cached_counts():
    window, builder = StoredWindow(100), SnapshotBuilder(MiningSettings(0.2), 1)

    def add_sessions(hour, *page_counts):
        pages = [page for page, count in page_counts for _ in range(count)]
        window.add_sessions([StoredSession((page,), 3_600 * hour) for page in pages])
        return get_named_patterns(builder.build_snapshot(window.freeze_window()).patterns)

    add_sessions(0, ("a\t/old", 400))
    add_sessions(1, ("a\t/", 600))
    window.evict_sessions(3_600)
    assert add_sessions(2, ("b\t/new", 30))["b\t/new",].count == 30


@pytest.mark.parametrize("partition_size", [500, 10**5])
def test_each_of_1100_equal_hosts_has_its_patterns(partition_size):
    sessions = [
        StoredSession((f"h{host}\t/", f"h{host}\t/a"), client=client)
        for client in range(5)
        for host in range(1_100)
    ]
    window = StoredWindow(partition_size).add_sessions(sessions).freeze_window()
    patterns = SnapshotBuilder(MiningSettings(), 5).build_snapshot(window).patterns
    assert [(pattern.count, pattern.support) for pattern in patterns] == [(5, 1)] * 3_300
    assert len(patterns.hosts) == 1_100


def test_budget_raises_only_the_threshold_of_the_host_that_exceeds_it():
    crawl = StoredSession(tuple(f"crawled\t/{page}" for page in range(40)))
    sessions = [crawl] * 6 + [StoredSession(("crawled\t/0",))] + [StoredSession(("quiet\t/",))] * 5
    builder = SnapshotBuilder(MiningSettings(containment="sequence", max_candidates=1_000), 1)
    window = StoredWindow(100).add_sessions(sessions).freeze_window()
    assert builder.build_snapshot(window).patterns.hosts == (("crawled", 7, 7), ("quiet", 5, 5))


def test_one_person_behind_five_cdn_edges_makes_no_page_public():
    sessions = [StoredSession(("/reset/token",), client=edge, forwarded=9) for edge in range(5)]
    sessions += [StoredSession(("/",), client=edge, forwarded=edge + 1) for edge in range(5)]
    window = StoredWindow(3).add_sessions(sessions).freeze_window()
    patterns = SnapshotBuilder(MiningSettings(), 5).build_snapshot(window).patterns
    assert [pattern.path for pattern in patterns] == [("/",)]
