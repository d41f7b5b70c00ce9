"""How much one figure of a server wavers, learnt from its own rounds."""

from collections.abc import Sequence
from itertools import pairwise
from math import sqrt
from statistics import fmean
from typing import NamedTuple

from specwatch.checks.statistics import Change, deviations, variance

HOUR, DAY = 3600.0, 86_400.0
# Rounds this close together are one visit, and share the slow noise.
VISIT_SECONDS = 330.0
MOST_ROUNDS = 32
# The slow noise that a server is allowed before it has shown its own. It falls to nothing in a day.
UNSEEN_NOISE = 0.1


class Point(NamedTuple):
    """One round."""

    at: float
    # As in `Change`, against the baseline.
    loss: float
    # Variances known beforehand: the round's own least one, and the baseline's, which all rounds share.
    chance: float = 0.0
    shared: float = 0.0


class Slow(NamedTuple):
    """Three estimates of the variance between visits."""

    # 0 unless it is beyond chance.
    clear: float
    likely: float
    at_most: float


class Noise(NamedTuple):
    """Variances: of a round among many in a row, of a visit, and what more a visit may yet show."""

    quick: float
    freedom: int
    slow: Slow
    unseen: float
    # Whether the level has been seen to move within one process.
    restless: bool

    def change(self, points: Sequence[Point], slow: float) -> Change:
        chance = fmean([each.chance for each in points])
        # The baseline was one visit too, so the slow noise counts twice.
        spread = max(self.quick, chance) / len(points) + points[-1].shared + 2 * slow
        # The part that the steps within each round account for is known well.
        known = min((chance + points[-1].shared * len(points)) / self.quick, 1) if self.quick else 1
        return Change(fmean([each.loss for each in points]), sqrt(spread), self.freedom + MOST_ROUNDS * known)


def visits(points: Sequence[Point]) -> list[list[Point]]:
    found: list[list[Point]] = []
    for point in points:
        if not (found and 0 <= point.at - found[-1][0].at < VISIT_SECONDS):
            found.append([])
        found[-1].append(point)
    return found


def measure_noise(processes: Sequence[Sequence[Point]]) -> Noise:
    losses = [[[each.loss for each in visit] for visit in visits(points)] for points in processes if points]
    bursts = [visit for of_process in losses for visit in of_process if len(visit) > 1]
    freedom = sum(len(visit) - 1 for visit in bursts)
    within = sum(variance(visit) * (len(visit) - 1) for visit in bursts) / max(freedom, 1)
    apart = sum((a - b) ** 2 for visit in bursts for a, b in pairwise(visit)) / max(2 * freedom, 1)
    # Neighbours that are alike average out more slowly. Some likeness is there by chance.
    likeness = min(max(1 - apart / within - 1 / sqrt(freedom), 0.0), 0.8) if within else 0.0
    quick = max(apart, fmean([each.chance for points in processes for each in points]))

    levels = [[(fmean(visit), len(visit)) for visit in of_process] for of_process in losses]
    # A fault only makes things worse, so what a falling level does not explain is noise.
    slow = _slow_variance([run for each in levels for run in _falling_fit(each)], quick, freedom)
    restless = bool(slow.clear or _slow_variance(levels[:-1], quick, freedom).clear)
    watched = sum(min(max(b.at - a.at, 0), 3 * HOUR) for points in processes for a, b in pairwise(points))
    unseen = UNSEEN_NOISE**2 * max(1 - watched / (2 * DAY if restless else DAY), 0)
    return Noise(max(within, quick) * (1 + likeness) / (1 - likeness), freedom, slow, unseen, restless)


# A visit's mean loss, and its rounds.
_Level = tuple[float, int]


def _falling_fit(levels: Sequence[_Level]) -> list[list[_Level]]:
    """Isotonic regression: runs of visits, of which each has lost more than the one before."""
    runs: list[tuple[float, list[_Level]]] = []
    for level in levels:
        total, run = level[0], [level]
        while runs and runs[-1][0] * len(run) >= total * len(runs[-1][1]):
            earlier_total, earlier = runs.pop()
            total, run = total + earlier_total, earlier + run
        runs.append((total, run))
    return [run for _, run in runs]


def _slow_variance(runs: Sequence[Sequence[_Level]], quick: float, quick_freedom: int) -> Slow:
    """What the visits of each run differ by beyond their quick noise, by an analysis of variance."""
    squares = size = freedom = 0.0
    for run in runs:
        means, counts = zip(*run, strict=True)
        mean = fmean(means, counts)
        squares += sum(count * (each - mean) ** 2 for each, count in run)
        size += sum(counts) - fmean(counts, counts)
        freedom += len(run) - 1
    if not freedom:
        return Slow(0.0, 0.0, 0.0)
    # The F distribution, by Wilson and Hilferty's cube root.
    spread = sqrt(2 / 9 * (1 / freedom + 1 / max(quick_freedom, MOST_ROUNDS)))
    likely, at_most = (max(squares * (1 + z * spread) ** 3 - quick * freedom, 0) / size for z in (0, 1))
    is_clear = squares > quick * freedom * (1 + deviations(0.01) * spread) ** 3
    return Slow(likely if is_clear else 0.0, likely, at_most)
