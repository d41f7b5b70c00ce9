"""What a log says about the last start of a vLLM server."""

from dataclasses import dataclass, field
from functools import reduce
from operator import add
from typing import NamedTuple


class LoggedDrafting(NamedTuple):
    """Drafts pooled over statistics lines."""

    # Verification steps. No line states them, so they are worked out from the logged rates.
    drafts: int
    drafted: int
    # As logged. V0 also counts tokens after a rejection, so take `accept_length` over a sum of your own.
    accepted: int
    # Steps that accepted more than `position` tokens. Empty on V0, which does not log them.
    by_position: tuple[int, ...] = ()
    # Tokens that reached the output. Only V0 logs them.
    emitted: int | None = None
    # False when a paste lacked the counts. The rates are then true, and the counts only weigh them.
    counted: bool = True

    @property
    def accept_length(self) -> float:
        """Tokens per step. The reader gives None in place of a pool with no drafts."""
        if self.emitted is not None:
            return self.emitted / self.drafts
        return 1 + self.accepted / self.drafts

    def plus(self, other: "LoggedDrafting") -> "LoggedDrafting":
        if not self.drafts:
            return other
        return LoggedDrafting(
            self.drafts + other.drafts,
            self.drafted + other.drafted,
            self.accepted + other.accepted,
            # Empty if either side lacks them.
            tuple(map(add, self.by_position, other.by_position)),
            None if other.emitted is None else (self.emitted or 0) + other.emitted,
            self.counted and other.counted,
        )


class Stall(NamedTuple):
    """The log ends with the engine making no progress."""

    seconds: int
    # False during a start, when compiling and loading can take that long.
    serving: bool
    # vLLM says that it waits for one of its processes. Otherwise running requests just get no tokens.
    waits_for_worker: bool = False


@dataclass(frozen=True)
class Crash:
    """The root cause of the traceback that stopped the server, with keys removed."""

    # The exception's line. Empty when the log ends before it.
    message: str
    # The last frames, innermost last, such as `core/kv_cache_utils.py:912 in unify`.
    frames: tuple[str, ...]
    # The end of the traceback as Python printed it, without the logger's prefixes.
    text: str


@dataclass(frozen=True)
class LogFacts:
    """A field is None when the log does not say."""

    version: str | None = None
    # The oldest release that writes these lines. A fork or a nightly may state a lower version.
    least_release: tuple[int, int, int] | None = None
    model: str | None = None
    v0_engine: bool | None = None
    speculates: bool | None = None
    method: str | None = None
    k: int | None = None
    drafter: str | None = None
    # The longest context of the target, and the longest for which the drafter proposes.
    max_length: int | None = None
    drafter_max_length: int | None = None
    # "none" for a target that is known not to be quantized.
    quantization: str | None = None
    kv_cache_dtype: str | None = None
    # vLLM's CUDA graph mode, such as FULL_AND_PIECEWISE, after any fall-back. NONE when eager.
    graph_mode: str | None = None
    attention_backend: str | None = None
    prefix_caching: bool | None = None
    chunked_prefill: bool | None = None
    max_batched_tokens: int | None = None
    kv_connector: bool | None = None
    # A MultiConnector comes with those that it holds.
    connector_names: tuple[str, ...] = ()
    # kv_both, kv_producer or kv_consumer.
    connector_role: str | None = None
    prefix_match_unit: int | None = None

    # The hybrid attention block, else the KV cache block that a line or --block-size states.
    attention_block_size: int | None = None
    has_mamba: bool | None = None
    mamba_padding_percent: float | None = None
    group_block_sizes: tuple[int, ...] | None = None
    scheduler_block_size: int | None = None
    fine_grained_disabled: bool = False
    kv_cache_tokens: int | None = None

    # Local hits only, from 0 to 1.
    last_hit_rate: float | None = None
    drafting: LoggedDrafting | None = None
    # The last windows of each data-parallel engine, oldest first.
    latest_windows: dict[int, tuple[LoggedDrafting, ...]] = field(default_factory=dict)
    # A window is one statistics line with drafts in it; its value is its accept length.
    windows: int | None = None
    window_min: float | None = None
    window_max: float | None = None
    window_last: float | None = None
    # The highest of a window with enough drafts to show that the drafter once worked.
    best_accept_length: float | None = None

    crash: Crash | None = None
    stall: Stall | None = None
    starts: int | None = None
    # Whether any line looked like vLLM's or like a traceback.
    recognised: bool = False

    @property
    def recent_drafting(self) -> LoggedDrafting | None:
        windows = [window for each in self.latest_windows.values() for window in each]
        return reduce(LoggedDrafting.plus, windows) if windows else None
