"""Runs the checks over the evidence, so that one fault is one finding."""

from collections.abc import Collection

from specwatch.checks.evidence import Evidence
from specwatch.checks.registry import CHECKS
from specwatch.model.result import CheckId, Need, Result

_WAITING = Result("unknown", "Waiting for a probe.", deferred=True)


def judge_all(
    evidence: Evidence,
    selected: Collection[CheckId],
    earlier: dict[CheckId, Result],
    unreachable: str | None = None,
) -> tuple[dict[CheckId, Result], list[Need]]:
    """The results, and the probes that they wait for. An earlier verdict stands while its check waits."""
    results: dict[CheckId, Result] = {}
    needs: dict[CheckId, Need] = {}
    for check_id, check in CHECKS.items():
        if check_id not in selected:
            continue
        causes = [
            each for each in check.explained_by if each in results and results[each].state == "regressed"
        ]
        answer: Result | Need
        if unreachable and check_id != "crash":
            answer = Result("unknown", unreachable)
        elif causes:
            answer = Result("skipped", f"Explained by {causes[0]}.", {"explained_by": causes[0]})
        else:
            answer = check.judge(evidence)
        if isinstance(answer, Need):
            refusal = evidence.refusal(answer.probe)
            if refusal is None:
                needs[check_id] = answer
            answer = refusal or _WAITING
        elif answer.is_finding and not needs.keys().isdisjoint(check.explained_by):
            answer = _WAITING
        standing = earlier.get(check_id, answer)
        stands = answer.deferred and (standing.state == "ok" or standing.is_finding)
        results[check_id] = standing if stands else answer
    return results, list(needs.values())
