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
    def __init__(self, *, once: bool) -> None:
        """For one inspection alone, a probe gets one more try, and only past what may be a passing fault."""
        self._once = once
        # Under None, what stops all probes.
        self._met: dict[ProbeKind | None, _Obstacle] = {}

    def put_off(self, kind: ProbeKind, reason: str, now: float, *, queueing: bool, may_pass: bool) -> None:
        """The server is well, and the probe only has to wait."""
        since = self._met[kind].since if kind in self._met else now
        lasting = {"always_queueing": True} if queueing and now - since >= LONGEST_RETRY_SECONDS / 3 else {}
        wait = self._wait(kind, 4 * RETRY_SECONDS, may_pass)
        self._met[kind] = _Obstacle(now + wait, Result("unknown", reason, lasting), since, 0)

    def fail(self, kind: ProbeKind | None, reason: str, now: float, *, may_pass: bool) -> None:
        times = self._met[kind].times if kind in self._met else 0
        wait = self._wait(kind, min(RETRY_SECONDS * 2 ** min(times, 10), LONGEST_RETRY_SECONDS), may_pass)
        self._met[kind] = _Obstacle(now + wait, Result("unknown", reason), now, times + 1)

    def _wait(self, kind: ProbeKind | None, seconds: float, may_pass: bool) -> float:
        if not self._once:
            return seconds
        return RETRY_SECONDS / 5 if may_pass and kind not in self._met else math.inf

    def clear(self, kind: ProbeKind) -> None:
        self._met.pop(kind, None)
        self._met.pop(None, None)

    def standing(self, now: float) -> dict[ProbeKind | None, Result]:
        return {kind: each.result for kind, each in self._met.items() if now < each.until}

    def next_end(self, now: float) -> float:
        return min((each.until for each in self._met.values() if now < each.until), default=math.inf)
