"""Reference implementations of the filter, funnels, pages and links, with no product code."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import combinations
from statistics import median
from typing import NamedTuple


class View(NamedTuple):
    page: str
    seconds: int = 0
    parent: int | None = None


class Event(NamedTuple):
    """A navigation that was redirected or failed. `position` views precede it."""

    page: str
    status: int
    parent: int | None
    position: int


@dataclass
class Session:
    views: list[View]
    events: tuple[Event, ...] = ()
    referrer: str | None = None
    device: str = "desktop"
    country: str = "unknown"
    campaign: str | None = None
    client: int | None = None  # by default every session has its own
    start: int = 0
    is_migrated: bool = False

    def list_clicks(self, index):
        """Return (kind, page, view index or None) for each click on view `index`, in time order."""
        views = [
            (child + 0.5, ("page", view.page, child))
            for child, view in enumerate(self.views)
            if view.parent == index
        ]
        errors = [
            (event.position, ("error", event.page, None))
            for event in self.events
            if event.parent == index and event.status >= 400
        ]
        return [click for _, click in sorted(views + errors, key=lambda item: item[0])]

    def get_final_kind(self, index):
        """Return what follows a view without a click."""
        has_next_click = any(view.parent is not None for view in self.views[index + 1 : index + 2])
        return "back" if has_next_click else "exit"


def get_value(session, key, groups, own_hosts):
    """Return the label of the segment of `session`."""
    match key:
        case "entry":
            return groups.get(session.views[0].page, session.views[0].page)
        case "referrer":
            return "(none)" if session.referrer in (None, *own_hosts) else session.referrer
        case "campaign":
            return "unknown" if session.is_migrated else session.campaign or "(none)"
    return getattr(session, key)


def match_page(page, pattern, groups):
    return fnmatchcase(page, pattern) or fnmatchcase(groups.get(page, page), pattern)


def evaluate_condition(session, condition, groups, own_hosts):
    """Return True, False, or None if the value is unknown."""
    key, _, pattern = condition.partition("=")
    key, is_negated = key.removesuffix("!"), key.endswith("!")
    if key in ("entry", "visited"):
        views = session.views[:1] if key == "entry" else session.views
        return any(match_page(view.page, pattern, groups) for view in views) != is_negated
    value = get_value(session, key, groups, own_hosts)
    if value == "unknown" and pattern != "unknown":
        return None
    is_match = (
        value == pattern if value == "(none)" else fnmatchcase(value.lower(), pattern.lower())
    )
    return is_match != is_negated


def select_sessions(sessions, conditions, groups, own_hosts):
    """Return the selected sessions, and the number that cannot be decided."""
    results = [
        {evaluate_condition(session, condition, groups, own_hosts) for condition in conditions}
        for session in sessions
    ]
    selected = [
        session for session, result in zip(sessions, results, strict=True) if result <= {True}
    ]
    return selected, sum(None in result and False not in result for result in results)


def find_chain(session, steps, within, groups):
    """Return the lexicographically first view indices that match `steps`, or None."""
    if within is not None and session.is_migrated:
        return None
    for indices in combinations(range(len(session.views)), len(steps)):
        views = [session.views[index] for index in indices]
        is_in_time = within is None or views[-1].seconds - views[0].seconds <= within
        pairs = zip(views, steps, strict=True)
        if is_in_time and all(match_page(view.page, step, groups) for view, step in pairs):
            return indices
    return None


def compute_funnel(sessions, steps, within, groups):
    """Return (sessions, median seconds, Counter of drop-out destinations) for each step."""
    rows = []
    for length in range(1, len(steps) + 1):
        session_count, durations, destinations = 0, [], Counter()
        for session in sessions:
            if (chain := find_chain(session, steps[:length], within, groups)) is None:
                continue
            session_count += 1
            if length > 1 and not session.is_migrated:
                durations.append(
                    session.views[chain[-1]].seconds - session.views[chain[-2]].seconds
                )
            if length < len(steps) and not find_chain(session, steps[: length + 1], within, groups):
                clicks = session.list_clicks(chain[-1])
                kind, page = clicks[0][:2] if clicks else (session.get_final_kind(chain[-1]), None)
                destinations[kind, groups.get(page, page)] += 1
        rows.append((session_count, median(durations) if durations else None, destinations))
    return rows


def summarize_pages(sessions, groups):
    """Return the rows of the page report by descending views, then by name."""
    counts, durations = defaultdict(Counter), defaultdict(list)
    for session in sessions:
        labels = [groups.get(view.page, view.page) for view in session.views]
        for index, label in enumerate(labels):
            is_exit = not session.list_clicks(index) and session.get_final_kind(index) == "exit"
            counts[label].update(
                views=1,
                sessions=int(label not in labels[:index]),
                entries=int(index == 0),
                exits=int(is_exit),
                bounces=int(is_exit and len(labels) == 1),
            )
            if index + 1 < len(labels) and not session.is_migrated:
                durations[label].append(
                    session.views[index + 1].seconds - session.views[index].seconds
                )
    return [
        {
            "page": page,
            "host": None,
            **counts[page],
            "median_seconds": median(durations[page]) if durations[page] else None,
        }
        for page in sorted(counts, key=lambda page: (-counts[page]["views"], page))
    ]


def find_event_links(sessions, statuses):
    """Return (source, target, sessions, clicks, highest status) for the events with `statuses`."""
    clicks = defaultdict(list)
    for index, session in enumerate(sessions):
        for event in session.events:
            if event.parent is not None and event.status in statuses:
                clicks[session.views[event.parent].page, event.page].append((index, event.status))
    rows = [
        (*link, len({index for index, _ in items}), len(items), max(status for _, status in items))
        for link, items in clicks.items()
    ]
    return sorted(rows, key=lambda row: (-row[2], row))


def find_shortcuts(sessions, groups, arcs):
    """Return (source, target, sessions, clicks saved) for routes of 2 to 4 clicks with no arc."""
    savings = defaultdict(list)
    for session in sessions:
        distances = {}
        for view in session.views:
            ancestor, distance = view, 0
            while ancestor.parent is not None and distance < 4:
                ancestor, distance = session.views[ancestor.parent], distance + 1
                link = tuple(groups.get(page, page) for page in (ancestor.page, view.page))
                if distance > 1 and link[0] != link[1] and link not in arcs and link[1] != "/":
                    distances[link] = min(distance, distances.get(link, distance))
        for link, distance in distances.items():
            savings[link].append(distance - 1)
    rows = [(*link, len(saved), sum(saved)) for link, saved in savings.items()]
    return sorted(rows, key=lambda row: (-row[3], row[:2]))
