"""How long a measurement speaks for, and how a long series is thinned without hiding a short fault."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import median

from specwatch.engine.probes import PROBES
from specwatch.history.figures import describe
from specwatch.history.period import Period, Sample, pooled, stretches
from specwatch.render.charts import Point

# Users' traffic is saved once a minute.
USERS_INTERVAL_SECONDS = 60
# A figure counts as not measured after this many of its usual intervals.
OVERDUE = 3
# A level has to last for this many measurements to be drawn apart from a much higher one beside it.
LASTING, MUCH_LOWER = 3, 0.6


def usual_interval(period: Period, figure: str) -> float:
    probe = describe(figure).probe
    if probe is None:
        return USERS_INTERVAL_SECONDS
    # A slow server is probed less often than the schedule's shortest interval, and a doubted one more often.
    shortest = PROBES[probe].every
    waits = [b[0] - a[0] for _, samples in period.unbroken(figure) for a, b in pairwise(samples)]
    routine = [wait for wait in waits if wait >= shortest]
    return median(routine) if len(routine) >= OVERDUE else shortest


def split_at_gaps(samples: Sequence[Sample], longest: float) -> list[Sequence[Sample]]:
    cuts = [index for index, (a, b) in enumerate(pairwise(samples), 1) if b[0] - a[0] > longest]
    return [samples[first:end] for first, end in pairwise([0, *cuts, len(samples)])]


def thinned(samples: Sequence[Sample], seconds: float) -> list[Point]:
    """The mean of each stretch, or its highest and its lowest part when a mean would hide the difference."""
    points = []
    for stretch in stretches(samples, seconds):
        parts = [pooled(stretch[first : first + LASTING]) for first in range(0, len(stretch), LASTING)]
        lowest, highest = (pick(parts, key=lambda part: part[1]) for pick in (min, max))
        kept = sorted({lowest, highest}) if lowest[1] < MUCH_LOWER * highest[1] else [pooled(parts)]
        points += [(at, value) for at, value, _ in kept]
    return points
