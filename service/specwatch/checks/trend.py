"""Follows one figure from round to round with a CUSUM, against noise learnt from the same rounds.

Noise has a quick part, which more rounds average out, and a slow part, which they do not. Only time shows the
slow part, so a loss that did not come with a restart is sure only once the server has been watched for long.
"""

from collections.abc import Sequence
from math import sqrt
from statistics import fmean
from typing import NamedTuple

from specwatch.checks.noise import HOUR, MOST_ROUNDS, VISIT_SECONDS, Noise, Point, measure_noise, visits
from specwatch.checks.statistics import Change, as_loss, same_within
from specwatch.model.result import State

ROUNDS_TO_SUSPECT, ROUNDS_TO_CONFIRM = 3, 6
# Log odds of a loss, at which a first visit has ruled it out and a later one looks closer.
RULED_OUT, LEANING = -4.0, 0.5
BEYOND_NOISE = 0.4


class Trend(NamedTuple):
    state: State
    change: Change
    # How many of the latest rounds `change` is of.
    rounds: int
    # Whether another round now could change the state.
    wants_more: bool
    with_restart: bool = False


def follow(processes: Sequence[Sequence[Point]], least: float) -> Trend:
    """Judges the last process, which has a round or more. The first begins with the baseline's own rounds."""
    points, noise = processes[-1], measure_noise(processes)
    stretch = _stretch_of_loss(points, least, sqrt(max(noise.quick, points[-1].chance)))
    visit = visits(points)[-1]
    may_go_on = len(visit) < MOST_ROUNDS
    if finding := _finding(stretch, points[0].at if len(processes) > 1 else None, noise, least):
        has_healed = fmean([each.loss for each in points[-ROUNDS_TO_SUSPECT:]]) < finding.change.loss / 3
        may_confirm = finding.state == "suspected" and finding.with_restart
        return finding._replace(wants_more=may_go_on and (has_healed or may_confirm))

    latest = points[-max(min(len(stretch), MOST_ROUNDS), len(visit)) :]
    # More rounds cannot tell a loss from slow noise, so they are sent only to see through the quick.
    quick, sought = noise.change(latest, 0.0), same_within(least)
    log_odds = sought * (quick.loss - sought / 2) / max(quick.noise**2, 1e-9)
    trend = Trend("ok", noise.change(latest, noise.slow.clear), len(latest), wants_more=False)
    if len(visit) == len(points):
        undecided = len(points) < 2 or log_odds > RULED_OUT
        in_doubt = undecided and may_go_on and (len(points) < 2 or quick.loss > as_loss(least))
        return trend._replace(state="unknown" if in_doubt else "ok", wants_more=undecided and may_go_on)
    could_stand_out = quick.loss >= Change(0.0, sqrt(2 * noise.slow.clear)).bar(least) * 0.75
    return trend._replace(wants_more=may_go_on and log_odds > LEANING and could_stand_out)


def _stretch_of_loss(points: Sequence[Point], least: float, deviation: float) -> Sequence[Point]:
    """The rounds since the CUSUM was last at zero."""
    allowed = 0.75 * as_loss(least)
    # The ceiling lets a few sound rounds end a stretch, however long it was.
    ceiling, total, first = max(8 * deviation, allowed), 0.0, 0
    for number, point in enumerate(points, 1):
        total = min(total + point.loss - allowed, ceiling)
        if total <= 0:
            total, first = 0.0, number
    return points[first:]


def _finding(stretch: Sequence[Point], restart: float | None, noise: Noise, least: float) -> Trend | None:
    """From the ending of the stretch that shows a loss most surely."""
    counts = {min(ROUNDS_TO_SUSPECT << doubled, len(stretch)) for doubled in range(len(stretch).bit_length())}
    found = []
    for ending in (stretch[-count:] for count in sorted(counts) if count >= ROUNDS_TO_SUSPECT):
        change = noise.change(ending, noise.slow.clear)
        # One wild round proves nothing.
        tamed = fmean(sorted(each.loss for each in ending)[:-1])
        if change.verdict(least) != "worse" or tamed < 0.9 * as_loss(least):
            continue
        with_restart = restart is not None and ending[0].at < restart + VISIT_SECONDS
        lasted = ending[-1].at - ending[0].at
        if with_restart:
            slow = noise.slow.likely + noise.unseen if noise.restless else 0.0
        else:
            slow = (noise.slow.likely if lasted > 6 * HOUR else noise.slow.at_most) + noise.unseen
        long_enough = with_restart or lasted > (6 * HOUR if noise.slow.clear else HOUR / 2)
        enough = long_enough and len(ending) >= ROUNDS_TO_CONFIRM
        sure = enough and noise.change(ending, slow).verdict(least) == "worse"
        # Waiting to learn the noise is not worth a loss of this size.
        sure = sure or (lasted > HOUR / 2 and change.fraction_lost >= BEYOND_NOISE)
        found.append(Trend("regressed" if sure else "suspected", change, len(ending), False, with_restart))
    return max(found, key=_sureness, default=None)


def _sureness(trend: Trend) -> tuple[bool, bool, float]:
    return trend.state == "regressed", trend.with_restart, trend.change.loss / max(trend.change.noise, 1e-9)
