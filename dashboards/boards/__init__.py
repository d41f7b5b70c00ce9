"""Grafana dashboards, one module for each, built from shared panels and queries."""
