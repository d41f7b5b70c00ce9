"""When a check against the baseline needs another round of fixed prompts."""

from specwatch.checks.evidence import Evidence
from specwatch.checks.noise import MOST_ROUNDS
from specwatch.checks.reasoning.rounds import ran_alone, repeats
from specwatch.checks.trend import ROUNDS_TO_CONFIRM, Trend
from specwatch.model.result import Need, Result

MOST_BASELINE_SECONDS = 120.0


def next_round(evidence: Evidence, series: str) -> Need | Result | None:
    """Or the reason why not even one can be had."""
    assert evidence.track
    engine, trend = evidence.engines[0], evidence.track.trend(series)
    rounds = evidence.store.fresh(("fixed", engine), evidence.now)
    if not rounds:
        return evidence.refusal("fixed") or Need("fixed", engine)
    # The load can spoil a round, and may have passed by the next.
    used_at = evidence.track.points(series)[-1].at if trend else 0.0
    spoiled = sum(each.at > used_at + 1 for each in rounds)
    wanted = spoiled < ROUNDS_TO_CONFIRM and (trend.wants_more if trend else True)
    return Need("fixed", engine) if wanted and not evidence.refusal("fixed") else None


def could_show(evidence: Evidence, series: str) -> bool:
    """Whether the series could use any round that still holds. If so, the result is as old as that one."""
    assert evidence.track
    topic, points = ("fixed", evidence.engines[0]), evidence.track.points(series)
    used = [
        each for each in evidence.store.fresh(topic, evidence.now) if points and each.at <= points[-1].at + 1
    ]
    if used:
        evidence.store.shown[topic] = used[-1]
    return bool(used)


def when_it_began(trend: Trend) -> str:
    if trend.with_restart or trend.state == "regressed":
        return ""
    return " It did not come with a restart, and has not yet outlasted what noise could do here."


def onset(trend: Trend) -> dict[str, bool]:
    """For the case. The first rounds of a process can pass before they add up to a loss."""
    return {"began_while_running": False} if trend.with_restart else {}


def wants_baseline_rounds(evidence: Evidence) -> bool:
    """Whether more rounds would make a sharper baseline at a fair price."""
    rounds = evidence.rounds
    together = [each for each in rounds if not ran_alone(each)]
    seconds = sum(
        (sum if ran_alone(each) else max)(
            run.max_tokens * (run.seconds_per_token or 0) for run in each.values()
        )
        for each in rounds
    )
    # Where the text repeats, a few rounds still show how the time of a step wavers.
    most = ROUNDS_TO_CONFIRM if repeats(together or rounds[1:]) and len(rounds) > 2 else MOST_ROUNDS
    return len(rounds) < 2 or (len(rounds) < most and seconds < MOST_BASELINE_SECONDS)
