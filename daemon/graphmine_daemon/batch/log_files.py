"""Read the log files of a batch command, as its config and options specify."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from graphmine_daemon.batch.precompile import start_background_compilation
from graphmine_daemon.batch.progress import show_file_progress
from graphmine_daemon.config.schema import Config
from graphmine_daemon.factories import create_pipeline
from graphmine_stream.analytics.page_aliases import attach_page_aliases
from graphmine_stream.analytics.session_filter import parse_timestamp
from graphmine_stream.datatypes.sessions import ClosedSessions
from graphmine_stream.errors import UserError
from graphmine_stream.io.log_loader import ALL_TIME, TimeRange, load_log_files
from graphmine_stream.io.static_graph import load_configured_graph
from graphmine_stream.pipeline.exclusions import count_excluded_sessions
from graphmine_stream.pipeline.ingest import Pipeline
from graphmine_stream.windowing.graph_builder import SiteGraphBuilder
from graphmine_stream.windowing.views import WindowView


def read_log_files(
    files: Sequence[Path],
    config: Config,
    since: str | None = None,
    until: str | None = None,
    dropped_parts: list[ClosedSessions] | None = None,
    excluded_counts: Counter[str] | None = None,
) -> WindowView:
    """Return every session of `files` between `since` and `until`, showing a progress bar.

    `dropped_parts` receives the sessions that were dropped as bots when they closed.
    `excluded_counts` receives the number of all sessions that were left out, by reason.
    Raise `UnreadableLogError` if almost no line can be parsed.
    """
    time_range = parse_time_range(since, until, config.log.timezone)
    start_background_compilation()
    site = config.site
    graph_builder = SiteGraphBuilder(site.hosts, load_configured_graph(site), site.resolve_host)

    def create_empty_pipeline() -> Pipeline:
        pipeline = create_pipeline(config, None)
        pipeline.dropped_parts = dropped_parts
        if dropped_parts:  # from the first pass
            dropped_parts.clear()
        return pipeline

    with show_file_progress("Reading", files) as on_progress:
        window, stats = load_log_files(
            files,
            config.log,
            config.pages,
            create_empty_pipeline,
            graph_builder,
            time_range,
            on_progress,
            site.aliases,
        )
    if excluded_counts is not None:
        excluded_counts.update(count_excluded_sessions(stats, window))
    return attach_page_aliases(window, config.pages.aliases)


def parse_time_range(since: str | None, until: str | None, default_timezone: str) -> TimeRange:
    """Parse the ISO 8601 values of --since and --until. None leaves that end unbounded.

    Raise `UserError` for an invalid value or an empty range.
    """
    start_ms = _parse_timestamp(since, "--since", default_timezone) or ALL_TIME.start_ms
    end_ms = _parse_timestamp(until, "--until", default_timezone) or ALL_TIME.end_ms
    if start_ms >= end_ms:
        raise UserError(f"--since must be earlier than --until, but they are {since} and {until}")
    return TimeRange(start_ms, end_ms)


def _parse_timestamp(text: str | None, option: str, default_timezone: str) -> int | None:
    """Return `text` as Unix time in milliseconds."""
    if text is None:
        return None
    return round(parse_timestamp(text, option, default_timezone) * 1000)
