"""Figures with an interval, and curves through a few of them."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from math import exp, expm1, inf, log, sqrt
from statistics import fmean

from specwatch.checks.statistics import Change, same_within, variance
from specwatch.model.comparison import Figure
from specwatch.model.profile import LEAST_CHANGE, Estimate

# Nobody feels a first token that is later by less. A warm one takes a step or two, however fast the server.
LEAST_TTFT_SECONDS = 0.025


def least_change(kind: str, value: float) -> float:
    unfelt = LEAST_TTFT_SECONDS / (value + LEAST_TTFT_SECONDS) if kind == "ttft" else 0.0
    return max(LEAST_CHANGE[kind], unfelt)


def judged(
    name: str, before: float, after: float, change: Change, least: float, *, higher_is_better: bool = True
) -> Figure:
    interval = None
    if change.noise < inf:
        low, high = sorted(expm1(min(-loss if higher_is_better else loss, 50)) for loss in change.interval)
        interval = (low, high)
    return Figure(name, before, after, change.verdict(least), interval, expm1(same_within(least)))


def estimate(repeats: Sequence[float]) -> Estimate:
    logs = [log(value) for value in repeats]
    mean, interval = fmean(logs), None
    if len(logs) > 1:
        low, high = Change(mean, noise_of(repeats), len(logs) - 1).interval
        interval = (exp(low), exp(high))
    return Estimate(exp(mean), interval, list(repeats))


def noise_of(repeats: Sequence[float]) -> float:
    """The standard error of their mean, as a fraction."""
    return sqrt(variance([log(value) for value in repeats]) / len(repeats))


def along(points: Mapping[int, float] | Mapping[float, float], at: float) -> float:
    """On straight lines through the points. The outer ones go on beyond them."""
    known = sorted(points.items())
    if len(known) == 1:
        return known[0][1]
    index = min(max(bisect_left([x for x, _ in known], at), 1), len(known) - 1)
    (x0, y0), (x1, y1) = known[index - 1 : index + 1]
    return y0 + (y1 - y0) * (at - x0) / (x1 - x0)
