"""Gathers a finding's case from the evidence, and gives it the likeliest cause."""

from dataclasses import replace
from typing import Any

from specwatch.checks.causes.case import Case, Symptom
from specwatch.checks.causes.ranking import explained
from specwatch.checks.evidence import Evidence
from specwatch.model.result import CheckId, Result

_CHECKS: dict[Symptom, CheckId] = {
    "collapse": "accept-collapse",
    "conditional": "accept-conditional",
    "regression": "accept-regression",
    "slowdown": "slowdown",
    "corruption": "output-corruption",
}


def diagnosed(finding: Result, evidence: Evidence, symptom: Symptom, *faults: dict[str, Any]) -> Result:
    """Each of `faults` holds the fields of `Case` that only the check knows, and gets a cause of its own."""
    case = _case(evidence, symptom)
    first, *others = (explained(finding, replace(case, **facts)) for facts in faults)
    causes, remedies = (
        " ".join(dict.fromkeys(getattr(each, part) for each in (first, *others)))
        for part in ("cause", "remedy")
    )
    return replace(first, cause=causes, remedy=remedies)


def _case(evidence: Evidence, symptom: Symptom) -> Case:
    check, baseline, log, scrape = _CHECKS[symptom], evidence.baseline, evidence.log, evidence.scrape
    is_relative, while_running = symptom in ("regression", "slowdown"), check in evidence.passed
    before = None if is_relative else evidence.last_right.get(check)
    if baseline and (is_relative or any(each.id == check and each.state == "ok" for each in baseline.checks)):
        before = before or baseline.server
        while_running |= bool(scrape and scrape.started and scrape.started == baseline.server.started)
    grid = evidence.grid
    return Case(
        symptom,
        evidence.server,
        evidence.release,
        before,
        while_running,
        has_mamba=evidence.has_mamba,
        smallest_block=min(log.group_block_sizes or (), default=evidence.cache.block_size),
        larger_block=evidence.attention_block
        or log.scheduler_block_size
        or (grid.alignment if grid else None),
        max_length=(evidence.model and evidence.model.max_length) or log.max_length,
        drafter_max_length=log.drafter_max_length,
    )
