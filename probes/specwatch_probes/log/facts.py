"""What a log says about the last start of a vLLM server."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LoggedDrafting:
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

    @property
    def accept_length(self) -> float:
        """Tokens per step. The reader gives None in place of a pool with no drafts."""
        if self.emitted is not None:
            return self.emitted / self.drafts
        return 1 + self.accepted / self.drafts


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
    model: str | None = None
    v0_engine: bool | None = None
    speculates: bool | None = None
    method: str | None = None
    k: int | None = None
    prefix_caching: bool | None = None
    chunked_prefill: bool | None = None
    max_batched_tokens: int | None = None
    kv_connector: bool | None = None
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
    recent_drafting: LoggedDrafting | None = None
    # A window is one statistics line with drafts in it; its value is its accept length.
    windows: int | None = None
    window_min: float | None = None
    window_max: float | None = None
    window_last: float | None = None

    crash: Crash | None = None
    starts: int | None = None
    # Whether any line looked like vLLM's or like a traceback.
    recognised: bool = False
