"""The one test for "worse than before": a log ratio, held against noise that was measured.

Checks, comparisons and the history all decide with `Change.verdict`, so they cannot disagree.
"""

from collections.abc import Sequence
from math import exp, expm1, inf, log, sqrt
from statistics import NormalDist, fmean
from typing import Literal, NamedTuple

Direction = Literal["worse", "better", "same", "too noisy"]

# The chance that noise alone passes a margin. A change must be much surer than the interval that is shown.
FLUKE, OUTSIDE_INTERVAL = 5e-4, 0.025


class Change(NamedTuple):
    """`least`, wherever it is asked for, is the smallest change that counts, as a fraction."""

    # The logarithm of how many times worse the figure has become, and its standard error.
    loss: float
    noise: float
    # The degrees of freedom behind `noise`.
    freedom: float = inf

    @property
    def fraction_lost(self) -> float:
        return -expm1(-self.loss)

    @property
    def interval(self) -> tuple[float, float]:
        """95% for `loss`."""
        margin = self.noise * _student(OUTSIDE_INTERVAL, self.freedom)
        return self.loss - margin, self.loss + margin

    def bar(self, least: float, looks: int = 1) -> float:
        """The smallest `loss` that is real. Each of `looks` searched places is one more chance of a fluke."""
        # Half of `least` allows for a steady difference between two sound runs, which no repeat removes.
        margin = self.noise * _student(FLUKE / looks, self.freedom)
        return max(as_loss(least), as_loss(least) / 2 + margin)

    def verdict(self, least: float, looks: int = 1) -> Direction:
        if abs(self.loss) >= self.bar(least, looks):
            return "worse" if self.loss > 0 else "better"
        return "same" if max(map(abs, self.interval)) < same_within(least) else "too noisy"


def as_loss(fraction: float) -> float:
    return -log(1 - fraction)


def same_within(least: float) -> float:
    """The `loss` that a verdict of `same` rules out. Between `least` and this, either verdict is right."""
    return 1.7 * as_loss(least)


def change_between(before: Sequence[float], after: Sequence[float], *, higher_is_better: bool) -> Change:
    """Of two sets of positive, independent repeats, by Welch's method. One repeat has unknown noise."""
    then, now = [log(value) for value in before], [log(value) for value in after]
    loss = (fmean(then) - fmean(now)) * (1 if higher_is_better else -1)
    if min(len(then), len(now)) < 2:
        return Change(loss, inf)
    parts = [(variance(values) / len(values), len(values) - 1) for values in (then, now)]
    total = sum(part for part, _ in parts)
    freedom = total**2 / sum(part**2 / count for part, count in parts) if total > 1e-100 else inf
    return Change(loss, sqrt(total), freedom)


def variance(values: Sequence[float]) -> float:
    """The standard library's works in exact fractions, which is slow."""
    mean = fmean(values)
    return sum((value - mean) ** 2 for value in values) / max(len(values) - 1, 1)


def deviations(chance: float) -> float:
    """The standard deviations that a normal figure exceeds with this chance."""
    return -NormalDist().inv_cdf(chance)


def _student(chance: float, freedom: float) -> float:
    """The same for Student's t, by a closed form that is within 3% from four degrees of freedom."""
    if freedom == inf:
        return deviations(chance)
    freedom = max(freedom, 2.0)
    return sqrt(freedom * (exp(deviations(chance) ** 2 * (freedom - 1.5) / (freedom - 1) ** 2) - 1))
