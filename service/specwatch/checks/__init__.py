"""One module for each check. `judge(evidence)` is pure: it gives a result, or names the probe it needs."""
