"""The `generate` command."""

import sys
from typing import Annotated, Literal

from typer import Argument, Option

from graphmine_stream.synthetic.traversals.settings import GeneratorSettings, Noise
lazy from graphmine_stream.synthetic.traversals.generator import TraversalGenerator
lazy from graphmine_stream.synthetic.traversals.writers import (
    render_graph_file,
    render_log_file,
    render_sessions_file,
)

_DEFAULTS = GeneratorSettings()  # the parameters of the 2001 paper


def generate_data(
    output_type: Annotated[
        Literal["sessions", "graph", "log"],
        Argument(help="With the same options, the graph and the sessions match each other."),
    ] = "sessions",
    sessions: Annotated[int, Option(min=0, help="The number of sessions.")] = 100_000,
    pages: Annotated[int, Option(help="N, the number of pages in the graph.")] = _DEFAULTS.pages,
    fanout: Annotated[int, Option(help="F, the maximum out-degree of a page.")] = _DEFAULTS.fanout,
    length: Annotated[float, Option(help="L, a planted path's mean length.")] = _DEFAULTS.length,
    patterns: Annotated[int, Option(help="P, the number of planted paths.")] = _DEFAULTS.patterns,
    corruption: Annotated[
        float, Option(help="C, the mean fraction of a session's pages that are substituted.")
    ] = _DEFAULTS.corruption,
    correlation: Annotated[
        float, Option(help="The mean fraction of a planted path that the next one reuses.")
    ] = _DEFAULTS.correlation,
    noise: Annotated[
        Noise, Option(help="Substitute random pages, or interleave detours along the graph.")
    ] = _DEFAULTS.noise,
    skew: Annotated[
        float | None,
        Option(help="Weight the planted path of rank r by r^-SKEW, instead of at random."),
    ] = _DEFAULTS.skew,
    seed: Annotated[int, Option(help="The seed of the random generator.")] = _DEFAULTS.seed,
) -> None:
    """Write the 2001 paper's synthetic sessions, their graph, or an access log of them."""
    settings = GeneratorSettings(
        pages, fanout, length, patterns, corruption, correlation, noise, seed, skew
    )
    generator = TraversalGenerator(settings)
    match output_type:
        case "graph":
            sys.stdout.buffer.writelines(render_graph_file(generator.graph))
        case "sessions":
            sys.stdout.buffer.writelines(render_sessions_file(generator, sessions))
        case "log":
            sys.stdout.buffer.writelines(render_log_file(generator, sessions))
