"""What can go wrong in a simulated server. Each fault is a mechanism, and carries no verdict."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple


class Situation(NamedTuple):
    """What a fault's conditions can tell about a request."""

    sampled: bool
    batched: bool
    prompt_tokens: int
    cache_age: float | None = None  # Seconds since its cached prefix was computed; None when it is cold.
    prose: bool = False
    from_users: bool = False
    structured: bool = False


@dataclass(frozen=True, kw_only=True)
class Fault:
    """With no condition set, a fault hits everything from the start. All that are set must hold."""

    engine: int | None = None
    begins_at: float = -math.inf  # On the event loop's clock.
    after_uptime: float = 0.0  # Counted afresh from each restart.
    only_sampled: bool = False
    only_batched: bool = False
    only_structured: bool = False
    only_users: bool = False  # Spares the requests that come through the API.
    past_context: int = 0  # Spares prompts up to this length.
    # These three are known only after the cache lookup, so they suit no fault of the cache itself.
    only_warm: bool = False
    cached_longer_than: float | None = None
    only_prose: bool = False

    def onset(self, started_at: float) -> float:
        return max(self.begins_at, started_at + self.after_uptime)

    def covers(self, situation: Situation) -> bool:
        age = situation.cache_age
        return (
            (situation.sampled or not self.only_sampled)
            and (situation.batched or not self.only_batched)
            and (situation.structured or not self.only_structured)
            and (situation.from_users or not self.only_users)
            and (situation.prose or not self.only_prose)
            and (age is not None or not self.only_warm)
            and (self.cached_longer_than is None or (age is not None and age > self.cached_longer_than))
            and situation.prompt_tokens > self.past_context
        )


@dataclass(frozen=True)
class WeakDrafter(Fault):
    """The drafter reaches this accept length at best, however easy the text.

    Positions before `from_position` stay sound: `WeakDrafter(1.0, from_position=2)` accepts two at most.
    """

    accept_length: float = 1.47
    from_position: int = 0


@dataclass(frozen=True)
class AcceptLoss(Fault):
    """Accept length is lower by this share of what it would have been."""

    share: float = 0.1


@dataclass(frozen=True)
class BadOutput(Fault):
    kind: Literal["garbage", "loop", "empty"] = "garbage"


@dataclass(frozen=True)
class SlowSteps(Fault):
    factor: float = 1.5


@dataclass(frozen=True)
class NoHits(Fault):
    """Caching is on, and every prompt is computed in full."""


@dataclass(frozen=True)
class HiddenHits(Fault):
    """The cache works, but the hit counters and `cached_tokens` say 0."""


@dataclass(frozen=True)
class NoSecondSendReuse(Fault):
    """A prefix becomes reusable only once it has been seen twice, so the third send is the first to hit."""


@dataclass(frozen=True)
class NoFollowUpReuse(Fault):
    """A new prompt that begins with a recent prompt and the first token of its reply gets no hit."""


@dataclass(frozen=True)
class TinyCache(Fault):
    """Only this many tokens stay cached, whatever capacity `/metrics` states."""

    tokens: int = 4096


@dataclass(frozen=True)
class ChunkedPrefillCrash(Fault):
    """V0's crash on a hit whose remainder needs two prefill chunks. A patched server lacks this fault."""


@dataclass(frozen=True)
class DiesOnPrompt(Fault):
    """An API request kills the server: `DiesOnPrompt(past_context=8000)` for long prompts only."""
