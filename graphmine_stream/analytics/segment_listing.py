"""Lists the values that a filter can name."""

from typing import Any, get_args

from graphmine_stream.analytics.segments import SegmentCounter
from graphmine_stream.analytics.selection import Selection
from graphmine_stream.analytics.session_filter import SegmentKey

MAX_LISTED_SEGMENTS = 50


def list_segments(selection: Selection) -> dict[str, Any]:
    """Return the object of `/api/segments`: the most frequent values of every key."""
    counters = {
        key: SegmentCounter(selection.window, key, selection.privacy)
        for key in get_args(SegmentKey)
    }
    for part, is_selected in selection.create_window().iterate_stored_parts():
        for counter in counters.values():
            counter.add_sessions(part, slice(None) if is_selected is None else is_selected)
    segments = {
        key: [
            {"value": segment.label, "sessions": segment.session_count}
            for segment in counter.get_segments(MAX_LISTED_SEGMENTS)
            if segment.is_named
        ]
        for key, counter in counters.items()
    }
    return {"segments": segments, **selection.get_counts()}
