"""A server's speed at each load, as `check --concurrency` measures it."""

from dataclasses import dataclass, field

from specwatch_probes.errors import InputError

MOST_LOADS, MOST_STREAMS = 12, 512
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
class LoadPlan:
    """What to measure."""

    concurrency: tuple[int, ...]
    output_tokens: int = 128
    # For the first token. Just past a multiple of the usual blocks, as no cache serves a prompt's last token.
    prompt_tokens: int = 2051
    # No repeat begins after this, once there are two of each.
    seconds: float = 300.0
    least_repeats: int = 5
    first_tokens: bool = True
    # Further batch sizes at which to time a step, if the server does not speculate.
    batch_sizes: tuple[int, ...] = ()
    # For a server that was started for this purpose, and whose address nobody else knows.
    private: bool = False

    def __post_init__(self) -> None:
        loads = self.concurrency
        if not (0 < len(loads) <= MOST_LOADS and all(0 < streams <= MOST_STREAMS for streams in loads)):
            raise InputError(f"concurrency is 1 to {MOST_LOADS} numbers of streams, from 1 to {MOST_STREAMS}")
        if not (8 <= self.output_tokens <= 4096 and 0 < self.seconds <= 86_400):
            raise InputError("a load has replies of 8 to 4,096 tokens, and lasts for up to a day")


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
    # For each prompt, how many stretches of so many tokens there were from one rejection to the next.
    stretches: dict[str, dict[int, int]]
    tokens_per_step: Estimate


@dataclass(frozen=True, slots=True)
class Load:
    concurrency: int
    # Tokens a second: of one stream after its first token, and of all streams together.
    decode: Estimate
    throughput: Estimate
    # The mean of the prompts behind those two.
    prompt_tokens: float = 0.0
    # Seconds, for a prompt of `Profile.prompt_tokens` beside the other streams.
    ttft_cold: Estimate | None = None
    ttft_warm: Estimate | None = None
    accept: Estimate | None = None
    drafts: Drafts | None = None


@dataclass(frozen=True, slots=True)
class Profile:
    # The fingerprint of each prompt, by name.
    prompts: dict[str, int]
    output_tokens: int
    loads: list[Load]
    prompt_tokens: int | None = None
    # Tokens a second, of one cold prompt alone.
    prefill: Estimate | None = None
    # Without speculation: the time of a step that computes no prompt, by its number of streams.
    step_seconds: dict[int, float] = field(default_factory=dict)
    # Whether every interval became narrow enough before the time was spent.
    settled: bool = True
    beside_users: bool = False

    @property
    def concurrency(self) -> list[int]:
        return [load.concurrency for load in self.loads]


@dataclass(frozen=True, slots=True)
class Speedup:
    """Users' decode speed, against that of a baseline without speculation at the same load."""

    ratio: float
    concurrency: float
    tokens_per_second: float
    baseline_tokens_per_second: float


def load_name(streams: float) -> str:
    return f"{streams:.3g} stream{'s' * (streams != 1)}"
