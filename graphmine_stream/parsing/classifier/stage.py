"""The classifier stage: assigns a time, a reason and a request kind to lines.

Each function handles one chunk. A line mask has bit `i` set for `records[i]`.
"""

from graphmine_stream.datatypes.line_outcomes import BINARY_MESSAGE_LINE, Reason
from graphmine_stream.datatypes.requests import KINDS_WITH_PAGE
from graphmine_stream.jit.bit_iterator import iterate_set_bits
from graphmine_stream.jit.decorators import deferred, inline_unsigned
from graphmine_stream.jit.records import copy_common_fields
from graphmine_stream.parsing.caches import (
    ParserCaches,
    compute_request_key,
    get_cache_entry,
    prefetch_cache_entry,
)
from graphmine_stream.parsing.classifier.page_rules import (
    PageRules,
    classify_extension,
    find_extension,
)
from graphmine_stream.parsing.classifier.request_kind import (
    UNCLASSIFIED,
    classify_by_keywords,
    classify_request,
    resolve_request_kind,
)
from graphmine_stream.parsing.fields.request_line import parse_request, parse_status
from graphmine_stream.parsing.fields.time_zones import TimeZoneTable
from graphmine_stream.parsing.fields.timestamps import (
    NO_REFERENCE_TIME,
    derive_line_time,
    parse_line_time,
)
from graphmine_stream.parsing.line_record import (
    NO_KIND,
    ChunkMasks,
    Field,
    LineRecord,
    LineRecordArray,
    get_field_span,
    set_field_span,
)
from graphmine_stream.primitives.array_types import NONE, ByteArray
from graphmine_stream.primitives.byte_spans import encode_word, load_prefix_word

_BINARY_MESSAGE = encode_word(BINARY_MESSAGE_LINE)
_KINDS_WITH_PAGE_MASK = sum(1 << kind for kind in KINDS_WITH_PAGE)


@inline_unsigned
def has_page(record: LineRecord) -> bool:
    """Return whether the line's kind is in `KINDS_WITH_PAGE`."""
    return bool(_KINDS_WITH_PAGE_MASK >> (record.kind & 63) & 1)  # NO_KIND selects bit 63


@deferred
@inline_unsigned
def parse_times_and_statuses(
    text: ByteArray, records: LineRecordArray, timezone_table: TimeZoneTable
) -> int:
    """Set each record's time and status, and return the mask of the lines that have both."""
    parsed_mask, reference = 0, NO_REFERENCE_TIME
    for index in range(len(records)):
        record = records[index]
        record.time = NONE
        if record.reason == Reason.PAGE_VIEW:
            time_ms = derive_line_time(text, record, reference)
            if time_ms < 0:
                time_ms, reference = parse_line_time(text, record, timezone_table)
            status = parse_status(text, record)
            if time_ms < 0 or status < 0:
                record.reason = Reason.BAD_TIME if time_ms < 0 else Reason.BAD_STATUS
            else:
                record.time, record.status = time_ms, status
                parsed_mask |= 1 << index
        elif load_prefix_word(text, record.line_start + 0, record.line_end + 0) == _BINARY_MESSAGE:
            record.reason = Reason.BINARY_MESSAGE
    return parsed_mask


@inline_unsigned
def look_up_requests(
    text: ByteArray,
    records: LineRecordArray,
    masks: ChunkMasks,
    caches: ParserCaches,
    seed: int,
) -> int:
    """Copy each parsed line's cache entry to its record, and return the mask of the misses.

    Set the masks `needed`, `unnamed` and `split` from the entries, which a miss does not describe.
    """
    miss_mask = needed_mask = unnamed_mask = host_mask = 0
    batch_number = caches.batch_number[0]
    for index in iterate_set_bits(masks.parsed):
        key = records[index].request_key = compute_request_key(text, records[index], caches, seed)
        prefetch_cache_entry(caches.requests, key)
    for index in iterate_set_bits(masks.parsed):
        record = records[index]
        entry = get_cache_entry(caches.requests, record.request_key)
        miss_mask |= (entry.key != record.request_key) << index
        needed_mask |= (entry.kind != NO_KIND) << index
        unnamed_mask |= (has_page(entry) & (entry.batch_number != batch_number)) << index
        host_mask |= entry.has_host_in_target << index
        copy_common_fields(entry, record)
    masks.needed, masks.unnamed, masks.split = needed_mask, unnamed_mask, host_mask
    return miss_mask


@inline_unsigned
def store_request(record: LineRecord, caches: ParserCaches, batch_number: int) -> None:
    """Cache the line's classification, and its name ids unless `batch_number` is 0."""
    entry = get_cache_entry(caches.requests, record.request_key)
    entry.key, entry.batch_number = record.request_key, batch_number
    copy_common_fields(record, entry)


@deferred
@inline_unsigned
def parse_requests(text: ByteArray, records: LineRecordArray, line_mask: int) -> int:
    """Split the request of each line, and return the mask of the lines that have one."""
    request_mask = 0
    for index in iterate_set_bits(line_mask):
        request_mask |= parse_request(text, records[index]) << index
    return request_mask


@deferred
@inline_unsigned
def classify_requests(
    text: ByteArray,
    records: LineRecordArray,
    line_mask: int,
    request_mask: int,
    rules: PageRules,
    caches: ParserCaches,
    scratch: ByteArray,
) -> int:
    """Set the reason and kind of each line, and cache them.

    `request_mask` is the result of `parse_requests`. Return the mask of the lines with a kind.
    """
    request_mask &= line_mask
    for index in iterate_set_bits(line_mask):
        record = records[index]
        record.reason, record.kind = Reason.NO_REQUEST, NO_KIND
        record.goal, record.page, record.campaign = NONE, NONE, NONE
    for index in iterate_set_bits(request_mask):
        start, end = find_extension(text, get_field_span(records[index], Field.TARGET))
        set_field_span(records[index], Field.EXTENSION, start, end)
    for index in iterate_set_bits(request_mask):
        extension = get_field_span(records[index], Field.EXTENSION)
        records[index].extension_reason = classify_extension(rules, text, extension)
    unclassified_mask = needed_mask = 0
    for index in iterate_set_bits(request_mask):
        record = records[index]
        reason = record.reason = classify_request(text, record, rules, scratch)
        unclassified_mask |= (reason == UNCLASSIFIED) << index
    for index in iterate_set_bits(unclassified_mask):
        records[index].reason = classify_by_keywords(text, records[index], rules)
    for index in iterate_set_bits(request_mask):
        records[index].kind = resolve_request_kind(text, records[index])
        needed_mask |= (records[index].kind != NO_KIND) << index
    for index in iterate_set_bits(line_mask):
        store_request(records[index], caches, 0)
    return needed_mask
