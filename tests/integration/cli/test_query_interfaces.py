"""A query gives one answer in the CLI, the library and the API, and exports can be read back."""

import io
import json
import shlex
import subprocess

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer
from typer.testing import CliRunner

from graphmine_daemon.cli.app import app
from graphmine_daemon.config.loader import load_config
from graphmine_daemon.http.executor import BoundedExecutor
from graphmine_daemon.http.query_context import QueryContext
from graphmine_daemon.http.routes.analytics import create_analytics_routes
from graphmine_daemon.runtime.counters import Limit
from graphmine_stream import list_patterns, mine, read_events, read_logs
from graphmine_stream.errors import UserError
from graphmine_stream.synthetic.shop.traffic import TrafficGenerator
from tests.support.builders.metrics import build_state
from tests.support.builders.windows import build_snapshot
from tests.support.servers.processes import COMMAND

EVENTS = pl.DataFrame(
    {
        "url": ["/a", "/", "/", "/b", "/b", "/a", "/"],
        "user": [1, 1, 2, 2, 2, 2, 1],
        "at": [f"2026-10-05T10:{minute:02}:00Z" for minute in (1, 0, 2, 2, 3, 4, 31)],
    }
)
EVENT_SESSIONS = [["/", "/a"], ["/", "/b", "/a"], ["/"]]


@pytest.fixture(scope="module")
def log_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("queries") / "access.log"
    traffic = TrafficGenerator(page_count=100, sessions_per_second=0.2)
    path.write_bytes(traffic.generate_lines(1_790_812_800, 1_790_820_000))
    return path


def run_command(arguments, path):
    return (
        CliRunner().invoke(app, [*shlex.split(arguments), str(path)], catch_exceptions=False).stdout
    )


async def fetch_json(log, route):
    """Return the API's response for the sessions of `log`, with no privacy threshold."""
    state, application = build_state(), web.Application()
    state.status.publish_snapshot(build_snapshot(log.selection.window, min_count=50))
    config = load_config(None, {"privacy": {"min_visitors": 1}})
    executor = BoundedExecutor(state.counters, Limit.HTTP_QUERIES, 1)
    application.add_routes(
        create_analytics_routes(QueryContext(config), state.status, state.counters, executor)
    )
    async with TestClient(TestServer(application)) as client:
        return await (await client.get(f"/api/{route}")).json()


def list_rows(patterns):
    return [(item.path, item.count, item.support, item.direct) for item in patterns]


@pytest.mark.parametrize(
    ("command", "route", "run_query"),
    [
        (
            "funnel --step / --step /products* --within 5m --by source",
            "funnel?step=/&step=/products*&within=5m&by=source",
            lambda log: log.compute_funnel(["/", "/products*"], within="5m", by="source"),
        ),
        ("pages", "pages?", lambda log: log.summarize_pages()),
        (
            "links --kind shortcut",
            "links?kind=shortcut&limit=99999",
            lambda log: log.find_links("shortcut"),
        ),
        (
            "paths --from / --to /",
            "paths?from=/&to=/",
            lambda log: log.compute_flow(to="/", start="/"),
        ),
    ],
)
async def test_interfaces_agree(log_path, command, route, run_query):
    since, log = "2026-10-01T00:20Z", read_logs(log_path)
    result = run_query(log.select_sessions("device!=mobile", since=since))
    assert 0 < result.selected_sessions < len(log)
    output = run_command(
        f"{command} --where device!=mobile --since {since} --output json", log_path
    )
    assert json.loads(output) == result.to_json()

    body = await fetch_json(log, f"{route}&where=device!=mobile&since={since}")
    assert body == result.to_json() | {"span": body["span"]}
    assert pl.DataFrame(result).to_dicts() == list(result)
    assert list(pd.DataFrame.from_arrow(result).columns) == list(result.columns)


async def test_comparison_agrees_in_all_interfaces(log_path):
    log = read_logs(log_path)
    expected = log.compare_sessions("device=mobile").to_json()
    assert expected["rising"]
    output = run_command("compare --where device=mobile --output json", log_path)
    assert json.loads(output) == expected
    body = await fetch_json(log, "trends?where=device=mobile&against=rest")
    assert body == expected | {"span": body["span"]}


async def test_goal_paths_agree_in_all_interfaces(log_path):
    log = read_logs(log_path)
    table = list_patterns(mine(log.select_sessions("device=mobile")), goal="/")
    output = run_command("mine --where device=mobile --goal / --output json", log_path)
    patterns = json.loads(output)["patterns"]
    assert patterns
    for key in ("path", "count", "confidence", "lift"):
        assert table[key].to_pylist() == [pattern[key] for pattern in patterns]
    body = await fetch_json(log, "patterns?where=device=mobile&goal=/&limit=99999")
    assert body["patterns"] == patterns


@pytest.mark.parametrize("where", [[], ["device=mobile"]])
def test_mining_the_export_equals_mining_the_log(log_path, tmp_path, where):
    options = "".join(f" --where {condition}" for condition in where)
    export = run_command(f"sessions{options}", log_path)
    (export_path := tmp_path / "sessions.jsonl").write_text(export)
    output = run_command(f"mine --output csv{options}", log_path)
    assert run_command("mine --output csv --input sessions", export_path) == output

    log = read_logs([log_path]).select_sessions(*where)
    expected = list_rows(mine(log))
    assert [row[1] for row in expected] == pl.read_csv(io.StringIO(output))["count"].to_list()
    lines = [json.loads(line) for line in export.splitlines()]
    tables = (
        pl.read_ndjson(export_path, infer_schema_length=None),
        pl.DataFrame(log),
        pd.DataFrame.from_arrow(log),
    )
    for sessions in (lines, *tables):
        assert list_rows(mine(sessions)) == expected


def test_mine_accepts_list_columns_and_exports_arrow():
    expected = list_rows(patterns := mine(EVENT_SESSIONS, min_count=1))
    for column in (pl.Series(EVENT_SESSIONS), pd.Series(EVENT_SESSIONS), pa.array(EVENT_SESSIONS)):
        assert list_rows(mine(column, min_count=1)) == expected
    assert [(tuple(path), *rest) for path, *rest, _ in pl.DataFrame(patterns).rows()] == expected
    with pytest.raises(UserError, match="page names must be str"):
        mine(pl.Series([[1, 2]]))


@pytest.mark.parametrize("unit", ["text", "timestamp", "s", "ms", "us", "ns"])
@pytest.mark.parametrize("file_format", ["csv", "parquet", "ndjson"])
def test_event_tables_give_the_same_sessions(tmp_path, file_format, unit):
    times = pl.col("at").str.to_datetime(time_zone="UTC")
    events = (
        EVENTS
        if unit == "text"
        else EVENTS.with_columns(times if unit == "timestamp" else times.dt.epoch(unit))
    )
    getattr(events, f"write_{file_format}")(path := tmp_path / "events")
    for source in (events, events.to_pandas(), path):
        sessions = pl.DataFrame(read_events(source, visitor="user", time="at", page="url"))
        assert sessions["pages"].to_list() == EVENT_SESSIONS
    output = run_command(
        "funnel --step / --step /a --input events --columns user,at,url --output json", path
    )
    steps = json.loads(output)["steps"]
    assert [(step["sessions"], step["median_seconds"]) for step in steps] == [(3, None), (2, 90)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("user,time,page\n1,5,/", "no column is named 'visitor'"),
        ("visitor;time;page\n1;05/10/2026 10:00;/", "'05/10/2026 10:00' is not a valid time"),
        ("visitor,time,page\n1,46300.5,/", "looks like a date in another form"),
        ('[{"visitor": 1}]', "JSON array"),
    ],
)
def test_invalid_event_file_is_rejected(tmp_path, text, message):
    (path := tmp_path / "events.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        read_events(path)


def test_blank_lines_are_ignored_and_a_table_without_rows_has_no_sessions(tmp_path):
    (path := tmp_path / "events.csv").write_text("Visitor;Time;Page\n  \n;;\n")
    log = read_events(path)
    assert (len(log), len(mine(log)), len(pl.DataFrame(log))) == (0, 0, 0)
    assert [row["sessions"] for row in log.compute_funnel(["/", "/a"], by="entry").steps] == [0, 0]
    assert not any([*log.summarize_pages(), *log.find_links("shortcut")])


def test_sessions_command_resolves_page_aliases(log_path, tmp_path):
    config_path = tmp_path / "config.toml"
    config_path.write_text('[pages]\naliases = { "/basket" = "/cart" }\n')
    expected, actual = (
        run_command(f"sessions -c {config_path} --where visited={page}", log_path)
        for page in ("/cart", "/basket")
    )
    assert actual == expected != ""


def test_error_message_escapes_control_characters(log_path):
    command = [COMMAND, "paths", log_path, "--to", "/\x1b[2J"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert r"sessions has /\x1b[2J" in result.stderr


def test_comparison_rejects_a_limit_below_one(log_path):
    with pytest.raises(ValueError, match="limit"):
        read_logs(log_path).compare_sessions("device=mobile", limit=0)
