"""Each figure's first and last level, its steps, and the start of vLLM that came before each."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise
from math import log
from typing import NamedTuple

import numpy as np

from specwatch.history.figures import FIXED_ACCEPT_LENGTH, USERS_HIT_RATE, describe, fixed_prompt
from specwatch.history.findings import Finding
from specwatch.history.period import Period, Sample, Start, pooled, stretches
from specwatch.history.steps import ABRUPT_WITHIN, Sign, Steps

# Users' traffic is pooled over a hundredth of the period, and at most this long.
POOL_SECONDS = 600
# A probe's first or last level is the mean of at most this many measurements.
LEVEL_OF = 8
# One prompt's step is its own when it is this many times that of all prompts, or this far from it.
STANDS_OUT, SAME_STEP_SECONDS = 2.5, 7200


class Step(NamedTuple):
    # The first measurement at the new level.
    at: float
    figure: str
    before: float
    after: float
    start: Start | None
    # Whether the start lies between the old level and the new.
    with_restart: bool
    # Whether a change in the traffic could be all that there is to it.
    follows_traffic: bool


class Course(NamedTuple):
    first_level: float
    last_level: float
    last_measured: float
    steps: list[Step]


def courses_of(period: Period, findings: Sequence[Finding]) -> dict[str, Course]:
    courses = {name: course for name in period.samples if (course := course_of(period, name, findings))}
    of_all = courses[FIXED_ACCEPT_LENGTH].steps if FIXED_ACCEPT_LENGTH in courses else []
    for name in filter(fixed_prompt, courses):
        own = [step for step in courses[name].steps if not any(_is_part_of(step, each) for each in of_all)]
        courses[name] = courses[name]._replace(steps=own)
    return courses


def _is_part_of(step: Step, of_all: Step) -> bool:
    """Which prompts show a common loss on their own is a matter of chance, so it is told only once."""
    share = log(step.after / step.before) / log(of_all.after / of_all.before)
    return (
        0 < share < STANDS_OUT and step.start == of_all.start and abs(step.at - of_all.at) < SAME_STEP_SECONDS
    )


def course_of(period: Period, name: str, findings: Sequence[Finding] = ()) -> Course | None:
    """None when there is too little traffic to tell."""
    figure = describe(name)
    pools, restarts = _pools(period, name)
    if not pools:
        return None
    values = np.array([pooled(each)[1] for each in pools])
    if figure.least_step:
        # Hit rates are compared by their points, and the rest by their ratios.
        scaled = values if name == USERS_HIT_RATE else np.log(values)
        cuts = Steps(scaled, restarts, figure).find(_signs(pools, findings, figure.check))
    else:
        cuts = {int(cut) + 1: True for cut in np.flatnonzero(np.diff(values))}

    edges, steps = [0, *cuts, len(pools)], []
    reach = ABRUPT_WITHIN if figure.follows_traffic else len(pools)
    for (first, cut), end in zip(pairwise(edges), edges[2:], strict=False):
        before, after = (
            _joined(pools[max(first, cut - reach) : cut]),
            _joined(pools[cut : min(end, cut + reach)]),
        )
        if figure.least_volume and cut not in restarts:
            before, after = _divided_exactly(before, after)
        at, of_traffic = after[0][0], figure.follows_traffic and not cuts[cut]
        levels = pooled(before)[1], pooled(after)[1]
        # A cut that one odd pool made can vanish once the samples are divided exactly.
        low, high = sorted(levels)
        size = high - low if name == USERS_HIT_RATE else 1 - low / high
        if not (of_traffic and size < figure.least_step):
            steps.append(Step(at, name, *levels, period.start_before(at), cut in restarts, of_traffic))

    breaks, count = sorted({*edges, *restarts}), 1 if figure.least_volume else LEVEL_OF
    first_level = pooled(_joined(pools[: breaks[1]][:count]))[1]
    last_level = pooled(_joined(pools[breaks[-2] :][-count:]))[1]
    return Course(first_level, last_level, pools[-1][-1][0], steps)


def _pools(period: Period, name: str) -> tuple[list[list[Sample]], list[int]]:
    """The samples that are judged together, and the index of the first pool after each restart."""
    every, least_volume = period.samples[name], describe(name).least_volume
    seconds = min(max((every[-1][0] - every[0][0]) / 100, 1), POOL_SECONDS)
    pools: list[list[Sample]] = []
    restarts = []
    for samples in period.by_process(name):
        of_process = stretches(samples, seconds) if least_volume else [[sample] for sample in samples]
        of_process = [each for each in of_process if sum([volume for _, _, volume in each]) >= least_volume]
        if pools and of_process:
            restarts.append(len(pools))
        pools += of_process
    return pools, restarts


def _signs(pools: Sequence[Sequence[Sample]], findings: Sequence[Finding], check: str | None) -> list[Sign]:
    moments = [
        (at, fell)
        for each in findings
        if each.result.id == check
        for at, fell in ((each.began, True), (each.cleared_at, False))
        if at is not None
    ]
    signs = (Sign(bisect_right(pools, at, key=lambda pool: pool[0][0]) - 1, fell) for at, fell in moments)
    return [sign for sign in signs if sign.last >= 0]


def _joined(pools: Sequence[Sequence[Sample]]) -> list[Sample]:
    return [sample for each in pools for sample in each]


def _divided_exactly(before: list[Sample], after: list[Sample]) -> tuple[list[Sample], list[Sample]]:
    """The pool in which a step lies is a mixture, so the samples themselves say where it was."""
    samples = before + after
    middle = (pooled(before)[1] + pooled(after)[1]) / 2
    direction = 1 if pooled(before)[1] > middle else -1
    leaning = np.cumsum([direction * (value - middle) * volume for _, value, volume in samples[:-1]])
    cut = int(leaning.argmax()) + 1
    return samples[:cut], samples[cut:]
