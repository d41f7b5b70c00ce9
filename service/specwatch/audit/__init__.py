"""Judges a fleet from the history in its Prometheus. Traffic moves all pods together, and a fault does not."""
