"""Made-up series of one specwatch."""

from specwatch.checks.registry import CHECK_IDS
from specwatch.model.result import STATES
from tests.dashboards.timeline import Ago, PerMinute

ACCEPT_LENGTHS = {"prose": 2.3, "code": 5.4, "structured": 6.0, "sampled-prose": 2.0}


def unreachable(pod="a"):
    return {f'up{{job="specwatch",instance="{pod}"}}': 0}


def sidecar(pod="a", *, states=None, waived=(), accepts=1.0, model="m", k=12, busy=True, **gauges):
    """Healthy unless told otherwise. `accepts` scales the fixed prompts, and `gauges` replace series."""
    target = f'job="specwatch",instance="{pod}"'
    own = {"build_info": 1, "history_writable": 1, "config_reload_success": 1, "discovery_success": 1}
    values = {
        "up": 1,
        "last_scrape_timestamp_seconds": Ago(5),
        "last_probe_timestamp_seconds": Ago(1800),
        "draft_length_tokens": k,
        "user_drafts_total": PerMinute(6000 * busy),
        "user_accepted_tokens_total": PerMinute(18000 * busy),
    }
    series = {f"up{{{target}}}": 1}
    series |= {f"specwatch_{name}{{{target}}}": gauges.pop(name, value) for name, value in own.items()}

    def add(name, value, labels=""):
        series[f'specwatch_{name}{{{target},server="http://localhost:8000",{labels}}}'] = value

    for name, value in (values | gauges).items():
        add(name, value)
    add("server_info", 1, f'model="{model}",vllm_version="0.32.0"')
    add("probe_accept_length", 11, 'probe="predictable"')
    for probe, length in ACCEPT_LENGTHS.items():
        add("probe_accept_length", length * accepts, f'probe="{probe}"')
    for check in CHECK_IDS:
        current = (states or {}).get(check, "ok")
        for state in STATES:
            add("check_state", int(state == current), f'check="{check}",state="{state}"')
        add("check_waived", int(check in waived), f'check="{check}"')
        if current in ("regressed", "suspected"):
            add("finding_severity", 2, f'check="{check}",cause="some-cause"')
    return series


UNKNOWN = dict.fromkeys(CHECK_IDS, "unknown")
VLLM_DOWN = sidecar(states=UNKNOWN, up=0, last_scrape_timestamp_seconds=Ago(900))
VLLM_STARTED = sidecar(states=UNKNOWN)
