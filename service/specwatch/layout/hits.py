"""From the groups' blocks to the scheduler's block, the hit alignment and the rules of reuse."""

from math import gcd, lcm

from specwatch.layout import reuse, versions
from specwatch.layout.launch import Launch, UnsupportedError
from specwatch.layout.result import GROUPED_QUERY, Cache, Crash, Kind, Layout
from specwatch.layout.reuse import BLOCK_DRAFTERS, EAGLE_METHODS, Group, Rules

CPU_BLOCK = 128
# The model of reuse follows every chunk of a prefill, and more would take long.
MOST_CHUNKS = 256


def resolve_hits(launch: Launch, layout: Layout) -> None:
    assert layout.group_blocks
    is_one_group = len(layout.group_blocks) == 1
    _check_sharding(launch, layout.caches, is_one_group)
    layout.scheduler_block = lcm(*(_span(launch, cache) for cache in layout.caches))
    spans = ", ".join(map(str, dict.fromkeys(_span(launch, cache) for cache in layout.caches)))
    if "," in spans:
        layout.working.append(f"The scheduler's block is lcm({spans}) = {layout.scheduler_block}.")
    groups = tuple(dict.fromkeys(_group(launch, cache) for cache in layout.caches if cache.is_reused))
    if launch.caching or launch.connectors:
        _check_unit_divides(launch, groups, is_one_group)
    if not launch.caching:
        return

    alignment = _alignment(launch, groups, layout)
    unit = launch.prefix_match_unit
    is_idle = unit not in (None, alignment) and (layout.fine_grained_disabled or not launch.connectors)
    if is_idle and launch.version >= versions.IDLE_UNIT_REFUSED:
        raise Crash("prefix-match-unit", f"Hits would land on {alignment}, so vLLM refuses the unit {unit}.")
    layout.rules = _rules(
        launch, groups, alignment, min(cache.block for cache in layout.caches if cache.is_reused)
    )
    drop = f" + {alignment}, as {launch.method} gives up the last step" * layout.rules.drops_last_block
    layout.working.append(
        f"A shared prefix ends anywhere between two boundaries, so a request loses {alignment} / 2{drop}."
    )


def _span(launch: Launch, cache: Cache) -> int:
    """The tokens that one block covers. Context parallelism spreads attention over the ranks."""
    is_whole = cache.kind in (Kind.MAMBA, Kind.RING)
    return cache.block * (1 if is_whole else launch.decode_context_parallel_size)


def _group(launch: Launch, cache: Cache) -> Group:
    # In mode `all` every block has its state, and chunked attention keeps every block too.
    has_states = cache.kind is Kind.MAMBA and launch.mamba_mode == "align"
    window = None if cache.kind is Kind.CHUNKED else cache.window
    return Group(_span(launch, cache), window, has_states, cache.shape if window else ())


def _check_sharding(launch: Launch, caches: list[Cache], is_one_group: bool) -> None:
    ranks, shards = launch.tensor_parallel_size, launch.decode_context_parallel_size
    if shards == 1:
        return
    if not launch.on_gpu:
        raise UnsupportedError(f"context parallelism on {launch.platform}")
    is_replicated = launch.method in BLOCK_DRAFTERS and launch.version >= versions.REPLICATED_DRAFTERS
    if is_replicated and any(cache.owner == "drafter" and cache.kind in GROUPED_QUERY for cache in caches):
        raise UnsupportedError(f"context parallelism beside a {launch.method} drafter without MLA")
    # Only ranks that would hold the same head can share its tokens.
    copies = min((max(ranks // layer.kv_heads, 1) for layer in launch.target.attention), default=ranks)
    if ranks % shards or shards > copies:
        cause = f"{shards} must divide the {ranks} ranks, and only {copies} of them hold the same KV head."
    elif any(cache.window for cache in caches):
        cause = "A sliding window cannot be spread over ranks."
    elif not is_one_group and launch.version < versions.SHARDED_GROUPS:
        cause = f"Before {versions.show(versions.SHARDED_GROUPS)} it needs a model with one cache group."
    else:
        return
    raise Crash("context-parallel", f"vLLM refuses --decode-context-parallel-size {shards}. {cause}")


def _check_unit_divides(launch: Launch, groups: tuple[Group, ...], is_one_group: bool) -> None:
    unit, blocks = launch.prefix_match_unit, [group.block for group in groups]
    if unit is None:
        return
    if is_one_group:
        if unit != blocks[0] and launch.version >= versions.ONE_GROUP_CHECKS_UNIT:
            raise Crash("prefix-match-unit", f"With one cache group the unit must be its block, {blocks[0]}.")
    elif (launch.mamba_mode == "align" or not launch.target.recurrent) and gcd(*blocks) % unit:
        raise Crash("prefix-match-unit", f"The unit {unit} does not divide every group's block.")


def check_hashes(launch: Launch, caches: list[Cache]) -> None:
    """The scheduler finds this fault, once the workers are up."""
    smallest = min(cache.block for cache in caches)
    state = max((cache.block for cache in caches if cache.kind is Kind.MAMBA), default=smallest)
    if launch.caching and state != smallest and launch.version < versions.HASHES_FINER_THAN_STATES:
        raise Crash(
            "hash-block",
            f"The mamba block of {state} is not the smallest, so vLLM hashes by the scheduler's block, and "
            f"the block of {smallest} fails with 'block_size must be divisible by hash_block_size'.",
        )


def _alignment(launch: Launch, groups: tuple[Group, ...], layout: Layout) -> int:
    assert layout.scheduler_block
    unit = launch.prefix_match_unit or gcd(*(group.block for group in groups))
    sharded = launch.decode_context_parallel_size > 1
    if sharded:
        is_fine = launch.version >= versions.FINE_HITS_WHEN_SHARDED and any(g.has_states for g in groups)
    else:
        is_fine = any(group.has_states and group.block > unit for group in groups)
    if not is_fine or launch.version < versions.FINE_GRAINED_HITS:
        return layout.scheduler_block
    if any(group.window and group.block != unit for group in groups):
        if launch.version < versions.WINDOW_DISABLES_FINE_HITS:
            raise Crash(
                "window-partial-hit",
                f"vLLM starts, but tries hits in steps of {unit} tokens, and the first lookup fails with "
                "'SlidingWindowManager does not support fine-grained (partial) cache hits'.",
            )
        layout.fine_grained_disabled = True
        layout.working.append(f"Hits in steps of {unit} are off, because a window has another block.")
        return layout.scheduler_block
    layout.working.append(
        f"The mamba layers allow hits inside a block, so they land on the hash unit, {unit}."
    )
    return unit


def _rules(launch: Launch, groups: tuple[Group, ...], alignment: int, smallest_block: int) -> Rules:
    version, has_states = launch.version, any(group.has_states for group in groups)
    if has_states and smallest_block > launch.batch_tokens and version < versions.BLOCK_MAY_EXCEED_BATCH:
        raise Crash(
            "batch-budget",
            f"A prefill chunk must hold a whole block of {smallest_block} tokens, and "
            f"--max-num-batched-tokens is {launch.batch_tokens}.",
        )
    if has_states and launch.batch_tokens * MOST_CHUNKS < lcm(*(group.block for group in groups)):
        raise UnsupportedError(f"a scheduler block of over {MOST_CHUNKS} times --max-num-batched-tokens")
    drops, lookahead = _drop_and_lookahead(launch)
    interval = launch.prefix_cache_retention_interval
    if interval and interval > 0:
        raise UnsupportedError("a --prefix-cache-retention-interval other than 0 or None")
    by_default = reuse.retains_all(version, has_states=has_states, drops=drops)
    # Once the engine is up, the CPU platform puts its own block back into the scheduler's config.
    forgets = launch.platform == "cpu" and not launch.block_size and version < versions.CPU_KEEPS_ITS_BLOCK
    saves_every = launch.saves_every
    if saves_every and launch.saves_on_blocks:
        saves_every = lcm(saves_every, launch.prefix_match_unit or smallest_block)
    is_fine = alignment < lcm(*(group.block for group in groups))
    return Rules(
        groups=groups,
        alignment=alignment,
        version=version,
        drops_last_block=drops,
        lookahead=lookahead,
        retains_all=by_default if interval is None else interval < 0,
        batch_tokens=launch.batch_tokens,
        chunk_block=CPU_BLOCK if forgets else smallest_block,
        saves_every=saves_every,
        exact_junction=launch.enable_mamba_shared_prefix_checkpoint
        and is_fine
        and (drops or version >= versions.NO_BLOCK_DROP),
    )


def _drop_and_lookahead(launch: Launch) -> tuple[bool, int]:
    method, version = launch.method, launch.version
    optional = versions.OPTIONAL_BLOCK_DROP <= version < versions.NO_BLOCK_DROP
    if method not in EAGLE_METHODS or (optional and launch.disable_eagle_block_drop):
        return False, 0
    if reuse.drops_last_block(method, version):
        return True, 0
    if method in BLOCK_DRAFTERS:
        return False, 0
    if optional and launch.disable_lookahead_block_hashes:
        return True, 0
    many_heads = method == "mtp" and launch.target.mtp_layers > 1
    return False, max(launch.draft_tokens if many_heads else 1, 1)
