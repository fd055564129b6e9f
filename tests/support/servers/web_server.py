"""The base class of the web servers and proxies that tests run on loopback, and a client."""

import contextlib
import http.client
from pathlib import Path

from tests.support.servers.polling import wait_until
from tests.support.servers.processes import find_free_port, is_listening, run_process


def send_request(port, path, method="GET", headers=frozendict()):
    """Return the response from `port` on loopback, with its content in `body`."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        response.body = response.read()
        return response


class WebServer:
    """A server whose files are in `directory`. It writes its access log to `access_log_path`."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.access_log_path = directory / "access.log"
        self.port = find_free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._exit_stack = contextlib.ExitStack()
        directory.mkdir(parents=True)

    def stop(self) -> None:
        self._exit_stack.close()

    def _write_config(self, name: str, text: str) -> Path:
        path = self.directory / name
        path.write_text(text)
        return path

    def _start_process(self, command: list, log_path: Path | None = None, **options) -> None:
        """Run `command` until `stop`, with its output in `log_path`, and wait for `port`."""
        log_path = log_path or self.directory / "error.log"
        process = self._exit_stack.enter_context(run_process(command, log_path, **options))
        wait_until(lambda: process.poll() is not None or is_listening(self.port))
        assert process.poll() is None, log_path.read_text()
