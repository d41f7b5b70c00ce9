"""Runs the probe that a `Need` names, and adds what it measured to the evidence."""

import asyncio

from specwatch.checks.accept_regression import rounds_kept
from specwatch.checks.evidence import Attempt, Evidence, LongLived, Recall
from specwatch.checks.hit_rate_drop import CANARY_SECONDS, recent_traffic
from specwatch.model.report import PREDICTABLE
from specwatch.model.result import Need
from specwatch.model.settings import ServerSettings
from specwatch_probes.errors import RejectedError
from specwatch_probes.prober import Prober
from specwatch_probes.prompts import predictable
from specwatch_probes.prompts.alignment import measure_grid
from specwatch_probes.prompts.fixed import BUILT_IN_PROMPTS, run_fixed
from specwatch_probes.prompts.partial_hit import run_partial_hit
from specwatch_probes.prompts.predictable import Condition, TextRun
from specwatch_probes.prompts.reuse import canary_survived, measure_reuse, plant_canary, reuse_length

# Output tokens for each fixed prompt: enough to average over, unless steps are very slow.
FIXED_TOKENS, FIXED_TOKENS_WHEN_SLOW = 192, 48
SLOW_STEP_SECONDS = 0.1
SHORTEST_LONG_CONTEXT = 1024
LONG_LIFE_SECONDS = 600
MOST_KEPT = 32

# What a probe measured, by the name that history keeps it under.
Figures = dict[str, float]


def forget(evidence: Evidence, need: Need) -> None:
    """Drops what a repeat of this probe replaces. Rounds of fixed prompts add up instead."""
    match need.probe:
        case "grid":
            evidence.grids.pop(need.engine, None)
        case "reuse":
            evidence.reuses.clear()
        case "fixed" | "canary" | "keep-cached" | "partial-hit":
            pass
        case condition:
            evidence.attempts.pop((condition, need.engine), None)


async def run_probe(prober: Prober, need: Need, evidence: Evidence, settings: ServerSettings) -> Figures:
    match need.probe:
        case "grid":
            return await _grid(prober, evidence)
        case "fixed":
            return await _fixed(prober, need, evidence, settings)
        case "reuse":
            before = evidence.baseline.probes.reuse if evidence.baseline else None
            length = before.prompt_tokens if before else reuse_length(evidence.grids[need.engine])
            reuse = await measure_reuse(prober, length)
            evidence.reuses = [reuse] if need.afresh else [*evidence.reuses, reuse]
        case "canary":
            await _canary(prober, evidence)
        case "keep-cached":
            await _replay_long_lived(prober, evidence, read=False)
        case "partial-hit":
            evidence.partial_hit = await run_partial_hit(prober, evidence.log.max_batched_tokens)
        case condition:
            assert need.text
            runs = await _text_runs(prober, condition, need, evidence, settings)
            # An evicted prompt neither clears nor confirms what it showed while it was cached.
            if need.afresh and (runs or condition != "long-lived"):
                forget(evidence, need)
            return _record_text(prober, evidence, condition, Attempt(_now(), need.text, runs))
    return {}


async def _text_runs(
    prober: Prober, condition: Condition, need: Need, evidence: Evidence, settings: ServerSettings
) -> list[TextRun]:
    text = need.text
    assert text
    match condition:
        case "cold":
            try:
                return await predictable.run_cold(prober, text)
            except RejectedError:
                # A base model has no chat template.
                if text.chat:
                    return []
                raise
        case "sampled":
            return await predictable.run_sampled(prober, text)
        case "batched":
            return await predictable.run_batched(prober, text)
        case "long-context":
            # A shorter repeat would say nothing about the length that was in doubt.
            earlier = None if need.afresh else evidence.attempts.get((condition, prober.engine))
            least = earlier[0].runs[0].prompt_tokens if earlier else SHORTEST_LONG_CONTEXT
            return await predictable.run_long(prober, text, settings.budgets.long_context_tokens, least)
        case "warm":
            hit_length = evidence.grids[prober.engine].hit_length(at_least=128)
            runs, cached = await predictable.run_warm(prober, text, hit_length)
            if cached and not runs[0].bad_when_cold:
                evidence.long_lived = evidence.long_lived or LongLived(cached, _now(), evidence.cache_fills)
            return runs
        case "long-lived":
            return await _replay_long_lived(prober, evidence, read=True)


async def _replay_long_lived(prober: Prober, evidence: Evidence, *, read: bool) -> list[TextRun]:
    """Its run, if it was read and came from blocks that have been cached for long."""
    assert evidence.long_lived
    prompt, computed_at, fills_when_sent = evidence.long_lived
    turned_over = evidence.cache_fills - fills_when_sent >= 1
    read = read and not turned_over and _now() - computed_at > LONG_LIFE_SECONDS
    run, hit = await predictable.replay(prober, prompt, read=read)
    survived = hit.least or (hit.most and not turned_over)
    evidence.long_lived = LongLived(prompt, computed_at if survived else _now(), evidence.cache_fills)
    return [run] if run and survived else []


def _record_text(prober: Prober, evidence: Evidence, condition: Condition, attempt: Attempt) -> Figures:
    attempts = evidence.attempts.setdefault((condition, prober.engine), [])
    attempts.append(attempt)
    del attempts[:-MOST_KEPT]
    if condition != "cold" or not attempt.runs:
        return {}
    run = attempt.runs[0]
    evidence.step_seconds = run.step_seconds or evidence.step_seconds
    if run.outcome != "followed":
        return {}
    accepted, rejected = run.drafting.trials() if run.drafting else (0, 0)
    # Later probes begin with the text that the drafter does well on.
    if evidence.followed_text is None or accepted > 3 * rejected:
        evidence.followed_text = run.text
    return {f"accept_length:{PREDICTABLE}": run.drafting.accept_length} if run.drafting else {}


async def _grid(prober: Prober, evidence: Evidence) -> Figures:
    known = evidence.grids.get(prober.engine) or evidence.grid
    hint = known.alignment if known else None
    grid = await measure_grid(prober, hint=hint, scheduler_block=evidence.log.scheduler_block_size)
    evidence.grids[prober.engine] = grid
    return {"hit_alignment": grid.alignment} if grid.alignment else {}


async def _canary(prober: Prober, evidence: Evidence) -> None:
    planted, evidence.canary = evidence.canary, None
    hit_rate = recent_traffic(evidence).hit_rate
    # One left over from an earlier fall has had every right to be evicted.
    if planted and _now() < planted[0] + 3 * CANARY_SECONDS:
        evidence.recalls.append(Recall(_now(), await canary_survived(prober, planted[1]), hit_rate))
    elif canary := await plant_canary(prober, evidence.grids[prober.engine]):
        evidence.canary = (_now(), canary)
    else:
        # Replays used to hit and no longer do, so the grid is measured again.
        evidence.recalls.append(Recall(_now(), None, hit_rate))
        del evidence.grids[prober.engine]
    del evidence.recalls[:-MOST_KEPT]


async def _fixed(prober: Prober, need: Need, evidence: Evidence, settings: ServerSettings) -> Figures:
    earlier = (evidence.baseline.probes.rounds if evidence.baseline else []) or evidence.rounds
    slow = (evidence.step_seconds or 0.0) > SLOW_STEP_SECONDS
    tokens = next((run.max_tokens for each in earlier for run in each.values()), None)
    text = evidence.baseline.probes.followed_text if evidence.baseline else evidence.followed_text
    prompts = BUILT_IN_PROMPTS + settings.prompts
    this_round = await run_fixed(
        prober,
        [each.as_chat() for each in prompts] if text and text.chat else prompts,
        tokens or (FIXED_TOKENS_WHEN_SLOW if slow else FIXED_TOKENS),
        seed=evidence.rounds_run % rounds_kept(evidence),
        together=need.may_batch and prober.scrape.running(prober.engine) > 0,
    )
    evidence.rounds = [*evidence.rounds, this_round][-rounds_kept(evidence) :]
    evidence.rounds_run += 1
    evidence.rounds_seconds += prober.cost.seconds
    return {
        f"accept_length:{name}": run.drafting.accept_length
        for name, run in this_round.items()
        if run.drafting
    }


def _now() -> float:
    return asyncio.get_running_loop().time()
