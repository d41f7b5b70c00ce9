"""What the probes take from users over a simulated day."""

from specwatch.simulator import Simulator
from tests.benchmarks.healthy import live, seeds
from tests.benchmarks.servers import describe, healthy_profile
from tests.benchmarks.table import Table
from tests.benchmarks.watching import DAY, watching
from tests.support import virtual_time


def _day_with_and_without(seed):
    async def alone():
        simulator = Simulator(healthy_profile(seed), seed)
        await live(simulator, seed, DAY)
        return simulator.users_totals().generation_tokens

    async def watched():
        simulator = Simulator(healthy_profile(seed), seed)
        async with watching(simulator, seed):
            await live(simulator, seed, DAY)
        return simulator.users_totals().generation_tokens, simulator.api_totals.seconds_in_flight

    tokens, seconds_in_flight = virtual_time.run(watched())
    return tokens / virtual_time.run(alone()) - 1, seconds_in_flight / DAY


def throughput(sizes):
    servers = seeds("held-out", sizes.throughput_servers)
    changes, in_flight = zip(*sizes.map(_day_with_and_without, servers), strict=True)
    table = Table(
        "Users' throughput beside `serve`",
        f"{len(servers)} servers live the same day with the monitor and without. In the simulator a probe "
        "lengthens each step as one more request does, and its prefill takes its time from the users.",
        simulated=True,
    )
    table.add(
        "Users' output tokens",
        f"mean {sum(changes) / len(changes):+.2%}, worst {min(changes):+.2%}",
        "the same load alone",
        "Within 1%",
        met=min(changes) >= -0.01,
    )
    table.add(
        "Time with a probe in flight, first rounds included",
        f"mean {sum(in_flight) / len(in_flight):.2%}, worst {max(in_flight):.2%}",
    )
    table.notes += [
        f"Seed {seed} ({describe(healthy_profile(seed))}): {change:+.2%}"
        for seed, change in zip(servers, changes, strict=True)
        if change < -0.01
    ]
    return table
