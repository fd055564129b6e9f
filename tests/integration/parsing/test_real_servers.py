"""The access logs of real servers, parsed under default settings."""

import time
from datetime import datetime

import pytest

from tests.support.builders.log_lines import BROWSER_USER_AGENT, trace_text
from tests.support.servers.polling import wait_until
from tests.support.servers.web_server import send_request

HOST = "shop.example"
# The method, the target, and the expected page or reason.
REQUESTS = [
    ("GET", "/?a=1", "/"),
    ("GET", "/wiki/Mercury_%28planet%29", "/wiki/Mercury_(planet)"),
    ("GET", "/caf%c3%a9", "/caf%C3%A9"),
    ("GET", "/site.css", "asset"),
    ("POST", "/cart", "method"),
    ("GET", "/missing", "status"),
]
BACKEND_LOCATIONS = """
    location / { return 200 page; }
    location = /site.css { types {} default_type text/css; return 200 css; }
    location = /missing { return 404; }
"""
APACHE_COMBINED = r"%h %l %u %t \"%r\" %>s %O \"%{Referer}i\" \"%{User-Agent}i\""


@pytest.fixture
def backend_port(nginx):
    return nginx.start(server=BACKEND_LOCATIONS).port


def assert_requests_are_parsed(port, log_path, expected_format, expected_host, **settings):
    """Send `REQUESTS` to `port`, and compare the lines of `log_path` with them."""
    headers = {"Host": HOST, "Referer": f"http://{HOST}/", "User-Agent": BROWSER_USER_AGENT}

    def trace_log():
        lines = [line for line in log_path.read_text().splitlines(True) if "/probe" not in line]
        return sum(line.endswith("\n") for line in lines) >= len(REQUESTS) and "".join(lines)

    for method, target, _ in REQUESTS:
        send_request(port, target, method, headers)
    traces = trace_text(wait_until(trace_log), **settings)
    outcomes = sorted(trace["reason"] or trace["page"] for trace in traces)
    assert outcomes == sorted(expected for _, _, expected in REQUESTS)
    for trace in traces:
        expected = {"client": "127.0.0.1", "format": expected_format, "host": expected_host}
        assert trace == trace | expected
        assert abs(datetime.fromisoformat(trace["time"]).timestamp() - time.time()) < 60


def test_nginx_default_log_is_parsed(nginx):
    nginx.start(server=f"access_log access.log; {BACKEND_LOCATIONS}")
    assert_requests_are_parsed(nginx.port, nginx.access_log_path, "combined", None)


@pytest.mark.parametrize(
    ("log_format", "expected_format", "expected_host"),
    [
        (APACHE_COMBINED, "combined", None),
        (f"%V:%p {APACHE_COMBINED}", "vhost", HOST),
        (r"%h %l %u %t \"%r\" %>s %b", "common", None),
    ],
)
def test_apache_log_is_parsed(apache, backend_port, log_format, expected_format, expected_host):
    apache.start(backend_port, f'CustomLog access.log "{log_format}"')
    assert_requests_are_parsed(apache.port, apache.access_log_path, expected_format, expected_host)


@pytest.mark.parametrize(
    ("option", "log_header", "expected_format"),
    [
        ("httplog", "raw", "haproxy"),
        ("httplog clf", "raw", "haproxy"),
        ("httplog", "rfc3164", "haproxy in syslog"),
        ("httpslog", "rfc5424", "haproxy in syslog"),
    ],
)
def test_haproxy_log_is_parsed(
    haproxy, backend_port, monkeypatch, option, log_header, expected_format
):
    monkeypatch.setenv("TZ", "Asia/Kolkata")  # HAProxy logs local time
    frontend = f"option {option}\noption dontlognull\ncapture request header Host len 40"
    haproxy.start(backend_port, frontend, log_header)
    assert_requests_are_parsed(
        haproxy.port, haproxy.access_log_path, expected_format, None, timezone="Asia/Kolkata"
    )


@pytest.mark.parametrize("log", ["", "format json {\ntime_format iso8601\n}"])
def test_caddy_log_is_parsed(caddy, backend_port, log):
    caddy.start(backend_port, log=log)
    assert_requests_are_parsed(caddy.port, caddy.access_log_path, "caddy", HOST)


def test_varnish_log_is_parsed(varnish, backend_port):
    varnish.start(backend_port)
    assert_requests_are_parsed(varnish.port, varnish.access_log_path, "combined", HOST)
