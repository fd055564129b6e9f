"""The HTTP application and its listener.

There is no access log, and no client address is written to any other log.
"""

import asyncio
import logging
import os
from typing import override

from aiohttp import web
from aiohttp.http import HttpProcessingError

from graphmine_daemon.config.schema import Config
from graphmine_daemon.http.auth import Authenticator
from graphmine_daemon.http.connections import ConnectionLimiter
from graphmine_daemon.http.direct_routes import bypass_router
from graphmine_daemon.http.executor import BoundedExecutor
from graphmine_daemon.http.query_context import QueryContext
from graphmine_daemon.http.routes.analytics import create_analytics_routes
from graphmine_daemon.http.routes.explorer import create_explorer_routes
from graphmine_daemon.http.routes.hint_review import create_hint_review_route
from graphmine_daemon.http.routes.hints import HINT_PATHS, create_hint_routes
from graphmine_daemon.http.routes.prefetching import create_prefetching_route
from graphmine_daemon.http.routes.script import create_script_route
from graphmine_daemon.http.routes.status import (
    create_metrics_route,
    create_probe_routes,
    create_status_route,
)
from graphmine_daemon.metrics.high_water_marks import HighWaterMarks
from graphmine_daemon.runtime.counters import Counters, Limit
from graphmine_daemon.runtime.health import HealthChecks
from graphmine_daemon.runtime.status import RuntimeStatus
from graphmine_stream.errors import UserError

MAX_HEADER_LINE_BYTES = 8_190  # applies to the request line and to each header
IDLE_TIMEOUT_SECONDS = 75  # to receive a request's headers; above nginx's upstream keep-alive
QUERY_THREAD_COUNT = 2
SHUTDOWN_TIMEOUT_SECONDS = 2


class _BoundedSite(web.BaseSite):
    """A TCP listener whose connections a `ConnectionLimiter` bounds."""

    def __init__(self, runner: web.AppRunner, host: str, port: int, counters: Counters) -> None:
        super().__init__(runner)
        assert runner.server
        self._address = host, port
        self._limiter = ConnectionLimiter(runner.server, counters)

    @property
    @override
    def name(self) -> str:
        return str(self._address)

    @override
    async def start(self) -> None:
        await super().start()
        loop = asyncio.get_running_loop()
        self._server = await loop.create_server(
            self._limiter, *self._address, backlog=self._backlog
        )


async def start_http_server(
    config: Config,
    status: RuntimeStatus,
    counters: Counters,
    health: HealthChecks,
    high_water_marks: HighWaterMarks | None = None,
) -> web.AppRunner:
    """Listen on `http.host` and `http.port` until `cleanup()` is awaited on the returned runner.

    Raises `UserError` if the address cannot be bound.
    """
    runner = web.AppRunner(
        _create_application(config, status, counters, health, high_water_marks),
        access_log=None,
        logger=_logger,
        max_line_size=MAX_HEADER_LINE_BYTES,
        max_field_size=MAX_HEADER_LINE_BYTES,
        keepalive_timeout=IDLE_TIMEOUT_SECONDS,
        auto_decompress=False,  # no route reads a request body
        shutdown_timeout=SHUTDOWN_TIMEOUT_SECONDS,
    )
    await runner.setup()
    bypass_router(runner, HINT_PATHS)
    host, port = config.http.host, config.http.port
    try:
        await _BoundedSite(runner, host, port, counters).start()
    except OSError as error:
        await runner.cleanup()
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        raise UserError(
            f"cannot listen on {host}, port {port}: {cause}. Stop the process that uses the port, "
            "or change http.host or http.port (GRAPHMINE_HTTP__PORT)"
        ) from error
    return runner


def _create_application(
    config: Config,
    status: RuntimeStatus,
    counters: Counters,
    health: HealthChecks,
    high_water_marks: HighWaterMarks | None,
) -> web.Application:
    # Scrapes have a separate thread, so that they are never queued behind API queries.
    query_executor = BoundedExecutor(counters, Limit.HTTP_QUERIES, QUERY_THREAD_COUNT)
    scrape_executor = BoundedExecutor(counters, Limit.HTTP_SCRAPES, 1)
    query_context = QueryContext(config)
    protected_routes = [
        create_metrics_route(status, counters, health, scrape_executor, high_water_marks),
        create_prefetching_route(status, counters),
        *create_analytics_routes(query_context, status, counters, query_executor),
        *create_explorer_routes(query_context, status, query_executor),
        create_status_route(status, health),
        *create_hint_routes(status, counters),
        create_hint_review_route(status, query_executor),
    ]
    authenticator = Authenticator(config.http, config.site.hosts)
    application = web.Application()
    application.add_routes(map(authenticator.wrap_route, protected_routes))
    application.add_routes([*create_probe_routes(health), create_script_route()])
    application.on_cleanup.extend([query_executor.on_cleanup, scrape_executor.on_cleanup])
    return application


def _redact_log_record(record: logging.LogRecord) -> bool:
    """Remove client data from an aiohttp log record. Return False to drop the record.

    The message of a failed request contains the client's address, so it is replaced. The exception
    of a malformed request quotes the request's bytes, so that record is dropped.
    """
    record.msg, record.args = "An HTTP request failed", ()
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


_logger = logging.getLogger(__name__)
_logger.addFilter(_redact_log_record)
