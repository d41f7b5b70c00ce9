"""The JSON that `check` prints and saves. What was not measured is None, never 0."""

from dataclasses import dataclass, field

from specwatch.model.as_json import as_json
from specwatch.model.comparison import Comparison
from specwatch.model.profile import Profile, Speedup
from specwatch.model.result import CheckId, ProbeKind, Result, State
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
    "skipped": "Not tested",
}
# A server is healthy only if one of these checks has passed for each part that it has.
PROOFS: dict[str, tuple[CheckId, ...]] = {
    "drafter": ("accept-collapse",),
    "cache": ("block-blowup", "cache-miss", "hit-rate-drop"),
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
    # Unix time, by which a later run knows the same process.
    started: float | None = None
    kv_cache_dtype: str | None = None
    # Only the log gives these.
    drafter: str | None = None
    quantization: str | None = None
    attention_backend: str | None = None
    graph_mode: str | None = None


@dataclass(frozen=True, slots=True)
class Measured:
    # Users' traffic over this many recent seconds. None is all of the input, earlier runs' probes included.
    window_seconds: float | None = None
    accept_length: float | None = None
    position_rates: list[float] | None = None
    drafts: int | None = None
    hit_rate: float | None = None
    # The further share of prompt tokens that came from a KV connector.
    external_hit_rate: float | None = None
    # By probe: the predictable text, and each fixed prompt.
    probe_accept_length: dict[str, float] = field(default_factory=dict)
    probe_position_rates: list[float] | None = None
    probe_tokens_per_second: float | None = None
    reported_block_size: int | None = None
    attention_block_size: int | None = None
    scheduler_block_size: int | None = None
    hit_alignment: int | None = None
    tokens_lost_per_request: int | None = None
    shortest_prefix_tokens: int | None = None
    kv_capacity_tokens: int | None = None
    speedup: Speedup | None = None


@dataclass(frozen=True, slots=True)
class Probes:
    """What a later run needs in order to repeat this one."""

    followed_text: Text | None = None
    reuse: Reuse | None = None
    rounds: list[FixedRound] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Advice:
    """What could be won, though nothing is at fault."""

    id: str
    summary: str
    remedy: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Report:
    schema: int = SCHEMA
    # Unix time.
    created: float | None = None
    server: Server
    measured: Measured
    cost: Cost = field(default_factory=Cost)
    comparison: Comparison | None = None
    profile: Profile | None = None
    advice: list[Advice] = field(default_factory=list)
    # The probes that stay off because vLLM died under them.
    quarantined: list[ProbeKind] = field(default_factory=list)
    probes: Probes = field(default_factory=Probes)
    checks: list[Result]

    def to_json(self, indent: int | None = 2) -> str:
        return as_json(self, indent)

    @property
    def state(self) -> State:
        """The worst of the checks that are not waived. `skipped` when nothing is wrong, nor proved right."""
        states = {"ok" if result.waived else result.state for result in self.checks}
        states |= {self.comparison.state} - {"ok"} if self.comparison else set()
        worst_first: tuple[State, ...] = ("regressed", "suspected", "unknown", "ok")
        found = [state for state in worst_first if state in states]
        return "skipped" if not found or (found[0] == "ok" and self.untested) else found[0]

    @property
    def untested(self) -> list[str]:
        """The parts that were asked about, and have no proof."""
        lacks = {"drafter": self.server.speculates is False, "cache": self.server.prefix_caching is False}
        proved = {result.id: result.state == "ok" or bool(result.waived) for result in self.checks}
        asked = {part: [proved[each] for each in checks if each in proved] for part, checks in PROOFS.items()}
        return [part for part, proofs in asked.items() if proofs and not (any(proofs) or lacks[part])]

    @property
    def headline(self) -> str:
        """Without its last full stop."""
        state = self.state
        if state == "ok":
            waived = any(result.waived for result in self.checks)
            found = "Nothing found but what is waived" if waived else HEADLINES[state]
            # Users' hits prove that the cache works, but not that it works well.
            states = {result.id: result.state for result in self.checks}
            is_partial = states.get("block-blowup") == "skipped" and self.measured.hit_alignment is None
            is_partial = is_partial and self.server.prefix_caching is not False
            return found + ". The hit alignment was not tested" * is_partial
        if state != "skipped":
            named = [result.id for result in self.checks if result.state == state and not result.waived]
            if (compared := self.comparison) and compared.state == state:
                named += compared.losses or compared.doubts
            return f"{HEADLINES[state]}: {', '.join(dict.fromkeys(named))}"
        if not (parts := self.untested):
            return "Nothing could be checked"
        no_crash = any(result.id == "crash" and result.state == "ok" for result in self.checks)
        verb = "were" if len(parts) > 1 else "was"
        return "No crash in the log. " * no_crash + f"The {' and the '.join(parts)} {verb} not tested"

    @property
    def exit_status(self) -> int:
        return {"ok": 0, "regressed": 1}.get(self.state, 2)

    def assert_ok(self) -> None:
        """Raises `AssertionError` unless the server has been shown to be healthy."""
        __tracebackhide__ = True
        if self.exit_status:
            troubled = (
                each for each in self.checks if each.state not in ("ok", "skipped") and not each.waived
            )
            lines = (
                " ".join(filter(None, (f"{each.id}:", each.summary, each.cause, each.remedy)))
                for each in troubled
            )
            raise AssertionError("\n".join([f"{self.headline}.", *lines]))
