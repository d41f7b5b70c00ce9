"""Judges, remembers and shows what `specwatch_probes` measures on a vLLM server."""
