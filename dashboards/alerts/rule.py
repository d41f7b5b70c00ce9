"""Rules and groups, in the shape that Prometheus reads."""

from textwrap import dedent
from typing import Any, Literal

from dashboards.settings import RUNBOOK_BASE

Rule = dict[str, Any]
Group = dict[str, Any]
Severity = Literal["critical", "warning", "info"]

THIS_SERVER = "{{ $labels.server }} (watched by {{ $labels.instance }})"
PERCENT = "{{ $value | humanizePercentage }}"


def number(decimals: int) -> str:
    return f'{{{{ $value | printf "%.{decimals}f" }}}}'


def record(name: str, expr: str) -> Rule:
    return {"record": name, "expr": dedent(expr).strip()}


def alert(
    name: str,
    expr: str,
    *,
    lasting: str,
    severity: Severity,
    summary: str,
    description: str,
    remedy: str,
    runbook: str | None = None,
) -> Rule:
    """Without a `runbook`, the alert's own section of docs/alerts.md is its runbook."""
    return {
        "alert": name,
        "expr": dedent(expr).strip(),
        "for": lasting,
        "labels": {"severity": severity},
        "annotations": {
            "summary": summary,
            "description": description,
            "remedy": remedy,
            "runbook_url": f"{RUNBOOK_BASE}/{runbook or f'alerts.md#{name.lower()}'}",
        },
    }
