"""Noise that all requests share, so that it does not average out within a round."""

from math import exp, sqrt
from random import Random

from specwatch.simulator.profile import Profile

# Users are served in stretches no longer than this, each with one factor.
WOBBLE_SECONDS = 10.0


class Wobble:
    def __init__(self, deviation: float, profile: Profile, rng: Random) -> None:
        self._deviation, self._rng = deviation, rng
        self._shape, self._seconds = profile.wobble_shape, profile.wobble_seconds
        self._drawn_at: float | None = None
        self._score = 0.0

    def at(self, now: float, running: int) -> float:
        if not self._deviation:
            return 1.0
        last, gauss = self._drawn_at, self._rng.gauss
        if self._shape == "follows the load":
            self._score = 1 - 3 * running / (running + 16)
        elif self._shape == "drifting":
            kept = 0.0 if last is None else exp(-abs(now - last) / self._seconds)
            self._score = kept * self._score + sqrt(1 - kept**2) * gauss()
        elif last is None or now // self._seconds != last // self._seconds:
            # Student's t with three degrees of freedom, scaled to the same deviation.
            tail = sqrt(sum(gauss() ** 2 for _ in range(3))) if self._shape == "heavy-tailed" else 1.0
            self._score = gauss() / tail
        self._drawn_at = now
        return max(1 + self._deviation * self._score, 0.3)
