"""Counts what a log shows about each page: how it is reached, and how it answers.

Only a GET of exactly a page's name is evidence, because that is the request that a prefetch makes.
"""

import re
from typing import NamedTuple

import numpy as np

from graphmine_stream.datatypes.attributes import EventType, StatusClass, ViewFlag
from graphmine_stream.datatypes.page_names import split_host
from graphmine_stream.datatypes.sessions import ClosedSessions
from graphmine_stream.jit.decorators import kernel
from graphmine_stream.primitives.array_types import (
    NONE,
    AnyArray,
    BoolArray,
    Int32Array,
    Int64Array,
    UInt32Array,
)
from graphmine_stream.primitives.hash_table import create_table, get_first_slot, get_next_slot
from graphmine_stream.windowing.views import WindowView

RECENT_RESPONSE_COUNT = 10  # failures are counted among this many newest responses of a page
_MIN_REFERRED_SHARE = 0.01  # of sessions; with fewer, the log is taken to have no referrers
_MIN_UNCACHEABLE_SHARE = 0.01  # of page views; with fewer, Cache-Control is taken to be site-wide
# The last two labels of a host, or the last three under a suffix such as co.uk.
_DOMAIN = re.compile(r"[^.]*(?:\.(?:com?|org?|net?|gov?|edu|ac)(?=\.[a-z]{2}$))?(?:\.[^.]*)?$")


class PageEvidence(NamedTuple):
    """The evidence on one page or template. The field names are public JSON keys."""

    views: int
    clients: int  # distinct, over all responses
    landing_clients: int  # arrived from another site and got 200 or 304
    entries: int  # responses that no link on the site itself led to
    cacheable_views: int
    revalidations: int  # views that were answered with 304
    views_after_non_get: int
    redirects: int
    responses: int  # page views, prefetches, redirects and errors
    cookie_responses: int  # prefetches and clicks that set a cookie
    recent_failures: int  # among the newest responses, or the newest prefetches if that is more

    @property
    def is_cacheable(self) -> bool:
        """Whether most views were publicly cacheable."""
        return 2 * self.cacheable_views > self.views


class Responses(NamedTuple):
    """The page views and events that are evidence, one row each, oldest first."""

    page: Int32Array
    client: UInt32Array
    forwarded: UInt32Array  # 0 if the log has no forwarded address
    is_view: BoolArray
    is_revalidation: BoolArray
    is_landing: BoolArray
    is_entry: BoolArray
    is_prefetch: BoolArray
    is_redirect: BoolArray
    is_failure: BoolArray
    flags: AnyArray


def list_responses(sessions: ClosedSessions, window: WindowView) -> Responses:
    """Flatten `sessions`, which are from `window`."""
    view_sessions = np.repeat(np.arange(sessions.size), np.diff(sessions.offsets))
    event_sessions = np.repeat(np.arange(sessions.size), np.diff(sessions.event_offsets))
    event_type, status = sessions.event_type, sessions.event_status
    is_landing, is_entry = _mark_arrivals(sessions, window)
    no_views, no_events = np.zeros(len(view_sessions), np.bool_), np.zeros(len(status), np.bool_)
    is_prefetch = np.isin(event_type, (EventType.FAILED_PREFETCH, EventType.UNUSED_PREFETCH))
    session_indices = np.append(view_sessions, event_sessions)
    responses = Responses(
        page=np.append(sessions.pages, sessions.event_page),
        client=sessions.client[session_indices],
        forwarded=sessions.forwarded[session_indices],
        is_view=np.append(~no_views, no_events),
        is_revalidation=np.append(sessions.status_class == StatusClass.NOT_MODIFIED, no_events),
        is_landing=np.append(is_landing, no_events),
        is_entry=np.append(is_entry, no_events),
        is_prefetch=np.append(_has_flag(sessions.flags, ViewFlag.PREFETCHED), is_prefetch),
        is_redirect=np.append(no_views, (status // 100 == 3) & (status != 304)),
        is_failure=np.append(
            no_views, np.isin(event_type, (EventType.FAILED_PREFETCH, EventType.ERROR))
        ),
        flags=np.append(sessions.flags, sessions.event_flags),
    )
    is_response = np.append(~no_views, event_type != EventType.NAVIGATION_WAIT)
    rows = np.flatnonzero(is_response & _has_flag(responses.flags, ViewFlag.EXACT))
    seconds = np.append(sessions.seconds, sessions.event_seconds).astype(np.int64)
    rows = rows[np.argsort((sessions.start[session_indices] + seconds)[rows], kind="stable")]
    return Responses._make(column[rows] for column in responses)


def discard_site_wide_caching(responses: Responses, hosts: Int32Array) -> Responses:
    """Clear CACHEABLE on each host that has cookies or forms, yet marks every page as cacheable.

    That is the effect of a directive such as nginx's `expires`, which covers action URLs too.
    `hosts` assigns each response a non-negative index, or NONE to ignore it.
    """
    flags, host_count = responses.flags, hosts.max(initial=0) + 1

    def count_rows(mask: BoolArray) -> Int64Array:
        return np.bincount(hosts[mask & (hosts != NONE)], minlength=host_count)

    is_cacheable = _has_flag(flags, ViewFlag.CACHEABLE)
    sets_cookie = _has_flag(flags, ViewFlag.SETS_COOKIE)  # such a response is never CACHEABLE
    has_state = count_rows(sets_cookie | _has_flag(flags, ViewFlag.AFTER_NON_GET)) > 0
    is_compared = responses.is_view & ~sets_cookie
    # Earlier lines may be in a format without Cache-Control.
    is_compared &= np.logical_or.accumulate(is_cacheable)
    uncacheable_counts = count_rows(is_compared & ~is_cacheable)
    is_site_wide = has_state & (
        uncacheable_counts < _MIN_UNCACHEABLE_SHARE * count_rows(is_compared)
    )
    is_discarded = is_cacheable & is_site_wide[hosts]
    return responses._replace(flags=np.where(is_discarded, flags ^ ViewFlag.CACHEABLE.value, flags))


def count_evidence(responses: Responses, keys: Int32Array, key_count: int) -> Int64Array:
    """Return the fields of `PageEvidence` by [key, field].

    `keys` assigns each response a value below `key_count`, or NONE to ignore it.
    """
    has_key = keys != NONE

    def count_rows(mask: BoolArray) -> Int64Array:
        return np.bincount(keys[mask & has_key], minlength=key_count)

    def count_recent_failures(mask: BoolArray) -> Int64Array:
        mask = mask & np.append(count_rows(responses.is_failure) > 0, False)[keys]
        is_recent = np.zeros(len(keys), np.bool_)
        is_recent[mask] = count_later_occurrences(keys[mask]) < RECENT_RESPONSE_COUNT
        return count_rows(is_recent & responses.is_failure)

    flags, is_view = responses.flags, responses.is_view
    # Most sites set a cookie on a visitor's first page, whichever it is.
    sets_cookie = _has_flag(flags, ViewFlag.SETS_COOKIE) & ~responses.is_entry
    columns = {
        "views": count_rows(is_view),
        "clients": count_clients(responses, keys, key_count),
        "landing_clients": count_clients(
            responses, np.where(responses.is_landing, keys, NONE), key_count
        ),
        "entries": count_rows(responses.is_entry),
        "cacheable_views": count_rows(is_view & _has_flag(flags, ViewFlag.CACHEABLE)),
        "revalidations": count_rows(responses.is_revalidation),
        "views_after_non_get": count_rows(is_view & _has_flag(flags, ViewFlag.AFTER_NON_GET)),
        "redirects": count_rows(responses.is_redirect),
        "responses": count_rows(has_key),
        "cookie_responses": count_rows(sets_cookie),
        "recent_failures": np.maximum(
            count_recent_failures(has_key), count_recent_failures(responses.is_prefetch)
        ),
    }
    return np.column_stack([columns[field] for field in PageEvidence._fields])


def count_clients(responses: Responses, keys: Int32Array, key_count: int) -> Int64Array:
    """Return the number of distinct clients of each key. `keys` is as in `count_evidence`."""
    rows = np.flatnonzero(keys != NONE)
    high_bits = keys[rows].astype(np.int64) << 32
    clients, forwarded = responses.client[rows], responses.forwarded[rows]

    def count_distinct(values: UInt32Array) -> Int64Array:
        pairs = np.sort(high_bits | values)
        return np.bincount(pairs[np.diff(pairs, prepend=-1) != 0] >> 32, minlength=key_count)

    counts = count_distinct(clients)
    if forwarded.any():
        # One client can forge many forwarded addresses, and one visitor can use many CDN edges.
        counts = np.minimum(counts, count_distinct(np.where(forwarded, forwarded, clients)))
    return counts


def count_later_occurrences(keys: AnyArray) -> Int64Array:
    """Return, for each element of `keys`, how many equal elements have a higher index."""
    counts = np.zeros(len(keys), np.int64)
    _count_backwards(keys.astype(np.int64, copy=False), create_table(len(keys)), counts)
    return counts


@kernel
def _count_backwards(keys: Int64Array, table: Int32Array, counts: Int64Array) -> None:
    """Fill the zeroed `counts`. The empty `table` receives the lowest index of each key so far."""
    for index in range(len(keys) - 1, -1, -1):
        slot = get_first_slot(table, keys[index])
        while table[slot] != NONE and keys[table[slot]] != keys[index]:
            slot = get_next_slot(table, slot)
        if table[slot] != NONE:
            counts[index] = counts[table[slot]] + 1
        table[slot] = index


def _has_flag(flags: AnyArray, flag: ViewFlag) -> BoolArray:
    return (flags & flag.value).astype(np.bool_)


def _find_domain(host: str) -> str:
    return match[0] if (match := _DOMAIN.search(host)) else host


def _mark_own_referrers(sessions: ClosedSessions, window: WindowView) -> BoolArray:
    """Return, by session, whether its referring host is in the domain of one of the site's own."""
    own_domains = set(map(_find_domain, window.names.get_strings(window.own_hosts)))
    host_ids = np.setdiff1d(sessions.referrer_host, np.int32(NONE))
    is_own = [_find_domain(host) in own_domains for host in window.names.get_strings(host_ids)]
    return np.isin(sessions.referrer_host, host_ids[np.array(is_own, np.bool_)])


def _mark_arrivals(sessions: ClosedSessions, window: WindowView) -> tuple[BoolArray, BoolArray]:
    """Return, by page view, whether it is a landing and whether it is an entry."""
    first_views = sessions.offsets[:-1]
    is_migrated = sessions.seconds[first_views] == NONE
    has_referrer = sessions.referrer_host != NONE
    is_own_referrer = _mark_own_referrers(sessions, window)
    is_outside = _has_flag(sessions.flags, ViewFlag.OUTSIDE_REFERRER)
    is_outside[first_views] = (
        has_referrer & ~is_own_referrer & (is_outside[first_views] | is_migrated)
    )
    is_entry = is_outside.copy()
    is_entry[first_views] |= ~has_referrer

    # Within a session, an outside referrer is often a sibling host or a payment provider.
    is_landing = np.zeros_like(is_outside)
    is_landing[first_views] = is_outside[first_views]
    if not len(window.own_hosts):  # only a logged host then shows that a referrer is another site
        views = np.flatnonzero(is_landing)
        names = window.names.get_strings(sessions.pages[views])
        is_landing[views] = [bool(split_host(name)[0]) for name in names]

    # Where the log has no referrers, the start of a client's first session counts instead. A later
    # session may start with a click on a page that was left open, such as "log out".
    lacks_referrers = (sessions.agent == 0) & ~has_referrer & ~is_migrated
    lacks_referrers |= has_referrer.sum() < _MIN_REFERRED_SHARE * sessions.size
    order = np.argsort(sessions.start, kind="stable")
    first_sessions = order[np.unique(sessions.client[order], return_index=True)[1]]
    first_sessions = first_sessions[(lacks_referrers & ~has_referrer)[first_sessions]]
    is_landing[first_views[first_sessions]] = True
    is_ok = np.isin(
        sessions.status_class, (StatusClass.OK, StatusClass.NOT_MODIFIED, StatusClass.UNKNOWN)
    )
    return is_landing & is_ok, is_entry
