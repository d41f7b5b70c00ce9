"""Talking to a vLLM server."""
