"""Classifies one request by its method, status, headers and URL.

The user agent and the client address are not considered here; the encoder applies them.
"""

from graphmine_stream.datatypes.line_outcomes import Reason
from graphmine_stream.datatypes.requests import RequestKind
from graphmine_stream.jit.decorators import deferred, inline_unsigned
from graphmine_stream.jit.intrinsics import PADDING_BYTES, load_word, select_branchless
from graphmine_stream.parsing.classifier.beacons import (
    BEACON_STATUS,
    is_route_change,
    narrow_beacon_target,
)
from graphmine_stream.parsing.classifier.headers import (
    SCRIPT_FIELD_MASK,
    has_navigate_mode,
    is_fragment_request,
    is_marked_prefetch,
    is_script_navigation,
    load_field_prefix,
)
from graphmine_stream.parsing.classifier.next_js import (
    can_mark_script_prefetch,
    is_next_request,
    narrow_to_page,
)
from graphmine_stream.parsing.classifier.page_rules import (
    BEACON_NAME,
    COMMENT_FORM,
    PROBE_NAME,
    PageRules,
    RuleType,
    classify_extension,
    classify_first_segment,
    classify_last_segment,
    classify_query,
    find_extension,
    find_last_segment,
    find_matching_rule,
)
from graphmine_stream.parsing.fields.methods import is_known_method
from graphmine_stream.parsing.fields.request_line import MAX_METHOD_BYTES
from graphmine_stream.parsing.fields.response import parse_response_bytes
from graphmine_stream.parsing.fields.urls import MAX_PAGE_BYTES, write_normalized
from graphmine_stream.parsing.line_record import (
    NO_KIND,
    Field,
    LineRecord,
    Style,
    get_field_span,
    get_field_value,
    has_field,
)
from graphmine_stream.primitives.array_types import NONE, ByteArray
from graphmine_stream.primitives.byte_spans import (
    LOWER_CASE_MASK,
    SLASH,
    SPACE,
    encode_word,
    load_prefix_word,
)

# The scratch buffer holds "METHOD /path", with the path at a fixed offset. Goals match both parts.
_PATH_OFFSET = MAX_METHOD_BYTES + 1
SCRATCH_BYTES = _PATH_OFFSET + MAX_PAGE_BYTES + PADDING_BYTES

UNCLASSIFIED = 63
"""A temporary value of `reason`: the keywords in the URL's segments and query must decide."""

_POST = encode_word(b"POST")
_OTHER_UNSAFE_METHODS = tuple(map(encode_word, (b"PUT", b"PATCH", b"DELETE")))
_CLIENT_CLOSED_REQUEST = 499  # nginx's status if the visitor left before the response
_NO_CONTENT_STATUSES = (204, 205)  # the browser stays on its page
_MIN_PAGE_BYTES = 256  # even the compressed shell of a single-page app is larger
_MAX_BEACON_BYTES = 1024  # some formats count the response headers too
_PHP_EXTENSION = encode_word(b".php") | LOWER_CASE_MASK
_HTML_EXTENSIONS = tuple(
    encode_word(extension) | LOWER_CASE_MASK for extension in (b".html", b".htm", b".xhtml")
)
_ROBOTS_PREFIX, _TXT = encode_word(b"/robots."), encode_word(b"txt")
_DOCUMENT, _EMPTY = encode_word(b"document"), encode_word(b"empty")
_HTML_PREFIX, _APPLICATION_PREFIX = encode_word(b"text/htm"), encode_word(b"applicat")
_XHTML, _JSON, _RSS, _ATOM = map(encode_word, (b"xhtm", b"json", b"rss+", b"atom"))


@inline_unsigned
def _is_successful(record: LineRecord) -> bool:
    return bool(200 <= record.status < 300 or record.status == 304)


@inline_unsigned
def _has_content_type(text: ByteArray, record: LineRecord) -> bool:
    """Return whether a Content-Type describes the resource, and not an error or a redirect."""
    return load_field_prefix(text, record, Field.CONTENT_TYPE, 8) != 0 and _is_successful(record)


@inline_unsigned
def _classify_content_type(text: ByteArray, record: LineRecord) -> Reason:
    start, end = get_field_value(text, record, Field.CONTENT_TYPE)
    prefix = load_prefix_word(text, start, end) | LOWER_CASE_MASK
    if prefix != _APPLICATION_PREFIX:
        return Reason.PAGE_VIEW if prefix == _HTML_PREFIX else Reason.ASSET
    subtype = load_prefix_word(text, start + 12, min(start + 16, end))  # after "application/"
    if subtype in (_RSS, _ATOM):
        return Reason.FEED
    if subtype == _XHTML:
        return Reason.PAGE_VIEW
    return Reason.API if subtype == _JSON else Reason.ASSET


@deferred
@inline_unsigned
def _classify_destination(text: ByteArray, record: LineRecord) -> int:
    """Classify by request headers: PAGE_VIEW if the browser navigates, ASSET, API or UNCLASSIFIED.

    A script's navigation is UNCLASSIFIED, because the response and the URL must agree.
    """
    destination = load_field_prefix(text, record, Field.DESTINATION, 8)
    if destination == _DOCUMENT or (destination == _EMPTY and has_navigate_mode(text, record)):
        return Reason.PAGE_VIEW.value
    if is_fragment_request(text, record) or destination not in (0, _EMPTY):
        return Reason.ASSET.value
    if destination == 0 or is_marked_prefetch(text, record) or is_script_navigation(text, record):
        return UNCLASSIFIED
    return Reason.API.value


@inline_unsigned
def _classify_resource(text: ByteArray, record: LineRecord) -> int:
    """Return PAGE_VIEW, ASSET, FEED, API or UNCLASSIFIED.

    Request headers and Content-Type take precedence over the URL.
    """
    has_headers = record.field_mask & SCRIPT_FIELD_MASK
    header_reason = _classify_destination(text, record) if has_headers else UNCLASSIFIED
    is_document = header_reason == Reason.PAGE_VIEW
    if not is_document and header_reason != UNCLASSIFIED:
        return header_reason
    if _has_content_type(text, record):
        reason = _classify_content_type(text, record).value
    else:
        # Adding 0 widens the uint8 to the type of the other branches.
        reason = Reason.PAGE_VIEW.value if is_document else record.extension_reason + 0
    return reason if is_document else select_branchless(reason, reason, UNCLASSIFIED)


@inline_unsigned
def _is_smaller_than_page(text: ByteArray, record: LineRecord, name_type: int) -> bool:
    """Return whether the logged size shows that a PROBE_NAME or BEACON_NAME is not a page."""
    record.request_key = 0  # the key omits the size, so the result must not be cached
    size_start, size_end = get_field_span(record, Field.RESPONSE_BYTES)
    if (
        record.status != 200
        or not has_field(record, Field.RESPONSE_BYTES)
        or size_start == size_end
    ):
        return False
    query_start, query_end = get_field_span(record, Field.QUERY)
    is_beacon = name_type == BEACON_NAME and query_start < query_end
    return parse_response_bytes(text, record) < (
        _MAX_BEACON_BYTES if is_beacon else _MIN_PAGE_BYTES
    )


@inline_unsigned
def classify_by_keywords(text: ByteArray, record: LineRecord, rules: PageRules) -> int:
    """Return API, ASSET, FEED or PAGE_VIEW for a line that `classify_request` left UNCLASSIFIED.

    A logged Content-Type overrides a feed or asset keyword in the last segment, and an HTML
    extension overrides an API keyword in the first.
    """
    path = get_field_span(record, Field.TARGET)
    reason = classify_last_segment(rules, text, find_last_segment(text, path[0], path[1]))
    is_file = reason in (Reason.FEED.value, Reason.ASSET.value)
    if reason == Reason.API or (is_file and not _has_content_type(text, record)):
        return reason
    if reason in (PROBE_NAME, BEACON_NAME) and _is_smaller_than_page(text, record, reason):
        return Reason.API.value
    reason = classify_first_segment(rules, text, path)
    start, end = get_field_span(record, Field.EXTENSION)
    extension = load_prefix_word(text, start, end) | LOWER_CASE_MASK
    if reason and not (reason == Reason.API and extension in _HTML_EXTENSIONS):
        return reason
    if extension == _PHP_EXTENSION and not _has_content_type(text, record):
        inner_extension = find_extension(text, (path[0], start))  # as in style.css.php
        if classify_extension(rules, text, inner_extension) == Reason.ASSET:
            return Reason.ASSET.value
    return classify_query(rules, text, get_field_span(record, Field.QUERY))


@deferred
@inline_unsigned
def _classify_form_target(text: ByteArray, record: LineRecord, rules: PageRules) -> int:
    """Return LOGIN_ATTEMPT for a failed login, COMMENT_FORM for a comment, or else PAGE_VIEW.

    Status 200 means failure for a login form, which is displayed again, but success for an API.
    """
    if load_field_prefix(text, record, Field.METHOD, 8) != _POST:
        return Reason.PAGE_VIEW.value
    path = get_field_value(text, record, Field.TARGET)
    reason = classify_last_segment(rules, text, find_last_segment(text, path[0], path[1]))
    if reason not in (Reason.LOGIN_ATTEMPT.value, COMMENT_FORM):
        return Reason.PAGE_VIEW.value
    is_api = classify_first_segment(rules, text, path) == Reason.API
    if reason == COMMENT_FORM:
        return Reason.PAGE_VIEW.value if is_api else reason
    is_logged_in = record.status in (201, 204, 302, 303) or (record.status == 200 and is_api)
    return Reason.PAGE_VIEW.value if is_logged_in else reason


@deferred
@inline_unsigned
def _match_configured_rules(
    text: ByteArray, record: LineRecord, rules: PageRules, scratch: ByteArray
) -> int:
    """Return the `RuleType` that applies to the normalized path, or NONE; set `record.goal`.

    Goals take precedence, then exclusions, then inclusions. A goal requires status 2xx or 3xx.
    """
    is_double_encoded = record.style & Style.PERCENT_ENCODED > 0
    limit = _PATH_OFFSET + MAX_PAGE_BYTES
    scratch[_PATH_OFFSET] = SLASH
    path = get_field_value(text, record, Field.TARGET)
    end = write_normalized(text, path, is_double_encoded, scratch, _PATH_OFFSET, limit)
    end = max(end, _PATH_OFFSET + 1)
    method_start, method_end = get_field_value(text, record, Field.METHOD)
    scratch[_PATH_OFFSET - 1] = SPACE
    method_offset = _PATH_OFFSET - 1 - (method_end - method_start)
    for index in range(method_end - method_start):
        scratch[method_offset + index] = text[method_start + index]
    for rule_type in (RuleType.GOAL, RuleType.EXCLUDE, RuleType.INCLUDE):
        start = method_offset if rule_type == RuleType.GOAL else _PATH_OFFSET
        rule_index = find_matching_rule(rules, rule_type, scratch, start, end)
        if rule_index != NONE and (rule_type != RuleType.GOAL or 200 <= record.status < 400):
            record.goal = rule_index if rule_type == RuleType.GOAL else NONE
            return rule_type
    return NONE


@inline_unsigned
def classify_request(
    text: ByteArray, record: LineRecord, rules: PageRules, scratch: ByteArray
) -> int:
    """Return the `Reason` value of a parsed request's resource, or UNCLASSIFIED.

    `resolve_request_kind` then applies the method and the status.
    `record.extension_reason` must be set, and `scratch` must have `SCRATCH_BYTES` bytes.
    """
    is_beacon = record.status == BEACON_STATUS and narrow_beacon_target(text, record)
    is_next_page = not is_beacon and is_next_request(text, record)
    if is_next_page:
        if not can_mark_script_prefetch(record):
            return Reason.FRAMEWORK_FETCH
        narrow_to_page(text, record)
    has_rules = len(rules.rule_spans)
    rule_type = _match_configured_rules(text, record, rules, scratch) if has_rules else NONE
    if rule_type == RuleType.GOAL:
        return Reason.PAGE_VIEW
    if not record.is_get:
        form_reason = _classify_form_target(text, record, rules)
        if form_reason != Reason.PAGE_VIEW:
            return form_reason
    else:
        start, end = get_field_span(record, Field.TARGET)
        is_robots_prefix = load_word(text, start) == _ROBOTS_PREFIX
        if is_robots_prefix and load_prefix_word(text, start + 8, end) == _TXT:
            return Reason.ROBOTS_TXT
    if rule_type == RuleType.EXCLUDE:
        return Reason.EXCLUDED
    if record.status in _NO_CONTENT_STATUSES:
        return Reason.PAGE_VIEW if is_beacon else Reason.API
    if rule_type == RuleType.INCLUDE or is_next_page:
        return Reason.PAGE_VIEW
    return _classify_resource(text, record)


@inline_unsigned
def can_mark_prefetch(record: LineRecord) -> bool:
    """Return whether the line's format distinguishes prefetches from ordinary requests."""
    return bool(record.field_mask & 1 << Field.PURPOSE | record.style & Style.MARKS_PREFETCH)


@inline_unsigned
def can_confirm_prefetch(record: LineRecord) -> bool:
    """Return whether the line's format marks the prefetches of browsers or those of scripts."""
    return can_mark_prefetch(record) or has_field(record, Field.SCRIPT_PREFETCH)


@inline_unsigned
def _resolve_non_get_kind(text: ByteArray, record: LineRecord) -> int:
    """Return the kind of a request that is neither a GET, a goal nor a failed login; or NO_KIND."""
    method = load_field_prefix(text, record, Field.METHOD, 8)
    if record.reason == COMMENT_FORM:
        return RequestKind.COMMENT_POST.value
    if method == _POST and record.reason == Reason.PAGE_VIEW and record.status >= 400:
        return RequestKind.FAILED_VIEW.value if _is_answered(record) else NO_KIND
    is_unsafe = method == _POST or method in _OTHER_UNSAFE_METHODS
    has_result = record.status in (200, 201) or 300 <= record.status < 400
    return RequestKind.NON_GET.value if is_unsafe and has_result else NO_KIND


@inline_unsigned
def _is_answered(record: LineRecord) -> bool:
    """Return whether the visitor received the response of an unsuccessful request."""
    return bool(300 <= record.status < 600 and record.status != _CLIENT_CLOSED_REQUEST)


@inline_unsigned
def resolve_request_kind(text: ByteArray, record: LineRecord) -> int:
    """Return the `RequestKind` value, or NO_KIND if sessionization does not need the line.

    `record.reason` describes the resource. It is changed to WRONG_METHOD, BAD_METHOD, WRONG_STATUS,
    PREFETCH or API (a beacon) where one of those applies.
    """
    reason, kind = record.reason, NO_KIND
    if reason in (Reason.ROBOTS_TXT, Reason.LOGIN_ATTEMPT):
        is_robots_txt = reason == Reason.ROBOTS_TXT
        return (RequestKind.ROBOTS_TXT if is_robots_txt else RequestKind.LOGIN_ATTEMPT).value
    is_prefetch = is_marked_prefetch(text, record)
    if has_field(record, Field.BEACON) and (is_prefetch or not is_route_change(text, record)):
        record.reason = Reason.API.value
        if reason == Reason.PAGE_VIEW and not is_prefetch:
            kind = RequestKind.BEACON.value
    elif record.goal == NONE and not record.is_get:
        kind, record.reason = _resolve_non_get_kind(text, record), Reason.WRONG_METHOD.value
        start, end = get_field_value(text, record, Field.METHOD)
        if _is_successful(record) and not is_known_method(text, start, end):
            record.reason = Reason.BAD_METHOD.value
    elif record.goal == NONE and not _is_successful(record):
        record.reason = Reason.WRONG_STATUS.value
        if reason == Reason.PAGE_VIEW and _is_answered(record):
            kind = (RequestKind.FAILED_PREFETCH if is_prefetch else RequestKind.FAILED_VIEW).value
    elif reason == Reason.PAGE_VIEW:
        record.reason = Reason.PREFETCH if is_prefetch else Reason.PAGE_VIEW
        kind = (RequestKind.PREFETCH if is_prefetch else RequestKind.VIEW).value
    elif reason == Reason.ASSET and not is_prefetch:
        kind = RequestKind.ASSET.value
    if kind == NO_KIND and can_confirm_prefetch(record) and not is_prefetch:
        return RequestKind.FOLLOW_UP.value  # the encoder omits it if it has no referrer
    return kind
