"""The outcome of parsing a line: page view, skipped or rejected, with a reason.

The verdict and reason strings are metric label values and `check --json` values, so they must
not change.
"""

from collections import Counter
from enum import IntEnum

type Outcome = tuple[str, str]
"""(verdict, reason). The reason of a page view is the empty string."""

SKIP_REASONS = frozendict(
    {
        "comment": "a comment or header line",
        "no_request": "the client sent no HTTP request for a path",
        "method": "the method is not GET and the request matches no goal",
        "status": "the status is not 2xx or 304",
        "asset": "an image, script, style, font, download or frame",
        "feed": "a feed or sitemap",
        "api": "an API call, a fetch by a script, a beacon or a health check",
        "excluded": "matches pages.exclude",
        "long_page": "the page name exceeds 2,048 bytes",
        "robots_txt": "a request for /robots.txt",
        "login_attempt": "a failed login",
        "prefetch": "marked as a prefetch; counted as a page view once it is used",
        "bot": "the user agent is a listed bot or is not a browser",
        "no_agent": "the user agent is empty, which a browser's never is",
        "no_client": "the client address is missing, or is malformed as in a truncated line",
        "excluded_visitor": "matches log.exclude_agents or log.exclude_clients",
        "framework_fetch": "a Next.js navigation or prefetch; the log does not show which",
    }
)
"""The description of each reason for which a well-formed line is not a page view."""

REJECT_REASONS = frozendict(
    {
        "unknown_format": "no format matches",
        "cut_off": "the line ends before its format does",
        "split_line": "the envelope contains only part of a line",
        "bad_json": "the JSON is malformed or incomplete",
        "missing_field": "the record lacks a known key for the time, target or status",
        "bad_time": "the timestamp or its zone is malformed, ambiguous, or outside 1970 to 2099",
        "bad_status": "the status is not a number",
        "too_long": "the line exceeds 64 KiB",
        "binary_message": "the Kafka message is Avro or another encoding that needs a schema",
        "joined_lines": "a truncated line is joined to the next one",
        "bad_method": "the request succeeded, but its method is empty or not an HTTP method",
    }
)
"""The description of each reason for which a line cannot be parsed."""

OUTCOMES: tuple[Outcome, ...] = (
    ("page_view", ""),
    *(("skipped", reason) for reason in SKIP_REASONS),
    *(("rejected", reason) for reason in REJECT_REASONS),
)


class Reason(IntEnum):
    """The outcome code that kernels store for a line: an index into `OUTCOMES`."""

    PAGE_VIEW = 0  # kernels rely on this being zero
    COMMENT = 1
    NO_REQUEST = 2
    WRONG_METHOD = 3
    WRONG_STATUS = 4
    ASSET = 5
    FEED = 6
    API = 7
    EXCLUDED = 8
    LONG_PAGE = 9
    ROBOTS_TXT = 10
    LOGIN_ATTEMPT = 11
    PREFETCH = 12
    BOT = 13
    NO_AGENT = 14
    NO_CLIENT = 15
    EXCLUDED_VISITOR = 16
    FRAMEWORK_FETCH = 17
    UNKNOWN_FORMAT = 18
    CUT_OFF = 19
    SPLIT_LINE = 20
    BAD_JSON = 21
    MISSING_FIELD = 22
    BAD_TIME = 23
    BAD_STATUS = 24
    TOO_LONG = 25
    BINARY_MESSAGE = 26
    JOINED_LINES = 27
    BAD_METHOD = 28


BINARY_MESSAGE_LINE = b"\x7fbinary\x7f"
"""Stands for a message that cannot be decoded. The parser rejects it as BINARY_MESSAGE."""

_MIN_PARSED_FRACTION = 0.1
CUSTOM_FORMAT_ADVICE = "log.format or --log-format accepts your server's format string verbatim"
_ADVICE_BY_REASON = {
    "binary_message": "Make the producer write text, JSON or otlp_proto",
    "bad_json": "Each line must be one complete JSON object",
    "missing_field": "If they describe requests, log.format can map their keys or columns",
    "bad_time": (
        "Times must be in ISO 8601, Common Log Format or Unix time; if their zone is logged by "
        "name, set log.timezone"
    ),
    "split_line": "Make the shipper join partial lines",
    "too_long": "Lines must end in a line feed",
}
_DEFAULT_ADVICE = f"`graphmine-stream check` shows where they stop matching; {CUSTOM_FORMAT_ADVICE}"


def describe_parse_failure(
    line_counts: Counter[Outcome], advice: str = _DEFAULT_ADVICE
) -> str | None:
    """Return an error message if under 10% of the lines were parsed, and otherwise None.

    The message names the most common rejection reason and ends with `advice`, unless a log format
    cannot help. Comment lines are not counted.
    """
    rejected_counts = Counter(
        {reason: count for (verdict, reason), count in line_counts.items() if verdict == "rejected"}
    )
    line_count = line_counts.total() - line_counts["skipped", "comment"]
    if line_count - rejected_counts.total() >= _MIN_PARSED_FRACTION * line_count:
        return None
    reason = rejected_counts.most_common(1)[0][0]
    return (
        f"{rejected_counts.total():,} of {line_count:,} lines were rejected, mostly as {reason} "
        f"({REJECT_REASONS[reason]}). {_ADVICE_BY_REASON.get(reason, advice)}"
    )
