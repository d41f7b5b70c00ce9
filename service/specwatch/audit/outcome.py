"""What an audit found, as `--json` prints it."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass

from specwatch.model.report import Advice
from specwatch.model.result import FINDINGS, Result, State

WORST_FIRST: tuple[State, ...] = ("regressed", "suspected", "unknown", "ok", "skipped")


def worst(states: Iterable[State]) -> State:
    return min(states, key=WORST_FIRST.index, default="skipped")


@dataclass(frozen=True, slots=True)
class AuditedServer:
    name: str
    state: State
    model: str | None
    labels: dict[str, str]
    # Unix times. One that is `gone` stopped being scraped while others went on.
    first_seen: float
    last_seen: float
    gone: bool
    restarts: list[float]
    # Of users' traffic, over its latest process.
    measured: dict[str, float | None]
    checks: list[Result]


@dataclass(frozen=True, slots=True)
class ModelAdvice:
    job: str | None
    model: str | None
    advice: list[Advice]


@dataclass(frozen=True, slots=True)
class Audit:
    source: str
    since: float
    until: float
    step_seconds: int
    # Times with no data from any pod.
    gaps: list[tuple[float, float]]
    # Why the period cannot be called healthy, whatever the pods show.
    problems: list[str]
    advice: list[ModelAdvice]
    # The worst first.
    servers: list[AuditedServer]

    @property
    def state(self) -> State:
        states = [each.state for each in self.servers if not each.gone or each.state in FINDINGS]
        return worst([*states, "unknown"] if self.problems else states)

    @property
    def exit_status(self) -> int:
        return {"ok": 0, "regressed": 1}.get(self.state, 2)

    @property
    def headline(self) -> str:
        counts = Counter(
            "gone, with nothing found" if each.gone and each.state not in FINDINGS else each.state
            for each in self.servers
        )
        tally = ", ".join(f"{count} {state}" for state, count in counts.items())
        words = {"regressed": "Regressed", "suspected": "Suspected", "ok": "The counters show no regression"}
        return f"{words.get(self.state, 'Could not decide')}. Pods: {tally}."

    def findings(self) -> list[list[tuple[AuditedServer, Result]]]:
        """One fault on many pods is one entry. The worst entry comes first, and in each the earliest pod."""
        alike: dict[object, list[tuple[AuditedServer, Result]]] = {}
        for server in self.servers:
            for result in server.checks:
                if result.is_finding:
                    shared = result.evidence.get("rollout_began") or result.evidence.get("hit_alignment")
                    certain = result.kind in ("speculation-gone", "turned-off", "eviction")
                    key = server.model, server.labels.get("job"), result.id, shared or certain or server.name
                    alike.setdefault(key, []).append((server, result))
        return [sorted(entry, key=lambda each: each[1].since or 0) for entry in alike.values()]

    def doubts(self) -> dict[str, list[str]]:
        """The running pods that could not be judged, by the first reason."""
        named: dict[str, list[str]] = {}
        for server in self.servers:
            if server.state == "unknown" and not server.gone:
                reason = next(each.summary for each in server.checks if each.state == "unknown")
                named.setdefault(reason, []).append(server.name)
        return named

    def to_json(self) -> str:
        return json.dumps({"schema": 1, "state": self.state, **asdict(self)}, indent=2)
