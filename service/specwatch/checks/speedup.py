"""What speculation gains users: their decode speed, against a plain server's at the load that they bring."""

from collections import defaultdict, deque
from statistics import fmean
from typing import NamedTuple

from specwatch.checks.estimates import along
from specwatch.model.profile import Speedup
from specwatch.model.report import Report
from specwatch_probes.metrics.counters import Counters

RECENT_SECONDS = 300.0
LEAST_STEPS = 100
# How far past the baseline's loads its speeds still hold, and how many of users' tokens must lie within them.
LOAD_SLACK, LEAST_COVERED = 1.25, 0.8


class _Window(NamedTuple):
    end: float
    streams: float
    tokens: int
    steps: int
    seconds: float


class UsersSpeed:
    def __init__(self) -> None:
        self._windows: deque[_Window] = deque()
        self._last: float | None = None

    def add(self, now: float, running: int, users: Counters) -> None:
        """`users` is what they did since the last call."""
        last, self._last = self._last, now
        tokens = users.generated - users.first_tokens
        steps = tokens - users.accepted
        if last is not None and now > last and steps > 0 and users.step_seconds:
            # The gauge misses a burst between scrapes, and the mean over time thins one out.
            streams = max(running, users.token_gap_seconds / (now - last), 1)
            self._windows.append(_Window(now, streams, tokens, steps, steps * users.step_seconds))
        while self._windows and self._windows[0].end < now - RECENT_SECONDS:
            self._windows.popleft()

    def against(self, baseline: Report | None) -> Speedup | None:
        if not (plain := plain_seconds_per_token(baseline)):
            return None
        least, most = min(plain) / LOAD_SLACK, max(plain) * LOAD_SLACK
        covered = [each for each in self._windows if least <= each.streams <= most]
        tokens, seconds = sum(each.tokens for each in covered), sum(each.seconds for each in covered)
        if sum(each.steps for each in covered) < LEAST_STEPS:
            return None
        if tokens < LEAST_COVERED * sum(each.tokens for each in self._windows):
            return None
        fastest = min(plain.values())
        plain_seconds = sum(each.tokens * max(along(plain, each.streams), fastest) for each in covered)
        return Speedup(
            ratio=plain_seconds / seconds,
            concurrency=sum(each.tokens * each.streams for each in covered) / tokens,
            tokens_per_second=tokens / seconds,
            baseline_tokens_per_second=tokens / plain_seconds,
        )


def plain_seconds_per_token(baseline: Report | None) -> dict[int, float]:
    """By the number of streams. Empty unless the baseline's server did not speculate."""
    if baseline is None or baseline.server.speculates is not False:
        return {}
    if baseline.profile and not baseline.profile.beside_users:
        return {load.concurrency: 1 / load.decode.value for load in baseline.profile.loads}
    timings: dict[int, list[float]] = defaultdict(list)
    for run in (run for each in baseline.probes.rounds for run in each.values()):
        if run.seconds_per_token:
            timings[1 + round(run.others_decoding)].append(run.seconds_per_token)
    return {streams: fmean(seconds) for streams, seconds in timings.items()}
