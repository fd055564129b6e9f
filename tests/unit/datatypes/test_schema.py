"""The operations that are derived from column declarations."""

from typing import Annotated, NamedTuple

import numpy as np
import pytest

from graphmine_stream.datatypes.requests import REQUEST_SCHEMA, RequestKind
from graphmine_stream.datatypes.schema import Column, Granularity, Schema
from graphmine_stream.datatypes.sessions import (
    SESSION_SCHEMA,
    SESSION_VERDICT_LABELS,
    ClosedSessions,
    SessionVerdict,
    compute_offsets,
)
from graphmine_stream.primitives.array_types import NONE, Int32Array
from tests.support.builders.sessions import build_closed_sessions


class ExampleTable(NamedTuple):
    renamed_field: Annotated[Int32Array, Column("original", "<i4", is_name_id=True)]
    value: Annotated[Int32Array, Column("value", "<i4")]


def build_sessions(labels):
    """Return one session per label, with `label` page views and distinct values in each column."""

    def build_column(salt, column):
        match column.granularity:
            case Granularity.OFFSETS:
                return compute_offsets(np.array(labels, np.int64))
            case Granularity.EVENT_OFFSETS:
                return compute_offsets(np.array(labels, np.int64) - 1)
            case Granularity.EVENT:
                values = [salt * label + event for label in labels for event in range(label - 1)]
            case Granularity.ROW:
                values = [salt * label for label in labels]
            case Granularity.PAGE_VIEW:
                values = [salt * label * view for label in labels for view in range(label)]
        return np.array(values, np.int64).astype(column.dtype)

    columns = enumerate(SESSION_SCHEMA.columns, 1)
    return SESSION_SCHEMA.create_table(build_column(salt, column) for salt, column in columns)


def assert_tables_equal(actual, expected):
    for actual_array, expected_array in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(actual_array, expected_array, strict=True)


def test_stored_name_is_independent_of_field_name():
    schema = Schema(ExampleTable)
    table = ExampleTable(np.array([1], np.int32), np.array([2], np.int32))
    columns = schema.export_columns(table)
    assert list(columns) == ["original", "value"]
    assert_tables_equal(schema.create_table(columns.values()), table)


def test_only_name_id_columns_are_remapped_and_marked():
    schema = Schema(ExampleTable)
    table = ExampleTable(np.array([1, NONE], np.int32), np.array([0, 0], np.int32))
    remapped = schema.remap_name_ids(table, np.array([7, 8, NONE], np.int32))
    assert (remapped.renamed_field.tolist(), remapped.value.tolist()) == ([8, NONE], [0, 0])
    used = np.zeros(4, np.bool_)
    schema.mark_name_ids(table, used)
    assert used[:-1].tolist() == [False, True, False]


def test_field_without_column_is_rejected():
    class Undeclared(NamedTuple):
        value: Int32Array

    with pytest.raises(TypeError, match=r"Undeclared\.value must be annotated"):
        Schema(Undeclared)


def test_duplicate_stored_name_is_rejected():
    class Duplicated(NamedTuple):
        first: Annotated[Int32Array, Column("value", "<i4")]
        second: Annotated[Int32Array, Column("value", "<i4")]

    with pytest.raises(TypeError, match=r"Duplicated\.second repeats the stored name 'value'"):
        Schema(Duplicated)


def test_session_operations_apply_to_every_column():
    sessions = build_sessions([3, 1, 4, 2])
    assert_tables_equal(sessions.slice_sessions(1, 3), build_sessions([1, 4]))
    assert_tables_equal(sessions.take_sessions(np.array([3, 0, 3])), build_sessions([2, 3, 2]))
    parts = [build_sessions([3]), ClosedSessions.create_empty(), build_sessions([1, 4, 2])]
    assert_tables_equal(ClosedSessions.concatenate_all(parts), sessions)
    assert_tables_equal(ClosedSessions.concatenate_all([]), build_sessions([]))


def test_omitted_columns_have_their_defaults():
    sessions = build_closed_sessions([[5, 6, 7], [5]], events=[[], [{"page": 9, "status": 404}]])
    assert sessions.find_parents().tolist() == [NONE, 0, 1, NONE]
    assert sessions.seconds.tolist() == [NONE] * 4
    assert sessions.campaign.tolist() == [NONE] * 2
    assert sessions.event_offsets.tolist() == [0, 0, 1]
    assert (sessions.event_status.tolist(), sessions.event_parent.tolist()) == ([404], [NONE])
    with pytest.raises(TypeError, match=r"unknown columns: \['color'\]"):
        build_closed_sessions([[1]], color=[1])
    with pytest.raises(TypeError, match="column 'pages' is required"):
        ClosedSessions.from_columns(offsets=[0])


def test_session_slice_shares_no_memory_with_its_source():
    sessions = build_sessions([3, 1])
    assert not any(map(np.shares_memory, sessions, sessions.slice_sessions(0, 2), strict=True))


def test_stored_request_names_and_enum_values_are_pinned():
    assert [(column.stored_name, column.dtype) for column in REQUEST_SCHEMA.columns] == [
        ("time", "<i8"),
        ("visitor", "<u8"),
        ("client", "<u4"),
        ("page", "<i4"),
        ("referrer", "<i4"),
        ("referrer_host", "<i4"),
        ("kind", "u1"),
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
    ]
    assert {kind.name: kind.value for kind in RequestKind} == {
        "VIEW": 0,
        "PREFETCH": 1,
        "FOLLOW_UP": 2,
        "ROBOTS_TXT": 3,
        "LOGIN_ATTEMPT": 4,
        "ASSET": 5,
        "NON_GET": 6,
        "FAILED_VIEW": 7,
        "FAILED_PREFETCH": 8,
        "BEACON": 9,
        "COMMENT_POST": 10,
    }
    labels = [SESSION_VERDICT_LABELS[verdict] for verdict in SessionVerdict]
    assert labels == [
        "kept",
        "robots_txt",
        "login_guessing",
        "inhuman_pace",
        "comment_spam",
        "crawl",
    ]
