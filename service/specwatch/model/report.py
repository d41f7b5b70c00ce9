"""The JSON that `check` prints and saves. What was not measured is None, never 0."""

import json
from dataclasses import asdict, dataclass, field
from typing import Literal

from specwatch.model.result import CheckId, Result, State
from specwatch_probes.prober import Cost
from specwatch_probes.prompts.fixed import FixedRound
from specwatch_probes.prompts.predictable import Text
from specwatch_probes.prompts.reuse import Reuse

SCHEMA = 1
PREDICTABLE = "predictable"
HEADLINES: dict[State, str] = {
    "ok": "No regression found",
    "regressed": "Regressed",
    "suspected": "Suspected",
    "unknown": "Could not decide",
    "skipped": "Nothing could be checked",
}


@dataclass(frozen=True, slots=True)
class Server:
    url: str | None = None
    model: str | None = None
    version: str | None = None
    # The weights behind the served name.
    weights: str | None = None
    method: str | None = None
    k: int | None = None
    speculates: bool | None = None
    prefix_caching: bool | None = None
    engines: int | None = None


@dataclass(frozen=True, slots=True)
class Measured:
    # Users' traffic, pooled over the input.
    accept_length: float | None = None
    position_rates: list[float] | None = None
    drafts: int | None = None
    hit_rate: float | None = None
    # By probe: the predictable text, and each fixed prompt.
    probe_accept_length: dict[str, float] = field(default_factory=dict)
    probe_position_rates: list[float] | None = None
    probe_tokens_per_second: float | None = None
    reported_block_size: int | None = None
    attention_block_size: int | None = None
    scheduler_block_size: int | None = None
    hit_alignment: int | None = None
    tokens_lost_per_request: int | None = None


@dataclass(frozen=True, slots=True)
class Probes:
    """What a later run needs in order to repeat this one."""

    followed_text: Text | None = None
    reuse: Reuse | None = None
    rounds: list[FixedRound] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Figure:
    name: str
    before: float | None
    after: float | None
    # `not comparable` when it follows the traffic or the load, or one side lacks it.
    change: Literal["better", "worse", "same", "not comparable"]


@dataclass(frozen=True, slots=True)
class Comparison:
    figures: list[Figure]
    fixed: list[CheckId]
    worse: list[CheckId]
    tokens_won_per_request: int | None
    tokens_won_per_step: float | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Report:
    schema: int = SCHEMA
    # Unix time.
    created: float | None = None
    server: Server
    measured: Measured
    cost: Cost = field(default_factory=Cost)
    comparison: Comparison | None = None
    probes: Probes = field(default_factory=Probes)
    # Last, so that a file which has them has lost nothing.
    checks: list[Result]

    def to_json(self, indent: int | None = 2) -> str:
        return json.dumps(asdict(self), indent=indent)

    @property
    def state(self) -> State:
        """The worst of the checks, leaving out those that are waived."""
        states = {"ok" if verdict.waived else verdict.state for verdict in self.checks}
        worst_first: tuple[State, ...] = ("regressed", "suspected", "unknown", "ok")
        return next((state for state in worst_first if state in states), "skipped")
