"""accept-regression: fixed prompts accept less than they did in the baseline, or speculation has gone.

One round is noisy, so rounds are added for as long as the latest few lean towards a loss.
"""

from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from specwatch.checks.evidence import Evidence
from specwatch.checks.reasoning.change import AcceptChanges, Change, accept_changes, has_drafts, is_repeatable
from specwatch.model.result import Need, Result, State, skipped
from specwatch_probes.prompts.fixed import FixedRound

MOST_ROUNDS = 16
# A baseline's own luck stays with it for good, so it gets more.
MOST_BASELINE_ROUNDS = 32
MOST_SECONDS = 120.0
# A server that lowers k under load spoils a round, and the load may have passed by the next.
MOST_SPOILED_ROUNDS = 6
# The losses that the test is tuned to find: on all prompts, and on one alone.
SOUGHT_LOSS, SOUGHT_LOSS_OF_ONE = 0.1, 0.25
# Log odds at which to keep looking.
LEANING = 0.5


class _Bar(NamedTuple):
    """Standard errors. Each prompt is one more chance of a fluke, so one alone needs more."""

    of_all: float
    of_one: float


# High because `serve` looks again after every round, all year, and because a few runs of one prompt
# understate their own noise when they happen to accept little.
SURE_EARLY = _Bar(4.5, 6.0)
SURE_AT_END, LIKELY_AT_END, POSSIBLE = _Bar(3.5, 4.25), _Bar(2.5, 3.25), _Bar(0.0, 0.75)


class _Stretch(NamedTuple):
    """The latest `rounds`, and the change in them that most suggests a loss."""

    log_odds: float
    rounds: int
    prompt: str | None
    change: Change
    changes: AcceptChanges


_LOG_ODDS = attrgetter("log_odds")


def judge(evidence: Evidence) -> Result | Need:
    baseline = evidence.baseline
    if baseline is None:
        return skipped("There is no baseline to compare with.")
    if baseline.server.speculates and evidence.speculates is False:
        return _speculation_gone(baseline.measured.accept_length)
    if evidence.speculates is False:
        return skipped("The server does not speculate.")
    if not any(map(has_drafts, baseline.probes.rounds)):
        return skipped("The baseline holds no drafts of fixed prompts; `check --save` records them.")
    rounds = evidence.rounds
    if not rounds or (_is_worth_retrying(rounds) and not evidence.refusal("fixed")):
        return Need("fixed")
    stretches = evidence.from_rounds(_stretches)
    if not stretches:
        return skipped("No fixed prompt had drafts that can be compared with the baseline's under this load.")
    whole = stretches[-1].changes
    worst = max(stretches, key=_LOG_ODDS)
    # One round is never enough, however bad.
    repeated = max((stretch for stretch in stretches if stretch.rounds > 1), key=_LOG_ODDS, default=None)

    if repeated and _exceeds(evidence, repeated, SURE_EARLY):
        return _finding("regressed", repeated)
    leaning = worst.log_odds > LEANING
    if leaning:
        worth_more = worst.rounds < MOST_ROUNDS and not is_repeatable(rounds[-3:] if len(rounds) > 2 else [])
    else:
        worth_more = not whole.overall.rules_out(SOUGHT_LOSS) and wants_first_rounds(evidence)
    refusal = evidence.refusal("fixed")
    if worth_more and (refusal is None or refusal.deferred):
        return Need("fixed")
    if leaning and repeated and _exceeds(evidence, repeated, SURE_AT_END):
        return _finding("regressed", repeated)
    if leaning and _exceeds(evidence, worst, LIKELY_AT_END):
        return _finding("suspected", worst)
    if leaning and worth_more and refusal and _exceeds(evidence, worst, POSSIBLE):
        doubt = f"A loss of {worst.change.fraction_lost:.0%} could not be told from noise."
        return Result("unknown", f"{doubt} {refusal.summary}", _figures(worst.changes))
    return _passed(whole)


def wants_first_rounds(evidence: Evidence) -> bool:
    """Whether more rounds would sharpen the first picture of this server at a fair price."""
    if evidence.rounds_run < 2:
        return True
    within_limits = evidence.rounds_run < rounds_kept(evidence) and evidence.rounds_seconds < MOST_SECONDS
    return within_limits and not is_repeatable(evidence.rounds)


def rounds_kept(evidence: Evidence) -> int:
    return MOST_ROUNDS if evidence.baseline else MOST_BASELINE_ROUNDS


def _is_worth_retrying(rounds: Sequence[FixedRound]) -> bool:
    latest = rounds[-MOST_SPOILED_ROUNDS:]
    return not has_drafts(rounds[-1]) and (len(latest) < MOST_SPOILED_ROUNDS or any(map(has_drafts, latest)))


def _stretches(baseline: Sequence[FixedRound], rounds: Sequence[FixedRound]) -> list[_Stretch]:
    """The longest last."""
    stretches, rounds = [], list(filter(has_drafts, rounds))
    for count in sorted({min(count, len(rounds)) for count in (1, 2, 3, 4, 6, 8, 11, MOST_ROUNDS)}):
        if changes := accept_changes(baseline, rounds[-count:]):
            overall = changes.overall
            stretches.append(_Stretch(overall.log_odds_of(SOUGHT_LOSS), count, None, overall, changes))
            # One prompt is named only when the others, together, do not show the loss.
            if sum(change.fraction_lost > SOUGHT_LOSS / 2 for change in changes.by_prompt.values()) < 3:
                stretches += [
                    _Stretch(change.log_odds_of(SOUGHT_LOSS_OF_ONE) - 1.5, count, name, change, changes)
                    for name, change in changes.by_prompt.items()
                ]
    return stretches


def _exceeds(evidence: Evidence, stretch: _Stretch, bar: _Bar) -> bool:
    least_loss = evidence.thresholds.accept_loss * (2.5 if stretch.prompt else 1)
    needed = bar.of_one if stretch.prompt else bar.of_all
    return stretch.change.fraction_lost >= least_loss and stretch.change.deviations >= needed


def _figures(changes: AcceptChanges) -> dict[str, object]:
    return {
        "loss": round(changes.overall.fraction_lost, 3),
        "noise": round(changes.overall.noise, 3),
        "prompts": {
            name: {"before": round(change.before, 3), "after": round(change.after, 3)}
            for name, change in changes.by_prompt.items()
        },
    }


def _passed(changes: AcceptChanges) -> Result:
    overall = changes.overall
    return Result(
        "ok",
        f"Fixed prompts accept {overall.after:.2f} against the baseline's {overall.before:.2f} "
        f"(noise {overall.noise:.0%}).",
        _figures(changes),
    )


def _finding(state: State, stretch: _Stretch) -> Result:
    change = stretch.change
    subject = f"The {stretch.prompt} prompt accepts" if stretch.prompt else "Fixed prompts accept"
    return Result(
        state,
        f"{subject} {change.fraction_lost:.0%} less than in the baseline: accept length {change.after:.2f} "
        f"against {change.before:.2f} (noise {change.noise:.0%}).",
        _figures(stretch.changes) | {"rounds": stretch.rounds, "prompt": stretch.prompt},
        cost=f"About {change.before - change.after:.2f} tokens lost per step, so such text takes "
        f"{change.before / change.after - 1:.0%} more steps.",
        cause="Something changed what the drafter sees or computes: its weights or quantization, the KV "
        "cache's dtype, the attention backend, or vLLM's version. With no restart, its state has decayed.",
        remedy="Undo the changes since the baseline one at a time, with `specwatch check --baseline` after "
        "each; if there were none, restart vLLM. If the loss is intended, run `specwatch baseline --accept`.",
        kind="one-prompt" if stretch.prompt else "all-prompts",
        severity=round(change.fraction_lost, 3),
    )


def _speculation_gone(accept_length: float | None) -> Result:
    gain = f"{accept_length:.2f} tokens" if accept_length else "several tokens"
    return Result(
        "regressed",
        "Speculation has gone: the baseline had a drafter, and this server has none.",
        cost=f"Each step makes one token, where it made {gain}.",
        cause="--speculative-config was dropped from the launch line, or this version ignores it.",
        remedy="Restore --speculative-config. If it is meant to be off, run `specwatch baseline --accept` "
        "or save a new baseline.",
        kind="speculation-gone",
        severity=1.0,
    )
