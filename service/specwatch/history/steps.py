"""Finds where a noisy series moved from one level to another."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]

# A month of samples offers some hundred thousand chances of a false step.
DEVIATIONS = 6.0
# Added to a cut's squared score. Of two places that fit almost equally well, a restart is the likelier.
RESTART_BONUS = 8.0
# Fewer samples than this say little about their own noise.
ENOUGH_SAMPLES, NOISE_WHEN_FEW = 10, 0.15


class Sensitivity(NamedTuple):
    least_noise: float
    least_change: float
    # For figures that drift and flicker by themselves: the samples within which a step must happen,
    # and for which it must then last.
    abrupt_within: int = 0


def find_steps(values: Values, after_restart: NDArray[np.bool_], sensitivity: Sensitivity) -> list[int]:
    """The index of the first sample of each new level."""
    # Differences between neighbours measure the noise, and their median is blind to the steps.
    few = len(values) < ENOUGH_SAMPLES
    noise = NOISE_WHEN_FEW if few else 1.05 * float(np.median(np.abs(np.diff(values))))
    noise = max(noise, sensitivity.least_noise)
    cuts, stretches = [], [(0, len(values))]
    while stretches:
        first, end = stretches.pop()
        if cut := _best_cut(values[first:end], after_restart[first:end], noise, sensitivity):
            cuts.append(first + cut)
            stretches += [(first, first + cut), (first + cut, end)]
    return _without_small_steps(values, sorted(cuts), sensitivity.least_change)


def _best_cut(
    values: Values, after_restart: NDArray[np.bool_], noise: float, sensitivity: Sensitivity
) -> int | None:
    """Compares the two sides of every place at every scale, so that an hour's dip shows in a month."""
    count, margin = len(values), max(sensitivity.abrupt_within, 1)
    places = np.arange(margin, count - margin + 1)
    if not len(places):
        return None
    totals, best = np.concatenate(([0.0], np.cumsum(values))), np.zeros(len(places))
    sharpness = None
    for doublings in range((count // margin).bit_length() + 1):
        width = margin << doublings
        left, right = np.minimum(width, places), np.minimum(width, count - places)
        after = (totals[places + right] - totals[places]) / right
        change = np.abs(after - (totals[places] - totals[places - left]) / left)
        score = (change / noise) ** 2 / (1 / left + 1 / right)
        counts = score > DEVIATIONS**2
        if sharpness is None:
            sharpness = np.where(change >= sensitivity.least_change, score, 0)
        if sensitivity.abrupt_within:
            # A drift would pull the wider scales off the place, so they only confirm it.
            score, counts = sharpness, counts & (sharpness > 0)
        best = np.maximum(best, np.where(counts, score + RESTART_BONUS * after_restart[places], 0))
    return int(places[best.argmax()]) if best.any() else None


def _without_small_steps(values: Values, cuts: list[int], least_change: float) -> list[int]:
    totals = np.concatenate(([0.0], np.cumsum(values)))
    while cuts:
        edges = np.array([0, *cuts, len(values)])
        changes = np.abs(np.diff(np.diff(totals[edges]) / np.diff(edges)))
        if changes.min() >= least_change:
            break
        del cuts[changes.argmin()]
    return cuts


def levels(values: Values, volumes: Values, cuts: list[int]) -> list[float]:
    stretches = pairwise([0, *cuts, len(values)])
    return [float(np.average(values[first:end], weights=volumes[first:end])) for first, end in stretches]
