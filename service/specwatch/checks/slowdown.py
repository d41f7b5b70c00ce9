"""slowdown: fixed prompts decode slower than they did in the baseline under like load."""

from collections.abc import Sequence
from math import log

from specwatch.checks.evidence import Evidence
from specwatch.checks.reasoning.change import AcceptChanges, Change, accept_changes, speed_changes
from specwatch.model.result import Need, Result, skipped
from specwatch_probes.prompts.fixed import FixedRound

# A first slow round may be a warm-up, and a second a neighbour's burst.
SLOW_ROUNDS = 3
DEVIATIONS = 3.0


def judge(evidence: Evidence) -> Result | Need:
    baseline = evidence.baseline
    if baseline is None:
        return skipped("There is no baseline to compare with.")
    if not baseline.probes.rounds:
        return skipped("The baseline holds no timings; `check --save` records them.")
    if not evidence.rounds:
        return Need("fixed")
    changes = evidence.from_rounds(speed_changes)
    latest = [change for change in changes if change][-SLOW_ROUNDS:]
    if not latest:
        return skipped("The load differed from the baseline's, so speeds cannot be compared.")
    best = min(latest, key=lambda change: change.loss)
    if not _is_slower(latest[-1], evidence.thresholds.slowdown):
        return _passed(latest[-1])
    if reason := _lower_acceptance_explains(evidence, best):
        return skipped(reason)
    if len(latest) == SLOW_ROUNDS and _is_slower(best, evidence.thresholds.slowdown):
        return _finding(best, began_speculating=bool(evidence.speculates and not baseline.server.speculates))
    if changes[-1] is None:
        return skipped("A round was slow, but then the load changed, so speeds cannot be compared.")
    return Need("fixed")


def _is_slower(change: Change, least_fraction: float) -> bool:
    return change.loss >= -log(1 - least_fraction) and change.deviations >= DEVIATIONS


def _lower_acceptance_explains(evidence: Evidence, speed: Change) -> str | None:
    """Fewer tokens a step are `accept-regression`'s to judge, whether or not it is sure of them yet."""
    changes = evidence.from_rounds(_latest_accept_changes)
    if changes is None or changes.overall.fraction_lost < evidence.thresholds.accept_loss:
        return None
    if _is_slower(speed._replace(loss=speed.loss - changes.overall.loss), evidence.thresholds.slowdown):
        return None
    return f"Fixed prompts decode slower because they accept {changes.overall.fraction_lost:.0%} less."


def _latest_accept_changes(
    baseline: Sequence[FixedRound], rounds: Sequence[FixedRound]
) -> AcceptChanges | None:
    return accept_changes(baseline, rounds[-SLOW_ROUNDS:])


def _figures(change: Change) -> dict[str, float]:
    return {
        "tokens_per_second": round(change.after, 2),
        "baseline_tokens_per_second": round(change.before, 2),
    }


def _passed(change: Change) -> Result:
    summary = (
        f"Fixed prompts decode at {change.after:.1f} tokens/s against the baseline's {change.before:.1f}."
    )
    return Result("ok", summary, _figures(change))


def _finding(change: Change, *, began_speculating: bool) -> Result:
    if began_speculating:
        cause = "Drafting and verifying cost more than the accepted tokens save."
        remedy = "Lower num_speculative_tokens, use a lighter drafter, or remove --speculative-config."
    else:
        cause = (
            "Steps take longer: CUDA graphs were lost, a slower kernel or backend was chosen, or the GPU "
            "is throttled or shared."
        )
        remedy = (
            "Compare the two start-up logs for the backend and the graph mode, and check the GPU's clocks. "
            "If the change is intended, run `specwatch baseline --accept`."
        )
    return Result(
        "regressed",
        f"Fixed prompts decode {change.fraction_lost:.0%} slower under like load: "
        f"{change.after:.1f} tokens/s against the baseline's {change.before:.1f}.",
        _figures(change),
        cost=f"Each reply takes {change.before / change.after - 1:.0%} longer.",
        cause=cause,
        remedy=remedy,
        kind="speculation" if began_speculating else "steps",
        severity=round(change.fraction_lost, 3),
    )
