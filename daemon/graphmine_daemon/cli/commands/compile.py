"""The `compile` command: a JIT warm-up of the daemon and the batch commands on generated lines."""

import contextlib
import io
import logging
import time
import typing
from collections.abc import Sequence
from pathlib import Path
lazy import asyncio
lazy import socket
lazy import tempfile

import typer
lazy import aiohttp

from graphmine_stream.mining.settings import Algorithm, Containment
from graphmine_stream.settings import Duration
lazy from graphmine_daemon.batch.precompile import start_background_compilation
lazy from graphmine_daemon.config.loader import apply_overrides
lazy from graphmine_daemon.config.schema import Config
lazy from graphmine_daemon.services.miner import MinerService
lazy from graphmine_daemon.sources.demo import DemoSource
lazy from graphmine_stream.analytics.page_aliases import create_page_resolver
lazy from graphmine_stream.jit.cache import get_cache_directory
lazy from graphmine_stream.jit.deferred_calls import compile_deferred_functions
lazy from graphmine_stream.serialization.kafka_records import MessageBuilder
lazy from graphmine_stream.serialization.session_lists import encode_session_lists
lazy from graphmine_stream.serialization.spmf_parser import parse_spmf
lazy from graphmine_stream.synthetic.shop.traffic import TrafficGenerator

_WARM_UP_URLS = (
    "metrics",
    "explorer/overview",
    "api/patterns?maximal=true",
    "api/paths?to=/cart",
    "api/hints?page=/",
)


def compile_kernels(context: typer.Context) -> None:
    """Compile the kernels now, as when building an image, so that later starts are fast."""
    logging.getLogger("graphmine_daemon").setLevel(logging.ERROR)  # the warm-up reaches limits
    start_background_compilation()
    MessageBuilder().append_records(b"", 0, range(0), is_legacy=False)
    encode_session_lists([["a"]])
    create_page_resolver({"/a": "/b"})("/a")
    parse_spmf(b"1 -1 -2")
    with tempfile.TemporaryDirectory() as directory:
        asyncio.run(_warm_up_daemon(Path(directory)))
        for arguments in _prepare_commands(Path(directory)):
            sink = io.TextIOWrapper(io.BytesIO())
            with contextlib.redirect_stdout(sink), contextlib.redirect_stderr(sink):
                context.find_root().command.main(list(map(str, arguments)), standalone_mode=False)
    compile_deferred_functions()
    print(f"The kernels are in {get_cache_directory()}")


async def _warm_up_daemon(directory: Path) -> None:
    """Run the daemon on demo traffic until it has mined a partition and scored a hint."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        free_port = listener.getsockname()[1]
    config = apply_overrides(
        Config(),
        {
            "http": {"port": free_port},
            "sessions": {"max_open": 1_000},  # so that some close early
            "state": {"directory": directory / "state"},
            "window": {"partition_size": 10_000, "verify_interval": Duration("1s")},
        },
    )
    service = MinerService(config, DemoSource(), "demo")
    service_task = asyncio.create_task(service.run())
    while not _has_run_every_stage(service):
        await asyncio.wait([service_task], timeout=0.1)
        if service_task.done():
            return service_task.result()
    async with aiohttp.ClientSession(config.http.url, raise_for_status=True) as client:
        for url in _WARM_UP_URLS:
            await (await client.get(url)).read()
    service_task.cancel()
    await asyncio.wait([service_task])


def _has_run_every_stage(service: MinerService) -> bool:
    snapshot = service.status.snapshot
    return bool(service.counters.hint_scores["hints"] and snapshot and snapshot.partition_count)


def _prepare_commands(directory: Path) -> list[Sequence[object]]:
    """Write input files to `directory`; return command lines that together use every kernel."""
    log_path, sessions_path = directory / "access.log", directory / "sessions.txt"
    log_path.write_bytes(TrafficGenerator().generate_lines(time.time() - 600, time.time()))
    sessions_path.write_text("a b a c\n" * 5)
    return [
        ["check", log_path],
        ["sessions", log_path],
        ["paths", log_path, "--to", "/cart"],
        ["paths", log_path, "--from", "/", "--to", "/cart"],
        ["funnel", log_path, "--step", "/", "--step", "/cart", "--within", "1h", "--by", "host"],
        ["funnel", log_path, "--step", "/", "--step", "/cart"],
        ["pages", log_path],
        ["compare", log_path, "--where", "visited=/cart"],
        ["evaluate", log_path],
        *(["mine", log_path, "--output", output] for output in ("table", "json", "csv", "html")),
        *(["mine", log_path, "--algorithm", name] for name in typing.get_args(Algorithm)),
        ["mine", sessions_path, "--input", "sessions", "--threads", "2"],
        *(
            ["mine", sessions_path, "--input", "sessions", "--containment", containment]
            for containment in typing.get_args(Containment)
        ),
    ]
