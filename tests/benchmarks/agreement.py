"""Whether the monitor reaches the same verdicts over HTTP as straight on the simulator."""

import asyncio
from dataclasses import replace
from itertools import zip_longest

from specwatch.simulator import Group, Profile, Realistic, Simulator, WeakDrafter
from tests.benchmarks.servers import hybrid
from tests.benchmarks.table import Table
from tests.benchmarks.watching import HOUR, over_http, watching
from tests.support import virtual_time
from tests.support.direct import DirectClient

SOUND = Profile(groups=hybrid(384), traffic=Realistic(), accept_wobble=0.03, greedy_varies=True)
BLOWN_UP = replace(SOUND, groups=hybrid(384, Group(1152, "window")))


def verdicts(connect, seconds, seed=1):
    """Every change of verdict, to the second, through a collapse, a recovery and a blow-up."""

    async def run():
        simulator = Simulator(SOUND, seed)
        events = (
            lambda: simulator.set_faults(WeakDrafter(1.47)),
            simulator.set_faults,
            lambda: simulator.restart(BLOWN_UP),
            lambda: simulator.restart(SOUND),
        )
        # Never at the very moment of a scrape, where the order of two timers would decide.
        scene = seconds / (len(events) + 1) + 0.123
        async with watching(simulator, seed, connect) as monitor:
            for event in events:
                await asyncio.sleep(scene)
                event()
            await asyncio.sleep(scene)
        return [(round(each.at), each.check, each.state, each.kind) for each in monitor.changes]

    return virtual_time.run(run())


def agreement(sizes):
    direct, http = (verdicts(each, sizes.hours_over_http * HOUR) for each in (DirectClient, over_http))
    differing = [pair for pair in zip_longest(direct, http) if pair[0] != pair[1]]
    table = Table(
        "Over HTTP and direct",
        "The other simulated sections reach the simulator without HTTP. Here one server goes through a "
        "collapse, a recovery, a blow-up and two restarts, once each way.",
        simulated=True,
    )
    table.add(
        f"Changes of verdict in {sizes.hours_over_http} hours",
        f"{len(direct)} direct, {len(http)} over HTTP, {len(differing)} differ",
        target="The same for a day",
        met=not differing,
        undersized=sizes.hours_over_http < 24,
    )
    table.notes += [f"The first difference: {one} direct, {other} over HTTP" for one, other in differing[:1]]
    return table
