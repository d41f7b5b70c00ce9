"""`--require`: a bound on how much a figure may, or must, change."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from specwatch.checks.profiles import LOWER_IS_BETTER
from specwatch.model.comparison import Figure, Requirement
from specwatch.model.profile import LEAST_CHANGE
from specwatch_probes.errors import InputError

_BOUND = re.compile(r"([a-z_-]+)(?:@(\d{1,4}))?(>=|<=|>|<)([+-]?\d{1,6}(?:\.\d+)?)%", re.ASCII)


class Bound(NamedTuple):
    text: str
    kind: str
    # None for every load.
    concurrency: int | None
    at_least: bool
    fraction: float

    def covers(self, figure: Figure) -> bool:
        return figure.kind == self.kind and self.concurrency in (None, figure.concurrency)

    def replaces_default(self, figure: Figure) -> bool:
        """A bound on the side of a loss says how much of one is accepted."""
        return self.covers(figure) and self.at_least != (self.kind in LOWER_IS_BETTER)

    def judge(self, figures: Sequence[Figure]) -> Requirement:
        """It is met or unmet only if the whole interval says so."""
        covered = [figure for figure in figures if self.covers(figure)]
        if not covered:
            return Requirement(self.text, "undecided", f"{self.text}: the reports hold no such figure.")
        for figure in covered:
            if figure.interval and not any(map(self._allows, figure.interval)):
                return Requirement(self.text, "unmet", f"{self.text} is not met: {_told(figure)}.")
        for figure in covered:
            if not (figure.interval and all(map(self._allows, figure.interval))):
                return Requirement(self.text, "undecided", f"{self.text} is undecided: {_told(figure)}.")
        return Requirement(self.text, "met", f"{self.text} is met.")

    def _allows(self, change: float) -> bool:
        return (round(change, 9) - self.fraction) * (1 if self.at_least else -1) >= 0


def parse_bound(text: str) -> Bound:
    text = "".join(text.split()).lower()
    found = _BOUND.fullmatch(text)
    if not found:
        raise InputError(
            f"cannot read the requirement {text!r}: write it as 'decode>=+5%' or 'ttft@8<=+10%', in quotes"
        )
    kind = found[1].replace("_", "-")
    if kind not in LEAST_CHANGE:
        raise InputError(f"the requirement names no figure {kind}; the figures are {', '.join(LEAST_CHANGE)}")
    return Bound(
        text, kind, int(found[2]) if found[2] else None, ">" in found[3], round(float(found[4]) / 100, 9)
    )


def _told(figure: Figure) -> str:
    if figure.interval is None:
        both = figure.before is not None and figure.after is not None
        return f"{figure.name} {'cannot be compared' if both else 'was not measured on both sides'}"
    low, high = (f"{end:+.1%}" for end in figure.interval)
    return f"{figure.name} changed by {low if low == high else f'{low} to {high}'}"
