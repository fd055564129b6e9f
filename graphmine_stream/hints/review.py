"""Lists what a policy would prefetch and what it withholds, with the evidence."""

import math
from typing import Any

import msgspec

from graphmine_stream.datatypes.attributes import Device
from graphmine_stream.datatypes.page_names import normalize_host, split_host
from graphmine_stream.hints.delivery import HintRenderer
from graphmine_stream.hints.eligibility import ACTION_REASONS, Reason, Verdict
from graphmine_stream.hints.inference import CandidateFilter
from graphmine_stream.hints.policy import HintPolicy
from graphmine_stream.hints.rules import SiteRules, Tier
from graphmine_stream.hints.slot_vectors import SLOT_COUNT

_DENIED_REASONS = ACTION_REASONS | {Reason.NEVER, Reason.ACTION_WORD}
_PROBABILITY_DECIMALS = 4


def review_policy(
    policy: HintPolicy, limit: int, page: str | None = None, host: str | None = None
) -> dict[str, Any]:
    """Return the document of `hints --output json`, whose keys are a public format.

    `pages` has the `limit` most requested public pages, with what follows each when nothing else
    is known of the session or the device. `withheld` has as many of those that negative evidence or
    a rule withholds. A `page` path or a `host` restricts every list.

    The `rules` of a site and of a page are speculation rules that the page's HTML can embed. Like
    the daemon's, they are empty unless `hints.mode` is "on".
    """

    renderer, no_rules = HintRenderer(policy, frozenset()), SiteRules([])
    is_on = policy.settings.mode == "on"

    def is_selected_host(logged_host: str) -> bool:
        return not host or not logged_host or normalize_host(logged_host) == normalize_host(host)

    def build_page_rules(name: str) -> Any:
        logged_host, path = split_host(name)
        selection = renderer.select_hints((path,), logged_host, False, Device.UNKNOWN)
        arguments = renderer.list_patterns(selection) if is_on else ({}, None)
        return msgspec.json.decode(no_rules.render_document(*arguments))

    def select_verdicts(verdicts: dict[str, Verdict]) -> dict[str, Verdict]:
        return {
            name: verdict
            for name, verdict in verdicts.items()
            for name_host, path in [split_host(name)]
            if page in (None, path) and is_selected_host(name_host)
        }

    pages, templates = map(select_verdicts, policy.eligibility)
    withheld = [
        name
        for name, verdict in pages.items()
        if not verdict.is_eligible and verdict.reason != Reason.NO_EVIDENCE
    ]
    return {
        "immediate_probability": {
            device.name.lower(): round(value, _PROBABILITY_DECIMALS) if value < math.inf else None
            for device, value in policy.immediate_probabilities.items()
        },
        "public_pages": len(pages),
        "eligible_pages": sum(verdict.is_eligible for verdict in pages.values()),
        "withheld_pages": len(withheld),
        "sites": [
            {
                "host": logged_host or None,
                "rules": msgspec.json.decode((rules if is_on else no_rules).render_document({})),
            }
            for logged_host, rules in policy.site_rules.items()
            if is_selected_host(logged_host)
        ],
        "pages": [
            _describe_verdict(name, pages[name])
            | {"next": _list_next_pages(policy, name), "rules": build_page_rules(name)}
            for name in list(pages)[:limit]
        ],
        "withheld": [_describe_verdict(name, pages[name]) for name in withheld[:limit]],
        "templates": [_describe_verdict(*item) for item in list(templates.items())[:limit]],
    }


def _describe_verdict(name: str, verdict: Verdict) -> dict[str, Any]:
    host, path = split_host(name)
    return {
        "host": host or None,
        "page": path,
        "eligible": verdict.is_eligible,
        "reason": verdict.reason,
        "evidence": verdict.evidence._asdict(),
    }


def _list_next_pages(policy: HintPolicy, name: str) -> list[dict[str, Any]]:
    """Return the likely successors of the page `name`, whether or not they are eligible."""
    model, settings = policy.model, policy.settings
    host, path = split_host(name)
    ranked = policy.rank_pages([path], host, False)
    immediate_paths = dict(ranked[: policy.count_immediate(ranked, Device.UNKNOWN)])
    candidates = CandidateFilter(policy.is_confirmed, float(settings.min_probability), SLOT_COUNT)
    entries = []
    for next_name, probability in model.predict_trail([name], False, candidates, model.pages):
        if (verdict := policy.eligibility.pages.get(next_name)) is None:
            continue
        tier: Tier | None
        if verdict.is_eligible:
            tier = Tier.IMMEDIATE if split_host(next_name)[1] in immediate_paths else Tier.EAGER
        else:
            is_denied = verdict.reason in _DENIED_REASONS or "?" in next_name
            tier = None if is_denied else Tier.CONSERVATIVE
        entries.append(
            _describe_verdict(next_name, verdict)
            | {"probability": round(probability, _PROBABILITY_DECIMALS), "tier": tier}
        )
    return entries
