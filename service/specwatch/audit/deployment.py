"""The pods that share a model and its traffic, and the words that date and back a finding among them."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from specwatch.audit.comparison import Comparison, Shortfall
from specwatch.audit.tracks import ACCEPT_LENGTH, HIT_RATE
from specwatch.checks.causes.case import Case, Symptom
from specwatch.model.report import Server
from specwatch.model.result import Result
from specwatch.model.settings import Thresholds
from specwatch_probes.prometheus.processes import MOST_STEPS_APART, Labels, Process
from specwatch_probes.prometheus.reader import Reading

# A comparison that would miss a loss of this much says nothing.
BLIND = 0.35
MOST_CHANGES = 6
# These differ between any two pods.
_OWN_LABELS = ("instance", "exported_instance", "pod", "node", "num_gpu_blocks", "kv_cache_size_tokens")


@dataclass(frozen=True, slots=True)
class Pod:
    name: str
    # In order.
    processes: list[Process]

    @property
    def labels(self) -> Labels:
        return self.processes[-1].labels


def moment(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M} UTC"


def address(labels: Labels) -> str:
    return labels.get("exported_instance") or labels.get("instance", "")


def _server(process: Process) -> Server:
    return Server(
        k=process.k, speculates="drafts" in process.gains, kv_cache_dtype=process.config.get("cache_dtype")
    )


class Deployment:
    def __init__(self, pods: Sequence[Pod], reading: Reading, thresholds: Thresholds) -> None:
        self.pods, self.thresholds, self.step, self.opened = pods, thresholds, reading.step, reading.first
        lives = [pod.processes for pod in pods]
        self.processes = sorted((each for life in lives for each in life), key=lambda each: each.first)
        self.drafting = Comparison(lives, ACCEPT_LENGTH, thresholds.accept_loss, self.step, self.opened)
        self.caching = Comparison(lives, HIT_RATE, thresholds.hit_rate_loss, self.step, self.opened)

    def elders(self, process: Process) -> list[Process]:
        """Those that ran when it started, or else last before it."""
        earlier = [each for each in self.processes if each.first < process.first]
        latest = min(max((each.last for each in earlier), default=0), process.first - 1)
        return [each for each in earlier if each.last >= latest]

    def dated(self, finding: Result, process: Process, first: int, last: int, sureness: str) -> Result:
        """Adds when it began and ended, at which restart, and the command that would decide."""
        restart = process.started if self.opened < process.first and first <= process.first else None
        since = restart or (first - 1) * self.step
        if restart:
            when = f"It began when vLLM started, at {moment(since)}."
        elif first <= max(process.first, self.opened + 1):
            when = f"It was so from the first data, at {moment(since)}."
        else:
            when = f"It began at about {moment(since)}, with no restart."
        evidence = {
            "when": when,
            "restart": restart,
            "changed_at_restart": self._changes(process) if restart else [],
            "ended": last * self.step if last < process.last else None,
            "confidence": sureness,
            "command": f"specwatch check {_quoted(process)}",
        }
        return replace(
            finding, evidence=evidence | finding.evidence, since=since, measured_at=last * self.step
        )

    def short(self, finding: Result, shortfall: Shortfall, form: str) -> Result:
        """The same for a figure that fell short. Peers at the same time and a restart together are proof."""
        rollout = shortfall.rollout
        figures = {
            "figure": round(shortfall.figure, 4),
            "expected": round(shortfall.expected, 4),
            "peers": shortfall.peers,
            "of_peers": shortfall.of_peers and round(shortfall.of_peers, 4),
            "noise": round(shortfall.noise, 4),
            "rollout_began": rollout.began if rollout else None,
        }
        witnesses = rollout.witnesses if rollout else shortfall.peers
        at_restart = shortfall.at_start and shortfall.process.first > self.opened
        if rollout and witnesses:
            peers = (
                f"Pods started since {moment(rollout.began)} fell behind the older ones that ran beside them."
            )
        elif rollout:
            peers = (
                f"It fell at the restart of {moment(rollout.began)}, when no older pod ran to compare with."
            )
        else:
            peers = f"Its {_plural(witnesses, 'peer')} had {shortfall.of_peers or 0:{form}} at the same time."
        if at_restart and witnesses >= 2:
            state, sureness = finding.state, "Sure: it follows a restart, and other pods did not share it."
        elif at_restart:
            state, sureness = (
                "suspected",
                "Likely: it follows a restart, but traffic may have changed just then.",
            )
        else:
            state, sureness = "suspected", "Likely: its peers did not share it, but it may get other traffic."
        finding = replace(
            finding, state=state, summary=f"{finding.summary} {peers}", evidence=figures | finding.evidence
        )
        return self.dated(finding, shortfall.process, shortfall.first, shortfall.last, sureness)

    def against_a_peer(self, process: Process, comparison: Comparison) -> str:
        """A loss is decided by the same prompts on a sound pod."""
        own = comparison.tracks[process].level
        sound = [
            (track.process.last, track.level, track.process)
            for track in comparison.tracks.values()
            if track.process.last >= process.last
            and track.process is not process
            and track.process not in comparison.shortfalls
            and track.level >= own
        ]
        peer = _quoted(max(sound, key=lambda each: each[:2])[2]) if sound else "A_POD_OF_THE_OLD_BUILD"
        own_check = f"specwatch check {_quoted(process)} --baseline peer.json"
        return f"specwatch check {peer} --save peer.json && {own_check}"

    def case(self, symptom: Symptom, process: Process, first: int) -> Case:
        """For a finding from the step `first` on. vLLM's series give no version and no checkpoint."""
        earlier = [each for each in self.processes if each.first < process.first]
        mamba_block = process.config.get("mamba_block_size")
        return Case(
            symptom,
            _server(process),
            before=_server(earlier[-1]) if earlier else None,
            began_while_running=first > process.first + MOST_STEPS_APART,
            condition="users",
            has_mamba=None if mamba_block is None else mamba_block != "None",
        )

    def _changes(self, process: Process) -> list[str]:
        def settings(of: Process) -> dict[str, str]:
            return {**of.config, **of.labels, "k": str(of.k)}

        elders = [settings(each) for each in self.elders(process)[:20]]
        return [
            f"{name}: {elders[0][name]} to {value}"
            for name, value in sorted(settings(process).items())
            if name not in _OWN_LABELS
            and elders
            and name in elders[0]
            and elders[0][name] != value
            and 2 * sum(each.get(name) == elders[0][name] for each in elders) > len(elders)
        ][:MOST_CHANGES]


def undecided(shortfall: Shortfall, stated: str, form: str) -> Result | None:
    """For a pod below its peers whose own traffic may be why."""
    stated += f", against its peers' {shortfall.of_peers or shortfall.expected:{form}}"
    if shortfall.other_traffic:
        return Result("unknown", f"{stated}, but its requests are of another length than theirs.")
    if not shortfall.began:
        return Result("unknown", f"{stated}, as far back as the period goes. Its own traffic can do that.")
    return None


def _quoted(process: Process) -> str:
    return shlex.quote(f"http://{address(process.labels)}")


def _plural(count: int, word: str) -> str:
    return f"{count} {word}{'s' * (count != 1)}"
