"""Loads the input of a query command, and applies the session filter."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from graphmine_daemon.batch.log_files import read_log_files
from graphmine_daemon.config.schema import Config
from graphmine_stream.analytics.selection import Selection, select_sessions
from graphmine_stream.analytics.session_filter import SessionFilter
from graphmine_stream.errors import UnreadableLogError, UserError
from graphmine_stream.windowing.views import WindowView
lazy from graphmine_stream.io.event_files import read_event_files
lazy from graphmine_stream.io.event_tables import EventColumns, load_events


class QueryInput(NamedTuple):
    """The files of a query. `columns` is the value of --columns."""

    files: Sequence[Path]
    input_format: Literal["log", "events"]
    columns: str | None
    config: Config
    excluded_counts: Counter[str] | None = None  # as in `read_log_files`

    def select_sessions(
        self, where: Sequence[str] | None, since: str | None, until: str | None
    ) -> Selection:
        """Read the files and apply the filter, which is validated first."""
        session_filter = SessionFilter.parse(where or (), since, until, self.config.log.timezone)
        window = self._read_events() if self.input_format == "events" else self._read_logs()
        return select_sessions(window, session_filter)

    def _read_logs(self) -> WindowView:
        if self.columns:
            raise UserError("--columns is for --input events")
        try:
            return read_log_files(self.files, self.config, excluded_counts=self.excluded_counts)
        except UnreadableLogError as error:
            advice = "If this is not an access log, use --input sessions, spmf or events"
            raise UserError(f"{error}. {advice}") from None

    def _read_events(self) -> WindowView:
        names = [name.strip() for name in self.columns.split(",")] if self.columns else []
        if len(names) not in (0, 3) or not all(names):
            raise UserError(f"--columns: expected VISITOR,TIME,PAGE, got {self.columns!r}")
        config = self.config
        table = read_event_files(self.files, EventColumns(*names), config.log.timezone)
        return load_events(table, config.sessions, config.pages.groups, config.site)
