"""Reverse proxies that run the shipped configuration for prefetch hints.

An entry of `PROXIES` is a context manager that takes (directory, origin port, daemon port, access
log path) and yields the proxy's port. The proxy sends `DAEMON_TOKEN` to the daemon, and has the
site's own `SECURITY_HEADERS` configured as its users would have. Several proxies may append to
one log.
"""

import contextlib
import shutil
import tempfile
from pathlib import Path

from tests.support.servers.apache import MODULE_DIRECTORY, ApacheServer
from tests.support.servers.caddy import CaddyServer
from tests.support.servers.haproxy import HaproxyServer
from tests.support.servers.nginx import NginxServer

DEPLOY_DIRECTORY = Path(__file__).parents[3] / "deploy"
DAEMON_TOKEN = "a-token-that-only-the-proxy-has"
SECURITY_HEADERS = {"strict-transport-security": "max-age=600", "x-frame-options": "DENY"}


def read_recipe(name, daemon_port):
    """Return the text of the file `name` in deploy/, with the daemon's port and token."""
    text = (DEPLOY_DIRECTORY / name).read_text()
    return text.replace(":9477", f":{daemon_port}").replace("TOKEN", DAEMON_TOKEN)


def read_nginx_snippets(daemon_port):
    """Return the text for the `http` block and that for a `server` block."""
    server_block = read_recipe("nginx/hints-server.conf", daemon_port)
    server_block = server_block.replace("# proxy_set_header Auth", "proxy_set_header Auth")
    return read_recipe("nginx/hints-http.conf", daemon_port), server_block


def format_security_headers(template):
    """Return one line of `template`, which has the fields name and value, for each header."""
    return "".join(
        template.format(name=name, value=value) + "\n" for name, value in SECURITY_HEADERS.items()
    )


@contextlib.contextmanager
def start_nginx_proxy(directory, origin_port, daemon_port, log_path):
    """127.0.0.1 and localhost each get a server block."""
    nginx = NginxServer(directory)
    http_block, server_block = read_nginx_snippets(daemon_port)
    server_block += f"""
        access_log {log_path} graphmine;
        location / {{ proxy_pass http://127.0.0.1:{origin_port}; }}
    """
    http_block += format_security_headers('add_header {name} "{value}";')
    http_block += (
        f"server {{ listen 127.0.0.1:{nginx.port}; server_name localhost; {server_block} }}"
    )
    try:
        yield nginx.start(http_block, f"server_name 127.0.0.1; {server_block}").port
    finally:
        nginx.stop()


@contextlib.contextmanager
def start_caddy_proxy(directory, origin_port, daemon_port, log_path, directives=""):
    """`directives` are added to the site."""
    caddy = CaddyServer(directory)
    caddy.access_log_path = log_path
    (directory / "hints.caddy").write_text(read_recipe("caddy/hints.caddy", daemon_port))
    site = f"import graphmine\n{directives}\n" + format_security_headers('header {name} "{value}"')
    try:
        yield caddy.start(origin_port, site, "import graphmine_log", "import hints.caddy").port
    finally:
        caddy.stop()


@contextlib.contextmanager
def start_haproxy_proxy(directory, origin_port, daemon_port, log_path):
    haproxy = HaproxyServer(directory)
    haproxy.access_log_path = log_path
    headers = format_security_headers('http-response set-header {name} "{value}"')
    config = (
        read_recipe("haproxy/haproxy.cfg", daemon_port)
        .replace("global\n", "global\nmaxconn 256\n", 1)
        .replace("log /dev/log len 8192 local0", "log stdout len 8192 format raw local0")
        .replace("bind :80\n", f"bind 127.0.0.1:{haproxy.port}\n{headers}")
        .replace(":8080\n", f":{origin_port}\n")
    )
    try:
        yield haproxy.start_with_config(config).port
    finally:
        haproxy.stop()


@contextlib.contextmanager
def start_apache_proxy(directory, origin_port, daemon_port, log_path, directives=""):
    """`directives` are added to the virtual host."""
    apache = ApacheServer(directory)
    # Apache's workers cannot enter pytest's directories.
    with tempfile.TemporaryDirectory() as public_directory:
        Path(public_directory).chmod(0o755)
        shutil.copy(DEPLOY_DIRECTORY / "apache/first-tier.asis", public_directory)
        recipe = read_recipe("apache/hints.conf", daemon_port)
        modules = "".join(
            f"LoadModule {name}_module {MODULE_DIRECTORY}/mod_{name}.so\n"
            for name in ("asis", "dir", "rewrite", "setenvif")
        )
        config = f"""{modules}
            <VirtualHost *:{apache.port}>
                {recipe.replace("/etc/apache2/graphmine", public_directory)}
                {format_security_headers('Header always set {name} "{value}"')}
                CustomLog {log_path} graphmine
                {directives}
            </VirtualHost>"""
        try:
            yield apache.start(origin_port, config).port
        finally:
            apache.stop()


PROXIES = {
    "nginx": start_nginx_proxy,
    "caddy": start_caddy_proxy,
    "haproxy": start_haproxy_proxy,
    "apache": start_apache_proxy,
}
