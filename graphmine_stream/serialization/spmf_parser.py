"""Parses SPMF's sequence format, in which -1 ends an itemset and -2 ends a line's sequence."""

import re

from graphmine_stream.datatypes.sessions import Sessions
from graphmine_stream.errors import UserError
from graphmine_stream.jit.decorators import inline_unsigned, kernel
from graphmine_stream.jit.intrinsics import PADDING_BYTES, find_lowest_bit, load_word
from graphmine_stream.primitives.array_types import NONE
from graphmine_stream.primitives.byte_spans import NEWLINE, SPACE, TAB, is_digit
from graphmine_stream.primitives.string_array import StringArray
from graphmine_stream.serialization.session_tokenizer import CARRIAGE_RETURN, pad_lines
from graphmine_stream.serialization.token_dictionary import (
    TokenDictionary,
    intern_token,
    scan_sessions,
)

_COMMENT_PREFIXES = tuple(b"#%@")
_ITEMSET_END, _SEQUENCE_END, _SPACED_ITEMSET_END, _SEQUENCE_LINE_END = (
    int.from_bytes(text, "little") for text in (b"-1", b"-2", b" -1 ", b"-2\n")
)
_INVALID = -2  # as a session count; the second result is then the offset of the error
# What the line has had so far.
_NOTHING, _ITEM, _DELIMITER, _WHOLE_SEQUENCE = range(4)
_LINE_END = re.compile(rb"[\r\n]")


def parse_spmf(text: bytes) -> tuple[Sessions, StringArray]:
    """Return one session per line of `text`, and the name of each page id.

    Blank lines and those that start with #, % or @ are skipped. Raises `UserError` for any other
    line that is not a sequence of single items.
    """

    def scan_lines(dictionary: TokenDictionary, sessions: Sessions) -> tuple[int, int]:
        session_count, result = _run_parser(dictionary, sessions)
        if session_count == _INVALID:
            start = max(text.rfind(b"\n", 0, result), text.rfind(b"\r", 0, result)) + 1
            raise UserError(_describe_error(_LINE_END.split(text[start:], maxsplit=1)[0]))
        return session_count, result

    return scan_sessions(pad_lines(text), scan_lines, len(text) // 5 + 1, len(text) // 3 + 1)


def _describe_error(line: bytes) -> str:
    *tokens, last_token = line.split()
    found = f"found {b' '.join(line.split()).decode()[:80]!r}"
    if last_token != b"-2":
        return f"an SPMF line ends in -2 (or use --input sessions); {found}"
    for token in tokens:
        if not token.isdigit() and token not in (b"-1", b"-2"):
            return f"SPMF's items are whole numbers; found {token.decode()[:40]!r}"
    if b"-2" in tokens:
        return "an SPMF line holds one sequence; found -2 before the end of a line"
    return f"a session views one page at a time, so -1 must follow each item; {found}"


@inline_unsigned
def _count_leading_digits(word: int) -> int:
    """Return how many bytes of `word`, from the lowest, are ASCII digits."""
    values = word ^ 0x3030303030303030
    return find_lowest_bit((values + 0x0606060606060606 | values) & ~0x0F0F0F0F0F0F0F0F) >> 3


@inline_unsigned
def _is_whitespace(byte: int) -> bool:
    return byte == SPACE or TAB <= byte <= CARRIAGE_RETURN


@inline_unsigned
def _scan_lines(dictionary: TokenDictionary, sessions: Sessions) -> tuple[int, int]:
    """Fill `sessions` as `scan_sessions` requires. The first branches are the usual spellings."""
    data = dictionary.tokens.data
    start = session_count = id_count = view_count = 0
    state = _NOTHING
    while start < len(data) - PADDING_BYTES:
        word = load_word(data, start)
        end = start + _count_leading_digits(word)
        expects_item = (state == _NOTHING) | (state == _DELIMITER)
        if end > start and expects_item:
            next_start, state = end + 4, _DELIMITER
            if load_word(data, end) & 0xFFFFFFFF != _SPACED_ITEMSET_END:
                while is_digit(data[end]):
                    end += 1
                if not _is_whitespace(data[end]):
                    return _INVALID, start
                next_start, state = end, _ITEM
            if id_count == len(dictionary.keys):
                return NONE, NONE
            token_id = sessions.pages[view_count] = intern_token(dictionary, start, end, id_count)
            id_count, view_count, start = max(id_count, token_id + 1), view_count + 1, next_start
        elif word & 0xFFFF == _SEQUENCE_END and state != _WHOLE_SEQUENCE:
            session_count += 1
            sessions.offsets[session_count] = view_count
            is_line_end = word & 0xFFFFFF == _SEQUENCE_LINE_END
            start, state = (start + 3, _NOTHING) if is_line_end else (start + 2, _WHOLE_SEQUENCE)
        elif data[start] == NEWLINE or data[start] == CARRIAGE_RETURN:
            if (state == _ITEM) | (state == _DELIMITER):
                return _INVALID, start
            start, state = start + 1, _NOTHING
        elif _is_whitespace(data[start]):
            start += 1
        elif word & 0xFFFF == _ITEMSET_END and _is_whitespace(data[start + 2]):
            if state == _WHOLE_SEQUENCE:
                return _INVALID, start
            start, state = start + 2, _DELIMITER
        elif state == _NOTHING and data[start] in _COMMENT_PREFIXES:
            while data[start] != NEWLINE and data[start] != CARRIAGE_RETURN:
                start += 1
        else:
            return _INVALID, start
    return session_count, id_count


@kernel
def _run_parser(dictionary: TokenDictionary, sessions: Sessions) -> tuple[int, int]:
    """Call `_scan_lines`, which is separate because only `inline_unsigned` skips sign checks."""
    return _scan_lines(dictionary, sessions)
