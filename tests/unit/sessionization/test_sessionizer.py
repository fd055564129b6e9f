"""Session boundaries, request order, prefetches, bot heuristics and the limits on open sessions."""

from collections import Counter
from random import Random

import numpy as np
import pytest

from graphmine_stream.datatypes.sessions import Sessions
from graphmine_stream.pipeline.ingest import Pipeline
from graphmine_stream.sessionization.boundaries import MAX_AUXILIARY_COUNT
from graphmine_stream.sessionization.forward_references import split_forward_references
from graphmine_stream.sessionization.ordering import MAX_PRESORTED_COUNT
from graphmine_stream.sessionization.settings import SessionSettings
from graphmine_stream.settings import Duration
from graphmine_stream.windowing.settings import WindowSettings
from tests.support.builders.requests import (
    NOW_SECONDS,
    START_SECONDS,
    build_batch,
    count_sessions,
    generate_requests,
    ingest_with_restarts,
)
from tests.support.reference import sessionization as reference
from tests.support.reference.sessionization import Request


def run_sessionizer(requests, **settings):
    """Return the sessions of `requests` as a multiset, and the number of sessions by verdict."""
    pipeline = Pipeline(SessionSettings(**settings), None)
    pipeline.ingest_batch(build_batch(requests), "", NOW_SECONDS)
    pipeline.close_all_sessions()
    return count_sessions(pipeline.freeze_window()), pipeline.get_stats().sessions


def build_requests(*rows):
    """Return one visitor's requests from rows of (seconds, page, referrer, host, kind)."""
    return [Request(START_SECONDS + time, 1, *fields) for time, *fields in rows]


def build_bot_signal(time, kind):
    return time, None, None, None, kind


@pytest.mark.parametrize("seed", range(30))
def test_sessions_are_independent_of_batching_streams_and_arrival_order(seed):
    rng = Random(seed)
    visitor_count = rng.choice([8, 40])
    requests = generate_requests(rng, 200, 4, visitor_count, prefetches=seed % 2)
    max_pages = rng.choice([3, 1_000])
    settings = SessionSettings(Duration("10m"), Duration("5m"), max_pages, drop_bots=False)
    pipeline = ingest_with_restarts(rng, requests, settings)
    expected = reference.split_sessions(requests, 600, max_pages)
    assert count_sessions(pipeline.freeze_window()) == Counter(map(reference.get_pages, expected))
    assert pipeline.get_stats().late_lines == pipeline.get_stats().open_sessions == 0


def test_gap_equal_to_timeout_starts_new_session():
    sessions, _ = run_sessionizer(build_requests((0, "/a"), (1_799, "/b"), (3_599, "/c")))
    assert sessions == Counter([("/a", "/b"), ("/c",)])


def test_equal_timestamps_are_ordered_by_referrer_and_then_by_name():
    requests = build_requests((0, "/a", "/z", "h"), (0, "/z"), (0, "/m"), (1, "/a"))
    assert run_sessionizer(requests)[0] == Counter([("/m", "/z", "/a")])


@pytest.mark.parametrize("step", [1, -1])
def test_requests_with_equal_time_and_names_are_ordered_by_exact_and_then_by_client(step):
    batch = build_batch(build_requests(*[(0, "/a")] * 3))
    batch.requests.flags[::step] = [True, False, False]
    batch.requests.client[::step] = [1, 3, 2]
    pipeline = Pipeline(SessionSettings(), None)
    pipeline.ingest_batch(batch, "", NOW_SECONDS)
    pipeline.close_all_sessions()
    sessions = pipeline.freeze_window().buffer
    assert (sessions.exact.tolist(), sessions.client.tolist()) == ([False], [2])


@pytest.mark.parametrize(
    ("next_request", "expected"),
    [
        ((300, None, "/b", "h", "follow-up"), ("/a", "/b")),
        ((300, "/c", "/b", "h"), ("/a", "/b", "/c")),
        ((301, "/c", "/b", "h"), ("/a", "/c")),
        ((9, "/c", "/b", "h", "prefetch"), ("/a",)),
    ],
)
def test_prefetch_counts_only_as_referrer_of_ordinary_request(next_request, expected):
    requests = build_requests((0, "/a"), (0, "/b", "/a", "h", "prefetch"), next_request)
    assert run_sessionizer(requests)[0] == Counter([expected])


@pytest.mark.parametrize(
    ("rows", "verdict"),
    [
        ([build_bot_signal(0, "robots.txt"), (60, "/a")], "robots_txt"),
        ([build_bot_signal(0, "robots.txt"), (1_800, "/a")], "kept"),
        ([(0, "/login"), build_bot_signal(2, "login")], "login_guessing"),
        (
            [
                (0, "/login"),
                *(build_bot_signal(time, "login") for time in (20, 40)),
                (60, "/account"),
            ],
            "kept",
        ),
        (
            [(0, "/login"), *(build_bot_signal(time, "login") for time in range(20, 120, 20))],
            "login_guessing",
        ),
        ([(index // 3, f"/{index}") for index in range(20)], "inhuman_pace"),
        ([(index, f"/{index}") for index in range(200)], "kept"),
    ],
)
def test_bot_heuristics_classify_session(rows, verdict):
    sessions, verdict_counts = run_sessionizer(build_requests(*rows))
    assert verdict_counts == {verdict: 1}
    assert bool(sessions) == (verdict == "kept")
    assert run_sessionizer(build_requests(*rows), drop_bots=False)[1] == {"kept": 1}


@pytest.mark.parametrize("page_format", ["/status", "/page-{}"])
def test_continuously_active_visitor_has_bounded_state(page_format):
    pipeline = Pipeline(SessionSettings(max_pages=100), None)
    for hour in range(48):
        times = range(hour * 3_600, (hour + 1) * 3_600, 5)
        requests = build_requests(*((time, page_format.format(time)) for time in times))
        pipeline.ingest_batch(build_batch(requests), "", NOW_SECONDS + hour * 60)
        pipeline.advance_time({"": 1}, True, NOW_SECONDS + hour * 60)
    assert pipeline.open_request_count < 2_000
    pipeline.close_all_sessions()
    view_count = sum(map(len, count_sessions(pipeline.freeze_window()).elements()))
    assert view_count == (1 if page_format == "/status" else 48 * 720)


@pytest.mark.parametrize("kind", ["asset", "post", "failed", "prefetch"])
def test_other_requests_of_an_endless_session_have_bounded_state(kind):
    pipeline, page = (
        Pipeline(SessionSettings(), None),
        "/x" if kind in ("failed", "prefetch") else None,
    )
    for hour in range(24):
        times = range(hour * 3_600, (hour + 1) * 3_600, 5)
        rows = [(time, page, "/status", "h", kind) for time in times] + [
            (time, "/status") for time in times
        ]
        pipeline.ingest_batch(
            build_batch(build_requests(*sorted(rows, key=lambda row: row[0]))),
            "",
            NOW_SECONDS + hour * 60,
        )
        pipeline.advance_time({"": 1}, True, NOW_SECONDS + hour * 60)
    assert pipeline.open_request_count < MAX_AUXILIARY_COUNT + 3_000
    pipeline.close_all_sessions()
    assert len(pipeline.freeze_window().buffer.event_page) == (MAX_AUXILIARY_COUNT if page else 0)


def test_sessions_above_max_open_close_early_without_loss():
    pipeline = Pipeline(SessionSettings(max_open=50), WindowSettings())
    requests = [Request(START_SECONDS + visitor, visitor, "/a") for visitor in range(200)]
    pipeline.ingest_batch(build_batch(requests), "", NOW_SECONDS)
    pipeline.advance_time({"": 0}, True, NOW_SECONDS)
    stats = pipeline.get_stats()
    assert 30 < stats.open_sessions <= 50
    assert stats.window_sessions == stats.limits_reached["sessions.max_open"]
    assert stats.window_sessions == 200 - stats.open_sessions


def test_recent_pages_are_the_last_pages_of_the_latest_session():
    pipeline = Pipeline(SessionSettings(), None)
    rows = [(0, "/old"), (5_002, "/c"), (5_000, "/a"), (5_001, "/b"), (5_003, "/c")]
    pipeline.ingest_batch(build_batch(build_requests(*rows)), "", NOW_SECONDS)
    for max_length, expected in ((2, ["/b", "/c"]), (8, ["/a", "/b", "/c"])):
        recent = pipeline.get_recent_pages(np.array([1, 2], np.uint64), max_length)
        assert pipeline.names.get_strings(recent.pages) == expected
        assert recent.lengths.tolist() == [len(expected), 0]


@pytest.mark.parametrize("seed", range(5))
def test_forward_references_match_reference_implementation(seed):
    rng = Random(seed)
    walks = [[rng.randrange(6) for _ in range(rng.randrange(14))] for _ in range(200)]
    pages = np.array([page for walk in walks for page in walk], np.int32)
    lengths = np.array([len(walk) for walk in walks])
    result = split_forward_references(Sessions.from_lengths(pages, lengths))
    paths = [tuple(path.tolist()) for path in np.split(result.pages, result.offsets[1:-1])]
    assert paths == [path for walk in walks for path in reference.find_forward_references(walk)]


def test_forward_references_inherit_the_columns_of_their_session():
    pipeline = Pipeline(SessionSettings(split="forward-references"), None)
    requests = build_requests(*enumerate(["/a", "/b", "/a", "/c"]))
    requests.append(Request(START_SECONDS + 9, 2, "/d"))
    pipeline.ingest_batch(build_batch(requests), "", NOW_SECONDS)
    pipeline.close_all_sessions()
    window = pipeline.freeze_window()
    assert count_sessions(window) == Counter([("/a", "/b"), ("/a", "/c"), ("/d",)])
    sessions = window.buffer
    rows = zip(
        sessions.client, sessions.start - START_SECONDS, sessions.end - START_SECONDS, strict=True
    )
    assert sorted(rows) == [(1, 0, 3), (1, 0, 3), (2, 9, 9)]


@pytest.mark.parametrize("view_count", range(MAX_PRESORTED_COUNT - 1, MAX_PRESORTED_COUNT + 2))
def test_shuffled_session_is_ordered_on_both_sides_of_the_presort_limit(view_count):
    pages = tuple(f"/{index:03}" for index in range(view_count))
    requests = build_requests(*((index // 2, page) for index, page in enumerate(pages)))
    Random(view_count).shuffle(requests)
    assert run_sessionizer(requests, drop_bots=False)[0] == Counter([pages])
