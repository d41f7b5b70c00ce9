"""Rules and groups, in the shape that Prometheus reads."""

from collections.abc import Sequence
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


def looked_up(metric: str, labels: Sequence[str], found: str, otherwise: str = "") -> str:
    """A template that says `found` of the series that shares these labels with the alert."""
    # %q quotes each label's value, so that no name can change the query.
    selector, values = (
        ",".join(f"{label}=%q" for label in labels),
        " ".join(f"$labels.{each}" for each in labels),
    )
    rest = f"{{{{ else }}}}{otherwise}" if otherwise else ""
    return f"{{{{ with printf `{metric}{{{selector}}}` {values} | query }}}}{found}{rest}{{{{ end }}}}"


def label(name: str) -> str:
    return f'{{{{ . | first | label "{name}" }}}}'


_RUNBOOKS = looked_up("specwatch_page_info", ("job", "instance"), label("url") + "/docs", RUNBOOK_BASE)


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
            "runbook_url": f"{_RUNBOOKS}/{runbook or f'alerts.md#{name.lower()}'}",
        },
    }
