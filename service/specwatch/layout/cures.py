"""What would mend a faulty layout: a patch, or other settings. Each is tried by predicting again."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import Any

from specwatch.layout import versions
from specwatch.layout.grid import Explanation, explain_blowup
from specwatch.layout.launch import Launch
from specwatch.layout.predict import predict
from specwatch.layout.result import Layout, Patch
from specwatch_probes.errors import InputError

MOST_ALTERNATIVES = 6

PATCH_DESCRIPTIONS = {
    Patch.SCALE_THEN_PAD: "Scale each block by the whole part of the page ratio, then pad the rest",
    Patch.WINDOW_PAGES: "Let a window page that exceeds every MLA page keep a group of its own",
    Patch.ASCEND_ALIGNMENT: "Match the key page to the SSM state (part of vllm-ascend, so already counted)",
    Patch.COMMENSURATE_BLOCKS: "Take a block that divides the target's, and pad its page (vLLM PR 52804)",
}


@dataclass(frozen=True)
class Change:
    """A new value for one field of a launch."""

    field: str
    value: Any
    text: str
    price: str | None = None


@dataclass(frozen=True)
class Alternative:
    changes: tuple[Change, ...]
    layout: Layout

    @property
    def prices(self) -> list[str]:
        prices = [change.price for change in self.changes if change.price]
        return prices + [f"the {cache.name}'s page is mostly padding" for cache in self.layout.mostly_padding]


def explain(launch: Launch, layout: Layout) -> Explanation | None:
    """Why a layout that starts is faulty, in the words that `check` uses for a running server."""
    if layout.verdict == "sound" or not (layout.hit_alignment and layout.attention_block):
        return None
    if launch.platform == "ascend" and launch.mamba_mode == "all":
        return Explanation(
            "Outside 'align' mode, vllm-ascend makes the mamba block as long as the longest prompt.",
            "Pass --mamba-cache-mode align.",
        )
    if layout.verdict == "no-hits":
        return Explanation(
            f"No prompt of up to {launch.max_length} tokens is long enough for a hit.",
            "Raise --max-model-len, or make the blocks smaller.",
        )
    return explain_blowup(
        alignment=layout.hit_alignment,
        attention_block=layout.attention_block,
        group_blocks=layout.group_blocks,
        version=launch.version,
        has_mamba=launch.target.recurrent is not None,
        fine_grained_disabled=layout.fine_grained_disabled,
    )


def try_patches(launch: Launch, stock: Layout) -> dict[Patch, Layout]:
    """The outcome of each patch that bears on this layout."""
    if launch.platform == "ascend":
        return {Patch.ASCEND_ALIGNMENT: stock} if launch.target.recurrent else {}
    patch = {
        "page-unify": Patch.SCALE_THEN_PAD,
        "page-indivisible": Patch.SCALE_THEN_PAD,
        "swa-page": Patch.WINDOW_PAGES,
        "padded-split": Patch.COMMENSURATE_BLOCKS,
        "window-partial-hit": Patch.COMMENSURATE_BLOCKS,
        "blow-up": Patch.COMMENSURATE_BLOCKS,
    }.get(stock.crash.signature if stock.crash else stock.verdict)
    if patch is None:
        return {}
    patched = predict(launch, patch)
    is_unchanged = (patched.verdict, patched.group_blocks) == (stock.verdict, stock.group_blocks)
    return {} if is_unchanged else {patch: patched}


def find_alternatives(launch: Launch, stock: Layout) -> list[Alternative]:
    """Settings that avoid the fault: those without a price first, then the fewest changes and lost tokens."""
    if stock.verdict == "sound":
        return []
    knobs = [[c for c in knob if getattr(launch, c.field) != c.value] for knob in _knobs(launch, stock)]
    singles = [_nearest(launch, stock, knob) for knob in knobs]
    found = [single for single in singles if single]
    if all(alternative.prices for alternative in found):
        futile = [knob for knob, single in zip(knobs, singles, strict=True) if not single]
        found += filter(None, (_nearest(launch, stock, *pair) for pair in combinations(futile, 2)))
    found.sort(key=lambda one: (len(one.prices), len(one.changes), one.layout.tokens_lost or 0))
    return found[:MOST_ALTERNATIVES]


def _nearest(launch: Launch, stock: Layout, *knobs: list[Change]) -> Alternative | None:
    for changes in product(*knobs):
        try:
            layout = predict(replace(launch, **{change.field: change.value for change in changes}))
        except InputError:
            continue
        # A larger attention block can end a blow-up by definition while the grid stays as coarse.
        is_finer = stock.hit_alignment is None or (layout.hit_alignment or 0) < stock.hit_alignment
        if layout.verdict == "sound" and is_finer:
            return Alternative(changes, layout)
    return None


def _flag(field: str, *values: object, price: str | None = None) -> list[Change]:
    flag = "--" + field.replace("_", "-")
    return [Change(field, value, f"{flag} {value}" if value else f"drop {flag}", price) for value in values]


def _knobs(launch: Launch, stock: Layout) -> Iterator[list[Change]]:
    """For each setting, the values to try, nearest first."""
    ranks = launch.tensor_parallel_size
    lossy = "may cost accuracy"
    later = [(0, minor) for minor in range(launch.version[1] + 1, versions.NEWEST[1] + 1)]
    yield [Change("version", version, f"upgrade to vLLM {versions.show(version)}") for version in later]
    yield _flag("prefix_match_unit", None, 128, 64, 32, 16)
    yield _flag("block_size", *_nearby_blocks(stock))
    manager = "disable_hybrid_kv_cache_manager"
    yield [
        *_flag(manager, False),
        Change(manager, True, "--disable-hybrid-kv-cache-manager", "costs KV memory"),
    ]
    yield _flag("tensor_parallel_size", max(ranks // 2, 1), ranks * 2, price="changes the number of devices")
    yield _flag("kv_cache_dtype", "auto") + _flag("kv_cache_dtype", "fp8", price=lossy)
    if launch.target.recurrent:
        yield _flag("mamba_cache_mode", "align")
        yield _flag("mamba_block_size", None)
        yield _flag("mamba_ssm_cache_dtype", "float32") + _flag(
            "mamba_ssm_cache_dtype", "bfloat16", price=lossy
        )
    if launch.platform != "cuda":
        return
    whole = ("FLASH_ATTN", "TRITON_ATTN")
    if launch.drafter is None or launch.target.attention[0].window:
        yield _flag("attention_backend", *whole)
    setting = '"{}": "{}" in --speculative-config'
    if launch.drafter:
        yield [Change("draft_backend", name, setting.format("attention_backend", name)) for name in whole]
    if launch.drafter and launch.version >= versions.DRAFT_KV_DTYPE:
        yield [
            Change("draft_kv_cache_dtype", dtype, setting.format("kv_cache_dtype", dtype), price)
            for dtype, price in (("bfloat16", "costs KV memory"), ("fp8", "may lower acceptance"))
        ]


def _nearby_blocks(stock: Layout) -> list[int]:
    block = stock.attention_block or 16
    above = [block // 64 * 64 + 64 * step for step in range(1, 5)]
    return sorted({16, 64, 256, *above}, key=lambda size: abs(size - block))
