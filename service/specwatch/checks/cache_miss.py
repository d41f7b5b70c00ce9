"""cache-miss: caching is on and a replay never hits, or what the baseline reused is computed again."""

from specwatch.checks.evidence import Evidence
from specwatch.checks.hit_rate_drop import ENOUGH_REQUESTS
from specwatch.checks.reasoning.grids import cannot_be_probed, missing_grid, replay_was_faster
from specwatch.checks.reasoning.traffic import engine_name
from specwatch.layout.versions import MAMBA_CACHE_MODE, NO_MAMBA_CACHE_MODE
from specwatch.model.result import Need, Result, unknown
from specwatch_probes.prompts.alignment import Grid
from specwatch_probes.prompts.reuse import Reuse, Way

_WAYS: dict[Way, str] = {
    "second-send": "on a second send",
    "new-ending": "with a new ending",
    "follow-up": "on a follow-up turn",
}


def judge(evidence: Evidence) -> Result | Need:
    if evidence.prefix_caching is False and evidence.baseline and evidence.baseline.server.prefix_caching:
        return turned_off()
    for engine, grid in evidence.grids.items():
        if grid.provably_missed and not replay_was_faster(grid):
            return _never_hits(evidence, grid, engine)
    missing = missing_grid(evidence)
    if isinstance(missing, Result) and cannot_be_probed(missing) and evidence.hit_rate:
        users = evidence.users.by_engine.items()
        if idle := [rank for rank, each in users if each.requests >= ENOUGH_REQUESTS and each.hit_rate == 0]:
            named = ", ".join(map(engine_name, idle))
            return unknown(f"No prompt has hit on {named}, and only a replay could tell why.")
        return Result("ok", f"Users' prompts hit the cache: {evidence.hit_rate:.1%} of their tokens.")
    if missing:
        return missing
    first = evidence.grids[evidence.engines[0]]
    if first.alignment:
        return _judge_reuse(evidence)
    if replay_was_faster(first):
        return Result(
            "ok",
            f"No hit is counted, but a replay's first token came in {first.replay_seconds:.2f} s against "
            f"{first.cold_seconds:.2f} s: the cache works, and its counter does not.",
        )
    return Result("ok", "Users' prompts hit the cache, and their traffic hid whether the probe did.")


def _judge_reuse(evidence: Evidence) -> Result | Need:
    before = evidence.baseline.probes.reuse if evidence.baseline else None
    if not evidence.reuses:
        refusal = evidence.refusal("reuse")
        # The grid's own hit has answered the check, unless there is a baseline to hold the rest against.
        if refusal is None or (before and not cannot_be_probed(refusal)):
            return Need("reuse", evidence.engines[0])
    latest = evidence.reuses[-1] if evidence.reuses else None
    if latest is None:
        return Result("ok", "A replay hits the cache.")
    figures = {"prompt_tokens": latest.prompt_tokens, "reused": {way: _shown(latest, way) for way in _WAYS}}
    if before and (lost := _lost(before, latest)):
        # Once may be an eviction.
        if len(evidence.reuses) < 2 or not _lost(before, evidence.reuses[-2]):
            return (
                Need("reuse", evidence.engines[0])
                if len(evidence.reuses) < 4
                else unknown(
                    "Reuse comes and goes from one probe to the next, as when the cache is nearly full."
                )
            )
        extra = max(before.hits[way].least - latest.hits[way].most for way in lost)
        return Result(
            "regressed",
            f"A prompt of {latest.prompt_tokens:,} tokens is computed again "
            f"{' and '.join(_WAYS[way] for way in lost)}, where the baseline reused it.",
            figures | {"lost": lost},
            cost=f"{extra:,} more tokens computed for such a request, and more for longer ones.",
            cause="vLLM now keeps mamba states or window blocks at fewer boundaries, or drops the last "
            "matching block for an EAGLE-type drafter.",
            remedy="Compare the version, and the flags for blocks and mamba states, with the baseline's. "
            "If the change is intended, run `specwatch baseline --accept`.",
            kind=lost[0],
            severity=len(lost),
            faults=tuple(lost),
        )
    reused = [f"{tokens:,} {_WAYS[way]}" for way in _WAYS if (tokens := _shown(latest, way)) is not None]
    detail = f" Reused of {latest.prompt_tokens:,} tokens: {', '.join(reused)}." if reused else ""
    if hidden := [_WAYS[way] for way, hit in latest.hits.items() if hit.hidden]:
        detail += f" Users' traffic hid whether a prompt is reused {' or '.join(hidden)}."
    when = "" if latest.hits["second-send"].most else ", but only after it has been sent twice"
    return Result("ok", f"A replay hits the cache{when}.{detail}", figures)


def _shown(reuse: Reuse, way: Way) -> int | None:
    least, most = reuse.hits[way]
    return least if least == most else None


def _lost(before: Reuse, now: Reuse | None) -> list[Way]:
    if now is None or now.prompt_tokens != before.prompt_tokens:
        return []
    return [way for way, hit in before.hits.items() if hit.least and now.hits[way].most * 2 <= hit.least]


def _never_hits(evidence: Evidence, grid: Grid, engine: str | None) -> Result:
    where = f" on engine {engine}" if engine is not None else ""
    summary = (
        f"Prefix caching is on, yet no replay of up to {grid.longest_tried:,} tokens hit{where}, "
        "and none came back sooner."
    )
    used_to_hit_at = evidence.baseline.measured.hit_alignment if evidence.baseline else None
    certain = grid.reached_limit or bool(used_to_hit_at and 2 * used_to_hit_at < (grid.longest_tried or 0))
    if not certain:
        summary += " An alignment longer than that would look the same; the log would tell."
    remedy = "Check that the model and the attention backend support prefix caching on this version"
    has_modes = evidence.release and MAMBA_CACHE_MODE <= evidence.release[:2] < NO_MAMBA_CACHE_MODE
    if evidence.has_mamba is not False and has_modes:
        remedy += "; for a model with mamba layers, pass --mamba-cache-mode align"
    return Result(
        "regressed" if certain else "suspected",
        summary,
        {
            "longest_prompt_tokens": grid.longest_tried,
            "cold_seconds": grid.cold_seconds,
            "replay_seconds": grid.replay_seconds,
            "engine": engine,
        },
        cost="Every prompt is computed in full, however often it has been sent.",
        cause="One cache group never keeps a block that can be matched, such as a mamba group whose block "
        "is the whole context, or the groups' common block is longer than any prompt.",
        remedy=f"{remedy}. `specwatch plan` shows where hits should land.",
        kind="never-hits",
        severity=len(_WAYS) + 1,
    )


def turned_off() -> Result:
    return Result(
        "regressed",
        "Prefix caching is off, and it was on in the baseline.",
        cost="Every prompt is computed in full, however often it has been sent.",
        cause="The flag was dropped, or this version leaves caching off for this kind of model.",
        remedy="Pass --enable-prefix-caching. If it is meant to be off, run `specwatch baseline --accept`.",
        kind="turned-off",
        severity=len(_WAYS) + 1,
    )
