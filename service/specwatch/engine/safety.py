"""When a server must get no probes, and whether one has killed it."""

import asyncio

from specwatch.checks.crash import may_crash_on_partial_hit
from specwatch.checks.evidence import Evidence
from specwatch.checks.reasoning.score import Score
from specwatch.model.result import ProbeKind, Result, skipped
from specwatch.model.settings import ServerSettings
from specwatch_probes.client.protocol import Client


def reason_not_to_probe(evidence: Evidence, settings: ServerSettings) -> Result | None:
    if settings.endpoint is None or evidence.scrape is None:
        return skipped("Probes need the URL of a running server.")
    if not settings.probes:
        return skipped("Probes are off.")
    if not evidence.scrape.awake:
        return skipped("The engine is asleep, and a request could crash it.")
    if settings.risky:
        return None
    if may_crash_on_partial_hit(evidence):
        return skipped(f"A probe can crash vLLM {evidence.version}; --risky sends them anyway.")
    if (evidence.scrape.has_connector or evidence.log.kv_connector) and not settings.endpoint.probe_address:
        return skipped(
            "The server has a KV connector, and half of a prefill/decode pair can die on a direct request; "
            "set `probe_url` to the pair's proxy, or pass --risky."
        )
    return None


def unfit_probes(evidence: Evidence) -> dict[ProbeKind, Result]:
    """Kinds of probe that would harm this server, or mislead about it."""
    unfit: dict[ProbeKind, Result] = {}
    # A drafter that reads at the wrong stride runs off the end of its block table, and the engine dies.
    if _drafter_is_failing(evidence):
        unfit["long-context"] = skipped("The drafter is failing, and a long prompt can crash such a server.")
    if evidence.scrape and len(evidence.engines) < len(evidence.scrape.engines):
        unfit["grid"] = skipped("This version cannot pin a replay to the engine that has it cached.")
    return unfit


def _drafter_is_failing(evidence: Evidence) -> bool:
    for engine in evidence.engines:
        runs = [run for attempt in evidence.attempts.get(("cold", engine), ()) for run in attempt.runs]
        scores = [Score(*run.drafting.trials()) for run in runs if run.drafting and run.outcome == "followed"]
        if scores and all(
            score.accepted < evidence.thresholds.healthy_score * score.trials for score in scores
        ):
            return True
    return False


async def has_died(client: Client) -> bool:
    """After a request failed. The API server can outlive its engine by a moment."""
    for pause in (0.0, 0.5, 1.0):
        await asyncio.sleep(pause)
        if not await client.is_healthy():
            return True
    return False
