"""Before and after, figure by figure, by the same rounds and the same test as the checks."""

from dataclasses import replace
from math import exp, log, sqrt
from pathlib import PurePosixPath
from statistics import fmean

from specwatch.checks.estimates import judged
from specwatch.checks.reasoning.speed import pace_of, slowing
from specwatch.checks.reasoning.track import ACCEPT, SPEED, Track
from specwatch.checks.statistics import Change, variance
from specwatch.model.comparison import Comparison, Figure
from specwatch.model.report import PREDICTABLE, Report, Server
from specwatch.model.result import FINDINGS
from specwatch.model.settings import Thresholds

ALL_PROMPTS = "accept length: all fixed prompts"


def same_model(one: Server, other: Server) -> bool:
    pairs = [(one.weights, other.weights), (one.model, other.model)]
    if bool(one.engines) != bool(other.engines):
        # A log names the weights, and never the served name.
        pairs.pop()
    return all(_same_name(a, b) for a, b in pairs if a and b)


def _same_name(one: str, other: str) -> bool:
    # The same weights can move to another folder.
    is_path = one.startswith(("/", ".")) or other.startswith(("/", "."))
    return one == other or (is_path and PurePosixPath(one).name == PurePosixPath(other).name)


def compare_probes(before: Report, after: Report, thresholds: Thresholds, track: Track | None) -> Comparison:
    """`track` is the one that the checks used. Without it, the report's rounds are gone through again."""
    if track is None:
        track, rounds = Track(before, thresholds), after.probes.rounds
        track.start_again()
        for number, each in enumerate(rounds):
            at = (after.created or 0.0) + number
            track.add(at, rounds[:number], each, speculates=bool(after.server.speculates))
    was, now = before.measured, after.measured
    predictable = _predictable(before, after)
    lost = _exact("tokens lost per request", was.tokens_lost_per_request, now.tokens_lost_per_request)
    figures = [
        predictable,
        *_fixed_prompts(before, after, track),
        _speed(before, after, track),
        _exact("hit alignment", was.hit_alignment, now.hit_alignment),
        lost,
        _exact("scheduler block", was.scheduler_block_size, now.scheduler_block_size),
        _exact("attention block", was.attention_block_size, now.attention_block_size),
        Figure("users' accept length", was.accept_length, now.accept_length, "not comparable"),
        Figure("users' hit rate", was.hit_rate, now.hit_rate, "not comparable"),
    ]
    found_before = {each.id for each in before.checks if each.is_finding}
    regressed_before = {each.id for each in before.checks if each.state == "regressed"}
    won_per_request, won_per_step = _gain(lost, -1), _gain(predictable, 1)
    return Comparison(
        figures=[figure for figure in figures if (figure.before, figure.after) != (None, None)],
        fixed=[each.id for each in after.checks if each.state == "ok" and each.id in found_before],
        worse=[
            each.id for each in after.checks if each.state == "regressed" and each.id not in regressed_before
        ],
        tokens_won_per_request=None if won_per_request is None else round(won_per_request),
        tokens_won_per_step=None if won_per_step is None else round(won_per_step, 2),
    )


def _gain(figure: Figure, direction: int) -> float | None:
    if figure.before is None or figure.after is None or figure.change == "not comparable":
        return None
    return 0 if figure.change == "same" else direction * (figure.after - figure.before)


def _judged(name: str, before: float | None, after: float | None, gain: float | None, noise: float) -> Figure:
    if gain is None:
        return Figure(name, before, after, "not comparable")
    return Figure(name, before, after, "same" if abs(gain) <= noise else "better" if gain > 0 else "worse")


def _exact(name: str, before: int | None, after: int | None) -> Figure:
    """For sizes, of which the smaller is the better."""
    return _judged(name, before, after, before - after if before and after else None, 0)


def _predictable(before: Report, after: Report) -> Figure:
    was, now = (report.measured.probe_accept_length.get(PREDICTABLE) for report in (before, after))
    k = after.server.k
    gain = now - was if was and now and k == before.server.k else None
    # It rests on as few as eight steps, one of which may accept nothing by chance.
    noise = (k or 0) * sqrt(1 / 8)
    figure = _judged(f"accept length: {PREDICTABLE}", was, now, gain, noise)
    return replace(figure, margin=noise / was) if was and figure.change == "same" else figure


def _fixed_prompts(before: Report, after: Report, track: Track) -> list[Figure]:
    was, now = before.measured.probe_accept_length, after.measured.probe_accept_length
    figures = [
        _followed(f"accept length: {name}", track, f"{ACCEPT}:{name}")
        or Figure(f"accept length: {name}", was.get(name), now.get(name), "not comparable")
        for name in sorted({*was, *now} - {PREDICTABLE})
    ]
    return [*figures, *filter(None, [_followed(ALL_PROMPTS, track, ACCEPT)])]


def _followed(name: str, track: Track, series: str) -> Figure | None:
    trend, latest = track.trend(series), track.latest.get(series)
    if not (trend and latest):
        return None
    after = latest.before / exp(trend.change.loss)
    figure = judged(name, latest.before, after, trend.change, track.least(series))
    # One wild round can pass the bar, and is still no finding.
    is_fluke = figure.change == "worse" and trend.state not in FINDINGS
    return replace(figure, change="too noisy", interval=None) if is_fluke else figure


def _speed(before: Report, after: Report, track: Track) -> Figure:
    """The slowdown check leaves out what the drafter has lost or won, and this does not."""
    name = "tokens per second"
    if (steps := _followed(name, track, SPEED)) and steps.change == "worse":
        return steps
    paces = (pace_of(each, speculates=bool(after.server.speculates)) for each in after.probes.rounds)
    slowings = [(pace, slowing(track.references, pace)) for pace in paces if pace]
    like = [
        (found.loss, pace.tokens_per_second) for pace, found in slowings if found and found.load == "like"
    ]
    if not like:
        speeds = (report.measured.probe_tokens_per_second for report in (before, after))
        return Figure(name, next(speeds), next(speeds), "not comparable")
    losses, latest = [log(loss.before / speed) for loss, speed in like], like[-1][0]
    change = Change(fmean(losses), sqrt(max(variance(losses), latest.chance) / len(losses) + latest.shared))
    return judged(name, latest.before, latest.before / exp(change.loss), change, track.least(SPEED))
