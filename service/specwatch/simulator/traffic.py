"""What the server's users ask of it, as phases of constant load."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random
from typing import NamedTuple, Protocol

DAY = 86_400.0
NIGHT = 6 * 3600.0


class Load(NamedTuple):
    users: int  # Each sends its next request when the last one ends.
    accept_length: float  # With a sound drafter; k caps it.
    sampled: bool
    prefix_tokens: int
    prefixes: int
    prefix_set: int  # A new number means new prefixes, which are cold.
    fresh_tokens: int
    output_tokens: int


IDLE = Load(0, 1.0, False, 0, 1, 0, 0, 1)


class Traffic(Protocol):
    def phases(self, rng: Random) -> Iterator[tuple[float, Load]]:
        """An endless run of (seconds, load)."""


@dataclass(frozen=True, kw_only=True)
class Steady:
    """One task, for ever. `prefix_tokens=0` makes every prompt new."""

    users: int = 4
    accept_length: float = 2.8
    sampled: bool = False
    prefix_tokens: int = 2304
    prefixes: int = 1  # Several are equally popular, and from half to 1.5 times `prefix_tokens` long.
    fresh_tokens: int = 300  # The mean length of what follows the prefix.
    output_tokens: int = 120

    def phases(self, rng: Random) -> Iterator[tuple[float, Load]]:
        load = Load(
            self.users,
            self.accept_length,
            self.sampled,
            self.prefix_tokens,
            self.prefixes,
            rng.getrandbits(32),
            self.fresh_tokens,
            self.output_tokens,
        )
        yield math.inf, load


# Accept length, whether it is sampled, and output tokens: from free writing to copying and counting.
TASKS = (
    (1.4, True, 400),
    (1.8, True, 300),
    (2.3, True, 250),
    (2.3, False, 250),
    (2.9, False, 200),
    (3.6, True, 300),
    (5.4, False, 350),
    (11.0, False, 150),
)


@dataclass(frozen=True, kw_only=True)
class Realistic:
    """A shifting mix of tasks, with bursts, changing prefixes and six idle hours at the end of each day."""

    users: int = 12
    task_seconds: float = 30.0  # The mean time between shifts.
    burst_chance: float = 0.02  # The share of phases with ten times the users.
    prefix_tokens: int = 3000
    prefix_seconds: float = 3600.0  # The mean life of a set of prefixes, and of the task that leads the mix.
    all_new_chance: float = 0.1  # The share of those periods in which no prompt shares anything.

    def phases(self, rng: Random) -> Iterator[tuple[float, Load]]:
        awake = 0.0
        while True:
            for seconds, load in self._period(rng):
                yield seconds, load
                awake += seconds
                if awake >= DAY - NIGHT:
                    yield DAY - awake, IDLE
                    awake = 0.0

    def _period(self, rng: Random) -> Iterator[tuple[float, Load]]:
        prefix = round(self.prefix_tokens * rng.uniform(0.5, 1.5))
        fresh = rng.randint(100, 800)
        if rng.random() < self.all_new_chance:
            prefix, fresh = 0, prefix + fresh
        prefixes, prefix_set = rng.choice((1, 4, 16, 64)), rng.getrandbits(32)
        leading_task = rng.choice(TASKS)
        left = rng.expovariate(1 / self.prefix_seconds)
        while left > 0:
            seconds = min(rng.expovariate(1 / self.task_seconds), NIGHT)
            accept_length, sampled, output = leading_task if rng.random() < 0.5 else rng.choice(TASKS)
            crowd = 10 if rng.random() < self.burst_chance else rng.uniform(0.2, 1.8)
            users = round(self.users * crowd)
            yield seconds, Load(users, accept_length, sampled, prefix, prefixes, prefix_set, fresh, output)
            left -= seconds
