"""The prompt tokens that vLLM computes while the hit grid A is found."""

import asyncio
import tempfile
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import NamedTuple

from specwatch.engine.journal import Journal
from specwatch.engine.one_shot import Question, inspect_server
from specwatch.model.settings import ServerSettings
from specwatch.simulator import Group, Profile, Simulator, Steady
from specwatch.simulator.grid import Grid
from tests.benchmarks.ladder import plain_ladder
from tests.benchmarks.servers import describe, hybrid
from tests.benchmarks.table import Table
from tests.support import logs, virtual_time
from tests.support.direct import DirectClient
from tests.support.inspecting import ENDPOINT

OCTAVES = 10
WARM_UP_SECONDS = 120
LCM_13824 = Profile(method="draft_model", k=3, groups=hybrid(1536, Group(3456, "window")))


class Search(NamedTuple):
    answer: int | None
    tokens: int


def random_layout(seed):
    """Seeds go round the octaves of A from 16 to 16384."""
    rng, lowest = Random(f"layout {seed}"), 16 << seed % OCTAVES
    users = Steady(prefix_tokens=rng.randint(500, 40_000), prefixes=rng.choice((1, 4, 16)))
    server = Profile(
        version=rng.choice(("0.26.0", "0.29.0", "0.32.0")),
        max_model_len=131_072,
        eagle_block_drop=rng.random() < 0.5,
        traffic=rng.choice((None, users)),
        prompt_tokens_details=rng.random() < 0.5,
    )
    while True:
        has_mamba = rng.random() < 0.5
        block = 16 * rng.randint(17, 256) if has_mamba else 16 << rng.randrange(6)
        drafter_block = block * rng.randint(1, 9) // rng.choice((1, 2, 4))
        drafter = rng.choice(((), (Group(drafter_block),), (Group(drafter_block, "window"),)))
        profile = replace(server, groups=hybrid(block, *drafter) if has_mamba else (Group(block), *drafter))
        if drafter_block % 16 == 0 and lowest <= Grid(profile).alignment <= 2 * lowest:
            return profile


async def with_specwatch(simulator, seed, log=None):
    outcome = await inspect_server(
        Question(ServerSettings("simulated", ENDPOINT, log=log), selected=["block-blowup"]),
        DirectClient(simulator),
        Journal(),
        Random(seed),
    )
    return outcome.report.measured.hit_alignment


def search(find, profile, seed=0, **options):
    async def run():
        simulator = Simulator(profile, seed)
        await asyncio.sleep(WARM_UP_SECONDS)
        return Search(await find(simulator, seed, **options), simulator.api_totals.computed_prompt_tokens)

    return virtual_time.run(run())


def _search_both_ways(seed):
    return [search(find, random_layout(seed), seed) for find in (with_specwatch, plain_ladder)]


def grid_cost(sizes):
    table = Table(
        "Prompt tokens to find the hit grid",
        "`check --only block-blowup` with its default budget, against a plain ladder that has no budget and "
        "is told each request's cached tokens. Layouts are hybrid or not, with the last-block drop or "
        "without, idle or busy, with A spread evenly over the octaves from 16 to 16384.",
        simulated=True,
    )
    profiles = [random_layout(seed) for seed in range(sizes.layouts)]
    truths = [Grid(profile).alignment for profile in profiles]
    ours, theirs = zip(*sizes.map(_search_both_ways, range(sizes.layouts)), strict=True)
    our_tokens, their_tokens = (sum(each.tokens for each in side) for side in (ours, theirs))
    table.add(
        f"Tokens over {sizes.layouts} layouts",
        f"{our_tokens:,} ({our_tokens / their_tokens:.2f} of the peer's)",
        f"{their_tokens:,}",
        "Half",
        met=our_tokens <= their_tokens / 2,
        undersized=sizes.layouts < 50,
    )
    our_wrong, their_wrong = (
        sum(each.answer not in (truth, None) for each, truth in zip(side, truths, strict=True))
        for side in (ours, theirs)
    )
    table.add("Wrong answers", str(our_wrong), str(their_wrong), "None", met=not our_wrong)
    # Giving up would be a cheap way to meet the other two.
    our_blank, their_blank = (sum(each.answer is None for each in side) for side in (ours, theirs))
    table.add(
        "No answer", str(our_blank), str(their_blank), "No more than the peer", our_blank <= their_blank
    )
    table.notes += [
        f"Seed {seed} ({_circumstances(profile)}): A is {truth}; {found}"
        for seed, (profile, truth, found) in enumerate(zip(profiles, truths, ours, strict=True))
        if found.answer != truth
    ]
    _add_lcm_13824(table)
    return table


def _circumstances(profile):
    drop = "drop" if profile.eagle_block_drop else "no drop"
    details = "cached tokens reported" if profile.prompt_tokens_details else "counters only"
    return f"{describe(profile)}; {drop}, {'busy' if profile.traffic else 'idle'}, {details}"


def _add_lcm_13824(table):
    truth = Grid(LCM_13824).alignment
    busy = replace(LCM_13824, traffic=Steady(prefix_tokens=20_000, prefixes=4))

    def figure(found):
        return f"{found.tokens / truth:.2f} x A" + (
            "" if found.answer == truth else f", found {found.answer}"
        )

    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "vllm.log")
        log.write_bytes(logs.as_bytes(logs.start(block=1536, groups=(1536, 1536, 3456), lcm=truth)))
        for hint, profile, options, most in (
            ("no hint", LCM_13824, {}, 6),
            ("the log's hint", LCM_13824, {"log": log}, 2),
            ("the counters' hint", busy, {}, 2),
        ):
            found = search(with_specwatch, profile, **options)
            met = found.answer == truth and found.tokens <= most * truth
            peer = figure(search(plain_ladder, profile))
            table.add(f"Blocks of 1536 and 3456, {hint}", figure(found), peer, f"{most} x A", met)
