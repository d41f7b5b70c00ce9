"""The probes: plain async functions that get a `Prober` and return a measurement."""
