"""A real Caddy server, without its admin endpoint and automatic HTTPS."""

import pytest

from tests.support.servers.processes import find_program
from tests.support.servers.web_server import WebServer

CONFIG_TEMPLATE = """{{
    admin off
    auto_https off
}}
{snippets}
:{port} {{
    bind 127.0.0.1
    reverse_proxy 127.0.0.1:{backend_port}
    log {{
        output file {access_log_path}
        {log}
    }}
    {site}
}}
"""


class CaddyServer(WebServer):
    """A reverse proxy that logs JSON."""

    def start(self, backend_port, site="", log="", snippets=""):
        """Forward to `backend_port`, with extra lines in the site, in its `log` and before it."""
        config = CONFIG_TEMPLATE.format(
            port=self.port,
            backend_port=backend_port,
            access_log_path=self.access_log_path,
            site=site,
            log=log,
            snippets=snippets,
        )
        config_path = self._write_config("Caddyfile", config)
        command = [find_program("caddy"), "run", "--adapter", "caddyfile", "--config", config_path]
        self._start_process(command, env={"HOME": str(self.directory)})
        return self


@pytest.fixture
def caddy(tmp_path):
    """A `CaddyServer` that the test has to start."""
    server = CaddyServer(tmp_path / "caddy")
    yield server
    server.stop()
