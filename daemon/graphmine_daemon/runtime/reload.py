"""Reload part of the configuration on SIGHUP."""

import asyncio
import copy
import dataclasses
import logging
import signal
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any

from graphmine_daemon.config.schema import Config
from graphmine_daemon.runtime.status import RuntimeStatus
from graphmine_stream.errors import UserError
from graphmine_stream.settings import Secret

logger = logging.getLogger(__name__)

RELOADABLE_SECTIONS = ("hints", "metrics", "funnels")


class ConfigReloader:
    """Replaces the `RELOADABLE_SECTIONS` of `status.config` that have changed."""

    def __init__(
        self, status: RuntimeStatus, path: Path | None, load_config: Callable[[], Config]
    ) -> None:
        """`load_config` reads the file at `path` exactly as the start-up did."""
        self._status, self._path, self._load_config = status, path, load_config

    async def run_service(self, service: Coroutine[Any, Any, None]) -> None:
        """Await `service`, and reload on each SIGHUP. The handler remains until the exit."""
        is_requested = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, is_requested.set)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGHUP})

        async def reload_on_request() -> None:
            while await is_requested.wait():
                is_requested.clear()
                await self.reload_config()

        task = asyncio.create_task(reload_on_request())
        try:
            await service
        finally:
            task.cancel()

    async def reload_config(self) -> None:
        """Apply the file's settings and log the result. After any error, nothing has changed."""
        try:
            self._apply_config(await asyncio.to_thread(self._read_config))
        except UserError as error:
            logger.error("The reload failed, and the previous settings remain: %s", error)
        except Exception:
            logger.exception("The reload failed, and the previous settings remain")

    def _read_config(self) -> Config:
        if self._path is None:
            raise UserError("the daemon was started without --config")
        if not self._path.is_file():  # a pipe would now be empty, and so reset every key
            raise UserError(f"{self._path} is missing, or is not a regular file")
        return self._load_config()

    def _apply_config(self, loaded: Config) -> None:
        changes, applied_keys, restart_keys = {}, [], []
        for name in (section.name for section in dataclasses.fields(Config)):
            section = getattr(loaded, name)
            keys = _find_changed_keys(name, getattr(self._status.config, name), section)
            if name not in RELOADABLE_SECTIONS:
                restart_keys += keys
            elif keys:
                changes[name] = section
                applied_keys += keys
        self._status.publish_config(copy.replace(self._status.config, **changes))
        logger.info("Reloaded %s. Applied: %s", self._path, ", ".join(applied_keys) or "no change")
        if restart_keys:
            logger.warning("These changes need a restart: %s", ", ".join(restart_keys))


def _find_changed_keys(name: str, old: object, new: object) -> list[str]:
    """Return the dotted keys below `name` whose values differ; never the values, as of a secret."""
    if dataclasses.is_dataclass(old):
        return [
            key
            for field in dataclasses.fields(old)
            for key in _find_changed_keys(
                f"{name}.{field.name}", getattr(old, field.name), getattr(new, field.name)
            )
        ]
    if isinstance(old, Secret) and isinstance(new, Secret):
        old, new = old.value, new.value
    return [name] if old != new else []
