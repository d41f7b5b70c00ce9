"""The grid that prefix-cache hits land on: where it lies, what it costs, and why it blew up."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import gcd, lcm

from specwatch.layout.versions import FINE_GRAINED_HITS, WINDOW_TAKES_LARGEST_BLOCK, Version, show

# A grid this fine costs little, whatever the attention block.
HARMLESS_ALIGNMENT = 512

COMMENSURATE_PATCH = "the patch that gives the drafter a block dividing the target's (vLLM PR 52804)"


@dataclass(frozen=True)
class Explanation:
    cause: str
    remedy: str


def is_blowup(alignment: int, attention_block: int) -> bool:
    """Twice the block is normal beside a wider drafter."""
    return alignment > HARMLESS_ALIGNMENT and alignment > 2 * attention_block


def tokens_lost(alignment: int, drops_last_block: bool) -> int:
    """Mean tokens of a shared prefix that each request computes again."""
    return alignment // 2 + (alignment if drops_last_block else 0)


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
    *,
    alignment: int,
    attention_block: int,
    group_blocks: Sequence[int] | None,
    version: Version | None,
    has_mamba: bool | None,
    fine_grained_disabled: bool | None,
) -> Explanation:
    """Why hits land on `alignment`, and what to change. Whatever is not known is None."""
    blocks = sorted(set(group_blocks or ()))
    remedies = [
        _match_unit_remedy(attention_block, blocks, version, has_mamba, fine_grained_disabled),
        _window_remedy(alignment, attention_block, blocks, version),
        "A drafter with the target's KV bytes per token fits on any version; "
        "`specwatch plan` tests a pair before you load it.",
    ]
    return Explanation(
        cause=_cause(alignment, attention_block, blocks, fine_grained_disabled),
        remedy=" ".join(filter(None, remedies)),
    )


def _cause(
    alignment: int, attention_block: int, blocks: list[int], fine_grained_disabled: bool | None
) -> str:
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
    if fine_grained_disabled:
        cause += " A sliding-window group keeps vLLM from matching inside a block."
    return cause


def _match_unit_remedy(
    attention_block: int,
    blocks: list[int],
    version: Version | None,
    has_mamba: bool | None,
    fine_grained_disabled: bool | None,
) -> str | None:
    if has_mamba is False or fine_grained_disabled:
        return None
    # The unit must divide every block, and lie below the mamba block to have any effect.
    common = gcd(attention_block, *blocks)
    units = [unit for unit in (128, 64, 32, 16) if common % unit == 0 and unit < attention_block]
    if not units:
        return None
    flag = f"--prefix-match-unit {units[0]}"
    if version is None:
        step = f"On vLLM {show(FINE_GRAINED_HITS)} or later, pass {flag}"
    elif version < FINE_GRAINED_HITS:
        step = f"Upgrade to vLLM {show(FINE_GRAINED_HITS)} or later and pass {flag}"
    else:
        step = f"Pass {flag}"
    conditions = [
        *(["mamba layers"] if has_mamba is None else []),
        *(["no sliding-window layers"] if not blocks or fine_grained_disabled is None else []),
    ]
    proviso = f", provided that the models have {' and '.join(conditions)}" if conditions else ""
    return f"{step} so that hits can end inside a block{proviso}."


def _window_remedy(alignment: int, attention_block: int, blocks: list[int], version: Version | None) -> str:
    backend = "FLASH_ATTN or TRITON_ATTN (--attention-backend, and attention_backend in --speculative-config)"
    since = show(WINDOW_TAKES_LARGEST_BLOCK)
    if version is None:
        step = f"run vLLM {since} or later with {backend}"
    elif version < WINDOW_TAKES_LARGEST_BLOCK:
        step = f"upgrade to vLLM {since} or later with {backend}"
    else:
        step = f"use a backend that takes the {attention_block}-token block whole, such as {backend}"
    # A block that is a whole multiple of the target's was scaled from it, and no backend changes that.
    if alignment in blocks and alignment % attention_block == 0:
        return f"On a backend that tolerates padded pages, you can apply {COMMENSURATE_PATCH}."
    return f"For a sliding-window drafter, {step}, or apply {COMMENSURATE_PATCH}."
