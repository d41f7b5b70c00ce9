"""What the rules of reuse cost a request, for each way in which users come back to a text."""

from dataclasses import dataclass
from functools import lru_cache
from statistics import fmean
from typing import NamedTuple

from specwatch.layout import reuse
from specwatch.layout.reuse import Rules

SAMPLES = 12
# A new ending or a new turn is a tenth of the prompt, and at most this.
MOST_NEW_TOKENS = 300
# A hybrid learns where prompts part from the second request, and has settled by this one.
SETTLED = 4
# Past a boundary, so that the last token, which is always computed, does not spoil the hit.
OVERHANG = 8


class Losses(NamedTuple):
    """Mean tokens that were sent before and are computed again."""

    # On the second send of a prompt.
    replay: int
    # Once the cache has settled.
    shared_prefix: int
    chat: int


WAYS = ("a replay", "a shared prefix", "a chat turn")


@dataclass(frozen=True)
class Price:
    length: int
    lost: Losses


def rounding_loss(alignment: int, drops_last_block: bool) -> int:
    """A prefix ends anywhere between two boundaries. This is all that is lost if every state is at hand."""
    return alignment // 2 + (alignment if drops_last_block else 0)


def tokens_lost(rules: Rules, length: int | None) -> int:
    """Of a shared prefix. A missing state costs the whole prefix, so only a length can put a price on it."""
    rounding = rounding_loss(rules.alignment, rules.drops_last_block)
    return max(rounding, price(rules, length).lost.shared_prefix) if length else rounding


def usual_length(rules: Rules) -> int:
    """For when the traffic is not known: long enough for every place within a block to count alike."""
    return max(4096, 4 * rules.scheduler_block)


def replay_hits(rules: Rules, length: int) -> list[int]:
    skipped = _skipped(rules, length)
    return [hit and hit + skipped for hit in reuse.replay(rules, length - skipped)]


@lru_cache(maxsize=256)
def price(rules: Rules, length: int) -> Price:
    """The mean over the lengths within an eighth of this one."""
    new, skipped = _new_tokens(length), _skipped(rules, length)
    lengths = _around(length - skipped, min(rules.scheduler_block, length // 4))

    def mean_loss(hits: list[int]) -> int:
        losses = (each - hit if hit else each + skipped for each, hit in zip(lengths, hits, strict=True))
        # Where the lengths span a block, take the exact mean of the rounding for that of the samples.
        spans = length // 4 >= rules.scheduler_block
        error = rules.alignment / 2 - fmean(each % rules.alignment for each in lengths) if spans else 0
        return max(min(round(fmean(losses) + error), length), 0) if any(hits) else length

    return Price(
        length,
        Losses(
            mean_loss([reuse.replay(rules, each, sends=2)[-1] for each in lengths]),
            mean_loss([reuse.shared_prefix(rules, each, new, SETTLED)[-1] for each in lengths]),
            mean_loss([reuse.chat(rules, max(each - 2 * new, 1), new, SETTLED)[-1] for each in lengths]),
        ),
    )


@lru_cache(maxsize=256)
def shortest_prefix(rules: Rules) -> int | None:
    """None if no length is found to hit."""
    margins = {0, rules.lookahead, *(group.block for group in rules.groups)}
    lengths = sorted({steps * rules.alignment + margin for steps in range(1, 5) for margin in margins})
    return next((each for each in lengths if any(reuse.shared_prefix(rules, each, OVERHANG))), None) or next(
        (each for each in lengths if any(reuse.replay(rules, each + OVERHANG))), None
    )


class Gaps(NamedTuple):
    """Shares of the lengths that are long enough to hit."""

    replay_hits_late: float
    prefix_never_hits: float


@lru_cache(maxsize=256)
def gaps(rules: Rules) -> Gaps:
    lengths = _around(usual_length(rules), rules.scheduler_block)
    return Gaps(
        fmean(not any(reuse.replay(rules, each, sends=2)) for each in lengths),
        fmean(not any(reuse.shared_prefix(rules, each, MOST_NEW_TOKENS, SETTLED)) for each in lengths),
    )


def describe_gaps(rules: Rules) -> list[str]:
    late, never = gaps(rules)
    sentences = [f"a replay misses on its second send at {late:.0%} of lengths"] * bool(late)
    sentences += [f"a shared prefix never hits at {never:.0%} of lengths"] * bool(never)
    kept = "mamba states are" if any(group.has_states for group in rules.groups) else "windows are"
    return [f"As {kept} not kept where hits must end, {', and '.join(sentences)}."] if sentences else []


def describe_price(after: Price, before: Price | None = None) -> str:
    parts = [
        f"{lost:,} on {way}" + (f" (now {before.lost[index]:,})" if before else "")
        for index, (way, lost) in enumerate(zip(WAYS, after.lost, strict=True))
    ]
    verb = "would then compute" if before else "computes"
    return f"Of about {after.length:,} tokens, vLLM {verb} again {', '.join(parts)}."


def _new_tokens(length: int) -> int:
    return max(min(length // 10, MOST_NEW_TOKENS), 1)


def _around(length: int, spread: int) -> list[int]:
    return [length - spread // 2 + spread * (2 * n + 1) // (2 * SAMPLES) for n in range(SAMPLES)]


def _skipped(rules: Rules, length: int) -> int:
    """Whole blocks at the start of a very long prompt, which only repeat what follows."""
    enough = max(16 * rules.batch_tokens, usual_length(rules))
    return max(length - enough, 0) // rules.scheduler_block * rules.scheduler_block
