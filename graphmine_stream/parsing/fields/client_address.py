"""Parse client addresses, and select the client from a list of forwarding proxies."""

import ipaddress
from collections.abc import Iterable
from enum import IntEnum

import numpy as np

from graphmine_stream.jit.bit_iterator import iterate_set_bits
from graphmine_stream.jit.decorators import deferred, inline_unsigned
from graphmine_stream.jit.intrinsics import (
    count_bits,
    find_highest_bit,
    find_lowest_bit,
    load_word,
    make_low_mask,
    match_byte_range,
    match_bytes,
    select_branchless,
    swap_bytes,
)
from graphmine_stream.parsing.line_record import (
    Field,
    LineRecord,
    Style,
    get_field_value,
    set_field_span,
)
from graphmine_stream.primitives.array_types import ByteArray, Int64Array
from graphmine_stream.primitives.byte_spans import (
    CLOSE_BRACKET,
    COLON,
    COMMA,
    DASH,
    DOT,
    LOWER_A,
    NINE,
    OPEN_BRACKET,
    PERCENT,
    QUOTE,
    SPACE,
    UPPER_A,
    ZERO,
    Span,
    encode_word,
    find_after_last_byte,
    find_byte,
    load_prefix_word,
    parse_small_integer,
)

PRIVATE_NETWORKS = (
    "10.0.0.0/8",
    "172.16.0.0/12",
    "192.168.0.0/16",
    "100.64.0.0/10",
    "169.254.0.0/16",
    "127.0.0.0/8",
    "::1/128",
    "fc00::/7",
    "fe80::/10",
)
"""The networks that are always trusted."""


class AddressType(IntEnum):
    """What a client field contains."""

    ABSENT = 0
    HOST_NAME = 1  # any text that does not resemble an IP address
    IP = 2


Address = tuple[int, int, int]
"""(AddressType, high 64 bits, low 64 bits). An IPv4 address is mapped into IPv6."""

IPV4_MAPPED_PREFIX = 0xFFFF
_MAX_HOST_NAME_BYTES = 253
_LOWER_F, _UPPER_F = b"fF"
_LOCAL_HOST_PREFIXES = encode_word(b"localhos"), encode_word(b"unix")
_UNKNOWN_WORD = encode_word(b"unknown")


def build_network_table(networks: Iterable[str]) -> Int64Array:
    """Return a row for each of `PRIVATE_NETWORKS` and `networks`, which are in CIDR notation.

    A row holds the high and low halves of the network address, then those of the netmask.
    """
    packed = b""
    for cidr in (*PRIVATE_NETWORKS, *networks):
        network = ipaddress.ip_network(cidr, strict=False)
        packed += network.network_address.packed.rjust(6, b"\xff").rjust(16, b"\0")
        packed += network.netmask.packed.rjust(16, b"\xff")
    return np.frombuffer(packed, ">i8").astype(np.int64).reshape(-1, 4)


@inline_unsigned
def match_hex_digits(text: ByteArray, start: int) -> int:
    """Return a mask of the hexadecimal digits in the block at `start`."""
    return (
        match_byte_range(text, start, ZERO, NINE)
        | match_byte_range(text, start, LOWER_A, _LOWER_F)
        | match_byte_range(text, start, UPPER_A, _UPPER_F)
    )


@inline_unsigned
def parse_ipv4(text: ByteArray, start: int, end: int) -> int:
    """Return the span's IPv4 address as an integer, or -1 if it is not one."""
    if not 7 <= end - start <= 15:
        return -1
    separator_mask = match_bytes(text, start, (DOT,)) | -1 << (end - start)
    address = error_bits = octet_start = 0
    for _ in range(4):
        octet_end = find_lowest_bit(separator_mask)
        octet = parse_small_integer(text, start + octet_start, octet_end - octet_start)
        address, error_bits = address << 8 | octet, error_bits | octet >> 8
        octet_start, separator_mask = octet_end + 1, separator_mask & (separator_mask - 1)
    return -1 if error_bits or start + octet_start != end + 1 else address


@inline_unsigned
def _parse_hex_group(text: ByteArray, start: int, length: int) -> int:
    """Return the value of `length` bytes, at most four, which must be hexadecimal digits."""
    digits = swap_bytes(load_word(text, start)) >> 32 & 0xFFFFFFFF
    digits >>= 32 - 8 * length
    nibbles = (digits & 0x0F0F0F0F) + 9 * (digits >> 6 & 0x01010101)
    pairs = (nibbles | nibbles >> 4) & 0x00FF00FF
    return (pairs | pairs >> 8) & 0xFFFF


@deferred
@inline_unsigned
def _parse_ipv6(text: ByteArray, start: int, end: int) -> Address:
    """Parse an IPv6 address, which may end in an IPv4 address. Other text is ABSENT."""
    last_group_start = find_after_last_byte(text, start, end, COLON)
    embedded_ipv4 = parse_ipv4(text, last_group_start, end)
    length = (last_group_start if embedded_ipv4 >= 0 else end) - start
    colon_mask = match_bytes(text, start, (COLON,)) & make_low_mask(length)
    if length >= 40 or make_low_mask(length) & ~(match_hex_digits(text, start) | colon_mask):
        return AddressType.ABSENT, 0, 0
    # The second colon of "::" ends an empty group, and stands for `omitted_groups` further ones.
    elision_mask = colon_mask & colon_mask << 1
    omitted_groups = 7 - count_bits(colon_mask) - (embedded_ipv4 >= 0)
    if (
        omitted_groups < -1
        or (omitted_groups and not elision_mask)
        or elision_mask & (elision_mask - 1)
    ):
        return AddressType.ABSENT, 0, 0
    high = low = group_start = 0
    shift = 112  # the bit position of the next group within the 128-bit address
    for group_end in iterate_set_bits(colon_mask | 1 << length):
        if group_end - group_start > 4:
            return AddressType.ABSENT, 0, 0
        group = _parse_hex_group(text, start + group_start, group_end - group_start) << (shift & 63)
        high |= select_branchless(shift >= 64, group, 0)
        low |= select_branchless(shift >= 64, 0, group)
        group_start = group_end + 1
        shift = shift - 16 - 16 * omitted_groups * (elision_mask >> group_end & 1)
    return AddressType.IP, high, low | max(embedded_ipv4, 0)


@inline_unsigned
def _strip_address(text: ByteArray, start: int, end: int, has_port: bool) -> Span:
    """Return the span without spaces, quotes, brackets, port and IPv6 zone id.

    `has_port` states that the last colon starts a port, even in an unbracketed IPv6 address.
    """
    while start < end and text[start] in (SPACE, QUOTE):
        start += 1
    while start < end and text[end - 1] in (SPACE, QUOTE):
        end -= 1
    port_start = find_after_last_byte(text, start, end, COLON)
    if port_start == start:
        return start, end
    if text[start] == OPEN_BRACKET:
        start, end = start + 1, find_byte(text, start, end, CLOSE_BRACKET)
    elif has_port or find_byte(text, start, end, COLON) == port_start - 1:
        end = port_start - 1
    return start, find_byte(text, start, end, PERCENT)


@inline_unsigned
def _parse_address(text: ByteArray, start: int, end: int) -> Address:
    """Parse a stripped span. It is ABSENT if empty, "-", ".", "unknown", malformed or too long."""
    ipv4 = parse_ipv4(text, start, end)
    if ipv4 >= 0:
        return AddressType.IP, 0, IPV4_MAPPED_PREFIX << 32 | ipv4
    has_valid_length = 0 < end - start <= _MAX_HOST_NAME_BYTES
    if not has_valid_length or load_prefix_word(text, start, end) in (DASH, DOT, _UNKNOWN_WORD):
        return AddressType.ABSENT, 0, 0
    span_mask = make_low_mask(end - start)
    if find_byte(text, start, end, COLON) < end:
        return _parse_ipv6(text, start, end)
    other_mask = span_mask & ~match_byte_range(text, start, DOT, COLON)
    numeric_suffix_mask = span_mask & ~make_low_mask(find_highest_bit(other_mask | 1))
    if count_bits(match_bytes(text, start, (DOT,)) & numeric_suffix_mask) >= 3:
        return AddressType.ABSENT, 0, 0  # a truncated client, joined to the next line's address
    return AddressType.HOST_NAME, 0, 0


@inline_unsigned
def is_trusted_address(
    text: ByteArray, start: int, end: int, address: Address, network_table: Int64Array
) -> bool:
    """Return whether `address`, parsed from the span, is in `network_table` or a local name."""
    address_type, high, low = address
    if address_type != AddressType.IP:
        return end - start <= 9 and load_prefix_word(text, start, end) in _LOCAL_HOST_PREFIXES
    is_trusted = False
    for index in range(len(network_table)):
        matches_high = high & network_table[index, 2] == network_table[index, 0]
        is_trusted |= matches_high & (low & network_table[index, 3] == network_table[index, 1])
    return is_trusted


@inline_unsigned
def find_forwarded_address(
    text: ByteArray, record: LineRecord, network_table: Int64Array
) -> Address:
    """Return the left-most IP address of FORWARDED_FOR that is not trusted, or an ABSENT address.

    If it differs from the client, the client is an untrusted proxy or has forged the header.
    """
    offset, field_end = get_field_value(text, record, Field.FORWARDED_FOR)
    while offset < field_end:
        entry_end = find_byte(text, offset, field_end, COMMA)
        start, end = _strip_address(text, offset, entry_end, False)
        address = _parse_address(text, start, end)
        if address[0] == AddressType.IP and not is_trusted_address(
            text, start, end, address, network_table
        ):
            return address
        offset = entry_end + 1
    return AddressType.ABSENT, 0, 0


@inline_unsigned
def resolve_client_address(
    text: ByteArray, record: LineRecord, network_table: Int64Array
) -> Address:
    """Return the client's address, and store its span as the record's CLIENT field.

    The candidates are the entries of REAL_CLIENT if it has an IP address, and otherwise those of
    FORWARDED_FOR followed by CLIENT. The client is the right-most candidate that is not trusted,
    or else the left-most one. Only CLIENT may supply a host name.
    """
    client: Address = (AddressType.ABSENT, 0, 0)
    client_start, client_end = 0, 0
    for field in (Field.REAL_CLIENT, Field.FORWARDED_FOR, Field.CLIENT):
        offset, field_end = get_field_value(text, record, field)
        while offset < field_end:
            entry_end = find_byte(text, offset, field_end, COMMA)
            has_port = field == Field.CLIENT and record.style & Style.CLIENT_HAS_PORT > 0
            start, end = _strip_address(text, offset, entry_end, has_port)
            address = _parse_address(text, start, end)
            offset = entry_end + 1
            if address[0] == AddressType.ABSENT or (
                address[0] == AddressType.HOST_NAME and field != Field.CLIENT
            ):
                continue
            if client[0] == AddressType.ABSENT or not is_trusted_address(
                text, start, end, address, network_table
            ):
                client, client_start, client_end = address, start, end
        if field == Field.REAL_CLIENT and client[0] != AddressType.ABSENT:
            break
    set_field_span(record, Field.CLIENT, client_start, client_end)
    return client
