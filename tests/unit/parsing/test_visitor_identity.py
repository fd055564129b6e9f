"""Client addresses, pseudonyms and bot detection."""

import hashlib
import ipaddress
import json
import re

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from siphash24 import siphash24

from graphmine_stream.parsing.classifier import user_agents
from graphmine_stream.parsing.classifier.bots import is_bot
from tests.support.builders.log_lines import (
    BROWSER_USER_AGENT,
    HASH_KEY,
    TEXT_FORMATTERS,
    SampleRequest,
    build_caddy_entry,
    build_line,
    create_parser,
    parse_requests,
    to_request_dicts,
    trace_last_line,
)

PARSER = create_parser()


def compute_pseudonym(message):
    return int.from_bytes(siphash24(message, key=HASH_KEY).digest(), "little")


def encode_agent_and_address(agent, address):
    mapped = f"::ffff:{address}" if address.version == 4 else address
    return hashlib.sha256(agent.encode()).digest()[:8] + ipaddress.IPv6Address(mapped).packed


@given(st.ip_addresses(), st.from_regex(r"[a-z]{0,40}", fullmatch=True), st.booleans())
def test_visitor_hash_matches_documented_algorithm(address, host, exploded):
    # This is read as grep's line number and an address. No such first group is assigned.
    assume(exploded or not re.match(r"\d+:([23f][0-9a-f]{3}|0:0|64):.*:", str(address)))
    text = build_line(client=address.exploded if exploded else str(address))
    (request,) = to_request_dicts(
        PARSER.parse_lines(f"{host and host + '.example:443'} {text}".encode())
    )
    logged_host = (host and host + ".example").encode()
    assert request["visitor"] == compute_pseudonym(
        encode_agent_and_address(BROWSER_USER_AGENT, address) + logged_host
    )


def test_visitor_field_replaces_address_and_agent():
    settings = {"format": '$host $remote_addr [$time_local] "$request" $status $cookie_id'}
    common_line = TEXT_FORMATTERS["common"](SampleRequest())
    text = f"a.example {common_line.replace(' - - ', ' ').removesuffix(' 731')}"
    with_cookie, without_cookie = parse_requests(
        f"{text} 4f2a\n{text} -", visitor_field="cookie_id", **settings
    )
    assert with_cookie["visitor"] == compute_pseudonym(b"4f2a\ta.example")
    address = ipaddress.ip_address(SampleRequest().client)
    assert without_cookie["visitor"] == compute_pseudonym(
        encode_agent_and_address("", address) + b"a.example"
    )
    assert with_cookie["client"] == without_cookie["client"]


def test_client_hash_depends_only_on_key_and_ipv4_address_or_ipv6_prefix():
    def hash_client(address, key=HASH_KEY, **overrides):
        return parse_requests(build_line(client=address, **overrides), key=key)[0]["client"]

    assert (
        hash_client("2001:db8:0:1::5")
        == hash_client("2001:db8:0:1:a::9")
        != hash_client("2001:db8:0:2::5")
    )
    assert hash_client("192.0.2.1") == hash_client("::ffff:192.0.2.1", agent="Mozilla/5.0 (X11)")
    assert (
        hash_client("192.0.2.2")
        != hash_client("192.0.2.1")
        != hash_client("192.0.2.1", key=bytes(16))
    )


@pytest.mark.parametrize(
    ("peer", "forwarded", "client"),
    [
        ("10.0.0.2", "192.0.2.66, 203.0.113.9, 172.31.0.1", "203.0.113.9"),
        ("172.32.0.1", "203.0.113.9", "172.32.0.1"),
        ("100.64.0.1", "203.0.113.9, 169.254.1.1, fe80::1", "203.0.113.9"),
        ("100.128.0.1", "203.0.113.9", "100.128.0.1"),
        ("198.18.0.1", "203.0.113.9", "198.18.0.1"),
        ("::1", "192.168.1.5,10.0.0.1", "192.168.1.5"),
        ("fd00::1", "[2001:DB8:0::7]:443", "2001:db8::7"),
        ("::ffff:127.0.0.1", "203.0.113.9:51000, unknown", "203.0.113.9"),
        ("unix:", "203.0.113.9", "203.0.113.9"),
        ("10.0.0.2", "<script>, 1.2.3.400", "10.0.0.2"),
        ("proxy.example:81", "203.0.113.9", "proxy.example"),
        ("203.0.113.9, 10.0.0.1 10.0.0.2", "-", "203.0.113.9"),
        ('"203.0.113.9, 10.0.0.1" 10.0.0.2', "-", "203.0.113.9"),
        ("- 192.0.2.1", "-", "192.0.2.1"),
        ("fe80::1%eth0", "-", "fe80::1"),
    ],
)
def test_client_is_rightmost_untrusted_address(peer, forwarded, client):
    text = build_line(client=peer) + (f' "{forwarded}"' if " " not in peer else "")
    trace = trace_last_line(text)
    assert (trace["client"], trace["host"]) == (client, None)


@pytest.mark.parametrize("host", ["example.com", "10.0.0.9:80", "beef.de", "[::1]:80"])
def test_first_token_is_host_unless_it_is_a_bare_address(host):
    trace = trace_last_line(f"{host} {build_line(client='10.0.0.2')}")
    assert (trace["client"], trace["host"]) == ("10.0.0.2", host.removesuffix(":80"))


def test_name_after_bare_address_is_host():
    trace = trace_last_line(build_line(client="192.0.2.1 www.example.com"))
    assert (trace["client"], trace["host"]) == ("192.0.2.1", "www.example.com")


@pytest.mark.parametrize(
    "text", ["1::2::3", ":::", "1:2:3", "12345::1", "::g", "::1.2.3", "1:" * 8 + "1"]
)
def test_malformed_ipv6_in_forwarding_list_is_ignored(text):
    assert trace_last_line(f'{build_line(client="10.0.0.2")} "{text}"')["client"] == "10.0.0.2"


def test_trusted_proxies_and_client_field_resolve_client_behind_cdn():
    text = build_line(client="162.158.1.1") + ' "192.0.2.66, 203.0.113.9"'
    assert trace_last_line(text, trusted_proxies=("162.158.0.0/15",))["client"] == "203.0.113.9"
    entry = json.dumps(build_caddy_entry(SampleRequest(), **{"Cf-Connecting-Ip": "203.0.113.9"}))
    for name in ("http_cf_connecting_ip", "CF-Connecting-IP", "request.headers.Cf-Connecting-Ip"):
        assert trace_last_line(entry, client_field=name)["client"] == "203.0.113.9"
    assert (
        trace_last_line(build_line(), client_field="http_cf_connecting_ip")["client"]
        == SampleRequest().client
    )


def test_port_is_stripped_from_unbracketed_ipv6_if_format_has_port():
    assert (
        trace_last_line(TEXT_FORMATTERS["haproxy"](SampleRequest(client="2001:db8::7")))["client"]
        == "2001:db8::7"
    )
    assert (
        trace_last_line(TEXT_FORMATTERS["aws-alb"](SampleRequest(client="::ffff:192.0.2.1")))[
            "client"
        ]
        == "192.0.2.1"
    )


def test_bots_are_distinguished_from_browsers():
    bots = (
        "curl/8.9",
        "Amazon CloudFront",
        "ShopApp/3 CFNetwork/1",
        f"{BROWSER_USER_AGENT} HeadlessChrome",
    )
    bots += ("Mozilla/5.0", "Mozilla/5.0 (compatible; Unheard/1.0; +https://unheard.example/)")
    assert all(map(is_bot, (*bots, "Mozilla/5.0 (compatible; Brand-New-Bot/1.0)")))
    phone = "Mozilla/5.0 (Linux; Android 9; CUBOT X19) AppleWebKit/537.36 Chrome/99.0 Safari/537.36"
    assert not any(map(is_bot, (BROWSER_USER_AGENT, phone, "Opera/9.80 (Android; Opera Mini/7.5)")))


def test_clearing_agent_cache_does_not_change_results(monkeypatch):
    agents = [
        f"{BROWSER_USER_AGENT} {'spider' * (index % 3 == 0)}{index % 400}" for index in range(1200)
    ]
    text = "\n".join(build_line(agent=agent) for agent in agents).encode()
    expected, parser = to_request_dicts(create_parser().parse_lines(text)), create_parser()
    monkeypatch.setattr(user_agents, "MAX_AGENT_COUNT", 100)
    assert to_request_dicts(parser.parse_lines(text)) == expected
    assert parser.limits_reached["agents"] > 1
