"""The `pages` command."""

from collections.abc import Iterator
from typing import Annotated

from typer import Option

from graphmine_daemon.cli.options import (
    ColumnsOption,
    ConfigOption,
    FilesArgument,
    LogFormatOption,
    QueryInputOption,
    ReportOutputOption,
    RowLimitOption,
    SessionSinceOption,
    SessionUntilOption,
    WhereOption,
)
from graphmine_daemon.cli.reports import (
    describe_row_count,
    format_count,
    format_duration,
    format_page,
    print_report,
    resolve_limit,
)
from graphmine_stream.analytics.queries import PageOrder, PageQuery
lazy from graphmine_daemon.batch.query_input import QueryInput
lazy from graphmine_daemon.config.loader import load_config
lazy from graphmine_stream.analytics.pages import COUNT_COLUMNS, PageReport, summarize_pages
lazy from graphmine_stream.serialization.row_writers import format_table


def show_pages(
    files: FilesArgument,
    sort: Annotated[PageOrder, Option(help="The column to sort by, descending.")] = PageQuery.sort,
    search: Annotated[str | None, Option(help="Words that a page's name must contain.")] = None,
    concrete: Annotated[bool, Option("--concrete", help="List pages, not their groups.")] = False,
    limit: RowLimitOption = None,
    output: ReportOutputOption = "table",
    where: WhereOption = None,
    since: SessionSinceOption = None,
    until: SessionUntilOption = None,
    input_format: QueryInputOption = "log",
    columns: ColumnsOption = None,
    config_file: ConfigOption = None,
    log_format: LogFormatOption = None,
) -> None:
    """Show each page's views, entries, exits, bounces and time on page."""
    query = PageQuery(sort, search or "", concrete, resolve_limit(limit, output))
    config = load_config(config_file, {"log": {"format": log_format}})
    selection = QueryInput(files, input_format, columns, config).select_sessions(
        where, since, until
    )
    report = summarize_pages(selection, query)
    notes = [describe_row_count(report, "pages")] if output == "table" else []
    print_report(report, output, _format_pages(report), notes)


def _format_pages(report: PageReport) -> Iterator[str]:
    rows = (
        [
            *(format_count(row[key]) for key in COUNT_COLUMNS),
            format_duration(row["median_seconds"]),
            format_page(row["host"], row["page"]),
        ]
        for row in report
    )
    yield from format_table([*map(str.title, COUNT_COLUMNS), "Median time", "Page"], rows)
