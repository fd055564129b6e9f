"""/api/hints and /speculation-rules. They take microseconds, so they run on the event loop."""

import functools
import time
from typing import NamedTuple

import msgspec
from aiohttp import hdrs, web
from multidict import CIMultiDict, CIMultiDictProxy, istr

from graphmine_daemon.http.responses import NO_SNIFF_HEADERS, ServiceUnavailableError
from graphmine_daemon.http.routes.hint_queries import (
    HintQuery,
    QueryParser,
    append_kept_query,
    cache_short_texts,
)
from graphmine_daemon.mqtt.messages import build_hint_entries
from graphmine_daemon.runtime.counters import Counters, RulesContent
from graphmine_daemon.runtime.status import RuntimeStatus
from graphmine_stream.datatypes.attributes import Device
from graphmine_stream.datatypes.page_names import join_host, normalize_host
from graphmine_stream.hints.arms import Arm, assign_arm
from graphmine_stream.hints.delivery import HintRenderer, HintSelection, is_deliverable
from graphmine_stream.hints.policy import HintPolicy
from graphmine_stream.hints.rules import encode_document, render_first_tier
from graphmine_stream.hints.url_safety import GlobMatcher
from graphmine_stream.parsing.classifier.devices import classify_device

HINT_PATHS = ("/api/hints", "/speculation-rules")
# Most trails are unique and need a run of the model, on the event loop. Further requests get the
# rules of their page alone, which are cached.
MAX_TRAIL_LOOKUPS_PER_SECOND = 1_000
# After this many requests, none with a Cookie header, the proxy is taken not to pass it.
MAX_COOKIELESS_REQUESTS = 100
MAX_REQUESTS_WITHOUT_VISITOR = 100  # the same, for Graphmine-Visitor

_VISITOR_HEADER = istr("Graphmine-Visitor")  # the value of `log.visitor_field`
_SAVE_DATA_HEADER = istr("Save-Data")
_JSON_HEADERS = CIMultiDict({hdrs.CONTENT_TYPE: "application/json", **NO_SNIFF_HEADERS})
# The response depends on the visitor, and its request may be the only log line to show that a
# prefetched page was opened.
_URLS_HEADERS = CIMultiDict({**_JSON_HEADERS, hdrs.CACHE_CONTROL: "private, no-store"})
_RULES_HEADERS = _URLS_HEADERS.copy()
_RULES_HEADERS[hdrs.CONTENT_TYPE] = "application/speculationrules+json"
_NO_PAGES: frozenset[str] = frozenset()
_NO_HINTS = b'{"hints":[]}'
_NO_RULES = encode_document([])

_get_first_tier = functools.lru_cache(1)(render_first_tier)


class _ResolvedPage(NamedTuple):
    """What the URL of a request for rules means under one policy."""

    query: HintQuery
    logged_host: str | None  # None if the policy does not know the site
    site: str  # the host in the visitor hash
    uses_session: bool  # the hints depend on the visitor's open session


def create_hint_routes(status: RuntimeStatus, counters: Counters) -> list[web.RouteDef]:
    """Return the two routes, which serve the hint policy of the latest snapshot."""
    handler = _HintHandler(status, counters)
    handlers = handler.get_hints, handler.get_speculation_rules
    return list(map(web.get, HINT_PATHS, handlers, strict=True))


def require_policy(status: RuntimeStatus) -> HintPolicy:
    """Return the current hint policy. Raises `ServiceUnavailableError` before the first one."""
    if (policy := status.hints) is None:
        raise ServiceUnavailableError(
            "there are no hints yet; /api/status reports what the daemon is waiting for"
        )
    return policy


def list_hint_warnings(status: RuntimeStatus) -> dict[str, str]:
    """Return, by code, the warnings about the requests that the proxy sends."""
    warnings = {}
    if status.lacks_cookie_header and status.config.hints.exclude_cookies:
        warnings["no_cookie_header"] = (
            "hints.exclude_cookies is set, but no request for /speculation-rules "
            "has had a Cookie header, so no visitor is excluded. Make the proxy pass that header."
        )
    if status.lacks_visitor_header:
        warnings["no_visitor_header"] = (
            "log.visitor_field is set, but no request for /speculation-rules has had a "
            "Graphmine-Visitor header. Visitors are served in one arm and counted in another, so "
            "the holdout comparison understates every difference. Make the proxy send that header."
        )
    return warnings


class _HintHandler:
    """The handlers, with caches that last until an argument of `HintRenderer` changes."""

    def __init__(self, status: RuntimeStatus, counters: Counters) -> None:
        self._status, self._counters = status, counters
        self._parser = QueryParser(status.config.site)
        self._renderer: HintRenderer | None = None
        self._renderer_state: object = None
        self._lookup_deadline, self._lookup_count = 0.0, 0
        self._cookieless_count: int | None = 0  # None once a request has had a Cookie header
        self._no_visitor_count: int | None = 0  # the same, for Graphmine-Visitor

    async def get_hints(self, request: web.Request) -> web.Response:
        settings, renderer = self._status.config.hints, self._update_renderer()
        if renderer and is_deliverable(renderer.policy, settings):
            return web.Response(body=self._render_hints(request.raw_path), headers=_JSON_HEADERS)
        if settings.mode == "on":
            require_policy(self._status)
        self._parser.parse_query(request.raw_path)  # an invalid query is an error in every mode
        return web.Response(body=_NO_HINTS, headers=_JSON_HEADERS)

    async def get_speculation_rules(self, request: web.Request) -> web.Response:
        status, headers = self._status, request.headers
        config, renderer, now = status.config, self._update_renderer(), time.time()
        settings, user_agent = config.hints, headers.get(hdrs.USER_AGENT, "")
        page = self._resolve_url(request.raw_path)
        if config.pages.keep_query:
            page = self._append_query(page, headers.get(hdrs.REFERER, ""))
        query, logged_host, _, uses_session = page
        visitor, open_trail = self._identify_visitor(headers, user_agent, page, now)
        arm = Arm.UNKNOWN if visitor is None else assign_arm(visitor, settings.holdout)
        selection, content = None, RulesContent.FIRST_TIER
        if settings.mode != "on" or (settings.exclude_cookies and self._is_excluded(headers)):
            body, content = _NO_RULES, RulesContent.NONE
        elif not renderer or logged_host is None or not is_deliverable(renderer.policy, settings):
            body = _get_first_tier(settings.never)
        elif arm is Arm.HOLDOUT:
            body = renderer.policy.site_rules[logged_host].first_tier
        else:
            trail, is_whole = query.trail, query.is_whole_session
            if uses_session and visitor is not None and self._admit_trail_lookup(now):
                # The line of the current page may or may not have been ingested.
                trail = open_trail if open_trail[-1:] == trail else open_trail + trail
                is_whole = True
            device = _classify_agent(user_agent)
            selection = renderer.select_hints(trail, logged_host, is_whole, device)
            body = renderer.encode_rules(selection)
            content = RulesContent.HINTS if selection.paths else RulesContent.SITE
        self._counters.record_rules(arm, content)
        if query.lists_urls:
            saves_data = headers.get(_SAVE_DATA_HEADER, "").lower().startswith("on")
            body = _encode_urls(
                renderer.policy if renderer else None, None if saves_data else selection
            )
            return web.Response(body=body, headers=_URLS_HEADERS)
        return web.Response(body=body, headers=_RULES_HEADERS)

    def _append_query(self, page: _ResolvedPage, referrer: str) -> _ResolvedPage:
        *earlier_paths, path = page.query.trail
        name = append_kept_query(path, referrer, self._status.config.pages.keep_query)
        policy = self._renderer.policy if self._renderer else None
        return _resolve_page(policy, page.query._replace(trail=(*earlier_paths, name)))

    def _identify_visitor(
        self, headers: CIMultiDictProxy[str], user_agent: str, page: _ResolvedPage, now: float
    ) -> tuple[int | None, tuple[str, ...]]:
        """Return the hash that the visitor's log lines have, or None, and their open session."""
        forwarded_for = headers.get(hdrs.X_FORWARDED_FOR)
        state, hasher = self._status.live_hints or (None, None)
        if not (forwarded_for and state and hasher):
            return None, ()
        field, site, host = headers.get(_VISITOR_HEADER, ""), page.site, page.query.host
        if self._status.config.log.visitor_field and self._no_visitor_count is not None:
            count = self._no_visitor_count = None if field else self._no_visitor_count + 1
            self._status.lacks_visitor_header = (count or 0) >= MAX_REQUESTS_WITHOUT_VISITOR
        visitor = hasher.hash_visitor(forwarded_for, user_agent, site, field)
        trail = state.get_trail(visitor, now)
        if not trail and host and not site:  # the log may have gained hosts since the last fit
            visitor_on_host = hasher.hash_visitor(forwarded_for, user_agent, host, field)
            if trail := state.get_trail(visitor_on_host, now):
                return visitor_on_host, trail
        return visitor, trail

    def _is_excluded(self, headers: CIMultiDictProxy[str]) -> bool:
        """Return whether the request has a cookie that `hints.exclude_cookies` names."""
        cookies = ";".join(headers.getall(hdrs.COOKIE, ()))
        if self._cookieless_count is not None:
            count = self._cookieless_count = None if cookies else self._cookieless_count + 1
            self._status.lacks_cookie_header = (count or 0) >= MAX_COOKIELESS_REQUESTS
        matcher = _get_cookie_matcher(self._status.config.hints.exclude_cookies)
        names = (cookie.partition("=")[0].strip() for cookie in cookies.split(";"))
        return any(map(matcher.matches_path, filter(None, names)))

    def _admit_trail_lookup(self, now: float) -> bool:
        """Count a request, and return whether it is within `MAX_TRAIL_LOOKUPS_PER_SECOND`."""
        if not 0 < self._lookup_deadline - now <= 1:
            self._lookup_deadline, self._lookup_count = now + 1, 0
        self._lookup_count += 1
        return self._lookup_count <= MAX_TRAIL_LOOKUPS_PER_SECOND

    def _update_renderer(self) -> HintRenderer | None:
        """Return the renderer of the current policy; None if there is no policy."""
        status = self._status
        policy, live = status.hints, status.live_hints
        state = policy, live[0].failing_pages if live else _NO_PAGES, bool(status.backoff_causes)
        if state != self._renderer_state:  # identical elements are not compared further
            self._renderer_state, parser = state, self._parser
            renderer = self._renderer = HintRenderer(policy, *state[1:]) if policy else None
            self._resolve_url = cache_short_texts(
                lambda url: _resolve_page(policy, parser.parse_rules_query(url))
            )
            if renderer:
                self._render_hints = cache_short_texts(
                    functools.partial(_render_hints, renderer, parser)
                )
        return self._renderer


def _resolve_page(policy: HintPolicy | None, query: HintQuery) -> _ResolvedPage:
    path = query.trail[-1]
    if policy is None or (logged_host := policy.resolve_host(path, query.host)) is None:
        return _ResolvedPage(query, None, query.host, False)
    uses_session = not query.has_trail_parameter and policy.has_hints(path)
    return _ResolvedPage(query, logged_host, normalize_host(logged_host), uses_session)


@functools.lru_cache(4_096)
def _classify_agent(user_agent: str) -> Device:
    return classify_device(user_agent) if user_agent else Device.UNKNOWN


@functools.lru_cache(1)
def _get_cookie_matcher(names: tuple[str, ...]) -> GlobMatcher:
    return GlobMatcher(names, ignore_case=False)


def _encode_urls(policy: HintPolicy | None, selection: HintSelection | None) -> bytes:
    """List the publicly cacheable hints: a script's prefetch is reused through the HTTP cache."""
    urls: dict[str, list[str]] = {"immediate": [], "hover": []}
    if policy and selection:
        for index, path in enumerate(selection.paths):
            if policy.eligibility.pages[join_host(selection.host, path)].evidence.is_cacheable:
                urls["immediate" if index < selection.immediate_count else "hover"].append(path)
    return msgspec.json.encode(urls)


def _render_hints(renderer: HintRenderer, parser: QueryParser, url: str) -> bytes:
    query = parser.parse_query(url)
    hints = renderer.get_hints(query.trail, query.host, query.is_whole_session)
    return msgspec.json.encode({"hints": build_hint_entries(hints)})
