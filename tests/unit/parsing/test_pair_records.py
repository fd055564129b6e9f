"""logfmt and LTSV records."""

import pytest

from tests.support.builders.log_lines import (
    BROWSER_USER_AGENT,
    SHIPPER_TIME,
    build_line,
    get_outcome,
    trace_last_line,
)

PAIRS = "ts=2026-03-09T08:09:10Z ip=192.0.2.1 path=/a status=200"
LTSV = "host:192.0.2.1\ttime:09/Mar/2026:09:09:10 +0100\turi:/a?b=c\tstatus:200"
EXPECTED_TRACE = {
    "time": "2026-03-09T08:09:10Z",
    "client": "192.0.2.1",
    "page": "/a",
    "reason": None,
}


@pytest.mark.parametrize(
    "line",
    [
        PAIRS,
        f'msg="a \\"b\\" path=/c" empty= {PAIRS} cached',
        PAIRS.replace(" ", "  "),
        PAIRS.replace(" ", ", "),
        "time=09/Mar/2026:09:09:10 +0100 remote_addr=192.0.2.1 request=GET /a?b=c HTTP/1.1 "
        f"status=200 ua={BROWSER_USER_AGENT}",
        f"{PAIRS.replace('192.0.2.1', '10.0.0.1')} xff=192.0.2.1, 10.0.0.2",
        f'<134>1 {SHIPPER_TIME} web2 app - - [meta id="1"] {PAIRS}',
        f"INFO {PAIRS}",
        LTSV,
        f"access_log:{LTSV}",
        LTSV.replace("/a?b=c", '"/a"') + "\tempty:",
    ],
)
def test_record_variant_is_parsed(line):
    trace = trace_last_line(line)
    assert trace == trace | EXPECTED_TRACE | {"host": None}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (f"{PAIRS} software=curl/8.9", "bot"),
        (f"{SHIPPER_TIME} method=POST {PAIRS}", "method"),
        (f"Mar  9 09:00:00 web2 method=POST {PAIRS}", "method"),
        (f"{LTSV}\tmethod:POST", "method"),
        ("level=info msg=started", "missing_field"),
        ("level=info port=80", "missing_field"),
        (f'{PAIRS} ua="Mozilla', "joined_lines"),
        (f"{PAIRS} {PAIRS}", "joined_lines"),
        (LTSV + "\tua:Moz" + LTSV, "joined_lines"),
        (f"level=info {build_line(target='/a')}", "/a"),
    ],
)
def test_record_is_classified(line, expected):
    assert get_outcome(line) == expected


def test_ltsv_host_is_the_site_if_another_label_has_the_client():
    trace = trace_last_line(LTSV.replace("host:", "host:shop.example\tremote_addr:"))
    assert trace == trace | EXPECTED_TRACE | {"host": "shop.example"}


def test_key_map_applies_to_pairs():
    keys = {"time": "ts", "client": "ip", "target": "p", "status": "status"}
    assert get_outcome(PAIRS.replace("path", "p"), format=keys) == "/a"
    assert get_outcome(PAIRS, format="combined") == "unknown_format"
