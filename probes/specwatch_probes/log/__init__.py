"""Reads what a vLLM log says about the last start of its server."""
