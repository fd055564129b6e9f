"""Partition files: their content, their handles and their deletion."""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest

from graphmine_stream.datatypes.schema import Granularity
from graphmine_stream.datatypes.sessions import SESSION_SCHEMA, compute_offsets
from graphmine_stream.primitives.string_array import StringArray
from graphmine_stream.storage.directory import PartitionDirectory, describe_partition
from graphmine_stream.storage.partition import DamagedPartitionError
from tests.support.corruption import flip_bit

NAMES = StringArray.from_strings(f"/ünï/{index}" for index in range(50))


def generate_sessions(seed, session_count=20):
    """Return sessions with random values in every column of the schema."""
    rng = np.random.default_rng(seed)
    view_offsets = compute_offsets(rng.integers(1, 5, session_count))
    event_offsets = compute_offsets(rng.integers(0, 1 + seed % 3, session_count))
    lengths = {
        Granularity.ROW: session_count,
        Granularity.PAGE_VIEW: view_offsets[-1],
        Granularity.EVENT: event_offsets[-1],
    }
    offsets = {Granularity.OFFSETS: view_offsets, Granularity.EVENT_OFFSETS: event_offsets}
    return SESSION_SCHEMA.create_table(
        offsets[column.granularity]
        if column.granularity in offsets
        else rng.integers(0, NAMES.size, lengths[column.granularity]).astype(column.dtype)
        for column in SESSION_SCHEMA.columns
    )


@pytest.fixture
def directory(tmp_path):
    return PartitionDirectory(tmp_path / "partitions")


@pytest.mark.parametrize("seed", range(4))
def test_every_column_survives_writing_reopening_and_pickling(directory, seed):
    sessions = generate_sessions(seed, session_count=1 + 30 * seed)
    entry = describe_partition(7, directory.write_partition(7, sessions, NAMES))
    partition = pickle.loads(pickle.dumps(PartitionDirectory(directory.path).open_partition(entry)))
    for actual, expected in zip(partition.load_sessions(), sessions, strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)
        assert actual.flags.writeable and actual.flags.aligned  # else Numba specializes again
    used_ids = np.concatenate(SESSION_SCHEMA.get_name_id_arrays(sessions))
    assert partition.load_name_ids().tolist() == sorted(set(used_ids.tolist()))
    assert partition.span == (sessions.end.min(), sessions.end.max())
    assert (partition.size, partition.view_count) == (sessions.size, len(sessions.pages))


def test_writing_to_loaded_arrays_does_not_change_the_file(directory):
    sessions = generate_sessions(1)
    partition = directory.write_partition(1, sessions, NAMES)
    partition.load_sessions().pages[:] = -5
    assert partition.load_sessions().pages.tolist() == sessions.pages.tolist()


def test_arrays_hold_no_descriptor_and_handles_no_mapping(directory):
    partitions = [directory.write_partition(key, generate_sessions(key), NAMES) for key in range(9)]
    descriptor_count = len(list(Path("/proc/self/fd").iterdir()))
    parts = [partition.load_sessions() for partition in partitions]
    assert len(list(Path("/proc/self/fd").iterdir())) == descriptor_count
    assert Path("/proc/self/maps").read_text().count(str(directory.path)) == len(parts)
    del parts
    assert str(directory.path) not in Path("/proc/self/maps").read_text()


@pytest.mark.parametrize(
    ("damage_file", "expected"),
    [
        (Path.unlink, "is missing"),
        (lambda path: path.write_bytes(b""), "it has 0 bytes"),
        (lambda path: os.truncate(path, 100), "it has 100 bytes"),
        (lambda path: flip_bit(path, 3_000), "checksum does not match"),
    ],
)
def test_changed_file_is_refused_by_name_on_opening(directory, damage_file, expected):
    partition = directory.write_partition(1, generate_sessions(1, 200), NAMES)
    entry = describe_partition(1, partition) | {"modified_ns": 0}
    damage_file(partition.path)
    with pytest.raises(DamagedPartitionError, match=f"{partition.path} .*{expected}"):
        directory.open_partition(entry)


@pytest.mark.parametrize("byte_offset", [0, 3_000, -12])
def test_silent_corruption_is_refused_on_first_use_and_not_on_opening(directory, byte_offset):
    written = directory.write_partition(1, generate_sessions(1, 200), NAMES)
    flip_bit(written.path, byte_offset)
    os.utime(written.path, ns=(0, written.modified_ns))
    partition = directory.open_partition(describe_partition(1, written))
    with pytest.raises(DamagedPartitionError, match=written.path.name):
        partition.load_sessions()


def test_file_is_deleted_only_without_handle_and_checkpoint(directory):
    held, named, _ = (
        directory.write_partition(key, generate_sessions(key), NAMES) for key in range(3)
    )
    checkpointed_name = named.path.name
    del named, _
    (directory.path / "notes.arrow").touch()
    directory.delete_unused_files({checkpointed_name})
    remaining = {path.name for path in directory.path.iterdir()}
    assert remaining == {held.path.name, checkpointed_name, "notes.arrow"}
