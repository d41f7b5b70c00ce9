"""What an operator may want to change. Expressions and messages are both filled from it."""

from specwatch.model.settings import Thresholds

# Where docs/ can be read, for the alerts that fire when no specwatch is there to serve it.
RUNBOOK_BASE = "docs"
# Selects the `up` series of specwatch's own targets.
SPECWATCH_JOBS = 'job=~".*specwatch.*"'
# What tells servers apart. `server` alone is the same on every pod of a fleet.
SERVER_LABELS = ("job", "instance", "server")

# Probes have already confirmed a finding, so this only spans a few scrapes.
REGRESSED_FOR = "1m"
SUSPECTED_FOR = "15m"
UNDECIDED_FOR = "30m"
# A sidecar starts before vLLM, and a large model takes minutes to load.
VLLM_DOWN_FOR = "15m"
SPECWATCH_DOWN_FOR = "10m"
STALE_SCRAPE_SECONDS = 300
# A very slow server earns a routine probe only every few hours.
STALE_PROBE_SECONDS = 12 * 3600

# One round on one prompt is off by about 4%, and real regressions were as small as 9%.
FLEET_ACCEPT_LOSS = 0.08
# Longer than the 30 minutes between routine probes, so that one unlucky round raises nothing.
FLEET_FOR = "45m"
# With fewer, the median cannot say which replica is the odd one.
FLEET_LEAST_REPLICAS = 3

# The rules on vLLM's own metrics.
TRAFFIC_WINDOW = "15m"
LEAST_DRAFTS = 2000
LEAST_REQUESTS = 50
DEAD_ACCEPT_LENGTH = Thresholds().dead_accept_length
WEAK_ACCEPT_LENGTH = Thresholds().weak_accept_length
# A hit rate below this has too little to lose.
LEAST_USUAL_HIT_RATE = 0.2
