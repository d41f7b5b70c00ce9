"""What a deployment's processes showed at each time, and how far healthy ones stray from that."""

from array import array
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from math import nan, sqrt
from statistics import fmean

from specwatch.audit.tracks import Track, middle
from specwatch.checks.statistics import deviations, variance

# No two pods get quite the same traffic, however alike a few of them happen to look.
LEAST_NOISE = 0.02
ENOUGH_WINDOWS = 8


class Peers:
    """The cells of every step, less each track's `level` when it was added."""

    def __init__(self, tracks: Iterable[Track] = ()) -> None:
        self.by_step: dict[int, list[float]] = defaultdict(list)
        for track in tracks:
            self.add(track)

    def add(self, track: Track) -> None:
        by_step, level = self.by_step, track.level
        for first, last, value in zip(track.firsts, track.lasts, track.values, strict=True):
            for step in range(first, last + 1):
                insort(by_step[step], value - level)

    def at(self, step: int) -> float:
        values = self.by_step.get(step)
        return (values[len(values) // 2] + values[(len(values) - 1) // 2]) / 2 if values else nan

    def count(self, step: int) -> int:
        return len(self.by_step.get(step, ()))

    def standing_of(self, track: Track) -> "array[float]":
        """Each cell less the median of the others. Of two it takes the lower, since one may be lucky."""
        standing, by_step, level = array("d"), self.by_step, track.level
        for first, last, value in zip(track.firsts, track.lasts, track.values, strict=True):
            own, values = value - level, by_step[(first + last) // 2]
            index = (len(values) - 2) // 2
            standing.append(own - values[index + (bisect_left(values, own) <= index)] if index >= 0 else nan)
        return standing


def spread(values: Sequence[float], *, tails: bool) -> float:
    """A standard deviation that faults do not inflate. They only lower a figure, so its top tail is noise."""
    ordered = sorted(values)
    centre = ordered[len(ordered) // 2]
    found = (middle(abs(value - centre) for value in ordered) or 0.0) / deviations(0.25)
    if tails and (beyond := len(ordered) // 200):
        found = max(found, (ordered[-1 - beyond] - centre) / deviations(1 / 200))
    return found


class Noise:
    """Measured over windows of each length, so that slow wandering counts in full."""

    def __init__(self, standings: Iterable[Sequence[float]], *, tails: bool) -> None:
        windows = [array("d", [value for value in each if value == value]) for each in standings]
        self.cells = sum(map(len, windows))
        self._across: list[float] = []
        self._along: list[float] = []
        while sum(map(len, windows)) >= (ENOUGH_WINDOWS if self._across else 1):
            # A few thousand give a spread well enough.
            stride = 1 + sum(map(len, windows)) // 20_000
            self._across.append(spread([value for each in windows for value in each[::stride]], tails=tails))
            # A fault makes one move between neighbours, however long it lasts.
            moves = [
                abs(after - before) / sqrt(2)
                for each in windows
                for before, after in zip(each[::stride], each[1::stride], strict=False)
            ]
            along = spread([*moves, *(-move for move in moves)], tails=tails) if moves else self._across[-1]
            self._along.append(along if len(moves) >= ENOUGH_WINDOWS or not self._along else self._along[-1])
            windows = [
                array("d", [(one + two) / 2 for one, two in zip(each[::2], each[1::2], strict=False)])
                for each in windows
            ]

    def across(self, cells: int) -> float:
        """Of one pod's standing over so many cells."""
        return self._at(self._across, cells)

    def along(self, cells: int) -> float:
        """The same, less what is always that pod's own."""
        return self._at(self._along, cells)

    @staticmethod
    def _at(by_doubling: Sequence[float], cells: int) -> float:
        return max([LEAST_NOISE, *by_doubling[: max(cells, 1).bit_length()][-1:]])


def own_noise(values: Sequence[float]) -> float:
    """The standard error of their mean, from how neighbours differ. Thin traffic makes it large."""
    known = [value for value in values if value == value]
    moves = [after - before for before, after in pairwise(known)]
    return sqrt((variance(moves) + fmean(moves) ** 2) / 2 / len(known)) if moves else 0.0
