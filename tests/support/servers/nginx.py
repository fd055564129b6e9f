"""A real nginx server."""

import getpass

import pytest

from tests.support.servers.processes import find_program
from tests.support.servers.web_server import WebServer

CONFIG_TEMPLATE = """
daemon off;
user {user};
pid nginx.pid;
events {{}}
http {{
    access_log off;
    default_type text/html;
    client_body_temp_path temp;
    proxy_temp_path temp;
    fastcgi_temp_path temp;
    uwsgi_temp_path temp;
    scgi_temp_path temp;
    {http}
    server {{
        listen 127.0.0.1:{port};
        root site;
        {server}
    }}
}}
"""


class NginxServer(WebServer):
    """Serves the files in `site_directory`. Paths in its config are relative to `directory`."""

    def __init__(self, directory):
        super().__init__(directory)
        self.site_directory = directory / "site"
        self.site_directory.mkdir()

    def start(self, http="", server=""):
        """Start with extra directives in the `http` block and in the single `server` block."""
        config = CONFIG_TEMPLATE.format(
            user=getpass.getuser(), port=self.port, http=http, server=server
        )
        options = ["-p", self.directory, "-c", self._write_config("nginx.conf", config)]
        self._start_process([find_program("nginx"), *options, "-e", self.directory / "error.log"])
        return self


@pytest.fixture
def nginx(tmp_path):
    """An `NginxServer` that the test has to start."""
    server = NginxServer(tmp_path / "nginx")
    yield server
    server.stop()
