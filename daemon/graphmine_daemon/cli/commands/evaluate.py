"""The `evaluate` command."""

import sys
import textwrap
from collections.abc import Iterator
from typing import Annotated, Literal

from typer import Option
lazy import msgspec
lazy from plotly.graph_objects import Figure

from graphmine_daemon.cli.options import (
    ConfigOption,
    FilesArgument,
    InputFormat,
    LogFormatOption,
    SinceOption,
    UntilOption,
    reject_log_options,
)
from graphmine_stream.errors import UnreadableLogError, UserError
lazy from graphmine_daemon.batch.log_files import read_log_files
lazy from graphmine_daemon.batch.progress import show_progress
lazy from graphmine_daemon.config.loader import load_config
lazy from graphmine_stream.hints.evaluation.offline import evaluate_sessions, evaluate_window
lazy from graphmine_stream.hints.evaluation.results import Evaluation
lazy from graphmine_stream.hints.evaluation.wait import (
    CROSSED_LINK_COUNT,
    HEAD_START_MS,
    HOVER_MS,
    PRESS_MS,
    Latency,
    WaitEstimate,
)
lazy from graphmine_stream.io.session_files import read_sessions


def evaluate_hints(
    files: FilesArgument,
    input_format: Annotated[
        InputFormat,
        Option("--input", help="Access logs, or session or SPMF files in time order."),
    ] = "log",
    output: Annotated[
        Literal["table", "json", "html"], Option(help="html is a plot in a self-contained file.")
    ] = "table",
    server_ms: Annotated[
        float, Option(help="The server time of a page, in milliseconds, if the log has none.")
    ] = 400,
    network_ms: Annotated[
        float, Option(help="The network's round trip in milliseconds, added to each server time.")
    ] = 0,
    config_file: ConfigOption = None,
    log_format: LogFormatOption = None,
    since: SinceOption = None,
    until: UntilOption = None,
) -> None:
    """Score prefetch hints on your own sessions, and estimate the wait that they save.

    It trains on the earlier 70% of the sessions, and scores up to 6,000 of the rest. Hints are
    compared with baseline predictors, and with static speculation rules.
    """
    reject_log_options(input_format, log_format, since, until)
    config = load_config(config_file, {"log": {"format": log_format}})
    latency = Latency(server_ms, network_ms)
    if input_format == "log":
        try:
            window = read_log_files(files, config, since, until)
        except UnreadableLogError as error:
            raise UserError(f"{error}. If this is not an access log, use --input") from None
        with show_progress("Evaluating", None):
            result = evaluate_window(
                window, config.hints, config.privacy.min_visitors, config.mining, latency
            )
    else:
        sessions, names = read_sessions(files, input_format)
        with show_progress("Evaluating", None):
            result = evaluate_sessions(sessions, names, config.hints, config.mining)
    if output == "json":
        sys.stdout.buffer.write(msgspec.json.encode(result.to_dict()) + b"\n")
    else:
        text = _render_plot(result) if output == "html" else "\n".join(_format_table(result))
        sys.stdout.buffer.write(text.encode() + b"\n")


def _format_table(result: Evaluation) -> Iterator[str]:
    """Yield the lines of the text report."""
    predictors = result.predictors
    yield (
        f"Trained on {result.trained_sessions:,} sessions. Scored {result.scored_views:,} page "
        f"views in the next {result.scored_sessions:,}."
    )
    if result.wait:
        yield from _format_wait(result.wait)
    yield f"\nTo reach first-order Markov's hit rate of {result.hit_rate:.1%}:"
    yield f"{'Predictor':<12}  Hints a view  Precision  Waste"
    for predictor in predictors:
        hints_per_view = _format_cell(predictor.hints_per_view, ".2f")
        precision = _format_cell(predictor.precision, ".1%")
        waste = _format_cell(predictor.waste, ".2f")
        yield f"{predictor.name:<12}  {hints_per_view:>12}  {precision:>9}  {waste:>5}"
    yield "\nHit rate and precision, by the least probability of a hint:"
    yield "Threshold" + "".join(f"{predictor.name:>13}" for predictor in predictors)
    for scores in zip(*(predictor.thresholds for predictor in predictors), strict=True):
        cells = (
            f"{score.hit_rate:>8.1%}{_format_cell(score.precision, '.0%'):>5}" for score in scores
        )
        yield f"{scores[0].threshold:>9.3g}" + "".join(cells)
    yield "\ngraphmine is the model alone. delivered is what browsers get: hints.limit pages, and"
    yield "from logs only eligible pages and steps that enough clients took (see `hints`)."
    yield (
        "subpath and section are rules from the paths that "
        f"{result.pattern_min_count:,} or more sessions contain."
    )


def _format_wait(wait: WaitEstimate) -> Iterator[str]:
    """Yield the lines of the wait estimate, with its assumptions."""
    yield (
        f"\nEstimate for {wait.click_count:,} clicks, which wait {wait.mean_wait_ms:,.0f} ms on "
        "average without rules:"
    )
    yield f"{'Rules':<19}  Wait saved  Extra requests  Extra server time"
    for name, saved_ms, extra_requests, extra_time in wait.rule_sets:
        label = f"static {name}" if name in HEAD_START_MS else name
        yield f"{label:<19}  {saved_ms:>7,.0f} ms  {extra_requests:>14.0%}  {extra_time:>17.0%}"
    yield "Extra load is that of unused prefetches, relative to the page views. Assumptions:"
    for assumption in _list_assumptions(wait):
        yield textwrap.fill(assumption, 100, initial_indent="- ", subsequent_indent="  ")


def _list_assumptions(wait: WaitEstimate) -> Iterator[str]:
    server_time = f"Server time is {wait.default_server_ms:,.0f} ms"
    if wait.logged_time_share == 1:
        server_time = "Server time is as logged"
    elif wait.logged_time_share:
        server_time += (
            f", the median, except in the {wait.logged_time_share:.0%} of views that log it"
        )
    else:
        server_time += " (--server-ms), as the scored views log none"
    yield f"{server_time}. The network adds {wait.network_ms:,.0f} ms (--network-ms)."
    browsers = "Every browser applies the rules. Only Chromium-based ones do"
    if wait.chromium_share is not None:
        browsers += f", which had {wait.chromium_share:.0%} of these sessions"
    yield f"{browsers}."
    yield (
        f"{wait.mouse_share:.0%} of sessions have a mouse. The log names the device of "
        f"{wait.known_device_share:.0%}; half of any others are given one."
    )
    yield (
        f"A mouse crosses {CROSSED_LINK_COUNT} other links and hovers for {HOVER_MS} ms; a press "
        f"lasts {PRESS_MS} ms. A phone's viewport triggers are omitted, which understates both the "
        "saving and the load of hover rules, above all of static eager."
    )
    yield (
        "A page links to the pages that were ever clicked on it. Static rules cover every link "
        "without a query, even one that is unsafe to prefetch. No page is cached."
    )


def _format_cell(value: float | None, format_spec: str) -> str:
    return "-" if value is None else format(value, format_spec)


def _render_plot(result: Evaluation) -> str:
    """Return an HTML document that plots each predictor's hit rate against its wasted fetches."""
    figure = Figure()
    for predictor in result.predictors:
        scores = [score for score in predictor.thresholds if score.hints_per_view]
        figure.add_scatter(
            name=predictor.name,
            x=[score.hints_per_view - score.hit_rate for score in scores],
            y=[score.hit_rate for score in scores],
            customdata=[(score.threshold, score.precision) for score in scores],
            hovertemplate="Threshold %{customdata[0]}<br>Hit rate %{y:.1%}"
            "<br>Precision %{customdata[1]:.1%}",
            mode="lines+markers",
        )
    figure.update_layout(
        title=f"Hints on {result.scored_views:,} page views; each point is a threshold",
        xaxis_title="Wasted fetches for each page view",
        yaxis={"title": "Next page views that were hinted", "tickformat": ".0%"},
        template="plotly_white",
    )
    return str(figure.to_html(config={"displaylogo": False, "showSendToCloud": False}))
