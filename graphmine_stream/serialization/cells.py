"""Formats untrusted names for a terminal or a spreadsheet, in which they must stay text."""

import csv
import io
from collections.abc import Iterable

from graphmine_stream.datatypes.display_names import decode_page_name

_FORMULA_PREFIXES = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def escape_unprintable(name: str) -> str:
    """Return `name` with control and invisible characters replaced by backslash escapes."""
    if name.isprintable():
        return name
    return "".join(
        character if character.isprintable() else ascii(character)[1:-1] for character in name
    )


def format_name(name: str) -> str:
    """Return a page name as the explorer shows it."""
    return escape_unprintable(decode_page_name(name) if "%" in name else name)


def quote_step(text: str) -> str:
    """Quote a step of a space-separated path as CSV quotes a field, if it needs quoting."""
    needs_quotes = not text or " " in text or text.startswith('"')
    return '"{}"'.format(text.replace('"', '""')) if needs_quotes else text


def escape_formula(cell: str) -> str:
    """Prefix an apostrophe to a cell that a spreadsheet would evaluate as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(_FORMULA_PREFIXES) else cell


def encode_csv(rows: Iterable[Iterable[object]]) -> bytes:
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(rows)
    return buffer.getvalue().encode()
