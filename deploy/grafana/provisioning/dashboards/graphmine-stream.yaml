apiVersion: 1
providers:
  - name: graphmine-stream
    type: file
    options:
      path: /etc/grafana/dashboards
