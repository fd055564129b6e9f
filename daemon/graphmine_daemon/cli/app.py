"""The commands and global options of graphmine-stream."""

import atexit
import gc
import logging
import sys
from typing import Annotated
lazy from importlib.metadata import version

import typer

from graphmine_daemon.cli.commands.backup import create_backup
from graphmine_daemon.cli.commands.check import check_logs
from graphmine_daemon.cli.commands.compare import compare_sessions
from graphmine_daemon.cli.commands.compile import compile_kernels
from graphmine_daemon.cli.commands.evaluate import evaluate_hints
from graphmine_daemon.cli.commands.export_key import export_key
from graphmine_daemon.cli.commands.funnel import show_funnel
from graphmine_daemon.cli.commands.generate import generate_data
from graphmine_daemon.cli.commands.hints import review_hints
from graphmine_daemon.cli.commands.links import show_links
from graphmine_daemon.cli.commands.mine import mine_patterns
from graphmine_daemon.cli.commands.pages import show_pages
from graphmine_daemon.cli.commands.paths import show_paths
from graphmine_daemon.cli.commands.replay import replay_logs
from graphmine_daemon.cli.commands.run import run_daemon, run_demo
from graphmine_daemon.cli.commands.sessions import print_sessions
from graphmine_stream.errors import UserError
lazy from graphmine_stream.serialization.cells import escape_unprintable

# Each function's docstring is its command's help text. --help lists the commands in this order.
app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command("run")(run_daemon)
app.command("demo")(run_demo)
app.command("replay")(replay_logs)
app.command("mine")(mine_patterns)
app.command("paths")(show_paths)
app.command("funnel")(show_funnel)
app.command("pages")(show_pages)
app.command("links")(show_links)
app.command("compare")(compare_sessions)
app.command("sessions")(print_sessions)
app.command("check")(check_logs)
app.command("hints")(review_hints)
app.command("evaluate")(evaluate_hints)
app.command("generate")(generate_data)
app.command("backup")(create_backup)
app.command("export-key")(export_key)
app.command("compile")(compile_kernels)


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print(f"graphmine-stream {version('graphmine-stream')}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    show_version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Exact frequent paths and prefetch hints from web access logs."""


def main() -> None:
    """Run the command in `sys.argv`. A `UserError` exits with its message and status 1."""
    gc.set_threshold(500_000)  # importing and compiling create many objects and little garbage
    atexit.register(gc.freeze)  # skips the collection at interpreter shutdown
    logging.basicConfig(format="%(message)s")
    logging.getLogger("graphmine_stream").setLevel(logging.INFO)
    try:
        app()
    except UserError as error:
        lines = f"graphmine-stream: {error}".split("\n")  # they may quote names from the input
        sys.exit("\n".join(map(escape_unprintable, lines)))
