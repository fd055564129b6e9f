# Alerts for graphmine-stream. Only GraphmineDown requires the scrape job to have that name.
#
# Counter alerts test "greater than zero and different from the earlier value" instead of using
# increase(), which misses the first increment of a series, and an increment that occurs between a
# long outage and the next scrape.
groups:
  - name: graphmine-stream
    rules:
      - alert: GraphmineDown
        expr: up{job="graphmine-stream"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."
          action: Read the daemon log. If the daemon is running, check that the scrape job sends http.token.

      - alert: GraphmineNotReady
        expr: graphmine_ready == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not ready."
          action: Request /readyz; the response lists the failing checks.

      - alert: GraphmineLagging
        expr: |
          sum by (job, instance) (graphmine_consumer_lag) > 0
          and on (job, instance) time() - graphmine_event_time_seconds > 600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has consumer lag and its event time is over 10 minutes old."
          action: >-
            If the lag is decreasing, a backlog is being consumed. Otherwise give the slowest stage
            more CPU, or run separate readers. On a miner, check for a reader that is down.

      - alert: GraphmineReaderLagging
        expr: |
          sum by (job, instance) (graphmine_consumer_lag)
            > 600 * sum by (job, instance) (rate(graphmine_lines_total[5m]))
          and on (job, instance) graphmine_info{role="reader"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} needs over 10 minutes to consume its backlog."
          action: Add readers, up to one per Kafka partition.

      - alert: GraphmineSnapshotStale
        expr: graphmine_snapshot_age_seconds > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} serves patterns over 15 minutes old."
          action: >-
            Read the daemon log. If verification is slow, raise mining.min_support or lower
            mining.max_length.

      - alert: GraphmineLinesRejected
        expr: |
          sum by (job, instance) (rate(graphmine_lines_total{outcome="rejected"}[10m]))
            / sum by (job, instance) (rate(graphmine_lines_total[10m])) > 0.05
          unless on (job, instance) graphmine_info{role="reader"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} rejects {{ $value | humanizePercentage }} of its lines."
          action: Run `graphmine-stream check` on a sample of the log, and correct log.format.

      - alert: GraphmineLogUnreadable
        expr: graphmine_log_unreadable == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} fails to parse almost all lines."
          action: /readyz reports the cause. Correct log.format or the shipper's output.

      - alert: GraphmineDataGap
        expr: |
          graphmine_gaps_total > 0
          unless graphmine_gaps_total == last_over_time(graphmine_gaps_total[1d] offset 1h)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} lost lines before it could read them."
          action: >-
            The daemon log identifies the lost lines. Counts are too low until the gap is evicted
            from the window. Retain the topic or the rotated files for longer than an outage lasts.

      - alert: GraphmineLimitReached
        expr: |
          graphmine_limits_reached_total > 0
          unless graphmine_limits_reached_total
            == last_over_time(graphmine_limits_reached_total[1d] offset 1h)
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} reached the limit {{ $labels.limit }}."
          action: >-
            Look up the overflow behaviour in docs/operations.md. Raise the limit, or exclude the
            traffic that exceeds it.

      - alert: GraphmineCheckpointFailed
        expr: |
          graphmine_checkpoint_failures_total > 0
          unless graphmine_checkpoint_failures_total
            == graphmine_checkpoint_failures_total offset 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} could not write a checkpoint."
          action: >-
            Free space in state.directory, or correct its permissions. Until then, a restart
            resumes from the last successful checkpoint.

      - alert: GraphmineMqttDown
        expr: graphmine_mqtt_connected == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot publish hints to MQTT."
          action: Check the broker and the [mqtt] settings. Hints over HTTP are not affected.

      # No step has more sessions than the one before, so min is the last step and max the first.
      - alert: GraphmineConversionFell
        expr: |
          min without (step) (increase(graphmine_funnel_sessions_total[1h]))
          < 0.5 * (
            max without (step) (increase(graphmine_funnel_sessions_total[1h]))
            * min without (step) (increase(graphmine_funnel_sessions_total[1d] offset 1h))
            / max without (step) (increase(graphmine_funnel_sessions_total[1d] offset 1h))
            >= 20
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The funnel {{ $labels.funnel }} converts at less than half of its usual rate."
          action: >-
            Open the funnel in the explorer to see the step at which sessions drop out, and whether
            they meet an error there.

      # A site that has not asked for rules in a week does not use prefetching.
      - alert: GraphmineNoHintsServed
        expr: |
          (
            graphmine_hints_mode{mode="on"} == 1
            and ignoring (mode) increase(graphmine_sessions_kept_total[1h]) >= 50
            and ignoring (mode)
              sum without (arm, content) (increase(graphmine_rules_served_total[7d])) >= 100
          )
          unless ignoring (mode) sum without (arm, content) (
            increase(graphmine_rules_served_total{content=~"site|hints"}[1h])
          ) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has served no hints for an hour, although the site has visitors."
          action: >-
            If graphmine_rules_served_total has stopped, the proxy does not reach the daemon or
            does not send the Speculation-Rules header. Otherwise see /api/hints/review for why no
            page is eligible.

      # The log does not tell immediate prefetches from those on a hover, which hints.max_waste does
      # not cover. 0.25 per page view is allowed for the latter.
      - alert: GraphminePrefetchWaste
        expr: |
          graphmine_prefetch_waste_ratio > graphmine_hints_max_waste + 0.25
          and ignoring (mode) graphmine_hints_mode{mode="on"} == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} wastes {{ $value | printf "%.2f" }} prefetches per page view.'
          action: >-
            Find the pages with the most unused prefetches in the explorer. Add them to hints.never,
            or set hints.immediate_probability higher.

      # This is evaluated continuously, so a p-value of 0.05 would often fire by chance. Prefetching
      # is expected to add origin requests.
      - alert: GraphmineHoldoutBetter
        expr: |
          graphmine_holdout_p_value{measure!="origin_requests"} < 0.001
          and ignoring (verdict) graphmine_holdout_verdict{verdict="holdout_better"}
          and ignoring (measure, funnel, mode) graphmine_hints_mode{mode="on"} == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Visitors without hints do better on {{ $labels.measure }} {{ $labels.funnel }}."
          action: >-
            Read the comparison in the explorer. To stop prefetching, set hints.mode to "off" and
            send SIGHUP.
