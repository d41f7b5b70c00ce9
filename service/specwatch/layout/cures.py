"""What would mend a faulty or costly layout: a patch, or other settings. Each is predicted anew."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import Any

from specwatch.layout import prices, versions
from specwatch.layout.finer import NO_DROP, describe_cures, gains
from specwatch.layout.grid import Explanation, explain_blowup
from specwatch.layout.launch import Launch
from specwatch.layout.outcome import Outcome, assess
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
    outcome: Outcome
    prices: list[str]


def explain(stock: Outcome) -> Explanation | None:
    """Why a layout that starts is faulty or costly, in the words that `check` uses for a running server."""
    launch, rules, block = stock.launch, stock.layout.rules, stock.layout.attention_block
    if not (stock.needs_cure and rules and block and stock.price):
        return None
    if launch.platform == "ascend" and launch.mamba_mode == "all":
        return Explanation(
            "Outside 'align' mode, vllm-ascend makes the mamba block as long as the longest prompt.",
            "Pass --mamba-cache-mode align.",
        )
    if stock.verdict == "blow-up":
        blowup = explain_blowup(rules, block, stock.price.length)
        return replace(blowup, cause=" ".join([blowup.cause, *prices.describe_gaps(rules)]))
    cause = " ".join(prices.describe_gaps(rules)) or "The blocks are long for prompts of this length."
    remedy = " ".join(describe_cures(rules, stock.price.length)) or "Make the blocks smaller."
    if stock.is_too_short(launch.max_length):
        cause = f"No prompt of up to {launch.max_length} tokens is long enough for a hit."
        remedy = "Raise --max-model-len, or make the blocks smaller."
    elif stock.is_too_short(stock.length):
        cause = f"A prompt of {stock.length} tokens is too short for a hit."
    return Explanation(cause, remedy)


def try_patches(stock: Outcome) -> dict[Patch, Outcome]:
    """The outcome of each patch that bears on this layout."""
    launch, crash = stock.launch, stock.layout.crash
    if launch.platform == "ascend":
        return {Patch.ASCEND_ALIGNMENT: stock} if launch.target.recurrent else {}
    patch = {
        "page-unify": Patch.SCALE_THEN_PAD,
        "page-indivisible": Patch.SCALE_THEN_PAD,
        "swa-page": Patch.WINDOW_PAGES,
        "padded-split": Patch.COMMENSURATE_BLOCKS,
        "window-partial-hit": Patch.COMMENSURATE_BLOCKS,
        "blow-up": Patch.COMMENSURATE_BLOCKS,
    }.get(crash.signature if crash else stock.verdict)
    if patch is None:
        return {}
    patched = assess(launch, stock.length, patch)
    is_unchanged = (patched.verdict, patched.layout.group_blocks) == (
        stock.verdict,
        stock.layout.group_blocks,
    )
    return {} if is_unchanged else {patch: patched}


def find_alternatives(stock: Outcome) -> list[Alternative]:
    """Settings that do better: those without a price first, then the fewest changes and lost tokens."""
    if not stock.needs_cure:
        return []
    launch = stock.launch
    knobs = [
        [c for c in knob if getattr(launch, c.field) != c.value] for knob in _knobs(launch, stock.layout)
    ]
    singles = [_nearest(stock, knob) for knob in knobs]
    found = [single for single in singles if single]
    if all(alternative.prices for alternative in found):
        futile = [knob for knob, single in zip(knobs, singles, strict=True) if not single]
        found += filter(None, (_nearest(stock, *pair) for pair in combinations(futile, 2)))
    found.sort(key=lambda one: (len(one.prices), len(one.changes), one.outcome.tokens_lost or 0))
    return found[:MOST_ALTERNATIVES]


def _nearest(stock: Outcome, *knobs: list[Change]) -> Alternative | None:
    length = stock.price.length if stock.price else stock.length
    for changes in product(*knobs):
        try:
            outcome = assess(
                replace(stock.launch, **{change.field: change.value for change in changes}), stock.length
            )
        except InputError:
            continue
        rules, before = outcome.layout.rules, stock.layout.rules
        # A larger attention block can end a blow-up by definition while hits stay as coarse.
        most = before and before.alignment - (stock.verdict == "blow-up")
        if (most and not (rules and rules.alignment <= most)) or outcome.verdict != "sound":
            continue
        costs = [change.price for change in changes if change.price]
        costs += [f"the {cache.name}'s page is mostly padding" for cache in outcome.layout.mostly_padding]
        if stock.price and rules and length:
            after = prices.price(rules, length)
            if not gains(stock.price, after):
                continue
            costs += [f"{way} loses more" for way in gains(after, stock.price)]
        return Alternative(changes, outcome, costs)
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
    if stock.rules and stock.rules.drops_last_block:
        yield [Change("disable_eagle_block_drop", True, NO_DROP, "may lower acceptance")]
    if stock.crash and stock.crash.signature == "context-parallel":
        yield _flag("decode_context_parallel_size", 1, price="costs KV memory")
    manager = "disable_hybrid_kv_cache_manager"
    yield [
        *_flag(manager, False),
        Change(manager, True, "--disable-hybrid-kv-cache-manager", "costs KV memory"),
    ]
    yield _flag("tensor_parallel_size", max(ranks // 2, 1), ranks * 2, price="changes the number of devices")
    yield _flag("kv_cache_dtype", "auto") + _flag("kv_cache_dtype", "fp8", price=lossy)
    if launch.target.recurrent:
        yield _flag("mamba_cache_mode", "align")
        if stock.crash and stock.crash.signature == "batch-budget":
            yield _flag("max_num_batched_tokens", *(1 << power for power in range(12, 18)))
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
