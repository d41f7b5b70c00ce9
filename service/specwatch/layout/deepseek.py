"""DeepSeek-V4 and V4.1. Their groups keep their own blocks instead of sharing one page size."""

from collections import Counter
from dataclasses import replace

from specwatch.layout import versions
from specwatch.layout.blocks import round_up
from specwatch.layout.launch import Launch, UnsupportedError
from specwatch.layout.models import Compressed
from specwatch.layout.result import Cache, Crash, Kind, Layout, Patch

KERNEL_BLOCK = 256
WINDOW_BLOCK = 64
PAGE_STEP = 576
ENTRY_BYTES = 584
INDEX_ENTRY_BYTES = 132
# By compression ratio: the compressor state's block and window, and the bytes of each page of that state.
COMPRESSOR_STATES = {4: (4, 8, (32768, 8192)), 128: (8, 128, (32768,))}
INDEXED_RATIO = 4
# V4.1, on Hopper.
SHARED_KERNEL_BLOCK = 64
SHARED_WINDOW_BLOCK = 32
RING_ROW_BYTES = 4096
ASCEND_BLOCKS = (32, 64, 128)
ASCEND_ENTRY_BYTES = 1024


def form_groups(launch: Launch, model: Compressed, layout: Layout, patch: Patch | None) -> None:
    _check_supported(launch, model)
    if launch.platform == "ascend":
        _on_ascend(launch, model, layout)
    elif model.shares_past:
        _with_shared_past(launch, model, layout)
    else:
        _with_own_past(launch, model, layout, patch)
    layout.group_blocks = list(dict.fromkeys(cache.block for cache in layout.caches))


def _check_supported(launch: Launch, model: Compressed) -> None:
    if launch.platform == "cpu" or (model.shares_past and launch.platform == "ascend"):
        raise UnsupportedError(f"this DeepSeek model on {launch.platform}")
    if launch.drafter or launch.disable_hybrid_kv_cache_manager:
        raise UnsupportedError("DeepSeek-V4 with a drafter of another kind, or without the hybrid manager")


def _is_flashmla_format(launch: Launch) -> bool:
    is_fp8 = launch.kv_cache_dtype in ("auto", "fp8", "fp8_e4m3", "fp8_ds_mla")
    return is_fp8 and not (launch.attention_backend or "").startswith("FLASHINFER")


def _window(launch: Launch, model: Compressed, block: int) -> Cache:
    """A built-in drafter's layers have a window too."""
    heads = {"mtp": launch.target.mtp_layers, "dspark": model.dspark_layers}
    layers = model.layers + heads.get(launch.method or "", 0)
    return replace(_cache(Kind.WINDOW, layers, block, block * ENTRY_BYTES), window=model.window)


def _with_own_past(launch: Launch, model: Compressed, layout: Layout, patch: Patch | None) -> None:
    block = layout.attention_block = launch.block_size or KERNEL_BLOCK
    ratios = dict(sorted(Counter(model.ratios).items()))
    if block % max(ratios):
        raise Crash("kernel-block", f"Block {block} is no multiple of the compression ratio {max(ratios)}.")

    mla = [_cache(Kind.MLA, count, block, block // ratio * ENTRY_BYTES) for ratio, count in ratios.items()]
    if INDEXED_RATIO in ratios:
        index_bytes = block // INDEXED_RATIO * INDEX_ENTRY_BYTES
        mla.append(_cache(Kind.INDEXER, ratios[INDEXED_RATIO], block, index_bytes))
    windows = [_window(launch, model, WINDOW_BLOCK)]
    for ratio, count in ratios.items():
        state_block, window, pages = COMPRESSOR_STATES[ratio]
        windows += [
            replace(_cache(Kind.COMPRESSOR, count, state_block, page), window=window) for page in pages
        ]
    layout.caches = mla + windows

    mla_pages = sorted(cache.page for cache in mla)
    layout.working.append(
        f"At block {block} the MLA pages take {', '.join(map(str, reversed(mla_pages)))} bytes and a window "
        f"page {windows[0].page}, each rounded up to a multiple of {PAGE_STEP}."
    )
    if not _is_flashmla_format(launch):
        if launch.version < versions.DEEPSEEK_PACKS_PAGES and block != KERNEL_BLOCK:
            raise UnsupportedError("the pages of DeepSeek-V4 in any format but FlashMLA's fp8")
        layout.notes.append("The pages are given in FlashMLA's fp8 format. Another format changes no block.")
    if launch.version < versions.DEEPSEEK_PACKS_PAGES:
        layout.caches = mla + [_pad_to_mla_page(cache, mla_pages, patch) for cache in windows]
    if block % KERNEL_BLOCK:
        limit = f"The released sparse MLA kernel runs only blocks of {KERNEL_BLOCK} tokens"
        if patch is not Patch.WINDOW_PAGES:
            raise Crash("kernel-block", f"{limit}, and {block} is no multiple of that.")
        layout.notes.append(f"{limit}: the patched build also needs one that takes {block}.")


def _with_shared_past(launch: Launch, model: Compressed, layout: Layout) -> None:
    block = layout.attention_block = launch.block_size or SHARED_KERNEL_BLOCK
    if block % SHARED_KERNEL_BLOCK:
        raise Crash("kernel-block", f"Block {block} is no multiple of the kernel's {SHARED_KERNEL_BLOCK}.")
    layout.notes.append("Assumes Hopper and its fp8 pages. On a B200 the block is 128, or a multiple of it.")
    for ratio, count in sorted(Counter(model.ratios).items()):
        layout.caches.append(_cache(Kind.MLA, count, block, block // ratio * ENTRY_BYTES))
        layout.caches.append(_cache(Kind.INDEXER, count, block, block // ratio * INDEX_ENTRY_BYTES))
    is_rebuilt = launch.version >= versions.WINDOW_IS_REBUILT
    layout.caches.append(replace(_window(launch, model, SHARED_WINDOW_BLOCK), is_reused=not is_rebuilt))
    if is_rebuilt:
        layout.notes.append(
            f"After a hit, vLLM computes its last {model.window} tokens again for the window."
        )
    if compressing := sum(ratio > 1 for ratio in model.ratios):
        rows = max(8, 1 << (launch.draft_tokens + 1).bit_length())
        layout.caches.append(
            Cache("target", Kind.RING, compressing, rows, rows * RING_ROW_BYTES, is_reused=False)
        )


def _on_ascend(launch: Launch, model: Compressed, layout: Layout) -> None:
    """There a block counts entries and not tokens."""
    entries = launch.block_size or ASCEND_BLOCKS[-1]
    entries = layout.attention_block = entries if entries in ASCEND_BLOCKS else ASCEND_BLOCKS[0]
    page = entries * ASCEND_ENTRY_BYTES
    layout.caches = [
        *(
            Cache("target", Kind.MLA, n, entries * ratio, page)
            for ratio, n in sorted(Counter(model.ratios).items())
        ),
        replace(_window(launch, model, entries), content=page, padded_to=None),
    ]
    layout.working.append(
        f"vllm-ascend takes {entries} entries to a block, each of up to {max(model.ratios)} tokens."
    )
    layout.notes.append("The indexer and the compressor states are left out: they change no hit.")


def _cache(kind: Kind, layers: int, block: int, content: int) -> Cache:
    return Cache("target", kind, layers, block, content).padded(round_up(content, PAGE_STEP))


def _pad_to_mla_page(cache: Cache, mla_pages: list[int], patch: Patch | None) -> Cache:
    if cache.page <= mla_pages[-1]:
        return cache.padded(next(page for page in mla_pages if page >= cache.page))
    if patch is Patch.WINDOW_PAGES:
        return cache
    raise Crash(
        "swa-page",
        f"A {cache.kind} page ({cache.page} bytes) exceeds every MLA page (at most {mla_pages[-1]}), "
        "so 'assert max(sm_page_sizes) <= max(all_page_sizes)' fails.",
    )
