"""A real HAProxy."""

import pytest

from tests.support.servers.processes import find_program
from tests.support.servers.web_server import WebServer

CONFIG_TEMPLATE = """
global
    maxconn 64
    log stdout format {log_header} local0
defaults
    mode http
    log global
    timeout connect 10s
    timeout client 30s
    timeout server 30s
frontend www
    bind 127.0.0.1:{port}
    default_backend site
    {frontend}
backend site
    server web1 127.0.0.1:{backend_port}
"""


class HaproxyServer(WebServer):
    """A reverse proxy whose standard output is its access log."""

    def start(self, backend_port, frontend="option httplog", log_header="raw"):
        """Forward to `backend_port`. `log_header` is a syslog format, such as "rfc5424"."""
        config = CONFIG_TEMPLATE.format(
            port=self.port, backend_port=backend_port, frontend=frontend, log_header=log_header
        )
        return self.start_with_config(config)

    def start_with_config(self, config):
        """Start with the whole configuration `config`, which must bind `port`."""
        # With several threads, HAProxy drops a line when two write to standard output at once.
        config = config.replace("global\n", "global\nnbthread 1\n", 1)
        command = [find_program("haproxy"), "-db", "-f", self._write_config("haproxy.cfg", config)]
        # HAProxy clears O_APPEND on its output, and would overwrite other writers' lines.
        through_pipe = ["bash", "-c", 'exec "$@" > >(cat)', "bash"]
        self._start_process([*through_pipe, *command], self.access_log_path)
        return self


@pytest.fixture
def haproxy(tmp_path):
    """An `HaproxyServer` that the test has to start."""
    server = HaproxyServer(tmp_path / "haproxy")
    yield server
    server.stop()
