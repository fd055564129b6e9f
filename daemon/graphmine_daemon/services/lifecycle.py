"""The start-up and shutdown sequence that the miner and reader services share."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Coroutine
from typing import Any

from graphmine_daemon.config.schema import Config
from graphmine_daemon.http.routes.hints import list_hint_warnings
from graphmine_daemon.http.server import start_http_server
from graphmine_daemon.metrics.high_water_marks import HighWaterMarks
from graphmine_daemon.runtime.counters import Counters
from graphmine_daemon.runtime.health import Check, HealthChecks, ParseFailureMonitor, Watchdog
from graphmine_daemon.runtime.process import run_until_signal
from graphmine_daemon.runtime.status import Role, RuntimeStatus
from graphmine_daemon.timeouts import run_with_timeout

logger = logging.getLogger(__name__)

HTTP_SHUTDOWN_TIMEOUT_SECONDS = 2


class Service(ABC):
    """A long-running process with an HTTP port, health checks and a watchdog."""

    def __init__(self, config: Config, role: Role, startup_message: str) -> None:
        """/readyz reports `startup_message` until the subclass clears `Check.STARTUP`."""
        self.config = config  # as at start-up; `status.config` follows reloads
        self.status = RuntimeStatus(role, config)
        self.counters = Counters()
        self.health = HealthChecks()
        self.high_water_marks: HighWaterMarks | None = None  # set by a service with checkpoints
        self.parse_monitor = ParseFailureMonitor()
        self.watchdog = Watchdog(self.health)
        self.health.set_problem(Check.STARTUP, startup_message)
        self.watchdog.add_check(Check.PARSING, lambda: self.parse_monitor.problem)
        self.watchdog.add_warning_source(lambda: self.parse_monitor.warnings)
        self.watchdog.add_warning_source(lambda: list_hint_warnings(self.status))

    async def run(self) -> None:
        """Run until SIGTERM or SIGINT, or until a task fails, whose exception is raised.

        HTTP starts first and stops last, so that the probes respond throughout.
        """
        http_runner = await start_http_server(
            self.config, self.status, self.counters, self.health, self.high_water_marks
        )
        try:
            if await run_until_signal(self.prepare_resources()):
                return
            await run_until_signal(*self.create_tasks(), self.watchdog.run())
            logger.info("Stopping")
            await self.flush_state()
        finally:
            try:
                await self.release_resources()
            finally:
                await run_with_timeout(http_runner.cleanup(), HTTP_SHUTDOWN_TIMEOUT_SECONDS)

    @abstractmethod
    async def prepare_resources(self) -> None:
        """Load what the tasks need. A signal cancels this and ends the run."""

    @abstractmethod
    def create_tasks(self) -> list[Coroutine[Any, Any, None]]:
        """Return the coroutines to run concurrently. Each runs until it is cancelled."""

    async def flush_state(self) -> None:  # noqa: B027
        """Persist state after the tasks have stopped. Not called if a task failed."""

    @abstractmethod
    async def release_resources(self) -> None:
        """Close connections within a few seconds, even if `prepare_resources` did not finish."""
