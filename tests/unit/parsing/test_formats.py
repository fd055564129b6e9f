"""The built-in formats, envelopes and timestamp syntaxes."""

import json

import pytest

from tests.support.builders.log_lines import (
    ENVELOPE_WRAPPERS,
    JSON_FORMATTERS,
    SHIPPER_TIME,
    TEXT_FORMATTERS,
    SampleRequest,
    build_line,
    create_parser,
    format_haproxy_clf,
    format_heroku,
    format_istio,
    get_outcome,
    parse_requests,
    to_request_dicts,
    trace_last_line,
    trace_text,
    wrap_open_telemetry,
)

SAMPLE = SampleRequest(target="/shop/tents?sort=price")
EXPECTED_TRACE = {
    "verdict": "page_view",
    "time": "2026-03-09T08:09:10Z",
    "client": "198.51.100.7",
    "page": "/shop/tents",
    "status": 200,
}
FORMATTERS = TEXT_FORMATTERS | JSON_FORMATTERS
FORMATS_WITHOUT_HOST = "common combined nginx-main ingress-nginx traefik haproxy iis nginx-json"


@pytest.mark.parametrize("name", FORMATTERS)
def test_format_is_detected_and_selectable_by_name(name):
    host = None if name in FORMATS_WITHOUT_HOST.split() else "shop.example"
    for log_format in ("auto", name):
        trace = trace_last_line(FORMATTERS[name](SAMPLE), format=log_format)
        assert trace == trace | EXPECTED_TRACE | {"format": name, "host": host}


def test_selected_format_rejects_other_formats():
    assert get_outcome(build_line(), format="aws-alb") == "unknown_format"
    assert get_outcome(JSON_FORMATTERS["caddy"](SAMPLE), format="cloudflare") == "missing_field"


def test_formats_with_equal_fields_produce_equal_requests():
    without_referrer = ("common", "haproxy", "envoy", "envoy-json", "aws-alb", "aws-elb")
    without_referrer += ("azure-application-gateway", "aws-api-gateway")
    names = [name for name in FORMATTERS if name not in without_referrer]
    requests = parse_requests("\n".join(FORMATTERS[name](SAMPLE) for name in names))
    assert len(requests) == len(names)
    optional_fields = dict.fromkeys(("server_ms", "forwarded", "country", "flags", "resource"))
    assert (
        len({json.dumps(request | optional_fields) for request in requests}) == 2
    )  # with and without a host


@pytest.mark.parametrize("envelope", ENVELOPE_WRAPPERS)
def test_envelope_can_contain_any_format_or_envelope(envelope):
    inner_lines = [formatter(SAMPLE) for formatter in FORMATTERS.values()]
    inner_lines += [
        wrap(build_line()) for name, wrap in ENVELOPE_WRAPPERS.items() if name != "OpenTelemetry"
    ]
    wrapped = "\n".join(map(ENVELOPE_WRAPPERS[envelope], inner_lines))
    assert parse_requests(wrapped) == parse_requests("\n".join(inner_lines))
    assert len(parse_requests(wrapped)) == len(inner_lines)


@pytest.mark.parametrize(
    "text",
    [
        f"Mar 19 09:00:00 web2 {build_line()}",
        f"<134>Mar 19 09:00:00 nginx: {build_line()}",
        f"{SHIPPER_TIME} web2 nginx[7]: {build_line()}",
        f'<134>1 {SHIPPER_TIME} web2 nginx - - [meta id="1"][origin ip="10.0.0.1"] '
        f"\ufeff{build_line()}",
        f"{SHIPPER_TIME} {{name=web2, os={{family=debian}}}} {build_line()}",
        f"{SHIPPER_TIME} %{{host}} {build_line()}",
        f"{SHIPPER_TIME} {build_line()}",
        f"{SHIPPER_TIME} {JSON_FORMATTERS['caddy'](SAMPLE)}",
        f"web-1  | {build_line()}",
        json.dumps({"log": json.loads(JSON_FORMATTERS["caddy"](SAMPLE)), "stream": "stdout"}),
        json.dumps({"log": build_line(), "stream": "stdout", "logtag": "F", "time": SHIPPER_TIME}),
        json.dumps({"stream": "stdout", "message": build_line(), "container": {"id": "a1"}}),
        json.dumps({"message": build_line()}).replace("/", r"\/").replace(r"\"", r"\u0022"),
        json.dumps(json.loads(JSON_FORMATTERS["ecs"](SAMPLE)) | {"message": "handled a request"}),
        json.dumps(
            json.loads(JSON_FORMATTERS["ecs"](SAMPLE))
            | {"@timestamp": SHIPPER_TIME, "message": build_line()}
        ),
        format_istio(SAMPLE),
        format_istio(SAMPLE._replace(client="-")).replace("10.4.0.1", SAMPLE.client),
        f"<134>1 - - - - - - {build_line()}",
        f"{SHIPPER_TIME} {build_line(client=f'{SAMPLE.client}, 10.0.0.1')}",
        json.dumps({"version": "1.1", "short_message": build_line()}),
        build_line().replace(" - - ", " ident frank "),
        build_line().replace(" - - ", ' - "" '),
        build_line().replace(" - - ", " - Ann B. Smith "),
        build_line().replace('" 200 731 "', '"   200  731  "').replace(" - - ", "  -  - "),
        build_line().replace(" HTTP/1.1", ""),
        build_line(agent='Mozilla/5.0 (Tablet 10\\" \\\\)'),
        build_line(referrer="http://a.example/\\\\"),
        build_line() + " rt=0.008 cache=HIT",
        build_line() + ' "2.75"',
        TEXT_FORMATTERS["common"](SAMPLE) + " 8123",
        TEXT_FORMATTERS["common"](SAMPLE) + ' "-" "-" 17 "shop@docker" "http://10.4.0.3:80" 8ms',
        TEXT_FORMATTERS["common"](SAMPLE) + " - - 17 - - 8ms",
        f"shop.example {build_line()}",
        TEXT_FORMATTERS["haproxy"](SAMPLE).replace("/shop/", "https://shop.example/shop/")
        + " 0/0/0/0/0 -/-/-",
    ],
)
def test_format_variant_is_parsed(text):
    trace = trace_last_line(text)
    assert trace == trace | EXPECTED_TRACE


def test_envelope_time_is_used_when_line_has_no_time():
    line_without_time = json.dumps(
        {"remote_addr": "198.51.100.7", "request_uri": "/a", "status": 200}
    )
    assert get_outcome(line_without_time) == "bad_time"
    for name in ("Filebeat", "Vector", "Docker", "CRI"):
        assert (
            trace_last_line(ENVELOPE_WRAPPERS[name](line_without_time))["time"]
            == "2026-03-09T09:00:00.123Z"
        )


def test_each_open_telemetry_record_is_one_line():
    lines = [build_line(target=f"/{number}") for number in range(500)]
    export = wrap_open_telemetry(*lines)
    assert len(export) > 65_536
    assert parse_requests(export) == parse_requests("\n".join(lines))
    assert get_outcome(export[:-200]) == "bad_json"


@pytest.mark.parametrize(
    "text",
    [
        f"{SHIPPER_TIME} stdout P {build_line()}",
        json.dumps({"log": build_line(), "stream": "stdout", "time": SHIPPER_TIME}),
        json.dumps({"log": build_line(), "stream": "stdout", "logtag": "P"}),
        json.dumps({"log": build_line(), "partial_message": "true"}),
        json.dumps({"message": build_line(), "log": {"flags": ["truncated"]}}),
        ENVELOPE_WRAPPERS["Filebeat"](f"{SHIPPER_TIME} stdout P {build_line()}"),
    ],
)
def test_partial_line_is_rejected(text):
    assert get_outcome(text) == "split_line"


def test_line_truncated_inside_a_field_is_rejected():
    complete_line = TEXT_FORMATTERS["nginx-main"](SAMPLE)
    assert {
        get_outcome(complete_line[:length]) for length in (50, 90, 150, len(complete_line) - 3)
    } == {"cut_off"}
    wrapped = ENVELOPE_WRAPPERS["Vector"](complete_line)
    prefixes = "\n".join(wrapped[:length] for length in range(1, len(wrapped)))
    assert {trace["reason"] for trace in trace_text(prefixes)} == {"bad_json"}


def test_line_over_64_kib_is_rejected():
    max_length_line = build_line(target="/a?" + "x" * (65_536 - len(build_line(target="/a?"))))
    batch = create_parser().parse_lines(
        f"{max_length_line}\n{max_length_line}x\n{build_line()}".encode()
    )
    assert batch.line_counts == {("page_view", ""): 2, ("rejected", "too_long"): 1}


W3C_HEADER = "#Fields: date time c-ip cs-uri-stem sc-status cs-host s-secret-198.51.100.7"
W3C_LINE = "2026-03-09 08:09:10 198.51.100.7 /a 200 Shop.Example x"


def test_w3c_header_applies_per_stream_and_is_restored():
    parser = create_parser()
    assert parser.parse_lines(f"#Version: 1.0\n{W3C_HEADER}".encode(), "a").line_counts == {
        ("skipped", "comment"): 2
    }
    state = json.dumps(parser.export_state())
    assert "198" not in state
    restored_parser = create_parser()
    restored_parser.restore_state(json.loads(state))
    assert (
        to_request_dicts(restored_parser.parse_lines(W3C_LINE.encode(), "a"))[0]["page"]
        == "shop.example\t/a"
    )
    assert restored_parser.parse_lines(W3C_LINE.encode(), "b").line_counts == {
        ("rejected", "unknown_format"): 1
    }


def test_exported_state_has_the_stored_keys_and_variable_names():
    parser = create_parser()
    parser.parse_lines(W3C_HEADER.encode(), "a")
    expected_header = "date clock remote_addr uri status http_host _"
    assert parser.export_state() == {"w3c_fields": {"a": expected_header}}


def test_w3c_header_can_be_replaced_wrapped_or_configured():
    second_section = (
        "#Fields: date time sc-status cs-uri-stem c-ip\n2026-03-09 08:09:10 200 /b 192.0.2.1"
    )
    lines = f"{W3C_HEADER}\n{W3C_LINE}\n{second_section}".split("\n")
    for wrap in (str, ENVELOPE_WRAPPERS["Filebeat"]):
        pages = [request["page"] for request in parse_requests("\n".join(map(wrap, lines)))]
        assert pages == ["shop.example\t/a", "/b"]
    assert get_outcome(W3C_LINE, w3c_fields=W3C_HEADER) == "/a"


def test_nginx_byte_escapes_in_json_are_decoded():
    assert (
        get_outcome(
            JSON_FORMATTERS["nginx-json"](SampleRequest(target="/~")).replace("~", r"\xC3\xA9")
        )
        == "/%C3%A9"
    )


def test_cloudfront_double_encoding_is_normalized():
    assert get_outcome(TEXT_FORMATTERS["cloudfront"](SampleRequest(target="/a%2520b"))) == "/a%20b"


@pytest.mark.parametrize(
    ("timestamp", "expected_time"),
    [
        ("09/Mar/2026:13:54:10 +0545", "2026-03-09T08:09:10Z"),
        ("31/dec/2025:23:30:00 -0100", "2026-01-01T00:30:00Z"),
        ("29/Feb/2024:00:00:00.25 +0000", "2024-02-29T00:00:00.250Z"),
        ("2026-03-09 09:09:10,5+01", "2026-03-09T08:09:10.500Z"),
        ("2026/03/09 08:09:10 UTC", "2026-03-09T08:09:10Z"),
        ("1773043750", "2026-03-09T08:09:10Z"),
        ("1773043750.125", "2026-03-09T08:09:10.125Z"),
        ("1773043750125", "2026-03-09T08:09:10.125Z"),
        ("1773043750125999", "2026-03-09T08:09:10.125Z"),
        ("1.773043750125e+09", "2026-03-09T08:09:10.125Z"),
        ("807249600", "1995-08-01T04:00:00Z"),
        *[
            (invalid, None)
            for invalid in ("29/Feb/2026:00:00:00 +0000", "2026-13-01T00:00:00Z", "12")
        ],
        *[
            (invalid, None)
            for invalid in ("2026-03-09T24:00:00Z", "2100-01-01T00:00:00Z", "2026-03-09")
        ],
        *[
            (invalid, None)
            for invalid in ("09/Mrz/2026:08:09:10 +0000", "2026-03-09T08:09:10 CEST")
        ],
    ],
)
def test_timestamp_is_parsed_or_rejected(timestamp, expected_time):
    trace = trace_last_line(build_line().replace("09/Mar/2026:08:09:10 +0000", timestamp))
    assert (trace["time"], trace["reason"]) == (
        expected_time,
        None if expected_time else "bad_time",
    )


@pytest.mark.parametrize(
    ("local_time", "expected_time"),
    [
        ("29/Mar/2026:01:59:59", "2026-03-29T00:59:59Z"),
        ("29/Mar/2026:03:00:00", "2026-03-29T01:00:00Z"),
        ("25/Oct/2026:02:30:00", "2026-10-25T00:30:00Z"),
        ("25/Oct/2026:03:00:00", "2026-10-25T02:00:00Z"),
        ("25/Oct/2026:03:00:00 +0000", "2026-10-25T03:00:00Z"),
    ],
)
def test_timestamp_without_offset_uses_configured_timezone(local_time, expected_time):
    text = build_line().replace("09/Mar/2026:08:09:10 +0000", local_time)
    assert trace_last_line(text, timezone="Europe/Paris")["time"] == expected_time


@pytest.mark.parametrize("separator", [" ", "\t"])
@pytest.mark.parametrize("cookie", ['"a=1; b=""x y"""', '""', "a=1", '"unclosed'])
@pytest.mark.parametrize("quote", ["", '"'])
def test_w3c_field_may_be_quoted(separator, cookie, quote):
    header = "#Fields: date time c-ip cs-method cs-uri-stem sc-status cs(Cookie)"
    values = ("2026-03-09", "08:09:10", "198.51.100.7", "GET", "/shop/tents", "200")
    line = separator.join([*(f"{quote}{value}{quote}" for value in values), cookie])
    trace = trace_last_line(f"{header}\n{line}")
    assert trace == trace | EXPECTED_TRACE


def test_iis_line_with_other_fields_than_the_defaults_is_rejected():
    line = TEXT_FORMATTERS["iis"](SAMPLE).replace(f" {SAMPLE.referrer}", "") + " 15"
    assert get_outcome(line) == "unknown_format"


@pytest.mark.parametrize(
    "text",
    [
        build_line(target="http://shop.example/shop/tents"),
        build_line().replace(" - - ", " shop.example - "),
        format_heroku(SAMPLE),
        "251 <158>1 " + format_heroku(SAMPLE).replace("heroku[router]:", "host heroku router -"),
        TEXT_FORMATTERS["nginx-proxy-manager"](SAMPLE).replace("- 200 ", "MISS 502, 200 ", 1),
        TEXT_FORMATTERS["nginx-proxy-manager"](SAMPLE)
        .replace("- 200 ", "", 1)
        .replace("[Sent-to 10.4.0.3] ", ""),
    ],
)
def test_format_variant_has_a_host(text):
    trace = trace_last_line(text)
    assert trace == trace | EXPECTED_TRACE | {"host": "shop.example"}


def test_haproxy_clf_has_no_user_agent_and_no_host():
    trace = trace_last_line(
        format_haproxy_clf(SAMPLE._replace(target="https://a.example/shop/tents"))
    )
    assert trace == trace | EXPECTED_TRACE | {"format": "haproxy", "host": None}
