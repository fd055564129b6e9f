"""The window's limits, site graph, page groups and privacy threshold."""

from collections import Counter
from random import Random

import numpy as np
import pytest

from graphmine_stream.datatypes.graph import SiteGraph
from graphmine_stream.datatypes.sessions import ClosedSessions
from graphmine_stream.mining.partition.batch import mine_in_partitions
from graphmine_stream.mining.pattern_set import PatternQuery
from graphmine_stream.mining.settings import MiningSettings
from graphmine_stream.pipeline.ingest import Pipeline
from graphmine_stream.pipeline.snapshot_builder import SnapshotBuilder
from graphmine_stream.sessionization.settings import SessionSettings
from graphmine_stream.settings import Duration
from graphmine_stream.windowing.graph_builder import StaticGraph
from graphmine_stream.windowing.settings import WindowSettings
from tests.support.builders.arrays import get_counts_by_path
from tests.support.builders.requests import (
    NOW_SECONDS,
    START_SECONDS,
    build_batch,
    count_sessions,
    generate_requests,
    get_named_arcs,
)
from tests.support.reference import mining as reference
from tests.support.reference.sessionization import Request

NO_THRESHOLD = MiningSettings(min_support=0, min_count=1)


def build_visits(pages, visitors, hour=0, host="shop.example"):
    """Return requests in which each visitor views `pages`, each referred by the previous one."""
    return [
        Request(
            START_SECONDS + hour * 3_600 + step,
            visitor,
            page,
            *((pages[step - 1], host) if step else ()),
        )
        for visitor in visitors
        for step, page in enumerate(pages)
    ]


def build_unique_visits(visitor_count, hour):
    """Return requests in which each visitor goes from /a to a page that nobody else views."""
    return [
        request
        for visitor in range(visitor_count)
        for request in build_visits(["/a", f"/{hour:02}/{visitor:02}"], [visitor], hour)
    ]


def build_single_views(count):
    return [Request(START_SECONDS + index, index, f"/{index}") for index in range(count)]


def create_pipeline(find_template=None, **window_settings):
    return Pipeline(
        SessionSettings(drop_bots=False), WindowSettings(**window_settings), find_template
    )


def ingest_and_close(pipeline, requests, hour=0):
    """Close the sessions of `requests`, and set event time to the end of `hour`."""
    pipeline.ingest_batch(build_batch(requests), "", NOW_SECONDS)
    pipeline.close_all_sessions()
    pipeline.clock.time_ms = (START_SECONDS + hour * 3_600 + 3_599) * 1000
    pipeline.advance_time({}, False, NOW_SECONDS)
    return pipeline


def get_pattern_counts(snapshot):
    patterns = snapshot.patterns.get_patterns(snapshot.patterns.select_nodes(PatternQuery()))
    return {pattern.path: pattern.count for pattern in patterns}


def mine_and_verify(pipeline, builder):
    builder.mine_partitions(pipeline.freeze_window())
    return builder.build_snapshot(pipeline.freeze_window())


def learn_arcs(requests, **site_options):
    window = ingest_and_close(create_pipeline(), requests).freeze_window()
    snapshot = SnapshotBuilder(NO_THRESHOLD, 1, **site_options).build_snapshot(window)
    return get_named_arcs(snapshot.window)


def test_new_arc_is_counted_in_previously_mined_partitions():
    pipeline = create_pipeline(partition_size=20)
    builder = SnapshotBuilder(MiningSettings(min_support=0.5), 1)
    ingest_and_close(pipeline, build_visits(["/a", "/b", "/c"], range(100)))
    assert ("/a", "/c") not in get_pattern_counts(mine_and_verify(pipeline, builder))
    ingest_and_close(pipeline, build_visits(["/a", "/c"], [100]))
    assert get_pattern_counts(builder.build_snapshot(pipeline.freeze_window()))["/a", "/c"] == 101
    assert get_pattern_counts(mine_and_verify(pipeline, builder))["/a", "/c"] == 101


def test_own_host_needs_evidence_from_five_visitors_or_configuration():
    external = [
        Request(START_SECONDS, 9, "/x"),
        Request(START_SECONDS + 1, 9, "/y", "/", "search.example"),
    ]
    pages = ["/a", "/b"]
    assert ("/x", "/y") in learn_arcs(build_visits(pages, range(4)) + external)
    assert learn_arcs(build_visits(pages, range(5)) + external) == {("/a", "/b")}
    assert learn_arcs(build_visits(pages, [1]) + external, hosts=("Shop.Example",)) == {
        ("/a", "/b")
    }


def test_root_referrer_is_no_evidence_of_own_host():
    from_search = build_visits(["/", "/b"], range(50), host="search.example")
    assert learn_arcs(from_search + build_visits(["/a", "/c"], range(50, 55))) == {("/a", "/c")}


@pytest.mark.parametrize("hosts", [(), ("www.shop.example", "shop.example", "blog.example")])
def test_referrer_matches_logged_host_with_or_without_www(hosts):
    first, second, third = (f"shop.example\t/{page}" for page in "abc")
    requests = build_visits([first, second], [1], host="www.shop.example")
    requests += build_visits([first, third], [2], host="blog.example")
    assert learn_arcs(requests, hosts=hosts) == {(first, second)}


def test_static_graph_applies_to_every_host():
    requests = build_visits(["/a", "/b", "/c"], [1])
    requests += build_visits(["h\t/a", "h\t/b", "h\t/c"], [2])
    static_graph = StaticGraph([("/a", "/c"), ("/c", "/unseen")])
    assert learn_arcs(requests, static_graph=static_graph) == {("/a", "/c"), ("h\t/a", "h\t/c")}


def test_groups_are_mined_while_window_stores_concrete_pages():
    pipeline = create_pipeline(lambda name: "/p/:id" if name.startswith("/p/") else None)
    for visitor in range(5):
        pages = ["/a", f"/p/{visitor}", f"/p/{visitor}0", "/cart"]
        ingest_and_close(pipeline, build_visits(pages, [visitor]))
    snapshot = SnapshotBuilder(MiningSettings(), 5).build_snapshot(pipeline.freeze_window())
    assert get_pattern_counts(snapshot)["/a", "/p/:id", "/cart"] == 5
    assert ("/a", "/p/3", "/p/30", "/cart") in count_sessions(snapshot.window)


def test_page_is_public_only_while_window_has_enough_clients():
    pipeline, builder = create_pipeline(duration=Duration("2h")), SnapshotBuilder(NO_THRESHOLD, 3)
    visitors_of_one_client = [1 + (user_agent << 32) for user_agent in range(9)]
    requests = build_visits(["/a", "/reset/token"], visitors_of_one_client)
    ingest_and_close(pipeline, requests + build_visits(["/a"], [2, 3]))
    assert get_pattern_counts(mine_and_verify(pipeline, builder)) == {("/a",): 11}
    ingest_and_close(pipeline, build_visits(["/a"], [2, 3], hour=3), hour=3)
    assert get_pattern_counts(mine_and_verify(pipeline, builder)) == {}


@pytest.mark.parametrize("partition_size", [7, 1_000])
def test_snapshot_above_max_candidates_is_exact_for_its_reported_threshold(partition_size):
    crawled_pages = [f"/{page}" for page in range(40)]
    requests = build_visits(crawled_pages, range(6)) + build_visits(["/a", "/b"], range(10, 17))
    settings = MiningSettings(containment="sequence", max_candidates=1_000)
    pipeline = ingest_and_close(create_pipeline(partition_size=partition_size), requests)
    snapshot = mine_and_verify(pipeline, SnapshotBuilder(settings, 1))
    assert snapshot.patterns.min_count == 7
    assert get_pattern_counts(snapshot) == {("/a",): 7, ("/b",): 7, ("/a", "/b"): 7}


@pytest.mark.parametrize(
    ("limit", "value"),
    [("max_sessions", 25), ("max_views", 50), ("max_pages", 27), ("max_arcs", 25)],
)
def test_exceeded_limit_evicts_oldest_hours(limit, value):
    pipeline = create_pipeline(partition_size=4, **{limit: value})
    for hour in range(6):
        ingest_and_close(pipeline, build_unique_visits(10, hour), hour)
    hours = {int(pages[1].split("/")[1]) for pages in count_sessions(pipeline.freeze_window())}
    assert hours == {4, 5}
    assert pipeline.get_stats().window_sessions == 20
    assert pipeline.get_stats().limits_reached[f"window.{limit}"] == 4


def test_highest_evicting_cutoff_survives_a_restart_with_a_longer_window():
    pipeline = create_pipeline(duration=Duration("2h"))
    for hour in (0, 2, 4):
        ingest_and_close(pipeline, build_visits(["/a"], [1], hour), hour)
    restored = create_pipeline(duration=Duration("9h"))
    restored.restore_state(*pipeline.export_state())
    assert not ingest_and_close(restored, [], 5).freeze_window().overlaps_evicted
    ingest_and_close(restored, build_visits(["/b"], [2], 0), 5)
    assert restored.freeze_window().overlaps_evicted


def test_single_hour_above_limit_retains_its_newest_sessions():
    pipeline = ingest_and_close(create_pipeline(max_sessions=100), build_single_views(300))
    expected = Counter((f"/{index}",) for index in range(210, 300))
    assert count_sessions(pipeline.freeze_window()) == expected


def test_full_name_table_rejects_and_counts_new_pages():
    pipeline = create_pipeline(max_pages=8)
    pipeline.ingest_batch(build_batch(build_single_views(11)), "", NOW_SECONDS)
    batch = build_batch(build_visits(["/new", "/1"], [20]))
    accepted = pipeline.ingest_batch(batch, "", NOW_SECONDS)
    assert (pipeline.names.get_strings(accepted.page), accepted.referrer.tolist()) == (["/1"], [-1])
    assert pipeline.get_stats().limits_reached["new_pages_refused"] == 1


def test_evicted_pages_and_arcs_release_memory_and_checkpoint_space():
    pipeline, checkpoint_bytes = create_pipeline(duration=Duration("3h"), partition_size=20), []
    for hour in range(40):
        ingest_and_close(pipeline, build_unique_visits(50, hour), hour)
        _, blocks = pipeline.export_state()
        checkpoint_bytes.append(sum(block.nbytes for block in blocks.values()))
    assert pipeline.names.size <= 5 * 50 + 2
    assert max(checkpoint_bytes[25:]) <= max(checkpoint_bytes[:20])


@pytest.mark.parametrize("partition_count", [1, 3, 50])
def test_partition_algorithm_matches_reference_implementation(partition_count):
    requests = generate_requests(Random(partition_count), 200, hours=3)
    window = ingest_and_close(create_pipeline(), requests, hour=3).freeze_window()
    sessions = ClosedSessions.concatenate_all(window.parts).sessions
    graph = SiteGraph.from_sessions(sessions)
    trie = mine_in_partitions(sessions, graph, 9, MiningSettings(max_length=3), partition_count)
    page_lists = [pages.tolist() for pages in np.split(sessions.pages, sessions.offsets[1:-1])]
    arcs = reference.collect_arcs(page_lists)
    expected = reference.find_frequent_patterns(page_lists, 9, arcs=arcs, max_length=3)
    assert get_counts_by_path(trie) == expected
