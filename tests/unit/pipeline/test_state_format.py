"""The keys and dtypes of the pipeline's part of state format 2."""

import re

import numpy as np
import pytest

from graphmine_stream.pipeline.ingest import Pipeline
from graphmine_stream.sessionization.settings import SessionSettings
from graphmine_stream.windowing.settings import WindowSettings
from tests.support.builders.requests import NOW_SECONDS, START_SECONDS, build_batch
from tests.support.reference.sessionization import Request

SESSION_DTYPES = {
    "pages": "<i4",
    "seconds": "<i4",
    "parent_distance": "<u2",
    "status_class": "u1",
    "server_ms": "<u2",
    "flags": "u1",
    "offsets": "<i8",
    "start": "<u4",
    "end": "<u4",
    "client": "<u4",
    "referrer_host": "<i4",
    "forwarded": "<u4",
    "agent": "<u4",
    "device": "u1",
    "browser": "u1",
    "source": "u1",
    "campaign": "<i4",
    "country": "<u2",
    "assets": "u1",
    "bucket": "<u2",
    "verdict": "u1",
    "event_offsets": "<i8",
    "event_type": "u1",
    "event_page": "<i4",
    "event_status": "<u2",
    "event_parent": "<i4",
    "event_position": "<i4",
    "event_seconds": "<i4",
    "event_server_ms": "<u2",
    "event_flags": "u1",
    "event_value": "<u4",
}


@pytest.fixture(scope="module")
def state():
    """The state of a pipeline with one sealed session and one open request."""
    pipeline = Pipeline(SessionSettings(), WindowSettings(partition_size=1))
    requests = [Request(START_SECONDS, 1, "/a"), Request(START_SECONDS + 1, 1, "/b", "/a", "h")]
    pipeline.ingest_batch(build_batch(requests), "", NOW_SECONDS)
    pipeline.close_all_sessions()
    pipeline.ingest_batch(build_batch([Request(START_SECONDS + 2, 2, "/a")]), "", NOW_SECONDS)
    return pipeline.export_state()


def test_metadata_keys_are_pinned(state):
    metadata, _ = state
    times_ms = [(START_SECONDS + step) * 1000 for step in range(3)]
    assert metadata == {
        "hosts": {},
        "window": {
            "files": [],
            "partitions": [1],
            "buffer": "buffer/1-0-0",
            "floor": 0,
            "floor_limit": None,
            "numbered": 1,
            "epoch": 0,
            "evicted_until": 0,
        },
        "clock": {"time": None, "votes": times_ms, "busy": False},
        "resend_filter": {
            "end": 3,
            "closed_end": 2,
            "chunks": [
                [2, times_ms[0], times_ms[1], -1_200_000, False],
                [3, times_ms[2], times_ms[2], -1_200_000, False],
            ],
        },
        "counts": {
            "lines": [["page_view", "", 3]],
            "late_lines": 0,
            "resent_requests": 0,
            "sessions": {"kept": 1},
            "embedded_requests": 0,
            "limits_reached": {},
            "gaps": 0,
        },
    }


def test_block_keys_and_dtypes_are_pinned(state):
    _, blocks = state
    name_fields = [("page", "<i4"), ("referrer", "<i4"), ("referrer_host", "<i4")]
    expected = {
        **{f"partition/1/{name}": dtype for name, dtype in SESSION_DTYPES.items()},
        **{f"buffer/1-0-0/{name}": dtype for name, dtype in SESSION_DTYPES.items()},
        "links/0/000000000001": [(name, "<i4") for name in ("host", "source", "target")]
        + [("end", "<u4")],
        "witnesses/HASH": [("visitor", "<u8"), ("host", "<i4"), ("end", "<u4")],
        "page-text/0/000000000005": "u1",
        "pages/0/000000000003": [("id", "<i4"), ("length", "<i4")],
        "open/2/000000000001": [
            ("stamp", "<u8"),
            ("visitor", "<u8"),
            ("client", "<u4"),
            *name_fields,
            ("flags", "u1"),
            ("resource", "u1"),
            ("status", "<u2"),
            ("value", "<u4"),
            ("campaign", "<i4"),
            ("forwarded", "<u4"),
            ("agent", "<u4"),
            ("server_ms", "<u2"),
            ("country", "<u2"),
            ("device", "u1"),
            ("browser", "u1"),
            ("source", "u1"),
        ],
        "alive/HASH": "u1",
        "seen/2": "<u8",
        "seen/3": "<u8",
    }
    actual = {re.sub("[0-9a-f]{16}$", "HASH", key): block.dtype for key, block in blocks.items()}
    assert actual == {key: np.dtype(dtype) for key, dtype in expected.items()}


def test_stamp_bit_layout_is_pinned():
    pipeline = Pipeline(SessionSettings(), None)
    pipeline.clock.time_ms = (START_SECONDS + 3_600) * 1000
    requests = [
        Request(START_SECONDS, 1, "/a"),
        Request(START_SECONDS + 3_600, 1, None, kind="login"),
    ]
    pipeline.ingest_batch(build_batch(requests), "", NOW_SECONDS)
    assert pipeline.export_state()[1]["open/1/000000000002"]["stamp"].tolist() == [
        START_SECONDS * 1000 << 22 | 61 << 4,  # 61 minutes late, a page view
        (START_SECONDS + 3_600) * 1000 << 22 | 4,
    ]
