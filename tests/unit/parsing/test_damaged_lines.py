"""Lines that tools have prefixed, coloured or quoted, and truncated lines joined to the next."""

import ipaddress
import json

import pytest

from tests.support.builders.log_lines import (
    ENVELOPE_WRAPPERS,
    JSON_FORMATTERS,
    SHIPPER_TIME,
    TEXT_FORMATTERS,
    SampleRequest,
    build_line,
    format_haproxy_clf,
    format_heroku,
    get_outcome,
    parse_requests,
    trace_last_line,
    trace_text,
)

FORMATTERS = TEXT_FORMATTERS | JSON_FORMATTERS | {"clf": format_haproxy_clf}
SAMPLES = [SampleRequest(client) for client in ("198.51.100.7", "2001:db8::7", "pc-7.isp.example")]
LINES = [formatter(sample) for formatter in FORMATTERS.values() for sample in SAMPLES[:2]]
LINES += [build_line(client=SAMPLES[2].client)]
LINES += [wrap(build_line()) for name, wrap in ENVELOPE_WRAPPERS.items() if name != "OpenTelemetry"]


def is_ip_address(text):
    try:
        return bool(ipaddress.ip_address(text))
    except ValueError:
        return False


def assert_decoration_is_ignored(decorate, lines=LINES):
    expected = parse_requests("\n".join(lines))
    assert len(expected) == len(lines)
    assert parse_requests("\n".join(map(decorate, lines))) == expected


@pytest.mark.parametrize(
    "prefix",
    [
        "access.log.1:",
        "access_log:",
        "/var/log/nginx/access.log-20260309.gz:",
        "./logs/a.log:12:",
        "a.log:123456:",
        "12:",
        "1234:",
        "a.log:2500:",
        "access.log-2026:",
        "2026-03-09.log:",
        "C:\\logs\\u_ex260309.log:",
    ],
)
def test_grep_prefix_is_ignored(prefix):
    assert_decoration_is_ignored(lambda line: prefix + line)


@pytest.mark.parametrize(
    "prefix",
    ["17:", "a.log:1234:", "a.log:12:345:", "a.log-", "a.log-17-", "     3\t", "my logs/a.log:"],
)
def test_prefix_before_an_ipv4_client_is_ignored(prefix):
    assert_decoration_is_ignored(lambda line: prefix + line, [build_line()])


@pytest.mark.parametrize(
    "prefix",
    [
        "7:",
        "12:",
        "2000:",
        "54321:",
        "a.log-",
        "a.log-17-",
        "a.log.1-",
        "logs/access_log-20260309-",
    ],
)
def test_prefix_before_any_client_is_ignored(prefix):
    clients = ["2001:db8::7", "2a02:810d:1:2:3:4:5:6", "fd00::1", "::1", "::ffff:192.0.2.1"]
    clients += ["0:0:0:0:0:0:0:1", "64:ff9b::c000:201", "pc-7.isp.example", "cafe.example", "pc7"]
    lines = [build_line(client=client) for client in clients]
    lines += [f"www.shop.example:443 {lines[0]}", TEXT_FORMATTERS["haproxy"](SAMPLES[0])]
    assert_decoration_is_ignored(lambda line: prefix + line, lines)


@pytest.mark.parametrize(
    "client",
    ["2001:2044::1", "2600:1:2::3", "3001:db8::7", "12:2a02:1:2:3:4:5:6", "blog-7.example"],
)
def test_client_that_resembles_a_prefix_is_kept(client):
    assert trace_last_line(build_line(client=client))["client"] == client


@pytest.mark.parametrize(
    "host", ["shop.log-cabins.example", "localhost", "wiki:80", "wiki", "team-docs"]
)
def test_site_that_resembles_a_prefix_is_kept(host):
    assert trace_last_line(f"{host} {build_line()}")["host"] == host.removesuffix(":80")


@pytest.mark.parametrize(
    "label", ["INFO", "info", "WARN main", "4f3a9c1b2d7e", "web.1", "shop-7d9f nginx"]
)
def test_level_or_label_is_not_the_site(label):
    lines = [build_line(client=sample.client) for sample in SAMPLES]
    assert_decoration_is_ignored(lambda line: f"{label} {line}", [*lines, f"a.example {lines[0]}"])


def test_fluentd_time_and_tag_are_ignored():
    lines = [formatter(SAMPLES[0]) for formatter in JSON_FORMATTERS.values()]
    assert_decoration_is_ignored(lambda line: f"{SHIPPER_TIME}\tnginx.access\t{line}", lines)


def test_vhost_format_reads_a_site_that_resembles_a_label():
    assert trace_last_line(f"web2 {build_line()}", format="vhost")["host"] == "web2"


@pytest.mark.parametrize(
    ("prefix", "expected_host"),
    [
        ("Mar  9 09:00:00 web2 my.app", None),
        ("<190>Mar 19 09:00:00 web2.example my.app shop.example", "shop.example"),
        ("2026-03-09T09:00:00.123456+01:00 web2 my.app", None),
        ("Mar  9 09:00:00 nginx: shop.example", "shop.example"),
        ("Mar  9 09:00:00 web2 shop.example:443", "shop.example"),
        (f"{SHIPPER_TIME} web2 shop.example", "shop.example"),
    ],
)
def test_syslog_tag_with_a_dot_is_not_the_site(prefix, expected_host):
    trace = trace_last_line(f"{prefix} {build_line(client='192.0.2.1')}")
    assert (trace["host"], trace["client"]) == (expected_host, "192.0.2.1")


@pytest.mark.parametrize("first_client", [sample.client for sample in SAMPLES])
@pytest.mark.parametrize("second_client", ["203.0.113.9", "2a02:810d::9", "2001:4860:4860::9"])
def test_line_truncated_in_its_client_invents_no_client(first_client, second_client):
    prefixes = [first_client[:length] for length in range(1, len(first_client) + 1)]
    lines = [prefix + build_line(client=second_client) for prefix in prefixes]
    for prefix, trace in zip(prefixes, trace_text("\n".join(lines)), strict=True):
        if not is_ip_address(prefix + second_client):
            assert trace["client"] in (None, second_client), prefix


@pytest.mark.parametrize(
    "decorate",
    [
        lambda line: f"\x1b[36mweb-1  | \x1b[0m{line}",
        lambda line: f"\x1b[1;32m{line}\x1b(B\x1b[m",
        lambda line: f"\x1b[35m\x1b[Ka.log\x1b[m\x1b[K\x1b[36m\x1b[K:\x1b[m\x1b[K{line}",
        lambda line: line.replace("tents", "\x1b[01;31m\x1b[Ktents\x1b[m\x1b[K"),
        lambda line: ENVELOPE_WRAPPERS["Docker"](f"\x1b[32m{line}\x1b[0m"),
        json.dumps,
        lambda line: json.dumps(f"{line}\n"),
        lambda line: ENVELOPE_WRAPPERS["Kafka Connect"](json.dumps(line)),
    ],
)
def test_colour_codes_and_json_quotes_are_ignored(decorate):
    assert_decoration_is_ignored(decorate)


@pytest.mark.parametrize(
    "header",
    [
        "Mar  9 09:00:00 web2 nginx ",
        "<134>Mar 19 09:00:00 web2 apache-access ",
        f"{SHIPPER_TIME} web2.example php8.3[7] ",
        f"{SHIPPER_TIME} web2 nginx.access ",
        "Mar 19 09:00:00 web2 nginx[812]: web2 nginx: ",
        "Mar 19 09:00:00 web2 docker[812]: nginx: ",
        f"212 <134>1 {SHIPPER_TIME} web2 nginx - - - ",
    ],
)
def test_syslog_header_is_not_the_host(header):
    lines = [build_line(client=sample.client) for sample in SAMPLES] + [build_line(client="pc7")]
    assert_decoration_is_ignored(lambda line: header + line, [*lines, f"a.example {lines[0]}"])


@pytest.mark.parametrize("name", [*FORMATTERS, "heroku"])
def test_joined_lines_never_mix_two_requests(name):
    format_line = FORMATTERS.get(name, format_heroku)
    first = format_line(SampleRequest("192.0.2.1", target="/first", second=1_773_043_000))
    second = format_line(SampleRequest("198.51.100.7", target="/second"))
    joined_lines = [first[:length] + second for length in range(12, len(first) + 1)]
    allowed = {("192.0.2.1", "/first"), ("198.51.100.7", "/second")}
    for line, trace in zip(joined_lines, trace_text("\n".join(joined_lines)), strict=True):
        if trace["verdict"] == "page_view":
            assert (trace["client"], trace["page"]) in allowed, line


@pytest.mark.parametrize("end", ["GET /sh", 'HTTP/1.1"', "Gecko", '139.0"', "7 - -"])
def test_joined_lines_are_rejected_by_name(end):
    line = build_line()
    assert get_outcome(line[: line.index(end) + len(end)] + line) == "joined_lines"


@pytest.mark.parametrize("client", [".", "192.0.2198.51.100.7"])
def test_placeholder_or_joined_address_is_no_client(client):
    assert get_outcome(build_line(client=client)) == "no_client"


def test_complete_line_of_an_unknown_format_is_not_cut_off():
    assert get_outcome('192.0.2.1 [09:08:09:10] "GET /a HTTP/1.0" 200 731') == "unknown_format"


def test_request_line_in_a_query_is_not_a_second_line():
    line = build_line(
        target="/a?q=\\x22GET+/b", agent='Mozilla/5.0 (X11) \\"GET /\\" Firefox/139.0'
    )
    assert trace_last_line(f'{line} "-" request="GET /a HTTP/1.1"')["status"] == 200
