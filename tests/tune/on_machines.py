"""`check --concurrency` and `tune` on a machine, through the real inspection and in virtual time."""

from itertools import count
from random import Random

from specwatch.engine.journal import Journal
from specwatch.engine.one_shot import Question, inspect_server
from specwatch.engine.profiling import profile_server
from specwatch.model.profile import LoadPlan
from specwatch.tune.search import LARGE_K, MOST_LAUNCHES, PLAN, search
from tests.support import virtual_time
from tests.support.inspecting import settings
from tests.tune.machines import MachineClient


def profiled(machine, k=3, *, seed=0, concurrency=(1, 16), **changes):
    client = MachineClient(machine, {"num_speculative_tokens": k}, seed)
    configured = settings(load=LoadPlan(concurrency), **changes)
    inspection = inspect_server(Question(configured, selected=()), client, Journal(), Random(seed))
    return virtual_time.run(inspection).report


def tuned(machine, *, seed=0, most_launches=MOST_LAUNCHES, before_launch=lambda config: None):
    seeds = count(100 * seed)

    async def launch(config, plan):
        before_launch(config)
        client = MachineClient(machine, config, next(seeds))
        return await profile_server(settings(load=plan), client, Journal().doing)

    return virtual_time.run(search(launch, {"method": machine.method}, PLAN, LARGE_K, most_launches))


def errors(tuning, truth):
    """The most that a pick loses to the best k, and the most that any speed in the table is off."""
    lost = (1 - truth[best.concurrency][best.k] / max(truth[best.concurrency]) for best in tuning.best)
    off = (
        abs(point.tokens_per_second / truth[streams][point.k] - 1)
        for streams, curve in tuning.curves.items()
        for point in curve
    )
    return max(lost), max(off)


def sweep(machine, requests=240):
    return {
        streams: [machine.true_speed(streams, k, requests=requests) for k in range(LARGE_K + 1)]
        for streams in PLAN.concurrency
    }
