"""What a check can answer."""

from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from specwatch_probes.prompts.predictable import Condition, Text

CheckId = str
CHECK_IDS = (
    "accept-collapse",
    "accept-conditional",
    "accept-regression",
    "output-corruption",
    "slowdown",
    "block-blowup",
    "cache-miss",
    "hit-rate-drop",
    "crash",
)

State = Literal["ok", "regressed", "suspected", "unknown", "skipped"]
STATES: tuple[State, ...] = get_args(State)
FINDINGS: tuple[State, ...] = ("regressed", "suspected")

ProbeKind = Literal[Condition, "grid", "reuse", "canary", "keep-cached", "fixed", "partial-hit"]
PROBE_KINDS: tuple[ProbeKind, ...] = get_args(ProbeKind)


@dataclass(frozen=True, slots=True)
class Result:
    # A check leaves this out, and the engine fills it in, as it does all that follows `severity`.
    id: str = field(default="", kw_only=True)
    state: State
    summary: str
    evidence: dict[str, Any] = field(default_factory=dict)
    # The rest belong to findings.
    cost: str | None = None
    cause: str | None = None
    remedy: str | None = None
    # A word from a small set, fit for a label.
    kind: str | None = None
    # Larger is worse, in a unit of the check's own.
    severity: float | None = None
    # The waiver's reason and end, while one covers this finding.
    waived: str | None = None
    # Unix times: of the oldest measurement that it rests on, and from when a finding has stood.
    measured_at: float | None = None
    since: float | None = None
    # A probe only has to wait, so an earlier verdict may stand meanwhile.
    deferred: bool = False

    @property
    def is_finding(self) -> bool:
        return self.state in FINDINGS


@dataclass(frozen=True, slots=True)
class Need:
    probe: ProbeKind
    engine: str | None = None
    text: Text | None = None
    not_before: float = 0.0
    # Its measurement replaces the earlier ones of its kind, and does not add to them.
    afresh: bool = False
    # Its requests may go together, if users' requests share their steps in any case.
    may_batch: bool = False


def skipped(reason: str) -> Result:
    return Result("skipped", reason)
