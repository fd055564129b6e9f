"""The parameters of the funnel, page and link queries, and [[funnels]]. Imports no Numba."""

import json
import re
from dataclasses import dataclass
from typing import Literal, get_args

from graphmine_stream.analytics.session_filter import SegmentKey
from graphmine_stream.settings import Duration, define_setting, require_setting

# Plain aliases, because `get_args` returns () for a `type` statement.
LinkKind = Literal["broken", "redirect", "shortcut"]
PageOrder = Literal["views", "sessions", "entries", "exits", "bounces", "median_seconds"]

MAX_STEP_COUNT = 16
MAX_FUNNEL_LIMIT = 500


@dataclass(frozen=True)
class FunnelQuery:
    """Selects the sessions that view `steps` in order, with any other pages between them.

    Raises `UserError` if a value is out of range.
    """

    steps: tuple[str, ...]  # pages, groups or goals; `*` is any text
    within: Duration | None = None  # the time limit from the first step to each later one
    by: SegmentKey | None = None
    limit: int = 10  # the segments, and the destinations of each step's drop-outs, that are named

    def __post_init__(self) -> None:
        require_setting(
            2 <= len(self.steps) <= MAX_STEP_COUNT and all(map(str.strip, self.steps)),
            "step",
            f"name 2 to {MAX_STEP_COUNT} pages, got {list(self.steps)}",
        )
        require_setting(
            1 <= self.limit <= MAX_FUNNEL_LIMIT,
            "limit",
            f"must be between 1 and {MAX_FUNNEL_LIMIT}, got {self.limit}",
        )
        if self.by is not None:
            _require_choice("by", self.by, SegmentKey)


@dataclass(frozen=True)
class PageQuery:
    """Selects and orders the rows of the page report."""

    sort: PageOrder = "views"  # descending
    search: str = ""  # words that a page's name must all contain
    concrete: bool = False  # list pages by their own names, not by their groups
    limit: int | None = None
    offset: int = 0

    def __post_init__(self) -> None:
        _require_choice("sort", self.sort, PageOrder)


@dataclass(frozen=True)
class LinkQuery:
    """Selects the rows of the link report."""

    kind: LinkKind = "broken"
    limit: int | None = None

    def __post_init__(self) -> None:
        _require_choice("kind", self.kind, LinkKind)


@dataclass(frozen=True)
class FunnelSettings:
    """A funnel that is counted live and exported to Prometheus. Repeat the table for each one."""

    name: str = define_setting("", "The value of the metric's funnel label.", example="checkout")
    steps: tuple[str, ...] = define_setting(
        (),
        "Pages, groups or goals, in order; * matches any text.",
        example=["/product/*", "/cart", "POST /checkout"],
    )
    within: Duration | None = define_setting(
        None, "The time limit from the first step. Empty: the whole session.", example="30m"
    )

    def __post_init__(self) -> None:
        require_setting(self.name, "funnels.name", 'is required, as in name = "checkout"')
        require_setting(
            2 <= len(self.steps) <= MAX_STEP_COUNT,
            "funnels.steps",
            f"name 2 to {MAX_STEP_COUNT} pages in {self.name!r}, got {len(self.steps)}",
        )
        for step in self.steps:
            require_setting(
                re.match("(?:[A-Z]+ )?[/*]", step),
                "funnels.steps",
                f"{step!r} must start with / or *, or be a goal such as POST /checkout",
            )

    def to_json(self) -> dict[str, object]:
        """Return an element of /api/funnels. The keys are a public interface."""
        within = None if self.within is None else self.within.text
        return {"name": self.name, "steps": self.steps, "within": within}

    @property
    def key(self) -> str:
        """Identifies the funnel's totals in a checkpoint, so a new definition starts from 0."""
        return json.dumps([self.name, self.steps, self.within])


def _require_choice(parameter: str, value: str, literal_type: object) -> None:
    choices = get_args(literal_type)
    require_setting(value in choices, parameter, f"use {', '.join(choices)} (got {value!r})")
