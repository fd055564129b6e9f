"""The `hints` command."""

import sys
from typing import Annotated, Literal

from typer import Option
lazy import msgspec

from graphmine_daemon.cli.options import (
    ConfigOption,
    FilesArgument,
    LogFormatOption,
    SinceOption,
    UntilOption,
)
lazy from graphmine_daemon.batch.hints import fit_policy, format_review, write_review_csv
lazy from graphmine_daemon.batch.log_files import read_log_files
lazy from graphmine_daemon.batch.progress import show_progress
lazy from graphmine_daemon.config.loader import load_config
lazy from graphmine_stream.datatypes.page_names import normalize_page_name
lazy from graphmine_stream.hints.review import review_policy

DEFAULT_TABLE_LIMIT = 20


def review_hints(
    files: FilesArgument,
    page: Annotated[str | None, Option(help="Show only this page, and what follows it.")] = None,
    host: Annotated[str | None, Option(help="Show only this host's pages.")] = None,
    limit: Annotated[
        int | None, Option(min=1, help="Pages in each list; 20 in a table, and otherwise all.")
    ] = None,
    output: Annotated[Literal["table", "json", "csv"], Option(help="The output format.")] = "table",
    config_file: ConfigOption = None,
    log_format: LogFormatOption = None,
    since: SinceOption = None,
    until: UntilOption = None,
) -> None:
    """Show what browsers would prefetch from each page, and what is withheld and why.

    It applies the daemon's rules, including privacy.min_visitors.
    """
    config = load_config(config_file, {"log": {"format": log_format}})
    window = read_log_files(files, config, since, until)
    with show_progress("Training", None):
        policy = fit_policy(window, config)
    limit = limit or (DEFAULT_TABLE_LIMIT if output == "table" else sys.maxsize)
    page = page and window.resolve_page(normalize_page_name(page))
    review = review_policy(policy, limit, page, host and window.resolve_host(host))
    if output == "json":
        sys.stdout.buffer.write(msgspec.json.encode(review) + b"\n")
    elif output == "csv":
        write_review_csv(review, sys.stdout)
    else:
        print(*format_review(review), sep="\n")
