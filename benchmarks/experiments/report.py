"""Renders experiments as Markdown: measurement series, their plots and tables, and verdicts."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from benchmarks.harness import format_number

DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"

_MARKERS = "os^Dv"


class Series(NamedTuple):
    """One metric of several methods, measured at each value of one parameter."""

    parameter: str
    parameter_values: Sequence[float]
    metric: str
    results: Mapping[str, Sequence[float]]  # by method; parallel to `parameter_values`
    is_logarithmic: bool = False

    def compute_ratios(self, numerator: str, denominator: str) -> list[float]:
        """Return the ratio of two methods' results at each parameter value."""
        pairs = zip(self.results[numerator], self.results[denominator], strict=True)
        return [dividend / divisor for dividend, divisor in pairs]

    def compute_growth(self, method: str) -> float:
        """Return the ratio of the last result of `method` to its first."""
        return self.results[method][-1] / self.results[method][0]

    def to_markdown(self) -> str:
        """Return a table with one row for each method."""
        header = [f"{self.metric}, by {self.parameter}", *map(format_number, self.parameter_values)]
        rows = ([method, *map(format_number, values)] for method, values in self.results.items())
        return format_table(header, rows)

    def plot_lines(self, axes: Axes) -> None:
        """Draw one line for each method on `axes`."""
        for (method, values), marker in zip(self.results.items(), _MARKERS, strict=False):
            axes.plot(self.parameter_values, values, marker=marker, fillstyle="none", label=method)
        axes.set(xlabel=self.parameter[0].upper() + self.parameter[1:], ylabel=self.metric)
        if self.is_logarithmic:
            axes.set_yscale("log")
            axes.yaxis.set_minor_formatter(NullFormatter())
        else:
            axes.set_ylim(0, 1.15 * max(max(values) for values in self.results.values()))
        axes.set_xticks(self.parameter_values, map(format_number, self.parameter_values))
        axes.yaxis.set_major_formatter(lambda value, _: format_number(value))
        axes.grid(alpha=0.3)
        axes.legend()


class Claim(NamedTuple):
    """A paper's statement, and whether the measurements meet this project's criterion for it."""

    statement: str
    criterion: str
    passed: bool
    measured: str


class Experiment(NamedTuple):
    """One section of docs/experiments.md. `body` is Markdown."""

    title: str
    body: str
    claims: list[Claim]

    def to_markdown(self, find_cause: Callable[[Claim], str]) -> str:
        """Return the section: heading, body and verdicts. A failed claim also gets its cause."""
        rows = (
            [claim.statement, claim.criterion, claim.measured, verdict]
            for claim in self.claims
            for verdict in ["passed" if claim.passed else f"**failed**: {find_cause(claim)}"]
        )
        verdict_table = format_table(["Claim", "Criterion", "Measured", "Verdict"], rows)
        return f"### {self.title}\n\n{self.body}\n\n{verdict_table}\n"


def format_ratio_range(ratios: Sequence[float]) -> str:
    """Return "1.00 to 1.24×", or a single value if both ends round to it."""
    minimum, maximum = f"{min(ratios):.2f}", f"{max(ratios):.2f}"
    return f"{minimum}×" if minimum == maximum else f"{minimum} to {maximum}×"


def format_table(header: list[str], rows: Iterable[list[str]]) -> str:
    """Return a Markdown table."""
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def create_figure(panel_count: int) -> tuple[Figure, list[Axes]]:
    """Return a figure with one row of `panel_count` axes."""
    figure = Figure(figsize=(5 * panel_count, 3.6), layout="constrained")
    return figure, list(figure.subplots(1, panel_count, squeeze=False)[0])


def save_figure(figure: Figure, name: str, alt_text: str) -> str:
    """Write docs/experiments/`name`.png, and return the Markdown that embeds it."""
    path = DOCS_DIRECTORY / "experiments" / f"{name}.png"
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=90)
    return f"![{alt_text}]({path.relative_to(DOCS_DIRECTORY)})"


def render_series(image_name: str, *all_series: Series) -> str:
    """Save `all_series` as adjacent plots; return the Markdown of the image and their tables."""
    figure, panels = create_figure(len(all_series))
    for series, axes in zip(all_series, panels, strict=True):
        series.plot_lines(axes)
    alt_text = "; ".join(f"{series.metric} by {series.parameter}" for series in all_series)
    image = save_figure(figure, image_name, alt_text)
    return "\n\n".join([image, *(series.to_markdown() for series in all_series)])
