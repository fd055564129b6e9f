"""The `run` and `demo` commands, which select the source and the service for each role."""

import copy
import functools
from pathlib import Path
from typing import Annotated
lazy import tempfile

from typer import Argument, Option

from graphmine_daemon.cli.options import ConfigOption, LogFormatOption
from graphmine_daemon.runtime.status import Role
from graphmine_stream.analytics.queries import FunnelSettings
from graphmine_stream.settings import Duration, require_setting
lazy from graphmine_daemon.config.loader import apply_overrides, load_config
lazy from graphmine_daemon.config.schema import Config
lazy from graphmine_daemon.runtime.process import run_process
lazy from graphmine_daemon.runtime.reload import ConfigReloader
lazy from graphmine_daemon.services.lifecycle import Service
lazy from graphmine_daemon.services.miner import MinerService
lazy from graphmine_daemon.services.reader import ReaderService
lazy from graphmine_daemon.sources.demo import DemoSource
lazy from graphmine_daemon.sources.files.source import FileSource
lazy from graphmine_daemon.sources.kafka import KafkaSource
lazy from graphmine_daemon.sources.parsed_topic import ParsedTopicSource

DEMO_WINDOW_OVERRIDES = frozendict(partition_size=10_000, verify_interval=Duration("5s"))
"""Values that make the demo update often. Each applies only where the config has the default."""
DEMO_FUNNEL = FunnelSettings("checkout", ("/cart", "/checkout", "/checkout/thank-you"))


def run_daemon(
    files: Annotated[
        list[Path] | None, Argument(metavar="FILE", help="Follow these files instead of Kafka.")
    ] = None,
    config_file: ConfigOption = None,
    log_format: LogFormatOption = None,
    role: Annotated[
        Role, Option(help="To scale out: readers parse the topic, and one miner does the rest.")
    ] = Role.SINGLE,
) -> None:
    """Run the daemon, on Kafka or on log files."""
    paths = tuple(map(str, files)) if files else None
    read_config = functools.partial(
        load_config, config_file, {"files": {"paths": paths}, "log": {"format": log_format}}
    )
    config = read_config()

    async def run_service() -> None:
        service = _create_service(config, role)
        await ConfigReloader(service.status, config_file, read_config).run_service(service.run())

    run_process(run_service(), config.logging)


def run_demo(
    config_file: ConfigOption = None,
    port: Annotated[int | None, Option(help="The HTTP port (default 9477).")] = None,
) -> None:
    """Run the daemon on a shop's generated traffic. It needs no broker and keeps no state."""
    config = load_config(config_file, {"http": {"port": port}})

    async def run_service() -> None:
        with tempfile.TemporaryDirectory(prefix="graphmine-demo-") as directory:

            def read_config() -> Config:
                loaded = load_config(config_file, {"http": {"port": port}})
                return _adapt_to_demo(loaded, Path(directory))

            service = MinerService(_adapt_to_demo(config, Path(directory)), DemoSource(), "demo")
            reloader = ConfigReloader(service.status, config_file, read_config)
            await reloader.run_service(service.run())

    run_process(run_service(), config.logging)


def _adapt_to_demo(config: Config, state_directory: Path) -> Config:
    """Return `config` with `DEMO_WINDOW_OVERRIDES`, and with `DEMO_FUNNEL` if it has no funnel."""
    default_window = Config().window
    window_overrides = {
        key: value
        for key, value in DEMO_WINDOW_OVERRIDES.items()
        if getattr(config.window, key) == getattr(default_window, key)
    }
    config = apply_overrides(
        config, {"window": window_overrides, "state": {"directory": state_directory}}
    )
    return copy.replace(config, funnels=config.funnels or (DEMO_FUNNEL,))


def _create_service(config: Config, role: Role) -> Service:
    """Return the service of `role`. The source names are stored in checkpoints."""
    if config.files.paths:
        require_setting(
            role is Role.SINGLE,
            "--role",
            f"the role {role} requires Kafka; pass no files and leave files.paths unset",
        )
        return MinerService(config, FileSource(config.files, config.log), "files")
    if role is Role.READER:
        return ReaderService(config)
    source = ParsedTopicSource(config) if role is Role.MINER else KafkaSource(config.kafka)
    return MinerService(config, source, f"topic {config.kafka.topic}", role)
