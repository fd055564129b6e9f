"""Partition files under checkpoints: crashes, a full disk, damage, backups and other readers."""

import contextlib
import errno
import os
import re
import shutil
from collections import Counter
from pathlib import Path
from random import Random

import pytest

from graphmine_daemon.state import backup, checkpoint_store
from graphmine_daemon.state.backup import back_up_state
from graphmine_daemon.state.checkpoint_store import CheckpointStore
from graphmine_stream.errors import UserError
from graphmine_stream.pipeline import ingest
from graphmine_stream.storage import directory as directory_module
from graphmine_stream.storage.directory import PartitionDirectory
from graphmine_stream.storage.partition import FilePartition
from tests.support.builders.requests import NOW_SECONDS, count_sessions
from tests.support.checkpointed_pipeline import CheckpointedPipeline, list_hour_sessions

HOUR_COUNT = 10
# Each step from writing a file to deleting one, as the function that performs it.
STEPS = {
    "write file": (Path, "write_bytes"),
    "sync file or directory": (directory_module, "sync_path"),
    "write rows": (CheckpointStore, "_write_checkpoint"),
    "sync commit": (checkpoint_store, "sync_path"),
    "delete file": (Path, "unlink"),
}


class SimulatedCrash(BaseException):
    """Ends the simulated process. No `except Exception` or `except OSError` clause handles it."""


def count_expected_sessions(next_hour):
    """Return the sessions of a three-hour window after the hours before `next_hour`."""
    hours = range(max(0, next_hour - 4), next_hour)
    return Counter(pages for hour in hours for pages in list_hour_sessions(hour))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("is_step_completed", [False, True])
@pytest.mark.parametrize("step", STEPS)
def test_crash_at_each_step_loses_and_repeats_nothing(
    tmp_path, monkeypatch, step, is_step_completed, seed
):
    rng, (owner, name) = Random(f"{step} {is_step_completed} {seed}"), STEPS[step]
    run_step, crash_count, remaining_call_count = getattr(owner, name), 0, rng.randrange(3)

    def run_step_or_crash(*arguments, **keywords):
        nonlocal crash_count, remaining_call_count
        remaining_call_count -= 1
        if remaining_call_count >= 0 or crash_count == 8:
            return run_step(*arguments, **keywords)
        if is_step_completed:
            run_step(*arguments, **keywords)
        elif step == "write file":
            path, content = arguments
            run_step(path, bytes(content)[: rng.randrange(len(content))])
        crash_count, remaining_call_count = crash_count + 1, rng.randrange(1, 9)
        raise SimulatedCrash

    monkeypatch.setattr(owner, name, run_step_or_crash)
    while True:
        with contextlib.suppress(SimulatedCrash), CheckpointedPipeline(tmp_path) as window:
            assert window.count_sessions() == count_expected_sessions(window.next_hour)
            while window.next_hour < HOUR_COUNT:
                window.ingest_hours()
                checkpoint = window.create_checkpoint()
                window.ingest_hours(rng.randrange(2))  # ingestion continues during the write
                window.store.save_checkpoint(checkpoint)
            checkpoint = window.create_checkpoint()
            window.store.save_checkpoint(checkpoint)
            assert window.count_sessions() == count_expected_sessions(window.next_hour)
            assert {path.name for path in window.list_files()} == checkpoint.file_names
            break
    assert crash_count


def test_frozen_window_stays_readable_after_its_partitions_are_evicted(tmp_path):
    with CheckpointedPipeline(tmp_path) as window:
        window.ingest_hours(3)
        frozen_window, old_files = window.pipeline.freeze_window(), window.list_files()
        window.ingest_hours(9)
        window.save_checkpoint()
        assert count_sessions(frozen_window) == count_expected_sessions(3)
        added, removed = window.pipeline.freeze_window().diff_partitions(frozen_window.partitions)
        assert removed == frozen_window.partitions and not added.keys() & removed.keys()
        del frozen_window, removed
        window.save_checkpoint()
        assert old_files and not set(old_files) & set(window.list_files())


def test_names_are_released_across_restarts_and_only_evicted_files_are_read(tmp_path, monkeypatch):
    loaded_spans, load_sessions = [], FilePartition.load_sessions

    def record_load(partition):
        loaded_spans.append(partition.span)
        return load_sessions(partition)

    for _ in range(8):
        with CheckpointedPipeline(tmp_path) as window, monkeypatch.context() as patch:
            patch.setattr(FilePartition, "load_sessions", record_load)
            window.ingest_hours(3)
            window.save_checkpoint()
            first_end, _ = window.pipeline.freeze_window().span
            assert all(start < first_end for start, _ in loaded_spans)
            patch.undo()
            assert window.count_sessions() == count_expected_sessions(window.next_hour)
    assert loaded_spans and window.pipeline.get_stats().pages <= 4 + 5 * 10


def test_partitions_stay_in_memory_while_disk_is_full(tmp_path, monkeypatch, caplog):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, CheckpointedPipeline(tmp_path) as window:
        patch.setattr(Path, "write_bytes", raise_disk_full)
        window.ingest_hours(3)
        assert window.pipeline.get_streams_to_pause() == set()
        patch.setattr(ingest, "MAX_UNWRITTEN_BYTES", 100)
        window.pipeline.advance_time({"log": 5}, False, NOW_SECONDS)
        assert window.pipeline.get_streams_to_pause() == {"log"}
        assert "unwritten_partitions" in window.pipeline.get_stats().active_limits
        window.save_checkpoint()
        assert not window.list_files() and "No space left" in caplog.text
    with CheckpointedPipeline(tmp_path) as window:
        assert window.count_sessions() == count_expected_sessions(3)
        assert len(window.list_files()) == 4


def test_low_disk_space_stops_growth_and_does_not_shrink_window(tmp_path, monkeypatch):
    monkeypatch.setattr("graphmine_stream.pipeline.window_limits.MAX_UNWRITTEN_BYTES", 0)
    with CheckpointedPipeline(tmp_path, partition_size=10) as window:
        window.ingest_hours(2)
        monkeypatch.setattr(PartitionDirectory, "measure_free_bytes", lambda _: 0)
        window.ingest_hours(4)
        assert window.count_sessions() == Counter(list_hour_sessions(4) + list_hour_sessions(5))
        key, message = window.pipeline.get_stats().active_limits["disk_space"]
        assert key in message and "free space in state.directory" in message


@pytest.mark.parametrize("damage_file", [Path.unlink, lambda path: os.truncate(path, 9)])
def test_bad_file_is_refused_by_name_and_a_backup_of_it_repairs_the_state(tmp_path, damage_file):
    with CheckpointedPipeline(tmp_path / "state") as window:
        window.ingest_hours(3)
        window.save_checkpoint()
    back_up_state(tmp_path / "state", tmp_path / "backup")
    path = window.list_files()[2]
    damage_file(path)
    with pytest.raises(UserError, match=re.escape(str(path))):
        CheckpointedPipeline(tmp_path / "state")
    with pytest.raises(UserError, match=re.escape(str(path))):
        back_up_state(tmp_path / "state", tmp_path / "second-backup")
    shutil.copy(tmp_path / "backup/partitions" / path.name, path)
    with CheckpointedPipeline(tmp_path / "state") as window:
        assert window.count_sessions() == count_expected_sessions(3)


def test_backup_is_incremental_and_survives_a_concurrent_checkpoint(tmp_path, monkeypatch):
    source, destination, copy_database = (
        tmp_path / "state",
        tmp_path / "backup",
        backup._copy_database,
    )

    def copy_database_then_evict(*paths):
        names = copy_database(*paths)
        monkeypatch.undo()
        window.ingest_hours(5)
        window.save_checkpoint()
        return names

    with CheckpointedPipeline(source) as window:
        window.ingest_hours(2)
        window.save_checkpoint()
        assert [back_up_state(source, destination) for _ in range(2)] == [2, 0]
        window.ingest_hours(2)
        window.save_checkpoint()
        monkeypatch.setattr(backup, "_copy_database", copy_database_then_evict)
        back_up_state(source, destination)
        with pytest.raises(UserError, match="a daemon has used"):
            back_up_state(source, source)
    with CheckpointedPipeline(destination) as restored:
        assert restored.count_sessions() == count_expected_sessions(9)
        assert len(restored.list_files()) == len(window.list_files())


def test_manual_example_reads_the_files_with_page_names(tmp_path, monkeypatch):
    with CheckpointedPipeline(tmp_path / "graphmine-state", partition_size=5) as window:
        window.ingest_hours(9)
        window.save_checkpoint()
    manual = (Path(__file__).parents[3] / "docs/state.md").read_text()
    monkeypatch.chdir(tmp_path)
    variables = {}
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], variables)
    expected = Counter(page for pages in count_expected_sessions(9) for page in pages)
    assert dict(variables["top_pages"].rows()) == expected
