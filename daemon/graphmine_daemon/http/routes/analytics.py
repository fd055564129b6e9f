"""The routes of the queries. Each response is computed from a single snapshot."""

import asyncio
from collections.abc import Callable, Iterator
from typing import Any

from aiohttp import web

from graphmine_daemon.http.executor import BoundedExecutor
from graphmine_daemon.http.parameters import (
    FilterParameters,
    FunnelParameters,
    LinkParameters,
    PageParameters,
    PathParameters,
    PatternParameters,
    ReportParameters,
    TrendParameters,
)
from graphmine_daemon.http.query_context import QueryContext
from graphmine_daemon.http.responses import (
    NO_SNIFF_HEADERS,
    ServiceUnavailableError,
    create_json_response,
)
from graphmine_daemon.runtime.counters import Counters, Limit
from graphmine_daemon.runtime.status import RuntimeStatus
from graphmine_stream.analytics.flows import compute_flow
from graphmine_stream.analytics.funnels import compute_funnel
from graphmine_stream.analytics.links import find_links
from graphmine_stream.analytics.pages import summarize_pages
from graphmine_stream.analytics.pattern_listing import list_patterns
from graphmine_stream.analytics.results import QueryResult
from graphmine_stream.analytics.segment_listing import list_segments
from graphmine_stream.analytics.selection import Selection
from graphmine_stream.pipeline.snapshot import Snapshot
from graphmine_stream.serialization.pattern_writers import serialize_csv, serialize_json
from graphmine_stream.serialization.row_writers import serialize_csv_rows

# A client that takes longer to accept one chunk of /api/patterns is disconnected.
WRITE_TIMEOUT_SECONDS = 30


def create_analytics_routes(
    context: QueryContext, status: RuntimeStatus, counters: Counters, executor: BoundedExecutor
) -> list[web.RouteDef]:
    """Return the routes, which compute their responses on `executor`."""

    async def stream_patterns(request: web.Request) -> web.StreamResponse:
        parameters = PatternParameters.from_request(request)
        chunks = _generate_pattern_chunks(context, require_snapshot(status), parameters)
        response = web.StreamResponse(headers=_create_headers("patterns", parameters))
        with executor.admit_request():
            try:
                while chunk := await executor.run_function(lambda: next(chunks, b"")):
                    await response.prepare(request)
                    await asyncio.wait_for(response.write(chunk), WRITE_TIMEOUT_SECONDS)
            except (TimeoutError, ConnectionError) as error:
                if isinstance(error, TimeoutError):
                    counters.record_limit(Limit.HTTP_SLOW_CLIENTS)
                # A graceful close would make the truncated response look complete.
                if request.transport:
                    request.transport.abort()
        return response

    def create_route[P: ReportParameters](
        name: str,
        parameter_type: type[P],
        run_query: Callable[[Snapshot, Selection, P], QueryResult],
    ) -> web.RouteDef:
        def compute_response(snapshot: Snapshot, parameters: P) -> web.Response:
            selection = context.select_sessions(snapshot, parameters)
            result = run_query(snapshot, selection, parameters)
            if parameters.output_format == "json":
                period = context.describe_period(snapshot, parameters, selection)
                return create_json_response(result.to_json() | period)
            body = serialize_csv_rows(result.columns, result)
            return web.Response(body=body, headers=_create_headers(name, parameters))

        async def get_result(request: web.Request) -> web.Response:
            parameters, snapshot = parameter_type.from_request(request), require_snapshot(status)
            with executor.admit_request():
                return await executor.run_function(lambda: compute_response(snapshot, parameters))

        return web.get(f"/api/{name}", get_result)

    async def get_segments(request: web.Request) -> web.Response:
        parameters, snapshot = FilterParameters.from_request(request), require_snapshot(status)

        def compute_segments() -> dict[str, Any]:
            selection = context.select_sessions(snapshot, parameters)
            return list_segments(selection) | context.describe_period(
                snapshot, parameters, selection
            )

        with executor.admit_request():
            return create_json_response(await executor.run_function(compute_segments))

    async def get_funnels(_: web.Request) -> web.Response:
        funnels = [funnel.to_json() for funnel in status.config.funnels]
        return create_json_response({"funnels": funnels})

    return [
        web.get("/api/patterns", stream_patterns, allow_head=False),
        web.get("/api/segments", get_segments),
        web.get("/api/funnels", get_funnels),
        create_route("trends", TrendParameters, context.find_trends),
        create_route(
            "paths",
            PathParameters,
            lambda _, selection, parameters: compute_flow(selection, parameters.build_query()),
        ),
        create_route(
            "funnel",
            FunnelParameters,
            lambda _, selection, parameters: compute_funnel(selection, parameters.build_query()),
        ),
        create_route(
            "pages",
            PageParameters,
            lambda _, selection, parameters: summarize_pages(selection, parameters.build_query()),
        ),
        create_route(
            "links",
            LinkParameters,
            lambda _, selection, parameters: find_links(selection, parameters.build_query()),
        ),
    ]


def require_snapshot(status: RuntimeStatus) -> Snapshot:
    """Return the latest snapshot. Raises `ServiceUnavailableError` before the first one."""
    if (snapshot := status.snapshot) is None:
        raise ServiceUnavailableError(
            "there is no snapshot yet; /api/status reports what the daemon is waiting for"
        )
    return snapshot


def _create_headers(name: str, parameters: ReportParameters) -> dict[str, str]:
    if parameters.output_format == "json":
        return NO_SNIFF_HEADERS | {"Content-Type": "application/json"}
    return NO_SNIFF_HEADERS | {
        "Content-Type": "text/csv; charset=utf-8",
        "Content-Disposition": f'attachment; filename="{name}.csv"',
    }


def _generate_pattern_chunks(
    context: QueryContext, snapshot: Snapshot, parameters: PatternParameters
) -> Iterator[bytes]:
    """Yield the response body in non-empty chunks. The first `next` call runs the query."""
    query, selection = parameters.build_query(), context.select_sessions(snapshot, parameters)
    patterns = context.get_patterns(snapshot, parameters, selection)
    listing = list_patterns(
        patterns,
        query,
        parameters.search,
        parameters.goal,
        parameters.fold,
        selection.window.resolve_host,
        selection.window.resolve_page,
    )
    rows = listing.slice_rows(parameters.result_slice)
    if parameters.output_format == "csv":
        yield from serialize_csv(patterns, *rows)
    else:
        extra_fields = {
            "containment": patterns.containment,
            **context.describe_period(snapshot, parameters, selection),
            "total": len(listing.nodes),
            "offset": parameters.offset,
        }
        counts = selection.get_counts() if selection.results else {}
        yield from serialize_json(patterns, *rows, **counts, **extra_fields)
