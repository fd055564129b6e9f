"""A workspace that records facts about names within one session, and tests on page names.

Each use takes a new *serial* number. A fact holds if its field equals the current serial number,
so the workspace is never cleared.
"""

from enum import IntEnum

import numpy as np

from graphmine_stream.jit.decorators import inline_unsigned
from graphmine_stream.primitives.string_array import StringArray

NAME_MARK_DTYPE = np.dtype(
    [
        ("referrer_in", np.int32),  # the page is the referrer of a page view or an asset
        ("asset_in", np.int32),  # the first asset under this referrer was at `asset_second`
        ("asset_second", np.uint32),
        ("started_in", np.int32),  # the page was last loaded at `time`; one for each of two passes
        ("loaded_in", np.int32),
        ("time", np.int64),
        ("seen_in", np.int32),  # the page was viewed, while own hosts are determined
        ("own_in", np.int32),  # the host is the site's own
        ("viewed_in", np.int32),  # the page's latest view has the index `view` in the session
        ("view", np.int32),
    ],
    align=True,
)
"""One record per name id, and a last one whose content is unused."""

_TAB, _SLASH, _DOT = b"\t/."
_WWW_PREFIX = np.frombuffer(b"www.", np.uint8)


class HostMatch(IntEnum):
    """How a referring host relates to the host in a page's name."""

    UNKNOWN = 0  # the log names no host, or a placeholder such as `_`
    SAME = 1
    OTHER = 2


@inline_unsigned
def is_root_page(names: StringArray, page: int) -> bool:
    """Return whether the path of `page` is `/`."""
    last = names.start[page] + names.length[page] - 1
    return names.data[last] == _SLASH and (  # type: ignore[no-any-return]
        names.length[page] == 1 or names.data[last - 1] == _TAB
    )


@inline_unsigned
def hash_directory(names: StringArray, page: int) -> int:
    """Hash the name of `page` up to its second slash. Return 0 if it has only one."""
    result = slash_count = 0
    for offset in range(names.start[page], names.start[page] + names.length[page]):
        result = (result + names.data[offset]) * 0x2545F4914F6CDD1D
        slash_count += names.data[offset] == _SLASH
        if slash_count == 2:
            return int(result) | 1
    return 0


@inline_unsigned
def _skip_www_prefix(names: StringArray, name: int) -> int:
    """Return the offset of `name` in `names.data`, after a leading `www.`."""
    start = names.start[name]
    for index, byte in enumerate(_WWW_PREFIX):
        if index == names.length[name] or names.data[start + index] != byte:
            return int(start)
    return int(start + len(_WWW_PREFIX))


@inline_unsigned
def match_host(names: StringArray, page: int, host: int) -> HostMatch:
    """Compare `host` with the host in the name of `page`, ignoring a leading `www.` in either."""
    offset, end = _skip_www_prefix(names, page), names.start[page] + names.length[page]
    host_offset, host_end = _skip_www_prefix(names, host), names.start[host] + names.length[host]
    is_equal, has_dot = True, False
    while offset < end and names.data[offset] not in (_TAB, _SLASH):
        is_equal &= host_offset < host_end and names.data[host_offset] == names.data[offset]
        has_dot |= names.data[offset] == _DOT
        offset, host_offset = offset + 1, host_offset + 1
    if offset == end or names.data[offset] != _TAB:
        return HostMatch.UNKNOWN
    if is_equal and host_offset == host_end:
        return HostMatch.SAME
    return HostMatch.OTHER if has_dot else HostMatch.UNKNOWN
