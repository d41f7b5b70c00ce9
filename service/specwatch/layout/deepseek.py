"""DeepSeek-V4 in its fp8_ds_mla format. Its groups keep their own blocks instead of sharing one page size."""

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
# By compression ratio: the compressor state's block, and the bytes of each page of that state.
COMPRESSOR_STATES = {4: (4, (32768, 8192)), 128: (8, (32768,))}
INDEXED_RATIO = 4


def form_groups(launch: Launch, model: Compressed, layout: Layout, patch: Patch | None) -> None:
    _check_supported(launch)
    block = layout.attention_block = launch.block_size or KERNEL_BLOCK
    ratios = {ratio: model.ratios.count(ratio) for ratio in COMPRESSOR_STATES if ratio in model.ratios}
    if block % max(ratios):
        raise Crash("kernel-block", f"Block {block} is no multiple of the compression ratio {max(ratios)}.")

    mla = [_cache(Kind.MLA, count, block, block // ratio * ENTRY_BYTES) for ratio, count in ratios.items()]
    if INDEXED_RATIO in ratios:
        index_bytes = block // INDEXED_RATIO * INDEX_ENTRY_BYTES
        mla.append(_cache(Kind.INDEXER, ratios[INDEXED_RATIO], block, index_bytes))
    window_layers = len(model.ratios) + (launch.target.mtp_layers if launch.method == "mtp" else 0)
    windows = [_cache(Kind.WINDOW, window_layers, WINDOW_BLOCK, WINDOW_BLOCK * ENTRY_BYTES)]
    for ratio, count in ratios.items():
        state_block, pages = COMPRESSOR_STATES[ratio]
        windows += [_cache(Kind.COMPRESSOR, count, state_block, page) for page in pages]
    layout.caches = mla + windows

    mla_pages = sorted(cache.page for cache in mla)
    layout.working.append(
        f"At block {block} the MLA pages take {', '.join(map(str, reversed(mla_pages)))} bytes and a window "
        f"page {windows[0].page}, each rounded up to a multiple of {PAGE_STEP}."
    )
    if launch.version < versions.DEEPSEEK_PACKS_PAGES:
        layout.caches = mla + [_pad_to_mla_page(cache, mla_pages, patch) for cache in windows]
    if block % KERNEL_BLOCK:
        limit = f"The released sparse MLA kernel runs only blocks of {KERNEL_BLOCK} tokens"
        if patch is not Patch.WINDOW_PAGES:
            raise Crash("kernel-block", f"{limit}, and {block} is no multiple of that.")
        layout.notes.append(f"{limit}: the patched build also needs one that takes {block}.")
    layout.group_blocks = list(dict.fromkeys(cache.block for cache in layout.caches))


def _check_supported(launch: Launch) -> None:
    if launch.platform != "cuda":
        raise UnsupportedError("DeepSeek-V4 on any platform but cuda")
    if launch.drafter or launch.disable_hybrid_kv_cache_manager:
        raise UnsupportedError("DeepSeek-V4 with a separate drafter, or without the hybrid manager")
    if launch.kv_cache_dtype not in ("auto", "fp8", "fp8_e4m3", "fp8_ds_mla"):
        raise UnsupportedError(f"DeepSeek-V4 with KV cache dtype {launch.kv_cache_dtype}; only fp8 is known")
    if not (launch.attention_backend or "FLASHMLA").startswith("FLASHMLA"):
        raise UnsupportedError(f"DeepSeek-V4 on {launch.attention_backend}; only FlashMLA's format is known")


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
