"""Dictionary-encodes Python lists of page names.

msgspec writes them as MessagePack several times faster than Python can look each name up, and a
kernel then reads that buffer.
"""

from collections.abc import Iterable

import msgspec
import numpy as np

from graphmine_stream.datatypes.sessions import Sessions
from graphmine_stream.errors import UserError
from graphmine_stream.jit.decorators import inline_unsigned, kernel
from graphmine_stream.jit.intrinsics import PADDING_BYTES, load_word, swap_bytes, to_signed
from graphmine_stream.primitives.array_types import NONE, ByteArray
from graphmine_stream.primitives.string_array import StringArray
from graphmine_stream.serialization.token_dictionary import (
    TokenDictionary,
    intern_token,
    scan_sessions,
)

# MessagePack's type bytes. A short form holds its length; the others precede a big-endian one.
_SHORT_ARRAY, _SHORT_STRING, _END_SHORT_STRINGS = 0x90, 0xA0, 0xC0
_STRING_8, _STRING_32, _ARRAY_16, _ARRAY_32 = 0xD9, 0xDB, 0xDC, 0xDD
_NOT_A_LIST, _NOT_A_STRING = -2, -3  # as a session count


def encode_session_lists(
    sessions: list[Iterable[str]], key: str = "sessions"
) -> tuple[Sessions, StringArray]:
    """Return `sessions` as arrays, and the names by id in order of first occurrence.

    Raises `UserError`, which names the argument `key`, unless each is an iterable of str.
    """
    buffer = bytearray()
    try:
        msgspec.msgpack.Encoder(enc_hook=_convert_value).encode_into(sessions, buffer)
    except OverflowError:  # an integer of over 64 bits
        raise UserError(f"{key}: page names must be str") from None
    buffer += bytes(PADDING_BYTES)

    def scan_lists(dictionary: TokenDictionary, output: Sessions) -> tuple[int, int]:
        session_count, id_count = _run_decoder(dictionary, output)
        if session_count == _NOT_A_LIST:
            kind = type(sessions[id_count]).__name__
            raise UserError(f"{key}: each must be a list of page names, not a {kind}")
        if session_count == _NOT_A_STRING:
            raise UserError(f"{key}: page names must be str")
        return session_count, id_count

    data = np.frombuffer(buffer, np.uint8)
    encoded, names = scan_sessions(data, scan_lists, len(data), len(sessions))
    return encoded, _compact_names(names)


def _compact_names(names: StringArray) -> StringArray:
    """Copy `names` out of their buffer, which holds every page view, so that it can be freed."""
    ends = np.cumsum(names.length)
    shifts = np.repeat(names.start + names.length - ends, names.length)
    return StringArray.from_lengths(names.data[shifts + np.arange(len(shifts))], names.length)


def _convert_value(value: object) -> object:
    """Convert a subclass of str, or an iterable such as an array; any other value to None."""
    if isinstance(value, str):
        return str.__str__(value)
    return list(value) if isinstance(value, Iterable) else None


@inline_unsigned
def _read_length(data: ByteArray, start: int, byte_count: int) -> tuple[int, int]:
    """Return the length that follows the type byte at `start`, and the offset after it."""
    length = swap_bytes(load_word(data, start + 1)) >> 64 - 8 * byte_count
    return length & (1 << 8 * byte_count) - 1, start + 1 + byte_count


@inline_unsigned
def _read_array_header(data: ByteArray, start: int) -> tuple[int, int]:
    """Return the length of the array at `start`, or NONE for another type, and its first offset."""
    kind = to_signed(data[start])
    if _SHORT_ARRAY <= kind < _SHORT_STRING:
        return kind - _SHORT_ARRAY, start + 1
    if _ARRAY_16 <= kind <= _ARRAY_32:
        return _read_length(data, start, 2 << kind - _ARRAY_16)
    return NONE, start


@inline_unsigned
def _decode_lists(dictionary: TokenDictionary, sessions: Sessions) -> tuple[int, int]:
    """Fill `sessions` as `scan_sessions` requires, or return an error and the session's index."""
    data = dictionary.tokens.data
    id_count = view_count = 0
    session_count, start = _read_array_header(data, 0)
    for session in range(session_count):
        length, start = _read_array_header(data, start)
        if length == NONE:
            return _NOT_A_LIST, session
        for _ in range(length):
            kind = to_signed(data[start])
            if _SHORT_STRING <= kind < _END_SHORT_STRINGS:
                byte_count, start = kind - _SHORT_STRING, start + 1
            elif _STRING_8 <= kind <= _STRING_32:
                byte_count, start = _read_length(data, start, 1 << kind - _STRING_8)
            else:
                return _NOT_A_STRING, session
            if id_count == len(dictionary.keys):
                return NONE, NONE
            token_id = intern_token(dictionary, start, start + byte_count, id_count)
            sessions.pages[view_count], start = token_id, start + byte_count
            id_count, view_count = max(id_count, token_id + 1), view_count + 1
        sessions.offsets[session + 1] = view_count
    return session_count, id_count


@kernel
def _run_decoder(dictionary: TokenDictionary, sessions: Sessions) -> tuple[int, int]:
    """Call `_decode_lists`, which is separate because only `inline_unsigned` skips sign checks."""
    return _decode_lists(dictionary, sessions)
