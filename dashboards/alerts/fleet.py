"""What no single sidecar can see. A new pod takes itself as its baseline, however it performs."""

from dashboards import settings
from dashboards.alerts.rule import PERCENT, THIS_SERVER, Group, alert, record
from dashboards.promql import SERVER, in_state, server_info

# Accept length grows with the draft length k, so only servers that share it are compared.
_PEERS = "job, model, k"
_REPLICA = "server_probe:specwatch_probe_accept_length:comparable"
_MEDIAN = "model_probe:specwatch_probe_accept_length:median"
_LAST_WEEK = f"avg_over_time({_MEDIAN}[1d] offset 1w)"
_DRAFTER_CHECKS = 'check=~"accept-.*|output-corruption"'

_RULES = [
    # A server with a finding of its own is neither reported twice nor held up as the norm.
    record(
        _REPLICA,
        f"""
        specwatch_probe_accept_length{{probe!="predictable"}}
          * on ({SERVER}) group_left (model) {server_info()}
          * on ({SERVER}) group_left (k) count_values by ({SERVER}) ("k", specwatch_draft_length_tokens)
        and on ({SERVER}) specwatch_up == 1
        unless on ({SERVER}) {in_state("regressed", _DRAFTER_CHECKS)}
        """,
    ),
    record(_MEDIAN, f"quantile by ({_PEERS}, probe) (0.5, {_REPLICA})"),
    alert(
        "SpecwatchReplicaBelowPeers",
        # Multiplying by 0 gives each replica the median of just the prompts that it has run.
        f"""
        1 - sum without (probe) ({_REPLICA})
          / sum without (probe) (0 * {_REPLICA} + on ({_PEERS}, probe) group_left () {_MEDIAN})
          > {settings.FLEET_ACCEPT_LOSS}
        and on ({_PEERS}) count by ({_PEERS}, probe) ({_REPLICA}) >= {settings.FLEET_LEAST_REPLICAS}
        """,
        lasting=settings.FLEET_FOR,
        severity="warning",
        summary="One replica accepts less than its peers.",
        description=f"On {THIS_SERVER} fixed prompts accept {PERCENT} less than on the median replica of "
        "{{ $labels.model }} with k = {{ $labels.k }}.",
        remedy="Compare its image, flags, drafter and GPU with a peer's. If they match, restart it.",
    ),
    alert(
        "SpecwatchFleetBelowLastWeek",
        f"""
        1 - sum without (probe) ({_MEDIAN} and {_LAST_WEEK})
          / sum without (probe) ({_LAST_WEEK} and {_MEDIAN})
          > {settings.FLEET_ACCEPT_LOSS}
        """,
        lasting=settings.FLEET_FOR,
        severity="warning",
        summary="A model's replicas accept less than they did last week.",
        description=f"Fixed prompts accept {PERCENT} less than a week ago on the median replica of "
        "{{ $labels.model }} with k = {{ $labels.k }}.",
        remedy="Roll back the last change of image, flags or drafter. If it is intended, silence this "
        "alert for eight days.",
    ),
]

GROUP: Group = {"name": "specwatch-fleet", "interval": "1m", "rules": _RULES}
