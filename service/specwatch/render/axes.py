"""Scales from values and times to percentages of a plot, with round ticks."""

from math import ceil, floor, log10
from typing import NamedTuple

from specwatch.render.wording import moment

_MINUTE, _HOUR, _DAY = 60, 3600, 86_400
_TIME_STEPS = (
    *(15, 30),
    *(count * _MINUTE for count in (1, 2, 5, 10, 15, 30)),
    *(count * _HOUR for count in (1, 2, 3, 6, 12)),
    *(count * _DAY for count in (1, 2, 4, 7, 14, 30, 90)),
)
# As many labels as fit on a phone.
MOST_TIME_TICKS = 5


class Tick(NamedTuple):
    place: float
    label: str


class TimeAxis(NamedTuple):
    first: float
    last: float

    @classmethod
    def fitted(cls, first: float, last: float) -> "TimeAxis":
        span = max(last - first, _MINUTE)
        # The margin keeps the first measurement off the edge.
        return cls(last - 1.02 * span, last)

    @property
    def span(self) -> float:
        return self.last - self.first

    def place(self, at: float) -> float:
        return round(100 * (at - self.first) / self.span, 2)

    def ticks(self) -> list[Tick]:
        least = self.span / MOST_TIME_TICKS
        step = next((each for each in _TIME_STEPS if each >= least), ceil(least))
        pattern = "%H:%M:%S" if step < _MINUTE else "%H:%M"
        times = range(ceil(self.first / step) * step, floor(self.last) + 1, step)
        return [
            Tick(self.place(at), moment(at, "%b %d" if step >= _DAY or at % _DAY == 0 else pattern))
            for at in times
            if self.place(at) < 96
        ]


class ValueAxis(NamedTuple):
    bottom: float
    step: float
    steps: int
    label_format: str

    @classmethod
    def fitted(cls, bottom: float, highest: float) -> "ValueAxis":
        least = (highest - bottom or 1) / 4
        power = 10.0 ** floor(log10(least))
        step = next(power * factor for factor in (1, 2, 3, 4, 5, 10) if power * factor >= least)
        return cls(bottom, step, max(ceil((highest - bottom) / step), 1), ",g")

    def place(self, value: float) -> float:
        """From the top, as in SVG."""
        return round(100 - 100 * (value - self.bottom) / (self.step * self.steps), 1)

    def ticks(self) -> list[Tick]:
        values = (self.bottom + number * self.step for number in range(self.steps + 1))
        return [Tick(self.place(value), format(value, self.label_format)) for value in values]


SHARES = ValueAxis(0, 0.25, 4, ".0%")
