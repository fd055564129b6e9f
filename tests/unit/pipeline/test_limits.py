"""Who bears the cost when a limit is reached, and how it is reported."""

import itertools
from collections import Counter

import pytest

from graphmine_stream.pipeline.budgets import Budgets
from graphmine_stream.pipeline.ingest import Pipeline
from graphmine_stream.sessionization.eviction import BYTES_PER_REQUEST
from graphmine_stream.sessionization.settings import SessionSettings
from graphmine_stream.settings import ByteSize, Duration
from graphmine_stream.windowing.settings import WindowSettings
from tests.support.builders.requests import NOW_SECONDS, START_SECONDS, build_batch, count_sessions
from tests.support.checkpointed_pipeline import CheckpointedPipeline, list_hour_sessions
from tests.support.reference.sessionization import Request

HOST, FLOOD_CLIENT, FLOOD_START = "shop.example", 4_000_000_000, START_SECONDS + 7_200


def create_visitor(client, agent):
    return agent << 32 | client


def create_pipeline(max_open=None, memory_bytes=4 << 30, **window_settings):
    session_settings = SessionSettings(drop_bots=False, max_open=max_open)
    return Pipeline(session_settings, WindowSettings(**window_settings), memory_bytes=memory_bytes)


def ingest_requests(pipeline, requests, batch_size=5_000):
    """Ingest `requests`, which are in time order, and enforce the limits after each batch."""
    for batch in itertools.batched(requests, batch_size, strict=False):
        pipeline.ingest_batch(build_batch(batch), "", NOW_SECONDS)
        pipeline.clock.time_ms = batch[-1].time * 1000
        pipeline.advance_time({}, False, NOW_SECONDS)


def close_sessions(pipeline):
    pipeline.close_all_sessions()
    pipeline.advance_time({}, False, NOW_SECONDS)
    return count_sessions(pipeline.freeze_window())


def store_sessions(pipeline, session_count):
    """Store sessions of distinct clients on 200 pages, and return them."""
    requests = (
        Request(START_SECONDS + step, client, page, *(("/", HOST) if step else ()))
        for step in range(2)
        for client in range(session_count)
        for page in [f"/{client % 200}" if step else "/"]
    )
    ingest_requests(pipeline, requests)
    return close_sessions(pipeline)


def get_reported_keys(pipeline):
    limits = pipeline.get_stats().active_limits.values()
    assert all(limit.key in limit.message for limit in limits)
    return {limit.key for limit in limits}


@pytest.mark.slow
def test_flood_of_long_referrers_evicts_no_stored_session():
    pipeline = create_pipeline()
    stored = store_sessions(pipeline, 20_000)
    flood = (
        Request(FLOOD_START + index // 1_000, FLOOD_CLIENT, "/", f"/{index:02000}", "spam.example")
        for index in range(400_000)
    )
    ingest_requests(pipeline, flood)
    assert stored.total() == 20_000 and close_sessions(pipeline) >= stored
    assert pipeline.names.data.nbytes < 10_000_000
    assert get_reported_keys(pipeline) == {"window.max_pages"}


FLOODS = {
    "referrers": lambda index: ("/", f"/r{index}", HOST),
    "referring hosts": lambda index: ("/", "/", f"{index}.example"),
    "pages": lambda index: (f"/p{index}",),
    "long pages": lambda index: (f"/{index:02000}",),
    "arcs": lambda index: (f"/{index % 200}", f"/{index // 200 % 200}", HOST),
}


@pytest.mark.parametrize("agent_count", [1, 30_000])
@pytest.mark.parametrize("flood", FLOODS)
def test_flood_costs_only_its_sender(flood, agent_count):
    pipeline = create_pipeline(max_pages=10_000, max_arcs=10_000)
    stored = store_sessions(pipeline, 1_000)
    requests = (
        Request(
            FLOOD_START, create_visitor(FLOOD_CLIENT, index % agent_count), *FLOODS[flood](index)
        )
        for index in range(30_000)
    )
    ingest_requests(pipeline, requests)
    close_sessions(pipeline)
    ingest_requests(pipeline, [Request(FLOOD_START + 7_200, 1, "/new", "/newer", HOST)])
    assert close_sessions(pipeline) >= stored + Counter([("/new",)])
    window = pipeline.freeze_window()
    assert window.names.get_string(window.links[-1]["source"]) == "/newer"
    assert set(pipeline.get_stats().limits_reached) <= {"client_names", "client_arcs"}
    assert f"window.max_{'arcs' if flood == 'arcs' else 'pages'}" in get_reported_keys(pipeline)


@pytest.mark.parametrize(("other_client_count", "page_count"), [(0, 19_000), (1_000, 5_000)])
def test_proxy_or_nat_loses_no_ordinary_traffic(other_client_count, page_count):
    pipeline = create_pipeline(max_pages=20_000, max_arcs=20_000)
    store_sessions(pipeline, other_client_count)
    requests = (
        Request(FLOOD_START + 10 * step, create_visitor(7, agent), page, "/", HOST)
        for step in range(3)
        for agent in range(15_000)
        for page in [f"/p{(3 * agent + step) % page_count}"]
    )
    ingest_requests(pipeline, requests)
    close_sessions(pipeline)
    assert pipeline.get_stats().window_views == 45_000 + 2 * other_client_count
    assert not pipeline.get_stats().limits_reached


def test_flood_through_a_proxy_costs_only_its_visitor():
    pipeline = create_pipeline(max_pages=10_000)
    flood = (Request(FLOOD_START, create_visitor(7, 0), f"/p{index}") for index in range(30_000))
    ingest_requests(pipeline, flood)
    ingest_requests(pipeline, [Request(FLOOD_START, create_visitor(7, 1), "/new")])
    assert close_sessions(pipeline)["/new",] == 1
    assert set(pipeline.get_stats().limits_reached) == {"client_names"}


@pytest.mark.parametrize("key", ["max_pages", "max_arcs"])
def test_sessions_are_not_evicted_for_what_eviction_does_not_free(key):
    pipeline = create_pipeline(**{key: 2_000})
    stored = store_sessions(pipeline, 1_000)
    for first_client in range(0, 6_000, 700):  # many clients, each within its share
        clients = range(first_client, first_client + 700)
        requests = (Request(FLOOD_START, client, "/", f"/r{client}", HOST) for client in clients)
        ingest_requests(pipeline, requests)
        if key == "max_arcs":
            close_sessions(pipeline)
    assert close_sessions(pipeline) >= stored
    assert f"window.{key}" not in pipeline.get_stats().limits_reached
    assert get_reported_keys(pipeline) == {f"window.{key}"}


def generate_visits(visitors, minute_count, list_other_visitors):
    """Each of `visitors` views a page every minute, followed by `list_other_visitors(minute)`."""
    for minute in range(minute_count):
        time = START_SECONDS + 60 * minute
        yield from (Request(time, visitor, f"/{minute}") for visitor in visitors)
        others = list_other_visitors(minute)
        for index, visitor in enumerate(others):
            yield Request(time + 60 * index // len(others), visitor, "/other")


@pytest.mark.parametrize(
    "limit", [{"max_open": 6_000}, {"memory_bytes": 100_000 * 8 * BYTES_PER_REQUEST}]
)
@pytest.mark.parametrize("other_traffic", ["bounces", "bounces beside a NAT", "flood"])
def test_active_visits_stay_whole_while_idle_sessions_close_early(limit, other_traffic):
    pipeline, minute_count = create_pipeline(**limit), 30
    has_nat, rate = "NAT" in other_traffic, 200 if "bounces" in other_traffic else 3_000
    visitors = [create_visitor(7, index) if has_nat else index for index in range(1_000)]
    if "memory_bytes" in limit:
        rate = 2_500 if rate == 200 else 6_000

    def list_other_visitors(minute):
        indexes = range(10_000 + minute * rate, 10_000 + (minute + 1) * rate)
        return (
            indexes
            if "bounces" in other_traffic
            else [create_visitor(FLOOD_CLIENT, index) for index in indexes]
        )

    ingest_requests(pipeline, generate_visits(visitors, minute_count, list_other_visitors), 500)
    assert get_reported_keys(pipeline) == {"sessions.max_open"}
    visit = tuple(f"/{minute}" for minute in range(minute_count))
    assert close_sessions(pipeline) == {visit: 1_000, ("/other",): minute_count * rate}


def test_one_visitor_that_fills_the_memory_is_closed_alone():
    pipeline = create_pipeline(memory_bytes=10_000 * 8 * BYTES_PER_REQUEST)
    ingest_requests(pipeline, (Request(START_SECONDS, client, "/a") for client in range(1_000)))
    ingest_requests(
        pipeline, (Request(START_SECONDS + 9, FLOOD_CLIENT, "/") for _ in range(30_000))
    )
    assert set(count_sessions(pipeline.freeze_window())) == {("/",)}
    assert pipeline.open_request_count < 10_000
    pipeline.advance_time({}, False, NOW_SECONDS + 3_600)
    assert get_reported_keys(pipeline) == set()


def test_default_budgets_follow_memory_and_keep_counts_within_32_bits():
    small, large = (Budgets.from_settings(WindowSettings(), gib << 30) for gib in (1, 24))
    assert small.open_session_bytes < 1 << 29 and small.max_pages < large.max_pages
    assert large.open_session_bytes > 20_000 * 50 * 60 * BYTES_PER_REQUEST  # 20,000 lines a second
    assert 10**9 < large.max_sessions < 2**31 and large.max_views > 10**12


def test_disk_budget_evicts_oldest_hours_and_is_reported_until_the_window_is_whole(tmp_path):
    settings = {"partition_size": 10, "duration": Duration("5h")}
    with CheckpointedPipeline(tmp_path, **settings) as window:
        window.ingest_hours(6)
        window.save_checkpoint()
        assert get_reported_keys(window.pipeline) == set()
    max_bytes = ByteSize(window.pipeline.get_stats().window_bytes * 0.4)
    with CheckpointedPipeline(tmp_path, **settings, max_bytes=max_bytes) as window:
        window.ingest_hours(1)
        window.save_checkpoint()
        assert window.count_sessions() == Counter(list_hour_sessions(5) + list_hour_sessions(6))
        assert sum(path.stat().st_size for path in window.list_files()) <= max_bytes
    with CheckpointedPipeline(tmp_path, **settings) as window:
        window.ingest_hours(3)
        assert get_reported_keys(window.pipeline) == {"window.max_bytes"}
        window.ingest_hours(1)
        assert get_reported_keys(window.pipeline) == set()


@pytest.mark.parametrize("key", ["max_pages", "max_arcs"])
def test_flood_from_many_clients_evicts_no_older_hour(key):
    pipeline = create_pipeline(**{key: 30_000})
    stored = store_sessions(pipeline, 5_000)
    flood = (
        Request(FLOOD_START, 10_000 + index // 10, f"/{index % 10}", f"/r{index}", HOST)
        for index in range(33_000)
    )
    ingest_requests(pipeline, flood)
    close_sessions(pipeline)
    ingest_requests(pipeline, [Request(FLOOD_START + 7_200, 1, "/new", "/newer", HOST)])
    assert close_sessions(pipeline) >= stored + Counter([("/new",)])
    assert len(pipeline.freeze_window().links) > 30_000


def test_resent_requests_of_sessions_that_closed_early_are_counted_once():
    pipeline = create_pipeline(max_open=100)
    requests = [Request(START_SECONDS + client, client, "/a") for client in range(300)]
    ingest_requests(pipeline, requests)
    ingest_requests(pipeline, requests)
    assert close_sessions(pipeline) == {("/a",): 300}
