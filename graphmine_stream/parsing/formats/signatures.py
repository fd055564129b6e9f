"""Compute the signature of each instruction. `scanner.word_signatures` defines signatures."""

import functools
from typing import NamedTuple

import numpy as np

from graphmine_stream.parsing.scanner.instructions import TOKEN_CLASSES_BY_BYTE, TokenForm
from graphmine_stream.parsing.scanner.word_signatures import (
    ALL_CLASSES,
    BARE_WORD_FLAG,
    CLASS_BY_BYTE,
    COLON_SUFFIX_FLAG,
    WORD_COUNT,
)
from graphmine_stream.primitives.byte_spans import SPACE


class PathSignature(NamedTuple):
    """What the instructions from the root to some instruction require of a line."""

    signature: int = ALL_CLASSES
    word: int = 0  # the index of the current word, or at least WORD_COUNT if it is unknown
    is_word_start: bool = True

    def append_literal(self, literal: bytes) -> PathSignature:
        """Return the path after `literal`."""
        path = self
        for byte in literal if self.word < WORD_COUNT else b"":
            signature = path._restrict_classes(int(CLASS_BY_BYTE[byte]))
            path = PathSignature(signature, path.word + (byte == SPACE), byte == SPACE)
        return path

    def append_field(self, token_class: int, token_form: int, is_word: bool) -> PathSignature:
        """Return the path after a field, which ends at the next space if `is_word`."""
        if self.word >= WORD_COUNT:
            return self
        signature = self._restrict_classes(_get_first_classes(token_class))
        if not is_word or token_form == TokenForm.QUOTABLE:
            return PathSignature(signature, WORD_COUNT, False)
        if token_form == TokenForm.TAG:
            signature |= COLON_SUFFIX_FLAG << self.word
        elif token_form in (TokenForm.PROGRAM, TokenForm.LABEL):
            signature |= BARE_WORD_FLAG * (self.word == 0 and self.is_word_start)
        return PathSignature(signature, self.word, False)

    def _restrict_classes(self, classes: int) -> int:
        if not self.is_word_start or self.word >= WORD_COUNT:
            return self.signature
        return self.signature & ~((0xFF ^ classes) << 8 * self.word)


def merge_signatures(first: int, second: int) -> int:
    """Return the signature of an instruction that leads to two alternatives."""
    return (first | second) & ALL_CLASSES | first & second


@functools.cache
def _get_first_classes(token_class: int) -> int:
    return int(np.bitwise_or.reduce(CLASS_BY_BYTE[TOKEN_CLASSES_BY_BYTE & int(token_class) != 0]))
