"""Estimates the wait that speculation rules save, and the requests that they add.

A log records clicks, but not the pointer. The pointer is therefore the one that the `prefetch`
benchmark moves in Chromium, and the estimate is the expected value over its random choices.

- A prefetch saves its head start, up to the response time.
- A page links to the pages that were ever clicked on it.
- A click uses the rules that its parent page view received.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from graphmine_stream.datatypes.attributes import UNKNOWN_SERVER_MS, Browser, Device, ViewFlag
from graphmine_stream.datatypes.graph import SiteGraph
from graphmine_stream.datatypes.page_names import split_host
from graphmine_stream.datatypes.sessions import ClosedSessions
from graphmine_stream.hints.delivery import HintRenderer
from graphmine_stream.hints.evaluation.rule_matching import PathSet, RuleMatcher
from graphmine_stream.hints.rules import Tier, encode_document, encode_rule
from graphmine_stream.primitives.array_types import NONE, BoolArray, Float64Array
from graphmine_stream.primitives.string_array import StringArray
from graphmine_stream.settings import require_setting

# The pointer: a mouse crosses other links, hovers over the target, and then presses it.
PRESS_MS, HOVER_MS = 80, 300
CROSSED_LINK_COUNT = 3
SLOW_CROSSING_SHARE = 0.15  # of crossings; these last long enough for `moderate`
# The wait that static rules saved in Chromium with that pointer. A touch has only the first.
HEAD_START_MS = frozendict({Tier.CONSERVATIVE: 105, Tier.MODERATE: 203, Tier.EAGER: 333})
PREFETCH_LIFETIME_SECONDS = 300  # Chromium then discards an unused prefetch
MAX_SESSION_VIEWS = 60  # sessions are truncated, so that a few crawls do not dominate the result

_CHROMIUM_BROWSERS = (Browser.CHROME, Browser.EDGE, Browser.OPERA, Browser.SAMSUNG)

type _RuleSource = Callable[[tuple[str, ...], str, Device], bytes]  # (trail, host, device)


@dataclass(frozen=True)
class Latency:
    """The parts of a response time that a log does not give, in milliseconds."""

    server_ms: float = 400  # used only if the log has no server time at all
    network_ms: float = 0  # added to every server time

    def __post_init__(self) -> None:
        for key, value in ("--server-ms", self.server_ms), ("--network-ms", self.network_ms):
            require_setting(0 <= value <= 60_000, key, f"must be between 0 and 60000, got {value}")


class RuleSetEstimate(NamedTuple):
    """The expected effect of one rule set. The field names are public JSON keys."""

    name: str
    saved_ms: float  # per click
    unused_per_view: float  # unused prefetches, which are extra requests to the origin
    extra_server_time: float  # of the unused prefetches, as a fraction of that of the page views


@dataclass(frozen=True)
class WaitEstimate:
    """The estimate for each rule set, and the inputs on which it depends."""

    click_count: int
    view_count: int
    mean_wait_ms: float  # per click, without rules
    logged_time_share: float  # of the page views: those with a server time
    default_server_ms: float  # of the others
    network_ms: float
    mouse_share: float  # of the sessions
    known_device_share: float  # of the sessions; the others alternate between mouse and touch
    chromium_share: float | None  # of the sessions; None if the log has no user agents
    rule_sets: list[RuleSetEstimate]

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON form. Its keys are a public format."""
        return {
            "clicks": self.click_count,
            "views": self.view_count,
            "mean_wait_ms": self.mean_wait_ms,
            "rules": [rule_set._asdict() for rule_set in self.rule_sets],
            "assumptions": {
                "logged_time_share": self.logged_time_share,
                "default_server_ms": self.default_server_ms,
                "network_ms": self.network_ms,
                "mouse_share": self.mouse_share,
                "known_device_share": self.known_device_share,
                "chromium_share": self.chromium_share,
                "head_start_ms": dict(HEAD_START_MS),
                "crossed_links": CROSSED_LINK_COUNT,
                "slow_crossing_share": SLOW_CROSSING_SHARE,
            },
        }


class _Click(NamedTuple):
    link: str | None  # None if no rule can match it: another host, a dropped query or a non-GET
    wait_ms: float
    dwell_seconds: int  # since its parent page view


class _PageView(NamedTuple):
    """A page view, with the clicks on its links."""

    trail: tuple[str, ...]  # the paths of its session so far
    host: str
    device: Device
    links: PathSet
    clicks: list[_Click]


class _SiteModel:
    """The links and the server times of a site, from all the sessions of its log."""

    def __init__(self, log: ClosedSessions, names: StringArray, latency: Latency) -> None:
        page_ids, page_indices = np.unique(log.pages, return_inverse=True)
        pairs = map(split_host, names.get_strings(page_ids))
        self.pages: dict[int, tuple[str, str]] = dict(zip(page_ids.tolist(), pairs, strict=True))
        logged_ms = log.server_ms[log.server_ms != UNKNOWN_SERVER_MS]
        self.default_ms = float(np.median(logged_ms)) if len(logged_ms) else latency.server_ms
        means = np.bincount(page_indices, self.get_server_ms(log)) / np.bincount(page_indices)
        self.mean_server_ms = dict(zip(self.pages.values(), means.tolist(), strict=True))
        parents = log.find_parents()
        is_link = (parents != NONE) & _mark_plain_requests(log)
        graph = SiteGraph.from_arcs(log.pages[parents[is_link]], log.pages[is_link])
        links = defaultdict(set)
        for source, target in zip(graph.sources.tolist(), graph.targets.tolist(), strict=True):
            host, path = self.pages[target]
            if host == self.pages[source][0]:
                links[source].add(path)
        self.links = {page: frozenset(paths) for page, paths in links.items()}
        self.matcher = RuleMatcher(path for paths in links.values() for path in paths)

    def get_server_ms(self, sessions: ClosedSessions) -> Float64Array:
        """Return the server time of each page view of `sessions`."""
        is_logged = sessions.server_ms != UNKNOWN_SERVER_MS
        return np.where(is_logged, sessions.server_ms, np.float64(self.default_ms))


def estimate_wait(
    log: ClosedSessions,
    scored: ClosedSessions,
    names: StringArray,
    renderer: HintRenderer,
    latency: Latency,
) -> WaitEstimate | None:
    """Replay `scored` under each static tier, and under the rules of `renderer` (`delivered`).

    `log` gives the site's links and server times, and must include `scored`. Returns None if
    `scored` has no click.
    """
    site = _SiteModel(log, names, latency)
    devices = scored.device.copy()
    is_unknown = devices == Device.UNKNOWN
    devices[is_unknown] = np.resize([Device.DESKTOP, Device.MOBILE], is_unknown.sum())
    views = list(_list_views(scored._replace(device=devices), site, latency))
    waits_ms = [click.wait_ms for view in views for click in view.clicks]
    if not waits_ms:
        return None
    positions = np.arange(len(scored.pages)) - np.repeat(
        scored.offsets[:-1], scored.sessions.lengths
    )
    total_server_ms = float(site.get_server_ms(scored)[positions < MAX_SESSION_VIEWS].sum())
    sources = {tier.value: _create_static_source(tier) for tier in HEAD_START_MS}
    sources["delivered"] = lambda trail, host, device: renderer.render_rules(
        trail, host, True, device
    )
    rule_sets = []
    for name, source in sources.items():
        saved_ms, unused_count, unused_ms = _replay_views(views, source, site)
        extra_time = unused_ms / total_server_ms if total_server_ms else 0.0
        rule_sets.append(
            RuleSetEstimate(name, saved_ms / len(waits_ms), unused_count / len(views), extra_time)
        )
    browsers = scored.browser[scored.browser != Browser.UNKNOWN]
    return WaitEstimate(
        click_count=len(waits_ms),
        view_count=len(views),
        mean_wait_ms=math.fsum(waits_ms) / len(waits_ms),
        logged_time_share=float(np.mean(scored.server_ms != UNKNOWN_SERVER_MS)),
        default_server_ms=site.default_ms,
        network_ms=latency.network_ms,
        mouse_share=float(np.mean(devices == Device.DESKTOP)),
        known_device_share=float(np.mean(~is_unknown)),
        chromium_share=float(np.isin(browsers, _CHROMIUM_BROWSERS).mean())
        if len(browsers)
        else None,
        rule_sets=rule_sets,
    )


def _mark_plain_requests(sessions: ClosedSessions) -> BoolArray:
    """Return, by page view, whether it is the request that a prefetch of its page makes."""
    return sessions.exact & ~(sessions.flags & ViewFlag.NON_GET.value).astype(np.bool_)


def _create_static_source(tier: Tier) -> _RuleSource:
    document = encode_document([encode_rule(tier, None)])
    return lambda trail, host, device: document


def _list_views(
    sessions: ClosedSessions, site: _SiteModel, latency: Latency
) -> Iterator[_PageView]:
    """Yield the first `MAX_SESSION_VIEWS` page views of each of `sessions`."""
    rows = list(
        zip(
            sessions.pages.tolist(),
            sessions.parent_distance.tolist(),
            sessions.seconds.tolist(),
            _mark_plain_requests(sessions).tolist(),
            (site.get_server_ms(sessions) + latency.network_ms).tolist(),
            strict=True,
        )
    )
    for index, device in enumerate(map(Device, sessions.device.tolist())):
        session = rows[sessions.offsets[index] : sessions.offsets[index + 1]][:MAX_SESSION_VIEWS]
        views: list[_PageView] = []
        trail: tuple[str, ...] = ()
        for position, (page, distance, seconds, is_plain, wait_ms) in enumerate(session):
            host, path = site.pages[page]
            if distance:
                parent = views[position - distance]
                is_link = is_plain and parent.host == host and path in parent.links
                dwell_seconds = seconds - session[position - distance][2]
                parent.clicks.append(_Click(path if is_link else None, wait_ms, dwell_seconds))
            trail += (path,)
            views.append(_PageView(trail, host, device, site.links.get(page, frozenset()), []))
        yield from views


def _replay_views(
    views: list[_PageView], source: _RuleSource, site: _SiteModel
) -> tuple[float, float, float]:
    """Return the total wait saved (ms), the unused prefetches and their server time (ms)."""
    match_document = functools.cache(site.matcher.match_document)

    @functools.cache
    def sum_server_ms(host: str, paths: PathSet) -> float:
        return math.fsum(site.mean_server_ms[host, path] for path in paths)

    saved_ms = unused_count = unused_ms = 0.0
    for view in views:
        if not view.links:
            continue
        tiers = match_document(source(view.trail, view.host, view.device), view.links)
        has_mouse = view.device == Device.DESKTOP
        pending = tiers[Tier.IMMEDIATE]  # fetched, and not used so far
        batches: list[tuple[float, PathSet]] = []  # of unused prefetches, with their probability
        for link, wait_ms, dwell_seconds in view.clicks:
            if link in pending and dwell_seconds <= PREFETCH_LIFETIME_SECONDS:
                pending -= {link}
                saved_ms += min(wait_ms, 1000 * max(dwell_seconds, 1))
            else:
                head_starts = (
                    HEAD_START_MS[tier if has_mouse else Tier.CONSERVATIVE]
                    for tier in HEAD_START_MS
                    if link in tiers[tier]
                )
                saved_ms += min(wait_ms, max(head_starts, default=0))
            if has_mouse and (other_count := len(view.links) - (link is not None)):
                crossing = min(1, CROSSED_LINK_COUNT / other_count)
                eager = tiers[Tier.EAGER] - tiers[Tier.IMMEDIATE]
                moderate = tiers[Tier.MODERATE] - tiers[Tier.IMMEDIATE] - eager
                batches.append((crossing, eager - {link}))
                batches.append((crossing * SLOW_CROSSING_SHARE, moderate - {link}))
        for probability, paths in (*batches, (1, pending)):
            unused_count += probability * len(paths)
            unused_ms += probability * sum_server_ms(view.host, paths)
    return saved_ms, unused_count, unused_ms
