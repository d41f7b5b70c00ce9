global:
  # Grafana's data source has the same figure as its timeInterval.
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules/specwatch.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: [alertmanager:9093]

scrape_configs:
  # The rules look for a job with "specwatch" in its name.
  - job_name: specwatch
    static_configs:
      - targets: [specwatch:8147]
