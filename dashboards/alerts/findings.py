"""One alert for each check that specwatch has confirmed, and one for what it only suspects."""

from dashboards import settings
from dashboards.alerts.rule import THIS_SERVER, Group, Rule, Severity, alert, label, looked_up, record
from dashboards.promql import SERVER, in_state
from specwatch.model.result import CheckId

_CONFIRMED = "server_check:specwatch_finding_severity:confirmed"
_WAIVED = f"unless on ({SERVER}, check) specwatch_check_waived == 1"
_FINDING = (*settings.SERVER_LABELS, "check")
# The words are the finding's own. While specwatch is away, an alert that stands has only its labels.
_DESCRIPTION = (
    looked_up(
        "specwatch_server_info",
        settings.SERVER_LABELS,
        f"{label('model')}, vLLM {label('vllm_version')}, on ",
    )
    + THIS_SERVER
    + looked_up(
        "specwatch_finding_start_timestamp_seconds",
        _FINDING,
        ", since {{ . | first | value | humanizeTimestamp }}",
    )
    + ": "
    + looked_up(
        "specwatch_finding_info",
        _FINDING,
        label("summary"),
        "{{ $labels.check }} has not been decided again.",
    )
)
_REMEDY = looked_up("specwatch_finding_info", _FINDING, label("remedy"), "Check that vLLM and specwatch run.")


def confirmed(check: CheckId) -> str:
    return f'{_CONFIRMED}{{check="{check}"}}'


def _finding(
    check: CheckId,
    summary: str,
    *,
    severity: Severity = "warning",
    explained_by: CheckId | None = None,
) -> Rule:
    expr = confirmed(check)
    if explained_by:
        expr += f"\nunless on ({SERVER}) {confirmed(explained_by)}"
    return alert(
        "Specwatch" + check.title().replace("-", ""),
        expr,
        lasting="0m" if severity == "critical" else settings.REGRESSED_FOR,
        severity=severity,
        summary=summary,
        description=_DESCRIPTION,
        remedy=_REMEDY,
        runbook=f"checks/{check}.md",
    )


_RULES = [
    # The rule reads its own last value. Otherwise a restart of either program would send "resolved"
    # for a fault that nobody has looked at again.
    record(
        _CONFIRMED,
        f"""
        (
          (specwatch_finding_severity and on ({SERVER}, check) {in_state("regressed")})
          or ({_CONFIRMED} and on ({SERVER}, check) {in_state("unknown")})
          or ({_CONFIRMED} and on (job, instance) up == 0)
        )
        {_WAIVED}
        """,
    ),
    _finding("accept-collapse", "The drafter's accept length has collapsed."),
    # A corrupted answer also fails its drafts.
    _finding(
        "accept-conditional", "The drafter fails on some kinds of request.", explained_by="output-corruption"
    ),
    _finding("accept-regression", "Accept length is below the baseline."),
    _finding("output-corruption", "vLLM gives corrupted answers.", severity="critical"),
    _finding("slowdown", "Decoding is slower than the baseline."),
    _finding("block-blowup", "Prefix-cache hits are rounded down too far."),
    _finding("cache-miss", "The prefix cache does not hit where it should."),
    _finding("hit-rate-drop", "The prefix-cache hit rate fell, and the server is the cause."),
    _finding("crash", "vLLM crashed.", severity="critical"),
    alert(
        "SpecwatchSuspected",
        f"{in_state('suspected')}\n{_WAIVED}",
        lasting=settings.SUSPECTED_FOR,
        severity="info",
        summary="specwatch suspects a fault that it can neither confirm nor clear.",
        description=_DESCRIPTION,
        remedy=_REMEDY,
        runbook="checks/{{ $labels.check }}.md",
    ),
]

GROUP: Group = {"name": "specwatch-findings", "rules": _RULES}
