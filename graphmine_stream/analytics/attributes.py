"""The value of each filter key in a session, as an integer code with a label."""

import numpy as np

from graphmine_stream.analytics.session_filter import ENUMS_BY_KEY
from graphmine_stream.datatypes.attributes import UNKNOWN_BUCKET, decode_country
from graphmine_stream.datatypes.hosts import compute_host_keys
from graphmine_stream.datatypes.page_names import split_host
from graphmine_stream.datatypes.sessions import ClosedSessions
from graphmine_stream.primitives.array_types import NONE, AnyArray, BoolArray
from graphmine_stream.windowing.views import WindowView

UNKNOWN_CODE = 0  # the log or the state format does not record the value
ABSENT_CODE = 1  # the session has no referrer, campaign or host
FIRST_NAME_CODE = 2  # the code of name id 0

UNKNOWN_LABEL = "unknown"
ABSENT_LABEL = "(none)"


def mark_migrated_sessions(part: ClosedSessions) -> BoolArray:
    """Return, by session, whether it is from state format 1, which has no times or events."""
    # Such a session has no bucket either, and that column is a tenth of the size of `seconds`.
    is_migrated: BoolArray = part.bucket == UNKNOWN_BUCKET
    if is_migrated.any():
        is_migrated &= part.seconds[part.offsets[:-1]] == NONE
    return is_migrated


class AttributeEncoder:
    """Encodes one `SegmentKey` for the sessions of a window.

    The code of a device, browser, source or country is its stored value. That of a referrer,
    campaign or entry page is its name id plus FIRST_NAME_CODE. A host has the code of the first
    entry page on it that the encoder sees.
    """

    def __init__(self, window: WindowView, key: str) -> None:
        self._window, self._key = window, key
        self._page_ids_by_host: dict[int, int] = {}

    def encode_sessions(self, part: ClosedSessions) -> AnyArray:
        """Return the code of each session of `part`."""
        match self._key:
            case "source":
                return part.resolve_sources(self._window.own_hosts)
            case "referrer":
                is_own = np.isin(part.referrer_host, self._window.own_hosts)
                return np.where(is_own, ABSENT_CODE, part.referrer_host + FIRST_NAME_CODE)
            case "campaign":
                codes = part.campaign + FIRST_NAME_CODE
                return np.where(mark_migrated_sessions(part), UNKNOWN_CODE, codes)
            case "entry":
                pages, group_ids = part.pages[part.offsets[:-1]], self._window.group_ids
                return (pages if group_ids is None else group_ids[pages]) + FIRST_NAME_CODE
            case "host":
                return self._encode_hosts(part.pages[part.offsets[:-1]])
            case _:
                column: AnyArray = getattr(part, self._key)
                return column

    def get_label(self, code: int) -> str:
        """Return the public text of `code`. An entry page's label begins with its host, if any."""
        if code == UNKNOWN_CODE:
            return UNKNOWN_LABEL
        if self._key in ENUMS_BY_KEY:
            return ENUMS_BY_KEY[self._key](code).name.lower()
        if self._key == "country":
            return decode_country(code) or UNKNOWN_LABEL
        if code == ABSENT_CODE:
            return ABSENT_LABEL
        host, name = split_host(self._window.names.get_string(code - FIRST_NAME_CODE))
        return (host or ABSENT_LABEL) if self._key == "host" else host + name

    def _encode_hosts(self, pages: AnyArray) -> AnyArray:
        host_keys, first_indices, indices = np.unique(
            compute_host_keys(self._window.names, pages), return_index=True, return_inverse=True
        )
        page_ids = map(
            self._page_ids_by_host.setdefault,
            host_keys.tolist(),
            pages[first_indices].tolist(),
            strict=True,
        )
        return np.fromiter(page_ids, np.int32)[indices] + FIRST_NAME_CODE
