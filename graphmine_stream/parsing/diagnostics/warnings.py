"""Detects deficiencies of a log that affect mining or hints, and says how to fix them."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from graphmine_stream.datatypes.log_warnings import find_log_warnings
from graphmine_stream.datatypes.page_names import normalize_host, split_host
from graphmine_stream.parsing.diagnostics.line_trace import escape_bytes
from graphmine_stream.parsing.diagnostics.name_suggestions import describe_query_pages
from graphmine_stream.parsing.diagnostics.statistics import LogStatistics
from graphmine_stream.parsing.line_record import Field

_W3C_ENTRY = re.compile(rb"\d{4}-\d\d-\d\d\s\d\d:\d\d:\d\d\s.*\s(GET|POST|HEAD)\s+/")
_ERROR_ENTRY = re.compile(rb".{0,40}\[(\w+:)?(emerg|alert|crit|error|warn|notice|info)\] ")
# The formats that the operator defines in nginx or Apache, and that accept trailing pairs.
_EXTENSIBLE_FORMATS = ("common", "combined", "vhost", "nginx-main")
# A page that is a referrer less often than this may have been viewed before the log began.
_MIN_UNLOGGED_REFERRER_COUNT = 3


def generate_warnings(statistics: LogStatistics, site_hosts: Sequence[str] = ()) -> Iterator[str]:
    """Yield one paragraph per deficiency. If `site_hosts` is empty, it is inferred from the log."""
    yield from _check_field_mapping(statistics)
    yield from _check_skipped_agents(statistics)
    yield from _check_counts(statistics)
    if parameters := statistics.queries.suggest_parameters():
        yield describe_query_pages(parameters)
    if statistics.view_count:
        yield from _check_missing_fields(statistics)
        yield from _check_cached_pages(statistics, site_hosts)


def _check_field_mapping(statistics: LogStatistics) -> Iterator[str]:
    """Warn about an error log, W3C lines without a header, and unknown JSON keys."""
    line_counts = statistics.line_counts
    common_samples = [
        trace.mismatch.text if trace.mismatch else trace.text
        for outcome, samples in statistics.samples.items()
        if outcome[0] == "rejected" and line_counts[outcome] > line_counts.total() / 10
        for _, trace in samples
    ]
    if any(map(_ERROR_ENTRY.match, common_samples)):
        yield "Error log: rejected lines look like a server's error log, which has no page views."
    elif any(map(_W3C_ENTRY.match, common_samples)):
        yield (
            "No #Fields line: these look like W3C lines (IIS, CloudFront) without their header. "
            "Copy the header into log.w3c_fields."
        )
    if line_counts["rejected", "missing_field"] > line_counts.total() / 2:
        yield (
            "No known JSON keys or CSV columns: if these lines describe requests, map their names "
            "in log.format, as in "
            '{ time = "ts", client = "ip", target = "url", status = "code" }.'
        )
    if (count := line_counts["skipped", "no_client"]) > statistics.view_count:
        yield (
            f"No client: {count:,} page requests name no client and were skipped. If another key "
            'or column has the address, name it, as in log.client_field = "host".'
        )


def _check_skipped_agents(statistics: LogStatistics) -> Iterator[str]:
    """Warn if most page requests were skipped because of their user agent."""
    empty_count = statistics.line_counts["skipped", "no_agent"]
    bot_count = statistics.line_counts["skipped", "bot"]
    if empty_count > statistics.view_count:
        yield (
            f"No agent: {empty_count:,} page requests have an empty user agent and were skipped. "
            "If the server removes user agents, set log.format to its format with $_ as that field."
        )
    if bot_count > 10 * statistics.view_count + 10:
        agent, count = statistics.bot_agent_counts.most_common(1)[0]
        message = f"Nearly all agents are bots: {bot_count:,} page requests were skipped."
        if count > 0.9 * bot_count:
            message += (
                f' Most have the agent "{escape_bytes(agent[:80])}". If that is a CDN or proxy, '
                "make it forward the browser's user agent."
            )
        yield message


def _check_missing_fields(statistics: LogStatistics) -> Iterator[str]:
    """Warn about each optional field that fewer than half of the page views have."""
    min_count = statistics.view_count / 2
    main_format = statistics.format_counts.most_common(1)[0][0].partition(" in ")[0]
    is_extensible = main_format in _EXTENSIBLE_FORMATS

    def advise_logging(header: str) -> str:
        if is_extensible:
            return f"Log $http_{header.lower().replace('-', '_')} (%{{{header}}}i)"
        return f"If the server can, log the {header} header, and name it in log.format if needed"

    effect = "the site's links cannot be learned, so consecutive pages are treated as linked"
    if not statistics.referrer_counts:
        if statistics.count_views_with_field(Field.REFERRER) < min_count:
            yield f"No referrer: {effect}. {advise_logging('Referer')}; or set site.graph."
        else:
            yield (
                f"No referrer: it is logged, but is empty on every page view; {effect}. Check the "
                "site's Referrer-Policy and any proxy, or set site.graph."
            )
    if statistics.count_views_with_field(Field.USER_AGENT) < min_count:
        yield (
            "No agent: listed bots cannot be detected, and all users of one address count as one "
            f"visitor. {advise_logging('User-Agent')}."
        )
    has_destination = statistics.count_views_with_field(Field.DESTINATION) >= min_count
    has_mode = any(map(statistics.count_views_with_field, (Field.FETCH_MODE, Field.ACCEPT)))
    if has_destination and not has_mode and statistics.line_counts["skipped", "api"]:
        yield (
            "Sec-Fetch-Dest alone: navigations through a service worker, Turbo or htmx look like "
            "API calls. If the site uses one, also log Accept, Turbo-Frame and HX-Boosted."
        )
    if statistics.count_views_with_field(Field.PURPOSE) < min_count:
        advice = 'End the line with purpose="$http_sec_purpose" (purpose=\\"%{Sec-Purpose}i\\")'
        yield (
            "No prefetch mark: a prefetch counts as a page view, which matters once you serve "
            f"hints. {advice if is_extensible else advise_logging('Sec-Purpose')}."
        )


def _check_counts(statistics: LogStatistics) -> Iterator[str]:
    """Yield the daemon's warnings. Without one about proxies, test for many agents per address."""
    warnings = find_log_warnings(statistics.line_counts, statistics.observations)
    yield from warnings.values()
    visitor_count, client_count = len(statistics.visitors), len(statistics.clients)
    has_proxy_warning = any(code.endswith("_clients") for code in warnings)
    if client_count and visitor_count >= max(20, 5 * client_count) and not has_proxy_warning:
        yield (
            f"Clients may be proxies: {visitor_count:,} visitors share only {client_count:,} "
            "addresses. If these are a CDN's or a proxy's, log X-Forwarded-For and list them in "
            "log.trusted_proxies."
        )


def _check_cached_pages(statistics: LogStatistics, site_hosts: Sequence[str]) -> Iterator[str]:
    """Warn if over 2% of the internal referrers are pages that the log has no request for."""
    own_hosts = {*map(normalize_host, site_hosts or _infer_site_hosts(statistics))}
    internal_counts: Counter[str] = Counter()
    for (host, name), count in statistics.referrer_counts.items():
        site = normalize_host(host)
        if site in own_hosts and normalize_host(split_host(name)[0]) in ("", site):
            internal_counts[name] += count
    logged_names = {*(name.removeprefix("www.") for name in statistics.request_counts)}
    unlogged_counts = Counter(
        {
            name: count
            for name, count in internal_counts.items()
            if count >= _MIN_UNLOGGED_REFERRER_COUNT
            and name.removeprefix("www.") not in logged_names
        }
    )
    if unlogged_counts.total() > internal_counts.total() / 50:
        fraction = unlogged_counts.total() / internal_counts.total()
        examples = ", ".join(split_host(name)[1][:80] for name, _ in unlogged_counts.most_common(3))
        yield (
            f"Pages missing from the log: {fraction:.0%} of the site's own referrers "
            f"were never logged, such as {examples}. Paths through them are lost. If a CDN or "
            "cache serves them, read its log instead; pages that a script renders are in no log."
        )


def _infer_site_hosts(statistics: LogStatistics) -> set[str]:
    """Return the logged hosts, or else the host whose referrers are most often logged pages."""
    logged_hosts = {split_host(name)[0] for name in statistics.page_counts} - {""}
    match_counts: Counter[str] = Counter()
    for (host, name), count in statistics.referrer_counts.items():
        if name != "/":
            match_counts[host] += count if name in statistics.request_counts else 0
    return logged_hosts or {host for host, _ in match_counts.most_common(1)}
