"""The Grafana dashboard matches its generator, and its queries return data from Prometheus."""

import asyncio
import json
import math
import subprocess
import sys
import time
from pathlib import Path

import pytest

from graphmine_stream.synthetic.shop.traffic import TrafficGenerator
from tests.support.builders.hints import append_text
from tests.support.builders.prefetch_logs import DAEMON_SETTINGS, format_visits, generate_visits
from tests.support.servers.polling import wait_until
from tests.support.servers.processes import find_program, report_unavailable
from tests.support.servers.prometheus import run_promtool

GRAFANA_DIRECTORY = Path(__file__).parents[3] / "deploy/grafana"
DASHBOARD = json.loads((GRAFANA_DIRECTORY / "dashboard.json").read_text())
PANELS = [panel for parent in DASHBOARD["panels"] for panel in [parent, *parent.get("panels", [])]]
TITLES = [panel["title"] for panel in PANELS]
PREFETCHING_PANELS = PANELS[TITLES.index("Prefetching") : TITLES.index("Funnels")]
SCRIPT_DIRECTORY = Path(__file__).with_name("grafana")


def test_committed_dashboard_matches_generator():
    generated = subprocess.check_output([sys.executable, GRAFANA_DIRECTORY / "dashboard.py"])
    assert json.loads(generated) == DASHBOARD
    assert len({panel["id"] for panel in PANELS}) == len(PANELS)


def substitute_variables(query, instance):
    for name, value in {"$instance": instance, "$host": ".*", "$__rate_interval": "1m"}.items():
        query = query.replace(name, value)
    return query


def compute_frames(client, instance, title):
    """Return the frames of the panel `title` after its transformations, as in transform.cjs."""
    if not (SCRIPT_DIRECTORY / "node_modules").is_dir():
        report_unavailable(f"run `npm ci` in {SCRIPT_DIRECTORY}")
    (panel,) = (panel for panel in PANELS if panel["title"] == title)
    now, replies = time.time() - 1, {}  # Grafana evaluates a panel's queries at one time
    for target in panel["targets"]:
        query = substitute_variables(target["expr"], instance)
        replies[target["refId"]] = client.get_data("query", query=query, time=now)["result"]
    request = json.dumps({"transformations": panel.get("transformations", []), "replies": replies})
    command = [find_program("node"), SCRIPT_DIRECTORY / "transform.cjs"]
    return json.loads(subprocess.check_output(command, input=request, text=True))


def assert_no_edge_dangles(client, instance):
    """Check the site graph's fields and edges, and return the ids of its nodes."""
    frames = compute_frames(client, instance, "Site graph")
    assert [frame["refId"] for frame in frames] == ["nodes", "edges"]
    nodes, edges = (frame["rows"] for frame in frames)
    assert nodes[0].keys() >= {"id", "mainstat", "title"} and "source" not in nodes[0]
    assert edges[0].keys() >= {"id", "mainstat", "source", "target"}
    node_ids = [node["id"] for node in nodes]
    assert sorted(node_ids) == sorted({edge[key] for edge in edges for key in ("source", "target")})
    assert len({edge["id"] for edge in edges}) == len(edges)
    return node_ids


def wait_for_results(client, instance, panels):
    """Return the result of `run_panel_queries` once every query has data."""
    empty_queries = []

    def get_complete_results():
        results = run_panel_queries(client, instance, panels)
        empty_queries[:] = [query for query, series in results.items() if not series]
        return not empty_queries and results

    try:
        return wait_until(get_complete_results, 120)
    except TimeoutError:
        raise AssertionError(f"no data for {empty_queries}") from None


def run_panel_queries(client, instance, panels):
    """Run each query of `panels` as Grafana would.

    Returns {(panel title, refId): the labels of each series that has a finite value}.
    """
    results, now = {}, time.time()
    for panel in panels:
        for target in panel.get("targets", []):
            query = substitute_variables(target["expr"], instance)
            start = now if target["instant"] else now - 60
            data = client.get_data("query_range", query=query, start=start, end=now, step=1)
            results[panel["title"], target["refId"]] = [
                series["metric"]
                for series in data["result"]
                if any(math.isfinite(float(value)) for _, value in series["values"])
            ]
    return results


@pytest.mark.kafka
@pytest.mark.prometheus
@pytest.mark.slow
def test_every_query_returns_data(daemon, prometheus, kafka):
    topic = asyncio.run(kafka.create_topic())
    asyncio.run(kafka.send_messages(topic, TrafficGenerator().generate_lines(0, 60).splitlines()))
    source = {"kafka__bootstrap_servers": kafka.address, "kafka__topic": topic}
    reader = daemon("run", "--role", "reader", privacy__secret="a" * 32, **source)
    demo = daemon("demo", state__checkpoint_interval="1s")
    client = prometheus(demo.port, reader.port)
    instance = f"127.0.0.1:{demo.port}"

    demo.wait_for_metric("graphmine_hints_total", timeout_seconds=120)
    panels = [panel for panel in PANELS if panel not in PREFETCHING_PANELS]
    results = wait_for_results(client, instance, panels)

    assert len(assert_no_edge_dangles(client, instance)) > 5
    assert len(results["Top paths over time", "A"]) == 10
    assert results["Lines by reader", "A"] == [{"instance": f"127.0.0.1:{reader.port}"}]
    miners = client.run_query('graphmine_info{role!="reader"}')
    assert [labels["instance"] for labels, _ in miners] == [instance]
    for process in (demo, reader):
        run_promtool("check", "metrics", text=process.get_response("/metrics")[1].encode())


@pytest.mark.prometheus
@pytest.mark.slow
def test_prefetching_row_and_tables_equal_the_api(daemon, prometheus, tmp_path):
    config_path, log_path = tmp_path / "config.toml", tmp_path / "access.log"
    config_path.write_text(
        '[[funnels]]\nname = "buy"\nsteps = ["/product", "/cart"]\n'
        '[[funnels]]\nname = "rare"\nsteps = ["/cart", "/"]\n'
    )
    log_path.touch()
    settings = DAEMON_SETTINGS | {"hints__holdout": 0.5, "metrics__top_arcs": 2}
    process = daemon("run", log_path, "--config", config_path, **settings)
    client, instance = prometheus(process.port), f"127.0.0.1:{process.port}"
    wait_until(lambda: client.run_query("graphmine_prefetches_total"))
    append_text(log_path, format_visits(generate_visits(range(300), 0.5, int(time.time()))))
    query = 'sum(graphmine_holdout_visitors{measure="origin_requests"} offset 2s)'
    wait_until(lambda: client.run_query(f"{query} > 290"))
    wait_for_results(client, instance, PREFETCHING_PANELS)

    (frame,) = compute_frames(client, instance, "Hints against the holdout")
    measures = process.get_json("/api/prefetching")["comparison"]["measures"]
    assert {measure["verdict"] for measure in measures} >= {"hints_better", "too_little_data"}
    expected_rows = [
        {
            "Measure": f"{measure['name']} {measure['funnel'] or ''}",
            "Verdict": measure["verdict"],
            "With hints": measure["hints"]["mean"],
            "Holdout": measure["holdout"]["mean"],
            "Difference": measure["difference"],
            **dict(zip(("Lower", "Upper"), measure["interval"] or (None, None), strict=True)),
            "Holdout visitors": measure["holdout"]["visitors"],
        }
        for measure in measures
    ]
    assert frame["rows"] == sorted(expected_rows, key=lambda row: row["Measure"], reverse=True)

    (frame,) = compute_frames(client, instance, "Top paths")
    assert frame["rows"][0] == {
        "Path": "/ → /product",
        "Sessions": 200,
        "Support": 2 / 3,
        "Direct": 200,
    }
    assert [row["Sessions"] for row in frame["rows"]] == [200, 100, 100, 100]
    assert len(assert_no_edge_dangles(client, instance)) == 3
    run_promtool("check", "metrics", text=process.get_response("/metrics")[1].encode())
