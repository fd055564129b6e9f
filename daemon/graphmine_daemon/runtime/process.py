"""Logging, signal handling and the exit status of a long-running process."""

import asyncio
import ctypes
import datetime
import gc
import json
import logging
import os
import signal
import sys
from collections.abc import Coroutine
from typing import Any, NoReturn, override

from graphmine_daemon.config.schema import LoggingSettings
from graphmine_stream.errors import UserError

logger = logging.getLogger(__name__)

CANCELLATION_TIMEOUT_SECONDS = 2


class _JsonFormatter(logging.Formatter):
    """Formats each log record as a one-line JSON object."""

    @override
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.datetime.fromtimestamp(record.created, datetime.UTC).isoformat(),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry)


def configure_interpreter() -> None:
    """Apply the process-wide settings of a long-running role."""
    # A live hint acquires the GIL many times, and can wait one switch interval each time
    # while another thread runs Python code. So does each MQTT message, for its system call.
    sys.setswitchinterval(0.0002)
    gc.set_threshold(50_000)  # lower than for a command, since a collection blocks the event loop


def release_free_memory() -> None:
    """Return free heap memory to the system. glibc otherwise keeps the peak of every thread."""
    if malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        malloc_trim(0)


def run_process(main: Coroutine[Any, Any, None], settings: LoggingSettings) -> NoReturn:
    """Run `main` on a new event loop, then exit: with status 0, or 1 after logging its error."""
    _configure_logging(settings)
    configure_interpreter()
    exit_status = 1
    try:
        asyncio.new_event_loop().run_until_complete(main)
        exit_status = 0
    except UserError as error:
        logger.error("%s", error)
    except Exception:
        logger.exception("Stopping on an unexpected error; the last checkpoint remains valid")
    sys.stdout.flush()
    # A kernel cannot be interrupted, and a normal exit would wait for its thread.
    os._exit(exit_status)


def _configure_logging(settings: LoggingSettings) -> None:
    handler = logging.StreamHandler()
    text_formatter = logging.Formatter("%(asctime)s %(levelname)-7s %(message)s")
    handler.setFormatter(_JsonFormatter() if settings.format == "json" else text_formatter)
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    for package in ("graphmine_daemon", "graphmine_stream"):
        logging.getLogger(package).setLevel(settings.level.upper())
    if settings.level != "debug":  # aiokafka logs every retry; the source reports the cause once
        logging.getLogger("aiokafka").setLevel(logging.CRITICAL)


async def run_until_signal(*coroutines: Coroutine[Any, Any, None]) -> bool:
    """Run `coroutines` until one of them ends or SIGTERM or SIGINT arrives; cancel the rest.

    Return whether a signal arrived, or raise the exception of the coroutine that failed. The wait
    for cancellation is limited to `CANCELLATION_TIMEOUT_SECONDS`, which a `TaskGroup` cannot do.
    """
    loop, signal_event = asyncio.get_running_loop(), asyncio.Event()
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(signal_number, signal_event.set)
    tasks = [asyncio.create_task(coroutine) for coroutine in (*coroutines, signal_event.wait())]
    try:
        finished_tasks, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=CANCELLATION_TIMEOUT_SECONDS)
    for task in tasks:
        if task in finished_tasks:
            task.result()
    return signal_event.is_set()
