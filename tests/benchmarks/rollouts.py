"""`serve --discover` on simulated pods: rolling updates, a large fleet, and many pods coming and going."""

import gc
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

from specwatch.history.database import Database
from specwatch.model.settings import Budgets
from specwatch.serve.exporter import Exporter
from specwatch.simulator import AcceptLoss, Profile, Steady
from tests.benchmarks.sizes import FULL
from tests.benchmarks.table import Table, duration
from tests.serve.cluster import cluster_of
from tests.support import virtual_time

PODS, SECONDS_PER_POD = 40, 60
HEALTHY = Profile(traffic=Steady(), accept_wobble=0.03, greedy_varies=True)
# The rounds are the same at any pace of scraping, and a short prompt takes less to simulate.
BUDGETS = Budgets(scrape_seconds=60, long_context_tokens=1024)


def _in_a_folder(story, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        return virtual_time.run(story(Database(Path(folder)), *arguments))


async def _roll(database, image, rollouts, seed):
    """How many pods had been replaced at the first finding, or None."""
    async with cluster_of(database, seed, budgets=BUDGETS) as cluster:
        cluster.add(HEALTHY, PODS)
        await cluster.wait(900)
        for replaced in range(rollouts * PODS):
            if cluster.regressed:
                return replaced
            cluster.replace_oldest(image)
            await cluster.wait(SECONDS_PER_POD)
        return rollouts * PODS if cluster.regressed else None


async def _answer_seconds(database, pods):
    async with cluster_of(database, budgets=replace(BUDGETS, scrape_seconds=15)) as cluster:
        cluster.add(HEALTHY, pods)
        await cluster.wait(600)
        exporter, seconds = Exporter(cluster.fleet), []
        for _ in range(9):
            await cluster.wait(15)
            began = time.process_time()
            exporter.page("").encode()
            seconds.append(time.process_time() - began)
        return seconds[1:]


async def _objects(database, pods):
    counts = []
    async with cluster_of(database, budgets=BUDGETS, probes=False) as cluster:
        exporter = Exporter(cluster.fleet)
        for tenth in range(10):
            for _ in range(max(pods // 10 // PODS, 2)):
                cluster.pods.clear()
                cluster.add(HEALTHY, PODS)
                await cluster.wait(15)
                exporter.page("")
            if tenth in (1, 9):
                gc.collect()
                counts.append((len(gc.get_objects()), database.path.stat().st_size))
    return counts


def rollouts(sizes):
    table = Table(
        "`serve --discover`",
        f"{PODS} pods with 3% noise, of which one is replaced every {SECONDS_PER_POD} s.",
        simulated=True,
    )
    worse = replace(HEALTHY, faults=(AcceptLoss(0.15),))
    found = sizes.map(partial(_in_a_folder, _roll, worse, 1), range(sizes.runs_per_fault))
    met = all(each and each < 5 for each in found)
    table.add("Pods replaced when a 15% loss is flagged", ", ".join(map(str, found)), "", "Under 5", met)

    fleets = max(sizes.runs // 5, 1)
    alarms = sum(
        each is not None for each in sizes.map(partial(_in_a_folder, _roll, HEALTHY, 5), range(fleets))
    )
    table.add(
        f"Alarms in {5 * fleets} healthy rollouts",
        str(alarms),
        "",
        "None",
        not alarms,
        sizes.runs < FULL.runs,
    )

    seconds, small = _in_a_folder(_answer_seconds, 10 * sizes.fleet), sizes.fleet < FULL.fleet
    figure = f"median {duration(median(seconds))}, slowest {duration(max(seconds))}"
    table.add(
        f"Writing `/metrics` for {10 * sizes.fleet} pods", figure, "", "300 ms", max(seconds) <= 0.3, small
    )

    (objects, size), (later_objects, later_size) = _in_a_folder(_objects, 200 * sizes.fleet)
    figure = f"objects {later_objects / objects - 1:+.1%}, history {later_size / size - 1:+.1%}"
    table.add(
        f"From a fifth of {200 * sizes.fleet:,} pods to all",
        figure,
        "",
        "Flat",
        later_objects < 1.02 * objects,
        small,
    )
    return table
