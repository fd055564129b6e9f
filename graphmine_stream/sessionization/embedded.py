"""Finds the requests that a page made by itself, although their URLs look like pages.

A *candidate* is a page view or a failed one that no page view or asset of its session names as
referrer, and that the browser did not mark as a navigation. It is embedded if

1. its URL has `ResourceHint.IMAGE`; or
2. it starts a *burst*: `MIN_BURST_URL_COUNT` candidate page views with different URLs and one
   referrer, within `MAX_BURST_DURATION_MS`. One fewer suffices within `MAX_PAGE_LOAD_MS` of the
   view of that referrer. One suffices if the session has no such view, and the candidate has the
   same second as the referrer's first asset. Timestamps in adjacent seconds can be almost 2 s
   apart, as when a person opens tabs, so a burst of the full duration needs one more URL, unless
   it starts within `MAX_REACTION_MS` of that view; or
3. it follows an embedded request within that duration, under the same referrer; or
4. the session has a request under rule 1 or 2, and the candidate follows the view of its referrer
   within `MAX_PAGE_LOAD_MS`, or has a referrer and is in the top-level directory of a request
   under rules 1 to 3, as lazily loaded images are.

A request that repeats the page and referrer of the preceding page view shares its result, so that
evicting such reloads changes nothing. `entries` is one session in canonical order.
"""

from typing import Any

from graphmine_stream.datatypes.attributes import ViewFlag
from graphmine_stream.datatypes.requests import RequestKind, ResourceHint
from graphmine_stream.jit.decorators import deferred, inline_unsigned
from graphmine_stream.jit.intrinsics import select_branchless
from graphmine_stream.primitives.array_types import NONE, AnyArray
from graphmine_stream.primitives.string_array import StringArray
from graphmine_stream.sessionization.name_marks import hash_directory
from graphmine_stream.sessionization.records import DerivedKind

MIN_BURST_URL_COUNT = 3
MAX_BURST_DURATION_MS = 1_000
MAX_PAGE_LOAD_MS = 5_000
MAX_REACTION_MS = 2_000  # a person does not open two links this soon after requesting a page
MAX_BURST_SEARCH_COUNT = 128  # the requests after a candidate that are searched for its burst
MAX_DIRECTORY_COUNT = 16  # the first path segments that are learned from one session's bursts


@inline_unsigned
def mark_referrer(entry: Any, marks: AnyArray, serial: int) -> None:
    """Record the referrer of `entry` if it is a page view or an asset. It has no branch.

    Other entries are recorded in the last element of `marks`, which belongs to no name.
    """
    is_asset = entry.kind == RequestKind.ASSET
    is_recorded = (is_asset | (entry.kind == RequestKind.VIEW)) & (entry.referrer != NONE)
    mark = marks[select_branchless(is_recorded, entry.referrer, len(marks) - 1)]
    is_first_asset = is_asset & (mark.asset_in != serial)
    mark.asset_second = select_branchless(is_first_asset, entry.time // 1000, mark.asset_second)
    mark.asset_in = select_branchless(is_asset, serial, mark.asset_in)
    mark.referrer_in = serial


@inline_unsigned
def _mark_candidates(entries: AnyArray, marks: AnyArray, serial: int) -> None:
    """Set `is_candidate` and `is_repeat`, and apply rule 1."""
    page = referrer = NONE
    for entry in entries:
        if entry.kind == RequestKind.VIEW:
            entry.is_repeat = entry.page == page and entry.referrer == referrer
            page, referrer = entry.page, entry.referrer
        if entry.kind == RequestKind.VIEW or entry.kind == RequestKind.FAILED_VIEW:
            is_redirect = 301 <= entry.status <= 303 or 307 <= entry.status <= 308
            is_goal = entry.kind == RequestKind.VIEW and is_redirect
            entry.is_candidate = (
                (entry.referrer != NONE or entry.resource == ResourceHint.IMAGE)
                and entry.resource != ResourceHint.DOCUMENT
                and marks[entry.page].referrer_in != serial
                and not (entry.is_repeat or entry.prefetched or is_goal)
                and not entry["flags"] & ViewFlag.NON_GET
            )
            entry.is_embedded = entry.is_candidate and entry.resource == ResourceHint.IMAGE


@inline_unsigned
def _is_sibling(entry: Any, other: Any) -> bool:
    return bool(other.is_candidate and other.referrer == entry.referrer)


@inline_unsigned
def _is_burst(entries: AnyArray, marks: AnyArray, serial: int) -> bool:
    """Return whether the candidate `entries[0]` starts a burst within `entries`."""
    entry, min_url_count, is_immediate = entries[0], MIN_BURST_URL_COUNT, False
    source = marks[entry.referrer]
    if source.started_in == serial:
        min_url_count -= entry.time - source.time <= MAX_PAGE_LOAD_MS
        is_immediate = entry.time - source.time <= MAX_REACTION_MS
    elif source.asset_in == serial and source.asset_second == entry.time // 1000:
        return True
    url_count, last_page, previous_page = 1, NONE, NONE
    for other in entries[1:]:
        is_view = other.kind == RequestKind.VIEW and _is_sibling(entry, other)
        page = other.page + 0  # widens to int64
        if is_view and page != entry.page and page != last_page and page != previous_page:
            url_count, last_page, previous_page = url_count + 1, page, last_page
            is_slow = other.time - entry.time == MAX_BURST_DURATION_MS and not is_immediate
            if url_count >= min_url_count + is_slow:
                return True
    return False


@inline_unsigned
def _mark_bursts(entries: AnyArray, marks: AnyArray, serial: int) -> bool:
    """Apply rules 2 and 3. Return whether the session has an embedded request."""
    has_embedded = False
    for first, entry in enumerate(entries):
        if entry.is_candidate and entry.referrer != NONE:
            end, limit = first + 1, min(len(entries), first + MAX_BURST_SEARCH_COUNT)
            while end < limit and entries[end].time - entry.time <= MAX_BURST_DURATION_MS:
                end += 1
            is_view = entry.kind == RequestKind.VIEW
            if entry.is_embedded or (is_view and _is_burst(entries[first:end], marks, serial)):
                for other in entries[first:end]:
                    other.is_embedded |= _is_sibling(entry, other)
        has_embedded |= entry.is_embedded
        if entry.kind == RequestKind.VIEW and not entry.is_repeat:
            marks[entry.page].started_in, marks[entry.page].time = serial, entry.time
    return has_embedded


@deferred
@inline_unsigned
def _mark_remaining_requests(
    entries: AnyArray, names: StringArray, marks: AnyArray, serial: int, directories: AnyArray
) -> None:
    """Apply rule 4."""
    directory_count = 0
    for is_learning in (True, False):
        for entry in entries:
            if entry.is_candidate and entry.is_embedded == is_learning:
                directory, is_known = hash_directory(names, entry.page), False
                for known_directory in directories[:directory_count]:
                    is_known |= known_directory == directory
                if not is_learning:  # it has a referrer, since rule 1 did not apply
                    source = marks[entry.referrer]
                    entry.is_embedded = is_known or (
                        source.loaded_in == serial and entry.time - source.time <= MAX_PAGE_LOAD_MS
                    )
                elif directory and not is_known and directory_count < MAX_DIRECTORY_COUNT:
                    directories[directory_count], directory_count = directory, directory_count + 1
            if not is_learning and entry.kind == RequestKind.VIEW and not entry.is_repeat:
                marks[entry.page].loaded_in, marks[entry.page].time = serial, entry.time


@inline_unsigned
def mark_embedded_requests(
    entries: AnyArray, names: StringArray, marks: AnyArray, serial: int, directories: AnyArray
) -> None:
    """Change the kind of each embedded request to EMBEDDED.

    `mark_referrer` must have seen the session's page views and assets; `entries` may omit assets.
    `marks` and `serial` are as in `name_marks`. `directories` is a workspace of
    `MAX_DIRECTORY_COUNT` int64 elements.
    """
    _mark_candidates(entries, marks, serial)
    if not _mark_bursts(entries, marks, serial):
        return
    _mark_remaining_requests(entries, names, marks, serial, directories)
    is_view_embedded = False
    for entry in entries:
        if entry.kind == RequestKind.VIEW and not entry.is_repeat:
            is_view_embedded = entry.is_embedded
        if entry.is_embedded or (entry.is_repeat and is_view_embedded):
            entry.kind = DerivedKind.EMBEDDED.value
