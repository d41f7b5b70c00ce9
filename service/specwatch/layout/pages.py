"""How vLLM makes all pages equal, and sorts the layers into groups."""

from collections import Counter
from dataclasses import replace
from math import lcm

from specwatch.layout import versions
from specwatch.layout.launch import Launch, UnsupportedError
from specwatch.layout.result import GROUPED_QUERY, UNPADDED, Cache, Crash, Kind, Layout, Patch
from specwatch.layout.reuse import EAGLE_METHODS


def form_groups(launch: Launch, layout: Layout, patch: Patch | None) -> None:
    chunked = any(cache.kind is Kind.CHUNKED for cache in layout.caches)
    chunks_clash = (
        chunked and launch.method in EAGLE_METHODS and launch.version < versions.CHUNKS_BESIDE_EAGLE
    )
    if launch.disable_hybrid_kv_cache_manager or chunks_clash:
        layout.caches = _without_hybrid_manager(launch, layout.caches)
    if launch.target.packs_pages:
        layout.group_blocks = list(dict.fromkeys(cache.block for cache in layout.caches))
        return
    if _is_one_group(layout.caches):
        layout.group_blocks = [layout.caches[0].block]
        return
    try:
        layout.caches = _unify(launch, layout, patch)
    except Crash:
        as_full = _windows_as_full(layout.caches)
        has_mla = any(cache.kind in UNPADDED for cache in as_full)
        if not (launch.version >= versions.WINDOW_FALLS_BACK_TO_FULL and has_mla and _is_one_group(as_full)):
            raise
        layout.working.append("The pages cannot be made equal, so windows are allocated as full attention.")
        layout.caches, layout.group_blocks = as_full, [as_full[0].block]
        return
    # Kimi-K3 groups a drafter apart from the target, so that its few layers do not set the groups' size.
    apart = [cache for cache in layout.caches if launch.fits_draft_page and cache.kind in GROUPED_QUERY]
    rest = [cache for cache in layout.caches if cache not in apart]
    layout.group_blocks = _group_blocks(launch, rest) + (_group_blocks(launch, apart) if apart else [])


def check_kernels(launch: Launch, caches: list[Cache], patch: Patch | None) -> None:
    """The worker finds these faults, when it lays the groups out in memory."""
    splits_padding = launch.version >= versions.PADDED_PAGES_SPLIT or launch.platform == "ascend" or patch
    for cache in caches:
        if cache.backend is None:
            continue
        subject = f"{cache.backend.name} cannot run the {cache.name}'s block of {cache.block}"
        if cache.block % cache.backend.smallest:
            raise Crash("kernel-block", f"{subject}, which is no multiple of {cache.backend.smallest}.")
        if cache.padded_to and cache.backend.splits(cache.block) and not splits_padding:
            raise Crash("padded-split", f"{subject} whole, and a padded page cannot be split.")


def _is_one_group(caches: list[Cache]) -> bool:
    return len({(cache.block, cache.window, cache.kind is Kind.MAMBA) for cache in caches}) == 1


def _windows_as_full(caches: list[Cache]) -> list[Cache]:
    full = next((cache for cache in caches if cache.kind in (Kind.FULL, Kind.MLA)), None)
    return [
        replace(cache.with_block(full.block), kind=Kind.FULL, window=None) if full and cache.window else cache
        for cache in caches
    ]


def _without_hybrid_manager(launch: Launch, caches: list[Cache]) -> list[Cache]:
    as_full = _windows_as_full(caches)
    if launch.version < versions.WINDOW_FALLS_BACK_TO_FULL and len({cache.block for cache in caches}) > 1:
        raise Crash("hybrid-manager", "Layers with different blocks need the hybrid manager.")
    windows = {cache.window for cache in caches if cache.window}
    # Beside MLA layers, vLLM never gets as far as comparing the windows.
    windows_clash = len(windows) > 1 and not any(cache.kind is Kind.MLA for cache in caches)
    if (windows_clash and launch.version < versions.DRAFT_WINDOWS_FOLLOW_GROUP_SIZE) or not _is_one_group(
        as_full
    ):
        raise Crash("hybrid-manager", "These layers cannot share one group without the hybrid manager.")
    return as_full


def _unify(launch: Launch, layout: Layout, patch: Patch | None) -> list[Cache]:
    caches = layout.caches
    largest = max(cache.page for cache in caches)
    if launch.platform == "ascend" and any(cache.page != largest for cache in caches):
        raise UnsupportedError("vllm-ascend has its own rules for layers whose pages differ")
    anchor = lcm(*(cache.block for cache in caches if cache.page == largest))
    unified = [_grow(launch, cache, largest, anchor, patch) for cache in caches]
    layout.working += [
        f"To match the largest page, {largest} bytes, the {old.name} ({old.page}) {_change(old, new)}."
        for old, new in zip(caches, unified, strict=True)
        if old != new
    ]
    return unified


def _change(old: Cache, new: Cache) -> str:
    if old.block == new.block:
        return "is padded and keeps its block"
    return f"grows from block {old.block} to {new.block}" + (" and is padded" if new.padded_to else "")


def _grow(launch: Launch, cache: Cache, page: int, anchor: int, patch: Patch | None) -> Cache:
    """Brings one cache up to `page`. `anchor` is the LCM of the blocks that already fill it."""
    if cache.page == page:
        return cache
    ratio, remainder = divmod(page, cache.page)
    if patch is Patch.SCALE_THEN_PAD and not (remainder and cache.kind in UNPADDED):
        return cache.with_block(cache.block * ratio).padded(page)
    if cache.kind is Kind.MAMBA and launch.version >= versions.MAMBA_PADDING:
        return cache.padded(page)
    if cache.kind is Kind.MAMBA and not remainder:
        raise Crash(
            "page-unify",
            f"vLLM multiplies the mamba block by {ratio} to reach the largest page, {page} bytes. A mamba "
            "page does not grow with its block, so 'assert new_spec.page_size_bytes == max_page_size' fails.",
        )
    if cache.kind is not Kind.MAMBA and page % cache.content == 0:
        ratio, remainder = page // cache.content, 0
    if not remainder:
        block = cache.block * ratio
        if patch is Patch.COMMENSURATE_BLOCKS and cache.backend and _may_pad(launch, cache):
            block = _largest_divisor(anchor, block, cache.backend.smallest) or block
        return cache.with_block(block).padded(page)
    if _may_pad(launch, cache):
        return cache.padded(page)
    raise Crash(
        "page-indivisible",
        f"The {cache.name}'s page ({cache.page} bytes) does not divide the largest ({page}), and vLLM "
        f"{versions.show(launch.version)} cannot pad it: 'page size is not divisible' is raised.",
    )


def _may_pad(launch: Launch, cache: Cache) -> bool:
    if cache.backend is None or launch.version < versions.ATTENTION_PADDING:
        return False
    if launch.version >= versions.PADDING_ON_ANY_BACKEND:
        return cache.kind not in UNPADDED
    return cache.backend.reads_padding


def _largest_divisor(number: int, limit: int, step: int) -> int | None:
    sizes = range(min(number, limit) // step * step, 0, -step)
    return next((size for size in sizes if number % size == 0), None)


def _group_blocks(launch: Launch, caches: list[Cache]) -> list[int]:
    """As vLLM logs them: it cuts each type of layer into groups of about as many as the rarest type has."""
    types = Counter[tuple[int, Kind, int | None, tuple[int, ...]]]()
    sizing = set()
    for cache in caches:
        # Later releases put layers of any shape together, if their blocks and windows are alike.
        by_shape = launch.version < versions.GROUPS_OF_ANY_SHAPE
        kind = Kind.FULL if cache.kind in UNPADDED and not by_shape else cache.kind
        key = (cache.block, kind, cache.window, cache.shape if by_shape else ())
        types[key] += cache.layers
        follows = launch.version >= versions.DRAFT_WINDOWS_FOLLOW_GROUP_SIZE
        if not (follows and cache.kind is Kind.WINDOW and cache.owner != "target"):
            sizing.add(key)
    counts = [types[key] for key in sizing]
    fewest, most = min(counts), max(counts)
    size = most if most < 1.5 * fewest else fewest
    return [block for (block, *_), layers in types.items() for _ in range(0, layers, size)]
