"""Formats the text report of `check`. Bytes from the log are escaped before they are printed."""

import json
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from graphmine_stream.datatypes.line_outcomes import REJECT_REASONS, SKIP_REASONS
from graphmine_stream.parsing.diagnostics.group_suggestions import suggest_groups
from graphmine_stream.parsing.diagnostics.line_trace import (
    LineTrace,
    escape_bytes,
    format_timestamp,
)
from graphmine_stream.parsing.diagnostics.name_suggestions import suggest_aliases
from graphmine_stream.parsing.diagnostics.statistics import LogStatistics
from graphmine_stream.parsing.diagnostics.warnings import generate_warnings
from graphmine_stream.parsing.settings import PageSettings

_WRAP_COLUMNS = 100
_MAX_EXCERPT_BYTES = 140
_REASON_DESCRIPTIONS = SKIP_REASONS | REJECT_REASONS


def format_report(
    statistics: LogStatistics,
    page_settings: PageSettings,
    site_hosts: Sequence[str],
    session_report: Iterable[str],
    mined_counts: Counter[str],
) -> Iterator[str]:
    """Yield the report in parts to be joined by newlines. `statistics` must not be empty.

    `mined_counts` has the views of each page in the kept sessions, from which groups are
    suggested. Unlike `statistics`, it omits embedded requests and the sessions of bots.
    """
    yield from _format_overview(statistics)
    for verdict in ("page_view", "skipped", "rejected"):
        yield from _format_verdict_section(statistics, verdict)
        yield from session_report if verdict == "page_view" else ()
    if warnings := list(generate_warnings(statistics, site_hosts)):
        yield "\nWhat the log lacks"
        for warning in warnings:
            yield textwrap.fill(
                warning,
                _WRAP_COLUMNS,
                initial_indent="  - ",
                subsequent_indent="    ",
                break_on_hyphens=False,
                break_long_words=False,
            )
    if lines := list(_format_suggestions(statistics, mined_counts, page_settings)):
        yield "\nSuggestions for config.toml\n  [pages]"
        yield from lines


def _format_suggestions(
    statistics: LogStatistics, mined_counts: Counter[str], settings: PageSettings
) -> Iterator[str]:
    """Yield TOML for each key of [pages] that has a suggestion. Current values are repeated."""
    if parameters := statistics.queries.suggest_parameters():
        yield f"  keep_query = {json.dumps([*settings.keep_query, *parameters])}"
    if suggestions := suggest_groups(mined_counts, settings):
        yield "  groups = ["
        yield from (f"    {json.dumps(template)}," for template in settings.groups)
        for template, page_count, view_count in suggestions:
            yield f"    {json.dumps(template)},  # {page_count:,} pages, {view_count:,} views"
        yield "  ]"
    if aliases := suggest_aliases(statistics.page_counts):
        yield "  [pages.aliases]  # if both spellings are one page"
        for alias, page in (aliases | dict(settings.aliases)).items():
            yield f"  {json.dumps(alias)} = {json.dumps(page)}"


def _format_overview(statistics: LogStatistics) -> Iterator[str]:
    formats = [
        f"{name} ({_format_line_count(count)})"
        for name, count in statistics.format_counts.most_common()
    ]
    yield f"Format: {', '.join(formats) or 'none recognised'}"
    time_range = statistics.time_range
    period = f", from {' to '.join(map(format_timestamp, time_range))}" if time_range else ""
    yield f"Read:   {_format_line_count(statistics.line_counts.total())}{period}"


def _format_line_count(count: int) -> str:
    return f"{count:,} line{'' if count == 1 else 's'}"


def _format_verdict_section(statistics: LogStatistics, verdict: str) -> Iterator[str]:
    """Yield the total for `verdict`, then each of its reasons with a count and sample lines."""
    reason_counts = {
        reason: count
        for (line_verdict, reason), count in statistics.line_counts.most_common()
        if line_verdict == verdict
    }
    total = sum(reason_counts.values())
    title = "Page views" if verdict == "page_view" else verdict.capitalize()
    yield f"\n{title}: {total:,} ({total / statistics.line_counts.total():.1%})"
    for reason, count in reason_counts.items():
        if reason:
            yield f"  {count:,} {reason}: {_REASON_DESCRIPTIONS[reason]}"
        samples = statistics.samples[verdict, reason]
        for source, trace in samples if verdict == "rejected" else samples[:1]:
            yield from _format_sample(source, trace)


def _format_sample(source: str, trace: LineTrace) -> Iterator[str]:
    """Yield an excerpt of the line, with a caret under the mismatch if there is one."""
    location = f"    {source}:{trace.line_number}: "
    if not trace.mismatch:
        yield location + _format_excerpt(trace.text, 0)
        return
    text, column, expected = trace.mismatch
    start = max(0, column - _MAX_EXCERPT_BYTES // 2)
    ellipsis = "..." if start > 0 else ""
    caret_indent = " " * len(ellipsis + escape_bytes(text[start:column]))
    yield f"{location}expected {expected} at column {column + 1}"
    yield f"      {ellipsis}{_format_excerpt(text, start)}"
    yield f"      {caret_indent}^"


def _format_excerpt(text: bytes, start: int) -> str:
    end = start + _MAX_EXCERPT_BYTES
    return escape_bytes(text[start:end]) + ("..." if len(text) > end else "")
