"""Users' traffic over time, less our probes, in bounded memory."""

from collections import deque
from dataclasses import dataclass, field

from specwatch.model.report import PROOFS
from specwatch_probes.metrics.counters import Counters
from specwatch_probes.metrics.traffic import Window

MINUTE, HOUR = 60, 3600
RECENT_SECONDS = 300

_NOTHING = Counters()


@dataclass(slots=True)
class _Stretch:
    end: float
    by_engine: Window = field(default_factory=dict)
    total: Counters = _NOTHING
    # The parts of the server that a finding stood against.
    doubted: frozenset[str] = frozenset()


class UsersTraffic:
    def __init__(self) -> None:
        # Of this process, and over how many seconds. None when some of it came with no time.
        self.by_engine: Window = {}
        self.seconds: float | None = 0.0
        self._last_at: float | None = None
        self._minutes: deque[_Stretch] = deque()
        # For each part, the last day of traffic in which it was not in doubt.
        self._hours: dict[str, deque[_Stretch]] = {part: deque(maxlen=24) for part in PROOFS}

    @property
    def pooled(self) -> Counters:
        return Counters.total(self.by_engine.values())

    def add(self, at: float | None, window: Window) -> None:
        _add(self.by_engine, window)
        if at is None:
            self.seconds = None
            return
        if self.seconds is not None and self._last_at is not None:
            self.seconds += at - self._last_at
        self._last_at = at
        minute = _stretch_at(self._minutes, at, MINUTE)
        _add(minute.by_engine, window)
        minute.total = Counters.total(minute.by_engine.values())
        while self._minutes[0].end < at - HOUR:
            self._retire_oldest_minute()

    def doubt(self, part: str, now: float) -> None:
        """Keeps the latest traffic out of what is usual. The fault began some time before its finding."""
        for minute in self._minutes:
            if minute.end > now - 2 * RECENT_SECONDS:
                minute.doubted |= {part}

    def start_again(self) -> None:
        """After a restart, the old process's traffic is history and no longer evidence."""
        self.by_engine, self.seconds = {}, 0.0
        while self._minutes:
            self._retire_oldest_minute()

    def minutes_since(self, since: float) -> list[Counters]:
        return [minute.total for minute in self._minutes if minute.end > since]

    def since(self, since: float) -> Counters:
        return Counters.total(self.minutes_since(since))

    def windows(self, now: float) -> list[tuple[float | None, Window]]:
        """Ever longer spans of traffic up to now, by engine. The pool counts only if it has no times."""
        windows: list[tuple[float | None, Window]] = []
        for seconds in (RECENT_SECONDS, 3 * RECENT_SECONDS):
            window: Window = {}
            for minute in self._minutes:
                if minute.end > now - seconds:
                    _add(window, minute.by_engine)
            windows.append((seconds, window))
        return windows if self.seconds is not None else [*windows, (None, self.by_engine)]

    def usual(self, part: str, until: float) -> Counters:
        minutes = (each for each in self._minutes if each.end <= until and part not in each.doubted)
        return Counters.total(each.total for each in (*self._hours[part], *minutes))

    def _retire_oldest_minute(self) -> None:
        minute = self._minutes.popleft()
        for part in self._hours.keys() - minute.doubted:
            hour = _stretch_at(self._hours[part], minute.end, HOUR)
            hour.total = hour.total.plus(minute.total)


def _add(sums: Window, window: Window) -> None:
    for rank, counters in window.items():
        sums[rank] = sums[rank].plus(counters) if rank in sums else counters


def _stretch_at(stretches: deque[_Stretch], at: float, seconds: int) -> _Stretch:
    if not stretches or at >= stretches[-1].end:
        stretches.append(_Stretch(at + seconds))
    return stretches[-1]
