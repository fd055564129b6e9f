"""Extends the evidence of landings to related pages, by the structure of their paths.

A group of pages is supported if `MIN_GROUP_PAGES` of them were landed on, by `min_visitors`
distinct clients in total. The site's root is never a group, since actions are commonly there.
This evidence is indirect, so it never extends to a page whose name suggests an action.
"""

import functools
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Set

import numpy as np

from graphmine_stream.hints.evidence import PageEvidence, Responses, count_clients
from graphmine_stream.hints.url_patterns import mask_numbers
from graphmine_stream.hints.url_safety import has_action_word
from graphmine_stream.primitives.array_types import NONE, Int32Array

MIN_GROUP_PAGES = 3
MAX_SECTION_DEPTH = 4  # path segments
MAX_CLIENTS_PER_LANDING = 40  # of a title; any URL, even an action's, gets a landing that rarely

_FILE_EXTENSIONS = (".html", ".htm")
# A directory other than the root, and in it a title of three or more words.
_TITLE_PATH = re.compile(r"([^/?]*)(/[^?]+/)[^/?-]+(?:-[^/?-]+){2,}/?")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# These are too common in the names of ordinary pages to override direct evidence.
_ACTION_VERB = re.compile(
    "accept|add|clear|close|decline|del|disable|dismiss|empty|enable|exit|join|leave|mark|quit"
    "|reject|resend|save|send|set|switch|toggle|(?:un)?(?:block|like|lock|mute|pin)|out|off",
    re.IGNORECASE,
)


class LandingGroups:
    """The landings of `responses`, whose pages `page_indices` maps to the keys of `evidence`.

    The landings of a page support no group if `is_withheld` is true of its name.
    """

    def __init__(
        self,
        responses: Responses,
        page_indices: Int32Array,
        evidence: Mapping[str, PageEvidence],
        min_visitors: int,
        is_withheld: Callable[[str], bool],
    ) -> None:
        rows = np.flatnonzero(responses.is_landing)
        self._landings = Responses._make(column[rows] for column in responses)
        self._page_indices = page_indices[rows]
        self._evidence, self._min_visitors = evidence, min_visitors
        self._is_withheld = is_withheld

    def find_sections(self, candidates: Collection[str]) -> set[str]:
        """Return the `candidates`, such as /docs, below which is a supported group."""
        directories = {name.removesuffix("/") for name in candidates if "?" not in name}
        supported: set[str] = set()
        for depth in {directory.count("/") for directory in directories}:
            if 0 < depth <= MAX_SECTION_DEPTH:
                find_group = functools.partial(_find_ancestor, depth=depth)
                supported |= self._find_supported(directories, find_group)
        sections = (name for name in candidates if name.removesuffix("/") in supported)
        return {name for name in sections if not _has_action_name(name)}

    def find_siblings(self, candidates: Collection[str], actions: Collection[str]) -> set[str]:
        """Return the `candidates` that have evidence of their own, in a supported group.

        A group is the HTML files below one top-level directory, or the titles in directories that
        differ only in their numbers. A file needs a 304 response. A title needs one landing per
        `MAX_CLIENTS_PER_LANDING` clients, and must be unique in its group, since a repeated one is
        a route. No group is supported in a directory that has one of `actions`.
        """
        title_counts, groups = self._count_titles(candidates), {}
        for name in candidates:
            evidence = self._evidence[name]
            if name.endswith(_FILE_EXTENSIONS):
                has_evidence = evidence.revalidations > 0
            else:
                has_evidence = evidence.clients < MAX_CLIENTS_PER_LANDING * evidence.landing_clients
                has_evidence = has_evidence and title_counts[_find_title_key(name)] == 1
            if has_evidence and not _has_action_name(name):
                groups[name] = _find_document_group(name)
        supported = self._find_supported(set(filter(None, groups.values())), _find_document_group)
        for name in actions:
            directory = name.partition("?")[0].removesuffix("/").rpartition("/")[0]
            host, slash, path = directory.partition("/")
            supported -= {_find_ancestor(name, 1), f"{host}{mask_numbers(slash + path)}/*"}
        return {name for name, group in groups.items() if group in supported}

    def _count_titles(self, candidates: Collection[str]) -> Counter[tuple[str | None, str]]:
        """Count the pages, public or not, that have a candidate's title, by `_find_title_key`."""
        titles = {title for title in map(_get_last_segment, candidates) if title.count("-") > 1}
        names = (name for name in self._evidence if _get_last_segment(name) in titles)
        return Counter(map(_find_title_key, {name.removesuffix("/") for name in names}))

    def _find_supported(
        self, candidate_groups: Set[str], find_group: Callable[[str], str | None]
    ) -> set[str]:
        """Return the supported `candidate_groups`. `find_group` maps a page's name to its group."""
        if not candidate_groups:
            return set()
        group_by_page = {
            index: group
            for index, (name, item) in enumerate(self._evidence.items())
            if item.landing_clients
            and (group := find_group(name)) in candidate_groups
            and not self._is_withheld(name)
        }
        sizes = Counter(filter(None, group_by_page.values()))
        groups = [group for group, size in sizes.items() if size >= MIN_GROUP_PAGES]
        indices: dict[str | None, int] = {group: index for index, group in enumerate(groups)}
        keys = np.full(len(self._evidence) + 1, NONE, np.int32)
        keys[list(group_by_page)] = [indices.get(group, NONE) for group in group_by_page.values()]
        counts = count_clients(self._landings, keys[self._page_indices], len(groups))
        return {groups[index] for index in np.flatnonzero(counts >= self._min_visitors)}


def _find_ancestor(name: str, depth: int) -> str | None:
    """Return `name` up to its first `depth` path segments; None unless it has more."""
    *segments, remainder = name.partition("?")[0].split("/", depth + 1)
    return "/".join(segments) if remainder and len(segments) > depth else None


def _has_action_name(name: str) -> bool:
    """Return whether a word of the last path segment of `name` commonly names an action."""
    words = _WORD.findall(_get_last_segment(name))
    return any(map(_ACTION_VERB.fullmatch, words)) or has_action_word("/" + "/".join(words))


def _get_last_segment(name: str) -> str:
    return name.removesuffix("/").rpartition("/")[2]


def _find_title_key(name: str) -> tuple[str | None, str]:
    return _find_document_group(name), _get_last_segment(name)


def _find_document_group(name: str) -> str | None:
    if name.endswith(_FILE_EXTENSIONS):
        return None if "?" in name else _find_ancestor(name, 1)
    match = _TITLE_PATH.fullmatch(name)
    return f"{match[1]}{mask_numbers(match[2])}*" if match else None
