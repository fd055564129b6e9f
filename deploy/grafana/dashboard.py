"""Prints dashboard.json. Edit the dashboard here, then regenerate that file."""

from grafana_foundation_sdk.builders import (
    common,
    dashboard,
    nodegraph,
    prometheus,
    stat,
    table,
    timeseries,
)
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.common import (
    BigValueColorMode,
    BigValueGraphMode,
    DataSourceRef,
    LegendDisplayMode,
    LegendPlacement,
    TooltipDisplayMode,
)
from grafana_foundation_sdk.models.dashboard import (
    DashboardCursorSync,
    DataTransformerConfig,
    DynamicConfigValue,
    VariableOption,
    VariableRefresh,
)
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

DATA_SOURCE = DataSourceRef(type_val="prometheus", uid="${datasource}")
SITE_MATCHERS = 'instance="$instance", host=~"$host"'


def select_series(name, extra_matchers=""):
    """Return the selector of metric `graphmine_<name>` on the selected instance.

    Replicas and readers count the same lines, so instances are never summed.
    """
    return f'graphmine_{name}{{instance="$instance"{extra_matchers}}}'


def build_rate(selector):
    """Return the rate of `selector`, without the intervals that contain a counter reset.

    Restoring a backup lowers a counter, but not to 0, which rate() alone shows as a spike.
    """
    range_selector = f"{selector}[$__rate_interval]"
    return f"(rate({range_selector}) unless resets({range_selector}) > 0)"


def build_counter_rate(name, extra_matchers=""):
    """Return the rate of counter `graphmine_<name>` on the selected instance."""
    return build_rate(select_series(name, extra_matchers))


def sum_by_reader(query):
    return f'sum by (instance) ({query} and on (job, instance) graphmine_info{{role="reader"}})'


def create_panel(builder_module, title, description, width, height=8):
    panel = builder_module.Panel().title(title).description(description).datasource(DATA_SOURCE)
    return panel.span(width).height(height)


def create_instant_target(ref_id, query):
    return prometheus.Dataquery().ref_id(ref_id).expr(query).instant()


def create_table_target(ref_id, query):
    return create_instant_target(ref_id, query).format(PromQueryFormat.TABLE)


def create_stat_panel(title, description, query, unit="short"):
    last_value = common.ReduceDataOptions().calcs(["lastNotNull"])
    panel = create_panel(stat, title, description, 4, 4).unit(unit).reduce_options(last_value)
    panel.color_mode(BigValueColorMode.NONE).graph_mode(BigValueGraphMode.NONE)
    return panel.with_target(create_instant_target("A", query))


def create_chart(title, description, unit, queries, width=8):
    """Return a time series panel. `queries` maps each legend format to its PromQL query."""
    legend = common.VizLegendOptions().show_legend(True).display_mode(LegendDisplayMode.LIST)
    panel = create_panel(timeseries, title, description, width).unit(unit).min(0).fill_opacity(8)
    panel.legend(legend.placement(LegendPlacement.BOTTOM))
    panel.tooltip(common.VizTooltipOptions().mode(TooltipDisplayMode.MULTI))
    for ref_id, (legend_format, query) in zip("ABCD", queries.items(), strict=False):
        target = prometheus.Dataquery().ref_id(ref_id).expr(query).range()
        panel.with_target(target.legend_format(legend_format))
    return panel


def merge_tables(panel, headers, sort_order, *hidden_fields):
    """Merge the panel's queries into one table. `headers` maps field names to column titles."""
    excluded_fields = dict.fromkeys(("Time", *hidden_fields), True)
    for transformation, options in {
        "merge": {},
        "organize": {"excludeByName": excluded_fields, "renameByName": headers},
        "sortBy": {"sort": [sort_order]},
    }.items():
        panel.with_transformation(DataTransformerConfig(id_val=transformation, options=options))


def create_top_paths_table():
    description = "Direct counts the sessions in which each step of the path is one click."
    panel = create_panel(table, "Top paths", description, 12, 14)
    columns = {"Sessions": "sessions", "Support": "support_ratio", "Direct": "direct_sessions"}
    for column, metric in columns.items():
        query = f"max by (host, path) (graphmine_pattern_{metric}{{{SITE_MATCHERS}}})"
        panel.with_target(create_table_target(column, query))
        panel.override_by_name(column, [DynamicConfigValue("custom.width", 100)])
    headers = {"host": "Host", "path": "Path"} | {f"Value #{name}": name for name in columns}
    merge_tables(panel, headers, {"field": "Sessions", "desc": True})
    return panel.override_by_name("Support", [DynamicConfigValue("unit", "percentunit")])


def create_holdout_table():
    description = (
        "Difference is the mean with hints minus the holdout's; Lower and Upper bound its 95% "
        "interval. Waits are in seconds, and shares and conversions are fractions."
    )
    panel = create_panel(table, "Hints against the holdout", description, 16).no_value("-")
    columns = {
        "With hints": select_series("holdout_mean", ', arm="hints"'),
        "Holdout": select_series("holdout_mean", ', arm="holdout"'),
        "Difference": select_series("holdout_difference", ', statistic="estimate"'),
        "Lower": select_series("holdout_difference", ', statistic="lower"'),
        "Upper": select_series("holdout_difference", ', statistic="upper"'),
        "Holdout visitors": select_series("holdout_visitors", ', arm="holdout"'),
    }

    # A merge ignores a label that some query lacks, as `funnel` can be, so the key is one label.
    def join_key(selector):
        return f'label_join({selector}, "key", " ", "measure", "funnel")'

    verdicts = join_key(select_series("holdout_verdict"))
    panel.with_target(create_table_target("Verdict", f"max by (key, verdict) ({verdicts})"))
    for column, selector in columns.items():
        panel.with_target(create_table_target(column, f"max by (key) ({join_key(selector)})"))
    headers = {"key": "Measure", "verdict": "Verdict"} | {
        f"Value #{name}": name for name in columns
    }
    merge_tables(panel, headers, {"field": "Measure", "desc": True}, "Value #Verdict")
    return panel


def create_site_graph_panel():
    """The node graph reads fields by name, so count_values copies each value to `mainstat`."""
    pages = f"graphmine_page_sessions{{{SITE_MATCHERS}}}"
    arcs = f"graphmine_arc_sessions{{{SITE_MATCHERS}}}"
    nodes = create_table_target("nodes", f'count_values by (id, title) ("mainstat", {pages})')
    edges = create_table_target(
        "edges", f'count_values by (id, source, target) ("mainstat", {arcs})'
    )
    description = "The most traversed arcs, with their session counts."
    panel = create_panel(nodegraph, "Site graph", description, 12, 14)
    return panel.with_target(nodes).with_target(edges)


def create_overview_panels():
    line_rate = f"sum({build_counter_rate('lines_total')})"
    yield create_stat_panel("Lines per second", "All outcomes.", line_rate)
    for title, description, metric, unit in (
        ("Sessions", "Sessions in the latest snapshot.", "snapshot_sessions", "short"),
        ("Frequent paths", "Patterns of two or more pages.", "paths", "short"),
        ("Threshold", "Minimum session count.", "snapshot_threshold_sessions", "short"),
        ("Snapshot age", "Time since the last verification.", "snapshot_age_seconds", "s"),
        ("Ready", "Whether /readyz succeeds.", "ready", "bool_yes_no"),
    ):
        yield create_stat_panel(title, description, select_series(metric), unit)


def create_path_panels():
    yield create_top_paths_table()
    yield create_site_graph_panel()
    support = f"max by (host, path) (graphmine_pattern_support_ratio{{{SITE_MATCHERS}}})"
    top_ten = f"topk(10, graphmine_pattern_sessions{{{SITE_MATCHERS}}} @ end())"
    yield create_chart(
        "Top paths over time",
        "Support of the current top ten paths.",
        "percentunit",
        {"{{host}}{{path}}": f"{support} and on (host, path) {top_ten}"},
        width=16,
    )
    hits = build_counter_rate("hint_hits_total")
    yield create_chart(
        "Model accuracy",
        "Whether hints named the next page, even if no browser prefetched it. "
        "Hit rate is hits per page view; precision is hits per hint.",
        "percentunit",
        {
            "hit rate": f"{hits} / {build_counter_rate('hint_views_total')}",
            "precision": f"{hits} / {build_counter_rate('hints_total')}",
        },
    )


def create_prefetching_panels():
    yield create_holdout_table()
    wait_sum, wait_count = (
        build_counter_rate(f"navigation_wait_seconds_{suffix}") for suffix in ("sum", "count")
    )
    description = "The mean wait after a click, as /graphmine.js reports it."
    yield create_chart(
        "Navigation wait", description, "s", {"{{arm}}": f"{wait_sum} / {wait_count}"}
    )
    yield create_chart(
        "Prefetches",
        "What browsers did, counted when a session closes.",
        "cps",
        {"{{outcome}}": build_counter_rate("prefetches_total")},
        width=6,
    )
    yield create_chart(
        "Prefetch waste",
        "Unused and failed prefetches per page view. The budget does not cover those on a hover.",
        "short",
        {
            "waste": select_series("prefetch_waste_ratio"),
            "budget": select_series("hints_max_waste"),
        },
        width=6,
    )
    yield create_chart(
        "Server time of prefetches",
        "Seconds per second. That of used prefetches was taken out of visitors' waits.",
        "short",
        {"{{outcome}}": build_counter_rate("prefetch_server_seconds_total")},
        width=6,
    )
    yield create_chart(
        "Wasted bandwidth",
        "The responses of unused and failed prefetches.",
        "Bps",
        {"wasted": build_counter_rate("prefetch_wasted_bytes_total")},
        width=6,
    )


def create_funnel_panels():
    sessions = f"increase({select_series('funnel_sessions_total')}[1h])"
    legend = "{{funnel}}: {{step}}"
    yield create_chart(
        "Funnel conversion",
        "The last hour's sessions at each step of [[funnels]], as a fraction of the first step's.",
        "percentunit",
        {legend: f"{sessions} / on (funnel) group_left max by (funnel) ({sessions})"},
        width=12,
    )
    description = "The last hour's closed sessions that reached each step."
    yield create_chart("Funnel sessions", description, "short", {legend: sessions}, width=12)


def create_line_panels():
    yield create_chart(
        "Throughput",
        "Lines per second. Late lines are also counted under their outcome.",
        "cps",
        {
            "{{outcome}}": build_counter_rate("lines_total"),
            "late": build_counter_rate("late_lines_total"),
        },
    )
    yield create_chart(
        "Lag",
        "Unread messages in a Kafka partition, or unread bytes in a file.",
        "short",
        {"{{stream}}": select_series("consumer_lag")},
    )
    yield create_chart(
        "Event-time lag",
        "Wall-clock time minus event time.",
        "s",
        {"Event time": f"time() - {select_series('event_time_seconds')}"},
    )
    for outcome in ("rejected", "skipped"):
        yield create_chart(
            f"Lines {outcome}, by reason",
            "`graphmine-stream check` prints examples of these lines.",
            "cps",
            {"{{reason}}": build_counter_rate("line_reasons_total", f', outcome="{outcome}"')},
            width=12,
        )


def create_mining_panels():
    yield create_chart(
        "Sessions in memory",
        "Open sessions are not mined until they close.",
        "short",
        {"open": select_series("open_sessions"), "in the window": select_series("window_sessions")},
    )
    yield create_chart(
        "Sessions closed",
        "Kept, or dropped as bot sessions or as older than the window.",
        "cps",
        {
            "kept": build_counter_rate("sessions_kept_total"),
            "dropped: {{reason}}": build_counter_rate("sessions_dropped_total"),
        },
    )
    yield create_chart(
        "Verification",
        "Patterns are the candidates that verification confirms as frequent.",
        "short",
        {name: select_series(name) for name in ("candidates", "patterns", "partitions")},
    )
    yield create_chart(
        "Mining cost",
        "The fraction of time spent in each stage.",
        "percentunit",
        {
            "{{stage}}": build_counter_rate("stage_duration_seconds_sum"),
            "process CPU": build_rate('process_cpu_seconds_total{instance="$instance"}'),
        },
    )
    yield create_chart(
        "Snapshot and checkpoint age",
        "Both should drop to zero periodically.",
        "s",
        {name: select_series(f"{name}_age_seconds") for name in ("snapshot", "checkpoint")},
    )
    yield create_chart(
        "Memory",
        "Resident memory, which grows until the window is full.",
        "bytes",
        {"resident": 'process_resident_memory_bytes{instance="$instance"}'},
    )


def create_reader_panels():
    for title, unit, query in (
        ("Lines by reader", "cps", build_rate("graphmine_lines_total")),
        ("Lag by reader", "short", "graphmine_consumer_lag"),
        ("CPU by reader", "percentunit", build_rate("process_cpu_seconds_total")),
    ):
        queries = {"{{instance}}": sum_by_reader(query)}
        yield create_chart(title, "Each process started with --role reader.", unit, queries)


def create_query_variable(name, label, query):
    variable = dashboard.QueryVariable(name).label(label).datasource(DATA_SOURCE).query(query)
    return variable.refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)


def build_dashboard():
    """Return the dashboard model, with a unique id on every panel."""
    builder = dashboard.Dashboard("graphmine-stream").uid("graphmine-stream").refresh("30s")
    builder.time("now-1h", "now").tooltip(DashboardCursorSync.CROSSHAIR)
    builder.with_variable(dashboard.DatasourceVariable("datasource").type("prometheus"))
    instance_query = 'label_values(graphmine_info{role!="reader"}, instance)'
    builder.with_variable(create_query_variable("instance", "Daemon", instance_query))
    host_query = f"label_values({select_series('pattern_sessions')}, host)"
    host_variable = create_query_variable("host", "Site", host_query)
    host_variable.multi(True).include_all(True).all_value(".*")
    builder.with_variable(host_variable.current(VariableOption(text="All", value="$__all")))
    for title, panels in {
        "Overview": create_overview_panels(),
        "Paths": create_path_panels(),
        "Prefetching": create_prefetching_panels(),
        "Funnels": create_funnel_panels(),
        "Lines": create_line_panels(),
        "Sessions and mining": create_mining_panels(),
    }.items():
        builder.with_row(dashboard.Row(title))
        for panel in panels:
            builder.with_panel(panel)
    collapsed_row = dashboard.Row("Readers")
    for panel in create_reader_panels():
        collapsed_row.with_panel(panel)
    model = builder.with_row(collapsed_row).build()
    for panel_id, panel in enumerate([*model.panels, *collapsed_row.build().panels], 1):
        panel.id_val = panel_id
    return model


if __name__ == "__main__":
    print(JSONEncoder(sort_keys=True, indent=1).encode(build_dashboard()))
