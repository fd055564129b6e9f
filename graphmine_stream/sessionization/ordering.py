"""Sorts one visitor's requests into a canonical order, independent of their arrival order.

The functions work in place on arrays of `ENTRY_DTYPE`. `scratch` is such an array with one element.
"""

from typing import Any

from graphmine_stream.datatypes.requests import RequestKind
from graphmine_stream.jit.decorators import deferred, inline_unsigned
from graphmine_stream.jit.records import copy_record, define_mismatch_finder
from graphmine_stream.primitives.array_types import NONE, AnyArray
from graphmine_stream.primitives.string_array import StringArray
from graphmine_stream.sessionization.records import NAME_ID_FIELDS, VALUE_FIELDS, DerivedKind

PREFETCH_TTL_MS = 300_000  # how long a browser keeps a prefetched response
MAX_PREFETCH_LOOKAHEAD_COUNT = 1_000  # requests after a prefetch that are searched for its use
MAX_TIED_VIEW_COUNT = 128  # more page views with one timestamp are ordered by name alone
MAX_PRESORTED_COUNT = 128  # up to this many entries arrive ordered by `compute_sort_key`

# The kinds whose referrer shows that a prefetched page was opened.
_ORDINARY_KIND_MASK = sum(
    1 << RequestKind[name]
    for name in ("VIEW", "FOLLOW_UP", "ASSET", "NON_GET", "FAILED_VIEW", "BEACON", "COMMENT_POST")
)

_find_differing_names = define_mismatch_finder(NAME_ID_FIELDS)
_find_differing_values = define_mismatch_finder(("flags", *VALUE_FIELDS))


@inline_unsigned
def _compare_names(names: StringArray, left_id: int, right_id: int) -> int:
    """Compare two names bytewise, with NONE first. Return a negative, zero or positive value."""
    if min(left_id, right_id) == NONE or left_id == right_id:
        return (left_id != NONE) - (right_id != NONE)
    for offset in range(min(names.length[left_id], names.length[right_id])):
        left_byte = names.data[names.start[left_id] + offset]
        right_byte = names.data[names.start[right_id] + offset]
        if left_byte != right_byte:
            return -1 if left_byte < right_byte else 1
    return names.length[left_id] - names.length[right_id]  # type: ignore[no-any-return]


@inline_unsigned
def compute_sort_key(time_ms: int, kind: int) -> int:
    """Return a non-negative 46-bit key that orders by time, then by kind.

    Prefetches come first, so that their use is found, and page views last.
    """
    return time_ms << 4 | (kind - 1) & 15


@inline_unsigned
def _is_before(names: StringArray, left: Any, right: Any) -> bool:
    """Order entries by time, kind and names, then by every remaining column."""
    left_key = compute_sort_key(left.time, left.kind)
    right_key = compute_sort_key(right.time, right.kind)
    if left_key != right_key:
        return left_key < right_key
    left_id, right_id = _find_differing_names(left, right)
    if left_id != right_id:
        return _compare_names(names, left_id, right_id) < 0
    left_value, right_value = _find_differing_values(left, right)
    return left_value < right_value  # type: ignore[no-any-return]


@inline_unsigned
def _sort_entries(entries: AnyArray, scratch: AnyArray, names: StringArray) -> None:
    """Shell sort: one pass over a few sorted requests, and subquadratic on a crawler's."""
    gap = 1
    while len(entries) > MAX_PRESORTED_COUNT and gap * 9 < len(entries):
        gap = gap * 3 + 1
    while gap:
        for unsorted in range(gap, len(entries)):
            index = unsorted
            while index >= gap and _is_before(names, entries[index], entries[index - gap]):
                copy_record(entries[index], scratch[0])
                copy_record(entries[index - gap], entries[index])
                copy_record(scratch[0], entries[index - gap])
                index -= gap
        gap //= 3


@inline_unsigned
def _mark_duplicates(entries: AnyArray) -> None:
    """Change the kind of sorted entries that repeat their predecessor's time, kind and names."""
    for index in range(len(entries) - 1, 0, -1):
        entry, previous = entries[index], entries[index - 1]
        if (entry.time ^ previous.time) | (entry.kind ^ previous.kind) == 0:
            left_id, right_id = _find_differing_names(entry, previous)
            is_repeated = left_id == right_id and entry.status == previous.status
            if is_repeated and entry.kind != RequestKind.VIEW:
                entry.kind = DerivedKind.DUPLICATE.value


@inline_unsigned
def _has_simultaneous_view(entries: AnyArray, page: int) -> bool:
    """Return whether a view of `page` in `entries` has the timestamp of the first entry."""
    for entry in entries:
        if entry.time != entries[0].time:
            break
        if entry.kind == RequestKind.VIEW and entry.page == page:
            return True
    return False


@deferred
@inline_unsigned
def _confirm_prefetches(entries: AnyArray) -> bool:
    """Turn each used prefetch into a page view at the time of its use.

    A prefetch is unused if its page is requested again first, or is the page that it came from.
    Return whether any entry changed, in which case `entries` must be sorted again.
    """
    changed = False
    for index in range(len(entries)):
        prefetch = entries[index]
        if prefetch.kind != RequestKind.PREFETCH or prefetch.page == prefetch.referrer:
            continue
        following = entries[index + 1 : index + 1 + MAX_PREFETCH_LOOKAHEAD_COUNT]
        for offset, later in enumerate(following):
            if later.time > prefetch.time + PREFETCH_TTL_MS:
                break
            is_superseded = later.page == prefetch.page and (
                later.kind == RequestKind.VIEW
                or (later.kind == RequestKind.PREFETCH and later.referrer != later.page)
            )
            is_ordinary = _ORDINARY_KIND_MASK >> later.kind & 1
            if is_superseded or (is_ordinary and later.referrer == prefetch.page):
                # Within one timestamp, a page's own requests are sorted before its view.
                is_superseded |= _has_simultaneous_view(following[offset:], prefetch.page)
                prefetch.kind = (
                    DerivedKind.UNUSED_PREFETCH.value if is_superseded else RequestKind.VIEW.value
                )
                prefetch.time = later.time
                later.is_confirmation |= not is_superseded
                changed = True
                break
    return changed


@inline_unsigned
def _has_referrer_among(view: Any, others: AnyArray) -> bool:
    if view.referrer != view.page:
        for other in others:
            if other.page == view.referrer:
                return True
    return False


@inline_unsigned
def _move_referrers_first(entries: AnyArray, scratch: AnyArray) -> None:
    """Sort page views with equal timestamps topologically by referrer.

    The next view is the first by name whose referrer is not among the remaining views.
    """
    first = 0
    while first < len(entries):
        end = first + 1
        is_view = entries[first].kind == RequestKind.VIEW
        while end < len(entries) and is_view & (entries[end].time == entries[first].time):
            end += 1
        for index in range(first, end - 1 if end - first <= MAX_TIED_VIEW_COUNT else first):
            selected = index
            while selected < end and _has_referrer_among(entries[selected], entries[index:end]):
                selected += 1
            if selected < end:
                copy_record(entries[selected], scratch[0])
                for moved in range(selected, index, -1):
                    copy_record(entries[moved - 1], entries[moved])
                copy_record(scratch[0], entries[index])
        first = end


@inline_unsigned
def order_requests(entries: AnyArray, scratch: AnyArray, names: StringArray) -> None:
    """Sort one visitor's `entries` canonically, and turn used prefetches into page views."""
    has_prefetch = False
    for entry in entries:
        has_prefetch |= entry.prefetched
    for pass_index in range(2):  # one call site, because the sort is inlined
        _sort_entries(entries, scratch, names)
        if pass_index:
            break
        _mark_duplicates(entries)
        if not (has_prefetch and _confirm_prefetches(entries)):
            break
    _move_referrers_first(entries, scratch)
