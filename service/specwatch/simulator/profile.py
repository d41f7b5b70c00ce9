"""Everything that describes a simulated server. The defaults are a healthy one with no users."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from specwatch.simulator.faults import Fault
from specwatch.simulator.traffic import Traffic

Method = Literal["draft_model", "ngram", "eagle", "eagle3", "mtp", "dflash", "dspark"]


class Group(NamedTuple):
    """One KV cache group: its block in tokens, and the kind of layers in it."""

    block: int
    kind: Literal["full", "window", "mamba"] = "full"


@dataclass(frozen=True, kw_only=True)
class Profile:
    version: str = "0.32.0"  # Decides names, fields and cache rules. Below 0.8 the engine is V0.
    built_from: str | None = None  # The release that decides them instead, in a nightly or a fork.
    old_engine: bool = False  # V0 on a later release, as with VLLM_USE_V1=0.
    rust_frontend: bool = False
    model: str = "simulated/model"
    max_model_len: int = 32768
    engines: int = 1
    first_rank: int = 0  # Of its engines, on a later node under --data-parallel-hybrid-lb.
    traffic: Traffic | None = None  # Each engine gets all of it.
    faults: tuple[Fault, ...] = ()

    # Speculation
    method: Method | None = "mtp"
    k: int = 4
    k_under_load: tuple[tuple[int, int], ...] = ()  # Rising pairs of (running requests, k from there on).
    adaptive_verification: bool = False  # All k are still drafted under load, and that many are verified.
    pattern_acceptance: float = 0.97  # The chance of each draft token on predictable text.

    # Noise: standard deviations of factors that all requests share, how long one lasts, and its kind.
    accept_wobble: float = 0.0
    step_wobble: float = 0.0
    wobble_seconds: float = 10.0
    wobble_shape: Literal["normal", "heavy-tailed", "drifting", "follows the load"] = "normal"

    # Prefix cache
    prefix_caching: bool = True
    groups: tuple[Group, ...] = (Group(16),)  # The target's attention comes first.
    block_size_label: int | None = None  # A stale label, in place of the smallest block.
    prefix_match_unit: int | None = None
    eagle_block_drop: bool | None = None  # None goes by method and version.
    chunk_alignment: int | None = None  # Where a hybrid's prefill chunks end, if not on the smallest block.
    kv_capacity_tokens: int = 1_000_000  # Per engine.
    kv_connector: str | None = None  # Such as "NixlConnector". It is asked, and never has a hit.

    # Speed
    step_seconds: float = 0.02
    step_growth: float = 0.01  # Each other running request lengthens a step by this share.
    prefill_tokens_per_second: float = 10_000
    prefill_chunk_tokens: int = 2048
    max_running: int = 64  # Users beyond this wait, and new requests wait behind them.

    # Server flags
    prompt_tokens_details: bool = False
    per_request_spec_metrics: Literal["summary", "detailed"] | None = None
    log_stats: bool = True
    api_key: str | None = None
    stream_interval: int = 1
    merged_chunk_share: float = 0.0  # The chance that a step's tokens leave with the next step's.

    # The model's habits
    dummy_weights: bool = False  # All text is noise.
    greedy_varies: bool = False  # Greedy prose parts ways between runs, as on a GPU.
    repeats_when_alone: bool = False  # A lone request's steps follow from its text, unless a fault is on.
    digression_chance: float = 0.0  # The chance that a sampled reply leaves its pattern for prose.
    unsure_share: float = 0.0  # Of patterns: sampling, a batch or a long context tips it into a loop on them.
    thinking: bool = False  # Chat replies begin with reasoning, unless prefilled or told not to.
    ends_raw_prompts: bool = False  # A chat-tuned model that stops at once outside its template.

    @cached_property
    def release(self) -> tuple[int, ...]:
        """The version's numbers, for comparing. A build with none is taken for the newest."""
        numbers = re.match(r"(\d+)\.(\d+)\.(\d+)", self.built_from or self.version)
        return tuple(map(int, numbers.groups())) if numbers else (1, 0, 0)

    @cached_property
    def v0(self) -> bool:
        return self.old_engine or self.release < (0, 8)

    @cached_property
    def hybrid(self) -> bool:
        return any(group.kind == "mamba" for group in self.groups)

    def k_at(self, running: int) -> int:
        """How many tokens the drafter proposes while so many requests run."""
        if self.method is None:
            return 0
        k = self.k
        for threshold, lowered in self.k_under_load:
            if running >= threshold:
                k = lowered
        return k
