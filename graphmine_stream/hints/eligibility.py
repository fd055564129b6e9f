"""Decides which pages may be fetched before a pointer goes down on their link.

- A page is eligible only on positive evidence, and any negative evidence overrides that.
- Evidence extends across numbers, from /product/7 to /product/8, and as in `related_pages`; never
  to /product/remove.
- Every page and template named here is public, because the rules that visitors receive list them.
"""

import functools
import itertools
from collections import Counter
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from graphmine_stream.datatypes.page_names import split_host
from graphmine_stream.datatypes.sessions import ClosedSessions
from graphmine_stream.hints.evidence import (
    PageEvidence,
    count_evidence,
    discard_site_wide_caching,
    list_responses,
)
from graphmine_stream.hints.model import MAX_PAGE_COUNT, find_indices, select_most_viewed
from graphmine_stream.hints.related_pages import MIN_GROUP_PAGES, LandingGroups
from graphmine_stream.hints.settings import HintSettings
from graphmine_stream.hints.url_patterns import NUMBER_PLACEHOLDER, mask_numbers
from graphmine_stream.hints.url_safety import (
    GlobMatcher,
    UrlSafetyFilter,
    has_action_word,
    is_plain_path,
)
from graphmine_stream.primitives.array_types import NONE, BoolArray
from graphmine_stream.windowing.views import WindowView

MIN_FAILURE_COUNT = 3  # recent failures that withhold a page
MIN_ACTION_CLIENTS = 40  # clients of a page that nobody enters on, from which it is an action


class Reason(StrEnum):
    """Why a page is eligible or withheld. The values are public."""

    LANDINGS = "landings"
    CACHEABLE = "cacheable"
    ALLOWED = "allowed"
    TEMPLATE = "template"
    SECTION = "section"
    SIBLINGS = "siblings"
    NEVER = "never"
    ACTION_WORD = "action_word"
    UNSAFE_URL = "unsafe_url"
    REDIRECTS = "redirects"
    FAILING = "failing"
    SETS_COOKIE = "sets_cookie"
    AFTER_NON_GET = "after_non_get"
    NEVER_ENTERED = "never_entered"
    NO_EVIDENCE = "no_evidence"


ELIGIBLE_REASONS = frozenset(
    {
        Reason.LANDINGS,
        Reason.CACHEABLE,
        Reason.ALLOWED,
        Reason.TEMPLATE,
        Reason.SECTION,
        Reason.SIBLINGS,
    }
)
ACTION_REASONS = frozenset({Reason.REDIRECTS, Reason.NEVER_ENTERED})
"""The reasons, learned from the log, that deny a page even on pointer down."""
HARM_REASONS = frozenset({Reason.FAILING, Reason.SETS_COOKIE, Reason.AFTER_NON_GET})
"""The reasons, learned from the log, that leave a page to be fetched on pointer down."""
_UNDECIDED_REASONS = frozenset({Reason.NO_EVIDENCE, Reason.NEVER_ENTERED})
_SUSPECT_REASONS = frozenset(
    {Reason.ACTION_WORD, Reason.SETS_COOKIE, Reason.AFTER_NON_GET, Reason.NEVER}
)


class Verdict(NamedTuple):
    """The decision on a page or a template, with its evidence."""

    reason: Reason
    evidence: PageEvidence

    @property
    def is_eligible(self) -> bool:
        return self.reason in ELIGIBLE_REASONS


class Eligibility(NamedTuple):
    """Verdicts by name, the most requested first. A name includes its host if the log has one."""

    pages: dict[str, Verdict]
    templates: dict[str, Verdict]  # those that are eligible, and those that are actions


def assess_eligibility(
    sessions: ClosedSessions,
    window: WindowView,
    is_public: BoolArray,
    settings: HintSettings,
    min_visitors: int,
) -> Eligibility:
    """Classify the most requested pages of `sessions`, which are from `window`.

    `is_public` is indexed by name id, and `min_visitors` is `privacy.min_visitors`.
    """
    min_visitors = max(min_visitors, 1)
    responses = list_responses(sessions, window)
    name_ids = select_most_viewed(responses.page, MAX_PAGE_COUNT)
    names = window.names.get_strings(name_ids)
    page_indices = find_indices(name_ids, responses.page)
    _, host_indices = np.unique([split_host(name)[0] for name in names], return_inverse=True)
    responses = discard_site_wide_caching(responses, np.append(host_indices, NONE)[page_indices])
    counts = count_evidence(responses, page_indices, len(names))
    classifier = _PageClassifier(settings, min_visitors)
    evidence_by_page = dict(zip(names, map(PageEvidence._make, counts.tolist()), strict=True))
    pages = {
        name: Verdict(classifier.find_reason(split_host(name)[1], evidence), evidence)
        for name, evidence in itertools.compress(evidence_by_page.items(), is_public[name_ids])
    }

    template_by_page = {name: template for name in names if (template := _find_template(name))}
    template_sizes = Counter(template_by_page.values())
    template_names = [template for template, size in template_sizes.items() if size > 1]
    indices = {template: index for index, template in enumerate(template_names)}
    template_indices = [indices.get(template_by_page.get(name, ""), NONE) for name in names]
    keys = np.array([*template_indices, NONE], np.int32)[page_indices]
    rows = count_evidence(responses, keys, len(indices)).tolist()
    evidence_by_template = {name: PageEvidence(*rows[index]) for name, index in indices.items()}
    landed_pages = {name for name, evidence in evidence_by_page.items() if evidence.landing_clients}
    templates = _classify_templates(
        evidence_by_template, template_by_page, pages, landed_pages, classifier
    )

    def is_withheld(name: str) -> bool:
        reason = classifier.find_reason(split_host(name)[1], evidence_by_page[name])
        return reason not in ELIGIBLE_REASONS and reason != Reason.NO_EVIDENCE

    groups = LandingGroups(responses, page_indices, evidence_by_page, min_visitors, is_withheld)
    _extend_evidence(pages, templates, template_by_page, groups)
    return Eligibility(pages, templates)


def _extend_evidence(
    pages: dict[str, Verdict],
    templates: dict[str, Verdict],
    template_by_page: dict[str, str],
    groups: LandingGroups,
) -> None:
    """Replace the verdict on each of `pages` that lacks evidence, if related pages have it.

    Only a template overrides NEVER_ENTERED. A 304 does not, since a framework that derives an ETag
    from the response has already run the action.
    """
    suspects = [name for name, verdict in pages.items() if verdict.reason in _SUSPECT_REASONS]
    candidates = []
    for name, (reason, evidence) in pages.items():
        if template := templates.get(template_by_page.get(name, "")):
            if template.is_eligible and reason in _UNDECIDED_REASONS:
                pages[name] = Verdict(Reason.TEMPLATE, evidence)
        elif reason == Reason.NO_EVIDENCE:
            candidates.append(name)
    sections = groups.find_sections(candidates)
    for name in sections | groups.find_siblings(candidates, suspects):
        reason = Reason.SECTION if name in sections else Reason.SIBLINGS
        pages[name] = pages[name]._replace(reason=reason)


class _PageClassifier:
    """Applies the rules for a single page, in order of precedence."""

    def __init__(self, settings: HintSettings, min_visitors: int) -> None:
        self.min_visitors = min_visitors
        self._never = UrlSafetyFilter(settings.never)
        self._allow = GlobMatcher(settings.allow, ignore_case=False)
        # A query can turn a page into an action, so only a glob that has one allows it.
        query_globs = [glob for glob in settings.allow if "?" in glob]
        self._allow_query = GlobMatcher(query_globs, ignore_case=False)

    def find_reason(self, path: str, evidence: PageEvidence) -> Reason:
        if self._never.is_denied(path):
            return Reason.NEVER
        if reason := _check_url(path):
            return reason
        if 2 * evidence.redirects > evidence.responses:
            return Reason.REDIRECTS
        if evidence.recent_failures >= MIN_FAILURE_COUNT:
            return Reason.FAILING
        if 2 * evidence.cookie_responses > evidence.responses - evidence.entries:
            return Reason.SETS_COOKIE
        if 2 * evidence.views_after_non_get > evidence.views:
            return Reason.AFTER_NON_GET
        if evidence.landing_clients >= self.min_visitors:
            return Reason.LANDINGS
        if evidence.is_cacheable:
            return Reason.CACHEABLE
        if (self._allow_query if "?" in path else self._allow).matches_path(path):
            return Reason.ALLOWED
        if evidence.clients >= MIN_ACTION_CLIENTS and not evidence.entries:
            return Reason.NEVER_ENTERED
        return Reason.NO_EVIDENCE


@functools.lru_cache(MAX_PAGE_COUNT)  # successive fits check mostly the same pages
def _check_url(path: str) -> Reason | None:
    """Return the reason for which `path` is withheld whatever the evidence, if there is one."""
    if not is_plain_path(path):
        return Reason.UNSAFE_URL
    return Reason.ACTION_WORD if has_action_word(path) else None


def _find_template(name: str) -> str | None:
    """Return `name` with the numbers of its path masked; None if that generalizes nothing."""
    path = split_host(name)[1]
    template = mask_numbers(path)
    return None if template == path else name.removesuffix(path) + template


def _classify_templates(
    evidence_by_template: dict[str, PageEvidence],
    template_by_page: dict[str, str],
    pages: dict[str, Verdict],
    landed_pages: set[str],
    classifier: _PageClassifier,
) -> dict[str, Verdict]:
    """Return the templates that many of their pages support, and those that are actions."""
    eligible_pages = {name for name, verdict in pages.items() if verdict.is_eligible}
    eligible_counts = Counter(map(template_by_page.get, eligible_pages))
    support_counts = Counter(map(template_by_page.get, eligible_pages | landed_pages))
    harmful_counts = Counter(
        template_by_page.get(name)
        for name, verdict in pages.items()
        if verdict.reason in HARM_REASONS or verdict.reason == Reason.REDIRECTS
    )
    templates = {}
    for name, evidence in evidence_by_template.items():
        if evidence.clients < classifier.min_visitors:
            continue
        path = split_host(name)[1]
        # Some pages of a large template are always gone; each of them is withheld on its own.
        overall_evidence = evidence._replace(recent_failures=0)
        reason = classifier.find_reason(path.replace(NUMBER_PLACEHOLDER, "0"), overall_evidence)
        is_supported = support_counts[name] >= max(MIN_GROUP_PAGES, 2 * harmful_counts[name])
        if reason in ACTION_REASONS and not eligible_counts[name]:
            templates[name] = Verdict(reason, evidence)
        elif reason in ELIGIBLE_REASONS and is_supported and path != f"/{NUMBER_PLACEHOLDER}":
            templates[name] = Verdict(Reason.TEMPLATE, evidence)
    return templates
