"""Tell the name of a machine from that of a site, where a JSON key may hold either."""

from graphmine_stream.jit.decorators import inline_unsigned
from graphmine_stream.jit.intrinsics import (
    find_lowest_bit,
    make_low_mask,
    match_byte_range,
    match_bytes,
)
from graphmine_stream.primitives.array_types import ByteArray
from graphmine_stream.primitives.byte_spans import (
    DOT,
    LOWER_A,
    LOWER_Z,
    NINE,
    ZERO,
    encode_word,
    find_after_last_byte,
    load_prefix_word,
)

_LOCALHOST_PREFIX, _LOCALDOMAIN_PREFIX = encode_word(b"localhos"), encode_word(b"localdom")
_PRIVATE_DOMAINS = tuple(map(encode_word, b"internal local lan corp home".split()))
_MACHINE_ROLES = tuple(
    map(
        encode_word,
        b"""web webserve app node srv server host vm vps ip ec gke aks lb fe frontend backend edge
        proxy nginx apache cache worker prod""".split(),
    )
)


@inline_unsigned
def is_machine_name(text: ByteArray, start: int, end: int) -> bool:
    """Return whether the span is like `web`, `web-2.dc.example` or `db7.internal`.

    Such a name has no dot, has a digit and a private domain, or starts with a numbered role.
    """
    span_mask = make_low_mask(end - start)
    dot_mask = match_bytes(text, start, (DOT,)) & span_mask
    if not dot_mask:
        return load_prefix_word(text, start, end) != _LOCALHOST_PREFIX
    digit_mask = match_byte_range(text, start, ZERO, NINE) & span_mask
    domain = load_prefix_word(text, find_after_last_byte(text, start, end, DOT), end)
    if domain == _LOCALDOMAIN_PREFIX or (digit_mask != 0 and domain in _PRIVATE_DOMAINS):
        return True
    if find_lowest_bit(digit_mask) > find_lowest_bit(dot_mask) or not dot_mask & (dot_mask - 1):
        return False
    role_end = start + find_lowest_bit(~match_byte_range(text, start, LOWER_A, LOWER_Z))
    return load_prefix_word(text, start, role_end) in _MACHINE_ROLES
