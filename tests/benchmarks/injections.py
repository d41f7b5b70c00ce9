"""Breaks a healthy simulated server some hours into its life, and sees who notices."""

import asyncio
import math
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from typing import NamedTuple

from specwatch.simulator import AcceptLoss, Group, Simulator, WeakDrafter
from specwatch.simulator.grid import Grid
from tests.benchmarks import rules
from tests.benchmarks.servers import MODEL_DRAFTERS, RECENT, describe, healthy_profile, hybrid
from tests.benchmarks.table import duration
from tests.benchmarks.watching import HOUR, watching
from tests.support import logs, virtual_time

RESTART_SECONDS = 60
# A fault that is not named within this time counts as never named.
HORIZON = 8 * HOUR
# The target's block, and a drafter's that blows the grid up.
BLOWUPS = ((1536, 3456), (384, 1152), (528, 1584), (768, 1728), (1024, 2560))


def _unchanged(profile, seed):
    return profile


@dataclass(frozen=True)
class Injection:
    name: str
    # The checks that may name it.
    checks: tuple
    faults: tuple = ()
    restart: bool = True
    # Each takes a profile and the seed: the server that can have this fault, and what else the fault changes.
    before: Callable = _unchanged
    after: Callable = _unchanged
    # The signature of a traceback that ends the server's log, and the server.
    crash: str | None = None

    def profiles(self, seed):
        sound = self.before(replace(healthy_profile(seed, MODEL_DRAFTERS), step_seconds=0.02), seed)
        return sound, replace(self.after(sound, seed), faults=self.faults)

    async def strike(self, simulator, seed):
        """Returns at the onset: when the fault begins, or when the broken server first answers."""
        await asyncio.sleep(Random(f"onset {seed}").uniform(1, 4) * HOUR)
        if self.crash:
            simulator.stop()
        elif self.restart:
            simulator.stop()
            await asyncio.sleep(RESTART_SECONDS)
            simulator.restart(self.profiles(seed)[1])
        else:
            simulator.set_faults(*self.faults)


class Outcome(NamedTuple):
    seed: int
    server: str
    seconds: float
    # Each check that regressed, with its kind.
    named: tuple
    grid: int | None
    true_grid: int
    last_word: str

    def note(self, injection):
        named = f"named {', '.join(self.named)}" if self.named else "nothing regressed"
        caught = f"caught: {duration(self.seconds)}"
        return f"{injection.name}, seed {self.seed} ({self.server}): {caught}; {named}. {self.last_word}"


def watch_injection(injection, seed, linger=0):
    """`linger` keeps watching after the finding, to see what else the fault is called."""
    sound, broken = injection.profiles(seed)

    async def run(log):
        simulator = Simulator(sound, seed)
        async with watching(simulator, seed, log=log) as monitor:
            await injection.strike(simulator, seed)
            if log:
                with log.open("ab") as file:
                    file.write(logs.as_bytes(logs.crash(injection.crash)))
            onset = asyncio.get_running_loop().time()
            finding = await monitor.next_regression(injection.checks, HORIZON)
            grid = monitor.report.measured.hit_alignment
            await asyncio.sleep(linger)
            last = finding or monitor.inspection.results[injection.checks[0]]
        findings = [each for each in monitor.changes if each.at >= onset and each.state == "regressed"]
        return Outcome(
            seed,
            describe(broken) + ("" if broken.traffic else ", idle"),
            finding.at - onset if finding else math.inf,
            tuple(dict.fromkeys(f"{each.check} ({each.kind})" for each in findings)),
            grid,
            Grid(broken).alignment,
            f"{last.state}: {last.summary}",
        )

    if not injection.crash:
        return virtual_time.run(run(None))
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "vllm.log")
        log.write_bytes(logs.as_bytes(logs.banner(sound.version) + logs.engine_line(sound.version, sound.k)))
        return virtual_time.run(run(log))


def rule_delays(injection, thresholds, seed):
    """The same server, traffic and onset, with Prometheus in place of specwatch."""

    async def run():
        simulator, onsets = Simulator(injection.profiles(seed)[0], seed), []

        async def life():
            await injection.strike(simulator, seed)
            onsets.append(asyncio.get_running_loop().time())
            await asyncio.sleep(HORIZON)

        return rules.delays(await rules.record(simulator, life()), thresholds, *onsets)

    return virtual_time.run(run())


def _matched_blocks(profile, seed):
    block, _ = BLOWUPS[seed % len(BLOWUPS)]
    return replace(
        profile,
        version=Random(seed).choice(RECENT),
        groups=hybrid(block, Group(block, "window")),
        max_model_len=131_072,
        traffic=profile.traffic if seed % 2 else None,
    )


def _mismatched_blocks(profile, seed):
    block, drafter_block = BLOWUPS[seed % len(BLOWUPS)]
    return replace(profile, groups=hybrid(block, Group(drafter_block, "window")))


COLLAPSE = Injection("Collapse to 1.47", ("accept-collapse",), (WeakDrafter(1.47),), restart=False)
LOSS_AT_RESTART = Injection("10% less accept length, restart", ("accept-regression",), (AcceptLoss(0.1),))
LOSS_WHILE_UP = replace(LOSS_AT_RESTART, name="10% less accept length, no restart", restart=False)
BLOWUP = Injection("Blow-up, restart", ("block-blowup",), before=_matched_blocks, after=_mismatched_blocks)
