"""Worker threads for blocking work, so that the event loop never blocks."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor


class SingleThreadExecutor:
    """Runs calls on one thread in submission order. A running call is never interrupted.

    The thread has normal priority. With a lower one, a busy machine would preempt it for long
    periods while it holds the GIL, which blocks the event loop.
    """

    def __init__(self, name: str) -> None:
        """`name` prefixes the thread's name."""
        self.name = name
        self._pool = ThreadPoolExecutor(1, name)
        self._call_start_time: float | None = None
        self.last_cpu_seconds = 0.0  # the thread's CPU time during the last finished call

    @property
    def busy_seconds(self) -> float:
        """How long the current call has been running; 0 while the thread is idle."""
        start_time = self._call_start_time
        return 0 if start_time is None else time.monotonic() - start_time

    async def run_function[*Arguments, Result](
        self, function: Callable[[*Arguments], Result], *arguments: *Arguments
    ) -> Result:
        """Call `function(*arguments)` on the thread; return its result or raise its exception."""

        def run_timed_call() -> Result:
            self._call_start_time, initial_cpu_seconds = time.monotonic(), time.thread_time()
            try:
                return function(*arguments)
            finally:
                self._call_start_time = None
                self.last_cpu_seconds = time.thread_time() - initial_cpu_seconds

        return await asyncio.get_running_loop().run_in_executor(self._pool, run_timed_call)
