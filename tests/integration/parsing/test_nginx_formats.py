"""Custom formats, checked against the output of a real nginx server."""

import pytest

from tests.support.builders.log_lines import (
    BROWSER_USER_AGENT,
    ENVELOPE_WRAPPERS,
    build_line,
    parse_requests,
)
from tests.support.servers.polling import wait_until
from tests.support.servers.web_server import send_request

NGINX_FORMATS = {
    "reordered": """log_format mine  '$time_iso8601 $host $remote_addr:$remote_port '  # who
        '"$request" $status $https $upstream_addr "$http_user_agent" "$http_referer"';""",
    "pipes": """log_format mine '$remote_addr|$time_local|$request_method|'
        '$scheme://$host$request_uri|$status|$http_referer|$http_user_agent';""",
    "keyed": """log_format mine "t=$msec ip=${remote_addr} $request status=$status "
        "h=$host ref=\\"$http_referer\\" ua=\\"$http_user_agent\\" rt=$request_time";""",
    "tabs": r"""log_format mine '$time_local\t$remote_addr\t$host$uri$is_args$args\t$status\t'
        '$http_user_agent\t$http_referer';""",
    "spaced": """log_format mine '$remote_addr | $time_local | $http_user_agent | $request | '
        '$status | $http_host | $http_referer';""",
    "json": """log_format mine escape=json '{"at":"$time_iso8601","who":{"ip":"$remote_addr",'
        '"ua":"$http_user_agent"},"line":"$request","code":$status,"site":"$host",'
        '"from":"$http_referer"}';""",
}


@pytest.mark.parametrize("name", NGINX_FORMATS)
def test_nginx_output_is_parsed_with_its_log_format(nginx, name):
    log_format, log_path = NGINX_FORMATS[name], nginx.access_log_path
    nginx.start(http=log_format, server=f"access_log {log_path} mine; return 200;")
    headers = {"Host": "shop.example", "Referer": "http://a.example/b"}
    headers["User-Agent"] = f'{BROWSER_USER_AGENT} "quoted"'
    send_request(nginx.port, "/caf%c3%a9?x=1", headers=headers)
    text = wait_until(log_path.read_text).strip()
    combined_line = build_line(
        client="127.0.0.1", target="/café?x=1", referrer="http://a.example/b"
    )
    (expected,) = parse_requests(f'shop.example {combined_line[:-1]} \\"quoted\\""')
    for wrap in (str, ENVELOPE_WRAPPERS["syslog"], ENVELOPE_WRAPPERS["Filebeat"]):
        (request,) = parse_requests(wrap(text), format=log_format)
        assert request == expected | {"time": request["time"], "server_ms": request["server_ms"]}
        assert (request["server_ms"] != expected["server_ms"]) == ("$request_time" in log_format)
        assert abs(request["time"] / 1000 - log_path.stat().st_mtime) < 5
