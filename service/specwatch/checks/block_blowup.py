"""block-blowup: cache hits land on multiples of far more than the target's own block."""

from dataclasses import replace
from typing import Any

from specwatch.checks.evidence import Evidence
from specwatch.checks.reasoning.grids import cannot_be_probed, missing_grid
from specwatch.checks.reasoning.reuse_rules import logged_alignment, rules_of, usual_prompt
from specwatch.layout import prices
from specwatch.layout.grid import HARMLESS_ALIGNMENT, explain_blowup, is_blowup
from specwatch.model.result import Need, Result, skipped
from specwatch_probes.prompts.alignment import Grid


def judge(evidence: Evidence) -> Result | Need:
    missing = missing_grid(evidence)
    grid = evidence.grid
    if isinstance(missing, Need):
        return missing
    if grid and grid.alignment:
        result = _judge_measured(evidence, grid)
        # Chance can double a grid, which is all that this kind needs.
        if result.kind == "above-baseline" and grid.blurred:
            if not evidence.refusal("grid"):
                return Need("grid", next(engine for engine, each in evidence.grids.items() if each is grid))
            return _in_doubt(
                result, "Users' hits may hide a finer alignment, and no second search could be made."
            )
        return result if result.is_finding or not missing else missing
    from_log = _judge_log(evidence) if evidence.prefix_caching is not False else None
    if missing:
        return from_log or (_judge_users(evidence) if cannot_be_probed(missing) else None) or missing
    # When the grid is longer than the model's limit, nothing can hit, and the log shows why.
    if from_log and grid and (grid.longest_tried or 0) <= (evidence.log.scheduler_block_size or 0):
        return from_log
    if grid and not grid.provably_missed:
        return Result(
            "unknown",
            "Users' traffic hid whether the probe hit; --enable-prompt-tokens-details makes it exact.",
        )
    return skipped("No probe was seen to hit, so there is no alignment to measure.")


def _judge_users(evidence: Evidence) -> Result | None:
    """Every hit is a multiple of the alignment, so users' hits can rule out a coarse one."""
    divisor, block = evidence.hit_gcd, evidence.attention_block
    if (
        divisor
        and evidence.hit_rate
        and (divisor <= HARMLESS_ALIGNMENT or (block and not is_blowup(divisor, block)))
    ):
        return Result("ok", f"Users' cache hits land on multiples of {divisor} tokens or fewer.")
    return None


def _judge_measured(evidence: Evidence, grid: Grid) -> Result:
    alignment, block = grid.alignment, evidence.attention_block
    assert alignment
    lost = prices.rounding_loss(alignment, grid.drops_last_block)
    figures = _figures(evidence) | {"hit_alignment": alignment}
    stated = f"Cache hits land on multiples of {alignment} tokens"
    before = evidence.baseline.measured.hit_alignment if evidence.baseline else None
    if block and is_blowup(alignment, block):
        finding = _finding(evidence, f"{stated}, though the target's block is {block}.", block, figures)
    elif before and alignment > before:
        finding = _finding(evidence, f"{stated}, against {before} in the baseline.", before, figures)
        if block and alignment <= block:
            finding = replace(
                finding,
                cause="The block itself has grown: a new version's default, the KV or SSM dtype, "
                "--block-size, --prefix-match-unit or the draft length changed.",
                remedy="Restore the earlier setting; `specwatch plan` shows what each gives. "
                "If the change is intended, run `specwatch baseline --accept`.",
            )
        finding = replace(finding, kind="above-baseline")
    elif block or alignment <= HARMLESS_ALIGNMENT:
        return Result("ok", f"{stated}, which costs about {lost:,} per request.", figures)
    else:
        reason = "The target's block is not known, so this cannot be judged: give --log."
        return Result("skipped", f"{stated}, which costs about {lost:,} per request. {reason}", figures)
    return finding if grid.exact else _in_doubt(finding, "The budget ended the search for a finer alignment.")


def _in_doubt(finding: Result, reason: str) -> Result:
    return replace(finding, state="suspected", summary=f"{finding.summary} {reason}")


def _judge_log(evidence: Evidence) -> Result | None:
    """The log states the scheduler's block, but hits can be finer, so it counts only when they cannot."""
    predicted, block = logged_alignment(evidence), evidence.attention_block
    if not (predicted and block and is_blowup(predicted, block)) or evidence.hit_gcd % predicted:
        return None
    summary = (
        f"By the log, hits can land only on multiples of {predicted} tokens, though the block is {block}."
    )
    return replace(
        _finding(evidence, summary, block, _figures(evidence)), kind="logged", faults=("above-block",)
    )


def _figures(evidence: Evidence) -> dict[str, Any]:
    rules = rules_of(evidence)
    assert rules
    return {
        "hit_alignment": None,
        "attention_block_size": evidence.attention_block,
        "scheduler_block_size": evidence.log.scheduler_block_size,
        "drops_last_block": rules.drops_last_block,
        "tokens_lost_per_request": prices.tokens_lost(rules, None),
        "shortest_prefix_tokens": prices.shortest_prefix(rules),
    }


def _finding(evidence: Evidence, summary: str, sound: int, figures: dict[str, Any]) -> Result:
    rules, users = rules_of(evidence), evidence.users.pooled
    assert rules
    lost, sound_loss = (
        prices.rounding_loss(size, rules.drops_last_block) for size in (rules.alignment, sound)
    )
    gaps, length = prices.describe_gaps(rules), prices.usual_length(rules)
    cost = (
        f"{'At least' if gaps else 'About'} {lost:,} tokens of a shared prefix are computed again "
        f"per request, instead of {sound_loss:,}"
    )
    if users.requests >= 10 and users.hit_rate is not None:
        length = usual_prompt(users.prompt_tokens, users.requests)
        # No more can be lost than is missed.
        points = 100 * min(
            max(prices.tokens_lost(rules, length) - sound_loss, 0) / length, 1 - users.hit_rate
        )
        figures = figures | {"hit_rate_points_lost": round(points, 1)}
        cost += f": up to {points:.0f} points of hit rate on this traffic"
    price = prices.price(rules, length)
    sentences = [
        f"{cost}.",
        *(f"A prefix under {each:,} tokens never hits." for each in [prices.shortest_prefix(rules)] if each),
    ]
    sentences += [*gaps, prices.describe_price(price)] if gaps else []
    blocks_known = bool(evidence.log.group_block_sizes) and len(rules.groups) > 1
    explanation = explain_blowup(rules, evidence.attention_block or sound, length, blocks_known=blocks_known)
    return Result(
        "regressed",
        summary,
        figures | {"priced_at_tokens": length, "tokens_lost_by_way": price.lost._asdict()},
        cost=" ".join(sentences),
        cause=explanation.cause,
        remedy=explanation.remedy,
        kind="above-block",
        severity=lost,
    )
