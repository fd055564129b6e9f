"""Computes the parser's visitor hash from a request's headers instead of its log line."""

import functools
import hashlib
import ipaddress

import numpy as np

from graphmine_stream.jit.decorators import kernel
from graphmine_stream.jit.entry_points import bind_entry_point
from graphmine_stream.jit.intrinsics import PADDING_BYTES
from graphmine_stream.parsing.fields.client_address import build_network_table
from graphmine_stream.parsing.settings import LogSettings
from graphmine_stream.primitives.array_types import UInt64Array
from graphmine_stream.primitives.hashing import compute_siphash

_IPV4_MAPPED_PREFIX = bytes(10) + b"\xff\xff"
_PADDING = bytes(PADDING_BYTES)


class VisitorHasher:
    """Implements the hash that docs/log-formats.md specifies. Thread-safe."""

    def __init__(self, settings: LogSettings, key: bytes) -> None:
        """`key` is the parser's. Compiles the kernel, so that no request waits for that."""
        self._key = np.frombuffer(key, "<u8").copy()
        self._uses_visitor_field = bool(settings.visitor_field)
        rows = build_network_table(settings.trusted_proxies).astype(">i8").reshape(-1, 2, 2)
        self._trusted_networks = [
            (int.from_bytes(network.tobytes()), int.from_bytes(mask.tobytes()))
            for network, mask in rows
        ]
        self._hash_text = bind_entry_point(_hash_padded_text, self._key, _PADDING)

    def hash_visitor(
        self, forwarded_for: str, user_agent: str, host: str, visitor_field: str = ""
    ) -> int:
        """Return the visitor hash of a request.

        Args:
            forwarded_for: X-Forwarded-For, with the proxy's own peer as its last address.
            user_agent: The header's value.
            host: As the log's page names have it; empty if they have none.
            visitor_field: The value of `log.visitor_field`, if the request has one.
        """
        if visitor_field and self._uses_visitor_field:
            identity = _encode_header(visitor_field) + b"\t"
        else:
            identity = _digest_agent(user_agent) + self._select_client(forwarded_for)
        text = identity + _encode_header(host) + _PADDING
        return int(self._hash_text(self._key, text))

    def _select_client(self, forwarded_for: str) -> bytes:
        """Return the right-most address that is not trusted, or else the left-most one."""
        if "," not in forwarded_for:
            return _pack_address(forwarded_for)
        client = b""
        for address in filter(None, map(_pack_address, reversed(forwarded_for.split(",")))):
            client, number = address, int.from_bytes(address)
            if not any(number & mask == network for network, mask in self._trusted_networks):
                break
        return client


def _encode_header(value: str) -> bytes:
    return value.encode(errors="surrogateescape")


@functools.lru_cache(4_096)
def _digest_agent(user_agent: str) -> bytes:
    return hashlib.sha256(_encode_header(user_agent)).digest()[:8]


def _pack_address(text: str) -> bytes:
    """Return the 16 bytes of an address, which may have a port; nothing if it is invalid."""
    text = text.strip()
    try:
        if text.count(":") > 1:
            return ipaddress.IPv6Address(text.removeprefix("[").partition("]")[0]).packed
        octets = bytes(map(int, text.partition(":")[0].split(".")))  # faster than `ipaddress`
    except ValueError:
        return b""
    return _IPV4_MAPPED_PREFIX + octets if len(octets) == 4 else b""


@kernel
def _hash_padded_text(key: UInt64Array, text: bytes) -> np.uint64:
    return compute_siphash(key, np.frombuffer(text, np.uint8), 0, len(text) - PADDING_BYTES)
