"""Everything that can be configured, with its default. Only a server's URL is required."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path

from specwatch.model.result import CheckId, ProbeKind
from specwatch_probes.client.endpoint import Endpoint
from specwatch_probes.prompts.fixed import FixedPrompt


@dataclass(frozen=True, slots=True)
class Budgets:
    # For `check`, and for the first round after each start of vLLM.
    round_seconds: float = 300.0
    round_prompt_tokens: int = 300_000
    round_cache_share: float = 0.5
    rounds_per_hour: int = 3
    # Afterwards, the share of time with a probe in flight: routine probes, and all probes in any hour.
    routine_share: float = 0.005
    total_share: float = 0.02
    long_context_tokens: int = 16_384
    # Between rounds of fixed prompts in `serve`: those in a row share what the load does to them.
    fixed_gap_seconds: float = 8.0
    scrape_seconds: float = 5.0
    # So that a rollout does not probe every GPU at once.
    start_jitter_seconds: float = 5.0


@dataclass(frozen=True, slots=True)
class Thresholds:
    # Scores are accepted / (accepted + rejected) on predictable text, which does not depend on k.
    collapse_score: float = 0.55
    healthy_score: float = 0.75
    # Users' accept length, for when there are no probes.
    dead_accept_length: float = 1.3
    weak_accept_length: float = 1.5
    # The least change from the baseline that counts, as a fraction.
    accept_loss: float = 0.06
    slowdown: float = 0.15
    hit_rate_loss: float = 0.3


@dataclass(frozen=True, slots=True)
class Waiver:
    check: CheckId
    reason: str
    until: date
    # The finding's severity when it was accepted.
    severity: float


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
    waivers: tuple[Waiver, ...] = ()
    budgets: Budgets = Budgets()
    thresholds: Thresholds = Thresholds()
