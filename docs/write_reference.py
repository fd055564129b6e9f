"""Generates config.toml and the reference tables of configuration.md and cli.md from the code."""

import dataclasses
import json
import textwrap
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, get_args

import typer.main

from graphmine_daemon.cli.app import app
from graphmine_daemon.config.validation import REPEATED_SECTIONS, SECTION_TYPES
from graphmine_stream.settings import ByteSize, Duration

ROOT = Path(__file__).parent.parent
CONFIG_HEADER = """\
# graphmine-stream run -c config.toml
#
# Every key is shown commented out, with its default or, if that is empty, an example.
# GRAPHMINE_HTTP__PORT overrides http.port, and so on. A duration is "90s", "30m" or "7d".
"""


def format_value(value: object) -> str:
    """Return a setting's value as TOML."""
    if isinstance(value, Mapping):
        pairs = ", ".join(" = ".join(map(json.dumps, pair)) for pair in value.items())
        return f"{{ {pairs} }}" if pairs else "{}"
    if isinstance(value, Duration | ByteSize) or not isinstance(value, int | float | tuple | list):
        value = str(value or "")
    return json.dumps(value)


def format_comment(text: str) -> str:
    return textwrap.fill(text, 96, initial_indent="# ", subsequent_indent="# ")


def get_summary(section: type) -> str:
    """Return the first paragraph of the docstring of `section`. The others are for developers."""
    return (section.__doc__ or "").partition("\n\n")[0]


def escape_markdown(text: str) -> str:
    return text.replace("*", r"\*").replace("|", r"\|")


def read_introduction(path: str, heading: str) -> str:
    """Return the hand-maintained part of a page, up to and including `heading`."""
    return "".join((ROOT / path).read_text().partition(f"{heading}\n")[:2])


def render_config_file() -> str:
    lines = [CONFIG_HEADER]
    for name, section in SECTION_TYPES.items():
        lines += [
            f"#[[{name}]]" if name in REPEATED_SECTIONS else f"[{name}]",
            format_comment(get_summary(section)),
            "",
        ]
        for key in dataclasses.fields(section):
            value = format_value(key.default_factory())
            if example := key.metadata["example"]:
                value = f"{format_value(example)}  # an example"
            lines += [format_comment(key.metadata["doc"]), f"#{key.name} = {value}", ""]
    return "\n".join(lines)


def render_configuration_page() -> str:
    lines = [read_introduction("docs/configuration.md", "## Keys")]
    for name, section in SECTION_TYPES.items():
        header = f"[[{name}]]" if name in REPEATED_SECTIONS else f"[{name}]"
        lines += [f"### `{header}`", "", escape_markdown(get_summary(section)), ""]
        lines += ["| Key | Default | Meaning |", "| --- | --- | --- |"]
        for key in dataclasses.fields(section):
            doc, example = escape_markdown(key.metadata["doc"]), key.metadata["example"]
            doc += f" Example: `{format_value(example)}`" if example else ""
            default = key.default_factory()
            default_text = "Unset" if default is None else f"`{format_value(default)}`"
            lines.append(f"| `{key.name}` | {default_text} | {doc} |")
        lines.append("")
    return "\n".join(lines)


def find_choices(annotation: object) -> list[str]:
    """Return the values of the `Literal` types in `annotation`."""
    if isinstance(annotation, str):
        return [annotation]
    return [*find_choices(argument) for argument in get_args(annotation)]


def format_parameter(parameter: Any) -> str:
    """Return the table row of one command-line option or argument."""
    is_option = parameter.param_type_name == "option"
    name = (
        ", ".join([*parameter.opts, *parameter.secondary_opts])
        if is_option
        else parameter.metavar or parameter.name.upper()
    )
    meaning = escape_markdown(parameter.help or "")
    if choices := find_choices(parameter.type_descriptor.annotation):
        meaning += f" One of {', '.join(f'`{choice}`' for choice in choices)}."
    has_default = parameter.default is not None and parameter.default is not False
    return f"| `{name}` | {f'`{parameter.default}`' if has_default else ''} | {meaning.strip()} |"


def render_cli_page() -> str:
    lines = [read_introduction("docs/cli.md", "## Options")]
    group: Any = typer.main.get_command(app)
    for name, command in group.commands.items():
        if command.params:
            lines += [f"### `{name}`", "", "| Option | Default | Meaning |", "| --- | --- | --- |"]
            lines += [*map(format_parameter, command.params), ""]
    return "\n".join(lines)


FILES: dict[str, Callable[[], str]] = {
    "config.toml": render_config_file,
    "docs/configuration.md": render_configuration_page,
    "docs/cli.md": render_cli_page,
}

if __name__ == "__main__":
    for path, render_file in FILES.items():
        (ROOT / path).write_text(render_file())
