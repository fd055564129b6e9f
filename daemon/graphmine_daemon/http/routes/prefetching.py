"""/api/prefetching: what browsers did with the hints, and the comparison with the holdout."""

from aiohttp import web
from pydantic import Field

from graphmine_daemon.http.parameters import QueryParameters
from graphmine_daemon.http.responses import ServiceUnavailableError, create_json_response
from graphmine_daemon.http.routes.hints import list_hint_warnings
from graphmine_daemon.runtime.counters import Counters
from graphmine_daemon.runtime.status import RuntimeStatus
from graphmine_stream.hints.arms import Arm
from graphmine_stream.measurement.outcomes import MAX_PAGE_COUNT

MAX_UNASSIGNED_FRACTION = 0.1


class _PrefetchingParameters(QueryParameters):
    limit: int = Field(100, alias="limit", ge=0, le=MAX_PAGE_COUNT)


def create_prefetching_route(status: RuntimeStatus, counters: Counters) -> web.RouteDef:
    """Return the route. It serves the published report, so it runs on the event loop."""

    async def get_prefetching(request: web.Request) -> web.Response:
        limit = _PrefetchingParameters.from_request(request).limit
        if (report := status.prefetch_report) is None:
            raise ServiceUnavailableError(
                "there is no report yet; /api/status reports what the daemon is waiting for"
            )
        hints, scores = status.config.hints, counters.hint_scores
        return create_json_response(
            {"mode": hints.mode, "holdout": hints.holdout, "max_waste": hints.max_waste}
            | vars(report)
            | {
                "pages": report.pages[:limit],
                "warning": _find_warning(status, counters, report.comparison.status == "ready"),
                "model": {key: scores[key] for key in ("views", "hints", "hits")},
            }
        )

    return web.get("/api/prefetching", get_prefetching)


def _find_warning(status: RuntimeStatus, counters: Counters, is_compared: bool) -> str | None:
    """Return a warning if the requests for rules show that the arms are not served as counted."""
    counts = counters.rules_served
    total_count = sum(counts.values())
    if is_compared and status.config.hints.mode == "on" and not total_count:
        return (
            "No browser has requested /speculation-rules since the daemon started. Until the proxy "
            "passes those requests, neither arm gets hints, and the prefetches are the site's own."
        )
    unassigned_count = sum(count for (arm, _), count in counts.items() if arm == Arm.UNKNOWN)
    if unassigned_count <= MAX_UNASSIGNED_FRACTION * total_count:
        return list_hint_warnings(status).get("no_visitor_header")
    return (
        f"{unassigned_count:,} of {total_count:,} requests for rules did not identify their "
        "visitor, so part of the holdout gets hints and the differences are too small. "
        "The proxy must pass X-Forwarded-For, and a miner needs privacy.secret."
    )
