"""hit-rate-drop: users' hit rate fell, and a replayed prompt shows that the server is the cause."""

from typing import NamedTuple

from specwatch.checks.evidence import Evidence
from specwatch.checks.reasoning.grids import missing_grid
from specwatch.checks.users import RECENT_SECONDS
from specwatch.model.result import Need, Result, State, skipped, unknown
from specwatch.model.settings import Thresholds
from specwatch_probes.metrics.counters import Counters
from specwatch_probes.prompts.noise import NoisePrompt

ENOUGH_REQUESTS = 20
# A fall of fewer points than this is not worth a probe.
LEAST_FALL = 0.1
# A cache that cannot keep a prompt this long loses any conversation between its turns.
CANARY_SECONDS = 30
# A burst of requests can empty the cache once or twice.
LOSSES_IN_A_ROW = 4
LOSS_HOLDS_SECONDS = 900
MORE_ROOM = (
    "Give the KV cache more room (--gpu-memory-utilization, --kv-cache-dtype fp8 or KV offloading), lower "
    "--max-num-seqs, or add a replica and route requests by prefix."
)


class Canary(NamedTuple):
    """One probe, which either plants a prompt or replays the one that was planted."""

    at: float
    # Users', at the time.
    hit_rate: float | None
    planted: NoisePrompt | None = None
    # None too when a prompt did not hit even at once.
    survived: bool | None = None


def judge(evidence: Evidence) -> Result | Need:
    if evidence.prefix_caching is False:
        return skipped("Prefix caching is off.")
    recent, earlier = recent_traffic(evidence), evidence.users.usual("cache", evidence.now - RECENT_SECONDS)
    baseline_rate = evidence.baseline.measured.hit_rate if evidence.baseline else None
    rates = [
        rate
        for rate in (earlier.hit_rate if _is_enough(earlier) else None, baseline_rate)
        if rate is not None
    ]
    if not rates:
        return skipped("There is no earlier hit rate to compare with.")
    if not _is_enough(recent) or recent.hit_rate is None:
        return skipped("Too few requests to judge.")
    usual, now = max(rates), recent.hit_rate
    figures = {
        "hit_rate": round(now, 4),
        "usual_hit_rate": round(usual, 4),
        "preemptions": recent.preemptions,
    }
    # One heavy minute can pull down the figure for all of them.
    minutes = evidence.users.minutes_since(evidence.now - RECENT_SECONDS)
    best = max([now, *(minute.hit_rate or 0.0 for minute in minutes if _is_enough(minute))])
    if not fell(usual, best, evidence.thresholds):
        return Result("ok", f"Users' hit rate is {now:.0%}, against {usual:.0%} before.", figures)

    fall = f"Users' hit rate fell from {usual:.0%} to {now:.0%}"
    survived = _canary_survived(evidence, now)
    if survived is True:
        return Result("ok", f"{fall}, but a replayed prompt still hits: the traffic is new.", figures)
    if survived is False:
        evicted = f"{fall}, and cached prompts are evicted within {CANARY_SECONDS} s."
        return _finding("regressed", evicted, figures, recent)
    if isinstance(survived, Need) or survived.state != "skipped":
        return survived
    if is_full(recent):
        preempted = f"{fall} while {recent.preemptions:,} requests were preempted for lack of KV cache."
        return _finding("suspected", preempted, figures, recent)
    return skipped(f"{fall}, and only a replay can tell new traffic from a fault. {survived.summary}")


def recent_traffic(evidence: Evidence) -> Counters:
    """The last few minutes, or all of an input that has no times."""
    since, users = evidence.now - RECENT_SECONDS, evidence.users
    recent, watched = users.since(since), evidence.live and users.seconds is not None
    return (
        recent if watched or _is_enough(recent) or _is_enough(users.usual("cache", since)) else users.pooled
    )


def fell(before: float, now: float, thresholds: Thresholds) -> bool:
    return before - now >= max(LEAST_FALL, before * thresholds.hit_rate_loss)


def is_full(traffic: Counters) -> bool:
    return traffic.preemptions * 20 >= max(traffic.requests, 1)


def _is_enough(traffic: Counters) -> bool:
    return max(traffic.requests, traffic.first_tokens) >= ENOUGH_REQUESTS and traffic.prompt_tokens > 0


def _canary_survived(evidence: Evidence, hit_rate: float) -> bool | Result | Need:
    if missing := missing_grid(evidence):
        return missing
    engine = evidence.engines[0]
    canaries: list[Canary] = evidence.measured("canary", engine)
    survivals, losses, needed = 0, 0, 1
    for each in canaries:
        if each.survived:
            # If a prompt stayed cached while the rate was already this low, eviction is not why it is low.
            survivals, losses = survivals + (not fell(each.hit_rate or 0.0, hit_rate, evidence.thresholds)), 0
        elif each.survived is False and (losses := losses + 1) >= LOSSES_IN_A_ROW:
            # One can outlive a lull in the traffic, so it takes as many to clear a finding as to raise it.
            survivals, needed = 0, LOSSES_IN_A_ROW
    if survivals >= needed:
        return True
    fresh = [
        each.survived for each in canaries if not each.planted and each.at > evidence.now - LOSS_HOLDS_SECONDS
    ]
    if not evidence.grids[engine].alignment or fresh[-2:] == [None, None]:
        return unknown("Users' hit rate fell, and no replay could be shown to hit.")
    if fresh[-LOSSES_IN_A_ROW:] == [False] * LOSSES_IN_A_ROW:
        return False
    if fresh[-1:] == [None] and evidence.store.latest["grid", engine].at <= canaries[-1].at:
        # Replays used to hit and no longer do.
        return Need("grid", engine, afresh=True)
    ripe_at = canaries[-1].at + CANARY_SECONDS if canaries and canaries[-1].planted else 0.0
    return evidence.refusal("canary") or Need("canary", engine, not_before=ripe_at)


def _finding(state: State, summary: str, figures: dict[str, float], recent: Counters) -> Result:
    lost = figures["usual_hit_rate"] - figures["hit_rate"]
    per_request = lost * recent.prompt_tokens / max(recent.requests, recent.first_tokens)
    return Result(
        state,
        summary,
        figures,
        cost=f"{100 * lost:.0f} points of hit rate, or {per_request:,.0f} more tokens computed per request.",
        cause="The KV cache is too small for this load, so blocks are evicted before they are used again.",
        remedy=MORE_ROOM,
        kind="eviction",
        severity=round(lost, 3),
    )
