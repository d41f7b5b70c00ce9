"""Watches users' counters, which is free, for a reason to probe now. A hunch is never a finding."""

from dataclasses import dataclass

from specwatch.checks.reasoning.score import accept_length_at
from specwatch_probes.metrics.counters import Counters
from specwatch_probes.metrics.traffic import Window

ENOUGH_DRAFTS = 30
# Users' traffic on a dead drafter scores about 0.32; on a healthy one it can be anything.
LOW_SCORE = 0.42
# Steps that reached the last position without one being accepted there.
ENOUGH_AT_LAST_POSITION = 40
# Hunches draw on a purse of probing time, which refills at this part of the total budget.
SHARE_OF_BUDGET = 0.3
PURSE_PROBES = 6


@dataclass(slots=True)
class _EngineWatch:
    gathered: Counters | None = None
    # Readings in a row that disagree with the verdict, and how many of them earn the next probe.
    streak: int = 0
    patience: int = 1


class Hunches:
    def __init__(self) -> None:
        self._engines: dict[str, _EngineWatch] = {}
        self._owed_until = 0.0

    def observe(self, window: Window, k: int, *, collapsed: bool) -> None:
        for rank, counters in window.items():
            if not counters.drafts:
                continue
            watch = self._engines.get(rank) or self._engines.setdefault(rank, _EngineWatch())
            seen = watch.gathered.plus(counters) if watch.gathered else counters
            watch.gathered = seen if seen.drafts < ENOUGH_DRAFTS else None
            if watch.gathered:
                continue
            if _looks_dead(seen, k) != collapsed:
                watch.streak += 1
            else:
                watch.streak, watch.patience = 0, 1

    def doubted_engine(self, now: float, probe_seconds: float, total_share: float) -> str | None:
        """An engine whose users' accept length contradicts its verdict, if the purse allows a probe."""
        for rank, watch in self._engines.items():
            if watch.streak >= watch.patience:
                refill = probe_seconds / (total_share * SHARE_OF_BUDGET)
                probes_owed = (self._owed_until - now) / refill if refill else 0.0
                # The emptier the purse, the longer a doubt must last.
                if probes_owed < min(watch.streak + 1, PURSE_PROBES):
                    return rank
        return None

    def acted(self, rank: str, now: float, probe_seconds: float, total_share: float) -> None:
        watch = self._engines[rank]
        # Traffic that simply accepts little is asked about less and less often.
        watch.patience = watch.streak + min(max(2 * watch.streak, 3), 60)
        self._owed_until = max(self._owed_until, now) + probe_seconds / (total_share * SHARE_OF_BUDGET)

    def longest_doubt(self) -> int:
        return max((watch.streak for watch in self._engines.values()), default=0)


def _looks_dead(seen: Counters, k: int) -> bool:
    if 1 + seen.accepted / seen.drafts < accept_length_at(LOW_SCORE, k):
        return True
    positions = seen.accepted_by_position
    if not positions or positions[-1]:
        return False
    return min((count for count in positions if count), default=0) >= ENOUGH_AT_LAST_POSITION
