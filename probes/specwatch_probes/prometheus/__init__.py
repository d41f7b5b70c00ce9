"""A Prometheus as a source: its HTTP API, and the history of vLLM's series in it."""
