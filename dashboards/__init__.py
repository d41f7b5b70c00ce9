"""Generates the alert rules and the Grafana dashboards. Run `python -m dashboards` after any change here."""
