"""From the groups' blocks to the scheduler's block and the grid of cache hits."""

from math import gcd, lcm

from specwatch.layout import versions
from specwatch.layout.grid import predict_alignment
from specwatch.layout.launch import Launch
from specwatch.layout.result import Crash, Kind, Layout

# These draft from the target's hidden states, which a cache hit does not bring back.
EAGLE_METHODS = ("eagle", "eagle3", "mtp", "dflash", "dspark")


def resolve_grid(launch: Launch, layout: Layout) -> None:
    assert layout.group_blocks and layout.attention_block
    # With one group, the scheduler goes by the configured block even if a window chose a smaller one.
    blocks = layout.group_blocks if len(layout.group_blocks) > 1 else [layout.attention_block]
    layout.scheduler_block = lcm(*blocks)
    distinct = ", ".join(map(str, dict.fromkeys(blocks)))
    if len(set(blocks)) > 1:
        layout.working.append(f"The scheduler's block is lcm({distinct}) = {layout.scheduler_block}.")
    if launch.caching or launch.connectors:
        _check_unit_divides(launch, blocks)
    if not launch.caching:
        return

    layout.drops_last_block = _drops_last_block(launch)
    alignment = _alignment(launch, blocks, layout)
    unit = launch.prefix_match_unit
    is_idle = unit not in (None, alignment) and (layout.fine_grained_disabled or not launch.connectors)
    if is_idle and launch.version >= versions.IDLE_UNIT_REFUSED:
        raise Crash("prefix-match-unit", f"Hits would land on {alignment}, so vLLM refuses the unit {unit}.")
    layout.hit_alignment = alignment
    layout.never_hits = launch.max_length is not None and layout.replay_hit(launch.max_length) == 0
    drop = f" + {alignment}, as {launch.method} gives up the last step" if layout.drops_last_block else ""
    layout.working.append(
        f"A shared prefix ends anywhere between two boundaries, so a request loses {alignment} / 2{drop}."
    )


def _check_unit_divides(launch: Launch, blocks: list[int]) -> None:
    unit = launch.prefix_match_unit
    if unit is None:
        return
    if len(blocks) == 1:
        if unit != blocks[0] and launch.version >= versions.ONE_GROUP_CHECKS_UNIT:
            raise Crash("prefix-match-unit", f"With one cache group the unit must be its block, {blocks[0]}.")
    elif (launch.mamba_mode == "align" or not launch.target.recurrent) and gcd(*blocks) % unit:
        raise Crash("prefix-match-unit", f"The unit {unit} does not divide every group's block.")


def _alignment(launch: Launch, blocks: list[int], layout: Layout) -> int:
    mamba = next((cache.block for cache in layout.caches if cache.kind is Kind.MAMBA), None)
    if mamba is None or launch.mamba_mode != "align":
        return lcm(*blocks)
    finest = predict_alignment(
        blocks,
        version=launch.version,
        mamba_block=mamba,
        prefix_match_unit=launch.prefix_match_unit,
        fine_grained_disabled=False,
    )
    if finest == lcm(*blocks):
        return finest
    if any(cache.window and cache.block != finest for cache in layout.caches):
        if launch.version < versions.WINDOW_DISABLES_FINE_HITS:
            raise Crash(
                "window-partial-hit",
                f"vLLM starts, but tries hits in steps of {finest} tokens, and the first lookup fails with "
                "'SlidingWindowManager does not support fine-grained (partial) cache hits'.",
            )
        layout.fine_grained_disabled = True
        layout.working.append(f"Hits in steps of {finest} are off, because a window has another block.")
        return lcm(*blocks)
    if layout.drops_last_block and launch.version < versions.FINE_HITS_WITH_BLOCK_DROP:
        layout.notes.append(
            f"Before vLLM {versions.show(versions.FINE_HITS_WITH_BLOCK_DROP)}, {launch.method} does not "
            f"reliably get hits in steps of {finest}, so whole mamba blocks are counted."
        )
        return mamba
    layout.working.append(f"The mamba block exceeds the hash unit, so hits land on that unit, {finest}.")
    return finest


def _drops_last_block(launch: Launch) -> bool:
    if launch.method not in EAGLE_METHODS or launch.version >= versions.NO_BLOCK_DROP:
        return False
    if launch.disable_eagle_block_drop and launch.version >= versions.OPTIONAL_BLOCK_DROP:
        return False
    if launch.version >= versions.LOOKAHEAD_HASHES:
        return launch.disable_lookahead_block_hashes and launch.method not in ("dflash", "dspark")
    return True
