"""Mines a window's selected sessions in one pass, without partition summaries."""

import copy

from graphmine_stream.datatypes.click_trees import ClickTrees
from graphmine_stream.mining.algorithms import find_patterns
from graphmine_stream.mining.by_host import PatternSearch, find_host_patterns
from graphmine_stream.mining.pattern_set import PatternSet
from graphmine_stream.mining.settings import MiningSettings
from graphmine_stream.primitives.array_types import BoolArray
from graphmine_stream.windowing.views import WindowView


def mine_window(
    window: WindowView,
    settings: MiningSettings,
    visible: BoolArray | None = None,
    search: PatternSearch = find_patterns,
) -> PatternSet:
    """Return the patterns of each host of `window`. It copies the pages of all sessions.

    `visible` is as in `PatternSet`, and `search` as in `find_host_patterns`. Raises
    TooManyPatternsError above `settings.max_candidates`.
    """
    trees = ClickTrees.concatenate_all([load_trees(window, i) for i in range(len(window.parts))])
    return copy.replace(
        find_host_patterns(trees, window.names, window.graph, settings, search),
        visible=visible,
        resolve_host=window.resolve_host,
        resolve_page=window.resolve_page,
    )


def load_trees(window: WindowView, part_index: int) -> ClickTrees:
    """Return the selected sessions of one part, with page groups applied."""
    part, is_selected = window.load_part(part_index)
    trees = ClickTrees.from_closed_sessions(part, window.group_ids)
    return trees if is_selected is None else trees.select_sessions(is_selected)
