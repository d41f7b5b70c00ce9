"""A running server's rules of reuse, as far as its probes, its labels and its log show them."""

from math import lcm

from specwatch.checks.evidence import Evidence
from specwatch.layout import reuse, versions
from specwatch.layout.grid import predict_alignment
from specwatch.layout.reuse import Group, Rules

# No source gives a window's size, and it only decides how much before a hit must still be cached.
_ANY_WINDOW = 2048


def logged_alignment(evidence: Evidence) -> int | None:
    """The log states the groups' blocks, from which the alignment follows."""
    log, block = evidence.log, evidence.attention_block
    if not (log.group_block_sizes and block):
        return None
    return predict_alignment(
        log.group_block_sizes,
        version=evidence.release and evidence.release[:2],
        mamba_block=block if evidence.has_mamba else None,
        prefix_match_unit=log.prefix_match_unit or evidence.cache.prefix_match_unit,
        fine_grained_disabled=log.fine_grained_disabled,
    )


def rules_of(evidence: Evidence) -> Rules | None:
    """What was measured comes first. Whatever is unknown is taken at its best, so no loss is overstated."""
    log, grid = evidence.log, evidence.grid
    version = evidence.release[:2] if evidence.release else versions.NEWEST
    if grid and grid.alignment:
        alignment, drops = grid.alignment, grid.drops_last_block
    elif stated := logged_alignment(evidence) or evidence.cache.prefix_match_unit or evidence.attention_block:
        method = "mtp" if "mtp" in (log.method or "") else log.method
        alignment, drops = stated, reuse.drops_last_block(method, version)
    elif evidence.cache.block_size:
        alignment, drops = evidence.cache.block_size, False
    else:
        return None
    groups, block = [Group(alignment)], evidence.attention_block
    if evidence.has_mamba and block:
        window = _ANY_WINDOW if log.fine_grained_disabled else None
        others = set(log.group_block_sizes or [max(alignment, block)]) - {block}
        groups = [
            Group(block),
            Group(block, has_states=True),
            *(Group(size, window) for size in sorted(others)),
        ]
    if lcm(*(group.block for group in groups)) % alignment:
        groups = [Group(alignment)]
    return Rules(
        tuple(groups),
        alignment,
        version,
        drops,
        retains_all=reuse.retains_all(version, has_states=len(groups) > 1, drops=drops),
        batch_tokens=max(log.max_batched_tokens or Rules.batch_tokens, alignment // 16),
        saves_every=1 if version >= versions.FLASHINFER_SAVES_STATES else None,
    )


def usual_prompt(prompt_tokens: int, requests: int) -> int:
    """The mean length, to two digits, so that a price does not change with every request."""
    return max(int(float(f"{prompt_tokens / requests:.2g}")), 1)
