"""Encodes speculation rules, in tiers.

- Every rule is a document rule, so a browser fetches only links that are on the page.
- No rule matches another origin, or a link that the page marks as an action.
- A link with a query matches only the exact name of an eligible page.
- A document is smaller than `MAX_RULES_BYTES`. What does not fit is fetched later, never earlier:
  a rule whose exceptions do not fit is omitted.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import NamedTuple, Self

import msgspec

from graphmine_stream.datatypes.page_names import split_host
from graphmine_stream.hints.eligibility import (
    ACTION_REASONS,
    ELIGIBLE_REASONS,
    HARM_REASONS,
    Eligibility,
    Reason,
)
from graphmine_stream.hints.settings import HintSettings
from graphmine_stream.hints.url_patterns import (
    QUERY_PREFIX,
    format_glob_pattern,
    format_path_pattern,
    mask_numbers,
)
from graphmine_stream.hints.url_safety import ACTION_PATH_REGEX, GlobMatcher

MAX_RULES_BYTES = 8_000
_PAGE_RULES_BYTES = 2_000  # reserved for the rules that depend on the visitor's trail
_SITE_RULES_BYTES = 5_400  # the remainder is for `SiteRules.exclude_paths`
_NEVER_BYTES = 3_200
_ACTION_BYTES = 1_200
_WILDCARD_BYTES = 800  # for eligible templates and `hints.allow`

_IGNORED_LINKS = (
    "[rel~=nofollow],[download],.no-prefetch,.no-prefetch *,"
    "[onclick],[data-method],[data-turbo-method]"
)
# A pattern inherits the origin of the rules' URL, and matches any query unless it specifies one.
_NO_QUERY_CONDITION = {"href_matches": {"pathname": "/*", "search": ""}}
_SELECTOR_CONDITION = {"not": {"selector_matches": _IGNORED_LINKS}}
_QUERY_RULE_BYTES = 40  # the syntax that patterns with a query add to a rule
_ACTION_WORD_PATTERN = f"/({ACTION_PATH_REGEX})"


class Tier(StrEnum):
    """When a browser starts a prefetch. The values are those of a rule's `eagerness`."""

    CONSERVATIVE = "conservative"  # on pointer down
    MODERATE = "moderate"  # after a hover of 200 ms
    EAGER = "eager"  # after a short hover; on a phone, as soon as the link is visible
    IMMEDIATE = "immediate"


def encode_rule(tier: Tier, patterns: Sequence[str] | None, denied: Sequence[str] = ()) -> bytes:
    """Return one rule for the links that match `patterns` (None: all) and none of `denied`."""
    conditions: list[object] = [] if patterns is None else [{"href_matches": patterns}]
    conditions.append(_NO_QUERY_CONDITION)
    if patterns and QUERY_PREFIX in "".join(patterns):
        with_query = [pattern for pattern in patterns if QUERY_PREFIX in pattern]
        conditions[0] = {"href_matches": [item for item in patterns if QUERY_PREFIX not in item]}
        conditions = [{"or": [{"and": conditions}, {"href_matches": with_query}]}]
    conditions.append(_SELECTOR_CONDITION)
    if denied:
        conditions.append({"not": {"href_matches": denied}})
    return msgspec.json.encode({"eagerness": tier, "where": {"and": conditions}})


def encode_document(rules: Iterable[bytes], prerender_rule: bytes = b"") -> bytes:
    """Return the response body that holds the encoded prefetch `rules`, and any prerender rule."""
    prerender = prerender_rule and b',"prerender":[%b]' % prerender_rule
    return b'{"prefetch":[%b]%b}' % (b",".join(rules), prerender)


def render_first_tier(never: Iterable[str] = ()) -> bytes:
    """Return the rules that need no data: pointer down, less action words and the globs `never`."""
    denied = _list_static_denials(never)
    return encode_document([encode_rule(Tier.CONSERVATIVE, None, denied)] if denied else [])


class _Rule(NamedTuple):
    """The arguments of `encode_rule`."""

    tier: Tier
    patterns: Sequence[str] | None
    denied: Sequence[str] = ()


class SiteRules:
    """The rules that all pages of one host share. Immutable.

    Attributes:
        first_tier: The document that has only the pointer-down rule.
    """

    def __init__(self, rules: Sequence[_Rule]) -> None:
        self._rules = rules
        self._encoded = [b",".join(encode_rule(*rule) for rule in rules)] if rules else []
        self.first_tier = encode_document(
            encode_rule(*rule) for rule in rules if rule.tier == Tier.CONSERVATIVE
        )

    @classmethod
    def from_reasons(
        cls, pages: dict[str, Reason], templates: dict[str, Reason], settings: HintSettings
    ) -> Self:
        """`pages` and `templates` hold the host's verdicts by path, the most requested first."""
        rules: list[_Rule] = []
        covered_templates: set[str] = set()
        if denied := _list_static_denials(settings.never):
            actions = [path for path in templates if templates[path] in ACTION_REASONS] + [
                path
                for path in pages
                if pages[path] in ACTION_REASONS
                and templates.get(mask_numbers(path)) not in ACTION_REASONS
            ]
            action_patterns = _take_patterns(
                (format_path_pattern(path) for path in actions if "?" not in path), _ACTION_BYTES
            )
            rules.append(_Rule(Tier.CONSERVATIVE, None, denied + action_patterns))
            rule, covered = _build_wildcard_rule(pages, templates, settings.allow, denied)
            if rule.patterns and cls([*rules, rule]).size <= _SITE_RULES_BYTES:
                rules.append(rule)
                covered_templates = covered
        eligible_patterns = (
            format_path_pattern(path)
            for path, reason in pages.items()
            if reason in ELIGIBLE_REASONS and mask_numbers(path) not in covered_templates
        )
        free_bytes = _SITE_RULES_BYTES - cls([*rules, _Rule(Tier.MODERATE, [])]).size
        free_bytes -= _QUERY_RULE_BYTES
        if patterns := _take_patterns(eligible_patterns, free_bytes):
            rules.append(_Rule(Tier.MODERATE, patterns))
        return cls(rules)

    @property
    def size(self) -> int:
        """The bytes of a document that has only these rules."""
        return len(encode_document(self._encoded))

    def exclude_paths(self, paths: Sequence[str]) -> SiteRules:
        """Return rules under which `paths` are fetched on pointer down at the earliest."""
        patterns = list(map(format_path_pattern, paths))
        first_tier = [rule for rule in self._rules if rule.tier == Tier.CONSERVATIVE]
        hover_tier = [
            rule._replace(denied=[*rule.denied, *patterns])
            for rule in self._rules[len(first_tier) :]
        ]
        rules = SiteRules(first_tier + hover_tier)
        return rules if rules.size <= MAX_RULES_BYTES - _PAGE_RULES_BYTES else SiteRules(first_tier)

    def replace_hover_tier(self, tier: Tier) -> SiteRules:
        """Return rules under which the eligible pages have `tier`: MODERATE or EAGER."""
        return SiteRules(
            [
                rule._replace(tier=tier) if rule.tier == Tier.MODERATE else rule
                for rule in self._rules
            ]
        )

    def render_document(
        self, patterns_by_tier: dict[Tier, list[str]], prerendered: str | None = None
    ) -> bytes:
        """Return the site's rules and one more for each tier, in order, as far as they fit.

        The patterns, and the pattern `prerendered`, must match eligible pages only.
        """
        prerender_rule = encode_rule(Tier.IMMEDIATE, [prerendered]) if prerendered else b""
        rules = self._encoded.copy()
        free_bytes = _PAGE_RULES_BYTES - len(encode_document([], prerender_rule))
        for tier, patterns in patterns_by_tier.items():
            if not patterns:
                continue
            rule = encode_rule(tier, patterns)
            if len(rule) >= free_bytes:
                syntax_bytes = len(encode_rule(tier, [])) + _QUERY_RULE_BYTES + 1
                patterns = _take_patterns(patterns, free_bytes - syntax_bytes)
                rule = encode_rule(tier, patterns)
            if patterns:
                rules.append(rule)
                free_bytes -= len(rule) + 1
        return encode_document(rules, prerender_rule)


def build_site_rules(eligibility: Eligibility, settings: HintSettings) -> dict[str, SiteRules]:
    """Return the rules of each host that has a public page. The host of a log without one is ""."""
    reasons_by_host: dict[str, list[dict[str, Reason]]] = defaultdict(lambda: [{}, {}])
    for index, verdicts in enumerate(eligibility):
        for name, verdict in verdicts.items():
            host, path = split_host(name)
            reasons_by_host[host][index][path] = verdict.reason
    return {
        host: SiteRules.from_reasons(pages, templates, settings)
        for host, (pages, templates) in reasons_by_host.items()
    }


def _build_wildcard_rule(
    pages: dict[str, Reason], templates: dict[str, Reason], allow: Sequence[str], denied: list[str]
) -> tuple[_Rule, set[str]]:
    """Return the hover rule for eligible templates and `allow`, and the templates that it has."""
    eligible = {
        format_path_pattern(path): path
        for path in templates
        if templates[path] == Reason.TEMPLATE and "?" not in path
    }
    globs = [format_glob_pattern(glob, ignore_case=False) for glob in allow if "?" not in glob]
    patterns = _take_patterns([*globs, *eligible], _WILDCARD_BYTES)
    covered = {eligible[pattern] for pattern in patterns if pattern in eligible}
    allowed = GlobMatcher(allow, ignore_case=False)
    exceptions = [
        format_path_pattern(path)
        for path, reason in (templates | pages).items()
        if (reason in ACTION_REASONS or reason in HARM_REASONS)
        and "?" not in path
        and (mask_numbers(path) in covered or allowed.matches_path(path))
    ]
    return _Rule(Tier.MODERATE, patterns, denied + exceptions), covered


def _list_static_denials(never: Iterable[str]) -> list[str]:
    """Return the patterns of the action words and of `never`; none at all if they do not fit."""
    patterns = [format_glob_pattern(glob, ignore_case=True) for glob in never]
    fits = _take_patterns(patterns, _NEVER_BYTES) == patterns
    return [_ACTION_WORD_PATTERN, *patterns] if fits else []


def _take_patterns(patterns: Iterable[str], max_bytes: int) -> list[str]:
    """Return the longest prefix of `patterns` whose JSON elements fit in `max_bytes`."""
    selected = []
    for pattern in patterns:
        max_bytes -= len(msgspec.json.encode(pattern)) + 1
        if max_bytes < 0:
            break
        selected.append(pattern)
    return selected
