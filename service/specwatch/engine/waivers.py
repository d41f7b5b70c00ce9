"""Which findings the operator has accepted. A waiver covers one fault, up to a severity and a date."""

import json
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, timedelta

from specwatch.checks.registry import CHECKS
from specwatch.model.result import Result
from specwatch.model.settings import Waiver

# A waived finding comes back when its severity has grown by more than its measurement wavers.
SLACK = 1.15
SUGGESTED_DAYS = 30


def faults_of(finding: Result) -> tuple[str, ...]:
    return finding.faults or (finding.kind or "",)


def open_faults(finding: Result, waivers: Sequence[Waiver], today: date) -> list[str]:
    """Those that no waiver covers."""
    covering = _covering(finding, waivers, today)
    if len(covering) < len(faults_of(finding)):
        return [fault for fault in faults_of(finding) if fault not in covering]
    outgrown = (finding.severity or 0) > SLACK * sum(each.severity for each in covering.values())
    return list(covering) if outgrown else []


def with_waivers(finding: Result, waivers: Sequence[Waiver], today: date) -> Result:
    covering, left = _covering(finding, waivers, today), open_faults(finding, waivers, today)
    if not left:
        reasons = dict.fromkeys(f"{each.reason} (until {each.until})" for each in covering.values())
        return replace(finding, waived="; ".join(reasons), waiver=None, waiver_lapsed=None)
    check, lapsed = CHECKS[finding.id], None
    own = [each for each in waivers if each.check == finding.id]
    if ended := [each.until for each in own if (each.kind or check.usual_fault) in left]:
        lapsed = (
            "The finding has outgrown its waiver."
            if max(ended) >= today
            else f"The waiver ended on {max(ended)}."
        )
    elif own:
        lapsed = f"No waiver names {' or '.join(left)}."
    share = (finding.severity or 0) / len(faults_of(finding))
    lines = (
        f"- {{check: {finding.id}, kind: {json.dumps(fault)}, severity: {share:g}, "
        f"until: {today + timedelta(SUGGESTED_DAYS)}, reason: WHY}}  # severity: {check.unit}"
        for fault in left
    )
    kind = left[0].partition(":")[0] if len(finding.faults) > 1 else finding.kind
    return replace(finding, kind=kind, waived=None, waiver="\n".join(lines), waiver_lapsed=lapsed)


def _covering(finding: Result, waivers: Sequence[Waiver], today: date) -> dict[str, Waiver]:
    usual = CHECKS[finding.id].usual_fault
    in_force = (each for each in waivers if each.check == finding.id and today <= each.until)
    named = {each.kind or usual: each for each in sorted(in_force, key=lambda each: each.severity)}
    return {fault: named[fault] for fault in faults_of(finding) if fault in named}
