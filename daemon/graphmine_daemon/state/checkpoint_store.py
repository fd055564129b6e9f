"""The state directory: partition files, and a SQLite file with one transaction per checkpoint.

1. A checkpoint is atomic. If it fails, the previous one remains.
2. Within one format version a block's key identifies its content, so each block is written once
   and deleted once.
3. Corrupt state, another application's database and a newer format are rejected and not modified.
4. An older format is migrated in memory on load. The next checkpoint rewrites every block and the
   format version in its one transaction.
5. A partition file is durable before a checkpoint names it, and is deleted after one has not.
"""

import fcntl
import io
import json
import logging
import sqlite3
import zlib
from pathlib import Path

import numpy as np

from graphmine_daemon.state.checkpoint import Checkpoint
from graphmine_daemon.state.migrations import (
    FIRST_FORMAT_VERSION,
    MIGRATIONS,
    Migrations,
    get_current_version,
    migrate_checkpoint,
)
from graphmine_stream.errors import UserError
from graphmine_stream.storage.directory import PartitionDirectory, sync_path

logger = logging.getLogger(__name__)

# These values are part of the state format.
DATABASE_NAME, PARTITION_DIRECTORY_NAME, LOCK_NAME = "state.sqlite", "partitions", "lock"
APPLICATION_ID = int.from_bytes(b"GMst")
METADATA_KEY = "facts"  # the key of the row that holds the JSON manifest
_MANIFEST_METADATA_FIELD = "facts"
_MANIFEST_BLOCK_KEYS_FIELD = "blocks"
_CREATE_FILES_VIEW = """
    CREATE VIEW IF NOT EXISTS partition_files AS
    SELECT json_extract(entry.value, '$.file') AS file,
           json_extract(entry.value, '$.sessions') AS sessions,
           json_extract(entry.value, '$.bytes') AS bytes,
           json_extract(entry.value, '$.first_end') AS first_end,
           json_extract(entry.value, '$.last_end') AS last_end
    FROM blocks, json_each(CAST(data AS TEXT), '$.facts.pipeline.window.files') AS entry
    WHERE blocks.key = 'facts'
"""


class CheckpointWriteError(Exception):
    """The checkpoint was not written. Count the failure, continue, and retry later."""


class CheckpointStore:
    """Loads and saves the checkpoint of a state directory. For one thread at a time."""

    def __init__(self, directory: Path, migrations: Migrations = MIGRATIONS) -> None:
        """Create `directory` if it is missing, and hold its exclusive lock until `close`.

        `migrations` also determines the format version that is written. Raise `UserError` if the
        directory is locked or unusable.
        """
        self.path = directory / DATABASE_NAME
        self.partition_directory = PartitionDirectory(directory / PARTITION_DIRECTORY_NAME)
        self._migrations = migrations
        self._format_version = get_current_version(migrations)
        try:
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock_file = (directory / LOCK_NAME).open("a")
            fcntl.flock(self._lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not self.path.exists():
                self.path.touch(mode=0o600)
            self._database = sqlite3.connect(
                self.path, isolation_level=None, check_same_thread=False
            )
        except BlockingIOError:
            self._lock_file.close()
            raise UserError(
                f"another graphmine-stream is using {directory}; stop it, "
                "or set a different state.directory for this one"
            ) from None
        except (OSError, sqlite3.Error) as error:
            raise UserError(f"state.directory: cannot use {directory}: {error}") from None

    def load_checkpoint(self) -> Checkpoint | None:
        """Return the last checkpoint in the current format, or None if none has been written.

        Raise `UserError` if the file is corrupt, not a state file, or in a newer format.
        """
        try:
            application_id = self._read_pragma("application_id")
            stored_version = self._read_pragma("user_version")
            if not (application_id or stored_version or self._read_pragma("schema_version")):
                return None
            if application_id != APPLICATION_ID or stored_version < FIRST_FORMAT_VERSION:
                raise sqlite3.DatabaseError("it is not a graphmine-stream state file")
            if stored_version > self._format_version:
                raise UserError(
                    f"{self.path} is in state format {stored_version}, from a newer "
                    f"graphmine-stream; this one reads up to format {self._format_version}. "
                    "The file was not modified: upgrade, or choose another state.directory"
                )
            checkpoint = self._read_checkpoint()
        except sqlite3.Error as error:
            raise UserError(
                f"{self.path} is damaged ({error}). The file was not modified: restore a backup, "
                "or move it away to start with an empty window"
            ) from None
        return migrate_checkpoint(checkpoint, stored_version, self._migrations)

    def save_checkpoint(self, checkpoint: Checkpoint) -> int:
        """Atomically replace the stored checkpoint, and return the number of bytes written.

        Then delete the partition files that are no longer in use. Raise `CheckpointWriteError` on
        failure, as when the disk is full.
        """
        try:
            if not self._read_pragma("page_count"):
                self._database.executescript("PRAGMA page_size = 16384; PRAGMA auto_vacuum = FULL")
            with self._database:
                self._database.execute("BEGIN IMMEDIATE")
                self._prepare_schema()
                written_bytes = self._write_checkpoint(checkpoint)
        except sqlite3.Error as error:
            raise CheckpointWriteError(f"cannot write {self.path}: {error}") from error
        try:
            # SQLite commits by deleting its journal. A power failure must not restore that.
            sync_path(self.path.parent)
            self.partition_directory.delete_unused_files(checkpoint.file_names)
        except OSError as error:
            logger.error("Cannot delete unused partition files: %s", error)
        return written_bytes

    def close(self) -> None:
        """Close the database and release the directory's lock."""
        self._database.close()
        self._lock_file.close()

    def _read_pragma(self, name: str) -> int:
        return int(self._database.execute(f"PRAGMA {name}").fetchone()[0])

    def _read_checkpoint(self) -> Checkpoint:
        """Read every row. Raise `sqlite3.DatabaseError` for a bad checksum or a missing block."""
        manifest, blocks = None, {}
        for key, checksum, data in self._database.execute("SELECT key, crc32, data FROM blocks"):
            if not isinstance(data, bytes) or zlib.crc32(data) != checksum:
                raise sqlite3.DatabaseError(f"the checksum of block {key!r} does not match")
            if key == METADATA_KEY:
                manifest = json.loads(data)
            else:
                blocks[key] = np.load(io.BytesIO(data))
        if manifest is None or set(manifest[_MANIFEST_BLOCK_KEYS_FIELD]) != set(blocks):
            raise sqlite3.DatabaseError("blocks are missing")
        return Checkpoint(manifest[_MANIFEST_METADATA_FIELD], blocks)

    def _prepare_schema(self) -> None:
        """In the open transaction, initialize a new file or empty one of an older format."""
        stored_version = self._read_pragma("user_version")
        if stored_version == self._format_version:
            return
        execute = self._database.execute
        execute(f"PRAGMA application_id = {APPLICATION_ID}")
        execute(f"PRAGMA user_version = {self._format_version}")
        if stored_version:  # a migration may have changed a block without changing its key
            execute("DELETE FROM blocks")
        else:
            execute("CREATE TABLE blocks (key TEXT PRIMARY KEY, crc32 INTEGER, data BLOB)")
        execute(_CREATE_FILES_VIEW)

    def _write_checkpoint(self, checkpoint: Checkpoint) -> int:
        """Delete the old manifest and obsolete blocks, and insert the new ones."""
        metadata, blocks = checkpoint
        stored_keys = {key for (key,) in self._database.execute("SELECT key FROM blocks")}
        obsolete_keys = stored_keys - set(blocks)
        self._database.executemany("DELETE FROM blocks WHERE key = ?", zip(obsolete_keys))
        manifest = {_MANIFEST_METADATA_FIELD: metadata, _MANIFEST_BLOCK_KEYS_FIELD: list(blocks)}
        written_bytes = self._insert_row(METADATA_KEY, json.dumps(manifest).encode())
        for key in blocks.keys() - stored_keys:
            buffer = io.BytesIO()
            np.save(buffer, blocks[key])
            written_bytes += self._insert_row(key, buffer.getbuffer())
        return written_bytes

    def _insert_row(self, key: str, data: bytes | memoryview) -> int:
        self._database.execute("INSERT INTO blocks VALUES (?, ?, ?)", (key, zlib.crc32(data), data))
        return len(data)
