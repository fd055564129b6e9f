"""Fits the daemon's hint policy to log files, and formats its review."""

import csv
from collections.abc import Iterator
from typing import Any, TextIO

from graphmine_daemon.config.schema import Config
from graphmine_stream.hints.eligibility import Reason
from graphmine_stream.hints.evidence import PageEvidence
from graphmine_stream.hints.policy import HintPolicy
from graphmine_stream.hints.rules import Tier
from graphmine_stream.serialization.cells import escape_formula
from graphmine_stream.windowing.public_names import find_public_names
from graphmine_stream.windowing.views import WindowView

_TIER_LABELS = {
    Tier.IMMEDIATE: "at once",
    Tier.EAGER: "on hover",
    Tier.CONSERVATIVE: "on pointer down",
    None: "never",
}
_EXPLANATIONS = {
    Reason.LANDINGS: "{landing_clients:,} clients landed on it",
    Reason.CACHEABLE: "publicly cacheable in {cacheable_views:,} of {views:,} views",
    Reason.ALLOWED: "matches hints.allow",
    Reason.TEMPLATE: "many pages of its template are eligible",
    Reason.SECTION: "many clients landed on the pages below it",
    Reason.SIBLINGS: "a static file or a landing page, among others that clients landed on",
    Reason.NEVER: "matches hints.never",
    Reason.ACTION_WORD: "a path segment names an action",
    Reason.UNSAFE_URL: "the URL has a token or ambiguous syntax",
    Reason.REDIRECTS: "redirected {redirects:,} of {responses:,} requests",
    Reason.FAILING: "{recent_failures} of its latest requests failed",
    Reason.SETS_COOKIE: "set a cookie in {cookie_responses:,} of {responses:,} responses",
    Reason.AFTER_NON_GET: "{views_after_non_get:,} of {views:,} views followed a non-GET",
    Reason.NEVER_ENTERED: "{clients:,} clients clicked it, and none entered on it",
    Reason.NO_EVIDENCE: "too few landings ({landing_clients:,})",
}


def fit_policy(window: WindowView, config: Config) -> HintPolicy:
    """Return the policy that a daemon with `config` would serve for `window`."""
    min_visitors = config.privacy.min_visitors
    is_public = find_public_names(window, min_visitors)
    return HintPolicy.from_window(window, is_public, config.hints, min_visitors)


def format_review(review: dict[str, Any]) -> Iterator[str]:
    """Yield the lines of the text form of a result of `review_policy`."""
    yield (
        f"{review['eligible_pages']:,} of {review['public_pages']:,} public pages may be fetched "
        f"before a pointer goes down on their link; {review['withheld_pages']:,} are withheld."
    )
    default, desktop, mobile = map(
        review["immediate_probability"].get, ("unknown", "desktop", "mobile")
    )
    if default is None:
        yield "No page is fetched at once."
    else:
        yield f"A page is fetched at once from a probability of {default:.1%}."
    if desktop != mobile:
        yield f"By device, from {mobile:.1%} on a touch screen and {desktop:.1%} on a desktop."
    for source in review["pages"]:
        if source["next"] or len(review["pages"]) == 1:
            yield f"\nFrom {_format_verdict(source)}"
        for entry in source["next"]:
            timing = _TIER_LABELS[entry["tier"]]
            yield f"  {entry['probability']:6.1%}  {timing:<15}  {_format_verdict(entry)}"
    sections = {
        "Eligible templates": [entry for entry in review["templates"] if entry["eligible"]],
        "Withheld": [entry for entry in review["templates"] if not entry["eligible"]]
        + review["withheld"],
    }
    for title, entries in sections.items():
        if entries:
            yield f"\n{title}"
            yield from (f"  {_format_verdict(entry)}" for entry in entries)


def write_review_csv(review: dict[str, Any], file: TextIO) -> None:
    """Write a row for each page and template, and one with a `source` for each transition."""
    writer = csv.writer(file, lineterminator="\n")
    columns = ("page", "probability", "tier", "eligible", "reason")
    writer.writerow(["host", "source", *columns, *PageEvidence._fields])
    for entry in review["pages"] + review["templates"]:
        for row in (entry, *entry.get("next", ())):
            source = "" if row is entry else entry["page"]
            cells = [row["host"], source, *map(row.get, columns), *row["evidence"].values()]
            writer.writerow(
                escape_formula(cell) if isinstance(cell, str) else cell for cell in cells
            )


def _format_verdict(entry: dict[str, Any]) -> str:
    explanation = _EXPLANATIONS[entry["reason"]].format_map(entry["evidence"])
    return f"{entry['host'] or ''}{entry['page']}  ({explanation})"
