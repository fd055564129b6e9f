"""Which JSON key supplies which field, and arrays of records."""

import json
from urllib.parse import quote_plus

import pytest

from graphmine_stream.parsing.diagnostics.statistics import LogStatistics
from graphmine_stream.parsing.diagnostics.tracing import trace_lines
from graphmine_stream.parsing.diagnostics.warnings import generate_warnings
from tests.support.builders.log_lines import (
    BROWSER_USER_AGENT,
    JSON_ENTRY_BUILDERS,
    SHIPPER_TIME,
    SampleRequest,
    build_line,
    create_parser,
    get_outcome,
    parse_requests,
    trace_last_line,
    trace_text,
)

ENTRY = {"time": "2026-03-09T08:09:10Z", "client_ip": "192.0.2.1", "path": "/a", "status": 200}
BOT_USER_AGENT = "Mozilla/5.0 (compatible; ExampleBot/1.0; +https://bot.example)"


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        *(
            ({key: "curl/8.9"}, "bot")
            for key in ("user-agent", "UserAgent", "ua", "cs_user_agent", "client_ua", "User Agent")
        ),
        ({"req": {"headers": {"user-agent": "curl/8.9"}}}, "bot"),
        ({"software": BOT_USER_AGENT}, "bot"),
        *(({key: "Fetcher/2.0"}, "bot") for key in ("browser", "agent_name", "reqUA")),
        *(({"software": agent}, "bot") for agent in ("curl/8.9", "Wget/1.21", "ExampleBot/2.1")),
        ({"server": "nginx/1.29", "agent_protocol": "HTTP/1.1", "browser": "Firefox"}, "/a"),
        ({"software": BROWSER_USER_AGENT, "shipper_agent": "vector/0.50"}, "/a"),
        ({"agent": f"'{BROWSER_USER_AGENT}'", "method": "'GET'"}, "/a"),
        ({"request_line": "POST /a HTTP/1.1"}, "method"),
        ({"path": "/var/log/access.log", "request_path": "/b"}, "/b"),
        ({"status": "info", "http": {"url": "/b", "status_code": 200}}, "/b"),
        ({"software": BOT_USER_AGENT, "user_agent": BROWSER_USER_AGENT}, "/a"),
        ({"sec-ch-ua": '"Chromium";v="142"', "shipper_agent": "vector"}, "/a"),
        *(({key: "POST"}, "method") for key in ("http_method", "httpMethod", "m", "action")),
        ({"http": {"req_method": "post"}}, "method"),
        *(({key: "post"}, "method") for key in ("m", "op", "req_verb")),
        *(({"m": method}, "method") for method in ("PURGE", "BAN", "PROPPATCH", "Head")),
        ({"req_line": "POST /a HTTP/1.1"}, "method"),
        ({"note": "upgraded from HTTP/1.1"}, "/a"),
        ({"software": "facebookexternalhit/1.1"}, "bot"),
        ({"section": "search", "medium": "link"}, "/a"),
        ({"path": "/events", "bytes": ""}, "/events"),
        ({"m": "get", "action": "delete"}, "/a"),
        ({"level": "TRACE", "post_type": "post"}, "/a"),
        *(({"method": method}, "bad_method") for method in ("G3T", "GETT", "", "-", "200")),
        ({"method": "G3T", "status": 400}, "method"),
        ({"request": "GEET /a HTTP/1.1"}, "bad_method"),
        ({"method": "get", "allow": "POST"}, "/a"),
        ({"type": "post", "payment_method": "card"}, "/a"),
        ({"agent": f'"{BROWSER_USER_AGENT}"', "path": '"/b"', "status": '"200"'}, "/b"),
        ({"agent": '"-"'}, "no_agent"),
        ({"status": 200.0}, "/a"),
        ({"status": 200.5}, "bad_status"),
    ],
)
def test_agent_and_method_are_found_under_any_key(values, expected):
    assert get_outcome(json.dumps(ENTRY | values)) == expected


@pytest.mark.parametrize("values", [{}, {"cs-uri-stem": "/a"}])
@pytest.mark.parametrize(
    "agent",
    [
        BROWSER_USER_AGENT.replace(" ", "+"),
        BROWSER_USER_AGENT.replace(" ", "%20"),
        quote_plus(BROWSER_USER_AGENT),
    ],
)
def test_encoded_browser_agent_is_no_bot(agent, values):
    assert get_outcome(json.dumps(ENTRY | values | {"user_agent": agent})) == "/a"


@pytest.mark.parametrize("key", ["X-Forwarded-For", "x_forwarded_for", "xForwardedFor"])
def test_forwarding_list_is_found_under_an_unknown_key(key):
    entry = ENTRY | {"client_ip": "10.0.0.1", "req": {"headers": {key: "192.0.2.9"}}}
    assert trace_last_line(json.dumps(entry))["client"] == "192.0.2.9"


@pytest.mark.parametrize(
    ("time", "expected"),
    [("1.77304E+12", "bad_time"), ("1.77304375E+12", "/a"), ("1.77304e+09", "/a")],
)
def test_unix_time_that_a_spreadsheet_rounded_is_rejected(time, expected):
    assert get_outcome(json.dumps(ENTRY | {"time": time})) == expected


@pytest.mark.parametrize(("outer_key", "key"), [("result", "_raw"), ("_source", "message")])
def test_line_in_a_search_export_is_parsed(outer_key, key):
    assert get_outcome(json.dumps({outer_key: {key: build_line(target="/a")}})) == "/a"


def test_referrer_is_found_under_an_unknown_key():
    url = "https://a.example/b"
    assert parse_requests(json.dumps(ENTRY | {"hdr": {"Referer": url}})) == parse_requests(
        json.dumps(ENTRY | {"referrer": url})
    )


@pytest.mark.parametrize(
    ("entry", "expected_host"),
    [
        (ENTRY | {"host": "shop.example"}, "shop.example"),
        (ENTRY | {"host": "localhost"}, "localhost"),
        *(
            (ENTRY | {"host": name}, None)
            for name in [
                "web2",
                "web-1.dc.example",
                "ip-10-0-0-1.ec2.internal",
                "db7.lan",
                "a.localdomain",
            ]
        ),
        *(
            (ENTRY | {"host": name}, name)
            for name in ["shop24.co.uk", "web3.example", "app.shop.example", "wiki.corp.internal"]
        ),
        (ENTRY | {"host": "orion.dc.example", "facility": "local7"}, None),
        (ENTRY | {"host": "web2.dc.example", "source_type": "file"}, None),
        (ENTRY | {"host": "web2.dc.example", "@version": "1"}, None),
        (ENTRY | {"host": "web2", "@version": "1", "http_host": "shop.example"}, "shop.example"),
        ({"host": "web2.dc.example", "log": ENTRY}, None),
        ({"log": ENTRY | {"host": "shop.example"}, "host": "a.b", "file": "f"}, "shop.example"),
        ({"schema": {}, "payload": ENTRY | {"host": "shop.example"}}, "shop.example"),
    ],
)
def test_host_key_of_a_shipper_is_not_the_site(entry, expected_host):
    trace = trace_last_line(json.dumps(entry))
    assert (trace["page"], trace["host"]) == ("/a", expected_host)


@pytest.mark.parametrize(
    "values",
    [
        {"date": "2026-03-09T09:09:10+01:00", "@timestamp": SHIPPER_TIME},
        {"date": 1773043750},
        {"date": "2026-03-09", "time": "08:09:10"},
        {"date": "2026-03-09", "@timestamp": "2026-03-09T08:09:10Z"},
    ],
)
def test_date_key_holds_a_date_or_a_timestamp(values):
    assert trace_last_line(json.dumps(ENTRY | {"time": None} | values))["time"] == ENTRY["time"]


@pytest.mark.parametrize(
    ("values", "timezone", "expected"),
    [
        ({"tz": "+02:00"}, "UTC", "08:09:10"),
        ({"utc_offset": "-0100"}, "Europe/Paris", "11:09:10"),
        ({"timezone": "UTC"}, "Europe/Paris", "10:09:10"),
        ({"timezone": "Europe/Paris"}, "Europe/Paris", "09:09:10"),
        ({"timezone": "Europe/Paris"}, "UTC", None),
        ({"timezone": "Asia/Tokyo", "time": ENTRY["time"]}, "UTC", "08:09:10"),
        ({"tz": ""}, "UTC", "10:09:10"),
    ],
)
def test_separate_zone_applies_to_a_time_without_one(values, timezone, expected):
    entry = ENTRY | {"time": "2026-03-09 10:09:10"}
    trace = trace_last_line(f"{json.dumps(entry)}\n{json.dumps(entry | values)}", timezone=timezone)
    assert trace["time"] == (expected and f"2026-03-09T{expected}Z")


def test_lower_case_method_matches_a_goal():
    assert get_outcome(json.dumps(ENTRY | {"m": "post"}), goals=["POST /a"]) == "POST /a"


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"routeKey": "GET /pets"}, "/pets"),
        ({"routeKey": "ANY /pets"}, "/pets"),
        ({"routeKey": "$default"}, "missing_field"),
        ({"resourcePath": "/{proxy+}"}, "missing_field"),
        ({"resourcePath": "/{proxy+}", "path": "/pets/7"}, "/pets/7"),
    ],
)
def test_gateway_route_is_the_page_unless_it_matches_any_path(values, expected):
    entry = JSON_ENTRY_BUILDERS["aws-api-gateway"](SampleRequest()) | {"resourcePath": None}
    assert get_outcome(json.dumps(entry | values)) == expected


def test_forwarding_list_spans_the_elements_of_an_array():
    entry = ENTRY | {"client_ip": "10.0.0.1", "x_forwarded_for": ["192.0.2.9", "10.0.0.2"]}
    assert trace_last_line(json.dumps(entry))["client"] == "192.0.2.9"


@pytest.mark.parametrize("separators", [(",", ":"), (", ", ": ")])
@pytest.mark.parametrize(
    "wrap",
    [
        list,
        lambda records: {"records": records},
        lambda records: {"tags": [{"a": "]"}], "count": 300, "Records": records, "next": "}"},
        lambda records: {"logEvents": [{"message": json.dumps(entry)} for entry in records]},
        lambda records: {"records": [json.dumps(entry) for entry in records]},
    ],
)
def test_each_element_of_a_record_array_is_one_line(wrap, separators):
    build_entry = JSON_ENTRY_BUILDERS["azure-front-door"]
    records = [build_entry(SampleRequest(target=f"/{number}")) for number in range(300)]
    text = json.dumps(wrap(records), separators=separators)
    assert [trace["page"] for trace in trace_text(text)] == [f"/{n}" for n in range(300)]
    assert trace_last_line(text[:-100])["verdict"] == "rejected"


def test_check_names_the_setting_for_an_unknown_client_key():
    statistics = LogStatistics()
    text = json.dumps(ENTRY | {"client_ip": None, "host": "192.0.2.1"})
    statistics.add_traces("access.log", *trace_lines(create_parser(), text.encode()))
    assert any("log.client_field" in warning for warning in generate_warnings(statistics))
    assert trace_last_line(text, client_field="host")["client"] == "192.0.2.1"


def test_label_in_brackets_is_not_the_site():
    trace = trace_last_line("[web1] " + build_line(target="/a"))
    assert (trace["page"], trace["host"]) == ("/a", None)


def test_nested_records_key_is_not_a_record_array():
    assert get_outcome(json.dumps(ENTRY | {"result": {"records": [{"id": 1}]}})) == "/a"


@pytest.mark.parametrize("wrapper", ["records", "payload"])
def test_key_map_may_name_the_wrapper(wrapper):
    keys = {"time": "time", "client": "client_ip", "target": "path", "status": "status"}
    text = json.dumps({wrapper: [ENTRY] if wrapper == "records" else ENTRY})
    assert get_outcome(text, format={n: f"{wrapper}.{key}" for n, key in keys.items()}) == "/a"


@pytest.mark.parametrize(
    ("path", "expected"), [("-", "/"), ("", "/"), ("/a", "/a"), ("A/b", "/A/b")]
)
def test_akamai_path_has_an_optional_leading_slash(path, expected):
    entry = JSON_ENTRY_BUILDERS["akamai"](SampleRequest()) | {"reqPath": path}
    assert get_outcome(json.dumps(entry)) == expected


def test_line_in_google_text_payload_is_parsed():
    assert get_outcome(json.dumps({"textPayload": build_line(target="/a")})) == "/a"
