"""A drafter's score, accepted / (accepted + rejected), with its confidence interval."""

from math import sqrt
from typing import NamedTuple

# A healthy drafter's score on predictable text.
HEALTHY_SCORE = 0.97
# Standard deviations of margin. A finding must be surer than a pass, since it wakes somebody.
SURE, LIKELY = 3.0, 2.0


class Score(NamedTuple):
    accepted: int
    rejected: int

    @property
    def trials(self) -> int:
        return self.accepted + self.rejected

    @property
    def value(self) -> float:
        return self.accepted / self.trials

    def at_least(self, deviations: float) -> float:
        """Wilson's lower bound."""
        if not self.trials:
            return 0.0
        squared = deviations**2
        margin = deviations * sqrt(self.accepted * self.rejected / self.trials + squared / 4)
        return (self.accepted + squared / 2 - margin) / (self.trials + squared)

    def at_most(self, deviations: float) -> float:
        return 1 - Score(self.rejected, self.accepted).at_least(deviations)


def accept_length_at(score: float, k: int) -> float:
    return sum(score**position for position in range(k + 1))
