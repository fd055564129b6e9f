"""Computes hints for open sessions as their page views arrive."""

import functools
from collections import OrderedDict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from graphmine_stream.datatypes.page_names import split_host
from graphmine_stream.datatypes.requests import RequestKind, Requests
from graphmine_stream.hints.context_table import MAX_LOOKBACK_VIEWS
from graphmine_stream.hints.delivery import remove_failing_pages
from graphmine_stream.hints.evaluation.online import OnlineEvaluator
from graphmine_stream.hints.model import Hint
from graphmine_stream.hints.policy import HintPolicy
from graphmine_stream.pipeline.ingest import Pipeline
from graphmine_stream.pipeline.live_state import LiveHintState
from graphmine_stream.primitives.array_types import BoolArray, Int32Array

MAX_REQUEST_AGE_SECONDS = 60  # a request dated further from now is a replay, and is ignored
MAX_TRACKED_PREFETCHES = 50_000  # kept to detect their use; the oldest is evicted first
MAX_SHARED_PATHS = 65_536


class VisitorHints(NamedTuple):
    """The hints for a visitor's current page, which is on `host`."""

    visitor: int
    host: str
    hints: list[Hint]


class LiveHintGenerator:
    """Predicts from the open sessions of `pipeline` and reports a sample to `evaluator`.

    It also writes the sessions' trails, and the outcomes of prefetches, to `state`.
    """

    def __init__(
        self, pipeline: Pipeline, evaluator: OnlineEvaluator, state: LiveHintState
    ) -> None:
        self._state = state
        self._pipeline = pipeline
        self._evaluator = evaluator
        self._prefetches: OrderedDict[tuple[int, int], None] = OrderedDict()  # (visitor, page id)

    def process_batch(
        self, requests: Requests, policy: HintPolicy | None, now: float, all_visitors: bool
    ) -> list[VisitorHints]:
        """Score a sample of the page views in `requests` and return the sample's hints.

        With `all_visitors`, return the hints of every visitor who has a new page view. `now` is
        Unix time in seconds. Call this on the pipeline's thread, directly after the pipeline has
        ingested `requests`.
        """
        active_visitors = self._find_active_visitors(requests, now)
        is_open = now * 1000 - requests.time < self._state.timeout_seconds * 1000
        viewers = requests.visitor[is_open & (requests.kind == RequestKind.VIEW.value)]
        trails = self._get_trails({*viewers.tolist(), *active_visitors})
        self._state.store_trails(
            {visitor: tuple(map(_extract_path, trail)) for visitor, trail in trails.items()}, now
        )
        if policy is None:
            return []
        self._state.record_prefetches(self._list_prefetch_outcomes(requests, is_open, policy), now)
        sample, pending_visitors = self._evaluator.sample_visitors(active_visitors, now)
        recipients = active_visitors if all_visitors else sample
        for visitor in pending_visitors:
            self._evaluator.record_outcome(visitor, trails[visitor])
        recipients = [visitor for visitor in recipients if trails[visitor]]
        recipient_trails = [trails[visitor] for visitor in recipients]
        predictions = policy.get_hints_for_trails(recipient_trails, whole=True)
        hints = dict(zip(recipients, predictions, strict=True))
        for visitor in hints.keys() & sample:
            self._evaluator.record_prediction(visitor, trails[visitor], hints[visitor])
        results = []
        for visitor in recipients:
            host = split_host(trails[visitor][-1])[0]
            working = remove_failing_pages(hints[visitor], host, self._state.failing_pages)
            results.append(VisitorHints(visitor, host, working))
        return results

    def _list_prefetch_outcomes(
        self, requests: Requests, mask: BoolArray, policy: HintPolicy
    ) -> list[tuple[str, bool]]:
        """Return (page name, whether it failed) for the prefetches of public pages in `mask`."""
        has_failed = requests.kind == RequestKind.FAILED_PREFETCH.value
        mask = mask & requests.exact & (has_failed | (requests.kind == RequestKind.PREFETCH.value))
        if not mask.any():
            return []
        names = self._pipeline.names.get_strings(requests.page[mask])
        outcomes = zip(names, has_failed[mask].tolist(), strict=True)
        return [outcome for outcome in outcomes if outcome[0] in policy.eligibility.pages]

    def _find_active_visitors(self, requests: Requests, now: float) -> list[int]:
        """Return the distinct visitors who have a recent page view in `requests`.

        A request whose referrer is a page that the visitor prefetched counts as a view of it.
        """
        is_recent = np.abs(requests.time - now * 1000) <= MAX_REQUEST_AGE_SECONDS * 1000

        def select_pairs(kind: RequestKind, pages: Int32Array) -> Iterable[tuple[int, int]]:
            mask = is_recent & (requests.kind == kind.value)
            return zip(requests.visitor[mask].tolist(), pages[mask].tolist(), strict=True)

        is_view = is_recent & (requests.kind == RequestKind.VIEW.value)
        visitors: list[int] = requests.visitor[is_view].tolist()
        self._prefetches.update(dict.fromkeys(select_pairs(RequestKind.PREFETCH, requests.page)))
        if self._prefetches:
            referrers = {
                pair
                for kind in (
                    RequestKind.FOLLOW_UP,
                    RequestKind.ASSET,
                    RequestKind.NON_GET,
                    RequestKind.BEACON,
                )
                for pair in select_pairs(kind, requests.referrer)
            }
            for visitor, page in self._prefetches.keys() & referrers:
                del self._prefetches[visitor, page]
                visitors.append(visitor)
        while len(self._prefetches) > MAX_TRACKED_PREFETCHES:
            self._prefetches.popitem(last=False)
        return list(dict.fromkeys(visitors))

    def _get_trails(self, visitors: set[int]) -> dict[int, list[str]]:
        """Return the most recent page names of each visitor's open session.

        Names are used because the pipeline may have reused a page id since the model was trained.
        """
        if not visitors:
            return {}
        visitor_ids = np.fromiter(visitors, np.uint64)
        trails = self._pipeline.get_recent_pages(visitor_ids, MAX_LOOKBACK_VIEWS + 1)
        names, offsets = self._pipeline.names.get_strings(trails.pages), trails.offsets.tolist()
        return {
            visitor: names[offsets[index] : offsets[index + 1]]
            for index, visitor in enumerate(visitors)
        }


@functools.lru_cache(MAX_SHARED_PATHS)
def _extract_path(name: str) -> str:
    """Return `name` without its host. The cache makes all trails share one string per page."""
    return split_host(name)[1]
