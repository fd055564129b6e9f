"""The window's sealed partitions, with running totals, so that no query of them reads a file."""

import logging
import uuid
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from graphmine_stream.datatypes.sessions import SESSION_SCHEMA, ClosedSessions
from graphmine_stream.primitives.append_buffer import CheckpointBlocks
from graphmine_stream.primitives.array_types import AnyArray, BoolArray
from graphmine_stream.primitives.string_array import StringArray
from graphmine_stream.storage.directory import PartitionDirectory, describe_partition
from graphmine_stream.storage.partition import FilePartition, Partition

logger = logging.getLogger(__name__)

_REFERENCE_BLOCK_NAME = "name-references"  # part of the state format


class PartitionSet:
    """Partitions by id, in files if there is a directory. Not thread-safe.

    Attributes:
        by_id: The partitions in the order in which they were added.
        session_count, view_count, byte_count: Totals over all partitions.
        unwritten_byte_count: The part of `byte_count` that is in memory.
        last_id: The highest partition id that has been assigned.
    """

    def __init__(
        self, directory: PartitionDirectory | None, get_names: Callable[[], StringArray]
    ) -> None:
        """`get_names` returns the names that the ids in new partitions refer to."""
        self._directory, self._get_names = directory, get_names
        self.by_id: dict[int, Partition] = {}
        self.session_count = self.view_count = self.byte_count = self.unwritten_byte_count = 0
        self.last_id = 0
        self._unwritten_ids: set[int] = set()
        self._has_write_failed = False
        # By name id: the number of files that use it, in the narrowest type that fits.
        self._file_counts: AnyArray = np.zeros(0, np.uint8)
        self._reference_block: CheckpointBlocks = {}  # the last export of it, until it changes

    def add_partition(self, sessions: ClosedSessions) -> None:
        """Add the non-empty `sessions` under a new id, and write their file."""
        self.last_id += 1
        self._insert_partition(self.last_id, Partition.from_sessions(sessions))
        if not self._has_write_failed:
            self.write_files()

    def remove_partition(self, partition_id: int) -> None:
        """Remove a partition. Its file remains until the directory deletes it."""
        partition = self.by_id.pop(partition_id)
        self._update_totals(partition, -1)
        self._unwritten_ids.discard(partition_id)
        if partition.path:
            self._update_file_counts(partition, -1)

    def write_files(self) -> None:
        """Move the partitions that are in memory to files, if there is a directory.

        If a write fails they stay in memory, as do new ones, until the next call.
        """
        if not self._directory:
            return
        self._has_write_failed = False
        for partition_id in sorted(self._unwritten_ids):
            source = self.by_id[partition_id]
            try:
                partition = self._directory.write_partition(
                    partition_id, source.load_sessions(), self._get_names()
                )
            except OSError as error:
                self._has_write_failed = True
                message = "Cannot write to %s (%s). New partitions stay in memory until it succeeds"
                logger.error(message, self._directory.path, error.strerror)
                return
            self._update_totals(source, -1)
            self._unwritten_ids.remove(partition_id)
            self._insert_partition(partition_id, partition)
            self._update_file_counts(partition, 1)

    def mark_names(self, used: BoolArray) -> None:
        """Set `used[i]` for each name id in use. `used` has an extra last element for NONE."""
        file_counts = self._file_counts[: len(used) - 1]
        used[: len(file_counts)] |= file_counts > 0
        for partition_id in self._unwritten_ids:
            SESSION_SCHEMA.mark_name_ids(self.by_id[partition_id].load_sessions(), used)

    def export_state(self) -> tuple[dict[str, Any], CheckpointBlocks]:
        """Return the entries of the files, and the partitions that have no file as blocks."""
        self.write_files()
        if not self._reference_block and self._file_counts.any():
            key = f"{_REFERENCE_BLOCK_NAME}/{uuid.uuid4().hex[:16]}"
            self._reference_block = {key: np.trim_zeros(self._file_counts, "b").copy()}
        blocks = dict(self._reference_block)
        for partition_id in self._unwritten_ids:
            sessions = self.by_id[partition_id].load_sessions()
            blocks |= export_sessions(f"partition/{partition_id}", sessions)
        metadata = {
            "files": [
                describe_partition(partition_id, partition)
                for partition_id, partition in self.by_id.items()
                if isinstance(partition, FilePartition)
            ],
            "partitions": sorted(self._unwritten_ids),
            "numbered": self.last_id,
        }
        return metadata, blocks

    def restore_state(self, metadata: Mapping[str, Any], blocks: CheckpointBlocks) -> None:
        """Load the result of `export_state` into an empty set, removing its blocks from `blocks`.

        Raise `DamagedPartitionError` if a file is missing or has been changed.
        """
        partitions: dict[int, Partition] = {
            partition_id: Partition.from_sessions(
                restore_sessions(f"partition/{partition_id}", blocks)
            )
            for partition_id in metadata["partitions"]
        }
        for entry in metadata.get("files", ()):
            if not self._directory:
                raise ValueError("the state has partition files, but directory is None")
            partitions[entry["id"]] = self._directory.open_partition(entry)
        for partition_id in sorted(partitions):
            self._insert_partition(partition_id, partitions[partition_id])
        self.last_id = metadata["numbered"]
        for key, block in blocks.items():
            if key.startswith(f"{_REFERENCE_BLOCK_NAME}/"):
                self._reference_block, self._file_counts = {key: block}, block.copy()
        self.write_files()

    def _insert_partition(self, partition_id: int, partition: Partition) -> None:
        self.by_id[partition_id] = partition
        self._update_totals(partition, 1)
        if not partition.path:
            self._unwritten_ids.add(partition_id)

    def _update_totals(self, partition: Partition, sign: int) -> None:
        self.session_count += sign * partition.size
        self.view_count += sign * partition.view_count
        self.byte_count += sign * partition.byte_count
        if not partition.path:
            self.unwritten_byte_count += sign * partition.byte_count

    def _update_file_counts(self, partition: Partition, sign: int) -> None:
        name_ids = partition.load_name_ids()
        if (required_count := int(name_ids[-1]) + 1) > len(self._file_counts):
            padding = (0, required_count + required_count // 8 - len(self._file_counts))
            self._file_counts = np.pad(self._file_counts, padding)
        counts = self._file_counts[name_ids].astype(np.int64) + sign
        dtype = np.promote_types(self._file_counts.dtype, np.min_scalar_type(counts.max()))
        self._file_counts = self._file_counts.astype(dtype, copy=False)
        self._file_counts[name_ids] = counts
        self._reference_block = {}


def export_sessions(key: str, sessions: ClosedSessions) -> CheckpointBlocks:
    """Return each column of `sessions` as the block `key/STORED_NAME`."""
    columns = SESSION_SCHEMA.export_columns(sessions)
    return {f"{key}/{stored_name}": array for stored_name, array in columns.items()}


def restore_sessions(key: str, blocks: CheckpointBlocks) -> ClosedSessions:
    """Invert `export_sessions`, and remove its blocks from `blocks`."""
    return SESSION_SCHEMA.create_table(
        blocks.pop(f"{key}/{column.stored_name}") for column in SESSION_SCHEMA.columns
    )
