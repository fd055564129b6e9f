"""deploy/cache-warmer/warmer.py, between Mosquitto and nginx."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from graphmine_daemon.config.loader import load_config
from graphmine_stream.parsing.parser import LogParser
from tests.support.servers.polling import wait_until
from tests.support.servers.processes import find_free_port, run_process

WARMER_COMMAND = [sys.executable, Path(__file__).parents[3] / "deploy/cache-warmer/warmer.py"]


def publish_hints(client, topic, *pages, host="shop.example", probability=0.5):
    """Publish a hint message on graphmine/`topic`, retained if that is a page topic."""
    hints = [{"page": page, "probability": probability} for page in pages]
    payload = json.dumps({"host": host, "hints": hints})
    client.publish(f"graphmine/{topic}", payload, 1, "pages" in topic).wait_for_publish()


@pytest.mark.mqtt
def test_safe_hints_are_fetched_once_rate_limited_and_not_counted(mosquitto, nginx, tmp_path):
    nginx.start(
        "log_format timed '$msec $host $request_uri';",
        """access_log timed.log timed; access_log access.log combined;
        location / { return 200; }
        location /moved { return 302 /elsewhere; }""",
    )

    def read_requests():
        """Return [timestamp, host, path] for each request that nginx has logged."""
        return [line.split() for line in (nginx.directory / "timed.log").read_text().splitlines()]

    client = mosquitto.subscribe("unused").client
    unsafe_pages = ("/logout", "//other", "@other", "/a?b", "/vote/3")
    publish_hints(client, "pages/-/a", "/caf%C3%A9", "/moved", *unsafe_pages)
    publish_hints(client, "pages/-/b", "/unlikely", probability=0.01)
    publish_hints(client, "pages/other/c", "/other-host", host="other.example")
    client.publish("graphmine/pages/-/invalid", b"\xff", 1, True).wait_for_publish()
    command = [*WARMER_COMMAND, nginx.url, "--host", "shop.example", "--rate", "4"]
    environment = {"GRAPHMINE_MQTT__HOST": "127.0.0.1", "GRAPHMINE_MQTT__PORT": str(mosquitto.port)}
    with run_process(command, tmp_path / "warmer.log", env=os.environ | environment):
        wait_until(lambda: len(read_requests()) >= 2)
        publish_hints(client, "visitors/00ff", "/live", "/moved")
        wait_until(lambda: len(read_requests()) >= 3)
        mosquitto.stop()
        client = mosquitto.start().subscribe("unused").client
        publish_hints(client, "pages/-/d", "/after-restart")
        wait_until(lambda: len(read_requests()) >= 4)

    timestamps, hosts, pages = zip(*read_requests(), strict=True)
    assert pages == ("/moved", "/caf%C3%A9", "/live", "/after-restart")
    assert set(hosts) == {"shop.example"}
    assert float(timestamps[2]) - float(timestamps[0]) >= 0.49
    config = load_config(None)
    parser = LogParser(config.log, config.pages, bytes(16))
    batch = parser.parse_lines(nginx.access_log_path.read_bytes())
    assert {outcome for outcome, _ in +batch.line_counts} == {"skipped"}


@pytest.mark.mqtt
def test_pending_pages_are_dropped_when_hints_are_withdrawn(mosquitto, nginx, tmp_path):
    nginx.start(
        "log_format uri '$request_uri';", "access_log uri.log uri; location / { return 200; }"
    )
    log_path, client = nginx.directory / "uri.log", mosquitto.subscribe("unused").client
    publish_hints(client, "pages/-/a", "/withdrawn", "/?p=12", host="")
    environment = {
        "GRAPHMINE_MQTT__HOST": "127.0.0.1",
        "GRAPHMINE_MQTT__PORT": str(mosquitto.port),
        "GRAPHMINE_PAGES__KEEP_QUERY": "p",
    }
    command = [*WARMER_COMMAND, nginx.url, "--rate", "0.5"]
    with run_process(command, tmp_path / "warmer.log", env=os.environ | environment):
        wait_until(log_path.read_text)
        client.publish("graphmine/pages/-/a", b"", 1, True).wait_for_publish()
        time.sleep(2.5)  # the next fetch is due after 2 s
        publish_hints(client, "pages/-/b", "/restored", host="")
        wait_until(lambda: "/restored" in log_path.read_text())
    assert log_path.read_text().split() == ["/?p=12", "/restored"]


@pytest.mark.parametrize(
    ("origin", "message"),
    [("shop.example", "not a valid origin"), ("http://127.0.0.1:{port}", "mqtt.host")],
)
def test_invalid_configuration_exits_with_message(origin, message):
    command = [*WARMER_COMMAND, origin.format(port=find_free_port())]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1 and message in result.stderr
