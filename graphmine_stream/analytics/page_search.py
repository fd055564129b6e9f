"""Looks up a window's pages by name. A name is returned only if `is_public[name_id]` is true."""

import difflib
from collections.abc import Iterable

import numpy as np

from graphmine_stream.analytics.name_matching import list_page_references, match_hosts, match_pages
from graphmine_stream.datatypes.display_names import normalize_search_text
from graphmine_stream.datatypes.page_names import split_host
from graphmine_stream.datatypes.pattern_trie import sum_over_prefixes
from graphmine_stream.errors import UserError
from graphmine_stream.mining.pattern_set import PatternSet
from graphmine_stream.primitives.array_types import NONE, BoolArray, Int32Array
from graphmine_stream.windowing.views import WindowView

MAX_COMPARED_PAGES = 2_000


def find_page_id(window: WindowView, is_public: BoolArray, page: str, host: str | None) -> int:
    """Return the id of a page or group, which may be written as a URL; NONE if it is unknown.

    A page without a host takes precedence: in a log that records none, only proxy requests for
    absolute URLs have one. Otherwise raises `UserError` if several hosts have `page`, and neither
    it nor `host` names one.
    """
    names, page_ids = window.names, find_page_ids(window, is_public, page)
    if host:
        page_ids = page_ids[match_hosts(names, page_ids, window.resolve_host(host), is_prefix=True)]
    if len(page_ids) > 1:
        page_hosts = [split_host(name)[0] for name in names.get_strings(page_ids)]
        if "" in page_hosts:
            return int(page_ids[page_hosts.index("")])
        hosts = ", ".join(sorted(page_hosts)[:10])
        raise UserError(f"several hosts have the page {page} ({hosts}); specify the host")
    return int(page_ids[0]) if len(page_ids) else NONE


def find_page_ids(window: WindowView, is_public: BoolArray, page: str) -> Int32Array:
    """Return the ids, one for each host, of the first interpretation of `page` that has any."""
    public_ids = np.flatnonzero(is_public).astype(np.int32)
    for reference in dict.fromkeys(
        list_page_references(page, window.resolve_host, window.resolve_page)
    ):
        if len(page_ids := match_pages(window.names, public_ids, reference, has_wildcards=False)):
            break
    return page_ids


def list_most_viewed_pages(window: WindowView, is_public: BoolArray, limit: int) -> list[str]:
    """Return at most `limit` names of pages and groups, by descending view count, then by name."""
    view_counts = np.zeros(window.names.size, np.int64)
    for part in window.parts:
        np.add.at(view_counts, part.pages, 1)
    if window.group_ids is not None:
        member_ids = np.flatnonzero(window.group_ids != np.arange(len(window.group_ids)))
        member_ids = member_ids[view_counts[member_ids] > 0]
        np.add.at(view_counts, window.group_ids[member_ids], view_counts[member_ids])
    viewed_ids = np.flatnonzero(is_public & (view_counts > 0))
    top_ids = viewed_ids[np.argsort(-view_counts[viewed_ids], kind="stable")[:limit]]
    ranking = zip(-view_counts[top_ids], window.names.get_strings(top_ids), strict=True)
    return [name for _, name in sorted(ranking)]


def suggest_similar_pages(window: WindowView, is_public: BoolArray, page: str) -> list[str]:
    """Return up to three of the `MAX_COMPARED_PAGES` most viewed pages that resemble `page`."""
    names = list_most_viewed_pages(window, is_public, MAX_COMPARED_PAGES)
    pages = {split_host(name)[1] for name in names}
    return difflib.get_close_matches(page[:100], [name for name in pages if len(name) <= 200])


def match_words(words: str, names: Iterable[str]) -> BoolArray:
    """Return a matrix of whether each of the space-separated `words` (rows) is in each name.

    Case and percent-encoding are ignored, in any script.
    """
    terms = set(map(normalize_search_text, words.split()))
    texts = list(map(normalize_search_text, names))
    is_match = [[term in text for text in texts] for term in terms]
    return np.array(is_match, np.bool_).reshape(len(terms), len(texts))


def filter_patterns_by_words(words: str, patterns: PatternSet, indices: Int32Array) -> Int32Array:
    """Return the `indices` of the patterns that have each of `words` in some page's name."""
    labels = patterns.labels
    for has_word in match_words(words, labels.hosts + labels.pages) if words else ():
        match_counts = sum_over_prefixes(patterns.trie, has_word[labels.label_indices])
        indices = indices[match_counts[indices] > 0]
    return indices
