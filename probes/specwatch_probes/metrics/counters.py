"""vLLM's counters, and the arithmetic of their differences."""

from collections.abc import Iterable
from itertools import starmap, zip_longest
from operator import add, sub
from typing import NamedTuple


class Counters(NamedTuple):
    """Totals of one engine, or what they gained. A series that is absent leaves its ratios undefined."""

    # Adaptive verification leaves some of a draft unread. That is no rejection, so it is not counted here.
    drafts: int = 0
    drafted: int = 0
    accepted: int = 0
    # Lookups. Before 0.27 a waiting request is looked up again at every step.
    queries: int = 0
    hits: int = 0
    # Counted once per request where vLLM can, and otherwise equal to the lookups.
    prompt_tokens: int = 0
    cached_tokens: int = 0
    generated: int = 0
    first_tokens: int = 0
    requests: int = 0
    preemptions: int = 0
    # The time from each of a request's steps to its next, and how many. A step may bring several tokens.
    token_gap_seconds: float = 0.0
    token_gaps: int = 0
    # Prompt tokens that a KV connector gave. They are not among `cached_tokens`.
    external_tokens: int = 0
    accepted_by_position: tuple[int, ...] = ()

    @staticmethod
    def total(parts: "Iterable[Counters]") -> "Counters":
        some = list(parts)
        if len(some) == 1:
            return some[0]
        *columns, positions = zip(Counters(), *some, strict=True)
        return Counters._make([*map(sum, columns), tuple(map(sum, zip_longest(*positions, fillvalue=0)))])

    def plus(self, other: "Counters") -> "Counters":
        positions = zip_longest(self[-1], other[-1], fillvalue=0)
        return Counters._make([*map(add, self[:-1], other[:-1]), tuple(starmap(add, positions))])

    def minus(self, other: "Counters") -> "Counters":
        positions = zip_longest(self[-1], other[-1], fillvalue=0)
        return Counters._make([*map(sub, self[:-1], other[:-1]), tuple(starmap(sub, positions))])

    def at_least_zero(self) -> "Counters":
        return Counters._make([*(max(n, 0) for n in self[:-1]), tuple(max(n, 0) for n in self[-1])])

    def without_drafting(self) -> "Counters":
        return self._replace(
            drafts=0, drafted=0, accepted=0, generated=0, first_tokens=0, accepted_by_position=()
        )

    def without_caching(self) -> "Counters":
        return self._replace(queries=0, hits=0, prompt_tokens=0, cached_tokens=0, external_tokens=0)

    @property
    def fell(self) -> bool:
        """Whether this difference shows a reset. A sum of seconds can also fall by a rounding error."""
        return min(self[:-1]) < -1e-3

    @property
    def accept_length(self) -> float | None:
        return 1 + self.accepted / self.drafts if self.drafts else None

    @property
    def position_rates(self) -> list[float] | None:
        """The share of drafts accepted up to and including each position."""
        if not (self.drafts and self.accepted_by_position):
            return None
        return [min(count / self.drafts, 1.0) for count in self.accepted_by_position]

    @property
    def hit_rate(self) -> float | None:
        return min(self.cached_tokens / self.prompt_tokens, 1.0) if self.prompt_tokens else None

    @property
    def external_hit_rate(self) -> float | None:
        return min(self.external_tokens / self.prompt_tokens, 1.0) if self.prompt_tokens else None

    @property
    def step_seconds(self) -> float | None:
        return self.token_gap_seconds / self.token_gaps if self.token_gaps else None

    @property
    def undrafted_steps(self) -> int:
        """Decode steps that had no draft, at least: each made a token that nothing else accounts for."""
        return max(self.generated - self.first_tokens - self.drafts - self.accepted, 0)
