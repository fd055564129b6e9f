"""Append buffers, hash tables and byte spans against plain Python."""

import random

import numpy as np

from graphmine_stream.jit.decorators import kernel
from graphmine_stream.primitives import byte_spans
from graphmine_stream.primitives.append_buffer import AppendBuffer
from graphmine_stream.primitives.hash_table import create_id_table, find_id_slot
from graphmine_stream.primitives.hashing import to_padded_array


@kernel
def insert_ids(table, ids):
    for identifier in ids:
        table[find_id_slot(table, identifier)] = identifier


@kernel
def search_span(text, start, end, byte):
    first = byte_spans.find_byte(text, start, end, byte)
    return first, byte_spans.find_after_last_byte(text, start, end, byte)


def test_exported_blocks_have_stable_keys_and_restore_the_rows():
    buffer = AppendBuffer(np.int64)
    buffer.append_rows(np.arange(140_000))
    assert list(buffer.export_blocks("rows")) == ["rows/0/000000131072", "rows/0/000000140000"]
    buffer.replace_rows(np.arange(5))
    buffer.append_rows(np.arange(5, 9))
    restored = AppendBuffer(np.int64)
    restored.restore_blocks("rows", buffer.export_blocks("rows"))
    assert (restored.generation, restored.array.tolist()) == (1, list(range(9)))


def test_id_table_holds_each_distinct_id_once():
    ids = np.random.default_rng(1).integers(0, 50_000, 30_000, np.int32)
    ids[0] = 0
    table = create_id_table(ids)
    insert_ids(table, ids)
    assert sorted(table[table >= 0].tolist()) == sorted(set(ids.tolist()))


def test_span_searches_match_bytes_methods():
    rng = random.Random(1)
    text = bytes(64) + bytes(rng.choices(b"a/", (80, 1), k=600))
    for _ in range(500):
        start, end = sorted(rng.randint(64, len(text)) for _ in range(2))
        first, last = text.find(b"/", start, end), text.rfind(b"/", start, end)
        expected = (end, start) if first < 0 else (first, last + 1)
        assert search_span(to_padded_array(text), start, end, ord("/")) == expected


def test_large_buffer_grows_without_moving():
    buffer = AppendBuffer(np.int64)
    buffer.append_rows(np.arange(3))
    buffer.reserve_rows(3_000_000)
    storage = buffer.storage
    buffer.reserve_rows(30_000_000)
    assert buffer.storage is storage
    assert buffer.array.tolist() == [0, 1, 2]
