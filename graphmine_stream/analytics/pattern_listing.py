"""Selects the rows of a list of patterns, for `mine`, `/api/patterns` and the library."""

from typing import NamedTuple

import numpy as np

from graphmine_stream.analytics.folding import fold_patterns
from graphmine_stream.analytics.goals import measure_goal_paths
from graphmine_stream.analytics.name_matching import list_page_references
from graphmine_stream.analytics.page_search import filter_patterns_by_words
from graphmine_stream.datatypes.page_names import normalize_host
from graphmine_stream.errors import UserError
from graphmine_stream.mining.pattern_set import PatternQuery, PatternSet
from graphmine_stream.primitives.array_types import NONE, AnyArray, Int32Array
from graphmine_stream.windowing.views import HostResolver, PageResolver


class PatternListing(NamedTuple):
    """Patterns in output order, with additional columns that are parallel to them."""

    nodes: Int32Array
    extra_columns: dict[str, AnyArray]

    def slice_rows(self, rows: slice) -> PatternListing:
        columns = {name: column[rows] for name, column in self.extra_columns.items()}
        return PatternListing(self.nodes[rows], columns)


def list_patterns(
    patterns: PatternSet,
    query: PatternQuery,
    search: str = "",
    goal: str | None = None,
    is_folded: bool = False,
    resolve_host: HostResolver = str.lower,
    resolve_page: PageResolver = str,
) -> PatternListing:
    """Return the matches of `query` that have all words of `search`. Its pages may be URLs.

    A `goal` keeps the paths that end in it, and adds the columns of `measure_goal_paths`.
    `is_folded` applies `fold_patterns`, and adds the column `folded`. `resolve_host` is applied
    to the hosts in `query` and `goal`, and `resolve_page` to their pages.
    """
    if goal:
        if query.last:
            raise UserError(f"goal: {goal} is the last page, so it cannot be combined with last")
        query = query._replace(last=goal, min_length=max(query.min_length, 2))
    query, hosts = _resolve_pages(patterns, query, resolve_host, resolve_page)
    nodes = filter_patterns_by_words(search, patterns, patterns.select_nodes(query))
    for host in hosts:
        is_on_host = [normalize_host(name) == host for name in patterns.labels.hosts]
        nodes = nodes[np.array(is_on_host, np.bool_)[patterns.labels.label_indices[nodes]]]
    columns: dict[str, AnyArray] = {}
    if is_folded:
        nodes, columns["folded"] = fold_patterns(patterns, nodes)
    return PatternListing(nodes, (measure_goal_paths(patterns, nodes) if goal else {}) | columns)


def _resolve_pages(
    patterns: PatternSet,
    query: PatternQuery,
    resolve_host: HostResolver,
    resolve_page: PageResolver,
) -> tuple[PatternQuery, set[str]]:
    """Return `query` with page names as they are stored, and the hosts that it requires."""
    hosts = {normalize_host(resolve_host(query.host))} if query.host else set()
    pages = {"first": query.first, "last": query.last, "contains": query.contains}
    if not any(pages.values()):
        return query._replace(host=None), hosts
    labels, single_pages = patterns.labels, np.flatnonzero(patterns.trie.parent == NONE)
    if patterns.visible is not None:
        single_pages = single_pages[patterns.visible[patterns.trie.page[single_pages]]]
    known_pages = labels.pages[labels.label_indices[single_pages]].tolist()
    for field, text in pages.items():
        references = list_page_references(text, resolve_host, resolve_page) if text else ()
        if reference := next((item for item in references if item.page in known_pages), None):
            pages[field] = reference.page
            if reference.host and any(labels.hosts):
                hosts.add(normalize_host(reference.host))
    resolved = query._replace(first=pages["first"], last=pages["last"], contains=pages["contains"])
    return resolved._replace(host=None), hosts
