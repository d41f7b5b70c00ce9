"""The loop that `check` and `serve` share: judge, grant the probes that checks need, judge again."""
