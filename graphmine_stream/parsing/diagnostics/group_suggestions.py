"""Suggests `pages.groups` templates for pages that differ only by an id or a slug."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from graphmine_stream.datatypes.page_names import split_host
from graphmine_stream.datatypes.page_templates import PageTemplateMatcher
from graphmine_stream.parsing.settings import PageSettings

MAX_SUGGESTION_COUNT = 12
_MIN_GROUP_PAGES = 5  # also the number of sibling ids that justifies a placeholder
_MIN_SLUG_COUNT = 20  # fewer sibling names than this are more likely to be sections of the site
_MAX_SEGMENT_DEPTH = 8
_MAX_MATCHED_VIEW_RATIO = 1.2
_MAX_TOP_PAGE_VIEW_FRACTION = 2 / 3  # a page with more is an index page, which a group would hide
_ID_SEGMENT = re.compile(
    r"\d+(\.\w+)?|[0-9a-f-]{8,}(?<=\w)|.*\d{4}.*|\d+[-_].*|.*[-_]\d+", re.IGNORECASE
)


class GroupSuggestion(NamedTuple):
    """A template, with the number of pages that it was inferred from and their total views."""

    template: str
    page_count: int
    view_count: int


def suggest_groups(view_counts: Counter[str], settings: PageSettings) -> list[GroupSuggestion]:
    """Return templates for the pages in `view_counts` that `settings.groups` does not match.

    The result has at most `MAX_SUGGESTION_COUNT` items, in the order that the config needs.
    """
    configured_groups = PageTemplateMatcher(settings.groups)
    path_counts: Counter[str] = Counter()
    for name, count in view_counts.items():
        path = split_host(name)[1].partition("?")[0]
        if path.startswith("/") and not configured_groups.find_template(name):
            path_counts[path] += count
    candidates = []
    for template, paths in _infer_templates("", 1, list(path_counts)):
        counts = [path_counts[path] for path in paths]
        has_index_page = max(counts, default=0) > _MAX_TOP_PAGE_VIEW_FRACTION * sum(counts)
        if "/:" in template and len(paths) >= _MIN_GROUP_PAGES and not has_index_page:
            candidates.append(GroupSuggestion(template, len(paths), sum(counts)))
    suggestions = sorted(candidates, key=lambda group: -group.view_count)[:MAX_SUGGESTION_COUNT]
    # The first match wins, so a literal segment must come before a placeholder.
    suggestions.sort(key=lambda group: [part.startswith(":") for part in group.template.split("/")])
    return _remove_overbroad_templates(suggestions, path_counts)


def _infer_templates(prefix: str, depth: int, paths: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Yield (template, its paths) for `paths`, whose first `depth - 1` segments match `prefix`."""
    children: dict[str | None, list[str]] = defaultdict(list)
    for path in paths:
        segments = path.split("/", depth + 1)
        children[segments[depth] if depth < len(segments) else None].append(path)
    yield prefix, children.pop(None, [])
    names = [name for name in children if name]
    ids = [name for name in names if _ID_SEGMENT.fullmatch(name)]
    if depth > 1 and len(names) >= _MIN_SLUG_COUNT:
        merged_names, placeholder = names, ":id" if len(ids) > len(names) / 2 else ":slug"
    else:
        merged_names, placeholder = ids if len(ids) >= _MIN_GROUP_PAGES else [], ":id"
    children[placeholder] += [path for name in merged_names for path in children.pop(name)]
    for name, members in children.items():
        if (
            len(members) >= _MIN_GROUP_PAGES
            and depth <= _MAX_SEGMENT_DEPTH
            and "*" not in str(name)
        ):
            yield from _infer_templates(f"{prefix}/{name}", depth + 1, members)


def _remove_overbroad_templates(
    suggestions: list[GroupSuggestion], path_counts: Counter[str]
) -> list[GroupSuggestion]:
    """Drop templates that would also match many unrelated pages, as a placeholder can."""
    matcher = PageTemplateMatcher(suggestion.template for suggestion in suggestions)
    matched_counts: Counter[str | None] = Counter()
    for path, count in path_counts.items():
        matched_counts[matcher.find_template(path)] += count
    return [
        suggestion
        for suggestion in suggestions
        if matched_counts[suggestion.template] <= _MAX_MATCHED_VIEW_RATIO * suggestion.view_count
    ]
