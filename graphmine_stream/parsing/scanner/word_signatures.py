"""Summarize the first words of lines, so that a search skips the layouts that cannot match.

Word `n` starts after the line's `n`th space. Byte `n` of a *signature* is the set of classes that
the word's first byte may have, and the higher bits are flags. The signature of several lines is the
union of theirs. An instruction's signature has the classes that one of its layouts accepts, and the
flags that all of them require.
"""

import string

import numpy as np

from graphmine_stream.jit.bit_iterator import iterate_set_bits
from graphmine_stream.jit.decorators import inline_unsigned
from graphmine_stream.jit.intrinsics import (
    BLOCK_BYTES,
    find_lowest_bit,
    make_low_mask,
    match_bytes,
)
from graphmine_stream.parsing.line_record import LineRecordArray
from graphmine_stream.primitives.array_types import ByteArray
from graphmine_stream.primitives.byte_spans import COLON, COMMA, EQUALS, NEWLINE, SPACE, find_byte

WORD_COUNT = 5
ALL_CLASSES = (1 << 8 * WORD_COUNT) - 1
COLON_SUFFIX_FLAG = 1 << 8 * WORD_COUNT
"""Word 0 ends in a colon. The next bits are the same flag for the next words."""
BARE_WORD_FLAG = COLON_SUFFIX_FLAG << WORD_COUNT
"""The first block of word 0 has no colon and no equals sign."""
ANY_SIGNATURE = 2 * BARE_WORD_FLAG - 1

_CLASSES = string.digits, "abcdefABCDEF", string.ascii_letters, "-", "[", '"', ":_%*~."
CLASS_BY_BYTE = np.array(
    [
        1 << next((bit for bit, members in enumerate(_CLASSES) if chr(byte) in members), 7)
        for byte in range(256)
    ],
    np.uint8,
)
_LOW_BITS = ALL_CLASSES // 0xFF


@inline_unsigned
def _compute_line_signature(text: ByteArray, start: int, end: int) -> int:
    signature: int = CLASS_BY_BYTE[text[start]] + 0
    first_end = find_byte(text, start, end, SPACE)
    if not match_bytes(text, start, (COLON, EQUALS)) & make_low_mask(first_end - start):
        signature |= BARE_WORD_FLAG
    space_mask = match_bytes(text, first_end, (SPACE,))
    for word in range(WORD_COUNT):
        distance = find_lowest_bit(space_mask)
        last_byte, next_byte = text[first_end + distance - 1], text[first_end + distance + 1]
        # A field may continue over the space after these bytes, so the later words are unknown.
        if distance == BLOCK_BYTES or last_byte in (COMMA, NEWLINE):
            return signature | BARE_WORD_FLAG - 1 & -(1 << 8 * word + 8)
        signature |= (last_byte == COLON) * COLON_SUFFIX_FLAG << word
        signature |= (CLASS_BY_BYTE[next_byte] + 0) << 8 * word + 8 & ALL_CLASSES
        space_mask &= space_mask - 1
    return signature


@inline_unsigned
def compute_signature(text: ByteArray, records: LineRecordArray, line_mask: int) -> int:
    """Return the signature of the lines in `line_mask`."""
    signature = 0
    for index in iterate_set_bits(line_mask):
        record = records[index]
        signature |= _compute_line_signature(text, record.line_start + 0, record.line_end + 0)
    return signature


@inline_unsigned
def is_compatible(line_signature: int, instruction_signature: int) -> bool:
    """Return whether each word has a common class, and the lines have each required flag."""
    classes = line_signature & instruction_signature & ALL_CLASSES
    has_empty_byte = (classes - _LOW_BITS) & ~classes & _LOW_BITS << 7
    return not has_empty_byte and not instruction_signature & ~line_signature & ~ALL_CLASSES
