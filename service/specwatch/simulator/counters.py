"""What an engine counts."""

from dataclasses import dataclass, field, fields
from itertools import zip_longest
from operator import attrgetter
from typing import NamedTuple


@dataclass(slots=True)
class Counters:
    drafts: int = 0
    draft_tokens: int = 0
    accepted_tokens: int = 0
    cache_queries: int = 0  # These two move after the first chunk of a prefill,
    cache_hits: int = 0
    prompt_tokens: int = 0  # and these two with the first token.
    cached_prompt_tokens: int = 0
    first_tokens: int = 0
    decode_steps: int = 0  # With a draft or without.
    cut_tokens: int = 0  # Accepted, but past the end of the reply.
    generation_tokens: int = 0
    finished_by_stop: int = 0
    finished_by_length: int = 0
    queue_seconds: float = 0.0
    first_token_seconds: float = 0.0
    decode_seconds: float = 0.0
    accepted_per_position: list[int] = field(default_factory=list)

    def copy(self) -> "Counters":
        copy = Counters(*_numbers(self))
        copy.accepted_per_position = self.accepted_per_position.copy()
        return copy

    def add(self, other: "Counters", sign: int = 1) -> None:
        for name, value in zip(_NAMES, _numbers(other), strict=True):
            if value:
                setattr(self, name, getattr(self, name) + sign * value)
        positions = zip_longest(self.accepted_per_position, other.accepted_per_position, fillvalue=0)
        self.accepted_per_position = [ours + sign * theirs for ours, theirs in positions]


_NAMES = [counter.name for counter in fields(Counters)[:-1]]
_numbers = attrgetter(*_NAMES)


class EngineReading(NamedTuple):
    """One engine at one moment."""

    counters: Counters
    running: int
    waiting: int
    kv_usage: float


@dataclass(slots=True)
class ApiTotals:
    """What the API requests have cost, over all restarts."""

    requests: int = 0
    computed_prompt_tokens: int = 0
    output_tokens: int = 0
    seconds_in_flight: float = 0.0  # Time with one request or more. It grows as they end.
