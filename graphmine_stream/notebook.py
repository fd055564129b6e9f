"""The library's interface to the queries: `read_logs`, `read_events` and `SessionLog`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
lazy import pydantic

from graphmine_stream.analytics import pattern_listing
from graphmine_stream.analytics.comparison import compare_selections
from graphmine_stream.analytics.flows import Flow, compute_flow
from graphmine_stream.analytics.funnels import Funnel, compute_funnel
from graphmine_stream.analytics.links import LinkReport, find_links
from graphmine_stream.analytics.page_aliases import attach_page_aliases
from graphmine_stream.analytics.pages import PageReport, summarize_pages
from graphmine_stream.analytics.path_query import PathQuery
from graphmine_stream.analytics.queries import (
    FunnelQuery,
    LinkKind,
    LinkQuery,
    PageOrder,
    PageQuery,
)
from graphmine_stream.analytics.selection import Selection, select_baseline, select_sessions
from graphmine_stream.analytics.session_filter import (
    OTHER_SESSIONS,
    SegmentKey,
    SessionFilter,
    Timestamp,
)
from graphmine_stream.analytics.trends import TrendReport
from graphmine_stream.datatypes.page_templates import PageTemplateMatcher
from graphmine_stream.io.event_files import read_event_files
from graphmine_stream.io.event_tables import EventColumns, load_events, normalize_events
from graphmine_stream.io.session_tables import parse_session_lines
from graphmine_stream.io.static_graph import load_configured_graph
from graphmine_stream.mining.pattern_set import PatternQuery, PatternSet
from graphmine_stream.mining.settings import MiningSettings, build_threshold_overrides
from graphmine_stream.parsing.settings import LogSettings, PageSettings
from graphmine_stream.serialization.pattern_writers import split_intervals
from graphmine_stream.serialization.session_writer import encode_session_lines
from graphmine_stream.sessionization.settings import SessionSettings
from graphmine_stream.settings import Duration, require_setting
from graphmine_stream.windowing.graph_builder import SiteGraphBuilder
from graphmine_stream.windowing.settings import SiteSettings
lazy from graphmine_stream.io.log_loader import load_log_files
lazy from graphmine_stream.pipeline.ingest import Pipeline

type FilePath = str | os.PathLike[str]


@dataclass(frozen=True)
class _Settings:
    """The sections of config.toml that affect reading."""

    __pydantic_config__ = {"extra": "forbid"}  # noqa: RUF012

    log: LogSettings = field(default_factory=LogSettings)
    pages: PageSettings = field(default_factory=PageSettings)
    site: SiteSettings = field(default_factory=SiteSettings)
    sessions: SessionSettings = field(default_factory=SessionSettings)


@dataclass(frozen=True, repr=False)
class SessionLog:
    """Sessions with their site graph. `mine` accepts it, and its methods are the other queries.

    It exports an Arrow stream with the columns of the `sessions` command, as each result does with
    its rows. The methods raise ValueError for an invalid argument.
    """

    selection: Selection
    timezone: str = "UTC"  # of times without an offset

    def __len__(self) -> int:
        return self.selection.session_count

    def __repr__(self) -> str:
        unknown_count = self.selection.unknown_count
        suffix = f"; {unknown_count:,} more lack a filtered value" if unknown_count else ""
        return f"<{len(self):,} sessions{suffix}>"

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        lines = b"".join(encode_session_lines(self.selection.create_window()))
        empty_columns = {"pages": pa.array([], pa.list_(pa.string()))}
        table = parse_session_lines(lines) if lines else pa.table(empty_columns)
        return table.__arrow_c_stream__(requested_schema)

    def select_sessions(
        self, *where: str, since: Timestamp = None, until: Timestamp = None
    ) -> SessionLog:
        """Return the sessions that satisfy all of `where`, such as "device=mobile"."""
        session_filter = SessionFilter.parse(where, since, until, self.timezone)
        selection = select_sessions(self.selection.window, session_filter)
        return SessionLog(self.selection.intersect(selection), self.timezone)

    def compute_funnel(
        self,
        steps: Sequence[str],
        *,
        within: str | None = None,
        by: SegmentKey | None = None,
        limit: int = FunnelQuery.limit,
    ) -> Funnel:
        """The `funnel` command. `within` is a duration such as "30m"."""
        require_setting(not isinstance(steps, str), "steps", "use a list of pages, not a str")
        query = FunnelQuery(tuple(steps), Duration(within) if within else None, by, limit)
        return compute_funnel(self.selection, query)

    def summarize_pages(
        self, *, sort: PageOrder = PageQuery.sort, search: str = "", concrete: bool = False
    ) -> PageReport:
        """The `pages` command."""
        return summarize_pages(self.selection, PageQuery(sort, search, concrete))

    def find_links(self, kind: LinkKind = LinkQuery.kind) -> LinkReport:
        """The `links` command."""
        return find_links(self.selection, LinkQuery(kind))

    def compute_flow(
        self, *, to: str | None = None, start: str | None = None, **options: Any
    ) -> Flow:
        """The `paths` command. `start` is --from; `options` are host, depth, limit and concrete."""
        return compute_flow(self.selection, PathQuery(to, start, **options))

    def compare_sessions(
        self,
        where: str | Sequence[str],
        against: str | Sequence[str] = OTHER_SESSIONS,
        *,
        min_support: float | None = None,
        min_count: int | None = None,
        limit: int = 10,
    ) -> TrendReport:
        """The `compare` command. The thresholds are those of `mine`."""
        session_filter = SessionFilter.parse(where, timezone=self.timezone)
        selection = select_sessions(self.selection.window, session_filter)
        baseline = select_baseline(selection, against, timezone=self.timezone)
        settings = MiningSettings(**build_threshold_overrides(min_support, min_count))
        return compare_selections(
            self.selection.intersect(selection), self.selection.intersect(baseline), settings, limit
        )


def read_logs(paths: FilePath | Iterable[FilePath], **sections: Mapping[str, Any]) -> SessionLog:
    """Read access logs as the commands do.

    Args:
        paths: One file or several, plain or compressed.
        sections: The tables `log`, `pages`, `site` and `sessions` of config.toml, as in
            `pages={"goals": ["POST /checkout"]}`.

    Raises:
        ValueError: A setting is invalid, or a file cannot be read or is no access log.
    """
    settings = _parse_settings(sections)
    matcher = PageTemplateMatcher(settings.pages.groups)
    site = settings.site
    graph_builder = SiteGraphBuilder(site.hosts, load_configured_graph(site), site.resolve_host)
    window, _ = load_log_files(
        _list_paths(paths),
        settings.log,
        settings.pages,
        lambda: Pipeline(settings.sessions, None, matcher.find_template if matcher else None),
        graph_builder,
        host_aliases=site.aliases,
    )
    window = attach_page_aliases(window, settings.pages.aliases)
    return SessionLog(Selection(window), settings.log.timezone)


def read_events(
    table: Any,
    *,
    visitor: str = "visitor",
    time: str = "time",
    page: str = "page",
    **sections: Mapping[str, Any],
) -> SessionLog:
    """Divide a table with one row for each page view into sessions.

    Args:
        table: A Polars, pandas or Arrow table; or the path of a CSV, Parquet or JSON Lines file.
        visitor, time, page: The column names. A time is a timestamp, ISO 8601 text or Unix time.
        sections: As in `read_logs`.

    Raises:
        ValueError: A setting is invalid, a column is missing, or a time is invalid.
    """
    settings, columns = _parse_settings(sections), EventColumns(visitor, time, page)
    timezone = settings.log.timezone
    if isinstance(table, str | os.PathLike):
        events = read_event_files([Path(table)], columns, timezone)
    else:
        events = normalize_events(pa.table(table), columns, timezone)
    window = load_events(events, settings.sessions, settings.pages.groups, settings.site)
    return SessionLog(Selection(window), timezone)


def list_patterns(
    patterns: PatternSet, *, goal: str | None = None, fold: bool = False, min_length: int = 1
) -> pa.Table:
    """Return the result of `mine` as an Arrow table, with the options of `mine --output csv`.

    Args:
        goal: Keep the paths that end in this page, and add their confidence and lift.
        fold: Fold near-identical patterns into one row, and add the column `folded`.
        min_length: The minimum number of pages in a pattern.
    """
    query = PatternQuery(min_length=min_length)
    nodes, columns = pattern_listing.list_patterns(
        patterns, query, "", goal, fold, patterns.resolve_host, patterns.resolve_page
    )
    return pa.table(patterns.export_columns(nodes) | split_intervals(columns))


def _parse_settings(sections: Mapping[str, Any]) -> _Settings:
    return pydantic.TypeAdapter(_Settings).validate_python(sections) if sections else _Settings()


def _list_paths(paths: FilePath | Iterable[FilePath]) -> list[Path]:
    files = [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))
    require_setting(files, "paths", "name at least one file")
    return files
