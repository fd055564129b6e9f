"""The real daemon, run as a child process."""

import contextlib
import json
import os
import subprocess
import urllib.error
import urllib.request

import pytest

from tests.support.servers.polling import DEFAULT_TIMEOUT_SECONDS, wait_until
from tests.support.servers.processes import COMMAND, find_free_port, run_process


class MissingMetricError(AssertionError):
    """No series in /metrics matches a selector."""


class DaemonProcess:
    """Runs `graphmine-stream *arguments`, with its log and state in `directory`.

    Each of `settings` becomes a GRAPHMINE_ variable, as in `sessions__timeout="2s"`. The state
    persists across restarts. The timeouts assume that the kernels are already compiled.
    """

    def __init__(self, directory, *arguments, **settings):
        self.port = find_free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log_path = directory / "daemon.log"
        self.state_directory = directory / "state"
        self.arguments = [str(argument) for argument in arguments]
        self.settings = {
            "http__port": self.port,
            "state__directory": self.state_directory,
            "window__verify_interval": "200ms",
            "hints__holdout": 0,  # the key is random, and with it each visitor's arm
            **settings,
        }
        self._exit_stack = contextlib.ExitStack()
        directory.mkdir(exist_ok=True)

    def start(self, wait=True, **changes):
        """Start with `changes` merged into the settings. With `wait`, block until HTTP responds."""
        self.settings |= changes
        variables = {f"GRAPHMINE_{key.upper()}": str(value) for key, value in self.settings.items()}
        self.process = self._exit_stack.enter_context(
            run_process([COMMAND, *self.arguments], self.log_path, env=os.environ | variables)
        )
        if wait:
            self.wait_until(lambda: self.get_response("/healthz"))
        return self

    def stop(self):
        """Send SIGTERM, and return the exit status."""
        self._exit_stack.close()
        return self.process.returncode

    def kill(self):
        """Send SIGKILL, so that no final checkpoint is written."""
        self.process.kill()
        self.stop()

    def read_log(self):
        return self.log_path.read_text(errors="replace")

    def wait_until(self, condition, timeout_seconds=DEFAULT_TIMEOUT_SECONDS):
        """Return the first truthy `condition()`. Fail with the log on a timeout or an exit."""

        def check_condition():
            exit_status = self.process.poll()
            assert exit_status is None, f"exited with status {exit_status}:\n{self.read_log()}"
            return condition()

        try:
            return wait_until(check_condition, timeout_seconds)
        except TimeoutError as error:
            raise TimeoutError(
                f"{condition} was not true within {timeout_seconds} s. "
                f"The daemon's log:\n{self.read_log()}"
            ) from error.__cause__

    def get_response(self, path):
        """Return the HTTP status and the body of a GET request for `path`."""
        try:
            with urllib.request.urlopen(
                self.url + path, timeout=DEFAULT_TIMEOUT_SECONDS
            ) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            with error:
                return error.code, error.read().decode()

    def get_json(self, path):
        return json.loads(self.get_response(path)[1])

    def get_patterns(self):
        """Return the count of every pattern, by path."""
        counts = {}
        while patterns := self.get_json(f"/api/patterns?limit=1000&offset={len(counts)}").get(
            "patterns"
        ):
            counts |= {tuple(pattern["path"]): pattern["count"] for pattern in patterns}
        return counts

    def find_metric(self, selector):
        """Return the sum of the series that match `selector`, or None if there are none.

        `selector` is a metric name, or a name and a prefix of its labels, as in
        `graphmine_lines_total{outcome="skipped"`.
        """
        prefixes = selector if "{" in selector else (f"{selector} ", f"{selector}{{")
        status, body = self.get_response("/metrics")
        assert status == 200, f"/metrics responded with status {status}: {body}"
        lines = [line for line in body.splitlines() if line.startswith(prefixes)]
        return sum(float(line.rpartition(" ")[2]) for line in lines) if lines else None

    def get_metric(self, selector):
        """Like `find_metric`, but raise `MissingMetricError` if no series matches."""
        value = self.find_metric(selector)
        if value is None:
            raise MissingMetricError(f"no series in /metrics matches {selector!r}")
        return value

    def wait_for_metric(self, selector, condition=bool, timeout_seconds=DEFAULT_TIMEOUT_SECONDS):
        """Wait until `selector` matches a series and `condition(value)` holds; return the value."""
        value = None

        def check_metric():
            nonlocal value
            value = self.find_metric(selector)
            return value is not None and condition(value)

        try:
            self.wait_until(check_metric, timeout_seconds)
        except TimeoutError as error:
            error.add_note(f"The last value of {selector} was {value}.")
            raise
        return value

    def assert_metric_absent(self, selector):
        value = self.find_metric(selector)
        assert value is None, f"expected no series for {selector!r}, but its value is {value}"


def compile_kernels():
    """Fill the kernel cache, so that no daemon compiles while a test waits for it."""
    result = subprocess.run([COMMAND, "compile"], capture_output=True, text=True)
    assert result.returncode == 0, f"graphmine-stream compile failed:\n{result.stderr}"


@pytest.fixture(scope="session")
def compiled_kernels():
    compile_kernels()


@pytest.fixture
def daemon(tmp_path, compiled_kernels):
    """Starts a daemon: `daemon("run", path, mining__min_count=2)` or `daemon("demo")`."""
    daemons = []

    def start_daemon(*arguments, wait=True, **settings):
        daemons.append(DaemonProcess(tmp_path / f"daemon-{len(daemons)}", *arguments, **settings))
        return daemons[-1].start(wait)

    yield start_daemon
    for daemon_process in daemons:
        daemon_process.stop()
