"""A small site with a login, a basket and links that are actions, for the prefetching tests."""

import contextlib
import html
import threading
from http.cookies import SimpleCookie
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from tests.support.servers.hint_proxies import PROXIES

ACTION_PATHS = ["/sair", "/carrinho/adicionar/7", "/uitloggen", "/lang/de", "/wyloguj", "/tuichu"]
REDIRECTING_PATH = "/afmelden"
PUNCTUATED_PATH = "/c++/a:b(1)*"
LINKS = {
    "/portal": ["/home"],
    "/produto": ["/resumo"],
    "/menu": [*ACTION_PATHS, REDIRECTING_PATH, "/products/leather-bag"],
    "/": ["/sobre", "/contato"],
    **{f"/promo/{name}": [f"/oferta/{name}", "/sobre"] for name in PROXIES},
    "/news": ["/sobre"],
    "/a": ["/middle"],
    "/x": ["/middle"],
    "/middle": ["/hub"],
    "/hub": ["/b", "/y"],
    "/docs": ["/c++/a:b(1)x", PUNCTUATED_PATH],
    "/unseen": ["/item/99", "/item/remover", "/contato", "/logout", "/Private/1", "/contato?q=1"],
}
FORMS = (
    '<form method="post" action="/entrar"><button id="login">Log in</button></form>'
    '<form method="post" action="/pedido"><button id="order">Order</button></form>'
)
# By path: the cookie that a POST sets, and where it redirects to.
POST_ACTIONS = {
    "/entrar": ("user", "/home"),
    "/pedido": ("order", "/resumo"),
    "/cesta": ("item", ""),
}


class OriginRequest(NamedTuple):
    path: str
    is_prefetch: bool


class _Handler(BaseHTTPRequestHandler):
    """A page's heading lists the cookies that its request had."""

    def do_GET(self):
        is_prefetch = self.headers.get("Sec-Purpose", "").startswith("prefetch")
        self.server.requests.append(OriginRequest(self.path, is_prefetch))
        if self.path == REDIRECTING_PATH:
            return self._send_response(302, {"Location": "/menu"})
        if self.path in self.server.missing_paths:
            return self._send_response(404, {})
        cookie_names = " ".join(sorted(SimpleCookie(self.headers.get("Cookie", ""))))
        links = "".join(
            f'<p><a href="{html.escape(path)}">{html.escape(path)}</a></p>'
            for path in LINKS.get(self.path, ())
        )
        cache_control = "public, max-age=60" if self.path == "/news" else "no-store"
        body = f"<!doctype html><h1>{cookie_names or 'anonymous'}</h1>{links}{FORMS}"
        self._send_response(200, {"Cache-Control": cache_control}, body)

    def do_POST(self):
        cookie_name, location = POST_ACTIONS[self.path]
        headers = {"Set-Cookie": f"{cookie_name}=1; Path=/"}
        self._send_response(
            *((303, headers | {"Location": location}) if location else (200, headers))
        )

    def _send_response(self, status, headers, body=""):
        self.send_response(status)
        for name, value in {
            "Content-Type": "text/html",
            "Content-Length": len(body),
            **headers,
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


class ShopOrigin(ThreadingHTTPServer):
    """Records each GET in `requests`, and answers 404 for `missing_paths`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.requests = []
        self.missing_paths = {"/favicon.ico"}

    def get_prefetched_paths(self):
        return [request.path for request in self.requests if request.is_prefetch]


@contextlib.contextmanager
def run_shop_origin():
    with ShopOrigin() as origin:
        threading.Thread(target=origin.serve_forever, daemon=True).start()
        try:
            yield origin
        finally:
            origin.shutdown()
