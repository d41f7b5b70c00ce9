"""The answer as plain data: `--json` prints it, and the text is drawn from it."""

from typing import Any

from specwatch.layout import prices, versions
from specwatch.layout.cures import PATCH_DESCRIPTIONS, explain, find_alternatives, try_patches
from specwatch.layout.launch import Launch
from specwatch.layout.outcome import Outcome, assess
from specwatch.layout.result import Cache, Layout
from specwatch.plan.arguments import Arguments
from specwatch_probes.text import printable

Report = dict[str, Any]


def build_report(launch: Launch, prompt_tokens: int | None, arguments: Arguments) -> Report:
    stock = assess(launch, prompt_tokens)
    layout, explanation = stock.layout, explain(stock)
    return {
        "schema": 1,
        "vllm_version": versions.show(launch.version),
        "platform": launch.platform,
        "method": launch.method,
        "prefix_caching": launch.caching,
        "prompt_tokens": prompt_tokens,
        **_outcome(stock),
        **({"cause": explanation.cause} if explanation else {}),
        "remedy": explanation.remedy if explanation else None,
        "caches": [_cache(cache) for cache in layout.caches],
        "working": layout.working,
        "notes": layout.notes + _caveats(launch, layout),
        "patches": [
            {"patch": patch, "description": PATCH_DESCRIPTIONS[patch], **_outcome(patched)}
            for patch, patched in try_patches(stock).items()
        ],
        "alternatives": [
            {
                "changes": [change.text for change in alternative.changes],
                "prices": alternative.prices,
                **_outcome(alternative.outcome),
            }
            for alternative in find_alternatives(stock)
        ],
        "ignored_flags": [printable(name, 80) for name in arguments.ignored],
    }


def _outcome(outcome: Outcome) -> Report:
    layout, rules = outcome.layout, outcome.layout.rules
    price = outcome.price if outcome.length else None
    sends = prices.replay_hits(rules, outcome.length) if rules and outcome.length else None
    return {
        "verdict": outcome.verdict,
        "crash": layout.crash.signature if layout.crash else None,
        "cause": layout.crash.cause if layout.crash else None,
        "attention_block_size": layout.attention_block,
        "mamba_page_bytes": layout.mamba_page,
        "mamba_padding_percent": _rounded(layout.mamba_padding_percent),
        "group_block_sizes": layout.group_blocks,
        "scheduler_block_size": layout.scheduler_block,
        "hit_alignment": layout.hit_alignment,
        "shortest_prefix_tokens": prices.shortest_prefix(rules) if rules else None,
        "tokens_lost_per_request": outcome.tokens_lost,
        "tokens_lost_by_way": price.lost._asdict() if price else None,
        "hit_rate_points_lost": _rounded(100 * price.lost.shared_prefix / price.length) if price else None,
        "replay_hit_tokens": sends[-1] if sends else None,
        "hit_tokens_by_send": sends,
        "notes": layout.notes,
    }


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 2)


def _cache(cache: Cache) -> Report:
    return {
        "name": cache.name,
        "layers": cache.layers,
        "block_size": cache.block,
        "page_bytes": cache.page,
        "padding_bytes": cache.page - cache.content,
    }


def _caveats(launch: Launch, layout: Layout) -> list[str]:
    """What the verdict does not show, and what the configs and flags leave open."""
    notes = [
        f"The {cache.name}'s page is mostly padding, which wastes KV memory."
        for cache in layout.mostly_padding
    ]
    if (
        layout.rules
        and any(group.has_states for group in layout.rules.groups)
        and not launch.max_num_batched_tokens
    ):
        notes.append(f"Assumes --max-num-batched-tokens {launch.batch_tokens}. vLLM picks by device.")
    if not launch.caching and launch.enable_prefix_caching is None:
        notes.append("This version leaves prefix caching off for hybrids; pass --enable-prefix-caching.")
    backends = {cache.owner: cache.backend.name for cache in layout.caches if cache.backend}
    for owner, backend in backends.items() if launch.platform == "cuda" else ():
        if owner == "target" and backend != launch.attention_backend:
            notes.append(f"Assumes {backend} for the target. vLLM picks by GPU: set --attention-backend.")
        if owner == "drafter" and backend != launch.draft_backend:
            notes.append(
                f"Assumes {backend} for the drafter. vLLM picks by GPU, whatever the target uses: "
                "set attention_backend in --speculative-config."
            )
    if "FLASHINFER" in backends.values():
        notes.append("Assumes FlashInfer blocks of at most 64 tokens. On Blackwell it can take up to 1024.")
    if launch.connectors:
        notes.append("Assumes that the KV connector supports the hybrid cache manager and lookahead hashes.")
    if launch.platform == "ascend":
        notes.append("vllm-ascend also patches grouping and lookup; the hits follow vLLM's own rules.")
    return notes
