"""Matches user input, such as a pasted URL or a wildcard, against a table of names."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from graphmine_stream.datatypes.page_names import normalize_host, normalize_page_name
from graphmine_stream.jit.decorators import inline, kernel
from graphmine_stream.primitives.array_types import NONE, BoolArray, ByteArray, Int32Array
from graphmine_stream.primitives.byte_spans import ASTERISK, TAB, UPPER_A, UPPER_Z
from graphmine_stream.primitives.string_array import StringArray

_LOWER_CASE_BIT = 0x20
_URL_PATTERN = re.compile(
    r"(?P<method>[A-Z]+ )?(?P<scheme>(?i:https?:)?//)?(?P<host>[^/?#]*)"
    r"(?P<path>[^?#]*)(?:\?(?P<query>[^#]*))?(?:#.*)?",
    re.DOTALL,
)


class PageReference(NamedTuple):
    """One interpretation of user input."""

    host: str  # empty for any host
    page: str


class _Pattern(NamedTuple):
    text: ByteArray
    wildcard: int  # the byte that matches any text, or NONE
    ignores_case: bool  # of ASCII letters; `text` is then in lower case


def list_page_references(
    text: str,
    resolve_host: Callable[[str], str] = str.lower,
    resolve_page: Callable[[str], str] = str,
) -> Iterator[PageReference]:
    """Yield the interpretations of `text`, the most literal first.

    It may be a name as it is stored, a path with unencoded characters or without its first slash,
    or a URL with or without a scheme. Query parameters count only if a page's name has them.
    `resolve_host` is applied to a URL's host, and `resolve_page` to the normalized name.
    """
    yield PageReference("", text)
    url = _URL_PATTERN.fullmatch(text.strip())
    assert url is not None  # every part of the pattern is optional
    query = url["query"] or ""
    suffixes = [f"?{item}" for item in dict.fromkeys([query, *query.split("&")[:16]]) if item]
    host, path = url["host"], url["path"]
    locations = [] if url["scheme"] else [("", f"/{host}{path}" if host else path)]
    if url["scheme"] or "." in host:
        locations.append((resolve_host(re.sub(r"^.*@|\.?(:\d+)?$", "", host)), path or "/"))
    if host.startswith("*") and not url["scheme"]:
        locations.insert(0, ("", host + path))
    for host, path in locations:
        for suffix in [*suffixes, ""]:
            name = normalize_page_name(f"{url['method'] or ''}{path}{suffix}")
            yield PageReference(host, resolve_page(name))


def match_pages(
    names: StringArray, name_ids: Int32Array, reference: PageReference, has_wildcards: bool
) -> Int32Array:
    """Return the `name_ids` that `reference` denotes. A name without a host is on every host."""
    pattern = _compile_pattern(reference.page, has_wildcards, ignores_case=False)
    matched_ids = name_ids[_match_names(names, name_ids, pattern, False)]
    if not reference.host:
        return matched_ids
    has_no_host = _match_names(names, matched_ids, _compile_pattern("", False, False), True)
    return matched_ids[has_no_host | match_hosts(names, matched_ids, reference.host, True)]


def match_hosts(names: StringArray, name_ids: Int32Array, host: str, is_prefix: bool) -> BoolArray:
    """Return whether each name is `host` or, if `is_prefix`, a page on it. `www.` is ignored."""
    bare_host = normalize_host(host)
    bare_pattern, www_pattern = (
        _compile_pattern(prefix + bare_host, True, True) for prefix in ("", "www.")
    )
    is_match = _match_names(names, name_ids, bare_pattern, is_prefix)
    return is_match | _match_names(names, name_ids, www_pattern, is_prefix)


def match_texts(names: StringArray, name_ids: Int32Array, text: str) -> BoolArray:
    """Return whether each name matches `text`, which may have wildcards, ignoring ASCII case."""
    return _match_names(names, name_ids, _compile_pattern(text, True, True), False)


def _compile_pattern(text: str, has_wildcards: bool, ignores_case: bool) -> _Pattern:
    encoded = bytearray(text.encode(errors="replace"))
    data = np.frombuffer(encoded.lower() if ignores_case else encoded, np.uint8)
    return _Pattern(data, ASTERISK if has_wildcards else NONE, ignores_case)


@kernel
def _match_names(
    names: StringArray, name_ids: Int32Array, pattern: _Pattern, matches_host: bool
) -> BoolArray:
    """Match the part of each name before its tab if `matches_host`, or else the part after it."""
    is_match = np.zeros(len(name_ids), np.bool_)
    for index, name_id in enumerate(name_ids):
        start = names.start[name_id]
        end = names.start[name_id] + names.length[name_id]
        if not (matches_host or _has_literal_suffix(names.data, start, end, pattern)):
            continue
        host_end = page_start = start
        for offset in range(start, end):
            if names.data[offset] == TAB:
                host_end, page_start = offset, offset + 1
        if matches_host:
            is_match[index] = _match_span(names.data, start, host_end, pattern)
        elif start < end:
            is_match[index] = _match_span(names.data, page_start, end, pattern)
    return is_match


@inline
def _has_literal_suffix(data: ByteArray, start: int, end: int, pattern: _Pattern) -> bool:
    """Reject most names by their last bytes, which must be those after the last wildcard."""
    text = pattern.text
    for distance in range(1, 0 if pattern.ignores_case else len(text) + 1):
        if text[-distance] == pattern.wildcard:
            break
        if end - distance < start or data[end - distance] != text[-distance]:
            return False
    return True


@inline
def _match_span(data: ByteArray, offset: int, end: int, pattern: _Pattern) -> bool:
    """Match `data[offset:end]`. A mismatch backtracks to the latest wildcard only."""
    text, position = pattern.text, 0
    retry_position, retry_offset = NONE, offset
    while offset < end:
        byte = np.int64(data[offset])
        if pattern.ignores_case and UPPER_A <= byte <= UPPER_Z:
            byte |= _LOWER_CASE_BIT
        if position < len(text) and text[position] == pattern.wildcard:
            position += 1
            retry_position, retry_offset = position, offset
        elif position < len(text) and text[position] == byte:
            position, offset = position + 1, offset + 1
        elif retry_position == NONE:
            return False
        else:
            retry_offset += 1
            position, offset = retry_position, retry_offset
    while position < len(text) and text[position] == pattern.wildcard:
        position += 1
    return position == len(text)
