"""The request methods that servers and caches implement."""

import numpy as np

from graphmine_stream.jit.decorators import inline_unsigned
from graphmine_stream.primitives.array_types import ByteArray
from graphmine_stream.primitives.byte_spans import LOWER_CASE_MASK, encode_word, load_prefix_word

_STANDARD_METHODS = b"GET POST HEAD PUT DELETE PATCH OPTIONS CONNECT TRACE PROPFIND"
_STANDARD_WORDS = tuple(map(encode_word, _STANDARD_METHODS.split()))
STANDARD_METHOD_INITIALS = tuple(sorted({method[0] for method in _STANDARD_METHODS.split()}))
_OTHER_METHODS = b"""
    QUERY PURGE BAN PRI REFRESH FASTLYPURGE PROPPATCH MKCOL MKCALENDAR COPY MOVE LOCK UNLOCK REPORT
    SEARCH MERGE CHECKOUT MKACTIVITY LINK UNLINK ACL SUBSCRIBE UNSUBSCRIBE NOTIFY"""
_METHODS = _STANDARD_METHODS + _OTHER_METHODS
_METHOD_WORDS = np.array([encode_word(method[:8]) for method in _METHODS.split()])
# A perfect hash table of the words. An unused slot has -1, which no word without case bits equals.
_TABLE_SIZE = next(
    size for size in range(64, 1024) if len({*_METHOD_WORDS % size}) == len(_METHOD_WORDS)
)
_WORD_BY_HASH = np.full(_TABLE_SIZE, -1)
_WORD_BY_HASH[_METHOD_WORDS % _TABLE_SIZE] = _METHOD_WORDS
_MAX_KNOWN_BYTES = max(map(len, _METHODS.split()))


@inline_unsigned
def is_standard_method(word: int) -> bool:
    """Return whether `word`, a result of `load_prefix_word`, is a usual method in upper case."""
    return word in _STANDARD_WORDS


@inline_unsigned
def is_known_method(text: ByteArray, start: int, end: int) -> bool:
    """Return whether the span is a known method, in any case. Eight bytes are compared."""
    word = load_prefix_word(text, start, end) & ~LOWER_CASE_MASK
    return end - start <= _MAX_KNOWN_BYTES and bool(_WORD_BY_HASH[word % _TABLE_SIZE] == word)
