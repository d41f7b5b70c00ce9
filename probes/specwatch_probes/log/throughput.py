"""The line of throughputs that vLLM logs every ten seconds: the hit rate, and whether requests advance."""

import re
from collections import deque
from dataclasses import replace

from specwatch_probes.log.facts import LogFacts, Stall

INTERVAL_SECONDS = 10
_POOLED_INTERVALS = 60
# A long prefill counts no token until its end, so a few such lines mean nothing.
_STALLED_INTERVALS = 6

_RATE = r"(\d{1,12}\.\d+) ?to"
# The Rust frontend writes "tput".
_PROMPT_RATE = re.compile(rf"prompt ?tput: ?{_RATE}")
_NO_TOKENS = re.compile(r"prompt t\w+: 0\.0 \S+ Avg generation t\w+: 0\.0 \S+ (?:Reqs )?Running: (\d{1,9})\b")
_HIT_RATE = re.compile(r"Prefix ?cache ?hit ?rate: ?(?:GPU: ?)?(100\.0+|\d\d?\.\d+)%")
_ENGINE = re.compile(r"Engine (\d{3}): ")
_NO_ANSWER = re.compile(r"No available shared memory broadcast block found in (\d{1,6}) seconds")


class Throughput:
    def __init__(self) -> None:
        self.seen = False
        # The data-parallel engine of the last line. Its line of drafts follows, and does not name it.
        self.engine = 0
        self._hit_rate: float | None = None
        self._external_hits = False
        # Tokens that hit and that were looked up, in each interval with a prompt.
        self._intervals: deque[tuple[float, float]] = deque(maxlen=_POOLED_INTERVALS)
        self._unchanged: dict[int, tuple[str, int]] = {}
        self._waits: dict[str, int] = {}

    def read(self, line: str) -> None:
        self.seen = True
        engine = _ENGINE.search(line)
        self.engine = int(engine[1]) if engine else 0
        self._read_hit_rate(line)
        if not (idle := _NO_TOKENS.search(line)):
            self._waits.clear()
        if idle and int(idle[1]):
            # The cache's usage is part of the line, and it grows while a prefill advances.
            state = line[idle.start() :].partition("Waiting")[0] + line.partition("KV cache us")[2]
            earlier, count = self._unchanged.get(self.engine, ("", 0))
            self._unchanged[self.engine] = (state[:500], count + 1 if state[:500] == earlier else 1)
        else:
            self._unchanged.pop(self.engine, None)

    def read_wait(self, process: str, body: str) -> None:
        """The engine and its workers say so each minute in which they wait for each other."""
        if (found := _NO_ANSWER.search(body)) and (process in self._waits or len(self._waits) < 256):
            self._waits[process] = self._waits.get(process, 0) + int(found[1])

    def advanced(self) -> None:
        self._waits.clear()

    def describe(self, facts: LogFacts, serving: bool) -> LogFacts:
        hits, queries = map(sum, zip((0.0, 0.0), *self._intervals, strict=True))
        return replace(
            facts,
            last_hit_rate=round(hits / queries, 6) if queries else self._hit_rate,
            kv_connector=self._external_hits or facts.kv_connector,
            stall=self._stall(serving),
        )

    def _stall(self, serving: bool) -> Stall | None:
        if self._waits:
            return Stall(max(self._waits.values()), serving, waits_for_worker=True)
        intervals = max((count for _, count in self._unchanged.values()), default=0)
        return Stall(intervals * INTERVAL_SECONDS, serving) if intervals >= _STALLED_INTERVALS else None

    def _read_hit_rate(self, line: str) -> None:
        if not (found := _HIT_RATE.search(line)):
            return
        rate = round(float(found[1]) / 100, 6)
        self._external_hits |= "External prefix cache" in line
        if not (computed := _PROMPT_RATE.search(line)):
            self._hit_rate = rate
        elif float(computed[1]):
            # The Rust frontend gives one interval's rate, 0 if it had no prompt, and counts only the misses.
            queries = float(computed[1]) / max(1 - rate, 0.001)
            self._intervals.append((rate * queries, queries))
