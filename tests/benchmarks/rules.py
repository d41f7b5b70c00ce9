"""The peer in detection: Prometheus rules on vLLM's own counters, of every shape in a grid.

A rule reads `level < threshold and traffic >= floor`, held `for` some time. Its level is a ratio of two
counters' increases over a window, alone or divided by the same ratio over the time before that window.
Thresholds are not on a grid: each shape gets the highest one that its allowance of false alarms permits.
"""

import asyncio
from itertools import product
from typing import NamedTuple

import numpy as np

from tests.benchmarks.table import duration
from tests.benchmarks.watching import DAY, HOUR

# As often as specwatch scrapes, which is three times Prometheus's usual rate.
SCRAPE_SECONDS = 5
# Each signal's floors, in its denominator's units a second.
FLOORS = {"accept length": (1, 50, 300), "hit rate": (1, 500, 5000)}
WINDOWS = (5, 15, 30, 60, 120, 300, 600, 1800, HOUR, 3 * HOUR)
PASTS = (None, 600, HOUR, DAY)
# Evaluations in a row that must agree.
HOLDS = tuple(2**power for power in range(12))


class Shape(NamedTuple):
    signal: str
    window: int
    past: int | None
    floor: int
    hold: int

    def describe(self, threshold):
        limit = f"{threshold:.3f}" + (f" of its past {duration(self.past)}" if self.past else "")
        held = f" for {duration((self.hold - 1) * SCRAPE_SECONDS)}" if self.hold > 1 else ""
        return f"{self.signal} over {duration(self.window)} under {limit}{held}, floor {self.floor}/s"


SHAPES = [
    Shape(signal, *rest)
    for signal, floors in FLOORS.items()
    for rest in product(WINDOWS, PASTS, floors, HOLDS)
]


async def record(simulator, life):
    """Each signal's two counters at every scrape while `life` runs. They hold no probes, and never reset."""
    life, rows = asyncio.ensure_future(life), []
    while not life.done():
        totals = simulator.users_totals()
        steps = (totals.accepted_tokens + totals.drafts, totals.drafts)
        rows.append((*steps, totals.cache_hits, totals.cache_queries))
        await asyncio.sleep(SCRAPE_SECONDS)
    await life
    columns = np.array(rows, dtype=float).T
    return {"accept length": columns[:2], "hit rate": columns[2:]}


def held_levels(recording):
    """For each of SHAPES in turn, and each scrape: the rule fires if its threshold is above this."""
    for signal, floors in FLOORS.items():
        counters = recording[signal]
        for window, past in product(WINDOWS, PASTS):
            earlier = _earlier(counters, window)
            gained, volume = counters - earlier
            with np.errstate(divide="ignore", invalid="ignore"):
                level = gained / volume
                if past:
                    level /= np.divide(*(earlier - _earlier(earlier, past)))
            for floor in floors:
                held = np.where((volume >= floor * window) & np.isfinite(level), level, np.inf)
                for hold in HOLDS:
                    yield held
                    before = np.concatenate([np.full(hold, np.inf), held])[: len(held)]
                    held = np.maximum(held, before)


def _earlier(counters, seconds):
    return counters[:, np.maximum(np.arange(counters.shape[1]) - seconds // SCRAPE_SECONDS, 0)]


def daily_lows(recording, days):
    """Days by shapes. A threshold above an entry raises an alarm on that day."""
    starts = np.arange(days) * (DAY // SCRAPE_SECONDS)
    return np.array([np.minimum.reduceat(held, starts) for held in held_levels(recording)]).T


def highest_thresholds(lows, alarm_days):
    """For each shape, the threshold that alarms on no more than so many of these healthy days."""
    thresholds = np.sort(lows, axis=0)[min(alarm_days, len(lows) - 1)]
    # A shape that healthy traffic never exercised has no evidence for any threshold.
    return np.where(np.isfinite(thresholds), thresholds, -np.inf)


def delays(recording, thresholds, onset):
    """For each shape, the seconds from the onset until it fires. An alarm from before is no detection."""
    first, found = int(onset // SCRAPE_SECONDS) + 1, []
    for held, threshold in zip(held_levels(recording), thresholds, strict=True):
        firing = held[first - 1 :] < threshold
        begins = firing[1:] & ~firing[:-1]
        found.append((first + begins.argmax()) * SCRAPE_SECONDS - onset if begins.any() else np.inf)
    return np.array(found)
