"""CSV exports and JSON documents become JSON lines."""

import csv
import io
import json
import random

import pytest

from graphmine_stream.errors import UserError
from graphmine_stream.io import block_reader, log_reader
from graphmine_stream.io.log_reader import read_log_blocks
from graphmine_stream.parsing.settings import LogSettings
from tests.support.builders.log_lines import trace_last_line

ROW = {"time": "2026-10-05T10:00:00Z", "ip": "192.0.2.1", "path": "/a", "status": "200"}
CSV_HEADER, CSV_ROW = ",".join(ROW).encode(), ",".join(ROW.values()).encode()


@pytest.fixture
def read_lines(tmp_path):
    def read_content(content, **settings):
        (tmp_path / "log").write_bytes(content)
        return b"".join(read_log_blocks(tmp_path / "log", LogSettings(**settings))).splitlines()

    return read_content


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_csv_rows_equal_what_was_written(read_lines, monkeypatch, delimiter, quoting):
    monkeypatch.setattr(block_reader, "BLOCK_BYTES", 5000)
    rng, text = random.Random(1), io.StringIO()
    rows = [ROW | {"agent": f"<{''.join(rng.choices('a,;|\t"\\é ', k=9))}>"} for _ in range(300)]
    writer = csv.DictWriter(text, rows[0], delimiter=delimiter, quoting=quoting)
    writer.writeheader()
    writer.writerows(rows)
    header_line, *lines = read_lines(text.getvalue().encode("utf-8-sig"))
    assert (header_line, [*map(json.loads, lines)]) == (b"", rows)


def test_irregular_csv_rows_keep_their_line_numbers(read_lines):
    lines = [b"sep=,", b"Requests, October, shop", CSV_HEADER, b"torn,\xe9", CSV_ROW, b"", b",,,"]
    lines += [CSV_HEADER, b"1,2,3,4,5", CSV_ROW.replace(b"/a", b"/\xe9"), b"torn"]
    converted = json.dumps(ROW, separators=",:").encode()
    assert read_lines(b"\n".join(lines)) == [
        *(b"", b"", b"", b"torn,\xe9", converted, b"", b""),
        *(b"", b"1,2,3,4,5", converted.replace(b"/a", b"/\xe9"), b"torn"),
    ]


def test_carriage_returns_without_line_feeds_are_refused(read_lines):
    with pytest.raises(UserError, match="end in CR alone"):
        read_lines(b"\r".join([CSV_HEADER, CSV_ROW, CSV_ROW]))


@pytest.mark.parametrize(
    ("header", "values", "expected_time"),
    [
        *(
            (f"time,{name}", f"2026-10-05 12:00:00,{zone}", "10:00:00")
            for name in ("tz", "Time Zone", "zone", "UTC offset")
            for zone in ("+0200", "+02:00", "UTC+2", "200", "CEST", "Europe/Paris")
        ),
        ("time,offset", "[05/Oct/2026:05:00:00,-0500]", "10:00:00"),
        ("time,tz", "05/Oct/2026:15:30:00,Asia/Kolkata", "10:00:00"),
        ("time,date,tz", "06:00:00,2026-10-05,America/New_York", "10:00:00"),
        ("time,tz", "2026-10-05T10:00:00Z,Asia/Tokyo", "10:00:00"),
        ("Time (UTC),id", "2026-10-05 10:00:00,7", "10:00:00"),
        ("time,zone", "2026-10-05 10:00:00,eu-west-1a", "10:00:00"),
        *(("time,zone", f"2026-10-05 10:00:00,{zone}", "10:00:00") for zone in ("2", "west")),
        ("time,geoip.timezone", "2026-10-05 10:00:00,Asia/Tokyo", "10:00:00"),
        ("time,offset", "2026-10-05 10:00:00,200", "10:00:00"),
        ("time,tz", "2026-10-05 12:00:00,IST", None),
        ("time,tz", "2026-10-05 12:00:00,120", None),
        ("time,tz", "2026-10-25 02:30:00,Europe/Paris", None),
    ],
)
def test_time_zone_column_is_applied_or_rejected(read_lines, header, values, expected_time):
    _, line = read_lines(f"{header},ip,path,status\n{values},192.0.2.1,/a,200\n".encode())
    trace = trace_last_line(line)
    expected = (f"2026-10-05T{expected_time}Z", None) if expected_time else (None, "bad_time")
    assert (trace["time"], trace["reason"]) == expected


@pytest.mark.parametrize("method", ["GET.", "", "<b>GET</b>", "GET, corrected by hand in the café"])
def test_corrupted_method_is_rejected(read_lines, method):
    _, line = read_lines(CSV_HEADER + b",method\n" + CSV_ROW + f',"{method}"\n'.encode())
    assert trace_last_line(line)["reason"] == "bad_method"


def test_column_name_with_spaces_has_both_keys(read_lines):
    _, line = read_lines(b'Event Time,message\n1,"two\nlines"\n')
    assert json.loads(line) == {"Event Time": "1", "Event_Time": "1", "message": "two\nlines"}


@pytest.mark.parametrize(
    ("content", "settings"),
    [
        (CSV_HEADER + b"\n" + CSV_ROW, {"format": "$time_iso8601,$remote_addr,$uri,$status"}),
        (b"starting, one moment, please\n" + b'192.0.2.1 - - [x] "GET /" 200 1\n' * 3, {}),
        (b"#Fields: date\ttime\tc-ip\tcs-method\n2026-10-05\t10:00:00\t192.0.2.1\tGET\n", {}),
        (b'[{"a": 1}]\n[{"a": 2}]\n', {}),
    ],
)
def test_other_text_is_unchanged(read_lines, content, settings):
    assert read_lines(content, **settings) == content.splitlines()


@pytest.mark.parametrize(
    "document",
    [json.dumps([ROW] * 2), json.dumps([ROW] * 2, indent=2), json.dumps(ROW, indent=1) * 2],
)
def test_json_document_has_one_line_per_object(read_lines, document):
    assert [*map(json.loads, read_lines(document.encode()))] == [ROW] * 2


def test_truncated_or_oversized_json_array_is_refused(read_lines, monkeypatch):
    document = json.dumps([ROW] * 2, indent=2).encode()
    with pytest.raises(UserError, match="as a JSON array"):
        read_lines(document[:-9])
    monkeypatch.setattr(log_reader, "MAX_JSON_DOCUMENT_BYTES", 50)
    with pytest.raises(UserError, match="JSON array or document of over"):
        read_lines(document)
