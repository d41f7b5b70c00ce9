"""What changed from one report to another."""

import json
from dataclasses import asdict, dataclass, field
from typing import Literal

from specwatch.model.result import CheckId, State


@dataclass(frozen=True, slots=True)
class Difference:
    """A fact about the server."""

    name: str
    before: str
    after: str


@dataclass(frozen=True, slots=True)
class Figure:
    name: str
    before: float | None
    after: float | None
    # `not comparable` when it follows the traffic, the load or k, or one side lacks it.
    change: Literal["better", "worse", "same", "too noisy", "not comparable"]
    # Fractions of `before`: the 95% interval of the change, and the change that `same` rules out.
    interval: tuple[float, float] | None = None
    margin: float | None = None
    # What `--require` calls it. Other figures are for the checks to judge.
    kind: str | None = None
    concurrency: int | None = None


@dataclass(frozen=True, slots=True)
class Requirement:
    text: str
    state: Literal["met", "unmet", "undecided"]
    summary: str


@dataclass(frozen=True, slots=True)
class Comparison:
    figures: list[Figure]
    fixed: list[CheckId]
    worse: list[CheckId]
    tokens_won_per_request: int | None
    tokens_won_per_step: float | None
    differences: list[Difference] = field(default_factory=list)
    requirements: list[Requirement] = field(default_factory=list)
    # The names of what has really been lost, and of what may have been.
    losses: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def state(self) -> State:
        return "regressed" if self.losses else "unknown" if self.doubts else "ok"

    @property
    def exit_status(self) -> int:
        return 1 if self.losses else 2 if self.doubts else 0

    @property
    def headline(self) -> str:
        if self.losses:
            return f"Got worse: {'; '.join(self.losses)}"
        return f"Cannot tell: {'; '.join(self.doubts)}" if self.doubts else "No loss found"

    def to_json(self) -> str:
        return json.dumps({"state": self.state, **asdict(self)}, indent=2)

    def assert_ok(self) -> None:
        """Raises `AssertionError` unless `specwatch compare` would exit with 0."""
        __tracebackhide__ = True
        if self.exit_status:
            unmet = (each.summary for each in self.requirements if each.state != "met")
            figures = (
                f"{each.name}: {each.before:.4g} before, {each.after:.4g} after"
                for each in self.figures
                if each.name in (*self.losses, *self.doubts) and each.before and each.after
            )
            raise AssertionError("\n".join([f"{self.headline}.", *figures, *unmet, *self.notes]))
