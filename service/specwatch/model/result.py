"""What a check can answer."""

from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from specwatch_probes.prober import Cost
from specwatch_probes.prompts.predictable import Text

# The keys of `checks.registry.CHECKS`, and of `engine.probes.PROBES`.
CheckId = str
ProbeKind = str

State = Literal["ok", "regressed", "suspected", "unknown", "skipped"]
STATES: tuple[State, ...] = get_args(State)
FINDINGS: tuple[State, ...] = ("regressed", "suspected")


@dataclass(frozen=True, slots=True)
class Result:
    # A check leaves this out, and the engine fills it in, as it does all that follows `faults`.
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
    # What waivers must name, one each, where that is more than `kind`.
    faults: tuple[str, ...] = ()
    # The waivers' reasons and ends, while they cover this finding.
    waived: str | None = None
    # Otherwise the waivers to paste, and why one that names it does not apply.
    waiver: str | None = None
    waiver_lapsed: str | None = None
    # Unix times: of the oldest measurement that it rests on, when that stops holding, and a finding's start.
    measured_at: float | None = None
    holds_until: float | None = None
    since: float | None = None

    @property
    def is_finding(self) -> bool:
        return self.state in FINDINGS


@dataclass(frozen=True, slots=True)
class Need:
    """A probe that should go."""

    probe: ProbeKind
    engine: str | None = None
    # None lets the probe choose.
    text: Text | None = None
    not_before: float = 0.0
    # Its measurement replaces the earlier ones of its kind, and does not add to them.
    afresh: bool = False


@dataclass(frozen=True, slots=True)
class ProbeRecord:
    """A probe that went."""

    kind: ProbeKind
    engine: str | None
    cost: Cost
    # What it measured, by the name that history keeps it under.
    figures: dict[str, float]
    transcript: list[str]
    error: str | None

    @property
    def lines(self) -> list[str]:
        name = self.kind if self.engine is None else f"{self.kind}, engine {self.engine}"
        return [f"{name}: {line}" for line in [*self.transcript, self.error] if line]


def skipped(reason: str) -> Result:
    """The question was not put."""
    return Result("skipped", reason)


def unknown(reason: str) -> Result:
    """The question was put, and could not be decided."""
    return Result("unknown", reason)
