"""Applies `pages.aliases` to the pages that a query names, as the parser does to logged ones."""

import copy
import functools
from collections.abc import Mapping

from graphmine_stream.windowing.views import PageResolver, WindowView
lazy from graphmine_stream.parsing.alias_resolver import AliasResolver


def create_page_resolver(aliases: Mapping[str, str]) -> PageResolver:
    """Return a function from a normalized name to the page that it stands for, or to itself."""
    return _compile_aliases(tuple(aliases.items())) if aliases else str


def attach_page_aliases(window: WindowView, aliases: Mapping[str, str]) -> WindowView:
    """Return a view of `window` whose queries resolve `aliases`."""
    return copy.replace(window, resolve_page=create_page_resolver(aliases)) if aliases else window


@functools.lru_cache(1)  # every API request asks for the same resolver
def _compile_aliases(aliases: tuple[tuple[str, str], ...]) -> PageResolver:
    return AliasResolver(dict(aliases)).resolve_page
