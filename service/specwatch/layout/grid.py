"""When the hit alignment has blown up, why, and what to change."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import gcd, lcm

from specwatch.layout.finer import commensurate_block, describe_cures, is_a_trade, match_units
from specwatch.layout.reuse import Rules
from specwatch.layout.versions import FINE_GRAINED_HITS, WINDOW_TAKES_LARGEST_BLOCK, Version, show

# An alignment this fine costs little, whatever the attention block.
HARMLESS_ALIGNMENT = 512

COMMENSURATE_PATCH = "the patch that gives the drafter a block dividing the target's (vLLM PR 52804)"


@dataclass(frozen=True)
class Explanation:
    cause: str
    remedy: str


def is_blowup(alignment: int, attention_block: int) -> bool:
    """Twice the block is normal beside a wider drafter."""
    return alignment > HARMLESS_ALIGNMENT and alignment > 2 * attention_block


def predict_alignment(
    group_blocks: Sequence[int],
    *,
    version: Version | None,
    mamba_block: int | None,
    prefix_match_unit: int | None,
    fine_grained_disabled: bool,
) -> int:
    """The step between hit lengths. `mamba_block` is None unless a mamba group caches its states."""
    hash_unit = prefix_match_unit or gcd(*group_blocks)
    # A server that logs its groups is new enough, so an unknown version is no obstacle.
    available = (version is None or version >= FINE_GRAINED_HITS) and not fine_grained_disabled
    if available and len(group_blocks) > 1 and mamba_block is not None and mamba_block > hash_unit:
        return hash_unit
    return lcm(*group_blocks)


def explain_blowup(
    rules: Rules, attention_block: int, length: int, *, blocks_known: bool = True
) -> Explanation:
    """Where the groups' blocks were only inferred, a cure that depends on them says so."""
    blocks = sorted({group.block for group in rules.groups}) if blocks_known else []
    has_states = any(group.has_states for group in rules.groups)
    window_in_way = blocks_known and has_states and any(group.window for group in rules.groups)
    remedies = describe_cures(rules, length)
    if (units := match_units(rules)) and rules.version < FINE_GRAINED_HITS:
        remedies.append(
            f"Upgrade to vLLM {show(FINE_GRAINED_HITS)} or later and pass --prefix-match-unit {units[0]}."
        )
    if units and not blocks_known:
        remedies.append("The unit has no effect if the drafter has a sliding window; the log would tell.")
    at_the_root = [
        _window_remedy(rules.alignment, attention_block, blocks, rules.version),
        "A drafter with the target's KV bytes per token fits on any version; "
        "`specwatch plan` tests a pair before you load it.",
    ]
    if blocks and (block := commensurate_block(attention_block, blocks)):
        flag = f"Pass --block-size {block}, which the other groups' block divides, so that hits land on it."
        remedies = [flag, *at_the_root]
    else:
        remedies = at_the_root + remedies if is_a_trade(rules, length) else remedies + at_the_root
    return Explanation(_cause(rules.alignment, attention_block, blocks, window_in_way), " ".join(remedies))


def _cause(alignment: int, attention_block: int, blocks: list[int], window_in_way: bool) -> str:
    if len(blocks) > 1 and lcm(*blocks) == alignment:
        sizes = f"{', '.join(map(str, blocks[:-1]))} and {blocks[-1]}"
        cause = (
            f"The cache groups have blocks of {sizes} tokens, and a hit must end on a boundary "
            f"of them all, which comes every {alignment} tokens."
        )
    else:
        cause = (
            f"Hits end on multiples of {alignment} tokens though the attention block is {attention_block}, "
            "so another cache group probably has a different block."
        )
    cause += (
        " This happens when a layer, usually the drafter's, stores another number of bytes per token "
        "and vLLM scales its block to fill the same page."
    )
    if window_in_way:
        cause += " A sliding-window group keeps vLLM from matching inside a block."
    return cause


def _window_remedy(alignment: int, attention_block: int, blocks: list[int], version: Version) -> str:
    backend = "FLASH_ATTN or TRITON_ATTN (--attention-backend, and attention_backend in --speculative-config)"
    since = show(WINDOW_TAKES_LARGEST_BLOCK)
    if version < WINDOW_TAKES_LARGEST_BLOCK:
        step = f"upgrade to vLLM {since} or later with {backend}"
    else:
        step = f"use a backend that takes the {attention_block}-token block whole, such as {backend}"
    # A block that is a whole multiple of the target's was scaled from it, and no backend changes that.
    if alignment in blocks and alignment % attention_block == 0:
        return f"On a backend that tolerates padded pages, you can apply {COMMENSURATE_PATCH}."
    return f"For a sliding-window drafter, {step}, or apply {COMMENSURATE_PATCH}."
