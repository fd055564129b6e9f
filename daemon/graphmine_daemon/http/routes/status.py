"""Monitoring endpoints: /api/status, /metrics, and the /healthz and /readyz probes."""

import functools
from collections import Counter

from aiohttp import hdrs, web

from graphmine_daemon.http.executor import BoundedExecutor
from graphmine_daemon.http.responses import create_json_response
from graphmine_daemon.metrics.high_water_marks import HighWaterMarks
from graphmine_daemon.metrics.runtime_collector import count_lines_by_outcome, render_metrics
from graphmine_daemon.runtime.counters import Counters
from graphmine_daemon.runtime.health import Check, HealthChecks
from graphmine_daemon.runtime.status import Role, RuntimeStatus

_PROMETHEUS_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_ALL_PATTERNS_HIDDEN_MESSAGE = (
    "Waiting for more client addresses: every frequent page has fewer than privacy.min_visitors, "
    "so all patterns are hidden. If the logged addresses belong to a proxy, "
    "`graphmine-stream check` reports which setting to change."
)


def create_status_route(status: RuntimeStatus, health: HealthChecks) -> web.RouteDef:
    """Return the /api/status route, which the explorer polls."""

    async def get_status(_: web.Request) -> web.Response:
        counts = status.counts
        line_counts = count_lines_by_outcome(counts)
        return create_json_response(
            {
                "waiting": list(health.problems.values()) or _describe_wait(status, line_counts),
                "warnings": [
                    {"code": code, "message": text} for code, text in health.warnings.items()
                ],
                "lines": dict(line_counts),
                "open_sessions": counts.open_sessions,
                "window_sessions": counts.window_sessions,
                "window_bytes": counts.window_bytes,
                "limits": [limit._asdict() for limit in counts.active_limits.values()],
                "bot_cohorts": _describe_cohorts(status),
                "hints": {
                    "mode": status.config.hints.mode,
                    "holdout": status.config.hints.holdout,
                    "backoff": status.backoff_causes,
                },
                "verified_at": status.verified_at if status.snapshot else None,
            }
        )

    return web.get("/api/status", get_status)


def create_metrics_route(
    status: RuntimeStatus,
    counters: Counters,
    health: HealthChecks,
    executor: BoundedExecutor,
    high_water_marks: HighWaterMarks | None,
) -> web.RouteDef:
    """Return the /metrics route, which renders on `executor` from point-in-time copies."""

    async def get_metrics(_: web.Request) -> web.Response:
        render = functools.partial(
            render_metrics,
            status.copy(),
            counters.copy(),
            health.copy(),
            status.config.metrics,
            high_water_marks,
        )
        with executor.admit_request():
            body = await executor.run_function(render)
        return web.Response(body=body, headers={hdrs.CONTENT_TYPE: _PROMETHEUS_CONTENT_TYPE})

    return web.get("/metrics", get_metrics)


def create_probe_routes(health: HealthChecks) -> list[web.RouteDef]:
    """Return the probe routes: 200 "ok", or 503 with one line per failing check.

    /readyz ignores the checks that its `exclude` parameters name.
    """

    async def check_liveness(_: web.Request) -> web.Response:
        return _create_probe_response(health.liveness_problems)

    async def check_readiness(request: web.Request) -> web.Response:
        excluded = request.query.getall("exclude", ())
        problems = health.problems.items()
        return _create_probe_response(
            {check: text for check, text in problems if check not in excluded}
        )

    return [web.get("/healthz", check_liveness), web.get("/readyz", check_readiness)]


def _create_probe_response(problems: dict[Check, str]) -> web.Response:
    text = "".join(f"{check}: {problem}\n" for check, problem in problems.items())
    return web.Response(text=text or "ok\n", status=503 if problems else 200)


def _describe_cohorts(status: RuntimeStatus) -> dict[str, int]:
    """Return how many user agents are bot cohorts, and how many stored sessions that leaves out."""
    window = status.snapshot.window if status.snapshot else None
    return {
        "agents": len(window.cohorts.keys) if window and window.cohorts else 0,
        "sessions": window.excluded_count if window else 0,
    }


def _describe_wait(status: RuntimeStatus, line_counts: Counter[str]) -> list[str]:
    """Return a message about the first pipeline stage that has no output yet; [] if all have."""
    if status.role == Role.READER:
        return ["This process is a reader. Open the miner's explorer to see the patterns."]
    if status.cluster_problem:
        return [status.cluster_problem]
    if (snapshot := status.snapshot) and snapshot.patterns.session_count:
        is_public = snapshot.public[snapshot.patterns.trie.page]
        return [] if is_public.any() or not len(is_public) else [_ALL_PATTERNS_HIDDEN_MESSAGE]
    if status.counts.window_sessions:
        return ["Waiting for the next verification, which runs every window.verify_interval."]
    if line_counts["page_view"]:
        return [
            "Waiting for a visitor's session to close, which happens when sessions.timeout plus "
            "sessions.lateness has elapsed since its last page view."
        ]
    if line_counts.total():
        return [
            "Waiting for a page view. `graphmine-stream check` reports why lines are skipped or "
            "rejected."
        ]
    return ["Waiting for the first line of the access log."]
