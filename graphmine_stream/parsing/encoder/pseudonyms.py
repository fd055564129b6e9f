"""Keyed hashes that identify visitors and clients. docs/log-formats.md specifies their input."""

from typing import NamedTuple

import numpy as np

from graphmine_stream.jit.decorators import deferred, inline_unsigned
from graphmine_stream.jit.intrinsics import select_branchless, store_word, swap_bytes
from graphmine_stream.parsing.classifier.user_agents import AGENT_DIGEST_COLUMN
from graphmine_stream.parsing.fields.client_address import AddressType, find_forwarded_address
from graphmine_stream.parsing.fields.urls import write_lowercase
from graphmine_stream.parsing.line_record import (
    Field,
    LineRecord,
    get_field_span,
    get_field_value,
    has_field,
    set_field_span,
)
from graphmine_stream.primitives.array_types import ByteArray, Int64Array, UInt64Array
from graphmine_stream.primitives.byte_spans import (
    LOWER_CASE_MASK,
    TAB,
    Span,
    copy_span,
    encode_word,
    load_prefix_word,
    trim_span,
)
from graphmine_stream.primitives.hashing import compute_siphash

_WWW = encode_word(b"www.") | LOWER_CASE_MASK


class PseudonymContext(NamedTuple):
    """The tables that the encoder needs to identify the visitor of a line."""

    key: UInt64Array  # the 128-bit SipHash key
    trusted_networks: Int64Array  # from `build_network_table`
    agent_table: Int64Array  # `UserAgentCache.table`
    hash_input: ByteArray  # a scratch buffer
    excluded_networks: Int64Array  # this and the next are from `build_range_table`
    cdn_networks: Int64Array
    host_aliases: Int64Array  # from `compile_host_aliases`


@inline_unsigned
def extract_visitor_field(text: ByteArray, record: LineRecord) -> Span:
    """Trim the `log.visitor_field` of `record` and return it; (0, 0) if it is absent or "-"."""
    if not has_field(record, Field.VISITOR):
        return 0, 0
    start, end = get_field_span(record, Field.VISITOR)
    start, end = trim_span(text, start, end)
    set_field_span(record, Field.VISITOR, start, end)
    return get_field_value(text, record, Field.VISITOR)


@deferred
@inline_unsigned
def hash_forwarded_address(text: ByteArray, record: LineRecord, context: PseudonymContext) -> int:
    """Return the client hash of the origin that X-Forwarded-For names, or 0 if it names none."""
    address_type, high, low = find_forwarded_address(text, record, context.trusted_networks)
    if address_type != AddressType.IP:
        return 0
    store_word(context.hash_input, 0, swap_bytes(select_branchless(high, high, low)))
    return int(np.int64(compute_siphash(context.key, context.hash_input, 0, 8)))


@inline_unsigned
def compute_pseudonyms(
    text: ByteArray, record: LineRecord, context: PseudonymContext
) -> tuple[np.uint64, np.uint64]:
    """Return the hash of the visitor and the hash of the client.

    The visitor hash covers the user agent's digest and the address, or else the visitor field,
    followed by the host without `www.`. The client hash covers the address alone.
    """
    address_type, high, low = record.address_type, record.address_high, record.address_low
    buffer = context.hash_input
    store_word(buffer, 0, context.agent_table[record.agent_slot, AGENT_DIGEST_COLUMN])
    if address_type == AddressType.IP:
        store_word(buffer, 8, swap_bytes(high))
        store_word(buffer, 16, swap_bytes(low))
        size = 24
        # An IPv6 client has a whole /64, so only the high half counts. IPv4 is in the low half.
        client_start = select_branchless(high, 8, 16)
        client_span = (client_start, client_start + 8)
    else:
        start, end = get_field_value(text, record, Field.CLIENT)
        size = copy_span(text, start, end, buffer, 8)
        client_span = (8, size)
    client_hash = compute_siphash(context.key, buffer, client_span[0], client_span[1])
    start, end = extract_visitor_field(text, record)
    if start < end:
        size = copy_span(text, start, end, buffer, 0) + 1
        buffer[size - 1] = TAB
    start, end = get_field_value(text, record, Field.HOST)
    if end - start > 4 and load_prefix_word(text, start, start + 4) | LOWER_CASE_MASK == _WWW:
        start += 4
    size = write_lowercase(text, (start, end), buffer, size)
    return compute_siphash(context.key, buffer, 0, size), client_hash
