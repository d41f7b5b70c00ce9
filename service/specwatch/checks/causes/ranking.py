"""Ranks the causes that can be true in a case, and puts the likeliest into words."""

from dataclasses import replace
from typing import NamedTuple

from specwatch.checks.causes.case import Case
from specwatch.checks.causes.cause import Cause, wording
from specwatch.checks.causes.changes import CHANGES
from specwatch.checks.causes.clues import any_change
from specwatch.checks.causes.drafter import DRAFTER
from specwatch.checks.causes.output import OUTPUT
from specwatch.checks.causes.speed import SPEED
from specwatch.model.result import Result

CAUSES = (*DRAFTER, *SPEED, *OUTPUT, *CHANGES)


class Candidate(NamedTuple):
    cause: Cause
    proofs: list[str]
    hints: list[str]


def candidates(case: Case) -> list[Candidate]:
    """The likeliest first."""
    possible = [
        Candidate(
            each, *([said for clue in clues if (said := clue(case))] for clues in (each.proofs, each.hints))
        )
        for each in CAUSES
        if case.symptom in each.symptoms and all(test(case) for test in each.needs)
    ]
    return sorted(possible, key=lambda each: (-len(each.proofs), -len(each.hints)))


def explained(finding: Result, case: Case) -> Result:
    first, *others = candidates(case)
    cause, remedy = first.cause.statement, wording(first.cause.cure, case)
    if seen := list(dict.fromkeys(first.proofs + first.hints)):
        cause += f" Evidence: {'; '.join(seen)}."
    if (change := any_change(case)) and change not in seen:
        cause += f" It began when {change}."
    rivals = [each.cause for each in others if bool(each.proofs) == bool(first.proofs)]
    if rivals:
        names = " or ".join(each.name for each in rivals[:2])
        cause = f"Likeliest: {cause[0].lower()}{cause[1:]} From outside, this cannot be told from {names}."
    elif others:
        cause += f" Less likely: {others[0].cause.name}."
    if others:
        remedy += f" To tell: {first.cause.trial[0].lower()}{first.cause.trial[1:]}"
    figures = {"causes": [each.cause.id for each in (first, *others)], "cause_is_clear": not rivals}
    return replace(finding, cause=cause, remedy=remedy, evidence=finding.evidence | figures)
