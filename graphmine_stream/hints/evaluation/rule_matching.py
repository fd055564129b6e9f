"""Finds the links that a document of speculation rules selects, as a browser would.

Reading the served document, instead of the policy behind it, keeps an estimate equal to what is
delivered: size limits, templates and denials all apply.
"""

import functools
import re
from collections.abc import Iterable
from typing import Any

import msgspec

from graphmine_stream.hints.rules import Tier
from graphmine_stream.hints.url_patterns import QUERY_PREFIX

type PathSet = frozenset[str]

_PATTERN_SYNTAX = re.compile(r"[*(){}\\]")


class _Rule(msgspec.Struct):
    eagerness: Tier
    where: msgspec.Raw


class _Document(msgspec.Struct):
    prefetch: tuple[_Rule, ...] = ()
    prerender: tuple[_Rule, ...] = ()


class RuleMatcher:
    """Matches rules against links to `paths`, which are same-origin and have no attributes."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._paths = frozenset(paths)
        self._match_encoded = functools.cache(self._match_encoded_condition)
        self._match_pattern_cached = functools.cache(self._match_pattern)

    def match_document(self, document: bytes, links: PathSet) -> dict[Tier, PathSet]:
        """Return, for every tier, those of `links` that one of its rules in `document` selects."""
        selected = dict.fromkeys(Tier, frozenset[str]())
        rules = msgspec.json.decode(document, type=_Document)
        for rule in rules.prefetch + rules.prerender:
            selected[rule.eagerness] |= links & self._match_encoded(bytes(rule.where))
        return selected

    def _match_encoded_condition(self, condition: bytes) -> PathSet:
        return self._filter_paths(self._paths, msgspec.json.decode(condition))

    def _filter_paths(self, paths: PathSet, condition: dict[str, Any]) -> PathSet:
        """Return those of `paths` that satisfy `condition`."""
        match condition:
            case {"and": conditions}:
                return functools.reduce(self._filter_paths, conditions, paths)
            case {"or": conditions}:
                return frozenset().union(*(self._filter_paths(paths, item) for item in conditions))
            case {"not": negated}:
                return paths - self._filter_paths(paths, negated)
            case {"href_matches": list(patterns)}:
                return self._filter_paths(paths, {"or": [{"href_matches": p} for p in patterns]})
            case {"href_matches": str(pattern)}:
                is_regex = pattern.startswith("/((")  # a glob, in which the prefix is literal
                pathname, _, search = (
                    (pattern, "", "") if is_regex else pattern.partition(QUERY_PREFIX)
                )
                return paths & self._match_pattern_cached(pathname, search or None)
            case {"href_matches": {"pathname": pathname, **components}}:
                return paths & self._match_pattern_cached(pathname, components.get("search"))
            case {"selector_matches": _}:
                return frozenset()
        raise ValueError(f"unsupported condition in a speculation rule: {condition}")

    def _match_pattern(self, pathname: str, search: str | None) -> PathSet:
        """Return the paths that match a URL pattern. A `search` of None matches any query."""
        path_regex = re.compile(translate_url_pattern(pathname))
        query_regex = re.compile(".*" if search is None else translate_url_pattern(search))
        candidates = self._paths
        if not _PATTERN_SYNTAX.search(pathname):
            candidates = self._paths_by_pathname.get(pathname, frozenset())
        return frozenset(
            link
            for link in candidates
            for path, _, query in [link.partition("?")]
            if path_regex.fullmatch(path) and query_regex.fullmatch(query)
        )

    @functools.cached_property
    def _paths_by_pathname(self) -> dict[str, PathSet]:
        groups: dict[str, set[str]] = {}
        for path in self._paths:
            groups.setdefault(path.partition("?")[0], set()).add(path)
        return {pathname: frozenset(paths) for pathname, paths in groups.items()}


def translate_url_pattern(pattern: str) -> str:
    """Return the regular expression of one component of a pattern that `url_patterns` wrote."""
    parts, depth = [], 0
    for token in re.findall(r"\\.|.", pattern):
        if depth or token == "(":  # a group is a regular expression already
            depth += (token == "(") - (token == ")")
            parts.append(token)
        elif token == "*":
            parts.append(".*")
        elif token not in ("{", "}"):
            parts.append(re.escape(token[-1]))
    return "".join(parts)
