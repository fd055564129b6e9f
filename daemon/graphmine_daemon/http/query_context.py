"""Applies a request's session filter to a snapshot, under the configured privacy threshold."""

import weakref
from typing import Any

from graphmine_daemon.config.schema import Config
from graphmine_daemon.explorer.overview import describe_rounding, format_span
from graphmine_daemon.http.parameters import FilterParameters, TrendParameters
from graphmine_stream.analytics.comparison import compare_selections
from graphmine_stream.analytics.page_aliases import attach_page_aliases
from graphmine_stream.analytics.privacy import Privacy
from graphmine_stream.analytics.selection import Selection, select_baseline, select_sessions
from graphmine_stream.analytics.session_filter import SessionFilter
from graphmine_stream.analytics.trends import TrendReport, find_trends
from graphmine_stream.mining.pattern_set import PatternSet
from graphmine_stream.pipeline.snapshot import Snapshot


class QueryContext:
    """Shared by the routes of the API and the explorer. Thread-safe."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._latest: tuple[weakref.ref[Snapshot], SessionFilter, PatternSet] | None = None

    def build_filter(self, parameters: FilterParameters) -> SessionFilter:
        """Raises `UserError` for an invalid condition or time."""
        return parameters.build_filter(self._config.log.timezone)

    def select_sessions(self, snapshot: Snapshot, parameters: FilterParameters) -> Selection:
        """Raises `WithheldError` if the filter would describe too few clients."""
        privacy = Privacy(snapshot.public, self._config.privacy.min_visitors)
        window = attach_page_aliases(snapshot.window, self._config.pages.aliases)
        return select_sessions(window, self.build_filter(parameters), privacy)

    def get_patterns(
        self, snapshot: Snapshot, parameters: FilterParameters, selection: Selection
    ) -> PatternSet:
        """Mine `selection` if it is filtered. The latest result is kept while `snapshot` exists."""
        if selection.results is None:
            return snapshot.patterns
        session_filter, latest = self.build_filter(parameters), self._latest
        if latest and latest[0]() is snapshot and latest[1] == session_filter:
            return latest[2]
        patterns = selection.mine_patterns(self._config.mining)
        self._latest = weakref.ref(snapshot, self._discard_patterns), session_filter, patterns
        return patterns

    def find_trends(
        self, snapshot: Snapshot, selection: Selection, parameters: TrendParameters
    ) -> TrendReport:
        """Compare `selection` with `parameters.against`, or else with its own past."""
        if not parameters.against:
            patterns = self.get_patterns(snapshot, parameters, selection)
            window = selection.create_window()
            return find_trends(patterns, window, parameters.limit, selection.unknown_count)
        period = parameters.since, parameters.until
        baseline = select_baseline(
            selection, parameters.against, *period, self._config.log.timezone
        )
        return compare_selections(selection, baseline, self._config.mining, parameters.limit)

    def describe_period(
        self, snapshot: Snapshot, parameters: FilterParameters, selection: Selection
    ) -> dict[str, Any]:
        """Return the response's `span`, and `rounded` if `since` or `until` was rounded."""
        rounding = describe_rounding(self.build_filter(parameters), selection)
        return {"span": format_span(snapshot.span)} | rounding

    def _discard_patterns(self, _: object) -> None:
        self._latest = None
