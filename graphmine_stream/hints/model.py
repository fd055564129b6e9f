"""`HintModel`: predicts the next page view of a session."""

import functools
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Self

import numpy as np

from graphmine_stream.datatypes.sessions import Sessions, encode_sessions
from graphmine_stream.errors import UserError
from graphmine_stream.hints.inference import (
    CandidateFilter,
    TrailBatch,
    predict_batch,
    predict_single,
)
from graphmine_stream.hints.slot_vectors import SLOT_COUNT
from graphmine_stream.hints.training import ModelParameters, train_model
from graphmine_stream.jit.entry_points import bind_entry_point
from graphmine_stream.primitives.array_types import (
    NONE,
    BoolArray,
    Float32Array,
    Int32Array,
    Int64Array,
)
from graphmine_stream.primitives.string_array import StringArray

MAX_TRAINING_VIEWS = 400_000  # older page views are ignored
MAX_PAGE_COUNT = 65_536  # less viewed pages are treated as unknown

type Hint = tuple[str, float]  # a page and the probability that it is viewed next


class HintModel:
    """Predicts the next page view from a trail: the pages of a session so far, in order.

    A model is immutable, so any thread may use it.

    >>> model = HintModel.fit([["/", "/docs"]] * 3 + [["/"]])
    >>> [page for page, probability in model.predict(["/"])]
    ['/docs']
    """

    def __init__(self, parameters: ModelParameters, pages: list[str], name_ids: Int32Array) -> None:
        """Wrap trained `parameters`; use `fit` to create a model.

        The model identifies a page by its index in `pages`. `name_ids` holds, at the same index,
        the id that the page had in the training sessions.
        """
        self._parameters = parameters
        self.pages = pages
        self.name_ids = name_ids
        self.outcomes = parameters.context_table.outcomes
        self.click_counts = parameters.context_table.count_transitions()  # by page index
        # Allows every transition that the model knows.
        self.default_filter = CandidateFilter(self.outcomes != NONE, 0.0, SLOT_COUNT - 1)
        self._page_indices = {page: index for index, page in enumerate(pages)}

    @classmethod
    def fit(cls, sessions: Iterable[Sequence[str]]) -> Self:
        """Train on `sessions`, each a list of page names, ordered from oldest to newest.

        Consecutive repeats of a page are merged. Only the newest sessions, up to 400,000 page
        views, and their 65,536 most viewed pages are used. Raises `UserError` if a session is a
        string or a page name is not.
        """
        recent_sessions = deque(sessions, MAX_TRAINING_VIEWS)
        encoded, ids_by_name = encode_sessions(map(_merge_repeats, recent_sessions))
        return cls.fit_encoded(encoded, StringArray.from_strings(ids_by_name))

    @classmethod
    def fit_encoded(
        cls, sessions: Sessions, names: StringArray, is_example: BoolArray | None = None
    ) -> Self:
        """Train on `sessions` of ids into `names`, which must have no consecutive repeats.

        A page id may be NONE, which is never predicted. `is_example` has one element for each page
        view; where it is False, the transition from that view is ignored.
        """
        sessions = sessions.slice_sessions(find_training_start(sessions.offsets), sessions.size)
        name_ids = select_most_viewed(sessions.pages, MAX_PAGE_COUNT)
        page_indices = find_indices(name_ids, sessions.pages)
        training_mask = page_indices != NONE
        if is_example is not None:
            training_mask &= is_example[len(is_example) - len(training_mask) :]
        pages = names.get_strings(name_ids)
        parameters = train_model(Sessions(page_indices, sessions.offsets), training_mask, pages)
        return cls(parameters, pages, name_ids)

    def predict(self, trail: Sequence[str], limit: int = 5, *, whole: bool = True) -> list[Hint]:
        """Return up to `limit` (page, probability) pairs, the most probable first.

        `trail` is the session so far and ends in the current page. Pass `whole=False` if it holds
        only the current page, or that and the previous one. The probabilities sum to less than 1;
        the remainder includes the probability that the session ends. The result is empty if the
        current page is unknown. Raises `UserError` if `trail` is a string or `limit` is negative.
        """
        if limit < 0:
            raise UserError(f"limit: must be 0 or more, got {limit}")
        candidate_filter = self.default_filter._replace(limit=min(limit, SLOT_COUNT))
        return self.predict_trail(trail, whole, candidate_filter, self.pages)

    def predict_trail(
        self,
        trail: Sequence[str],
        whole: bool,
        candidate_filter: CandidateFilter,
        labels: list[str],
    ) -> list[Hint]:
        """Like `predict_trails` for one trail, with less overhead."""
        get_index = self._page_indices.get
        indices = [get_index(page, NONE) for page in _merge_repeats(trail)]
        if not indices or indices[-1] == NONE:
            return []
        ranking = self._predict_single(
            self._parameters, np.array(indices, np.int32), whole, candidate_filter
        )
        return [(labels[page], probability) for page, probability in ranking]

    @functools.cached_property
    def _predict_single(self) -> Callable[..., list[tuple[int, float]]]:
        trail = np.empty(0, np.int32)
        return bind_entry_point(predict_single, self._parameters, trail, True, self.default_filter)

    def __getstate__(self) -> dict[str, object]:
        """Omit the compiled code, which cannot be pickled."""
        return {name: value for name, value in vars(self).items() if name != "_predict_single"}

    def predict_trails(
        self,
        trails: Sequence[Sequence[str]],
        whole: bool,
        candidate_filter: CandidateFilter,
        labels: list[str],
    ) -> list[list[Hint]]:
        """Return the hints of each trail. `labels[i]` replaces `self.pages[i]` in the result."""
        page_indices: list[int] = []
        boundaries = [0]
        for trail in trails:
            page_indices += [self._page_indices.get(page, NONE) for page in _merge_repeats(trail)]
            boundaries.append(len(page_indices))
        offsets, is_whole = np.array(boundaries), np.array([whole] * len(trails), np.bool_)
        batch = TrailBatch(np.array(page_indices, np.int32), offsets[:-1], offsets[1:], is_whole)
        pages, probabilities = self.predict_encoded(batch, candidate_filter)
        return [
            [
                (labels[page], probability)
                for page, probability in zip(*row, strict=True)
                if probability
            ]
            for row in zip(pages.tolist(), probabilities.tolist(), strict=True)
        ]

    def predict_encoded(
        self, trails: TrailBatch, candidate_filter: CandidateFilter
    ) -> tuple[Int32Array, Float32Array]:
        """Return page indices and probabilities by [trail, rank], padded with NONE and 0."""
        return predict_batch(self._parameters, trails, candidate_filter)


def find_training_start(offsets: Int64Array) -> int:
    """Return the first session of the longest suffix that fits in `MAX_TRAINING_VIEWS`.

    The last session is always included, even if it exceeds the limit.
    """
    first_session = int(np.searchsorted(offsets, offsets[-1] - MAX_TRAINING_VIEWS))
    return max(0, min(first_session, len(offsets) - 2))


def find_indices(ids: Int32Array, query_ids: Int32Array) -> Int32Array:
    """Return the index in `ids` of each of `query_ids`; NONE for an absent id and for NONE."""
    # Only the parts of a zeroed table that are written use memory.
    table = np.zeros(max(ids.max(initial=0), query_ids.max(initial=0)) + 2, np.int32)
    table[ids] = np.arange(1, len(ids) + 1)
    return table[query_ids] - 1


def select_most_viewed(pages: Int32Array, max_count: int) -> Int32Array:
    """Return up to `max_count` distinct ids of `pages`, in descending order of view count.

    Ties are broken by first occurrence, so that the model does not depend on the id values.
    """
    pages = pages[pages != NONE]
    view_counts = np.bincount(pages)
    ids = np.flatnonzero(view_counts).astype(np.int32)
    first_views = np.empty(len(view_counts), np.int32)
    first_views[ids] = len(pages)
    np.minimum.at(first_views, pages, np.arange(len(pages), dtype=np.int32))
    return ids[np.lexsort((first_views[ids], -view_counts[ids]))[:max_count]]


def _merge_repeats(pages: Sequence[str]) -> list[str]:
    """Return `pages` without consecutive duplicates. Raises `UserError` for a single string."""
    if isinstance(pages, str):
        raise UserError(f"expected a list of page names, got the string {pages!r}")
    return [page for page, _ in itertools.groupby(pages)]
