"""accept-regression: fixed prompts accept less than they did in the baseline, or speculation has gone."""

from math import exp
from statistics import fmean

from specwatch.checks.causes.diagnosis import diagnosed
from specwatch.checks.evidence import Evidence
from specwatch.checks.reasoning.following import could_show, next_round, onset, when_it_began
from specwatch.checks.reasoning.rounds import has_drafts
from specwatch.checks.reasoning.track import ACCEPT, Track
from specwatch.checks.statistics import as_loss
from specwatch.checks.trend import Trend
from specwatch.model.report import Report
from specwatch.model.result import FINDINGS, Need, Result, skipped, unknown


def judge(evidence: Evidence) -> Result | Need:
    baseline, track = evidence.baseline, evidence.track
    if baseline is None or track is None:
        return skipped("There is no baseline to compare with.")
    if baseline.server.speculates and evidence.speculates is False:
        return speculation_gone(baseline.measured.accept_length)
    if evidence.speculates is False:
        return skipped("The server does not speculate.")
    if not any(map(has_drafts, baseline.probes.rounds)):
        return skipped("The baseline holds no drafts of fixed prompts; `check --save` records them.")
    if _was_unsound(baseline):
        return skipped("The baseline's replies were not sound, so what they accepted is no measure.")
    series = _worst_series(track)
    if (need := next_round(evidence, series)) is not None:
        return need
    trend = track.trend(series)
    if trend is None or not could_show(evidence, series):
        return unknown("No fixed prompt had drafts that can be compared with the baseline's under this load.")
    if trend.state in FINDINGS:
        return diagnosed(
            _finding(track, series, trend), evidence, "regression", onset(trend) | {"alone": True}
        )
    return _no_finding(evidence, track, series)


def _was_unsound(baseline: Report) -> bool:
    replies = next((each for each in baseline.checks if each.id == "output-corruption"), None)
    return bool(
        replies and (replies.kind == "cold" or not (baseline.probes.followed_text or replies.state == "ok"))
    )


def _prompts(track: Track) -> list[str]:
    return [series for series in track.latest if series.startswith(f"{ACCEPT}:")]


def _worst_series(track: Track) -> str:
    """One prompt is named only when the others, together, do not show the loss."""
    whole = track.trend(ACCEPT)
    for series in filter(track.leans, _prompts(track)):
        trend = track.trend(series)
        assert trend and whole
        others = (each for each in _prompts(track) if each != series)
        losses = [point.loss for each in others for point in track.points(each)[-trend.rounds :]]
        spared = losses and fmean(losses) < min(as_loss(track.least(ACCEPT)), trend.change.loss / 4)
        if spared and _gravity(trend) >= max(_gravity(whole), (0, True)):
            return series
    return ACCEPT


def _gravity(trend: Trend) -> tuple[int, bool]:
    return (trend.state == "regressed") + (trend.state in FINDINGS), trend.wants_more


def _figures(track: Track, trend: Trend) -> dict[str, object]:
    prompts = {}
    for series in _prompts(track):
        before = track.latest[series].before
        loss = fmean([point.loss for point in track.points(series)[-trend.rounds :]])
        prompts[series.partition(":")[2]] = {
            "before": round(before, 3),
            "after": round(before / exp(loss), 3),
        }
    change = trend.change
    return {"loss": round(change.fraction_lost, 3), "noise": round(change.noise, 3), "prompts": prompts}


def _no_finding(evidence: Evidence, track: Track, series: str) -> Result:
    whole, worst = track.trend(ACCEPT), track.trend(series)
    assert whole and worst
    figures = _figures(track, whole)
    if worst.state == "unknown":
        refusal = evidence.refusal("fixed")
        doubt = (
            f"{worst.rounds} rounds cannot tell a change of {-worst.change.fraction_lost:+.0%} from noise."
        )
        return Result("unknown", f"{doubt} {refusal.summary if refusal else ''}".strip(), figures)
    before, smallest = track.latest[ACCEPT].before, 1 - exp(-whole.change.bar(track.least(ACCEPT)))
    return Result(
        "ok",
        f"Fixed prompts accept {before / exp(whole.change.loss):.2f} against the baseline's {before:.2f}. "
        f"A loss of {smallest:.0%} would have been seen.",
        figures | {"smallest_loss_seen": round(smallest, 3)},
    )


def _finding(track: Track, series: str, trend: Trend) -> Result:
    change, prompt = trend.change, series.partition(":")[2] or None
    before = track.latest[series].before
    after = before / exp(change.loss)
    subject = f"The {prompt} prompt accepts" if prompt else "Fixed prompts accept"
    return Result(
        trend.state,
        f"{subject} {change.fraction_lost:.0%} less than in the baseline: accept length {after:.2f} "
        f"against {before:.2f} (noise {change.noise:.0%}).{when_it_began(trend)}",
        _figures(track, trend) | {"rounds": trend.rounds, "prompt": prompt},
        cost=f"About {before - after:.2f} tokens lost per step, so such text takes "
        f"{before / after - 1:.0%} more steps.",
        kind="one-prompt" if prompt else "all-prompts",
        severity=round(change.fraction_lost, 3),
        faults=(f"one-prompt:{prompt}",) if prompt else (),
    )


def speculation_gone(accept_length: float | None) -> Result:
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
