"""Applies a session filter to a window. Every query takes the resulting `Selection`.

1. A session is selected if every condition is true of it. A condition on a value that is unknown
   is neither true nor false, and such sessions are counted in `unknown_count`.
2. With a `Privacy`, a name below the threshold behaves like a name that does not occur.
3. With a `Privacy`, a filter is refused if it selects too few clients, or breaks a rule of
   `disclosure`.
4. With a `Privacy`, `since` and `until` are rounded as `time_bounds` describes.
"""

import copy
import functools
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import starmap
from typing import cast, override

import numpy as np

from graphmine_stream.analytics.client_counter import ClientCounter
from graphmine_stream.analytics.disclosure import DisclosureCheck
from graphmine_stream.analytics.indexed_part import IndexedPart
from graphmine_stream.analytics.predicates import RESULT_TRUE, RESULT_UNKNOWN, compile_filter
from graphmine_stream.analytics.privacy import Privacy
from graphmine_stream.analytics.session_filter import (
    OTHER_SESSIONS,
    SessionFilter,
    Timestamp,
)
from graphmine_stream.analytics.time_bounds import round_time_bound
from graphmine_stream.datatypes.addresses import list_address_columns
from graphmine_stream.datatypes.sessions import ClosedSessions
from graphmine_stream.errors import UserError, WithheldError
from graphmine_stream.mining.pattern_set import PatternSet
from graphmine_stream.mining.settings import MiningSettings
from graphmine_stream.primitives.array_types import AnyArray, BoolArray
from graphmine_stream.windowing.views import MaskedParts, WindowView
from graphmine_stream.windowing.window_mining import mine_window


@dataclass(frozen=True)
class Selection:
    """The sessions of `window` that a filter selects.

    Attributes:
        window: All sessions, with their names and site graph.
        privacy: None if every name may be reported.
        results: For each of `window.parts`, the filter's result by session. None selects all.
        rounded_bounds: The time that was applied in place of each rounded `since` or `until`.
    """

    window: WindowView
    privacy: Privacy | None = None
    results: Sequence[AnyArray] | None = None
    rounded_bounds: Mapping[float, float] = field(default_factory=dict)
    # `copy.replace` resets it, since the copy may have other sessions.
    _cache: dict[Hashable, object] | None = field(default=None, init=False, compare=False)

    @functools.cached_property
    def session_count(self) -> int:
        if self.results is None:
            return self.window.size
        return sum(int(np.count_nonzero(result == RESULT_TRUE)) for result in self.results)

    @functools.cached_property
    def unknown_count(self) -> int:
        """The number of sessions that the filter cannot decide."""
        return self.count_unknown([self])

    @functools.cached_property
    def is_public(self) -> BoolArray:
        """By name id, whether a result may contain it."""
        return self.privacy.is_public if self.privacy else np.ones(self.window.names.size, np.bool_)

    @property
    def parts(self) -> Sequence[ClosedSessions]:
        """The selected sessions. A part with unselected sessions is copied on each access."""
        return _FilteredParts(self) if self.results else self.window.parts

    def iterate_parts(self) -> Iterable[IndexedPart]:
        """Return each stored part without a copy, with the mask of its selected sessions."""
        parts = starmap(IndexedPart, self.create_window().iterate_stored_parts())
        return parts if self._cache is None else self.get_cached("parts", lambda: list(parts))

    def enable_cache(self) -> Selection:
        """Return a copy for many queries, which retains indexes of about 10 bytes per page view."""
        selection = copy.replace(self)
        object.__setattr__(selection, "_cache", {})
        return selection

    def get_cached[T](self, key: Hashable, compute_value: Callable[[], T]) -> T:
        """Return `compute_value()`. After `enable_cache`, it is called once for each `key`."""
        cache = {} if self._cache is None else self._cache
        if key not in cache:
            cache[key] = compute_value()
        return cast(T, cache[key])

    def mine_patterns(self, settings: MiningSettings) -> PatternSet:
        """Mine the selected sessions. Support and threshold refer to them alone."""
        visible = self.privacy.is_public if self.privacy else None
        return mine_window(self.create_window(), settings, visible)

    @staticmethod
    def count_unknown(selections: Iterable[Selection]) -> int:
        """Return the number of sessions that any of `selections` of one window cannot decide."""
        part_results = zip(*(item.results for item in selections if item.results), strict=True)
        return sum(
            int(np.count_nonzero((np.array(results) == RESULT_UNKNOWN).any(axis=0)))
            for results in part_results
        )

    def create_window(self) -> WindowView:
        """Return a window of the selected sessions, with the site graph of all sessions."""
        return copy.replace(self.window, parts=self.parts) if self.results else self.window

    def intersect(self, other: Selection) -> Selection:
        """Return the sessions that `other`, a selection of the same window, selects too."""
        if self.results is None or other.results is None:
            return copy.replace(self, results=self.results or other.results)
        results = list(map(np.minimum, self.results, other.results, strict=True))
        return copy.replace(self, results=results)

    def get_counts(self) -> dict[str, int]:
        """Return the keys that the JSON of every query has."""
        return {"selected_sessions": self.session_count, "unknown_sessions": self.unknown_count}

    def require_enough_clients(self) -> None:
        """Raise `WithheldError` if the sessions have fewer clients than the privacy threshold."""
        if self.privacy and self.results:
            pairs = zip(self.window.parts, self.results, strict=True)
            selected = ((part, result == RESULT_TRUE) for part, result in pairs)
            if not self.privacy.has_enough_clients(selected):
                raise _create_withheld_error(self.privacy)


@dataclass(frozen=True, eq=False)
class _FilteredParts(MaskedParts):
    selection: Selection  # it has `results`

    @property
    @override
    def session_count(self) -> int:
        return self.selection.session_count

    @override
    def load_part(self, index: int) -> tuple[ClosedSessions, BoolArray]:
        assert self.selection.results
        is_match = self.selection.results[index] == RESULT_TRUE
        part, is_in_window = self.selection.window.load_part(index)
        if is_in_window is None:
            return part, is_match
        is_selected = np.zeros(part.size, np.bool_)
        is_selected[is_in_window] = is_match
        return part, is_selected

    @override
    def __len__(self) -> int:
        return len(self.selection.window.parts)


def select_sessions(
    window: WindowView, session_filter: SessionFilter | None = None, privacy: Privacy | None = None
) -> Selection:
    """Apply `session_filter` to `window`. Raises `WithheldError` as the module describes."""
    if not session_filter:
        return Selection(window, privacy)
    rounded_bounds = _round_bounds(window, session_filter, privacy) if privacy else {}
    session_filter = _replace_bounds(session_filter, rounded_bounds)
    predicates = list(compile_filter(window, session_filter, privacy))
    check = privacy and DisclosureCheck(window, [key for key, _ in predicates], privacy)
    results = []
    for part in window.parts:
        part_results = np.array([predicate.evaluate(part) for predicate in predicates])
        results.append(part_results.min(axis=0))
        if check:
            check.add_part(part, part_results == RESULT_TRUE)
    selection = Selection(window, privacy, results, rounded_bounds)
    selection.require_enough_clients()
    if privacy and check and check.has_small_set():
        raise _create_withheld_error(privacy)
    return selection


def select_baseline(
    selection: Selection,
    against: str | Sequence[str],
    since: Timestamp = None,
    until: Timestamp = None,
    timezone: str = "UTC",
) -> Selection:
    """Return the sessions from `since` to `until` that `selection` is compared with.

    `against` is a list of conditions, or OTHER_SESSIONS for those of which the filter of
    `selection` is false. Raises `UserError` if `selection` then has no filter.
    """
    window, privacy = selection.window, selection.privacy
    conditions = [against] if isinstance(against, str) else list(against)
    if conditions != [OTHER_SESSIONS]:
        session_filter = SessionFilter.parse(conditions, since, until, timezone)
        return select_sessions(window, session_filter, privacy)
    if selection.results is None:
        raise UserError("where: name the sessions to compare with the rest, as in device=mobile")
    # Other bounds than those of `selection` would move some of its sessions into the baseline.
    bounds = _replace_bounds(
        SessionFilter.parse((), since, until, timezone), selection.rounded_bounds
    )
    rest = Selection(window, privacy, [RESULT_TRUE - result for result in selection.results])
    baseline = rest.intersect(select_sessions(window, bounds))
    baseline.require_enough_clients()
    if privacy and baseline.results:
        # The sessions of the period that are on neither side follow from a subtraction.
        counter = ClientCounter(privacy.min_client_count)
        for part, result in zip(window.parts, baseline.results, strict=True):
            counter.add_sessions(part, result == RESULT_UNKNOWN)
        if counter.is_small():
            raise _create_withheld_error(privacy)
    return baseline


def _round_bounds(
    window: WindowView, session_filter: SessionFilter, privacy: Privacy
) -> dict[float, float]:
    """Map each bound that must be rounded, among the sessions that satisfy the conditions."""
    bounds = {session_filter.since, session_filter.until}
    if bounds == {None} or privacy.min_client_count <= 1:
        return {}
    predicates = list(compile_filter(window, SessionFilter(session_filter.conditions), privacy))
    tables = [np.empty((0, 3), np.uint32)]
    for part in window.parts:
        is_match = np.ones(part.size, np.bool_)
        for predicate in predicates:
            is_match &= predicate.evaluate(part) == RESULT_TRUE
        columns = list_address_columns(part)
        tables.append(np.column_stack([part.start, columns[0], columns[-1]])[is_match])
    table = np.concatenate(tables)
    table = table[np.argsort(table[:, 0], kind="stable")]
    starts, clients = table[:, 0].astype(np.int64), table[:, 1:]
    return {
        bound: rounded
        for bound in bounds
        if bound is not None
        and (rounded := round_time_bound(bound, starts, clients, privacy.min_client_count)) != bound
    }


def _replace_bounds(session_filter: SessionFilter, times: Mapping[float, float]) -> SessionFilter:
    since, until = (
        None if bound is None else times.get(bound, bound)
        for bound in (session_filter.since, session_filter.until)
    )
    return SessionFilter(session_filter.conditions, since, until)


def _create_withheld_error(privacy: Privacy) -> WithheldError:
    return WithheldError(
        f"the filter selects, excludes or sets apart fewer than {privacy.min_client_count} clients "
        "(privacy.min_visitors), so the answer is withheld"
    )
