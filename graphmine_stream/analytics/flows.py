"""Trees of the clicks that lead to and from a page, counted exactly, with no support threshold.

1. Every view of the page is followed. After Back, a view has several clicks, so the views of a
   branch's children can sum to more than its own.
2. A name that is not public is merged into an unnamed branch before ranking, and a query for it
   returns the same result as a query for an unknown page.
3. Ties are broken by name, so page ids and partition boundaries never change a result.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, get_args, override

import numpy as np

from graphmine_stream.analytics.aggregation import rank_rows
from graphmine_stream.analytics.flow_kernels import TraversalSpec
from graphmine_stream.analytics.flow_scan import FlowScan
from graphmine_stream.analytics.labels import build_labels
from graphmine_stream.analytics.navigation import KIND_BITS, KIND_MASK
from graphmine_stream.analytics.page_search import find_page_id, suggest_similar_pages
from graphmine_stream.analytics.path_query import PathQuery
from graphmine_stream.analytics.results import QueryResult, Row
from graphmine_stream.analytics.selection import Selection
from graphmine_stream.analytics.step_counter import StepCounter
from graphmine_stream.datatypes.page_names import split_host
from graphmine_stream.primitives.array_types import NONE, Int32Array, Int64Array

# Unnamed branches are listed in this order. A plain alias, for `get_args`.
BranchKind = Literal[
    "page", "referrer", "entry", "exit", "back", "goal", "error", "other", "other_referrer"
]
_BRANCH_KINDS: tuple[BranchKind, ...] = get_args(BranchKind)
_NAMED_KINDS: tuple[BranchKind, ...] = ("page", "referrer", "error")  # by StepKind


@dataclass
class Branch:
    """One step of the paths to or from the queried page."""

    kind: BranchKind
    name: str | None  # the page, the goal or the referring host
    views: int  # the views of the queried page whose paths include this step
    sessions: int  # the sessions that contain those views
    branches: list[Branch] = field(default_factory=list)  # one step further from the queried page

    def to_json(self) -> dict[str, Any]:
        """Return the subtree as JSON values. The keys are a public interface."""
        return {
            "kind": self.kind,
            "name": self.name,
            "views": self.views,
            "sessions": self.sessions,
            "branches": [branch.to_json() for branch in self.branches],
        }


@dataclass(frozen=True, kw_only=True)
class Flow(QueryResult):
    """The result of a `PathQuery`. It has one row for each branch."""

    page: str | None = None  # None if a queried page is unknown or not public
    host: str | None = None
    goal: str | None = None
    views: int = 0
    sessions: int = 0
    before: list[Branch] = field(default_factory=list)
    after: list[Branch] = field(default_factory=list)
    similar: list[str] = field(default_factory=list)  # suggested names, if `page` is None

    @property
    @override
    def columns(self) -> Mapping[str, type]:
        """`via` has the pages between the queried page and the branch, nearest to it first."""
        return dict(direction=str, via=list, kind=str, name=str, views=int, sessions=int)  # noqa: C408

    @override
    def __iter__(self) -> Iterator[Row]:
        def list_rows(direction: str, via: list[str | None], nodes: list[Branch]) -> Iterator[Row]:
            for node in nodes:
                values = (direction, via, node.kind, node.name, node.views, node.sessions)
                yield dict(zip(self.columns, values, strict=True))
                yield from list_rows(direction, [*via, node.name], node.branches)

        yield from list_rows("before", [], self.before)
        yield from list_rows("after", [], self.after)

    @override
    def _get_json_fields(self) -> dict[str, Any]:
        return {
            "window_sessions": self.selected_sessions,
            "page": self.page,
            "host": self.host,
            "goal": self.goal,
            "views": self.views,
            "sessions": self.sessions,
            "before": [branch.to_json() for branch in self.before],
            "after": [branch.to_json() for branch in self.after],
            "similar": self.similar,
        }


def compute_flow(selection: Selection, query: PathQuery) -> Flow:
    """Evaluate `query`. Raises `UserError` if several hosts have a page and none is specified."""
    window, is_public = selection.window, selection.is_public
    page_ids: list[int] = []
    host = query.host
    for page in query.pages:
        page_ids.append(find_page_id(window, is_public, page, host))
        if page_ids[-1] == NONE:
            return Flow(
                selected_sessions=selection.session_count,
                unknown_sessions=selection.unknown_count,
                similar=suggest_similar_pages(window, is_public, page),
            )
        host = split_host(window.names.get_string(page_ids[0]))[0]

    page_id, goal_id = (*dict.fromkeys(page_ids), NONE)[:2]
    labels = build_labels(window, query.concrete, tuple(page_ids))
    goal = None if goal_id == NONE else split_host(window.names.get_string(goal_id))[1]
    trees: dict[bool, list[Branch]] = {False: [], True: []}
    directions = [False] * bool(query.to and not goal) + [True] * bool(query.start)
    spec = TraversalSpec(labels, page_id, goal_id, query.depth)
    scan = FlowScan(spec, directions, window.own_hosts)
    for part in selection.iterate_parts():
        scan.add_part(part)
    for is_forward, steps in scan.steps.items():
        builder = _FlowTreeBuilder(selection, query.limit, "exit" if is_forward else "entry", goal)
        trees[is_forward] = builder.build_tree(steps, query.depth)
    return Flow(
        selected_sessions=selection.session_count,
        unknown_sessions=selection.unknown_count,
        page=split_host(window.names.get_string(page_id))[1],
        host=host or None,
        goal=goal,
        views=scan.root_count,
        sessions=scan.session_count,
        before=trees[False],
        after=trees[True],
    )


class _FlowTreeBuilder:
    """Merges the parts of one direction breadth-first, with `limit` named branches per depth."""

    def __init__(
        self, selection: Selection, limit: int, boundary_kind: BranchKind, goal: str | None
    ) -> None:
        self._selection, self._limit, self._goal = selection, limit, goal
        unnamed_kinds = ("other", "other_referrer", "error", boundary_kind, "back", "goal")
        self._unnamed_kind_indices = np.array(list(map(_BRANCH_KINDS.index, unnamed_kinds)))

    def build_tree(self, counter: StepCounter, depth: int) -> list[Branch]:
        """Return the top-level branches, with their descendants."""
        previous_entries, steps, view_counts = counter.get_entries()
        parents = [root := Branch("page", None, 0, 0)]
        branches: list[Branch] = []
        entry_branches = np.full(len(steps), NONE, np.int32)
        parent_indices = np.where(previous_entries == 0, 0, NONE)
        for _ in range(depth):
            entries = np.flatnonzero(parent_indices != NONE)
            parents, indices = self._create_branches(
                parents, parent_indices[entries], steps[entries], view_counts[entries]
            )
            entry_branches[entries] = np.where(indices == NONE, NONE, len(branches) + indices)
            branches += parents
            level_branches = np.full(len(steps) + 1, NONE)  # the last is for the entry NONE
            level_branches[entries] = indices
            parent_indices = level_branches[previous_entries]
        totals = counter.count_branches(entry_branches, len(branches))
        for branch, counts in zip(branches, totals.tolist(), strict=True):
            branch.views, branch.sessions = counts
        return root.branches

    def _create_branches(
        self,
        parents: list[Branch],
        parent_indices: Int64Array,
        steps: Int64Array,
        view_counts: Int64Array,
    ) -> tuple[list[Branch], Int32Array]:
        """Add children to `parents`. Return them, and the index of each entry's or NONE."""
        kinds, labels = steps & KIND_MASK, steps >> KIND_BITS
        is_followed = np.array([parent.kind == "page" for parent in parents], np.bool_)
        is_counted = is_followed[parent_indices]
        has_name = is_counted & (kinds < len(_NAMED_KINDS)) & self._selection.is_public[labels]
        candidates = np.flatnonzero(has_name)
        candidates = candidates[rank_rows(view_counts[candidates], self._limit)]
        ranking = sorted(
            zip(
                (-view_counts[candidates]).tolist(),
                parent_indices[candidates].tolist(),
                self._selection.window.names.get_strings(labels[candidates]),
                kinds[candidates].tolist(),
                candidates.tolist(),
                strict=True,
            )
        )
        branches: list[Branch] = []
        entry_branches = np.full(len(steps), NONE, np.int32)

        def add_branch(parent_index: int, kind: BranchKind, name: str | None) -> None:
            branches.append(Branch(kind, name, 0, 0))
            parents[parent_index].branches.append(branches[-1])

        # Branches are numbered by parent, which breaks the ties of the next level.
        for _, parent_index, name, kind, entry in sorted(
            ranking[: self._limit], key=lambda row: row[1]
        ):
            entry_branches[entry] = len(branches)
            add_branch(parent_index, _NAMED_KINDS[kind], split_host(name)[1])
        unnamed = np.flatnonzero(is_counted & (entry_branches == NONE))
        keys = parent_indices[unnamed] * len(_BRANCH_KINDS)
        keys, indices = np.unique(
            keys + self._unnamed_kind_indices[kinds[unnamed]], return_inverse=True
        )
        entry_branches[unnamed] = len(branches) + indices
        for parent_index, kind_index in (divmod(key, len(_BRANCH_KINDS)) for key in keys.tolist()):
            unnamed_kind = _BRANCH_KINDS[kind_index]
            add_branch(parent_index, unnamed_kind, self._goal if unnamed_kind == "goal" else None)
        return branches, entry_branches
