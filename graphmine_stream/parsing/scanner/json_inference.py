"""Recognize header values in JSON by their text, where the key does not identify the field."""

from graphmine_stream.jit.decorators import inline_unsigned
from graphmine_stream.jit.intrinsics import load_word
from graphmine_stream.parsing.fields.methods import is_standard_method
from graphmine_stream.primitives.array_types import ByteArray
from graphmine_stream.primitives.byte_spans import (
    LOWER_CASE_MASK,
    PERCENT,
    PLUS,
    QUOTE,
    SLASH,
    encode_word,
    find_after_last_byte,
    find_byte,
    is_digit,
    load_prefix_word,
)

BROWSER_PREFIX = encode_word(b"Mozilla/")

_ENCODED_BROWSER_PREFIX = encode_word(b"Mozilla%")
_BROWSER_TOKEN_BYTES = len("Mozilla/5.0")
_MAX_NAME_BYTES = 32  # of a product name, and of the part of a key that is searched
_PROTOCOL_NAME = encode_word(b"http") | LOWER_CASE_MASK
_CLIENT_NAMES = tuple(
    encode_word(name) | LOWER_CASE_MASK
    for name in b"""curl wget python-r python-u python-h go-http- okhttp axios scrapy googlebo
        facebook apache-h node-fet postmanr guzzleht libwww-p""".split()
)
_BOT_SUFFIX, _UA_SUFFIX = encode_word(b"bot"), encode_word(b"ua")
_AGENT_KEY_WORDS = encode_word(b"agent"), encode_word(b"brows")
_KEY_WORD_BYTES = 5
_METHOD_SUFFIX, _LOWER_CASE_GET = encode_word(b"method"), encode_word(b"get")
# The last four bytes of keys whose value is a word such as "post" or "TRACE" in another sense.
_OTHER_KEY_SUFFIXES = tuple(
    encode_word(key[-4:]) for key in b"type kind category template layout level severity".split()
)


@inline_unsigned
def _is_agent_key(text: ByteArray, key_end: int) -> bool:
    """Return whether the key that ends at `key_end` has "agent" or "brows", or ends in "ua"."""
    key_start = find_after_last_byte(text, key_end - _MAX_NAME_BYTES, key_end, QUOTE)
    for offset in range(key_start, key_end - _KEY_WORD_BYTES + 1):
        if (load_word(text, offset) | LOWER_CASE_MASK) & 0xFF_FFFF_FFFF in _AGENT_KEY_WORDS:
            return True
    return (load_word(text, key_end - 2) | LOWER_CASE_MASK) & 0xFFFF == _UA_SUFFIX


@inline_unsigned
def is_program_agent(text: ByteArray, start: int, end: int, key_end: int) -> bool:
    """Return whether the span is a user agent that starts with a product token, as `curl/8.9` does.

    A `Server` header has that form too, so the key or the product name must indicate a client.
    """
    search_end = min(end, start + _MAX_NAME_BYTES)
    name_end = find_byte(text, start, search_end, SLASH)
    if name_end == start or name_end + 1 >= search_end or not is_digit(text[name_end + 1]):
        return False
    name = load_prefix_word(text, start, name_end) | LOWER_CASE_MASK
    if name == _PROTOCOL_NAME:
        return False
    name_suffix = (load_word(text, name_end - 3) | LOWER_CASE_MASK) & 0xFFFFFF
    return name in _CLIENT_NAMES or name_suffix == _BOT_SUFFIX or _is_agent_key(text, key_end)


@inline_unsigned
def rank_method_value(value_prefix: int, key_suffix: int) -> int:
    """Return 0 to 3, lower for stronger evidence that a method's name is the request's; or -1.

    The arguments are the value's first eight bytes, and its key's last eight in lower case.
    """
    if key_suffix >> 16 == _METHOD_SUFFIX:
        return 0
    if key_suffix >> 32 in _OTHER_KEY_SUFFIXES:
        return -1
    if not value_prefix & LOWER_CASE_MASK:
        return 1
    if not is_standard_method(value_prefix & ~LOWER_CASE_MASK):
        return -1  # a word such as "search" or "link"
    return 2 if value_prefix == _LOWER_CASE_GET else 3


@inline_unsigned
def is_encoded_browser_agent(text: ByteArray, start: int, end: int, allows_percent: bool) -> bool:
    """Return whether the span starts like `Mozilla/5.0+(`, as IIS writes a browser's user agent.

    `Mozilla%2F` matches too, and with `allows_percent` so does `Mozilla/5.0%20`.
    """
    if end - start <= _BROWSER_TOKEN_BYTES:
        return False
    prefix, separator = load_word(text, start), text[start + _BROWSER_TOKEN_BYTES]
    if prefix == BROWSER_PREFIX:
        return bool(separator == PLUS or (allows_percent and separator == PERCENT))
    return bool(prefix == _ENCODED_BROWSER_PREFIX)
