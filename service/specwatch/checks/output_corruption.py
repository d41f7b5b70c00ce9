"""output-corruption: garbage, a loop or nothing, again and again, where the right reply is known."""

from dataclasses import replace

from specwatch.checks.evidence import Evidence
from specwatch.checks.reasoning.cold import any_followed_text, attempts_of, known_text
from specwatch.checks.reasoning.conditions import condition_name, control_after, mostly_digressed, survey
from specwatch.model.result import Need, Result, unknown
from specwatch_probes.prompts.continuation import CORRUPT
from specwatch_probes.prompts.predictable import TextRun

REPEATS = 3
MOST_ATTEMPTS = 8

_SYMPTOMS = {"garbage": "garbage", "loop": "a loop", "empty": "empty"}
ADVICE = {
    "cold": (
        "The engine's state or weights have gone bad, or a new kernel or quantization computes wrongly.",
        "Take the server out of service and restart it. If it persists, undo the last upgrade or flag.",
    ),
    "sampled": (
        "The sampler gets wrong parameters or probabilities, typically while it verifies drafts.",
        "Remove --speculative-config to confirm, and leave it off until you have changed vLLM's version.",
    ),
    "warm": (
        "Blocks or mamba states from the prefix cache are not those that the prompt produced.",
        "Start with --no-enable-prefix-caching until you have changed vLLM's version or patch.",
    ),
    "batched": (
        "Requests in a batch read each other's state or padding.",
        "Try --enforce-eager, then without --speculative-config; --max-num-seqs 1 avoids it meanwhile.",
    ),
    "long-context": (
        "Positions past some length are mishandled: RoPE scaling, a sliding window or chunked prefill.",
        "Check the model's RoPE settings and --kv-cache-dtype, and lower --max-model-len meanwhile.",
    ),
}


def judge(evidence: Evidence) -> Result | Need:
    # Cold replies can be judged only by what this model is known to have got right.
    known = known_text(evidence)
    for engine in evidence.engines if known else ():
        assert known
        attempts = attempts_of(evidence, engine, known)
        runs = [run for attempt in attempts for run in attempt.runs]
        if _is_corrupt(runs[-MOST_ATTEMPTS:]):
            return _finding({"cold": runs}, "it used to continue rightly", engine)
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
        return again or _finding(by_name, "it otherwise continues rightly", None)
    summary = f"Replies are sound when {', '.join(['cold', *found.runs])}."
    if found.untested:
        summary += f" Not tested: {', '.join(found.untested)}."
    return next(iter(found.obstacles.values()), Result("ok", summary, {"not_tested": found.untested}))


def _never_right(evidence: Evidence) -> Result:
    """Nothing shows that this model ever did better, and a very small one may not."""
    runs = [run for attempt in evidence.measured("cold", evidence.engines[0]) for run in attempt.runs]
    # A chat model may end raw text at once, and that is no fault.
    told = [run for run in runs if run.text.chat or run.outcome != "empty"] or runs
    if len(_corrupt_runs(told)) * 2 > len(told):
        return replace(_finding({"cold": runs}, "nearly any model continues", None), state="suspected")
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


def _finding(by_condition: dict[str, list[TextRun]], contrast: str, engine: str | None) -> Result:
    runs = [run for each in by_condition.values() for run in each]
    corrupt = _corrupt_runs(runs)
    symptoms = " or ".join(dict.fromkeys(_SYMPTOMS[run.outcome] for run in corrupt))
    names = list(by_condition)
    when = "" if names == ["cold"] else f" when {' and '.join(names)}"
    where = f" on engine {engine}" if engine is not None else ""
    return Result(
        "regressed",
        f"{len(corrupt)} of {len(runs)} replies were {symptoms}{when}{where}, for a text that {contrast}.",
        {"conditions": names, "corrupt": len(corrupt), "runs": len(runs), "example": corrupt[-1].excerpt},
        cost="Users whose requests take this path get wrong answers, and no error.",
        cause=" ".join(ADVICE[name][0] for name in names),
        remedy=" ".join(ADVICE[name][1] for name in names),
        kind=names[0],
        severity=len(names),
        faults=tuple(names),
    )
