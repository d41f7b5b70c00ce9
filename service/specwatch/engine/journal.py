"""What an inspection tells whoever is following it."""

from dataclasses import dataclass

from specwatch.model.result import Need, ProbeKind
from specwatch_probes.metrics.traffic import Window
from specwatch_probes.prober import Cost


@dataclass(frozen=True, slots=True)
class ProbeRecord:
    kind: ProbeKind
    engine: str | None
    cost: Cost
    figures: dict[str, float]
    transcript: list[str]
    error: str | None
    server_died: bool

    @property
    def lines(self) -> list[str]:
        name = self.kind if self.engine is None else f"{self.kind}, engine {self.engine}"
        return [f"{name}: {line}" for line in [*self.transcript, self.error] if line]


class Journal:
    """Ignores everything. `check` shows progress through a subclass, and `serve` keeps history."""

    def server_started(self) -> None:
        """A process that has not been seen before: the first, or one after a restart."""

    def server_ended(self) -> None:
        """The traffic that follows is another process's."""

    def traffic(self, window: Window) -> None:
        """What users did since the last call."""

    def judged(self) -> None:
        """The results may have changed."""

    def probe_began(self, need: Need) -> None:
        """Called before anything is sent."""

    def probe_ended(self, record: ProbeRecord) -> None:
        """Called however it ended."""
