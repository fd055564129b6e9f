"""The nginx snippets beside other directives. test_recipes.py has what all proxies share."""

import pytest

from graphmine_stream.hints.rules import render_first_tier
from tests.support.servers import web_server
from tests.support.servers.hint_proxies import read_nginx_snippets
from tests.support.servers.nginx import NginxServer
from tests.support.servers.processes import find_free_port


@pytest.fixture(scope="module")
def send_request(tmp_path_factory):
    """Sends a request to an nginx with `expires` and a cache. Its stub daemon fails for /down."""
    nginx, daemon_port = (
        NginxServer(tmp_path_factory.mktemp("snippets") / "nginx"),
        find_free_port(),
    )
    http_block, server_block = read_nginx_snippets(daemon_port)
    http_block += f"""
        proxy_cache_path cache keys_zone=pages:1m;
        server {{
            listen 127.0.0.1:{daemon_port};
            add_header Cache-Control "private, no-store";
            location / {{
                if ($arg_page = /down) {{ return 503; }}
                return 200 "$request_id|$args|$http_x_forwarded_for|$http_user_agent|$http_cookie";
            }}
        }}
        server {{ listen 127.0.0.1:{nginx.port}; server_name other.test; return 200; }}
        server {{
            listen 127.0.0.1:{nginx.port};
            server_name secure.test;
            add_header X-Frame-Options DENY;
            {server_block}
            location / {{ return 200; }}
        }}
    """
    nginx.start(
        http_block,
        f"""server_name 127.0.0.1; {server_block}
        expires 1h;
        proxy_cache pages;
        proxy_cache_valid 1h;
        proxy_ignore_headers Cache-Control;
        location /moved {{ return 301 /any; }}
        """,
    )

    def send_to_nginx(path, method="GET", **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return web_server.send_request(nginx.port, path, method, headers)

    yield send_to_nginx
    nginx.stop()


def test_error_page_gets_no_rules(send_request):
    assert send_request("/missing").headers["Speculation-Rules"] is None


def test_permanent_redirect_without_a_cookie_keeps_prefetches(send_request):
    assert send_request("/moved", Sec_Fetch_Dest="document").headers["Clear-Site-Data"] is None


def test_beacon_is_never_cached(send_request):
    response = send_request("/graphmine-beacon/network/1/picture")
    assert (response.status, response.headers.get_all("Cache-Control")) == (204, ["no-store"])


def test_server_without_the_snippet_gets_neither_header(send_request):
    headers = send_request("/", "POST", Host="other.test").headers
    assert (headers["Speculation-Rules"], headers["Clear-Site-Data"]) == (None, None)


def test_server_keeps_its_own_headers(send_request):
    assert send_request("/", Host="secure.test").headers["X-Frame-Options"] == "DENY"


def test_rules_request_is_never_cached_and_has_no_cookie(send_request):
    headers = {"X_Forwarded_For": "198.18.0.1", "User_Agent": "agent", "Cookie": "secret=1"}
    first, second = (send_request("/speculation-rules?page=/a", **headers) for _ in range(2))
    assert first.headers.get_all("Cache-Control") == ["private, no-store"]
    assert first.body != second.body
    assert first.body.endswith(b"|page=/a&host=127.0.0.1|198.18.0.1, 127.0.0.1|agent|")


def test_fallback_is_the_daemons_first_tier(send_request):
    response = send_request("/speculation-rules?page=/down")
    assert (response.status, response.body) == (200, render_first_tier())
    assert response.headers["Content-Type"] == "application/speculationrules+json"
    assert response.headers["Cache-Control"] == "no-cache"
