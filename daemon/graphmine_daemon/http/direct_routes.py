"""Serves the most frequent requests without aiohttp's router, which is a tenth of their cost."""

from collections.abc import Awaitable, Collection
from typing import Any

from aiohttp import hdrs, web


def bypass_router(runner: web.AppRunner, paths: Collection[str]) -> None:
    """Make the set-up `runner` pass each GET of one of `paths` straight to that route's handler.

    Those handlers must use neither `request.match_info` nor `request.app`.
    """
    assert runner.server
    route_request = runner.server.request_handler
    handlers = {
        route.resource.canonical: route.handler
        for route in runner.app.router.routes()
        if route.method == hdrs.METH_GET and route.resource and route.resource.canonical in paths
    }

    def handle_request(request: Any) -> Awaitable[web.StreamResponse]:
        handler = handlers.get(request.raw_path.partition("?")[0])
        return handler(request) if handler and request.method == "GET" else route_request(request)

    runner.server.request_handler = handle_request
