"""Writes paths, templates and globs as the URL patterns of speculation rules.

A browser discards a whole rule if one of its patterns is invalid, and an unescaped `*` in a logged
path would match other pages. Regular expressions here are valid in both Python and JavaScript.
"""

import re

from graphmine_stream.datatypes.page_names import normalize_path

NUMBER_PLACEHOLDER = "<number>"  # the parser percent-encodes angle brackets, so no path has one

QUERY_PREFIX = r"\?"  # separates the path and the query in a URL pattern

_NUMBER = re.compile(r"[0-9]+")
_NUMBER_OR_ESCAPE = re.compile(r"(%[0-9A-Fa-f]{2})|[0-9]+")
_PATTERN_SYNTAX = re.compile(r"[+*?(){}\\]")
_REGEX_SYNTAX = re.compile(r"[.+?^${}()|\[\]\\]")


def mask_numbers(path: str) -> str:
    """Return the template of `path`, with `NUMBER_PLACEHOLDER` for each run of digits."""
    if "%" not in path:  # the common case is three times faster without a callback
        return _NUMBER.sub(NUMBER_PLACEHOLDER, path)
    return _NUMBER_OR_ESCAPE.sub(lambda match: match[1] or NUMBER_PLACEHOLDER, path)


def format_path_pattern(path: str) -> str:
    """Return a URL pattern that matches exactly `path`, which may be a template.

    The pattern matches any query, unless `path` has one.
    """
    escaped = _PATTERN_SYNTAX.sub(r"\\\g<0>", path)
    # Outside a group, even an escaped colon ends the pattern's scheme.
    return escaped.replace(":", r"{\:}").replace(NUMBER_PLACEHOLDER, "([0-9]+)")


def format_glob_pattern(glob: str, *, ignore_case: bool) -> str:
    """Return the URL pattern of `glob`, which starts with / or *. A `*` matches any text."""
    literals = normalize_path(re.sub(r"\*+", "*", glob)).split("*")
    regex = ".*".join(_REGEX_SYNTAX.sub(r"\\\g<0>", literal) for literal in literals)
    # The pattern's own first character matches the path's leading slash.
    regex = re.sub(r"^\.\*/", "(?:.*/)?", regex).removeprefix("/")
    return f"/((?{'i' if ignore_case else ''}:{regex}))"
