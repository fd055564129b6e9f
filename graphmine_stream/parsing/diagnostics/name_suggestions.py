"""Suggests `pages.keep_query` and `pages.aliases`, where page names merge or split pages."""

import re
from collections import Counter, defaultdict

from graphmine_stream.datatypes.page_names import split_host
from graphmine_stream.parsing.diagnostics.line_trace import LineTraces, format_client

MAX_ALIAS_COUNT = 20
MAX_PARAMETER_VALUE_COUNT = 100_000  # of all parameters together; later values are ignored
_MIN_PARAMETER_VIEW_FRACTION = 0.1
_MIN_PARAMETER_VIEW_COUNT = 4
_PARAMETER = re.compile(r"(?:^|&)([A-Za-z][\w.-]{0,39})=([^&]{1,200})", re.ASCII)
# Campaigns, secrets, searches and presentation: these vary without making another page.
_INCIDENTAL_NAME = re.compile(
    r"(utm|pk|mtm|mc|hsa|gad)_.*|.*clid|[gw]braid|srsltid|igshid|ref.*|source|src|from|via|aff.*"
    r"|campaign.*|.*(sess|token|nonce|secret|pass|auth$|mail|user|redirect|return).*"
    r"|[su]id|key|code|state|sig.*|next|q|s|query|search.*|keywords?|term|sort.*|order(by)?|dir"
    r"|filter.*|limit|per_?page|lang.*|locale|hl|currency|v|ver(sion)?|amp|variant|colou?r|size",
    re.IGNORECASE,
)
_PAGINATION_NAME = re.compile(r"paged?|pg|offset|start", re.IGNORECASE)
_IDENTIFIER_NAME = re.compile(r"p|id|.*_id|title|route|article|product|post", re.IGNORECASE)
_DIRECTORY_INDEX = re.compile(r"/((index|default)\.(html?|php|aspx?|jsp))?$")


class QueryStatistics:
    """Counts the query parameters that page names omit."""

    def __init__(self) -> None:
        self._view_count = 0
        self._parameter_view_counts: Counter[str] = Counter()
        # By (parameter, page name, value): its client, or None once a second client has used it.
        self._clients: dict[tuple[str, str, str], str | None] = {}

    def add_views(self, views: LineTraces) -> None:
        """Count the parameters of `views`, which must all be page views."""
        self._view_count += len(views.rows)
        starts, ends = views.rows["query"].T
        views = views.select_rows(starts < ends)
        clients = map(format_client, views.list_values("client"))
        columns = views.list_values("query"), views.list_page_names(), clients
        for query, page_name, client in zip(*columns, strict=True):
            assert page_name
            for name, value in _PARAMETER.findall(query.decode("latin-1")):
                key = name, page_name, value
                is_kept = f"?{name}=" in page_name or f"&{name}=" in page_name
                if is_kept or _is_incidental(name, value):
                    continue
                if key in self._clients or len(self._clients) < MAX_PARAMETER_VALUE_COUNT:
                    self._parameter_view_counts[name] += 1
                    is_first = self._clients.get(key, client) == client
                    self._clients[key] = client if is_first else None

    def suggest_parameters(self) -> list[str]:
        """Return the parameters that appear to name pages, most used first.

        Such a parameter is on many page views and has several values on one path. Unless its
        name is a usual one for an id, several clients also share those values.
        """
        value_counts = Counter(
            (name, page_name)
            for (name, page_name, _), client in self._clients.items()
            if client is None or _IDENTIFIER_NAME.fullmatch(name)
        )
        varying_names = {name for (name, _), count in value_counts.items() if count > 1}
        min_count = max(_MIN_PARAMETER_VIEW_COUNT, _MIN_PARAMETER_VIEW_FRACTION * self._view_count)
        return [
            name
            for name, count in self._parameter_view_counts.most_common()
            if count >= min_count and name in varying_names
        ]


def _is_incidental(name: str, value: str) -> bool:
    is_pagination = value.isdecimal() and _PAGINATION_NAME.fullmatch(name)
    return bool(is_pagination or _INCIDENTAL_NAME.fullmatch(name))


def describe_query_pages(parameters: list[str]) -> str:
    """Return the warning for a non-empty result of `suggest_parameters`."""
    names = ", ".join(f'"{name}"' for name in parameters)
    return (
        f"Pages named by query: consider pages.keep_query = [{names}]. Without it, URLs that "
        "differ only in their query count as one page."
    )


def suggest_aliases(view_counts: Counter[str]) -> dict[str, str]:
    """Map pages to a more viewed one that differs only by a trailing slash or an index file.

    The result has the `MAX_ALIAS_COUNT` most viewed aliases.
    """
    spellings: dict[tuple[str, str], list[str]] = defaultdict(list)
    aliases: dict[str, str] = {}
    for name, _ in view_counts.most_common():
        host, page = split_host(name)
        if page.startswith("/") and "*" not in page:
            pages = spellings[host, _DIRECTORY_INDEX.sub("", page)]
            pages.append(page)
            is_consistent = page not in aliases.values() and pages[0] not in aliases
            if len(pages) > 1 and is_consistent and len(aliases) < MAX_ALIAS_COUNT:
                aliases.setdefault(page, pages[0])
    return aliases
