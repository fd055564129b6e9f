"""Applies the privacy threshold to a whole window at once, for the commands that read files."""

from graphmine_stream.primitives.array_types import BoolArray
from graphmine_stream.windowing.views import WindowView
from graphmine_stream.windowing.visibility import VisibilityFilter


def find_public_names(window: WindowView, min_visitors: int) -> BoolArray:
    """Return, by name id, whether at least `min_visitors` clients of `window` have used it."""
    visibility = VisibilityFilter(min_visitors)
    for part in reversed(window.parts):
        visibility.add_sessions(part, window.names.size, None)
    return visibility.mark_public(window.names.size, 0)
