"""From log lines to the prefetching report and the cumulative totals."""

from collections import Counter

import pytest

from graphmine_stream.analytics.queries import FunnelSettings
from graphmine_stream.measurement.outcomes import OutcomeCounts, WaitSummary
from graphmine_stream.measurement.records import list_prefetches
from graphmine_stream.measurement.serving_history import Experiment
from graphmine_stream.measurement.totals import MAX_REPORTS_PER_CLIENT, PrefetchCounter
from graphmine_stream.sessionization.forward_references import split_closed_sessions
from tests.support.builders.log_sessions import sessionize_lines
from tests.support.builders.prefetch_logs import (
    RESPONSE_BYTES,
    START_SECOND,
    Visit,
    build_history,
    build_report,
    format_visits,
    generate_visits,
)

FUNNELS = [FunnelSettings("checkout", ("/product", "/cart"))]


def load_sessions(visits):
    return sessionize_lines(format_visits(visits).encode())[0].parts[-1]


def count_totals(*batches):
    counter = PrefetchCounter({})
    for visits in batches:
        counter.add_sessions(load_sessions(visits), build_history(holdout=0))
    return counter.totals


def get_measures(report):
    return {measure.name: measure for measure in report.comparison.measures}


def test_outcomes_by_page_and_in_total():
    visits = [
        Visit(1)
        .prefetch_page("/b")
        .prefetch_page("/gone", 404)
        .click_link("/a", is_prefetched=True),
        Visit(2).prefetch_page("/a").click_link("/a").click_link("/order/7", is_prefetched=True),
    ]
    report = build_report(visits, private_pages=["/order/7"])
    assert report.prefetches == OutcomeCounts(2, 2, 1, 3 * RESPONSE_BYTES, 0.75, 0.5)
    pages = {row.page: (row.used, row.unused, row.failed, row.wasted_bytes) for row in report.pages}
    assert pages == {"/a": (1, 1, 0, 731), "/b": (0, 1, 0, 731), "/gone": (0, 0, 1, 731)}
    assert report.pages[0].page == "/a"
    assert count_totals(visits[:1], visits[1:]) == {
        **{"prefetches:used": 2, "prefetches:unused": 2, "prefetches:failed": 1},
        **{"server_ms:used": 500, "server_ms:unused": 500, "server_ms:failed": 250},
        "wasted_bytes": 3 * RESPONSE_BYTES,
    }


def test_size_and_time_that_are_not_logged_are_null():
    visit = Visit(1).prefetch_page("/b")
    visit.lines = [line.replace(" 731 ", " - ").replace(' rt="0.25"', "") for line in visit.lines]
    assert build_report([visit]).prefetches == OutcomeCounts(0, 1, 0, None, None, None)


def test_each_click_has_at_most_one_wait_and_other_reports_are_ignored():
    visit = Visit(1).click_link("/a", 200).click_link("/b", 10, is_prefetched=True)
    visit.second += 1
    visit.send_beacon("network", 5_000, "/a").send_beacon("network", 5_000, "/never-viewed")
    visit.click_link("/a", 400).send_beacon("route", 0, "/app").send_beacon("cache", 7, "/app")
    assert build_report([visit]).waits == [
        WaitSummary("network", 2, 0.2),
        WaitSummary("prefetch", 1, 0.01),
    ]
    assert [summary.median_seconds for summary in build_report([visit], min_visitors=2).waits] == [
        *(None, None)
    ]
    waits = {key: count for key, count in count_totals([visit]).items() if "wait" in key}
    assert waits == {
        **{"waits:hints:10": 1, "waits:hints:200": 1, "waits:hints:400": 1},
        "wait_ms:hints": 610,
    }


def test_one_client_moves_neither_the_histogram_nor_the_median_nor_the_waste():
    def forge_visits(first_index):
        agents = (f"{Visit(0).agent} Build/{first_index + index}" for index in range(300))
        visits = [Visit(9_999, agent=agent).click_link("/a", 9_999_999) for agent in agents]
        for visit in visits:
            for index in range(20):
                visit.prefetch_page(f"/unused/{index}")
        return visits

    totals = count_totals(forge_visits(0), forge_visits(300))
    assert totals["waits:hints:inf"] == MAX_REPORTS_PER_CLIENT
    assert totals["wait_ms:hints"] == MAX_REPORTS_PER_CLIENT * 10_000
    before, after = (
        build_report(generate_visits(range(300)) + extra) for extra in ([], forge_visits(0))
    )
    assert after.waits[0].median_seconds == pytest.approx(before.waits[0].median_seconds, abs=0.001)
    assert after.waste == pytest.approx(before.waste, abs=0.005)
    assert before.waste == pytest.approx(1.1 / (2 + 1 / 3), abs=0.03)
    waits = [get_measures(report)["navigation_wait_seconds"] for report in (before, after)]
    assert waits[1].difference == pytest.approx(waits[0].difference, abs=0.002)


def test_comparison_of_each_measure():
    visits = generate_visits(range(300))
    report = build_report(visits, funnels=FUNNELS)
    arm_counts = Counter("holdout" if visit.get_bucket() < 5_000 else "hints" for visit in visits)
    assert (report.comparison.sessions, report.comparison.since) == (arm_counts, START_SECOND)
    wait, share, requests, conversion = report.comparison.measures
    assert wait.interval[0] < -0.3 < wait.interval[1] < -0.29
    assert wait.verdict == "hints_better"
    assert wait.message == f"Lower with hints, by {-1000 * wait.difference:.0f} ms."
    assert (share.holdout.mean, share.verdict) == (0, "hints_better")
    assert share.interval[0] < 5 / 6 < share.interval[1]
    assert requests.interval[0] < 1.1 < requests.interval[1]
    assert requests.verdict == "holdout_better"
    assert (conversion.funnel, conversion.verdict) == ("checkout", "no_difference")
    assert conversion.hints.sessions + conversion.holdout.sessions == 200


def test_too_little_data_is_stated_with_the_counts():
    wait = get_measures(build_report(generate_visits(range(8)), min_visitors=9))[
        "navigation_wait_seconds"
    ]
    assert (wait.verdict, wait.interval, wait.hints.mean) == ("too_little_data", None, None)
    assert wait.message.startswith("Too little data: each arm needs 30 visitors")
    assert f"{wait.holdout.visitors} in the holdout" in wait.message


def test_sessions_from_before_a_reload_are_excluded():
    history = build_history(holdout=0.05).record_experiment(
        Experiment("on", 0.5), START_SECOND + 60
    )
    visits = generate_visits(range(50), 0.05) + generate_visits(
        range(50, 90), 0.5, START_SECOND + 99
    )
    comparison = build_report(visits, history).comparison
    assert (comparison.excluded_sessions, sum(comparison.sessions.values())) == (50, 40)
    stopped = history.record_experiment(Experiment("off", 0.5), START_SECOND + 200)
    stopped = stopped._replace(
        periods=(
            *stopped.periods[:1],
            stopped.periods[1]._replace(end=START_SECOND + 199),
            stopped.periods[2],
        )
    )
    assert build_report(visits, stopped).comparison == comparison


def test_shadow_mode_compares_two_equal_arms():
    report = build_report(generate_visits(range(200), holdout=1), build_history("shadow"))
    assert "true difference is 0" in report.comparison.message
    verdicts = [measure.verdict for measure in report.comparison.measures]
    assert verdicts == ["no_difference", "too_little_data", "no_difference"]


@pytest.mark.parametrize(
    ("holdout", "options", "expected"),
    [
        (0.5, {"history": build_history("off")}, "off"),
        (0.5, {"history": build_history(holdout=0)}, "no_holdout"),
        (0.5, {"history": build_history(holdout=1)}, "no_holdout"),
        (0.5, {"has_split_sessions": True}, "split_sessions"),
        (1, {}, "no_prefetches"),
    ],
)
def test_reason_why_nothing_is_compared(holdout, options, expected):
    comparison = build_report(generate_visits(range(9), holdout), **options).comparison
    assert (comparison.status, comparison.measures) == (expected, [])


def test_forward_references_do_not_repeat_a_prefetch():
    visit = Visit(1).click_link("/a", is_prefetched=True).click_link("/b")
    visit.page = "/a"
    references = split_closed_sessions(load_sessions([visit.click_link("/c")]))
    assert (references.size, len(list_prefetches(references).pages)) == (2, 1)
