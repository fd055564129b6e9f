"""Extract the field of a line's next pair. The line's PAIRS span is its unscanned text.

A logfmt or LTSV record has the keys and rules of a flat JSON object. The pairs that are the suffix
of a text layout have their own keys, and only add fields.
"""

from graphmine_stream.jit.bit_iterator import iterate_set_bits
from graphmine_stream.jit.decorators import deferred, inline_unsigned
from graphmine_stream.parsing.line_record import (
    Field,
    LineRecord,
    LineRecordArray,
    get_field_span,
    get_field_value,
    has_field,
    set_field_span,
)
from graphmine_stream.parsing.scanner.instructions import Grammar
from graphmine_stream.parsing.scanner.json_strings import find_string_end
from graphmine_stream.parsing.scanner.json_values import (
    FIELD_COLUMN,
    WORST_RANK,
    is_repeated_key,
    store_known_value,
    store_unknown_value,
)
from graphmine_stream.parsing.scanner.pair_records import (
    find_first_pair,
    find_key_end,
    find_pair_key,
    find_pair_value,
)
from graphmine_stream.primitives.array_types import ByteArray, Int64Array
from graphmine_stream.primitives.byte_spans import (
    COLON,
    COMMA,
    EQUALS,
    LOWER_CASE_MASK,
    QUOTE,
    SEMICOLON,
    SPACE,
    find_byte,
    find_either_byte,
)
from graphmine_stream.primitives.hashing import find_hash_slot, hash_text

SUFFIX, LOGFMT, LTSV = range(3)
"""The values of `syntax`."""

_LAYOUT_MASK_ROW = Field.IGNORED.value  # of `ranks`: the fields that a SUFFIX line's layout set


@inline_unsigned
def get_separator(syntax: int) -> int:
    """Return the byte between a key and its value."""
    return COLON if syntax == LTSV else EQUALS


@inline_unsigned
def find_key_slot(text: ByteArray, start: int, end: int, grammar: Grammar, syntax: int) -> int:
    """Return the row of `grammar.json_keys` for the key in the span."""
    seed = ~grammar.seed if syntax == SUFFIX else grammar.seed
    return find_hash_slot(grammar.json_keys, hash_text(text, start, end, seed, LOWER_CASE_MASK))


@inline_unsigned
def prepare_pairs(text: ByteArray, record: LineRecord, is_suffix: bool, ranks: Int64Array) -> int:
    """Initialize the line's PAIRS span and its column of `ranks`, and return its syntax."""
    if is_suffix:
        ranks[_LAYOUT_MASK_ROW] = record.field_mask | 1 << Field.IGNORED
        return SUFFIX
    ranks[Field.ENVELOPE_TIME.value] = WORST_RANK
    start, end = record.spans[Field.PAIRS.value, 0] + 0, record.line_end + 0
    record.line_start = find_first_pair(text, record.line_start + 0, start)
    record.spans[Field.PAIRS.value, 0], record.spans[Field.PAIRS.value, 1] = record.line_start, end
    return LTSV if text[find_key_end(text, start, end)] == COLON else LOGFMT


@inline_unsigned
def _find_value(text: ByteArray, offset: int, end: int) -> tuple[int, int, int]:
    """Return the span of the value at `offset` without its quotes, and the offset after it.

    An unquoted value is one word, or a list of words that are separated by ", ".
    """
    if offset < end and text[offset] == QUOTE:
        value_end = find_string_end(text, offset + 1, end)
        return offset + 1, value_end, value_end + 1
    value_end = find_byte(text, offset, end, SPACE)
    while value_end < end and text[value_end - 1] == COMMA:
        next_end = find_either_byte(text, value_end + 1, end, SPACE, EQUALS)
        if next_end < end and text[next_end] == EQUALS:
            return offset, value_end - 1, value_end  # the comma separates two pairs
        value_end = next_end
    return offset, value_end, value_end


@inline_unsigned
def _scan_suffix_pair(
    text: ByteArray, grammar: Grammar, record: LineRecord, layout_mask: int
) -> int:
    """Scan one pair, word or quoted string. Return the next offset, or -1 for joined lines.

    The first non-empty value of a field applies, and a field of `layout_mask` is never replaced.
    Pairs that supply the request are those of two joined lines if the method is repeated, or if
    text directly follows a quoted value.
    """
    offset, end = get_field_span(record, Field.PAIRS)
    if text[offset] == QUOTE:
        return find_string_end(text, offset + 1, end) + 2
    key_start, key_end = offset, find_either_byte(text, offset, end, EQUALS, SPACE)
    if key_end == end or text[key_end] != EQUALS:
        return key_end + 1
    has_own_request = layout_mask >> Field.TARGET & 1
    value_start, value_end, offset = _find_value(text, key_end + 1, end)
    if offset < end and text[offset] > SPACE and text[offset] not in (COMMA, SEMICOLON):
        return end if has_own_request else -1
    slot = find_key_slot(text, key_start, key_end, grammar, SUFFIX)
    field = grammar.json_keys[slot, FIELD_COLUMN]
    if field == Field.METHOD and has_field(record, field) and not has_own_request:
        return -1
    previous_start, previous_end = get_field_value(text, record, field)
    if not layout_mask >> field & 1 and previous_start == previous_end:
        set_field_span(record, field, value_start, value_end)
    return offset + 1


@inline_unsigned
def _scan_record_pair(
    text: ByteArray, grammar: Grammar, record: LineRecord, syntax: int, ranks: Int64Array
) -> int:
    """Scan one logfmt or LTSV pair. Return the next offset, or a negative one for joined lines."""
    offset, end = get_field_span(record, Field.PAIRS)
    key_start, key_end = find_pair_key(text, offset, end, get_separator(syntax))
    if key_end == end:
        return end
    key_entry = grammar.json_keys[find_key_slot(text, key_start, key_end, grammar, syntax)]
    start, end, offset = find_pair_value(
        text, key_end + 1, end, get_separator(syntax), key_entry[FIELD_COLUMN]
    )
    if offset < 0 or is_repeated_key(key_entry, record, ranks):
        return -1
    if key_entry[FIELD_COLUMN]:
        store_known_value(text, start, end, key_entry, 0, record, ranks)
    else:
        store_unknown_value(text, start, end, key_end, record, ranks)
    return offset


@deferred
@inline_unsigned
def scan_next_pairs(
    text: ByteArray,
    grammar: Grammar,
    records: LineRecordArray,
    line_mask: int,
    syntax: int,
    ranks: Int64Array,
) -> tuple[int, int]:
    """Advance each line over one pair. `ranks` is indexed by field and line.

    Return the mask of the lines that have ended, and the mask of the joined lines among them.
    """
    ended_mask = joined_mask = 0
    for index in iterate_set_bits(line_mask):
        record = records[index]
        if syntax == SUFFIX:
            offset = _scan_suffix_pair(text, grammar, record, ranks[_LAYOUT_MASK_ROW, index])
        else:
            offset = _scan_record_pair(text, grammar, record, syntax, ranks[:, index])
        end = record.spans[Field.PAIRS.value, 1] + 0
        record.spans[Field.PAIRS.value, 0] = offset if 0 <= offset < end else end
        ended_mask |= (offset < 0 or offset >= end) << index
        joined_mask |= (offset < 0) << index
    return ended_mask, joined_mask
