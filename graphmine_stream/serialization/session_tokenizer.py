"""Tokenizes the text of session files: each line is a session, and each token a page."""

import numpy as np

from graphmine_stream.datatypes.sessions import Sessions
from graphmine_stream.jit.decorators import inline_unsigned, kernel
from graphmine_stream.jit.intrinsics import (
    BLOCK_BYTES,
    PADDING_BYTES,
    find_lowest_bit,
    match_byte_range,
    match_bytes,
)
from graphmine_stream.primitives.array_types import NONE, ByteArray
from graphmine_stream.primitives.byte_spans import NEWLINE, SPACE, TAB
from graphmine_stream.primitives.string_array import StringArray
from graphmine_stream.serialization.token_dictionary import (
    TokenDictionary,
    intern_token,
    scan_sessions,
)

CARRIAGE_RETURN = ord("\r")  # whitespace is SPACE and every byte from TAB to this one
_COMMENT_PREFIX = ord("#")


def tokenize_sessions(text: bytes) -> tuple[Sessions, StringArray]:
    """Split UTF-8 `text` into sessions, and return them with the name of each page id.

    Ids follow the order of first occurrence. Blank lines are skipped, as are lines whose first
    token starts with #.
    """
    max_token_count = len(text) // 2 + 1
    return scan_sessions(pad_lines(text), _run_tokenizer, max_token_count, max_token_count)


def pad_lines(text: bytes) -> ByteArray:
    """Return a copy of `text` that ends in a newline and `PADDING_BYTES` more."""
    return np.frombuffer(bytearray().join((text, b"\n" * (1 + PADDING_BYTES))), np.uint8)


@inline_unsigned
def _scan_tokens(dictionary: TokenDictionary, sessions: Sessions) -> tuple[int, int]:
    """Fill `sessions`, and return the numbers of sessions and of distinct tokens.

    Returns (NONE, NONE) if the dictionary is too small.
    """
    data = dictionary.tokens.data
    start = session_count = id_count = view_count = session_start = 0
    in_comment = False
    for block in range(0, len(data) - PADDING_BYTES, BLOCK_BYTES):
        if id_count + BLOCK_BYTES > len(dictionary.keys):
            return NONE, NONE
        whitespace_mask = match_bytes(data, block, (SPACE,))
        whitespace_mask |= match_byte_range(data, block, TAB, CARRIAGE_RETURN)
        while whitespace_mask:
            end = block + find_lowest_bit(whitespace_mask)
            whitespace_mask &= whitespace_mask - 1
            if end > start:
                in_comment |= data[start] == _COMMENT_PREFIX and view_count == session_start
                if not in_comment:
                    token_id = intern_token(dictionary, start, end, id_count)
                    sessions.pages[view_count] = token_id
                    id_count, view_count = max(id_count, token_id + 1), view_count + 1
            if data[end] == NEWLINE or data[end] == CARRIAGE_RETURN:
                session_count += view_count > session_start
                sessions.offsets[session_count] = session_start = view_count
                in_comment = False
            start = end + 1
    return session_count, id_count


@kernel
def _run_tokenizer(dictionary: TokenDictionary, sessions: Sessions) -> tuple[int, int]:
    """Call `_scan_tokens`, which is separate because only `inline_unsigned` skips sign checks."""
    return _scan_tokens(dictionary, sessions)
