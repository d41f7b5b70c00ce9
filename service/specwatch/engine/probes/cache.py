"""The probes of the prefix cache."""

from specwatch.checks.evidence import Evidence
from specwatch.checks.hit_rate_drop import CANARY_SECONDS, Canary, recent_traffic
from specwatch.engine.probes.probe import Job, Reading
from specwatch_probes.prompts.alignment import measure_grid
from specwatch_probes.prompts.partial_hit import run_partial_hit
from specwatch_probes.prompts.reuse import canary_survived, measure_reuse, plant_canary, reuse_length


async def grid(job: Job) -> Reading:
    evidence = job.evidence
    known = evidence.hint("grid", job.need.engine) or evidence.grid
    hint = known.alignment if known else None
    found = await measure_grid(job.prober, hint=hint, scheduler_block=evidence.log.scheduler_block_size)
    return Reading(found, {"hit_alignment": found.alignment} if found.alignment else {})


async def reuse(job: Job) -> Reading:
    before = job.evidence.baseline.probes.reuse if job.evidence.baseline else None
    length = before.prompt_tokens if before else reuse_length(job.evidence.hint("grid", job.need.engine))
    return Reading(await measure_reuse(job.prober, length))


async def canary(job: Job) -> Reading:
    evidence = job.evidence
    last, hit_rate = evidence.hint("canary", job.need.engine), recent_traffic(evidence).hit_rate
    # One left over from an earlier fall has had every right to be evicted.
    if last and last.planted and evidence.now < last.at + 3 * CANARY_SECONDS:
        survived = await canary_survived(job.prober, last.planted)
        return Reading(Canary(evidence.now, hit_rate, survived=survived))
    planted = await plant_canary(job.prober, evidence.hint("grid", job.need.engine))
    return Reading(Canary(evidence.now, hit_rate, planted))


async def partial_hit(job: Job) -> Reading:
    return Reading(await run_partial_hit(job.prober, job.evidence.log.max_batched_tokens))


def cannot_pin(evidence: Evidence) -> str | None:
    if evidence.scrape and len(evidence.engines) < len(evidence.scrape.engines):
        return "This version cannot pin a replay to the engine that has it cached."
    return None


def has_no_hits(evidence: Evidence) -> str | None:
    known = evidence.hint("grid", evidence.engines[0])
    return "No prompt could be shown to hit." if known and not known.alignment else None
