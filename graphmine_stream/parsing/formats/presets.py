"""The built-in text formats and envelopes, which are detected without configuration.

Templates use nginx's syntax, with these additional variables:

- `$_` matches one word.
- `$name`, `$number` and `$hex` match a word that starts like a name or a number.
- `$text` extends to the next punctuation of the template, or to the end of the line.
- `$timers` is such text whose last number is the server time in milliseconds.
- `$pairs` is such text that may hold key=value pairs; `$unquoted_pairs` starts with no quote.
- `$tag`, `$program`, `$label`, `$syslog_tag`, `$domain` and `$integer` match a word that has that
  `TokenForm`.
- `$logfmt` and `$ltsv` match the first word of a record in that format.

The first layout that matches a line applies.
"""

from enum import IntEnum
from typing import NamedTuple

from graphmine_stream.parsing.line_record import Style
from graphmine_stream.parsing.scanner.instructions import Opcode


class Quoting(IntEnum):
    """What a quote at the start of a field means."""

    TEXT = 0  # it is part of the value
    FORBIDDEN = 1  # the layout does not match
    OPTIONAL = 2  # it opens a W3C string, which may contain the delimiter


class Layout(NamedTuple):
    """One variant of a text format or envelope."""

    name: str  # of the format; several layouts can share it
    template: str
    style: int = 0  # Style bits
    opcode: Opcode = Opcode.ACCEPT  # what a match of the whole template means
    quoting: Quoting = Quoting.TEXT


_REQUEST = '[$time] "$request" $status $body_bytes_sent'
_HEADERS = '"$http_referer" "$http_user_agent"'
_PURPOSE = 'purpose="$http_sec_purpose"'
_HAPROXY_CLF_SUFFIX = '$number $number "$_" "$_" "$_" $_ $_ $_ $_ $duration_ms $text'
# `$pairs` would match `_PURPOSE` too. The docs recommend that suffix, so it has its own layouts,
# which need no scan for keys.
_SUFFIX_LAYOUTS = (
    Layout("combined", f" {_HEADERS}"),
    Layout("combined", f" {_HEADERS} {_PURPOSE}"),
    Layout("nginx-main", f' {_HEADERS} "$http_x_forwarded_for"'),
    Layout("nginx-main", f' {_HEADERS} "$http_x_forwarded_for" {_PURPOSE}'),
    Layout("nginx-main", f' {_HEADERS} "$http_x_forwarded_for" $pairs'),
    Layout("traefik", f' {_HEADERS} $number "$_" $timers', Style.AGENT_OPTIONAL),
    Layout("ingress-nginx", f" {_HEADERS} $number $request_time [$text"),
    Layout("traefik", f" {_HEADERS} $number - $timers", Style.AGENT_OPTIONAL),
    Layout("haproxy", f" {_HEADERS} {_HAPROXY_CLF_SUFFIX}", Style.AGENT_OPTIONAL),
    Layout("combined", f" {_HEADERS} $unquoted_pairs"),
    Layout("common", ""),
    Layout("traefik", ' - "$http_user_agent" $number $timers', Style.AGENT_OPTIONAL),
    Layout("traefik", ' "$http_referer" - $number $timers', Style.AGENT_OPTIONAL),
    Layout("traefik", " - - $number $timers", Style.AGENT_OPTIONAL),
    Layout("common", " $hex"),  # a duration, or the request id of AWS API Gateway
    Layout("common", " $number $unquoted_pairs"),
)


def _build_common_log_variants(prefix: str, name: str = "") -> tuple[Layout, ...]:
    """Return `prefix` and the request with each suffix. `name` overrides the suffix's name.

    varnishncsa writes the host into the target. HAProxy does so only for HTTP/2, which would split
    a site in two.
    """
    return tuple(
        Layout(
            name or suffix.name,
            f"{prefix} {_REQUEST}{suffix.template}",
            suffix.style | Style.HOST_IN_TARGET * (suffix.name != "haproxy"),
        )
        for suffix in _SUFFIX_LAYOUTS
    )


PRIMARY_LAYOUTS = _build_common_log_variants("$remote_addr - $remote_user")
"""The most frequent layouts. No envelope starts like them, so they are tried first."""

PLAIN_LAYOUTS = {
    quoted_count: next(layout for layout in PRIMARY_LAYOUTS if layout.name == name)
    for quoted_count, name in ((0, "common"), (2, "combined"), (3, "nginx-main"))
}
"""The layouts of `scanner.plain_lines`, by their number of quoted fields after the size."""

_HAPROXY = '$remote_addr_port [$time] $name $_ $duration_ms $status $bytes_sent $text "$request"'
_ENVOY_PREFIX = '[$time_iso8601] "$request" $status'
_ENVOY_COUNTERS = "$number $bytes_sent $duration_ms $_"
_ENVOY_SUFFIX = '"$http_x_forwarded_for" "$http_user_agent" "$_" "$host"'
_ISTIO = f'{_ENVOY_PREFIX} $text "$_" {_ENVOY_COUNTERS} {_ENVOY_SUFFIX}'
_LOAD_BALANCER = (
    "$remote_addr_port $_ $number_or_dash $request_time $_ $status $_ $_ $bytes_sent "
    '"$request" "$http_user_agent" $text'
)
_S3 = (
    '$_ $_ [$time] $remote_addr $_ $_ $_ $_ "$request" $status $_ $bytes_sent $_ $duration_ms $_ '
    + _HEADERS
)
_PROXY_MANAGER = (
    '$status - $request_method $_ $host "$request_uri" [Client $remote_addr] '
    "[Length $bytes_sent] [Gzip $_]"
)
_PROXY_MANAGER_HEADERS = '"$http_user_agent" "$http_referer"'
SECONDARY_LAYOUTS = (
    Layout("haproxy", _HAPROXY),
    Layout("haproxy", f"{_HAPROXY} $text"),
    Layout("envoy", f"{_ENVOY_PREFIX} $_ {_ENVOY_COUNTERS} {_ENVOY_SUFFIX} $text"),
    Layout("envoy", f"{_ENVOY_PREFIX} $text {_ENVOY_SUFFIX} $text"),
    Layout("envoy", f'{_ISTIO} "$_" $_ $_ $_ $remote_addr_port $text'),
    Layout("envoy", f"{_ISTIO} $text"),
    Layout("nginx-proxy-manager", f"[$time] {_PROXY_MANAGER} {_PROXY_MANAGER_HEADERS}"),
    Layout(
        "nginx-proxy-manager",
        f"[$time] $_ $upstream_status {_PROXY_MANAGER} [Sent-to $_] {_PROXY_MANAGER_HEADERS}",
    ),
    Layout("heroku", "at=$pairs"),
    Layout("aws-alb", f"$name $time_iso8601 $_ {_LOAD_BALANCER}", Style.HOST_IN_TARGET),
    Layout("aws-s3", f"{_S3} $_ $_ $_ $_ $_ $host $text"),
    Layout("aws-s3", f"{_S3} $text"),
    # What remains of a syslog header, or its octet count. Neither may be read as a virtual host.
    *(
        Layout("syslog", text, opcode=Opcode.ENVELOPE)
        for text in ("$tag ", "$name $tag ", "$integer ")
    ),
    Layout("compose", "[$name] ", opcode=Opcode.ENVELOPE),  # a container's or a machine's label
    *(Layout("label", text, opcode=Opcode.ENVELOPE) for text in ("$program $program ", "$label ")),
    *_build_common_log_variants("$forwarded_first $address - $remote_user"),
    *_build_common_log_variants("$address $virtual_host - $remote_user", "vhost"),
    *_build_common_log_variants("$virtual_host $remote_addr - $remote_user", "vhost"),
    *_build_common_log_variants('"$http_x_forwarded_for" $remote_addr - $remote_user'),
    *_build_common_log_variants("$remote_addr $domain $_", "vhost"),
    *_build_common_log_variants("$remote_addr $name $_"),
    Layout("label", "$program ", opcode=Opcode.ENVELOPE),  # it was not the site
    Layout("logfmt", "$logfmt", opcode=Opcode.PAIRS),
    Layout("ltsv", "$ltsv", opcode=Opcode.PAIRS),
)
"""The layouts that are tried after the envelopes."""

_IIS_PREFIX = (
    "date time s-ip cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip cs(User-Agent)"
)
_IIS_SUFFIX = "sc-status sc-substatus sc-win32-status time-taken"
_CLOUDFRONT_PREFIX = (
    "date time x-edge-location sc-bytes c-ip cs-method cs(Host) cs-uri-stem sc-status cs(Referer) "
    "cs(User-Agent) cs-uri-query cs(Cookie) x-edge-result-type x-edge-request-id x-host-header"
)
DEFAULT_W3C_HEADERS = (
    f"{_CLOUDFRONT_PREFIX} cs-protocol cs-bytes time-taken",
    _CLOUDFRONT_PREFIX,
    f"{_IIS_PREFIX} cs(Referer) {_IIS_SUFFIX}",
    f"{_IIS_PREFIX} {_IIS_SUFFIX}",
)
"""The default fields of CloudFront and IIS, for W3C lines that arrive without their header."""

ENVELOPE_LAYOUTS = tuple(
    Layout(name, template, Style.HOST_IN_TARGET * (opcode == Opcode.ACCEPT), opcode)
    for name, template, opcode in (
        ("json", "{", Opcode.JSON),
        ("cri", "$outer_time stdout F ", Opcode.ENVELOPE),
        ("cri", "$outer_time stdout P", Opcode.FRAGMENT),
        ("cri", "$outer_time stderr F ", Opcode.ENVELOPE),
        ("cri", "$outer_time stderr P", Opcode.FRAGMENT),
        ("heroku", "$outer_time $name at=info method=$request_method $pairs", Opcode.ACCEPT),
        ("syslog", "$outer_time $name $tag ", Opcode.ENVELOPE),
        ("syslog", "$outer_time $name $syslog_tag ", Opcode.ENVELOPE),
        ("aws-elb", f"$outer_time $name {_LOAD_BALANCER}", Opcode.ACCEPT),
        ("fluentd", "$outer_time\t$program\t", Opcode.ENVELOPE),
        ("logstash", "$outer_time $name ", Opcode.ENVELOPE),
        ("logstash", "$outer_time {$_} ", Opcode.ENVELOPE),
        ("timestamp", "$outer_time ", Opcode.ENVELOPE),
        *(
            ("syslog", f"<$number>1 {time} $_ $_ $_ $_ {structured_data} ", Opcode.ENVELOPE)
            for time in ("$outer_time", "-")
            for structured_data in ("-", "[$_]")
        ),
        ("syslog", "<$number>1 $outer_time $_ $_ $_ $_ ", Opcode.ENVELOPE),  # Heroku's drains
        ("syslog", "<$number>", Opcode.ENVELOPE),
        *(
            ("syslog", f"$month{padding}$number $number {sender} ", Opcode.ENVELOPE)
            for padding in (" ", "  ")
            for sender in ("$name $tag", "$name $syslog_tag", "$tag", "$name")
        ),
        ("compose", "$name | ", Opcode.ENVELOPE),
        ("w3c", "#Fields:", Opcode.HEADER),
        ("w3c", "#", Opcode.COMMENT),
    )
)
"""The line prefixes that are recognized with every `log.format`.

The layouts of Heroku and the classic load balancer are among them, since they start like syslog.
"""
