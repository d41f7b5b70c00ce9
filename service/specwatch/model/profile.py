"""A server's speed at each load, as `check --concurrency` measures it."""

from dataclasses import dataclass, field

# The smallest change that counts, as a fraction, by the name that `--require` knows a figure by.
LEAST_CHANGE = {
    "accept": 0.06,
    "decode": 0.05,
    "throughput": 0.05,
    "prefill": 0.15,
    "ttft": 0.25,
    "kv-capacity": 0.1,
}


@dataclass(frozen=True, slots=True)
class Estimate:
    """The geometric mean of repeats, and its 95% interval, which one repeat does not have."""

    value: float
    interval: tuple[float, float] | None
    repeats: list[float]


@dataclass(frozen=True, slots=True)
class Drafts:
    """What `tune` needs in order to replay the replies with a smaller k."""

    # The k in force at this load, if every step drafted.
    k: int | None
    undrafted_share: float
    # How many stretches of so many tokens there were from one rejection to the next.
    stretches: dict[int, int]
    tokens_per_step: Estimate


@dataclass(frozen=True, slots=True)
class Load:
    concurrency: int
    # Tokens a second: of one stream after its first token, and of all streams together.
    decode: Estimate
    throughput: Estimate
    # Seconds, for a prompt of `Profile.prompt_tokens` beside the other streams.
    ttft_cold: Estimate | None = None
    ttft_warm: Estimate | None = None
    accept: Estimate | None = None
    drafts: Drafts | None = None


@dataclass(frozen=True, slots=True)
class Profile:
    # The fingerprint of each prompt, by name.
    prompts: dict[str, int]
    max_tokens: int
    loads: list[Load]
    prompt_tokens: int | None = None
    # Tokens a second, of one cold prompt alone.
    prefill: Estimate | None = None
    kv_capacity: int | None = None
    # Without speculation: the time of a step that computes no prompt, by its number of streams.
    step_seconds: dict[int, float] = field(default_factory=dict)
    # Whether every interval became narrow enough before the time was spent.
    settled: bool = True
    beside_users: bool = False
