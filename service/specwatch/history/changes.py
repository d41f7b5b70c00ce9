"""When each figure changed, and which start of vLLM came before."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from specwatch.history.period import (
    HIT_ALIGNMENT,
    PROBE_ACCEPT_LENGTH,
    USERS_ACCEPT_LENGTH,
    USERS_HIT_RATE,
    Period,
    Start,
    pool,
)
from specwatch.history.steps import Sensitivity, find_steps, levels

# Accept lengths are compared by their logarithms, so these are fractions; the hit rate's are points.
_FIXED_PROMPT = Sensitivity(least_noise=0.03, least_change=0.06)
_SENSITIVITIES = {
    # It rests on as few as eight steps, one of which may accept nothing by chance.
    PROBE_ACCEPT_LENGTH: Sensitivity(least_noise=0.15, least_change=0.1),
    USERS_ACCEPT_LENGTH: Sensitivity(least_noise=0.03, least_change=0.25, abrupt_within=3),
    USERS_HIT_RATE: Sensitivity(least_noise=0.01, least_change=0.08, abrupt_within=3),
}
# Users' traffic is pooled over at most this long, and counts only with this many drafts or prompt tokens.
POOL_SECONDS = 600
LEAST_VOLUME = {USERS_ACCEPT_LENGTH: 100, USERS_HIT_RATE: 2_000}


class Change(NamedTuple):
    # The first measurement at the new level.
    at: float
    figure: str
    before: float
    after: float
    start: Start | None
    # Whether the start lies between the old level and the new.
    with_restart: bool

    @property
    def follows_traffic(self) -> bool:
        return self.figure in LEAST_VOLUME


class Course(NamedTuple):
    first_level: float
    last_level: float
    changes: list[Change]


def course_of(period: Period, figure: str) -> Course | None:
    """None when there is too little traffic to tell."""
    frame = _judged_samples(period, figure)
    if frame.empty:
        return None
    values = frame["value"].to_numpy(float)
    after_restart = frame["process"].diff().gt(0).to_numpy()
    if figure == HIT_ALIGNMENT:
        cuts = [int(cut) for cut in np.flatnonzero(np.diff(values)) + 1]
    else:
        scaled = values if figure == USERS_HIT_RATE else np.log(values)
        cuts = find_steps(scaled, after_restart, _SENSITIVITIES.get(figure, _FIXED_PROMPT))
    means = levels(values, frame["volume"].to_numpy(float), cuts)
    starts = [None, *period.starts]
    times, processes = frame["at"].tolist(), frame["process"].tolist()
    changes = [
        Change(times[cut], figure, before, after, starts[processes[cut]], bool(after_restart[cut]))
        for cut, before, after in zip(cuts, means, means[1:], strict=False)
    ]
    return Course(means[0], means[-1], changes)


def _judged_samples(period: Period, figure: str) -> pd.DataFrame:
    every = period.samples[figure]
    seconds = min(max((every[-1][0] - every[0][0]) / 100, 1), POOL_SECONDS)
    rows = [
        (*sample, process)
        for process, samples in period.by_process(figure)
        for sample in (pool(samples, seconds) if figure in LEAST_VOLUME else samples)
    ]
    frame = pd.DataFrame(rows, columns=["at", "value", "volume", "process"])
    return frame[frame["volume"] >= LEAST_VOLUME.get(figure, 0)]
