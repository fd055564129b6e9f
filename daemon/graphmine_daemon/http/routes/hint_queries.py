"""Parses the query strings of /api/hints and /speculation-rules."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple
from urllib.parse import unquote_plus

from graphmine_stream.datatypes.page_names import (
    normalize_host,
    normalize_page_name,
    normalize_path,
)
from graphmine_stream.errors import UserError
from graphmine_stream.windowing.settings import SiteSettings

MAX_CACHE_ENTRIES = 50_000  # per cache; the least recently used entry is evicted
MAX_CACHED_URL_LENGTH = 400  # characters; nothing is cached for a longer text


class HintQuery(NamedTuple):
    """The parameters of a request. `trail` ends in the current page."""

    trail: tuple[str, ...]
    host: str
    is_whole_session: bool
    has_trail_parameter: bool
    lists_urls: bool  # the request has `format=urls`


class QueryParser:
    """Spells pages and hosts as the log parser does."""

    def __init__(self, site: SiteSettings) -> None:
        self._site = site
        self._parse_field = cache_short_texts(self._parse_field_uncached)

    def parse_query(self, url: str, allows_format: bool = False) -> HintQuery:
        """Return the `page`, `trail` and `host` parameters of `url`.

        Raises `UserError` for any other parameter, or unless there is exactly one non-empty `page`.
        """
        pages, trail, host, has_trail, lists_urls = [], [], "", False, False
        for name, value in map(self._parse_field, filter(None, url.partition("?")[2].split("&"))):
            if name == "page":
                pages.append(value)
            elif name == "trail":
                has_trail = True
                if value:
                    trail.append(value)
            elif name == "host":
                host = value
            elif name == "format" and allows_format:
                if value not in ("rules", "urls"):
                    raise UserError(f"format: expected rules or urls, got {value!a}")
                lists_urls = value == "urls"
            else:
                raise UserError(f"{name!a}: unknown parameter; expected one of page, trail, host")
        if len(pages) != 1 or not pages[0]:
            raise UserError(
                f"page: expected exactly one current page, as in ?page=/b&trail=/a, got {pages!a}"
            )
        # One previous page is only the referrer. An empty trail, or a longer one, is the session.
        is_whole_session = has_trail and len(trail) != 1
        return HintQuery((*trail, pages[0]), host, is_whole_session, has_trail, lists_urls)

    def parse_rules_query(self, url: str) -> HintQuery:
        """Like `parse_query`, for /speculation-rules, which also has the parameter `format`."""
        # nginx cannot escape the path that it puts in the query, so "+" is a literal plus sign.
        return self.parse_query(url.replace("+", "%2B"), allows_format=True)

    def _parse_field_uncached(self, field: str) -> tuple[str, str]:
        name, _, value = field.partition("=")
        name, value = (unquote_plus(text, errors="surrogateescape") for text in (name, value))
        if name == "host":
            return name, normalize_host(self._site.resolve_host(value))
        return name, normalize_page_name(value) if name in ("page", "trail") else value


def cache_short_texts[T](function: Callable[[str], T]) -> Callable[[str], T]:
    """Return `function` with an LRU cache for arguments of up to `MAX_CACHED_URL_LENGTH`."""
    cached_function = functools.lru_cache(MAX_CACHE_ENTRIES)(function)
    return lambda text: (function if len(text) > MAX_CACHED_URL_LENGTH else cached_function)(text)


def append_kept_query(page: str, referrer: str, kept_names: Sequence[str]) -> str:
    """Return `page` with the parameters `kept_names` of the URL `referrer`, if it has that path.

    The parameters are selected and ordered as in the log parser's page names.
    """
    location, _, query = referrer.partition("?")
    if not query or normalize_page_name("/" + "".join(location.split("/", 3)[3:])) != page:
        return page
    fields = [field for field in query.split("&") if field.partition("=")[2]]
    by_name = {field.partition("=")[0]: field for field in reversed(fields)}
    kept = [by_name[name] for name in sorted(by_name.keys() & map(normalize_path, kept_names))]
    return normalize_page_name(f"{page}?{'&'.join(kept)}") if kept else page
