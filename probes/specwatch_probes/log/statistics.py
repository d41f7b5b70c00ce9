"""Pools the statistics lines of one start. They are most of a long log, so they are read in bulk."""

import re
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import dropwhile, groupby
from operator import mul

from specwatch_probes.log.facts import LogFacts, LoggedDrafting

RECENT_WINDOWS = 60

# In a logged prompt, the same words would be followed by an escape or by the closing quote.
UNQUOTED_TO_END = rb"""[^'"\\\n]{0,500}+\n"""
_COUNT = rb"(\d{1,15})"
_WINDOW = re.compile(
    rb"Accepted: %b tokens, Drafted: %b tokens, (?:Verified: \d+ tokens, )?Per-position acceptance rate: "
    rb"([01]\.\d\d\d(?:, [01]\.\d\d\d){0,255}+)(, [A-Z]|)%b" % (_COUNT, _COUNT, UNQUOTED_TO_END)
)
_V0_TOTALS = re.compile(
    rb"Number of speculative tokens: ([1-9]\d{0,3}), Number of accepted tokens: %b, "
    rb"Number of draft tokens: %b, Number of emitted tokens: %b\.%b"
    % (_COUNT, _COUNT, _COUNT, UNQUOTED_TO_END)
)
_HIT_RATE_WORDS = b"Prefix cache hit rate: "
_HIT_RATE = re.compile(rb"%b(?:GPU: )?(100\.0+|\d\d?\.\d+)%%%b" % (_HIT_RATE_WORDS, UNQUOTED_TO_END))

# Rates are summed as whole thousandths, so the result does not depend on how the file was chunked.
_THOUSANDTHS = {b"%d.%03d" % divmod(rate, 1000): rate for rate in range(2000)}
_RATE_WIDTH = len(b"0.000, ")

# Accepted, drafted, the rates by position, and the beginning of the field after them, if any.
_Row = tuple[bytes, bytes, bytes, bytes]


def _steps(accepted: int, drafted: int, rates_sum: int, k: int) -> int:
    """How many drafts a window held.

    The rates add up to accepted / drafts in every release, while the logged mean is coarser and lacks
    the bonus token in 0.8.5. Drafts of k tokens are assumed unless the rates rule that out (n-gram).
    """
    fewest = -(-drafted // k)
    if not rates_sum or abs(1000 * accepted - rates_sum * fewest) * 2 <= k * fewest:
        return fewest
    return min(max(round(1000 * accepted / rates_sum), fewest), drafted)


def _is_cut(k: int | None, row: _Row) -> bool:
    """Up to 0.10.0 the rates end the line, so a cut line looks like one with a smaller k."""
    accepted, drafted, rates, next_field = row
    values = [_THOUSANDTHS[rate] for rate in rates.split(b", ")]
    if next_field or k:
        return not next_field and len(values) < (k or 0)
    # Rates fall with position, so the first few alone average more than accepted / drafted allows.
    return (2 * sum(values) - len(values)) * int(drafted) > 2000 * int(accepted) * len(values)


def _pool(windows: Sequence[LoggedDrafting]) -> LoggedDrafting:
    emitted = [window.emitted for window in windows if window.emitted is not None]
    return LoggedDrafting(
        drafts=sum(window.drafts for window in windows),
        drafted=sum(window.drafted for window in windows),
        accepted=sum(window.accepted for window in windows),
        by_position=tuple(map(sum, zip(*(window.by_position for window in windows), strict=True))),
        emitted=sum(emitted) if emitted else None,
    )


class _Windows:
    """Windows of one draft length. Until `describe`, `by_position` is in thousandths of a step."""

    def __init__(self, k: int, v0_engine: bool) -> None:
        self.k = k
        self.v0_engine = v0_engine
        self.total: LoggedDrafting | None = None
        self._recent: deque[LoggedDrafting] = deque(maxlen=RECENT_WINDOWS)
        self._count = 0
        self._range: list[float] = []

    def add(self, pooled: LoggedDrafting, lengths: list[float], last: Sequence[LoggedDrafting]) -> None:
        self.total = _pool([self.total, pooled]) if self.total else pooled
        self._recent.extend(last)
        self._count += len(lengths)
        self._range = [min(lengths + self._range), max(lengths + self._range)]

    def describe(self, facts: LogFacts) -> LogFacts:
        if not self.total:
            return facts
        return replace(
            facts,
            v0_engine=self.v0_engine,
            speculates=True,
            k=facts.k or self.k,
            drafting=_in_steps(self.total),
            recent_drafting=_in_steps(_pool(self._recent)),
            windows=self._count,
            window_min=self._range[0],
            window_max=self._range[1],
            window_last=self._recent[-1].accept_length,
        )


def _in_steps(drafting: LoggedDrafting) -> LoggedDrafting:
    return replace(drafting, by_position=tuple(round(count / 1000) for count in drafting.by_position))


class Statistics:
    def __init__(self) -> None:
        self.seen = False
        self._hit_rate: float | None = None
        self._external_hits = False
        self._windows: _Windows | None = None

    def read(self, block: bytes, stated_k: int | None) -> None:
        """Take any number of lines, each with its line end."""
        self._read_last_hit_rate(block)
        rows: list[_Row] = [row for row in _WINDOW.findall(block) if row[1].strip(b"0")]
        v0_rows = _V0_TOTALS.findall(block)
        if rows and v0_rows and block.count(b"\n") > 1:
            # Both engines in one block: only their order tells which came last.
            for line in block.splitlines(keepends=True):
                self.read(line, stated_k)
            return
        for width, group in groupby(rows, lambda row: len(row[2])):
            k = width // _RATE_WIDTH + 1
            known_k = self._windows.k if self._windows else stated_k
            if whole := list(dropwhile(partial(_is_cut, known_k), group)):
                self._add_windows(whole, k)
        for totals in v0_rows:
            self._add_v0_totals(*map(int, totals))

    def describe(self, facts: LogFacts) -> LogFacts:
        facts = replace(
            facts, last_hit_rate=self._hit_rate, kv_connector=self._external_hits or facts.kv_connector
        )
        return self._windows.describe(facts) if self._windows else facts

    def _read_last_hit_rate(self, block: bytes) -> None:
        end = len(block)
        while (end := block.rfind(_HIT_RATE_WORDS, 0, end)) >= 0:
            if found := _HIT_RATE.match(block, end):
                self._hit_rate = round(float(found[1]) / 100, 6)
                self._external_hits = b"External prefix cache" in found[0]
                self.seen = True
                return

    def _windows_of(self, k: int, v0_engine: bool) -> _Windows:
        # Another k is another start, in a log that was filtered down to its statistics.
        if not self._windows or (self._windows.k, self._windows.v0_engine) != (k, v0_engine):
            self._windows = _Windows(k, v0_engine)
        self.seen = True
        return self._windows

    def _add_windows(self, rows: list[_Row], k: int) -> None:
        """Works by columns, which keeps the loops out of Python."""
        accepted_texts, drafted_texts, rate_texts, _ = zip(*rows, strict=True)
        accepted, drafted = list(map(int, accepted_texts)), list(map(int, drafted_texts))
        rates = list(map(_THOUSANDTHS.__getitem__, b", ".join(rate_texts).split(b", ")))
        columns = [rates[position::k] for position in range(k)]
        drafts = list(map(_steps, accepted, drafted, map(sum, zip(*columns, strict=True)), [k] * len(rows)))
        by_position = tuple(sum(map(mul, column, drafts)) for column in columns)
        last = [
            LoggedDrafting(drafts[i], drafted[i], accepted[i], tuple(c[i] * drafts[i] for c in columns))
            for i in range(len(rows))[-RECENT_WINDOWS:]
        ]
        self._windows_of(k, v0_engine=False).add(
            LoggedDrafting(sum(drafts), sum(drafted), sum(accepted), by_position),
            [1 + tokens / steps for tokens, steps in zip(accepted, drafts, strict=True)],
            last,
        )

    def _add_v0_totals(self, k: int, accepted: int, drafted: int, emitted: int) -> None:
        """V0 logs lifetime totals, so a window is the difference between two lines."""
        windows = self._windows_of(k, v0_engine=True)
        if windows.total and drafted < windows.total.drafted:
            windows = self._windows = _Windows(k, v0_engine=True)
        before = windows.total or LoggedDrafting(0, 0, 0)
        if drafts := drafted // k - before.drafts:
            new_tokens = emitted - (before.emitted or 0)
            window = LoggedDrafting(
                drafts, drafted - before.drafted, accepted - before.accepted, (), new_tokens
            )
            windows.add(window, [window.accept_length], [window])
