"""How much probing a server may get."""

import math
from collections import defaultdict, deque
from statistics import fmean
from typing import Literal

from specwatch.engine.probes import PROBES
from specwatch.model.result import ProbeKind
from specwatch.model.settings import Budgets
from specwatch_probes.prober import Allowance, Cost

# A check asked for it; the schedule did; or users' counters looked wrong.
Purpose = Literal["verdict", "routine", "follow-up"]

HOUR = 3600.0
# How long after a start its round's budget can still be drawn on.
ROUND_LASTS_SECONDS = 900.0
# The part of an hour's budget that other probes may fill. The rest is kept for the vital one, which finds
# a collapse, and the last of that for confirming one.
_SHARE_OF_HOUR = 0.75
_VITAL_SHARE_OF_HOUR: dict[Purpose, float] = {"routine": 0.8, "follow-up": 0.9, "verdict": 1.0}
_PATIENCE_SECONDS = 20.0


class Budget:
    def __init__(self, limits: Budgets, *, one_round_only: bool) -> None:
        self.limits = limits
        self.one_round_only = one_round_only
        # When rounds began, for the limit on them.
        self.round_starts: deque[float] = deque(maxlen=100)
        self._durations: dict[ProbeKind, deque[float]] = defaultdict(lambda: deque(maxlen=5))
        self._round: Cost | None = None
        self._spent: deque[tuple[float, float]] = deque()

    def begin_round(self, now: float) -> bool:
        """False when vLLM restarts so often that the hourly budget must do."""
        allowed = sum(began > now - HOUR for began in self.round_starts) < self.limits.rounds_per_hour
        if allowed or self.one_round_only:
            self.round_starts.append(now)
            self._round = Cost()
        return allowed

    def allowance(
        self, kind: ProbeKind, purpose: Purpose, now: float, capacity: int | None
    ) -> Allowance | None:
        limits = self.limits
        cache_tokens = capacity * limits.round_cache_share if capacity else math.inf
        if spent := self._open_round(purpose, now):
            seconds = limits.round_seconds - spent.seconds
        else:
            spent = Cost()
            share = _VITAL_SHARE_OF_HOUR[purpose] if PROBES[kind].vital else _SHARE_OF_HOUR
            seconds = share * limits.total_share * HOUR - self._seconds_in_last_hour(now)
            # A probe that would be cut short is only waste.
            if seconds < self.least_seconds(kind):
                return None
        if seconds <= 0:
            return None
        return Allowance(
            seconds=seconds,
            prompt_tokens=limits.round_prompt_tokens - spent.computed_prompt_tokens,
            cache_tokens=cache_tokens - spent.computed_prompt_tokens,
            longest_prompt=cache_tokens,
            # A repeat can come back later.
            patience=_PATIENCE_SECONDS if purpose == "verdict" else 0.0,
        )

    def charge(self, kind: ProbeKind, purpose: Purpose, began: float, ended: float, cost: Cost) -> None:
        if cost.requests:
            self._durations[kind].append(cost.seconds)
        if spent := self._open_round(purpose, began):
            spent.add(cost)
        else:
            self._spent.append((ended, cost.seconds))

    def interval(self, kind: ProbeKind, engines: int) -> float:
        """Between routine repeats of a probe that goes to so many engines."""
        probe = PROBES[kind]
        share = self.limits.routine_share * probe.weight
        return max(probe.every, fmean(self._durations[kind] or [0.0]) * engines / share if share else 0.0)

    def least_seconds(self, kind: ProbeKind) -> float:
        """What the probe takes when it need not wait behind users."""
        return min(self._durations[kind], default=0.0)

    def end_round(self) -> None:
        if not self.one_round_only:
            self._round = None

    def _open_round(self, purpose: Purpose, now: float) -> Cost | None:
        if self.one_round_only or self._round is None:
            return self._round
        in_time = now < self.round_starts[-1] + ROUND_LASTS_SECONDS
        return (
            self._round
            if purpose == "verdict" and in_time and self._round.seconds < self.limits.round_seconds
            else None
        )

    def _seconds_in_last_hour(self, now: float) -> float:
        while self._spent and self._spent[0][0] < now - HOUR:
            self._spent.popleft()
        return sum(seconds for _, seconds in self._spent)
