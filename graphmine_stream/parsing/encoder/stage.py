"""The encoder stage: appends a chunk of classified line records to the columns of a batch.

A line mask has bit `i` set for `records[i]`.
"""

from graphmine_stream.datatypes.line_outcomes import Reason
from graphmine_stream.datatypes.log_warnings import Observation
from graphmine_stream.datatypes.requests import RequestKind, Requests
from graphmine_stream.jit.bit_iterator import iterate_set_bits
from graphmine_stream.jit.decorators import deferred, inline_unsigned
from graphmine_stream.jit.intrinsics import fold_multiply, select_branchless, to_signed, to_unsigned
from graphmine_stream.jit.records import copy_common_fields
from graphmine_stream.parsing.caches import (
    ParserCaches,
    compute_batch_seed,
    compute_referrer_key,
    get_cache_entry,
    get_cache_index,
    prefetch_cache_entry,
)
from graphmine_stream.parsing.classifier.headers import is_prefetch_by_script
from graphmine_stream.parsing.classifier.page_rules import PageRules
from graphmine_stream.parsing.classifier.request_kind import can_confirm_prefetch
from graphmine_stream.parsing.classifier.stage import has_page, parse_requests, store_request
from graphmine_stream.parsing.encoder.aliases import resolve_host_alias
from graphmine_stream.parsing.encoder.attributes import (
    parse_url_attributes,
    write_campaign_name,
    write_common_attributes,
    write_page_attributes,
)
from graphmine_stream.parsing.encoder.batch_builder import REQUEST_COUNT, TIME_COUNT, BatchBuilder
from graphmine_stream.parsing.encoder.client_networks import MAX_SAMPLED_VIEWS, observe_client
from graphmine_stream.parsing.encoder.dictionary import (
    NO_PENDING_NAME,
    PendingNames,
    assign_name_ids,
)
from graphmine_stream.parsing.encoder.page_names import (
    split_referrer,
    write_page_name,
    write_referrer_names,
)
from graphmine_stream.parsing.encoder.pseudonyms import PseudonymContext
from graphmine_stream.parsing.encoder.visitors import (
    identify_visitors,
    resolve_hosts,
    skip_record,
    skip_visitors,
)
from graphmine_stream.parsing.line_record import (
    ChunkMasks,
    Field,
    LineRecord,
    LineRecordArray,
    has_field,
)
from graphmine_stream.primitives.array_types import NONE, AnyArray, ByteArray, Int64Array


@inline_unsigned
def is_sampling(builder: BatchBuilder) -> bool:
    """Return whether the next page view is passed to `observe_client`."""
    sampled_count = builder.observation_counts[Observation.SAMPLED.value]
    return bool(builder.is_tracing or sampled_count < MAX_SAMPLED_VIEWS)


@inline_unsigned
def _append_times(records: LineRecordArray, line_mask: int, builder: BatchBuilder) -> bool:
    """Append the time of each line. Return whether any of the lines has a HOST."""
    time_count, has_host = builder.sizes[TIME_COUNT], False
    for index in iterate_set_bits(line_mask):
        builder.times[time_count] = records[index].time
        time_count += 1
        has_host |= has_field(records[index], Field.HOST)
    builder.sizes[TIME_COUNT] = time_count
    return has_host


@inline_unsigned
def _skip_repeated_assets(
    text: ByteArray, records: LineRecordArray, line_mask: int, caches: ParserCaches, seed: int
) -> int:
    """Set `referrer_key`, and return the mask without the assets that repeat one of the batch.

    An asset's time is first rounded down to the second, unless its order after a prefetch can
    matter. No result depends on the number of equivalent requests.
    """
    asset_mask, batch_seed = 0, compute_batch_seed(caches, seed)
    for index in iterate_set_bits(line_mask):
        key = records[index].referrer_key = compute_referrer_key(
            text, records[index], caches, batch_seed
        )
        prefetch_cache_entry(caches.referrers, key)
        asset_mask |= (records[index].kind == RequestKind.ASSET) << index
    for index in iterate_set_bits(asset_mask):
        record = records[index]
        if not can_confirm_prefetch(record):
            record.time -= to_signed(to_unsigned(record.time) % to_unsigned(1000))
        key = fold_multiply(record.visitor_key + record.time, record.referrer_key)
        slot = get_cache_index(caches.assets, key)
        line_mask ^= (caches.assets[slot] == key) << index
        caches.assets[slot] = key
    return line_mask


@deferred
@inline_unsigned
def _write_page_names(
    text: ByteArray,
    records: LineRecordArray,
    line_mask: int,
    rules: PageRules,
    pending_names: PendingNames,
    is_tracing: bool,
) -> tuple[int, int]:
    """Write the pending page and campaign names of the lines that have a page or are traced.

    Return the mask of those lines, and the mask of the lines that are skipped as too long.
    """
    page_mask = skipped_mask = 0
    for index in iterate_set_bits(line_mask):
        is_traced = is_tracing & (records[index].reason != Reason.NO_REQUEST)
        page_mask |= (has_page(records[index]) | is_traced) << index
    for index in iterate_set_bits(page_mask):
        record = records[index]
        record.page, record.campaign, record.is_exact = NO_PENDING_NAME, NO_PENDING_NAME, False
        write_page_name(text, record, rules, pending_names)
        if record.page == NO_PENDING_NAME and has_page(record):
            skip_record(record, Reason.LONG_PAGE.value)
            skipped_mask |= 1 << index
        if record.kind <= RequestKind.PREFETCH:
            write_campaign_name(text, record, pending_names)
        parse_url_attributes(text, record)
    return page_mask, skipped_mask


@deferred
@inline_unsigned
def _write_referrer_names(
    text: ByteArray,
    records: LineRecordArray,
    line_mask: int,
    rules: PageRules,
    host_aliases: Int64Array,
    referrer_cache: AnyArray,
    pending_names: PendingNames,
) -> int:
    """Set the ids of cached referrers. Write the pending names of the others; return their mask."""
    miss_mask = referrer_mask = 0
    for index in iterate_set_bits(line_mask):
        record = records[index]
        entry = get_cache_entry(referrer_cache, record.referrer_key)
        miss_mask |= (entry.key != record.referrer_key) << index
        copy_common_fields(entry, record)
    for index in iterate_set_bits(miss_mask):
        records[index].referrer = records[index].referrer_host = NO_PENDING_NAME
        referrer_mask |= split_referrer(text, records[index]) << index
    for index in iterate_set_bits(referrer_mask):
        resolve_host_alias(text, records[index], Field.REFERRER_HOST, host_aliases)
        write_referrer_names(text, records[index], rules, pending_names)
    return miss_mask


@inline_unsigned
def _assign_names(
    records: LineRecordArray, page_mask: int, referrer_mask: int, seed: int, builder: BatchBuilder
) -> None:
    """Replace the pending indexes of the pages and referrers by name ids, and cache those."""
    assign_name_ids(builder.pending_names, builder.dictionary, seed)
    name_ids, caches = builder.pending_names.ids, builder.caches
    for index in iterate_set_bits(page_mask):
        record = records[index]
        record.page, record.campaign = name_ids[record.page], name_ids[record.campaign]
        if has_page(record):
            store_request(record, caches, caches.batch_number[0])
    for index in iterate_set_bits(referrer_mask):
        record = records[index]
        record.referrer = name_ids[record.referrer]
        record.referrer_host = name_ids[record.referrer_host]
        entry = get_cache_entry(caches.referrers, record.referrer_key)
        entry.key = record.referrer_key
        copy_common_fields(record, entry)


@inline_unsigned
def _append_follow_up(record: LineRecord, requests: Requests, row: int) -> None:
    """Write a FOLLOW_UP with the visitor and the referrer of the prefetch in the previous row.

    Turbo and Next.js display a prefetched page without a request. That page's own prefetches may
    then be the only evidence that it was opened.
    """
    source = row - 1
    requests.time[row], requests.kind[row] = record.time, RequestKind.FOLLOW_UP.value
    requests.visitor[row], requests.client[row] = requests.visitor[source], requests.client[source]
    requests.referrer[row] = requests.referrer[source]
    requests.referrer_host[row] = requests.referrer_host[source]
    requests.page[row] = NONE
    write_common_attributes(record, requests, row)


@inline_unsigned
def _append_requests(
    text: ByteArray, records: LineRecordArray, line_mask: int, builder: BatchBuilder
) -> int:
    """Write the columns that every request has. Return the mask of the lines that have a page."""
    requests, row, page_mask = builder.requests, builder.sizes[REQUEST_COUNT], 0
    for index in iterate_set_bits(line_mask):
        record = records[index]
        referrer, record.row = record.referrer, row
        if record.kind == RequestKind.FOLLOW_UP and referrer == NONE:
            continue
        requests.visitor[row], requests.client[row] = record.visitor, record.client
        requests.time[row], requests.kind[row] = record.time, record.kind
        requests.page[row] = select_branchless(has_page(record), record.page, NONE)
        requests.referrer[row], requests.referrer_host[row] = referrer, record.referrer_host
        write_common_attributes(record, requests, row)
        page_mask |= has_page(record) << index
        row += 1
        is_prefetch = record.kind == RequestKind.PREFETCH
        if is_prefetch and referrer != NONE and is_prefetch_by_script(text, record):
            _append_follow_up(record, requests, row)
            row += 1
    builder.sizes[REQUEST_COUNT] = row
    return page_mask


@inline_unsigned
def _complete_page_requests(
    text: ByteArray,
    records: LineRecordArray,
    line_mask: int,
    context: PseudonymContext,
    builder: BatchBuilder,
) -> None:
    requests = builder.requests
    for index in iterate_set_bits(line_mask):
        record, row = records[index], records[index].row + 0
        requests.campaign[row] = record.campaign
        write_page_attributes(text, record, context, requests, row)
        if is_sampling(builder) and record.kind == RequestKind.VIEW:
            forwarded = requests.forwarded[row]
            is_forwarding = forwarded != 0 and forwarded != record.client
            observe_client(text, record, context, is_forwarding, builder.observation_counts)


@inline_unsigned
def encode_records(
    text: ByteArray,
    records: LineRecordArray,
    masks: ChunkMasks,
    rules: PageRules,
    context: PseudonymContext,
    builder: BatchBuilder,
) -> None:
    """Append `records` to `builder`. When tracing, set each `record.page` to its name id.

    All their user agents must be classified, and `has_chunk_capacity(builder)` must be true.
    Every column of `Requests` without a default must be assigned here.
    """
    caches, traced_mask = builder.caches, masks.parsed * builder.is_tracing
    if _append_times(records, masks.parsed, builder):
        resolve_hosts(text, records, masks.needed | traced_mask, context.host_aliases)
    visitor_mask = masks.new_visitors | traced_mask
    identify_visitors(text, records, visitor_mask, context, caches, is_sampling(builder))
    line_mask = skip_visitors(records, masks.needed)
    line_mask = _skip_repeated_assets(text, records, line_mask, caches, rules.seed)
    named_mask = line_mask & masks.unnamed | traced_mask
    parse_requests(text, records, named_mask & ~masks.split)
    page_mask, skipped_mask = _write_page_names(
        text, records, named_mask, rules, builder.pending_names, builder.is_tracing
    )
    line_mask &= ~skipped_mask
    referrer_mask = _write_referrer_names(
        text,
        records,
        line_mask,
        rules,
        context.host_aliases,
        caches.referrers,
        builder.pending_names,
    )
    _assign_names(records, page_mask, referrer_mask, rules.seed, builder)
    page_mask = _append_requests(text, records, line_mask, builder)
    _complete_page_requests(text, records, page_mask, context, builder)
    for index in range(len(records)):
        builder.reason_counts[records[index].reason] += 1
