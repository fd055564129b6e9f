"""The JSON keys of the built-in formats and envelopes."""

from collections.abc import Collection, Mapping

from graphmine_stream.parsing.formats.variables import (
    NGINX_VARIABLES,
    REQUEST_HEADERS,
    RESPONSE_HEADERS,
)
from graphmine_stream.parsing.line_record import Field, Style

KeysByField = Mapping[Field, list[str]]
"""The keys of each field, in order of preference. A dot matches nesting or a literal dot."""


def _define_keys(
    key_lists: Mapping[Field, str], header_prefix: str = "", response_prefix: str = ""
) -> KeysByField:
    """Split the space-separated `key_lists`.

    With `header_prefix` and `response_prefix`, the format's prefixes for request and response
    headers, add the keys of the standard headers at a lower preference.
    """
    keys: dict[Field, list[str]] = {}
    for prefix, headers in ((header_prefix, REQUEST_HEADERS), (response_prefix, RESPONSE_HEADERS)):
        for field, header_names in headers.items() if prefix else ():
            keys[field] = [prefix + name for name in header_names.split()]
    for field, key_list in key_lists.items():
        keys[field] = [*key_list.split(), *keys.get(field, ())]
    return keys


def _add_spellings(keys: KeysByField) -> KeysByField:
    """Add `userAgent` and `user-agent` for each key such as `user_agent`."""
    return {
        field: [
            *dict.fromkeys(
                key.replace("_", separator) for key in field_keys for separator in ("_", "", "-")
            )
        ]
        for field, field_keys in keys.items()
    }


JSON_PRESETS: dict[str, KeysByField] = {
    "kong": _define_keys(
        {
            Field.TIME: "started_at",
            Field.METHOD: "request.method",
            Field.HOST: "request.headers.host",
            Field.TARGET: "request.url",
            Field.STATUS: "response.status",
            Field.RESPONSE_BYTES: "response.size",
            Field.DURATION_MS: "latencies.request",
        },
        header_prefix="request.headers.",
        response_prefix="response.headers.",
    ),
    "caddy": _define_keys(
        {
            Field.CLIENT: "request.client_ip request.remote_ip request.remote_addr",
            Field.TIME: "ts",
            Field.METHOD: "request.method",
            Field.HOST: "request.host",
            Field.TARGET: "request.uri",
            Field.RESPONSE_BYTES: "size",
            Field.DURATION: "duration",
        },
        header_prefix="request.headers.",
        response_prefix="resp_headers.",
    ),
    "traefik-json": _define_keys(
        {
            Field.CLIENT: "ClientHost ClientAddr",
            Field.TIME: "StartUTC StartLocal",
            Field.METHOD: "RequestMethod",
            Field.HOST: "RequestHost",
            Field.TARGET: "RequestPath",
            Field.STATUS: "DownstreamStatus",
            Field.RESPONSE_BYTES: "DownstreamContentSize",
            Field.DURATION: "Duration",
        },
        header_prefix="request_",
        response_prefix="downstream_",
    ),
    "cloudflare": _define_keys(
        {
            Field.CLIENT: "ClientIP",
            Field.TIME: "EdgeStartTimestamp EdgeEndTimestamp",
            Field.METHOD: "ClientRequestMethod",
            Field.HOST: "ClientRequestHost",
            Field.TARGET: "ClientRequestURI ClientRequestPath",
            Field.STATUS: "EdgeResponseStatus",
            Field.REFERRER: "ClientRequestReferer",
            Field.USER_AGENT: "ClientRequestUserAgent",
            Field.CONTENT_TYPE: "EdgeResponseContentType",
            Field.RESPONSE_BYTES: "EdgeResponseBodyBytes EdgeResponseBytes",
            Field.DURATION_MS: "EdgeTimeToFirstByteMs OriginResponseDurationMs",
            Field.COUNTRY: "ClientCountry",
        },
        header_prefix="RequestHeaders.",
        response_prefix="ResponseHeaders.",
    ),
    "cloudfront-json": _define_keys(
        {
            Field.CLIENT: "c-ip",
            Field.FORWARDED_FOR: "x-forwarded-for",
            Field.DATE: "date",
            Field.TIME: "time",
            Field.METHOD: "cs-method",
            Field.HOST: "x-host-header cs(Host)",
            Field.TARGET: "cs-uri-stem",
            Field.QUERY: "cs-uri-query",
            Field.STATUS: "sc-status",
            Field.REFERRER: "cs(Referer)",
            Field.USER_AGENT: "cs(User-Agent)",
            Field.CONTENT_TYPE: "sc-content-type",
            Field.RESPONSE_BYTES: "sc-bytes",
            Field.DURATION_S: "time-taken",
            Field.COUNTRY: "c-country",
        }
    ),
    "ecs": _define_keys(
        {
            Field.CLIENT: "client.ip client.address source.ip source.address",
            Field.METHOD: "http.request.method",
            Field.HOST: "url.domain destination.domain",
            Field.TARGET: "url.original url.path url.full",
            Field.QUERY: "url.query",
            Field.STATUS: "http.response.status_code",
            Field.REFERRER: "http.request.referrer",
            Field.USER_AGENT: "user_agent.original",
            Field.CONTENT_TYPE: "http.response.mime_type",
            Field.RESPONSE_BYTES: "http.response.body.bytes http.response.bytes",
            Field.DURATION_NS: "event.duration",
            Field.COUNTRY: "client.geo.country_iso_code source.geo.country_iso_code",
        },
        header_prefix="http.request.headers.",
        response_prefix="http.response.headers.",
    ),
    "google-cloud": _define_keys(
        {
            Field.CLIENT: "httpRequest.remoteIp",
            Field.METHOD: "httpRequest.requestMethod",
            Field.TARGET: "httpRequest.requestUrl",
            Field.STATUS: "httpRequest.status",
            Field.REFERRER: "httpRequest.referer",
            Field.USER_AGENT: "httpRequest.userAgent",
            Field.RESPONSE_BYTES: "httpRequest.responseSize",
            Field.DURATION_S: "httpRequest.latency",
        }
    ),
    "azure-application-gateway": _define_keys(
        {
            Field.CLIENT: "properties.clientIp",
            Field.METHOD: "properties.httpMethod",
            Field.HOST: "properties.originalHost originalHost",
            Field.TARGET: "properties.originalRequestUriWithArgs originalRequestUriWithArgs",
            Field.STATUS: "properties.httpStatus",
            Field.USER_AGENT: "properties.userAgent",
            Field.RESPONSE_BYTES: "properties.sentBytes sentBytes",
            Field.DURATION_S: "properties.timeTaken",
        }
    ),
    "azure-front-door": _define_keys(
        {
            Field.CLIENT: "properties.clientIp",
            Field.METHOD: "properties.httpMethod",
            Field.TARGET: "properties.requestUri",
            Field.STATUS: "properties.httpStatusCode",
            Field.REFERRER: "properties.referer properties.referrer",
            Field.USER_AGENT: "properties.userAgent",
            Field.RESPONSE_BYTES: "properties.responseBytes",
            Field.DURATION_S: "properties.timeTaken",
            Field.COUNTRY: "properties.clientCountry",
        }
    ),
    "akamai": _define_keys(
        {
            Field.CLIENT: "cliIP",
            Field.TIME: "reqTimeSec",
            Field.METHOD: "reqMethod",
            Field.HOST: "reqHost",
            Field.TARGET: "reqPath",
            Field.QUERY: "queryStr",
            Field.CONTENT_TYPE: "rspContentType",
            Field.DURATION_MS: "turnAroundTimeMSec",
        }
    ),
    "vercel": _define_keys(
        {
            Field.CLIENT: "proxy.clientIp",
            Field.TIME: "proxy.timestamp",
            Field.METHOD: "proxy.method",
            Field.HOST: "proxy.host",
            Field.TARGET: "proxy.path",
            Field.STATUS: "proxy.statusCode",
            Field.REFERRER: "proxy.referer",
            Field.USER_AGENT: "proxy.userAgent",
            Field.RESPONSE_BYTES: "proxy.responseByteSize",
        }
    ),
    "envoy-json": _define_keys({Field.TARGET: "x-envoy-origin-path x-envoy-original-path"}),
    # `host` and `status` are left to `json`, as a shipper may use them for its machine and a level.
    "nginx-json": _define_keys(
        {**NGINX_VARIABLES, Field.HOST: "http_host server_name", Field.STATUS: ""}
    ),
    # The keys of Envoy, Fastly, application frameworks and the shippers' own parsers.
    "json": _add_spellings(
        _define_keys(
            {
                Field.CLIENT: (
                    "client_ip remote_ip remote_addr remote_address client_address source_ip "
                    "src_ip ip_address downstream_remote_address req.remote_address remote_host "
                    "network.client.ip http.client_ip client_addr visitor_ip ip_addr "
                    "remote client ip"
                ),
                Field.FORWARDED_FOR: "x_forwarded_for forwarded_for xff x_real_ip",
                Field.TIME: "start_time time time_stamp date_time time_local",
                Field.DATE: "date",
                Field.METHOD: "method http_method request_method req.method http_verb verb",
                Field.HOST: "authority :authority vhost request_host req.headers.host",
                Field.TARGET: (
                    "request request_line request_uri request_url url uri req.url http.url "
                    "http.target page_url request_path uri_path url_path path page req"
                ),
                Field.QUERY: "query request_query query_string",
                Field.STATUS: (
                    "http.status_code status status_code response_code response_status "
                    "http_status http_status_code res.status_code response code"
                ),
                Field.REFERRER: "referer referrer",
                Field.USER_AGENT: "user_agent agent ua http_agent user_agent_string",
                Field.PURPOSE: "sec_purpose",
                Field.DESTINATION: "sec_fetch_dest",
                Field.FETCH_MODE: "sec_fetch_mode",
                Field.CONTENT_TYPE: "response_content_type",
                Field.RESPONSE_BYTES: "bytes_sent bytes response_size response_body_size size",
                Field.DURATION: "duration",
                Field.DURATION_S: "reqtime",
                Field.DURATION_MS: "duration_ms",
                Field.COUNTRY: "country_code country",
                Field.AMBIGUOUS_HOST: "host",
                Field.SHIPPER_MARKER: (
                    "source_type @version file agent.type input.type ecs.version ddsource "
                    "facility appname procid"
                ),
            }
        )
    ),
    # After `json`, so that a logged `path` takes precedence over the route that it matched.
    "aws-api-gateway": _define_keys(
        {
            Field.HOST: "domainName",
            Field.TARGET: "path resourcePath routeKey",
            Field.RESPONSE_BYTES: "responseLength",
            Field.DURATION_MS: "responseLatency",
        }
    ),
}
ENVELOPE_KEYS = _define_keys(
    {
        Field.MESSAGE: (
            "event.original message log body stringValue short_message line json log_processed "
            "payload textPayload jsonPayload value @message _raw result._raw _source"
        ),
        # The last keys are a duration in some logs, so any other time takes precedence.
        Field.ENVELOPE_TIME: (
            "@timestamp timeUnixNano timestamp time _time observedTimeUnixNano TimeGenerated "
            "requestTimeEpoch requestTime t"
        ),
        Field.TIME_ZONE: "utc_offset utcOffset tz_offset tz time_zone timezone",
        Field.PARTIAL: "logtag _p partial_message _partial CONTAINER_PARTIAL_MESSAGE flags",
        Field.STREAM: "stream",
    }
)
STYLE_BY_KEY = {
    "request.headers.User-Agent": Style.MARKS_PREFETCH,
    "request_User-Agent": Style.MARKS_PREFETCH,
    "cs-uri-stem": Style.PERCENT_ENCODED | Style.UTC_TIME,
    "reqPath": Style.RELATIVE_PATH | Style.ENCODED_HEADERS,
    "request.uri": Style.DURATION_IN_S,
    "RequestPath": Style.DURATION_IN_NS,
    "start_time": Style.DURATION_IN_MS,
    **dict.fromkeys(
        (
            *("url", "url.full", "request.url", "request_url", "requesturl"),
            *("http.url", "page_url", "pageurl"),
            *("httpRequest.requestUrl", "properties.requestUri"),
        ),
        Style.HOST_IN_TARGET,
    ),
}


def select_json_presets(names: Collection[str]) -> dict[str, KeysByField]:
    """Return the presets in `names`, and the common keys of every field but the target.

    A preset need not list the keys that it shares with `json`.
    """
    presets = {name: keys for name, keys in JSON_PRESETS.items() if name in names}
    if presets:
        presets.setdefault("json", {**JSON_PRESETS["json"], Field.TARGET: []})
    return presets
