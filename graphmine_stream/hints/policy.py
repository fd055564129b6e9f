"""The hints that the daemon publishes: the model's output, restricted to eligible pages.

- A transition is hinted only after `min_visitors` distinct clients have made it, each
  requesting the next page by exactly its name.
- One client's influence on the successors of a page is bounded, however often it views the page.
- Pages that are not public are unknown to the model, so no response can reveal them.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np

from graphmine_stream.datatypes.addresses import list_address_columns
from graphmine_stream.datatypes.attributes import Device
from graphmine_stream.datatypes.page_names import join_host, normalize_host, split_host
from graphmine_stream.datatypes.sessions import ClosedSessions, Sessions
from graphmine_stream.errors import UserError
from graphmine_stream.hints.budget import find_immediate_probabilities
from graphmine_stream.hints.context_table import OTHER_CLASS
from graphmine_stream.hints.eligibility import Eligibility, assess_eligibility
from graphmine_stream.hints.evidence import count_later_occurrences
from graphmine_stream.hints.inference import CandidateFilter
from graphmine_stream.hints.model import (
    MAX_TRAINING_VIEWS,
    Hint,
    HintModel,
    find_indices,
    find_training_start,
)
from graphmine_stream.hints.rules import build_site_rules
from graphmine_stream.hints.settings import HintSettings
from graphmine_stream.hints.slot_vectors import SLOT_COUNT
from graphmine_stream.hints.training import get_next_pages
from graphmine_stream.primitives.array_types import NONE, BoolArray, Int64Array, UInt32Array
from graphmine_stream.windowing.views import WindowView

MAX_VIEWS_PER_CLIENT = 20  # of one page; the client's older views of it are not trained on
# A hover is evidence in itself, so the tier that waits for one takes less likely pages than hints.
MIN_PLAUSIBLE_PROBABILITY = 0.005
# With fewer clicks from a page, most of its transitions are unconfirmed, so the model cannot rule
# out any link.
MIN_INFORMATIVE_CLICKS = 100


class HintPolicy:
    """A trained model together with the filter on its output. Immutable and thread-safe.

    Page names include their host if the log has one.

    Attributes:
        is_confirmed: Indexed like `model.outcomes`: whether enough clients made the transition.
        candidate_filter: Selects the hints: confirmed transitions to eligible pages.
        source_pages: The names that have such a transition, in descending order of view count.
        informative_pages: The names of the pages that have `MIN_INFORMATIVE_CLICKS`.
        site_rules: By host, the rules that do not depend on the current page.
        immediate_probabilities: By device, the threshold for fetching a hint at once, or infinity.
    """

    def __init__(
        self,
        model: HintModel,
        is_confirmed: BoolArray,
        eligibility: Eligibility,
        settings: HintSettings,
        sessions: ClosedSessions,
    ) -> None:
        """`sessions`, of the model's page indices, is the traffic that `hints.max_waste` limits."""
        self.model = model
        self.is_confirmed = is_confirmed
        self.eligibility = eligibility
        self.settings = settings
        verdicts = map(eligibility.pages.get, model.pages)
        is_eligible = np.array([bool(item and item.is_eligible) for item in verdicts], np.bool_)
        is_allowed = is_confirmed & is_eligible[model.outcomes]
        min_probability = float(settings.min_probability)
        self.candidate_filter = CandidateFilter(is_allowed, min_probability, settings.limit)
        self._plausible_filter = CandidateFilter(
            is_allowed, min(min_probability, MIN_PLAUSIBLE_PROBABILITY), SLOT_COUNT - 1
        )
        self.source_pages = [model.pages[page] for page in np.flatnonzero(is_allowed.any(axis=1))]
        informative_pages = np.flatnonzero(model.click_counts >= MIN_INFORMATIVE_CLICKS)
        self.informative_pages = frozenset(model.pages[page] for page in informative_pages)
        self._paths = [split_host(name)[1] for name in model.pages]
        self.site_rules = build_site_rules(eligibility, settings)
        self._logged_hosts = {normalize_host(host): host for host in self.site_rules}
        self._hosts_by_path: dict[str, list[str]] = {}
        for host, path in map(split_host, self.source_pages):
            self._hosts_by_path.setdefault(path, []).append(host)
        self.immediate_probabilities = (
            find_immediate_probabilities(
                model, self.candidate_filter, sessions.sessions, sessions.device, settings.max_waste
            )
            if settings.immediate_probability is None
            else dict.fromkeys(Device, settings.immediate_probability)
        )

    @classmethod
    def from_window(
        cls, window: WindowView, is_public: BoolArray, settings: HintSettings, min_visitors: int
    ) -> Self:
        """Train on the newest sessions of `window`. `is_public` is indexed by name id."""
        recent = _select_training_sessions(window.parts)
        sessions = Sessions(np.where(is_public[recent.pages], recent.pages, NONE), recent.offsets)
        clients = np.repeat(recent.client, sessions.lengths)
        page_client_keys = sessions.pages.astype(np.int64) << 32 | clients
        is_example = count_later_occurrences(page_client_keys) < MAX_VIEWS_PER_CLIENT
        model = HintModel.fit_encoded(sessions, window.names, is_example)
        model.predict(model.pages[:1])  # loads the inference kernel now instead of during a request

        indexed = Sessions(find_indices(model.name_ids, sessions.pages), sessions.offsets)
        client_counts = np.minimum.reduce(
            [
                _count_transition_clients(
                    model, indexed, recent.exact, np.repeat(column, sessions.lengths)
                )
                for column in list_address_columns(recent)
            ]
        )
        eligibility = assess_eligibility(recent, window, is_public, settings, min_visitors)
        is_confirmed = client_counts >= max(min_visitors, 1)
        return cls(model, is_confirmed, eligibility, settings, recent._replace(pages=indexed.pages))

    def get_hints_for_trails(
        self, trails: Sequence[Sequence[str]], whole: bool
    ) -> list[list[Hint]]:
        """Return the hints of each trail of page names. A hinted page has no host.

        `whole` is as in `HintModel.predict`.
        """
        return self.model.predict_trails(trails, whole, self.candidate_filter, self._paths)

    def get_hints(self, trail: Sequence[str], host: str, whole: bool) -> list[Hint]:
        """Return the hints for a non-empty `trail` of paths. `host` is as in `resolve_host`."""
        if (logged_host := self.resolve_host(trail[-1], host)) is None:
            return []
        names = [join_host(logged_host, path) for path in trail]
        return self.model.predict_trail(names, whole, self.candidate_filter, self._paths)

    def has_hints(self, path: str) -> bool:
        """Return whether `path`, on any host, is one of `source_pages`."""
        return path in self._hosts_by_path

    def rank_pages(self, trail: Sequence[str], logged_host: str, whole: bool) -> list[Hint]:
        """Return the hints for a `trail` of paths, followed by the other plausible pages."""
        if not self.has_hints(trail[-1]):
            return []
        names = [join_host(logged_host, path) for path in trail] if logged_host else trail
        return self.model.predict_trail(names, whole, self._plausible_filter, self._paths)

    def count_immediate(self, hints: list[Hint], device: Device) -> int:
        """Return how many of `hints`, the result of `rank_pages`, are fetched at once."""
        threshold = max(self.immediate_probabilities[device], self.settings.min_probability)
        count = 0
        for _, probability in hints:
            if probability < threshold:
                break
            count += 1
        return min(count, self.settings.limit)

    def resolve_host(self, path: str, host: str) -> str | None:
        """Return the host under which the log has `path` of `host`; None for an unknown site.

        That is "" for lines without a host. `host` may be empty unless several hosts have hints for
        `path`, in which case `UserError` is raised.
        """
        if host and host not in self.site_rules:
            host = self._logged_hosts.get(normalize_host(host), host)
        hosts = self._hosts_by_path.get(path, ())
        if host in hosts:
            return host
        if "" in hosts or (not host and len(hosts) == 1):
            return min(hosts)
        if hosts and not host:
            host_list = ", ".join(sorted(hosts)[:10])
            raise UserError(f"host: required, because several hosts have this page: {host_list}")
        if host in self.site_rules:
            return host
        return "" if "" in self.site_rules else None


def _select_training_sessions(parts: Sequence[ClosedSessions]) -> ClosedSessions:
    """Return the newest sessions of `parts` that the model trains on, without copying the rest."""
    newest_parts: list[ClosedSessions] = []
    view_count = 0
    for part in reversed(parts):
        if view_count < MAX_TRAINING_VIEWS:
            newest_parts.append(_drop_old_sessions(part))
            view_count += len(part.pages)
    return _drop_old_sessions(ClosedSessions.concatenate_all(newest_parts[::-1]))


def _drop_old_sessions(sessions: ClosedSessions) -> ClosedSessions:
    start = find_training_start(sessions.offsets)
    return sessions.take_sessions(np.arange(start, sessions.size)) if start else sessions


def _count_transition_clients(
    model: HintModel, sessions: Sessions, is_exact: BoolArray, clients: UInt32Array
) -> Int64Array:
    """Return the number of distinct clients of each transition, indexed like `model.outcomes`.

    `sessions` holds the model's page indices; `is_exact` and `clients` have one element for each
    page view. A transition counts only if its next page was requested by exactly its name.
    """
    next_pages = get_next_pages(sessions)
    views = np.flatnonzero((sessions.pages != NONE) & (next_pages != NONE) & np.roll(is_exact, -1))
    pages = sessions.pages[views].astype(np.int64)
    slots = (model.outcomes[pages] == next_pages[views, None]).argmax(axis=1)
    keys = (pages * SLOT_COUNT + slots) << 32 | clients[views]
    keys = np.sort(keys[slots != OTHER_CLASS])
    transitions = keys[np.diff(keys, prepend=-1) != 0] >> 32
    return np.bincount(transitions, minlength=model.outcomes.size).reshape(-1, SLOT_COUNT)
