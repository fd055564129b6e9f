"""Server time, response size, country, cache headers, request headers and key=value pairs."""

import ipaddress
import json

import pytest

from graphmine_stream.jit.decorators import kernel
from graphmine_stream.parsing.fields import response
from graphmine_stream.parsing.fields.client_address import (
    build_network_table,
    find_forwarded_address,
)
from graphmine_stream.parsing.formats.variables import REQUEST_HEADERS
from graphmine_stream.parsing.line_record import Field
from tests.support.builders.log_lines import (
    JSON_ENTRY_BUILDERS,
    JSON_FORMATTERS,
    TEXT_FORMATTERS,
    SampleRequest,
    build_caddy_entry,
    build_line,
    create_parser,
    format_haproxy_clf,
    format_heroku,
    format_istio,
    trace_last_line,
)

SAMPLE = SampleRequest()
VALUE_NAMES = ("time_ms", "bytes", "country", "is_cacheable", "has_cookie", "forwarded")


@kernel
def _parse_values(text, records, index, network_table):
    record = records[index]
    return (
        response.parse_server_time_ms(text, record),
        response.parse_response_bytes(text, record),
        response.parse_country(text, record),
        response.is_publicly_cacheable(text, record),
        response.has_set_cookie(text, record),
        find_forwarded_address(text, record, network_table)[2] & 0xFFFFFFFF,
    )


def parse_fields(text, **settings):
    """Return the last line's parsed values by `VALUE_NAMES`, and its raw values by `Field`."""
    values = {}

    def read_last_record(workspace):
        index = int(workspace.cursor[0]["record_count"]) - 1
        record, networks = workspace.records[index], build_network_table(())
        parsed = _parse_values(workspace.text, workspace.records, index, networks)
        values.update(zip(VALUE_NAMES, parsed, strict=True))
        for field in Field:
            if int(record["field_mask"]) >> field & 1:
                values[field] = bytes(workspace.text[slice(*record["spans"][field])]).decode()

    batch = create_parser(**settings).parse_lines(text.encode(), observer=read_last_record)
    assert batch.line_counts["rejected", "unknown_format"] == 0
    return values


@pytest.mark.parametrize(
    ("text", "expected_ms", "expected_bytes"),
    [
        (build_line(), -1, 731),
        (build_line().replace(" 731 ", " - "), -1, -1),
        *(
            (TEXT_FORMATTERS[name](SAMPLE), 8, 731)
            for name in ("ingress-nginx", "traefik", "haproxy", "envoy", "cloudfront")
        ),
        (TEXT_FORMATTERS["aws-alb"](SAMPLE), 7, 731),
        (TEXT_FORMATTERS["aws-alb"](SAMPLE).replace(" 0.007 ", " -1 "), -1, 731),
        (TEXT_FORMATTERS["iis"](SAMPLE), 8, -1),
        *(
            (format_line(SAMPLE), 8, 731)
            for format_line in (format_istio, format_heroku, format_haproxy_clf)
        ),
        (TEXT_FORMATTERS["aws-s3"](SAMPLE), 8, 731),
        *(
            (JSON_FORMATTERS[name](SAMPLE), 8, 731)
            for name in ("kong", "google-cloud", "azure-front-door", "akamai", "envoy-json")
        ),
        (JSON_FORMATTERS["caddy"](SAMPLE), 8, 731),
        (JSON_FORMATTERS["caddy"](SAMPLE).replace("0.008", "6.5e-04"), 1, 731),
        (JSON_FORMATTERS["caddy"](SAMPLE).replace("0.008", '"2400.1µs"'), 2, 731),
        (json.dumps(JSON_ENTRY_BUILDERS["traefik-json"](SAMPLE) | {"Duration": 8400000}), 8, 731),
        (json.dumps(JSON_ENTRY_BUILDERS["ecs"](SAMPLE) | {"event.duration": 9 * 10**6}), 9, -1),
        (json.dumps(JSON_ENTRY_BUILDERS["nginx-json"](SAMPLE) | {"duration": 8}), -1, -1),
        (build_line() + " rt=12.345", 12_345, 731),
        (build_line() + " rt=99999999999", 2**31 - 1, 731),
    ],
)
def test_server_time_and_size_use_the_unit_of_the_format(text, expected_ms, expected_bytes):
    values = parse_fields(text)
    assert (values["time_ms"], values["bytes"]) == (expected_ms, expected_bytes)


@pytest.mark.parametrize(
    ("directive", "expected_ms"), [("%D", 3), ("%{us}T", 3), ("%{ms}T", 3000), ("%T", 3_000_000)]
)
def test_apache_duration_directives_have_their_units(directive, expected_ms):
    text = TEXT_FORMATTERS["common"](SAMPLE) + " 3000"
    values = parse_fields(text, format=f'%h %l %u %t "%r" %>s %b {directive}')
    assert values["time_ms"] == expected_ms


@pytest.mark.parametrize(
    ("code", "expected"), [("de", b"DE"), ("FR", b"FR"), ("XX", b""), ("T1", b""), ("Peru", b"")]
)
def test_country_is_an_upper_case_iso_code(code, expected):
    assert parse_fields(f"{build_line()} country={code}")["country"] == int.from_bytes(expected)


@pytest.mark.parametrize(
    ("cache_control", "set_cookie", "expected"),
    [
        ("Public", "0", True),
        ("must-revalidate, s-maxage=60", "-", True),
        ("max-age=60", "1", False),
        ("max-age=00", "", False),
        ("max-age=60,private", "", False),
        ("public, no-cache", "", False),
        ("-", "", False),
    ],
)
def test_cacheability_follows_cache_control_and_cookies(cache_control, set_cookie, expected):
    text = f'{build_line()} set_cookie="{set_cookie}" cache_control="{cache_control}"'
    assert parse_fields(text)["is_cacheable"] == expected


@pytest.mark.parametrize("header", [[], ["REDACTED"]])
def test_redacted_set_cookie_header_is_present(header):
    entry = build_caddy_entry(SAMPLE)
    assert not parse_fields(json.dumps(entry))["has_cookie"]
    assert parse_fields(json.dumps(entry | {"resp_headers": {"Set-Cookie": header}}))["has_cookie"]


@pytest.mark.parametrize(
    ("header", "expected"),
    [("10.0.0.8, 192.0.2.1, 192.0.2.2", "192.0.2.1"), ("unknown, 10.0.0.8", "0.0.0.0")],
)
def test_forwarded_address_is_the_left_most_untrusted_entry(header, expected):
    assert parse_fields(f'{build_line()} "{header}"')["forwarded"] == int(
        ipaddress.ip_address(expected)
    )


def test_request_headers_are_read_from_json_and_from_pairs():
    for field in (Field.FETCH_MODE, Field.TURBO_REQUEST, Field.HTMX_BOOSTED, Field.NEXT_DATA):
        header = REQUEST_HEADERS[field].split()[0]
        assert parse_fields(json.dumps(build_caddy_entry(SAMPLE, **{header: "v"})))[field] == "v"
        assert parse_fields(f'{build_line()} http_{header.replace("-", "_")}="v"')[field] == "v"


@pytest.mark.parametrize(
    "suffix",
    [
        'purpose="-" host="a.example" forwarded_for="192.0.2.9, 10.0.0.2"',
        'xff=192.0.2.9, 10.0.0.2 note="x host=b.example" host=a.example status=500',
        '"192.0.2.9" "host=b.example" word host="-" host="a.example" host="c.example"',
        "forwarded_for=192.0.2.9, host=a.example",
    ],
)
def test_trailing_pairs_apply_in_any_order(suffix):
    trace = trace_last_line(f"{build_line(client='10.0.0.1')} {suffix}")
    assert (trace["client"], trace["host"], trace["status"]) == ("192.0.2.9", "a.example", 200)


def test_client_field_can_name_a_pair():
    trace = trace_last_line(f'{build_line()} real="192.0.2.9"', client_field="real")
    assert trace["client"] == "192.0.2.9"
