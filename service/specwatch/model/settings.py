"""Everything that can be configured, with its default and its bounds. Only a server's URL is required."""

from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import TypeVar

from specwatch.model.profile import LoadPlan
from specwatch.model.result import CheckId, ProbeKind
from specwatch_probes.client.endpoint import Endpoint
from specwatch_probes.prompts.fixed import FixedPrompt

_Number = TypeVar("_Number", int, float)


def _within(default: _Number, **bounds: float) -> _Number:
    """The config reader takes the bounds from the field, by pydantic's names for them."""
    return field(default=default, metadata=bounds)


@dataclass(frozen=True, slots=True)
class Budgets:
    # For `check`, and for the first inspection after each start of vLLM.
    round_seconds: float = _within(300.0, gt=0)
    round_prompt_tokens: int = _within(300_000, gt=0)
    round_cache_share: float = _within(0.5, gt=0, le=1)
    rounds_per_hour: int = _within(3, ge=0, le=100)
    # Afterwards, the share of time with a probe in flight: routine probes, and all probes in any hour.
    routine_share: float = _within(0.005, gt=0, le=1)
    total_share: float = _within(0.02, gt=0, le=1)
    long_context_tokens: int = _within(16_384, ge=256, le=1 << 21)
    # Between rounds of fixed prompts in `serve`: those in a row share what the load does to them.
    fixed_gap_seconds: float = _within(8.0, ge=0, le=600)
    scrape_seconds: float = _within(5.0, ge=0.05, le=60)
    # So that a rollout does not probe every GPU at once.
    start_jitter_seconds: float = _within(5.0, ge=0, le=600)


@dataclass(frozen=True, slots=True)
class Thresholds:
    # Scores are accepted / (accepted + rejected) on predictable text, which does not depend on k.
    collapse_score: float = _within(0.55, gt=0, le=1)
    healthy_score: float = _within(0.75, gt=0, le=1)
    # Users' accept length, for when no probe can judge.
    dead_accept_length: float = _within(1.3, ge=1)
    weak_accept_length: float = _within(1.5, ge=1)
    # The least change from the baseline that counts, as a fraction.
    accept_loss: float = _within(0.06, gt=0, lt=1)
    slowdown: float = _within(0.15, gt=0, lt=1)
    hit_rate_loss: float = _within(0.3, gt=0, le=1)


@dataclass(frozen=True, slots=True)
class Waiver:
    check: CheckId
    reason: str
    until: date
    # The finding's severity when it was accepted.
    severity: float = field(metadata={"ge": 0})
    # The one fault that it covers. None is the check's usual one.
    kind: str | None = None


@dataclass(frozen=True, slots=True)
class ServerSettings:
    # The `server` label.
    name: str
    # None when only files are read.
    endpoint: Endpoint | None = None
    log: Path | None = None
    baseline: Path | None = None
    probes: bool = True
    probes_off: frozenset[ProbeKind] = frozenset()
    risky: bool = False
    # A LoRA adapter to probe in place of the base model.
    model: str | None = None
    prompts: tuple[FixedPrompt, ...] = ()
    load: LoadPlan | None = None
    waivers: tuple[Waiver, ...] = ()
    budgets: Budgets = field(default_factory=Budgets)
    thresholds: Thresholds = field(default_factory=Thresholds)
