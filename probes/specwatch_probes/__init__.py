"""Observes a vLLM server and returns measurements. Verdicts belong to the `specwatch` package."""
