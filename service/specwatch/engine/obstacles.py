"""What has lately kept probes from going, and when each may be tried again."""

import math
from typing import NamedTuple

from specwatch.model.result import ProbeKind, Result

# The wait before a probe that failed is tried again. It doubles with each failure.
RETRY_SECONDS, LONGEST_RETRY_SECONDS = 15.0, 900.0


class _Obstacle(NamedTuple):
    until: float
    result: Result
    # Since when, and how often, with no success between.
    since: float
    times: int


class Obstacles:
    def __init__(self, *, for_good: bool) -> None:
        self._for_good = for_good
        # Under None, what stops all probes.
        self._met: dict[ProbeKind | None, _Obstacle] = {}

    def put_off(self, kind: ProbeKind, reason: str, now: float, *, queueing: bool = False) -> None:
        """The server is well, and the probe only has to wait."""
        since = self._met[kind].since if kind in self._met else now
        lasting = {"always_queueing": True} if queueing and now - since >= LONGEST_RETRY_SECONDS / 3 else {}
        until = math.inf if self._for_good else now + 4 * RETRY_SECONDS
        self._met[kind] = _Obstacle(until, Result("unknown", reason, lasting), since, 0)

    def fail(self, kind: ProbeKind | None, reason: str, now: float) -> None:
        times = self._met[kind].times if kind in self._met else 0
        wait = math.inf if self._for_good else min(RETRY_SECONDS * 2 ** min(times, 10), LONGEST_RETRY_SECONDS)
        self._met[kind] = _Obstacle(now + wait, Result("unknown", reason), now, times + 1)

    def clear(self, kind: ProbeKind) -> None:
        self._met.pop(kind, None)
        self._met.pop(None, None)

    def standing(self, now: float) -> dict[ProbeKind | None, Result]:
        return {kind: each.result for kind, each in self._met.items() if now < each.until}

    def next_end(self, now: float) -> float:
        return min((each.until for each in self._met.values() if now < each.until), default=math.inf)
