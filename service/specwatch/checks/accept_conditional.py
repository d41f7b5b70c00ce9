"""accept-conditional: the drafter passes alone, yet fails when sampled, warm, batched, structured or long."""

from typing import Any

from specwatch.checks.causes.diagnosis import diagnosed
from specwatch.checks.evidence import Evidence
from specwatch.checks.reasoning.cold import Trial, cold_trials
from specwatch.checks.reasoning.conditions import (
    Survey,
    condition_name,
    control_after,
    drafts_nothing,
    mostly_digressed,
    runs_after_control,
    second_opinion,
    survey,
)
from specwatch.checks.reasoning.score import HEALTHY_SCORE, LIKELY, SURE, Score
from specwatch.model.result import Need, Result, skipped, unknown
from specwatch_probes.drafting import Drafting, pooled
from specwatch_probes.prompts.continuation import CORRUPT
from specwatch_probes.prompts.predictable import Condition, TextRun

MOST_ATTEMPTS = 4
# How far under the cold run's score a condition must surely be to fail, and may be and still pass.
FAILING_GAP = 0.25
PASSING_GAP = 0.15


def judge(evidence: Evidence) -> Result | Need:
    if evidence.speculates is False:
        return skipped("The server does not speculate.")
    if evidence.scrape and evidence.scrape.v0:
        return skipped("The old engine does not count a probe's drafts.")
    trials = cold_trials(evidence, evidence.engines[0])
    if isinstance(trials, Need):
        return trials
    if all(trial.standing == "undrafted" for trial in trials):
        return drafts_nothing(evidence) or unknown("No drafts could be counted in a cold, greedy run.")
    if trials[0].standing != "passed":
        return skipped("No cold, greedy run passed, so there is nothing to hold the conditions against.")
    control = trials[0]
    # One short run is often perfect by luck.
    passing = min(control.score.value, HEALTHY_SCORE) - PASSING_GAP
    failing = max(control.score.value - FAILING_GAP, evidence.thresholds.collapse_score)

    def wants_more(runs: list[TextRun], attempts: int) -> bool:
        score = _score(runs)
        if not score.trials:
            return attempts < MOST_ATTEMPTS and mostly_digressed(runs)
        return attempts < MOST_ATTEMPTS and score.value < passing and score.at_most(SURE) >= failing

    found = survey(evidence, control.text, wants_more)
    if isinstance(found, Need):
        return found
    # A repeat that passes shows that the earlier runs met a dip.
    for condition in found.runs:
        later = runs_after_control(evidence, condition)
        if (score := _score(later)).trials and score.value >= passing:
            found.runs[condition] = later
    scores = {condition: score for condition, runs in found.runs.items() if (score := _score(runs)).trials}
    failed = [condition for condition, score in scores.items() if score.at_most(SURE) < failing]
    if bad := failed or [each for each, score in scores.items() if score.at_most(LIKELY) < passing]:
        again = control_after(evidence, max(found.last_at[each] for each in bad), control.text)
        again = again or second_opinion(evidence, failed, control.text)
        return again or _finding(evidence, control, found, bad, confirmed=bool(failed))
    for condition, obstacle in found.obstacles.items():
        # A repeat only sharpens the score of a drafter that has been seen to work.
        if _score(found.runs.get(condition, [])).at_least(LIKELY) <= evidence.thresholds.collapse_score:
            return obstacle
    return _passed(found, list(scores)) or drafts_nothing(evidence) or _untested(found)


def _drafting(runs: list[TextRun]) -> Drafting | None:
    return pooled([run.drafting for run in runs if run.drafting])


def _score(runs: list[TextRun]) -> Score:
    drafting = _drafting(runs)
    return Score(*drafting.trials()) if drafting else Score(0, 0)


def _accept_lengths(found: Survey) -> dict[Condition, float]:
    draftings = {condition: _drafting(runs) for condition, runs in found.runs.items()}
    return {condition: round(each.accept_length, 3) for condition, each in draftings.items() if each}


def _passed(found: Survey, tested: list[Condition]) -> Result | None:
    # A drafter that agrees with garbage has passed nothing.
    tested = [each for each in tested if not all(run.outcome in CORRUPT for run in found.runs[each])]
    unseen = {each: "No drafts could be judged." for each in found.runs if each not in tested}
    untested = found.untested | unseen
    if not tested:
        return None
    summary = f"The drafter also passes {', '.join(tested)}."
    if untested:
        summary += f" Not tested: {', '.join(untested)}."
    return Result("ok", summary, {"accept_lengths": _accept_lengths(found), "not_tested": untested})


def _untested(found: Survey) -> Result:
    if found.runs:
        return unknown("No drafts could be counted under any condition.")
    return skipped(next(iter(found.untested.values())))


def _describe(condition: Condition, runs: list[TextRun]) -> str:
    if condition == "long-context":
        return f"long-context ({runs[0].prompt_tokens:,}-token)"
    return "warm (long-cached)" if condition == "long-lived" else condition


def _facts(condition: Condition, runs: list[TextRun]) -> dict[str, Any]:
    drafting = _drafting(runs)
    assert drafting
    return {
        "condition": condition_name(condition),
        "context_tokens": runs[0].prompt_tokens,
        "first_rate": drafting.by_position[0] / drafting.steps,
        "alone": all(run.alone for run in runs),
    }


def _finding(
    evidence: Evidence, control: Trial, found: Survey, bad: list[Condition], *, confirmed: bool
) -> Result:
    assert control.drafting
    names = list(dict.fromkeys(map(condition_name, bad)))
    lengths = _accept_lengths(found)
    cold, worst = control.drafting.accept_length, min(lengths[each] for each in bad)
    when = " and ".join(_describe(each, found.runs[each]) for each in bad)
    finding = Result(
        "regressed" if confirmed else "suspected",
        f"The drafter {'fails' if confirmed else 'is weaker'} only on {when} requests: "
        f"accept length {worst:.2f} on predictable text, against {cold:.2f} otherwise.",
        {"conditions": names, "accept_length": worst, "cold_accept_length": round(cold, 3)},
        cost=f"About {cold - worst:.1f} tokens lost per step on such requests.",
        kind=names[0],
        severity=len(names),
        faults=tuple(names),
    )
    return diagnosed(finding, evidence, "conditional", *(_facts(each, found.runs[each]) for each in bad))
