"""Alerts for when specwatch's silence means nothing: it is gone, stale or unable to decide."""

from dashboards import settings
from dashboards.alerts.findings import confirmed
from dashboards.alerts.rule import THIS_SERVER, Group, alert, number
from dashboards.promql import SERVER, in_state

_UNREACHABLE = f"up{{{settings.SPECWATCH_JOBS}}} == 0"
_STALE_SCRAPE = f"time() - specwatch_last_scrape_timestamp_seconds > {settings.STALE_SCRAPE_SECONDS}"
_VLLM_ANSWERS = f"and on ({SERVER}) specwatch_up == 1"
_NOT_CRASHED = f"unless on ({SERVER}) {confirmed('crash')}"
_AGE = "{{ $value | humanizeDuration }}"

_RULES = [
    alert(
        "SpecwatchAbsent",
        f"absent(specwatch_build_info)\nunless on () {_UNREACHABLE}",
        lasting=settings.SPECWATCH_DOWN_FOR,
        severity="warning",
        summary="Prometheus has no specwatch to scrape.",
        description=f"No target has given specwatch's series for {settings.SPECWATCH_DOWN_FOR}.",
        remedy="Check the scrape config, or the PodMonitor's labels and selector.",
    ),
    alert(
        "SpecwatchDown",
        _UNREACHABLE,
        lasting=settings.SPECWATCH_DOWN_FOR,
        severity="warning",
        summary="specwatch does not answer Prometheus.",
        description=f"Scrapes of {{{{ $labels.instance }}}} have failed for {settings.SPECWATCH_DOWN_FOR}.",
        remedy="Read specwatch's log. In a container it must listen with --host 0.0.0.0.",
    ),
    alert(
        "SpecwatchVllmUnreachable",
        f"specwatch_up == 0\n{_NOT_CRASHED}",
        lasting=settings.VLLM_DOWN_FOR,
        severity="warning",
        summary="vLLM does not answer specwatch.",
        description=f"The metrics of {THIS_SERVER} could not be read for {settings.VLLM_DOWN_FOR}.",
        remedy="Check that vLLM runs, and the URL that specwatch was given. The status page has the error.",
    ),
    alert(
        "SpecwatchUndecided",
        # Any answer within the window will do, so that a server in a restart loop is reported here.
        f"""
        count without (check, state) ({in_state("unknown")})
        and on ({SERVER}) max_over_time(specwatch_up[{settings.VLLM_DOWN_FOR}]) == 1
        {_NOT_CRASHED}
        """,
        lasting=settings.UNDECIDED_FOR,
        severity="warning",
        summary="specwatch cannot decide some checks.",
        description=f"{THIS_SERVER} has had unknown checks for {settings.UNDECIDED_FOR}, now {number(0)}.",
        remedy="The status page gives each reason: often a refused key, a time-out or a spent budget.",
    ),
    alert(
        "SpecwatchScrapesStale",
        f"{_STALE_SCRAPE}\n{_VLLM_ANSWERS}",
        lasting="5m",
        severity="warning",
        summary="specwatch has stopped reading vLLM.",
        description=f"{THIS_SERVER} counts as up, but was last read {_AGE} ago.",
        remedy="Compare the clocks of specwatch and Prometheus. If they agree, restart specwatch.",
    ),
    alert(
        "SpecwatchProbesStale",
        f"""
        time() - specwatch_last_probe_timestamp_seconds > {settings.STALE_PROBE_SECONDS}
        {_VLLM_ANSWERS}
        unless on ({SERVER}) {in_state("unknown")}
        unless on ({SERVER}) {_STALE_SCRAPE}
        """,
        lasting="15m",
        severity="warning",
        summary="specwatch's verdicts rest on old probes.",
        description=f"The last probe of {THIS_SERVER} succeeded {_AGE} ago.",
        remedy="See on the status page why probes wait. Wake the engine, or raise the probe budget.",
    ),
    alert(
        "SpecwatchProbeQuarantined",
        "specwatch_probe_quarantined == 1",
        lasting="1m",
        severity="warning",
        summary="vLLM died under a probe, which now stays off.",
        description=f"{THIS_SERVER} went down under the {{{{ $labels.kind }}}} probe.",
        remedy="Read vLLM's log, since a user's request may do the same. If the probe was not the cause, run "
        "`specwatch quarantine --lift {{ $labels.kind }}`.",
    ),
    alert(
        "SpecwatchDiscoveryFailing",
        "specwatch_discovery_success == 0",
        lasting="10m",
        severity="warning",
        summary="specwatch cannot look its pods up.",
        description="{{ $labels.instance }} watches the last pods that it found, and no new ones.",
        remedy="The status page has the error. Check the name or the Prometheus that --discover was given.",
    ),
    alert(
        "SpecwatchHistoryUnwritable",
        "specwatch_history_writable == 0",
        lasting="15m",
        severity="warning",
        summary="specwatch cannot write its history.",
        description="{{ $labels.instance }} will lose new baselines and history when it restarts.",
        remedy="Free space in --data-dir, or let specwatch's user write there.",
    ),
    alert(
        "SpecwatchConfigRejected",
        "specwatch_config_reload_success == 0",
        lasting="5m",
        severity="warning",
        summary="specwatch refused its new config.",
        description="{{ $labels.instance }} still runs the old config, and would not start with the new one.",
        remedy="Fix the key that specwatch's log names, then send SIGHUP.",
    ),
]

GROUP: Group = {"name": "specwatch-watcher", "rules": _RULES}
