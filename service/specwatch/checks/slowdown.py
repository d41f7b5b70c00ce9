"""slowdown: fixed prompts decode slower than they did in the baseline, and the load does not explain it."""

from math import exp

from specwatch.checks.causes.diagnosis import diagnosed
from specwatch.checks.evidence import Evidence
from specwatch.checks.reasoning.following import could_show, next_round, onset, when_it_began
from specwatch.checks.reasoning.track import SPEED
from specwatch.checks.trend import Trend
from specwatch.model.result import FINDINGS, Need, Result, skipped, unknown


def judge(evidence: Evidence) -> Result | Need:
    baseline, track = evidence.baseline, evidence.track
    if baseline is None or track is None:
        return skipped("There is no baseline to compare with.")
    if not track.paces:
        return skipped("The baseline holds no timings; `check --save` records them.")
    if (need := next_round(evidence, SPEED)) is not None:
        return need
    trend = track.trend(SPEED)
    if trend is None or not could_show(evidence, SPEED):
        if (latest := track.latest_slowing) is None:
            return unknown("No round of fixed prompts could be timed under a steady load.")
        return unknown(
            f"Fixed prompts decode {1 - exp(-latest.loss.loss):.0%} slower than the baseline leads one to "
            "expect, but it never met so heavy a load. Save one under this load, or wait for a lighter."
        )
    before, change = track.latest[SPEED].before, trend.change
    after = before / exp(change.loss)
    figures = {"tokens_per_second": round(after, 2), "baseline_tokens_per_second": round(before, 2)}
    if trend.state in FINDINGS:
        finding = _finding(trend, figures, bool(evidence.speculates and not baseline.server.speculates))
        return diagnosed(finding, evidence, "slowdown", onset(trend))
    if trend.state == "unknown":
        refusal = evidence.refusal("fixed")
        doubt = f"{trend.rounds} rounds cannot tell a change of {-change.fraction_lost:+.0%} from noise."
        return Result("unknown", f"{doubt} {refusal.summary if refusal else ''}".strip(), figures)
    smallest = 1 - exp(-change.bar(track.least(SPEED)))
    return Result(
        "ok",
        f"Steps are no slower than in the baseline, which makes {before:.1f} tokens/s under this load. "
        f"A loss of {smallest:.0%} would have been seen.",
        figures | {"smallest_loss_seen": round(smallest, 3)},
    )


def _finding(trend: Trend, figures: dict[str, float], began_speculating: bool) -> Result:
    change = trend.change
    return Result(
        trend.state,
        f"Fixed prompts decode {change.fraction_lost:.0%} slower, under no heavier load: "
        f"{figures['tokens_per_second']:.1f} tokens/s against the baseline's "
        f"{figures['baseline_tokens_per_second']:.1f}.{when_it_began(trend)}",
        figures,
        cost=f"Each reply takes {exp(change.loss) - 1:.0%} longer.",
        kind="speculation" if began_speculating else "steps",
        severity=round(change.fraction_lost, 3),
    )
