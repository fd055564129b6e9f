"""Extract the values of known keys from a JSON object in one pass, without building the object.

A key is identified by the hash of its path: the hash of an enclosing key seeds the next hash.
"""

from graphmine_stream.jit.decorators import inline_unsigned
from graphmine_stream.parsing.line_record import (
    FIELD_COUNT,
    Field,
    LineRecord,
)
from graphmine_stream.parsing.scanner.instructions import Grammar
from graphmine_stream.parsing.scanner.json_strings import find_string_end
from graphmine_stream.parsing.scanner.json_values import (
    FIELD_COLUMN,
    MAX_JSON_DEPTH,
    WORST_RANK,
    store_known_value,
    store_unknown_value,
)
from graphmine_stream.primitives.array_types import ByteArray, Int64Array
from graphmine_stream.primitives.byte_spans import (
    CLOSE_BRACE,
    CLOSE_BRACKET,
    COLON,
    COMMA,
    LOWER_CASE_MASK,
    OPEN_BRACE,
    OPEN_BRACKET,
    QUOTE,
    SPACE,
    encode_word,
    load_prefix_word,
)
from graphmine_stream.primitives.hashing import find_hash_slot, hash_text

JSON_STATE_LENGTH = FIELD_COUNT + MAX_JSON_DEPTH
"""The state array holds the rank of each field's key, then the path hash of each open object."""

_NULL_WORD = encode_word(b"null")


@inline_unsigned
def _find_unquoted_end(text: ByteArray, offset: int, end: int) -> int:
    """Return the end of the number, boolean or null that includes `offset`."""
    while (
        offset < end
        and text[offset] > SPACE
        and text[offset] not in (COMMA, CLOSE_BRACE, CLOSE_BRACKET, OPEN_BRACE)
    ):
        offset += 1
    return offset


@inline_unsigned
def scan_json(
    text: ByteArray,
    offset: int,
    end: int,
    grammar: Grammar,
    record: LineRecord,
    state: Int64Array,
) -> int:
    """Fill `record` from the JSON object at `offset`, unescaping the extracted strings in place.

    Each element of an array is treated as a value of the array's key, so the last one applies.
    Return the offset after the object, or -1 if it is not closed before `end`, text follows a
    string directly, or its nesting reaches `MAX_JSON_DEPTH`.
    """
    keys, seed = grammar.json_keys, grammar.seed
    state[Field.ENVELOPE_TIME] = WORST_RANK
    depth, path_hash, slot = 0, seed, find_hash_slot(keys, 0)  # hash 0 finds an empty slot
    message_depth = 0  # the number of open objects that are an envelope's message
    key_end = offset
    while offset < end:
        byte, token_start, token_end = text[offset], offset, offset
        offset += 1
        if byte == QUOTE:
            token_start, token_end = offset, find_string_end(text, offset, end)
            offset = token_end + 1
            while offset < end and text[offset] <= SPACE:
                offset += 1
            if offset < end and text[offset] == COLON:
                parent_hash = state[FIELD_COUNT + depth]
                path_hash = hash_text(text, token_start, token_end, parent_hash, LOWER_CASE_MASK)
                slot = find_hash_slot(keys, path_hash)
                key_end, offset = token_end, offset + 1
                continue
            if text[offset] not in (COMMA, CLOSE_BRACE, CLOSE_BRACKET):
                return -1
        elif byte == OPEN_BRACE:
            depth += 1
            if depth == MAX_JSON_DEPTH:
                return -1
            # An envelope's message may be an object instead of a string. Its keys are top-level.
            is_message = keys[slot, FIELD_COLUMN] == Field.MESSAGE
            state[FIELD_COUNT + depth] = seed if is_message else path_hash
            message_depth += is_message
            continue
        elif byte == CLOSE_BRACE:
            path_hash, slot = state[FIELD_COUNT + depth], find_hash_slot(keys, 0)
            depth, message_depth = depth - 1, message_depth - (path_hash == seed)
            if depth == 0:
                return offset
            continue
        elif byte == OPEN_BRACKET and keys[slot, FIELD_COLUMN] == Field.SET_COOKIE:
            token_end = offset  # Caddy redacts the header to an empty array
        elif byte <= SPACE or byte in (COMMA, OPEN_BRACKET, CLOSE_BRACKET):
            continue
        else:
            offset = token_end = _find_unquoted_end(text, offset, end)
            if load_prefix_word(text, token_start, token_end) == _NULL_WORD:
                continue
        if token_end >= end:
            break
        if keys[slot, FIELD_COLUMN]:
            store_known_value(
                text, token_start, token_end, keys[slot], message_depth, record, state
            )
        elif byte == QUOTE:
            store_unknown_value(text, token_start, token_end, key_end, record, state)
    return -1
