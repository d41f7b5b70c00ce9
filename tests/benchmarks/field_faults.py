"""Each class of fault that operators have reported: what specwatch calls it, and when."""

from collections import Counter
from dataclasses import replace
from functools import partial
from statistics import median

from specwatch.simulator import (
    BadOutput,
    Group,
    NoFollowUpReuse,
    NoHits,
    NoSecondSendReuse,
    SlowSteps,
    TinyCache,
    WeakDrafter,
)
from tests.benchmarks.healthy import seeds
from tests.benchmarks.injections import BLOWUP, COLLAPSE, HORIZON, LOSS_AT_RESTART, Injection, watch_injection
from tests.benchmarks.table import Table, duration

LINGER_SECONDS = 900
MISS, CONDITIONAL, CORRUPTION = ("cache-miss",), ("accept-conditional",), ("output-corruption",)


def _with(profile, seed, **changes):
    return replace(profile, **changes)


def _only(name, restart=True, **condition):
    return Injection(name, CONDITIONAL, (WeakDrafter(1.1, **condition),), restart)


CLASSES = {
    "Silent cache miss": (
        Injection("No hits", MISS, (NoHits(),)),
        # Some hybrids miss the second send when sound.
        Injection(
            "No hit on a second send",
            MISS,
            (NoSecondSendReuse(),),
            before=partial(_with, groups=(Group(16),)),
        ),
        Injection("No hit on a follow-up turn", MISS, (NoFollowUpReuse(),)),
        Injection("Early eviction, no restart", ("hit-rate-drop", *MISS), (TinyCache(),), restart=False),
    ),
    "Block grid": (
        BLOWUP,
        Injection(
            "The last block is now dropped",
            (*MISS, "block-blowup"),
            before=partial(_with, eagle_block_drop=False),
            after=partial(_with, eagle_block_drop=True),
        ),
    ),
    "Dead or weak drafter": (
        replace(COLLAPSE, restart=True),
        LOSS_AT_RESTART,
        _only("Dead when sampled", only_sampled=True),
    ),
    "Wrong output after a hit": (
        Injection("Garbage when warm", CORRUPTION, (BadOutput("garbage", only_warm=True),)),
        Injection("A loop when warm", CORRUPTION, (BadOutput("loop", only_warm=True),)),
    ),
    "Decay or latch": (
        Injection("Latched at 1.0, no restart", COLLAPSE.checks, (WeakDrafter(1.0),), restart=False),
        _only("Dead on prefixes cached for 10 minutes", restart=False, cached_longer_than=600),
    ),
    "Collapse past a length": (_only("Dead past 8,000 tokens", past_context=8000),),
    "Net slowdown": (Injection("Steps take 1.5 times as long", ("slowdown",), (SlowSteps(1.5),)),),
    "Crash": (Injection("A traceback in the log", ("crash",), crash="padded-split"),),
    "Warm, batched, later positions": (
        _only("Dead when warm", only_warm=True),
        # Beside users every request is batched, and the fault cannot be told from a collapse.
        replace(_only("Dead when batched", only_batched=True), checks=(*CONDITIONAL, *COLLAPSE.checks)),
        replace(_only("Dead when batched, idle", only_batched=True), before=partial(_with, traffic=None)),
        Injection(
            "Dead from the third position",
            COLLAPSE.checks,
            (WeakDrafter(1.0, from_position=2),),
            before=partial(_with, k=5, k_under_load=()),
        ),
    ),
}


def field_faults(sizes):
    table = Table(
        "Faults from the field",
        "Each comes with a restart unless its row says otherwise, on held-out seeds. Every `regressed` up to "
        f"{duration(LINGER_SECONDS)} after the right one is listed. "
        f"Never means not within {duration(HORIZON)}.",
        simulated=True,
    )
    for fault_class, injections in CLASSES.items():
        for injection in injections:
            run = partial(watch_injection, injection, linger=LINGER_SECONDS)
            outcomes = sizes.map(run, seeds("held-out", sizes.runs_per_fault))
            missed = [each for each in outcomes if each.seconds > HORIZON]
            names = Counter(name for each in outcomes for name in each.named)
            table.add(
                f"{fault_class}: {injection.name}",
                f"{len(outcomes) - len(missed)} of {len(outcomes)}, "
                f"median {duration(median(each.seconds for each in outcomes))}; "
                + (", ".join(f"{count} x {name}" for name, count in names.most_common()) or "not named"),
                target=" or ".join(f"`{check}`" for check in injection.checks),
                met=not missed,
            )
            table.notes += [each.note(injection) for each in missed]
    return table
