"""When a server must get no probes, or none of some kind."""

import asyncio
import re
from collections.abc import Collection

from specwatch.checks.crash import may_crash_on_partial_hit
from specwatch.checks.evidence import Evidence
from specwatch.engine.probes import PROBES
from specwatch.model.result import ProbeKind, Result, skipped, unknown
from specwatch.model.settings import ServerSettings
from specwatch_probes.client.protocol import Client

# Connectors by their names. LMCache can do either, so its traffic decides.
_TRANSFERS = re.compile(r"Nixl|MoRIIO|P2p|Mooncake(?!Store)|DecodeBench|LLMDataDist", re.IGNORECASE)
_OFFLOADS = re.compile(r"Offload|Store|FlexKV|HF3FS|SharedStorage|^ExampleConnector$", re.IGNORECASE)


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
    if evidence.scrape.is_federated:
        return skipped("The page holds several pods, and probes need the URL of one.")
    if not evidence.scrape.awake:
        return unknown("The engine is asleep, and a request could crash it.")
    if settings.risky:
        return None
    if may_crash_on_partial_hit(evidence):
        return skipped(f"A probe can crash vLLM {evidence.version}; --risky sends them anyway.")
    if _may_be_half_of_a_pair(evidence) and not settings.endpoint.probe_address:
        return skipped(
            "The server has a KV connector, and half of a prefill/decode pair can die on a direct request; "
            "set `probe_url` to the pair's proxy, or pass --risky."
        )
    return None


def _may_be_half_of_a_pair(evidence: Evidence) -> bool:
    assert evidence.scrape
    log, connector, totals = evidence.log, evidence.scrape.connector, evidence.scrape.counters()
    names = set(log.connector_names) - {"MultiConnector"}
    if (
        connector == "transfers"
        or log.connector_role in ("kv_producer", "kv_consumer")
        or any(map(_TRANSFERS.search, names))
    ):
        return True
    if (
        not (connector or log.kv_connector)
        or connector == "offloads"
        or (names and all(map(_OFFLOADS.search, names)))
    ):
        return False
    # A prefill half writes one token for each request, and a decode half computes next to no prompt.
    missed = totals.prompt_tokens - totals.cached_tokens
    is_whole = totals.generated > 2 * totals.requests and totals.external_tokens < 0.8 * missed
    return not (totals.requests and is_whole)


async def seems_down(client: Client) -> bool:
    """After a request failed. The API server can outlive its engine by a moment."""
    for pause in (0.0, 0.5, 1.0):
        await asyncio.sleep(pause)
        healthy = await client.is_healthy()
    return not healthy
