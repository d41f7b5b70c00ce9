"""Prometheus rules, one module for each group."""
