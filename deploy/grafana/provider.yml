apiVersion: 1
providers:
  - {name: lastroom, type: file, options: {path: /var/lib/grafana/dashboards}}
