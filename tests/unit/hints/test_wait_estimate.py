"""`estimate_wait` on worked examples, and the rule matching behind it."""

import numpy as np
import pytest

from graphmine_stream.datatypes.attributes import UNKNOWN_SERVER_MS, Browser, Device
from graphmine_stream.hints.delivery import HintRenderer
from graphmine_stream.hints.evaluation.rule_matching import RuleMatcher
from graphmine_stream.hints.evaluation.wait import Latency, estimate_wait
from graphmine_stream.hints.rules import Tier, encode_document, encode_rule, render_first_tier
from graphmine_stream.hints.url_patterns import format_glob_pattern, format_path_pattern
from tests.support.builders.hints import build_policy, build_window, repeat_session

# From "/", 90% go to /a. The other four links are too rare to be hinted, or to be public.
TRAINING = repeat_session(36, "/", "/a") + [
    (100 + i, ["/", f"/rare-{'bcde'[i]}"]) for i in range(4)
]


def run_estimate(pages, device=Device.DESKTOP, settings=None, latency=None, **columns):
    """Score one session of `pages`. Returns the estimate, and its rule sets by name."""
    window = build_window([*TRAINING, (999, pages)])
    log = window.parts[0]
    scored = log.slice_sessions(len(TRAINING), log.size)
    columns = {"seconds": 10 * np.arange(len(pages)), "device": [device]} | columns
    scored = scored._replace(
        **{name: np.array(values, getattr(scored, name).dtype) for name, values in columns.items()}
    )
    log = log.concatenate_all([log.slice_sessions(0, len(TRAINING)), scored])
    private_pages = {pages[-1] for _, pages in TRAINING[36:]}
    policy = build_policy(TRAINING, private_pages=private_pages, **settings or {})
    renderer = HintRenderer(policy, frozenset())
    estimate = estimate_wait(log, scored, window.names, renderer, latency or Latency())
    return estimate, estimate and {item.name: item for item in estimate.rule_sets}


def list_savings(rule_sets):
    return [item.saved_ms for item in rule_sets.values()]


def test_mouse_gets_the_head_start_of_each_tier():
    _, rule_sets = run_estimate(["/", "/a"])
    assert list(rule_sets) == ["conservative", "moderate", "eager", "delivered"]
    assert list_savings(rule_sets) == [105, 203, 333, 400]
    # One click in two page views crosses three of the four other links.
    unused = [item.unused_per_view for item in rule_sets.values()]
    assert unused == pytest.approx([0, 0.15 * 3 / 2, 3 / 2, 0])


def test_touch_gets_only_the_press_from_static_rules():
    _, rule_sets = run_estimate(["/", "/a"], Device.MOBILE)
    assert list_savings(rule_sets) == [105, 105, 105, 400]
    assert {item.unused_per_view for item in rule_sets.values()} == {0}


def test_wrong_hint_is_an_unused_prefetch():
    delivered = run_estimate(["/", "/rare-b"], Device.MOBILE)[1]["delivered"]
    assert delivered[1:] == (105, 0.5, 0.5)


def test_saving_is_limited_by_logged_server_time():
    estimate, rule_sets = run_estimate(
        ["/", "/a"],
        latency=Latency(network_ms=20),
        server_ms=[UNKNOWN_SERVER_MS, 130],
        browser=[Browser.FIREFOX],
    )
    assert list_savings(rule_sets) == [105, 150, 150, 150]
    assert (estimate.logged_time_share, estimate.default_server_ms) == (0.5, 130)
    assert (estimate.mean_wait_ms, estimate.chromium_share) == (150, 0)


def test_expired_prefetch_is_unused():
    delivered = run_estimate(["/", "/a"], Device.MOBILE, seconds=[0, 301])[1]["delivered"]
    assert (delivered.saved_ms, delivered.unused_per_view) == (105, 0.5)


def test_click_uses_the_rules_of_its_parent():
    estimate, rule_sets = run_estimate(
        ["/", "/rare-b", "/a"], Device.MOBILE, parent_distance=[0, 1, 2]
    )
    assert estimate.click_count == 2
    assert rule_sets["delivered"][1:3] == ((105 + 400) / 2, 0)


def test_link_with_a_query_saves_nothing():
    assert list_savings(run_estimate(["/", "/a?"])[1]) == [0, 0, 0, 0]


def test_denied_page_saves_nothing_under_delivered_rules():
    _, rule_sets = run_estimate(["/", "/a"], settings={"never": ("/A",)})
    assert list_savings(rule_sets) == [105, 203, 333, 0]


def test_sessions_without_a_click_have_no_estimate():
    assert run_estimate(["/"])[0] is None


PATHS = frozenset({"/", "/a+b", "/aab", "/x:y", "/item/7", "/item/new", "/Log-Out", "/a?p=1"})


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        (format_path_pattern("/a+b"), {"/a+b"}),
        (format_path_pattern("/x:y"), {"/x:y"}),
        (format_path_pattern("/item/<number>"), {"/item/7"}),
        (format_glob_pattern("/ITEM/*", ignore_case=True), {"/item/7", "/item/new"}),
        (format_path_pattern("/a"), set()),
    ],
)
def test_pattern_selects_its_links(pattern, expected):
    document = encode_document([encode_rule(Tier.EAGER, [pattern])])
    tiers = RuleMatcher(PATHS).match_document(document, PATHS)
    assert tiers == dict.fromkeys(Tier, frozenset()) | {Tier.EAGER: expected}


def test_first_tier_omits_actions_and_queries():
    tiers = RuleMatcher(PATHS).match_document(render_first_tier(["/item/*"]), PATHS)
    assert tiers[Tier.CONSERVATIVE] == {"/", "/a+b", "/aab", "/x:y"}
