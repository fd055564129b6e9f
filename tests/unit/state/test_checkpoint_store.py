"""The SQLite checkpoint store and its format migrations."""

import contextlib
import json
import resource
import sqlite3

import numpy as np
import pytest

from graphmine_daemon.state.checkpoint import Checkpoint
from graphmine_daemon.state.checkpoint_store import CheckpointStore, CheckpointWriteError
from graphmine_daemon.state.migrations import MIGRATIONS, get_current_version
from graphmine_stream.errors import UserError
from tests.support.corruption import flip_bit

BLOCK = np.arange(100_000)
LARGE_BLOCK = np.arange(1_000_000)


@pytest.fixture
def state_path(tmp_path):
    """The path of a format 1 file with one checkpoint."""
    with open_store(tmp_path) as store:
        assert store.load_checkpoint() is None
        store.save_checkpoint(Checkpoint({"step": 1}, {"kept": BLOCK}))
        return store.path


def open_store(directory, migrations=frozendict()):
    return contextlib.closing(CheckpointStore(directory, migrations))


def load_checkpoint(state_path, migrations=frozendict()):
    with open_store(state_path.parent, migrations) as store:
        return store.load_checkpoint()


def execute_sql(state_path, statement):
    with contextlib.closing(sqlite3.connect(state_path)) as database, database:
        return database.execute(statement).fetchall()


@contextlib.contextmanager
def limit_file_size(max_bytes):
    """Simulate a full disk."""
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, original_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)


def scale_block(checkpoint):
    """A migration that changes a block's content and keeps its key."""
    return Checkpoint(checkpoint.metadata | {"scale": 2}, {"kept": checkpoint.blocks["kept"] * 2})


def increment_block(checkpoint):
    return Checkpoint(checkpoint.metadata, {"kept": checkpoint.blocks["kept"] + 1})


def test_stored_names_of_format_1(state_path):
    assert execute_sql(state_path, "PRAGMA user_version") == [(1,)]
    assert execute_sql(state_path, "PRAGMA application_id") == [(0x474D7374,)]
    rows = dict(execute_sql(state_path, "SELECT key, data FROM blocks"))
    assert rows.keys() == {"facts", "kept"}
    assert rows["facts"] == json.dumps({"facts": {"step": 1}, "blocks": ["kept"]}).encode()


def test_only_new_blocks_are_written_and_deleted_blocks_free_disk_space(state_path):
    with open_store(state_path.parent) as store:
        checkpoint = Checkpoint({"step": 2}, {"kept": BLOCK, "new": BLOCK[:10]})
        assert store.save_checkpoint(checkpoint) < 1_000
        store.save_checkpoint(Checkpoint({"step": 3}, {"new": BLOCK[:10]}))
    metadata, blocks = load_checkpoint(state_path)
    assert (metadata, list(blocks)) == ({"step": 3}, ["new"])
    assert blocks["new"].tolist() == list(range(10))
    assert state_path.stat().st_size < BLOCK.nbytes / 5
    assert state_path.stat().st_mode & 0o077 == 0


def test_full_disk_keeps_previous_checkpoint_and_retry_succeeds(state_path):
    with open_store(state_path.parent) as store:
        with limit_file_size(2 * BLOCK.nbytes), pytest.raises(CheckpointWriteError):
            store.save_checkpoint(Checkpoint({"step": 2}, {"large": LARGE_BLOCK}))
        metadata, blocks = store.load_checkpoint()
        assert metadata == {"step": 1} and np.array_equal(blocks["kept"], BLOCK)
        store.save_checkpoint(Checkpoint({"step": 3}, {"large": LARGE_BLOCK}))
    assert load_checkpoint(state_path).metadata == {"step": 3}


@pytest.mark.parametrize(
    ("corrupt_file", "expected_message"),
    [
        (lambda path: flip_bit(path, path.stat().st_size // 2 + 100), "is damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:300_000]), "is damaged"),
        (lambda path: path.write_text("not a database, " * 100), "is damaged"),
        (lambda path: execute_sql(path, "DELETE FROM blocks WHERE key = 'kept'"), "are missing"),
        (lambda path: execute_sql(path, "PRAGMA application_id = 7"), "not a graphmine-stream"),
        (lambda path: execute_sql(path, "PRAGMA user_version = 0"), "not a graphmine-stream"),
        (lambda path: execute_sql(path, "PRAGMA user_version = 2"), "format 2, from a newer"),
    ],
)
def test_corrupt_or_newer_state_is_rejected_unmodified(state_path, corrupt_file, expected_message):
    corrupt_file(state_path)
    original_bytes = state_path.read_bytes()
    with pytest.raises(UserError, match=expected_message) as error:
        load_checkpoint(state_path)
    assert str(state_path) in str(error.value)
    assert state_path.read_bytes() == original_bytes


def test_directory_is_locked_exclusively(state_path):
    with open_store(state_path.parent), pytest.raises(UserError, match="another"):
        CheckpointStore(state_path.parent)


def test_load_applies_migrations_in_order_without_writing(state_path):
    original_bytes = state_path.read_bytes()
    metadata, blocks = load_checkpoint(state_path, {2: increment_block, 1: scale_block})
    assert metadata == {"step": 1, "scale": 2}
    assert np.array_equal(blocks["kept"], BLOCK * 2 + 1)
    assert state_path.read_bytes() == original_bytes


def test_next_checkpoint_rewrites_migrated_block_with_unchanged_key(state_path):
    migrations = {1: scale_block}
    with open_store(state_path.parent, migrations) as store:
        checkpoint = store.load_checkpoint()
        assert store.save_checkpoint(checkpoint) > BLOCK.nbytes
        assert store.save_checkpoint(checkpoint) < 1_000
    assert execute_sql(state_path, "PRAGMA user_version") == [(2,)]
    assert np.array_equal(load_checkpoint(state_path, migrations).blocks["kept"], BLOCK * 2)
    # Only the migrations from the stored version on are applied.
    blocks = load_checkpoint(state_path, migrations | {2: increment_block}).blocks
    assert np.array_equal(blocks["kept"], BLOCK * 2 + 1)
    with pytest.raises(UserError, match="format 2, from a newer"):
        load_checkpoint(state_path)


def test_failed_checkpoint_after_migration_keeps_old_format(state_path):
    with open_store(state_path.parent, {1: scale_block}) as store:
        metadata, blocks = store.load_checkpoint()
        with limit_file_size(2 * BLOCK.nbytes), pytest.raises(CheckpointWriteError):
            store.save_checkpoint(Checkpoint(metadata, blocks | {"large": LARGE_BLOCK}))
        assert execute_sql(state_path, "PRAGMA user_version") == [(1,)]
        assert np.array_equal(store.load_checkpoint().blocks["kept"], BLOCK * 2)
        store.save_checkpoint(Checkpoint(metadata, blocks))
    assert np.array_equal(load_checkpoint(state_path, {1: scale_block}).blocks["kept"], BLOCK * 2)


def test_migration_versions_must_be_consecutive():
    assert get_current_version(MIGRATIONS) == 2
    with pytest.raises(ValueError, match=r"versions \[1, 3\]; expected \[1, 2\]"):
        get_current_version({1: scale_block, 3: increment_block})
