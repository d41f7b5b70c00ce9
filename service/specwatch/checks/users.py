"""Users' traffic over time, less our probes, in bounded memory."""

from collections import deque

from specwatch_probes.metrics.counters import Counters
from specwatch_probes.metrics.traffic import Window

_NOTHING = Counters()


class UsersTraffic:
    def __init__(self) -> None:
        self.by_engine: Window = {}
        # The last hour by the minute, and the day before it by the hour. Each is (its end, its traffic).
        self._minutes: deque[tuple[float, Counters]] = deque()
        self._hours: deque[tuple[float, Counters]] = deque(maxlen=24)

    @property
    def pooled(self) -> Counters:
        return Counters.total(self.by_engine.values())

    def add(self, at: float | None, window: Window) -> None:
        """Traffic with no time counts only in the pool."""
        for rank, counters in window.items():
            self.by_engine[rank] = self.by_engine.get(rank, _NOTHING).plus(counters)
            if at is not None:
                _add_to_bucket(self._minutes, at, 60, counters)
        while at is not None and self._minutes and self._minutes[0][0] < at - 3600:
            self._retire_oldest_minute()

    def start_again(self) -> None:
        """After a restart, the old process's traffic is history and no longer evidence."""
        self.by_engine = {}
        while self._minutes:
            self._retire_oldest_minute()

    def minutes_since(self, since: float) -> list[Counters]:
        return [counters for end, counters in self._minutes if end > since]

    def since(self, since: float) -> Counters:
        return Counters.total(self.minutes_since(since))

    def before(self, until: float) -> Counters:
        minutes = (counters for end, counters in self._minutes if end <= until)
        return Counters.total([*(counters for _, counters in self._hours), *minutes])

    def _retire_oldest_minute(self) -> None:
        end, counters = self._minutes.popleft()
        _add_to_bucket(self._hours, end, 3600, counters)


def _add_to_bucket(buckets: deque[tuple[float, Counters]], at: float, span: int, counters: Counters) -> None:
    if buckets and at < buckets[-1][0]:
        buckets[-1] = (buckets[-1][0], buckets[-1][1].plus(counters))
    else:
        buckets.append((at + span, counters))
