"""Finds where a noisy series moved from one level to another.

It only proposes places. Whether the two sides of a place differ is for `checks.statistics` to say.
"""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Sequence
from itertools import pairwise
from math import inf, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from specwatch.checks.statistics import Change, as_loss
from specwatch.history.figures import Figure

Values = NDArray[np.float64]

# Fewer differences than this say little about the noise.
ENOUGH_DIFFERENCES, NOISE_WHEN_FEW = 9, 0.15
# A figure that follows the traffic drifts and flickers by itself. Its step must happen within this many
# values, and then last as long.
ABRUPT_WITHIN = 3
# Places whose squared scores are this close fit about equally well.
AS_LIKELY = 9.0


class Sign(NamedTuple):
    """A check saw the figure fall or recover, from the values up to and including `last`."""

    last: int
    fell: bool


class Steps:
    """A place is the index of the first value of a new level."""

    def __init__(self, values: Values, restarts: Sequence[int], figure: Figure) -> None:
        self._values, self._restarts, self._figure = values, restarts, figure
        self._totals = np.concatenate(([0.0], np.cumsum(values)))
        self._reach = ABRUPT_WITHIN if figure.follows_traffic else len(values)
        # Differences between neighbours measure the noise, and their median is blind to the steps.
        differences = np.delete(np.abs(np.diff(values)), np.array(restarts, int) - 1)
        enough = len(differences) >= ENOUGH_DIFFERENCES
        noise = 1.05 * float(np.median(differences)) if enough else NOISE_WHEN_FEW
        self._noise = max(noise, figure.least_noise)
        self._freedom = len(differences) / 2 if enough and noise > figure.least_noise else inf

    def find(self, signs: Sequence[Sign]) -> dict[int, bool]:
        """Each step's place, in order, and whether a check saw it too."""
        count = len(self._values)
        inner = [
            cut for first, end in pairwise([0, *self._restarts, count]) for cut in self._scan(first, end)
        ]
        edges = self._without_false_steps([0, *sorted([*inner, *self._restarts]), count])
        seen = {}
        lasts = [0, *(sign.last for sign in signs), count]
        for sign, earliest, latest in zip(signs, lasts, lasts[2:], strict=False):
            if cut := self._place_of(sign, edges, earliest, latest):
                seen[cut] = sign.last
                if cut not in edges:
                    insort(edges, cut)
        steps = {}
        for number in range(1, len(edges) - 1):
            first, cut, end = edges[number - 1 : number + 2]
            edges[number] = self._surely_after(first, cut, end, seen.get(cut, end))
            steps[edges[number]] = cut in seen
        return steps

    def _change(self, first: int, cut: int, end: int) -> Change:
        left, right, totals = min(cut - first, self._reach), min(end - cut, self._reach), self._totals
        loss = (totals[cut] - totals[cut - left]) / left - (totals[cut + right] - totals[cut]) / right
        return Change(float(loss), self._noise * sqrt(1 / left + 1 / right), self._freedom)

    def _scores(self, first: int, places: NDArray[np.int64], end: int, width: int) -> Values:
        """The fall at each place, in standard errors, between up to `width` values on either side."""
        left, right, totals = np.minimum(width, places - first), np.minimum(width, end - places), self._totals
        before = (totals[places] - totals[places - left]) / left
        after = (totals[places + right] - totals[places]) / right
        scores: Values = (before - after) / (self._noise * np.sqrt(1 / left + 1 / right))
        return scores

    def _scan(self, first: int, end: int) -> list[int]:
        """Within one process. Every place is tried at every scale, so that an hour's dip shows in a month."""
        margin = ABRUPT_WITHIN if self._figure.follows_traffic else 1
        cuts, unsearched = [], [(first, end)]
        while unsearched:
            first, end = unsearched.pop()
            places, found = np.arange(first + margin, end - margin + 1), []
            for doublings in range(
                (min(end - first, self._reach) // margin).bit_length() if len(places) else 0
            ):
                width = margin << doublings
                cut = int(places[np.abs(self._scores(first, places, end, width)).argmax()])
                change = self._change(max(first, cut - width), cut, min(end, cut + width))
                if change.verdict(self._figure.least_step, looks=len(self._values)) in ("worse", "better"):
                    found.append((abs(change.loss) / change.noise, cut))
            if found:
                cuts.append(cut := max(found)[1])
                unsearched += [(first, cut), (cut, end)]
        return cuts

    def _without_false_steps(self, edges: list[int]) -> list[int]:
        """Joins the most alike neighbours, until all that are left differ."""
        restarts = set(self._restarts)

        def strength(number: int) -> float:
            change = self._change(*edges[number - 1 : number + 2])
            looks = len(restarts) if edges[number] in restarts else len(self._values)
            return abs(change.loss) / change.bar(self._figure.least_step, looks)

        strengths = [inf, *map(strength, range(1, len(edges) - 1)), inf]
        while (weakest := min(strengths)) < 1:
            gone = strengths.index(weakest)
            del edges[gone], strengths[gone]
            for number in {gone - 1, gone} - {0, len(edges) - 1}:
                strengths[number] = strength(number)
        return edges

    def _place_of(self, sign: Sign, edges: list[int], earliest: int, latest: int) -> int | None:
        """A check has more to go by than one series, so a step that it saw needs far less proof."""
        direction = 1 if sign.fell else -1
        fitting = [
            edges[number]
            for number in range(
                bisect_right(edges, earliest), min(bisect_left(edges, latest), len(edges) - 1)
            )
            if direction * self._change(*edges[number - 1 : number + 2]).loss > 0
        ]
        if fitting:
            return min(fitting, key=lambda cut: abs(cut - sign.last))
        first, end = edges[bisect_right(edges, sign.last) - 1], sign.last + 1
        places = np.arange(max(first, earliest) + 1, end)
        if not len(places):
            return None
        scores = np.maximum(direction * self._scores(first, places, end, end), 0) ** 2
        cut = int(places[(scores + AS_LIKELY * np.isin(places, self._restarts) * (scores > 0)).argmax()])
        change = self._change(first, cut, end)
        # A finding can be about something that this figure does not show.
        shows = direction * change.loss >= as_loss(self._figure.least_step) / 2
        return cut if shows and min(direction * each for each in change.interval) > 0 else None

    def _surely_after(self, first: int, cut: int, end: int, seen_at: int) -> int:
        """The last of the places that fit about as well, so that no step is dated before its cause."""
        if self._figure.follows_traffic:
            return cut
        following = bisect_left(self._restarts, cut)
        process_end = self._restarts[following] if following < len(self._restarts) else end
        places = np.arange(cut, min(end, process_end + 1, max(seen_at, cut) + 1))
        scores = self._scores(first, places, end, end) ** 2
        return int(places[scores >= scores.max() - AS_LIKELY][-1])
