"""Pools the lines of drafting figures of one start. A window is one such line."""

import re
from collections import deque
from dataclasses import replace

from specwatch_probes.log.facts import LogFacts, LoggedDrafting
from specwatch_probes.log.throughput import INTERVAL_SECONDS

RECENT_WINDOWS = 60
# One lucky request can fill a smaller window.
_TELLING_DRAFTS = 50
# The weight of a window that was pasted without any count.
_NOMINAL_DRAFTS = 100

# These read a line without its spaces, which wrapping moves. A paste may have lost any of the fields.
_MEAN = re.compile(r"cceptancelength:(\d{1,3}\.\d\d?)(?!\d)")
_DRAFTED_RATE = re.compile(r"Draftedthroughput:(\d{1,12}\.\d+)t")
_COUNTS = re.compile(r"Accepted:(\d{1,15})(?:tokens)?,Drafted:(\d{1,15})[t,]")
_RATES = re.compile(r"Per-positionacceptancerate:\[?([01]\.\d+(?:,[01]\.\d+){0,255}+)(\]|,[A-Z]|)")
_V0_TOTALS = re.compile(
    r"speculativetokens:([1-9]\d{0,3}),Numberofacceptedtokens:(\d{1,15}),"
    r"Numberofdrafttokens:(\d{1,15}),Numberofemittedtokens:(\d{1,15})\."
)


def _steps(accepted: int, drafted: int, gain: float, k: int, rounding: float) -> int:
    """How many drafts a window held, given the tokens that each gained.

    Drafts of k tokens are assumed unless the gain rules that out (n-gram).
    """
    fewest = -(-drafted // k)
    if not gain or abs(accepted - gain * fewest) <= rounding * fewest:
        return fewest
    return min(max(round(accepted / gain), fewest), drafted)


def _whole_rates(text: str, k: int | None, counts: re.Match[str] | None) -> list[float]:
    """Up to 0.10.0 the rates end the line, so a cut line looks like one with a smaller k."""
    if not (found := _RATES.search(text)):
        return []
    rates = list(map(float, found[1].split(",")))
    if found[2]:
        return rates
    if found.end() < len(text) or len(found[1]) % len("0.000,") != len("0.000"):
        return []
    if k or not counts:
        return rates if len(rates) >= (k or 0) else []
    # Rates fall with position, so the first few alone average more than accepted / drafted allows.
    return rates if (sum(rates) / len(rates) - 0.0005) * int(counts[2]) <= int(counts[1]) else []


def _read_window(text: str, k: int | None, whole: bool) -> LoggedDrafting | None:
    counts = _COUNTS.search(text)
    # The rates add up to the gain in every release. The mean is coarser, and lacks the bonus token in 0.8.5.
    if rates := _whole_rates(text, k, counts):
        gain, k, rounding = sum(rates), len(rates), 0.0005 * len(rates)
    elif whole and (mean := _MEAN.search(text)) and "Draftacceptancerate" not in text[: mean.start()]:
        gain, rounding = max(float(mean[1]) - 1, 0.0), 0.005
    else:
        return None
    if counts and (k or gain):
        accepted, drafted = int(counts[1]), int(counts[2])
        drafts = _steps(accepted, drafted, gain, k or drafted or 1, rounding)
    elif whole:
        speed = _DRAFTED_RATE.search(text) if k else None
        drafts = round(float(speed[1]) * INTERVAL_SECONDS / (k or 1)) if speed else _NOMINAL_DRAFTS
        accepted, drafted, counts = round(gain * drafts), drafts * (k or 1), None
    else:
        return None
    by_position = tuple([round(rate * drafts) for rate in rates])
    return LoggedDrafting(drafts, drafted, accepted, by_position, counted=bool(counts)) if drafts else None


class _Windows:
    """Windows of one draft length."""

    def __init__(self, k: int | None, v0_engine: bool) -> None:
        self.k = k
        self.v0_engine = v0_engine
        self.total = LoggedDrafting(0, 0, 0)
        self._latest: dict[int, deque[LoggedDrafting]] = {}
        self._count = 0
        self._lowest, self._highest, self._last = float("inf"), 0.0, 0.0
        self._best: float | None = None

    def add(self, window: LoggedDrafting, engine: int) -> None:
        self.total = self.total.plus(window)
        if engine not in self._latest:
            self._latest[engine] = deque(maxlen=RECENT_WINDOWS)
        self._latest[engine].append(window)
        self._count += 1
        self._last = length = window.accept_length
        self._lowest, self._highest = min(self._lowest, length), max(self._highest, length)
        if window.drafts >= _TELLING_DRAFTS:
            self._best = max(self._best or 0.0, length)

    def describe(self, facts: LogFacts) -> LogFacts:
        if not self._count:
            return facts
        return replace(
            facts,
            v0_engine=self.v0_engine,
            speculates=True,
            k=facts.k or self.k,
            drafting=self.total,
            latest_windows={engine: tuple(windows) for engine, windows in self._latest.items()},
            windows=self._count,
            window_min=self._lowest,
            window_max=self._highest,
            window_last=self._last,
            best_accept_length=self._best,
        )


class Statistics:
    def __init__(self) -> None:
        self.seen = False
        self._windows = _Windows(None, v0_engine=False)

    def read(self, line: str, stated_k: int | None, engine: int, whole: bool) -> None:
        text, k = line.replace(" ", ""), self._windows.k or stated_k
        if totals := _V0_TOTALS.search(text):
            self._add_v0_totals(*map(int, totals.groups()))
        elif window := _read_window(text, k, whole):
            self._windows_of(len(window.by_position) or k, v0_engine=False).add(window, engine)

    def describe(self, facts: LogFacts) -> LogFacts:
        return self._windows.describe(facts)

    def _windows_of(self, k: int | None, v0_engine: bool) -> _Windows:
        self.seen = True
        # Another k is another start, in a log that was filtered down to its statistics.
        if self._windows.k not in (k, None) or self._windows.v0_engine != v0_engine:
            self._windows = _Windows(k, v0_engine)
        self._windows.k = k
        return self._windows

    def _add_v0_totals(self, k: int, accepted: int, drafted: int, emitted: int) -> None:
        """V0 logs lifetime totals, so a window is the difference between two lines."""
        if drafted < self._windows.total.drafted:
            self._windows = _Windows(k, v0_engine=True)
        windows = self._windows_of(k, v0_engine=True)
        before = windows.total
        if (drafts := drafted // k - before.drafts) > 0:
            gained = (
                drafted - before.drafted,
                accepted - before.accepted,
                (),
                emitted - (before.emitted or 0),
            )
            windows.add(LoggedDrafting(drafts, *gained), 0)
