apiVersion: 1
providers:
  - name: stream-monitor
    type: file
    options:
      path: /etc/grafana/dashboards
