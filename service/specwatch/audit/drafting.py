"""accept-collapse and accept-regression, for one process of a deployment."""

from dataclasses import replace
from math import exp, log

from specwatch.audit.comparison import LEAST_CELLS
from specwatch.audit.deployment import BLIND, Deployment, undecided
from specwatch.audit.tracks import lowest_stretch, middle
from specwatch.checks.accept_regression import speculation_gone
from specwatch.checks.causes.ranking import explained
from specwatch.checks.reasoning.traffic import NOTHING_ACCEPTED, judge_traffic
from specwatch.model.result import Result, skipped
from specwatch_probes.prometheus.processes import Process

# Within this factor of its peers, a pod shares their traffic's fate.
WITH_PEERS = 1.2
# A collapse that ends by itself sooner than this is a burst of traffic.
LASTING_SECONDS = 3600


def judge(process: Process, deployment: Deployment) -> dict[str, Result]:
    if "drafts" not in process.gains or not process.k:
        absent = skipped("The server does not speculate.")
        if "drafts" in process.gains:
            absent = Result("unknown", "No drafts were counted: the pod is idle.")
        return {"accept-collapse": absent, "accept-regression": _gone(process, deployment) or absent}
    collapse = _collapse(process, deployment)
    if collapse.is_finding and not collapse.evidence["ended"]:
        return {"accept-collapse": collapse, "accept-regression": skipped("accept-collapse explains it.")}
    regression = _regression(process, deployment)
    if collapse.is_finding and regression.is_finding and regression.evidence["ended"]:
        regression = skipped("accept-collapse explains it.")
    return {"accept-collapse": collapse, "accept-regression": regression}


def _collapse(process: Process, deployment: Deployment) -> Result:
    assert process.k
    thresholds, drafting = deployment.thresholds, deployment.drafting
    track, first, last = drafting.tracks.get(process), process.first, process.last
    cells = slice(None)
    if track and len(track.values) >= LEAST_CELLS:
        low = lowest_stretch(track.values, log(thresholds.weak_accept_length))
        if (
            shortfall := drafting.shortfalls.get(process)
        ) and shortfall.figure < thresholds.weak_accept_length:
            low = track.cells(shortfall.first, shortfall.last)
        ends = len(track.values) - low.stop >= LEAST_CELLS
        seconds = (track.lasts[low.stop - 1] - track.firsts[low.start]) * deployment.step
        if low.stop - low.start >= LEAST_CELLS and (not ends or seconds >= LASTING_SECONDS):
            cells = low
            first = track.firsts[low.start] if low.start >= LEAST_CELLS else first
            last = track.lasts[low.stop - 1] if ends else last
    traffic = process.total(first, last)
    result = judge_traffic(traffic, process.k, thresholds)
    length = traffic.accept_length
    if not (result.is_finding and length):
        return replace(result, measured_at=_latest_draft(process, deployment))

    above_peers = middle(track.plain[cells]) if track else _above_peers(process, length, deployment)
    rollout = drafting.rollouts.losses.get(track) if track else None
    with_peers = above_peers is not None and above_peers > -log(WITH_PEERS)
    if not rollout:
        if with_peers and drafting.highest > thresholds.weak_accept_length:
            shared = (
                f"Users' accept length fell to {length:.2f} with its peers' and with no restart: traffic."
            )
            if last < process.last:
                return Result(
                    "ok", f"{shared} It has recovered.", measured_at=_latest_draft(process, deployment)
                )
            return Result("unknown", f"{shared} Only a probe can judge a drafter under it.")
        if above_peers is None and last < process.last and length >= NOTHING_ACCEPTED:
            return Result("ok", f"Users' accept length was {length:.2f} for a while, and has recovered.")
    of_peers = None if above_peers is None else length / exp(above_peers)
    peers = f" Its peers had {of_peers:.2f} at the same time." if of_peers else ""
    result = replace(
        result,
        summary=result.summary + peers,
        evidence=result.evidence
        | {"of_peers": of_peers and round(of_peers, 3), "rollout_began": rollout.began if rollout else None},
    )
    sure = result.state == "regressed"
    sureness = "Sure: a live drafter does better." if sure else "Possible: hard traffic can do this too."
    case = replace(deployment.case("collapse", process, first), first_rate=traffic.accepted / traffic.drafts)
    return deployment.dated(explained(result, case), process, first, last, sureness)


def _above_peers(process: Process, length: float, deployment: Deployment) -> float | None:
    """For a process with too little traffic for a cell."""
    others = (each.total(process.first, process.last) for each in deployment.processes if each is not process)
    usual = middle(each.accept_length for each in others if each.accept_length)
    return log(length / usual) if usual else None


def _latest_draft(process: Process, deployment: Deployment) -> float | None:
    if track := deployment.drafting.tracks.get(process):
        return track.lasts[-1] * deployment.step
    busy = [step for step, drafts in zip(process.steps, process.gains["drafts"], strict=True) if drafts]
    return busy[-1] * deployment.step if busy else None


def _regression(process: Process, deployment: Deployment) -> Result:
    drafting = deployment.drafting
    if (track := drafting.tracks.get(process)) is None:
        return Result("unknown", "Too few requests to compare with other pods.")
    if shortfall := drafting.shortfalls.get(process):
        now, before = shortfall.figure, shortfall.expected
        if doubt := undecided(shortfall, f"Users' accept length is {now:.2f}", ".2f"):
            return doubt
        finding = Result(
            "regressed",
            f"Users' accept length is {1 - now / before:.0%} too low: {now:.2f}, where {before:.2f} is due.",
            {"command": deployment.against_a_peer(process, drafting)},
            cost=f"About {before - now:.2f} tokens lost per step, so answers take {before / now - 1:.0%} "
            "more steps.",
            kind="rollout" if shortfall.rollout and shortfall.rollout.members > 1 else "below-peers",
            severity=round(1 - now / before, 3),
        )
        finding = explained(finding, deployment.case("regression", process, shortfall.first))
        step = (
            "Roll the deployment back."
            if finding.kind == "rollout"
            else "Compare its image, flags and GPU with a peer's."
        )
        return deployment.short(replace(finding, remedy=f"{step} {finding.remedy}"), shortfall, ".2f")
    if loss := drafting.rollouts.doubts.get(track):
        fall = f"Users' accept length fell by {1 - exp(-loss):.0%} when it started"
        return Result("unknown", f"{fall}, which so few pods and scrapes cannot tell from noise.")
    at = track.lasts[-1] * deployment.step
    if (standing := drafting.standing(process)) is None:
        if track in drafting.rollouts.compared:
            return Result("ok", "Users' accept length did not fall at its last restart.", measured_at=at)
        return skipped("It has no peer, and no restart in the period, to compare with.")
    if (seen := drafting.smallest_seen(process)) > BLIND or len(track.values) < LEAST_CELLS:
        return Result("unknown", "Its traffic is too thin or too uneven to compare with its peers'.")
    return Result(
        "ok",
        f"Users' accept length is {exp(standing) - 1:+.0%} from its peers'. A lasting loss of {seen:.0%} "
        "would have been seen.",
        {"above_peers": round(exp(standing) - 1, 3), "smallest_loss_seen": round(seen, 3)},
        measured_at=at,
    )


def _gone(process: Process, deployment: Deployment) -> Result | None:
    """Prefill pods never speculate, so it counts only where every pod once did."""
    if "drafts" in process.gains or not sum(process.gains.get("generated", ())):
        return None
    founders = [each for each in deployment.processes if each.first <= deployment.processes[0].first]
    if not all("drafts" in each.gains for each in founders):
        return None
    finding = speculation_gone(founders[0].total(founders[0].first, founders[0].last).accept_length)
    finding = replace(
        finding,
        summary="Speculation has gone: the pods before it had a drafter, and it has none.",
        remedy="Restore --speculative-config, unless it is meant to be off.",
    )
    return deployment.dated(finding, process, process.first, process.last, "Sure: its series are gone.")
