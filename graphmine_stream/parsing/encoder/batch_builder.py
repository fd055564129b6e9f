"""The parser's output buffers. They are reused, because first touching new memory is slow.

The request columns are derived from `REQUEST_SCHEMA`.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from graphmine_stream.datatypes.line_outcomes import OUTCOMES
from graphmine_stream.datatypes.log_warnings import Observation
from graphmine_stream.datatypes.requests import REQUEST_SCHEMA, RequestBatch, Requests
from graphmine_stream.jit.decorators import inline_unsigned
from graphmine_stream.parsing.caches import ParserCaches
from graphmine_stream.parsing.encoder.dictionary import (
    MAX_CHUNK_NAME_BYTES,
    NAME_COUNT,
    SLOT_MASK,
    NameDictionary,
    PendingNames,
    has_name_capacity,
)
from graphmine_stream.parsing.line_record import MAX_CHUNK_LINES
from graphmine_stream.primitives.array_types import AnyArray, Int64Array
from graphmine_stream.primitives.string_array import StringArray

# Indices into `BatchBuilder.sizes`.
REQUEST_COUNT = 0
TIME_COUNT = 1
_MAX_CHUNK_ROWS = 2 * MAX_CHUNK_LINES  # a script's prefetch gives two requests


class BatchBuilder(NamedTuple):
    """A partly built `RequestBatch`. `requests` and `times` have the same capacity.

    The unused rows of `requests` hold each column's default, so the encoder need not write it.
    """

    requests: Requests
    times: Int64Array
    dictionary: NameDictionary
    pending_names: PendingNames
    reason_counts: Int64Array  # the number of lines, indexed by Reason
    observation_counts: Int64Array  # indexed by Observation
    sizes: Int64Array  # indexed by REQUEST_COUNT and TIME_COUNT
    caches: ParserCaches
    is_tracing: bool  # also resolve the client and the page of skipped lines


def create_builder(
    caches: ParserCaches,
    line_capacity: int = 8 * MAX_CHUNK_LINES,
    name_byte_capacity: int = 2 * MAX_CHUNK_NAME_BYTES,
) -> BatchBuilder:
    """Return an empty builder."""
    requests = REQUEST_SCHEMA.allocate_table(line_capacity)
    _write_defaults(requests, line_capacity)
    return BatchBuilder(
        requests=requests,
        times=np.empty(line_capacity, np.int64),
        dictionary=NameDictionary.create_empty(line_capacity, name_byte_capacity),
        pending_names=PendingNames.create_empty(),
        reason_counts=np.zeros(len(OUTCOMES), np.int64),
        observation_counts=np.zeros(len(Observation), np.int64),
        sizes=np.zeros(2, np.int64),
        caches=caches,
        is_tracing=False,
    )


def _write_defaults(requests: Requests, row_count: int) -> None:
    """Reset the first `row_count` rows of each column that has a default."""
    for column, array in REQUEST_SCHEMA.iterate_columns(requests):
        if column.default is not None:
            array[:row_count] = column.default


def reset_builder(builder: BatchBuilder, is_tracing: bool) -> BatchBuilder:
    """Empty the buffers of `builder`, and return a builder that uses them."""
    builder.dictionary.clear_names()
    _write_defaults(builder.requests, builder.sizes[REQUEST_COUNT])
    builder.reason_counts[:] = builder.sizes[:] = builder.observation_counts[:] = 0
    builder.caches.start_batch()
    if builder.is_tracing == is_tracing:
        return builder
    return builder._replace(is_tracing=is_tracing)


@inline_unsigned
def has_chunk_capacity(builder: BatchBuilder) -> bool:
    """Return whether one more chunk fits. If it does not, Python must call `grow_builder`."""
    row_count = max(builder.sizes[TIME_COUNT], builder.sizes[REQUEST_COUNT])
    has_line_capacity = row_count + _MAX_CHUNK_ROWS <= len(builder.times)
    return has_line_capacity and has_name_capacity(builder.dictionary)


def grow_builder(builder: BatchBuilder) -> BatchBuilder:
    """Return a copy with twice the capacity for lines or for name bytes, whichever is exhausted."""
    line_capacity, name_byte_capacity = len(builder.times), len(builder.dictionary.data)
    if builder.sizes.max() + _MAX_CHUNK_ROWS > line_capacity:
        line_capacity *= 2
    else:
        name_byte_capacity *= 2
    grown = create_builder(builder.caches, line_capacity, name_byte_capacity)
    for source, destination in zip(_list_buffers(builder), _list_buffers(grown), strict=True):
        destination[: len(source)] = source
    grown.dictionary.state[SLOT_MASK] = 0  # the slots were not copied; this forces a rehash
    return grown._replace(is_tracing=builder.is_tracing)


def _list_buffers(builder: BatchBuilder) -> list[AnyArray]:
    """Return the arrays whose contents must survive `grow_builder`."""
    dictionary = builder.dictionary
    name_buffers = (dictionary.hashes, dictionary.data, dictionary.ends, dictionary.state)
    return [
        *builder.requests,
        builder.times,
        *name_buffers,
        builder.reason_counts,
        builder.observation_counts,
        builder.sizes,
    ]


def build_batch(builder: BatchBuilder) -> RequestBatch:
    """Copy the contents of `builder` into a batch that shares no memory with it."""
    request_count, time_count = builder.sizes.tolist()
    outcome_counts = zip(OUTCOMES, builder.reason_counts.tolist(), strict=True)
    return RequestBatch(
        REQUEST_SCHEMA.map_columns(builder.requests, lambda column: column[:request_count].copy()),
        _copy_names(builder.dictionary),
        builder.times[:time_count].copy(),
        Counter({outcome: count for outcome, count in outcome_counts if count}),
        +Counter(dict(enumerate(builder.observation_counts.tolist()))),
    )


def _copy_names(dictionary: NameDictionary) -> StringArray:
    ends = dictionary.ends[: dictionary.state[NAME_COUNT] + 1]
    starts, lengths = ends[:-1].astype(np.int64), ends[1:] - ends[:-1]
    return StringArray(dictionary.data[: ends[-1]].copy(), starts, lengths)
