"""One origin, one browser, and one daemon that follows the log to which every proxy appends."""

import contextlib
import functools
import http.client
import itertools
import re
import time
from types import SimpleNamespace

import pytest
import pytest_asyncio

from tests.support.builders.hints import BROWSER_USER_AGENT, format_log_line
from tests.support.servers.chromium import launch_browser
from tests.support.servers.daemon import DaemonProcess
from tests.support.servers.hint_proxies import DAEMON_TOKEN, PROXIES
from tests.support.servers.polling import wait_until
from tests.support.servers.shop_origin import (
    ACTION_PATHS,
    PUNCTUATED_PATH,
    REDIRECTING_PATH,
    run_shop_origin,
)
from tests.support.servers.web_server import send_request

ITEM_PATHS = [f"/item/{number}" for number in range(6)]
LANDING_PATHS = [
    "/resumo",
    "/products/leather-bag",
    "/sobre",
    "/contato",
    *(f"/oferta/{name}" for name in PROXIES),  # a test withholds its proxy's page
    "/b",
    "/y",
    "/home",
]
# (host, number of clients, requests). A session's first request is referred by a search engine.
TRAINING_SESSIONS = [
    *(("127.0.0.1", 5, [path]) for path in [*LANDING_PATHS, *ITEM_PATHS, PUNCTUATED_PATH]),
    *(("127.0.0.1", 8, ["/menu", path]) for path in [*ACTION_PATHS, REDIRECTING_PATH]),
    ("127.0.0.1", 25, ["/menu", "/products/leather-bag"]),
    ("127.0.0.1", 20, ["/portal", "POST /entrar", "/home"]),
    ("127.0.0.1", 10, ["/produto", "/resumo"]),
    *(
        ("127.0.0.1", 10, [f"/promo/{name}", path])
        for name in PROXIES
        for path in (f"/oferta/{name}", "/sobre")
    ),
    ("127.0.0.1", 10, ["/news", "/sobre"]),
    ("127.0.0.1", 10, ["/docs", PUNCTUATED_PATH]),
    ("127.0.0.1", 60, ["/a", "/middle", "/hub", "/b"]),
    ("127.0.0.1", 60, ["/x", "/middle", "/hub", "/y"]),
    ("127.0.0.1", 10, ["/", "/contato"]),
    ("localhost", 10, ["/", "/sobre"]),
    ("localhost", 5, ["/sobre"]),
]
SECONDS_PER_LINE = 3
_visitor_numbers = itertools.count()


def send_training_sessions(port):
    """Request TRAINING_SESSIONS as a load balancer on loopback would. Return the request count."""
    clients, request_count = itertools.count(), 0
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        for host, client_count, requests in TRAINING_SESSIONS:
            for client in itertools.islice(clients, client_count):
                headers = {
                    "Host": host,
                    "User-Agent": BROWSER_USER_AGENT,
                    "X-Forwarded-For": f"198.18.{client // 256}.{client % 256}",
                    "Referer": "https://search.example/",
                }
                for request in requests:
                    method, _, path = request.rpartition(" ")
                    connection.request(method or "GET", path, headers=headers)
                    connection.getresponse().read()
                    request_count += 1
                    if not method:
                        headers["Referer"] = f"http://{host}{path}"
    return request_count


def backdate_log(log_path):
    """Spread the lines over a past period, and append later ones that close their sessions."""
    lines = log_path.read_text().splitlines(keepends=True)
    start = time.time() - 7_200 - SECONDS_PER_LINE * len(lines)
    for index, line in enumerate(lines):
        timestamp = time.gmtime(start + SECONDS_PER_LINE * index)
        lines[index] = re.sub(
            r"\[.*?\]", time.strftime("[%d/%b/%Y:%T +0000]", timestamp), line, count=1
        )
    later_line = format_log_line(60_000, time.time() - 600, "/style.css")
    log_path.write_text("".join(lines) + later_line * 3 * len(lines))


def fetch_rules(port, page, host="127.0.0.1"):
    response = send_request(port, f"/speculation-rules?page={page}", headers={"Host": host})
    return response.body.decode()


@pytest.fixture(scope="module")
def sites(tmp_path_factory, compiled_kernels):
    """The site behind each proxy, by name. The training sessions pass through nginx."""
    directory = tmp_path_factory.mktemp("proxies")
    log_path = directory / "access.log"
    daemon = DaemonProcess(
        directory / "daemon",
        "run",
        log_path,
        http__token=DAEMON_TOKEN,
        hints__never="/private/*",
        hints__holdout=0,
        hints__backoff=False,  # the failing pages of all proxies together would trigger it
    )
    with run_shop_origin() as origin, contextlib.ExitStack() as stack:

        def start_site(name):
            arguments = directory / name, origin.server_port, daemon.port, log_path
            port = stack.enter_context(PROXIES[name](*arguments))
            return SimpleNamespace(
                name=name,
                origin=origin,
                port=port,
                url=f"http://127.0.0.1:{port}",
                log_path=log_path,
                daemon=daemon,
                start_proxy=PROXIES[name],
                fetch_rules=functools.partial(fetch_rules, port),
            )

        nginx_site = start_site("nginx")
        request_count = send_training_sessions(nginx_site.port)
        wait_until(lambda: log_path.read_text().count("\n") >= request_count)
        backdate_log(log_path)
        stack.callback(daemon.start().stop)
        daemon.wait_until(lambda: "immediate" in nginx_site.fetch_rules("/", "localhost"))
        yield {name: nginx_site if name == "nginx" else start_site(name) for name in PROXIES}


@pytest.fixture(params=PROXIES)
def site(request, sites):
    """The site behind one proxy, with no request recorded at its origin."""
    site = sites[request.param]
    site.origin.requests.clear()
    offset = site.log_path.stat().st_size
    site.read_new_log = lambda: site.log_path.read_bytes()[offset:].decode()
    return site


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def shared_browser():
    async with launch_browser(f"--user-agent={BROWSER_USER_AGENT}") as browser:
        yield browser


@pytest_asyncio.fixture(loop_scope="module")
async def open_page(shared_browser):
    """A function that opens a URL as a new visitor, and returns the page once it has its rules."""
    async with contextlib.AsyncExitStack() as stack:

        async def open_url(url, **options):
            user_agent = f"{BROWSER_USER_AGENT} Build/{next(_visitor_numbers)}"
            context = await shared_browser.new_context(user_agent=user_agent)
            stack.push_async_callback(context.close)
            page = await context.new_page()
            async with page.expect_response(re.compile("/speculation-rules")) as rules:
                response = await page.goto(url, **options)
            await (await rules.value).finished()
            page.response_headers = await response.all_headers()
            return page

        yield open_url
