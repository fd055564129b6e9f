"""The explorer page and the resources that it loads."""

import asyncio
from collections.abc import Sequence
from functools import partial

import msgspec
from aiohttp import web

from graphmine_daemon.explorer.document import get_plotly_path, render_live_page
from graphmine_daemon.explorer.overview import build_overview, describe_rounding, describe_site
from graphmine_daemon.http.executor import BoundedExecutor
from graphmine_daemon.http.parameters import FilterParameters
from graphmine_daemon.http.query_context import QueryContext
from graphmine_daemon.http.responses import NO_SNIFF_HEADERS, create_json_response
from graphmine_daemon.http.routes.analytics import require_snapshot
from graphmine_daemon.runtime.status import RuntimeStatus
from graphmine_stream.analytics.queries import FunnelSettings
from graphmine_stream.pipeline.exclusions import count_excluded_sessions
from graphmine_stream.pipeline.snapshot import Snapshot
from graphmine_stream.pipeline.stats import PipelineStats

_PAGE_HEADERS = NO_SNIFF_HEADERS | {"Content-Security-Policy": "frame-ancestors 'none'"}


def create_explorer_routes(
    context: QueryContext, status: RuntimeStatus, executor: BoundedExecutor
) -> list[web.RouteDef]:
    """Return the routes. Overviews are computed on `executor`; the unfiltered one is cached."""
    document = render_live_page()
    plotly_path = get_plotly_path()
    overview_cache: dict[object, bytes] = {}  # at most one entry
    overview_lock = asyncio.Lock()

    async def get_page(_: web.Request) -> web.Response:
        return web.Response(body=document, content_type="text/html", headers=_PAGE_HEADERS)

    async def get_plotly_script(_: web.Request) -> web.FileResponse:
        return web.FileResponse(plotly_path, headers={"Cache-Control": "no-cache"})

    async def get_overview(request: web.Request) -> web.Response:
        parameters = FilterParameters.from_request(request)
        with executor.admit_request():
            if context.build_filter(parameters):
                encode = partial(_encode_filtered, context, require_snapshot(status), parameters)
                return create_json_response(await executor.run_function(encode))
            async with overview_lock:
                snapshot, funnels = require_snapshot(status), status.config.funnels
                if (key := (status.verified_at, funnels)) not in overview_cache:
                    overview_cache.clear()
                    encode = partial(_encode_overview, context, snapshot, funnels, status.counts)
                    overview_cache[key] = await executor.run_function(encode)
                return create_json_response(overview_cache[key])

    return [
        web.get("/", get_page),
        web.get("/explorer/plotly.js", get_plotly_script),
        web.get("/explorer/overview", get_overview),
    ]


def _encode_overview(
    context: QueryContext,
    snapshot: Snapshot,
    funnels: Sequence[FunnelSettings],
    stats: PipelineStats,
) -> bytes:
    selection = context.select_sessions(snapshot, FilterParameters.model_construct())
    excluded_counts = count_excluded_sessions(stats, snapshot.window)
    site = describe_site(snapshot.patterns, selection, snapshot.span, funnels, excluded_counts)
    return msgspec.json.encode(build_overview(snapshot.patterns, selection) | site)


def _encode_filtered(
    context: QueryContext, snapshot: Snapshot, parameters: FilterParameters
) -> bytes:
    """Mine the sessions that `parameters` select. Raises `WithheldError` as the API does."""
    selection = context.select_sessions(snapshot, parameters)
    overview = build_overview(context.get_patterns(snapshot, parameters, selection), selection)
    rounding = describe_rounding(context.build_filter(parameters), selection)
    return msgspec.json.encode(overview | rounding)
