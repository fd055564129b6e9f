"""Checks of a whole field, which distinguish layouts that have the same punctuation."""

from graphmine_stream.jit.decorators import inline_unsigned
from graphmine_stream.jit.intrinsics import (
    BLOCK_BYTES,
    make_low_mask,
    match_byte_range,
    match_bytes,
)
from graphmine_stream.parsing.scanner.instructions import TokenForm
from graphmine_stream.parsing.scanner.pair_records import is_pair_record
from graphmine_stream.primitives.array_types import ByteArray
from graphmine_stream.primitives.byte_spans import (
    COLON,
    COMMA,
    DASH,
    DOT,
    EQUALS,
    LOWER_A,
    LOWER_Z,
    NINE,
    OPEN_BRACKET,
    QUOTE,
    SLASH,
    SPACE,
    ZERO,
    encode_word,
    find_after_last_byte,
    find_byte,
    is_digit,
    load_prefix_word,
)

_PROGRAM_SUFFIXES = encode_word(b"access"), encode_word(b"log")  # neither is a top-level domain
_CONTAINER_ID_BYTES = 12  # the default tag of Docker's syslog driver
_LOCALHOST_PREFIX, _WWW_PREFIX = encode_word(b"localhos"), encode_word(b"www.")
_UTC_SUFFIX = ord("Z")
_LABEL_WORDS = tuple(
    map(
        encode_word,
        b"""trace debug info notice warn warning error crit fatal stdout stderr log access main
        nginx httpd apache caddy traefik haproxy envoy varnish web app proxy""".split(),
    )
)


@inline_unsigned
def _is_program_name(text: ByteArray, start: int, end: int) -> bool:
    """Return whether the word is like `nginx`, `php8.3[7]`, `a/b`, `web.1` or `web.access`."""
    span_mask = make_low_mask(end - start)
    is_container_id = end - start == _CONTAINER_ID_BYTES and find_byte(text, start, end, DOT) == end
    if (
        not (LOWER_A <= text[start] | SPACE <= LOWER_Z or is_container_id)
        or match_bytes(text, start, (COLON, EQUALS, COMMA)) & span_mask
        or load_prefix_word(text, start, end) == _LOCALHOST_PREFIX
    ):
        return False
    last_label_start = find_after_last_byte(text, start, end, DOT)
    return (
        last_label_start == start
        or is_digit(text[last_label_start])
        or match_bytes(text, start, (OPEN_BRACKET, SLASH)) & span_mask != 0
        or load_prefix_word(text, last_label_start, end) in _PROGRAM_SUFFIXES
    )


@inline_unsigned
def _resembles_site_name(text: ByteArray, start: int, end: int) -> bool:
    """Return whether the word is like `wiki` or `team-docs`, unlike `INFO`, `info` or `web2`."""
    name_mask = match_byte_range(text, start, LOWER_A, LOWER_Z) | match_bytes(text, start, (DASH,))
    if make_low_mask(end - start) & ~name_mask:
        return False
    return load_prefix_word(text, start, end) not in _LABEL_WORDS


@inline_unsigned
def _is_dotted_tag(text: ByteArray, start: int, end: int) -> bool:
    """Return whether a word such as `my.app`, after a time and a machine's name, is a syslog tag.

    Logstash's plain codec has no tag, so its message may start with a site's name. Its time ends in
    "Z", and that of rsyslog's templates does not.
    """
    time_end = find_after_last_byte(text, start - BLOCK_BYTES, start - 1, SPACE) - 1
    return bool(
        LOWER_A <= text[start] | SPACE <= LOWER_Z
        and not match_bytes(text, start, (COLON, EQUALS, COMMA)) & make_low_mask(end - start)
        and load_prefix_word(text, start, start + 4) != _WWW_PREFIX
        and load_prefix_word(text, start, end) != _LOCALHOST_PREFIX
        and text[start - 2] != COLON  # the previous word was the tag
        and text[time_end - 1] != _UTC_SUFFIX
    )


@inline_unsigned
def has_token_form(text: ByteArray, start: int, end: int, token_form: int) -> bool:
    """Return whether the span has `token_form`. Most forms examine only its first 64 bytes."""
    if token_form == TokenForm.TAG:
        return bool(text[end - 2] not in (COLON, QUOTE) and text[end - 1] == COLON)
    if token_form == TokenForm.QUOTABLE:
        return True
    if token_form in (TokenForm.PROGRAM.value, TokenForm.LABEL.value, TokenForm.SYSLOG_TAG.value):
        if _is_program_name(text, start, end):
            return token_form != TokenForm.LABEL or not _resembles_site_name(text, start, end)
        return token_form == TokenForm.SYSLOG_TAG and _is_dotted_tag(text, start, end)
    if token_form >= TokenForm.LOGFMT:
        return is_pair_record(text, start, end, EQUALS if token_form == TokenForm.LOGFMT else COLON)
    span_mask = make_low_mask(end - start)
    if token_form in (TokenForm.INTEGER.value, TokenForm.STATUS.value):
        is_integer = span_mask & ~match_byte_range(text, start, ZERO, NINE) == 0
        return is_integer and (token_form == TokenForm.INTEGER or end - start == 3)
    colon_mask = match_bytes(text, start, (COLON,)) & span_mask
    is_numeric = span_mask & ~match_byte_range(text, start, DASH, NINE) == 0
    is_address = (
        is_numeric or colon_mask & (colon_mask - 1) != 0 or find_byte(text, start, end, COMMA) < end
    )
    if token_form == TokenForm.ADDRESSES:
        return is_address
    return not is_address and find_byte(text, start, end, DOT) < end


@inline_unsigned
def find_closing_quote(text: ByteArray, start: int, end: int) -> int:
    """Return the offset of the quote that closes the W3C string at `start`, or `end`.

    Two quotes are one quote of the content. White space or `end` follows the closing quote.
    """
    offset = find_byte(text, start + 1, end, QUOTE)
    while offset + 1 < end and text[offset + 1] > SPACE:
        offset = find_byte(text, offset + 1 + (text[offset + 1] == QUOTE), end, QUOTE)
    return offset
