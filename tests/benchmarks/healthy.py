"""Healthy servers over days: what specwatch says of them, and how low each rule's level sinks."""

import asyncio
from functools import cache, partial
from random import Random
from typing import NamedTuple

import numpy as np

from specwatch.simulator import Simulator
from tests.benchmarks import rules
from tests.benchmarks.servers import healthy_profile
from tests.benchmarks.watching import DAY, seconds_in, watching
from tests.support import virtual_time

FIRST_SEEDS = {"tuning": 0, "held-out": 500_000}


class Life(NamedTuple):
    seed: int
    changes: list
    unknown_seconds: float
    down_seconds: float

    def turns_to(self, state):
        return [change for change in self.changes if change.state == state]


def seeds(seed_set, count):
    return range(FIRST_SEEDS[seed_set], FIRST_SEEDS[seed_set] + count)


async def live(simulator, seed, seconds):
    """Restarts about once a day. Returns the time that the server was down."""
    rng, down = Random(f"restarts {seed}"), 0.0
    while (up := rng.expovariate(1 / DAY)) + (pause := rng.uniform(20, 240)) < seconds:
        await asyncio.sleep(up)
        simulator.stop()
        await asyncio.sleep(pause)
        simulator.restart()
        seconds, down = seconds - up - pause, down + pause
    await asyncio.sleep(seconds)
    return down


def watch_life(days, seed):
    async def run():
        simulator = Simulator(healthy_profile(seed), seed)
        async with watching(simulator, seed) as monitor:
            down = await live(simulator, seed, days * DAY)
        return Life(seed, monitor.changes, seconds_in("unknown", monitor.changes, days * DAY), down)

    return virtual_time.run(run())


def _lows_of_life(days, seed):
    async def run():
        simulator = Simulator(healthy_profile(seed), seed)
        return await rules.record(simulator, live(simulator, seed, days * DAY))

    return rules.daily_lows(virtual_time.run(run()), days)


def _servers(sizes, seed_set):
    days = sizes.days if seed_set == "held-out" else sizes.days // 4
    return seeds(seed_set, max(2, -(-days // sizes.days_per_server)))


@cache
def lives(sizes, seed_set):
    return sizes.map(partial(watch_life, sizes.days_per_server), _servers(sizes, seed_set))


@cache
def rule_lows(sizes, seed_set):
    return np.concatenate(sizes.map(partial(_lows_of_life, sizes.days_per_server), _servers(sizes, seed_set)))


def alarm_days(sizes, seed_set):
    """Server-days on which a false alarm of specwatch's stood at any time, as they are counted for rules."""
    days = set()
    for life in lives(sizes, seed_set):
        for alarm in life.turns_to("regressed"):
            later = (each.at for each in life.changes if each.check == alarm.check and each.at > alarm.at)
            end = next(later, sizes.days_per_server * DAY - 1)
            days |= {(life.seed, day) for day in range(int(alarm.at // DAY), int(end // DAY) + 1)}
    return len(days)
