"""The coded values in the columns of requests and sessions.

Checkpoints and the parsed topic store these numbers, so they must not change. The public label of
a device, a browser or a source is its member name in lower case.
"""

from enum import IntEnum

UNKNOWN_SERVER_MS = 0xFFFF
"""The server time of a line that logs none. Longer times are stored as one less than this."""

MAX_PARENT_DISTANCE = 0xFFFF
"""A page view whose referrer is more page views back than this has no parent."""

MAX_WAIT_MS = 10_000
"""A longer navigation wait that a browser reports is stored as this."""

BUCKET_COUNT = 10_000
UNKNOWN_BUCKET = 0xFFFF


class ViewFlag(IntEnum):
    """The bits in the `flags` of a request, a page view or an event."""

    EXACT = 1  # a GET whose target equals the page's name byte for byte
    PREFETCHED = 2  # a prefetch that was used
    AFTER_NON_GET = 4  # the first navigation after a request that can change state, such as a POST
    CACHEABLE = 8  # Cache-Control allows a shared cache to store the response
    SETS_COOKIE = 16
    OUTSIDE_REFERRER = 32  # the referrer is on another site
    NON_GET = 64  # the request's own method is not GET
    MARKS_PREFETCH = 128  # the line's format distinguishes prefetches from ordinary requests


class StatusClass(IntEnum):
    """The HTTP status of a page view."""

    UNKNOWN = 0
    OK = 1  # 200
    OTHER_SUCCESS = 2  # any other 2xx
    NOT_MODIFIED = 3  # 304
    REDIRECT = 4  # any other 3xx, which only a goal can have


class EventType(IntEnum):
    """A step of a session that is not a page view."""

    ERROR = 0  # a navigation that was answered with 4xx or 5xx
    REDIRECT = 1  # a navigation that was answered with a redirect
    FAILED_PREFETCH = 2  # a prefetch that was answered with a redirect, 4xx or 5xx
    UNUSED_PREFETCH = 3
    # A browser's report of how long a navigation took. PREFETCHED and CACHEABLE in its flags mean
    # that the page came from a prefetch or from the browser's cache.
    NAVIGATION_WAIT = 4


class Device(IntEnum):
    """The device class of a user agent."""

    UNKNOWN = 0
    DESKTOP = 1
    MOBILE = 2
    TABLET = 3


class Browser(IntEnum):
    """The browser family of a user agent. UNKNOWN means that no user agent was logged."""

    UNKNOWN = 0
    OTHER = 1
    CHROME = 2
    SAFARI = 3
    FIREFOX = 4
    EDGE = 5
    OPERA = 6
    SAMSUNG = 7
    IE = 8


class Source(IntEnum):
    """How a visitor reached the site."""

    UNKNOWN = 0
    DIRECT = 1
    SEARCH = 2
    SOCIAL = 3
    EMAIL = 4
    REFERRAL = 5


class AssetEvidence(IntEnum):
    """Whether a session requested an image, a script, a style sheet or a font."""

    UNKNOWN = 0
    NOT_LOADED = 1
    LOADED = 2


def compute_bucket(visitor: int) -> int:
    """Return the experiment bucket of a visitor hash, from 0 to `BUCKET_COUNT - 1`."""
    return visitor % BUCKET_COUNT


def encode_country(code: str) -> int:
    """Return the stored value of a two-letter ISO 3166 `code`, in either case."""
    return int.from_bytes(code.upper().encode("ascii"))


def decode_country(value: int) -> str | None:
    """Invert `encode_country`. Return None for 0, the unknown country."""
    return int(value).to_bytes(2).decode("ascii", "replace") if value else None
