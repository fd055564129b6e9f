"""Scan the pairs of many lines one key at a time, since the lines of a log repeat their keys.

The first unfinished line is the *leader*. Its next key is looked up once, and every line with the
same next key advances with it. Other lines wait until they match or lead. The fast loop stores only
values that need no rule, and leaves the others to `scan_next_pairs`, so no line's result depends on
the other lines.
"""

from graphmine_stream.jit.bit_iterator import iterate_set_bits
from graphmine_stream.jit.decorators import deferred, inline_unsigned
from graphmine_stream.jit.intrinsics import (
    BLOCK_BYTES,
    compare_blocks,
    find_lowest_bit,
    make_low_mask,
    match_bytes,
    select_branchless,
)
from graphmine_stream.parsing.fields.methods import is_known_method
from graphmine_stream.parsing.line_record import (
    Field,
    LineRecord,
    LineRecordArray,
    get_field_span,
    has_field,
    set_field_span,
)
from graphmine_stream.parsing.scanner.instructions import Grammar
from graphmine_stream.parsing.scanner.json_values import (
    FIELD_COLUMN,
    STYLE_COLUMN,
    WORST_RANK,
    get_key_rank,
    is_header_key,
)
from graphmine_stream.parsing.scanner.pair_records import SINGLE_WORD_FIELDS, find_key_end
from graphmine_stream.parsing.scanner.pairs import (
    LOGFMT,
    LTSV,
    SUFFIX,
    find_key_slot,
    get_separator,
    scan_next_pairs,
)
from graphmine_stream.primitives.array_types import ByteArray, Int64Array
from graphmine_stream.primitives.byte_spans import (
    BACKSLASH,
    COMMA,
    DASH,
    QUOTE,
    SLASH,
    SPACE,
    TAB,
    Span,
)

_APOSTROPHE = ord("'")


@inline_unsigned
def _find_next_key(text: ByteArray, record: LineRecord, syntax: int) -> Span:
    """Return the span of the next key with its separator. It is empty if there is no short key."""
    start, end = get_field_span(record, Field.PAIRS)
    key_end = find_key_end(text, min(start, end), end)
    is_key = start < key_end < min(end, start + BLOCK_BYTES)
    return start, key_end + 1 if is_key and text[key_end] == get_separator(syntax) else start


@inline_unsigned
def _has_key(text: ByteArray, offset: int, end: int, key: Span, key_mask: int) -> bool:
    """Return whether `text[offset:end]` starts with `key`, whose bytes `key_mask` selects."""
    is_equal = compare_blocks(text, offset, text, key[0]) & key_mask == 0
    return is_equal and offset + key[1] - key[0] <= end


@inline_unsigned
def _find_plain_value(
    text: ByteArray, start: int, end: int, syntax: int, special_byte: int
) -> tuple[int, int, int]:
    """Return the span of the value at `start`, and the offset of the delimiter after it.

    That offset is 0 if the value is not plain: it has a backslash, `special_byte`, inner quotes or
    a final comma, or is not closed.
    """
    delimiter = TAB if syntax == LTSV else SPACE
    is_quoted = text[start] == QUOTE
    start = block_start = start + is_quoted
    stop_bytes = select_branchless(is_quoted, QUOTE, delimiter), BACKSLASH + 0, special_byte
    stop_mask = match_bytes(text, start, stop_bytes)
    while not stop_mask and block_start + BLOCK_BYTES < end:
        block_start += BLOCK_BYTES
        stop_mask = match_bytes(text, block_start, stop_bytes)
    value_end = min(block_start + find_lowest_bit(stop_mask), end)
    offset = value_end + is_quoted
    if is_quoted:
        is_plain = value_end < end and text[value_end] == QUOTE and syntax != LTSV
    else:
        is_plain = text[value_end - 1] != COMMA
    is_plain = (
        is_plain and text[start] != _APOSTROPHE and (text[offset] == delimiter or offset == end)
    )
    return start, value_end, offset if is_plain else 0


@inline_unsigned
def _advance_followers(
    text: ByteArray,
    records: LineRecordArray,
    line_mask: int,
    keys: tuple[Span, Span],
    key_entry: Int64Array,
    ranks: Int64Array,
    syntax: int,
    is_known: bool,
    extends_to_key: bool,
) -> tuple[int, int]:
    """Advance the lines that have the leader's key and a plain value.

    `keys` are that key and the leader's next one. With `extends_to_key`, an unquoted value may have
    several words. Return the mask of the lines that have ended, and that of the lines that have the
    key but did not advance.
    """
    key, next_key = keys
    key_mask, next_key_mask = (
        make_low_mask(key[1] - key[0]),
        make_low_mask(next_key[1] - next_key[0]),
    )
    field, rank, style = key_entry[FIELD_COLUMN], get_key_rank(key_entry), key_entry[STYLE_COLUMN]
    is_inferred = syntax != SUFFIX and not is_known
    special_byte = SLASH if is_inferred else BACKSLASH  # as in a user agent or a request line
    needs_rule = is_inferred and is_header_key(text, key[1] - 1)
    ended_mask = slow_mask = 0
    for index in iterate_set_bits(line_mask):
        record = records[index]
        offset, line_end = get_field_span(record, Field.PAIRS)
        if not _has_key(text, offset, line_end, key, key_mask):
            continue
        offset += key[1] - key[0]
        start, end, offset = _find_plain_value(text, offset, line_end, syntax, special_byte)
        if extends_to_key and end == offset < line_end:
            offset *= next_key_mask != 0 and _has_key(
                text, end + 1, line_end, next_key, next_key_mask
            )
        if not is_known:
            is_plain = not (needs_rule or (is_inferred and is_known_method(text, start, end)))
        else:
            is_plain = not has_field(record, field)
        if not offset or not is_plain:
            slow_mask |= 1 << index
            continue
        record.spans[Field.PAIRS.value, 0] = offset + 1
        ended_mask |= (offset + 1 >= line_end) << index
        if is_known:
            set_field_span(record, field, start, end)
            is_empty = end - start <= (text[start] == DASH)
            ranks[field, index] = select_branchless(is_empty, WORST_RANK, rank)
            record.style |= style
    return ended_mask, slow_mask


@inline_unsigned
def _advance_specialized(
    text: ByteArray,
    records: LineRecordArray,
    line_mask: int,
    keys: tuple[Span, Span],
    key_entry: Int64Array,
    ranks: Int64Array,
    syntax: int,
) -> tuple[int, int]:
    """Call `_advance_followers` with constants, so that the compiler specializes its loop."""
    arguments, field = (text, records, line_mask, keys, key_entry, ranks), key_entry[FIELD_COLUMN]
    if field == Field.IGNORED:
        return _advance_followers(*arguments, syntax, False, syntax == LOGFMT)
    if syntax == LTSV:
        return _advance_followers(*arguments, LTSV, True, False)
    if syntax == LOGFMT and not SINGLE_WORD_FIELDS >> field & 1:
        return _advance_followers(*arguments, LOGFMT, True, True)
    return _advance_followers(*arguments, SUFFIX, True, False)  # logfmt's single words are alike


@deferred
@inline_unsigned
def scan_pair_columns(
    text: ByteArray,
    grammar: Grammar,
    records: LineRecordArray,
    line_mask: int,
    syntax: int,
    ranks: Int64Array,
) -> int:
    """Scan all pairs in the PAIRS span of each line. Return the mask of the joined lines.

    The arguments are those of `scan_next_pairs`.
    """
    joined_mask = 0
    while line_mask:
        leader_mask, leader = line_mask & -line_mask, records[find_lowest_bit(line_mask)]
        key = _find_next_key(text, leader, syntax)
        ended_mask, failed_mask = scan_next_pairs(
            text, grammar, records, leader_mask, syntax, ranks
        )
        line_mask, joined_mask = line_mask & ~ended_mask, joined_mask | failed_mask
        if key[0] == key[1]:
            continue
        keys = key, _find_next_key(text, leader, syntax)
        key_entry = grammar.json_keys[find_key_slot(text, key[0], key[1] - 1, grammar, syntax)]
        ended_mask, slow_mask = _advance_specialized(
            text, records, line_mask & ~leader_mask, keys, key_entry, ranks, syntax
        )
        line_mask &= ~ended_mask
        if slow_mask:
            ended_mask, failed_mask = scan_next_pairs(
                text, grammar, records, slow_mask, syntax, ranks
            )
            line_mask, joined_mask = line_mask & ~ended_mask, joined_mask | failed_mask
    return joined_mask
