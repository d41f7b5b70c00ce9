"""Follows a vLLM start from layer shapes to the places where the cache can hit."""

from specwatch.layout import ascend, blocks, deepseek, pages, versions
from specwatch.layout.hits import check_hashes, resolve_hits
from specwatch.layout.indexers import indexer_caches
from specwatch.layout.launch import Launch, UnsupportedError
from specwatch.layout.models import Recurrent
from specwatch.layout.result import Cache, Crash, Kind, Layout, Patch
from specwatch.layout.sizes import state_bytes, token_caches
from specwatch_probes.errors import InputError

FLAG_CAME = {
    "prefix_match_unit": versions.FINE_GRAINED_HITS,
    "prefix_cache_retention_interval": versions.SPARSE_RETENTION,
    "enable_mamba_shared_prefix_checkpoint": versions.JUNCTION_FLAG,
}


def predict(launch: Launch, patch: Patch | None = None) -> Layout:
    """A start that vLLM would abandon gives a layout with a crash. Unusable settings raise InputError."""
    _check_version(launch)
    layout = Layout()
    try:
        if launch.target.compressed:
            deepseek.form_groups(launch, launch.target.compressed, layout, patch)
        else:
            _request_pages(launch, layout)
            pages.form_groups(launch, layout, patch)
        resolve_hits(launch, layout)
        pages.check_kernels(launch, layout.caches, patch)
        # Forks that patch the pages have coordinators of their own.
        if not (patch or launch.platform == "ascend"):
            check_hashes(launch, layout.caches)
    except Crash as crash:
        layout.crash = crash
        layout.rules = None
    return layout


def _check_version(launch: Launch) -> None:
    newest = versions.NEWEST_ASCEND if launch.platform == "ascend" else versions.NEWEST
    name = versions.show(launch.version)
    if not versions.OLDEST <= launch.version <= newest:
        known = f"{versions.show(versions.OLDEST)} to {versions.show(newest)}"
        raise UnsupportedError(f"vLLM {name}; the rules for {launch.platform} are known from {known}")
    if launch.version < launch.target.since:
        raise UnsupportedError(
            f"this model on vLLM {name}; it is known from {versions.show(launch.target.since)}"
        )
    if launch.target.indexer and not launch.on_gpu and launch.target.recurrent:
        raise UnsupportedError(f"sparse attention beside mamba layers on {launch.platform}")
    for field, since in FLAG_CAME.items():
        if getattr(launch, field) not in (None, False) and launch.version < since:
            raise InputError(
                f"vLLM {name} has no --{field.replace('_', '-')}; it came with {versions.show(since)}"
            )
    mode = launch.mamba_cache_mode
    gone = versions.NO_ALL_MODE if mode == "all" else versions.NO_MAMBA_CACHE_MODE
    if mode and launch.version >= gone:
        raise InputError(
            f"vLLM {name} has no --mamba-cache-mode {mode}, which went with {versions.show(gone)}: "
            "drop it, or name the older release with --vllm-version"
        )


def _request_pages(launch: Launch, layout: Layout) -> None:
    tokens = token_caches(launch)
    for cache in tokens:
        heads, key_size, value_size, size = cache.shape
        layout.working.append(
            f"A token of the {cache.name} takes {heads} x {size} = {cache.content} bytes per layer and rank, "
            f"for heads of {key_size} + {value_size} values."
        )
    if launch.target.recurrent:
        _request_hybrid_pages(launch, launch.target.recurrent, tokens, layout)
        return
    on_ascend = launch.platform == "ascend"
    block = layout.attention_block = ascend.BLOCK if on_ascend else blocks.starting_block(launch, tokens)
    layout.working.append(f"Without mamba layers, the attention block stays at {block}.")
    layout.caches = [blocks.first_page(launch, cache, block, None, layout) for cache in tokens]
    layout.caches += indexer_caches(launch, block)


def _request_hybrid_pages(launch: Launch, layer: Recurrent, tokens: list[Cache], layout: Layout) -> None:
    conv, ssm = state_bytes(launch, layer)
    state = layout.mamba_page = conv + ssm
    layout.working.append(
        f"A {layer.family} state takes {conv} (convolution, k = {launch.draft_tokens}) + {ssm} (SSM) = "
        f"{state} bytes."
    )
    others = [(other, sum(state_bytes(launch, other))) for other in launch.target.states[1:]]
    state = max([state, *(size for _, size in others)])
    on_ascend = launch.platform == "ascend"
    if on_ascend:
        page = ascend.align_hybrid(launch, (conv, ssm), tokens[0], layout)
    else:
        page = blocks.align_hybrid(launch, layer, state, tokens, layout)
    block = layout.attention_block
    assert block
    mamba_block = (ascend if on_ascend else blocks).mamba_block(launch, block)
    mamba = Cache("target", Kind.MAMBA, layer.count, mamba_block, conv + ssm).padded(page)

    caches = [blocks.first_page(launch, cache, block, mamba.padded_to, layout) for cache in tokens]
    if on_ascend:
        # Attention pages like the target's leave room for the convolution state too.
        caches = [cache.padded(page) if cache.page == caches[0].page else cache for cache in caches]
    if launch.fits_draft_page:
        caches = [blocks.fit_kimi_drafter(cache, page, layout) for cache in caches]
    caches.insert(launch.target.layers.index(layer), mamba)
    caches += [
        Cache("target's other", Kind.MAMBA, each.count, mamba_block, size).padded(page)
        for each, size in others
    ]
    layout.caches = caches + indexer_caches(launch, block)
