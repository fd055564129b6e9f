"""Sample log lines in every built-in format and envelope, and helpers that parse them.

The benchmarks use the samples too.
"""

import dataclasses
import json
from datetime import UTC, datetime
from typing import NamedTuple
from urllib.parse import quote, quote_plus

from graphmine_stream.parsing.diagnostics.tracing import trace_lines
from graphmine_stream.parsing.parser import LogParser
from graphmine_stream.parsing.settings import LogSettings, PageSettings

HASH_KEY = bytes(range(16))
BROWSER_USER_AGENT = (
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64; rv:139.0) Gecko/20100101 Firefox/139.0"
)
SHIPPER_TIME = "2026-03-09T09:00:00.123456789Z"  # the time at which a shipper read the line


class SampleRequest(NamedTuple):
    """The values of one logged request. `second` is in seconds since the Unix epoch."""

    client: str = "198.51.100.7"
    second: int = 1_773_043_750
    method: str = "GET"
    target: str = "/shop/tents"
    status: int = 200
    referrer: str = "https://shop.example/shop"
    agent: str = BROWSER_USER_AGENT

    def format_time(self, time_format="%Y-%m-%dT%H:%M:%SZ"):
        return datetime.fromtimestamp(self.second, UTC).strftime(time_format)

    @property
    def request(self):
        return f"{self.method} {self.target} HTTP/1.1"

    @property
    def stem(self):
        return self.target.partition("?")[0]

    @property
    def query(self):
        return self.target.partition("?")[2] or "-"


def format_common(sample):
    time = sample.format_time("%d/%b/%Y:%H:%M:%S +0000")
    return f'{sample.client} - - [{time}] "{sample.request}" {sample.status} 731'


def format_combined(sample):
    return f'{format_common(sample)} "{sample.referrer}" "{sample.agent}"'


def build_line(**overrides):
    """Return a Combined Log Format line. `overrides` are fields of `SampleRequest`."""
    return format_combined(SampleRequest(**overrides))


def _format_haproxy(sample):
    time = sample.format_time("%d/%b/%Y:%H:%M:%S.000")
    return (
        f"{sample.client}:40112 [{time}] www~ shop/web2 0/0/1/7/8 {sample.status} 731 - - ---- "
        f'9/9/2/1/0 0/0 {{shop.example|a b}} "{sample.request}"'
    )


def _format_envoy(sample, details="- "):
    time = sample.format_time("%Y-%m-%dT%H:%M:%S.000Z")
    return (
        f'[{time}] "{sample.request}" {sample.status} {details}0 731 8 7 '
        f'"{sample.client}" "{sample.agent}" "5b0c7e1e-91" "shop.example" "10.4.0.3:8080"'
    )


def _format_alb(sample):
    time = sample.format_time("%Y-%m-%dT%H:%M:%S.000000Z")
    return (
        f"https {time} app/shop/77f1 {sample.client}:40112 10.4.0.3:80 0.001 0.007 0.000 "
        f'{sample.status} {sample.status} 90 731 "{sample.method} '
        f'https://shop.example:443{sample.target} HTTP/1.1" "{sample.agent}" '
        "ECDHE-RSA-AES128-GCM-SHA256 TLSv1.2 "
        'arn:aws:elasticloadbalancing:eu-west-1:1:targetgroup/s/1 "Root=1-a-b" "-" "-" 0'
    )


def _format_iis(sample):
    time = sample.format_time("%Y-%m-%d %H:%M:%S")
    return (
        f"{time} 10.4.0.3 {sample.method} {sample.stem} {sample.query} 443 - {sample.client} "
        f"{sample.agent.replace(' ', '+')} {sample.referrer} {sample.status} 0 0 8"
    )


def _format_cloudfront(sample):
    time, agent = sample.format_time("%Y-%m-%d\t%H:%M:%S"), quote(sample.agent, safe="/();:,")
    return "\t".join(
        (
            *(time, "FRA2-C1", "731", sample.client, sample.method),
            *("d1.cloudfront.net", sample.stem, str(sample.status), sample.referrer),
            *(agent, sample.query, "-", "Hit", "Zm9v==", "shop.example"),
            *("https", "90", "0.008", "-", "TLSv1.3", "TLS_AES_128_GCM_SHA256", "Hit", "HTTP/2.0"),
        )
    )


def _format_proxy_manager(sample):
    time = sample.format_time("%d/%b/%Y:%H:%M:%S +0000")
    return (
        f"[{time}] - {sample.status} {sample.status} - {sample.method} https shop.example "
        f'"{sample.target}" [Client {sample.client}] [Length 731] [Gzip 3.10] [Sent-to 10.4.0.3] '
        f'"{sample.agent}" "{sample.referrer}"'
    )


def _format_s3(sample):
    time = sample.format_time("%d/%b/%Y:%H:%M:%S +0000")
    return (
        f"{'5e' * 32} shop.example [{time}] {sample.client} - 7Q2M9X4K WEBSITE.GET.OBJECT "
        f'{sample.stem[1:] or "-"} "{sample.request}" {sample.status} - 731 731 8 7 '
        f'"{sample.referrer}" "{sample.agent}" - aG9zdA== - - - shop.example - - -'
    )


def format_heroku(sample):
    """Return the router's line as `heroku logs` prints it."""
    return (
        f"{sample.format_time('%Y-%m-%dT%H:%M:%S.000000+00:00')} heroku[router]: at=info "
        f'method={sample.method} path="{sample.target}" host=shop.example request_id=5b0c7e1e-91 '
        f'fwd="{sample.client}" dyno=web.1 connect=1ms service=8ms status={sample.status} '
        "bytes=731 protocol=https"
    )


def format_haproxy_clf(sample):
    """Return the line of HAProxy's `option httplog clf`."""
    return (
        f'{format_common(sample)} "" "" 40112 250 "www~" "shop" "web2" 0 0 1 7 8 ---- '
        '9 9 2 1 0 0 0 "" ""'
    )


def _format_logfmt(sample):
    return (
        f'time={sample.format_time()} level=info msg="handled a request" ip={sample.client} '
        f"method={sample.method} host=shop.example path={json.dumps(sample.target)} "
        f'status={sample.status} bytes=731 referer="{sample.referrer}" '
        f'user_agent="{sample.agent}"'
    )


def _format_ltsv(sample):
    return "\t".join(
        (
            *(f"time:[{sample.format_time('%d/%b/%Y:%H:%M:%S +0000')}]", f"host:{sample.client}"),
            *("forwardedfor:-", f"req:{sample.request}", f"status:{sample.status}", "size:731"),
            *(f"referer:{sample.referrer}", f"ua:{sample.agent}", "vhost:shop.example"),
            "reqtime:0.008",
        )
    )


TEXT_FORMATTERS = {
    "common": format_common,
    "combined": format_combined,
    "vhost": lambda sample: f"shop.example:443 {format_combined(sample)}",
    "nginx-main": lambda sample: (
        f'{format_combined(sample._replace(client="10.4.0.1"))} "{sample.client}"'
    ),
    "ingress-nginx": lambda sample: (
        f"{format_combined(sample)} 90 0.008 [shop-80] [] 10.4.0.3:80 731 0.007 200 e1"
    ),
    "traefik": lambda sample: (
        f'{format_combined(sample)} 17 "shop@docker" "http://10.4.0.3:80" 8ms'
    ),
    "haproxy": _format_haproxy,
    "envoy": _format_envoy,
    "aws-alb": _format_alb,
    "aws-elb": lambda sample: (
        _format_alb(sample)
        .removeprefix("https ")
        .replace("app/shop/77f1", "shop")
        .split(" arn:")[0]
    ),
    "aws-s3": _format_s3,
    "nginx-proxy-manager": _format_proxy_manager,
    "iis": _format_iis,
    "cloudfront": _format_cloudfront,
    "logfmt": _format_logfmt,
    "ltsv": _format_ltsv,
}


def format_istio(sample):
    """Return the line of Istio's default format, which extends Envoy's."""
    return (
        _format_envoy(sample, '- via_upstream - "-" ')
        + " inbound|80|| - 10.4.0.9:80 10.4.0.1:7 - default"
    )


def build_caddy_entry(sample, **headers):
    """Return Caddy's log entry as a dict. `headers` are additional request headers."""
    default_headers = {
        "Accept": "text/html,*/*;q=0.8",
        "User-Agent": sample.agent,
        "Referer": sample.referrer,
    }
    request = {"remote_ip": "10.4.0.1", "remote_port": "40112", "client_ip": sample.client}
    request |= {
        "proto": "HTTP/2.0",
        "method": sample.method,
        "host": "shop.example",
        "uri": sample.target,
    }
    request["headers"] = {name: [text] for name, text in (default_headers | headers).items()}
    return {"level": "info", "ts": sample.second + 0.0004, "logger": "http.log.access"} | {
        "msg": "handled request",
        "request": request,
        "duration": 0.008,
        "size": 731,
        "status": sample.status,
        "resp_headers": {"Server": ["Caddy"]},
    }


JSON_ENTRY_BUILDERS = {
    "caddy": build_caddy_entry,
    "traefik-json": lambda sample: {
        "ClientAddr": f"{sample.client}:40112",
        "ClientHost": sample.client,
        "DownstreamContentSize": 731,
        "DownstreamStatus": sample.status,
        "RequestHost": "shop.example",
        "RequestMethod": sample.method,
        "RequestPath": sample.target,
        "StartUTC": sample.format_time("%Y-%m-%dT%H:%M:%S.000000001Z"),
        "msg": "",
        "request_Referer": sample.referrer,
        "request_User-Agent": sample.agent,
        "time": SHIPPER_TIME,
    },
    "cloudflare": lambda sample: {
        "ClientIP": sample.client,
        "ClientRequestHost": "shop.example",
        "ClientRequestMethod": sample.method,
        "ClientRequestReferer": sample.referrer,
        "ClientRequestURI": sample.target,
        "ClientRequestUserAgent": sample.agent,
        "EdgeResponseStatus": sample.status,
        "EdgeStartTimestamp": sample.second * 10**9,
        "RayID": "8a1f0c2d3e4f5a6b",
    },
    "cloudfront-json": lambda sample: {
        "date": sample.format_time("%Y-%m-%d"),
        "time": sample.format_time("%H:%M:%S"),
        "c-ip": sample.client,
        "cs-method": sample.method,
        "cs(Host)": "d1.cloudfront.net",
        "cs-uri-stem": sample.stem,
        "sc-status": str(sample.status),
        "cs(Referer)": sample.referrer,
        "cs(User-Agent)": quote(sample.agent, safe="/();:,"),
        "cs-uri-query": sample.query,
        "x-host-header": "shop.example",
    },
    "ecs": lambda sample: {
        "@timestamp": sample.format_time(),
        "host": {"name": "web2"},
        "source": {"ip": sample.client},
        "http": {
            "request": {"method": sample.method, "referrer": sample.referrer},
            "response.status_code": sample.status,
        },
        "url": {"original": sample.target, "domain": "shop.example"},
        "user_agent.original": sample.agent,
    },
    "kong": lambda sample: {
        "request": {
            "uri": sample.target,
            "url": f"https://shop.example:8443{sample.target}",
            "method": sample.method,
            "headers": {"user-agent": sample.agent, "referer": sample.referrer},
        },
        "response": {"status": sample.status, "size": 731, "headers": {"via": "kong"}},
        "service": {"host": "shop.internal", "path": "/v1", "port": 80},
        "tries": [{"ip": "10.4.0.3", "port": 80}],
        "latencies": {"kong": 1, "proxy": 7, "request": 8},
        "client_ip": sample.client,
        "started_at": sample.second * 1000,
    },
    "google-cloud": lambda sample: {
        "httpRequest": {
            "latency": "0.008s",
            "referer": sample.referrer,
            "remoteIp": sample.client,
            "requestMethod": sample.method,
            "requestUrl": f"https://shop.example{sample.target}",
            "responseSize": "731",
            "serverIp": "10.4.0.3",
            "status": sample.status,
            "userAgent": sample.agent,
        },
        "jsonPayload": {"statusDetails": "response_sent_by_backend"},
        "receiveTimestamp": SHIPPER_TIME,
        "timestamp": sample.format_time(),
    },
    "azure-front-door": lambda sample: {
        "time": sample.format_time("%Y-%m-%dT%H:%M:%S.0000000Z"),
        "category": "FrontDoorAccessLog",
        "properties": {
            "httpMethod": sample.method,
            "requestUri": f"https://shop.example:443{sample.target}",
            "responseBytes": "731",
            "userAgent": sample.agent,
            "clientIp": sample.client,
            "timeTaken": "0.008",
            "httpStatusCode": str(sample.status),
            "referer": sample.referrer,
        },
    },
    "azure-application-gateway": lambda sample: {
        "timeStamp": sample.format_time("%Y-%m-%dT%H:%M:%S+00:00"),
        "category": "ApplicationGatewayAccessLog",
        "properties": {
            "clientIP": sample.client,
            "httpMethod": sample.method,
            "originalRequestUriWithArgs": sample.target,
            "requestUri": "/rewritten",
            "userAgent": sample.agent,
            "httpStatus": sample.status,
            "sentBytes": 731,
            "timeTaken": 0.008,
            "originalHost": "shop.example",
            "host": "backend.example",
        },
    },
    "aws-api-gateway": lambda sample: {
        "requestId": "5b0c7e1e-91",
        "ip": sample.client,
        "requestTime": sample.format_time("%d/%b/%Y:%H:%M:%S +0000"),
        "httpMethod": sample.method,
        "domainName": "shop.example",
        "resourcePath": sample.stem,
        "status": str(sample.status),
        "responseLength": "731",
        "userAgent": sample.agent,
    },
    "akamai": lambda sample: {
        "reqTimeSec": f"{sample.second}.000",
        "bytes": "731",
        "cliIP": sample.client,
        "statusCode": str(sample.status),
        "reqHost": "shop.example",
        "reqMethod": sample.method,
        "reqPath": sample.stem[1:] or "-",
        "UA": quote_plus(sample.agent),
        "queryStr": sample.query,
        "referer": quote_plus(sample.referrer),
        "turnAroundTimeMSec": "8",
    },
    "vercel": lambda sample: {
        "source": "lambda",
        "host": "shop-k3j.vercel.example",
        "timestamp": 1773046800000,
        "path": "/[slug]",
        "proxy": {
            "timestamp": sample.second * 1000,
            "method": sample.method,
            "host": "shop.example",
            "path": sample.target,
            "userAgent": [sample.agent],
            "referer": sample.referrer,
            "statusCode": sample.status,
            "clientIp": sample.client,
            "responseByteSize": 731,
        },
    },
    "envoy-json": lambda sample: {
        ":authority": "shop.example",
        "bytes_sent": 731,
        "downstream_remote_address": "10.4.0.1:40112",
        "duration": 8,
        "method": sample.method,
        "response_code": sample.status,
        "start_time": sample.format_time("%Y-%m-%dT%H:%M:%S.000Z"),
        "upstream_transport_failure_reason": None,
        "user-agent": sample.agent,
        "x-envoy-origin-path": sample.target,
        "x-forwarded-for": sample.client,
    },
    "json": lambda sample: {  # Fastly's default
        "timestamp": sample.format_time("%Y-%m-%dT%H:%M:%S+0000"),
        "client_ip": sample.client,
        "geo_country": "germany",
        "host": "shop.example",
        "url": sample.target,
        "request_method": sample.method,
        "request_referer": sample.referrer,
        "request_user_agent": sample.agent,
        "response_status": sample.status,
        "response_body_size": 731,
        "fastly_is_edge": True,
    },
    "nginx-json": lambda sample: {
        "time_local": sample.format_time("%d/%b/%Y:%H:%M:%S +0000"),
        "remote_addr": sample.client,
        "request_method": sample.method,
        "request_uri": sample.target,
        "status": sample.status,
        "http_referer": sample.referrer,
        "http_user_agent": sample.agent,
    },
}
JSON_FORMATTERS = {
    name: lambda sample, build=build: json.dumps(build(sample))
    for name, build in JSON_ENTRY_BUILDERS.items()
}


def wrap_open_telemetry(*lines):
    """Return an OTLP JSON export with one log record per line."""
    resource = {"attributes": [{"key": "host.name", "value": {"stringValue": "web2"}}]}
    records = [
        {"timeUnixNano": "1773046800000000000", "body": {"stringValue": line}} for line in lines
    ]
    scopes = [{"scope": {}, "logRecords": records}]
    return json.dumps({"resourceLogs": [{"resource": resource, "scopeLogs": scopes}]})


def _wrap_filebeat(text):
    file_metadata = {"offset": 88, "file": {"path": "/var/log/nginx/access.log"}}
    shipper = {"agent": {"type": "filebeat", "version": "9.0.1"}, "host": {"name": "web2"}}
    return json.dumps({"@timestamp": SHIPPER_TIME, "log": file_metadata, "message": text} | shipper)


ENVELOPE_WRAPPERS = {
    "Filebeat": _wrap_filebeat,
    "Fluent Bit": lambda text: json.dumps({"@timestamp": 1773046800.5, "log": text}),
    "Vector": lambda text: json.dumps({"host": "web2", "message": text, "timestamp": SHIPPER_TIME}),
    "Logstash JSON": lambda text: json.dumps({"@version": "1", "event": {"original": text}}),
    "Docker": lambda text: json.dumps(
        {"log": text + "\n", "stream": "stdout", "time": SHIPPER_TIME}
    ),
    "Kafka Connect": lambda text: json.dumps({"schema": {"type": "string"}, "payload": text}),
    "OpenTelemetry": wrap_open_telemetry,
    "Logstash plain": lambda text: f"{SHIPPER_TIME} web2 {text}",
    "syslog": lambda text: f"<190>Mar  9 09:00:00 web2 nginx[41]: {text}",
    "syslog 5424": lambda text: f"<190>1 {SHIPPER_TIME} web2 nginx 41 - - {text}",
    "syslog without a colon": lambda text: f"{SHIPPER_TIME} web2 nginx {text}",
    "CRI": lambda text: f"{SHIPPER_TIME} stdout F {text}",
}


def create_parser(key=HASH_KEY, host_aliases=frozendict(), **settings):
    """Return a `LogParser`. `settings` are fields of `LogSettings` or `PageSettings`."""
    page_keys = {field.name for field in dataclasses.fields(PageSettings)}
    log_values = {name: value for name, value in settings.items() if name not in page_keys}
    page_values = {name: value for name, value in settings.items() if name in page_keys}
    return LogParser(LogSettings(**log_values), PageSettings(**page_values), key, host_aliases)


def _to_bytes(text):
    return text if isinstance(text, bytes) else text.encode()


def trace_text(text, **settings):
    """Return the `check --json` object of each non-blank line of `text`."""
    traces, _ = trace_lines(create_parser(**settings), _to_bytes(text))
    return [trace.to_json() for trace in traces]


def trace_last_line(text, **settings):
    """Return the `check --json` object of the last line of `text`."""
    return trace_text(text, **settings)[-1]


def get_outcome(text, **settings):
    """Return the page of the last line if it is a page view, and otherwise its reason."""
    trace = trace_last_line(text, **settings)
    return trace["reason"] or trace["page"]


def to_request_dicts(batch):
    """Return the requests of `batch` as dicts, with names instead of name ids."""
    columns = {name: column.tolist() for name, column in batch.requests._asdict().items()}
    columns["exact"] = batch.requests.exact.tolist()
    for name in ("page", "referrer", "referrer_host", "campaign"):
        columns[name] = [
            None if name_id < 0 else batch.names.get_string(name_id) for name_id in columns[name]
        ]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def parse_requests(text, **settings):
    """Parse `text` with a new parser, and return its requests as dicts."""
    return to_request_dicts(create_parser(**settings).parse_lines(_to_bytes(text)))
