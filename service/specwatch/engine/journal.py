"""What an inspection tells whoever is following it."""

from specwatch.model.result import Need, ProbeRecord
from specwatch_probes.metrics.traffic import Window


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

    def quarantine_changed(self) -> None:
        """Called before a probe is sent too, since vLLM may take this program down with it."""

    def doing(self, text: str) -> None:
        """A step of work that is no probe, such as a run of load."""

    def probe_began(self, need: Need) -> None:
        """Called before anything is sent."""

    def probe_ended(self, record: ProbeRecord) -> None:
        """Called however it ended."""
