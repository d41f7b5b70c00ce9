"""False alarms and time to detection, beside the best Prometheus rule."""

from collections import Counter
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from tests.benchmarks import healthy, rules
from tests.benchmarks.injections import (
    BLOWUP,
    COLLAPSE,
    HORIZON,
    LOSS_AT_RESTART,
    LOSS_WHILE_UP,
    rule_delays,
    watch_injection,
)
from tests.benchmarks.servers import describe, healthy_profile
from tests.benchmarks.sizes import FULL
from tests.benchmarks.table import Table, duration
from tests.benchmarks.watching import DAY, HOUR

DEADLINES = {COLLAPSE: HORIZON, LOSS_AT_RESTART: 300, LOSS_WHILE_UP: 2 * HOUR, BLOWUP: HORIZON}


class Peer(NamedTuple):
    rule: str
    # Both by set of seeds.
    delays: dict
    alarm_days: dict


@cache
def best_rule(sizes, injection, quiet_on=("tuning",)):
    """Of the rules with no more false alarms than specwatch on those sets, the best on the tuning seeds."""
    lows = {seed_set: healthy.rule_lows(sizes, seed_set) for seed_set in healthy.FIRST_SEEDS}
    allowed = sum(healthy.alarm_days(sizes, name) for name in quiet_on)
    thresholds = rules.highest_thresholds(np.concatenate([lows[name] for name in quiet_on]), allowed)
    run = partial(rule_delays, injection, thresholds)
    delays = {name: np.array(sizes.map(run, healthy.seeds(name, sizes.runs))) for name in lows}
    median, late = np.median(delays["tuning"], axis=0), (delays["tuning"] > DEADLINES[injection]).sum(axis=0)
    # The last key leads, and is the figure that the target names.
    best = np.lexsort((late, median) if injection == COLLAPSE else (median, late))[0]
    return Peer(
        rules.SHAPES[best].describe(thresholds[best]),
        {name: each[:, best] for name, each in delays.items()},
        {name: int((each[:, best] < thresholds[best]).sum()) for name, each in lows.items()},
    )


def false_alarms(sizes):
    table = Table(
        "False alarms",
        "The real monitor watches healthy servers of mixed versions, drafters, layouts and flags, under "
        "shifting traffic with bursts, idle nights and a restart a day. The peer is the best rule for a "
        "collapse.",
        simulated=True,
    )
    peer = best_rule(sizes, COLLAPSE)
    for seed_set in healthy.FIRST_SEEDS:
        lives = healthy.lives(sizes, seed_set)
        days = len(lives) * sizes.days_per_server
        regressed, suspected = (
            [(life.seed, change) for life in lives for change in life.turns_to(state)]
            for state in ("regressed", "suspected")
        )
        table.add(
            f"`regressed` in {days:,} server-days, {seed_set} seeds",
            f"{_by_check(regressed)}, on {healthy.alarm_days(sizes, seed_set)} days",
            f"on {peer.alarm_days[seed_set]} days",
            "None in 1,000",
            met=not regressed,
            undersized=days < FULL.days,
        )
        table.add(f"`suspected`, {seed_set} seeds", _by_check(suspected))
        unknown = sum(life.unknown_seconds for life in lives) / (days * DAY)
        down = sum(life.down_seconds for life in lives) / (days * DAY)
        table.add(
            f"Time with a check `unknown`, {seed_set} seeds", f"{unknown:.3%}; vLLM was down {down:.3%}"
        )
        # One note for each server and check, since an alarm tends to come back.
        firsts = {(seed, each.check, each.state): each for seed, each in reversed(regressed + suspected)}
        table.notes += [
            f"{state} {check}, seed {seed} ({describe(healthy_profile(seed))}), at {each.at:.0f} s: "
            + each.summary
            for (seed, check, state), each in reversed(firsts.items())
        ]
    table.notes.sort(key=lambda note: not note.startswith("regressed"))
    return table


def _by_check(alarms):
    counts = Counter(change.check for _, change in alarms)
    detail = ", ".join(f"{count} {check}" for check, count in counts.most_common())
    return f"{len(alarms)} ({detail})" if alarms else "0"


def latency(sizes):
    table = Table(
        "Time to detection",
        f"{sizes.runs} runs for each row, at 20 ms a step, with drafters other than n-gram. The fault comes "
        "1 to 4 hours in; after a restart the clock runs from the first answer. Half of the blow-ups have no "
        f"traffic. The peer is the best of {len(rules.SHAPES):,} rules on the tuning seeds, scraped every "
        f"{rules.SCRAPE_SECONDS} s. Never means not within {duration(HORIZON)}. A rule tuned on few "
        "healthy days fits them too well, so only the full size says much about it.",
        simulated=True,
    )
    misses = []
    for injection, deadline in DEADLINES.items():
        peer = best_rule(sizes, injection)
        table.notes.append(f"{injection.name}: the best rule is {peer.rule}.")
        for seed_set in healthy.FIRST_SEEDS:
            outcomes = sizes.map(partial(watch_injection, injection), healthy.seeds(seed_set, sizes.runs))
            wrong = [each for each in outcomes if injection == BLOWUP and each.grid != each.true_grid]
            ours = np.array([np.inf if each in wrong else each.seconds for each in outcomes])
            theirs = peer.delays[seed_set]
            peer_figure = f"{_spread(theirs, deadline)}; false alarms on {peer.alarm_days[seed_set]} days"
            what, small = f"{injection.name}, {seed_set} seeds", sizes.runs < FULL.runs
            target, met = _target(injection, ours)
            table.add(what, _spread(ours, deadline), peer_figure, target, met, small)
            if injection == COLLAPSE:
                _add_lead(table, sizes, seed_set, float(np.median(ours)))
            late = [each for each in outcomes if each.seconds > deadline or each in wrong]
            misses += [each.note(injection) for each in late]
    table.notes += misses
    return table


def _add_lead(table, sizes, seed_set, our_median):
    peer, what = best_rule(sizes, COLLAPSE), "Sooner than that rule"
    if peer.alarm_days[seed_set] > (our_alarms := healthy.alarm_days(sizes, seed_set)):
        # The target is set against a rule that is as quiet, and here the tuned one turned out not to be.
        tuned_median = float(np.median(peer.delays[seed_set]))
        figure = f"{tuned_median / our_median:.1f} times; false alarms on {our_alarms} days"
        table.add(f"{what}, which has more false alarms", figure, f"median {duration(tuned_median)}")
        peer = best_rule(sizes, COLLAPSE, tuple(healthy.FIRST_SEEDS))
        what = "Sooner than the best rule that is as quiet over both sets"
        table.notes.append(f"{COLLAPSE.name}: the best rule that is as quiet over both sets is {peer.rule}.")
    their_median = float(np.median(peer.delays[seed_set]))
    lead, small = their_median / our_median, sizes.runs < FULL.runs or sizes.days < FULL.days
    table.add(what, f"{lead:.1f} times", f"median {duration(their_median)}", "10 times", lead >= 10, small)


def _target(injection, delays):
    if injection == COLLAPSE:
        return "A median of 15 s", bool(np.median(delays) <= 15)
    in_time = np.mean(delays <= DEADLINES[injection])
    if injection == BLOWUP:
        return "Every run, with the exact grid", bool(in_time == 1)
    return f"95% within {duration(DEADLINES[injection])}", bool(in_time >= 0.95)


def _spread(delays, deadline):
    in_time = f"{np.sum(delays <= deadline)} of {len(delays)} within {duration(deadline)}"
    return f"{in_time}; median {duration(np.median(delays))}, slowest {duration(delays.max())}"
