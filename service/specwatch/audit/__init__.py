"""Judges a fleet from the history in its Prometheus. Traffic moves all pods together; a fault does not."""
