"""When a server must get no probes, or none of some kind."""

import asyncio
from collections.abc import Collection

from specwatch.checks.crash import may_crash_on_partial_hit
from specwatch.checks.evidence import Evidence
from specwatch.engine.probes import PROBES
from specwatch.model.result import ProbeKind, Result, skipped, unknown
from specwatch.model.settings import ServerSettings
from specwatch_probes.client.protocol import Client


def refusals(
    evidence: Evidence, settings: ServerSettings, quarantined: Collection[ProbeKind]
) -> dict[ProbeKind | None, Result]:
    """As `Evidence.refusals`."""
    if reason := _reason_not_to_probe(evidence, settings):
        return {None: reason}
    found: dict[ProbeKind | None, Result] = {}
    for kind, probe in PROBES.items():
        if kind in settings.probes_off:
            found[kind] = skipped(f"The {kind} probe is off.")
        elif kind in quarantined:
            found[kind] = unknown(
                f"vLLM died under the {kind} probe, so it stays off; `specwatch quarantine` lifts that."
            )
        elif unfit := probe.guard(evidence):
            found[kind] = skipped(unfit)
    return found


def _reason_not_to_probe(evidence: Evidence, settings: ServerSettings) -> Result | None:
    if settings.endpoint is None or evidence.scrape is None:
        return skipped("Probes need the URL of a running server.")
    if not settings.probes:
        return skipped("Probes are off.")
    if not evidence.scrape.awake:
        return unknown("The engine is asleep, and a request could crash it.")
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


async def seems_down(client: Client) -> bool:
    """After a request failed. The API server can outlive its engine by a moment."""
    for pause in (0.0, 0.5, 1.0):
        await asyncio.sleep(pause)
        healthy = await client.is_healthy()
    return not healthy
