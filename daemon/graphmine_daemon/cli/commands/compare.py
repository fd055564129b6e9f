"""The `compare` command."""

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
    SessionSinceOption,
    SessionUntilOption,
    WhereOption,
)
from graphmine_daemon.cli.reports import (
    format_count,
    format_page,
    format_percentage,
    print_report,
)
from graphmine_stream.analytics.session_filter import OTHER_SESSIONS, SessionFilter
from graphmine_stream.errors import UserError
lazy from graphmine_daemon.batch.query_input import QueryInput
lazy from graphmine_daemon.config.loader import load_config
lazy from graphmine_stream.analytics.comparison import compare_selections
lazy from graphmine_stream.analytics.selection import select_baseline
lazy from graphmine_stream.analytics.trends import TrendReport
lazy from graphmine_stream.serialization.row_writers import format_table


def compare_sessions(
    files: FilesArgument,
    against: Annotated[
        list[str] | None,
        Option(
            metavar="KEY=VALUE",
            help="The sessions to compare with, as in --where; since=TIME and until=TIME select a "
            "period. Default: all other sessions.",
        ),
    ] = None,
    limit: Annotated[int, Option(min=1, max=1_000, help="Paths to show for each side.")] = 10,
    output: ReportOutputOption = "table",
    where: WhereOption = None,
    since: SessionSinceOption = None,
    until: SessionUntilOption = None,
    input_format: QueryInputOption = "log",
    columns: ColumnsOption = None,
    config_file: ConfigOption = None,
    log_format: LogFormatOption = None,
) -> None:
    """Show the paths that differ most between two selections or periods."""
    if not (where or against):
        raise UserError("select the sessions to compare, as in --where device=mobile")
    against = against or [OTHER_SESSIONS]
    if against != [OTHER_SESSIONS]:
        SessionFilter.parse(against)  # fails before the files are read
    config = load_config(config_file, {"log": {"format": log_format}})
    selection = QueryInput(files, input_format, columns, config).select_sessions(
        where, since, until
    )
    baseline = select_baseline(selection, against, since, until, config.log.timezone)
    report = compare_selections(selection, baseline, config.mining, limit)
    labels = " ".join(where or ["all"]), " ".join(against)
    is_empty = not (selection.session_count and baseline.session_count)
    notes = ["One side has no sessions, so nothing can be compared."] if is_empty else []
    print_report(report, output, _format_comparison(report, *labels), notes)


def _format_comparison(report: TrendReport, label: str, baseline_label: str) -> Iterator[str]:
    yield f"A: {label}, {report.recent_sessions:,} sessions"
    yield f"B: {baseline_label}, {report.earlier_sessions:,} sessions"
    for title, trends in (("More often in A", report.rising), ("More often in B", report.falling)):
        rows = (
            [
                format_count(trend.recent_count),
                format_percentage(trend.recent_support),
                format_count(trend.earlier_count),
                format_percentage(trend.earlier_support),
                "yes" if trend.significant else "no",
                format_page(trend.host, " → ".join(trend.path)),
            ]
            for trend in trends
        )
        if trends:
            yield ""
            yield from format_table(["In A", "Share", "In B", "Share", "Significant", title], rows)
