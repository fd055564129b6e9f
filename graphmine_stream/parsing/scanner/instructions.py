"""The compiled form of text formats: a tree of instructions.

An instruction matches a literal of up to eight bytes and then, optionally, one field. When it
matches, its opcode decides how the search continues.
"""

import string
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from graphmine_stream.primitives.array_types import Int64Array


class Opcode(IntEnum):
    """What a matching instruction does. Every opcode after ENVELOPE ends the line's search."""

    CONTINUE = 0  # go to the next instruction
    ENVELOPE = 1  # a text envelope ends here: match the remainder from the root
    ACCEPT = 2  # the layout matches if the line ends here
    JSON = 3  # the remainder is a JSON object
    FRAGMENT = 4  # the envelope holds only part of a line
    HEADER = 5  # a W3C #Fields header
    COMMENT = 6
    PAIRS = 7  # the field PAIRS starts a logfmt or LTSV record


class TokenClass(IntEnum):
    """The set of bytes that a field may start with, as one bit of `TOKEN_CLASSES_BY_BYTE`."""

    ANY = 1
    DIGIT = 2
    DIGIT_OR_DASH = 4
    NAME = 8
    ADDRESS = 16
    UNQUOTED = 32
    USER = 64
    QUOTE = 128


class TokenForm(IntEnum):
    """A check of the whole field, for cases that its first byte cannot decide."""

    ANY = 0
    TAG = 1  # a word that ends in one colon and is not a JSON key
    ADDRESSES = 2  # an IP address or a list of addresses, as opposed to a host name
    PROGRAM = 3  # a syslog tag without a colon, as opposed to a host name or an address
    DOMAIN = 4  # a host name with a dot
    INTEGER = 5
    STATUS = 6  # three digits
    QUOTABLE = 7  # any word, or a W3C string in quotes, which the span excludes
    LABEL = 8  # a PROGRAM that is no site's name without a dot either, such as a level
    SYSLOG_TAG = 9  # a PROGRAM, or any name with dots where a syslog header has its tag
    LOGFMT = 10  # a record of key=value pairs
    LTSV = 11  # a record of tab-separated label:value pairs


_FIRST_BYTES = {
    TokenClass.ANY: bytes(range(256)),
    TokenClass.DIGIT: string.digits.encode(),
    TokenClass.DIGIT_OR_DASH: f"{string.digits}-".encode(),
    TokenClass.NAME: f"{string.digits}{string.ascii_letters}-_:[%*~.".encode(),
    TokenClass.ADDRESS: f"{string.hexdigits}:-".encode(),
    TokenClass.UNQUOTED: bytes(range(256)).replace(b'"', b""),
    TokenClass.USER: bytes(range(256)).replace(b"[", b""),
    TokenClass.QUOTE: b'"',
}
TOKEN_CLASSES_BY_BYTE = np.array(
    [sum(bit for bit, allowed in _FIRST_BYTES.items() if byte in allowed) for byte in range(256)],
    np.uint8,
)
"""For each byte value, the bits of the token classes that may start with it."""

INSTRUCTION_DTYPE = np.dtype(
    [
        ("expected_word", np.int64),  # the literal, followed by the field's fixed leading bytes
        ("word_mask", np.int64),  # selects the bytes of `expected_word` that must match
        ("field_mask", np.int64),  # in a layout's last instruction: the fields of the layout
        ("signature", np.int64),  # what its layouts require of a line's first words
        ("max_next_byte", np.int16),  # a greater byte after the delimiter selects the slow path
        ("own_index", np.int16),
        ("next_index", np.int16),  # the instruction to run after a match; 0 is the root
        ("alternative_index", np.int16),  # the instruction to try if this branch fails, or 0
        ("literal_length", np.uint8),
        ("token_class", np.uint8),
        ("delimiter", np.uint8),  # the byte that ends the field; 0 if there is no field
        ("is_long", np.bool_),  # the delimiter is often more than one 64-byte block away
        ("token_form", np.uint8),
        ("consumes_delimiter", np.bool_),  # the delimiter is required, and is skipped
        ("requires_space", np.bool_),  # the delimiter counts only before a space or the line end
        ("escape_byte", np.uint8),  # cancels a delimiter that follows it, as in `\"` and `a, b`
        ("is_upstream_list", np.bool_),  # the field continues over " : ", as in nginx's upstreams
        ("is_committed", np.bool_),  # a time or target matched earlier, so the format is certain
        ("start_field", np.uint8),  # the Field whose start this instruction records
        ("end_field", np.uint8),  # the Field whose end it records
        ("opcode", np.uint8),
        ("format", np.uint8),  # an index into FORMAT_NAMES
        ("style", np.uint16),  # Style bits
    ],
    align=True,
)
Instruction = Any
"""A scalar of `INSTRUCTION_DTYPE`."""
InstructionArray = Any
"""An array of `INSTRUCTION_DTYPE`. Index 0 is the root of the tree."""


class Grammar(NamedTuple):
    """All formats that the scanner accepts on one stream."""

    instructions: InstructionArray
    # By the number of quoted fields after the size: the last instruction of a plain line, or NONE.
    plain_instructions: Int64Array
    json_keys: Int64Array  # a keyword table from key path to (field, rank, format, style)
    seed: int  # of the hashes in `json_keys`; `~seed` for the keys of key=value pairs
