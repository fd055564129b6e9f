"""The checks on a URL path that need no evidence from the log.

They only ever deny a path. Passing them does not make it safe to prefetch: see `eligibility`.
"""

import fnmatch
import glob
import re
from collections.abc import Iterable
from urllib.parse import unquote

MAX_PATH_CHARACTERS = 512

ACTION_PATH_REGEX = (
    "(?:.*/)?(?i:"
    "(?:(?:wp|do|user).?)?(?:log|sign).?(?:out|off|in|on)|(?:check|opt).?out"
    "|(?:(?:shopping|view|add.?to).?)?(?:cart|basket)"
    "|(?:delete|remove)(?:.?(?:account|item))?|destroy|trash|(?:wp.|phpmy)?admin|password|token"
    "|auth|oauth2?|saml|sso|callback|authorize|reset|verify|confirm|(?:de)?activate|invite|revoke"
    "|cancel|pay|payment|buy|purchase|(?:un)?(?:subscribe|follow)|vote|approve"
    "|abmelden|warenkorb|d(?:e|%C3%A9)connexion|panier|carrito|cerrar.?sesion"
    ")(?:[.].*|/.*)?"
)
"""Matches a path, after its leading slash, in which a whole segment names an action.

Browsers evaluate it too, and proxy configurations quote it, so it has no backslash or dollar sign.
"""
_ACTION_PATH = re.compile(f"/{ACTION_PATH_REGEX}")

# A same-origin path, which no browser or proxy resolves to a different path. Only a parameter
# of `pages.keep_query` gives a page's name a query.
_PLAIN_CHARACTER = r"(?:[\w.~!$&'()*+,=:@-]|%[0-9A-Fa-f]{2}|(?<!/)/)"
_PLAIN_PATH = re.compile(rf"/{_PLAIN_CHARACTER}*(?:\?{_PLAIN_CHARACTER}+)?", re.ASCII)
_QUERY_DELIMITERS = str.maketrans("?&=", "///")
# A percent-encoded delimiter or control character, or a dot segment.
_AMBIGUOUS_SYNTAX = re.compile(
    r"%(?:2f|5c|25|3f|3b|[01].|7f)|/(?:\.|%2e){1,2}(?:[/?]|$)", re.IGNORECASE
)

# A UUID, a long hexadecimal or alphanumeric run, or an email address.
_TOKEN = re.compile(
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}|[0-9a-f]{20}|[a-z0-9]{32}|[^/]@[^/]+\.", re.IGNORECASE
)
_LONG_SEGMENT = re.compile(r"[^/]{14,}")  # shorter segments are often product codes
_CHARACTER_CLASS_CHANGE = re.compile(r"(?=[a-z][A-Z]|[A-Za-z]\d|\d[A-Za-z])")
_MIN_TOKEN_CLASS_CHANGES = 6  # a long segment with this many is treated as a random token


class GlobMatcher:
    """Matches whole paths against `globs`, in which `*` is any text and the rest is literal."""

    def __init__(self, globs: Iterable[str], *, ignore_case: bool) -> None:
        escaped = ("*".join(map(glob.escape, text.split("*"))) for text in globs)
        regex = "|".join(map(fnmatch.translate, escaped)) or "(?!)"
        self._pattern = re.compile(regex, re.IGNORECASE if ignore_case else 0)

    def matches_path(self, path: str) -> bool:
        """Return whether `path` matches a glob, either percent-encoded or decoded."""
        match_path = self._pattern.match
        return bool(match_path(path) or ("%" in path and match_path(unquote(path))))


class UrlSafetyFilter:
    """All checks of this module, extended by the case-insensitive globs `denied_patterns`.

    `kept_names` is `pages.keep_query`: the only parameters that a safe path's query may have.
    """

    def __init__(self, denied_patterns: Iterable[str] = (), kept_names: Iterable[str] = ()) -> None:
        self._kept_names = set(kept_names)
        self._denied = GlobMatcher(denied_patterns, ignore_case=True)

    def is_safe(self, path: str) -> bool:
        """Return whether no check denies `path`, which is percent-encoded and has no host."""
        fields = path.partition("?")[2].split("&") if "?" in path else ()
        if not {unquote(field.partition("=")[0]) for field in fields} <= self._kept_names:
            return False
        return is_plain_path(path) and not (has_action_word(path) or self.is_denied(path))

    def is_denied(self, path: str) -> bool:
        """Return whether `path`, with or without its query, matches one of `denied_patterns`."""
        matches_path = self._denied.matches_path
        return matches_path(path) or ("?" in path and matches_path(path.partition("?")[0]))


def is_plain_path(path: str) -> bool:
    """Return whether `path` is an unambiguous same-origin path, with no credential."""
    return bool(
        len(path) <= MAX_PATH_CHARACTERS
        and _PLAIN_PATH.fullmatch(path)
        and not _AMBIGUOUS_SYNTAX.search(path)
        and not _contains_token(unquote(path))
    )


def has_action_word(path: str) -> bool:
    """Return whether a whole segment of `path`, less its extension, is a built-in action word.

    Each name and value of a query counts as a segment.
    """
    if "?" in path:
        path = path.translate(_QUERY_DELIMITERS)
    match_path = _ACTION_PATH.fullmatch
    return bool(match_path(path) or ("%" in path and match_path(unquote(path))))


def _contains_token(path: str) -> bool:
    """Return whether the decoded `path` has text that resembles a credential or an address."""
    change_counts = (
        len(_CHARACTER_CLASS_CHANGE.findall(segment)) for segment in _LONG_SEGMENT.findall(path)
    )
    return bool(_TOKEN.search(path)) or max(change_counts, default=0) >= _MIN_TOKEN_CLASS_CHANGES
