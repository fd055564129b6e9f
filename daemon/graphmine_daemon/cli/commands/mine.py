"""The `mine` command: its options and its output."""

import sys
from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from graphmine_daemon.cli.options import (
    ColumnsOption,
    ConfigOption,
    FilesArgument,
    LogFormatOption,
    SessionSinceOption,
    SessionUntilOption,
    WhereOption,
    reject_log_options,
)
from graphmine_daemon.cli.reports import report_unknown_sessions, write_stdout
from graphmine_stream.errors import UserError
from graphmine_stream.mining.settings import Algorithm, Containment, build_threshold_overrides
lazy from graphmine_daemon.batch.mine import load_session_input, mine_input, wrap_window
lazy from graphmine_daemon.batch.query_input import QueryInput
lazy from graphmine_daemon.config.loader import load_config
lazy from graphmine_daemon.explorer.document import render_report
lazy from graphmine_daemon.explorer.report import ReportContext
lazy from graphmine_stream.analytics.page_aliases import create_page_resolver
lazy from graphmine_stream.analytics.pattern_listing import PatternListing, list_patterns
lazy from graphmine_stream.mining.pattern_set import PatternQuery, PatternSet
lazy from graphmine_stream.serialization.pattern_writers import (
    describe_thresholds,
    serialize_csv,
    serialize_json,
    serialize_spmf,
    serialize_table,
)

OutputFormat = Literal["table", "json", "csv", "spmf", "html"]


def mine_patterns(
    files: FilesArgument,
    input_format: Annotated[
        Literal["log", "events", "sessions", "spmf"],
        Option(
            "--input",
            help="Access logs; event tables; one session per line, or the output of the sessions "
            "command; or SPMF's sequences.",
        ),
    ] = "log",
    containment: Annotated[
        Containment | None,
        Option(
            help="subpath (default): a path in the site graph, other pages allowed between its "
            "steps. section: none between. sequence: any pages in order."
        ),
    ] = None,
    algorithm: Annotated[
        Algorithm | None, Option(help="All give the same patterns; auto (default) is the fastest.")
    ] = None,
    graph: Annotated[
        Path | None,
        Option(
            help="A file with one arc per line. Default: a log's referrers, else consecutive "
            "pages.",
            exists=True,
            dir_okay=False,
        ),
    ] = None,
    min_support: Annotated[
        float | None,
        Option(
            help="The minimum fraction of sessions (default 0.001). Alone, it disables --min-count."
        ),
    ] = None,
    min_count: Annotated[
        int | None,
        Option(
            help="The minimum number of sessions (default 5). Alone, it disables --min-support."
        ),
    ] = None,
    max_length: Annotated[
        int | None, Option(help="The maximum pages in a pattern (default 8); 0 for no limit.")
    ] = None,
    min_length: Annotated[
        int | None,
        Option(min=1, help="The minimum pages in a shown pattern (default 2 in a table, else 1)."),
    ] = None,
    max_candidates: Annotated[
        int | None, Option(help="Fail above this number of candidates (default 2000000).")
    ] = None,
    maximal: Annotated[
        bool, Option("--maximal", help="Show only patterns that no other pattern contains.")
    ] = False,
    goal: Annotated[
        str | None,
        Option(
            metavar="PAGE", help="Show the paths that end in this page, with confidence and lift."
        ),
    ] = None,
    is_folded: Annotated[
        bool | None,
        Option(
            "--fold/--no-fold",
            help="Fold near-identical patterns into one row (default: in a table without --goal).",
        ),
    ] = None,
    limit: Annotated[int | None, Option(min=1, help="Show at most this many patterns.")] = None,
    output: Annotated[
        OutputFormat, Option(help="html is the explorer in a self-contained file.")
    ] = "table",
    partition_count: Annotated[
        int,
        Option(
            "--partitions",
            min=1,
            help="Mine this many partitions separately, then verify (the Partition algorithm).",
        ),
    ] = 1,
    thread_count: Annotated[
        int | None,
        Option("--threads", min=1, max=256, help="For auto (default: one per core, up to 8)."),
    ] = None,
    print_stats: Annotated[
        bool, Option("--stats", help="Report candidates, passes, operations and time.")
    ] = False,
    where: WhereOption = None,
    columns: ColumnsOption = None,
    config_file: ConfigOption = None,
    log_format: LogFormatOption = None,
    since: SessionSinceOption = None,
    until: SessionUntilOption = None,
) -> None:
    """Print the frequent patterns of logs, event tables or session files."""
    mining_overrides = build_threshold_overrides(min_support, min_count) | {
        "containment": containment,
        "algorithm": algorithm,
        "max_length": max_length,
        "max_candidates": max_candidates,
    }
    config = load_config(
        config_file,
        {"mining": mining_overrides, "log": {"format": log_format}, "site": {"graph": graph}},
    )
    settings = config.mining
    if graph and settings.containment == "sequence":
        raise UserError("--graph conflicts with --containment sequence, which follows no arcs")
    if (thread_count or 1) > 1 and (settings.algorithm != "auto" or partition_count > 1):
        raise UserError(f"--threads {thread_count} requires --algorithm auto and no --partitions")
    if output == "html" and (maximal or limit or min_length or goal or is_folded):
        raise UserError(
            "--output html has its own filters: omit --maximal, --limit, --min-length, --goal "
            "and --fold"
        )
    if 0 < settings.max_length < (min_length or 1):
        raise UserError(f"--min-length {min_length} is above --max-length {settings.max_length}")

    excluded_counts: Counter[str] = Counter()
    if input_format == "log" or input_format == "events":
        query_input = QueryInput(files, input_format, columns, config, excluded_counts)
        selection = query_input.select_sessions(where, since, until)
        mining_input = wrap_window(selection.create_window())
        counts = selection.get_counts() if selection.results else {}
    else:
        reject_log_options(input_format, log_format, since, until)
        if where or columns:
            raise UserError(f"--where and --columns are not for --input {input_format}")
        mining_input, counts = load_session_input(files, input_format, config), {}
    patterns = mine_input(mining_input, config, partition_count, thread_count, print_stats)
    if output == "html":
        window = None if input_format == "sessions" else mining_input.window
        period = [f"{key}={time}" for key, time in (("since", since), ("until", until)) if time]
        context = ReportContext(
            settings, config.funnels, [*(where or ()), *period], excluded_counts
        )
        write_stdout([render_report(patterns, window, context)])
    else:
        default_min_length = 2 if output == "table" and settings.max_length != 1 else 1
        query = PatternQuery(min_length=min_length or default_min_length, maximal=maximal)
        is_folded = output == "table" and not goal if is_folded is None else is_folded
        listing = list_patterns(
            patterns,
            query,
            goal=goal,
            is_folded=is_folded,
            resolve_host=config.site.resolve_host,
            resolve_page=create_page_resolver(config.pages.aliases),
        )
        _print_patterns(patterns, listing.slice_rows(slice(limit)), output, counts)
        if goal and not len(listing.nodes):
            print(f"No frequent path ends in {goal}.", file=sys.stderr)
    report_unknown_sessions(counts.get("unknown_sessions", 0))


def _print_patterns(
    patterns: PatternSet, rows: PatternListing, output: OutputFormat, counts: dict[str, int]
) -> None:
    """Print `rows`. A table's summary goes to standard error."""
    match output:
        case "json":
            write_stdout(serialize_json(patterns, *rows, **counts))
        case "csv":
            write_stdout(serialize_csv(patterns, *rows))
        case "spmf":
            write_stdout(serialize_spmf(patterns, rows.nodes))
        case "table":
            write_stdout(serialize_table(patterns, *rows))
            print(
                f"{len(rows.nodes):,} of the {len(patterns):,} patterns that are in at least "
                f"{describe_thresholds(patterns)}.",
                file=sys.stderr,
            )
            is_folded = "folded" in rows.extra_columns
            if folded_count := rows.extra_columns["folded"].sum() if is_folded else 0:
                print(
                    f"{folded_count:,} similar ones are folded; --no-fold lists them.",
                    file=sys.stderr,
                )
            if not len(rows.nodes) and patterns.min_count > 1:
                print("A lower --min-count may find more.", file=sys.stderr)
