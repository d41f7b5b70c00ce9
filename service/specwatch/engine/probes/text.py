"""The probes that send predictable text: cold and greedy, and under each condition."""

import math

from specwatch.checks.evidence import Attempt, Evidence, LongLived
from specwatch.checks.reasoning.score import Score
from specwatch.engine.probes import cache
from specwatch.engine.probes.probe import Job, Reading
from specwatch.model.report import PREDICTABLE
from specwatch_probes.errors import RejectedError
from specwatch_probes.prompts import predictable
from specwatch_probes.prompts.predictable import Text, TextRun
from specwatch_probes.prompts.structured import run_structured

SHORTEST_LONG_CONTEXT = 1024
LONG_LIFE_SECONDS = 600
# The long-lived prompt is sent again well before users have turned the cache over.
FILLS_BETWEEN_SENDS = 0.3


async def cold(job: Job) -> Reading:
    text, followed = _text(job), job.evidence.followed_text
    try:
        runs = await predictable.run_cold(job.prober, text)
    except RejectedError:
        # A base model has no chat template.
        if not text.chat:
            raise
        runs = []
    figures = {}
    for run in runs:
        if run.outcome == "followed":
            accepted, rejected = run.drafting.trials() if run.drafting else (0, 0)
            # Later probes begin with the text that the drafter does well on.
            if followed is None or accepted > 3 * rejected:
                followed = run.text
            if run.drafting and run.text.form == followed.form:
                figures[f"accept_length:{PREDICTABLE}"] = run.drafting.accept_length
    return Reading(Attempt(job.evidence.now, text, runs, followed), figures)


async def sampled(job: Job) -> Reading:
    return _attempt(job, await predictable.run_sampled(job.prober, _text(job)))


async def batched(job: Job) -> Reading:
    return _attempt(job, await predictable.run_batched(job.prober, _text(job)))


async def structured(job: Job) -> Reading:
    try:
        return _attempt(job, await run_structured(job.prober, _text(job)))
    except RejectedError:
        return _attempt(job, [])


async def long_context(job: Job) -> Reading:
    # A shorter repeat would say nothing about the length that was in doubt.
    earlier = _earlier(job)
    least = earlier[0].runs[0].prompt_tokens if earlier else SHORTEST_LONG_CONTEXT
    wanted = job.settings.budgets.long_context_tokens
    return _attempt(job, await predictable.run_long(job.prober, _text(job), wanted, least))


async def warm(job: Job) -> Reading:
    evidence = job.evidence
    hit_length = evidence.hint("grid", job.need.engine).hit_length(at_least=128)
    runs, prompt = await predictable.run_warm(job.prober, _text(job), hit_length)
    cached = _cached(evidence)
    if cached is None and prompt and not runs[0].bad_when_cold:
        cached = LongLived(prompt, evidence.now, evidence.now, evidence.cache_fills)
    return _attempt(job, runs, cached)


async def long_lived(job: Job) -> Reading:
    return await _replay(job, read=True)


async def keep_cached(job: Job) -> Reading:
    return await _replay(job, read=False)


async def _replay(job: Job, *, read: bool) -> Reading:
    """It has a run if it was read, and came from blocks that have been cached for long."""
    evidence, cached = job.evidence, _cached(job.evidence)
    assert cached
    turned_over = evidence.cache_fills - cached.fills_when_sent >= 1
    read = read and not turned_over and evidence.now - cached.computed_at > LONG_LIFE_SECONDS
    run, hit = await predictable.replay(job.prober, cached.prompt, read=read)
    survived = hit.least or (hit.most and not turned_over)
    computed_at = cached.computed_at if survived else evidence.now
    runs = [run] if run and survived else []
    reading = _attempt(job, runs, LongLived(cached.prompt, computed_at, evidence.now, evidence.cache_fills))
    return reading._replace(adds_nothing=not runs)


def _attempt(job: Job, runs: list[TextRun], cached: LongLived | None = None) -> Reading:
    earlier, cold = _earlier(job), job.evidence.hint("cold", job.need.engine)
    after_control = bool(earlier and cold and cold.at > earlier[-1].at)
    return Reading(Attempt(job.evidence.now, _text(job), runs, cached=cached, after_control=after_control))


def _earlier(job: Job) -> list[Attempt]:
    return [] if job.need.afresh else job.evidence.measured(job.need.probe, job.need.engine)


def _text(job: Job) -> Text:
    chosen = job.need.text or job.evidence.followed_text
    return chosen or Text(*job.evidence.hint("cold", job.need.engine).text.form)


def _cached(evidence: Evidence) -> LongLived | None:
    attempts = (each.value for each in evidence.store.latest.values() if isinstance(each.value, Attempt))
    return max((each.cached for each in attempts if each.cached), key=lambda each: each.sent_at, default=None)


def is_cached(evidence: Evidence) -> bool:
    return _cached(evidence) is not None


def is_ageing(evidence: Evidence) -> bool:
    cached = None if evidence.refusal("long-lived") else _cached(evidence)
    return cached is not None and FILLS_BETWEEN_SENDS < evidence.cache_fills - cached.fills_when_sent < 1


def has_no_text(evidence: Evidence) -> str | None:
    return None if evidence.followed_text else "The target did not continue any predictable text."


def cannot_take_grammar(evidence: Evidence) -> str | None:
    is_old = (evidence.scrape and evidence.scrape.v0) or (evidence.release and evidence.release < (0, 9))
    return "A grammar can crash this version while it speculates." if is_old else has_no_text(evidence)


def has_no_text_or_hits(evidence: Evidence) -> str | None:
    return has_no_text(evidence) or cache.has_no_hits(evidence)


def drafter_is_failing(evidence: Evidence) -> bool:
    thresholds = evidence.thresholds
    for engine in evidence.engines:
        runs = [run for attempt in evidence.measured("cold", engine) for run in attempt.runs]
        scores = [Score(*run.drafting.trials()) for run in runs if run.drafting and run.outcome == "followed"]
        if scores and all(score.accepted < thresholds.healthy_score * score.trials for score in scores):
            return True
        if not scores and (evidence.accept_length or math.inf) < thresholds.weak_accept_length:
            return True
    return False


def may_overrun(evidence: Evidence) -> str | None:
    """A drafter that reads at the wrong stride runs off the end of its block table, and the engine dies."""
    if drafter_is_failing(evidence):
        return "The drafter is failing, and a long prompt can crash such a server."
    return has_no_text(evidence)
