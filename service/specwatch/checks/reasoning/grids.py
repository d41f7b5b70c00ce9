"""When the hit grid can be measured, and what a search that found no hit shows."""

from specwatch.checks.evidence import Evidence
from specwatch.model.result import Need, Result, skipped
from specwatch_probes.prompts.alignment import Grid


def missing_grid(evidence: Evidence) -> Result | Need | None:
    """None once every engine's grid has been probed."""
    if evidence.prefix_caching is False:
        return skipped("Prefix caching is off.")
    if evidence.scrape and not evidence.scrape.counts_hits:
        return skipped("This engine does not count cache hits.")
    for engine in evidence.engines:
        if engine not in evidence.grids:
            return evidence.refusal("grid") or Need("grid", engine)
    return None


def cannot_be_probed(refusal: Result) -> bool:
    """Then users' own hits are all the proof that there can be."""
    return refusal.state == "skipped" or bool(refusal.evidence.get("always_queueing"))


def replay_was_faster(grid: Grid) -> bool:
    """On Ascend the counter can stay 0 while caching works, and only the first token's time shows it."""
    if grid.cold_seconds is None or grid.replay_seconds is None:
        return False
    return grid.replay_seconds < min(grid.cold_seconds * 0.4, grid.cold_seconds - 0.01)
