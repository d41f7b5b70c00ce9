"""cache-miss and hit-rate-drop, for one process of a deployment."""

from dataclasses import replace

from specwatch.audit.comparison import LEAST_CELLS
from specwatch.audit.deployment import Deployment, undecided
from specwatch.audit.tracks import HIT_RATE, Track, lowest_stretch, middle
from specwatch.checks.cache_miss import turned_off
from specwatch.checks.hit_rate_drop import MORE_ROOM, fell, is_full
from specwatch.model.result import Result, skipped
from specwatch_probes.metrics.counters import Counters
from specwatch_probes.prometheus.processes import Process

NO_HITS = 0.005


def judge(process: Process, deployment: Deployment) -> dict[str, Result]:
    if process.config.get("enable_prefix_caching") == "False":
        off = skipped("Prefix caching is off.")
        return {"cache-miss": _turned_off(process, deployment) or off, "hit-rate-drop": off}
    track = deployment.caching.tracks.get(process)
    traffic = process.total(process.first, process.last)
    if "cached_tokens" not in process.gains:
        return dict.fromkeys(("cache-miss", "hit-rate-drop"), skipped("Its hits are not counted."))
    at = track.lasts[-1] * deployment.step if track else None
    if traffic.cached_tokens:
        hits = Result("ok", f"Users' prompts hit: {traffic.hit_rate:.1%} of their tokens.", measured_at=at)
    else:
        hits = Result(
            "unknown", "No prompt hit, and only a replay can tell a fault from prompts that differ."
        )
    if track is None:
        return {"cache-miss": hits, "hit-rate-drop": skipped("Too few requests since the cache was warm.")}
    drop = _against_peers(process, deployment) or _against_its_past(track, deployment)
    if drop and drop.kind == "never-hits":
        return {"cache-miss": drop, "hit-rate-drop": skipped("cache-miss explains it.")}
    if drop and drop.evidence.get("hit_rate", 1) < NO_HITS:
        hits = Result("unknown", drop.summary)
    steady = Result("ok", "Users' hit rate has not fallen behind its peers' or its own past.", measured_at=at)
    return {"cache-miss": hits, "hit-rate-drop": drop or steady}


def _turned_off(process: Process, deployment: Deployment) -> Result | None:
    earlier = (each for each in deployment.processes if each.first < process.first)
    if not any(each.config.get("enable_prefix_caching") == "True" for each in earlier):
        return None
    finding = replace(
        turned_off(),
        summary="Prefix caching is off, and it was on in the pods before it.",
        remedy="Pass --enable-prefix-caching, unless it is meant to be off.",
    )
    return deployment.dated(finding, process, process.first, process.last, "Sure: vLLM says so.")


def _against_peers(process: Process, deployment: Deployment) -> Result | None:
    shortfall = deployment.caching.shortfalls.get(process)
    if not (shortfall and fell(shortfall.expected, shortfall.figure, deployment.thresholds)):
        return None
    traffic = process.total(shortfall.first, shortfall.last)
    dead = shortfall.figure < NO_HITS
    if doubt := undecided(shortfall, f"Users' hit rate is {shortfall.figure:.0%}", ".0%"):
        return replace(doubt, evidence={"hit_rate": shortfall.figure})
    finding = deployment.short(_fall(shortfall.expected, shortfall.figure, traffic), shortfall, ".0%")
    if dead and shortfall.peers >= 2 and not shortfall.rollout:
        sureness = {"confidence": "Sure: no routing leaves one pod without a single hit."}
        return replace(finding, state="regressed", evidence=finding.evidence | sureness)
    return finding


def _against_its_past(track: Track, deployment: Deployment) -> Result | None:
    """A fall that its peers share, or that has none to be held against."""
    process, rates = track.process, [HIT_RATE.of(value) for value in track.values]
    now = middle(rates[-LEAST_CELLS:]) or 0.0
    usual = sorted(rates)[len(rates) * 9 // 10]
    if not fell(usual, now, deployment.thresholds):
        return None
    low = lowest_stretch(rates, (usual + now) / 2)
    if len(rates) - low.stop >= LEAST_CELLS:
        low = slice(next(n for n in reversed(range(len(rates))) if rates[n] > (usual + now) / 2) + 1, None)
    before, now = middle(rates[: low.start]), middle(rates[low.start :]) or 0.0
    if len(rates) - low.start < LEAST_CELLS or not (before and fell(before, now, deployment.thresholds)):
        return None
    first = track.firsts[low.start]
    traffic, earlier = process.total(first, process.last), process.total(process.first, first - 1)
    alone = middle(track.plain[low.start :]) is None
    if (is_full(traffic) and not is_full(earlier)) or (alone and now < NO_HITS):
        finding = replace(_fall(before, now, traffic), state="suspected")
        return deployment.dated(
            finding, process, first, process.last, "Possible: new traffic can do this too."
        )
    stated, figures = f"Users' hit rate fell from {before:.0%} to {now:.0%}", {"hit_rate": round(now, 4)}
    if alone:
        return Result("unknown", f"{stated}, and only a replay can tell new traffic from a fault.", figures)
    at = track.lasts[-1] * deployment.step
    return Result("ok", f"{stated} with its peers' and with no restart: traffic.", figures, measured_at=at)


def _fall(before: float, now: float, traffic: Counters) -> Result:
    cost = f"{100 * (before - now):.0f} points of hit rate"
    if traffic.requests:
        extra = (before - now) * traffic.prompt_tokens / traffic.requests
        cost += f", or {extra:,.0f} more tokens computed per request"
    summary = f"Users' hit rate is {now:.0%}, where {before:.0%} is due."
    if is_full(traffic):
        kind = "eviction"
        cause = f"The KV cache is too small for this load: {traffic.preemptions:,} requests were preempted."
        remedy = MORE_ROOM
    elif now < NO_HITS:
        kind, summary = (
            "never-hits",
            f"The cache has stopped hitting, where a hit rate of {before:.0%} is due.",
        )
        cause = "One cache group keeps no block that can be matched, or the groups' common block is too long."
        remedy = "Undo the last change of version or of the cache's flags. With none, restart vLLM."
    else:
        kind = "below-peers"
        cause = "Its cache is smaller or keeps fewer boundaries, or the router sends it other prompts."
        remedy = "Compare its flags and KV cache size with a peer's, then the router's settings."
    return Result(
        "regressed",
        summary,
        {"hit_rate": round(now, 4), "usual_hit_rate": round(before, 4)},
        cost=f"{cost}.",
        cause=cause,
        remedy=remedy,
        kind=kind,
        severity=round(before - now, 3),
    )
