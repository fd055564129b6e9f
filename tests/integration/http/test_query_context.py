"""The cache of the patterns of a filter."""

import gc
import weakref

from graphmine_daemon.config.loader import load_config
from graphmine_daemon.http.parameters import FilterParameters
from graphmine_daemon.http.query_context import QueryContext
from tests.support.builders.windows import build_snapshot, build_window


def test_latest_patterns_are_kept_until_their_snapshot_is_released():
    context = QueryContext(load_config(None, {"privacy": {"min_visitors": 1}}))
    snapshot, other_snapshot = (
        build_snapshot(build_window([(None, ["/", "/a"])] * 6 + [(None, ["/", "/b"])] * 5))
        for _ in range(2)
    )

    def get_patterns(snapshot, condition):
        parameters = FilterParameters(where=(condition,))
        selection = context.select_sessions(snapshot, parameters)
        return context.get_patterns(snapshot, parameters, selection)

    assert get_patterns(snapshot, "visited=/a").session_count == 6
    patterns = get_patterns(snapshot, "visited=/b")
    assert patterns.session_count == 5
    assert get_patterns(snapshot, "visited=/b") is patterns
    assert get_patterns(other_snapshot, "visited=/b") is not patterns
    reference = weakref.ref(get_patterns(snapshot, "visited=/b"))
    assert reference() is not None
    del snapshot
    gc.collect()
    assert reference() is None
