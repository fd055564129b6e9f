"""Direct-mapped caches with which the parser resolves a repeated request, visitor or referrer once.

1. A key is a seeded 64-bit hash of all the logged text that determines the cached values.
2. A miss only repeats the work, so no result depends on the size or the contents of a cache.
3. Name ids belong to one batch. All other values stay valid, so no cache is ever cleared.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from graphmine_stream.jit.bit_iterator import iterate_set_bits
from graphmine_stream.jit.decorators import inline_unsigned
from graphmine_stream.jit.intrinsics import fold_multiply, load_word, prefetch_element
from graphmine_stream.parsing.line_record import (
    LINE_RECORD_DTYPE,
    Field,
    LineRecord,
    Style,
    get_field_span,
    get_field_value,
    has_field,
)
from graphmine_stream.primitives.array_types import AnyArray, ByteArray, Int64Array
from graphmine_stream.primitives.byte_spans import Span
from graphmine_stream.primitives.hashing import hash_text


def _combine_fields(names: str) -> int:
    return sum(1 << Field[name] for name in names.split())


def _define_entry(record_fields: str, *other_fields: tuple[str, type]) -> np.dtype[Any]:
    """Return an entry type. `copy_common_fields` copies `record_fields` to and from a record."""
    shared_fields = [(name, LINE_RECORD_DTYPE[name]) for name in record_fields.split()]
    return np.dtype([("key", np.int64), *other_fields, *shared_fields], align=True)


_REQUEST_ENTRY_DTYPE = _define_entry(
    "page campaign goal reason kind resource is_get is_exact is_email has_host_in_target",
    ("batch_number", np.uint32),  # of the batch that its name ids belong to, or 0
)
_VISITOR_ENTRY_DTYPE = _define_entry("visitor client agent agent_class skip_reason")
_REFERRER_ENTRY_DTYPE = _define_entry("referrer referrer_host")

_OTHER_VISITOR_FIELDS = _combine_fields("CLIENT HOST FORWARDED_FOR REAL_CLIENT VISITOR")
# Every field besides TARGET and STATUS counts, unless it is listed as irrelevant to the classifier.
_OTHER_REQUEST_FIELDS = ~_combine_fields(
    """TARGET STATUS CLIENT FORWARDED_FOR REAL_CLIENT VISITOR USER_AGENT REFERRER COUNTRY TIME DATE
    ENVELOPE_TIME MESSAGE PAIRS RESPONSE_BYTES CACHE_CONTROL SET_COOKIE
    DURATION DURATION_S DURATION_MS DURATION_US DURATION_NS"""
)
_NONZERO_BIT = 1 << 62  # 0 is the key of an empty entry, and of a line that must not be cached
_MULTIPLIER = 0x1D8E4E27C47D124F
_URL_STEP_BYTES, _AGENT_STEP_BYTES = 64, 144  # most values fit in one step of `_hash_span`
_HUGE_PAGE_BYTES = 2 << 20
_MAX_BATCH_NUMBER = (1 << 32) - 1
_AGENT_STYLE_MASK = Style.PLUS_FOR_SPACE | Style.PERCENT_ENCODED | Style.AGENT_OPTIONAL


class ParserCaches(NamedTuple):
    """The caches of one parser. The entry count of each is a power of two."""

    requests: AnyArray  # the classification and the page, by `request_key`
    visitors: AnyArray  # the pseudonyms and the user agent's class, by `visitor_key`
    referrers: AnyArray  # the name ids, by `referrer_key`
    assets: Int64Array  # the keys of the batch's asset requests
    batch_number: Int64Array  # one element, which is never 0
    byte_masks: ByteArray  # constant, but LLVM addresses a global array with more instructions

    @classmethod
    def create_empty(cls) -> Self:
        """Return caches without entries."""
        # Lookups are random, so each would miss the TLB if the entries were on small pages.
        # NumPy requests huge pages for an array of 4 MiB, which contains one aligned huge page.
        buffer = np.zeros(2 * _HUGE_PAGE_BYTES, np.uint8)
        page = buffer[-buffer.ctypes.data % _HUGE_PAGE_BYTES :][:_HUGE_PAGE_BYTES]
        requests = np.frombuffer(page, _REQUEST_ENTRY_DTYPE, 1 << 15)
        visitors = np.frombuffer(page, _VISITOR_ENTRY_DTYPE, 1 << 14, requests.nbytes)
        referrers_offset = requests.nbytes + visitors.nbytes
        return cls(
            requests=requests,
            visitors=visitors,
            referrers=np.frombuffer(page, _REFERRER_ENTRY_DTYPE, 1 << 13, referrers_offset),
            assets=np.zeros(1 << 9, np.int64),
            batch_number=np.ones(1, np.int64),
            byte_masks=np.repeat(np.array([0xFF, 0], np.uint8), _AGENT_STEP_BYTES),
        )

    def start_batch(self) -> None:
        """Invalidate all cached name ids."""
        self.batch_number[0] = self.batch_number[0] % _MAX_BATCH_NUMBER + 1


@inline_unsigned
def _hash_span(text: ByteArray, span: Span, seed: int, step_bytes: int, masks: ByteArray) -> int:
    """Like `hash_text`, but with no branch on a length of up to `step_bytes`, a constant."""
    start, end = span
    state = fold_multiply(seed ^ (end - start), _MULTIPLIER)
    other_state = state + _MULTIPLIER  # two alternating states halve the latency
    while True:
        mask_start = _AGENT_STEP_BYTES - min(end - start, step_bytes)
        for offset in range(0, step_bytes, 16):
            first = load_word(text, start + offset) & load_word(masks, mask_start + offset)
            second = load_word(text, start + offset + 8) & load_word(masks, mask_start + offset + 8)
            state, other_state = other_state, fold_multiply(first ^ seed, second ^ state)
        start += step_bytes
        if start >= end:
            return fold_multiply(state ^ seed, other_state ^ _MULTIPLIER) | _NONZERO_BIT


@inline_unsigned
def _hash_fields(text: ByteArray, record: LineRecord, field_mask: int, key: int) -> int:
    """Return `key` combined with those fields of `field_mask` that the line has."""
    for field in iterate_set_bits(record.field_mask & field_mask):
        start, end = get_field_span(record, field)
        key = hash_text(text, start, end, key + field, 0)
    return key


@inline_unsigned
def compute_request_key(
    text: ByteArray, record: LineRecord, caches: ParserCaches, seed: int
) -> int:
    """Return the key of everything that determines the line's kind, reason and page."""
    target, seed = get_field_span(record, Field.TARGET), seed ^ record.style << 32
    key = _hash_span(text, target, seed ^ record.status << 48, _URL_STEP_BYTES, caches.byte_masks)
    return _hash_fields(text, record, _OTHER_REQUEST_FIELDS, key)


@inline_unsigned
def compute_agent_key(text: ByteArray, record: LineRecord, caches: ParserCaches, seed: int) -> int:
    """Hash the user agent with its style, which determines how the same bytes are decoded."""
    agent = get_field_value(text, record, Field.USER_AGENT)
    style = record.style & _AGENT_STYLE_MASK
    salt = style if has_field(record, Field.USER_AGENT) else Style.AGENT_OPTIONAL.value
    if agent[0] == agent[1]:
        key = fold_multiply(seed ^ salt, _MULTIPLIER)
    else:
        key = _hash_span(text, agent, seed ^ salt << 32, _AGENT_STEP_BYTES, caches.byte_masks)
    return key & _NONZERO_BIT - 1 | _NONZERO_BIT  # `find_hash_slot` needs a positive key


@inline_unsigned
def compute_visitor_key(text: ByteArray, record: LineRecord, agent_hash: int) -> int:
    """Return the key of everything that determines the line's pseudonyms."""
    return _hash_fields(text, record, _OTHER_VISITOR_FIELDS, agent_hash ^ record.style << 32)


@inline_unsigned
def compute_referrer_key(
    text: ByteArray, record: LineRecord, caches: ParserCaches, batch_seed: int
) -> int:
    """Return the key of everything that determines the name ids of the line's referrer."""
    key = batch_seed ^ record.style << 32 | _NONZERO_BIT
    if has_field(record, Field.REFERRER):
        referrer = get_field_span(record, Field.REFERRER)
        key = _hash_span(text, referrer, key, _URL_STEP_BYTES, caches.byte_masks)
    return _hash_fields(text, record, 1 << Field.HOST, key)


@inline_unsigned
def compute_batch_seed(caches: ParserCaches, seed: int) -> int:
    """Return a seed that differs in each batch."""
    return fold_multiply(seed ^ caches.batch_number[0], _MULTIPLIER)


@inline_unsigned
def get_cache_index(cache: AnyArray, key: int) -> int:
    """Return the index of the only entry of `cache` that can hold `key`."""
    return key >> 20 & len(cache) - 1


@inline_unsigned
def get_cache_entry(cache: AnyArray, key: int) -> Any:
    """Return the entry at `get_cache_index`."""
    return cache[get_cache_index(cache, key)]


@inline_unsigned
def prefetch_cache_entry(cache: AnyArray, key: int) -> None:
    """Start loading the entry for `key`, which the input has usually evicted from the CPU cache."""
    prefetch_element(cache, get_cache_index(cache, key))
