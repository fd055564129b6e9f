"""The field and token shape of each template variable. Every format uses nginx's variable names.

The names are part of the stored state and of the output of `check`, so they must not change.
"""

import re
from typing import NamedTuple

from graphmine_stream.parsing.line_record import Field, Style
from graphmine_stream.parsing.scanner.instructions import TokenClass, TokenForm
from graphmine_stream.parsing.settings import LogSettings


class FieldBinding(NamedTuple):
    """The field that a variable supplies. Among the variables of a field, the lowest rank wins."""

    field: Field
    rank: int = 0


class TokenShape(NamedTuple):
    """The syntax of a value, in enough detail to reject a layout early and find the value's end."""

    token_class: TokenClass = TokenClass.ANY
    prefix_pattern: str = ""  # the value's first bytes; "?" matches any byte
    word_count: int = 1  # 0 for any number of words
    is_list: bool = False  # the value continues after ", "
    token_form: TokenForm = TokenForm.ANY


REQUEST_HEADERS = {
    Field.USER_AGENT: "User-Agent",
    Field.REFERRER: "Referer Referrer",
    Field.FORWARDED_FOR: "X-Forwarded-For X-Real-Ip",
    Field.PURPOSE: "Sec-Purpose Purpose X-Sec-Purpose X-Purpose X-Moz",
    Field.DESTINATION: "Sec-Fetch-Dest",
    Field.FETCH_MODE: "Sec-Fetch-Mode",
    Field.ACCEPT: "Accept",
    Field.TURBO_REQUEST: "X-Turbo-Request-Id Turbolinks-Referrer",
    Field.TURBO_FRAME: "Turbo-Frame",
    Field.HTMX_REQUEST: "HX-Request",
    Field.HTMX_BOOSTED: "HX-Boosted HX-History-Restore-Request",
    Field.NEXT_DATA: "RSC X-Nextjs-Data",
    Field.SCRIPT_PREFETCH: (
        "Next-Router-Prefetch Next-Router-Segment-Prefetch X-Middleware-Prefetch HX-Preloaded"
    ),
    Field.COUNTRY: "CF-IPCountry CloudFront-Viewer-Country X-Vercel-IP-Country X-Country-Code",
}
"""The space-separated request headers of each field, in order of preference."""

RESPONSE_HEADERS = {
    Field.CONTENT_TYPE: "Content-Type",
    Field.CACHE_CONTROL: "Cache-Control",
    Field.SET_COOKIE: "Set-Cookie",
}


def _list_header_variables(header_names: str, *prefixes: str) -> str:
    """Return nginx's space-separated variable names for `header_names`, with each prefix."""
    suffixes = header_names.lower().replace("-", "_").split()
    return " ".join(prefix + suffix for prefix in prefixes for suffix in suffixes)


NGINX_VARIABLES = {
    **{field: _list_header_variables(names, "http_") for field, names in REQUEST_HEADERS.items()},
    **{
        field: _list_header_variables(names, "sent_http_", "upstream_http_")
        for field, names in RESPONSE_HEADERS.items()
    },
    Field.CLIENT: "remote_addr remote_addr_port realip_remote_addr",
    Field.FORWARDED_FOR: (
        "http_x_forwarded_for proxy_add_x_forwarded_for http_x_real_ip proxy_protocol_addr"
    ),
    Field.TIME: "msec time_iso8601 time_local",
    Field.METHOD: "request_method",
    Field.TARGET: "request request_uri uri document_uri",
    Field.QUERY: "args query_string",
    Field.STATUS: "status",
    Field.HOST: "host http_host server_name",
    Field.RESPONSE_BYTES: "body_bytes_sent bytes_sent",
    Field.DURATION_S: "request_time upstream_response_time",
    Field.COUNTRY: (
        "geoip_country_code geoip_city_country_code geoip2_country_code geoip2_data_country_code "
        "geoip2_data_country_iso_code "
        + _list_header_variables(REQUEST_HEADERS[Field.COUNTRY], "http_")
    ),
}
"""The space-separated variables of each field, in order of preference."""

# Variables for values that other servers log and nginx has no name for.
_EXTRA_VARIABLES = {
    Field.CLIENT: "address",
    Field.FORWARDED_FOR: "forwarded_first",
    Field.TIME: "time clock",
    Field.DATE: "date",
    Field.TARGET: "url",
    Field.HOST: "virtual_host domain",
    Field.STATUS: "first_status status_digits",
    Field.ENVELOPE_TIME: "outer_time",
    Field.DURATION_MS: "duration_ms timers",
    Field.DURATION_US: "duration_us",
    Field.PAIRS: "pairs unquoted_pairs logfmt ltsv",
}
_BINDING_BY_VARIABLE = {
    name: FieldBinding(field, rank)
    for field in Field
    for rank, name in enumerate(
        f"{NGINX_VARIABLES.get(field, '')} {_EXTRA_VARIABLES.get(field, '')}".split()
    )
}
FREE_TEXT_VARIABLES = frozenset({"text", "timers", "pairs", "unquoted_pairs"})
STYLE_BY_VARIABLE = {"remote_addr_port": Style.CLIENT_HAS_PORT, "url": Style.HOST_IN_TARGET}

_SHAPE_BY_VARIABLE = {
    "remote_addr": TokenShape(TokenClass.NAME, is_list=True),
    "remote_addr_port": TokenShape(TokenClass.NAME),
    "remote_user": TokenShape(TokenClass.USER, word_count=0),
    "http_x_forwarded_for": TokenShape(is_list=True),
    "proxy_add_x_forwarded_for": TokenShape(is_list=True),
    "forwarded_first": TokenShape(TokenClass.ADDRESS, is_list=True, token_form=TokenForm.ADDRESSES),
    "address": TokenShape(TokenClass.ADDRESS, is_list=True, token_form=TokenForm.ADDRESSES),
    "program": TokenShape(TokenClass.NAME, token_form=TokenForm.PROGRAM),
    "label": TokenShape(TokenClass.NAME, token_form=TokenForm.LABEL),
    "syslog_tag": TokenShape(TokenClass.NAME, token_form=TokenForm.SYSLOG_TAG),
    "domain": TokenShape(TokenClass.NAME, token_form=TokenForm.DOMAIN),
    "integer": TokenShape(TokenClass.DIGIT, token_form=TokenForm.INTEGER),
    "number_or_dash": TokenShape(TokenClass.DIGIT_OR_DASH),
    "status_digits": TokenShape(TokenClass.DIGIT, token_form=TokenForm.STATUS),
    "tag": TokenShape(token_form=TokenForm.TAG),
    "time_local": TokenShape(TokenClass.DIGIT, word_count=2),
    "time_iso8601": TokenShape(TokenClass.DIGIT, "????-??-"),
    "outer_time": TokenShape(TokenClass.DIGIT, "????-??-"),
    "date": TokenShape(TokenClass.DIGIT, "????-??-"),
    "clock": TokenShape(TokenClass.DIGIT, "??:??:"),
    "month": TokenShape(TokenClass.NAME, "??? "),
    "msec": TokenShape(TokenClass.DIGIT),
    "number": TokenShape(TokenClass.DIGIT),
    "status": TokenShape(TokenClass.DIGIT_OR_DASH),
    "body_bytes_sent": TokenShape(TokenClass.DIGIT_OR_DASH),
    "virtual_host": TokenShape(TokenClass.NAME),
    "name": TokenShape(TokenClass.NAME, is_list=True),
    "request": TokenShape(word_count=3),
    "http_user_agent": TokenShape(word_count=0),
    "http_cookie": TokenShape(word_count=0),
    "sent_http_content_type": TokenShape(word_count=0),
    "sent_http_cache_control": TokenShape(is_list=True),
    "sent_http_set_cookie": TokenShape(word_count=0),
    "duration_ms": TokenShape(TokenClass.DIGIT_OR_DASH),
    "request_time": TokenShape(TokenClass.DIGIT_OR_DASH),
    "timers": TokenShape(word_count=0),
    "pairs": TokenShape(word_count=0),
    "logfmt": TokenShape(token_form=TokenForm.LOGFMT),
    "ltsv": TokenShape(token_form=TokenForm.LTSV),
    "hex": TokenShape(TokenClass.ADDRESS),
    "text": TokenShape(word_count=0),
    "unquoted_pairs": TokenShape(TokenClass.UNQUOTED, word_count=0),
}


def get_token_shape(name: str) -> TokenShape:
    """Return the shape of variable `name`. The default is one word, or a list for `upstream_*`."""
    return _SHAPE_BY_VARIABLE.get(name, TokenShape(is_list=name.startswith("upstream_")))


def resolve_variable(name: str, settings: LogSettings) -> FieldBinding:
    """Return the field and rank of variable `name`. The field of an unknown name is IGNORED.

    `log.client_field` and `log.visitor_field` override the built-in meaning of a variable.
    """
    for configured_name, field in (
        (settings.client_field, Field.REAL_CLIENT),
        (settings.visitor_field, Field.VISITOR),
    ):
        if configured_name:
            variable = normalize_variable_name(configured_name)
            if name in (variable, f"http_{variable}"):
                return FieldBinding(field)
    return _BINDING_BY_VARIABLE.get(name, FieldBinding(Field.IGNORED))


def normalize_variable_name(name: str) -> str:
    """Return the nginx name: `http_x_id` for each of `$http_x_id`, `cs(X-Id)` and `%{X-Id}i`."""
    name = re.sub(r"^cs\((.*)\)$|^%\{(.*)\}i$", r"http_\1\2", name)
    name = re.sub(r"^sc\((.*)\)$", r"sent_http_\1", name)
    name = re.sub(r"^%\{(.*)\}C$", r"cookie_\1", name)
    return re.sub(r"\W", "_", name.strip("${}").lower(), flags=re.ASCII)
