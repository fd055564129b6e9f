"""Concatenates the text of pattern rows in a kernel, with no Python object for each row.

Python formats each distinct page once, and each distinct value of a column once per chunk.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from graphmine_stream.datatypes.pattern_trie import select_with_prefixes
from graphmine_stream.jit.decorators import inline_unsigned, kernel
from graphmine_stream.jit.intrinsics import PADDING_BYTES
from graphmine_stream.mining.pattern_set import PatternSet
from graphmine_stream.primitives.array_types import (
    NONE,
    AnyArray,
    ByteArray,
    Int32Array,
    Int64Array,
)
from graphmine_stream.primitives.byte_spans import copy_span
from graphmine_stream.primitives.string_array import StringArray

type Cells = str | tuple[AnyArray, Callable[[Any], str]]
"""One column: a constant text, or a value for each row and the function that formats it."""


class _Paths(NamedTuple):
    parent: Int32Array  # by node
    label_indices: Int32Array  # by node
    step_ids: Int32Array  # by label
    steps: StringArray  # the separator, followed by the page
    separator_bytes: int


def find_used_labels(pattern_set: PatternSet, nodes: Int32Array) -> Int64Array:
    """Return the ascending indices in `pattern_set.labels` of the pages of the patterns `nodes`."""
    is_listed = np.zeros(pattern_set.trie.size, np.bool_)
    is_listed[nodes] = True
    labels = pattern_set.labels.label_indices[select_with_prefixes(pattern_set.trie, is_listed)]
    return np.flatnonzero(np.bincount(labels))


class RowEncoder:
    """Encodes rows whose paths consist of `labels`. `page_texts` is parallel to those."""

    def __init__(
        self, pattern_set: PatternSet, labels: Int64Array, page_texts: Sequence[str], separator: str
    ) -> None:
        step_ids = np.zeros(len(pattern_set.labels.pages), np.int32)
        step_ids[labels] = np.arange(len(labels))
        self._lengths = pattern_set.lengths
        self._paths = _Paths(
            pattern_set.trie.parent,
            pattern_set.labels.label_indices,
            step_ids,
            _encode_padded([separator + text for text in page_texts]),
            len(separator.encode()),
        )

    def encode_rows(
        self, nodes: Int32Array, before_path: Sequence[Cells], after_path: Sequence[Cells]
    ) -> bytes:
        """Return the rows of `nodes`, which must not be empty, as UTF-8."""
        columns = [*before_path, *after_path]
        texts: list[str] = []
        cell_ids = np.empty((len(columns), len(nodes)), np.int32)
        for ids, column in zip(cell_ids, columns, strict=True):
            ids[:] = len(texts)
            if isinstance(column, str):
                texts.append(column)
            elif column[0].ndim > 1:
                ids += np.arange(len(nodes))
                texts += map(column[1], column[0].tolist())
            else:
                values, indices = np.unique(column[0], return_inverse=True)
                ids += indices
                texts += map(column[1], values.tolist())
        cells, lengths = _encode_padded(texts), self._lengths[nodes]
        # The buffer is an upper bound; the memory that is not written is never mapped.
        capacity = cells.length[cell_ids].sum() + lengths.sum() * self._paths.steps.length.max()
        output, stack = np.empty(capacity + PADDING_BYTES, np.uint8), np.empty(lengths.max(), int)
        end = _write_rows(self._paths, nodes, cells, cell_ids, len(before_path), stack, output)
        return output[:end].tobytes()


def _encode_padded(texts: Sequence[str]) -> StringArray:
    strings = StringArray.from_strings(texts)
    return strings._replace(data=np.append(strings.data, np.zeros(PADDING_BYTES, np.uint8)))


@kernel
def _write_rows(
    paths: _Paths,
    nodes: Int32Array,
    cells: StringArray,
    cell_ids: Int32Array,
    path_column: int,
    stack: Int64Array,
    output: ByteArray,
) -> int:
    """Write each row's cells, with its path before `path_column`. Return the length in bytes."""
    end = 0
    for row in range(len(nodes)):
        for column in range(len(cell_ids)):
            if column == path_column:
                end = _write_path(paths, nodes[row], stack, output, end)
            start = cells.start[cell_ids[column, row]]
            cell_end = start + cells.length[cell_ids[column, row]]
            end = copy_span(cells.data, start, cell_end, output, end)
    return end


@inline_unsigned
def _write_path(paths: _Paths, node: int, stack: Int64Array, output: ByteArray, end: int) -> int:
    steps, length = paths.steps, 0
    while node != NONE:
        stack[length] = paths.step_ids[paths.label_indices[node]]
        node, length = paths.parent[node], length + 1
    skipped_bytes = paths.separator_bytes
    while length:
        length -= 1
        start = steps.start[stack[length]]
        step_end = start + steps.length[stack[length]]
        end = copy_span(steps.data, start + skipped_bytes, step_end, output, end)
        skipped_bytes = 0
    return end
