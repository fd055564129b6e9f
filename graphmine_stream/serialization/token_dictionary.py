"""Assigns page ids to the names in a buffer, for the kernels that read sessions from one."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from graphmine_stream.datatypes.sessions import Sessions
from graphmine_stream.jit.decorators import inline_unsigned
from graphmine_stream.primitives.array_types import NONE, ByteArray, Int32Array, Int64Array
from graphmine_stream.primitives.byte_spans import is_span_equal, load_prefix_word
from graphmine_stream.primitives.hash_table import create_table, get_first_slot, get_next_slot
from graphmine_stream.primitives.hashing import hash_text
from graphmine_stream.primitives.string_array import StringArray

_HASH_SEED = 0x1F83D9ABFB41BD6B


class TokenDictionary(NamedTuple):
    """Assigns consecutive ids to distinct tokens. Its capacity is `len(keys)`."""

    table: Int32Array
    keys: Int64Array  # by id: the bytes and length of a token under 8 bytes, else a negative hash
    tokens: StringArray  # its `data` is the whole input


def scan_sessions(
    data: ByteArray,
    scan: Callable[[TokenDictionary, Sessions], tuple[int, int]],
    max_view_count: int,
    max_session_count: int,
) -> tuple[Sessions, StringArray]:
    """Return the sessions in the padded `data`, and the names by id in order of first occurrence.

    `scan` fills the sessions, whose capacities are `max_view_count` and `max_session_count`. It
    returns the numbers of sessions and of distinct tokens; the first is NONE if the dictionary is
    too small, and it is then called again with a larger one.
    """
    sessions = Sessions(
        np.empty(max_view_count, np.int32), np.empty(max_session_count + 1, np.int64)
    )
    sessions.offsets[0], session_count, capacity = 0, NONE, 1 << 12
    while session_count == NONE:
        capacity *= 8
        tokens = StringArray(data, np.empty(capacity, np.int64), np.empty(capacity, np.int32))
        dictionary = TokenDictionary(create_table(capacity), np.empty(capacity, np.int64), tokens)
        session_count, id_count = scan(dictionary, sessions)
    names = StringArray(data, tokens.start[:id_count], tokens.length[:id_count])
    return sessions.slice_sessions(0, session_count), names


@inline_unsigned
def intern_token(dictionary: TokenDictionary, start: int, end: int, next_id: int) -> int:
    """Return the id of the token at bytes `start:end`. A new token is inserted as `next_id`."""
    table, keys, (data, starts, lengths) = dictionary
    if end - start < 8:
        key = load_prefix_word(data, start, end) | (end - start) << 56
    else:
        key = hash_text(data, start, end, _HASH_SEED, 0) | -1 << 63
    slot = get_first_slot(table, key)
    while table[slot] != NONE:
        token_id: int = table[slot]
        if keys[token_id] == key and (
            key > 0
            or (
                lengths[token_id] == end - start
                and is_span_equal(data, start, end, data, starts[token_id])
            )
        ):
            return token_id
        slot = get_next_slot(table, slot)
    table[slot], keys[next_id], starts[next_id], lengths[next_id] = next_id, key, start, end - start
    return next_id
