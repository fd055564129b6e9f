"""Finds session boundaries in one visitor's ordered requests, and evicts unneeded requests.

1. The watermark is the earliest timestamp that a future request can have without being late.
2. A session closes only if no such request could change it.
3. A request is evicted only if it is in a closed session or can no longer affect a result.

Times are in milliseconds. `entries` is an array of `ENTRY_DTYPE` in canonical order.
"""

from typing import Any, NamedTuple

from graphmine_stream.datatypes.requests import RequestKind
from graphmine_stream.jit.decorators import deferred, inline_unsigned
from graphmine_stream.primitives.array_types import NONE, AnyArray, BoolArray
from graphmine_stream.sessionization.bot_heuristics import BOT_FAILED_LOGIN_COUNT
from graphmine_stream.sessionization.ordering import PREFETCH_TTL_MS
from graphmine_stream.sessionization.records import DerivedKind

MAX_TIME_MS = 1 << 60  # later than any timestamp; as a watermark, it closes every session

MAX_AUXILIARY_COUNT = 4_096
"""From its first page view on, a session uses this many events and non-GET requests."""

_AUXILIARY_KIND_MASK = 1 << DerivedKind.UNUSED_PREFETCH | sum(
    1 << RequestKind[name]
    for name in ("PREFETCH", "NON_GET", "FAILED_VIEW", "FAILED_PREFETCH", "BEACON", "COMMENT_POST")
)


class SessionParameters(NamedTuple):
    """The part of `SessionSettings` that kernels read."""

    timeout_ms: int
    max_pages: int
    drop_bots: bool


@inline_unsigned
def is_auxiliary(entry: Any) -> bool:
    """Return whether `entry` counts towards `MAX_AUXILIARY_COUNT`."""
    return bool(_AUXILIARY_KIND_MASK >> entry.kind & 1)


@inline_unsigned
def find_next_session(entries: AnyArray, parameters: SessionParameters) -> tuple[int, int, int]:
    """Return (first, end, deadline) for the first session in `entries`.

    `entries[first:end]` holds its page views and the other requests within one timeout of them.
    It can close once the watermark passes the deadline. If there is no page view, the span is empty
    and the deadline is MAX_TIME_MS.
    """
    first = 0
    while first < len(entries) and entries[first].kind != RequestKind.VIEW:
        first += 1
    if first == len(entries):
        return first, first, MAX_TIME_MS
    last_view, page_count, end = entries[first], 1, first + 1
    while end < len(entries) and entries[end].time - last_view.time < parameters.timeout_ms:
        if entries[end].kind == RequestKind.VIEW:
            page_count += entries[end].page != last_view.page
            if page_count > parameters.max_pages:
                break
            last_view = entries[end]
        end += 1
    is_truncated = page_count > parameters.max_pages
    deadline = entries[end].time if is_truncated else last_view.time + parameters.timeout_ms
    start_time = entries[first].time
    while first and start_time - entries[first - 1].time < parameters.timeout_ms:
        first -= 1
    return first, end, deadline


@inline_unsigned
def _is_prefetch_pair_split(entries: AnyArray, boundary: int) -> bool:
    """Whether closing `entries[:boundary]` could separate a prefetch from its confirmation."""
    for entry in entries[boundary:]:
        if entry.time != entries[boundary - 1].time:
            break
        if entry.prefetched:
            return True
    return False


@inline_unsigned
def find_closable_prefix(
    entries: AnyArray, watermark: int, parameters: SessionParameters
) -> tuple[int, int]:
    """Return the number of leading entries in closable sessions, and the next deadline."""
    closable_count = scanned_count = 0
    while True:
        _, end, deadline = find_next_session(entries[scanned_count:], parameters)
        if deadline >= watermark:
            return closable_count, deadline
        scanned_count += end
        if not _is_prefetch_pair_split(entries, scanned_count):
            closable_count = scanned_count


@inline_unsigned
def evict_requests(entries: AnyArray, watermark: int, is_live: BoolArray) -> None:
    """Evict all of `entries` except the prefetches that can still be used."""
    for entry in entries:
        is_live[entry.row] = _is_usable_prefetch(entry, watermark)


@inline_unsigned
def _is_usable_prefetch(entry: Any, watermark: int) -> bool:
    return bool(entry.kind == RequestKind.PREFETCH and entry.time + PREFETCH_TTL_MS >= watermark)


@deferred
@inline_unsigned
def evict_redundant_requests(
    entries: AnyArray,
    watermark: int,
    parameters: SessionParameters,
    is_live: BoolArray,
    marks: AnyArray,
    serial: int,
) -> None:
    """Evict open requests that cannot affect a result, which bounds a session that never ends.

    `marks` and `serial` are as in `name_marks`.
    """
    first_view_time, bot_signal_count, auxiliary_count, has_asset = watermark, 0, 0, False
    for entry in entries[::-1]:
        if entry.kind == RequestKind.VIEW:
            first_view_time = min(first_view_time, entry.time)
    anchor = previous = NONE  # the indices of the two latest retained page views
    for index, entry in enumerate(entries):
        if entry.time >= watermark:
            break
        is_in_session = first_view_time - entry.time < parameters.timeout_ms
        is_after_start = entry.time >= first_view_time
        if is_auxiliary(entry):
            auxiliary_count += is_after_start
            is_live[entry.row] = (
                (is_in_session and auxiliary_count <= MAX_AUXILIARY_COUNT)
                or entry.is_confirmation
                or _is_usable_prefetch(entry, watermark)
            )
        elif entry.kind == RequestKind.FOLLOW_UP or entry.kind == DerivedKind.DUPLICATE:
            is_live[entry.row] = entry.is_confirmation
        elif entry.kind == RequestKind.ASSET:  # one is retained for each referrer
            is_new = not has_asset
            if entry.referrer != NONE:
                is_new = marks[entry.referrer].referrer_in != serial
                marks[entry.referrer].referrer_in = serial * is_after_start
            has_asset |= is_after_start
            is_live[entry.row] = (is_in_session and is_new) or entry.is_confirmation
        elif entry.kind == RequestKind.ROBOTS_TXT or entry.kind == RequestKind.LOGIN_ATTEMPT:
            bot_signal_count += is_after_start
            is_live[entry.row] = is_in_session and bot_signal_count <= BOT_FAILED_LOGIN_COUNT
        elif entry.kind == RequestKind.VIEW:
            if anchor != NONE and _is_redundant_reload(
                entries[anchor], entries[previous], entry, parameters
            ):
                is_live[entries[previous].row] = False
            else:
                anchor = previous
            previous = index


@inline_unsigned
def _is_redundant_reload(before: Any, view: Any, after: Any, parameters: SessionParameters) -> bool:
    """Whether `view` is a reload with no new referrer link, whose removal causes no timeout."""
    return bool(
        before.page == view.page == after.page
        and before.referrer == view.referrer == after.referrer
        and before.referrer_host == view.referrer_host
        and after.time - before.time < parameters.timeout_ms
    )
