"""The block and page that each layer asks for, before vLLM makes the pages equal."""

from math import lcm

from specwatch.layout import versions
from specwatch.layout.indexers import block_step
from specwatch.layout.launch import Launch, UnsupportedError
from specwatch.layout.models import Recurrent
from specwatch.layout.result import GROUPED_QUERY, Cache, Crash, Kind, Layout
from specwatch.layout.sizes import head_bytes, kv_dtype
from specwatch_probes.errors import InputError

KIMI_DRAFT_STEP = 64
# Far above any real layout. Beyond these, the searches for a block would take long.
LARGEST_BLOCK = 1 << 17
LARGEST_PAGE = 1 << 30


def round_up(value: int, step: int) -> int:
    return -(-value // step) * step


def kernel_step(caches: list[Cache]) -> int:
    """Every backend in use can run the multiples of this."""
    return lcm(*(cache.backend.smallest for cache in caches if cache.backend))


def starting_block(launch: Launch, tokens: list[Cache]) -> int:
    if launch.block_size:
        return launch.block_size
    if launch.platform == "cpu":
        return 128
    default = 64 if launch.version >= versions.STARTING_BLOCK_64 else 16
    consulted = tokens if launch.version >= versions.BLOCK_SUITS_EVERY_BACKEND else tokens[:1]
    indexed = any(cache.backend and cache.backend.sparse for cache in consulted)
    wishes = {cache.backend.preferred or default for cache in consulted if cache.backend}
    wish = wishes.pop() if len(wishes) == 1 else default
    return max(wish, lcm(kernel_step(consulted), block_step(launch) if indexed else 1))


def align_hybrid(launch: Launch, layer: Recurrent, state: int, tokens: list[Cache], layout: Layout) -> int:
    """Raises the attention block until its page holds a mamba state. Returns that page."""
    start = starting_block(launch, tokens)
    step = max(start, kernel_step(tokens[:1]))
    if tokens[0].kind is Kind.MLA and launch.version >= versions.MLA_STEP_128:
        step = max(step, 128)
    if launch.mamba_mode == "all":
        step = lcm(step, launch.mamba_block_size or layer.chunk)
    if launch.saves_every and launch.version >= versions.FLASHINFER_SAVES_STATES:
        step = lcm(step, launch.saves_every)

    token_bytes = _hybrid_token_bytes(launch, tokens, layout)
    block = round_up(state, step * token_bytes) // token_bytes
    if launch.version >= versions.BLOCK_SUITS_EVERY_BACKEND:
        block = round_up(block, lcm(kernel_step(tokens), block_step(launch)))
    page = block * token_bytes
    layout.attention_block = block
    layout.mamba_padding_percent = 100 * (page - state) / state
    layout.working += [
        f"The state equals {state} / {token_bytes} = {state / token_bytes:.1f} tokens of attention. "
        f"From a starting block of {start}, in steps of {step}, the attention block becomes {block}.",
        f"The mamba page is padded by {layout.mamba_padding_percent:.2f}%, "
        f"to {block} x {token_bytes} = {page} bytes.",
    ]
    return page


def _hybrid_token_bytes(launch: Launch, tokens: list[Cache], layout: Layout) -> int:
    target, last = tokens[0], tokens[-1]
    if (
        launch.version < versions.HYBRID_PAGE_HOLDS_DRAFTER
        or not launch.drafter
        or Kind.MLA in (target.kind, last.kind)
    ):
        return target.content
    # vLLM sizes the drafter with the target's KV dtype here, whichever it will really have.
    heads, key_size, value_size, _ = last.shape
    drafter_bytes = heads * head_bytes(launch, kv_dtype(launch), key_size, value_size)
    if drafter_bytes <= target.content:
        return target.content
    common = lcm(target.content, drafter_bytes)
    layout.working.append(
        f"The drafter is wider, so a token counts as lcm({target.content}, {drafter_bytes}) = {common} bytes."
    )
    return common


def uncached_mamba_block(launch: Launch) -> int:
    """Without caching, one state serves a whole sequence."""
    if launch.max_length is None:
        raise InputError("the config has no max_position_embeddings; pass --max-model-len")
    return launch.max_length


def mamba_block(launch: Launch, attention_block: int) -> int:
    if launch.caching:
        return attention_block
    block = uncached_mamba_block(launch)
    if launch.mamba_block_size not in (None, block):
        raise Crash("mamba-block-size", "--mamba-block-size can only be set with --enable-prefix-caching.")
    return block


def first_page(launch: Launch, cache: Cache, block: int, hybrid_page: int | None, layout: Layout) -> Cache:
    """An attention layer's own choice. `hybrid_page` is the mamba page, if that was padded."""
    if block > LARGEST_BLOCK or cache.token_bytes * block > LARGEST_PAGE:
        raise UnsupportedError(
            f"a block of {block} tokens with {cache.token_bytes} bytes each; the limits are "
            f"{LARGEST_BLOCK} tokens and {LARGEST_PAGE >> 30} GiB, so check the head counts and sizes"
        )
    beside_mla = any(layer.mla for layer in launch.target.attention)
    if cache.kind is Kind.WINDOW and beside_mla and launch.version < versions.WINDOW_BESIDE_MLA:
        raise Crash("draft-unsupported", f"vLLM refuses the {cache.name} beside a target with MLA.")
    if cache.kind is not Kind.WINDOW or launch.version < versions.WINDOW_TAKES_SMALLEST_BLOCK:
        return cache.with_block(block)
    assert cache.backend
    limit, page = block, 0
    may_shrink = cache.owner != "target" and launch.version >= versions.DRAFT_WINDOW_FITS_HYBRID_PAGE
    if may_shrink and hybrid_page and cache.token_bytes * block > hybrid_page:
        limit, page = hybrid_page // cache.token_bytes, hybrid_page
    sizes = cache.backend.whole_blocks(limit)
    if launch.version >= versions.WINDOW_PREFERS_DIVISOR:
        sizes = [size for size in sizes if block % size == 0] or sizes
    chosen = sizes[-1] if launch.version >= versions.WINDOW_TAKES_LARGEST_BLOCK else sizes[0]
    layout.working.append(f"On {cache.backend.name}, the {cache.name} starts from a block of {chosen}.")
    return cache.with_block(chosen).padded(page)


def fit_kimi_drafter(cache: Cache, page: int, layout: Layout) -> Cache:
    """Kimi-K3 shrinks a drafter's block to fit the target's page, since MLA pages cannot be padded."""
    if cache.kind not in GROUPED_QUERY or cache.page <= page:
        return cache
    for block in range(cache.block, 0, -KIMI_DRAFT_STEP):
        if cache.block % block == 0 and cache.token_bytes * block <= page:
            layout.working.append(f"The {cache.name} shrinks to block {block} to fit the target's page.")
            return cache.with_block(block)
    raise Crash("page-indivisible", f"No block of the {cache.name} fits the target's page of {page} bytes.")
