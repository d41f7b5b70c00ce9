"""output-corruption: garbage, a loop, nothing or broken JSON, repeatedly, where the right reply is known."""

from dataclasses import replace

from specwatch.checks.causes.diagnosis import diagnosed
from specwatch.checks.evidence import Evidence
from specwatch.checks.reasoning.cold import any_followed_text, attempts_of, known_text
from specwatch.checks.reasoning.conditions import condition_name, control_after, mostly_digressed, survey
from specwatch.checks.reasoning.rounds import same_prompt
from specwatch.model.result import Need, Result, unknown
from specwatch_probes.prompts.continuation import CORRUPT
from specwatch_probes.prompts.predictable import TextRun

REPEATS = 3
MOST_ATTEMPTS = 8

_SYMPTOMS = {"garbage": "garbage", "loop": "a loop", "empty": "empty", "malformed": "malformed"}
_COST = "Users whose requests take this path get wrong answers, and no error."


def judge(evidence: Evidence) -> Result | Need:
    # Cold replies can be judged only by what this model is known to have got right.
    known = known_text(evidence)
    for engine in evidence.engines if known else ():
        assert known
        attempts = attempts_of(evidence, engine, known)
        runs = [run for attempt in attempts for run in attempt.runs]
        if _is_corrupt(runs[-MOST_ATTEMPTS:]):
            return _finding(evidence, {"cold": runs}, "it used to continue rightly", engine)
        if not attempts or _wants_more(runs, len(attempts)):
            return Need("cold", engine, known.form if attempts else known)

    text = any_followed_text(evidence, evidence.engines[0])
    if isinstance(text, Need):
        return text
    if text is None:
        return _never_right(evidence)
    found = survey(evidence, text, _wants_more)
    if isinstance(found, Need):
        return found
    if corrupt := {condition: runs for condition, runs in found.runs.items() if _is_corrupt(runs)}:
        again = control_after(evidence, max(found.last_at[each] for each in corrupt), text)
        by_name = {condition_name(condition): runs for condition, runs in corrupt.items()}
        return again or _finding(evidence, by_name, "it otherwise continues rightly", None)
    if own := _judge_own_requests(evidence):
        return own
    summary = f"Replies are sound when {', '.join(['cold', *found.runs])}."
    if found.untested:
        summary += f" Not tested: {', '.join(found.untested)}."
    return next(iter(found.obstacles.values()), Result("ok", summary, {"not_tested": found.untested}))


def _judge_own_requests(evidence: Evidence) -> Result | Need | None:
    """The operator's own requests, whose tool calls or JSON always parsed in the baseline."""
    before = evidence.baseline.probes.rounds if evidence.baseline else []
    for name, like in before[-1].items() if before else ():
        if {run.parses for run in same_prompt(before, name, like)} - {None} != {True}:
            continue
        rounds = evidence.rounds[-MOST_ATTEMPTS:]
        outcomes = [run.parses for run in same_prompt(rounds, name, like)]
        if (broken := outcomes.count(False)) >= max(REPEATS, len(outcomes) / 2):
            finding = Result(
                "regressed",
                f"{broken} of {len(outcomes)} replies to the {name} prompt held a tool call or JSON that "
                "does not parse. In the baseline all did.",
                {"conditions": ["tool-call"], "corrupt": broken, "runs": len(outcomes), "prompt": name},
                cost=_COST,
                kind="tool-call",
                severity=1,
            )
            return diagnosed(finding, evidence, "corruption", {"condition": "tool-call"})
        if not rounds or (broken and len(rounds) < MOST_ATTEMPTS):
            refusal = evidence.refusal("fixed")
            return Need("fixed", evidence.engines[0]) if not refusal or refusal.state == "unknown" else None
    return None


def _never_right(evidence: Evidence) -> Result:
    """Nothing shows that this model ever did better, and a very small one may not."""
    runs = [run for attempt in evidence.measured("cold", evidence.engines[0]) for run in attempt.runs]
    # A chat model may end raw text at once, and that is no fault.
    told = [run for run in runs if run.text.chat or run.outcome != "empty"] or runs
    if len(_corrupt_runs(told)) * 2 > len(told):
        return replace(
            _finding(evidence, {"cold": runs}, "nearly any model continues", None), state="suspected"
        )
    return unknown("The target did not continue any predictable text, so no right reply is known.")


def _corrupt_runs(runs: list[TextRun]) -> list[TextRun]:
    return [run for run in runs if run.outcome in CORRUPT]


def _is_corrupt(runs: list[TextRun]) -> bool:
    # A mildly broken sampler writes much that reads as prose, but never keeps to the pattern.
    never_right = len(runs) >= MOST_ATTEMPTS and not any(run.kept_to_the_end for run in runs)
    return len(_corrupt_runs(runs)) >= max(REPEATS - never_right, len(runs) / 4)


def _wants_more(runs: list[TextRun], attempts: int) -> bool:
    doubtful = bool(_corrupt_runs(runs)) or mostly_digressed(runs)
    return attempts < MOST_ATTEMPTS and doubtful and not _is_corrupt(runs)


def _finding(
    evidence: Evidence, by_condition: dict[str, list[TextRun]], contrast: str, engine: str | None
) -> Result:
    runs = [run for each in by_condition.values() for run in each]
    corrupt = _corrupt_runs(runs)
    symptoms = " or ".join(dict.fromkeys(_SYMPTOMS[run.outcome] for run in corrupt))
    names = list(by_condition)
    when = "" if names == ["cold"] else f" when {' and '.join(names)}"
    where = f" on engine {engine}" if engine is not None else ""
    finding = Result(
        "regressed",
        f"{len(corrupt)} of {len(runs)} replies were {symptoms}{when}{where}, for a text that {contrast}.",
        {"conditions": names, "corrupt": len(corrupt), "runs": len(runs), "example": corrupt[-1].excerpt},
        cost=_COST,
        kind=names[0],
        severity=len(names),
        faults=tuple(names),
    )
    spared = engine is not None and any(
        run.outcome == "followed"
        for other in evidence.engines
        if other != engine
        for attempt in evidence.measured("cold", other)
        for run in attempt.runs
    )
    return diagnosed(
        finding, evidence, "corruption", *({"condition": name, "spares_an_engine": spared} for name in names)
    )
