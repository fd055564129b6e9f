"""The headers, the fallback and the log of each proxy's recipe, in front of stub servers."""

import contextlib
import json
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest

from graphmine_stream.datatypes.requests import RequestKind
from graphmine_stream.hints.rules import render_first_tier
from tests.support.builders.hints import BROWSER_USER_AGENT
from tests.support.builders.log_lines import parse_requests
from tests.support.servers.hint_proxies import DAEMON_TOKEN, PROXIES
from tests.support.servers.polling import wait_until
from tests.support.servers.processes import find_free_port
from tests.support.servers.web_server import send_request

CLEAR_PREFETCHES = '"prefetchCache", "prerenderCache"'
COOKIE = {"Set-Cookie": "session=SECRET"}
LINK, FETCH = {"Sec-Fetch-Dest": "document"}, {"Sec-Fetch-Dest": "empty"}
SLOW_SECONDS = 0.2
# By path: the status and the headers. Any other path is an HTML page.
RESPONSES = {
    "/picture": (200, {"Content-Type": "image/png"}),
    "/missing": (404, {}),
    "/redirect": (302, {"Location": "/any"}),
    "/temporary": (307, {"Location": "/any"}),
    "/language": (301, {"Location": "/any", **COOKIE}),
    "/cookie": (200, COOKIE),
    "/public": (200, {"Cache-Control": "public, max-age=60"}),
    "/public-cookie": (200, {"Cache-Control": "public, max-age=60", **COOKIE}),
    "/clear": (200, {"Clear-Site-Data": '"cookies"'}),
}


class StubHandler(BaseHTTPRequestHandler):
    """Responds as `RESPONSES` specifies, with the request as the body."""

    def send_stub_response(self):
        url = urlsplit(self.path)
        status, headers = RESPONSES.get(url.path, (200, {}))
        if "page=/failing" in url.query:
            status = 500
        time.sleep(2 if "page=/stalled" in url.query else SLOW_SECONDS * (url.path == "/slow"))
        request_headers = {name.lower(): self.headers.get_all(name) for name in self.headers}
        body = json.dumps([self.server.role, parse_qs(url.query), request_headers]).encode()
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            defaults = {"Content-Type": "text/html; charset=utf-8", "Content-Length": len(body)}
            for name, value in (defaults | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

    do_GET = do_HEAD = do_POST = do_DELETE = send_stub_response

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def run_stub(role):
    with ThreadingHTTPServer(("127.0.0.1", 0), StubHandler) as server:
        server.role = role
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


@pytest.fixture(scope="module")
def proxies(tmp_path_factory):
    """The port and the log path of each running proxy, by name."""
    directory, running = tmp_path_factory.mktemp("recipes"), {}
    with contextlib.ExitStack() as stack:
        ports = [stack.enter_context(run_stub(role)) for role in ("origin", "daemon")]
        for name, start_proxy in PROXIES.items():
            log_path = directory / f"{name}.log"
            log_path.touch()
            port = stack.enter_context(start_proxy(directory / name, *ports, log_path))
            running[name] = SimpleNamespace(port=port, log_path=log_path)
        yield running


@pytest.fixture(params=PROXIES)
def port(request, proxies):
    return proxies[request.param].port


@pytest.mark.parametrize(
    ("path", "expected_page"),
    [
        ("/any?q=secret", "/any"),
        ("/any?next=/other", "/any"),
        ("/any/caf%C3%A9/c++", "/any/caf%C3%A9/c++"),
        ("/any&trail=/x", None),
        ("/" + "a" * 512, None),
        ("/picture", None),
    ],
    ids=lambda value: str(value)[:30],
)
def test_header_names_only_the_page(port, path, expected_page):
    response = send_request(port, path, headers={"Referer": "http://127.0.0.1/reset/TOKEN"})
    expected = expected_page and [f'"/speculation-rules?page={expected_page}"']
    assert response.headers.get_all("Speculation-Rules") == expected
    assert not [name for name in response.headers if name.lower().startswith("graphmine")]


def test_quote_in_the_path_cannot_name_other_rules(port):
    values = send_request(port, '/any","//other.example').headers.get_all("Speculation-Rules")
    assert values in (None, ['"/speculation-rules?page=/any%22,%22//other.example"'])


@pytest.mark.parametrize(
    ("method", "path", "headers", "is_cleared"),
    [
        ("POST", "/any", {}, True),
        ("DELETE", "/missing", {}, True),
        ("GET", "/redirect", LINK, True),
        ("GET", "/redirect", LINK | {"Sec-Purpose": "prefetch"}, False),
        ("GET", "/temporary", LINK, True),
        ("GET", "/language", LINK, True),
        ("GET", "/cookie", LINK, False),
        ("GET", "/cookie", FETCH, True),
        ("GET", "/any", FETCH, False),
        ("GET", "/graphmine-beacon/network/1/any", FETCH, False),
        ("HEAD", "/any", {}, False),
    ],
)
def test_state_change_clears_prefetches(port, method, path, headers, is_cleared):
    values = send_request(port, path, method, headers).headers.get_all("Clear-Site-Data")
    assert values == ([CLEAR_PREFETCHES] if is_cleared else None)


def test_site_keeps_its_own_clear_site_data(port):
    values = send_request(port, "/clear", "POST").headers.get_all("Clear-Site-Data")
    assert sorted(values) == ['"cookies"', CLEAR_PREFETCHES]


@pytest.mark.parametrize("forwarded_for", [[], ["198.18.0.1"]])
def test_daemon_gets_the_visitor_but_no_cookie(port, forwarded_for):
    passed = {"user-agent": "agent", "referer": "http://localhost/a?p=1", "save-data": "on"}
    headers = passed | {"Cookie": "a=1", "Graphmine-Visitor": "1", "Authorization": "Basic YTpi"}
    headers |= {"Host": f"localhost:{port}"}
    if forwarded_for:
        headers["X-Forwarded-For"] = ", ".join(forwarded_for)
    path = "/speculation-rules?page=%2Fa%253F%26b&format=urls&host=other"
    role, query, received = json.loads(send_request(port, path, headers=headers).body)
    assert role == "daemon"
    assert query == {"page": ["/a%3F&b"], "format": ["urls"], "host": ["other", "localhost"]}
    assert received == received | {name: [value] for name, value in passed.items()}
    assert received["x-forwarded-for"] == [", ".join([*forwarded_for, "127.0.0.1"])]
    assert received["authorization"] == [f"Bearer {DAEMON_TOKEN}"]
    assert not received.keys() & {"cookie", "graphmine-visitor"}


@pytest.mark.parametrize(
    ("path", "expected_role"),
    [("/graphmine.js", "daemon"), ("/api/patterns", "origin"), ("/speculation-rules/a", "origin")],
)
def test_only_the_rules_and_the_script_reach_the_daemon(port, path, expected_role):
    role, _, received = json.loads(send_request(port, path, headers={"Cookie": "a=1"}).body)
    assert (role, "cookie" in received) == (expected_role, expected_role == "origin")


def assert_first_tier(response):
    assert (response.status, response.body) == (200, render_first_tier())
    assert response.headers.get_all("Content-Type") == ["application/speculationrules+json"]
    assert response.headers["Cache-Control"] == "no-cache"


@pytest.mark.parametrize("page", ["/failing", "/stalled"])
def test_first_tier_replaces_a_failing_daemon(port, page):
    assert_first_tier(send_request(port, f"/speculation-rules?page={page}"))


@pytest.mark.parametrize("name", PROXIES)
def test_proxy_alone_serves_the_first_tier_and_the_beacon(name, tmp_path):
    ports = find_free_port(), find_free_port()
    with PROXIES[name](tmp_path / name, *ports, tmp_path / "log") as port:
        assert_first_tier(send_request(port, "/speculation-rules?page=/"))
        beacon = send_request(port, "/graphmine-beacon/route/0/a.css?b=1")
        assert (beacon.status, beacon.headers["Cache-Control"]) == (204, "no-store")
        for path in ("/page", "/graphmine.js"):
            assert send_request(port, path).status in (502, 503)


# Each serves ROOT/index.html for every path that is no file, as for a single-page app or a CMS.
FRONT_CONTROLLERS = {
    "caddy": """root * ROOT
        try_files {path} /index.html
        handle {
            file_server
        }""",
    "apache": """DocumentRoot ROOT
        DirectoryIndex index.html
        SetEnvIf Request_URI ^/(?!speculation-rules|graphmine) no-proxy
        <Directory ROOT>
            ForceType text/html
            RewriteEngine On
            RewriteCond %{REQUEST_FILENAME} !-f
            RewriteCond %{REQUEST_FILENAME} !-d
            RewriteRule . /index.html [L]
        </Directory>""",
}


@pytest.mark.parametrize("name", FRONT_CONTROLLERS)
def test_site_that_rewrites_every_path_keeps_its_hints(name, tmp_path):
    with tempfile.TemporaryDirectory() as root, run_stub("daemon") as daemon_port:
        Path(root).chmod(0o755)
        Path(root, "index.html").write_text("application")
        arguments = tmp_path / name, find_free_port(), daemon_port, tmp_path / "log"
        with PROXIES[name](*arguments, FRONT_CONTROLLERS[name].replace("ROOT", root)) as port:
            for page in ("/", "/any/page"):
                response = send_request(port, page)
                assert response.body == b"application"
                expected = [f'"/speculation-rules?page={page}"']
                assert response.headers.get_all("Speculation-Rules") == expected
            values = send_request(port, "/any", "POST").headers.get_all("Clear-Site-Data")
            assert values == [CLEAR_PREFETCHES]
            _, query, _ = json.loads(send_request(port, "/speculation-rules?page=/a").body)
            assert query["page"] == ["/a"]
            assert json.loads(send_request(port, "/graphmine.js").body)[0] == "daemon"
            assert send_request(port, "/graphmine-beacon/route/0/a").status == 204
            assert_first_tier(send_request(port, "/speculation-rules?page=/failing"))


LOGGED_REQUESTS = [
    ("GET", "/slow", LINK),
    ("GET", "/caf%C3%A9?utm_campaign=spring", LINK | {"User-Agent": f"{BROWSER_USER_AGENT} [A/1]"}),
    ("GET", "/public", LINK | {"X-Forwarded-For": "198.18.0.1, 198.18.0.2, 10.0.0.1"}),
    ("GET", "/public-cookie", LINK),
    ("GET", "/cookie", LINK | {"Sec-Purpose": "prefetch"}),
    ("GET", "/missing", LINK | {"Sec-Purpose": "prefetch"}),
    ("GET", "/redirect", LINK),
    ("POST", "/form", LINK),
    ("GET", "/worker", FETCH | {"Sec-Fetch-Mode": "navigate"}),
    ("GET", "/accept", FETCH | {"Accept": "text/html, application/xhtml+xml"}),
    ("GET", "/turbo", FETCH | {"X-Turbo-Request-Id": "1"}),
    ("GET", "/frame", FETCH | {"X-Turbo-Request-Id": "1", "Turbo-Frame": "a"}),
    ("GET", "/hover", FETCH | {"X-Turbo-Request-Id": "1", "X-Sec-Purpose": "prefetch"}),
    ("GET", "/boosted", FETCH | {"HX-Request": "true", "HX-Boosted": "true"}),
    ("GET", "/fragment", FETCH | {"HX-Request": "true"}),
    ("GET", "/next?_rsc=1", FETCH | {"Next-Router-Prefetch": "1"}),
    ("GET", "/script", FETCH | {"Purpose": "prefetch"}),
    ("GET", "/speculation-rules?page=/a", {"Sec-Fetch-Dest": "speculationrules"}),
    ("GET", "/speculation-rules?page=/failing", {"Sec-Fetch-Dest": "speculationrules"}),
    ("GET", "/graphmine-beacon/prefetch/123/a?b=1", FETCH),
    ("GET", "/graphmine-beacon/route/0/b", FETCH),
]


def log_requests(proxy):
    """Send `LOGGED_REQUESTS`, each from a referrer of its own; return the parsed requests."""
    offset = proxy.log_path.stat().st_size
    for index, (method, path, headers) in enumerate(LOGGED_REQUESTS):
        referrer = f"http://localhost/from/{index}{urlsplit(path).path}"
        defaults = {"Host": "localhost", "User-Agent": BROWSER_USER_AGENT, "Referer": referrer}
        send_request(proxy.port, path, method, defaults | headers)
        wait_until(lambda url=referrer: url.encode() in proxy.log_path.read_bytes()[offset:])
    text = proxy.log_path.read_bytes()[offset:].decode()
    assert "SECRET" not in text
    # In Caddy's JSON, `Purpose` alone does not confirm the referring page. Its rules request does.
    return [
        request
        for request in parse_requests(text)
        if "/from/" in (request["referrer"] or "")
        and not (
            request["referrer"].endswith("/script") and request["kind"] == RequestKind.FOLLOW_UP
        )
    ]


@pytest.fixture(scope="module")
def nginx_requests(proxies):
    return log_requests(proxies["nginx"])


@pytest.mark.parametrize("name", ["caddy", "haproxy", "apache"])
def test_log_gives_the_same_requests_as_nginx(proxies, nginx_requests, name):
    requests = log_requests(proxies[name])
    assert len(requests) >= len(LOGGED_REQUESTS)  # a line can also confirm a prefetch
    assert 1_000 * SLOW_SECONDS <= requests[0]["server_ms"] < 30_000
    for request, expected in zip(requests, nginx_requests, strict=True):
        assert abs(request["time"] / 1_000 - time.time()) < 600
        assert bool(request["value"]) == bool(expected["value"])  # the stub's bodies differ
        assert request == expected | {key: request[key] for key in ("time", "server_ms", "value")}
