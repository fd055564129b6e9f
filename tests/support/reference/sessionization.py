"""Reference implementations of sessions, the window and the site graph. No product imports."""

import itertools
from collections import defaultdict
from typing import NamedTuple

from tests.support.reference.session_rules import (
    find_embedded_indices,
    merge_requests,
)

HOUR_SECONDS = 3_600
PREFETCH_TTL_SECONDS = 300
MIN_VISITORS_PER_HOST = 5
ORDINARY_KINDS = ("view", "follow-up", "asset", "post", "comment", "failed")


class Request(NamedTuple):
    """One request, with names in place of ids."""

    time: int  # seconds
    visitor: int
    page: str | None
    referrer: str | None = None
    referrer_host: str | None = None
    kind: str = "view"  # or "prefetch", "follow-up", "robots.txt", "login", "asset",
    # "post", "comment" or "failed"
    status: int = 0  # 0 as in state format 1, where assets are unknown
    resource: str | None = None  # or "document", "image"


def find_page_views(requests):
    """Return one visitor's page views, including each used prefetch at the time of its use."""
    views = [request for request in requests if request.kind == "view"]
    prefetches = [
        request
        for request in requests
        if request.kind == "prefetch" and request.referrer != request.page
    ]
    fetches = views + prefetches
    for prefetch in prefetches:
        use_times = [
            request.time
            for request in requests
            if request.kind in ORDINARY_KINDS
            and request.referrer == prefetch.page
            and 0 <= request.time - prefetch.time <= PREFETCH_TTL_SECONDS
        ]
        if use_times and not any(
            other.page == prefetch.page
            and _get_order(prefetch) < _get_order(other)
            and other.time <= min(use_times)
            for other in fetches
        ):
            views.append(prefetch._replace(time=min(use_times), kind="view", resource="document"))
    return views


def _get_order(request):
    return request.time, request.kind == "view", *_get_names(request)


def _get_names(request):
    return request.page or "", request.referrer or "", request.referrer_host or ""


def order_views(views):
    """Sort `views` by time; within one timestamp, referrers first and then by name."""
    ordered = []
    by_time_and_name = sorted(views, key=lambda view: (view.time, *_get_names(view)))
    for _, group in itertools.groupby(by_time_and_name, lambda view: view.time):
        tied = list(group)
        while tied:
            pages = {view.page for view in tied}
            roots = [view for view in tied if view.referrer not in pages - {view.page}]
            ordered.append((roots or tied)[0])
            tied.remove(ordered[-1])
    return ordered


def get_pages(session):
    """Return the pages of `session`, with consecutive repeats merged."""
    return tuple(page for page, _ in itertools.groupby(view.page for view in session))


def find_view_sequences(requests, timeout_seconds, max_pages):
    """Return the page views between session boundaries, including repeats and embedded ones."""
    requests_by_visitor = defaultdict(list)
    for request in requests:
        requests_by_visitor[request.visitor].append(request)
    sessions = []
    for visitor_requests in requests_by_visitor.values():
        session = []
        for view in order_views(find_page_views(visitor_requests)):
            if (
                not session
                or view.time - session[-1].time >= timeout_seconds
                or len(get_pages([*session, view])) > max_pages
            ):
                session = []
                sessions.append(session)
            session.append(view)
    return sessions


class Session(NamedTuple):
    """A session after the rules that apply to its own requests."""

    views: list[Request]  # including repeats
    others: list[Request]  # its requests that are neither page views nor embedded
    has_embedded: bool
    last_time: int  # of the last page view or embedded one; the timeout starts then


def build_sessions(requests, timeout_seconds, max_pages=1_000):
    """Return every `Session`, including those of bots."""
    others_by_visitor = defaultdict(list)
    for request in sorted(set(requests), key=lambda r: (r.time, *_get_names(r), r.status)):
        if request.kind not in ("view", "prefetch"):
            others_by_visitor[request.visitor].append(request)
    sequences, sessions = find_view_sequences(requests, timeout_seconds, max_pages), []
    for views, following in itertools.zip_longest(sequences, sequences[1:]):
        visitor, end = views[0].visitor, views[-1].time + timeout_seconds
        if following and following[0].visitor == visitor:
            end = min(end, following[0].time + 1)
        start, unclaimed = views[0].time - timeout_seconds, others_by_visitor[visitor]
        others = [request for request in unclaimed if start < request.time < end]
        others_by_visitor[visitor] = [request for request in unclaimed if request.time >= end]
        steps = merge_requests(views, others)
        embedded = find_embedded_indices(steps)
        steps = [step for index, step in enumerate(steps) if index not in embedded]
        last_time = views[-1].time
        if views := [step for step in steps if step.kind == "view"]:
            others = [step for step in steps if step.kind != "view"]
            sessions.append(Session(views, others, bool(embedded), last_time))
    return sessions


def split_sessions(requests, timeout_seconds, max_pages=1_000):
    """Return each session as the list of its page views, including repeats."""
    return [session.views for session in build_sessions(requests, timeout_seconds, max_pages)]


def select_window_sessions(sessions, event_time, duration_seconds):
    """Return the sessions that are in the window at `event_time`."""
    cutoff = event_time // HOUR_SECONDS * HOUR_SECONDS - duration_seconds
    return [session for session in sessions if session[-1].time >= cutoff]


def learn_arcs(sessions):
    """Return the referrer links of the site's own hosts or, with no such host, the transitions."""
    visitors_by_host = defaultdict(set)
    for session in sessions:
        for index, view in enumerate(session):
            earlier_pages = {earlier.page for earlier in session[:index]}
            if view.referrer != "/" and view.referrer in earlier_pages:
                visitors_by_host[view.referrer_host].add(view.visitor)
    own_hosts = {
        host
        for host, visitors in visitors_by_host.items()
        if len(visitors) >= MIN_VISITORS_PER_HOST
    }
    if own_hosts:
        return {
            (view.referrer, view.page)
            for session in sessions
            for view in session
            if view.referrer_host in own_hosts and view.referrer != view.page
        }
    return {arc for session in sessions for arc in itertools.pairwise(get_pages(session))}


def find_forward_references(pages):
    """Return the maximal forward references of one session."""
    references, path, is_moving_forward = [], [], False
    for page in pages:
        if page in path:
            if is_moving_forward and page != path[-1]:
                references.append(tuple(path))
                is_moving_forward = False
            del path[path.index(page) + 1 :]
        else:
            path.append(page)
            is_moving_forward = True
    return references + [tuple(path)] * is_moving_forward
