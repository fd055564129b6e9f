"""Classifies URLs by built-in keywords and by the glob patterns of `[pages]`.

Each `classify_` function returns a `Reason` value, which is PAGE_VIEW if no keyword matches.
LOGIN_ATTEMPT and COMMENT_FORM identify the targets of those forms, and apply only to a POST.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from graphmine_stream.datatypes.line_outcomes import Reason
from graphmine_stream.datatypes.page_names import normalize_path
from graphmine_stream.jit.decorators import inline_unsigned
from graphmine_stream.jit.intrinsics import BLOCK_BYTES, find_highest_bit, match_bytes
from graphmine_stream.parsing.settings import PageSettings
from graphmine_stream.primitives.array_types import NONE, ByteArray, Int64Array
from graphmine_stream.primitives.byte_spans import (
    AMPERSAND,
    ASTERISK,
    DOT,
    EQUALS,
    LOWER_CASE_MASK,
    SEMICOLON,
    SLASH,
    Span,
    find_after_last_byte,
    find_byte,
)
from graphmine_stream.primitives.hashing import (
    build_keyword_table,
    find_hash_slot,
    hash_text,
    to_padded_array,
)


class _UrlPart(IntEnum):
    """Where in a URL a keyword applies. The value is mixed into the keyword's hash seed."""

    EXTENSION = 0
    FIRST_SEGMENT = 1
    LAST_SEGMENT = 2
    PARAMETER = 3


COMMENT_FORM = 62
"""A temporary value of a line's `reason`: it is a POST to the target of a comment form."""

PROBE_NAME, BEACON_NAME = 60, 61
"""Mark a last segment that health checks or beacons use, but that a page may have too."""

_MAX_EXTENSION_BYTES = 16
_KEYWORDS = {
    (_UrlPart.EXTENSION, Reason.ASSET): """
        css scss less js mjs cjs map wasm webmanifest appcache swf class jar
        png jpg jpeg jpe gif webp avif svg svgz ico cur bmp tif tiff heic jxl apng xbm
        woff woff2 ttf otf eot
        mp3 mp4 m4a m4v m4s m3u8 mpd ts vtt srt webm ogg ogv oga opus flac aac wav mov avi wmv
        mpg mpeg mkv flv glb gltf
        pdf txt log csv ics doc docx xls xlsx ppt pptx odt epub ps eps
        zip gz tgz bz2 xz zst tar rar 7z exe msi dmg pkg deb rpm apk iso bin gem whl""",
    (_UrlPart.EXTENSION, Reason.FEED): "rss atom rdf xml xsl opml",
    (_UrlPart.EXTENSION, Reason.API): "json jsonp geojson axd asmx svc data rsc",
    (
        _UrlPart.FIRST_SEGMENT,
        Reason.ASSET,
    ): "_next _nuxt _astro _image .well-known cdn-cgi wp-includes",
    (_UrlPart.FIRST_SEGMENT, Reason.API): """
        api ajax wp-json jsonapi socket.io sockjs actuator _vercel _ah __webpack_hmr
        _health _healthz _ping _status __heartbeat__ __lbheartbeat__ graphmine-beacon
        healthz readyz livez healthcheck health-check server-status nginx_status""",
    (_UrlPart.LAST_SEGMENT, Reason.FEED): "feed rss rss2 atom feed.php rss.php",
    (_UrlPart.LAST_SEGMENT, Reason.ASSET): """
        load.php load-styles.php load-scripts.php css.php js.php style.php styles.php
        javascript.php thumb.php timthumb.php phpthumb.php captcha.php opensearch_desc.php""",
    (_UrlPart.LAST_SEGMENT, Reason.API): """
        graphql admin-ajax.php wp-cron.php xmlrpc.php speculation-rules api.php ajax.php cron.php
        matomo.php piwik.php beacon.php pixel.php sendbeacon ping.php heartbeat.php
        _beacon _track _collect""",
    (_UrlPart.LAST_SEGMENT, PROBE_NAME): """
        track tracking event events log analytics
        health ping heartbeat keepalive status up alive live liveness ready readiness
        healthz readyz livez healthcheck health-check health_check health.php""",
    (_UrlPart.LAST_SEGMENT, BEACON_NAME): "collect beacon pixel hit telemetry rum",
    (_UrlPart.LAST_SEGMENT, Reason.LOGIN_ATTEMPT): """
        wp-login.php login login.php login.aspx login.jsp login.html logon signin sign-in sign_in
        log-in login_check j_security_check""",
    (_UrlPart.LAST_SEGMENT, COMMENT_FORM): """
        wp-comments-post.php mt-comments.cgi comment.php comments.php comment comments add-comment
        add_comment addcomment postcomment post-comment trackback wp-trackback.php""",
    (_UrlPart.PARAMETER, Reason.FEED): "feed flav",
    (_UrlPart.PARAMETER, Reason.ASSET): "parentorigin parent_origin",  # passed to a frame
    (_UrlPart.PARAMETER, Reason.API): """
        _rsc _data wc-ajax rest_route idsite gtm utmwv aqb rt.start sentry_key ddsource""",
}


class RuleType(IntEnum):
    """The `[pages]` setting that a rule comes from."""

    INCLUDE = 0
    EXCLUDE = 1
    GOAL = 2
    KEEP_QUERY = 3


class PageRules(NamedTuple):
    """The built-in keywords and the configured rules, as arrays that a kernel can read."""

    keyword_table: Int64Array  # a hash table from keywords to reasons
    seed: int
    rule_text: ByteArray  # all rules, concatenated
    rule_spans: Int64Array  # one row per rule: its RuleType, then its start and end in `rule_text`
    # One row per alias: its offset in `rule_text`, whether it has a `*`, and the lengths of the
    # four texts there: the alias before and after the `*`, and then likewise its page.
    alias_spans: Int64Array


def compile_page_rules(settings: PageSettings, seed: int) -> PageRules:
    """Build the tables for `settings`, normalizing the rules as page names are normalized."""
    keywords: dict[tuple[int, tuple[str, ...]], tuple[int, ...]] = {
        (seed ^ part, ("." * (part == _UrlPart.EXTENSION) + keyword,)): (reason,)
        for (part, reason), keyword_list in _KEYWORDS.items()
        for keyword in keyword_list.split()
    }
    rules_by_type = {
        RuleType.INCLUDE: [*map(normalize_path, settings.include)],
        RuleType.EXCLUDE: [*map(normalize_path, settings.exclude)],
        RuleType.GOAL: [
            f"{method} {normalize_path(path)}" for method, path in map(str.split, settings.goals)
        ],
        RuleType.KEEP_QUERY: sorted({*map(normalize_path, settings.keep_query)}),
    }
    rule_text, rule_spans = "", []
    for rule_type, rules in rules_by_type.items():
        for rule in rules:
            rule_spans.append((rule_type, len(rule_text), len(rule_text) + len(rule)))
            rule_text += rule
    alias_spans = []
    for alias, page in settings.aliases.items():
        parts = [
            part for path in (alias, page) for part in normalize_path(path).partition("*")[::2]
        ]
        alias_spans.append((len(rule_text), "*" in alias, *map(len, parts)))
        rule_text += "".join(parts)
    return PageRules(
        build_keyword_table(keywords),
        seed,
        to_padded_array(rule_text.encode()),
        np.array(rule_spans, np.int64).reshape(-1, 3),
        np.array(alias_spans, np.int64).reshape(-1, 6),
    )


@inline_unsigned
def _look_up_keyword(
    rules: PageRules, part: _UrlPart, text: ByteArray, start: int, end: int
) -> int:
    keyword_hash = hash_text(text, start, end, rules.seed ^ part, LOWER_CASE_MASK)
    return int(rules.keyword_table[find_hash_slot(rules.keyword_table, keyword_hash), 1])


@inline_unsigned
def find_last_segment(text: ByteArray, start: int, end: int) -> Span:
    """Return the last segment of a path, without a trailing slash or `;parameters`."""
    end -= start < end and text[end - 1] == SLASH
    start = find_after_last_byte(text, start, end, SLASH)
    return start, find_byte(text, start, end, SEMICOLON)


@inline_unsigned
def classify_last_segment(rules: PageRules, text: ByteArray, segment: Span) -> int:
    """Classify a span that `find_last_segment` returned."""
    return _look_up_keyword(rules, _UrlPart.LAST_SEGMENT, text, segment[0], segment[1])


@inline_unsigned
def find_extension(text: ByteArray, path: Span) -> Span:
    """Return the suffix of `path` that starts at the last dot of its last segment.

    If there is no such dot, the result is some suffix that does not start with a dot, and so
    matches no extension keyword.
    """
    start, end = path
    if find_byte(text, start, end, SEMICOLON) < end:
        end = find_byte(text, find_after_last_byte(text, start, end, SLASH), end, SEMICOLON)
    length = BLOCK_BYTES - find_highest_bit(match_bytes(text, end - BLOCK_BYTES, (DOT, SLASH)))
    return end - min(length, end - start, _MAX_EXTENSION_BYTES), end


@inline_unsigned
def classify_extension(rules: PageRules, text: ByteArray, extension: Span) -> int:
    """Classify a span that `find_extension` returned."""
    return _look_up_keyword(rules, _UrlPart.EXTENSION, text, extension[0], extension[1])


@inline_unsigned
def classify_first_segment(rules: PageRules, text: ByteArray, path: Span) -> int:
    """Classify `path` by the text between its first two slashes."""
    start, end = min(path[0] + 1, path[1]), path[1]
    segment_end = find_byte(text, start, end, SLASH)
    return _look_up_keyword(rules, _UrlPart.FIRST_SEGMENT, text, start, segment_end)


@inline_unsigned
def classify_query(rules: PageRules, text: ByteArray, query: Span) -> int:
    """Classify `query` by its first parameter whose name is a keyword."""
    offset, end = query
    reason = Reason.PAGE_VIEW.value
    while offset < end and reason == Reason.PAGE_VIEW:
        parameter_end = find_byte(text, offset, end, AMPERSAND)
        name_end = find_byte(text, offset, parameter_end, EQUALS)
        reason = _look_up_keyword(rules, _UrlPart.PARAMETER, text, offset, name_end)
        offset = parameter_end + 1
    return reason


@inline_unsigned
def _matches_glob(
    pattern: ByteArray, offset: int, pattern_end: int, text: ByteArray, start: int, end: int
) -> bool:
    """Return whether `pattern[offset:pattern_end]` matches all of `text[start:end]`.

    `*` matches any text. A mismatch backtracks only to the most recent `*`.
    """
    backtrack_offset = backtrack_start = NONE
    while start < end:
        if offset < pattern_end and pattern[offset] == ASTERISK:
            offset += 1
            backtrack_offset, backtrack_start = offset, start
        elif offset < pattern_end and pattern[offset] == text[start]:
            offset, start = offset + 1, start + 1
        elif backtrack_offset == NONE:
            return False
        else:
            backtrack_start += 1
            offset, start = backtrack_offset, backtrack_start
    while offset < pattern_end and pattern[offset] == ASTERISK:
        offset += 1
    return offset == pattern_end


@inline_unsigned
def find_matching_rule(
    rules: PageRules, rule_type: RuleType, text: ByteArray, start: int, end: int
) -> int:
    """Return the index of the first rule of `rule_type` that matches `text[start:end]`, or NONE."""
    spans = rules.rule_spans
    for index in range(len(spans)):
        if spans[index, 0] != rule_type:
            continue
        if _matches_glob(rules.rule_text, spans[index, 1], spans[index, 2], text, start, end):
            return index
    return NONE
