"""Applies `pages.aliases` and `site.aliases`, so that a page or a host has one spelling."""

from collections.abc import Mapping

import numpy as np

from graphmine_stream.datatypes.page_names import normalize_host
from graphmine_stream.jit.decorators import deferred, inline_unsigned
from graphmine_stream.jit.intrinsics import PADDING_BYTES
from graphmine_stream.parsing.classifier.page_rules import PageRules
from graphmine_stream.parsing.line_record import Field, LineRecord, get_field_span, set_field_span
from graphmine_stream.primitives.array_types import NONE, ByteArray, Int64Array
from graphmine_stream.primitives.byte_spans import LOWER_CASE_MASK, is_span_equal
from graphmine_stream.primitives.hashing import build_keyword_table, find_hash_slot, hash_text

_HOST_SEED = 0x2545F4914F6CDD1D


def compile_host_aliases(aliases: Mapping[str, str]) -> tuple[Int64Array, bytes]:
    """Return a table of the aliases, and the hosts that it refers to with their padding.

    The caller writes those bytes at the end of the parser's text buffer, where a field's span can
    point. A row holds the distance of its host from that end, and the host's length.
    """
    hosts = bytes(PADDING_BYTES)
    entries: dict[tuple[int, tuple[str, ...]], tuple[int, ...]] = {}
    for alias, host in aliases.items():
        hosts = host.lower().encode() + hosts
        for spelling in (normalize_host(alias), f"www.{normalize_host(alias)}"):
            entries[_HOST_SEED, (spelling,)] = len(hosts), len(host)
    table = build_keyword_table(entries) if entries else np.zeros((0, 3), np.int64)
    return table, hosts


@inline_unsigned
def resolve_host_alias(
    text: ByteArray, record: LineRecord, field: Field, alias_table: Int64Array
) -> None:
    """If the host in `field` is an alias, point `field` to the host that it stands for."""
    if len(alias_table):
        start, end = get_field_span(record, field)
        slot = find_hash_slot(alias_table, hash_text(text, start, end, _HOST_SEED, LOWER_CASE_MASK))
        if alias_table[slot, 0]:
            start = len(text) - alias_table[slot, 1]
            set_field_span(record, field, start, start + alias_table[slot, 2])


@inline_unsigned
def _copy_exactly(
    source: ByteArray, start: int, length: int, output: ByteArray, offset: int
) -> None:
    """Copy `length` bytes and no more. `source` may be `output`, and the spans may overlap."""
    for step in range(length):
        index = step if offset <= start else length - 1 - step
        output[offset + index] = source[start + index]


@deferred
@inline_unsigned
def resolve_page_alias(rules: PageRules, name: ByteArray, start: int, end: int, limit: int) -> int:
    """Rewrite the page `name[start:end]` by the first alias that matches, and return its end.

    Return NONE if no alias matches. An alias whose result would end after `limit` does not match.
    """
    text = rules.rule_text
    for row in range(len(rules.alias_spans)):
        offset, has_wildcard = rules.alias_spans[row, 0], rules.alias_spans[row, 1]
        prefix_bytes, suffix_bytes = rules.alias_spans[row, 2], rules.alias_spans[row, 3]
        new_prefix_bytes, new_suffix_bytes = rules.alias_spans[row, 4], rules.alias_spans[row, 5]
        match_bytes = end - start - prefix_bytes - suffix_bytes
        match_offset = start + new_prefix_bytes
        new_end = match_offset + match_bytes + new_suffix_bytes
        if (
            (match_bytes == 0 or (has_wildcard and match_bytes > 0))
            and start < new_end <= limit
            and is_span_equal(name, start, start + prefix_bytes, text, offset)
            and is_span_equal(name, end - suffix_bytes, end, text, offset + prefix_bytes)
        ):
            offset += prefix_bytes + suffix_bytes
            _copy_exactly(name, start + prefix_bytes, match_bytes, name, match_offset)
            _copy_exactly(text, offset, new_prefix_bytes, name, start)
            offset += new_prefix_bytes
            _copy_exactly(text, offset, new_suffix_bytes, name, match_offset + match_bytes)
            return int(new_end)
    return NONE
