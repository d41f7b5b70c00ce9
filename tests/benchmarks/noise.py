"""Healthy servers under several kinds of noise, and the smallest loss that is seen under each."""

import asyncio
from dataclasses import replace
from functools import partial

from specwatch.model.settings import Budgets
from specwatch.simulator import AcceptLoss, Simulator
from tests.benchmarks.healthy import live, seeds
from tests.benchmarks.servers import MODEL_DRAFTERS, healthy_profile
from tests.benchmarks.table import Table
from tests.benchmarks.watching import DAY, HOUR, seconds_in, watching
from tests.support import virtual_time

# The deviation of a factor on accept length and of one on a step's time, how long each lasts, and its shape.
KINDS = {
    "None": (0.0, 10, "normal"),
    "10%, for seconds": (0.1, 10, "normal"),
    "8%, for 10 minutes": (0.08, 600, "normal"),
    "5%, drifting over hours": (0.05, 3 * HOUR, "drifting"),
    "5%, heavy-tailed, for a minute": (0.05, 60, "heavy-tailed"),
    "5%, following the load": (0.05, 10, "follows the load"),
}
LOSSES = (0.08, 0.1, 0.15, 0.2, 0.3, 0.45)
DAYS_PER_SERVER = 5
# The rounds are the same at any pace of scraping, and this one takes a fraction of the time.
BUDGETS = Budgets(scrape_seconds=60)


def noisy(kind, seed):
    deviation, seconds, shape = KINDS[kind]
    noise = {
        "accept_wobble": deviation,
        "step_wobble": deviation,
        "wobble_seconds": seconds,
        "wobble_shape": shape,
    }
    return replace(healthy_profile(seed, MODEL_DRAFTERS), **noise)


def life(kind, seed):
    """Its verdicts while healthy, and the least loss that was then suspected, and regressed."""

    async def run():
        simulator, least = Simulator(noisy(kind, seed), seed), {}
        async with watching(simulator, seed, budgets=BUDGETS) as monitor:
            await live(simulator, seed, DAYS_PER_SERVER * DAY)
            changes = list(monitor.changes)
            for loss in LOSSES:
                simulator.restart(replace(simulator.profile, faults=(AcceptLoss(loss),)))
                await asyncio.sleep(HOUR / 3)
                results = monitor.inspection.results
                for state in {results[check].state for check in ("accept-regression", "accept-collapse")}:
                    least.setdefault(state, loss)
                if "regressed" in least:
                    break
        regressed = least.get("regressed", 1.0)
        return changes, min(least.get("suspected", 1.0), regressed), regressed

    return virtual_time.run(run())


def _shown(losses):
    half, most = sorted(losses)[len(losses) // 2], max(losses)
    return " and ".join(f"{each:.0%}" if each < 1 else f"over {LOSSES[-1]:.0%}" for each in (half, most))


def noise(sizes):
    servers = max(sizes.days // 10 // DAYS_PER_SERVER, 1)
    table = Table(
        "Noise",
        f"For each kind, {servers} healthy servers live {DAYS_PER_SERVER} days with a restart a day. "
        "Each then restarts with ever larger losses of accept length, for 20 minutes each. "
        "The least losses caught are for half of the servers, and for all.",
        simulated=True,
    )
    for kind in KINDS:
        chosen = seeds("held-out", servers)
        lives = sizes.map(partial(life, kind), chosen)
        verdicts, suspected, regressed = zip(*lives, strict=True)
        alarms = [
            (seed, each)
            for seed, changes in zip(chosen, verdicts, strict=True)
            for each in changes
            if each.state == "regressed"
        ]
        days = servers * DAYS_PER_SERVER
        doubt = (
            sum(seconds_in("suspected", changes, DAYS_PER_SERVER * DAY) for changes in verdicts) / days / DAY
        )
        caught = f"a loss is suspected from {_shown(suspected)}, and regressed from {_shown(regressed)}"
        figure = f"{len(alarms)} regressed in {days} days, and suspected {doubt:.1%} of the time; {caught}"
        table.add(kind, figure, target="None in 100", met=not alarms, undersized=days < 100)
        table.notes += [f"{kind}, seed {seed}, at {each.at:.0f} s: {each.summary}" for seed, each in alarms]
    return table
