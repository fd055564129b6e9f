"""The rsyslog configuration, end to end: nginx, rsyslog, Kafka and the daemon."""

import asyncio
from pathlib import Path

import pytest

from tests.support.servers.processes import find_program, run_process
from tests.support.servers.web_server import send_request

pytestmark = [pytest.mark.kafka, pytest.mark.slow]

RSYSLOG_CONFIG_PATH = Path(__file__).parents[3] / "deploy/shippers/rsyslog.conf"
SESSION_PAGES = ("/", "/pricing", "/signup")
VISITOR_COUNT = 7


def request_pages(port, visitor_index):
    """Request SESSION_PAGES in order, with a user agent that is unique to the visitor."""
    user_agent = f"Mozilla/5.0 (X11; Linux) Gecko/20100101 Firefox/{130 + visitor_index}.0"
    headers = {"User-Agent": user_agent}
    for page in SESSION_PAGES:
        assert send_request(port, page, headers=headers).status == 200
        headers["Referer"] = f"https://shop.example{page}"


def test_nginx_requests_become_patterns(tmp_path, kafka, nginx, daemon):
    topic = asyncio.run(kafka.create_topic(partition_count=3))
    config = RSYSLOG_CONFIG_PATH.read_text()
    for original, replacement in {
        "127.0.0.1:9092": kafka.address,
        'topic="access-logs"': f'topic="{topic}"',
        "/var/log/nginx": str(nginx.directory),
    }.items():
        assert original in config
        config = config.replace(original, replacement)
    (tmp_path / "rsyslog.conf").write_text(f'global(workDirectory="{tmp_path}")\n{config}')
    nginx.start(server='access_log access.log combined; return 200 "page";')
    rsyslog_command = [find_program("rsyslogd"), "-n", "-iNONE", "-f", tmp_path / "rsyslog.conf"]

    with run_process(rsyslog_command, tmp_path / "rsyslog.out"):
        for visitor_index in range(VISITOR_COUNT):
            request_pages(nginx.port, visitor_index)
        miner = daemon(
            "run",
            kafka__bootstrap_servers=kafka.address,
            kafka__topic=topic,
            site__hosts="shop.example",
            sessions__timeout="5s",
            sessions__lateness="2s",
            privacy__min_visitors=1,  # all visitors share one client address
        )
        miner.wait_for_metric(
            "graphmine_snapshot_sessions", lambda count: count == VISITOR_COUNT, 120
        )

    assert miner.get_patterns()[SESSION_PAGES] == VISITOR_COUNT
    assert miner.get_metric("graphmine_lines_total") == VISITOR_COUNT * len(SESSION_PAGES)
