"""An in-process HTTP server, and the runtime state that it serves."""

import contextlib

import aiohttp
import pytest

from graphmine_daemon.config.loader import load_config
from graphmine_daemon.http.server import start_http_server
from graphmine_daemon.runtime.counters import Counters
from graphmine_daemon.runtime.health import HealthChecks
from graphmine_daemon.runtime.status import RuntimeStatus
from tests.support.builders.windows import SHOP_SESSIONS, build_snapshot, build_window
from tests.support.servers.processes import find_free_port


class ApiClient:
    """Sends requests to the server that listens as `http_settings` specifies."""

    def __init__(self, session, http_settings):
        self.session = session
        self.url = http_settings.url
        self.port = http_settings.port

    async def get_response(self, path, **options):
        """Return the response with its body already read."""
        response = await self.session.get(self.url + path.lstrip("/"), **options)
        await response.read()
        return response

    async def get_text(self, path):
        return await (await self.get_response(path)).text()

    async def get_json(self, path, expected_status=200):
        response = await self.get_response(path)
        assert response.status == expected_status
        return await response.json()


@pytest.fixture
def status():
    """Has a snapshot of SHOP_SESSIONS in which one page and one referrer host are not public."""
    window = build_window(SHOP_SESSIONS, [6])
    status = RuntimeStatus()
    status.publish_snapshot(
        build_snapshot(window, hidden={"/reset/token", "intranet.example"}), 1.0
    )
    return status


@pytest.fixture
def counters():
    return Counters()


@pytest.fixture
def health():
    return HealthChecks()


@pytest.fixture
async def start_server(status, counters, health):
    """A function that starts a server with these [http] settings and returns an `ApiClient`."""
    async with contextlib.AsyncExitStack() as stack:

        async def start_with_settings(site=(), **http_settings):
            overrides = {"http": {"port": find_free_port(), **http_settings}, "site": dict(site)}
            config = status.config = load_config(None, overrides)
            runner = await start_http_server(config, status, counters, health)
            stack.push_async_callback(runner.cleanup)
            return ApiClient(await stack.enter_async_context(aiohttp.ClientSession()), config.http)

        yield start_with_settings


@pytest.fixture
async def client(start_server):
    return await start_server()
