"""When each measurement is repeated, on a server that gives no cause for concern."""

import math
from collections.abc import Iterator

from specwatch.checks.evidence import Evidence
from specwatch.checks.store import Topic
from specwatch.engine.probes import PROBES
from specwatch.model.result import Need

RETRY_SECONDS = 120.0


class Schedule:
    """Of one vLLM process."""

    def __init__(self) -> None:
        self._not_before: dict[Topic, float] = {}

    def postpone(self, need: Need, now: float) -> None:
        self._not_before[need.probe, need.engine] = now + RETRY_SECONDS

    def repeats(self, evidence: Evidence) -> Iterator[tuple[float, Need]]:
        """The probes that could be repeated now, and when each is due."""
        latest = evidence.store.latest
        for kind, probe in PROBES.items():
            if (
                not probe.weight
                or evidence.refusal(kind)
                or (probe.is_wanted and not probe.is_wanted(evidence))
            ):
                continue
            due = {topic: each.repeat_at for topic, each in latest.items() if topic[0] == kind}
            if probe.is_wanted and not due:
                topic = (kind, evidence.engines[0])
                due = {topic: self._not_before.setdefault(topic, evidence.now + probe.every)}
            for topic, at in due.items():
                yield at, Need(*topic, afresh=True, not_before=self._not_before.get(topic, 0.0))


def earliest(need: Need, evidence: Evidence, gap_seconds: float) -> float:
    """Rounds in a row share what the load does to them, so they are kept apart."""
    last = evidence.store.latest.get((need.probe, need.engine))
    return max(need.not_before, last.at + gap_seconds if last and PROBES[need.probe].in_rounds else -math.inf)
