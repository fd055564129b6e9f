"""The size and the exceptions of speculation rules, and the waste budget."""

import copy
import json
import random

import numpy as np
import pytest

from graphmine_stream.datatypes.attributes import Device
from graphmine_stream.hints.delivery import HintRenderer
from graphmine_stream.hints.eligibility import Reason
from graphmine_stream.hints.policy import HintPolicy
from graphmine_stream.hints.rules import SiteRules, Tier, render_first_tier
from graphmine_stream.hints.settings import HintSettings
from graphmine_stream.hints.url_patterns import format_path_pattern
from tests.support.builders.hints import build_policy, build_window, repeat_session


def parse_rules(body):
    """Return (eagerness, patterns or None, denied patterns) for each rule."""
    rules = []
    for rule in json.loads(body)["prefetch"]:
        first, *_, last = rule["where"]["and"]
        patterns = first["href_matches"] if isinstance(first["href_matches"], list) else None
        rules.append((rule["eagerness"], patterns, last["not"].get("href_matches", [])))
    return rules


def list_immediate_paths(renderer, trail, device=Device.UNKNOWN):
    rules = parse_rules(renderer.render_rules(tuple(trail), "", True, device))
    return next((patterns for tier, patterns, _ in rules if tier == "immediate"), [])


@pytest.mark.parametrize("name_length", [1, 60, 240])
@pytest.mark.parametrize("never_count", [0, 100, 1_000])
def test_document_stays_under_8_kb(name_length, never_count):
    reasons = [Reason.LANDINGS, Reason.REDIRECTS, Reason.FAILING]
    pages = {f"/{'a/' * name_length}{number}": reasons[number % 3] for number in range(3_000)}
    settings = HintSettings(allow=("/*",), never=tuple(f"/no/{n}/*" for n in range(never_count)))
    site_rules = SiteRules.from_reasons(pages, {}, settings)
    for failing_count in (0, 1, 500):
        body = site_rules.exclude_paths(list(pages)[:failing_count]).render_document(
            {Tier.IMMEDIATE: list(pages)[:20], Tier.EAGER: list(pages)[20:43]}
        )
        assert len(body) <= 8_000
        rules = parse_rules(body)
        assert "immediate" in [tier for tier, _, _ in rules]
        # The exceptions to `allow` do not fit, so no rule may have that wildcard.
        assert not any("(" in pattern for _, patterns, _ in rules for pattern in patterns or ())


@pytest.mark.parametrize("name_length", [1, 60, 240])
def test_document_with_queries_and_a_prerender_rule_stays_under_8_kb(name_length):
    paths = [f"/{'a/' * name_length}?p={number}" for number in range(3_000)]
    site_rules = SiteRules.from_reasons(dict.fromkeys(paths, Reason.LANDINGS), {}, HintSettings())
    patterns = list(map(format_path_pattern, paths))
    tiers = {Tier.IMMEDIATE: patterns[:20], Tier.EAGER: patterns[20:43]}
    body = site_rules.exclude_paths(paths[:1]).render_document(tiers, patterns[0])
    assert len(body) <= 8_000 and json.loads(body).keys() == {"prefetch", "prerender"}


def test_first_tier_is_omitted_if_never_does_not_fit():
    assert parse_rules(render_first_tier(f"/no/{number}/*" for number in range(1_000))) == []


def test_withheld_page_is_an_exception_to_its_template():
    pages = {"/item/1": Reason.LANDINGS, "/item/2": Reason.FAILING, "/sair": Reason.REDIRECTS}
    site_rules = SiteRules.from_reasons(pages, {"/item/<number>": Reason.TEMPLATE}, HintSettings())
    first_tier, hover_tier = parse_rules(site_rules.exclude_paths(["/item/3"]).render_document({}))
    assert first_tier[2][1:] == ["/sair"]
    assert (hover_tier[1], hover_tier[2][1:]) == (["/item/([0-9]+)"], ["/item/2", "/item/3"])


def test_failing_page_is_named_only_if_it_is_eligible():
    token_path = "/r/9f86d081884c7d659a2feaa0c55ad015"
    policy = build_policy(repeat_session(9, "/", "/a", token_path))
    body = HintRenderer(policy, {"/a", token_path}).render_rules(("/",), "", True, Device.MOBILE)
    assert [denied for tier, _, denied in parse_rules(body) if tier == "moderate"] == [["/a"]]


@pytest.mark.parametrize(
    ("page", "device", "expected"),
    [
        ("/rare", Device.DESKTOP, "eager"),
        ("/unknown", Device.DESKTOP, "eager"),
        ("/", Device.DESKTOP, "moderate"),
        ("/rare", Device.MOBILE, "moderate"),
    ],
)
def test_short_hover_covers_all_eligible_links_of_a_page_with_few_clicks(page, device, expected):
    policy = build_policy(repeat_session(100, "/", "/a") + repeat_session(9, "/rare", "/a"))
    body = HintRenderer(policy, set()).render_rules((page,), "", True, device)
    tier, patterns, _ = parse_rules(body)[1]
    assert (tier, sorted(patterns)) == (expected, ["/", "/a", "/rare"])


def test_unknown_host_gets_only_the_first_tier():
    renderer = HintRenderer(build_policy(repeat_session(9, "a.test\t/", "a.test\t/a")), set())
    assert renderer.render_rules(("/",), "b.test", True, Device.DESKTOP) == render_first_tier()


def generate_sessions(count, seed):
    """Return two-page sessions from 30 pages, each with its own distribution of successors."""
    generator = random.Random(seed)
    return [
        (client, [f"/from/{source}", *generator.choices(["/a", "/b", "/c"], [source, 9, 5])])
        for client, source in enumerate(generator.choices(range(30), k=count))
    ]


def measure_waste(renderer, sessions, device=Device.UNKNOWN):
    """Return the unused immediate prefetches per page view."""
    unused_paths = [
        path
        for _, (source, target) in sessions
        for path in list_immediate_paths(renderer, [source], device)
        if path != target
    ]
    return len(unused_paths) / (2 * len(sessions))


@pytest.mark.parametrize("max_waste", [0, 0.1, 0.25, 0.5])
def test_waste_on_new_sessions_is_near_the_budget(max_waste):
    renderer = HintRenderer(build_policy(generate_sessions(4_000, 1), max_waste=max_waste), set())
    waste = measure_waste(renderer, generate_sessions(4_000, 2))
    assert 0.7 * max_waste <= waste <= 1.1 * max_waste


def test_touch_screens_get_more_of_the_budget():
    window = build_window(generate_sessions(4_000, 1))
    devices = np.resize(np.array([Device.DESKTOP, Device.MOBILE], np.uint8), 4_000)
    window = copy.replace(window, parts=(window.parts[0]._replace(device=devices),))
    policy = HintPolicy.from_window(window, np.ones(window.names.size, bool), HintSettings(), 5)
    desktop, mobile = (
        measure_waste(HintRenderer(policy, set()), generate_sessions(4_000, 2), device)
        for device in (Device.DESKTOP, Device.MOBILE)
    )
    assert 2 * desktop < mobile
    assert (desktop + mobile) / 2 == pytest.approx(0.25, abs=0.03)


@pytest.mark.parametrize(("threshold", "expected"), [(0.2, ["/a", "/b"]), (0.5, ["/a"]), (0.9, [])])
def test_immediate_probability_replaces_the_budget(threshold, expected):
    sessions = repeat_session(70, "/", "/a") + repeat_session(30, "/", "/b", first_client=70)
    policy = build_policy(sessions, immediate_probability=threshold, max_waste=0)
    assert list_immediate_paths(HintRenderer(policy, set()), ["/"]) == expected
