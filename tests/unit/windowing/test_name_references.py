"""The number of partition files that use each name, across a checkpoint."""

import numpy as np

from graphmine_stream.primitives.string_array import StringArray
from graphmine_stream.storage.directory import PartitionDirectory
from graphmine_stream.windowing.partition_set import PartitionSet
from tests.support.builders.sessions import build_closed_sessions


def test_restored_counts_grow_beyond_the_type_of_their_block(tmp_path, monkeypatch):
    monkeypatch.setattr("graphmine_stream.storage.directory.sync_path", lambda _: None)
    directory, names = PartitionDirectory(tmp_path / "files"), StringArray.from_strings("abc")
    original, restored = (PartitionSet(directory, lambda: names) for _ in range(2))
    original.add_partition(build_closed_sessions([[0, 1]]))
    restored.restore_state(*original.export_state())
    for _ in range(255):
        restored.add_partition(build_closed_sessions([[1]]))
    assert [block.tolist() for block in restored.export_state()[1].values()] == [[1, 256]]
    used = np.zeros(names.size + 1, np.bool_)
    restored.mark_names(used)
    assert used.tolist() == [True, True, False, False]
