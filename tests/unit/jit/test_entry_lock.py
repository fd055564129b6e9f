"""The lock on a missing cache entry."""

import fcntl

import pytest

from graphmine_stream.jit import cache


def test_entry_is_locked_while_it_is_compiled(tmp_path):
    with cache.lock_entry(tmp_path / "entry"):
        (lock_path,) = tmp_path.iterdir()
        with lock_path.open() as file, pytest.raises(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    assert not any(tmp_path.iterdir())


def test_holder_that_never_finishes_does_not_block_compilation(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "LOCK_TIMEOUT_SECONDS", 0.05)
    path = tmp_path / "entry"
    with cache.lock_entry(path), cache.lock_entry(path):
        path.touch()
    assert list(tmp_path.iterdir()) == [path]
