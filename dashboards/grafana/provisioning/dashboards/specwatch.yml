apiVersion: 1
providers:
  - name: specwatch
    folder: specwatch
    type: file
    options:
      path: /etc/grafana/dashboards
