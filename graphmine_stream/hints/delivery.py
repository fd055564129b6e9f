"""Turns a visitor's trail into the hints and the speculation rules that are served."""

import functools
from collections.abc import Set
from typing import NamedTuple

from graphmine_stream.datatypes.attributes import Device
from graphmine_stream.datatypes.page_names import join_host, split_host
from graphmine_stream.hints.model import Hint
from graphmine_stream.hints.policy import HintPolicy
from graphmine_stream.hints.rules import SiteRules, Tier, render_first_tier
from graphmine_stream.hints.settings import HintSettings
from graphmine_stream.hints.url_patterns import format_path_pattern

MAX_CACHED_TRAILS = 50_000  # the least recently used response is evicted
MAX_CACHED_TRAIL_CHARACTERS = 400  # a longer trail is not cached
MAX_CACHED_DOCUMENTS = 4_096  # of up to 8 KB; many trails share one


class HintSelection(NamedTuple):
    """The pages that one page view may fetch before pointer down, the most probable first."""

    host: str  # as the log has it
    paths: tuple[str, ...]
    immediate_count: int  # this many of `paths` are fetched at once
    hover_tier: Tier  # that of the others
    site_tier: Tier  # that of the host's remaining eligible pages
    is_prerendered: bool  # applies to the first of `paths`


class HintRenderer:
    """Serves `policy` without the page names in `failing_pages`, and caches the responses.

    With `is_backing_off`, nothing is fetched before a long hover. A trail is a tuple of paths that
    ends in the current page. `whole` is as in `HintModel.predict`, and `host` as in
    `HintPolicy.resolve_host`.
    """

    def __init__(
        self, policy: HintPolicy, failing_pages: Set[str], is_backing_off: bool = False
    ) -> None:
        self.policy = policy
        self.failing_pages = failing_pages
        self._is_backing_off = is_backing_off
        self._first_tier = render_first_tier(policy.settings.never)
        self._select_cached = functools.lru_cache(MAX_CACHED_TRAILS)(self._select_hints)
        self._get_site_rules = functools.cache(self._build_site_rules)
        self._get_pattern = functools.cache(format_path_pattern)
        self.encode_rules = functools.lru_cache(MAX_CACHED_DOCUMENTS)(self._encode_rules)

    def get_hints(self, trail: tuple[str, ...], host: str, whole: bool) -> list[Hint]:
        """Return the hints for `trail`, the most probable first."""
        hints = self.policy.get_hints(trail, host, whole)
        if not self.failing_pages:
            return hints
        logged_host = self.policy.resolve_host(trail[-1], host) or ""
        return remove_failing_pages(hints, logged_host, self.failing_pages)

    def render_rules(self, trail: tuple[str, ...], host: str, whole: bool, device: Device) -> bytes:
        """Return the speculation rules for a visitor with `trail` and `device`."""
        if (logged_host := self.policy.resolve_host(trail[-1], host)) is None:
            return self._first_tier
        return self.encode_rules(self.select_hints(trail, logged_host, whole, device))

    def select_hints(
        self, trail: tuple[str, ...], logged_host: str, whole: bool, device: Device
    ) -> HintSelection:
        """Return the argument of `encode_rules`. `logged_host` is a key of `policy.site_rules`."""
        is_short = len("".join(trail)) <= MAX_CACHED_TRAIL_CHARACTERS
        select_hints = self._select_cached if is_short else self._select_hints
        return select_hints(trail, logged_host, whole, device)

    def list_patterns(self, selection: HintSelection) -> tuple[dict[Tier, list[str]], str | None]:
        """Return the arguments of `SiteRules.render_document` for `selection`."""
        patterns, count = list(map(self._get_pattern, selection.paths)), selection.immediate_count
        by_tier = {Tier.IMMEDIATE: patterns[:count], selection.hover_tier: patterns[count:]}
        return by_tier, patterns[0] if selection.is_prerendered else None

    def _select_hints(
        self, trail: tuple[str, ...], host: str, whole: bool, device: Device
    ) -> HintSelection:
        policy = self.policy
        hints = policy.rank_pages(trail, host, whole)
        hints = remove_failing_pages(hints, host, self.failing_pages)
        paths = tuple([path for path, _ in hints])
        if self._is_backing_off:
            return HintSelection(host, paths, 0, Tier.MODERATE, Tier.MODERATE, False)
        # A phone would fetch every visible link of the eager tier.
        hover_tier = Tier.EAGER if device == Device.DESKTOP else Tier.MODERATE
        count, threshold = (
            policy.count_immediate(hints, device),
            policy.settings.prerender_probability,
        )
        is_prerendered = count > 0 and threshold is not None and hints[0][1] >= threshold
        is_informative = join_host(host, trail[-1]) in policy.informative_pages
        site_tier = Tier.MODERATE if is_informative else hover_tier
        return HintSelection(host, paths, count, hover_tier, site_tier, is_prerendered)

    def _encode_rules(self, selection: HintSelection) -> bytes:
        site_rules = self._get_site_rules(selection.host, selection.site_tier)
        return site_rules.render_document(*self.list_patterns(selection))

    def _build_site_rules(self, host: str, tier: Tier) -> SiteRules:
        # No rule that this changes matches an ineligible page, whose name may hold a token.
        verdicts = self.policy.eligibility.pages
        names = [
            name for name in self.failing_pages & verdicts.keys() if verdicts[name].is_eligible
        ]
        paths = [path for page_host, path in map(split_host, names) if page_host == host]
        return self.policy.site_rules[host].exclude_paths(sorted(paths)).replace_hover_tier(tier)


def is_deliverable(policy: HintPolicy, settings: HintSettings) -> bool:
    """Return whether `settings`, which may be newer than `policy`, allow delivering its hints."""
    fitted_never = policy.settings.never
    return settings.mode == "on" and (
        settings.never == fitted_never or set(settings.never) <= set(fitted_never)
    )


def remove_failing_pages(hints: list[Hint], host: str, failing_pages: Set[str]) -> list[Hint]:
    """Return those `hints` for pages of the logged `host` that are not in `failing_pages`."""
    if not failing_pages:
        return hints
    return [hint for hint in hints if join_host(host, hint[0]) not in failing_pages]
