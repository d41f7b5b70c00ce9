"""Flags that win hits and move no page, so that they can be priced without the model's config."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import gcd, lcm

from specwatch.layout import versions
from specwatch.layout.prices import WAYS, Price, describe_price, price, shortest_prefix
from specwatch.layout.reuse import Rules

# A cure must save this share of what some way of reuse loses.
WORTHWHILE = 0.25
NO_DROP = '"disable_eagle_block_drop": true in --speculative-config'


@dataclass(frozen=True)
class Cure:
    flags: tuple[str, ...]
    rules: Rules
    caveat: str | None = None


def find_cures(rules: Rules, length: int) -> list[Cure]:
    """The best, and another if that serves some way of reuse far better."""
    now = price(rules, length)
    helpful = [cure for cure in _candidates(rules) if gains(now, price(cure.rules, length))]
    helpful.sort(key=lambda cure: (bool(cure.caveat), sum(price(cure.rules, length).lost), len(cure.flags)))
    if not helpful:
        return []
    best = price(helpful[0].rules, length)
    return [helpful[0], *[cure for cure in helpful[1:] if gains(best, price(cure.rules, length))][:1]]


def gains(before: Price, after: Price) -> list[str]:
    """The ways of reuse that lose clearly less. A fiftieth of the prompt is not worth a restart."""
    pairs = zip(WAYS, before.lost, after.lost, strict=True)
    return [way for way, old, new in pairs if old - new >= max(WORTHWHILE * old, before.length / 50)]


def describe_cures(rules: Rules, length: int) -> list[str]:
    now = price(rules, length)
    sentences: list[str] = []
    for cure in find_cures(rules, length):
        after, shortest = price(cure.rules, length), shortest_prefix(cure.rules)
        step = "Or pass" if sentences else "Pass"
        caveat = f" ({cure.caveat})" if cure.caveat else ""
        reach = f", so that hits begin at {shortest:,} tokens" if shortest != shortest_prefix(rules) else ""
        sentences += [f"{step} {' and '.join(cure.flags)}{caveat}{reach}.", describe_price(after, now)]
        sentences += [f"That makes {way} worse." for way in gains(after, now)]
    return sentences


def is_a_trade(rules: Rules, length: int) -> bool:
    """Whether even the best cure makes some way of reuse worse."""
    now = price(rules, length)
    return any(gains(price(cure.rules, length), now) for cure in find_cures(rules, length)[:1])


def match_units(rules: Rules) -> list[int]:
    """The values of --prefix-match-unit that vLLM would act on, and that are finer than now."""
    blocks = [group.block for group in rules.groups]
    if not any(group.has_states for group in rules.groups):
        return []
    windows = {group.block for group in rules.groups if group.window}
    units = (unit for unit in (128, 64, 32, 16) if unit < rules.alignment and gcd(*blocks) % unit == 0)
    return [unit for unit in units if windows <= {unit}]


def _candidates(rules: Rules) -> Iterator[Cure]:
    version = rules.version
    smallest = min(group.block for group in rules.groups)
    if rules.chunk_block not in (None, smallest):
        yield Cure((f"--block-size {rules.chunk_block}",), replace(rules, chunk_block=None))
    units = match_units(rules)[:1] if version >= versions.FINE_GRAINED_HITS else []
    finer = [Cure((f"--prefix-match-unit {unit}",), replace(rules, alignment=unit)) for unit in units]
    yield from finer
    if version >= versions.JUNCTION_FLAG_RENAMED and (
        rules.drops_last_block or version >= versions.NO_BLOCK_DROP
    ):
        for cure in finer or [Cure((), rules)] * (rules.is_fine_grained and not rules.exact_junction):
            flags = (*cure.flags, "--enable-mamba-shared-prefix-checkpoint")
            yield Cure(flags, replace(cure.rules, exact_junction=True))
    if rules.drops_last_block and versions.OPTIONAL_BLOCK_DROP <= version < versions.NO_BLOCK_DROP:
        undropped = replace(rules, drops_last_block=False, exact_junction=False)
        yield Cure((NO_DROP,), undropped, "experimental, and may lower acceptance")


def commensurate_block(attention_block: int, blocks: list[int]) -> int | None:
    """A --block-size that the smaller blocks divide. They come from a kernel, and stay as they are."""
    step = lcm(*(block for block in blocks if block < attention_block))
    block = -(-attention_block // step) * step
    return block if attention_block < block < 2 * attention_block and max(blocks) == attention_block else None
