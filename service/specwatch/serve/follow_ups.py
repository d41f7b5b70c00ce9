"""Watches users' counters, which is free, for a reason to repeat a probe now. That is never a finding."""

from collections.abc import Iterable
from dataclasses import dataclass

from specwatch.checks.reasoning.score import accept_length_at
from specwatch.checks.reasoning.traffic import FEWEST_DRAFTS
from specwatch.engine.inspection import Inspection
from specwatch.model.result import Need
from specwatch_probes.metrics.counters import Counters
from specwatch_probes.metrics.traffic import Window

# Users' traffic on a dead drafter scores about 0.32; on a healthy one it can be anything.
LOW_SCORE = 0.42
# Follow-ups draw on a purse of probing time, which refills at this part of the total budget.
SHARE_OF_BUDGET, PURSE_PROBES = 0.3, 6
# After this many doubtful readings that a cold probe has not explained, the conditions are tried too.
LASTING_DOUBT, CONDITIONS_AT_MOST_EVERY = 12, 600.0


@dataclass(slots=True)
class _EngineWatch:
    gathered: Counters | None = None
    # Readings in a row that disagree with the verdict, and how many of them earn the next probe.
    streak: int = 0
    patience: int = 1


class FollowUps:
    """Of one vLLM process."""

    def __init__(self, inspection: Inspection) -> None:
        self._inspection = inspection
        self._engines: dict[str, _EngineWatch] = {}
        self._owed_until = 0.0

    def observe(self, window: Window) -> None:
        k, collapse = self._inspection.evidence.k, self._inspection.results["accept-collapse"]
        for rank, counters in window.items():
            if not (k and counters.drafts):
                continue
            watch = self._engines.get(rank) or self._engines.setdefault(rank, _EngineWatch())
            seen = watch.gathered.plus(counters) if watch.gathered else counters
            watch.gathered = seen if seen.drafts < FEWEST_DRAFTS else None
            if watch.gathered:
                continue
            if _looks_dead(seen, k) != (collapse.state == "regressed"):
                watch.streak += 1
            else:
                watch.streak, watch.patience = 0, 1

    def doubted_engine(self) -> str | None:
        """An engine whose users' accept length contradicts its verdict, if the purse allows a probe."""
        if self._inspection.evidence.refusal("cold"):
            return None
        for rank, watch in self._engines.items():
            if watch.streak >= watch.patience:
                refill = self._refill_seconds()
                probes_owed = (self._owed_until - self._inspection.clock()) / refill if refill else 0.0
                # The emptier the purse, the longer a doubt must last.
                if probes_owed < min(watch.streak + 1, PURSE_PROBES):
                    return rank
        return None

    def choose(self, repeats: Iterable[Need]) -> Need | None:
        """The repeat that should not wait for its time."""
        evidence, meter = self._inspection.evidence, self._inspection.observer.meter
        if doubted := self.doubted_engine():
            watch = self._engines[doubted]
            # Traffic that simply accepts little is asked about less and less often.
            watch.patience = watch.streak + min(max(2 * watch.streak, 3), 60)
            self._owed_until = max(self._owed_until, evidence.now) + self._refill_seconds()
        lasting = any(watch.streak >= LASTING_DOUBT for watch in self._engines.values())
        for need in (each for each in repeats if each.not_before <= evidence.now):
            last = evidence.store.latest.get((need.probe, need.engine))
            if last is None:
                continue
            if need.probe == "cold" and doubted and need.engine in (doubted, None):
                return need
            # Users have had a hit that the measured alignment cannot give.
            if need.probe == "grid" and meter.gcd_of_hits(need.engine) % (last.value.alignment or 1):
                return need
            is_short_condition = need.probe in ("sampled", "batched", "warm", "structured")
            if lasting and is_short_condition and evidence.now > last.at + CONDITIONS_AT_MOST_EVERY:
                return need
        return None

    def _refill_seconds(self) -> float:
        budget = self._inspection.budget
        return budget.least_seconds("cold") / (budget.limits.total_share * SHARE_OF_BUDGET)


def _looks_dead(seen: Counters, k: int) -> bool:
    if 1 + seen.accepted / seen.drafts < accept_length_at(LOW_SCORE, k):
        return True
    positions = seen.accepted_by_position
    if not positions or positions[-1]:
        return False
    # Many steps reached some position, and none got past it.
    return min((count for count in positions if count), default=0) > FEWEST_DRAFTS
