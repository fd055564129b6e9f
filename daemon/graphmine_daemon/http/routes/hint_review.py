"""/api/hints/review: what would be prefetched and what is withheld, with the evidence."""

import msgspec
from aiohttp import web
from pydantic import Field

from graphmine_daemon.http.executor import BoundedExecutor
from graphmine_daemon.http.parameters import QueryParameters
from graphmine_daemon.http.responses import create_json_response
from graphmine_daemon.http.routes.hints import require_policy
from graphmine_daemon.runtime.status import RuntimeStatus
from graphmine_stream.analytics.page_aliases import create_page_resolver
from graphmine_stream.datatypes.page_names import normalize_page_name
from graphmine_stream.hints.review import review_policy


class _ReviewParameters(QueryParameters):
    page: str | None = Field(None, alias="page")
    host: str | None = Field(None, alias="host")
    limit: int = Field(100, alias="limit", ge=0, le=10_000)


def create_hint_review_route(status: RuntimeStatus, executor: BoundedExecutor) -> web.RouteDef:
    """Return the route, which builds its response on `executor`."""

    async def get_review(request: web.Request) -> web.Response:
        parameters = _ReviewParameters.from_request(request)
        policy, config = require_policy(status), status.config

        def encode_review() -> bytes:
            resolve_page = create_page_resolver(config.pages.aliases)
            page = parameters.page and resolve_page(normalize_page_name(parameters.page))
            host = parameters.host and config.site.resolve_host(parameters.host)
            return msgspec.json.encode(review_policy(policy, parameters.limit, page, host))

        with executor.admit_request():
            return create_json_response(await executor.run_function(encode_review))

    return web.get("/api/hints/review", get_review)
