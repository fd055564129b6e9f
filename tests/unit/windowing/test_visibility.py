"""The privacy filter against sets of addresses."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from graphmine_stream.datatypes.sessions import ClosedSessions
from graphmine_stream.windowing.visibility import VisibilityFilter

VIEWS = st.tuples(
    st.integers(0, 3),
    st.sampled_from([0, 1, 2, 2**31, 2**32 - 1]),
    st.sampled_from([0, 5, 9, 2**31, 2**32 - 1]),
)


@given(st.lists(VIEWS, max_size=20), st.integers(1, 3), st.sampled_from([0, 6, 2**31 + 1]))
def test_public_names_have_enough_addresses_since_the_cutoff(views, min_visitors, cutoff):
    visibility = VisibilityFilter(min_visitors)
    for page, client, end in views:
        columns = {"pages": [page], "client": [client], "start": [end], "end": [end]}
        part = ClosedSessions.from_columns(offsets=[0, 1], **columns)
        visibility.add_sessions(part, page + 1, None)
        visibility.restore_arrays([*map(np.copy, visibility.export_arrays())])
    expected = [
        len({client for page, client, end in views if page == name and end >= cutoff})
        >= min_visitors
        for name in range(4)
    ]
    assert visibility.mark_public(4, cutoff).tolist() == expected
