"""/graphmine.js, the optional script for the site's pages."""

from importlib import resources

from aiohttp import hdrs, web

from graphmine_daemon.http.responses import NO_SNIFF_HEADERS

_HEADERS = {
    hdrs.CONTENT_TYPE: "text/javascript; charset=utf-8",
    hdrs.CACHE_CONTROL: "public, max-age=3600",
    hdrs.VARY: hdrs.ACCEPT_ENCODING,
    **NO_SNIFF_HEADERS,
}


def create_script_route() -> web.RouteDef:
    """Return the route. The script is public, so it needs no access check."""
    script = resources.read_binary("graphmine_daemon.http", "static/graphmine.js")

    async def get_script(_: web.Request) -> web.Response:
        response = web.Response(body=script, headers=_HEADERS)
        response.enable_compression()
        return response

    return web.get("/graphmine.js", get_script)
