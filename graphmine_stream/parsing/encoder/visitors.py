"""Identifies the visitor of each line, and skips the lines that sessionization must not see.

A line mask has bit `i` set for `records[i]`. The test `kind <= RequestKind.PREFETCH` selects VIEW
and PREFETCH, whose lines are counted as skipped if they cannot be encoded.
"""

from graphmine_stream.datatypes.line_outcomes import Reason
from graphmine_stream.datatypes.requests import RequestKind
from graphmine_stream.jit.bit_iterator import iterate_set_bits
from graphmine_stream.jit.decorators import deferred, inline_unsigned
from graphmine_stream.jit.intrinsics import prefetch_element
from graphmine_stream.jit.records import copy_common_fields
from graphmine_stream.parsing.caches import (
    ParserCaches,
    compute_agent_key,
    compute_visitor_key,
    get_cache_entry,
    prefetch_cache_entry,
)
from graphmine_stream.parsing.classifier.user_agents import (
    AGENT_CLASS_COLUMN,
    AGENT_DIGEST_COLUMN,
    AGENT_HASH_COLUMN,
    AGENT_REASON_COLUMN,
)
from graphmine_stream.parsing.encoder.aliases import resolve_host_alias
from graphmine_stream.parsing.encoder.client_networks import is_client_in
from graphmine_stream.parsing.encoder.pseudonyms import (
    PseudonymContext,
    compute_pseudonyms,
    extract_visitor_field,
)
from graphmine_stream.parsing.fields.client_address import AddressType, resolve_client_address
from graphmine_stream.parsing.fields.urls import extract_host_name
from graphmine_stream.parsing.line_record import (
    NO_KIND,
    Field,
    LineRecord,
    LineRecordArray,
    get_field_value,
    has_field,
    set_field_span,
)
from graphmine_stream.primitives.array_types import ByteArray, Int64Array
from graphmine_stream.primitives.hashing import find_hash_slot


@inline_unsigned
def skip_record(record: LineRecord, reason: int) -> None:
    """Exclude `record` from the batch. A line that has no page keeps its earlier reason."""
    if record.kind <= RequestKind.PREFETCH:
        record.reason = reason
    record.kind = NO_KIND


@inline_unsigned
def look_up_visitors(
    text: ByteArray,
    records: LineRecordArray,
    line_mask: int,
    caches: ParserCaches,
    seed: int,
    is_sampling: bool,
) -> int:
    """Copy each line's cache entry to its record, and return the mask of the misses.

    With `is_sampling`, every page view is a miss, because its address is needed.
    """
    miss_mask = 0
    for index in iterate_set_bits(line_mask):
        records[index].agent_slot = compute_agent_key(text, records[index], caches, seed)
    for index in iterate_set_bits(line_mask):
        record = records[index]
        record.visitor_key = compute_visitor_key(text, record, record.agent_slot)
        prefetch_cache_entry(caches.visitors, record.visitor_key)
    for index in iterate_set_bits(line_mask):
        record = records[index]
        entry = get_cache_entry(caches.visitors, record.visitor_key)
        is_sampled = is_sampling & (record.kind == RequestKind.VIEW)
        miss_mask |= ((entry.key != record.visitor_key) | is_sampled) << index
        copy_common_fields(entry, record)
    return miss_mask


@inline_unsigned
def look_up_agents(records: LineRecordArray, line_mask: int, agent_table: Int64Array) -> int:
    """Set `agent_slot` after `look_up_visitors`, reserving a slot for each new user agent.

    Returns the mask of the first line of each new user agent. The caller must pass it to
    `UserAgentCache.classify_new_agents` before the records are encoded.
    """
    new_agent_mask = 0
    for index in iterate_set_bits(line_mask):
        first_slot = records[index].agent_slot & len(agent_table) - 1
        prefetch_element(agent_table, first_slot * agent_table.shape[1])
    for index in iterate_set_bits(line_mask):
        agent_hash = records[index].agent_slot
        records[index].agent_slot = slot = find_hash_slot(agent_table, agent_hash)
        if agent_table[slot, AGENT_HASH_COLUMN] == 0:
            agent_table[slot, AGENT_HASH_COLUMN] = agent_hash
            new_agent_mask |= 1 << index
    return new_agent_mask


@deferred
@inline_unsigned
def resolve_hosts(
    text: ByteArray, records: LineRecordArray, line_mask: int, host_aliases: Int64Array
) -> None:
    """Narrow each line's HOST to its name, and apply `site.aliases`."""
    for index in iterate_set_bits(line_mask):
        record = records[index]
        if has_field(record, Field.HOST):
            start, end = get_field_value(text, record, Field.HOST)
            start, end = extract_host_name(text, start, end)
            set_field_span(record, Field.HOST, start, end)
            resolve_host_alias(text, record, Field.HOST, host_aliases)


@inline_unsigned
def _identify_visitor(text: ByteArray, record: LineRecord, context: PseudonymContext) -> None:
    """Set the client address. If the line has a kind, set the fields of a cache entry too."""
    address = resolve_client_address(text, record, context.trusted_networks)
    record.address_type, record.address_high, record.address_low = address
    if record.kind == NO_KIND:
        return
    agent_entry = context.agent_table[record.agent_slot]
    record.skip_reason = agent_entry[AGENT_REASON_COLUMN]
    record.agent_class = agent_entry[AGENT_CLASS_COLUMN]
    record.agent = max(agent_entry[AGENT_DIGEST_COLUMN] & 0xFFFF_FFFF, 1) * (record.agent_class > 0)
    if record.skip_reason != Reason.PAGE_VIEW:
        return
    if record.address_type == AddressType.ABSENT and extract_visitor_field(text, record)[1] == 0:
        record.skip_reason = Reason.NO_CLIENT
    elif len(context.excluded_networks) and is_client_in(text, record, context.excluded_networks):
        record.skip_reason = Reason.EXCLUDED_VISITOR
    else:
        record.visitor, record.client = compute_pseudonyms(text, record, context)


@deferred
@inline_unsigned
def identify_visitors(
    text: ByteArray,
    records: LineRecordArray,
    line_mask: int,
    context: PseudonymContext,
    caches: ParserCaches,
    needs_address: bool,
) -> None:
    """Resolve and cache the misses of `look_up_visitors`, after `resolve_hosts`."""
    for index in iterate_set_bits(line_mask):
        record = records[index]
        entry = get_cache_entry(caches.visitors, record.visitor_key)
        if entry.key == record.visitor_key and not needs_address:  # set by an earlier line
            copy_common_fields(entry, record)
            continue
        _identify_visitor(text, record, context)
        if record.kind != NO_KIND:
            entry.key = record.visitor_key
            copy_common_fields(record, entry)


@inline_unsigned
def skip_visitors(records: LineRecordArray, line_mask: int) -> int:
    """Skip the lines of bots and of absent or excluded clients. Return the mask of the others."""
    skipped_mask = 0
    for index in iterate_set_bits(line_mask):
        skipped_mask |= (records[index].skip_reason != Reason.PAGE_VIEW) << index
    for index in iterate_set_bits(skipped_mask):
        skip_record(records[index], records[index].skip_reason)
    return line_mask ^ skipped_mask
